//! The locate stage: finds the file and line of each finding, through renderers if necessary.

mod context;
mod diagnostic;
mod excerpt;
mod secrets;
mod spans;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::index::{ManifestId, SnapshotSide};
use super::input::source::SourceKey;
use super::snapshot::RenderFinding;
use crate::engine::{FieldPath, FieldPathRef};
use crate::pipeline::Validator;
use crate::report::{BaseVersion, Diagnostic, Location, ObjectReference, Provenance, merge_build_duplicates};
use crate::rules::meta_rules;
use crate::yaml::PositionCursor;
pub use context::LocateContext;
use context::get_display_path;
pub use diagnostic::UnlocatedDiagnostic;
use excerpt::Locator;
pub use secrets::SecretCollector;
use spans::find_spans;

/// Returns the diagnostics about whole kustomizations, deployments and charts.
pub fn locate_render_findings(context: &LocateContext, validator: &Validator) -> Vec<Diagnostic> {
    let to_diagnostic =
        |RenderFinding { rule, side, file, span, kind, namespace, name, message, .. }: &RenderFinding| {
            let finding = meta_rules::report_skipped(&validator.config, rule, &FieldPathRef::ROOT, message)
                .findings
                .pop()?;
            let [kind, namespace, name] = [kind, namespace, name].map(Clone::clone);
            let subject = ObjectReference { api_version: String::new(), kind, namespace, name };
            let snapshot = context.get_snapshot(*side);
            let text = snapshot.file_system.read_text(file).unwrap_or_default();
            let location = Locator::new(get_display_path(snapshot, context.selection, file), &text)
                .locate_value(*span, false);
            let provenance =
                Provenance { base_version: get_base_version(*side, context), ..Provenance::default() };
            Some(Diagnostic {
                finding,
                subject: Arc::new(subject),
                location: Some(Location { provenance, ..location }),
            })
        };
    context.head.render_findings.iter().filter_map(to_diagnostic).collect()
}

fn get_base_version(side: SnapshotSide, context: &LocateContext) -> Option<BaseVersion> {
    (side == SnapshotSide::Base)
        .then(|| context.base_revision.map_or(BaseVersion::Paths, |name| BaseVersion::Revision(name.into())))
}

/// Returns `diagnostics` with their locations, sorted by source and line. Each source is parsed once.
pub fn locate_diagnostics(
    mut diagnostics: Vec<UnlocatedDiagnostic>,
    context: &LocateContext,
) -> Vec<Diagnostic> {
    diagnostics.sort_by_key(|diagnostic| diagnostic.manifest_id);
    let by_source = diagnostics
        .into_iter()
        .chunk_by(|diagnostic| (diagnostic.manifest_id.side, diagnostic.manifest_id.source));
    let by_source: Vec<Vec<_>> =
        by_source.into_iter().map(|(_, diagnostics)| diagnostics.collect()).collect();
    let secret_collector = &SecretCollector::new(context.base);
    merge_build_duplicates(
        by_source
            .into_par_iter()
            .flat_map_iter(|diagnostics| locate_in_source(diagnostics, secret_collector, context))
            .collect(),
    )
}

/// Locates `diagnostics`, which all belong to one source.
fn locate_in_source(
    mut diagnostics: Vec<UnlocatedDiagnostic>,
    secret_collector: &SecretCollector,
    context: &LocateContext,
) -> Vec<Diagnostic> {
    let ManifestId { side, source, .. } = diagnostics[0].manifest_id;
    let snapshot = context.get_snapshot(side);
    let (source, mut located) = (&snapshot[source], Vec::with_capacity(diagnostics.len()));
    let text = source.read_text().unwrap_or_default();
    let secrets = secret_collector.collect_secrets(source, &text);
    let fields = diagnostics.iter().map(|diagnostic| (diagnostic.manifest_id, diagnostic.field.clone()));
    let spans = find_spans(snapshot, &text, &fields.collect_vec(), context, |index, object| {
        diagnostics[index].redact(object, &secrets)
    });
    let mut source_name = source.name.to_string();
    if matches!(source.key, SourceKey::Command(_)) {
        secrets.redact(&mut source_name);
    }
    let output = context.renderers.iter().find_map(|renderer| renderer.describe_output(source, &secrets));
    let base_version = get_base_version(side, context);

    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    diagnostics
        .into_iter()
        .zip(spans)
        .for_each(|(diagnostic, (file, span))| by_file.entry(file).or_default().push((span, diagnostic)));
    for (file, mut diagnostics) in by_file {
        let input_file = file.map(|file| {
            (
                get_display_path(snapshot, context.selection, &file),
                snapshot.file_system.read_text(&file).unwrap_or_default(),
            )
        });
        let mut locator = match &input_file {
            Some((name, text)) => Locator::new(name.clone(), text),
            None => Locator::new(source_name.as_str().into(), &text),
        };
        diagnostics.sort_by_key(|(span, _)| span.start);
        located.extend(diagnostics.into_iter().map(
            |(span, UnlocatedDiagnostic { finding, subject, provenance, is_secret, .. })| {
                let provenance = Provenance {
                    cause: provenance,
                    outputs: output.iter().cloned().collect(),
                    base_version: base_version.clone(),
                };
                Diagnostic {
                    finding,
                    subject,
                    location: Some(Location {
                        provenance,
                        ..locator.locate_value(span, is_secret.unwrap_or(true))
                    }),
                }
            },
        ));
    }
    located
}

/// Returns the file and line of each of `fields`, which belong to one source and are sorted by manifest. The file is
/// `None` for a line in the source itself.
pub fn locate_fields(
    fields: &[(ManifestId, FieldPath)],
    context: &LocateContext,
) -> Vec<(Option<Arc<str>>, usize)> {
    let snapshot = context.get_snapshot(fields[0].0.side);
    let text = snapshot[fields[0].0.source].read_text().unwrap_or_default();
    let spans = find_spans(snapshot, &text, fields, context, |_, _| {}).into_iter().enumerate();
    let mut locations = vec![(None, 0); fields.len()];
    for (file, spans) in spans.map(|(index, (file, span))| (file, (span.start, index))).into_group_map() {
        let file_text = file.as_ref().map(|file| snapshot.file_system.read_text(file).unwrap_or_default());
        let name = file.map(|file| get_display_path(snapshot, context.selection, &file));
        let mut cursor = PositionCursor::new(file_text.as_deref().unwrap_or(&text));
        for (offset, index) in spans.into_iter().sorted() {
            locations[index] = (name.clone(), cursor.advance_to_offset(offset).line);
        }
    }
    locations
}
