//! The messages of a migration: dropped fields, and what is left for a person.

use std::fmt;
use std::path::Path;

use foldhash::HashSet;
use itertools::Itertools;

use super::file::FileRole;
use super::inventory::{Inventory, ParsedChunk};
use super::plan::Plan;
use super::rewrite::Diagnostic;
use super::upgrade::{OLDER_VERSION, find_conversion};
use super::workspace::{GROUP_SUFFIX, Workspace};
use crate::engine::{Escaped, Gvk};
use crate::report::Failure;
use crate::yaml::{self, PositionCursor};

pub struct Notice {
    pub file: String,
    pub line: usize,
    pub message: String,
    /// Whether something is not converted. Otherwise a field is dropped.
    pub needs_action: bool,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", Escaped(&self.file), self.line, self.message)
    }
}

/// Returns the notices of `plan`, and `diagnostics` about what it could not read, in the order of the files and lines.
pub fn list_notices(plan: &Plan, diagnostics: Vec<Diagnostic>) -> Vec<Notice> {
    let inventory = plan.inventory;
    let is_selected = |diagnostic: &Diagnostic| inventory.get_file(diagnostic.chunk_index).is_selected;
    let pending_tasks = || plan.tasks.iter().enumerate().filter(|(_, task)| !task.rewrite.is_empty());
    let relevant_causes: HashSet<_> = pending_tasks()
        .filter(|(_, task)| is_selected(&task.subject))
        .filter_map(|(_, task)| task.blocked_by)
        .collect();

    let mut diagnostics = diagnostics
        .into_iter()
        .chain(list_patches_without_target(plan))
        .map(|diagnostic| (diagnostic, true))
        .collect_vec();
    for (index, task) in
        pending_tasks().filter(|(index, task)| is_selected(&task.subject) || relevant_causes.contains(index))
    {
        let subject = &task.subject.message;
        let mut add_diagnostic = |diagnostic: &Diagnostic, message| {
            diagnostics.push((Diagnostic { message, ..*diagnostic }, task.blocked_by.is_some()))
        };
        match task.blocked_by.map(|cause| &plan.tasks[cause].subject) {
            None => task
                .rewrite
                .dropped_fields
                .iter()
                .for_each(|field| add_diagnostic(field, format!("{subject}: {}", field.message))),
            Some(cause) if task.rewrite.blockers.is_empty() && index < inventory.objects.len() => {
                let file = Escaped(&inventory.get_file(cause.chunk_index).name);
                add_diagnostic(
                    &task.subject,
                    format!("{subject} is not converted: it depends on {} in {file}", cause.message),
                );
            }
            Some(_) => {
                task.rewrite.blockers.iter().for_each(|blocker| {
                    add_diagnostic(blocker, format!("{subject} is not converted: {}", blocker.message))
                });
            }
        }
    }
    diagnostics.sort_by_key(|(diagnostic, _)| {
        (inventory.chunks[diagnostic.chunk_index].file_index, diagnostic.offset)
    });
    let mut notices = Vec::new();
    for (file_index, diagnostics) in &diagnostics
        .into_iter()
        .chunk_by(|(diagnostic, _)| inventory.chunks[diagnostic.chunk_index].file_index)
    {
        let file = &inventory.files[file_index];
        let mut cursor = PositionCursor::new(&file.text);
        notices.extend(diagnostics.map(|(Diagnostic { offset, message, .. }, needs_action)| Notice {
            file: file.name.clone(),
            line: cursor.advance_to_offset(offset).line,
            message,
            needs_action,
        }));
    }
    notices
}

