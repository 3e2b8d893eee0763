//! The load stage: collects the files of the head and base snapshots.

use std::path::PathBuf;

use foldhash::HashSet;

use super::baseline::load::{load_path_snapshot, load_revision_snapshot};
use super::index::SnapshotSide;
use super::input::file_system::FileSystem;
use super::input::git::{ListedFile, Repository, TrackingStatus};
use super::input::selection::{Exclusions, PathSelection, is_stdin};
use super::input::source::{Source, SourceContent, SourceRole};
use super::input::walk::{FileWalker, has_manifest_extension, validate_symlink};
use super::options::{BaselineSource, CheckOptions};
use super::renderers::{Renderer, classify_sources};
use super::snapshot::Snapshot;
use crate::report::Failure;

pub struct LoadedSnapshots {
    pub head: Snapshot,
    pub base: Option<Snapshot>,
    pub selection: PathSelection,
    pub repository: Option<Repository>,
    /// The name of the Git revision that `base` was loaded from.
    pub base_revision: Option<String>,
    pub failures: Vec<Failure>,
}

pub fn load_snapshots(
    options: &CheckOptions,
    renderers: &[Box<dyn Renderer>],
) -> Result<LoadedSnapshots, Failure> {
    let mut selection = PathSelection::new(&options.exclusions)?;
    let first_path =
        options.paths.iter().filter(|path| !is_stdin(path)).find_map(|path| path.canonicalize().ok());
    let repository =
        Repository::discover_from_path(first_path.as_deref().unwrap_or(&selection.working_directory));
    let listing = repository.as_ref().map(Repository::list_files);
    // If `git ls-files` failed, an ignored file may be tracked, so `.gitignore` is not applied.
    let FileWalker { mut sources, mut failures, .. } =
        FileWalker::new(&options.paths, &mut selection, !matches!(listing, Some(Err(_))));
    let needs_listing =
        matches!(options.baseline_source, BaselineSource::Revision(_) | BaselineSource::PreCommitHook);
    let listing = listing.transpose().unwrap_or_else(|error| {
        if needs_listing || error.is_environmental() {
            failures.push(Failure::new(format!("git ls-files: {error}")));
        }
        None
    });
    let listing = listing.unwrap_or_default();

    let base_revision = match (&options.baseline_source, &repository) {
        (BaselineSource::Revision(name), _) => Some(name.clone()),
        (BaselineSource::PreCommitHook, Some(repository)) => {
            let to_failure = |error| Failure::new(format!("--hook: git failed: {error}"));
            let name = repository.resolve_hook_revision().map_err(to_failure)?;
            let deleted_files: Vec<_> = repository
                .list_deleted_files(&name)
                .map_err(to_failure)?
                .into_iter()
                .filter(|path| !selection.is_excluded(path, false))
                .collect();
            selection.add_files(deleted_files);
            Some(name)
        }
        (BaselineSource::PreCommitHook, None) => Some("HEAD".into()),
        _ => None,
    };
    add_repository_sources(&mut sources, listing, &selection, renderers, &mut failures);
    let repository_root = repository.as_ref().map(|repository| &*repository.root);
    let mut head = Snapshot::new(SnapshotSide::Head, FileSystem::Disk, sources);
    classify_sources(renderers, &mut head, &selection, repository_root);

    let base = match (&base_revision, &options.baseline_source) {
        (Some(name), _) => {
            let to_failure = |cause| Failure::new(format!("--old-rev {name}: {cause}"));
            let mut base = load_revision_snapshot(name, repository.as_ref(), &head, options, &selection)
                .map_err(to_failure)?;
            classify_sources(renderers, &mut base, &selection, repository_root);
            Some(base)
        }
        (None, BaselineSource::Paths(paths)) => {
            let mut base = load_path_snapshot(paths, &head, &selection, &mut failures)?;
            classify_sources(
                renderers,
                &mut base,
                &PathSelection::new(&Exclusions::default())?,
                repository_root,
            );
            Some(base)
        }
        _ => None,
    };

    Ok(LoadedSnapshots { head, base, selection, repository, base_revision, failures })
}

/// Adds the repository's other files as unchecked sources, since they may contain referenced objects. A tracked
/// file under a selected path is checked even if `.gitignore` matches it.
fn add_repository_sources(
    sources: &mut Vec<Source>,
    listing: &[ListedFile],
    selection: &PathSelection,
    renderers: &[Box<dyn Renderer>],
    failures: &mut Vec<Failure>,
) {
    let mut visited_paths: HashSet<_> = sources.iter().map(|source| source.path.clone()).collect();
    for (path, tracking_status) in listing {
        let is_input =
            || has_manifest_extension(path) || renderers.iter().any(|renderer| renderer.reads_file(path));
        if visited_paths.contains(path) || !is_input() {
            continue;
        }
        visited_paths.insert(path.clone());
        let is_checked = *tracking_status != TrackingStatus::Untracked && selection.is_selected(path);
        if is_checked && let Err(error) = validate_symlink(path) {
            failures.push(Failure::from_file(&selection.get_display_path(path).display().to_string(), error));
        } else if path.is_file() {
            let mut source =
                Source::from_file(&selection.get_display_path(path), path.clone(), SourceContent::File);
            source.is_checked = is_checked;
            source.role =
                if selection.is_excluded(path, false) { SourceRole::Excluded } else { SourceRole::Manifests };
            sources.push(source);
        }
    }
}

/// Returns a `--verbose` line for each selected path that `--exclude` or `.gitignore` kept from being read.
pub fn list_skipped_paths(
    head: &Snapshot,
    selection: &PathSelection,
    repository: Option<&Repository>,
) -> Vec<String> {
    let sources = head.iter_sources().map(|(_, source)| source);
    let loaded_paths: HashSet<_> = sources.clone().flat_map(|source| source.path.ancestors()).collect();
    let excluded = sources
        .filter(|source| {
            source.role == SourceRole::Excluded && selection.is_under_selected_directory(&source.path)
        })
        .map(|source| format!("{}: it is excluded", source.name));
    let is_skipped = |path: &PathBuf| {
        (path.is_dir() || has_manifest_extension(path))
            && selection.is_selected(path)
            && !loaded_paths.contains(path.as_path())
    };
    let ignored = repository
        .map_or_default(Repository::list_ignored_paths)
        .into_iter()
        .filter(is_skipped)
        .map(|path| format!("{}: .gitignore matches it", selection.get_display_path(&path).display()));
    excluded.chain(ignored).collect()
}
