//! The rule set for Cluster API Provider OpenStack.

mod addresses;
mod bastion;
mod cluster_update;
mod conversion;
mod endpoint;
mod examples;
mod failure_domains;
mod field_paths;
mod immutable;
mod machine;
mod port_range;
mod security_groups;

use super::cluster_api::{
    INFRASTRUCTURE_GROUP, TEMPLATE_SPEC_PATH, build_machine_template_row, build_provider_row,
    classify_subnets, validate_subnet_overlap,
};
use super::crd_version::build_crd_dependency;
use super::settings::{MutableFields, SettingDefinition};
use super::{KindValidator, Origin, RuleContext, RuleSet, SPEC_FILTER, ValidateFn};
use crate::engine::{FieldResult, FindingCollector};
use field_paths::ClusterFieldPaths;
use machine::{MachineKind, MachineSpec};

const VERSIONS: (&str, &[&str]) = (INFRASTRUCTURE_GROUP, &["v1beta1", "v1beta2"]);
const IMMUTABLE_KINDS: &[&str] = &[
    "OpenStackCluster",
    "OpenStackClusterTemplate",
    "OpenStackMachine",
    "OpenStackMachineTemplate",
    "OpenStackServer",
];

pub static RULE_SET: RuleSet = RuleSet {
    name: "openstack",
    title: "OpenStack",
    fails_closed: true,
    rules: &[
        security_groups::RULES,
        port_range::RULES,
        addresses::RULES,
        failure_domains::RULES,
        bastion::RULES,
        machine::RULES,
        immutable::RULES,
        endpoint::RULES,
    ],
    kinds: &[
        KindValidator {
            provider_finalizer: Some("openstackcluster.infrastructure.cluster.x-k8s.io"),
            controller_set_fields: &[
                "spec.controlPlaneEndpoint.host",
                "spec.controlPlaneEndpoint.port",
                "spec.apiServerFixedIP",
                "spec.apiServerPort",
                "spec.apiServer.fixedIP",
                "spec.apiServer.port",
            ],
            conversion: Some(&conversion::CLUSTER_CONVERSION),
            classify_workload: Some(classify_subnets),
            ..KindValidator::new(
                VERSIONS,
                ("OpenStackCluster", "openstackclusters"),
                SPEC_FILTER,
                validate_cluster,
            )
        },
        KindValidator {
            conversion: Some(&conversion::CLUSTER_TEMPLATE_CONVERSION),
            ..KindValidator::new(
                VERSIONS,
                ("OpenStackClusterTemplate", "openstackclustertemplates"),
                SPEC_FILTER,
                validate_cluster_template,
            )
        },
        KindValidator {
            provider_finalizer: Some("openstackmachine.infrastructure.cluster.x-k8s.io"),
            always_fail_open: true,
            controller_set_fields: &["spec.providerID"],
            conversion: Some(&conversion::MACHINE_CONVERSION),
            ..KindValidator::new(
                VERSIONS,
                ("OpenStackMachine", "openstackmachines"),
                SPEC_FILTER,
                |context, findings| validate_machine(context, MachineKind::Machine, findings),
            )
        },
        KindValidator {
            conversion: Some(&conversion::MACHINE_TEMPLATE_CONVERSION),
            ..KindValidator::new(
                VERSIONS,
                ("OpenStackMachineTemplate", "openstackmachinetemplates"),
                SPEC_FILTER,
                |context, findings| validate_machine(context, MachineKind::Template, findings),
            )
        },
        KindValidator {
            provider_finalizer: Some("openstackserver.infrastructure.cluster.x-k8s.io"),
            always_fail_open: true,
            ..KindValidator::new(
                (INFRASTRUCTURE_GROUP, &["v1alpha1"]),
                ("OpenStackServer", "openstackservers"),
                SPEC_FILTER,
                |context, findings| validate_machine(context, MachineKind::Server, findings),
            )
        },
        build_provider_row(VERSIONS, ("OpenStackCluster", "openstackclusters"), validate_cluster_relations),
        build_machine_template_row(VERSIONS, ("OpenStackMachineTemplate", "openstackmachinetemplates")),
    ],
    dependencies: &[build_crd_dependency(&[
        "openstackmachines.infrastructure.cluster.x-k8s.io",
        "openstackmachinetemplates.infrastructure.cluster.x-k8s.io",
    ])],
    settings: &[
        SettingDefinition {
            key: "mutableFields",
            parse: |node, settings| MutableFields::parse_patterns("OpenStackCluster", node, settings),
        },
        SettingDefinition {
            key: "mutableFieldsByKind",
            parse: |node, settings| MutableFields::parse_by_kind(IMMUTABLE_KINDS, node, settings),
        },
    ],
};

fn validate_cluster(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let (spec, paths) = (context.object.get("spec").as_object()?, ClusterFieldPaths::from_context(context));
    findings
        .with_subject(&spec)
        .run_check(|spec, findings| security_groups::validate_security_groups(spec, paths, findings))
        .run_check(|spec, findings| addresses::validate_allowed_cidrs(spec, paths, findings))
        .run_check(addresses::validate_managed_subnets)
        .run_check(failure_domains::validate_subnets);
    findings
        .with_subject(context)
        .run_check(bastion::validate_bastion_removal)
        .run_check(cluster_update::validate_cluster_update);
    if context.origin == Origin::Admission {
        findings.with_subject(context).run_lenient_check(validate_subnet_overlap);
    }
    Ok(())
}

/// Compares an OpenStackCluster with its Cluster in `check` and `audit`.
fn validate_cluster_relations(context: &RuleContext, collector: &mut FindingCollector) -> FieldResult {
    collector
        .with_subject(context)
        .run_lenient_check(validate_subnet_overlap)
        .run_lenient_check(endpoint::validate_endpoint);
    Ok(())
}

fn validate_cluster_template(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    findings.with_subject(context).run_check(|context, findings| {
        failure_domains::validate_subnets(
            &context.object.get_path(TEMPLATE_SPEC_PATH)?.as_object()?,
            findings,
        )
    });
    immutable::validate_cluster_template_update(context, findings)
}

fn validate_machine(
    context: &RuleContext,
    kind: MachineKind,
    findings: &mut FindingCollector,
) -> FieldResult {
    let (spec_path, validate_update): (_, ValidateFn) = match kind {
        MachineKind::Machine => ("spec", immutable::validate_machine_update),
        MachineKind::Template => (TEMPLATE_SPEC_PATH, immutable::validate_machine_template_update),
        MachineKind::Server => ("spec", immutable::validate_server_update),
    };
    machine::validate_machine_spec(
        &MachineSpec {
            spec: context.object.get_path(spec_path)?.as_object()?,
            kind,
            version: context.gvk.version,
        },
        findings,
    );
    validate_update(context, findings)
}
