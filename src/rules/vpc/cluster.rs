//! Validates and defaults an IBMVPCCluster.

use crate::engine::{FieldResult, FindingCollector, Json, Rule, rules};
use crate::rules::{FieldDefault, RuleContext};

rules! {
    CONTROL_PLANE_ENDPOINT = Rule::deny("vpc/control-plane", "spec.controlPlaneLoadBalancer", "A cluster has neither a load balancer nor an endpoint for its API server.")
        .with_details(
            "Set `controlPlaneLoadBalancer`, `controlPlaneEndpoint.host` or an entry in `network.loadBalancers`.",
        )
        .with_example(
            "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: IBMVPCCluster\nmetadata: {name: edge}",
            "spec: {region: us-south}",
            "spec: {region: us-south, controlPlaneLoadBalancer: {name: edge}}",
        );
}

pub const DEFAULTS: &[FieldDefault] = &[
    FieldDefault::from_required_zero_value("region", |_| Json::Str("")),
    FieldDefault::from_required_zero_value("resourceGroup", |_| Json::Str("")),
    FieldDefault::from_required_zero_value("network.resourceGroup.id", |_| Json::Str("")),
    FieldDefault::from_required_zero_value("image.resourceGroup.id", |_| Json::Str("")),
];

pub fn validate_control_plane_endpoint(
    context: &RuleContext,
    findings: &mut FindingCollector,
) -> FieldResult {
    let spec = context.object.get("spec").as_object()?;
    let load_balancer = spec.get("controlPlaneLoadBalancer").as_object()?.as_field();
    let has_other_endpoint = spec.get_path("controlPlaneEndpoint.host")?.is_non_empty_string()?
        | spec.get_path("network.loadBalancers")?.has_items()?;
    if !load_balancer.is_present() && !has_other_endpoint {
        findings.report_field(CONTROL_PLANE_ENDPOINT, &load_balancer).emit_required(
            "the API server has no endpoint; set spec.controlPlaneLoadBalancer, spec.controlPlaneEndpoint.host or \
             spec.network.loadBalancers",
        );
    }
    Ok(())
}
