//! Finds the files that a migration needs: those among the paths, the other inputs of the builds that read them, and
//! the deployments that may patch them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::file::{FileRole, ManifestFile};
use crate::check::Exclusions;
use crate::check::input::file_system::FileSystem;
use crate::check::input::git::Repository;
use crate::check::input::selection::PathSelection;
use crate::check::input::source::{Source, SourceContent};
use crate::check::input::walk::{FileWalker, has_manifest_extension};
use crate::check::renderers::helm::chart::find_chart_directory;
use crate::check::renderers::kustomize::graph::KustomizationGraph;
use crate::check::renderers::kustomize::kustomization::{InputKind, is_kustomization};
use crate::report::Failure;

/// The common suffix of the API groups of Cluster API and its providers.
pub const GROUP_SUFFIX: &str = "cluster.x-k8s.io";

/// Returns whether `text` may have an object of Cluster API, or a deployment, component or configuration that changes one.
pub fn is_relevant_text(text: &str) -> bool {
    contains_any(text, &[GROUP_SUFFIX, "nameReference"]) || is_patching_text(text)
}

/// Returns whether `text` may have a component, or a deployment with patches or components.
fn is_patching_text(text: &str) -> bool {
    contains_any(text, &["patches", "components"])
        && contains_any(text, &["fluxcd.io", "argoproj.io", "Component"])
}

fn contains_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}

type Inputs = HashSet<(PathBuf, InputKind)>;

#[derive(Default)]
pub struct Workspace {
    pub files: Vec<ManifestFile>,
    index_by_path: BTreeMap<PathBuf, usize>,
    pub graph: KustomizationGraph,
    /// The directories of the root kustomizations that read a relevant file among the paths.
    pub build_directories: Vec<PathBuf>,
    pub repository_root: Option<PathBuf>,
}

impl Workspace {
    pub fn from_file(file: ManifestFile) -> Self {
        Self { files: vec![file], ..Self::default() }
    }

    pub fn load(paths: &[PathBuf], exclusions: &Exclusions) -> Result<Self, Vec<Failure>> {
        let mut selection = PathSelection::new(exclusions).map_err(|failure| vec![failure])?;
        let FileWalker { mut sources, mut failures, .. } = FileWalker::new(paths, &mut selection, true);
        sources.retain(|source| source.is_checked);
        // A file is named by its own path rather than by a link to it.
        sources.sort_by_cached_key(|source| source.path.is_symlink());
        let repository = sources.first().and_then(|source| Repository::discover_from_path(&source.path));
        let mut workspace = Self {
            repository_root: repository.as_ref().map(|repository| repository.root.clone()),
            ..Self::default()
        };
        failures.extend(workspace.add_matching_files(&sources, is_relevant_text, &selection));
        let listing =
            repository.as_ref().map_or(Ok(&[][..]), Repository::list_files).unwrap_or_else(|error| {
                failures.push(Failure::new(format!("cannot list the repository's files: {error}")));
                &[]
            });
        let listed_paths = listing.iter().map(|(path, _)| path);

        // An overlay outside the paths may patch an object among them.
        let overlays =
            listed_paths.clone().filter(|path| is_kustomization(path)).filter_map(|path| path.parent());
        let directories = (sources.iter().flat_map(|source| source.path.ancestors().skip(1)).chain(overlays))
            .unique()
            .filter(|directory| directory.is_absolute() && !selection.is_excluded(directory, true));
        workspace.graph = KustomizationGraph::load(
            &FileSystem::Disk,
            directories.map(Into::into).collect(),
            workspace.repository_root.as_deref(),
        );
        let build_inputs = workspace.select_builds();
        failures.extend(workspace.load_inputs(&build_inputs, &selection));
        failures.extend(workspace.load_outside_deployments(listed_paths, &selection));
        if failures.is_empty() { Ok(workspace) } else { Err(failures) }
    }

    /// Returns the index of the file at `path`, which may be a symbolic link.
    pub fn find_file(&self, path: &Path) -> Option<usize> {
        self.index_by_path.get(path).or_else(|| self.index_by_path.get(&path.canonicalize().ok()?)).copied()
    }

    /// Returns the files whose objects a deployment of `directory` applies, with or without a kustomization.
    pub fn list_resource_files(&self, directory: &Path) -> Vec<usize> {
        if self.graph.get_kustomization_file(directory).is_none() {
            let following = self.index_by_path.range(directory.to_path_buf()..);
            return following
                .take_while(|(path, _)| path.starts_with(directory))
                .map(|(_, &index)| index)
                .collect();
        }
        let resources =
            self.graph.collect_inputs(directory).into_iter().filter(|input| input.1 == InputKind::Resource);
        resources.filter_map(|(path, _)| self.find_file(path)).collect()
    }

    /// Adds each of `sources` whose text satisfies `predicate`.
    fn add_matching_files(
        &mut self,
        sources: &[Source],
        predicate: fn(&str) -> bool,
        selection: &PathSelection,
    ) -> Vec<Failure> {
        let read_if_matching =
            |source| read_file(source).map(|file| predicate(&file.text).then_some(file)).transpose();
        let results: Vec<_> = sources.par_iter().filter_map(read_if_matching).collect();
        let (files, failures): (Vec<_>, _) = results.into_iter().partition_result();
        files.into_iter().for_each(|file| self.add_file(file, selection));
        failures
    }

