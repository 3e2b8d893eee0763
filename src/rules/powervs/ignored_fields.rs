//! Warns about cluster fields and changes that the provider accepts but its controller ignores.

use super::examples::EXAMPLE_FLAT_CLUSTER;
use super::schema_variant::ClusterView;
use crate::engine::{FieldResult, FindingCollector, Rule, rules};

rules! {
    LOCATION_CHANGED = Rule::warn("powervs/location", "spec.zone or spec.vpc.region", "An update changes the zone or the VPC's region.")
        .with_details("The controller does not move existing resources. It searches for them in the new location.")
        .with_old_example("spec: {zone: dal10}")
        .with_example(EXAMPLE_FLAT_CLUSTER, "spec: {zone: dal12}", "spec: {zone: dal10}");
    LOAD_BALANCER_GROUPS = Rule::warn("powervs/load-balancer-groups", "a load balancer's securityGroups", "A load balancer has security groups.")
        .with_details("The PowerVS controller ignores them, so they do not restrict access to the load balancer.")
        .with_example(EXAMPLE_FLAT_CLUSTER, "spec: {loadBalancers: [{name: api, securityGroups: [{name: office}]}]}", "spec: {loadBalancers: [{name: api}]}");
}

pub fn validate_location_change(
    cluster: &ClusterView,
    path: &'static str,
    findings: &mut FindingCollector,
) -> FieldResult {
    let Some(old) = cluster.context.old else { return Ok(()) };
    let (old_field, field) = (old.get_path(path)?, cluster.object.get_path(path)?);
    if old_field.is_non_empty_string()? && old_field.as_str_or_empty()? != field.as_str_or_empty()? {
        findings.report_field(LOCATION_CHANGED, &field).emit_forbidden(format_args!(
            "the controller does not move resources from {} to {}, and will no longer find them; restore the old \
             value, or create a new cluster",
            old_field.to_quoted(),
            field.to_quoted()
        ));
    }
    Ok(())
}

pub fn validate_load_balancer_groups(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    for load_balancer in cluster.get_load_balancers().iter_items()? {
        let groups = cluster.get_provision_spec(&load_balancer)?.get("securityGroups");
        if groups.has_items()? {
            findings.report_field(LOAD_BALANCER_GROUPS, &groups).emit_invalid(
                "the controller ignores securityGroups, so access to the load balancer is not restricted; remove \
                 the field, and attach the groups in IBM Cloud",
            );
        }
    }
    Ok(())
}