/// Returns a diagnostic for each patch of the older version that no task of `plan` covers.
fn list_patches_without_target(plan: &Plan) -> Vec<Diagnostic> {
    let planned_chunks: HashSet<_> = plan.tasks.iter().map(|task| task.subject.chunk_index).collect();
    let create_diagnostic = |(chunk_index, parsed): (usize, &ParsedChunk)| {
        let file = plan.inventory.get_file(chunk_index);
        let is_patch = file.role == FileRole::KustomizeInput && file.is_selected && parsed.error.is_none();
        let offset = (is_patch && !planned_chunks.contains(&chunk_index))
            .then(|| find_pending_api_version(plan, parsed.chunk.text))??;
        let message = format!(
            "a patch is not converted: no local resource is its {OLDER_VERSION} target; convert it by hand, together with its target"
        );
        Some(Diagnostic { chunk_index, offset: parsed.chunk.offset + offset, message })
    };
    plan.inventory.chunks.iter().enumerate().filter_map(create_diagnostic).collect()
}

/// Returns a diagnostic for each template of an object that `plan` would convert. Invalid YAML that may be such an object
/// is a failure.
pub fn inspect_unparsed_chunks(plan: &Plan) -> Result<Vec<Diagnostic>, Vec<Failure>> {
    let (Inventory { chunks, files, .. }, mut diagnostics, mut failures) =
        (plan.inventory, Vec::new(), Vec::new());
    for (chunk_index, parsed) in chunks.iter().enumerate() {
        let (file, text) = (&files[parsed.file_index], parsed.chunk.text);
        let is_chart_template = file.role == FileRole::ChartTemplate;
        let Some(offset) = (is_chart_template || parsed.error.is_some())
            .then(|| find_pending_api_version(plan, text))
            .flatten()
        else {
            continue;
        };
        if is_chart_template || ["{{", "{%", "#@"].iter().any(|delimiter| text.contains(delimiter)) {
            let origin = if is_chart_template { "a Helm chart's template" } else { "a template" };
            let message = format!(
                "{origin} is not converted: convert it by hand, and compare its output with that of migrate -"
            );
            diagnostics.extend(file.is_selected.then_some(Diagnostic {
                chunk_index,
                offset: parsed.chunk.offset + offset,
                message,
            }));
        } else if let Some(error) = parsed.error.as_ref().filter(|_| file.is_selected) {
            let position = Some(PositionCursor::new(&file.text).advance_to_offset(error.offset));
            failures.push(Failure { position, ..Failure::from_file(&file.name, &error.message) });
        }
    }
    if failures.is_empty() { Ok(diagnostics) } else { Err(failures) }
}

/// Returns the offset in `text` of an API version that `plan` converts, if `text` also has one of its kinds.
fn find_pending_api_version(plan: &Plan, text: &str) -> Option<usize> {
    let is_name_character = |character: char| character.is_ascii_alphanumeric() || character == '.';
    let kinds = yaml::scan_kind_values(text)
        .filter_map(|value| value.split(|character| !is_name_character(character)).next())
        .unique()
        .collect_vec();
    let offsets = text.match_indices(GROUP_SUFFIX).map(|(offset, _)| offset + GROUP_SUFFIX.len());
    offsets
        .filter(|&end| text[end..].strip_prefix('/').is_some_and(|rest| rest.starts_with(OLDER_VERSION)))
        .find(|&end| {
            let group = text[..end]
                .rsplit(|character: char| !is_name_character(character) && character != '-')
                .next()
                .unwrap_or_default();
            let mut gvks = kinds.iter().map(|kind| Gvk { group, version: OLDER_VERSION, kind });
            gvks.any(|gvk| plan.is_group_selected(gvk) && find_conversion(gvk).is_some())
        })
}

/// Returns the notice that the edits would change the build of `directory`.
pub fn describe_build_difference(workspace: &Workspace, directory: &Path, difference: &str) -> Notice {
    let file_index =
        workspace.graph.get_kustomization_file(directory).and_then(|path| workspace.find_file(path));
    Notice {
        file: file_index
            .map_or_else(|| directory.display().to_string(), |index| workspace.files[index].name.clone()),
        line: 1,
        message: format!(
            "the migration would change this build: {difference}; convert the patch or configuration that sets it by hand"
        ),
        needs_action: true,
    }
}
