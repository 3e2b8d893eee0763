//! `replicas` and the size annotations of the cluster autoscaler.

use foldhash::HashMap;

use super::context::Context;
use super::defaults::AUTOSCALER_SIZE_ANNOTATIONS;
use super::examples::{DEPLOYMENT, DEPLOYMENT_WITHOUT_METADATA};
use super::related_objects::{RelatedObjects, is_topology_owned};
use super::topology_entry::{DEPLOYMENTS, POOLS, find_worker_class};
use crate::engine::{Field, FieldResult, FindingBuilder, FindingCollector, Json, Rule, rules};
use crate::rules::Origin;

/// The `metadata` of an example, with the minimum and maximum size.
macro_rules! format_metadata {
    ($minimum:literal, $maximum:literal) => {
        concat!(
            "metadata:\n  name: workers\n  annotations:\n    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: \"",
            $minimum,
            "\"\n    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: \"",
            $maximum,
            "\""
        )
    };
}

rules! {
    AUTOSCALER_BOUNDS = Rule::deny("capi/autoscaler-bounds", "the autoscaler's min-size annotation", "The autoscaler's minimum size exceeds its maximum size.")
        .mark_not_in_upstream()
        .with_details(
            "The rule applies to a MachineDeployment, a MachinePool, and the worker entries of a topology or a \
             ClusterClass. An entry of a topology that has one annotation takes the other from its worker class.",
        )
        .with_example(DEPLOYMENT_WITHOUT_METADATA, format_metadata!(10, 9), format_metadata!(9, 10));
    AUTOSCALER_CONFLICT = Rule::warn("capi/autoscaler-conflict", "spec.replicas", "The manifest of a MachineDeployment has `replicas` and both size annotations of the autoscaler.")
        .with_details("Each sync of the manifest reverts the autoscaler's changes. Only `check` reports this, since a stored object always has `replicas`.")
        .with_example(DEPLOYMENT_WITHOUT_METADATA, concat!("  replicas: 3\n", format_metadata!(1, 10)), format_metadata!(1, 10));
    REPLICAS_REMOVED = Rule::warn("capi/replicas-removed", "replicas", "An update removes a pool's `replicas` above 1, and the pool lacks the autoscaler's size annotations.")
        .with_details("The pool may default to 1 machine. The rule also applies to the control plane and the worker entries of a topology.")
        .with_example(DEPLOYMENT, "  paused: false", "  replicas: 3")
        .with_old_example("  replicas: 5");
}

/// An external autoscaler sets the `replicas` of a MachinePool that has this annotation.
const EXTERNAL_AUTOSCALER_ANNOTATION: &str = "cluster.x-k8s.io/replicas-managed-by";

/// The values of the minimum and maximum size annotation. An absent one is null.
#[derive(Clone, Copy)]
struct Sizes<'a>([Json<'a>; 2]);

impl<'a> Sizes<'a> {
    fn from_object(object: Json<'a>) -> Self {
        Self(AUTOSCALER_SIZE_ANNOTATIONS.map(|key| object.get_path("metadata.annotations").get(key)))
    }

    /// Returns the sizes of `entry` in the list `list_path` of `cluster`, or `None` if they depend on an unknown class.
    fn from_entry(
        entry: Json<'a>,
        list_path: &str,
        cluster: Json<'a>,
        objects: RelatedObjects<'a>,
    ) -> Option<Self> {
        let sizes = Self::from_object(entry);
        if sizes.is_complete() {
            return Some(sizes);
        }
        let worker_class =
            find_worker_class(objects.get_class(cluster)?.0.get("spec"), list_path, entry.get("class"))?;
        let defaults = Self::from_object(worker_class);
        Some(Self(
            [0, 1].map(|index| if sizes.0[index].is_null() { defaults.0[index] } else { sizes.0[index] }),
        ))
    }

    fn is_complete(self) -> bool {
        self.0.iter().all(|size| !size.is_null())
    }

    fn parse_if_inverted(self) -> Option<[i64; 2]> {
        let [minimum, maximum] = self.0.map(|size| size.as_str()?.parse::<i64>().ok());
        Some([minimum?, maximum?]).filter(|[minimum, maximum]| minimum > maximum)
    }
}

pub fn validate_pool_bounds(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    // Admission validates an owned object too, so that the removal of its label does not reveal a new finding.
    if is_topology_owned(context.get_json()) && !context.is_admission() {
        Ok(())
    } else {
        validate_bounds(&context.object.as_field(), collector)
    }
}

pub fn validate_class_bounds(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    for list_path in [DEPLOYMENTS, POOLS] {
        context
            .spec
            .get_path(list_path)?
            .iter_items()?
            .try_for_each(|entry| validate_bounds(&entry, collector))?;
    }
    Ok(())
}

