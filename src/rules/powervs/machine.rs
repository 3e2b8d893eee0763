//! Validates and defaults an IBMPowerVSMachine or IBMPowerVSMachineTemplate.

use super::defaults::{NETWORK_DEFAULT, SERVICE_INSTANCE_DEFAULT};
use super::network;
use crate::engine::{FieldResult, FindingCollector, Json, ObjectView, Rule, rules};
use crate::go::regex;
use crate::rules::cluster_api::TEMPLATE_SPEC_PATH;
use crate::rules::{FieldDefault, RuleContext, crd_version};

const EXAMPLE_MACHINE: &str =
    "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: IBMPowerVSMachine\nmetadata: {name: worker}";
const EXAMPLE_MACHINE_WITH_IMAGE: &str = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: IBMPowerVSMachine\n\
    metadata: {name: worker}\nspec:\n  image: {name: centos}";

rules! {
    IMAGE_SOURCE = Rule::deny("powervs/image-source", "image", "A machine has both `image` and `imageRef`, or neither.")
        .with_details(
            "The rules on a machine's image and network apply only to the flat schema, which is every machine \
             except a v1beta3 one with `image.type`.",
        )
        .with_example(EXAMPLE_MACHINE, "spec: {image: {name: centos}, imageRef: {name: centos}}", "spec: {imageRef: {name: centos}}");
    IMAGE_REFERENCE = Rule::deny("powervs/image-reference", "image", "A machine's image has both `id` and `name`.")
        .with_example(EXAMPLE_MACHINE, "spec: {image: {id: 7c9e6679, name: centos}}", "spec: {image: {name: centos}}");
    MACHINE_LOOKUP = Rule::warn("powervs/machine-lookup", "image or network.regex", "The controller cannot find a machine's image or network.")
        .with_details(
            "The controller ignores the image's `regex`. The network's `regex` must be a valid Go regular \
             expression.",
        )
        .with_example(EXAMPLE_MACHINE, "spec: {image: {regex: ^centos}}", "spec: {image: {name: centos}}");
    MINIMUM_MEMORY = Rule::deny("powervs/memory", "memoryGiB", "A machine has less than 2 GiB of memory.")
        .with_example(EXAMPLE_MACHINE_WITH_IMAGE, "  memoryGiB: 1", "  memoryGiB: 2");
    PROCESSOR_COUNT = Rule::deny("powervs/processors", "processors", "A machine's `processors` is not a number, or is less than 0.25.")
        .with_details("If the machine has `image.type`, the number of dedicated processors must also be an integer.")
        .with_example(EXAMPLE_MACHINE_WITH_IMAGE, "  processors: \"0,5\"", "  processors: \"0.5\"");
    PROCESSORS_DEDICATED = Rule::warn("powervs/processors-dedicated", "processors", "A machine has a fractional number of dedicated processors.")
        .with_example(EXAMPLE_MACHINE_WITH_IMAGE, "  processorType: Dedicated\n  processors: \"1.5\"", "  processorType: Dedicated\n  processors: 2");
}

const IMAGE_TYPE_PATH: &str = "image.type";

pub const DEFAULTS: &[FieldDefault] = &[
    FieldDefault::new("memoryGiB", |_| Json::Int(2)),
    FieldDefault::new("processorType", |_| Json::Str("Shared")),
    FieldDefault::new("processors", get_default_processors),
    FieldDefault::new("systemType", get_default_system_type),
    NETWORK_DEFAULT.restrict_to_version("v1beta2"),
    NETWORK_DEFAULT.restrict_to_version("v1beta3").skip_if_present(IMAGE_TYPE_PATH),
    SERVICE_INSTANCE_DEFAULT,
];

struct MachineSpec<'a> {
    spec: ObjectView<'a>,
    /// True for the v1beta3 schema in which `image.type` selects an import or a reference. False for the flat schema.
    has_image_type: bool,
}

impl<'a> MachineSpec<'a> {
    fn from_context(context: &RuleContext<'a>) -> FieldResult<Self> {
        let spec = context.object.get_path(get_spec_path(context))?.as_object()?;
        Ok(Self {
            spec,
            has_image_type: context.gvk.version != "v1beta2"
                && spec.get_path(IMAGE_TYPE_PATH).is_ok_and(|field| field.is_present()),
        })
    }

    fn get_processor_type(&self) -> FieldResult<&'a str> {
        let field = self.spec.get("processorType");
        if field.is_zero() { Ok("Shared") } else { field.as_str_or_empty() }
    }
}

fn get_spec_path(context: &RuleContext) -> &'static str {
    if context.gvk.kind.ends_with("Template") { TEMPLATE_SPEC_PATH } else { "spec" }
}

