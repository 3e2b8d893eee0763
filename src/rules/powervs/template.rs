//! Validates that an update does not change the spec of an IBMPowerVSClusterTemplate.

use crate::engine::{FieldResult, FindingCollector, ImmutabilityPolicy, Json, Normalization, Rule, rules};
use crate::rules::RuleContext;
use crate::rules::cluster_api::TEMPLATE_REMEDIATION;

rules! {
    IMMUTABLE = Rule::deny("powervs/immutable", "each changed field", "An update changes the spec of an IBMPowerVSClusterTemplate.")
        .with_details(
            "The whole spec is immutable, including `spec.template.metadata`, except for the fields listed in the \
             [configuration](configuration.md). Specs are [compared semantically](reviews.md#immutable-fields).",
        )
        .with_old_example("spec: {template: {spec: {zone: dal10}}}")
        .with_example(
            "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: IBMPowerVSClusterTemplate\nmetadata: {name: dallas}",
            "spec: {template: {spec: {zone: dal12}}}",
            "spec: {template: {spec: {zone: dal10, loadBalancers: []}}}",
        );
}

const TOPOLOGY_POLICY: ImmutabilityPolicy = ImmutabilityPolicy {
    rule: IMMUTABLE,
    display_name: "template",
    remediation: TEMPLATE_REMEDIATION,
    mutable_fields: &[],
    normalization: Normalization { explicit_false: &["template"], ..Normalization::NONE },
};

const FLAT_POLICY: ImmutabilityPolicy = ImmutabilityPolicy {
    normalization: Normalization {
        schema_defaults: &[
            ("dhcpServer", "snat", Json::Bool(true)),
            ("dhcpServer", "dnsServer", Json::Str("1.1.1.1")),
            ("loadBalancers[]", "public", Json::Bool(true)),
            ("ignition", "version", Json::Str("2.3")),
        ],
        ..TOPOLOGY_POLICY.normalization
    },
    ..TOPOLOGY_POLICY
};

pub fn validate_template_update(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let has_topology = context.gvk.version != "v1beta2"
        && context.object.get_path("spec.template.spec.topology").is_ok_and(|field| field.is_present());
    context.validate_immutable_fields(
        "spec",
        if has_topology { &TOPOLOGY_POLICY } else { &FLAT_POLICY },
        &|_, _| Ok(false),
        findings,
    )
}
