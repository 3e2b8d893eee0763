//! Reads Git blobs in batches.

use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use super::{Repository, convert_bytes_to_path};
use crate::check::input::source::{SourceContent, read_with_size_limit};
use crate::check::process;

#[derive(Clone, Copy, PartialEq)]
pub enum FileMode {
    Regular,
    Executable,
    Symlink,
}

pub struct Blob {
    pub id: String,
    pub mode: FileMode,
    /// The index of the repository or submodule that contains the blob.
    pub repository_index: usize,
    pub content: OnceLock<SourceContent>,
}

impl Blob {
    pub fn get_symlink_target(&self) -> Option<PathBuf> {
        match self.content.get() {
            Some(SourceContent::Bytes(target)) if self.mode == FileMode::Symlink => {
                Some(convert_bytes_to_path(target))
            }
            _ => None,
        }
    }

    pub fn write_to_path(&self, path: &Path) -> io::Result<()> {
        let Some(SourceContent::Bytes(bytes)) = self.content.get() else { return Ok(()) };
        let mut options = std::fs::File::options();
        match self.mode {
            FileMode::Symlink => return symlink(convert_bytes_to_path(bytes), path),
            FileMode::Executable => _ = options.mode(0o755),
            FileMode::Regular => {}
        }
        options.write(true).create_new(true).open(path)?.write_all(bytes)
    }
}

fn format_blob_ids(blobs: &[(&PathBuf, &Blob)]) -> String {
    blobs.iter().flat_map(|(_, blob)| [&blob.id, "\n"]).collect()
}

/// Sets the content of each of `blobs`, except for those that are missing from `repository`.
pub fn read_blobs(repository: &Repository, blobs: &[(&PathBuf, &Blob)]) -> Result<(), process::Error> {
    let mut command = repository.build_git_command(&["cat-file", "--batch=%(objectsize)", "--buffer"]);
    process::run_with_stdin(
        command.env("GIT_NO_LAZY_FETCH", "1"),
        format_blob_ids(blobs).as_bytes(),
        Duration::MAX,
        |mut output| {
            for (_, blob) in blobs {
                let mut header = String::new();
                output.read_line(&mut header)?;
                let Ok(size) = header.trim().parse() else { continue };
                let mut body = output.by_ref().take(size);
                let content = read_with_size_limit(size, &mut body);
                io::copy(&mut body, &mut io::sink())?;
                output.read_exact(&mut [0])?;
                _ = blob.content.set(content.map_or_else(
                    |error| SourceContent::Unreadable(error.to_string()),
                    |bytes| SourceContent::Bytes(bytes.into()),
                ));
            }
            Ok(())
        },
    )
}

/// In a partial clone, fetches `blobs` in one request, as Git does for a checkout.
pub fn fetch_missing_blobs(
    repository: &Repository,
    blobs: &[(&PathBuf, &Blob)],
) -> Result<(), process::Error> {
    let promisors = repository
        .run_git_for_text(&["config", "--get-regexp", r"^remote\..*\.promisor$", "true"])
        .unwrap_or_default();
    let remote = promisors.lines().find_map(|line| line.strip_circumfix("remote.", ".promisor true"));
    let may_fetch =
        std::env::var("GIT_NO_LAZY_FETCH").map_or(true, |value| matches!(&*value, "" | "0" | "false"));
    let Some(remote) = remote.filter(|_| may_fetch) else { return Ok(()) };
    let mut command = repository.build_git_command(&[
        "-c",
        "fetch.negotiationAlgorithm=noop",
        "fetch",
        "--quiet",
        "--no-tags",
    ]);
    command.args([
        "--no-write-fetch-head",
        "--no-auto-gc",
        "--recurse-submodules=no",
        "--filter=blob:none",
        "--stdin",
        "--",
        remote,
    ]);
    process::run_with_stdin(&mut command, format_blob_ids(blobs).as_bytes(), Duration::MAX, |mut output| {
        io::copy(&mut output, &mut io::sink()).map(drop)
    })
}
