//! KubeadmControlPlane, and what it shares with its template.

use super::cluster_configuration::{
    validate_certificate_validity, validate_dns_image_tag, validate_etcd_image_tag, validate_etcd_source,
    validate_health_timeout,
};
use super::compare::is_defined;
use super::context::Context;
use super::control_plane_update::validate_control_plane_update;
use super::examples::CONTROL_PLANE;
use super::kubeadm_config::validate_kubeadm_config;
use super::metadata::validate_template_metadata;
use super::naming::{CONTROL_PLANE_NAME, validate_machine_naming};
use super::taints::{TaintTarget, validate_taints};
use super::version::{VERSION_FORMAT, validate_version_format};
use crate::engine::{FieldResult, FindingCollector, Json, ObjectView, Rule, rules};

rules! {
    REPLICAS = Rule::deny("capi/replicas", "spec.replicas", "A control plane has no replicas, or an even number with stacked etcd.")
        .with_example(CONTROL_PLANE, "  replicas: 4", "  replicas: 3");
    MAX_SURGE = Rule::deny("capi/max-surge", "spec.rollout.strategy.rollingUpdate.maxSurge", "The `maxSurge` of a control plane is neither 0 nor 1, or is 0 with fewer than 3 replicas.")
        .with_details("Cluster API reads a string that is not a number, such as `25%`, as 0.")
        .with_example(
            CONTROL_PLANE,
            "  rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}}",
            "  rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}",
        );
    REFERENCE = Rule::deny("capi/reference", "spec.machineTemplate.spec.infrastructureRef", "The reference to the machine template lacks its API group, kind or name.")
        .with_example(
            "apiVersion: controlplane.cluster.x-k8s.io/v1beta2\nkind: KubeadmControlPlane\nmetadata: {name: edge}\nspec:\n  version: v1.34.1\n  machineTemplate:\n    spec:",
            "      infrastructureRef: {kind: DockerMachineTemplate, name: edge}",
            "      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: edge}",
        );
}

pub fn validate_control_plane(context: &Context, collector: &mut FindingCollector) {
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| validate_version_format(VERSION_FORMAT, &spec.get("version"), collector))
        .run_check(validate_replicas)
        .run_check(validate_infrastructure_reference);
    validate_control_plane_spec(&context.spec, context.may_be_release_1_10, collector);
    validate_control_plane_update(context, collector);
}

/// Validates the fields that a KubeadmControlPlane's `spec` shares with `spec.template.spec` of its template.
pub fn validate_control_plane_spec(
    spec: &ObjectView,
    may_be_release_1_10: bool,
    collector: &mut FindingCollector,
) {
    collector
        .with_subject(spec)
        .run_check(validate_max_surge)
        .run_check(validate_certificate_validity)
        .run_check(|spec, collector| validate_machine_naming(spec, CONTROL_PLANE_NAME, collector))
        .run_check(|spec, collector| {
            validate_template_metadata(&spec.get("machineTemplate").as_object()?, collector)
        })
        .run_check(|spec, collector| {
            validate_taints(
                &spec.get_path("machineTemplate.spec.taints")?,
                TaintTarget::ControlPlane,
                collector,
            )
        });
    let Some(config) = collector.ok_or_report(spec.get("kubeadmConfigSpec").as_object()) else { return };
    validate_kubeadm_config(&config, collector);
    collector
        .with_subject(&config)
        .run_check(validate_health_timeout)
        .run_check(|config, collector| validate_dns_image_tag(config, may_be_release_1_10, collector))
        .run_check(validate_etcd_image_tag)
        .run_check(validate_etcd_source);
}

fn validate_replicas(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let field = spec.get("replicas");
    let Some(replicas) = field.as_integer()? else { return Ok(()) };
    if replicas < 1 {
        collector
            .report_field(REPLICAS, &field)
            .emit_invalid(format_args!("{replicas} is below the minimum; set at least 1"));
    } else if replicas % 2 == 0
        && !is_defined(spec.get_path("kubeadmConfigSpec.clusterConfiguration.etcd.external")?.as_json())
    {
        collector.report_field(REPLICAS, &field).emit_invalid(format_args!(
            "{replicas} is even, but stacked etcd needs an odd number of members; set {} or {}",
            replicas - 1,
            replicas + 1
        ));
    }
    Ok(())
}

fn validate_max_surge(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let field = spec.get_path("rollout.strategy.rollingUpdate.maxSurge")?;
    let max_surge = match field.as_int_or_string()? {
        Json::Int(number) => number,
        Json::Str(text) => text.parse().unwrap_or(0),
        _ => return Ok(()),
    };
    let replicas_field = spec.get("replicas");
    if !matches!(max_surge, 0 | 1) {
        collector
            .report_field(MAX_SURGE, &field)
            .emit_invalid(format_args!("{} is not supported; set 0 or 1", field.to_quoted()));
    } else if max_surge == 0
        && let Some(replicas @ ..3) = replicas_field.as_integer()?
    {
        collector.report_field(MAX_SURGE, &field).with_bad_fields([&field, &replicas_field]).emit_invalid(format_args!(
            "{} allows no extra machine, which needs at least 3 replicas, but spec.replicas is {replicas}; set \
             maxSurge to 1, or add replicas",
            field.to_quoted()
        ));
    }
    Ok(())
}

fn validate_infrastructure_reference(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let field = spec.get_path("machineTemplate.spec.infrastructureRef")?;
    let reference = field.as_object()?;
    for (key, description) in [("apiGroup", "API group"), ("kind", "kind"), ("name", "name")] {
        if !reference.get(key).is_non_empty_string()? {
            collector.report_field(REFERENCE, &field).emit_required(format_args!(
                "the reference has no {description}; set the API group, kind and name of the machine template"
            ));
            break;
        }
    }
    Ok(())
}
