//! Reads the kustomize options of an Application's source, which Argo CD applies with `kustomize edit`.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::environment::expand_variables;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::Resolver;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::kustomize::kustomization::find_kustomization_file;
use crate::check::renderers::outline::Target;
use crate::check::renderers::output::BuildEdits;
use crate::check::renderers::recipe::{Build, Recipe, Tree};
use crate::engine::Quoted;

pub fn resolve_build(
    tree: &Arc<Tree>,
    directory: &Path,
    source: &Cursor,
    application: &Cursor,
    resolver: &mut Resolver,
) -> RenderResult<Recipe> {
    let has_kustomization =
        |directory: &Path| find_kustomization_file(directory, &tree.file_system).is_some();
    if !has_kustomization(directory) {
        return Err(RenderError::from_input("its path has no kustomization file"));
    }
    let options = source.get("kustomize");
    let mut edits = BuildEdits {
        patches: options.list_items("patches").iter().map(Cursor::to_setting).collect(),
        namespace: (!options.get_str("namespace").is_empty()).then(|| options.get("namespace").origin),
        ..BuildEdits::default()
    };
    for component in options.iter_strings("components") {
        let path = tree.resolve_directory(directory, component);
        if !options.is_true("ignoreMissingComponents") || path.as_deref().is_ok_and(has_kustomization) {
            edits.components.push(path?);
        }
    }
    if tree.pinned_name.is_none() {
        edits.components.iter().for_each(|path| resolver.add_target(Target::from_path(path)));
    }
    let edit_document = |document: &mut Value| {
        apply_options(document, &options, &|text| expand_variables(text, source, application))
    };
    Build::with_document_edit(tree, directory, edits, edit_document).map(Recipe::Build)
}

/// Edits the kustomization `document`. `expand` replaces the variables of the build environment in a text.
fn apply_options(
    document: &mut Value,
    options: &Cursor,
    expand: &dyn Fn(&str) -> String,
) -> RenderResult<()> {
    for key in
        ["namePrefix", "nameSuffix", "namespace"].into_iter().filter(|key| !options.get_str(key).is_empty())
    {
        document[key] = options.get_value(key).clone();
    }
    for image in options.iter_strings("images") {
        set_named_item(document, "images", parse_image(&expand(image)));
    }
    for replica in options.list_items("replicas") {
        let count = replica.get("count").to_text().parse::<i64>();
        let count =
            count.map_err(|_| RenderError::from_input("a count in kustomize.replicas is not an integer"))?;
        set_named_item(document, "replicas", json!({"name": replica.get_str("name"), "count": count}));
    }

    let labels = read_pairs(options, "commonLabels", expand);
    if !options.is_true("labelWithoutSelector") {
        add_pairs(document, "commonLabels", labels, "forceCommonLabels", options)?;
    } else if !labels.is_empty() {
        let item = json!({"pairs": labels, "includeTemplates": options.is_true("labelIncludeTemplates")});
        document["labels"] = list_items(document, "labels").into_iter().chain([item]).collect();
    }
    let expand =
        if options.is_true("commonAnnotationsEnvsubst") { expand } else { &|text: &str| text.to_owned() };
    let annotations = read_pairs(options, "commonAnnotations", expand);
    add_pairs(document, "commonAnnotations", annotations, "forceCommonAnnotations", options)
}

fn list_items(document: &Value, key: &str) -> Vec<Value> {
    document[key].as_array().cloned().unwrap_or_default()
}

fn read_pairs(options: &Cursor, key: &str, expand: &dyn Fn(&str) -> String) -> Map<String, Value> {
    let pairs = options.get_value(key).as_object().into_iter().flatten();
    pairs
        .map(|(name, value)| (name.clone(), value.as_str().map_or(value.clone(), |text| expand(text).into())))
        .collect()
}

/// Adds `pairs` to the map `document[key]`. Overwriting an entry requires the option `force_key`.
fn add_pairs(
    document: &mut Value,
    key: &str,
    pairs: Map<String, Value>,
    force_key: &str,
    options: &Cursor,
) -> RenderResult<()> {
    if let Some(name) =
        pairs.keys().find(|name| !options.is_true(force_key) && !document[key][name].is_null())
    {
        return Err(RenderError::from_input(format!(
            "the kustomization's {key} already has {}; set kustomize.{force_key} to overwrite it",
            Quoted::from_text(name)
        )));
    }
    if !pairs.is_empty() {
        json_patch::merge(&mut document[key], &pairs.into());
    }
    Ok(())
}

/// Replaces the item of the list `document[key]` that has the name of `item`. A field that is `*` keeps its value.
fn set_named_item(document: &mut Value, key: &str, mut item: Value) {
    let mut items = list_items(document, key);
    let old_item = items.extract_if(.., |other| other["name"] == item["name"]).last().unwrap_or_default();
    if let Some(fields) = item.as_object_mut() {
        fields
            .iter_mut()
            .filter(|(_, value)| **value == "*")
            .for_each(|(key, value)| *value = old_item[key].clone());
        fields.retain(|_, value| !value.is_null());
    }
    items.push(item);
    document[key] = items.into();
}

/// Parses `[NAME=]IMAGE[:TAG][@DIGEST]`.
fn parse_image(text: &str) -> Value {
    let (name, image) = text.split_once('=').map_or((None, text), |(name, image)| (Some(name), image));
    let (image, digest) =
        image.split_once('@').map_or((image, None), |(image, digest)| (image, Some(digest)));
    // A colon before a slash starts the port of a registry.
    let tagged_image = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (image, tag) = tagged_image.map_or((image, None), |(image, tag)| (image, Some(tag)));
    json!({"name": name.unwrap_or(image), "newName": name.and(Some(image)), "newTag": tag, "digest": digest})
}
