//! The CoreDNS upgrades for which Cluster API can migrate the Corefile.

use super::context::Context;
use super::examples::CONTROL_PLANE;
use super::version::{VersionCore, parse_core};
use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    COREDNS_MIGRATION = Rule::deny("capi/coredns-migration", "spec.kubeadmConfigSpec.clusterConfiguration.dns.imageTag", "Cluster API cannot migrate CoreDNS between these versions.")
        .with_details(
            "The version decreases, or the Corefile migration library does not list one of the two. Versions above 1.14.7 \
             count as listed. The annotation `controlplane.cluster.x-k8s.io/skip-coredns` disables the rule.",
        )
        .with_example(
            CONTROL_PLANE,
            "  kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.11.3}}}",
            "  kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.12.4}}}",
        )
        .with_old_example("  kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.12.1}}}");
}

const SKIP_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/skip-coredns";
const DNS_TAG: &str = "kubeadmConfigSpec.clusterConfiguration.dns.imageTag";

/// Returns whether `github.com/coredns/corefile-migration` lists `version`, or may list it in a later release.
fn is_listed(version: VersionCore) -> bool {
    version > [1, 14, 7]
        || matches!(
            version,
            [1, 1, 3..=4]
                | [1, 2, 0..=6]
                | [1, 3 | 7 | 10, 0..=1]
                | [1, 4, 0]
                | [1, 5 | 13, 0..=2]
                | [1, 6, 0..=7 | 9]
                | [1, 8, 0 | 3..=7]
                | [1, 9 | 12, 0..=4]
                | [1, 11, 0..=1 | 3..=4]
                | [1, 14, 0..=4 | 6..=7]
        )
}

pub fn validate_coredns_migration(
    old_spec: &ObjectView,
    context: &Context,
    collector: &mut FindingCollector,
) -> FieldResult {
    let (old_field, new_field) = (old_spec.get_path(DNS_TAG)?, context.spec.get_path(DNS_TAG)?);
    let parse_tag = |field: &Field| field.as_str_or_empty().map(parse_core);
    let (Some(old), Some(new)) = (parse_tag(&old_field)?, parse_tag(&new_field)?) else { return Ok(()) };
    if old == new || context.object.get_annotation(SKIP_ANNOTATION)?.is_present() {
        return Ok(());
    }
    let reason = if new < old {
        "it does not downgrade CoreDNS; keep the old version"
    } else if !is_listed(old) {
        "its migration library does not list the old version; keep that version"
    } else if !is_listed(new) {
        "its migration library does not list the new version; choose another patch version"
    } else {
        return Ok(());
    };
    collector.report_field(COREDNS_MIGRATION, &new_field).skip_ratcheting().emit_forbidden(format_args!(
        "Cluster API cannot migrate from {} to {}, since {reason}, or set the annotation {SKIP_ANNOTATION} and manage \
         CoreDNS yourself",
        old_field.to_quoted(),
        new_field.to_quoted()
    ));
    Ok(())
}
