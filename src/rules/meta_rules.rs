//! The findings that report which validation was skipped, and the reason.

use super::{Config, Gvk};
use crate::engine::{
    FieldPathRef, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, ValidationResult, rules,
};

const EXAMPLE_CLUSTER: &str =
    "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata: {name: edge}";

rules! {
    UNKNOWN_KIND = Rule::warn("review/unknown-kind", "kind", "The kind, or this version of it, has no rules.")
        .with_details("The object is allowed with a warning, so that a wrong webhook registration is visible and blocks no request.")
        .with_example(
            "kind: OpenStackCluster\nmetadata: {name: edge}",
            "apiVersion: infrastructure.cluster.x-k8s.io/v1alpha7",
            "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1",
        );
    MORE_FINDINGS = Rule::warn("review/more-findings", "no field", "A review has more findings than its response can list.")
        .with_details("A response lists up to 100 findings, denials first, and the API server forwards 4096 characters of warnings. This notice cannot be configured.");
    LOOKUP_FAILED = Rule::deny("review/not-looked-up", "the reference to the other object", "A delete could not be validated, since a lookup failed.")
        .with_details(
            "The message names the error. Retry the delete after fixing it. It is only a warning for a Namespace, if the \
             server runs without `--lookups`, or if the rule that needed the lookup is set to `warn`. See [deletion](deletion.md).",
        );
    UNRESOLVED_PLACEHOLDER = Rule::warn("check/unresolved", "the first such value", "A value in a manifest contains a placeholder.")
        .with_details("A placeholder is a `${VARIABLE}`, the `ENC[…]` of SOPS, or the `<path:…>` of the Argo CD Vault plugin. The rules that need such a value are skipped and the others run. An object gets one such warning.")
        .with_example(EXAMPLE_CLUSTER, "spec: {managedSubnets: [{cidr: \"${CIDR}\"}]}", "spec: {managedSubnets: [{cidr: 10.6.0.0/24}]}");
    NOT_COMPARED = Rule::warn("check/not-compared", "metadata.name", "The old version of an object cannot be determined.")
        .with_details(
            "The object is checked as a create in four cases: several old objects have its name and none has its path; the \
             only old object of that name still exists in its own file; a file that may contain the old object cannot be read \
             or rendered; or the API version of the old object cannot be converted.",
        )
        .with_example(
            "kind: IBMPowerVSCluster\nmetadata: {name: ledger}",
            "apiVersion: infrastructure.cluster.x-k8s.io/v1beta3",
            "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2",
        )
        .with_old_example("apiVersion: infrastructure.cluster.x-k8s.io/v1beta2");
    NEEDS_STATUS = Rule::warn("check/needs-status", "the changed field", "Whether a change is allowed depends on the object's status.")
        .with_details("The old manifest has no status. For a definite result, pass the output of `kubectl get -o yaml` to `--old`.")
        .with_example(EXAMPLE_CLUSTER, "spec: {network: {id: 7c9e6679-7425-40de-944b-e07fc1f90ae7}}", "spec: {network: {filter: {name: lan}}}")
        .with_old_example("spec: {network: {filter: {name: lan}}}");
}

/// Returns a result with one finding of `rule` at `path`, or an empty result if `rule` is off.
pub fn report_skipped(
    config: &Config,
    rule: &'static Rule,
    path: &FieldPathRef,
    message: impl std::fmt::Display,
) -> ValidationResult {
    let mut collector = FindingCollector::new(&config.policy, 1);
    collector.report_path(rule, path).emit_not_supported(message);
    collector.into_result()
}

pub fn report_unknown_kind(config: &Config, gvk: Gvk<'_>) -> ValidationResult {
    let gvk = gvk.to_string();
    let message =
        format!("clustergate has no rules for {}, so the object was not validated", Quoted::from_text(&gvk));
    report_skipped(config, UNKNOWN_KIND, &FieldPathRef::ROOT.join_key("kind"), message)
}

/// Reports annotations and labels that are not strings, which the API server rejects before it calls a webhook.
pub fn validate_string_maps(object: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    for path in ["metadata.annotations", "metadata.labels"] {
        for (_, field) in object.get_path(path)?.as_object()?.iter() {
            collector.ok_or_report(field.as_raw_str());
        }
    }
    Ok(())
}

/// Reports one finding for all placeholders of `object`: at the first that a rule read, or else at the first in `object`.
pub fn report_placeholders(object: Json<'_>, collector: &mut FindingCollector) {
    let (mut count, mut first_path) = (0, collector.get_first_unresolved().cloned());
    FieldPathRef::ROOT.visit_values(object, &mut |path, value| {
        if value.is_placeholder() {
            count += 1;
            first_path.get_or_insert_with(|| path.into());
        }
    });
    let Some(first_path) = first_path else { return };
    let value = first_path.resolve_value(object);
    let message = match count {
        _ if !value.is_placeholder() => "the old manifest has a placeholder in this field".into(),
        1 => format!("{} contains a placeholder", Quoted(value)),
        _ => format!("{} contains a placeholder, as do {} other values", Quoted(value), count - 1),
    };
    first_path.with_path_ref(|path| {
        collector.report_path(UNRESOLVED_PLACEHOLDER, path).emit_invalid(format_args!(
            "{message}; placeholders are not validated, so run the check again after substituting them"
        ));
    });
}
