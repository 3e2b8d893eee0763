//! The parts of the kubeadm configuration that Cluster API validates only for a control plane.

use super::compare::is_defined;
use super::examples::CONTROL_PLANE;
use super::version::{parse_legacy_version, parse_tolerant};
use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    HEALTH_TIMEOUT = Rule::deny("capi/health-timeout", "timeouts.controlPlaneComponentHealthCheckSeconds", "The timeout differs between `initConfiguration` and `joinConfiguration`.")
        .with_example(
            CONTROL_PLANE,
            "  kubeadmConfigSpec:
    initConfiguration: {timeouts: {controlPlaneComponentHealthCheckSeconds: 600}}",
            "  kubeadmConfigSpec:
    initConfiguration: {timeouts: {controlPlaneComponentHealthCheckSeconds: 600}}
    joinConfiguration: {timeouts: {controlPlaneComponentHealthCheckSeconds: 600}}",
        );
    IMAGE_TAG = Rule::deny("capi/image-tag", "clusterConfiguration.dns.imageTag or .etcd.local.imageTag", "An image tag has an invalid character, or the CoreDNS tag is not a version.")
        .with_example(
            CONTROL_PLANE,
            "  kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: latest}}}",
            "  kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.12.1}}}",
        );
    ETCD_BOTH = Rule::deny("capi/etcd-both", "clusterConfiguration.etcd", "etcd is configured as both local and external.")
        .with_example(
            CONTROL_PLANE,
            "  kubeadmConfigSpec:
    clusterConfiguration:
      etcd:
        local: {dataDir: /var/lib/etcd}
        external: {endpoints: ['https://etcd.example.com:2379'], caFile: ca.crt, certFile: tls.crt, keyFile: tls.key}",
            "  kubeadmConfigSpec: {clusterConfiguration: {etcd: {local: {dataDir: /var/lib/etcd}}}}",
        );
    CERTIFICATE_VALIDITY = Rule::deny("capi/certificate-validity", "clusterConfiguration.certificateValidityPeriodDays", "Certificates would outlive their CA, or would trigger a rollout as soon as they are issued.")
        .with_details("The period must be at most `caCertificateValidityPeriodDays` (default 3650), and above `rollout.before.certificatesExpiryDays`.")
        .with_example(
            CONTROL_PLANE,
            "  rollout: {before: {certificatesExpiryDays: 30}}\n  kubeadmConfigSpec: {clusterConfiguration: {certificateValidityPeriodDays: 30}}",
            "  rollout: {before: {certificatesExpiryDays: 30}}\n  kubeadmConfigSpec: {clusterConfiguration: {certificateValidityPeriodDays: 365}}",
        );
}

const DEFAULT_CA_VALIDITY_DAYS: i64 = 3650;

pub fn validate_health_timeout(config: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let init = config.get_path("initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds")?;
    let join = config.get_path("joinConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds")?;
    if init.as_integer()? != join.as_integer()? {
        let field = if join.is_present() { &join } else { &init };
        collector.report_field(HEALTH_TIMEOUT, field).with_bad_fields([&init, &join]).emit_invalid(
            format_args!(
                "is {} in initConfiguration and {} in joinConfiguration; set the same value in both",
                init.to_quoted(),
                join.to_quoted()
            ),
        );
    }
    Ok(())
}

pub fn validate_etcd_image_tag(config: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    validate_tag_characters(&config.get_path("clusterConfiguration.etcd.local.imageTag")?, collector)
        .map(drop)
}

pub fn validate_dns_image_tag(
    config: &ObjectView,
    may_be_release_1_10: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    let field = config.get_path("clusterConfiguration.dns.imageTag")?;
    let tag = field.as_str_or_empty()?;
    if !tag.is_empty()
        && validate_tag_characters(&field, collector)?
        && parse_tolerant(&tag.replace('_', "+")).is_none()
    {
        collector
            .report_field(IMAGE_TAG, &field)
            .warn_if(may_be_release_1_10 && parse_legacy_version(tag).is_some())
            .emit_invalid(format_args!(
                "{} is not a CoreDNS version; use a tag such as v1.12.1",
                field.to_quoted()
            ));
    }
    Ok(())
}

/// Returns whether the tag is valid.
fn validate_tag_characters(field: &Field, collector: &mut FindingCollector) -> FieldResult<bool> {
    let is_valid =
        field.as_str_or_empty()?.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    if !is_valid {
        collector.report_field(IMAGE_TAG, field).emit_invalid(format_args!(
            "{} is not an image tag; use only letters, digits, underscores, dots and dashes",
            field.to_quoted()
        ));
    }
    Ok(is_valid)
}

pub fn validate_etcd_source(config: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let etcd = config.get_path("clusterConfiguration.etcd")?;
    if ["local", "external"].iter().all(|key| is_defined(etcd.as_json().get(key))) {
        collector
            .report_path(ETCD_BOTH, &etcd.path)
            .emit_forbidden("both local and external are set; remove one of them");
    }
    Ok(())
}

/// Upstream skips this for a `spec` without a rollout strategy, which only a template can be.
pub fn validate_certificate_validity(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let configuration = spec.get_path("kubeadmConfigSpec.clusterConfiguration")?.as_object()?;
    let field = configuration.get("certificateValidityPeriodDays");
    let Some(days) = field.as_integer()?.filter(|&days| days != 0) else { return Ok(()) };
    if !is_defined(spec.get_path("rollout.strategy")?.as_json()) {
        return Ok(());
    }
    let ca_field = configuration.get("caCertificateValidityPeriodDays");
    let ca_days = ca_field.as_integer()?.filter(|&days| days != 0).unwrap_or(DEFAULT_CA_VALIDITY_DAYS);
    if days > ca_days {
        collector
            .report_field(CERTIFICATE_VALIDITY, &field)
            .with_bad_fields([&field, &ca_field])
            .emit_invalid(format_args!(
                "{days} exceeds caCertificateValidityPeriodDays, which is {ca_days}; set at most {ca_days}"
            ));
    }
    let expiry_field = spec.get_path("rollout.before.certificatesExpiryDays")?;
    if let Some(expiry_days) = expiry_field.as_integer()?.filter(|&expiry_days| expiry_days >= days) {
        collector.report_field(CERTIFICATE_VALIDITY, &field).with_bad_fields([&field, &expiry_field]).emit_invalid(format_args!(
            "{days} is not above certificatesExpiryDays, which is {expiry_days}, so each new machine would be \
             replaced at once; increase this period, or decrease certificatesExpiryDays"
        ));
    }
    Ok(())
}
