//! The changes that Cluster API denies in an existing KubeadmControlPlane.

use super::compare::{find_difference, is_defined};
use super::context::Context;
use super::coredns::validate_coredns_migration;
use super::examples::CONTROL_PLANE;
use super::version::VersionUpdate;
use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    CONTROL_PLANE_IMMUTABLE = Rule::deny("capi/control-plane-immutable", "that field of spec.kubeadmConfigSpec", "An update changes a part of the kubeadm configuration that cannot change.")
        .with_details(
            "These are `controlPlaneEndpoint`, `certificatesDir` and `caCertificateValidityPeriodDays` of \
             `clusterConfiguration`. Nor can `clusterConfiguration`, `initConfiguration`, `joinConfiguration` or \
             `kubeadmConfigSpec` be removed or emptied as a whole.",
        )
        .with_example(
            CONTROL_PLANE,
            "  kubeadmConfigSpec: {clusterConfiguration: {certificatesDir: /srv/pki}}",
            "  kubeadmConfigSpec: {clusterConfiguration: {certificatesDir: /etc/pki, imageRepository: registry.example.com}}",
        )
        .with_old_example("  kubeadmConfigSpec: {clusterConfiguration: {certificatesDir: /etc/pki}}");
    ETCD_MODE = Rule::deny("capi/etcd-mode", "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external", "An update switches between local and external etcd.")
        .with_details("Adding it to a v1beta1 object without `etcd.local` gets a warning, since Cluster API 1.10 accepts that.")
        .with_example(
            CONTROL_PLANE,
            "  kubeadmConfigSpec:
    clusterConfiguration:
      etcd:
        external: {endpoints: ['https://etcd.example.com:2379'], caFile: ca.crt, certFile: tls.crt, keyFile: tls.key}",
            "  kubeadmConfigSpec: {clusterConfiguration: {etcd: {local: {dataDir: /srv/etcd}}}}",
        )
        .with_old_example("  kubeadmConfigSpec: {clusterConfiguration: {etcd: {local: {dataDir: /var/lib/etcd}}}}");
}

const IMMUTABLE_KEYS: [&str; 3] =
    ["controlPlaneEndpoint", "certificatesDir", "caCertificateValidityPeriodDays"];

pub fn validate_control_plane_update(context: &Context, collector: &mut FindingCollector) {
    let Some(old_spec) = &context.old_spec else { return };
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| {
            if let Some(update) = VersionUpdate::parse(old_spec.get("version"), spec.get("version"))? {
                update.validate_skip(false, collector);
            }
            Ok(())
        })
        .run_check(|spec, collector| validate_immutable_fields(old_spec, spec, collector))
        .run_check(|spec, collector| {
            validate_etcd_mode(old_spec, spec, context.may_be_release_1_10, collector)
        })
        .run_check(|_, collector| validate_coredns_migration(old_spec, context, collector));
}

fn validate_immutable_fields(
    old_spec: &ObjectView,
    spec: &ObjectView,
    collector: &mut FindingCollector,
) -> FieldResult {
    let (old, new) = (old_spec.get("kubeadmConfigSpec"), spec.get("kubeadmConfigSpec"));
    if !validate_not_emptied(&old, &new, collector) {
        return Ok(());
    }
    let (old, new) = (old.as_object()?, new.as_object()?);
    for key in ["initConfiguration", "joinConfiguration"] {
        validate_not_emptied(&old.get(key), &new.get(key), collector);
    }
    let (old, new) = (old.get("clusterConfiguration"), new.get("clusterConfiguration"));
    if !validate_not_emptied(&old, &new, collector) {
        return Ok(());
    }
    for key in IMMUTABLE_KEYS {
        if let Some(difference) = find_difference(old.as_object()?.get(key), new.as_object()?.get(key))? {
            collector
                .report_field(CONTROL_PLANE_IMMUTABLE, &difference.new)
                .skip_ratcheting()
                .emit_forbidden(format_args!(
                    "cannot change from {} to {} in an existing control plane; restore the old value",
                    difference.old.to_quoted(),
                    difference.new.to_quoted()
                ));
        }
    }
    Ok(())
}

/// Returns whether the update is valid.
fn validate_not_emptied(old: &Field, new: &Field, collector: &mut FindingCollector) -> bool {
    let is_emptied = is_defined(old.as_json()) && !is_defined(new.as_json());
    if is_emptied {
        collector.report_field(CONTROL_PLANE_IMMUTABLE, new).skip_ratcheting().emit_forbidden(
            "cannot be removed or emptied as a whole in an existing control plane; keep at least one field in it",
        );
    }
    !is_emptied
}

fn validate_etcd_mode(
    old_spec: &ObjectView,
    spec: &ObjectView,
    may_be_release_1_10: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    let old_etcd = old_spec.get_path("kubeadmConfigSpec.clusterConfiguration.etcd")?.as_object()?;
    let external = spec.get_path("kubeadmConfigSpec.clusterConfiguration.etcd.external")?;
    let is_external = is_defined(external.as_json());
    if is_external != is_defined(old_etcd.get("external").as_json()) {
        let is_warning = may_be_release_1_10 && is_external && !is_defined(old_etcd.get("local").as_json());
        let (old_mode, new_mode) = if is_external { ("local", "external") } else { ("external", "local") };
        collector.report_field(ETCD_MODE, &external).skip_ratcheting().warn_if(is_warning).emit_forbidden(format_args!(
            "an existing control plane cannot switch from {old_mode} to {new_mode} etcd; keep {old_mode} etcd, or \
             create a new cluster"
        ));
    }
    Ok(())
}
