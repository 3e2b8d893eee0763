//! ClusterResourceSet.

use super::compare::{Difference, find_difference};
use super::context::Context;
use super::selector::validate_required_selector;
use crate::engine::{FieldResult, FindingCollector, Rule, rules};

rules! {
    RESOURCE_SET_IMMUTABLE = Rule::deny("capi/resource-set-immutable", "spec.strategy or spec.clusterSelector", "An update changes the strategy or the selector of a ClusterResourceSet.")
        .with_details("An absent strategy is `ApplyOnce`. The order of expressions and of their values is significant.")
        .with_example(
            "\
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata: {name: cni}
spec:
  clusterSelector: {matchLabels: {cni: calico}}",
            "  resources: [{kind: ConfigMap, name: calico}]\n  strategy: Reconcile",
            "  resources: [{kind: ConfigMap, name: calico}]\n  strategy: ApplyOnce",
        )
        .with_old_example("  resources: [{kind: ConfigMap, name: calico}]");
}

pub fn validate_resource_set(context: &Context, collector: &mut FindingCollector) {
    collector
        .with_subject(context)
        .run_check(|context, collector| {
            validate_required_selector(&context.spec.get("clusterSelector"), collector)
        })
        .run_check(validate_resource_set_update);
}

fn validate_resource_set_update(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let Some(old_spec) = context.old_spec else { return Ok(()) };
    for key in ["strategy", "clusterSelector"] {
        if let Some(Difference { old, new }) = find_difference(old_spec.get(key), context.spec.get(key))? {
            collector.report_field(RESOURCE_SET_IMMUTABLE, &new).skip_ratcheting().emit_forbidden(format_args!(
                "cannot change from {} to {}; restore it, or create a ClusterResourceSet with another name",
                old.to_quoted(),
                new.to_quoted()
            ));
        }
    }
    Ok(())
}
