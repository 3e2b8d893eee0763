//! The options for inputs that are not in the repository.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone)]
pub struct RemoteOptions {
    pub is_fetch_enabled: bool,
    /// The timeout of one download.
    pub fetch_timeout: Duration,
    /// Defaults to `$XDG_CACHE_HOME/clustergate`.
    pub cache_directory: Option<PathBuf>,
    pub chart_directories: Vec<PathBuf>,
    /// Replaces `https://github.com` in the URLs of providers' releases.
    pub release_mirror: Option<String>,
}

impl RemoteOptions {
    pub const DEFAULT_FETCH_TIMEOUT: Duration = Duration::from_secs(60);
}

impl Default for RemoteOptions {
    fn default() -> Self {
        Self {
            is_fetch_enabled: false,
            fetch_timeout: Self::DEFAULT_FETCH_TIMEOUT,
            cache_directory: None,
            chart_directories: Vec::new(),
            release_mirror: None,
        }
    }
}

/// Returns the XDG base directory that the environment variable `variable` names, or else `default` in the home
/// directory.
pub fn get_xdg_directory(variable: &str, default: &str) -> PathBuf {
    let directory = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    directory.unwrap_or_else(|| std::env::home_dir().unwrap_or_else(|| "/".into()).join(default))
}