fn get_default_processors(context: &RuleContext) -> Json<'static> {
    let is_dedicated = matches!(
        MachineSpec::from_context(context).and_then(|machine| machine.get_processor_type()),
        Ok("Dedicated")
    );
    if is_dedicated { Json::Int(1) } else { Json::Str("0.25") }
}

/// Returns `s1022` if the provider release has `image.type`, and `s922` otherwise. That release removed `s922` from
/// all API versions, including v1beta2.
fn get_default_system_type(context: &RuleContext) -> Json<'static> {
    let is_s922_removed = || {
        let spec = crd_version::get_field_schema(
            &crd_version::get_served_version(context, context.gvk.version)?,
            get_spec_path(context),
        )?;
        let types = spec.get_path("properties.systemType.enum").ok().filter(|types| types.is_present())?;
        types.contains_str("s922").ok().map(|is_listed| !is_listed)
    };
    let has_image_type = MachineSpec::from_context(context).is_ok_and(|machine| machine.has_image_type);
    Json::Str(if has_image_type || is_s922_removed() == Some(true) { "s1022" } else { "s922" })
}

pub fn validate_machine(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let machine = MachineSpec::from_context(context)?;
    if !machine.has_image_type {
        findings.with_subject(&machine.spec).run_check(validate_network_lookup).run_check(validate_image);
    }
    findings.with_subject(&machine.spec).run_check(validate_memory);
    validate_processors(&machine, findings)
}

fn validate_network_lookup(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    if let Some(regex) = network::validate_network_reference(spec, findings)?
        && let Err(error) = regex::match_texts(regex.as_str_or_empty()?, [])
    {
        findings.report_field(MACHINE_LOOKUP, &regex).emit_invalid(format_args!(
            "{} does not compile: {error}; use Go's regular expression syntax",
            regex.to_quoted()
        ));
    }
    Ok(())
}

fn validate_image(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    let (image, has_image_ref) =
        (spec.get("image"), spec.get("imageRef").as_object()?.as_field().is_present());
    let is_set = |key| image.as_object()?.get(key).as_raw_str().map(|text| text.is_some());
    match (image.is_present(), has_image_ref, is_set("id")?, is_set("name")?) {
        (true, true, ..) => findings
            .report_field(IMAGE_SOURCE, &image)
            .emit_forbidden("both image and imageRef are set; keep only one"),
        (false, false, ..) => findings
            .report_field(IMAGE_SOURCE, &image)
            .emit_required("the machine has no image; set image or imageRef"),
        (true, false, true, true) => findings
            .report_field(IMAGE_REFERENCE, &image)
            .emit_invalid(format_args!("{} has both id and name; keep only one", image.to_quoted())),
        (true, false, false, false) => findings.report_field(MACHINE_LOOKUP, &image).emit_required(
            format_args!("the controller cannot look up an image by {}; set id or name", image.to_quoted()),
        ),
        _ => {}
    }
    Ok(())
}

fn validate_memory(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    let field = spec.get("memoryGiB");
    if !field.is_zero() && field.as_integer()? < Some(2) {
        findings.report_field(MINIMUM_MEMORY, &field).emit_invalid(format_args!(
            "{} is less than the minimum of 2 GiB; set 2 or more",
            field.to_quoted()
        ));
    }
    Ok(())
}

fn validate_processors(machine: &MachineSpec, findings: &mut FindingCollector) -> FieldResult {
    let field = machine.spec.get("processors");
    if field.is_zero() {
        return Ok(());
    }
    let (value, quoted_value) = (field.as_int_or_string()?, field.to_quoted());
    let processor_type = findings.ok_or_report(machine.get_processor_type()).unwrap_or_default();
    let count = match value {
        Json::Int(count) => count as f64,
        _ => value.as_str_or_empty().parse().unwrap_or(f64::NAN),
    };
    let (rule, message) = if !count.is_finite() {
        (PROCESSOR_COUNT, "is not a decimal number; use a value such as \"0.5\"")
    } else if count < 0.25 {
        (PROCESSOR_COUNT, "is less than the minimum; set at least \"0.25\"")
    } else if processor_type == "Dedicated" && count.fract() != 0.0 {
        let rule = if machine.has_image_type { PROCESSOR_COUNT } else { PROCESSORS_DEDICATED };
        (
            rule,
            "is fractional, but dedicated processors require an integer; round it up, or set processorType to \
             \"Shared\"",
        )
    } else {
        return Ok(());
    };
    findings
        .report_field(rule, &field)
        .with_bad_values(&[Json::Str(processor_type), value])
        .emit_invalid(format_args!("{quoted_value} {message}"));
    Ok(())
}
