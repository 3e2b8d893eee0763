//! A Helm chart in memory.

use std::io;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::archive::{self, Files, SizeBudget, TarContent};
use super::error::ChartError;
use super::metadata::{CHART_FILE, ChartMetadata};

/// Helm's limit on the nesting of subcharts.
pub const MAX_DEPENDENCY_DEPTH: usize = 30;
pub const IGNORE_FILE: &str = ".helmignore";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chart {
    pub name: String,
    pub version: String,
    /// The paths are relative to the chart's root. Each subchart is unpacked in a directory under `charts/`.
    pub files: Files,
}

impl Chart {
    /// Returns the text of all templates, including those of the subcharts.
    pub fn join_templates(&self) -> String {
        let templates = self.files.iter().filter(|(path, _)| path.iter().any(|name| name == "templates"));
        templates.map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect::<Vec<_>>().join("\n")
    }

    /// Parses `Chart.yaml`, and unpacks the packaged subcharts.
    pub fn from_files(files: Files) -> Result<Self, ChartError> {
        Self::load_files(files, 0, &mut SizeBudget::default())
    }

    pub fn from_archive(bytes: &[u8]) -> Result<Self, ChartError> {
        Self::load_archive(bytes, 0, &mut SizeBudget::default())
    }

    fn load_archive(bytes: &[u8], depth: usize, budget: &mut SizeBudget) -> Result<Self, ChartError> {
        let mut files =
            TarContent::read(MultiGzDecoder::new(bytes), budget).map_err(convert_archive_error)?.files;
        // Helm applies this file to a directory, but not to an archive.
        files.remove(Path::new(IGNORE_FILE));
        Self::load_files(files, depth, budget)
    }

    fn load_files(files: Files, depth: usize, budget: &mut SizeBudget) -> Result<Self, ChartError> {
        if depth > MAX_DEPENDENCY_DEPTH {
            return Err(ChartError::from_invalid(format!(
                "subcharts are nested more than {MAX_DEPENDENCY_DEPTH} deep"
            )));
        }
        let ChartMetadata { name, version, .. } = ChartMetadata::from_files(&files, Path::new(""))?;
        let mut chart = Self { name, version, files };
        let packages: Vec<_> = chart.files.extract_if(.., |path, _| is_packaged_subchart(path)).collect();
        for (path, bytes) in packages {
            let subchart = Self::load_archive(&bytes, depth + 1, budget)
                .map_err(|error| error.with_context(path.display()))?;
            chart.insert_subchart(path.ancestors().nth(2).unwrap_or(Path::new("")), &subchart);
        }
        archive::validate_paths(&chart.files).map_err(ChartError::from_invalid)?;
        Ok(chart)
    }

    /// Yields the empty path for the chart itself, and the directory of each subchart at any depth.
    pub(super) fn iter_chart_directories(&self) -> impl Iterator<Item = &Path> {
        let directories =
            self.files.keys().filter(|path| path.ends_with(CHART_FILE)).filter_map(|path| path.parent());
        directories.filter(|directory| is_chart_directory(directory))
    }

    /// Adds `subchart` to the `charts` directory of the chart in `parent_directory`.
    pub(super) fn insert_subchart(&mut self, parent_directory: &Path, subchart: &Self) {
        // Helm takes a subchart's name from its Chart.yaml, so the directory can have any unused name.
        let name = subchart.name.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
        let mut directory = parent_directory.join("charts").join(&name);
        for suffix in 2.. {
            if !self.contains_path(&directory) {
                break;
            }
            directory.set_file_name(format!("{name}-{suffix}"));
        }
        self.files.extend(subchart.files.iter().map(|(path, bytes)| (directory.join(path), bytes.clone())));
    }

    fn contains_path(&self, prefix: &PathBuf) -> bool {
        self.files.range::<PathBuf, _>(prefix..).next().is_some_and(|(path, _)| path.starts_with(prefix))
    }
}

pub fn convert_archive_error(error: io::Error) -> ChartError {
    ChartError::from_invalid(format!("the archive is invalid: {error}"))
}

/// Returns true if `path` is a sequence of `charts/NAME`. Helm ignores a name that starts with `_` or `.`.
fn is_chart_directory(path: &Path) -> bool {
    let components: Vec<_> = path.iter().map(|component| component.as_encoded_bytes()).collect();
    components.chunks(2).all(|pair| matches!(pair, [b"charts", [first, ..]] if !b"_.".contains(first)))
}

fn is_packaged_subchart(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tgz") && is_chart_directory(path)
}
