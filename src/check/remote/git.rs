//! Parses kustomize's Git URLs, and downloads the files of a commit.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use super::archive::{self, Files, SizeBudget, TarContent};
use super::error::ChartError;
use super::fetcher::{Fetcher, create_temporary_directory};
use crate::check::input::git::create_git_command;

/// Captures the scheme, the user, the host with its trailing separator, and the path. Without a scheme, the separator
/// may be the colon of the scp syntax.
static URL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^(?:git::)?(?:((?:https?|ssh)://)(\w[^/@]*@)?([\w\[][^/@]*/)|()(\w[\w.-]*@)?(\w[\w.-]*[:/]))(.+)$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Turns off every attribute that makes `git archive` run a filter program or alter the files.
const ATTRIBUTE_OVERRIDES: &str =
    "* -filter -export-ignore -export-subst -ident -text -working-tree-encoding\n";

#[derive(Debug, PartialEq, Eq)]
pub struct GitUrl {
    pub repository_url: String,
    pub revision: String,
    /// The path in the repository, which is empty for its root.
    pub path: PathBuf,
    /// Whether the URL has a part that is typical of a Git URL, such as `.git`, `//` or a revision.
    pub has_git_marker: bool,
}

impl GitUrl {
    /// Returns `None` unless `url` is a Git URL over HTTP or SSH whose path stays in the repository.
    pub fn parse(url: &str) -> Option<Self> {
        if url.contains(|character: char| character.is_control() || character.is_whitespace()) {
            return None;
        }
        let (location, query) = url.split_once('?').unwrap_or((url, ""));
        let captures = URL_PATTERN.captures(location)?;
        let get_group =
            |index| captures.get(index).or(captures.get(index + 3)).map_or("", |group| group.as_str());
        let (scheme, user, host) = (get_group(1).to_lowercase(), get_group(2), get_group(3));
        let is_github = matches!(&*host.to_lowercase(), "github.com/" | "github.com:");
        let origin = match (&*scheme, user) {
            ("", "") if is_github => "https://github.com/".into(),
            ("", "") => return None,
            ("", _) => format!("{user}{}:", host.trim_end_matches([':', '/'])),
            _ => format!("{scheme}{user}{host}"),
        };
        let marked_parts = split_at_marker(&captures[7]);
        let (repository_path, path) = marked_parts.or_else(|| split_after_two_segments(&captures[7]))?;
        let get_parameter = |name| {
            let mut parameters = url::form_urlencoded::parse(query.as_bytes());
            parameters
                .find(|(key, value)| key == name && !value.is_empty())
                .map(|(_, value)| value.into_owned())
        };
        let revision = get_parameter("ref").or_else(|| get_parameter("version"));
        let path: PathBuf = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let is_valid = (path.as_os_str().is_empty() || archive::is_descendant_path(&path))
            && !repository_path.starts_with(['-', ':'])
            && revision.as_deref().is_none_or(is_revision_name);
        is_valid.then(|| Self {
            repository_url: origin + repository_path,
            has_git_marker: !location.starts_with("http") || marked_parts.is_some() || revision.is_some(),
            revision: revision.unwrap_or_else(|| "HEAD".into()),
            path,
        })
    }

    /// Returns the commit id and the files of the revision. Submodules are omitted.
    pub fn fetch_files(&self, fetcher: &Fetcher) -> Result<(String, Files), ChartError> {
        let Self { repository_url, revision, .. } = self;
        let _progress = fetcher.show_progress(format_args!("{revision} of {repository_url}"));
        let directory = create_temporary_directory()?;
        let directory = directory.path();
        let run_git = |arguments: &[&str]| {
            fetcher.run_command(create_command(directory).args(arguments), repository_url, directory)
        };
        run_git(&["init", "--quiet", "--bare", "--template="])?;
        let write_attributes = || {
            std::fs::create_dir_all(directory.join("info"))?;
            std::fs::write(directory.join("info/attributes"), ATTRIBUTE_OVERRIDES)
        };
        write_attributes().map_err(ChartError::from_environment)?;
        run_git(&[
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--no-auto-gc",
            "--",
            repository_url,
            revision,
        ])?;
        run_git(&["archive", "--format=tar", "--prefix=root/", "--output=files.tar", "FETCH_HEAD"])?;
        let fetch_head =
            std::fs::read_to_string(directory.join("FETCH_HEAD")).map_err(ChartError::from_environment)?;
        let files = read_files(&directory.join("files.tar"))
            .map_err(|error| ChartError::from_unavailable(format!("cannot unpack the commit: {error}")))?;
        Ok((fetch_head.chars().take_while(char::is_ascii_hexdigit).collect(), files))
    }
}

pub fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns false for an option and for a refspec.
fn is_revision_name(text: &str) -> bool {
    !text.starts_with(['-', '+'])
        && text.chars().all(|character| character.is_alphanumeric() || "-_./@+".contains(character))
}

/// Splits `path` into the repository and the path in it, at Azure's `_git/NAME`, at `//`, or after `.git`.
fn split_at_marker(path: &str) -> Option<(&str, &str)> {
    if let Some((_, remainder)) = path.split_once("_git/") {
        let subpath_length = remainder.len() - remainder.find('/').unwrap_or(remainder.len());
        return Some(path.split_at(path.len() - subpath_length));
    }
    let suffix_end = || Some(format!("{path}/").find(".git/")? + ".git".len());
    path.split_once("//").or_else(|| Some(path.split_at(suffix_end()?)))
}

fn split_after_two_segments(path: &str) -> Option<(&str, &str)> {
    let mut separators = path.match_indices('/').map(|(index, _)| index);
    separators.next()?;
    Some(path.split_at(separators.next().unwrap_or(path.len())))
}

fn create_command(git_directory: &Path) -> Command {
    let mut command = create_git_command();
    // The other transports run a program or read a local path.
    command.env("GIT_ALLOW_PROTOCOL", "https:http:ssh").env("GIT_TERMINAL_PROMPT", "0");
    command.current_dir(git_directory).arg("--git-dir=.");
    command
}

fn read_files(tar_path: &Path) -> io::Result<Files> {
    let budget = &mut SizeBudget::default();
    let mut files =
        TarContent::read(BufReader::new(File::open(tar_path)?), budget)?.dereference_links(budget)?;
    files.retain(|path, _| path.iter().all(|name| !name.eq_ignore_ascii_case(".git")));
    archive::validate_paths(&files).map(|()| files)
}
