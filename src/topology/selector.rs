//! Resolves the selector of a patch definition to the templates of a ClusterClass.

use super::ClusterClass;
use super::class::{ComponentClass, ComponentKey};
use super::cluster::WorkerKind;
use super::patch::TemplateIndex;
use crate::engine::{Escaped, Json, Quoted};
use crate::schema::names::QUALIFIED_NAME;

/// Returns the sorted indexes of the templates that `selector` matches. Adds a finding to `class` for each
/// `matchResources` entry that matches no template.
pub fn select_templates(selector: Json, field: &str, class: &mut ClusterClass) -> Vec<TemplateIndex> {
    let (api_version, kind) =
        (selector.get("apiVersion").as_str_or_empty(), selector.get("kind").as_str_or_empty());
    let resources = selector.get("matchResources");
    let mut selected_keys: Vec<_> = [
        ("infrastructureCluster", ComponentKey::Infrastructure),
        ("controlPlane", ComponentKey::ControlPlane),
    ]
    .into_iter()
    .filter(|(key, _)| resources.get(key) == Json::Bool(true))
    .map(|(key, component_key)| (key.to_owned(), component_key))
    .collect();
    for worker_kind in WorkerKind::ALL {
        let key = format!("{}Class.names", worker_kind.get_builtin_key());
        let names = resources.get_path(&key).as_items().iter().enumerate();
        selected_keys.extend(names.map(|(index, name)| {
            (format!("{key}[{index}]"), ComponentKey::Worker(worker_kind, name.as_str_or_empty().into()))
        }));
    }
    if selected_keys.is_empty() {
        let choices = "infrastructureCluster, controlPlane, machineDeploymentClass or machinePoolClass";
        class.report_invalid_field(
            &format!("{field}.matchResources"),
            format!("the selector selects nothing; set {choices}"),
        );
    }
    let mut template_indexes = Vec::new();
    for (key, selected_key) in selected_keys {
        if let ComponentKey::Worker(_, pattern) = &selected_key
            && !is_valid_pattern(pattern)
        {
            let message = format!(
                "{} is not a valid pattern; use one * at the start or the end of a class name",
                Quoted::from_text(pattern)
            );
            class.report_invalid_field(&format!("{field}.matchResources.{key}"), message);
            continue;
        }
        let previous_count = template_indexes.len();
        for (index, ComponentClass { bindings, .. }) in class
            .components
            .iter()
            .enumerate()
            .filter(|(_, component_class)| matches_component(&selected_key, &component_class.key))
        {
            let bindings = bindings.iter().map(|binding| &binding.reference).enumerate();
            let matches = bindings
                .filter(|(_, reference)| reference.api_version == api_version && reference.kind == kind);
            template_indexes.extend(matches.map(|(binding_index, _)| (index, binding_index)));
        }
        if template_indexes.len() == previous_count {
            let component_name = match selected_key {
                ComponentKey::Infrastructure => "the infrastructure".into(),
                ComponentKey::ControlPlane => "the control plane".into(),
                ComponentKey::Worker(_, name) => format!("a worker class {}", Quoted::from_text(&name)),
            };
            let (kind, api_version) = (Escaped(kind), Escaped(api_version));
            let message = format!(
                "the selector matches no template: the ClusterClass has no {kind} of {api_version} for {component_name}"
            );
            class.report_invalid_field(&format!("{field}.matchResources.{key}"), message);
        }
    }
    template_indexes.sort_unstable();
    template_indexes.dedup();
    template_indexes
}

fn is_valid_pattern(pattern: &str) -> bool {
    let literal = pattern.strip_prefix('*').or(pattern.strip_suffix('*')).unwrap_or(pattern);
    !literal.contains('*')
        && (literal == pattern
            || Json::Str(pattern).is_placeholder()
            || (QUALIFIED_NAME.is_valid)(&pattern.replace('*', "a")))
}

/// Returns whether `selected_key` matches `component_key`. A worker class name may be a pattern: `*`, `a*` or `*a`.
fn matches_component(selected_key: &ComponentKey, component_key: &ComponentKey) -> bool {
    match (selected_key, component_key) {
        (ComponentKey::Worker(selected_kind, pattern), ComponentKey::Worker(worker_kind, name))
            if selected_kind == worker_kind =>
        {
            match pattern.split_once('*') {
                Some(("", suffix)) => name.ends_with(suffix),
                Some((prefix, "")) => name.starts_with(prefix),
                _ => pattern == name,
            }
        }
        _ => selected_key == component_key,
    }
}
