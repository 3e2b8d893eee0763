//! A kustomize build, with the edits that a controller makes to its kustomization.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use super::fingerprint::compute_fingerprint;
use super::tree::Tree;
use super::values::parse_documents;
use super::workspace::Workspace;
use crate::check::input::file_system::FileSystem;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::kustomize::command::run_kustomize_build;
use crate::check::renderers::kustomize::graph::KustomizationGraph;
use crate::check::renderers::kustomize::kustomization::{
    KUSTOMIZATION_FILE_NAMES, Kustomization, RESOURCE_KEYS, find_kustomization_file,
};
use crate::check::renderers::output::{BuildEdits, Inclusion, Setting};

#[derive(Clone)]
pub struct Build {
    pub tree: Arc<Tree>,
    pub directory: PathBuf,
    /// The kustomizations that the build reads.
    pub graph: KustomizationGraph,
    pub edits: Arc<BuildEdits>,
    /// The reason why its controller cannot build it, although kustomize may.
    pub controller_error: Option<RenderError>,
    /// Replaces the kustomization in `directory`.
    document: Option<Value>,
    /// Whether all inputs are known to be in the tree, so that a kustomization may read files outside its directory.
    is_confined: bool,
}

/// The manifests that replace the `helmCharts` and remote resources of one kustomization.
pub struct Inclusions<'a> {
    pub kustomization: &'a Kustomization,
    pub texts: Vec<Arc<str>>,
}

impl Inclusions<'_> {
    pub fn iter_items(&self) -> impl Iterator<Item = Inclusion> {
        let directory = &self.kustomization.directory;
        self.texts.iter().map(|text| Inclusion { directory: directory.clone(), text: Arc::clone(text) })
    }
}

impl Build {
    /// Creates the build of a kustomization that no deployment points to.
    pub fn from_root(tree: &Arc<Tree>, directory: &Path) -> Self {
        Self {
            tree: Arc::clone(tree),
            directory: directory.into(),
            graph: tree.kustomizations.extract_subgraph(directory),
            edits: Arc::default(),
            controller_error: None,
            document: None,
            is_confined: tree.repository.is_some() && directory.starts_with(&tree.root),
        }
    }

    /// Creates the build of `directory` with `edits`, and then lets `edit_document` modify its kustomization.
    pub fn with_document_edit(
        tree: &Arc<Tree>,
        directory: &Path,
        edits: BuildEdits,
        edit_document: impl FnOnce(&mut Value) -> RenderResult<()>,
    ) -> RenderResult<Self> {
        let own_file =
            find_kustomization_file(directory, &tree.file_system).filter(|file| tree.contains_path(file));
        let own_document = own_file.as_ref().map(|file| read_kustomization(tree, file)).transpose()?;
        let mut document = own_document.clone().unwrap_or_else(|| json!({"resources": []}));
        let to_reference = |path: &PathBuf| {
            json!(
                Path::new(".")
                    .join(pathdiff::diff_paths(path, directory).unwrap_or_default())
                    .to_string_lossy()
            )
        };
        append_items(&mut document, "resources", edits.resources.iter().map(to_reference));
        append_items(&mut document, "components", edits.components.iter().map(to_reference));
        append_items(&mut document, "patches", edits.patches.iter().map(|patch| patch.value.clone()));
        edit_document(&mut document)?;
        let document = Some(document).filter(|document| Some(document) != own_document.as_ref());
        let file = own_file.unwrap_or_else(|| directory.join(KUSTOMIZATION_FILE_NAMES[0]));
        let text =
            document.as_ref().map_or_else(|| tree.read_text(&file), |document| Ok(document.to_string()))?;
        let mut root = Kustomization::from_text(file, &text, &tree.file_system, Some(&tree.root));
        if document.is_some() {
            // The spans are those of the edited text.
            let own_error =
                tree.kustomizations.get_kustomization(directory).and_then(|own| own.build_error.clone());
            root.build_error =
                root.build_error.map(|error| own_error.unwrap_or(RenderError { location: None, ..error }));
        }
        let graph = tree.kustomizations.load_subgraph(root, &tree.file_system, &tree.root);
        Ok(Self {
            tree: Arc::clone(tree),
            directory: directory.into(),
            graph,
            edits: edits.into(),
            controller_error: None,
            document,
            is_confined: true,
        })
    }

    pub fn is_edited(&self) -> bool {
        self.document.is_some()
    }

    pub fn list_input_files(&self) -> Vec<&Path> {
        let files = self.graph.iter_all_inputs().map(|(path, _)| path).unique();
        files.filter(|file| !self.is_edited() || self.tree.file_system.is_file(file)).collect()
    }

