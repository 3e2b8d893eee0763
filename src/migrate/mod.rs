//! `clustergate migrate`: edits manifests from v1beta1 to v1beta2.
//!
//! A `Plan` has a task for each object, reference and patch that changes, and links the tasks that must be applied
//! together. A task that is unsafe, or whose result fails a verification, blocks all tasks that depend on it.

mod builds;
mod class;
mod compare;
mod computed_value;
mod edited_file;
mod editing;
mod file;
mod inventory;
mod json_patch;
mod kustomize;
mod notices;
mod objects;
mod patch_path;
mod patches;
mod plan;
mod rewrite;
mod selected_fields;
mod selector;
mod topologies;
mod upgrade;
mod workspace;
mod write;

use std::path::PathBuf;

use bumpalo::Bump;

use crate::check::Exclusions;
use crate::report::Failure;
use builds::BuildVerifier;
use edited_file::{EditedFile, assemble_files};
use file::ManifestFile;
use inventory::Inventory;
pub use notices::Notice;
use plan::Plan;
pub use plan::Project;
use workspace::Workspace;

#[derive(Default)]
pub struct Migration {
    /// The unified diff of the files, or the whole converted text. It is empty if the files were written.
    pub output: Vec<u8>,
    pub notices: Vec<Notice>,
    pub object_count: usize,
    pub file_count: usize,
    /// Whether the edits were discarded, because a build would change.
    pub is_discarded: bool,
}

/// Converts the files at `paths`. They are replaced if `should_write` is set, and only if there is no failure.
pub fn migrate_paths(
    paths: &[PathBuf],
    exclusions: &Exclusions,
    only: Option<Project>,
    should_write: bool,
) -> Result<Migration, Vec<Failure>> {
    let workspace = Workspace::load(paths, exclusions)?;
    let (mut migration, edited_files) = migrate_workspace(&workspace, only, !should_write)?;
    if should_write {
        write::write_files(&workspace.files, &edited_files).map_err(|failure| vec![failure])?;
    }
    migration.output = edited_files.into_iter().flat_map(|file| file.diff.into_bytes()).collect();
    Ok(migration)
}

/// Converts `bytes`, which have the name `name` in messages, without reading any file.
pub fn migrate_bytes(name: &str, bytes: &[u8], only: Option<Project>) -> Result<Migration, Vec<Failure>> {
    let workspace = Workspace::from_file(ManifestFile::new(name.into(), PathBuf::new(), bytes));
    let (migration, mut edited_files) = migrate_workspace(&workspace, only, false)?;
    Ok(Migration { output: edited_files.pop().map_or_else(|| bytes.into(), |file| file.bytes), ..migration })
}

fn migrate_workspace(
    workspace: &Workspace,
    only: Option<Project>,
    with_diff: bool,
) -> Result<(Migration, Vec<EditedFile>), Vec<Failure>> {
    let (mut arenas, arena) = (Vec::new(), Bump::new());
    let inventory = Inventory::parse(&workspace.files, &mut arenas);
    let mut plan = Plan { inventory: &inventory, arena: &arena, only, tasks: Vec::new() };
    let unparsed_diagnostics = notices::inspect_unparsed_chunks(&plan)?;
    let verifier = BuildVerifier::new(workspace, &inventory).map_err(|failure| vec![failure])?;

    objects::plan_objects(&mut plan);
    objects::plan_references(&mut plan);
    class::plan_classes(&mut plan);
    kustomize::plan_transformations(&mut plan, workspace, &verifier.builds);
    let edited_files = assemble_files(&inventory, &editing::apply_plan(&mut plan), with_diff);

    let mut notices = notices::list_notices(&plan, unparsed_diagnostics);
    let edited_bytes = edited_files.iter().map(|file| (file.file_index, &file.bytes[..])).collect();
    let differences = verifier.find_differences(&edited_bytes).map_err(|failure| vec![failure])?;
    if !differences.is_empty() {
        notices.retain(|notice| notice.needs_action);
        notices.extend(differences.iter().map(|(directory, difference)| {
            notices::describe_build_difference(workspace, directory, difference)
        }));
        return Ok((Migration { notices, is_discarded: true, ..Migration::default() }, Vec::new()));
    }
    let object_count = plan.iter_active_tasks().filter(|(index, _)| *index < inventory.objects.len()).count();
    Ok((
        Migration { notices, object_count, file_count: edited_files.len(), ..Migration::default() },
        edited_files,
    ))
}