    fn add_file(&mut self, mut file: ManifestFile, selection: &PathSelection) {
        if self.index_by_path.contains_key(&file.path) {
            return;
        }
        let is_in_repository = self.repository_root.as_ref().is_some_and(|root| file.path.starts_with(root));
        let is_named = || selection.files.contains(&file.path);
        if !file.is_selected {
            file.restriction = Some("its file is not among the paths; add it to them");
        } else if file.path.is_absolute()
            && !is_in_repository
            && !selection.is_under_selected_directory(&file.path)
            && !is_named()
        {
            file.restriction =
                Some("its file is a symbolic link to a file outside the paths; add that file to them");
        }
        if find_chart_directory(&file.path, &FileSystem::Disk).is_some() {
            file.role = FileRole::ChartTemplate;
        }
        self.index_by_path.insert(file.path.clone(), self.files.len());
        self.files.push(file);
    }

    /// Sets `build_directories`, and returns the inputs of those builds.
    fn select_builds(&mut self) -> Inputs {
        let (mut all_inputs, mut unclassified_files) = (HashSet::default(), Vec::new());
        for directory in self.graph.find_roots() {
            let inputs = self.graph.collect_inputs(directory);
            let file_indexes = inputs.iter().filter_map(|(path, _)| self.find_file(path)).collect_vec();
            if !file_indexes.is_empty() {
                self.build_directories.push(directory.into());
                all_inputs.extend(inputs.into_iter().map(|(path, input_kind)| (path.to_owned(), input_kind)));
            }
            if self
                .graph
                .extract_subgraph(directory)
                .iter_kustomizations()
                .any(|kustomization| kustomization.is_unparsable)
            {
                unclassified_files.extend(file_indexes);
            }
        }
        for index in unclassified_files {
            self.files[index].restriction = Some(
                "a kustomization that reads its file is invalid YAML, so its patches are unknown; fix that first",
            );
        }
        all_inputs
    }

    /// Reads the deployments and components among `paths` that are not selected. They are never edited, so a patch of
    /// theirs that would have to change prevents the conversion of its targets.
    fn load_outside_deployments<'p>(
        &mut self,
        paths: impl Iterator<Item = &'p PathBuf>,
        selection: &PathSelection,
    ) -> Vec<Failure> {
        let is_outside = |path: &&PathBuf| {
            has_manifest_extension(path)
                && !self.index_by_path.contains_key(*path)
                && !selection.is_selected(path)
                && !selection.is_excluded(path, false)
                && path.is_file()
        };
        let sources = paths.filter(is_outside).map(|path| create_source(path, selection)).collect_vec();
        let known_count = self.files.len();
        let mut failures = self.add_matching_files(&sources, is_patching_text, selection);
        let components = self.files[known_count..].iter().filter(|file| is_kustomization(&file.path));
        let inputs =
            components.filter_map(|file| file.path.parent()).flat_map(|path| self.graph.collect_inputs(path));
        let inputs = inputs.map(|(path, input_kind)| (path.to_owned(), input_kind)).collect();
        failures.extend(self.load_inputs(&inputs, selection));
        failures
    }

    /// Reads the resources, patches and configurations among `all_inputs` that are not loaded yet.
    fn load_inputs(&mut self, all_inputs: &Inputs, selection: &PathSelection) -> Vec<Failure> {
        let mut failures = Vec::new();
        for (path, input_kind) in all_inputs.iter().sorted_by_key(|input| &input.0) {
            let is_patch = *input_kind == InputKind::Patch
                && !all_inputs.contains(&(path.clone(), InputKind::Resource))
                || is_kustomization(path);
            if self.find_file(path).is_none()
                && (*input_kind != InputKind::Data || has_manifest_extension(path))
            {
                match read_file(&create_source(path, selection)) {
                    Ok(file) if is_patch || is_relevant_text(&file.text) => self.add_file(file, selection),
                    Ok(_) => {}
                    Err(failure) => failures.push(failure),
                }
            }
            if let Some(index) = self.find_file(path).filter(|_| is_patch) {
                self.files[index].role = FileRole::KustomizeInput;
            }
        }
        failures
    }
}

fn create_source(path: &Path, selection: &PathSelection) -> Source {
    Source::from_file(&selection.get_display_path(path), path.into(), SourceContent::File)
        .with_checked(selection.is_selected(path))
}

fn read_file(source: &Source) -> Result<ManifestFile, Failure> {
    let bytes = source.content.read_bytes(&source.path).map_err(|error| source.build_error(error))?;
    let SourceContent::File = source.content else {
        return Err(source.build_error("it is not a regular file; pass - to convert standard input"));
    };
    let path = source.path.canonicalize().map_err(|error| source.build_error(error))?;
    let mut file = ManifestFile::new(source.name.to_string(), path, &bytes);
    file.is_selected = source.is_checked;
    Ok(file)
}
