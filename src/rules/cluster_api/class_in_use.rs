//! The updates of a ClusterClass that would invalidate one of its Clusters.

use std::cell::LazyCell;

use super::context::Context;
use super::examples::CLASS;
use super::health_check::{is_health_check_defined, is_health_check_inherited};
use super::topology::AUTOSCALER_REPLICAS;
use super::topology_entry::{
    DEPLOYMENTS, POOLS, find_worker_class, get_class_key, has_autoscaler_annotation,
};
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};

rules! {
    CLASS_IN_USE = Rule::deny("capi/class-in-use", "spec.workers, a healthCheck, or spec.kubernetesVersions", "An update of a ClusterClass removes something that one of its Clusters uses.")
        .with_details(
            "That is a worker class, a health check that the Cluster enables without defining it, or its Kubernetes \
             version. Cluster API reads the stored Clusters, so a change to both may need two applies.",
        )
        .with_example(CLASS, "  kubernetesVersions: [v1.34.1]", "  kubernetesVersions: [v1.33.4, v1.34.1]")
        .with_old_example("  kubernetesVersions: [v1.33.4]")
        .with_example_dependencies("apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata: {name: edge}\nspec: {topology: {classRef: {name: small}, version: v1.33.4}}");
}

/// Returns the first Cluster of the class whose `spec.topology` satisfies a predicate.
type FindCluster<'f, 'a> = &'f dyn Fn(&dyn Fn(Json<'_>) -> bool) -> Option<Json<'a>>;

pub fn validate_class_in_use<'a>(
    old_spec: Json<'_>,
    context: &Context<'a>,
    collector: &mut FindingCollector,
) {
    // Most updates remove nothing, and then list no Clusters.
    let clusters = LazyCell::new(|| list_clusters(context));
    let find_cluster: FindCluster<'_, 'a> =
        &|predicate| clusters.iter().copied().find(|cluster| predicate(cluster.get_path("spec.topology")));
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| validate_removed_worker_classes(old_spec, spec, find_cluster, collector))
        .run_check(|spec, collector| validate_removed_versions(old_spec, spec, find_cluster, collector))
        .run_check(|spec, collector| validate_control_plane_update(old_spec, spec, find_cluster, collector))
        .run_check(|spec, collector| validate_worker_class_updates(old_spec, spec, find_cluster, collector));
}

fn list_clusters<'a>(context: &Context<'a>) -> Vec<Json<'a>> {
    let metadata = context.object.get("metadata").as_json();
    let (class_namespace, class_name) =
        (metadata.get("namespace").as_str_or_empty(), metadata.get("name").as_str_or_empty());
    let mut clusters = context.list_clusters_of_class(class_namespace, class_name);
    clusters.retain(|&cluster| {
        let (namespace, name) = get_class_key(cluster);
        name == class_name
            && (namespace == class_namespace || namespace.is_empty() || class_namespace.is_empty())
    });
    clusters
}

