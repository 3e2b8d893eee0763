//! A temporary directory with the inputs of one tool, so that the work tree is never modified.

use std::io;
use std::path::{Path, PathBuf};

use super::tree::Tree;
use crate::check::process::cleanup::{TemporaryDirectory, run_uninterrupted};
use crate::check::renderers::error::{RenderError, RenderResult};

pub struct Workspace {
    directory: TemporaryDirectory,
    /// The directory that `directory` stands for.
    root: PathBuf,
}

impl Workspace {
    pub fn create(root: &Path) -> RenderResult<Self> {
        let directory = TemporaryDirectory::create().map_err(RenderError::from_temporary_copy)?;
        Ok(Self { directory, root: root.into() })
    }

    /// Returns the path of the copy of `path`, which must be normalized and under the root.
    pub fn get_path(&self, path: &Path) -> PathBuf {
        self.directory.path().join(path.strip_prefix(&self.root).unwrap_or(Path::new("outside")))
    }

    pub fn write_file(&self, path: &Path, bytes: &[u8]) -> RenderResult<()> {
        self.create_entry(path, |destination| std::fs::write(destination, bytes))
    }

    pub fn copy_files(&self, tree: &Tree, files: &[&Path]) -> RenderResult<()> {
        tree.preload_files(files.iter().copied());
        files.iter().try_for_each(|file| self.write_file(file, &tree.read_bytes(file)?))
    }

    /// Makes `path` a symbolic link to the copy of `target`, unless it already exists.
    pub fn create_link(&self, path: &Path, target: &Path) -> RenderResult<()> {
        if self.get_path(path).exists() {
            return Ok(());
        }
        self.create_entry(path, |destination| std::os::unix::fs::symlink(self.get_path(target), destination))
    }

    /// Replaces the paths of the copies in a tool's `message` with relative ones.
    pub fn hide_paths(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.directory.path().display()), "")
    }

    fn create_entry(&self, path: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> RenderResult<()> {
        let destination = self.get_path(path);
        run_uninterrupted(|| {
            destination.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            create(&destination)
        })
        .map_err(RenderError::from_temporary_copy)
    }
}
