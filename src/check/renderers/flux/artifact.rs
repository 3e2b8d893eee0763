//! Decides which files source-controller omits from the artifact of a source.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

use crate::check::memo::Memo;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::outline::SOURCE_IGNORE_FILE;
use crate::check::renderers::output::Object;
use crate::check::renderers::recipe::{Tree, compute_fingerprint};
use crate::engine::Quoted;
use crate::file_path::normalize_path;

/// These apply only if neither a `.sourceignore` in the repository nor `spec.ignore` has a pattern.
static DEFAULT_PATTERNS: LazyLock<Gitignore> = LazyLock::new(|| {
    let patterns = ".github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
        codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml \
        *.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip";
    let mut builder = GitignoreBuilder::new("");
    patterns.split(' ').for_each(|pattern| _ = builder.add_line(None, pattern));
    builder.build().expect("the patterns are valid")
});

/// One matcher for each pattern, in ascending precedence.
type Patterns = Arc<[Gitignore]>;

static PATTERNS_BY_TEXT: LazyLock<Memo<String, Patterns>> = LazyLock::new(Memo::default);

pub struct Artifact<'a> {
    tree: &'a Tree,
    /// Null if the source object is not in the repository.
    spec: &'a Value,
    /// An artifact of another kind is packed by a pipeline, so only the patterns are known to apply to it.
    is_git: bool,
    own_patterns: Patterns,
    patterns_by_directory: RefCell<HashMap<PathBuf, Patterns>>,
    has_custom_patterns: OnceCell<bool>,
}

impl<'a> Artifact<'a> {
    /// `source` is the object that `reference`, a `sourceRef`, names.
    pub fn new(tree: &'a Tree, reference: &Cursor, source: Option<&'a Object>) -> Self {
        let spec = source.map_or(&Value::Null, |source| &source.get_value()["spec"]);
        Self {
            tree,
            spec,
            is_git: reference.get_str("kind") == "GitRepository",
            own_patterns: parse_patterns(spec["ignore"].as_str().unwrap_or_default()),
            patterns_by_directory: RefCell::default(),
            has_custom_patterns: OnceCell::new(),
        }
    }

    pub fn get_fingerprint(&self) -> u64 {
        compute_fingerprint((std::ptr::from_ref(self.tree), self.spec, self.is_git))
    }

    pub fn contains_file(&self, file: &Path) -> bool {
        self.explain_omission(file, false).is_none()
    }

    /// Returns the files under `directory` that the artifact contains.
    pub fn iter_files(&self, directory: &Path) -> impl Iterator<Item = &'a PathBuf> {
        self.tree.list_files(directory).iter().filter(|file| self.contains_file(file))
    }

    /// Returns an error if the artifact omits the file or directory `path`, or takes it from another repository.
    pub fn ensure_path(&self, path: &Path) -> RenderResult<()> {
        if !self.is_git {
            return Ok(());
        }
        let name = self.tree.strip_root(path).to_string_lossy();
        let name = Quoted::from_text(&name);
        if self.is_included(path) {
            return Err(RenderError::from_unsupported(format!(
                "its GitRepository includes {name} from another repository"
            )));
        }
        match self.explain_omission(path, !self.tree.file_system.is_file(path)) {
            Some(cause)
                if self.iter_files(path).next().is_none()
                    && self.tree.file_system.resolve_path(path).is_some() =>
            {
                Err(RenderError::from_input(format!("Flux omits {name} from the GitRepository, as {cause}")))
            }
            _ => Ok(()),
        }
    }

    /// Returns true if `path` is absent, and is under the destination of an entry of `spec.include`.
    fn is_included(&self, path: &Path) -> bool {
        let entries = self.spec["include"].as_array().into_iter().flatten();
        let mut destinations =
            entries.filter_map(|entry| entry["toPath"].as_str().or(entry["repository"]["name"].as_str()));
        destinations.any(|destination| {
            path.starts_with(normalize_path(&self.tree.root.join(destination.trim_start_matches('/'))))
        }) && self.tree.file_system.resolve_path(path).is_none()
    }

    fn explain_omission(&self, path: &Path, is_directory: bool) -> Option<&'static str> {
        let match_under = |patterns: &Patterns, directory: &Path| {
            match_patterns(patterns, path.strip_prefix(directory).ok()?, is_directory)
        };
        let root = &self.tree.root;
        if path == root {
            return None;
        } else if !self.is_checked_out(path) {
            return Some("its sparseCheckout does not cover that path");
        } else if self.is_git && self.tree.file_system.canonicalize(path).is_some_and(|target| target != path)
        {
            return Some("that path has a symbolic link");
        }
        let mut directories = path.ancestors().skip(1).take_while(|directory| directory.starts_with(root));
        let is_ignored = match_under(&self.own_patterns, root).or_else(|| {
            directories.find_map(|directory| match_under(&self.load_patterns(directory), directory))
        });
        let is_ignored_by_default = || {
            path.strip_prefix(root).is_ok_and(|path| {
                DEFAULT_PATTERNS.matched_path_or_any_parents(path, is_directory).is_ignore()
            })
        };
        match is_ignored {
            Some(is_ignored) => is_ignored.then_some("its spec.ignore or a .sourceignore matches that path"),
            None => (is_ignored_by_default() && !self.has_custom_patterns())
                .then_some("a default ignore pattern matches that path"),
        }
    }

    /// Flux compares the directories of `spec.sparseCheckout` as prefixes of a text.
    fn is_checked_out(&self, path: &Path) -> bool {
        let Some(directories) = self.spec["sparseCheckout"].as_array().filter(|items| !items.is_empty())
        else {
            return true;
        };
        let name = self.tree.strip_root(path).to_string_lossy();
        directories
            .iter()
            .filter_map(Value::as_str)
            .any(|prefix| name.starts_with(prefix.trim_start_matches("./")))
    }

    fn has_custom_patterns(&self) -> bool {
        *self.has_custom_patterns.get_or_init(|| {
            let files = self
                .tree
                .list_files(&self.tree.root)
                .iter()
                .filter(|file| file.ends_with(SOURCE_IGNORE_FILE));
            !self.own_patterns.is_empty()
                || files
                    .filter_map(|file| file.parent())
                    .any(|directory| !self.load_patterns(directory).is_empty())
        })
    }

    fn load_patterns(&self, directory: &Path) -> Patterns {
        let read_patterns = || {
            let file = directory.join(SOURCE_IGNORE_FILE);
            let is_readable = self.tree.file_system.is_file(&file)
                && self.tree.contains_path(&file)
                && self.is_checked_out(&file);
            parse_patterns(
                &is_readable.then(|| self.tree.file_system.read_text(&file)).flatten().unwrap_or_default(),
            )
        };
        Arc::clone(
            self.patterns_by_directory.borrow_mut().entry(directory.into()).or_insert_with(read_patterns),
        )
    }
}

fn parse_patterns(text: &str) -> Patterns {
    let parse_line = |line| GitignoreBuilder::new("").add_line(None, line).ok()?.build().ok();
    PATTERNS_BY_TEXT.get_or_compute(text.into(), || {
        text.lines().filter_map(parse_line).filter(|matcher| !matcher.is_empty()).collect()
    })
}

/// Returns whether the relative `path` is ignored, if a pattern matches. Unlike in Git, the last pattern that matches
/// the path or one of its directories decides.
fn match_patterns(patterns: &Patterns, path: &Path, is_directory: bool) -> Option<bool> {
    let mut results =
        patterns.iter().rev().map(|matcher| matcher.matched_path_or_any_parents(path, is_directory));
    results.find(|result| !result.is_none()).map(|result| result.is_ignore())
}
