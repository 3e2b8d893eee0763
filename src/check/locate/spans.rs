//! Finds the span of a field, in its source or in the input file that a renderer's tracer names.

use std::path::PathBuf;

use bumpalo::Bump;
use itertools::Itertools;

use super::context::LocateContext;
use crate::check::index::ManifestId;
use crate::check::input::manifest;
use crate::check::snapshot::Snapshot;
use crate::engine::{FieldPath, Json};
use crate::yaml::{self, Span};

/// Returns the file and span of each of `fields`. The file is `None` for a span in `text`, the content of their
/// source. It also calls `visit_object` with the index of each field and its parsed object.
pub fn find_spans(
    snapshot: &Snapshot,
    text: &str,
    fields: &[(ManifestId, FieldPath)],
    context: &LocateContext,
    mut visit_object: impl FnMut(usize, Json),
) -> Vec<(Option<PathBuf>, Span)> {
    let (source, chunks) = (&snapshot[fields[0].0.source], yaml::split_documents(text));
    let (tracer_arena, mut arena) = (Bump::new(), Bump::new());
    let tracers = context
        .renderers
        .iter()
        .filter_map(|renderer| {
            renderer.create_tracer(source, snapshot, context.base, context.selection, &tracer_arena)
        })
        .collect_vec();
    let mut spans = Vec::new();
    for fields in fields.chunk_by(|a, b| a.0.document_index.chunk_offset == b.0.document_index.chunk_offset) {
        arena.reset();
        let chunk = chunks
            .binary_search_by_key(&fields[0].0.document_index.chunk_offset, |chunk| chunk.offset)
            .ok()
            .map(|index| chunks[index]);
        let manifests =
            chunk.and_then(|chunk| manifest::parse_manifests(chunk, &arena).ok()).unwrap_or_default();
        spans.extend((spans.len()..).zip(fields).map(|(index, (manifest_id, field))| {
            // The file may have changed since it was validated.
            let Some((chunk, object)) = chunk.zip(manifests.get(manifest_id.document_index.item_index))
            else {
                return Default::default();
            };
            visit_object(index, object.node.value);
            let traced_location =
                tracers.iter().find_map(|tracer| tracer.trace_field(chunk.text, object, field));
            traced_location
                .map_or_else(|| (None, object.node.locate_field(field)), |(file, span)| (Some(file), span))
        }));
    }
    spans
}
