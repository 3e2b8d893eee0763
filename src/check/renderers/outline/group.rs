//! The files that one path of a deployment stands for.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::likelihood::Likelihood;
use crate::check::input::prescan::PrescanResult;
use crate::check::remote::ChartReference;
use crate::check::renderers::output::ObjectId;
use crate::file_path::normalize_path;

/// A file or directory that is deployed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub path: PathBuf,
    /// Whether any path under `path` may be meant.
    pub is_prefix: bool,
}

impl Target {
    pub fn from_path(path: &Path) -> Self {
        Self { path: path.into(), is_prefix: false }
    }

    /// Resolves `reference` up to its first template, variable or wildcard.
    pub fn from_reference(root: &Path, reference: &str) -> Self {
        let path = normalize_path(&root.join(reference.trim_start_matches('/')));
        let is_literal =
            |name: &&std::ffi::OsStr| !name.to_string_lossy().contains(['{', '$', '*', '?', '[']);
        let names = path.strip_prefix(root).unwrap_or(Path::new("outside the repository"));
        let prefix =
            names.iter().take_while(is_literal).fold(root.to_owned(), |prefix, name| prefix.join(name));
        Self { is_prefix: names.iter().any(|name| !is_literal(&name)), path: prefix }
    }
}

/// The inputs of a target, without those of the deployments in it.
#[derive(Default)]
pub struct Group {
    /// Sorted.
    pub files: Vec<PathBuf>,
    pub prescan: PrescanResult,
    /// Whether one of its own files has changed. `summary` also covers the values files of its deployments.
    pub has_changed_file: bool,
    /// The targets of its deployments.
    pub children: Vec<Target>,
    pub charts: Vec<ChartReference>,
    pub referenced_objects: HashSet<ObjectId>,
    pub defined_objects: HashSet<ObjectId>,
    pub summary: Summary,
}

impl Group {
    pub fn contains_file(&self, file: &Path) -> bool {
        self.files.binary_search_by(|own_file| own_file.as_path().cmp(file)).is_ok()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub likelihood: Likelihood,
    pub is_changed: bool,
    pub is_checked: bool,
    /// Whether something that may hold a cluster may be impossible to render here.
    pub has_unavailable_input: bool,
}

impl Summary {
    pub fn merge(self, other: Self) -> Self {
        Self {
            likelihood: self.likelihood.max(other.likelihood),
            is_changed: self.is_changed || other.is_changed,
            is_checked: self.is_checked || other.is_checked,
            has_unavailable_input: self.has_unavailable_input || other.has_unavailable_input,
        }
    }
}
