//! The validate stage: passes the checked manifests to the pipeline, and runs the checks that span several objects.

mod assumed_schema;
pub mod context;
mod duplicates;
mod hostnames;
pub mod inventory;
mod missing_references;
mod reader;
pub mod removed;
pub mod source;
pub mod topology;

use std::cell::LazyCell;

use foldhash::HashSet;
use rayon::prelude::*;

use super::locate::UnlocatedDiagnostic;
use super::store::ObjectStore;
use crate::rules::meta_rules::NOT_COMPARED;
use context::ValidationContext;
use hostnames::find_hostname_conflicts;
use inventory::HeadInventory;
use missing_references::find_missing_references;
use removed::find_removed_objects;
use source::{SourceResult, check_source};
use topology::check_topologies;

/// Validates the checked manifests, the topologies that they affect, hostname uniqueness, removals and references.
pub fn validate_snapshots(context: &ValidationContext) -> SourceResult {
    let ValidationContext { validator, store: ObjectStore { head, .. }, .. } = *context;
    let mut topologies = check_topologies(context);
    let mut result = head
        .par_iter_sources()
        .filter(|(_, source)| source.is_checked)
        .map(|(id, source)| check_source(id, source, &topologies.validated_manifests, context))
        .reduce(SourceResult::default, SourceResult::merge);
    result.report.failures.splice(..0, topologies.failure.take());
    topologies.append_diagnostics(&mut result.diagnostics);
    // If the old version of a whole output is unknown, each of its objects has the same message.
    let mut reported_causes = HashSet::default();
    result.diagnostics.retain(|UnlocatedDiagnostic { finding, manifest_id, .. }| {
        finding.rule != NOT_COMPARED || reported_causes.insert((manifest_id.source, finding.message.clone()))
    });
    let hostname_users = std::mem::take(&mut result.hostname_users);
    result.diagnostics.extend(find_hostname_conflicts(hostname_users, head, validator));
    let inventory = LazyCell::new(|| HeadInventory::from_context(context));
    let removals = find_removed_objects(context, &inventory);
    result.report.checked_count += removals.diagnostics.len();
    result.diagnostics.extend(removals.diagnostics);
    result.diagnostics.extend(find_missing_references(context, &inventory, &removals.guarded_names));
    result
}
