//! The paths that the user selected or excluded, and their display form in the report.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use itertools::Itertools;

use crate::report::Failure;

/// Patterns in the syntax of `.gitignore`.
#[derive(Clone, Default)]
pub struct Exclusions {
    /// The patterns of `--exclude`, relative to the working directory or to a selected directory.
    pub cli_patterns: Vec<String>,
    pub config_patterns: Vec<String>,
    /// The directory that `config_patterns` are relative to.
    pub config_directory: PathBuf,
}

#[derive(Clone)]
pub struct SelectedDirectory {
    pub display_path: PathBuf,
    pub path: PathBuf,
}

/// Cloning is cheap, since each directory walk needs a clone.
#[derive(Clone)]
pub struct PathSelection {
    pub working_directory: PathBuf,
    /// The directories on the command line, and the targets of the symbolic links to directories in them.
    pub directories: Arc<Vec<SelectedDirectory>>,
    /// The index of each path in `directories`.
    directory_indexes: Arc<HashMap<PathBuf, usize>>,
    pub files: Arc<HashSet<PathBuf>>,
    cli_excludes: Gitignore,
    config_excludes: Gitignore,
}

impl PathSelection {
    /// Creates an empty selection.
    pub fn new(exclusions: &Exclusions) -> Result<Self, Failure> {
        Ok(Self {
            working_directory: Path::new(".")
                .canonicalize()
                .map_err(|error| Failure::from_file(".", error))?,
            directories: Arc::default(),
            directory_indexes: Arc::default(),
            files: Arc::default(),
            cli_excludes: compile_patterns(Path::new(""), &exclusions.cli_patterns)
                .map_err(|error| Failure::new(format!("--exclude: {error}")))?,
            config_excludes: compile_patterns(&exclusions.config_directory, &exclusions.config_patterns)
                .map_err(|error| Failure::new(format!("check.exclude: {error}")))?,
        })
    }

    pub fn add_directory(&mut self, directory: SelectedDirectory) {
        Arc::make_mut(&mut self.directory_indexes).insert(directory.path.clone(), self.directories.len());
        Arc::make_mut(&mut self.directories).push(directory);
    }

    pub fn add_files(&mut self, files: impl IntoIterator<Item = PathBuf>) {
        Arc::make_mut(&mut self.files).extend(files);
    }

    /// Returns the path of `file` relative to the first selected directory that contains it.
    pub fn strip_directory<'s>(&'s self, file: &'s Path) -> Option<&'s Path> {
        self.iter_containing_directories(file).next().map(|(_, relative)| relative)
    }

    pub fn is_selected(&self, file: &Path) -> bool {
        self.files.contains(file) || self.is_under_selected_directory(file) && !self.is_excluded(file, false)
    }

    /// Returns true if a selected directory contains `path`, ignoring exclusions.
    pub fn is_under_selected_directory(&self, path: &Path) -> bool {
        self.iter_containing_directories(path).next().is_some()
    }

    pub fn is_excluded(&self, path: &Path, is_dir: bool) -> bool {
        let matches_cli_pattern = || {
            self.matches_cli_exclude(&self.to_relative_path(path), is_dir)
                || self.iter_containing_directories(path).any(|(display_path, relative_path)| {
                    self.matches_cli_exclude(relative_path, is_dir)
                        || self.matches_cli_exclude(&display_path.join(relative_path), is_dir)
                })
        };
        !self.cli_excludes.is_empty() && matches_cli_pattern()
            || !self.config_excludes.is_empty()
                && path.starts_with(self.config_excludes.path())
                && self.config_excludes.matched_path_or_any_parents(path, is_dir).is_ignore()
    }

    pub fn matches_cli_exclude(&self, path: &Path, is_dir: bool) -> bool {
        let path = strip_dot_prefix(path);
        self.cli_excludes
            .matched_path_or_any_parents(path.strip_prefix("/").unwrap_or(path), is_dir)
            .is_ignore()
    }

    /// Returns `path` under the command-line form of its selected directory, or else relative to the working
    /// directory.
    pub fn get_display_path(&self, path: &Path) -> PathBuf {
        let selected_path = self
            .iter_containing_directories(path)
            .next()
            .map(|(display_path, relative_path)| display_path.join(relative_path));
        let name: PathBuf = strip_dot_prefix(&selected_path.unwrap_or_else(|| self.to_relative_path(path)))
            .components()
            .collect();
        if name.as_os_str().is_empty() { ".".into() } else { name }
    }

    fn to_relative_path(&self, path: &Path) -> PathBuf {
        pathdiff::diff_paths(path, &self.working_directory).unwrap_or_else(|| path.into())
    }

    /// Returns the display path of each selected directory that contains `path`, with `path` relative to that
    /// directory.
    fn iter_containing_directories<'s>(
        &'s self,
        path: &'s Path,
    ) -> impl Iterator<Item = (&'s Path, &'s Path)> {
        let indexes = path.ancestors().filter_map(|ancestor| self.directory_indexes.get(ancestor));
        indexes.sorted().map(|&index| &self.directories[index]).filter_map(|directory| {
            Some((&*directory.display_path, path.strip_prefix(&directory.path).ok()?))
        })
    }
}

fn compile_patterns(root: &Path, lines: &[String]) -> Result<Gitignore, ignore::Error> {
    let mut patterns = GitignoreBuilder::new(root);
    for line in lines {
        patterns.add_line(None, line.strip_prefix("./").unwrap_or(line))?;
    }
    patterns.build()
}

pub fn strip_dot_prefix(path: &Path) -> &Path {
    path.strip_prefix(".").unwrap_or(path)
}

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Returns the absolute path of `file`. Its last component is not resolved, since it may be a pipe or a symbolic
/// link that Git tracks.
pub fn resolve_file_path(file: &Path) -> io::Result<PathBuf> {
    let directory = file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    file.symlink_metadata()?;
    Ok(directory.canonicalize()?.join(file.file_name().unwrap_or_default()))
}
