//! Looks up each remote input in `--charts`, then in the cache, and then with `--fetch` on the network.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::cache::Cache;
use super::chart::{Chart, MAX_DEPENDENCY_DEPTH};
use super::chart_cache::CachedChart;
use super::chart_directories::{ChartDirectories, ChartLocation};
use super::dependencies::{DependencySource, add_missing_dependencies};
use super::error::{ChartError, ChartErrorKind};
use super::fetcher::Fetcher;
use super::helm::HelmClient;
use super::options::RemoteOptions;
use super::reference::ChartReference;
use super::release::{ComponentsFile, ProviderRelease};
use super::resource::{RemoteResource, ResourceLoader};
use crate::check::memo::Memo;
use crate::engine::lock_ignoring_poison;
use crate::redaction::redact_url;
use crate::report::Failure;

type ChartResult = Result<Arc<Chart>, ChartError>;

/// Memoizes each lookup, so that a version range resolves to the same chart for both revisions.
pub struct RemoteStore {
    options: RemoteOptions,
    directories: ChartDirectories,
    cache: Cache,
    fetcher: Fetcher,
    helm: HelmClient,
    charts_as_published: Memo<ChartOrigin, ChartResult>,
    charts_with_dependencies: Mutex<HashMap<ChartOrigin, Arc<Chart>>>,
    resources: Memo<String, Result<RemoteResource, ChartError>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum ChartOrigin {
    Directory(ChartLocation),
    Repository(ChartReference),
}

impl RemoteStore {
    pub fn new(options: &RemoteOptions) -> Result<Self, Failure> {
        Ok(Self {
            options: options.clone(),
            directories: ChartDirectories::new(&options.chart_directories)?,
            cache: Cache::open(options)?,
            fetcher: Fetcher::new(options.fetch_timeout),
            helm: HelmClient::default(),
            charts_as_published: Memo::default(),
            charts_with_dependencies: Mutex::default(),
            resources: Memo::default(),
        })
    }

    pub fn is_fetch_enabled(&self) -> bool {
        self.options.is_fetch_enabled
    }

    /// Returns true if `--charts` or the cache has the chart, which may still lack a dependency. It neither uses the
    /// network nor starts a process.
    pub fn has_chart(&self, reference: &ChartReference) -> bool {
        let is_cached = |url: &String| {
            CachedChart::new(&self.cache, url, &reference.name, &reference.version).find_archive().is_some()
        };
        self.directories.find_chart(reference).is_some()
            || reference.repository_url.as_ref().is_some_and(is_cached)
    }

    /// Returns the chart with all its dependencies.
    pub fn get_chart(&self, reference: &ChartReference) -> ChartResult {
        self.load_with_dependencies(self.find_origin(reference), &mut Vec::new())
    }

    /// Adds the dependencies that `chart` declares and lacks, to any depth. `load_local` receives the path of a
    /// `file://` dependency relative to the root of `chart`, and returns that chart with its own dependencies. It
    /// must detect cycles, and confine the path to the repository.
    pub fn add_dependencies(
        &self,
        chart: Chart,
        load_local: &dyn Fn(&Path) -> Result<Chart, ChartError>,
    ) -> Result<Chart, ChartError> {
        add_missing_dependencies(chart, |reference, source| match source {
            DependencySource::Directory(path) => load_local(path).map(Arc::new),
            DependencySource::Repository
                if reference.repository_url.is_none() && !self.has_chart(reference) =>
            {
                Err(ChartError::from_invalid("it is not in the charts directory, and has no repository"))
            }
            DependencySource::Repository => self.get_chart(reference),
        })
    }

    /// Returns the remote kustomize resource at `url`, which names a file or a directory of a Git repository.
    pub fn get_resource(&self, url: &str) -> Result<RemoteResource, ChartError> {
        self.resources.get_or_compute(url.into(), || {
            let result = self.create_loader(self.is_fetch_enabled()).load_resource(url);
            result.map_err(|error| {
                error.with_context(format_args!("remote resource {} is not available", redact_url(url)))
            })
        })
    }

    /// Returns the path of the cached content of `url`. With `is_fetch_forced`, it does not require `--fetch`.
    pub fn get_file(&self, url: &str, is_fetch_forced: bool) -> Result<PathBuf, ChartError> {
        self.create_loader(is_fetch_forced || self.is_fetch_enabled()).load_file(url)
    }

