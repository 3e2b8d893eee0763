//! The packaged and unpacked charts in the directories of `--charts`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use flate2::read::MultiGzDecoder;
use foldhash::HashSet;

use super::archive::{Files, SizeBudget, find_tar_file};
use super::chart::{Chart, convert_archive_error};
use super::error::ChartError;
use super::metadata::{CHART_FILE, ChartMetadata};
use super::reference::ChartReference;
use super::version::select_version;
use crate::check::input::boundary::Boundary;
use crate::check::input::source::SourceContent;
use crate::report::Failure;

pub struct ChartDirectories {
    roots: Vec<ChartLocation>,
    index: OnceLock<Vec<IndexEntry>>,
}

struct IndexEntry {
    location: ChartLocation,
    metadata: Result<ChartMetadata, ChartError>,
}

/// The canonical path of an archive or a directory.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChartLocation {
    pub path: PathBuf,
    boundary: Boundary,
}

impl ChartDirectories {
    /// Returns an error if one of `paths` does not exist. The charts are indexed on the first lookup.
    pub fn new(paths: &[PathBuf]) -> Result<Self, Failure> {
        let open_root = |path: &PathBuf| {
            let to_failure =
                |error| Failure::from_file(&path.display().to_string(), format!("--charts: {error}"));
            let path = path.canonicalize().map_err(to_failure)?;
            Ok(ChartLocation { boundary: Boundary::from_path(&path), path })
        };
        Ok(Self { roots: paths.iter().map(open_root).collect::<Result<_, _>>()?, index: OnceLock::new() })
    }

    /// Returns the chart with the name of `reference` and the highest matching version.
    pub fn find_chart(&self, reference: &ChartReference) -> Option<&ChartLocation> {
        let candidates = self.iter_versions(reference);
        select_version(&reference.version, candidates, |(version, _)| version).map(|(_, location)| location)
    }

    /// Returns a clause that explains why no chart matches `reference`, if another version or an unreadable chart
    /// has its name.
    pub fn explain_mismatch(&self, reference: &ChartReference) -> Option<String> {
        let unreadable = self.get_index().iter().find_map(|IndexEntry { location, metadata }| {
            let error = metadata.as_ref().err()?;
            let has_name =
                location.path.file_name()?.to_string_lossy().starts_with(get_chart_name(reference));
            has_name.then(|| format!("{}: {error}", location.path.display()))
        });
        let versions: Vec<_> = self.iter_versions(reference).map(|(version, _)| version).collect();
        unreadable.or_else(|| match versions[..] {
            [] => None,
            [version] => Some(format!("--charts has only version {version}")),
            _ => Some(format!("--charts has {} other versions", versions.len())),
        })
    }

    fn iter_versions(
        &self,
        reference: &ChartReference,
    ) -> impl DoubleEndedIterator<Item = (&str, &ChartLocation)> {
        self.get_index().iter().filter_map(move |entry| {
            let metadata = entry.metadata.as_ref().ok()?;
            (metadata.name == get_chart_name(reference)).then_some((&*metadata.version, &entry.location))
        })
    }

    fn get_index(&self) -> &[IndexEntry] {
        self.index.get_or_init(|| {
            let (mut index, mut visited_paths) = (Vec::new(), HashSet::default());
            self.roots.iter().for_each(|root| index_charts(root.clone(), &mut index, &mut visited_paths));
            index
        })
    }
}

/// The name of a chart in an OCI registry may have a path prefix.
fn get_chart_name(reference: &ChartReference) -> &str {
    reference.name.rsplit('/').next().unwrap_or_default()
}

fn index_charts(location: ChartLocation, index: &mut Vec<IndexEntry>, visited_paths: &mut HashSet<PathBuf>) {
    if !visited_paths.insert(location.path.clone()) {
        return;
    }
    let is_archive =
        [".tgz", ".tar.gz"].iter().any(|suffix| location.path.to_string_lossy().ends_with(suffix));
    if is_archive && location.path.is_file() || location.path.join(CHART_FILE).is_file() {
        index.push(IndexEntry { metadata: location.read_metadata(), location });
    } else {
        let names = list_file_names(&location.path).unwrap_or_default();
        for child in names.iter().filter_map(|name| location.resolve_path(name).ok()) {
            index_charts(child, index, visited_paths);
        }
    }
}

/// Returns the sorted names in `directory`, except `.git`.
fn list_file_names(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries =
        std::fs::read_dir(directory)?.map(|entry| entry.map(|entry| PathBuf::from(entry.file_name())));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name != Path::new(".git"));
    names.sort();
    Ok(names)
}

impl ChartLocation {
    /// Returns the location at `relative_path`, unless it is outside the boundary.
    pub fn resolve_path(&self, relative_path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: self.boundary.canonicalize(&self.path.join(relative_path))?,
            boundary: self.boundary.clone(),
        })
    }

    pub fn load_chart(&self) -> Result<Chart, ChartError> {
        let chart = if self.path.is_dir() {
            let mut files = Files::new();
            let result =
                self.read_files(Path::new(""), &mut files, &mut SizeBudget::default(), &mut Vec::new());
            result.map_err(ChartError::from_invalid).and_then(|()| Chart::from_files(files))
        } else {
            self.read_bytes().map_err(ChartError::from_invalid).and_then(|bytes| Chart::from_archive(&bytes))
        };
        chart.map_err(|error| error.with_context(self.path.display()))
    }

    fn read_metadata(&self) -> Result<ChartMetadata, ChartError> {
        let path = Path::new(CHART_FILE);
        let bytes = if self.path.is_dir() {
            self.resolve_path(path).and_then(|file| file.read_bytes()).map_err(ChartError::from_invalid)?
        } else {
            let result =
                File::open(&self.path).and_then(|file| find_tar_file(MultiGzDecoder::new(file), path));
            let bytes = result.map_err(convert_archive_error)?;
            bytes.ok_or_else(|| ChartError::from_invalid(format!("the archive has no {CHART_FILE}")))?
        };
        ChartMetadata::parse(&bytes)
    }

    fn read_bytes(&self) -> io::Result<Vec<u8>> {
        if !self.path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        SourceContent::File.read_bytes(&self.path).map(Into::into)
    }

    /// Adds the files of this directory to `files` under `prefix`. `ancestors` detects a cycle of symbolic links.
    fn read_files(
        &self,
        prefix: &Path,
        files: &mut Files,
        budget: &mut SizeBudget,
        ancestors: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        if ancestors.contains(&self.path) {
            return Err(io::Error::other(format!(
                "{} is a link to a directory that contains it",
                prefix.display()
            )));
        }
        ancestors.push(self.path.clone());
        for name in list_file_names(&self.path)? {
            let path = prefix.join(&name);
            let add_path = |error| io::Error::other(format!("{}: {error}", path.display()));
            let child = self.resolve_path(&name).map_err(add_path)?;
            budget.add_file(child.path.metadata().map_err(add_path)?.len())?;
            if child.path.is_dir() {
                child.read_files(&path, files, budget, ancestors)?;
            } else {
                let bytes = child.read_bytes().map_err(add_path)?;
                files.insert(path, bytes.into());
            }
        }
        ancestors.pop();
        Ok(())
    }
}
