//! Reads files from disk or from a Git revision.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::git::Revision;
use super::source::SourceContent;
use crate::file_path::is_in_work_tree;

#[derive(Clone)]
pub enum FileSystem {
    Disk,
    Revision(Arc<Revision>),
}

/// An existing path, with the symbolic links among its directories resolved.
pub enum ResolvedPath {
    File(PathBuf),
    Directory(PathBuf),
}

impl FileSystem {
    pub fn canonicalize(&self, path: &Path) -> Option<PathBuf> {
        match self {
            Self::Disk => path.canonicalize().ok(),
            Self::Revision(revision) => revision.canonicalize(path),
        }
    }

    /// Returns false if `path` leads out of `root`, or into `.git`, which may contain a CI job's token.
    pub fn is_inside(&self, path: &Path, root: &Path) -> bool {
        let resolved_path = self.canonicalize(path).unwrap_or_else(|| path.into());
        is_in_work_tree(&resolved_path, root)
    }

    /// Returns true only for a regular file, since reading a pipe may block forever.
    pub fn is_file(&self, path: &Path) -> bool {
        match self {
            Self::Disk => path.is_file(),
            Self::Revision(revision) => {
                revision.canonicalize(path).is_some_and(|path| revision.is_file(&path))
            }
        }
    }

    pub fn resolve_path(&self, path: &Path) -> Option<ResolvedPath> {
        if self.is_file(path) {
            return Some(ResolvedPath::File(self.canonicalize(path.parent()?)?.join(path.file_name()?)));
        }
        let path = self.canonicalize(path)?;
        let is_dir = match self {
            Self::Disk => path.is_dir(),
            Self::Revision(revision) => revision.is_dir(&path),
        };
        is_dir.then_some(ResolvedPath::Directory(path))
    }

    pub fn get_content(&self, file: &Path) -> SourceContent {
        match self {
            Self::Disk => SourceContent::File,
            Self::Revision(revision) => revision.read_content(file),
        }
    }

    pub fn read_text(&self, file: &Path) -> Option<String> {
        self.is_file(file).then(|| self.get_content(file).read_text(file).ok().map(Into::into)).flatten()
    }
}
