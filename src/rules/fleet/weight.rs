//! Validates the weight annotation of a ServiceExport.

use crate::engine::{FieldResult, FindingCollector, Rule, rules};
use crate::fleet::{WEIGHT_ANNOTATION, WeightError, parse_weight};
use crate::rules::RuleContext;

const WEIGHT_FIELD: &str = "metadata.annotations[networking.fleet.azure.com/weight]";
const EXAMPLE_EXPORT: &str = "apiVersion: networking.fleet.azure.com/v1beta1\nkind: ServiceExport\nmetadata:\n  name: shop\n  annotations:";
const EXAMPLE_VALID_WEIGHT: &str = "    networking.fleet.azure.com/weight: \"50\"";

rules! {
    WEIGHT_SYNTAX = Rule::deny("fleet/weight-syntax", WEIGHT_FIELD, "A ServiceExport's weight is not an integer.")
        .with_details(
            "The value must be decimal digits with an optional sign. Without the annotation, the weight is 1.",
        )
        .with_example(EXAMPLE_EXPORT, "    networking.fleet.azure.com/weight: 50%", EXAMPLE_VALID_WEIGHT);
    WEIGHT_RANGE = Rule::deny("fleet/weight-range", WEIGHT_FIELD, "A ServiceExport's weight is below 0 or above 1000.")
        .with_example(EXAMPLE_EXPORT, "    networking.fleet.azure.com/weight: \"5000\"", EXAMPLE_VALID_WEIGHT);
    WEIGHT_ZERO = Rule::warn("fleet/weight-zero", WEIGHT_FIELD, "A ServiceExport's weight is 0.")
        .with_details("Fleet withdraws the whole export at weight 0, not only its share of Traffic Manager traffic.")
        .with_example(EXAMPLE_EXPORT, "    networking.fleet.azure.com/weight: \"0\"", EXAMPLE_VALID_WEIGHT);
}

pub fn validate_weight(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let field = context.object.get_annotation(WEIGHT_ANNOTATION)?;
    let (rule, message) = match parse_weight(field.as_str()?) {
        Err(WeightError::Syntax) => {
            (WEIGHT_SYNTAX, "is not an integer; use a decimal integer from 0 to 1000")
        }
        Err(WeightError::Range) => (WEIGHT_RANGE, "is out of range; use a weight from 0 to 1000"),
        Ok(0) => (
            WEIGHT_ZERO,
            "makes Fleet withdraw the whole export, not only its Traffic Manager share; use 1 or more to keep the export",
        ),
        Ok(_) => return Ok(()),
    };
    findings.report_field(rule, &field).emit_invalid(format_args!("{} {message}", field.to_quoted()));
    Ok(())
}
