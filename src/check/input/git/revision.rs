//! Reads the files of a Git revision by their paths in the work tree.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use itertools::Itertools;

use super::blob::{Blob, FileMode, fetch_missing_blobs, read_blobs};
use super::{Repository, TrackingStatus, convert_bytes_to_path, ignore_input_error};
use crate::check::input::source::SourceContent;
use crate::check::process;
use crate::check::process::cleanup::{TemporaryDirectory, describe_copy_error, run_uninterrupted};

/// The maximum number of symbolic links in one path, as on Linux.
const MAX_SYMLINK_HOPS: usize = 40;

pub struct Revision {
    name: String,
    /// The main repository, followed by its submodules.
    repositories: Vec<Repository>,
    blobs: BTreeMap<PathBuf, Blob>,
    /// The submodules whose commit is not available locally.
    pub missing_submodules: Vec<PathBuf>,
}

impl Revision {
    pub fn open(repository: &Repository, name: &str) -> Result<Self, String> {
        let mut revision = Self {
            name: name.into(),
            repositories: Vec::new(),
            blobs: BTreeMap::new(),
            missing_submodules: Vec::new(),
        };
        match repository.resolve_revision(&format!("{name}^{{tree}}")) {
            Ok(tree) => {
                revision.load_tree(repository, &tree).map_err(|error| format!("git ls-tree: {error}"))?
            }
            Err(error) if error.is_environmental() => return Err(format!("git rev-parse: {error}")),
            // Git may not be installed, or may reject the directory's owner (`safe.directory`).
            Err(_) if let Err(error) = repository.run_git(&["rev-parse", "--git-dir"]) => {
                return Err(error.to_string());
            }
            // Before the first commit the revision is empty, so every object is new.
            Err(_) if name == "HEAD" && repository.is_head_unborn() => {
                revision.repositories.push(repository.clone())
            }
            Err(_) => {
                return Err("Git has no such revision; if this is a shallow clone, fetch it first".into());
            }
        }
        revision.load_blobs(revision.blobs.iter().filter(|(_, blob)| blob.mode == FileMode::Symlink))?;
        Ok(revision)
    }

    fn load_tree(&mut self, repository: &Repository, tree: &str) -> Result<(), process::Error> {
        let listing = repository.run_git(&["ls-tree", "-r", "-z", tree])?;
        let index = self.repositories.len();
        self.repositories.push(repository.clone());
        for (mode, id, name) in listing.split(|byte| *byte == 0).filter_map(parse_tree_entry) {
            let path = repository.root.join(name);
            let mode = match mode {
                "100755" => FileMode::Executable,
                "120000" => FileMode::Symlink,
                "160000" => {
                    if !path.join(".git").exists()
                        || ignore_input_error(self.load_tree(&Repository::from_root(&path), id))?.is_none()
                    {
                        self.missing_submodules.push(path);
                    }
                    continue;
                }
                _ => FileMode::Regular,
            };
            self.blobs.insert(
                path,
                Blob { id: id.into(), mode, repository_index: index, content: OnceLock::new() },
            );
        }
        Ok(())
    }

    pub fn get_root(&self) -> &Path {
        &self.repositories[0].root
    }

    /// Returns the files that this revision changed since its merge base with `HEAD`. An ancestor of `HEAD` has
    /// none.
    pub fn list_changes_since_merge_base(&self) -> Vec<PathBuf> {
        let range = format!("HEAD...{}", self.name);
        self.repositories[0]
            .run_git_for_paths(&[
                "diff",
                "-z",
                "--name-only",
                "--no-renames",
                "--end-of-options",
                &range,
                "--",
            ])
            .unwrap_or_default()
    }

    /// Returns the paths that differ in the work tree, including untracked ones, or `None` if Git fails.
    pub fn list_changes_in_work_tree(&self) -> Option<Vec<PathBuf>> {
        let repository = &self.repositories[0];
        let arguments = [
            "diff",
            "-z",
            "--name-only",
            "--no-renames",
            "--ignore-submodules=none",
            "--end-of-options",
            &self.name,
            "--",
        ];
        let mut paths = repository.run_git_for_paths(&arguments).ok()?;
        let untracked_files =
            repository.list_files().ok()?.iter().filter(|(_, status)| *status == TrackingStatus::Untracked);
        paths.extend(untracked_files.map(|(path, _)| path.clone()));
        Some(paths)
    }

    /// Returns the old and the new path of each file that Git reports as renamed in the work tree.
    pub fn list_renamed_files(&self) -> Vec<(PathBuf, PathBuf)> {
        let arguments = [
            "diff",
            "-z",
            "--name-status",
            "--find-renames",
            "--diff-filter=R",
            "--end-of-options",
            &self.name,
            "--",
        ];
        let fields = self.repositories[0].run_git_for_paths(&arguments).unwrap_or_default();
        fields.into_iter().tuples().map(|(_status, old_path, new_path)| (old_path, new_path)).collect()
    }

    pub fn iter_symlinks(&self) -> impl Iterator<Item = &Path> {
        self.blobs.iter().filter(|(_, blob)| blob.mode == FileMode::Symlink).map(|(path, _)| &**path)
    }

    pub fn remove_path(&mut self, path: &Path) {
        self.blobs.remove(path);
    }

    /// Returns the paths of all files and symbolic links.
    pub fn iter_paths(&self) -> impl Iterator<Item = &Path> {
        self.blobs.keys().map(PathBuf::as_path)
    }

