//! The rule set `capi`: what Cluster API's own webhooks deny, and what they accept although it breaks a cluster.

use super::context::Context;
use super::conventions::{CLUSTERS, CONTROL_PLANE_GROUP, RULE_SET_NAME};
use super::dependencies::{
    CONFIG_TEMPLATES, CONTROL_PLANE_TEMPLATES, CONTROL_PLANES, DEPENDENCIES, MACHINE_DEPLOYMENTS,
    MACHINE_POOLS,
};
use super::extra_rules::validate_extra_rules;
use super::references::{self, validate_stored_references};
use super::{
    autoscaler, class_compatibility, class_in_use, cluster, cluster_class, cluster_configuration,
    cluster_name, control_plane, control_plane_template, control_plane_update, conversion, coredns, defaults,
    duration, health_check, health_check_selector, image_version, kubeadm_config, metadata, naming, networks,
    node_labels, removed_flags, required_spec, resource_set, rollout, selector, taints, template_edit,
    topology, version, worker_skew, workers,
};
use crate::engine::{FieldResult, FindingCollector};
use crate::filter::{Filter, Watched};
use crate::rules::{Conversion, KindValidator, Origin, ResourceDependency, RuleContext, RuleSet, ValidateFn};

/// Declares the row of a kind in `check` and `audit`. `$validate` has the rules of Cluster API's own webhook.
macro_rules! offline_row {
    ($group:expr, $name:literal, $resource:literal, $conversion:ident, $validate:path) => {
        build_row($group, ($name, $resource), &conversion::$conversion, |context, collector| {
            run_offline_rules(context, $validate, collector)
        })
    };
}

// The fields that the rules read in admission. Controllers and autoscalers write other fields, such as `replicas`, and
// must not wait for the webhook.
const CLUSTER_FIELDS: &[Watched] = &[
    Watched::Exact("spec.clusterNetwork"),
    Watched::Exact("spec.controlPlaneRef"),
    Watched::Exact("spec.infrastructureRef"),
    Watched::Exact("spec.topology"),
];
const WORKER_FIELDS: &[Watched] = &[
    Watched::Exact("spec.clusterName"),
    Watched::Exact("spec.template.spec"),
    Watched::Annotation(defaults::AUTOSCALER_SIZE_ANNOTATIONS[0]),
    Watched::Annotation(defaults::AUTOSCALER_SIZE_ANNOTATIONS[1]),
];
const CONTROL_PLANE_FIELDS: &[Watched] =
    &[Watched::Exact("spec.version"), Watched::Exact("spec.kubeadmConfigSpec")];
const TEMPLATE_FIELDS: &[Watched] = &[Watched::Exact("spec.template.spec")];

const CORE_GROUP: &str = CLUSTERS.group;