pub fn validate_topology_bounds(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (objects, old_objects) = context.get_related_objects();
    let old_cluster = context.get_old_json().unwrap_or_default();
    for list_path in [DEPLOYMENTS, POOLS] {
        let old_entries = std::cell::LazyCell::new(|| index_entries(old_cluster, list_path));
        for field in context.spec.get("topology").as_object()?.get_path(list_path)?.iter_items()? {
            let entry = field.as_json();
            let key = match Sizes::from_object(entry).0.map(Json::is_null) {
                [false, true] => AUTOSCALER_SIZE_ANNOTATIONS[0],
                [true, false] => AUTOSCALER_SIZE_ANNOTATIONS[1],
                _ => {
                    validate_bounds(&field, collector)?;
                    continue;
                }
            };
            let bounds = Sizes::from_entry(entry, list_path, context.get_json(), objects)
                .and_then(Sizes::parse_if_inverted);
            let Some(bounds) = bounds else { continue };
            let old_entry = old_entries.get(entry.get("name").as_str_or_empty());
            let old_sizes =
                old_entry.and_then(|&old| Sizes::from_entry(old, list_path, old_cluster, old_objects));
            if old_sizes.and_then(Sizes::parse_if_inverted) != Some(bounds) {
                // In admission, the Cluster and its class are applied in any order.
                let field = field.as_object()?.get_annotation(key)?;
                let finding = collector.report_field(AUTOSCALER_BOUNDS, &field).skip_ratcheting();
                emit_inverted_bounds(finding.warn_if(context.is_admission()), bounds);
            }
        }
    }
    Ok(())
}

fn validate_bounds(object: &Field, collector: &mut FindingCollector) -> FieldResult {
    if let Some(bounds) = Sizes::from_object(object.as_json()).parse_if_inverted() {
        let field = object.as_object()?.get_annotation(AUTOSCALER_SIZE_ANNOTATIONS[0])?;
        emit_inverted_bounds(collector.report_field(AUTOSCALER_BOUNDS, &field), bounds);
    }
    Ok(())
}

fn emit_inverted_bounds(finding: FindingBuilder, bounds @ [minimum, maximum]: [i64; 2]) {
    finding.with_bad_values(&bounds.map(Json::Int)).emit_invalid(format_args!(
        "the minimum size {minimum} exceeds the maximum size {maximum}, so the autoscaler rejects the pool; lower the \
         minimum or raise the maximum"
    ));
}

pub fn validate_autoscaler_conflict(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let manifest = context.rule_context.submitted.object;
    if context.rule_context.origin == Origin::Manifest
        && !manifest.get_path("spec.replicas").is_null()
        && Sizes::from_object(manifest).is_complete()
        && !is_topology_owned(manifest)
    {
        let field = context.spec.get("replicas");
        collector.report_field(AUTOSCALER_CONFLICT, &field).emit_invalid(format_args!(
            "replicas is {} although the pool has the autoscaler's size annotations, so each sync reverts the \
             autoscaler; remove replicas",
            field.to_quoted()
        ));
    }
    Ok(())
}

pub fn validate_pool_replicas(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (pool, field) = (context.get_pool(), context.spec.get("replicas"));
    let submitted = context.rule_context.submitted;
    let old_replicas = submitted.old.unwrap_or_default().get_path("spec.replicas");
    // The defaulted value equals the old one if another field manager owns `replicas`.
    let is_removed = submitted.object.get_path("spec.replicas").is_null() && field.as_json() != old_replicas;
    let is_autoscaled = !pool.is_control_plane() && Sizes::from_object(pool.0).is_complete();
    if is_removed && !is_autoscaled && !has_external_autoscaler(pool.0) && !is_topology_owned(pool.0) {
        report_removed_replicas(&field, old_replicas, collector);
    }
    Ok(())
}

pub fn validate_topology_replicas(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (topology, Some(old_cluster)) = (context.spec.get("topology"), context.get_old_json()) else {
        return Ok(());
    };
    if !topology.is_present() {
        return Ok(());
    }
    let topology = topology.as_object()?;
    let field = topology.get_path("controlPlane.replicas")?;
    if !field.is_present() {
        report_removed_replicas(
            &field,
            old_cluster.get_path("spec.topology.controlPlane.replicas"),
            collector,
        );
    }
    for list_path in [DEPLOYMENTS, POOLS] {
        let old_entries = index_entries(old_cluster, list_path);
        for entry in topology.get_path(list_path)?.iter_items()? {
            let (field, entry) = (entry.as_object()?.get("replicas"), entry.as_json());
            let old_entry = old_entries.get(entry.get("name").as_str_or_empty());
            let old_replicas = old_entry.map_or_default(|old| old.get("replicas"));
            if field.is_present() || old_replicas.is_null() || has_external_autoscaler(entry) {
                continue;
            }
            let sizes =
                Sizes::from_entry(entry, list_path, context.get_json(), context.get_related_objects().0);
            if !sizes.is_some_and(Sizes::is_complete) {
                report_removed_replicas(&field, old_replicas, collector);
            }
        }
    }
    Ok(())
}

pub fn has_external_autoscaler(object: Json) -> bool {
    let value = object.get_path("metadata.annotations").get(EXTERNAL_AUTOSCALER_ANNOTATION);
    value.as_str().is_some_and(|value| value != "false")
}

/// Returns the worker entries in the list `list_path` of `cluster`, by name.
fn index_entries<'a>(cluster: Json<'a>, list_path: &str) -> HashMap<&'a str, Json<'a>> {
    let entries = cluster.get_path("spec.topology").get_path(list_path).as_items();
    entries.iter().map(|&entry| (entry.get("name").as_str_or_empty(), entry)).collect()
}

fn report_removed_replicas(field: &Field, old_replicas: Json, collector: &mut FindingCollector) {
    if let Json::Int(count @ 2..) = old_replicas {
        collector.report_field(REPLICAS_REMOVED, field).skip_ratcheting().emit_required(format_args!(
            "replicas was {count} and is removed, so the pool may default to 1 machine; restore it, or give a worker \
             pool both size annotations of the autoscaler"
        ));
    }
}
