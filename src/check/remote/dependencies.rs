//! Adds the dependencies that a chart declares and does not contain.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use ignore::gitignore::GitignoreBuilder;

use super::archive::SizeBudget;
use super::chart::{Chart, IGNORE_FILE};
use super::error::{ChartError, IncompleteChart};
use super::metadata::{ChartMetadata, Dependency};
use super::reference::ChartReference;
use super::version::is_version_match;

/// Where a missing dependency comes from.
pub enum DependencySource<'a> {
    /// The path of a `file://` URL, relative to the root of the top-level chart.
    Directory(&'a Path),
    Repository,
}

/// Returns `chart` with the missing dependencies of itself and of its subcharts. `load_dependency` returns a chart
/// with its own dependencies.
///
/// As for Helm, a subchart of any version satisfies a dependency with its name, and a dependency is required even if
/// its condition is false.
pub fn add_missing_dependencies(
    mut chart: Chart,
    mut load_dependency: impl FnMut(&ChartReference, DependencySource) -> Result<Arc<Chart>, ChartError>,
) -> Result<Chart, ChartError> {
    let mut charts = Vec::new();
    for directory in chart.iter_chart_directories() {
        let metadata = ChartMetadata::from_files(&chart.files, directory)
            .map_err(|error| error.with_context(directory.display()))?;
        charts.push((directory.to_path_buf(), metadata));
    }
    let contained_names: HashSet<_> = charts
        .iter()
        .filter_map(|(directory, metadata)| Some((directory.ancestors().nth(2)?, &metadata.name)))
        .collect();
    let mut budget = SizeBudget::default();
    for (directory, metadata) in &charts {
        // Several aliases may refer to one chart.
        let mut added_versions = HashSet::default();
        for dependency in &metadata.dependencies {
            if contained_names.contains(&(directory.as_path(), &dependency.name)) {
                continue;
            }
            let add_context = |mut error: ChartError| {
                let dependencies = charts.iter().flat_map(|(_, metadata)| &metadata.dependencies);
                error.incomplete_charts.push(Arc::new(IncompleteChart {
                    dependency_names: dependencies.map(|dependency| dependency.name.clone()).collect(),
                    template_text: chart.join_templates(),
                }));
                error.with_context(format_args!("dependency {} of chart {}", dependency.name, metadata.name))
            };
            let subchart =
                resolve_dependency(dependency, directory, &mut load_dependency).map_err(add_context)?;
            if added_versions.insert((subchart.name.clone(), subchart.version.clone())) {
                let result =
                    subchart.files.values().try_for_each(|bytes| budget.add_file(bytes.len() as u64));
                result.map_err(|error| {
                    ChartError::from_invalid(error).with_context(format_args!("chart {}", chart.name))
                })?;
                chart.insert_subchart(directory, &subchart);
            }
        }
    }
    Ok(chart)
}

fn resolve_dependency(
    Dependency { name, version, repository }: &Dependency,
    parent_directory: &Path,
    load_dependency: &mut impl FnMut(&ChartReference, DependencySource) -> Result<Arc<Chart>, ChartError>,
) -> Result<Arc<Chart>, ChartError> {
    let mut reference = ChartReference { repository_url: None, name: name.clone(), version: version.clone() };
    let subchart = match repository.strip_prefix("file://") {
        Some(path) if Path::new(path).is_absolute() => {
            return Err(ChartError::from_invalid(format!(
                "{repository} is an absolute path; use a relative path within the repository"
            )));
        }
        Some(path) => {
            let subchart =
                load_dependency(&reference, DependencySource::Directory(&parent_directory.join(path)))?;
            if !version.is_empty() && !is_version_match(version, &subchart.version) {
                return Err(ChartError::from_invalid(format!(
                    "{repository} has version {}, which does not match {version}",
                    subchart.version
                )));
            }
            subchart
        }
        None => {
            reference.repository_url = Some(repository.clone()).filter(|url| !url.is_empty());
            load_dependency(&reference, DependencySource::Repository)?
        }
    };
    Ok(remove_ignored_files(subchart))
}

/// Applies the `.helmignore` of an unpacked chart. Helm does that when it packages a dependency, but not when it loads
/// a subchart.
fn remove_ignored_files(mut chart: Arc<Chart>) -> Arc<Chart> {
    let Some(patterns) = chart.files.get(Path::new(IGNORE_FILE)) else { return chart };
    let mut builder = GitignoreBuilder::new("");
    String::from_utf8_lossy(patterns).lines().for_each(|line| _ = builder.add_line(None, line.trim()));
    if let Ok(matcher) = builder.build() {
        Arc::make_mut(&mut chart).files.retain(|path, _| {
            path.starts_with("charts") || !matcher.matched_path_or_any_parents(path, false).is_ignore()
        });
    }
    chart
}
