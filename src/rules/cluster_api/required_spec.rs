//! An object without `spec`, to which no other rule applies.

use crate::engine::{FindingCollector, Gvk, Rule, rules};
use crate::rules::{Origin, RuleContext};

rules! {
    SPEC_MISSING = Rule::deny("capi/spec-missing", "spec", "A manifest has no `spec`.")
        .with_details("A template needs none. A v1beta1 Cluster gets a warning, since Cluster API 1.10 accepts it.")
        .with_example(
            "apiVersion: cluster.x-k8s.io/v1beta2\nkind: MachineHealthCheck\nmetadata: {name: workers}",
            "",
            "spec: {clusterName: edge, selector: {matchLabels: {pool: workers}}}",
        );
}

pub fn validate_spec_presence(context: &RuleContext, collector: &mut FindingCollector) {
    let Gvk { version, kind, .. } = Gvk::from_object(context.submitted.object);
    if context.origin == Origin::Manifest
        && context.submitted.object.get("spec").is_null()
        && !kind.ends_with("Template")
    {
        collector
            .report_field(SPEC_MISSING, &context.object.get("spec"))
            .warn_if(kind == "Cluster" && version == "v1beta1")
            .emit_required(format_args!("a {kind} needs a spec; add it"));
    }
}
