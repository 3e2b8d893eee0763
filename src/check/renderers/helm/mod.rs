//! Handles Helm charts. Templates are not valid YAML, so only the output of a deployment or of a `--render` command
//! is validated.

pub mod chart;
mod index;
pub mod set_values;
pub mod trace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bumpalo::Bump;
use foldhash::HashSet;
use itertools::Itertools;

use super::changes::Changes;
use super::renderer::{FieldTracer, RenderContext, Renderer};
use crate::check::index::SnapshotSide;
use crate::check::input::file_system::FileSystem;
use crate::check::input::prescan::{KindFilter, PrescanResult};
use crate::check::input::selection::PathSelection;
use crate::check::input::source::{Source, SourceKey, SourceRole};
use crate::check::snapshot::{RenderFinding, Snapshot, UnreadableSource};
use crate::engine::Escaped;
use crate::rules::repository::NOT_RENDERED;
use chart::{CHART_FILE, find_chart_directory, read_chart_name, scan_source_comments};
use trace::HelmTracer;

pub struct HelmRenderer;

impl Renderer for HelmRenderer {
    fn reads_file(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "tpl")
            && find_chart_directory(path, &FileSystem::Disk).is_some()
    }

    fn classify_sources(&self, snapshot: &mut Snapshot, _: &PathSelection, _: Option<&Path>) {
        let templates = snapshot.iter_sources().filter(|(_, source)| {
            source.is_file()
                && source.role == SourceRole::Manifests
                && find_chart_directory(&source.path, &snapshot.file_system).is_some()
        });
        for id in templates.map(|(id, _)| id).collect_vec() {
            snapshot[id].role = SourceRole::Template;
        }
    }

    fn render_snapshots(&self, head: &mut Snapshot, base: Option<&mut Snapshot>, context: &RenderContext) {
        record_unrendered_charts(head, base.as_deref(), context.kind_filter, context.selection);
        if let Some(base) = base {
            record_unrendered_charts(base, None, context.kind_filter, context.selection);
        }
    }

    fn create_tracer<'a>(
        &self,
        source: &Source,
        snapshot: &'a Snapshot,
        base: Option<&Snapshot>,
        selection: &PathSelection,
        arena: &'a Bump,
    ) -> Option<Box<dyn FieldTracer + 'a>> {
        let SourceKey::Command(command_line) = &source.key else { return None };
        let tracer = HelmTracer::from_command(command_line, snapshot, &selection.working_directory);
        Some(Box::new(base.into_iter().fold(tracer, |tracer, base| tracer.with_base(base, arena))))
    }
}

fn is_deployed(chart: &Path, snapshot: &Snapshot) -> bool {
    chart.ancestors().any(|path| snapshot.deployed_charts.contains(path))
}

/// Records each chart that may contain relevant objects and that nothing has rendered.
fn record_unrendered_charts(
    snapshot: &mut Snapshot,
    base: Option<&Snapshot>,
    kind_filter: &KindFilter,
    selection: &PathSelection,
) {
    let mut charts = BTreeMap::<PathBuf, PrescanResult>::new();
    for (_, source) in snapshot.iter_sources().filter(|(_, source)| source.role == SourceRole::Template) {
        if let Some(chart) = find_chart_directory(&source.path, &snapshot.file_system) {
            let prescan = charts.entry(chart.into()).or_default();
            *prescan = std::mem::take(prescan).merge(source.get_prescan(kind_filter));
        }
    }
    if charts.is_empty() {
        return;
    }
    let outputs = snapshot
        .iter_sources()
        .filter(|(_, source)| !source.is_file())
        .filter_map(|(_, source)| source.read_text().ok())
        .collect_vec();
    let rendered_names: HashSet<String> = outputs
        .iter()
        .flat_map(|output| scan_source_comments(output))
        .map(|(chart, _)| chart.into())
        .collect();
    let checked_files = snapshot.iter_sources().filter(|(_, source)| source.is_checked && source.is_file());
    let checked_charts: HashSet<PathBuf> = checked_files
        .flat_map(|(_, source)| source.path.ancestors())
        .filter(|path| charts.contains_key(*path))
        .map(Into::into)
        .collect();
    let files_by_chart = snapshot
        .iter_sources()
        .flat_map(|(id, source)| {
            source
                .path
                .ancestors()
                .filter(|path| charts.contains_key(*path))
                .map(move |chart| (chart.to_owned(), id))
        })
        .into_group_map();
    let mut unrendered_charts = Vec::new();
    for (chart, prescan) in charts {
        let ((name, span), file) =
            (read_chart_name(&chart, &snapshot.file_system).unwrap_or_default(), chart.join(CHART_FILE));
        // A chart of the base snapshot is relevant only if it was removed, since its objects may have moved to
        // other files.
        if rendered_names.contains(&name)
            || is_deployed(&chart, snapshot)
            || snapshot.side == SnapshotSide::Base && file.exists()
        {
            continue;
        }
        let iter_files = || files_by_chart.get(&chart).into_iter().flatten().map(|&id| &snapshot[id]);
        let prescan = kind_filter.filter_by_api_group(prescan, |group| {
            iter_files().any(|file| file.read_text().is_ok_and(|text| text.contains(group)))
        });
        let display_path = selection.get_display_path(&chart).display().to_string();
        if snapshot.side == SnapshotSide::Head
            && checked_charts.contains(&chart)
            && kind_filter.can_have_findings(&prescan)
        {
            let message = format!(
                "no deployment uses the chart, so its templates were not validated; pass --render 'helm template {}' with your values",
                Escaped(&display_path)
            );
            snapshot.render_findings.push(RenderFinding {
                rule: NOT_RENDERED,
                side: snapshot.side,
                namespace: String::new(),
                is_changed: false,
                file: file.clone(),
                span,
                kind: "Chart".into(),
                name,
                message,
            });
        }
        // The objects of a chart that has lost its last deployment are removed, although its templates remain.
        if base.is_some_and(|base| is_deployed(&chart, base)) {
            continue;
        }
        let reason = format!("the old version of chart {} was not rendered", Escaped(&display_path));
        unrendered_charts.push((chart, UnreadableSource { key: SourceKey::File(file), reason, prescan }));
    }
    // No object can have moved into a chart that has not changed.
    if let Some(base) = base.filter(|_| !unrendered_charts.is_empty()) {
        let changes = Changes::from_snapshots(snapshot, Some(base));
        unrendered_charts.retain(|(chart, _)| changes.has_change_in(chart));
    }
    snapshot.unreadable_sources.extend(unrendered_charts.into_iter().map(|(_, source)| source));
}
