//! Expands the paths on the command line to files.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;

use super::selection::{PathSelection, SelectedDirectory, is_stdin, resolve_file_path, strip_dot_prefix};
use super::source::{Source, SourceContent, SourceKey, SourceRole};
use crate::check::renderers::kustomize::kustomization::is_kustomization;
use crate::file_path::find_work_tree_root;
use crate::report::Failure;

/// Returns true if `path` is a YAML, JSON or kustomization file, based on its name.
pub fn has_manifest_extension(path: &Path) -> bool {
    let has_extension =
        |expected: &str| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(expected));
    ["yaml", "yml", "json"].into_iter().any(has_extension) || is_kustomization(path)
}

/// Returns an error if `path` is a symbolic link whose target is missing or cannot be opened.
pub fn validate_symlink(path: &Path) -> io::Result<()> {
    let Ok(target) = path.read_link() else { return Ok(()) };
    // Opening a pipe would block.
    let opened =
        path.metadata().and_then(|metadata| metadata.is_file().then(|| File::open(path)).transpose());
    opened.map(drop).map_err(|error| {
        let target = target.display();
        io::Error::other(format!(
            "cannot read {target}, the target of this symbolic link: {error}; fix or remove the link"
        ))
    })
}

pub struct FileWalker<'a> {
    selection: &'a mut PathSelection,
    respects_gitignore: bool,
    /// The files without duplicates, in argument order and then sorted by name.
    pub sources: Vec<Source>,
    pub failures: Vec<Failure>,
    visited_paths: HashSet<PathBuf>,
}

impl<'a> FileWalker<'a> {
    /// Adds `paths` to `selection`, and collects their files.
    pub fn new(paths: &[PathBuf], selection: &'a mut PathSelection, respects_gitignore: bool) -> Self {
        let mut walker = Self {
            selection,
            respects_gitignore,
            sources: Vec::new(),
            failures: Vec::new(),
            visited_paths: HashSet::default(),
        };
        for path in paths {
            let result = if is_stdin(path) {
                walker.add_stdin();
                Ok(())
            } else if path.is_dir() {
                walker.add_directory(path)
            } else {
                walker.add_file(path)
            };
            walker
                .failures
                .extend(result.err().map(|error| Failure::from_file(&path.display().to_string(), error)));
        }
        walker
    }

    fn add_stdin(&mut self) {
        if self.visited_paths.insert(PathBuf::new()) {
            let source = Source::new(
                "<stdin>",
                PathBuf::new(),
                SourceKey::Stdin,
                SourceContent::from_stream(Ok(io::stdin())),
            );
            self.failures.extend(source.ensure_not_empty().err());
            self.sources.push(source);
        }
    }

    fn add_file(&mut self, argument: &Path) -> io::Result<()> {
        let path = resolve_file_path(argument)?;
        if !self.visited_paths.insert(path.clone()) {
            return Ok(());
        }
        let is_excluded =
            self.selection.matches_cli_exclude(argument, false) || self.selection.is_excluded(&path, false);
        if !is_excluded {
            validate_symlink(&path)?;
        }
        let content =
            if path.is_file() { SourceContent::File } else { SourceContent::from_stream(File::open(&path)) };
        let mut source =
            Source::from_file(strip_dot_prefix(argument), path.clone(), content).with_checked(!is_excluded);
        if is_excluded {
            source.role = SourceRole::Excluded;
        } else {
            self.selection.add_files([path]);
        }
        self.sources.push(source);
        Ok(())
    }

