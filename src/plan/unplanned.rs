//! Lists the changed inputs that could not be read or rendered.

use std::cell::LazyCell;
use std::path::Path;

use foldhash::HashSet;
use rayon::prelude::*;

use crate::check::MatchedSnapshots;
use crate::check::input::prescan::is_cluster_api_kind;
use crate::check::input::read_errors::collect_read_errors;
use crate::check::input::source::{Source, SourceRole};
use crate::check::store::ObjectStore;
use crate::report::Failure;
use crate::yaml::PositionCursor;

pub fn list_unreadable_inputs(snapshots: &MatchedSnapshots) -> Vec<Failure> {
    let (ObjectStore { head, baseline, .. }, kind_filter) =
        (snapshots.context.store, snapshots.context.kind_filter);
    let is_changed = |source: &Source| {
        let old = baseline.and_then(|baseline| Some(&baseline.snapshot[baseline.find_source(&source.key)?]));
        old.is_none_or(|old| old.read_text().ok() != source.read_text().ok())
    };
    let may_have_cluster = |source: &Source| {
        let prescan = source.get_prescan(kind_filter);
        prescan.is_unreadable || prescan.contains_any_kind(is_cluster_api_kind)
    };
    let read_errors: Vec<_> = head
        .par_iter_sources()
        .filter(|(_, source)| source.is_checked && source.role == SourceRole::Manifests)
        .filter(|(_, source)| may_have_cluster(source) && is_changed(source))
        .flat_map_iter(|(_, source)| collect_read_errors(source, kind_filter))
        .collect();
    // `check` only warns of a chart that nothing renders, whether it changed or not.
    let changed_directories = LazyCell::new(|| {
        let files = head
            .iter_sources()
            .filter(|(_, source)| source.is_file() && source.is_checked && is_changed(source));
        files.flat_map(|(_, source)| source.path.ancestors()).collect::<HashSet<_>>()
    });
    let is_changed_chart = |file: &Path| {
        baseline.is_some()
            && file.ends_with("Chart.yaml")
            && file.parent().is_some_and(|directory| changed_directories.contains(directory))
    };
    let findings =
        head.render_findings.iter().filter(|finding| finding.is_changed || is_changed_chart(&finding.file));
    let render_errors = findings.map(|source| {
        let file = snapshots.locate_context.selection.get_display_path(&source.file);
        let text = snapshots
            .context
            .store
            .get_snapshot(source.side)
            .file_system
            .read_text(&source.file)
            .unwrap_or_default();
        Failure {
            position: Some(PositionCursor::new(&text).advance_to_offset(source.span.start)),
            ..Failure::from_file(&file.display().to_string(), &source.message)
        }
    });
    snapshots.failures.iter().cloned().chain(render_errors).chain(read_errors).collect()
}
