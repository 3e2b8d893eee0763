//! Derives the kustomize build of a Flux Kustomization.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use itertools::Itertools;
use serde_json::{Value, json};

use super::artifact::Artifact;
use super::patches::list_patches;
use super::source::{find_source, read_repository};
use crate::check::input::file_system::ResolvedPath;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::Resolver;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::kustomize::kustomization::{find_kustomization_file, is_kustomization};
use crate::check::renderers::outline::Target;
use crate::check::renderers::output::BuildEdits;
use crate::check::renderers::recipe::Build;
use crate::engine::Quoted;
use crate::file_path::normalize_path;

/// The fields of a kustomization, apart from `apiVersion` and `kind`.
const KUSTOMIZATION_KEYS: &str = "bases buildMetadata commonAnnotations commonLabels components configMapGenerator \
    configurations crds generatorOptions generators helmChartInflationGenerator helmCharts helmGlobals imageTags images \
    labels metadata namePrefix nameSuffix namespace openapi patches patchesJson6902 patchesStrategicMerge replacements \
    replicas resources secretGenerator sortOptions transformers validators vars";

pub fn resolve_build(spec: &Cursor, namespace: &str, resolver: &mut Resolver) -> RenderResult<Build> {
    let (reference, path) = (spec.get("sourceRef"), spec.get_str("path"));
    let source = find_source(resolver, &reference, namespace);
    let target = resolver.open_target(read_repository(source.as_ref()), path)?;
    let (tree, directory) =
        target.ok_or_else(|| RenderError::from_unsupported("its source is another repository"))?;
    if tree.file_system.is_file(&directory) {
        return Err(RenderError::from_input("its path is not a directory"));
    }
    let artifact = Artifact::new(&tree, &reference, source.as_ref());
    let mut edits = BuildEdits {
        patches: list_patches(spec),
        namespace: spec.has_field("targetNamespace").then(|| spec.get("targetNamespace").origin),
        ..BuildEdits::default()
    };
    for component in spec.iter_strings("components") {
        match tree.resolve_path(&directory, component)? {
            Some(ResolvedPath::Directory(path)) => edits.components.push(path),
            resolved_path => {
                artifact.ensure_path(&normalize_path(&directory.join(component)))?;
                if resolved_path.is_some() || !spec.is_true("ignoreMissingComponents") {
                    let name = Quoted::from_text(component);
                    return Err(RenderError::from_input(format!("the component {name} does not exist")));
                }
            }
        }
    }
    if tree.pinned_name.is_none() {
        edits.components.iter().for_each(|path| resolver.add_target(Target::from_path(path)));
    }
    if find_kustomization_file(&directory, &tree.file_system).is_none() {
        edits.resources = list_resources(&artifact.iter_files(&directory).collect_vec());
    }
    let mut build = Build::with_document_edit(&tree, &directory, edits, |document| {
        edit_kustomization(document, spec);
        Ok(())
    })?;
    if resolver.may_hold_cluster() {
        let unresolved_directory = Target::from_reference(&tree.root, path).path;
        build.controller_error = ensure_buildable(&build, &unresolved_directory, &artifact).err();
    }
    Ok(build)
}

/// Returns the resources of the kustomization that Flux generates: each YAML file in `files`, except that a
/// subdirectory with its own kustomization is one resource.
fn list_resources(files: &[&PathBuf]) -> Vec<PathBuf> {
    let kustomizations: HashSet<_> =
        files.iter().filter(|file| is_kustomization(file)).filter_map(|file| file.parent()).collect();
    let to_resource = |file: &&'_ PathBuf| {
        let is_yaml = file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        let kustomization = file.ancestors().filter(|ancestor| kustomizations.contains(ancestor)).last();
        kustomization.or(is_yaml.then_some(file)).map(PathBuf::from)
    };
    files.iter().filter_map(to_resource).dedup().collect()
}

/// Applies `spec` to the kustomization `document`. Unlike kustomize, Flux accepts unknown fields, and no fields at all.
fn edit_kustomization(document: &mut Value, spec: &Cursor) {
    let Some(members) = document.as_object_mut() else { return };
    let is_field =
        |key: &str| KUSTOMIZATION_KEYS.split(' ').any(|known_key| known_key.eq_ignore_ascii_case(key));
    members.retain(|key, _| is_field(key) || ["apiversion", "kind"].contains(&&*key.to_lowercase()));
    if !members.iter().any(|(key, value)| is_field(key) && !value.is_null() && *value != json!([])) {
        document["buildMetadata"] = json!(["originAnnotations"]);
    }
    for (key, field) in
        [("namespace", "targetNamespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
    {
        if !spec.get_str(field).is_empty() {
            document[key] = spec.get_value(field).clone();
        }
    }
    for image in spec.list_items("images") {
        let mut images = document["images"].as_array().cloned().unwrap_or_default();
        match images.iter_mut().find(|own_image| own_image["name"] == image.get_str("name")) {
            Some(own_image) => {
                // A tag and a digest are replaced together.
                for keys in [&["newName"][..], &["newTag", "digest"]] {
                    if keys.iter().any(|key| image.has_field(key)) {
                        keys.iter().for_each(|key| own_image[key] = image.get_value(key).clone());
                    }
                }
            }
            None => images.push(image.value.clone()),
        }
        document["images"] = images.into();
    }
}

/// Returns an error if Flux cannot build what kustomize can. `directory` is that of `build`, with any symbolic links.
fn ensure_buildable(build: &Build, directory: &Path, artifact: &Artifact) -> RenderResult<()> {
    artifact.ensure_path(directory)?;
    if let Some(file) = find_kustomization_file(&build.directory, &build.tree.file_system) {
        // Flux would generate a kustomization instead.
        artifact.ensure_path(&file).map_err(|error| RenderError::from_unsupported(error.reason))?;
    }
    for kustomization in build.graph.iter_kustomizations() {
        if let Some(chart) = kustomization.charts.first() {
            let error = RenderError::from_input("Flux does not render helmCharts; use a HelmRelease");
            return Err(RenderError { location: Some((kustomization.file.clone(), chart.span)), ..error });
        }
        let links = kustomization.links.iter().map(|(path, _)| path);
        links.chain(&kustomization.missing_paths).try_for_each(|path| artifact.ensure_path(path))?;
    }
    build.list_input_files().into_iter().try_for_each(|file| artifact.ensure_path(file))
}
