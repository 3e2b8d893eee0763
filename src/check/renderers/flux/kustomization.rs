//! Reads a Flux Kustomization.

use foldhash::HashMap;

use super::build::resolve_build;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::{Lifecycle, Resolver};
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::output::{Object, Setting};
use crate::check::renderers::recipe::values::is_encrypted;
use crate::check::renderers::recipe::{Recipe, Substitution};
use crate::engine::Quoted;
use crate::rules::pruning::Pruning;

pub fn resolve_kustomization(manifest: &Object, resolver: &mut Resolver) {
    let spec = Cursor::from_object(manifest).get("spec");
    let select_pruning = |is_enabled| if is_enabled { Pruning::Flux } else { Pruning::Never };
    let deletes_objects = match spec.get_str_or("deletionPolicy", "MirrorPrune") {
        "MirrorPrune" => spec.is_true("prune"),
        policy => policy != "Orphan",
    };
    resolver.deployment.lifecycle = Lifecycle {
        on_update: select_pruning(spec.is_true("prune")),
        is_suspended: spec.is_true("suspend"),
        on_delete: select_pruning(deletes_objects),
        ..Lifecycle::default()
    };
    resolver.deployment.finishing.common_metadata = spec.get_value("commonMetadata").clone();
    resolver.add_part(|resolver| {
        let build = resolve_build(&spec, manifest.get_namespace(), resolver)?;
        if resolver.may_hold_cluster() || resolver.is_nested() {
            resolver.deployment.finishing.substitution =
                resolve_variables(&spec.get("postBuild"), manifest.get_namespace(), resolver)?;
        }
        Ok(Recipe::Build(build))
    });
}

/// Finds the ConfigMap or Secret that `reference` names, with the edits of the Kustomization that deploys it.
pub fn find_data(reference: &Cursor, namespace: &str, resolver: &mut Resolver) -> Option<Object> {
    let id = (reference.get_str("kind").into(), reference.get_str("name").into());
    let object = resolver.find_as_deployed(id, namespace, resolve_kustomization);
    object.or_else(|| resolver.find_data(reference, namespace))
}

/// Returns `None` if Flux does not substitute.
fn resolve_variables(
    post_build: &Cursor,
    namespace: &str,
    resolver: &mut Resolver,
) -> RenderResult<Option<Substitution>> {
    let (mut entries, mut is_incomplete) = (Vec::new(), false);
    for reference in post_build.list_items("substituteFrom") {
        match find_data(&reference, namespace, resolver) {
            Some(object) => entries
                .extend(object.list_data().into_iter().map(|(name, setting)| (name.to_owned(), setting))),
            None => is_incomplete = true,
        }
    }
    for (name, _) in post_build.get_value("substitute").as_object().into_iter().flatten() {
        let variable = post_build.get("substitute").get_member(name);
        entries.push((name.clone(), Setting { value: variable.to_text().into(), origin: variable.origin }));
    }
    let is_enabled =
        is_incomplete || !entries.is_empty() || post_build.get_str("substituteStrategy") == "Always";
    let variables: HashMap<_, _> = entries.into_iter().map(parse_variable).collect::<RenderResult<_>>()?;
    Ok(is_enabled.then_some(Substitution { variables, is_incomplete }))
}

/// Validates `name`, and removes the newlines from the value. An encrypted value becomes a placeholder.
fn parse_variable((name, setting): (String, Setting)) -> RenderResult<(String, Setting)> {
    let is_valid = !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_valid {
        let name = Quoted::from_text(&name);
        return Err(RenderError::from_input(format!("{name} is not a valid variable name")));
    }
    let text = match setting.value.as_str() {
        Some(text) if !is_encrypted(&setting.value) => text.replace('\n', ""),
        _ => format!("${{{name}}}"),
    };
    Ok((name, Setting { value: text.into(), ..setting }))
}
