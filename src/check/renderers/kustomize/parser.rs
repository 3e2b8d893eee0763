//! Parses the resources and patches of one kustomization.

use std::path::{Path, PathBuf};

use bumpalo::Bump;

use super::kustomization::{PATCH_KEYS, PLUGIN_KEYS, collect_list_items, find_kustomization_file, is_inline};
use crate::check::input::file_system::{FileSystem, ResolvedPath};
use crate::check::input::manifest::{self, Manifest};
use crate::check::renderers::trace::embedded::map_embedded_span;
use crate::engine::Json;
use crate::yaml::{Node, Span};

/// A YAML node in a file, or in an inline patch, which is a string in a file.
#[derive(Clone, Copy)]
pub struct YamlFragment<'a> {
    /// Empty for an object of a remote resource or of a chart.
    pub file: &'a Path,
    pub node: &'a Node<'a>,
    /// For an inline patch, the string node and the text of its file.
    pub inline_source: Option<(&'a Node<'a>, &'a str)>,
}

impl<'a> YamlFragment<'a> {
    pub fn with_node(self, node: &'a Node<'a>) -> Self {
        Self { node, ..self }
    }

    /// Converts `span`, which is relative to this fragment's document, to a span in its file.
    pub fn resolve_location(self, span: Span) -> (PathBuf, Span) {
        let Some((string_node, text)) = self.inline_source else { return (self.file.into(), span) };
        let file_span =
            map_embedded_span(text, string_node.span.start, string_node.value.as_str_or_empty(), span);
        (self.file.into(), file_span.unwrap_or(string_node.span))
    }
}

#[derive(Clone, Copy)]
pub enum Transformation<'a> {
    /// A strategic merge patch, or a list of JSON Patch operations.
    Patch(YamlFragment<'a>),
    /// A replacement's target, and its source selector.
    Replacement(YamlFragment<'a>, Json<'a>),
    /// The kustomization itself, which sets a namespace, labels and annotations.
    Metadata(YamlFragment<'a>),
}

/// A transformation, and the selector with the kind, name and namespace of its targets.
pub type TargetedTransformation<'a> = (Transformation<'a>, Json<'a>);

#[derive(Default)]
pub struct ParsedKustomization<'a> {
    pub settings: Json<'a>,
    pub resources: Vec<(YamlFragment<'a>, Manifest<'a>)>,
    pub bases: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    pub transformations: Vec<TargetedTransformation<'a>>,
}

pub struct KustomizationParser<'a> {
    pub file_system: &'a FileSystem,
    pub arena: &'a Bump,
}

