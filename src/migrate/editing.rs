//! Applies a plan to the texts in memory, and blocks each task whose result is not equivalent.

use std::collections::BTreeMap;

use bumpalo::Bump;
use itertools::{Either, Itertools};
use rayon::prelude::*;

use super::inventory::{Inventory, Object, parse_chunk};
use super::plan::Plan;
use super::rewrite::Diagnostic;
use super::topologies::compare_topologies;
use crate::engine::{FieldPath, Json, Segment};
use crate::topology::ClusterClass;
use crate::yaml::Chunk;
use crate::yaml::edit::{Edit, edit_text};

/// The new text of each edited chunk, by the chunk's index.
pub type EditedChunks = BTreeMap<usize, String>;

/// Returns the edited chunks once all unblocked tasks pass their verification. Each round blocks at least one task.
pub fn apply_plan(plan: &mut Plan) -> EditedChunks {
    loop {
        plan.propagate_blockers();
        let (edited_chunks, mut blockers) = edit_chunks(plan);
        if blockers.is_empty() {
            blockers = verify_topologies(plan, &edited_chunks);
        }
        if blockers.is_empty() {
            return edited_chunks;
        }
        for (task_index, blocker) in blockers.into_iter().unique_by(|blocker| blocker.0) {
            plan.tasks[task_index].rewrite.blockers.push(blocker);
        }
    }
}

/// Returns the edited chunks, and a blocker for each task in the other chunks.
fn edit_chunks(plan: &Plan) -> (EditedChunks, Vec<(usize, Diagnostic)>) {
    let chunks = &plan.inventory.chunks;
    let edit_chunk = |(chunk_index, edits): (usize, Vec<(usize, &Edit)>)| {
        let (task_indexes, edits): (Vec<_>, Vec<_>) = edits.into_iter().unzip();
        match edit_text(chunks[chunk_index].chunk, chunks[chunk_index].documents, &edits) {
            Ok(text) => Either::Left((chunk_index, text)),
            Err(error) => Either::Right((
                task_indexes,
                Diagnostic { chunk_index, offset: error.offset, message: error.message },
            )),
        }
    };
    let (edited_chunks, failures): (EditedChunks, Vec<_>) =
        Vec::from_iter(plan.group_active_edits()).into_par_iter().partition_map(edit_chunk);
    let blockers = failures.into_iter().flat_map(|(task_indexes, diagnostic)| {
        task_indexes.into_iter().map(move |index| (index, diagnostic.clone()))
    });
    (edited_chunks, blockers.collect())
}

/// Returns a blocker for the most specific converted object of each topology that would change.
fn verify_topologies(plan: &Plan, edited_chunks: &EditedChunks) -> Vec<(usize, Diagnostic)> {
    let inventory = plan.inventory;
    if edited_chunks.is_empty()
        || !inventory.objects.iter().any(|object| ClusterClass::matches_gvk(object.gvk))
    {
        return Vec::new();
    }
    let mut arenas = Vec::from_iter(std::iter::repeat_with(Bump::new).take(edited_chunks.len()));
    let edited = parse_edited_objects(inventory, edited_chunks, &mut arenas);
    let is_edited = |&index: &usize| {
        plan.tasks[index].blocked_by.is_none() && edited[index] != inventory.objects[index].value
    };
    let differences = compare_topologies(inventory, &edited).into_iter();
    differences
        .filter_map(|difference| {
            let index = difference.suspects.into_iter().find(is_edited)?;
            Some((
                index,
                Diagnostic::new(
                    &inventory.objects[index].source,
                    format!("{}; convert it by hand", difference.message),
                ),
            ))
        })
        .collect()
}

/// Returns the value that each object of `inventory` has after the edits.
fn parse_edited_objects<'a>(
    inventory: &Inventory<'a>,
    edited_chunks: &'a EditedChunks,
    arenas: &'a mut [Bump],
) -> Vec<Json<'a>> {
    let parse = |((&chunk_index, text), arena): ((&usize, &'a String), &'a mut Bump)| {
        (chunk_index, parse_chunk(Chunk { text, offset: 0 }, arena).unwrap_or_default())
    };
    let documents: BTreeMap<_, _> =
        Vec::from_iter(edited_chunks).into_par_iter().zip(arenas).map(parse).collect();
    let get_value = |object: &Object<'a>| {
        let [Segment::Index(document_index), field @ ..] = &object.source.path.0[..] else {
            return object.value;
        };
        let document =
            documents.get(&object.source.chunk_index).and_then(|documents| documents.get(*document_index));
        document.map_or(object.value, |document| FieldPath(field.into()).resolve_value(document.value))
    };
    inventory.objects.iter().map(get_value).collect()
}
