//! Plans one cluster from its Cluster, its other objects and its removed objects.

use bumpalo::Bump;
use rayon::prelude::*;

use super::cause::Cause;
use super::groups::ClusterGroup;
use super::manifests::{build_name_diff, plan_member};
use super::model::{ClusterAction, ClusterPlan};
use super::planner::Planner;
use super::pool::{PoolState, is_paused};
use super::removal::Removal;
use super::topology::plan_topology;
use crate::check::index::{IndexedObject, ObjectName};
use crate::check::input::prescan::{CLUSTER_CLASS_KIND, is_template_kind};
use crate::check::snapshot::Snapshot;
use crate::check::validate::topology::input::TopologyInput;
use crate::engine::Json;
use crate::report::Failure;
use crate::rules::cluster_api::CLUSTERS;
use crate::rules::cluster_api::field_diff::{FieldDiff, may_be_equal};
use crate::rules::cluster_api::replacement::{MovedReference, get_pool_version, read_reference};
use crate::rules::removal::ClusterPart;
use crate::topology::parse_field_path;

const INFRASTRUCTURE_REFERENCE_PATH: &str = "spec.infrastructureRef";

/// Plans the cluster of the head `group`. `removal` has the objects that it loses.
pub fn plan_cluster<'a>(
    planner: &Planner<'a>,
    group: &ClusterGroup<'a>,
    removal: Option<&Removal<'a>>,
) -> ClusterPlan {
    if let Some(removal) = removal.filter(|removal| removal.is_cluster_deleted) {
        return plan_removal(planner, removal);
    }
    let mut plan = create_empty_plan(group, planner.head.snapshot);
    if let Some(cluster) = group.cluster
        && let Err(failure) = plan_cluster_object(planner, cluster, &mut plan)
    {
        plan.errors.push(failure);
    }
    for &(part, member) in &group.members {
        if let Err(failure) = plan_member(planner, part, member, &mut plan) {
            plan.errors.push(failure);
        }
    }
    removal.inspect(|removal| add_removed_members(removal, &mut plan));
    plan
}

/// Plans a cluster that only the base snapshot has.
pub fn plan_removal<'a>(planner: &Planner<'a>, removal: &Removal<'a>) -> ClusterPlan {
    let mut plan = create_empty_plan(&removal.group, planner.base.as_ref().unwrap_or(&planner.head).snapshot);
    if let Some(cluster) = removal.group.cluster.filter(|_| removal.is_cluster_deleted) {
        plan.action = ClusterAction::Delete;
        plan_topology(planner, Some(&TopologyInput::Manifest(cluster)), None, &mut plan);
    }
    add_removed_members(removal, &mut plan);
    plan
}

/// Plans the stored Clusters that have no manifest, since a change to a ClusterClass or a template affects them too.
pub fn plan_stored_clusters(planner: &Planner) -> Result<Vec<ClusterPlan>, Failure> {
    let (head, gvk) = (planner.head.snapshot, CLUSTERS.build_key("", "").gvk);
    let has_checked = |is_kind: fn(&str) -> bool| {
        head.iter_applied_objects()
            .any(|object| planner.is_checked(object) && is_kind(object.get_name().kind))
    };
    let stored = match planner.context.store.client {
        Some(client) if has_checked(|kind| kind == CLUSTER_CLASS_KIND) => client.list_objects(gvk)?,
        // Most templates belong to no class, so the permission to list Clusters is not required for them.
        Some(client) if has_checked(is_template_kind) => client.list_objects(gvk).unwrap_or_default(),
        _ => Vec::new(),
    };
    let plan_stored_cluster = |input: TopologyInput<'static>| {
        let arena = Bump::new();
        let cluster = input.decode_value(&arena);
        let name = ObjectName::from_object(gvk, cluster);
        let mut plan = ClusterPlan {
            namespace: name.namespace.into(),
            name: name.name.into(),
            ..ClusterPlan::default()
        };
        if head.find_candidates(name, None).is_empty() {
            add_pause_note(cluster, &mut plan);
            plan_topology(planner, Some(&input), Some(&input), &mut plan);
        }
        plan
    };
    Ok(stored.into_par_iter().map(TopologyInput::Stored).map(plan_stored_cluster).collect())
}

fn create_empty_plan(group: &ClusterGroup, snapshot: &Snapshot) -> ClusterPlan {
    let source = Some(snapshot[group.source].name.to_string());
    ClusterPlan {
        namespace: group.namespace.into(),
        name: group.name.clone(),
        source,
        ..ClusterPlan::default()
    }
}

fn plan_cluster_object<'a>(
    planner: &Planner<'a>,
    cluster: &'a IndexedObject,
    plan: &mut ClusterPlan,
) -> Result<(), Failure> {
    let (old, arena) = (planner.find_old_version(cluster)?, Bump::new());
    let new_value = cluster.decode_value(&arena);
    add_pause_note(new_value, plan);
    plan_topology(planner, old.as_ref(), Some(&TopologyInput::Manifest(cluster)), plan);
    let Some(old) = old else {
        plan.action = ClusterAction::Create;
        return Ok(());
    };
    let path = INFRASTRUCTURE_REFERENCE_PATH;
    let [old, new] = [old.decode_value(&arena), new_value].map(|cluster| read_reference(cluster, path));
    // The manifest of a Cluster with a topology lacks the reference.
    if planner.is_checked(cluster)
        && !new.name.is_empty()
        && !may_be_equal(Json::Str(old.name), Json::Str(new.name))
    {
        let diff = build_name_diff(&MovedReference { path, old, new });
        plan.causes.push(Cause::new(&diff, Some((cluster.manifest_id, diff.field.clone()))));
    }
    Ok(())
}

fn add_pause_note(cluster: Json, plan: &mut ClusterPlan) {
    plan.notes.extend(is_paused(cluster).then(|| "every action waits while the Cluster is paused".into()));
}

fn add_removed_members(removal: &Removal, plan: &mut ClusterPlan) {
    plan.notes.extend_from_slice(&removal.notes);
    for &(part, member) in &removal.group.members {
        let arena = Bump::new();
        let object = member.decode_value(&arena);
        if part == ClusterPart::ControlPlane {
            plan.version.old = get_pool_version(object, &arena).as_str().map(Into::into);
        }
        if matches!(part, ClusterPart::ControlPlane | ClusterPart::Pool) {
            plan.pools
                .push(PoolState::from_manifest(object, part == ClusterPart::ControlPlane).plan_deletion());
        } else if !removal.is_cluster_deleted {
            let field = parse_field_path("metadata.name", &[]);
            let diff =
                FieldDiff { old: field.resolve_value(object), new: Json::Null, item_name: None, field };
            let cause = Cause::new(&diff, Some((member.manifest_id, diff.field.clone())));
            plan.causes.push(Cause { note: Some("this infrastructure cluster is deleted"), ..cause });
        }
    }
}
