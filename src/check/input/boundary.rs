//! Confines the paths that a branch controls, directly or through symbolic links, to its repository.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::file_path::{find_work_tree_root, is_in_work_tree};

/// The root of a Git work tree. Files outside any work tree are the user's own, and have no boundary.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Boundary(Option<Arc<Path>>);

impl Boundary {
    /// Returns the boundary of the work tree that contains `path`, which must be canonical.
    pub fn from_path(path: &Path) -> Self {
        Self(find_work_tree_root(path).map(Into::into))
    }

    pub fn is_work_tree(&self) -> bool {
        self.0.is_some()
    }

    /// Returns the canonical form of `path`, or an error if that is outside the work tree. `.git` counts as outside,
    /// since it may contain a CI job's token.
    pub fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        let path = path.canonicalize()?;
        let is_inside = self.0.as_ref().is_none_or(|root| is_in_work_tree(&path, root));
        if is_inside {
            Ok(path)
        } else {
            Err(io::Error::other("it resolves to a path outside the repository"))
        }
    }
}
