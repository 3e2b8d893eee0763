//! The rule set for the PowerVS kinds of Cluster API Provider IBM Cloud.

mod defaults;
mod examples;
mod ignored_fields;
mod infrastructure;
mod listeners;
mod machine;
mod network;
mod schema_variant;
mod template;
mod workload;
mod zones;

use super::cluster_api::{INFRASTRUCTURE_GROUP, TEMPLATE_SPEC_PATH, build_machine_template_row};
use super::crd_version::build_crd_dependency;
use super::settings::{MutableFields, SettingDefinition};
use super::{KindValidator, RuleContext, RuleSet, SPEC_FILTER, SpecDefaults};
use crate::engine::{FieldResult, FindingCollector};
use crate::filter::{Filter, Watched};
use defaults::{CLUSTER_DEFAULTS, SERVICE_INSTANCE_DEFAULT};
use schema_variant::{CREATE_INFRA_ANNOTATION, ClusterView, SchemaVariant};

const VERSIONS: (&str, &[&str]) = (INFRASTRUCTURE_GROUP, &["v1beta2", "v1beta3"]);

pub static RULE_SET: RuleSet = RuleSet {
    name: "powervs",
    title: "IBM PowerVS",
    fails_closed: true,
    rules: &[
        network::RULES,
        infrastructure::RULES,
        listeners::RULES,
        ignored_fields::RULES,
        template::RULES,
        machine::RULES,
    ],
    kinds: &[
        KindValidator {
            defaults: SpecDefaults { spec_path: "spec", fields: CLUSTER_DEFAULTS },
            provider_finalizer: Some("ibmpowervscluster.infrastructure.cluster.x-k8s.io"),
            classify_workload: Some(workload::classify_network_regex),
            ..KindValidator::new(
                VERSIONS,
                ("IBMPowerVSCluster", "ibmpowervsclusters"),
                Filter::new("powervs").projection(&[
                    Watched::Exact("spec"),
                    Watched::Exact("metadata.name"),
                    Watched::Annotation(CREATE_INFRA_ANNOTATION),
                ]),
                validate_cluster,
            )
        },
        KindValidator {
            defaults: SpecDefaults { spec_path: TEMPLATE_SPEC_PATH, fields: CLUSTER_DEFAULTS },
            classify_workload: Some(workload::classify_network_regex),
            ..KindValidator::new(
                VERSIONS,
                ("IBMPowerVSClusterTemplate", "ibmpowervsclustertemplates"),
                SPEC_FILTER,
                template::validate_template_update,
            )
        },
        KindValidator {
            defaults: SpecDefaults { spec_path: "spec", fields: machine::DEFAULTS },
            provider_finalizer: Some("ibmpowervsmachine.infrastructure.cluster.x-k8s.io"),
            always_fail_open: true,
            classify_workload: Some(workload::classify_network_regex),
            ..KindValidator::new(
                VERSIONS,
                ("IBMPowerVSMachine", "ibmpowervsmachines"),
                SPEC_FILTER,
                machine::validate_machine,
            )
        },
        KindValidator {
            defaults: SpecDefaults { spec_path: TEMPLATE_SPEC_PATH, fields: machine::DEFAULTS },
            classify_workload: Some(workload::classify_network_regex),
            ..KindValidator::new(
                VERSIONS,
                ("IBMPowerVSMachineTemplate", "ibmpowervsmachinetemplates"),
                SPEC_FILTER,
                machine::validate_machine,
            )
        },
        KindValidator {
            defaults: SpecDefaults { spec_path: "spec", fields: &[SERVICE_INSTANCE_DEFAULT] },
            ..KindValidator::new(
                VERSIONS,
                ("IBMPowerVSImage", "ibmpowervsimages"),
                SPEC_FILTER,
                |_, _| Ok(()),
            )
        },
        build_machine_template_row(VERSIONS, ("IBMPowerVSMachineTemplate", "ibmpowervsmachinetemplates")),
    ],
    dependencies: &[build_crd_dependency(&[
        "ibmpowervsmachines.infrastructure.cluster.x-k8s.io",
        "ibmpowervsmachinetemplates.infrastructure.cluster.x-k8s.io",
    ])],
    settings: &[
        zones::ZONES_SETTING,
        SettingDefinition {
            key: "mutableFieldsByKind",
            parse: |node, settings| {
                MutableFields::parse_by_kind(&["IBMPowerVSClusterTemplate"], node, settings)
            },
        },
    ],
};

fn validate_cluster(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let cluster = ClusterView::new(context, context.object)?;
    if cluster.variant == SchemaVariant::Flat {
        findings
            .with_subject(&cluster)
            .run_check(network::validate_cluster_network)
            .run_check(network::validate_dhcp_server)
            .run_check(network::validate_create_infra_annotation);
    }
    findings
        .with_subject(&cluster)
        .run_check(infrastructure::validate_infrastructure)
        .run_check(listeners::validate_listener_selectors)
        .run_lenient_check(|cluster, findings| {
            ignored_fields::validate_location_change(cluster, "spec.zone", findings)
        })
        .run_lenient_check(|cluster, findings| {
            ignored_fields::validate_location_change(cluster, "spec.vpc.region", findings)
        })
        .run_lenient_check(ignored_fields::validate_load_balancer_groups);
    Ok(())
}