    pub fn is_file(&self, resolved: &Path) -> bool {
        self.blobs.contains_key(resolved)
    }

    pub fn is_dir(&self, resolved: &Path) -> bool {
        let mut following_blobs = self.blobs.range::<Path, _>((Bound::Excluded(resolved), Bound::Unbounded));
        following_blobs.next().is_some_and(|(path, _)| path.starts_with(resolved))
    }

    /// Resolves the symbolic links, `.` and `..` in `path`, which need not exist.
    pub fn canonicalize(&self, path: &Path) -> Option<PathBuf> {
        if self.blobs.get(path).is_some_and(|blob| blob.mode != FileMode::Symlink) {
            return Some(path.into());
        }
        self.resolve_symlinks(PathBuf::new(), path, &mut 0)
    }

    fn resolve_symlinks(
        &self,
        mut resolved_path: PathBuf,
        path: &Path,
        hop_count: &mut usize,
    ) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = resolved_path.pop(),
                _ => resolved_path.push(component),
            }
            if let Some(target) = self.blobs.get(&resolved_path).and_then(Blob::get_symlink_target) {
                *hop_count += 1;
                (*hop_count <= MAX_SYMLINK_HOPS && resolved_path.pop()).then_some(())?;
                resolved_path = self.resolve_symlinks(resolved_path, &target, hop_count)?;
            }
        }
        Some(resolved_path)
    }

    fn find_blob(&self, path: &Path) -> Option<(&PathBuf, &Blob)> {
        self.blobs.get_key_value(&self.canonicalize(path)?)
    }

    /// Reads `paths` with one Git command, which is much faster than a command for each file.
    pub fn preload_files<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> Result<(), String> {
        self.load_blobs(paths.filter_map(|path| self.find_blob(path)))
    }

    pub fn read_content(&self, path: &Path) -> SourceContent {
        let Some((path, blob)) = self.find_blob(path) else {
            return SourceContent::Unreadable(
                "the target of this symbolic link is not in the revision".into(),
            );
        };
        let load_error = self.load_blobs([(path, blob)].into_iter()).err();
        blob.content
            .get()
            .cloned()
            .unwrap_or_else(|| SourceContent::Unreadable(load_error.unwrap_or_default()))
    }

    fn load_blobs<'b>(&self, blobs: impl Iterator<Item = (&'b PathBuf, &'b Blob)>) -> Result<(), String> {
        let is_unread = |(_, blob): &(&PathBuf, &Blob)| blob.content.get().is_none();
        for (repository, mut blobs) in
            blobs.filter(is_unread).into_group_map_by(|(_, blob)| blob.repository_index)
        {
            let repository = &self.repositories[repository];
            // Some Git versions abort at a blob that is missing from a partial clone. The unread blobs are fetched
            // below.
            _ = read_blobs(repository, &blobs);
            blobs.retain(is_unread);
            let Some((path, _)) = blobs.first() else { continue };
            let name = path.strip_prefix(self.get_root()).unwrap_or(path).display();
            fetch_missing_blobs(repository, &blobs)
                .and_then(|()| read_blobs(repository, &blobs))
                .map_err(|error| format!("Git cannot read {name}: {error}"))?;
            if blobs.iter().any(is_unread) {
                return Err(format!("Git cannot read {name}: its blob is missing from the repository"));
            }
        }
        Ok(())
    }

    /// Writes `paths` and all symbolic links to a temporary directory that corresponds to the repository root.
    pub fn export_to_temp_dir<'p>(
        &self,
        paths: impl Iterator<Item = &'p Path>,
    ) -> Result<TemporaryDirectory, String> {
        let files: Vec<_> =
            paths.filter_map(|path| self.find_blob(path)).unique_by(|(path, _)| *path).collect();
        self.load_blobs(files.iter().copied())?;
        // Symbolic links are created after all directories and files, so that no write follows a link.
        let entries =
            files.into_iter().chain(self.blobs.iter().filter(|(_, blob)| blob.mode == FileMode::Symlink));
        let write_export = || {
            let export = TemporaryDirectory::create()?;
            let destinations: Vec<_> = entries
                .map(|(path, blob)| {
                    (export.path().join(path.strip_prefix(self.get_root()).unwrap_or(path)), blob)
                })
                .collect();
            destinations
                .iter()
                .filter_map(|(path, _)| path.parent())
                .dedup()
                .try_for_each(|parent| run_uninterrupted(|| std::fs::create_dir_all(parent)))?;
            destinations
                .iter()
                .try_for_each(|(path, blob)| run_uninterrupted(|| blob.write_to_path(path)))?;
            io::Result::Ok(export)
        };
        write_export().map_err(describe_copy_error)
    }
}

/// Returns the mode, object ID and path in a `line` of `git ls-tree`, or `None` if the path is outside the work
/// tree.
fn parse_tree_entry(line: &[u8]) -> Option<(&str, &str, PathBuf)> {
    let (header, name) = line.split_at(memchr::memchr(b'\t', line)?);
    let (mode, _, id) = str::from_utf8(header).ok()?.split(' ').collect_tuple()?;
    let name = convert_bytes_to_path(&name[1..]);
    let is_inside =
        name.components().all(|component| matches!(component, Component::Normal(name) if name != ".git"));
    is_inside.then_some((mode, id, name))
}
