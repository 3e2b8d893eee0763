//! The files that differ between the base and the head.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use crate::check::input::file_system::FileSystem;
use crate::check::input::git::Revision;
use crate::check::input::source::{Source, SourceKey};
use crate::check::snapshot::Snapshot;

#[derive(Default)]
pub struct Changes {
    /// The added, modified and deleted files and submodules, by their paths in the head.
    paths: BTreeSet<PathBuf>,
    /// The base revision, if `paths` is known to be complete.
    revision: Option<Arc<Revision>>,
}

impl Changes {
    pub fn from_snapshots(head: &Snapshot, base: Option<&Snapshot>) -> Self {
        let Some(base) = base else { return Self::default() };
        if let FileSystem::Revision(revision) = &base.file_system
            && let Some(paths) = list_changed_paths(revision)
        {
            return Self { paths, revision: Some(revision.clone()) };
        }
        let mut old_files: HashMap<_, _> = iter_files(base).collect();
        let read_bytes = |source: &Source| source.content.read_bytes(&source.path).ok().map(Vec::from);
        let mut paths = BTreeSet::new();
        for (path, source) in iter_files(head) {
            if old_files.remove(path).is_none_or(|old_source| read_bytes(old_source) != read_bytes(source)) {
                paths.insert(path.clone());
            }
        }

        paths.extend(old_files.into_keys().cloned());
        Self { paths, revision: None }
    }

    /// Returns true if the changes of all files are known, so that an input without changes need not be rendered.
    pub fn is_complete(&self) -> bool {
        self.revision.is_some()
    }

    /// Returns true if `path`, a file under it, or a submodule that contains it has changed.
    pub fn has_change_in(&self, path: &Path) -> bool {
        self.has_change_with_suffix(path, "")
    }

    /// Like [`Self::has_change_in`], for the files under `path` whose paths end with `suffix`.
    pub fn has_change_with_suffix(&self, path: &Path, suffix: &str) -> bool {
        let following_paths = self.paths.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        let mut changed_paths = following_paths.take_while(|changed_path| changed_path.starts_with(path));
        changed_paths.any(|changed_path| changed_path.to_string_lossy().ends_with(suffix))
            || path.ancestors().any(|ancestor| self.paths.contains(ancestor))
    }

    pub fn is_file_changed(&self, file: &Path) -> bool {
        // Git does not list an ignored file as untracked.
        self.has_change_in(file) || self.revision.as_ref().is_some_and(|revision| !revision.is_file(file))
    }

    /// Returns true if the head and the base have the same content at each of the paths `files`.
    pub fn are_files_unchanged<'p>(&self, mut files: impl Iterator<Item = &'p Path>) -> bool {
        self.is_complete() && !files.any(|file| self.is_file_changed(file))
    }
}

fn iter_files(snapshot: &Snapshot) -> impl Iterator<Item = (&PathBuf, &Source)> {
    snapshot.iter_sources().filter_map(|(_, source)| match &source.key {
        SourceKey::File(path) => Some((path, source)),
        _ => None,
    })
}

/// Returns `None` if Git fails, or if a symbolic link has changed, which can change what any path refers to.
fn list_changed_paths(revision: &Revision) -> Option<BTreeSet<PathBuf>> {
    let mut changes =
        Changes { paths: revision.list_changes_in_work_tree()?.into_iter().collect(), revision: None };
    if changes.paths.iter().any(|path| path.is_symlink())
        || revision.iter_symlinks().any(|link| changes.paths.contains(link))
    {
        return None;
    }
    let has_changed_target =
        |link: &&Path| revision.canonicalize(link).is_some_and(|target| changes.has_change_in(&target));
    let links: Vec<_> = revision.iter_symlinks().filter(has_changed_target).map(PathBuf::from).collect();
    changes.paths.extend(links);
    Some(changes.paths)
}