    fn add_directory(&mut self, argument: &Path) -> io::Result<()> {
        let mut pending = VecDeque::from([SelectedDirectory {
            display_path: argument.into(),
            path: argument.canonicalize()?,
        }]);
        while let Some(directory) = pending.pop_front() {
            if !self.visited_paths.insert(directory.path.clone()) {
                continue;
            }
            self.selection.add_directory(directory.clone());
            // A directory on the command line is read even if `.gitignore` matches it.
            for entry in
                self.list_entries(&directory, self.respects_gitignore && !is_gitignored(&directory.path))
            {
                match entry {
                    WalkEntry::File(relative_path) => {
                        let (name, path) = (
                            directory.display_path.join(&relative_path),
                            directory.path.join(&relative_path),
                        );
                        let is_new = self.visited_paths.insert(path.clone());
                        self.sources.extend(
                            is_new.then(|| {
                                Source::from_file(strip_dot_prefix(&name), path, SourceContent::File)
                            }),
                        );
                    }
                    WalkEntry::DirectorySymlink(link) => pending.push_back(link),
                    WalkEntry::BrokenSymlink(relative_path, error) => {
                        let name = directory.display_path.join(&relative_path);
                        if self.visited_paths.insert(directory.path.join(&relative_path)) {
                            self.failures.push(Failure::from_file(
                                &strip_dot_prefix(&name).display().to_string(),
                                error,
                            ));
                        }
                    }
                    WalkEntry::Error(error) => self.failures.push(Failure::new(error)),
                }
            }
        }
        Ok(())
    }

    fn list_entries(&self, directory: &SelectedDirectory, respects_gitignore: bool) -> Vec<WalkEntry> {
        let mut builder = WalkBuilder::new(&directory.path);
        // Only `.gitignore` files apply, not global or local excludes, so that every machine checks the same files.
        builder
            .standard_filters(false)
            .git_ignore(respects_gitignore)
            .parents(respects_gitignore)
            .sort_by_file_name(Ord::cmp);
        // In a repository, the search for `.gitignore` files stops at its root. Outside a repository they apply
        // too.
        builder.require_git(find_work_tree_root(&directory.path).is_some());
        let selection = self.selection.clone();
        builder.filter_entry(move |entry| {
            let is_dir = entry.file_type().is_some_and(|file_type| {
                file_type.is_dir() || file_type.is_symlink() && entry.path().is_dir()
            });
            entry.file_name() != ".git" && !selection.is_excluded(entry.path(), is_dir)
        });
        let convert_entry = |entry: ignore::DirEntry| {
            let (path, file_type) = (entry.path(), entry.file_type()?);
            let relative_path = path.strip_prefix(&directory.path).ok()?;
            if file_type.is_symlink() && path.is_dir() {
                // A symbolic link to one of its own ancestors would cause a cycle.
                let target = path.canonicalize().ok().filter(|target| !path.starts_with(target))?;
                return Some(WalkEntry::DirectorySymlink(SelectedDirectory {
                    display_path: directory.display_path.join(relative_path),
                    path: target,
                }));
            }
            if file_type.is_symlink()
                && has_manifest_extension(path)
                && let Err(error) = validate_symlink(path)
            {
                return Some(WalkEntry::BrokenSymlink(relative_path.into(), error));
            }
            (has_manifest_extension(path) && (file_type.is_file() || path.is_file()))
                .then(|| WalkEntry::File(relative_path.into()))
        };
        builder
            .build()
            .filter_map(|entry| entry.map_or_else(|error| Some(WalkEntry::Error(error)), convert_entry))
            .collect()
    }
}

/// Returns true if a `.gitignore` in an ancestor matches `directory`, or every `.yaml` file in it.
fn is_gitignored(directory: &Path) -> bool {
    let root = find_work_tree_root(directory).unwrap_or(Path::new(""));
    let gitignore = directory
        .ancestors()
        .take_while(|ancestor| ancestor.starts_with(root))
        .skip(1)
        .map(|ancestor| Gitignore::new(ancestor.join(".gitignore")).0);
    let any_manifest = directory.join("*.yaml");
    let mut matches =
        gitignore.map(|gitignore| gitignore.matched_path_or_any_parents(&any_manifest, false).map(drop));
    matches
        .find(|gitignore_match| !gitignore_match.is_none())
        .is_some_and(|gitignore_match| gitignore_match.is_ignore())
}

enum WalkEntry {
    File(PathBuf),
    DirectorySymlink(SelectedDirectory),
    BrokenSymlink(PathBuf, io::Error),
    Error(ignore::Error),
}
