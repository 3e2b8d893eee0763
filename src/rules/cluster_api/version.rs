//! Kubernetes versions: their syntax, and the upgrades that Cluster API accepts.

use semver::Version;

use super::examples::{CONTROL_PLANE_WITHOUT_VERSION, GIVEN_CLASS, TOPOLOGY};
use crate::engine::{Field, FieldResult, FindingCollector, Rule, rules};

rules! {
    VERSION_FORMAT = Rule::deny("capi/version-format", "the version of a KubeadmControlPlane, MachineDeployment or MachinePool", "A Kubernetes version is not a semantic version.")
        .with_details(
            "Cluster API adds a missing `v`. A version that only releases up to 1.13 accept, such as `v1.32.3k3s1`, gets \
             a warning. The version of a topology is reported as `topology/variable`.",
        )
        .with_example(CONTROL_PLANE_WITHOUT_VERSION, "  version: v1.34", "  version: v1.34.1");
    VERSION_SKIP = Rule::deny("capi/version-skip", "spec.version, or spec.topology.version", "An upgrade skips a minor version.")
        .with_details(
            "A topology may skip one if its class has `kubernetesVersions` or an upgrade extension, or if the Cluster has \
             the annotation `unsafe.topology.cluster.x-k8s.io/disable-update-version-check`. If the class is not found, \
             the finding is a warning.",
        )
        .with_example(CONTROL_PLANE_WITHOUT_VERSION, "  version: v1.34.1", "  version: v1.33.4")
        .with_old_example("  version: v1.32.8");
    VERSION_DOWNGRADE = Rule::deny("capi/version-downgrade", "spec.topology.version", "The version of a topology decreases.")
        .with_details(
            "Pre-release and build tags are ignored. The annotation \
             `unsafe.topology.cluster.x-k8s.io/disable-update-version-check` disables the rule. Cluster API accepts the \
             downgrade of a KubeadmControlPlane.",
        )
        .with_example(TOPOLOGY, "    version: v1.33.4", "    version: v1.34.2")
        .with_old_example("    version: v1.34.1")
        .with_example_dependencies(GIVEN_CLASS);
}

/// Major, minor and patch.
pub type VersionCore = [u64; 3];

/// Parses like Go's `semver.ParseTolerant`: `v`, leading zeros and missing minor or patch numbers are accepted.
pub fn parse_tolerant(text: &str) -> Option<Version> {
    let text = text.trim();
    let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let mut next_number = || {
        let part = parts.next().unwrap_or("0");
        let digit_count = part.bytes().take_while(u8::is_ascii_digit).count();
        Some((part[..digit_count].parse::<u64>().ok()?, &part[digit_count..]))
    };
    let ((major, ""), (minor, ""), (patch, suffix)) = (next_number()?, next_number()?, next_number()?) else {
        return None;
    };
    Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok()
}

/// Parses like Cluster API up to 1.13: three numbers without leading zeros, then any run of `[-0-9A-Za-z_.+]`.
pub fn parse_legacy_version(text: &str) -> Option<VersionCore> {
    let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let (major, minor, rest) = (parts.next()?, parts.next()?, parts.next()?);
    let parse_number =
        |digits: &str| digits.parse::<u64>().ok().filter(|number| number.to_string() == digits);
    let patch = rest[..rest.bytes().take_while(u8::is_ascii_digit).count()].parse().ok()?;
    let is_suffix_valid = rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte));
    is_suffix_valid.then_some([parse_number(major)?, parse_number(minor)?, patch])
}

/// Returns the three numbers of a version that any release accepts.
pub fn parse_core(text: &str) -> Option<VersionCore> {
    parse_legacy_version(text)
        .or_else(|| parse_tolerant(text).map(|version| [version.major, version.minor, version.patch]))
}

/// Reports `field` under `rule` unless it is `v` followed by a strict semantic version.
pub fn validate_version_format(
    rule: &'static Rule,
    field: &Field,
    collector: &mut FindingCollector,
) -> FieldResult {
    let text = field.as_str_or_empty()?;
    if text.is_empty() {
        collector
            .report_field(rule, field)
            .emit_required("no Kubernetes version is set; set one, such as v1.34.1");
    } else if text.strip_prefix('v').is_none_or(|version| Version::parse(version).is_err()) {
        let is_release_dependent = parse_legacy_version(text).is_some();
        let releases = if is_release_dependent { ", which Cluster API requires from 1.14" } else { "" };
        collector.report_field(rule, field).warn_if(is_release_dependent).emit_invalid(format_args!(
            "{} is not a semantic version{releases}; write three numbers without leading zeros, such as v1.34.1",
            field.to_quoted()
        ));
    }
    Ok(())
}

/// An update of a version field in which both values can be parsed.
pub struct VersionUpdate<'a> {
    old_field: Field<'a>,
    new_field: Field<'a>,
    old: VersionCore,
    new: VersionCore,
}

impl<'a> VersionUpdate<'a> {
    pub fn parse(old_field: Field<'a>, new_field: Field<'a>) -> FieldResult<Option<Self>> {
        if old_field.as_json() == new_field.as_json() {
            return Ok(None);
        }
        let versions = parse_core(old_field.as_str_or_empty()?).zip(parse_core(new_field.as_str_or_empty()?));
        Ok(versions.map(|(old, new)| Self { old_field, new_field, old, new }))
    }

    /// With `is_class_unknown` the finding is a warning, since the class may allow the upgrade.
    pub fn validate_skip(&self, is_class_unknown: bool, collector: &mut FindingCollector) {
        let [major, minor, _] = self.old;
        if self.new >= [major, minor.saturating_add(2), 0] {
            let condition = if is_class_unknown {
                " (the ClusterClass was not found, and allows this if it has kubernetesVersions)"
            } else {
                ""
            };
            collector.report_field(VERSION_SKIP, &self.new_field).skip_ratcheting().warn_if(is_class_unknown).emit_forbidden(format_args!(
                "the upgrade from {} to {} skips a minor version; upgrade to v{major}.{} first{condition}",
                self.old_field.to_quoted(),
                self.new_field.to_quoted(),
                minor.saturating_add(1)
            ));
        }
    }

    pub fn validate_downgrade(&self, collector: &mut FindingCollector) {
        if self.new < self.old {
            collector.report_field(VERSION_DOWNGRADE, &self.new_field).skip_ratcheting().emit_forbidden(format_args!(
                "{} is lower than the current version {}, and a topology cannot be downgraded; keep the current \
                 version or set a higher one",
                self.new_field.to_quoted(),
                self.old_field.to_quoted()
            ));
        }
    }
}
