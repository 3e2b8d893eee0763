//! Groups the removed objects of the base snapshot by their cluster.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::groups::{ClusterGroup, GroupKey, group_by_cluster};
use super::model::Note;
use super::planner::Planner;
use crate::check::index::IndexedObject;
use crate::check::validate::inventory::HeadInventory;
use crate::check::validate::removed::{RemovedPart, list_removed_parts};
use crate::rules::removal::{ClusterPart, Uncertainty};

/// A cluster of the base snapshot that loses objects.
pub struct Removal<'a> {
    /// Its members are the deleted ones, which are all members if the Cluster is deleted.
    pub group: ClusterGroup<'a>,
    pub is_cluster_deleted: bool,
    pub notes: Vec<Note>,
}

/// If `has_unreadable_input` is set, an object that may be in that input does not count as removed.
pub fn find_removals<'a>(
    planner: &Planner<'a>,
    has_unreadable_input: bool,
) -> HashMap<GroupKey, Removal<'a>> {
    let (Some(baseline), Some(base)) = (planner.context.store.baseline, &planner.base) else {
        return HashMap::default();
    };
    let inventory = LazyCell::new(|| HeadInventory::from_context(planner.context));
    let mut parts = list_removed_parts(planner.context, baseline, &inventory);
    parts.retain(|part| {
        !(has_unreadable_input && matches!(part.uncertainty, Some(Uncertainty::UnreadableSource)))
    });
    if parts.is_empty() {
        return HashMap::default();
    }
    let by_manifest: HashMap<_, _> = parts.iter().map(|part| (part.object.manifest_id, part)).collect();
    let namespaces = parts.iter().filter(|part| part.part == ClusterPart::Namespace);
    let by_namespace: HashMap<_, _> = namespaces.map(|part| (part.object.get_name().name, part)).collect();

    let find_part = |object: &IndexedObject| by_manifest.get(&object.manifest_id).copied();
    let build_removal = |mut group: ClusterGroup<'a>| {
        let cluster_part = group
            .cluster
            .and_then(|cluster| find_part(cluster).or(by_namespace.get(group.namespace).copied()));
        group.members.retain(|(_, member)| cluster_part.is_some() || find_part(member).is_some());
        let first_part = cluster_part.or_else(|| find_part(group.members.first()?.1))?;
        let removal =
            Removal { is_cluster_deleted: cluster_part.is_some(), notes: list_notes(first_part), group };
        Some((removal.group.key.clone(), removal))
    };
    group_by_cluster(base).into_iter().filter_map(build_removal).collect()
}

fn list_notes(removed: &RemovedPart) -> Vec<Note> {
    let namespace_note = (removed.part == ClusterPart::Namespace).then_some("its Namespace is removed");
    let uncertainty_note = removed.uncertainty.map(|uncertainty| match uncertainty {
        Uncertainty::UnreadableSource => "nothing is deleted if the missing objects moved to a source that was not rendered",
        Uncertainty::ManualSync => "waits for a manual sync with pruning",
        Uncertainty::Suspended => "waits until a suspended Flux object is resumed",
        Uncertainty::OutdatedBranch => {
            "nothing is deleted if the missing objects were added after this branch diverged; pass the commit from git merge-base to --old-rev"
        }
    });
    namespace_note.into_iter().chain(uncertainty_note).map(Into::into).collect()
}