    /// Returns the paths of the components files of `release`, in clusterctl's overrides directory or in the cache.
    pub fn get_release_files(&self, release: &ProviderRelease) -> Result<Vec<PathBuf>, ChartError> {
        let get_file = |ComponentsFile { override_path, url }| {
            if override_path.is_file() {
                return Ok(override_path);
            }
            self.create_loader(self.is_fetch_enabled()).load_components_file(&url).map_err(|error| match self
                .is_fetch_enabled()
            {
                true => error.with_context(redact_url(&url)),
                false => ChartError::from_unavailable(format!(
                    "pass --fetch, or create {}",
                    override_path.display()
                )),
            })
        };
        release.list_files(self.options.release_mirror.as_deref()).into_iter().map(get_file).collect()
    }

    fn create_loader(&self, is_fetch_enabled: bool) -> ResourceLoader<'_> {
        ResourceLoader { cache: &self.cache, fetcher: is_fetch_enabled.then_some(&self.fetcher) }
    }

    fn find_origin(&self, reference: &ChartReference) -> ChartOrigin {
        match self.directories.find_chart(reference) {
            Some(location) => ChartOrigin::Directory(location.clone()),
            None => ChartOrigin::Repository(reference.clone()),
        }
    }

    /// `dependents` are the charts whose dependencies are being loaded.
    fn load_with_dependencies(&self, origin: ChartOrigin, dependents: &mut Vec<ChartOrigin>) -> ChartResult {
        if let Some(chart) = lock_ignoring_poison(&self.charts_with_dependencies).get(&origin) {
            return Ok(Arc::clone(chart));
        }
        if dependents.contains(&origin) {
            return Err(ChartError::from_unavailable("the dependencies form a cycle"));
        } else if dependents.len() > MAX_DEPENDENCY_DEPTH {
            return Err(ChartError::from_unavailable(format!(
                "the dependencies are nested more than {MAX_DEPENDENCY_DEPTH} deep"
            )));
        }
        let chart = self.charts_as_published.get_or_compute(origin.clone(), || {
            let chart = match &origin {
                ChartOrigin::Directory(location) => location.load_chart(),
                ChartOrigin::Repository(reference) => {
                    self.load_from_repository(reference).map_err(|error| self.explain_error(reference, error))
                }
            };
            chart.map(Arc::new).map_err(ChartError::into_external)
        })?;
        dependents.push(origin.clone());
        let result = add_missing_dependencies(Arc::unwrap_or_clone(chart), |reference, source| {
            // The `file://` path of a chart that is not unpacked in `--charts` has no meaning on this machine.
            let location = match (&origin, source) {
                (ChartOrigin::Directory(location), DependencySource::Directory(path)) => {
                    location.resolve_path(path).ok()
                }
                _ => None,
            };
            self.load_with_dependencies(
                location.map_or_else(|| self.find_origin(reference), ChartOrigin::Directory),
                dependents,
            )
        });
        dependents.pop();
        let chart = Arc::new(result.map_err(ChartError::into_external)?);
        Ok(Arc::clone(lock_ignoring_poison(&self.charts_with_dependencies).entry(origin).or_insert(chart)))
    }

    fn load_from_repository(&self, reference: &ChartReference) -> Result<Chart, ChartError> {
        let repository = reference.repository_url.as_deref();
        let url = self.helm.resolve_alias(
            repository.ok_or_else(|| ChartError::from_unavailable("its repository is unknown"))?,
        )?;
        let entry = CachedChart::new(&self.cache, url, &reference.name, &reference.version);
        let cached_chart = entry.find_archive().map(|path| {
            let bytes = std::fs::read(&path).map_err(ChartError::from_unavailable);
            bytes
                .and_then(|bytes| Chart::from_archive(&bytes))
                .map_err(|error| error.with_context(path.display()))
        });
        // A corrupt entry is fetched again.
        let cached_chart = if self.is_fetch_enabled() {
            cached_chart.and_then(Result::ok)
        } else {
            cached_chart.transpose()?
        };
        self.create_loader(self.is_fetch_enabled()).select_entry(cached_chart, entry.is_stale(), |fetcher| {
            entry.store_archive(&self.helm.pull_chart(fetcher, url, reference)?)
        })
    }

    fn explain_error(&self, reference: &ChartReference, error: ChartError) -> ChartError {
        let remedy = match error.kind {
            ChartErrorKind::Environment | ChartErrorKind::Withdrawn => "",
            _ if error.message.ends_with("--fetch") => ", or provide the chart with --charts",
            _ => "; --charts can provide the chart",
        };
        let hint = self.directories.explain_mismatch(reference).map_or_default(|hint| format!(" ({hint})"));
        ChartError::new(error.kind, format_args!("{reference} is not available: {error}{remedy}{hint}"))
    }
}
