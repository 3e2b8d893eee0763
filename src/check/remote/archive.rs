//! Reads untrusted tar archives into memory, and writes files to a directory.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// The limits of one chart with its subcharts, or of one Git tree. They are Helm's limits for a chart.
pub const MAX_UNPACKED_BYTES: u64 = 300 << 20;
pub const MAX_FILE_COUNT: usize = 50_000;

/// File contents by relative path.
pub type Files = BTreeMap<PathBuf, Arc<[u8]>>;

/// What remains of [`MAX_UNPACKED_BYTES`] and [`MAX_FILE_COUNT`]. Nested archives share one budget.
pub struct SizeBudget {
    byte_count: u64,
    file_count: usize,
}

impl Default for SizeBudget {
    fn default() -> Self {
        Self { byte_count: MAX_UNPACKED_BYTES, file_count: MAX_FILE_COUNT }
    }
}

impl SizeBudget {
    /// Accounts for a file of `size` bytes, and returns an error if that exceeds a limit.
    pub fn add_file(&mut self, size: u64) -> io::Result<()> {
        self.byte_count = self.byte_count.checked_sub(size).ok_or_else(|| {
            io::Error::other(format!("its files exceed the limit of {} MiB", MAX_UNPACKED_BYTES >> 20))
        })?;
        self.file_count = self
            .file_count
            .checked_sub(1)
            .ok_or_else(|| io::Error::other(format!("it exceeds the limit of {MAX_FILE_COUNT} files")))?;
        Ok(())
    }
}

/// The entries of a tar archive, without the top-level directory in their paths. Hard links and special files are
/// omitted.
#[derive(Default)]
pub struct TarContent {
    pub files: Files,
    /// The target of each symbolic link.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl TarContent {
    pub fn read(reader: impl Read, budget: &mut SizeBudget) -> io::Result<Self> {
        let (mut content, mut archive) = (Self::default(), open_tar(reader));
        for entry in archive.entries()? {
            let mut entry = entry?;
            budget.add_file(entry.size())?;
            let entry_type = entry.header().entry_type();
            if entry_type.is_file() {
                content.files.insert(strip_top_directory(&entry.path()?)?, read_entry(&mut entry)?.into());
            } else if let Some(target) = entry.link_name()?.filter(|_| entry_type.is_symlink()) {
                content.links.insert(strip_top_directory(&entry.path()?)?, target.into());
            }
        }
        // A gzip stream's checksum is verified only at its end.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(content)
    }

    /// Returns the files, with a copy of its target for each symbolic link to a file or directory of the archive.
    /// Other links, and the links in a copied directory, are omitted.
    pub fn dereference_links(mut self, budget: &mut SizeBudget) -> io::Result<Files> {
        let mut copies = Files::new();
        for link in self.links.keys() {
            let Some(target) = self.resolve_link(link).filter(|target| !link.starts_with(target)) else {
                continue;
            };
            for (path, bytes) in self.files.range(target.clone()..) {
                let Ok(suffix) = path.strip_prefix(&target) else { break };
                budget.add_file(bytes.len() as u64)?;
                copies.insert(link.iter().chain(suffix).collect(), Arc::clone(bytes));
            }
        }
        self.files.append(&mut copies);
        Ok(self.files)
    }

    /// Follows a chain of links, and returns `None` if it leaves the archive or does not end.
    fn resolve_link(&self, link: &Path) -> Option<PathBuf> {
        const MAX_CHAIN_LENGTH: usize = 8;
        let mut path = link.to_path_buf();
        for _ in 0..MAX_CHAIN_LENGTH {
            let Some(target) = self.links.get(&path) else { return Some(path) };
            path.pop();
            for component in target.components() {
                match component {
                    Component::Normal(name) => path.push(name),
                    Component::CurDir => {}
                    Component::ParentDir if path.pop() => {}
                    _ => return None,
                }
            }
        }
        None
    }
}

/// Returns the file at `path` below the top-level directory of a tar archive, without reading the later entries.
pub fn find_tar_file(reader: impl Read, path: &Path) -> io::Result<Option<Vec<u8>>> {
    for entry in open_tar(reader).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && strip_top_directory(&entry.path()?)? == path {
            return read_entry(&mut entry).map(Some);
        }
    }
    Ok(None)
}

/// Limits the whole stream, because the `tar` crate buffers extended headers of any size.
fn open_tar<R: Read>(reader: R) -> tar::Archive<io::Take<R>> {
    const MAX_HEADER_BYTES_PER_FILE: u64 = 2048;
    tar::Archive::new(reader.take(MAX_UNPACKED_BYTES + MAX_FILE_COUNT as u64 * MAX_HEADER_BYTES_PER_FILE))
}

fn read_entry(entry: &mut tar::Entry<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if entry.read_to_end(&mut bytes)? as u64 == entry.size() {
        Ok(bytes)
    } else {
        Err(io::Error::other("it is truncated"))
    }
}

fn strip_top_directory(path: &Path) -> io::Result<PathBuf> {
    let relative_path: PathBuf = path.components().skip(1).collect();
    if path.is_relative() && !path.starts_with("..") && is_descendant_path(&relative_path) {
        Ok(relative_path)
    } else {
        Err(io::Error::other(format!("its entry {path:?} is outside its top-level directory")))
    }
}

/// Returns true if `path` is relative, is not empty, and has no `..` component.
pub fn is_descendant_path(path: &Path) -> bool {
    !path.as_os_str().is_empty()
        && path.components().all(|component| matches!(component, Component::Normal(_)))
}

pub fn write_files(files: &Files, directory: &Path) -> io::Result<()> {
    for (relative_path, bytes) in files {
        let path = directory.join(relative_path);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(path, bytes)?;
    }
    Ok(())
}

/// Returns an error if a path in `files` cannot be created in a directory, or would be outside it.
pub fn validate_paths(files: &Files) -> io::Result<()> {
    const MAX_PATH_BYTES: usize = 900;
    const MAX_NAME_BYTES: usize = 255;
    let is_valid = |path: &Path| {
        let bytes = path.as_os_str().as_encoded_bytes();
        is_descendant_path(path)
            && bytes.len() <= MAX_PATH_BYTES
            && !bytes.contains(&0)
            && path.iter().all(|name| name.len() <= MAX_NAME_BYTES)
            && !path.ancestors().skip(1).any(|parent| files.contains_key(parent))
    };
    match files.keys().find(|path| !is_valid(path)) {
        Some(path) => {
            Err(io::Error::other(format!("its file {:.200?} has an invalid path", path.to_string_lossy())))
        }
        None => Ok(()),
    }
}
