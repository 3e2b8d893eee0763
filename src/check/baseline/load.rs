//! Loads the base snapshot from a Git revision or from the paths of `--old`.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::check::index::SnapshotSide;
use crate::check::input::file_system::FileSystem;
use crate::check::input::git::{Repository, Revision, TrackingStatus};
use crate::check::input::prescan::PrescanResult;
use crate::check::input::selection::{
    Exclusions, PathSelection, SelectedDirectory, is_stdin, resolve_file_path,
};
use crate::check::input::source::{Source, SourceKey};
use crate::check::input::walk::{FileWalker, has_manifest_extension};
use crate::check::options::CheckOptions;
use crate::check::snapshot::{Snapshot, UnreadableSource};
use crate::engine::Escaped;
use crate::report::Failure;

/// Loads all manifests of the revision `name`, since an object may have moved from any file.
pub fn load_revision_snapshot(
    name: &str,
    repository: Option<&Repository>,
    head: &Snapshot,
    options: &CheckOptions,
    selection: &PathSelection,
) -> Result<Snapshot, String> {
    let repository = repository.ok_or("this is not a Git repository")?;
    let mut selected_paths =
        options.paths.iter().filter(|path| !is_stdin(path)).filter_map(|path| path.canonicalize().ok());
    if let Some(outside_path) = selected_paths.find(|path| !path.starts_with(&repository.root)) {
        return Err(format!(
            "{} is outside the repository {}",
            outside_path.display(),
            repository.root.display()
        ));
    }
    let mut revision = Revision::open(repository, name)?;
    // A file that a sparse checkout omits must not count as removed.
    repository
        .list_files()
        .unwrap_or_default()
        .iter()
        .filter(|(_, tracking_status)| *tracking_status == TrackingStatus::Sparse)
        .for_each(|(path, _)| revision.remove_path(path));

    let was_renamed = |path: &Path| path.extension().is_none() && path.symlink_metadata().is_err();
    let should_load =
        |path: &&Path| has_manifest_extension(path) || selection.files.contains(*path) || was_renamed(path);
    let is_link_to_directory = |path: &Path| {
        revision.canonicalize(path).is_some_and(|path| !revision.is_file(&path) && revision.is_dir(&path))
    };
    let paths: Vec<_> =
        revision.iter_paths().filter(should_load).filter(|path| !is_link_to_directory(path)).collect();
    revision.preload_files(paths.iter().copied())?;
    let to_source = |path: &Path| {
        Source::from_file(&selection.get_display_path(path), path.into(), revision.read_content(path))
            .with_checked(selection.is_selected(path))
    };
    let sources = paths.into_iter().map(to_source).collect();

    let to_unreadable = |path: &Path, reason: &str| UnreadableSource {
        key: SourceKey::File(path.into()),
        reason: format!("{} {reason}", Escaped(&selection.get_display_path(path).display().to_string())),
        prescan: PrescanResult::new_unreadable(),
    };
    let submodules = revision
        .missing_submodules
        .iter()
        .map(|path| to_unreadable(path, "is a submodule whose commit at the base revision is not available"));
    let external_sources = head.iter_sources().filter(|(_, source)| {
        source.is_file() && source.is_checked && !source.path.starts_with(&repository.root)
    });
    let unreadable_sources = submodules
        .chain(external_sources.map(|(_, source)| to_unreadable(&source.path, "is outside the repository")))
        .collect();
    let mut base = Snapshot::new(SnapshotSide::Base, FileSystem::Revision(revision.into()), sources);
    base.unreadable_sources = unreadable_sources;
    Ok(base)
}

