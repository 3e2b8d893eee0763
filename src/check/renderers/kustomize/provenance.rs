//! Records which input documents and transformations produce each object of a build.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use bumpalo::Bump;
use foldhash::HashMap;
use itertools::Itertools;

use super::parser::{KustomizationParser, ParsedKustomization, Transformation, YamlFragment};
use crate::check::index::ObjectName;
use crate::check::input::file_system::FileSystem;
use crate::check::input::manifest::Manifest;
use crate::check::renderers::output::{BuildEdits, Inclusion};
use crate::engine::Json;

/// Limits for kustomizations that were not built, whose references may be cyclic or repeat exponentially.
const MAX_DEPTH: usize = 50;
const MAX_VISITS: usize = 100_000;

/// An input object of a build, with the transformations that apply to it.
pub struct ResourceProvenance<'a> {
    pub base: YamlFragment<'a>,
    manifest: Manifest<'a>,
    /// The object's name in its file, followed by its name after each kustomization.
    name_history: Vec<&'a str>,
    namespace: &'a str,
    /// In order of application.
    pub transformations: Vec<Transformation<'a>>,
}

pub struct BuildProvenance<'a> {
    parser: KustomizationParser<'a>,
    kustomizations: HashMap<PathBuf, Rc<ParsedKustomization<'a>>>,
    resources: Vec<ResourceProvenance<'a>>,
    /// Indexes into `resources`, by the object's name in the build's output.
    by_built_name: HashMap<ObjectName<'a>, usize>,
    visit_count: usize,
}

impl<'a> BuildProvenance<'a> {
    pub fn load(
        directory: &Path,
        edits: &BuildEdits,
        inclusions: &[Inclusion],
        file_system: &'a FileSystem,
        arena: &'a Bump,
    ) -> Self {
        let mut provenance = Self {
            parser: KustomizationParser { file_system, arena },
            kustomizations: HashMap::default(),
            resources: Vec::new(),
            by_built_name: HashMap::default(),
            visit_count: 0,
        };
        let mut root = provenance.parser.parse_kustomization(directory).unwrap_or_default();
        provenance.parser.add_resources(&mut root, edits.resources.iter().cloned());
        root.components.extend_from_slice(&edits.components);
        provenance.kustomizations.insert(directory.into(), Rc::new(root));
        for Inclusion { directory, text } in inclusions {
            provenance.get_or_parse_kustomization(directory);
            if let Some(kustomization) = provenance.kustomizations.get_mut(directory).and_then(Rc::get_mut) {
                provenance.parser.add_included_text(kustomization, text);
            }
        }
        let mut resources = Vec::new();
        provenance.accumulate_resources(directory, &mut resources, 0);
        let by_built_name = resources
            .iter()
            .enumerate()
            .map(|(index, resource)| (resource.get_built_name(), index))
            .collect();
        Self { resources, by_built_name, ..provenance }
    }

