//! MachineDeployment and MachinePool.

use super::cluster_name::{validate_cluster_name_copy, validate_cluster_name_update};
use super::compare::is_defined;
use super::context::Context;
use super::defaults::AUTOSCALER_SIZE_ANNOTATIONS;
use super::examples::DEPLOYMENT_WITHOUT_METADATA;
use super::metadata::{validate_name, validate_template_metadata};
use super::naming::{MACHINE_SET_NAME, validate_machine_naming};
use super::rollout::{validate_int_or_percent, validate_rollout_limits, validate_rollout_progress};
use super::selector::{validate_selector_match, validate_selector_syntax};
use super::taints::{TaintTarget, validate_pool_taints, validate_taints};
use super::version::{VERSION_FORMAT, validate_version_format};
use crate::engine::{FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    BOOTSTRAP = Rule::deny("capi/bootstrap", "spec.template.spec.bootstrap", "A MachineDeployment or MachinePool has neither `configRef` nor `dataSecretName`.")
        .with_details("For a v1beta1 MachineDeployment the finding is a warning, since Cluster API 1.10 accepts it.")
        .with_example(
            "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: workers}
spec:
  clusterName: edge
  template:
    spec:
      clusterName: edge
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: workers}",
            "      bootstrap: {}",
            "      bootstrap: {dataSecretName: workers}",
        );
    AUTOSCALER_SIZE = Rule::deny("capi/autoscaler-size", "the autoscaler's min-size or max-size annotation", "`replicas` cannot be defaulted, since an autoscaler size is not an integer.")
        .with_details("Cluster API reads the sizes only if `replicas` is absent and both annotations are present.")
        .with_example(
            DEPLOYMENT_WITHOUT_METADATA,
            "metadata:
  name: workers
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: \"1\"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: ten",
            "metadata:
  name: workers
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: \"1\"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: \"10\"",
        );
    PREFLIGHT_ANNOTATION = Rule::deny("capi/preflight-annotation", "the annotation machineset.cluster.x-k8s.io/skip-preflight-checks", "The annotation names an unknown preflight check.")
        .with_example(
            DEPLOYMENT_WITHOUT_METADATA,
            "metadata: {name: workers, annotations: {machineset.cluster.x-k8s.io/skip-preflight-checks: all}}",
            "metadata: {name: workers, annotations: {machineset.cluster.x-k8s.io/skip-preflight-checks: All}}",
        );
}

pub const SKIP_PREFLIGHT_ANNOTATION: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
const PREFLIGHT_CHECKS: [&str; 5] =
    ["All", "ControlPlaneIsStable", "ControlPlaneVersionSkew", "KubeadmVersionSkew", "KubernetesVersionSkew"];

pub fn validate_machine_deployment(context: &Context, collector: &mut FindingCollector) {
    let may_be_release_1_10 = context.may_be_release_1_10;
    collector.with_subject(&context.object).run_check(validate_name).run_check(validate_preflight_annotation);
    validate_workers(context, collector);
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| validate_bootstrap(spec, may_be_release_1_10, collector))
        .run_check(|spec, collector| validate_selector_syntax(&spec.get("selector"), collector))
        .run_check(validate_selector_match)
        .run_check(|spec, collector| validate_rollout_limits(spec, false, collector))
        .run_check(|spec, collector| validate_rollout_progress(spec, may_be_release_1_10, collector))
        .run_check(|spec, collector| {
            validate_int_or_percent(&spec.get_path("remediation.maxInFlight")?, false, collector)
        })
        .run_check(|spec, collector| validate_machine_naming(spec, MACHINE_SET_NAME, collector))
        .run_check(|spec, collector| {
            validate_taints(
                &spec.get_path("template.spec.taints")?,
                TaintTarget::MachineDeployment,
                collector,
            )
        });
}

pub fn validate_machine_pool(context: &Context, collector: &mut FindingCollector) {
    validate_workers(context, collector);
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| validate_bootstrap(spec, false, collector))
        .run_check(|spec, collector| {
            validate_pool_taints(&spec.get_path("template.spec.taints")?, false, collector)
        });
}

/// Validates what both kinds have.
fn validate_workers(context: &Context, collector: &mut FindingCollector) {
    collector
        .with_subject(context)
        .run_check(validate_autoscaler_sizes)
        .run_check(validate_cluster_name_update);
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| {
            let copy = spec.get_path("template.spec.clusterName")?;
            validate_cluster_name_copy(spec, &copy, context.may_be_release_1_10, collector)
        })
        .run_check(validate_optional_version)
        .run_check(|spec, collector| {
            validate_template_metadata(&spec.get("template").as_object()?, collector)
        });
}

fn validate_optional_version(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let field = spec.get_path("template.spec.version")?;
    if field.is_non_empty_string()? {
        validate_version_format(VERSION_FORMAT, &field, collector)
    } else {
        Ok(())
    }
}

fn validate_bootstrap(spec: &ObjectView, is_warning: bool, collector: &mut FindingCollector) -> FieldResult {
    let field = spec.get_path("template.spec.bootstrap")?;
    let bootstrap = field.as_object()?;
    if !is_defined(bootstrap.get("configRef").as_json()) && !bootstrap.get("dataSecretName").is_present() {
        collector.report_field(BOOTSTRAP, &field).warn_if(is_warning).emit_required(
            "neither configRef nor dataSecretName is set; reference a bootstrap configuration, or name a Secret with \
             bootstrap data",
        );
    }
    Ok(())
}

/// `replicas` is absent after defaulting only if both annotations are present and one is not an int32.
fn validate_autoscaler_sizes(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    if context.spec.get("replicas").is_present() {
        return Ok(());
    }
    for key in AUTOSCALER_SIZE_ANNOTATIONS {
        let field = context.object.get_annotation(key)?;
        if field.as_str()?.is_some_and(|size| size.parse::<i32>().is_err()) {
            collector.report_field(AUTOSCALER_SIZE, &field).emit_invalid(format_args!(
                "{} is not a 32-bit integer, so spec.replicas cannot be defaulted; write a number such as \"3\"",
                field.to_quoted()
            ));
        }
    }
    Ok(())
}

fn validate_preflight_annotation(object: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let field = object.get_annotation(SKIP_PREFLIGHT_ANNOTATION)?;
    let names = field.as_str_or_empty()?;
    if !names.is_empty() {
        let unknown = names.split(',').map(str::trim).filter(|name| !PREFLIGHT_CHECKS.contains(name));
        collector.report_field(PREFLIGHT_ANNOTATION, &field).emit_invalid_items(unknown, |unknown| {
            format!("{unknown} is not a preflight check; use {}", PREFLIGHT_CHECKS.join(", "))
        });
    }
    Ok(())
}
