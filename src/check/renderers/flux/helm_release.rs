//! Reads a Flux HelmRelease.

use std::fmt::Write;

use aws_lc_rs::digest::{SHA256, digest};

use super::chart::resolve_chart;
use super::kustomization::find_data;
use super::patches::list_patches;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::{Lifecycle, Resolver};
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::helm::set_values::SetMode;
use crate::check::renderers::output::{Object, Setting};
use crate::check::renderers::recipe::Recipe;
use crate::check::renderers::recipe::values::{Values, is_encrypted};
use crate::engine::Quoted;
use crate::rules::pruning::Pruning;

const MAX_RELEASE_NAME_BYTES: usize = 53;
const HASH_SUFFIX_DIGITS: usize = 12;
const QUOTES: [char; 2] = ['"', '\''];

pub fn resolve_helm_release(manifest: &Object, resolver: &mut Resolver) {
    let (spec, namespace) = (Cursor::from_object(manifest).get("spec"), manifest.get_namespace());
    let (name, release_namespace) =
        (get_release_name(&spec, manifest.get_name()), spec.get_str_or("targetNamespace", namespace));
    resolver.deployment.lifecycle = Lifecycle {
        on_update: Pruning::HelmUpgrade,
        is_manual: false,
        is_suspended: spec.is_true("suspend"),
        on_delete: Pruning::HelmUninstall,
        installation: [&name, release_namespace, spec.get_str_or("storageNamespace", namespace)]
            .map(String::from)
            .into(),
        is_bound_to_chart_name: spec.get_str("upgrade.chartNameChangeStrategy") != "InPlaceUpdate",
    };
    resolver.deployment.finishing.common_metadata = spec.get_value("commonMetadata").clone();
    resolver.deployment.finishing.default_namespace = release_namespace.into();
    resolver.add_part(|resolver| {
        let mut release = resolve_chart(&spec, namespace, resolver)?;
        (release.name, release.namespace) = (name, release_namespace.into());
        release.skips_schema = spec.is_true("install.disableSchemaValidation")
            || spec.is_true("upgrade.disableSchemaValidation");
        release.values.reads_first_document = true;
        if resolver.may_hold_cluster() {
            add_values(&mut release.values, &spec, namespace, resolver)?;
        }
        let renderers = spec.list_items("postRenderers").into_iter();
        release.post_renderers = renderers.map(|renderer| list_patches(&renderer.get("kustomize"))).collect();
        Ok(Recipe::Release(release.into()))
    });
}

fn get_release_name(spec: &Cursor, own_name: &str) -> String {
    let mut name = match (spec.get_str("releaseName"), spec.get_str("targetNamespace")) {
        ("", "") => own_name.into(),
        ("", namespace) => format!("{namespace}-{own_name}"),
        (name, _) => name.to_owned(),
    };
    if name.len() > MAX_RELEASE_NAME_BYTES {
        let hash = digest(&SHA256, name.as_bytes());
        name.truncate(name.floor_char_boundary(MAX_RELEASE_NAME_BYTES - HASH_SUFFIX_DIGITS - 1));
        name.push('-');
        hash.as_ref()[..HASH_SUFFIX_DIGITS / 2].iter().for_each(|byte| _ = write!(name, "{byte:02x}"));
    }
    name
}

fn add_values(
    values: &mut Values,
    spec: &Cursor,
    namespace: &str,
    resolver: &mut Resolver,
) -> RenderResult<()> {
    let mut assignments = Vec::new();
    for reference in spec.list_items("valuesFrom") {
        let (kind, name, is_optional) =
            (reference.get_str("kind"), reference.get_str("name"), reference.is_true("optional"));
        let (description, key) =
            (format!("{kind} {}", Quoted::from_text(name)), reference.get_str_or("valuesKey", "values.yaml"));
        let setting = match find_data(&reference, namespace, resolver) {
            Some(object) => match object.list_data().into_iter().rfind(|entry| entry.0 == key) {
                Some((_, setting)) => Some(setting),
                None if is_optional => continue,
                None => {
                    return Err(RenderError::from_input(format!(
                        "{description} has no key {}",
                        Quoted::from_text(key)
                    )));
                }
            },
            None => None,
        };
        match (setting, reference.get_str("targetPath")) {
            (None, "") => values.unknown_layers.push(description),
            (Some(Setting { value, origin }), "") => values.add_text(
                value.as_str().unwrap_or_default(),
                origin.enter_text(),
                format!("{key} of {description}"),
            )?,
            (Some(setting), path) => assignments.push((path, setting, reference.is_true("literal"))),
            (None, _) if is_optional => values.unknown_layers.push(description),
            // Only this value is unknown, so it becomes a placeholder.
            (None, path) => {
                values.unknown_layers.push(description);
                assignments.push((
                    path,
                    Setting { value: Default::default(), origin: reference.origin },
                    false,
                ))
            }
        }
    }
    values.add_layer(spec.get("values").to_setting());
    for (path, mut setting, is_literal) in assignments {
        let text = setting.value.as_str().unwrap_or_default();
        let is_quoted = QUOTES.into_iter().any(|quote| text.starts_with(quote) && text.ends_with(quote));
        let mode = if is_encrypted(&setting.value) {
            SetMode::String
        } else if is_literal {
            // Unlike `--set-literal`, this keeps the escape sequences of the path.
            setting.value = text.chars().flat_map(|character| ['\\', character]).collect::<String>().into();
            SetMode::String
        } else if is_quoted {
            setting.value = text.trim_matches(QUOTES).into();
            SetMode::String
        } else {
            SetMode::Typed
        };
        values.add_assignment(path, setting, mode)?;
    }
    Ok(())
}
