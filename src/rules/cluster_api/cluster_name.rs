//! `spec.clusterName` of a MachineDeployment, MachinePool or MachineHealthCheck.

use super::context::Context;
use super::examples::HEALTH_CHECK;
use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    CLUSTER_NAME = Rule::deny("capi/cluster-name", "spec.clusterName, or its copy in the template or selector", "`clusterName` changes, or differs from its copy.")
        .with_details(
            "The copy is `spec.template.spec.clusterName`, or the label `cluster.x-k8s.io/cluster-name` in the selector of \
             a MachineHealthCheck. A different name in a v1beta1 template gets a warning, since Cluster API 1.10 accepts it.",
        )
        .with_example(
            HEALTH_CHECK,
            "  selector: {matchLabels: {cluster.x-k8s.io/cluster-name: core}}",
            "  selector: {matchLabels: {cluster.x-k8s.io/cluster-name: edge}}",
        );
}

pub fn validate_cluster_name_update(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let Some(old_spec) = context.old_spec else { return Ok(()) };
    let (old, new) = (old_spec.get("clusterName"), context.spec.get("clusterName"));
    if old.as_json().as_str().is_some() && are_different(&old, &new)? {
        collector.report_field(CLUSTER_NAME, &new).skip_ratcheting().emit_forbidden(format_args!(
            "cannot change from {} to {}; restore it, and create an object with another name for that Cluster",
            old.to_quoted(),
            new.to_quoted()
        ));
    }
    Ok(())
}

/// Reports `copy` if it is set and differs from `clusterName` in `spec`.
pub fn validate_cluster_name_copy(
    spec: &ObjectView,
    copy: &Field,
    is_warning: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    let name = spec.get("clusterName");
    if copy.is_present() && are_different(&name, copy)? {
        collector
            .report_field(CLUSTER_NAME, copy)
            .with_bad_fields([&name, copy])
            .warn_if(is_warning)
            .emit_invalid(format_args!(
                "{} differs from spec.clusterName, which is {}; set both to the same Cluster",
                copy.to_quoted(),
                name.to_quoted()
            ));
    }
    Ok(())
}

fn are_different(left: &Field, right: &Field) -> FieldResult<bool> {
    Ok(left.as_json() != right.as_json() && left.as_str_or_empty()? != right.as_str_or_empty()?)
}