    /// Returns the input object of `built_name`, or else the most similar object of the same kind.
    pub fn find_by_built_name(&self, built_name: ObjectName) -> Option<&ResourceProvenance<'a>> {
        if let Some(&index) = self.by_built_name.get(&built_name) {
            return Some(&self.resources[index]);
        }
        let get_similarity = |resource: &&ResourceProvenance| {
            let (original_name, final_name) =
                (resource.name_history[0], resource.name_history[resource.name_history.len() - 1]);
            (
                final_name == built_name.name,
                built_name.name.contains(original_name),
                resource.namespace == built_name.namespace,
                original_name.len(),
            )
        };
        let is_of_kind = |resource: &&ResourceProvenance| {
            (resource.manifest.gvk.group, resource.manifest.gvk.kind) == (built_name.group, built_name.kind)
        };
        self.resources.iter().filter(is_of_kind).max_by_key(get_similarity)
    }

    /// Returns the first object that `selector` matches by any of its names, as for a replacement's source.
    pub fn find_by_selector(&self, selector: Json) -> Option<&ResourceProvenance<'a>> {
        self.resources.iter().find(|resource| resource.is_selected_by(selector))
    }

    /// Returns the file and original name of each object that a patch or a replacement applies to.
    pub fn iter_patched_objects(&self) -> impl Iterator<Item = (&Path, ObjectName<'a>)> {
        let is_patched = |resource: &&ResourceProvenance| {
            resource
                .transformations
                .iter()
                .any(|transformation| !matches!(transformation, Transformation::Metadata(_)))
        };
        let get_file_and_name = |resource: &ResourceProvenance<'a>| {
            (resource.base.file, ObjectName::from_object(resource.manifest.gvk, resource.manifest.node.value))
        };
        self.resources.iter().filter(is_patched).map(get_file_and_name)
    }

    /// Appends the objects of the kustomization in `directory` to `resources`, and applies its transformations to
    /// all of `resources`, as kustomize does for a component.
    fn accumulate_resources(
        &mut self,
        directory: &Path,
        resources: &mut Vec<ResourceProvenance<'a>>,
        depth: usize,
    ) {
        self.visit_count += 1;
        let Some(kustomization) = self
            .get_or_parse_kustomization(directory)
            .filter(|_| depth < MAX_DEPTH && self.visit_count < MAX_VISITS)
        else {
            return;
        };
        resources.extend(kustomization.resources.iter().map(|&(base, manifest)| {
            let ObjectName { name, namespace, .. } =
                ObjectName::from_object(manifest.gvk, manifest.node.value);
            ResourceProvenance {
                base,
                manifest,
                name_history: vec![name],
                namespace,
                transformations: Vec::new(),
            }
        }));
        for base in &kustomization.bases {
            let mut base_resources = Vec::new();
            self.accumulate_resources(base, &mut base_resources, depth + 1);
            resources.append(&mut base_resources);
        }
        kustomization
            .components
            .iter()
            .for_each(|component| self.accumulate_resources(component, resources, depth + 1));
        let [prefix, suffix, namespace] = ["namePrefix", "nameSuffix", "namespace"]
            .map(|key| kustomization.settings.get(key).as_str_or_empty());
        // Indexing by literal target name avoids testing each patch against each object.
        let indexes_by_name = (0..kustomization.transformations.len()).into_group_map_by(|&index| {
            Some(kustomization.transformations[index].1.get("name").as_str_or_empty())
                .filter(|name| !name.is_empty() && !is_pattern(name))
        });
        for resource in resources {
            let new_name = [prefix, resource.name_history[resource.name_history.len() - 1], suffix].concat();
            resource.name_history.push(self.parser.arena.alloc_str(&new_name));
            let names = resource.name_history.iter().copied().map(Some).chain([None]).unique();
            for &index in names.filter_map(|name| indexes_by_name.get(&name)).flatten().sorted() {
                let (transformation, selector) = kustomization.transformations[index];
                resource.transformations.extend(resource.is_selected_by(selector).then_some(transformation));
            }
            resource.namespace = if namespace.is_empty() { resource.namespace } else { namespace };
        }
    }

    fn get_or_parse_kustomization(&mut self, directory: &Path) -> Option<Rc<ParsedKustomization<'a>>> {
        if !self.kustomizations.contains_key(directory) {
            let kustomization = self.parser.parse_kustomization(directory)?;
            self.kustomizations.insert(directory.into(), Rc::new(kustomization));
        }
        self.kustomizations.get(directory).cloned()
    }
}

impl<'a> ResourceProvenance<'a> {
    fn get_built_name(&self) -> ObjectName<'a> {
        let (gvk, name) = (self.manifest.gvk, self.name_history[self.name_history.len() - 1]);
        ObjectName { kind: gvk.kind, group: gvk.group, name, namespace: self.namespace }
    }

    /// Label and annotation selectors are ignored, so false positives are possible.
    fn is_selected_by(&self, selector: Json) -> bool {
        let matches_field =
            |key, actual: &[&str]| matches_selector_field(selector.get(key).as_str_or_empty(), actual);
        let namespaces =
            [self.namespace, self.manifest.node.value.get_path("metadata.namespace").as_str_or_empty()];
        matches_field("kind", &[self.manifest.gvk.kind])
            && matches_field("name", &self.name_history)
            && (self.namespace.is_empty() || matches_field("namespace", &namespaces))
    }
}

/// Returns true if `expected`, a field of a patch's target, is empty or matches one of `actual`.
pub fn matches_selector_field(expected: &str, actual: &[&str]) -> bool {
    let matches_pattern = || {
        regex::Regex::new(&format!("^(?:{expected})$"))
            .is_ok_and(|pattern| actual.iter().any(|text| pattern.is_match(text)))
    };
    expected.is_empty() || actual.contains(&expected) || is_pattern(expected) && matches_pattern()
}

fn is_pattern(selector_value: &str) -> bool {
    selector_value.contains(['*', '+', '|', '[', '(', '^'])
}
