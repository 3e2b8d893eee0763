//! The new content of a file, and its unified diff.

use std::fmt::Write;
use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;
use similar::{Algorithm, ChangeTag};

use super::editing::EditedChunks;
use super::inventory::Inventory;
use crate::redaction::Secrets;

const CONTEXT_LINE_COUNT: usize = 3;

pub struct EditedFile {
    pub file_index: usize,
    pub bytes: Vec<u8>,
    /// Empty unless a diff was requested.
    pub diff: String,
}

/// Whole lines of a file, before and after the edit.
struct Region {
    range: Range<usize>,
    new_text: String,
    chunk_indexes: Vec<usize>,
}

/// Assembles the files that have a chunk in `edited_chunks`.
pub fn assemble_files(
    inventory: &Inventory,
    edited_chunks: &EditedChunks,
    with_diff: bool,
) -> Vec<EditedFile> {
    let assemble_file = |file_index: usize| {
        let (file, regions) =
            (&inventory.files[file_index], list_regions(inventory, edited_chunks, file_index));
        let (mut text, mut offset) = (String::with_capacity(file.text.len()), 0);
        for region in &regions {
            text.extend([&file.text[offset..region.range.start], &region.new_text]);
            offset = region.range.end;
        }
        text.push_str(&file.text[offset..]);
        let diff = if with_diff { format_diff(inventory, file_index, &regions) } else { String::new() };
        EditedFile { file_index, bytes: file.encode_text(&text), diff }
    };
    let file_indexes =
        edited_chunks.keys().map(|&index| inventory.chunks[index].file_index).dedup().collect_vec();
    file_indexes.into_par_iter().map(assemble_file).collect()
}

/// Extends each edited chunk to whole lines, including the separator after it, which a hunk needs as context.
fn list_regions(inventory: &Inventory, edited_chunks: &EditedChunks, file_index: usize) -> Vec<Region> {
    let (text, mut regions) = (&inventory.files[file_index].text, Vec::<Region>::new());
    let mut edited = edited_chunks.range(inventory.get_chunk_range(file_index)).peekable();
    let mut open_region = None;
    while let Some((&chunk_index, new_text)) = edited.next() {
        let chunk = inventory.chunks[chunk_index].chunk;
        let mut region = open_region.take().unwrap_or_else(|| {
            let start = text[..chunk.offset].rfind('\n').map_or(0, |offset| offset + 1);
            Region { range: start..start, new_text: String::new(), chunk_indexes: Vec::new() }
        });
        region.new_text.extend([&text[region.range.end..chunk.offset], new_text]);
        region.range.end = chunk.offset + chunk.text.len();
        region.chunk_indexes.push(chunk_index);
        // Several JSON objects may share a line.
        let next_start =
            edited.peek().map_or(text.len(), |&(&index, _)| inventory.chunks[index].chunk.offset);
        let rest = &text[region.range.end..next_start];
        if edited.peek().is_some() && !rest.contains('\n') {
            open_region = Some(region);
        } else {
            let line = rest.split_inclusive('\n').next().unwrap_or_default();
            region.new_text.push_str(line);
            region.range.end += line.len();
            regions.push(region);
        }
    }
    regions
}

/// Formats a diff whose context never includes an unedited document, which may be a Secret.
fn format_diff(inventory: &Inventory, file_index: usize, regions: &[Region]) -> String {
    let file = &inventory.files[file_index];
    let name =
        if file.name.contains(char::is_control) { format!("{:?}", file.name) } else { file.name.clone() };
    let (mut diff, mut offset) = (format!("--- {name}\n+++ {name}\n"), 0);
    let (mut old_line_count, mut new_line_count) = (0, 0);
    for Region { range, new_text, chunk_indexes } in regions {
        let mut secrets = Secrets::default();
        let documents = chunk_indexes.iter().flat_map(|&index| inventory.chunks[index].documents);
        documents.for_each(|document| secrets.add_object(document.value));
        let skipped_line_count = file.text[offset..range.start].matches('\n').count();
        let (old_start, new_start) =
            (old_line_count + skipped_line_count, new_line_count + skipped_line_count);
        let [old_lines, new_lines] =
            [&file.text[range.clone()], new_text].map(|text| text.split_inclusive('\n').collect_vec());
        let operations = similar::capture_diff_slices(Algorithm::Myers, &old_lines, &new_lines);
        for hunk in similar::group_diff_ops(operations, CONTEXT_LINE_COUNT) {
            let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
            let (old_range, new_range) = (
                first.old_range().start..last.old_range().end,
                first.new_range().start..last.new_range().end,
            );
            let format_range =
                |start: usize, range: Range<usize>| format!("{},{}", start + range.start + 1, range.len());
            _ = writeln!(
                diff,
                "@@ -{} +{} @@",
                format_range(old_start, old_range),
                format_range(new_start, new_range)
            );
            for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old_lines, &new_lines)) {
                let is_first_line =
                    range.start == 0 && [change.old_index(), change.new_index()].contains(&Some(0));
                let mark = if is_first_line && file.has_utf8_mark() { "\u{feff}" } else { "" };
                let mut line = change.value().to_owned();
                secrets.redact(&mut line);
                let sign = match change.tag() {
                    ChangeTag::Equal => " ",
                    ChangeTag::Delete => "-",
                    ChangeTag::Insert => "+",
                };
                diff.extend([
                    sign,
                    mark,
                    &line,
                    if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" },
                ]);
            }
        }
        (offset, old_line_count, new_line_count) =
            (range.end, old_start + old_lines.len(), new_start + new_lines.len());
    }
    diff
}
