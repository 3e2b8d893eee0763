//! The immutability policy of each OpenStack kind: its mutable fields, and how its spec is normalized for comparison.

use super::machine::EXAMPLE_TEMPLATE;
use crate::engine::{
    FieldChange, FieldResult, FindingCollector, ImmutabilityPolicy, Json, Normalization, Rule, rules,
};
use crate::rules::cluster_api::{TEMPLATE_REMEDIATION, TEMPLATE_SPEC_PATH, is_topology_dry_run};
use crate::rules::{RuleContext, crd_version};

rules! {
    IMMUTABLE = Rule::deny("openstack/immutable", "each changed field", "An update changes a field that cannot change after the object is created.")
        .with_details(
            "Do not retry a denied update with `kubectl apply --force`, which deletes the object and creates it \
             again.\n\
             \n\
             All fields of the spec are immutable, including unknown fields. The exceptions are the fields listed in \
             the [configuration](configuration.md), and the following:\n\
             \n\
             | kind | mutable fields |\n\
             |---|---|\n\
             | OpenStackMachine | `identityRef`; `providerID` (in v1beta1 only while it is unset); in v1beta2 `ports[].allowedAddressPairs` |\n\
             | OpenStackMachineTemplate | `spec.template.metadata`; in v1beta2 `ports[].allowedAddressPairs`; all fields in a topology dry run |\n\
             | OpenStackServer | all fields in a topology dry run |\n\
             | OpenStackClusterTemplate | `spec.template.metadata` |\n\
             \n\
             If the CRD is known to serve v1beta2, the v1beta2 exceptions also apply to a v1beta1 machine or \
             template. An OpenStackCluster allows these changes:\n\
             \n\
             - any change to `identityRef`, `bastion`, `controlPlaneAvailabilityZones`, `controlPlaneOmitAvailabilityZone`, \
             `managedSubnets[].dnsNameservers`, the load balancer's `allowedCIDRs` and `monitor`, the security group \
             rules, `allowAllInClusterTraffic`, and `primarySubnet`;\n\
             - adding `managedSecurityGroups`, but not removing it;\n\
             - any change to `controlPlaneEndpoint` while it has no host;\n\
             - setting the API server's fixed IP and port, once each, if the floating IP is disabled;\n\
             - setting the floating IP to the load balancer's address in the status;\n\
             - changing `network` to the network ID in the status;\n\
             - changing an entry of `subnets`, or the `subnet` of an entry of `failureDomainSubnets`, from a filter to \
             the ID that the status reports for the subnet name in that filter.\n\
             \n\
             Specs are [compared semantically](reviews.md#immutable-fields).",
        )
        .with_old_example("      flavor: m1.small")
        .with_example(EXAMPLE_TEMPLATE, "      flavor: m1.large", "      flavor: m1.small\n      trunk: false");
}

/// Shared by all kinds and versions, which is possible because their field names do not collide.
const NORMALIZATION: Normalization = Normalization {
    unordered_lists: &["tags", "tagsAny", "notTags", "notTagsAny", "additionalPorts"],
    schema_defaults: &[
        ("apiServerLoadBalancer", "enabled", Json::Bool(true)),
        ("managedLoadBalancer", "enabled", Json::Bool(true)),
        ("bastion", "enabled", Json::Bool(true)),
        ("identityRef", "type", Json::Str("Secret")),
        ("availabilityZone", "from", Json::Str("Name")),
    ],
    true_when_absent: &[
        "enableExternalNetwork",
        "apiServer.enableFloatingIP",
        "managedNetwork.enablePortSecurity",
    ],
    // An explicit `false` on a port overrides the setting of the machine or network, so it differs from unset.
    explicit_false: &["ports[]"],
    presence_significant: &[],
};

const CLUSTER_POLICY: ImmutabilityPolicy = ImmutabilityPolicy {
    rule: IMMUTABLE,
    display_name: "cluster",
    remediation: "create a new cluster",
    mutable_fields: &[],
    normalization: NORMALIZATION,
};
const MACHINE_POLICY: ImmutabilityPolicy = ImmutabilityPolicy {
    display_name: "machine",
    remediation: "replace the machine by pointing its MachineDeployment or control plane at a new template",
    mutable_fields: &[&["identityRef"]],
    ..CLUSTER_POLICY
};
const SERVER_POLICY: ImmutabilityPolicy =
    ImmutabilityPolicy { display_name: "server", remediation: "create a new server", ..CLUSTER_POLICY };
const MACHINE_TEMPLATE_POLICY: ImmutabilityPolicy =
    ImmutabilityPolicy { display_name: "template", remediation: TEMPLATE_REMEDIATION, ..CLUSTER_POLICY };
const CLUSTER_TEMPLATE_POLICY: ImmutabilityPolicy = ImmutabilityPolicy {
    normalization: Normalization { presence_significant: &["managedSecurityGroups"], ..NORMALIZATION },
    ..MACHINE_TEMPLATE_POLICY
};

/// The OpenStackCluster fields that are mutable in every API version.
pub const MUTABLE_CLUSTER_FIELDS: &[&str] = &[
    "identityRef",
    "bastion",
    "controlPlaneAvailabilityZones",
    "controlPlaneOmitAvailabilityZone",
    "managedSubnets[].dnsNameservers",
    "primarySubnet",
    "managedSecurityGroups.allowAllInClusterTraffic",
    "managedSecurityGroups.controlPlaneNodesSecurityGroupRules",
    "managedSecurityGroups.workerNodesSecurityGroupRules",
];

pub const fn build_cluster_policy(mutable_fields: &'static [&'static [&'static str]]) -> ImmutabilityPolicy {
    ImmutabilityPolicy { mutable_fields, ..CLUSTER_POLICY }
}

pub fn validate_machine_update(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let handle_change = |change: &FieldChange, _: &mut FindingCollector| {
        Ok(change.matches_pattern("providerID")
            && (change.old.to_semantic()?.is_unset() || is_v1beta2_served(context))
            || is_mutable_address_pairs_change(change, context))
    };
    context.validate_immutable_fields("spec", &MACHINE_POLICY, &handle_change, findings)
}

pub fn validate_machine_template_update(
    context: &RuleContext,
    findings: &mut FindingCollector,
) -> FieldResult {
    let handle_change = |change: &FieldChange, _: &mut FindingCollector| {
        Ok(is_topology_dry_run(context)? || is_mutable_address_pairs_change(change, context))
    };
    context.validate_immutable_fields(TEMPLATE_SPEC_PATH, &MACHINE_TEMPLATE_POLICY, &handle_change, findings)
}

pub fn validate_server_update(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    context.validate_immutable_fields("spec", &SERVER_POLICY, &|_, _| is_topology_dry_run(context), findings)
}

pub fn validate_cluster_template_update(
    context: &RuleContext,
    findings: &mut FindingCollector,
) -> FieldResult {
    context.validate_immutable_fields(
        TEMPLATE_SPEC_PATH,
        &CLUSTER_TEMPLATE_POLICY,
        &|_, _| Ok(false),
        findings,
    )
}

fn is_mutable_address_pairs_change(change: &FieldChange, context: &RuleContext) -> bool {
    change.matches_pattern("ports[].allowedAddressPairs") && is_v1beta2_served(context)
}

/// Returns whether the provider serves v1beta2. Such a release converts both objects to v1beta2 before comparing them.
fn is_v1beta2_served(context: &RuleContext) -> bool {
    context.gvk.version == "v1beta2" || crd_version::get_served_version(context, "v1beta2").is_some()
}
