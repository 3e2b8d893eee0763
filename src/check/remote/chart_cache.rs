//! The cached versions of one chart of one repository.

use std::path::PathBuf;

use super::cache::{Cache, hash_key, is_fresh};
use super::chart::Chart;
use super::error::ChartError;
use super::version::{VersionRange, is_exact_version, is_version_match, select_version};

/// An exact version is stored as `VERSION.tgz`. A digest is stored under its hash, and never satisfies a
/// range, because its `Chart.yaml` can claim any version. For a range, an empty file records when it was resolved.
pub struct CachedChart<'a> {
    cache: &'a Cache,
    directory: PathBuf,
    requested_version: &'a str,
}

impl<'a> CachedChart<'a> {
    pub fn new(cache: &'a Cache, repository_url: &str, name: &str, requested_version: &'a str) -> Self {
        let directory = cache.get_directory("charts", &[repository_url.trim_end_matches('/'), name]);
        Self { cache, directory, requested_version }
    }

    /// Returns the path of the highest cached version that matches.
    pub fn find_archive(&self) -> Option<PathBuf> {
        if !self.is_range() {
            return Some(self.get_archive_path(self.requested_version)).filter(|path| path.is_file());
        }
        let names = std::fs::read_dir(&self.directory)
            .ok()?
            .flatten()
            .flat_map(|entry| entry.file_name().into_string());
        let versions: Vec<_> = names.filter_map(|name| Some(name.strip_suffix(".tgz")?.to_owned())).collect();
        select_version(self.requested_version, versions.iter(), |version| version)
            .map(|version| self.get_archive_path(version))
    }

    /// Returns true if the repository may now resolve the requested version to another chart than the cache does.
    pub fn is_stale(&self) -> bool {
        self.is_range() && !is_fresh(&self.get_timestamp_path())
    }

    /// Validates and stores the archive that the repository returned for the requested version.
    pub fn store_archive(&self, bytes: &[u8]) -> Result<Chart, ChartError> {
        let chart = Chart::from_archive(bytes)?;
        if !self.is_range() {
            self.cache.write_file(&self.get_archive_path(self.requested_version), bytes)?;
        } else if is_version_match(self.requested_version, &chart.version) {
            self.cache.write_file(&self.get_archive_path(&chart.version), bytes)?;
            self.cache.write_file(&self.get_timestamp_path(), b"")?;
        }
        Ok(chart)
    }

    fn is_range(&self) -> bool {
        !is_exact_version(self.requested_version) && VersionRange::parse(self.requested_version).is_some()
    }

    fn get_archive_path(&self, version: &str) -> PathBuf {
        const MAX_VERSION_BYTES: usize = 200;
        if is_exact_version(version) && version.len() <= MAX_VERSION_BYTES {
            self.directory.join(format!("{version}.tgz"))
        } else {
            self.directory.join(hash_key(&[version]))
        }
    }

    fn get_timestamp_path(&self) -> PathBuf {
        self.directory.join(hash_key(&[self.requested_version])).with_extension("resolved")
    }
}
