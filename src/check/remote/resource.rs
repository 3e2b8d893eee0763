//! Provides the files and Git checkouts that URLs name, from the cache or from the network.

use std::path::{Path, PathBuf};

use super::cache::{Cache, hash_key, is_fresh};
use super::error::{ChartError, ChartErrorKind};
use super::fetcher::{Fetcher, is_http_url};
use super::git::{GitUrl, is_commit_id};
use crate::check::input::prescan::CRD_KIND;

/// Both paths are canonical. They are in the cache, and must not be modified.
#[derive(Clone, Debug)]
pub struct RemoteResource {
    /// A file, or a checkout without symbolic links or `.git`.
    pub root: PathBuf,
    /// The file or directory in `root` that the URL names. For a file, it equals `root`.
    pub path: PathBuf,
}

impl RemoteResource {
    fn new(root: &Path, relative_path: &Path) -> Result<Self, ChartError> {
        let root = root
            .canonicalize()
            .map_err(|error| ChartError::from_environment(error).with_context(root.display()))?;
        Ok(Self { path: root.iter().chain(relative_path).collect(), root })
    }
}

pub struct ResourceLoader<'a> {
    pub cache: &'a Cache,
    /// `None` if the network must not be used.
    pub fetcher: Option<&'a Fetcher>,
}

impl ResourceLoader<'_> {
    /// Returns the resource that a kustomization refers to as `url`.
    pub fn load_resource(&self, url: &str) -> Result<RemoteResource, ChartError> {
        let load_file = || RemoteResource::new(&self.load_file(url)?, Path::new(""));
        let location = url.split('?').next().unwrap_or_default();
        let has_file_extension =
            [".yaml", ".yml", ".json"].iter().any(|extension| location.ends_with(extension));
        let Some(git_url) = GitUrl::parse(url) else {
            let cause = "it is not a valid HTTP URL, or Git URL over HTTP or SSH";
            return if is_http_url(url) { load_file() } else { Err(ChartError::from_unavailable(cause)) };
        };
        // kustomize tries an HTTP URL as a file and then as a repository. Trying the probable one first gives the
        // relevant error.
        let is_file = is_http_url(url) && (has_file_extension || self.get_file_path(url).exists());
        match (is_file, git_url.has_git_marker) {
            (true, false) => load_file(),
            (true, true) => load_file().or_else(|error| self.load_checkout(&git_url).map_err(|_| error)),
            (false, true) => self.load_checkout(&git_url),
            (false, false) => self.load_checkout(&git_url).or_else(|error| match error.kind {
                ChartErrorKind::Unavailable => load_file().map_err(|_| error),
                _ => Err(error),
            }),
        }
    }

    /// Returns the path of the cached content of `url`.
    pub fn load_file(&self, url: &str) -> Result<PathBuf, ChartError> {
        let path = self.get_file_path(url);
        self.select_entry(path.is_file().then(|| path.clone()), !is_fresh(&path), |fetcher| {
            self.cache.write_file(&path, &fetcher.download_file(url)?).map(|()| path.clone())
        })
    }

    /// Returns the path of the cached components file at `url`. It is never refreshed, so a response without CRDs,
    /// such as a proxy's error message, is not stored.
    pub fn load_components_file(&self, url: &str) -> Result<PathBuf, ChartError> {
        let path = self.cache.get_directory("releases", &[url]).join("components.yaml");
        self.select_entry(path.is_file().then(|| path.clone()), false, |fetcher| {
            let bytes = fetcher.download_file(url)?;
            if memchr::memmem::find(&bytes, CRD_KIND.as_bytes()).is_none() {
                return Err(ChartError::from_unavailable(format!("the response contains no {CRD_KIND}")));
            }
            self.cache.write_file(&path, &bytes).map(|()| path.clone())
        })
    }

    fn get_file_path(&self, url: &str) -> PathBuf {
        self.cache.get_directory("files", &[url]).join("content.yaml")
    }

    /// A checkout is named by its commit and is never replaced, since another run may be reading it. A file maps
    /// each revision to its commit.
    fn load_checkout(&self, url: &GitUrl) -> Result<RemoteResource, ChartError> {
        let directory = self.cache.get_directory("git", &[&url.repository_url]);
        let revision_file = directory.join(hash_key(&[&url.revision])).with_extension("commit");
        let commit = std::fs::read_to_string(&revision_file).ok().filter(|commit| is_commit_id(commit));
        let cached_root = commit.map(|commit| directory.join(commit)).filter(|root| root.is_dir());
        let is_stale = !is_commit_id(&url.revision) && !is_fresh(&revision_file);
        let root = self.select_entry(cached_root, is_stale, |fetcher| {
            let (commit, files) = url.fetch_files(fetcher)?;
            self.cache.write_directory(&directory.join(&commit), &files)?;
            self.cache.write_file(&revision_file, commit.as_bytes())?;
            Ok(directory.join(commit))
        })?;
        if !root.join(&url.path).exists() {
            return Err(ChartError::from_invalid(format!(
                "revision {} has no {}",
                url.revision,
                url.path.display()
            )));
        }
        RemoteResource::new(&root, &url.path)
    }

    /// Returns `cached_entry`, unless it is absent or stale and fetching is enabled. A stale entry is still used if
    /// its source is unavailable, as it would be without `--fetch`.
    pub fn select_entry<T>(
        &self,
        cached_entry: Option<T>,
        is_stale: bool,
        fetch_entry: impl FnOnce(&Fetcher) -> Result<T, ChartError>,
    ) -> Result<T, ChartError> {
        match (cached_entry, self.fetcher) {
            (Some(entry), Some(fetcher)) if is_stale => fetch_entry(fetcher).or_else(|error| {
                if error.kind == ChartErrorKind::Unavailable { Ok(entry) } else { Err(error) }
            }),
            (Some(entry), _) => Ok(entry),
            (None, Some(fetcher)) => fetch_entry(fetcher),
            (None, None) => Err(ChartError::from_unavailable("it is not in the cache; pass --fetch")),
        }
    }
}