pub static RULE_SET: RuleSet = RuleSet {
    name: RULE_SET_NAME,
    title: "Cluster API",
    fails_closed: false,
    rules: &[
        version::RULES,
        metadata::RULES,
        required_spec::RULES,
        rollout::RULES,
        health_check::RULES,
        taints::RULES,
        naming::RULES,
        selector::RULES,
        cluster_name::RULES,
        duration::RULES,
        kubeadm_config::RULES,
        cluster_configuration::RULES,
        control_plane::RULES,
        control_plane_update::RULES,
        coredns::RULES,
        control_plane_template::RULES,
        workers::RULES,
        resource_set::RULES,
        cluster::RULES,
        topology::RULES,
        cluster_class::RULES,
        class_compatibility::RULES,
        class_in_use::RULES,
        worker_skew::RULES,
        image_version::RULES,
        template_edit::RULES,
        autoscaler::RULES,
        networks::RULES,
        health_check_selector::RULES,
        removed_flags::RULES,
        node_labels::RULES,
        references::RULES,
    ],
    kinds: &[
        offline_row!(CORE_GROUP, "Cluster", "clusters", CLUSTER_CONVERSION, cluster::validate_cluster),
        offline_row!(
            CORE_GROUP,
            "ClusterClass",
            "clusterclasses",
            CLUSTER_CLASS_CONVERSION,
            cluster_class::validate_cluster_class
        ),
        offline_row!(
            CORE_GROUP,
            "MachineDeployment",
            "machinedeployments",
            MACHINE_DEPLOYMENT_CONVERSION,
            workers::validate_machine_deployment
        ),
        offline_row!(
            CORE_GROUP,
            "MachinePool",
            "machinepools",
            MACHINE_POOL_CONVERSION,
            workers::validate_machine_pool
        ),
        offline_row!(
            CORE_GROUP,
            "MachineHealthCheck",
            "machinehealthchecks",
            MACHINE_HEALTH_CHECK_CONVERSION,
            health_check::validate_machine_health_check
        ),
        offline_row!(
            CONTROL_PLANE_GROUP,
            "KubeadmControlPlane",
            "kubeadmcontrolplanes",
            KUBEADM_CONTROL_PLANE_CONVERSION,
            control_plane::validate_control_plane
        ),
        offline_row!(
            CONTROL_PLANE_GROUP,
            "KubeadmControlPlaneTemplate",
            "kubeadmcontrolplanetemplates",
            KUBEADM_CONTROL_PLANE_TEMPLATE_CONVERSION,
            control_plane_template::validate_control_plane_template
        ),
        offline_row!(
            "bootstrap.cluster.x-k8s.io",
            "KubeadmConfigTemplate",
            "kubeadmconfigtemplates",
            KUBEADM_CONFIG_TEMPLATE_CONVERSION,
            kubeadm_config::validate_config_template
        ),
        offline_row!(
            "addons.cluster.x-k8s.io",
            "ClusterResourceSet",
            "clusterresourcesets",
            CLUSTER_RESOURCE_SET_CONVERSION,
            resource_set::validate_resource_set
        ),
        KindValidator {
            classify_workload: Some(networks::classify_cluster_blocks),
            ..build_admission_row(&CLUSTERS, CLUSTER_FIELDS, &conversion::CLUSTER_CONVERSION)
        },
        build_admission_row(&MACHINE_DEPLOYMENTS, WORKER_FIELDS, &conversion::MACHINE_DEPLOYMENT_CONVERSION),
        build_admission_row(&MACHINE_POOLS, WORKER_FIELDS, &conversion::MACHINE_POOL_CONVERSION),
        build_admission_row(
            &CONTROL_PLANES,
            CONTROL_PLANE_FIELDS,
            &conversion::KUBEADM_CONTROL_PLANE_CONVERSION,
        ),
        build_admission_row(
            &CONTROL_PLANE_TEMPLATES,
            TEMPLATE_FIELDS,
            &conversion::KUBEADM_CONTROL_PLANE_TEMPLATE_CONVERSION,
        ),
        build_admission_row(
            &CONFIG_TEMPLATES,
            TEMPLATE_FIELDS,
            &conversion::KUBEADM_CONFIG_TEMPLATE_CONVERSION,
        ),
    ],
    dependencies: DEPENDENCIES,
    settings: &[],
};

/// Returns a row whose rules read v1beta2 objects with Cluster API's defaults. It does not run in admission, where
/// Cluster API's own webhooks stay registered.
const fn build_row(
    group: &'static str,
    name_and_resource: (&'static str, &'static str),
    conversion: &'static Conversion,
    validate: ValidateFn,
) -> KindValidator {
    KindValidator {
        origins: &[Origin::Manifest, Origin::Audit],
        conversion: Some(conversion),
        normalizes_objects: true,
        upstream_defaults: Some(defaults::apply_defaults),
        predict_reencoding: defaults::predict_reencoding,
        // Shell commands and file contents contain `${...}` that no tool substitutes.
        reports_unread_placeholders: false,
        ..KindValidator::new(
            (group, CLUSTERS.versions),
            name_and_resource,
            Filter::new("cluster-api"),
            validate,
        )
    }
}

/// Returns the row of `kind` in admission, which runs only rules that Cluster API's own webhook lacks.
const fn build_admission_row(
    kind: &ResourceDependency,
    fields: &'static [Watched],
    conversion: &'static Conversion,
) -> KindValidator {
    let validate: ValidateFn = |rule_context, collector| {
        // The schema reports a mistyped spec.
        if let Ok(Some(context)) = Context::new(rule_context) {
            validate_extra_rules(&context, collector);
        }
        Ok(())
    };
    KindValidator {
        origins: &[Origin::Admission],
        filter: Filter::new("cluster-api").projection(fields),
        always_fail_open: true,
        ..build_row(kind.group, (kind.name, kind.resource), conversion, validate)
    }
}

fn run_offline_rules(
    rule_context: &RuleContext,
    validate: fn(&Context, &mut FindingCollector),
    collector: &mut FindingCollector,
) -> FieldResult {
    if rule_context.origin == Origin::Audit {
        validate_stored_references(rule_context, collector);
    }
    match Context::new(rule_context)? {
        Some(context) => {
            validate(&context, collector);
            validate_extra_rules(&context, collector);
        }
        None => {
            required_spec::validate_spec_presence(rule_context, collector);
            duration::validate_durations(rule_context.submitted.object, collector);
        }
    }
    Ok(())
}
