//! The directory of downloaded files. Each entry is created by one rename, so concurrent runs need no lock.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};

use super::archive::{Files, write_files};
use super::error::ChartError;
use super::options::{RemoteOptions, get_xdg_directory};
use crate::check::input::boundary::Boundary;
use crate::check::input::git::create_git_command;
use crate::check::process::{self, cleanup::run_uninterrupted};
use crate::report::Failure;

/// With `--fetch`, an entry whose source can change, such as a version range or a branch, is refreshed at this age.
const MAX_MUTABLE_ENTRY_AGE: Duration = Duration::from_hours(1);

pub struct Cache {
    root: PathBuf,
}

impl Cache {
    /// Returns an error if Git tracks a file in the cache directory, since a branch could then supply entries.
    pub fn open(options: &RemoteOptions) -> Result<Self, Failure> {
        let get_default = || get_xdg_directory("XDG_CACHE_HOME", ".cache").join("clustergate");
        let root = options.cache_directory.clone().unwrap_or_else(get_default);
        let to_failure =
            |cause: String| Failure::from_file(&root.display().to_string(), format!("--cache-dir: {cause}"));
        if let Ok(path) = root.canonicalize()
            && Boundary::from_path(&path).is_work_tree()
            && has_tracked_files(&path).map_err(|error| to_failure(format!("git ls-files: {error}")))?
        {
            return Err(to_failure("Git tracks files in this directory, which could replace downloads; use an untracked directory".into()));
        }
        Ok(Self { root: std::path::absolute(&root).map_err(|error| to_failure(error.to_string()))? })
    }

    /// Returns the directory for the entries of `key` in `section`.
    pub fn get_directory(&self, section: &str, key: &[&str]) -> PathBuf {
        self.root.join(section).join(hash_key(key))
    }

    /// Creates or replaces the file `path`.
    pub fn write_file(&self, path: &Path, bytes: &[u8]) -> Result<(), ChartError> {
        self.write_entry(path, |parent| {
            let mut file = tempfile::NamedTempFile::new_in(parent)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            Ok(file.persist(path).map(drop)?)
        })
    }

    /// Creates the directory `path` with `files`, unless a concurrent run has created it.
    pub fn write_directory(&self, path: &Path, files: &Files) -> Result<(), ChartError> {
        self.write_entry(path, |parent| {
            let directory = tempfile::TempDir::new_in(parent)?;
            write_files(files, directory.path())?;
            std::fs::rename(directory.path(), path)
                .or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
        })
    }

    fn write_entry(
        &self,
        path: &Path,
        write_in: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), ChartError> {
        let parent = path.parent().unwrap_or(&self.root);
        let result = run_uninterrupted(|| {
            // Only the owner may read the entries, since they may have required credentials.
            DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
            // Keeps the entries from being checked or committed if the cache is in a work tree.
            let ignore_file = self.root.join(".gitignore");
            if !ignore_file.exists() {
                std::fs::write(ignore_file, "*\n")?;
            }
            write_in(parent)
        });
        result.map_err(|error| {
            ChartError::from_environment(format!(
                "cannot write to the cache {}: {error}; set --cache-dir to a writable directory",
                self.root.display()
            ))
        })
    }
}

/// Returns true if the file `path` exists and is younger than [`MAX_MUTABLE_ENTRY_AGE`].
pub fn is_fresh(path: &Path) -> bool {
    let modification_time = path.metadata().and_then(|metadata| metadata.modified());
    modification_time.is_ok_and(|time| time.elapsed().unwrap_or_default() < MAX_MUTABLE_ENTRY_AGE)
}

/// Returns a file name for `key`, whose parts may contain any character.
pub fn hash_key(key: &[&str]) -> String {
    let hash = digest(&SHA256, serde_json::Value::from(key).to_string().as_bytes());
    hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn has_tracked_files(directory: &Path) -> Result<bool, process::Error> {
    let mut command = create_git_command();
    command.arg("-C").arg(directory).args([
        "-c",
        "safe.directory=*",
        "-c",
        "core.fsmonitor=false",
        "ls-files",
    ]);
    process::capture_stdout(&mut command, Duration::from_mins(1)).map(|listing| !listing.is_empty())
}
