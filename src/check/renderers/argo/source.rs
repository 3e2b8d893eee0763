//! Reads the repository and the type of an Application's source.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use crate::check::input::file_system::ResolvedPath;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::{Resolver, SourceRepository};
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::helm::chart::CHART_FILE;
use crate::check::renderers::kustomize::kustomization::find_kustomization_file;
use crate::check::renderers::recipe::Tree;
use crate::check::renderers::recipe::values::parse_documents;

#[derive(Clone, Copy)]
pub enum SourceType {
    Helm,
    Kustomize,
    Directory,
    Plugin,
}

const TYPE_KEYS: [(&str, SourceType); 4] = [
    ("helm", SourceType::Helm),
    ("kustomize", SourceType::Kustomize),
    ("directory", SourceType::Directory),
    ("plugin", SourceType::Plugin),
];

pub fn read_repository<'a>(source: &Cursor<'a>, resolver: &Resolver) -> SourceRepository<'a> {
    let reference = resolver.outline.repositories.parse_reference(source.get_str("targetRevision"));
    SourceRepository { url: Some(source.get_str("repoURL")), reference }
}

/// Returns `source` without its empty blocks, such as `directory: {recurse: false}`, which the controller removes, and
/// with the overrides in the `.argocd-source` files of `directory`.
pub fn read_effective_source(
    source: &Value,
    application_name: &str,
    tree: &Tree,
    directory: &Path,
    resolver: &mut Resolver,
) -> RenderResult<Value> {
    let mut fields = source.as_object().cloned().unwrap_or_default();
    fields.retain(|key, value| key == "plugin" || !is_empty_block(value));
    let mut source = Value::Object(fields);
    for name in [".argocd-source.yaml".into(), format!(".argocd-source-{application_name}.yaml")] {
        if let Some(ResolvedPath::File(file)) = tree.resolve_path(directory, &name)? {
            resolver.add_data_file(tree, &file);
            let patches = parse_documents(&tree.read_text(&file)?, &name)?;
            if let Some(patch) = patches.iter().find(|patch| patch.is_object()) {
                json_patch::merge(&mut source, patch);
            }
        }
    }
    Ok(source)
}

fn is_empty_block(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, value)| value.is_null() || key != "valuesObject" && is_empty_block(value)),
        Value::Array(items) => items.is_empty(),
        _ => value == "" || value == false,
    }
}

/// Returns the type that `source` declares, or else the type of the files in `directory`.
pub fn find_source_type(source: &Cursor, tree: &Tree, directory: &Path) -> RenderResult<SourceType> {
    match TYPE_KEYS.into_iter().filter(|(key, _)| source.has_field(key)).at_most_one() {
        Ok(Some((_, source_type))) => Ok(source_type),
        Ok(None) if find_kustomization_file(directory, &tree.file_system).is_some() => {
            Ok(SourceType::Kustomize)
        }
        Ok(None) if tree.file_system.is_file(&directory.join(CHART_FILE)) => Ok(SourceType::Helm),
        Ok(None) => Ok(SourceType::Directory),
        Err(types) => {
            let keys = types.map(|(key, _)| key).join(" and ");
            Err(RenderError::from_input(format!("its source has the fields {keys}; keep only one")))
        }
    }
}
