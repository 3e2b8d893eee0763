//! Resolves the paths in a source's `helm.valueFiles` and `helm.fileParameters`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashSet;
use globset::GlobBuilder;
use itertools::Itertools;

use super::environment::expand_variables;
use super::source::read_repository;
use crate::check::input::file_system::ResolvedPath;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::Resolver;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::recipe::{ChartLocation, Release, Tree};
use crate::check::renderers::trace::OriginTracer;
use crate::engine::Quoted;
use crate::file_path::normalize_path;
use crate::redaction::redact_url;

/// Where the files that a path names are.
pub enum FileLocation {
    /// The file, or the matches of a glob. It is empty if nothing exists at `path`, which is relative to the root.
    Files { tree: Arc<Tree>, path: PathBuf, files: Vec<PathBuf>, is_glob: bool },
    /// A path in a remote chart.
    Chart(String),
    /// A URL, or a file in another repository.
    Unknown,
}

/// Adds the `helm.valueFiles` of `source` to `release`. Each file counts once: at its first entry that is not a glob,
/// or else at its first match.
pub fn add_values_files(
    release: &mut Release,
    source: &Cursor,
    application: &Cursor,
    resolver: &mut Resolver,
) -> RenderResult<()> {
    let (mut entries, mut named_files, mut added_files) =
        (Vec::new(), HashSet::default(), HashSet::default());
    for reference in source.list_items("helm.valueFiles") {
        let text = reference.value.as_str().unwrap_or_default();
        // The helm-secrets plugin takes a path after its scheme, and after the path of a key.
        let secret_path = text.split_once("://").filter(|(scheme, _)| scheme.starts_with("secrets"));
        let secret_path = secret_path.and_then(|(_, rest)| rest.rsplit('?').next());
        let location =
            locate_files(secret_path.unwrap_or(text), &release.chart, source, application, resolver)?;
        if let FileLocation::Files { files, is_glob: false, .. } = &location {
            named_files.extend(files.iter().cloned());
        }
        entries.push((text, reference.origin, secret_path.is_some(), location));
    }
    for (text, origin, is_secret, location) in entries {
        let description = Quoted::from_text(&redact_url(text)).to_string();
        let is_optional = release.ignores_missing_files || is_secret && text.contains("://?");
        match location {
            FileLocation::Unknown => release.values.unknown_layers.push(description),
            FileLocation::Chart(path) => release.add_chart_values_file(&path),
            FileLocation::Files { path, files, .. } if files.is_empty() && !is_optional => {
                let error =
                    RenderError::from_input(format!("the values file {} does not exist", path.display()));
                let location =
                    OriginTracer::new(resolver.outline.snapshot, &Bump::new()).trace_origin(&origin);
                return Err(RenderError { location, ..error });
            }
            FileLocation::Files { tree, files, is_glob, .. } => {
                for file in files.into_iter().filter(|file| !is_glob || !named_files.contains(file)) {
                    if added_files.insert((tree.pinned_name.clone(), file.clone())) {
                        resolver.add_data_file(&tree, &file);
                        release.values.add_file(&tree, &file, &origin, is_secret)?;
                    }
                }
            }
        }
    }
    Ok(())
}

/// Locates `path`, which is relative to `chart`, or to the root of the source that its prefix `$REF/` names.
pub fn locate_files(
    path: &str,
    chart: &ChartLocation,
    source: &Cursor,
    application: &Cursor,
    resolver: &Resolver,
) -> RenderResult<FileLocation> {
    let sources = application.list_items("spec.sources");
    let reference =
        path.strip_prefix('$').and_then(|rest| rest.split_once('/')).filter(|_| !sources.is_empty());
    let path = expand_variables(reference.map_or(path, |(_, path)| path), source, application);
    let (tree, directory) = match (reference, chart) {
        _ if path.contains("://") => return Ok(FileLocation::Unknown),
        (Some((name, _)), _) => {
            let Some(source) = sources.iter().find(|source| source.get_str("ref") == name) else {
                return Err(RenderError::from_input(format!(
                    "no source has the ref {}",
                    Quoted::from_text(name)
                )));
            };
            let tree = resolver.open_repository(read_repository(source, resolver), &[&path]);
            let Some(tree) = tree.transpose()? else { return Ok(FileLocation::Unknown) };
            (Arc::clone(&tree), tree.root.clone())
        }
        (None, ChartLocation::Directory(tree, directory)) => (Arc::clone(tree), directory.clone()),
        (None, _) => return Ok(FileLocation::Chart(path)),
    };
    let is_glob = path.contains(['*', '?', '[']);
    let files = match tree.resolve_path(&directory, &path)? {
        _ if is_glob => expand_glob(&tree, &directory, &path)?,
        Some(ResolvedPath::File(file)) => vec![file],
        _ => Vec::new(),
    };
    let path = tree.strip_root(&normalize_path(&directory.join(path))).into();
    Ok(FileLocation::Files { tree, path, files, is_glob })
}

/// Returns the files that match `pattern`. Those of a directory come before those of its subdirectories.
fn expand_glob(tree: &Tree, directory: &Path, pattern: &str) -> RenderResult<Vec<PathBuf>> {
    let directory = if pattern.starts_with('/') { &tree.root } else { directory };
    let pattern = normalize_path(&directory.join(pattern.trim_start_matches('/')));
    let glob = GlobBuilder::new(&tree.strip_root(&pattern).to_string_lossy()).literal_separator(true).build();
    let glob = glob.map_err(RenderError::from_input)?.compile_matcher();
    let files = tree.list_files(&tree.root).iter();
    let files = files.filter(|file| glob.is_match(tree.strip_root(file)) && tree.contains_path(file));
    Ok(files.sorted_by_key(|file| file.parent()).cloned().collect())
}
