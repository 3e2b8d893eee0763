//! Performs downloads, over HTTP or with a child process, within their limits and with progress on a terminal.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use foldhash::HashSet;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

use super::error::{ChartError, ChartErrorKind};
use crate::check::process::cleanup::TemporaryDirectory;
use crate::check::process::{self, download::run_download};
use crate::engine::{Escaped, lock_ignoring_poison};
use crate::redaction::{redact_url, redact_urls};

/// The limit of one file or chart archive.
pub const MAX_DOWNLOAD_BYTES: u64 = 64 << 20;

static HTTP_AGENT: LazyLock<ureq::Agent> = LazyLock::new(|| {
    let tls_config = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .build();
    let user_agent = concat!("clustergate/", env!("CARGO_PKG_VERSION"));
    ureq::Agent::config_builder().tls_config(tls_config).user_agent(user_agent).build().new_agent()
});

pub fn is_http_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

pub struct Fetcher {
    timeout: Duration,
    progress: MultiProgress,
    /// The URLs that have timed out. They are not retried, so that a stalled repository costs one timeout, and not
    /// one for each of its charts.
    stalled_urls: Mutex<HashSet<String>>,
}

impl Fetcher {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, progress: MultiProgress::new(), stalled_urls: Mutex::default() }
    }

    /// Shows a spinner on standard error, if that is a terminal, until the result is dropped.
    pub fn show_progress(&self, subject: impl Display) -> ProgressBar {
        if self.progress.is_hidden() {
            return ProgressBar::hidden();
        }
        let spinner = ProgressBar::new_spinner()
            .with_style(create_style("{spinner} {elapsed} fetching {wide_msg}"))
            .with_message(Escaped(&redact_urls(&subject.to_string())).to_string())
            .with_finish(ProgressFinish::AndClear);
        let spinner = self.progress.add(spinner);
        spinner.enable_steady_tick(Duration::from_millis(100));
        spinner
    }

    /// Returns the body of `url`, which must not be an HTML page.
    pub fn download_file(&self, url: &str) -> Result<Vec<u8>, ChartError> {
        let progress = self.show_progress(redact_url(url));
        progress.set_style(create_style("{spinner} {bytes} fetching {wide_msg}"));
        let request = HTTP_AGENT.get(url).config().timeout_global(Some(self.timeout));
        let request = request.https_only(url.starts_with("https://")).build();
        let body = request.call().map_err(|error| self.convert_http_error(error))?.into_body();
        if body.mime_type() == Some("text/html") {
            return Err(ChartError::from_unavailable("the server returned an HTML page instead of a file"));
        }
        let (size_hint, mut bytes) = (body.content_length().unwrap_or(0), Vec::new());
        ensure_download_size(size_hint)?;
        let mut reader = progress.wrap_read(body.into_reader()).take(MAX_DOWNLOAD_BYTES + 1);
        reader.read_to_end(&mut bytes).map_err(|error| self.convert_http_error(error.into()))?;
        ensure_download_size(bytes.len() as u64)?;
        Ok(bytes)
    }

    /// Runs `command`, which downloads from `url` into `directory`. The message of an error is the program's own.
    pub fn run_command(&self, command: &mut Command, url: &str, directory: &Path) -> Result<(), ChartError> {
        if lock_ignoring_poison(&self.stalled_urls).contains(url) {
            return Err(self.create_timeout_error());
        }
        run_download(command, directory, self.timeout).map_err(|error| match error {
            process::Error::TimedOut(_) => {
                lock_ignoring_poison(&self.stalled_urls).insert(url.into());
                self.create_timeout_error()
            }
            error => convert_process_error(&error),
        })
    }

    fn convert_http_error(&self, error: ureq::Error) -> ChartError {
        ChartError::from_unavailable(match error {
            ureq::Error::Timeout(_) => return self.create_timeout_error(),
            ureq::Error::StatusCode(status) => format!("the server responded with HTTP status {status}"),
            ureq::Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                "the server closed the connection before the end of the response".into()
            }
            ureq::Error::Io(error) => error.to_string(),
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => "the URL is invalid".into(),
            error => error.to_string(),
        })
    }

    fn create_timeout_error(&self) -> ChartError {
        let seconds = self.timeout.as_secs();
        ChartError::from_unavailable(format!("the download timed out after {seconds} s (--fetch-timeout)"))
    }
}

pub fn ensure_download_size(size: u64) -> Result<(), ChartError> {
    if size > MAX_DOWNLOAD_BYTES {
        return Err(ChartError::from_unavailable(format!(
            "the download exceeds the limit of {} MiB",
            MAX_DOWNLOAD_BYTES >> 20
        )));
    }
    Ok(())
}

pub fn create_temporary_directory() -> Result<TemporaryDirectory, ChartError> {
    TemporaryDirectory::create().map_err(|error| {
        ChartError::from_environment(format!("cannot create a temporary directory: {error}"))
    })
}

pub fn convert_process_error(error: &process::Error) -> ChartError {
    match error {
        process::Error::Spawn(program, cause) if cause.kind() == io::ErrorKind::NotFound => {
            ChartError::from_unavailable(format!("{program} is not on the PATH; install it"))
        }
        _ if error.is_environmental() => ChartError::new(ChartErrorKind::Environment, error),
        _ => ChartError::from_unavailable(error),
    }
}

fn create_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
