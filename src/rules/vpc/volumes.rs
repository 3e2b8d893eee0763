//! Validates a machine's `bootVolume` and `additionalVolumes`.

use itertools::Itertools;

use super::examples::EXAMPLE_MACHINE;
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};

rules! {
    VOLUME_SIZE = Rule::deny("vpc/volume-size", "a volume's sizeGiB", "An additional volume has no size, or a boot volume has a size that IBM Cloud rejects.")
        .with_details(
            "A boot volume must have 10 to 250 GiB, or up to 32000 GiB with the profile `sdp`. Its size defaults \
             to that of the image.",
        )
        .with_example(EXAMPLE_MACHINE, "  bootVolume: {sizeGiB: 500}", "  bootVolume: {sizeGiB: 500, profile: sdp}");
    VOLUME_IOPS = Rule::deny("vpc/volume-iops", "a volume's iops", "A volume sets `iops` although its profile does not support it, or omits `iops` although its profile requires it.")
        .with_details(
            "Only the profiles `custom` and `sdp` support `iops`. An additional volume with the profile `custom` \
             requires it.",
        )
        .with_example(EXAMPLE_MACHINE, "  bootVolume: {iops: 3000}", "  bootVolume: {iops: 3000, profile: custom}");
    VOLUME_BANDWIDTH = Rule::deny("vpc/volume-bandwidth", "a volume's bandwidth", "A volume sets `bandwidth`, but its profile is not `sdp`.")
        .with_example(EXAMPLE_MACHINE, "  bootVolume: {bandwidth: 1000}", "  bootVolume: {bandwidth: 1000, profile: sdp}");
    VOLUME_KEY = Rule::deny("vpc/volume-key", "a volume's encryptionKeyCRN", "A volume's encryption key is not a Cloud Resource Name.")
        .with_example(
            EXAMPLE_MACHINE,
            "  bootVolume: {encryptionKeyCRN: 7c9e6679}",
            "  bootVolume: {encryptionKeyCRN: \"crn:v1:bluemix:public:kms:us-south:a/0123:4567:key:7c9e6679\"}",
        );
}

struct Volume<'a> {
    fields: ObjectView<'a>,
    is_boot: bool,
}

impl<'a> Volume<'a> {
    fn get_profile(&self) -> FieldResult<&'a str> {
        Ok(self.fields.get("profile").as_str()?.filter(|name| !name.is_empty()).unwrap_or("general-purpose"))
    }

    /// Returns the integer field `key`, which defaults to 0, together with the volume's profile.
    fn get_numeric_field(&self, key: &'a str) -> FieldResult<NumericField<'a>> {
        let field = self.fields.get(key);
        Ok(NumericField { value: field.as_integer()?.unwrap_or(0), profile: self.get_profile()?, field })
    }
}

struct NumericField<'a> {
    field: Field<'a>,
    value: i64,
    profile: &'a str,
}

impl NumericField<'_> {
    fn report_finding(
        &self,
        rule: &'static Rule,
        message: std::fmt::Arguments,
        findings: &mut FindingCollector,
    ) {
        let finding = findings
            .report_field(rule, &self.field)
            .with_bad_values(&[Json::Int(self.value), Json::Str(self.profile)]);
        if self.value == 0 { finding.emit_required(message) } else { finding.emit_invalid(message) }
    }
}

pub fn validate_boot_volume(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    validate_volume(&Volume { fields: spec.get("bootVolume").as_object()?, is_boot: true }, findings);
    Ok(())
}

pub fn validate_additional_volumes(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    for entry in spec.get("additionalVolumes").iter_items()? {
        let Some(fields) = findings.ok_or_report(entry.as_object()) else { continue };
        validate_volume(&Volume { fields, is_boot: false }, findings);
    }
    Ok(())
}

fn validate_volume(volume: &Volume, findings: &mut FindingCollector) {
    findings
        .with_subject(volume)
        .run_check(validate_volume_size)
        .run_check(validate_volume_iops)
        .run_check(validate_volume_bandwidth)
        .run_check(validate_encryption_key);
}

fn validate_volume_size(volume: &Volume, findings: &mut FindingCollector) -> FieldResult {
    let size @ NumericField { value, profile, .. } = &volume.get_numeric_field("sizeGiB")?;
    let max_size_gib = if *profile == "sdp" { 32000 } else { 250 };
    if !volume.is_boot && *value == 0 {
        size.report_finding(
            VOLUME_SIZE,
            format_args!("an additional volume requires a size; set sizeGiB"),
            findings,
        );
    } else if volume.is_boot && *value != 0 && !(10..=max_size_gib).contains(value) {
        let profile = Quoted::from_text(profile);
        let message = format_args!(
            "{value} GiB is out of range for a boot volume with profile {profile}; use 10 to {max_size_gib}"
        );
        size.report_finding(VOLUME_SIZE, message, findings);
    }
    Ok(())
}

fn validate_volume_iops(volume: &Volume, findings: &mut FindingCollector) -> FieldResult {
    let iops = volume.get_numeric_field("iops")?;
    if iops.value != 0 && !matches!(iops.profile, "custom" | "sdp") {
        let profile = Quoted::from_text(iops.profile);
        let message = format_args!(
            "profile {profile} does not support iops; remove the field, or use profile \"custom\" or \"sdp\""
        );
        iops.report_finding(VOLUME_IOPS, message, findings);
    } else if iops.value == 0 && iops.profile == "custom" && !volume.is_boot {
        iops.report_finding(
            VOLUME_IOPS,
            format_args!("profile \"custom\" requires iops; set the field"),
            findings,
        );
    }
    Ok(())
}

fn validate_volume_bandwidth(volume: &Volume, findings: &mut FindingCollector) -> FieldResult {
    let bandwidth = volume.get_numeric_field("bandwidth")?;
    if bandwidth.value != 0 && bandwidth.profile != "sdp" {
        let profile = Quoted::from_text(bandwidth.profile);
        let message = format_args!(
            "profile {profile} does not support bandwidth; remove the field, or use profile \"sdp\""
        );
        bandwidth.report_finding(VOLUME_BANDWIDTH, message, findings);
    }
    Ok(())
}

fn validate_encryption_key(volume: &Volume, findings: &mut FindingCollector) -> FieldResult {
    let field = volume.fields.get("encryptionKeyCRN");
    if field.as_str()?.is_some_and(|text| !text.is_empty() && !is_crn(text)) {
        findings.report_field(VOLUME_KEY, &field).emit_invalid(format_args!(
            "{} is not a Cloud Resource Name; use the key's full CRN, which starts with \"crn:v1:\" and has ten \
             colon-separated segments",
            field.to_quoted()
        ));
    }
    Ok(())
}

fn is_crn(text: &str) -> bool {
    let Some(
        ["crn", version, cloud, cloud_type, service, location, scope, instance, resource_type, resource],
    ) = text.split(':').collect_array()
    else {
        return false;
    };
    let is_optional_segment =
        |segment: &str| segment.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let is_required_segment = |segment: &str| !segment.is_empty() && is_optional_segment(segment);
    let is_scope = matches!(scope.as_bytes(), [b'a'..=b'z', b'/', ..]) && is_required_segment(&scope[2..]);
    matches!(version.as_bytes(), [b'v', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
        && [cloud, cloud_type, service].into_iter().all(is_required_segment)
        && [location, instance, resource_type].into_iter().all(is_optional_segment)
        && (scope.is_empty() || is_scope)
        && resource.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
}
