//! Downloads a chart with `helm pull`, so that the user's credentials and proxy apply.

use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use url::Url;

use super::error::{ChartError, ChartErrorKind};
use super::fetcher::{Fetcher, create_temporary_directory, ensure_download_size};
use super::reference::ChartReference;
use super::version::{VersionRange, is_exact_version, parse_version};
use crate::check::process;

/// Matches Helm's messages which mean that the repository responded and has no such version.
static NOT_FOUND_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"not found in \S+ (repository|index)|: not found$|could not locate a version|unable to locate any tags";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Default)]
pub struct HelmClient {
    /// The repositories of `helm repo add`, which are listed on first use.
    repositories: OnceLock<Vec<NamedRepository>>,
}

#[derive(Deserialize)]
struct NamedRepository {
    name: String,
    url: String,
}

impl HelmClient {
    /// Returns the URL of `repository`, which is a URL, `@NAME` or `alias:NAME`.
    pub fn resolve_alias<'a>(&'a self, repository: &'a str) -> Result<&'a str, ChartError> {
        let Some(name) = repository.strip_prefix('@').or_else(|| repository.strip_prefix("alias:")) else {
            return Ok(repository);
        };
        let repository = self.list_repositories().iter().find(|repository| repository.name == name);
        repository.map(|repository| &*repository.url).ok_or_else(|| {
            ChartError::from_unavailable(format!("Helm has no repository {name}; add it with helm repo add"))
        })
    }

    /// Returns the archive of `reference` from the repository at `url`.
    pub fn pull_chart(
        &self,
        fetcher: &Fetcher,
        url: &str,
        reference: &ChartReference,
    ) -> Result<Vec<u8>, ChartError> {
        let parsed_url = validate_reference(url, reference)?;
        let (directory, _progress) = (create_temporary_directory()?, fetcher.show_progress(reference));
        let (directory, url) = (directory.path(), url.trim_end_matches('/'));
        let destination = directory.join("destination");
        std::fs::create_dir(&destination).map_err(ChartError::from_environment)?;
        let ChartReference { name, version, .. } = reference;
        let run_pull = |options: &[&str], chart: &str| {
            let mut command = create_command(directory);
            command.args(["pull", "--destination"]).arg(&destination).args(options).args(["--", chart]);
            fetcher.run_command(&mut command, url, directory).map_err(classify_pull_error)
        };
        // For a registry, Helm takes `1.2` as a tag, but `=1.2` as the range that it is everywhere else.
        let operator = if parse_version(version).is_some() && !is_exact_version(version) { "=" } else { "" };
        let version_option = format!("--version={operator}{}", version.replace('_', "+"));
        if parsed_url.scheme() == "oci" {
            let (options, chart) = match version.starts_with("sha256:") {
                true => (Vec::new(), format!("{url}/{name}@{version}")),
                false => (vec![&*version_option], format!("{url}/{name}")),
            };
            run_pull(&options, &chart).or_else(|error| {
                // Like Docker, allow a registry on the loopback interface to have no TLS.
                let is_plain_http =
                    is_loopback(&parsed_url) && error.message.contains("HTTP response to HTTPS client");
                if is_plain_http {
                    run_pull(&[&options[..], &["--plain-http"]].concat(), &chart)
                } else {
                    Err(error)
                }
            })?;
        } else if let Some(repository) =
            self.list_repositories().iter().find(|repository| repository.url.trim_end_matches('/') == url)
        {
            // `--repo` does not use the credentials of `helm repo add`.
            fetcher.run_command(
                create_command(directory).args(["repo", "update", "--", &repository.name]),
                url,
                directory,
            )?;
            run_pull(&[&version_option], &format!("{}/{name}", repository.name))?;
        } else {
            // With the user's repositories, Helm would require a cached index of each.
            let config_option =
                format!("--repository-config={}", directory.join("repositories.yaml").display());
            run_pull(&[&version_option, &config_option, &format!("--repo={url}")], name)?;
        }
        read_archive(&destination)
    }

    fn list_repositories(&self) -> &[NamedRepository] {
        self.repositories.get_or_init(|| {
            let mut command = Command::new("helm");
            // Helm fails if there is no repository. If it cannot run at all, the pull reports that.
            let output = process::capture_stdout(
                command.args(["repo", "list", "--output=json"]),
                Duration::from_mins(1),
            );
            output.ok().and_then(|output| serde_json::from_slice(&output).ok()).unwrap_or_default()
        })
    }
}

/// Returns a Helm command whose caches are in `directory`. It has no plugins, because a URL in a repository's index
/// selects a downloader plugin by its scheme.
fn create_command(directory: &Path) -> Command {
    let mut command = Command::new("helm");
    for variable in ["HELM_PLUGINS", "HELM_CACHE_HOME", "HELM_REPOSITORY_CACHE", "HELM_CONTENT_CACHE"] {
        command.env(variable, directory.join(variable));
    }
    command.env_remove("HELM_DEBUG");
    command
}

fn validate_reference(
    url: &str,
    ChartReference { name, version, .. }: &ChartReference,
) -> Result<Url, ChartError> {
    const MAX_LENGTH: usize = 2048;
    let is_word = |text: &str| {
        text.starts_with(|character: char| character.is_ascii_alphanumeric())
            && text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
    };
    let parsed_url = Url::parse(url).ok().filter(|parsed_url| {
        matches!(parsed_url.scheme(), "https" | "http" | "oci")
            && url.starts_with(&format!("{}://", parsed_url.scheme()))
            && !url.contains(|character: char| character.is_control() || character.is_whitespace())
    });
    let is_version_valid =
        version.strip_prefix("sha256:").map_or_else(|| VersionRange::parse(version).is_some(), is_word);
    let cause = match parsed_url {
        _ if url.len() + name.len() + version.len() > MAX_LENGTH => "its URL, name or version is too long",
        None => "its repository is not an https://, http:// or oci:// URL",
        Some(_) if !name.split('/').all(is_word) => "its name is not a valid chart name",
        Some(_) if !is_version_valid => "Helm can pull only a semantic version, a range or a digest",
        Some(parsed_url) => return Ok(parsed_url),
    };
    Err(ChartError::from_unavailable(cause))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn classify_pull_error(error: ChartError) -> ChartError {
    if NOT_FOUND_MESSAGE.is_match(&error.message) {
        ChartError::new(ChartErrorKind::Withdrawn, "the repository has no such version")
    } else {
        error
    }
}

/// Reads the only file in `destination`, whose name the repository chooses.
fn read_archive(destination: &Path) -> Result<Vec<u8>, ChartError> {
    let entry = std::fs::read_dir(destination).map_err(ChartError::from_environment)?.flatten().next();
    let path = entry.ok_or_else(|| ChartError::from_unavailable("helm pull wrote no archive"))?.path();
    ensure_download_size(path.metadata().map_err(ChartError::from_environment)?.len())?;
    std::fs::read(path).map_err(ChartError::from_environment)
}
