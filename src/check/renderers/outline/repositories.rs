//! Decides whether a deployment's source is the repository that is checked, and which revision of it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;

use super::group::Target;
use super::repository_scan::RepositoryScan;
use crate::check::input::file_system::FileSystem;
use crate::check::input::git::{Repository, Revision};
use crate::check::memo::Memo;
use crate::check::remote::{VersionRange, parse_version};
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::recipe::Tree;
use crate::engine::Quoted;

/// The revision that a source selects.
#[derive(Clone, Copy)]
pub enum GitReference<'a> {
    /// Any branch stands for the revision that is checked.
    Branch(&'a str),
    TagOrCommit(&'a str),
    TagRange(&'a str),
}

impl<'a> GitReference<'a> {
    pub fn as_str(self) -> &'a str {
        let (Self::Branch(text) | Self::TagOrCommit(text) | Self::TagRange(text)) = self;
        text
    }
}

pub struct Repositories {
    /// The head, followed by the base.
    trees: Vec<Arc<Tree>>,
    /// The normalized URLs of the Git remotes, if a source in the repository matches one.
    matched_remotes: Option<HashSet<String>>,
    tags: OnceLock<Vec<String>>,
    pinned_trees: Memo<String, RenderResult<Arc<Tree>>>,
}

impl Repositories {
    pub fn new(trees: Vec<Arc<Tree>>, scans: &[RepositoryScan]) -> Self {
        let mut urls = scans.iter().flat_map(|scan| scan.source_urls.values()).flatten().peekable();
        let repository = trees[0].repository.as_ref().filter(|_| urls.peek().is_some());
        let remotes: HashSet<_> = repository
            .map_or_default(Repository::list_remote_urls)
            .iter()
            .map(|url| normalize_url(url))
            .collect();
        let has_match = urls.any(|url| remotes.contains(&normalize_url(url)));
        Self {
            trees,
            matched_remotes: has_match.then_some(remotes),
            tags: OnceLock::new(),
            pinned_trees: Memo::default(),
        }
    }

    /// Returns true if `url` is this repository. If that is unknown, it is if one of `paths` exists here.
    pub fn is_local(&self, url: Option<&str>, paths: &[&str]) -> bool {
        if let Some((remotes, url)) = self.matched_remotes.as_ref().zip(url.filter(|url| !url.contains("${")))
        {
            return remotes.contains(&normalize_url(url));
        }
        let has_path = |tree: &Arc<Tree>, path: &str| {
            let target = Target::from_reference(&tree.root, path);
            target.path != tree.root && tree.file_system.resolve_path(&target.path).is_some()
        };
        self.trees.iter().any(|tree| paths.iter().any(|path| has_path(tree, path)))
    }

    /// Classifies Argo CD's `targetRevision`, which can be any kind of reference.
    pub fn parse_reference<'a>(&self, text: &'a str) -> GitReference<'a> {
        let is_commit = text.len() >= 7 && text.chars().all(|character| character.is_ascii_hexdigit());
        let is_release = text.matches('.').count() >= 2 && parse_version(text).is_some();
        match text {
            "" | "HEAD" | "main" | "master" => GitReference::Branch(text),
            _ if text.contains(['*', '^', '~', '<', '>', '='])
                || text.ends_with(".x") && text.matches('.').count() >= 2 =>
            {
                GitReference::TagRange(text)
            }
            _ if is_commit
                || is_release
                || text.starts_with("refs/tags/")
                || self.get_tags().iter().any(|tag| tag == text) =>
            {
                GitReference::TagOrCommit(text)
            }
            _ => GitReference::Branch(text),
        }
    }

    /// Returns the files of this repository at `reference`. A branch stands for `own_tree`.
    pub fn open_tree(&self, reference: GitReference, own_tree: &Arc<Tree>) -> RenderResult<Arc<Tree>> {
        let name = match reference {
            GitReference::Branch(_) => return Ok(Arc::clone(own_tree)),
            GitReference::TagOrCommit(name) => name,
            GitReference::TagRange(text) => {
                let range = VersionRange::parse(text);
                let versions = self.get_tags().iter().filter_map(|tag| Some((parse_version(tag)?, tag)));
                let matches = versions
                    .filter(|(version, _)| range.as_ref().is_some_and(|range| range.contains(version)));
                matches.max().map_or(text, |(_, tag)| tag)
            }
        };
        self.pinned_trees.get_or_compute(name.into(), || {
            let repository = self.trees[0].repository.as_ref();
            let revision =
                repository.and_then(|repository| Revision::open(repository, name).ok()).ok_or_else(|| {
                    let name = Quoted::from_text(name);
                    RenderError::from_unavailable(format!(
                        "its source is pinned to {name}, which this clone lacks; fetch it with git"
                    ))
                })?;
            let root = PathBuf::from(revision.get_root());
            Ok(Arc::new(Tree::new_pinned(name, root, FileSystem::Revision(revision.into()))))
        })
    }

    fn get_tags(&self) -> &[String] {
        self.tags.get_or_init(|| self.trees[0].repository.as_ref().map_or_default(Repository::list_tags))
    }
}

/// Returns the host and path of `url` in lower case, without its scheme, user, port and `.git` suffix.
fn normalize_url(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => url.split_once(':').unwrap_or(("", &url)),
    };
    let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    let path = path.trim_matches('/');
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path))
}

#[cfg(test)]
mod tests {
    use super::normalize_url;

    #[test]
    fn normalizes_all_forms_of_url() {
        for url in [
            "https://git.example.com/Team/Fleet",
            "https://user:token@git.example.com/team/fleet.git/",
            "ssh://git@git.example.com:2222/team/fleet.git",
            "git@git.example.com:team/fleet.git",
        ] {
            assert_eq!(normalize_url(url), "git.example.com/team/fleet", "{url}");
        }
    }
}
