//! Names, and the labels and annotations of embedded templates.

use super::examples::{DEPLOYMENT, DEPLOYMENT_WITHOUT_METADATA};
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};
use crate::schema::names::{ANNOTATION_KEY, LABEL_VALUE, QUALIFIED_NAME, StringFormat};

rules! {
    NAME_LENGTH = Rule::deny("capi/name-length", "metadata.name", "The name of a Cluster or MachineDeployment is not a valid label value.")
        .with_details("Cluster API copies the name into labels, which limits it to 63 characters.")
        .with_example(
            DEPLOYMENT_WITHOUT_METADATA,
            "metadata: {name: payments-production-europe-west-general-purpose-workers-zone-a-v2}",
            "metadata: {name: payments-workers-a}",
        );
    TEMPLATE_METADATA = Rule::deny("capi/template-metadata", "a label or annotation of an embedded template", "A label or an annotation key breaks Kubernetes' syntax.")
        .with_details("This covers the metadata of machine templates, and of the control plane and workers of a topology or class.")
        .with_example(DEPLOYMENT, "    metadata: {labels: {team: data platform}}", "    metadata: {labels: {team: data-platform}}");
}

pub fn validate_name(object: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let field = object.get_path("metadata.name")?;
    let name = field.as_str_or_empty()?;
    if !(LABEL_VALUE.is_valid)(name) {
        collector.report_field(NAME_LENGTH, &field).emit_invalid(format_args!(
            "{} ({} characters) is used as a label value; choose a name of {}",
            field.to_quoted(),
            name.len(),
            LABEL_VALUE.description
        ));
    }
    Ok(())
}

/// Validates the labels and annotations in the field `metadata` of `parent`.
pub fn validate_template_metadata(parent: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let metadata = parent.get("metadata").as_object()?;
    validate_labels(TEMPLATE_METADATA, &metadata.get("labels"), collector)?;
    for (key, field) in metadata.get("annotations").as_object()?.iter() {
        validate_syntax(TEMPLATE_METADATA, &field, key, ("annotation key", ANNOTATION_KEY), collector);
    }
    Ok(())
}

/// Validates the keys and values of a map of labels.
pub fn validate_labels(rule: &'static Rule, labels: &Field, collector: &mut FindingCollector) -> FieldResult {
    for (key, field) in labels.as_object()?.iter() {
        validate_label_key(rule, &field, key, collector);
        validate_label_value(rule, &field, collector);
    }
    Ok(())
}

pub fn validate_label_key(rule: &'static Rule, field: &Field, key: &str, collector: &mut FindingCollector) {
    validate_syntax(rule, field, key, ("label key", QUALIFIED_NAME), collector);
}

pub fn validate_label_value(rule: &'static Rule, field: &Field, collector: &mut FindingCollector) {
    if let Some(value) = collector.ok_or_report(field.as_str_or_empty()) {
        validate_syntax(rule, field, value, ("label value", LABEL_VALUE), collector);
    }
}

fn validate_syntax(
    rule: &'static Rule,
    field: &Field,
    text: &str,
    (syntax_name, syntax): (&str, StringFormat),
    collector: &mut FindingCollector,
) {
    if !(syntax.is_valid)(text) && !field.is_unresolved_text(text) {
        collector.report_field(rule, field).with_bad_values(&[Json::Str(text)]).emit_invalid(format_args!(
            "{} is not a valid {syntax_name}; it must be {}",
            Quoted::from_text(text),
            syntax.description
        ));
    }
}
