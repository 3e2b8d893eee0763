//! Validates and defaults an IBMVPCMachine or IBMVPCMachineTemplate.

use super::examples::EXAMPLE_MACHINE;
use super::volumes;
use crate::engine::{FieldResult, FindingCollector, Json, ObjectView, Rule, rules};
use crate::rules::FieldDefault;

rules! {
    MACHINE_IMAGE = Rule::warn("vpc/image", "image or catalogOffering", "A machine's `image` has neither `id` nor `name`, or is set together with `catalogOffering`.")
        .with_details(
            "The controller looks up the image by `id` or `name`. It ignores `catalogOffering` if `image` is set.",
        )
        .with_example(EXAMPLE_MACHINE, "  image: {}", "  image: {name: ubuntu}");
}

pub const DEFAULTS: &[FieldDefault] = &[
    FieldDefault::new("profile", |_| Json::Str("bx2-2x8")),
    FieldDefault::from_required_zero_value("zone", |_| Json::Str("")),
];

pub fn validate_machine_spec(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    findings
        .with_subject(spec)
        .run_check(volumes::validate_boot_volume)
        .run_check(volumes::validate_additional_volumes)
        .run_check(validate_image);
    Ok(())
}

fn validate_image(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    let (image, offering) =
        (spec.get("image").as_object()?, spec.get("catalogOffering").as_object()?.as_field());
    if !image.as_field().is_present() {
        return Ok(());
    }
    if image.get("id").as_raw_str()?.or(image.get("name").as_raw_str()?).is_none() {
        findings
            .report_field(MACHINE_IMAGE, &image.as_field())
            .emit_required("the controller cannot look up an image without id or name; set one of them");
    }
    if offering.is_present() {
        findings.report_field(MACHINE_IMAGE, &offering).emit_invalid(
            "catalogOffering has no effect, because the controller uses image; keep only one of the two",
        );
    }
    Ok(())
}
