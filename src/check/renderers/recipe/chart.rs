//! Loads a Helm chart with its dependencies, from a repository's files or from a remote source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::fingerprint::compute_fingerprint;
use super::tree::Tree;
use crate::check::input::file_system::{FileSystem, ResolvedPath};
use crate::check::input::prescan::{KindFilter, PrescanResult};
use crate::check::remote::{Chart, ChartError, ChartReference, RemoteStore};
use crate::check::renderers::error::{RenderError, RenderErrorKind, RenderResult};
use crate::check::renderers::helm::chart::{CHART_FILE, read_chart_name};

pub const VALUES_FILE: &str = "values.yaml";
/// The maximum depth of `file://` dependencies, and of symbolic links to directories.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub enum ChartLocation {
    Directory(Arc<Tree>, PathBuf),
    Repository(ChartReference),
    /// A chart in another Git repository, with its URL as a kustomize resource. `--charts` may have it as `packaged`.
    Git {
        url: String,
        packaged: ChartReference,
    },
}

pub struct LoadedChart {
    pub chart: Arc<Chart>,
    /// The merged prescan of the templates.
    pub prescan: PrescanResult,
    /// Covers all files but the default values.
    pub hash: u64,
}

impl ChartLocation {
    /// Does not cover the content of a directory.
    pub fn get_fingerprint(&self) -> u64 {
        match self {
            Self::Directory(tree, directory) => {
                compute_fingerprint((&tree.pinned_name, tree.strip_root(directory)))
            }
            Self::Repository(reference) => compute_fingerprint(reference),
            Self::Git { url, .. } => compute_fingerprint(url),
        }
    }

    /// Returns the chart's directory, if it is in the head or the base.
    pub fn get_local_directory(&self) -> Option<&Path> {
        match self {
            Self::Directory(tree, directory) if tree.pinned_name.is_none() => Some(directory),
            _ => None,
        }
    }

    /// For a directory, returns an empty string if it has no valid `Chart.yaml`.
    pub fn get_name(&self) -> String {
        match self {
            Self::Directory(tree, directory) => {
                read_chart_name(directory, &tree.file_system).unwrap_or_default().0
            }
            Self::Repository(reference) | Self::Git { packaged: reference, .. } => reference.name.clone(),
        }
    }

    pub fn get_reference(&self) -> Option<&ChartReference> {
        match self {
            Self::Directory(..) => None,
            Self::Repository(reference) | Self::Git { packaged: reference, .. } => Some(reference),
        }
    }

    pub fn load_chart(&self, remote: &RemoteStore, kind_filter: &KindFilter) -> RenderResult<LoadedChart> {
        let chart = match self {
            Self::Directory(tree, directory) => load_directory(tree, directory, remote, 0)?.into(),
            Self::Repository(reference) => remote.get_chart(reference)?,
            Self::Git { packaged, .. } if remote.has_chart(packaged) => remote.get_chart(packaged)?,
            Self::Git { url, .. } => {
                let resource = remote.get_resource(url)?;
                load_directory(
                    &Tree::new_pinned(url, resource.root, FileSystem::Disk),
                    &resource.path,
                    remote,
                    0,
                )?
                .into()
            }
        };
        let files = chart.files.iter().filter(|(path, _)| *path != Path::new(VALUES_FILE));
        Ok(LoadedChart {
            prescan: kind_filter.prescan_text(&chart.join_templates()),
            hash: compute_fingerprint(files.collect_vec()),
            chart,
        })
    }
}

fn load_directory(tree: &Tree, directory: &Path, remote: &RemoteStore, depth: usize) -> RenderResult<Chart> {
    let name = tree.strip_root(directory).display();
    if depth > MAX_DEPTH {
        return Err(RenderError::from_input(format!("the file:// dependencies of {name} form a cycle")));
    } else if tree.file_system.is_file(directory) {
        return Ok(
            Chart::from_archive(&tree.read_bytes(directory)?).map_err(|error| error.with_context(name))?
        );
    } else if !tree.file_system.is_file(&directory.join(CHART_FILE)) {
        return Err(RenderError::from_input(format!("{name} has no {CHART_FILE}")));
    }
    let mut files = BTreeMap::new();
    collect_files(tree, directory, Path::new(""), &mut files, 0)?;
    let load_dependency = |path: &Path| {
        let dependency = tree.resolve_directory(directory, &path.to_string_lossy());
        dependency.and_then(|dependency| load_directory(tree, &dependency, remote, depth + 1)).map_err(
            |error| match error.kind {
                RenderErrorKind::Input => ChartError::from_invalid(error.reason),
                RenderErrorKind::Environment => ChartError::from_environment(error.reason),
                _ => ChartError::from_unavailable(error.reason),
            },
        )
    };
    let chart = Chart::from_files(files).and_then(|chart| remote.add_dependencies(chart, &load_dependency));
    Ok(chart.map_err(|error| error.with_context(name))?)
}

/// Adds the files under `directory` to `files`, under `prefix`. It follows symbolic links, as Helm does.
fn collect_files(
    tree: &Tree,
    directory: &Path,
    prefix: &Path,
    files: &mut BTreeMap<PathBuf, Arc<[u8]>>,
    depth: usize,
) -> RenderResult<()> {
    let paths = tree.list_files(directory);
    tree.preload_files(paths.iter().map(PathBuf::as_path));
    for path in paths {
        let fail =
            |problem| Err(RenderError::from_input(format!("{} {problem}", tree.strip_root(path).display())));
        let name = prefix.join(path.strip_prefix(directory).unwrap_or(path));
        match tree.file_system.resolve_path(path) {
            _ if !tree.contains_path(path) => return fail("links to a path outside the repository"),
            Some(ResolvedPath::File(file)) => _ = files.insert(name, tree.read_bytes(&file)?.into()),
            Some(ResolvedPath::Directory(target)) if depth < MAX_DEPTH && !path.starts_with(&target) => {
                collect_files(tree, &target, &name, files, depth + 1)?
            }
            Some(ResolvedPath::Directory(_)) => return fail("is a cycle of symbolic links"),
            None => {}
        }
    }
    Ok(())
}
