//! The rule set for the VPC kinds of Cluster API Provider IBM Cloud.

mod cluster;
mod examples;
mod machine;
mod volumes;

use super::cluster_api::{INFRASTRUCTURE_GROUP, TEMPLATE_SPEC_PATH, build_machine_template_row};
use super::{KindValidator, RuleSet, SPEC_FILTER, SpecDefaults};

const VERSIONS: (&str, &[&str]) = (INFRASTRUCTURE_GROUP, &["v1beta2"]);

pub static RULE_SET: RuleSet = RuleSet {
    name: "vpc",
    title: "IBM Cloud VPC",
    fails_closed: true,
    rules: &[cluster::RULES, machine::RULES, volumes::RULES],
    kinds: &[
        KindValidator {
            defaults: SpecDefaults { spec_path: "spec", fields: cluster::DEFAULTS },
            provider_finalizer: Some("ibmvpccluster.infrastructure.cluster.x-k8s.io"),
            controller_set_fields: &["spec.controlPlaneEndpoint.host", "spec.controlPlaneEndpoint.port"],
            ..KindValidator::new(
                VERSIONS,
                ("IBMVPCCluster", "ibmvpcclusters"),
                SPEC_FILTER,
                cluster::validate_control_plane_endpoint,
            )
        },
        KindValidator {
            defaults: SpecDefaults { spec_path: "spec", fields: machine::DEFAULTS },
            provider_finalizer: Some("ibmvpcmachine.infrastructure.cluster.x-k8s.io"),
            always_fail_open: true,
            ..KindValidator::new(
                VERSIONS,
                ("IBMVPCMachine", "ibmvpcmachines"),
                SPEC_FILTER,
                |context, findings| {
                    machine::validate_machine_spec(&context.object.get("spec").as_object()?, findings)
                },
            )
        },
        KindValidator {
            defaults: SpecDefaults { spec_path: TEMPLATE_SPEC_PATH, fields: machine::DEFAULTS },
            ..KindValidator::new(
                VERSIONS,
                ("IBMVPCMachineTemplate", "ibmvpcmachinetemplates"),
                SPEC_FILTER,
                |context, findings| {
                    machine::validate_machine_spec(
                        &context.object.get_path(TEMPLATE_SPEC_PATH)?.as_object()?,
                        findings,
                    )
                },
            )
        },
        build_machine_template_row(VERSIONS, ("IBMVPCMachineTemplate", "ibmvpcmachinetemplates")),
    ],
    dependencies: &[],
    settings: &[],
};
