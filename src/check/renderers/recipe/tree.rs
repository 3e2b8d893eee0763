//! The files of one revision of a repository, as a controller sees them.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use itertools::Itertools;

use crate::check::input::file_system::{FileSystem, ResolvedPath};
use crate::check::input::git::Repository;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::kustomize::graph::KustomizationGraph;
use crate::engine::Quoted;
use crate::file_path::normalize_path;

pub struct Tree {
    /// The directory that the paths of deployments are relative to. No deployment can read a file outside it.
    pub root: PathBuf,
    pub file_system: FileSystem,
    pub kustomizations: KustomizationGraph,
    /// The Git repository of `root`.
    pub repository: Option<Repository>,
    /// The tag, commit or URL of a tree that is neither the head nor the base. Its files are not traced.
    pub pinned_name: Option<String>,
    /// Sorted.
    files: OnceLock<Vec<PathBuf>>,
}

impl Tree {
    pub fn new(
        root: PathBuf,
        file_system: FileSystem,
        kustomizations: KustomizationGraph,
        repository: Option<Repository>,
    ) -> Self {
        Self { root, file_system, kustomizations, repository, pinned_name: None, files: OnceLock::new() }
    }

    pub fn new_pinned(name: &str, root: PathBuf, file_system: FileSystem) -> Self {
        Self {
            pinned_name: Some(name.into()),
            ..Self::new(root, file_system, KustomizationGraph::default(), None)
        }
    }

    /// Resolves `reference` relative to `directory`, or to the root if it starts with a slash. Returns `None` if it does
    /// not exist.
    pub fn resolve_path(&self, directory: &Path, reference: &str) -> RenderResult<Option<ResolvedPath>> {
        let path = match reference.strip_prefix('/') {
            Some(relative_path) => self.root.join(relative_path.trim_start_matches('/')),
            None => directory.join(reference),
        };
        let path = normalize_path(&path);
        if !self.contains_path(&path) {
            return Err(RenderError::from_input(format!(
                "{} is outside the repository",
                Quoted::from_text(reference)
            )));
        }
        Ok(self.file_system.resolve_path(&path))
    }

    pub fn resolve_directory(&self, directory: &Path, reference: &str) -> RenderResult<PathBuf> {
        match self.resolve_path(directory, reference)? {
            Some(ResolvedPath::Directory(directory)) => Ok(directory),
            _ => Err(RenderError::from_input(format!("{} is not a directory", Quoted::from_text(reference)))),
        }
    }

    /// Returns an error if `path` is in a submodule whose files are absent.
    pub fn ensure_submodule(&self, path: &Path) -> RenderResult<()> {
        let file = self.root.join(".gitmodules");
        let text =
            self.file_system.read_text(&file).filter(|_| self.contains_path(&file)).unwrap_or_default();
        let entries = text.lines().filter_map(|line| line.split_once('='));
        let mut submodules = entries.filter(|(key, _)| key.trim() == "path").map(|(_, value)| value.trim());
        let is_missing =
            |directory: PathBuf| path.starts_with(&directory) && self.list_files(&directory).is_empty();
        submodules.find(|submodule| is_missing(self.root.join(submodule))).map_or(Ok(()), |submodule| {
            Err(RenderError::from_unavailable(format!(
                "this clone lacks the commit of the submodule {}; fetch it with git submodule update --init",
                Quoted::from_text(submodule)
            )))
        })
    }

    pub fn contains_path(&self, path: &Path) -> bool {
        self.file_system.is_inside(path, &self.root)
    }

    pub fn strip_root<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// Returns the files and symbolic links under `directory`, except for those that Git ignores.
    pub fn list_files(&self, directory: &Path) -> &[PathBuf] {
        let files = self.files.get_or_init(|| self.collect_files());
        let rest = &files[files.partition_point(|file| file.as_path() < directory)..];
        &rest[..rest.partition_point(|file| file.starts_with(directory))]
    }

    fn collect_files(&self) -> Vec<PathBuf> {
        if let FileSystem::Revision(revision) = &self.file_system {
            return revision.iter_paths().map(PathBuf::from).collect();
        }
        let listing = self.repository.as_ref().and_then(|repository| repository.list_files().ok());
        let paths = listing
            .map_or(vec![self.root.clone()], |files| files.iter().map(|file| file.0.clone()).collect());
        // Git lists a submodule as one path, and still lists a deleted file.
        let expand_path = |path: PathBuf| match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => walk_directory(&path),
            metadata => Vec::from_iter(metadata.is_ok().then_some(path)),
        };
        paths.into_iter().flat_map(expand_path).sorted().dedup().collect()
    }

    /// Reads `files` in one Git command, if they are in a revision. An error is reported when the file is used.
    pub fn preload_files<'p>(&self, files: impl Iterator<Item = &'p Path>) {
        if let FileSystem::Revision(revision) = &self.file_system {
            _ = revision.preload_files(files);
        }
    }

    pub fn read_bytes(&self, file: &Path) -> RenderResult<Vec<u8>> {
        let content = self.file_system.get_content(file);
        content.read_bytes(file).map(Into::into).map_err(|error| {
            RenderError::from_environment(format!(
                "{} cannot be read: {error}",
                self.strip_root(file).display()
            ))
        })
    }

    pub fn read_text(&self, file: &Path) -> RenderResult<String> {
        Ok(crate::yaml::decode_text(&self.read_bytes(file)?).into())
    }
}

fn walk_directory(directory: &Path) -> Vec<PathBuf> {
    let mut walker = ignore::WalkBuilder::new(directory);
    walker.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let entries =
        walker.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    entries.map(ignore::DirEntry::into_path).collect()
}
