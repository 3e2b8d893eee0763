//! Whether the provider can determine the control plane endpoint of a kubeadm cluster.

use super::examples::EXAMPLE_CLUSTER;
use super::field_paths::ClusterFieldPaths;
use crate::engine::{FieldResult, FindingCollector, Json, Quoted, Rule, rules};
use crate::rules::RuleContext;
use crate::rules::cluster_api::{
    CLUSTERS, CONTROL_PLANES, MANAGED_BY_ANNOTATION, OPENSTACK_CLUSTERS, RelatedObjects, get_name,
    get_target_name,
};

rules! {
    ENDPOINT = Rule::warn("openstack/endpoint", "the field that disables the floating IP", "The API server of a kubeadm cluster has no address.")
        .with_details(
            "The floating IP is disabled, and the OpenStackCluster has no enabled load balancer, fixed IP, \
             `controlPlaneEndpoint` or `managed-by` annotation. Only a Cluster with a KubeadmControlPlane is reported, \
             since a hosted control plane supplies its own endpoint. The rule does not run in admission.",
        )
        .with_example(
            EXAMPLE_CLUSTER,
            "  disableAPIServerFloatingIP: true",
            "  disableAPIServerFloatingIP: true\n  apiServerLoadBalancer: {enabled: true}",
        )
        .with_example_dependencies(
            "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: edge}
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: edge}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: OpenStackCluster, name: edge}",
        );
}

pub fn validate_endpoint(context: &RuleContext, collector: &mut FindingCollector) -> FieldResult {
    let (infrastructure, paths) =
        (context.object.as_field().as_json(), ClusterFieldPaths::from_context(context));
    if !has_no_endpoint(infrastructure, paths) {
        return Ok(());
    }
    let name = get_name(infrastructure);
    let is_kubeadm_cluster = |cluster: &Json| {
        get_target_name(&CONTROL_PLANES, cluster.get_path("spec.controlPlaneRef")).is_some()
            && get_target_name(&OPENSTACK_CLUSTERS, cluster.get_path("spec.infrastructureRef")) == Some(name)
    };
    let mut clusters =
        RelatedObjects::after_change(context).list_clusters_of_infrastructure(&OPENSTACK_CLUSTERS, name);
    let Some(cluster_name) = clusters.find(is_kubeadm_cluster).map(get_name) else { return Ok(()) };
    let is_preexisting = context.old.is_some_and(|old| has_no_endpoint(old.as_field().as_json(), paths))
        && RelatedObjects::before_change(context)
            .get_object(&CLUSTERS, cluster_name)
            .as_ref()
            .is_some_and(is_kubeadm_cluster);
    if !is_preexisting {
        let field = context.object.get("spec").as_object()?.get_path(paths.floating_ip_disabled.0)?;
        collector.report_field(ENDPOINT, &field).skip_ratcheting().emit_invalid(format_args!(
            "the floating IP is disabled and nothing else gives the API server of Cluster {} an address; enable {}, or set \
             {} or controlPlaneEndpoint",
            Quoted::from_text(cluster_name),
            paths.load_balancer,
            paths.fixed_ip
        ));
    }
    Ok(())
}

/// Follows the provider's `reconcileControlPlaneEndpoint`. A load balancer without `enabled` is enabled.
fn has_no_endpoint(infrastructure: Json, paths: &ClusterFieldPaths) -> bool {
    let (spec, (floating_ip_path, disabled_value)) = (infrastructure.get("spec"), paths.floating_ip_disabled);
    let load_balancer = spec.get_path(paths.load_balancer);
    spec.get_path(floating_ip_path) == Json::Bool(disabled_value)
        && (load_balancer.is_null() || load_balancer.get("enabled") == Json::Bool(false))
        && spec.get_path(paths.fixed_ip).is_zero()
        && spec.get_path("controlPlaneEndpoint.host").is_zero()
        && infrastructure.get_path("metadata.annotations").get(MANAGED_BY_ANNOTATION).is_null()
}
