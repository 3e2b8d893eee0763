//! The control plane and worker entries, which have the same fields in a Cluster's topology and in a ClusterClass.

use super::defaults::AUTOSCALER_SIZE_ANNOTATIONS;
use super::health_check::validate_health_check_values;
use super::metadata::validate_template_metadata;
use super::rollout::{validate_rollout_limits, validate_rollout_progress};
use super::taints::{TaintTarget, validate_pool_taints, validate_taints};
use crate::engine::{FieldResult, FindingCollector, Json, ObjectView};

pub const DEPLOYMENTS: &str = "workers.machineDeployments";
pub const POOLS: &str = "workers.machinePools";

/// The findings that not every release denies.
#[derive(Clone, Copy)]
pub struct Downgrades {
    pub rollout: bool,
    pub health_check: bool,
}

/// Validates the entries of `parent`, which is the `spec` of a class or the `spec.topology` of a Cluster.
pub fn validate_entries(
    parent: &ObjectView,
    downgrades: Downgrades,
    collector: &mut FindingCollector,
) -> FieldResult {
    let validate_health_check = |entry: &ObjectView, collector: &mut FindingCollector| {
        validate_health_check_values(
            &entry.get("healthCheck").as_object()?,
            downgrades.health_check,
            collector,
        )
    };
    collector
        .with_subject(&parent.get("controlPlane").as_object()?)
        .run_check(validate_template_metadata)
        .run_check(validate_health_check)
        .run_check(|entry, collector| {
            validate_taints(&entry.get("taints"), TaintTarget::ControlPlane, collector)
        });
    for entry in parent.get_path(DEPLOYMENTS)?.iter_items()? {
        let Some(entry) = collector.ok_or_report(entry.as_object()) else { continue };
        collector
            .with_subject(&entry)
            .run_check(validate_template_metadata)
            .run_check(validate_health_check)
            .run_check(validate_worker_taints)
            .run_check(|entry, collector| validate_rollout_limits(entry, downgrades.rollout, collector))
            .run_check(|entry, collector| validate_rollout_progress(entry, downgrades.rollout, collector));
    }
    for entry in parent.get_path(POOLS)?.iter_items()? {
        let Some(entry) = collector.ok_or_report(entry.as_object()) else { continue };
        collector
            .with_subject(&entry)
            .run_check(validate_template_metadata)
            .run_check(validate_worker_taints)
            .run_check(|entry, collector| validate_pool_taints(&entry.get("taints"), true, collector));
    }
    Ok(())
}

fn validate_worker_taints(entry: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    validate_taints(&entry.get("taints"), TaintTarget::TopologyWorkers, collector)
}

/// The number of worker classes that Cluster API's schema allows in one list. It bounds the search for one.
const MAX_WORKER_CLASSES: usize = 100;

/// Returns the entry of the list `list_keys` in `class_spec` whose `class` is `name`.
pub fn find_worker_class<'a>(class_spec: Json<'a>, list_keys: &str, name: Json<'_>) -> Option<Json<'a>> {
    let mut entries = class_spec.get_path(list_keys).as_items().iter().take(MAX_WORKER_CLASSES).copied();
    entries.find(|entry| entry.get("class").as_str_or_empty() == name.as_str_or_empty())
}

pub fn has_autoscaler_annotation(entry: Json<'_>) -> bool {
    AUTOSCALER_SIZE_ANNOTATIONS.iter().any(|key| !entry.get_path("metadata.annotations").get(key).is_null())
}

/// Returns the namespace and the name of a Cluster's class. The namespace is empty if the manifest has none.
pub fn get_class_key(cluster: Json<'_>) -> (&str, &str) {
    let reference = cluster.get_path("spec.topology.classRef");
    let namespace = reference.get("namespace").as_str().filter(|namespace| !namespace.is_empty());
    (
        namespace.unwrap_or(cluster.get_path("metadata.namespace").as_str_or_empty()),
        reference.get("name").as_str_or_empty(),
    )
}