fn quote_name(cluster: Json<'_>) -> Quoted<'_> {
    Quoted(cluster.get_path("metadata.name"))
}

/// Returns whether `topology` has an entry of the worker class `name` that satisfies `predicate`.
fn has_entry(topology: Json<'_>, list_keys: &str, name: Json<'_>, predicate: fn(Json<'_>) -> bool) -> bool {
    topology
        .get_path(list_keys)
        .as_items()
        .iter()
        .any(|&entry| entry.get("class").as_str_or_empty() == name.as_str_or_empty() && predicate(entry))
}

fn validate_removed_worker_classes(
    old_spec: Json<'_>,
    spec: &ObjectView,
    find_cluster: FindCluster,
    collector: &mut FindingCollector,
) -> FieldResult {
    for list_keys in [DEPLOYMENTS, POOLS] {
        let list = spec.get_path(list_keys)?;
        for entry in list.iter_items()? {
            // A placeholder may resolve to any of the old names.
            entry.as_object()?.get("class").as_str()?;
        }
        for name in old_spec.get_path(list_keys).as_items().iter().map(|entry| entry.get("class")) {
            if find_worker_class(spec.as_field().as_json(), list_keys, name).is_none()
                && let Some(cluster) =
                    find_cluster(&|topology| has_entry(topology, list_keys, name, |_| true))
            {
                collector.report_field(CLASS_IN_USE, &list).skip_ratcheting().emit_forbidden(format_args!(
                    "the worker class {} is removed, but Cluster {} uses it; keep it until no Cluster does",
                    Quoted(name),
                    quote_name(cluster)
                ));
            }
        }
    }
    Ok(())
}

fn validate_removed_versions(
    old_spec: Json<'_>,
    spec: &ObjectView,
    find_cluster: FindCluster,
    collector: &mut FindingCollector,
) -> FieldResult {
    let (old_versions, field) = (old_spec.get("kubernetesVersions"), spec.get("kubernetesVersions"));
    if old_versions == field.as_json() || !field.has_items()? {
        return Ok(());
    }
    field.iter_items()?.try_for_each(|version| version.as_str().map(drop))?;
    let is_removed = |topology: Json<'_>| {
        let version = topology.get("version");
        let was_allowed =
            old_versions.as_items().is_empty() || old_versions.contains_str(version.as_str_or_empty());
        was_allowed && !version.is_placeholder() && !field.as_json().contains_str(version.as_str_or_empty())
    };
    if let Some(cluster) = find_cluster(&is_removed) {
        collector.report_field(CLASS_IN_USE, &field).skip_ratcheting().emit_forbidden(format_args!(
            "the list lacks {}, the version of Cluster {}; list it until that Cluster is upgraded",
            Quoted(cluster.get_path("spec.topology.version")),
            quote_name(cluster)
        ));
    }
    Ok(())
}

fn validate_control_plane_update(
    old_spec: Json<'_>,
    spec: &ObjectView,
    find_cluster: FindCluster,
    collector: &mut FindingCollector,
) -> FieldResult {
    let health_check = spec.get_path("controlPlane.healthCheck")?;
    if is_health_check_removed(old_spec.get("controlPlane"), &health_check)
        && let Some(cluster) =
            find_cluster(&|topology| is_health_check_inherited(topology.get_path("controlPlane.healthCheck")))
    {
        report_removed_health_check(&health_check, cluster, collector);
    }
    Ok(())
}

fn validate_worker_class_updates(
    old_spec: Json<'_>,
    spec: &ObjectView,
    find_cluster: FindCluster,
    collector: &mut FindingCollector,
) -> FieldResult {
    for entry in spec.get_path(DEPLOYMENTS)?.iter_items()? {
        let (name, fields) = (entry.as_json().get("class"), entry.as_object()?);
        let old_entry = find_worker_class(old_spec, DEPLOYMENTS, name).unwrap_or_default();
        let find_user =
            |predicate| find_cluster(&|topology| has_entry(topology, DEPLOYMENTS, name, predicate));
        let health_check = fields.get("healthCheck");
        if is_health_check_removed(old_entry, &health_check)
            && let Some(cluster) = find_user(inherits_health_check)
        {
            report_removed_health_check(&health_check, cluster, collector);
        }
        if has_autoscaler_annotation(entry.as_json())
            && !has_autoscaler_annotation(old_entry)
            && let Some(cluster) = find_user(has_replicas)
        {
            collector.report_field(AUTOSCALER_REPLICAS, &fields.get_path("metadata.annotations")?).skip_ratcheting().emit_forbidden(format_args!(
                "the worker class {} gets an autoscaler size annotation, but Cluster {} sets replicas for it; remove \
                 replicas from that Cluster first",
                Quoted(name),
                quote_name(cluster)
            ));
        }
    }
    Ok(())
}

fn inherits_health_check(entry: Json<'_>) -> bool {
    is_health_check_inherited(entry.get("healthCheck"))
}

fn has_replicas(entry: Json<'_>) -> bool {
    !entry.get("replicas").is_null()
}

fn is_health_check_removed(old_entry: Json<'_>, health_check: &Field) -> bool {
    is_health_check_defined(old_entry.get("healthCheck")) && !is_health_check_defined(health_check.as_json())
}

fn report_removed_health_check(health_check: &Field, cluster: Json<'_>, collector: &mut FindingCollector) {
    collector.report_field(CLASS_IN_USE, health_check).skip_ratcheting().emit_forbidden(format_args!(
        "the health check is removed, but Cluster {} enables it without defining it; keep it, or define it in that \
         Cluster first",
        quote_name(cluster)
    ));
}
