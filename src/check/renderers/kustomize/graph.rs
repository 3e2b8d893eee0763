//! The graph of references between kustomizations.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::kustomization::{InputKind, Kustomization};
use crate::check::input::file_system::FileSystem;

/// A file that a build reads.
pub type BuildInput<'a> = (&'a Path, InputKind);

#[derive(Clone, Default)]
pub struct KustomizationGraph {
    by_directory: BTreeMap<PathBuf, Arc<Kustomization>>,
}

impl KustomizationGraph {
    /// Loads the kustomizations in `directories` and all that they refer to. One under `repository_root` gets a
    /// build error if it refers to a path outside it.
    pub fn load(
        file_system: &FileSystem,
        mut directories: HashSet<PathBuf>,
        repository_root: Option<&Path>,
    ) -> Self {
        let mut by_directory = BTreeMap::new();
        while !directories.is_empty() {
            let load_kustomization = |directory: PathBuf| {
                let boundary = repository_root.filter(|root| directory.starts_with(root));
                Kustomization::from_directory(&directory, file_system, boundary)
                    .map(|kustomization| (directory, Arc::new(kustomization)))
            };
            let loaded: Vec<_> = directories.into_par_iter().filter_map(load_kustomization).collect();
            directories = loaded
                .iter()
                .flat_map(|(_, kustomization)| kustomization.child_directories.clone())
                .collect();
            by_directory.extend(loaded);
            directories.retain(|directory| !by_directory.contains_key(directory));
        }
        Self { by_directory }
    }

    /// Returns the kustomizations that the one in `directory` reaches.
    pub fn extract_subgraph(&self, directory: &Path) -> Self {
        let reachable = self.collect_reachable(directory, &mut HashSet::default()).into_iter();
        Self {
            by_directory: reachable
                .map(|kustomization| (kustomization.directory.clone(), Arc::clone(kustomization)))
                .collect(),
        }
    }

    /// Returns `root` and the kustomizations that it reaches. Those that are not in this graph are read.
    pub fn load_subgraph(
        &self,
        root: Kustomization,
        file_system: &FileSystem,
        root_directory: &Path,
    ) -> Self {
        let (mut pending, mut by_directory) = (vec![Arc::new(root)], BTreeMap::new());
        while let Some(kustomization) = pending.pop() {
            if by_directory.contains_key(&kustomization.directory) {
                continue;
            }
            pending.extend(kustomization.child_directories.iter().filter_map(|directory| {
                let read = || {
                    Kustomization::from_directory(directory, file_system, Some(root_directory)).map(Arc::new)
                };
                self.by_directory.get(directory).cloned().or_else(read)
            }));
            by_directory.insert(kustomization.directory.clone(), kustomization);
        }
        Self { by_directory }
    }

    pub fn get_kustomization(&self, directory: &Path) -> Option<&Kustomization> {
        self.by_directory.get(directory).map(Arc::as_ref)
    }

    pub fn iter_kustomizations(&self) -> impl Iterator<Item = &Kustomization> {
        self.by_directory.values().map(Arc::as_ref)
    }

    pub fn get_kustomization_file(&self, directory: &Path) -> Option<&Path> {
        self.by_directory.get(directory).map(|kustomization| &*kustomization.file)
    }

    /// Returns the directories of the unreferenced kustomizations, and of one kustomization in each cycle.
    pub fn find_roots(&self) -> Vec<&Path> {
        let referenced = self.collect_referenced_directories();
        let (mut visited, mut roots) = (HashSet::default(), Vec::new());
        for directory in
            self.by_directory.keys().sorted_by_key(|directory| referenced.contains(directory.as_path()))
        {
            if !self.collect_reachable(directory, &mut visited).is_empty() {
                roots.push(&**directory);
            }
        }
        roots
    }

    /// Returns the directories of the kustomizations that another one refers to.
    pub fn collect_referenced_directories(&self) -> HashSet<&Path> {
        self.by_directory
            .values()
            .flat_map(|kustomization| &kustomization.child_directories)
            .map(PathBuf::as_path)
            .collect()
    }

    /// Returns the input files of all kustomizations.
    pub fn iter_all_inputs(&self) -> impl Iterator<Item = BuildInput<'_>> {
        self.by_directory.values().flat_map(iter_inputs)
    }

    /// Returns the transitive input files of the kustomization in `directory`.
    pub fn collect_inputs(&self, directory: &Path) -> Vec<BuildInput<'_>> {
        self.collect_reachable(directory, &mut HashSet::default())
            .into_iter()
            .flat_map(iter_inputs)
            .unique()
            .collect()
    }

    /// Returns the transitive input files of all kustomizations in `directories`.
    pub fn collect_input_paths<'d>(&self, directories: impl IntoIterator<Item = &'d Path>) -> HashSet<&Path> {
        let mut visited = HashSet::default();
        let reachable =
            directories.into_iter().flat_map(|directory| self.collect_reachable(directory, &mut visited));
        reachable.flat_map(iter_inputs).map(|(path, _)| path).collect()
    }

    /// Returns the reason why kustomize cannot build `directory` safely, with neither the network nor Helm.
    pub fn find_unbuildable_reason(&self, directory: &Path) -> Option<&str> {
        self.collect_reachable(directory, &mut HashSet::default()).into_iter().find_map(|kustomization| {
            let error = kustomization.build_error.as_ref().map(|error| &*error.reason);
            error
                .or(kustomization.has_external_inputs().then_some("it has a remote resource or a Helm chart"))
        })
    }

    fn collect_reachable<'g>(
        &'g self,
        directory: &Path,
        visited_directories: &mut HashSet<&'g Path>,
    ) -> Vec<&'g Arc<Kustomization>> {
        let (mut pending, mut visited) = (vec![directory], Vec::new());
        while let Some(directory) = pending.pop() {
            if let Some((directory, kustomization)) = self.by_directory.get_key_value(directory)
                && visited_directories.insert(directory)
            {
                pending.extend(kustomization.child_directories.iter().map(PathBuf::as_path));
                visited.push(kustomization);
            }
        }
        visited
    }
}

fn iter_inputs(kustomization: &Arc<Kustomization>) -> impl Iterator<Item = BuildInput<'_>> {
    kustomization.files.iter().map(|(path, input_kind)| (&**path, *input_kind))
}
