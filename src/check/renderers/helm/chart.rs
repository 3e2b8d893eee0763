//! Identifies Helm charts, their templates and their rendered output.

use std::path::Path;

use bumpalo::Bump;

use crate::check::input::file_system::FileSystem;
use crate::check::input::manifest;
use crate::yaml::Span;

pub const CHART_FILE: &str = "Chart.yaml";
/// Helm prints this prefix and the template's path before each document.
const SOURCE_COMMENT: &str = "# Source: ";

/// Returns the directory of the chart whose `templates` directory contains `file`.
pub fn find_chart_directory<'p>(file: &'p Path, file_system: &FileSystem) -> Option<&'p Path> {
    let templates = file.ancestors().skip(1).filter(|directory| directory.ends_with("templates"));
    templates.filter_map(Path::parent).find(|chart| file_system.is_file(&chart.join(CHART_FILE)))
}

pub fn read_chart_name(chart: &Path, file_system: &FileSystem) -> Option<(String, Span)> {
    let (text, arena) = (file_system.read_text(&chart.join(CHART_FILE))?, Bump::new());
    manifest::iter_manifests(&text, &arena)
        .find_map(|chart| chart.node.get("name"))
        .map(|name| (name.value.as_str_or_empty().into(), name.span))
}

/// Returns the chart name and the template's path in that chart for each document in `output`.
pub fn scan_source_comments(output: &str) -> impl Iterator<Item = (&str, &str)> {
    output.lines().filter_map(|line| {
        let path = line.strip_prefix(SOURCE_COMMENT)?.trim_end();
        let (chart, _) = path.split_once("/templates/")?;
        Some((chart.rsplit('/').next()?, &path[chart.len() + 1..]))
    })
}
