//! Provides the inputs that are not in the repository: Helm charts, remote kustomize resources and providers' CRDs.
//!
//! Names, versions and URLs come from the branch under review, so they are untrusted, as is everything that is
//! downloaded.

mod archive;
mod cache;
mod chart;
mod chart_cache;
mod chart_directories;
mod dependencies;
mod error;
mod fetcher;
mod git;
mod helm;
mod metadata;
mod options;
mod reference;
mod release;
mod resource;
mod store;
mod version;

pub use chart::Chart;
pub use error::{ChartError, ChartErrorKind, IncompleteChart};
pub use fetcher::is_http_url;
#[cfg(feature = "internals")]
pub use git::GitUrl;
pub use options::RemoteOptions;
pub use reference::ChartReference;
pub use release::{Provider, ProviderRelease};
pub use store::RemoteStore;
pub use version::{VersionRange, parse_version};
