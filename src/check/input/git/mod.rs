//! A Git repository, read through the `git` command.

mod blob;
mod hook;
mod revision;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use revision::Revision;

use crate::check::process;
use crate::file_path::find_work_tree_root;

/// Git sets these variables for its hooks. If inherited, they would direct every Git command to the hook's
/// repository.
pub const GIT_LOCATION_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

#[derive(Clone)]
pub struct Repository {
    /// The root of the work tree.
    pub root: PathBuf,
    /// Set only if the work tree has no `.git` entry.
    git_directory: Option<PathBuf>,
    /// The result of [`Self::list_files`], which all clones share.
    listing: Arc<OnceLock<Result<Vec<ListedFile>, process::Error>>>,
}

pub type ListedFile = (PathBuf, TrackingStatus);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrackingStatus {
    Tracked,
    /// Tracked, but omitted by a sparse checkout.
    Sparse,
    Untracked,
}

impl Repository {
    /// Returns the repository that contains `path`, which must be absolute.
    pub fn discover_from_path(path: &Path) -> Option<Self> {
        let read_path_variable = |name| Path::new(&std::env::var_os(name)?).canonicalize().ok();
        let from_environment = |root: Option<PathBuf>| {
            Some(Self {
                git_directory: Some(read_path_variable("GIT_DIR")?),
                ..Self::from_root(&root.filter(|root| path.starts_with(root))?)
            })
        };
        let find_in_ancestors = || find_work_tree_root(path).map(Self::from_root);
        from_environment(read_path_variable("GIT_WORK_TREE"))
            .or_else(find_in_ancestors)
            .or_else(|| from_environment(Path::new(".").canonicalize().ok()))
    }

    fn from_root(root: &Path) -> Self {
        Self { root: root.into(), git_directory: None, listing: Arc::default() }
    }

    /// Returns the tracked files, and the untracked files that are not ignored. Only the first call runs Git.
    pub fn list_files(&self) -> Result<&[ListedFile], &process::Error> {
        self.listing.get_or_init(|| self.read_listing()).as_deref()
    }

    fn read_listing(&self) -> Result<Vec<ListedFile>, process::Error> {
        let listing =
            self.run_git(&["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"])?;
        let parse_line = |line: &[u8]| {
            let tracking_status = match line.first()? {
                b'?' => TrackingStatus::Untracked,
                b'S' => TrackingStatus::Sparse,
                _ => TrackingStatus::Tracked,
            };
            Some((self.to_absolute_path(line.get(2..)?), tracking_status))
        };
        Ok(listing.split(|byte| *byte == 0).filter_map(parse_line).collect())
    }

    /// Returns the untracked files and directories that `.gitignore` matches.
    pub fn list_ignored_paths(&self) -> Vec<PathBuf> {
        self.run_git_for_paths(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-per-directory=.gitignore",
            "--directory",
        ])
        .unwrap_or_default()
    }

    pub fn list_remote_urls(&self) -> Vec<String> {
        let remotes =
            self.run_git_for_text(&["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
        remotes.lines().filter_map(|line| Some(line.split_once(' ')?.1.into())).collect()
    }

    pub fn list_tags(&self) -> Vec<String> {
        let tags = self.run_git_for_text(&["for-each-ref", "--format=%(refname:strip=2)", "refs/tags"]);
        tags.unwrap_or_default().lines().map(Into::into).collect()
    }

    fn run_git_for_paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>, process::Error> {
        let listing = self.run_git(arguments)?;
        Ok(listing
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty())
            .map(|name| self.to_absolute_path(name))
            .collect())
    }

    fn to_absolute_path(&self, name: &[u8]) -> PathBuf {
        self.root.join(convert_bytes_to_path(name))
    }

    /// Returns the object ID of `name`, such as `HEAD^`.
    fn resolve_revision(&self, name: &str) -> Result<String, process::Error> {
        self.run_git_for_text(&["rev-parse", "--verify", "--quiet", "--end-of-options", name])
    }

    /// Returns true if `HEAD` names a branch without commits, and false if that branch's ref is corrupt or unreadable.
    fn is_head_unborn(&self) -> bool {
        matches!(ignore_input_error(self.resolve_revision("HEAD")), Ok(None))
            && self.run_git(&["symbolic-ref", "HEAD"]).is_ok()
    }

    fn run_git_for_text(&self, arguments: &[&str]) -> Result<String, process::Error> {
        Ok(String::from_utf8_lossy(&self.run_git(arguments)?).trim().into())
    }

    fn run_git(&self, arguments: &[&str]) -> Result<Vec<u8>, process::Error> {
        process::capture_stdout(&mut self.build_git_command(arguments), Duration::MAX)
    }

    fn build_git_command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = create_git_command();
        command.current_dir(&self.root).args(arguments).env("GIT_OPTIONAL_LOCKS", "0");

        if let Some(directory) = &self.git_directory {
            command.env("GIT_DIR", directory).env("GIT_WORK_TREE", &self.root);
        }
        command
    }
}

/// Returns a Git command that inherits none of [`GIT_LOCATION_VARIABLES`].
pub fn create_git_command() -> Command {
    let mut command = Command::new("git");
    for name in GIT_LOCATION_VARIABLES {
        command.env_remove(name);
    }
    command
}

/// Returns `None` if Git rejected the command, as for an unknown revision, and an error if it could not finish it.
fn ignore_input_error<T>(result: Result<T, process::Error>) -> Result<Option<T>, process::Error> {
    match result {
        Err(error) if error.is_environmental() => Err(error),
        result => Ok(result.ok()),
    }
}

fn convert_bytes_to_path(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name).into()
}
