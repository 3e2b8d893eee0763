//! Label selectors.

use super::examples::{DEPLOYMENT, HEALTH_CHECK};
use super::metadata::{validate_label_key, validate_label_value, validate_labels};
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};

rules! {
    SELECTOR_SYNTAX = Rule::deny("capi/selector-syntax", "a requirement of spec.selector or spec.clusterSelector", "A label selector is invalid.")
        .with_details("A key or value breaks the syntax of labels, the operator is unknown, or it does not agree with `values`.")
        .with_example(
            HEALTH_CHECK,
            "  selector: {matchExpressions: [{key: pool, operator: In}]}",
            "  selector: {matchExpressions: [{key: pool, operator: Exists}]}",
        );
    SELECTOR_EMPTY = Rule::deny("capi/selector-empty", "spec.selector or spec.clusterSelector", "The selector of a MachineHealthCheck or ClusterResourceSet has no requirement.")
        .with_example(HEALTH_CHECK, "  selector: {}", "  selector: {matchLabels: {pool: workers}}");
    SELECTOR_MATCH = Rule::deny("capi/selector-match", "spec.template.metadata.labels", "The selector of a MachineDeployment does not match its template's labels.")
        .with_details("Both are compared after Cluster API has added its own labels.")
        .with_example(
            DEPLOYMENT,
            "    metadata: {labels: {pool: gpu}}\n  selector: {matchLabels: {pool: workers}}",
            "    metadata: {labels: {pool: gpu}}\n  selector: {matchLabels: {pool: gpu}}",
        );
}

/// Validates a selector that must have a requirement.
pub fn validate_required_selector(field: &Field, collector: &mut FindingCollector) -> FieldResult {
    let selector = field.as_object()?;
    if selector.get("matchLabels").as_object()?.iter().next().is_none()
        && !selector.get("matchExpressions").has_items()?
    {
        collector
            .report_field(SELECTOR_EMPTY, field)
            .emit_required("the selector is empty; add matchLabels or matchExpressions");
    }
    validate_selector_syntax(field, collector)
}

pub fn validate_selector_syntax(field: &Field, collector: &mut FindingCollector) -> FieldResult {
    let selector = field.as_object()?;
    validate_labels(SELECTOR_SYNTAX, &selector.get("matchLabels"), collector)?;
    for expression in selector.get("matchExpressions").iter_items()? {
        collector
            .with_subject(&expression)
            .run_check(|expression, collector| validate_expression(&expression.as_object()?, collector));
    }
    Ok(())
}

fn validate_expression(expression: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let (key, operator, values) =
        (expression.get("key"), expression.get("operator"), expression.get("values"));
    validate_label_key(SELECTOR_SYNTAX, &key, key.as_str_or_empty()?, collector);
    for value in values.iter_items()? {
        validate_label_value(SELECTOR_SYNTAX, &value, collector);
    }
    match (operator.as_str_or_empty()?, values.has_items()?) {
        ("In" | "NotIn", true) | ("Exists" | "DoesNotExist", false) => {}
        (name @ ("In" | "NotIn"), false) => collector
            .report_field(SELECTOR_SYNTAX, &values)
            .emit_required(format_args!("the operator {name} needs values; add at least one")),
        (name @ ("Exists" | "DoesNotExist"), true) => {
            collector.report_field(SELECTOR_SYNTAX, &values).emit_forbidden(format_args!(
                "the operator {name} takes no values; remove {}",
                values.to_quoted()
            ))
        }
        _ => collector.report_field(SELECTOR_SYNTAX, &operator).emit_not_supported(format_args!(
            "{} is not an operator; use In, NotIn, Exists or DoesNotExist",
            operator.to_quoted()
        )),
    }
    Ok(())
}

/// Reports each requirement of a MachineDeployment's selector that its template's labels do not satisfy.
pub fn validate_selector_match(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let (selector, field) = (spec.get("selector").as_object()?, spec.get_path("template.metadata.labels")?);
    let labels = field.as_object()?;
    if labels.iter().any(|(key, label)| label.is_unresolved_text(key)) {
        return Ok(());
    }
    for (key, expected) in selector.get("matchLabels").as_object()?.iter() {
        let actual = labels.get(key);
        if actual.as_json() != expected.as_json()
            && !expected.is_unresolved_text(key)
            && actual.as_str()? != expected.as_str()?
        {
            report_mismatch(&field, key, expected.as_json(), actual.as_json(), collector);
        }
    }
    for expression in selector.get("matchExpressions").iter_items()? {
        let requirement = expression.as_object()?;
        let key = requirement.get("key").as_str_or_empty()?;
        if !is_satisfied(&requirement, labels.get(key).as_str()?)? {
            report_mismatch(&field, key, expression.as_json(), labels.get(key).as_json(), collector);
        }
    }
    Ok(())
}

/// An invalid requirement counts as satisfied, since `capi/selector-syntax` reports it.
pub fn is_satisfied(requirement: &ObjectView, label: Option<&str>) -> FieldResult<bool> {
    let values = requirement.get("values");
    let is_listed = values.iter_items()?.try_fold(false, |is_listed, value| -> FieldResult<bool> {
        Ok(value.as_str()? == label || is_listed)
    })?;
    Ok(match (requirement.get("operator").as_str_or_empty()?, values.has_items()?) {
        ("In", true) => is_listed,
        ("NotIn", true) => !is_listed,
        ("Exists", false) => label.is_some(),
        ("DoesNotExist", false) => label.is_none(),
        _ => true,
    })
}

fn report_mismatch(
    labels: &Field,
    key: &str,
    expected: Json<'_>,
    actual: Json<'_>,
    collector: &mut FindingCollector,
) {
    collector
        .report_field(SELECTOR_MATCH, labels)
        .with_bad_values(&[Json::Str(key), expected, actual])
        .emit_forbidden(format_args!(
            "the label {} is {}, but spec.selector requires {}; change the label or the selector",
            Quoted::from_text(key),
            Quoted(actual),
            Quoted(expected)
        ));
}
