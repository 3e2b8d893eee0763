//! Runs kustomize, and parses kustomization files to find their inputs and to trace built fields to their source lines.

pub mod command;
pub mod graph;
pub mod kustomization;
mod parser;
pub mod provenance;
pub mod trace;
pub mod unused;

use std::path::{Path, PathBuf};

use bumpalo::Bump;
use foldhash::HashSet;

use super::output::BuildEdits;
use super::renderer::{FieldTracer, Renderer};
use crate::check::index::SnapshotSide;
use crate::check::input::file_system::FileSystem;
use crate::check::input::selection::PathSelection;
use crate::check::input::source::{Source, SourceRole};
use crate::check::snapshot::Snapshot;
use graph::KustomizationGraph;
use kustomization::{InputKind, is_kustomization};
use provenance::BuildProvenance;

/// Classifies the inputs of kustomizations, which `DeploymentRenderer` builds.
pub struct KustomizeRenderer;

impl Renderer for KustomizeRenderer {
    /// Also adds the files that kustomizations read to `snapshot`.
    fn classify_sources(
        &self,
        snapshot: &mut Snapshot,
        selection: &PathSelection,
        repository_root: Option<&Path>,
    ) {
        let mut directories = collect_kustomization_directories(snapshot, selection);
        if snapshot.side == SnapshotSide::Head {
            directories.extend(collect_ancestor_directories(snapshot, selection, repository_root));
        }
        let graph = KustomizationGraph::load(&snapshot.file_system, directories, repository_root);
        if let FileSystem::Revision(revision) = &snapshot.file_system {
            // A read error is reported by the build that needs the file.
            _ = revision.preload_files(graph.iter_all_inputs().map(|(path, _)| path));
        }
        let resources: HashSet<_> = graph
            .iter_all_inputs()
            .filter(|(_, input_kind)| *input_kind == InputKind::Resource)
            .map(|(path, _)| path)
            .collect();
        for (path, _) in graph.iter_all_inputs() {
            if snapshot.get_file(path).is_none() {
                let content = snapshot.file_system.get_content(path);
                let source = Source::from_file(&selection.get_display_path(path), path.into(), content);
                snapshot.add_source(source.with_checked(selection.is_selected(path)));
            }
            if let Some(source) = snapshot.get_file_mut(path)
                && source.role == SourceRole::Manifests
                && !resources.contains(path)
            {
                source.role = SourceRole::Fragment;
            }
        }
        snapshot.kustomizations = graph;
    }

    /// Traces the output of a `--render` command that builds a kustomization.
    fn create_tracer<'a>(
        &self,
        source: &Source,
        snapshot: &'a Snapshot,
        _: Option<&Snapshot>,
        _: &PathSelection,
        arena: &'a Bump,
    ) -> Option<Box<dyn FieldTracer + 'a>> {
        if source.is_file() || source.deployed.is_some() || !source.path.is_absolute() {
            return None;
        }
        Some(Box::new(BuildProvenance::load(
            &source.path,
            &BuildEdits::default(),
            &[],
            &snapshot.file_system,
            arena,
        )))
    }
}

fn collect_kustomization_directories(snapshot: &Snapshot, selection: &PathSelection) -> HashSet<PathBuf> {
    snapshot
        .iter_sources()
        .filter(|(_, source)| source.is_file() && source.role == SourceRole::Manifests)
        .filter(|(_, source)| is_kustomization(&source.path) && !selection.is_excluded(&source.path, false))
        .filter_map(|(_, source)| source.path.parent().map(Into::into))
        .collect()
}

/// Returns the ancestors of the checked files outside the repository, whose kustomizations `git ls-files` cannot list.
fn collect_ancestor_directories(
    head: &Snapshot,
    selection: &PathSelection,
    repository_root: Option<&Path>,
) -> Vec<PathBuf> {
    let mut directories = HashSet::default();
    for (_, source) in head.iter_sources() {
        if source.is_checked && repository_root.is_none_or(|root| !source.path.starts_with(root)) {
            source.path.ancestors().skip(1).all(|directory| directories.insert(directory));
        }
    }
    directories
        .into_iter()
        .filter(|directory| directory.is_absolute() && !selection.is_excluded(directory, true))
        .map(Into::into)
        .collect()
}