    /// Does not cover the content of the input files.
    pub fn get_fingerprint(&self) -> u64 {
        let files = self.graph.iter_all_inputs().map(|(path, _)| self.tree.strip_root(path)).collect_vec();
        compute_fingerprint((
            &self.tree.pinned_name,
            self.tree.strip_root(&self.directory),
            &self.document,
            self.controller_error.as_ref().map(|error| &error.reason),
            files,
        ))
    }

    /// Runs kustomize, on a temporary copy of the inputs unless they are on disk and need no edit.
    pub fn run_kustomize(&self, inclusions: &[Inclusions]) -> RenderResult<Arc<str>> {
        if matches!(self.tree.file_system, FileSystem::Disk) && !self.is_edited() && inclusions.is_empty() {
            return run_kustomize_build(&self.directory, self.is_confined);
        }
        let workspace = Workspace::create(if self.is_confined { &self.tree.root } else { Path::new("/") })?;
        workspace.copy_files(&self.tree, &self.list_input_files())?;
        let root = self.graph.get_kustomization(&self.directory);
        if let Some((root, document)) = root.zip(self.document.as_ref()) {
            workspace.write_file(&root.file, document.to_string().as_bytes())?;
        }
        for Inclusions { kustomization, texts } in inclusions {
            let mut document = self.read_document(kustomization)?;
            remove_external_inputs(&mut document, kustomization);
            for (index, text) in texts.iter().enumerate() {
                let name = format!("clustergate-inclusion-{index}.yaml");
                workspace.write_file(&kustomization.directory.join(&name), text.as_bytes())?;
                append_items(&mut document, "resources", [name.into()]);
            }
            workspace.write_file(&kustomization.file, document.to_string().as_bytes())?;
        }
        let links = self.graph.iter_kustomizations().flat_map(|kustomization| &kustomization.links);
        links.sorted().try_for_each(|(path, target)| workspace.create_link(path, target))?;
        run_kustomize_build(&workspace.get_path(&self.directory), self.is_confined)
            .map_err(|error| RenderError { reason: workspace.hide_paths(&error.reason), ..error })
    }

    pub fn read_document(&self, kustomization: &Kustomization) -> RenderResult<Value> {
        match &self.document {
            Some(document) if kustomization.directory == self.directory => Ok(document.clone()),
            _ => read_kustomization(&self.tree, &kustomization.file),
        }
    }
}

/// Applies a post-renderer's `patches` to the manifests in `text`.
pub fn apply_patches(text: &str, patches: &[Setting]) -> RenderResult<Arc<str>> {
    // Other keys of a patch, such as `path`, could name a file.
    let patches =
        patches.iter().map(|patch| json!({"patch": patch.value["patch"], "target": patch.value["target"]}));
    let document = json!({"resources": ["release.yaml"], "patches": patches.collect_vec()});
    let workspace = Workspace::create(Path::new("/"))?;
    workspace.write_file(Path::new("/release.yaml"), text.as_bytes())?;
    workspace
        .write_file(&Path::new("/").join(KUSTOMIZATION_FILE_NAMES[0]), document.to_string().as_bytes())?;
    run_kustomize_build(&workspace.get_path(Path::new("/")), false).map_err(|error| RenderError {
        reason: format!("in a post-renderer, {}", workspace.hide_paths(&error.reason)),
        ..error
    })
}

fn read_kustomization(tree: &Tree, file: &Path) -> RenderResult<Value> {
    let documents = parse_documents(&tree.read_text(file)?, tree.strip_root(file).display())?;
    Ok(documents.into_iter().find(Value::is_object).unwrap_or_else(|| json!({"resources": []})))
}

fn append_items(document: &mut Value, key: &str, items: impl IntoIterator<Item = Value>) {
    for item in items {
        match &mut document[key] {
            Value::Array(list) => list.push(item),
            other => *other = vec![item].into(),
        }
    }
}

/// Removes the inputs for which kustomize would use the network or run Helm. Its keys are case-insensitive.
fn remove_external_inputs(document: &mut Value, kustomization: &Kustomization) {
    let Some(members) = document.as_object_mut() else { return };
    members.retain(|key, _| !key.to_lowercase().starts_with("helm"));
    for (key, value) in members.iter_mut() {
        if let Some(items) = value.as_array_mut().filter(|_| RESOURCE_KEYS.contains(&&*key.to_lowercase())) {
            items
                .retain(|item| !kustomization.remote_resources.iter().any(|resource| *item == *resource.url));
        }
    }
    members.entry("resources").or_insert(json!([]));
}
