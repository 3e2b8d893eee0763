//! Operations on file paths that the commands, the configuration and the reports share.

use std::path::{Component, Path, PathBuf};

/// Returns the innermost Git work tree that contains `path`, which may be its root.
pub fn find_work_tree_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|ancestor| ancestor.join(".git").exists())
}

/// Returns whether the canonical `path` is under `root` and outside `.git`, which may contain a CI job's token.
pub fn is_in_work_tree(path: &Path, root: &Path) -> bool {
    path.strip_prefix(root).is_ok_and(|relative_path| relative_path.iter().all(|name| name != ".git"))
}

/// Removes the `.` and `..` components of `path` without following symbolic links, as Go's `filepath.Clean` does.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = normalized.pop(),
            _ => normalized.push(component),
        }
    }
    normalized
}