impl<'a> KustomizationParser<'a> {
    pub fn parse_kustomization(&self, directory: &Path) -> Option<ParsedKustomization<'a>> {
        let (text, documents) = self.read_file(&find_kustomization_file(directory, self.file_system)?);
        let (kustomization, _) = *documents.first()?;
        let list_paths = |keys| {
            let entries = collect_list_items(kustomization.node, keys).into_iter();
            entries.filter_map(|entry| Some(directory.join(entry.value.as_str()?)))
        };
        let resolve_paths = |keys| list_paths(keys).filter_map(|path| self.file_system.resolve_path(&path));
        let mut transformations = vec![(Transformation::Metadata(kustomization), Json::Null)];
        for entry in collect_list_items(kustomization.node, &PATCH_KEYS) {
            transformations.extend(self.parse_patches(directory, kustomization.with_node(entry), text));
        }
        transformations.extend(self.parse_replacements(directory, kustomization));
        for target in resolve_paths(&PLUGIN_KEYS) {
            let ResolvedPath::File(file) = target else { continue };
            let (text, plugins) = self.read_file(&file);
            for (plugin, _) in plugins {
                transformations.extend(
                    self.parse_patches(directory, plugin, text)
                        .into_iter()
                        .chain(self.parse_replacements(directory, plugin)),
                );
            }
        }
        let components =
            list_paths(&["components"]).filter_map(|path| self.file_system.canonicalize(&path)).collect();
        let settings = kustomization.node.value;
        let mut parsed = ParsedKustomization { settings, components, transformations, ..Default::default() };
        self.add_resources(&mut parsed, list_paths(&["resources", "bases"]));
        Some(parsed)
    }

    /// Adds each of `paths` to the resources or to the bases of `kustomization`.
    pub fn add_resources(
        &self,
        kustomization: &mut ParsedKustomization<'a>,
        paths: impl Iterator<Item = PathBuf>,
    ) {
        for target in paths.filter_map(|path| self.file_system.resolve_path(&path)) {
            match target {
                ResolvedPath::File(file) => kustomization.resources.extend(self.read_file(&file).1),
                ResolvedPath::Directory(child) => kustomization.bases.push(child),
            }
        }
    }

    /// Adds the objects in `text`, which are in no file, to the resources of `kustomization`.
    pub fn add_included_text(&self, kustomization: &mut ParsedKustomization<'a>, text: &str) {
        let manifests = manifest::iter_manifests(self.arena.alloc_str(text), self.arena);
        kustomization.resources.extend(manifests.map(|manifest| {
            (YamlFragment { file: Path::new(""), node: manifest.node, inline_source: None }, manifest)
        }));
    }

    /// Parses `entry`, which is a file name, an inline patch, or an object with either. `text` is the content of
    /// the file that contains `entry`.
    fn parse_patches(
        &self,
        directory: &Path,
        entry: YamlFragment<'a>,
        text: &'a str,
    ) -> Vec<TargetedTransformation<'a>> {
        let string_node = entry.node.get("patch").or(entry.node.get("path")).unwrap_or(entry.node);
        let documents = match string_node.value.as_str_or_empty() {
            patch if string_node.key == "patch" || is_inline(patch) => {
                let to_fragment = |manifest: Manifest<'a>| YamlFragment {
                    node: manifest.node,
                    inline_source: Some((string_node, text)),
                    ..entry
                };
                manifest::iter_manifests(patch, self.arena).map(to_fragment).collect()
            }
            file => self.read_documents(&directory.join(file)),
        };
        let get_selector = |patch: Json<'a>| match entry.node.value.get("target") {
            Json::Null => patch.get("metadata").with_default("kind", patch.get("kind"), self.arena),
            target => target,
        };
        documents
            .into_iter()
            .map(|patch| (Transformation::Patch(patch), get_selector(patch.node.value)))
            .collect()
    }

    fn parse_replacements(
        &self,
        directory: &Path,
        owner: YamlFragment<'a>,
    ) -> Vec<TargetedTransformation<'a>> {
        let mut transformations = Vec::new();
        for entry in collect_list_items(owner.node, &["replacements"]) {
            let documents = entry
                .value
                .get("path")
                .as_str()
                .map_or(vec![owner.with_node(entry)], |file| self.read_documents(&directory.join(file)));
            for document in documents {
                let is_list = matches!(document.node.value, Json::List(_));
                for replacement in
                    if is_list { document.node.children } else { std::slice::from_ref(document.node) }
                {
                    let to_transformation = |target: &'a Node<'a>| {
                        (
                            Transformation::Replacement(
                                document.with_node(target),
                                replacement.value.get("source"),
                            ),
                            target.value.get("select"),
                        )
                    };
                    transformations.extend(
                        collect_list_items(replacement, &["targets"]).into_iter().map(to_transformation),
                    );
                }
            }
        }
        transformations
    }

    fn read_documents(&self, file: &Path) -> Vec<YamlFragment<'a>> {
        self.read_file(file).1.into_iter().map(|(document, _)| document).collect()
    }

    fn read_file(&self, file: &Path) -> (&'a str, Vec<(YamlFragment<'a>, Manifest<'a>)>) {
        let Some(ResolvedPath::File(file)) = self.file_system.resolve_path(file) else {
            return Default::default();
        };
        let text = &*self.arena.alloc_str(&self.file_system.read_text(&file).unwrap_or_default());
        let file = Path::new(&*self.arena.alloc_str(&file.to_string_lossy()));
        let to_fragment = |manifest: Manifest<'a>| {
            (YamlFragment { file, node: manifest.node, inline_source: None }, manifest)
        };
        (text, manifest::iter_manifests(text, self.arena).map(to_fragment).collect())
    }
}
