//! The version skew between a MachineDeployment and the KubeadmControlPlane of its Cluster.

use super::context::Context;
use super::conventions::CLUSTERS;
use super::dependencies::{CONFIG_TEMPLATES, CONTROL_PLANES, MACHINE_DEPLOYMENTS};
use super::examples::{DEPLOYMENT, GIVEN_CLUSTER_WITH_CONTROL_PLANE};
use super::pool::Pool;
use super::related_objects::{RelatedObjects, get_name, get_target_name, is_topology_owned};
use super::workers::SKIP_PREFLIGHT_ANNOTATION;
use crate::engine::{FieldResult, FindingCollector, Json, Quoted, Rule, rules};
use crate::rules::Origin;

rules! {
    WORKER_SKEW = Rule::deny("capi/worker-skew", "the version that changed", "The minor version of a MachineDeployment is above that of its KubeadmControlPlane, or more than three below.")
        .mark_not_in_upstream()
        .with_details(
            "Cluster API's preflight check then blocks every new or replacement machine. The finding is a warning if the \
             annotation `machineset.cluster.x-k8s.io/skip-preflight-checks` names `All` or `KubernetesVersionSkew`, and \
             in admission, where the two objects are applied in any order.",
        )
        .with_example(DEPLOYMENT, "      version: v1.35.0", "      version: v1.34.1")
        .with_example_dependencies(GIVEN_CLUSTER_WITH_CONTROL_PLANE);
}

const MAX_MINOR_VERSIONS_BEHIND: u64 = 3;

/// Reports a skew on the MachineDeployment, unless only the version of the control plane changed.
pub fn validate_deployment_skew(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let workers = context.get_pool();
    let is_unchanged = context.get_old_pool().is_some_and(|old| has_same_version_and_cluster(old, workers));
    if is_topology_owned(workers.0)
        || is_unchanged && context.is_admission()
        || workers.parse_version().is_none()
    {
        return Ok(());
    }
    let (objects, old_objects) = context.get_related_objects();
    let Some(control_plane) = find_control_plane(workers, objects) else { return Ok(()) };
    if compute_excess_skew(workers, control_plane) == 0 {
        return Ok(());
    }
    if is_unchanged {
        let is_preexisting =
            !increases_skew(workers, find_control_plane(workers, old_objects), control_plane);
        let is_reported_on_control_plane =
            increases_skew(workers, control_plane.find_in(old_objects), control_plane);
        if is_preexisting || is_reported_on_control_plane {
            return Ok(());
        }
    }
    report_skew(context, workers, control_plane, collector)
}

/// Reports the unchanged MachineDeployments whose skew the version of the KubeadmControlPlane causes or increases.
pub fn validate_control_plane_skew(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (control_plane, old_control_plane) = (context.get_pool(), context.get_old_pool());
    let is_unchanged = old_control_plane.and_then(Pool::parse_version) == control_plane.parse_version();
    if is_unchanged || is_topology_owned(control_plane.0) || context.rule_context.origin == Origin::Audit {
        return Ok(());
    }
    let (objects, old_objects) = context.get_related_objects();
    let clusters =
        objects.list_by_reference(&CLUSTERS, &["spec.controlPlaneRef.name"], get_name(control_plane.0));
    let deployments = (clusters.into_iter().flatten())
        .filter(|cluster| {
            get_target_name(&CONTROL_PLANES, cluster.get_path("spec.controlPlaneRef")).is_some()
        })
        .filter_map(|cluster| {
            objects.list_by_reference(&MACHINE_DEPLOYMENTS, &["spec.clusterName"], get_name(cluster))
        });
    for workers in deployments.flatten().map(Pool) {
        // In admission the list is also the old state, which saves a lookup for each MachineDeployment.
        let is_unchanged = || {
            context.is_admission()
                || workers.find_in(old_objects).is_some_and(|old| has_same_version_and_cluster(old, workers))
        };
        if increases_skew(workers, old_control_plane, control_plane) && is_unchanged() {
            report_skew(context, workers, control_plane, collector)?;
        }
    }
    Ok(())
}

fn has_same_version_and_cluster(old: Pool, new: Pool) -> bool {
    old.parse_version() == new.parse_version()
        && old.0.get_path("spec.clusterName") == new.0.get_path("spec.clusterName")
}

fn find_control_plane<'a>(workers: Pool<'a>, objects: RelatedObjects<'a>) -> Option<Pool<'a>> {
    let cluster = objects.get_object(&CLUSTERS, workers.0.get_path("spec.clusterName").as_str()?)?;
    objects.get_target(&CONTROL_PLANES, cluster.get_path("spec.controlPlaneRef")).map(Pool)
}

/// Returns the number of minor versions by which `workers` is outside the supported range, or 0 for an unknown version.
fn compute_excess_skew(workers: Pool, control_plane: Pool) -> u64 {
    let (Some([_, minor, _]), Some([_, maximum, _])) =
        (workers.parse_version(), control_plane.parse_version())
    else {
        return 0;
    };
    minor.abs_diff(minor.clamp(maximum.saturating_sub(MAX_MINOR_VERSIONS_BEHIND), maximum))
}

/// A control plane is upgraded one minor version at a time, so an upgrade that reduces the skew is not a finding.
fn increases_skew(workers: Pool, old_control_plane: Option<Pool>, control_plane: Pool) -> bool {
    compute_excess_skew(workers, control_plane)
        > old_control_plane.map_or(0, |old| compute_excess_skew(workers, old))
}

/// Cluster API reads the annotation of the bootstrap template if that of the MachineDeployment is empty.
fn skips_preflight_check<'a>(workers: Pool<'a>, objects: RelatedObjects<'a>) -> bool {
    let get_annotation = |object: Json<'a>| {
        object
            .get_path("metadata.annotations")
            .get(SKIP_PREFLIGHT_ANNOTATION)
            .as_str()
            .filter(|names| !names.is_empty())
    };
    let names = get_annotation(workers.0)
        .or_else(|| {
            get_annotation(objects.get_object(&CONFIG_TEMPLATES, workers.get_config_template_name()?)?)
        })
        .unwrap_or_default();
    Json::Str(names).is_placeholder()
        || names.split(',').any(|name| ["All", "KubernetesVersionSkew"].contains(&name.trim()))
}

fn report_skew<'a>(
    context: &Context<'a>,
    workers: Pool<'a>,
    control_plane: Pool<'a>,
    collector: &mut FindingCollector,
) -> FieldResult {
    let field = context.object.get_path(context.get_pool().get_version_path())?;
    let (relation, remedy) = if workers.parse_version() > control_plane.parse_version() {
        ("newer than", "upgrade the control plane first")
    } else {
        ("more than 3 minor versions older than", "upgrade the workers first")
    };
    let is_warning =
        context.is_admission() || skips_preflight_check(workers, context.get_related_objects().0);
    let versions = [workers, control_plane].map(Pool::get_version_value);
    collector.report_field(WORKER_SKEW, &field).with_bad_values(&versions).skip_ratcheting().warn_if(is_warning).emit_invalid(
        format_args!(
            "{workers} at {} is {relation} {control_plane} at {}, which Kubernetes does not support and Cluster API's \
             preflight check blocks; {remedy}",
            Quoted(versions[0]),
            Quoted(versions[1])
        ),
    );
    Ok(())
}