/// Loads the `paths` of `--old`, ignoring `--exclude` and `.gitignore`.
pub fn load_path_snapshot(
    paths: &[PathBuf],
    head: &Snapshot,
    selection: &PathSelection,
    failures: &mut Vec<Failure>,
) -> Result<Snapshot, Failure> {
    let mut old_selection = PathSelection::new(&Exclusions::default())?;
    let FileWalker { mut sources, failures: walk_failures, .. } =
        FileWalker::new(paths, &mut old_selection, false);
    failures.extend(walk_failures);
    let by_name: HashMap<_, _> = head
        .iter_sources()
        .filter(|(_, source)| source.is_file())
        .map(|(_, source)| (Path::new(&*source.name), &source.path))
        .collect();
    let mut head_paths = RelativePathIndex::new(&selection.directories);
    for source in sources.iter_mut().filter(|source| source.is_file()) {
        let relative_path = old_selection.strip_directory(&source.path);
        if old_selection.files.contains(&source.path) {
            failures.extend(source.ensure_not_empty().err());
            source.is_explicit_argument = true;
        }
        // An old file corresponds to the head file with the same path relative to a checked directory.
        let lookup_path = relative_path.unwrap_or(Path::new(&*source.name));
        let is_descendant =
            lookup_path.components().all(|component| matches!(component, Component::Normal(_)));
        let default_head_path = selection
            .directories
            .first()
            .filter(|_| is_descendant && relative_path.is_some())
            .map(|directory| directory.path.join(lookup_path));
        let head_path = head
            .get_file(&source.path)
            .filter(|head_source| head_source.is_checked)
            .map(|head_source| head_source.path.clone())
            .or_else(|| {
                let paths = if is_descendant { head_paths.find_paths(lookup_path) } else { &[] };
                resolve_file_path(paths.iter().find(|path| path.is_file())?).ok()
            })
            .or_else(|| by_name.get(lookup_path).map(|path| path.to_path_buf()))
            .or(default_head_path);
        source.is_checked =
            relative_path.is_some() && head_path.as_ref().is_some_and(|path| selection.is_selected(path));
        source.key = SourceKey::File(head_path.unwrap_or_else(|| source.path.clone()));
    }
    sources
        .iter_mut()
        .filter(|source| !source.is_file())
        .for_each(|stdin| (stdin.is_checked, stdin.is_explicit_argument) = (false, true));
    let ancestors: HashSet<_> = sources.iter().flat_map(|source| source.path.ancestors()).collect();
    let is_empty = |directory: &&SelectedDirectory| !ancestors.contains(&*directory.path);
    let to_unreadable = |directory: &SelectedDirectory| UnreadableSource {
        key: SourceKey::File(directory.path.clone()),
        reason: format!("{} contains no manifests", Escaped(&directory.display_path.display().to_string())),
        prescan: PrescanResult::new_unreadable(),
    };
    let unreadable_sources = old_selection
        .directories
        .iter()
        .filter(is_empty)
        .filter(|directory| paths.contains(&directory.display_path))
        .map(to_unreadable)
        .collect();
    let mut base = Snapshot::new(SnapshotSide::Base, FileSystem::Disk, sources);
    base.unreadable_sources = unreadable_sources;
    Ok(base)
}

/// Finds a relative path in many directories. Each directory is listed once, instead of being probed for each path.
struct RelativePathIndex {
    roots: Vec<PathBuf>,
    /// The entries of each relative directory in all `roots`, by file name.
    listings: HashMap<PathBuf, std::collections::HashMap<OsString, Vec<PathBuf>>>,
}

impl RelativePathIndex {
    fn new(directories: &[SelectedDirectory]) -> Self {
        Self {
            roots: directories.iter().map(|directory| directory.path.clone()).collect(),
            listings: HashMap::default(),
        }
    }

    /// Returns `root.join(relative_path)` for each root in which that path exists, in the order of `roots`.
    fn find_paths(&mut self, relative_path: &Path) -> &[PathBuf] {
        let Some((parent, name)) = relative_path.parent().zip(relative_path.file_name()) else {
            return &self.roots;
        };
        if !self.listings.contains_key(parent) {
            let entries =
                self.find_paths(parent).iter().flat_map(|directory| directory.read_dir()).flatten().flatten();
            let listing = entries.map(|entry| (entry.file_name(), entry.path())).into_group_map();
            self.listings.insert(parent.into(), listing);
        }
        self.listings[parent].get(name).map_or(&[], Vec::as_slice)
    }
}

/// Sets `is_baseline` on the sources of `head` that `base` has too, which happens if `--old` is inside the
/// repository.
pub fn mark_baseline_sources(head: &mut Snapshot, base: &Snapshot) {
    let base_paths: HashSet<_> =
        base.iter_sources().map(|(_, source)| &source.path).filter(|path| path.is_absolute()).collect();
    // If `--old` contains all checked paths, its other files are the rest of the repository, not old versions.
    let checked = head.iter_sources().filter(|(_, source)| source.is_checked);
    if checked
        .map(|(_, source)| base_paths.contains(&source.path))
        .all_equal_value()
        .is_ok_and(|is_shared| is_shared)
    {
        return;
    }
    let shared_sources = head.iter_sources().filter(|(_, source)| base_paths.contains(&source.path));
    for id in shared_sources.map(|(id, _)| id).collect::<Vec<_>>() {
        head[id].is_baseline = true;
    }
}
