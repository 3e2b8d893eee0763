//! The options of `clustergate check`.

use std::path::PathBuf;

use super::input::boundary::Boundary;
use super::input::selection::Exclusions;
use super::remote::{ProviderRelease, RemoteOptions};
use crate::client::caching_client::CachingClient;

#[derive(Default)]
pub struct CheckOptions {
    pub paths: Vec<PathBuf>,
    pub exclusions: Exclusions,
    /// The shell commands of `--render`, which print manifests.
    pub render_commands: Vec<String>,
    /// The last CRD for a kind takes precedence.
    pub crd_sources: Vec<CrdSource>,
    /// The last release of a provider takes precedence.
    pub providers: Vec<ProviderRelease>,
    pub remote: RemoteOptions,
    /// `check.clusterCharts`: the charts that may contain a cluster, although their names do not suggest one.
    pub cluster_charts: Vec<String>,
    /// `check.renderedElsewhere`: the deployments that a `--render` command covers.
    pub rendered_elsewhere: Vec<String>,
    pub baseline_source: BaselineSource,
    pub is_verbose: bool,
    /// Whether the objects of Cluster API and its providers are indexed even if no object refers to them.
    pub indexes_unreferenced_objects: bool,
}

/// A value of `--crds` or `check.crds`.
pub enum CrdSource {
    /// A file, a directory or `-`. No file outside the boundary is read.
    Path(PathBuf, Boundary),
    /// With `is_fetch_forced`, the download does not require `--fetch`.
    Url { url: String, is_fetch_forced: bool },
}

/// The source of the old objects that manifests are compared with.
#[derive(Default)]
pub enum BaselineSource {
    /// Each object is validated as a create.
    #[default]
    None,
    Paths(Vec<PathBuf>),
    Revision(String),
    /// The base revision of the current pre-commit run.
    PreCommitHook,
    /// The old objects and the CRDs are read from the API server.
    Cluster(Box<CachingClient>),
}
