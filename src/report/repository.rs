//! Converts file paths to paths relative to the repository root, which code hosting services require.

use foldhash::HashMap;
use itertools::Itertools;

use super::model::Report;
use crate::file_path::{find_work_tree_root, normalize_path};

pub struct RepositoryPaths<'a>(HashMap<&'a str, String>);

impl<'a> RepositoryPaths<'a> {
    pub fn from_report(report: &'a Report) -> Self {
        let diagnostic_files =
            report.diagnostics.iter().filter_map(|diagnostic| Some(&*diagnostic.location.as_ref()?.file));
        let files = diagnostic_files
            .chain(report.failures.iter().filter_map(|failure| failure.file.as_deref()))
            .unique();
        let Ok(current_directory) = std::env::current_dir() else { return Self(HashMap::default()) };
        let root = find_work_tree_root(&current_directory);
        let to_repository_path = |file| {
            let path = normalize_path(&current_directory.join(file));
            let root = root.filter(|root| path.starts_with(root)).or_else(|| find_work_tree_root(&path))?;
            Some(path.strip_prefix(root).ok()?.iter().map(|name| name.to_string_lossy()).join("/"))
        };
        // Skips pseudo-files such as `<stdin>`, which name standard input or the output of a command.
        let paths = files
            .filter(|file| !file.starts_with('<'))
            .filter_map(|file| Some((file, to_repository_path(file)?)));
        Self(paths.filter(|(_, path)| !path.is_empty()).collect())
    }

    /// Returns `file` relative to its repository root, or unchanged if `file` is not in a repository.
    pub fn get<'s>(&'s self, file: &'s str) -> &'s str {
        self.0.get(file).map_or(file, String::as_str)
    }
}
