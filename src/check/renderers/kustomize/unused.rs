//! Finds the files and kustomizations that a kustomization used at the base, and that none uses now.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::check::input::source::SourceKey;
use crate::check::snapshot::Snapshot;

/// The paths in the head of the files, and of the directories of kustomizations.
#[derive(Default)]
pub struct Orphans(HashSet<PathBuf>);

impl Orphans {
    pub fn from_snapshots(head: &Snapshot, base: &Snapshot) -> Self {
        let (head_graph, base_graph) = (&head.kustomizations, &base.kustomizations);
        let to_head_path = |base_path: &Path| match &base.get_file(base_path)?.key {
            SourceKey::File(path) => Some(path.as_path()),
            _ => None,
        };
        let to_head_directory =
            |directory| to_head_path(base_graph.get_kustomization_file(directory)?)?.parent();
        // Flux and Argo CD apply all manifests of a directory without a kustomization file.
        let plain_directories: HashSet<_> = base_graph
            .find_roots()
            .into_iter()
            .filter_map(to_head_directory)
            .filter(|directory| head_graph.get_kustomization_file(directory).is_none())
            .collect();
        let is_in_plain_directory =
            |path: &Path| path.ancestors().any(|parent| plain_directories.contains(parent));
        let former_children: HashSet<_> =
            base_graph.collect_referenced_directories().into_iter().filter_map(to_head_directory).collect();
        let (orphaned_roots, used_roots): (HashSet<_>, _) = head_graph
            .find_roots()
            .into_iter()
            .partition(|root| former_children.contains(root) && !is_in_plain_directory(root));
        let used_inputs = head_graph.collect_input_paths(used_roots);
        let former_inputs = base_graph.iter_all_inputs().filter_map(|(path, _)| to_head_path(path));
        let orphaned_files =
            former_inputs.filter(|path| !used_inputs.contains(path) && !is_in_plain_directory(path));
        Self(orphaned_files.chain(orphaned_roots).map(PathBuf::from).collect())
    }

    pub fn contains_path(&self, path: &Path) -> bool {
        self.0.contains(path)
    }
}
