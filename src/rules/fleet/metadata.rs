//! Validates the finalizers, labels and annotations that Fleet uses to track its objects.

use serde::de::IgnoredAny;

use crate::engine::{FieldResult, FindingCollector, Quoted, Rule, rules};
use crate::fleet::{DERIVED_SERVICE_LABEL, INTERNAL_LOAD_BALANCER_ANNOTATION, SERVICE_IN_USE_BY_ANNOTATION};
use crate::rules::RuleContext;

rules! {
    FINALIZER_REMOVED = Rule::warn("fleet/finalizer-removed", "metadata.finalizers", "An update removes one of Fleet's finalizers from an object that is not being deleted.")
        .with_details(
            "The rule applies to TrafficManagerProfile, TrafficManagerBackend and InternalServiceExport. Fleet \
             relies on these finalizers to clean up their resources.",
        )
        .with_example(
            "apiVersion: networking.fleet.azure.com/v1beta1\nkind: TrafficManagerProfile\nmetadata:\n  name: shop",
            "  finalizers: []",
            "  finalizers: [networking.fleet.azure.com/metrics-cleanup]",
        )
        .with_old_example("  finalizers: [networking.fleet.azure.com/metrics-cleanup]");
    DERIVED_SERVICE = Rule::warn("fleet/derived-service", "metadata.labels[networking.fleet.azure.com/derived-service]", "The derived-service label of a MultiClusterService is not `<namespace>-<name>`.")
        .with_details("Fleet would overwrite, and later delete, the Service of that name in its system namespace.")
        .with_example(
            "apiVersion: networking.fleet.azure.com/v1alpha1\nkind: MultiClusterService\nmetadata:\n  name: shop\n  namespace: team",
            "  labels: {networking.fleet.azure.com/derived-service: shop}",
            "  labels: {networking.fleet.azure.com/derived-service: team-shop}",
        );
    IN_USE_BY = Rule::warn("fleet/in-use-by", "metadata.annotations[networking.fleet.azure.com/service-in-use-by]", "The service-in-use-by annotation of a ServiceImport is not a JSON object.")
        .with_details("Fleet cannot distribute endpoints if it cannot parse the annotation.")
        .with_example(
            "apiVersion: networking.fleet.azure.com/v1alpha1\nkind: ServiceImport\nmetadata:\n  name: shop",
            "  annotations: {networking.fleet.azure.com/service-in-use-by: east}",
            "  annotations: {networking.fleet.azure.com/service-in-use-by: \"{}\"}",
        );
    INTERNAL_LB_VALUE = Rule::warn("fleet/internal-lb-value", "metadata.annotations[service.beta.kubernetes.io/azure-load-balancer-internal]", "The internal load balancer annotation of a LoadBalancer Service differs from `true` only in case or whitespace.")
        .with_details("Fleet accepts only the exact value `true`, and otherwise treats the load balancer as public.")
        .with_example(
            "apiVersion: v1\nkind: Service\nspec: {type: LoadBalancer}\nmetadata:\n  name: shop",
            "  annotations: {service.beta.kubernetes.io/azure-load-balancer-internal: \"True\"}",
            "  annotations: {service.beta.kubernetes.io/azure-load-balancer-internal: \"true\"}",
        );
}

pub fn validate_finalizers(
    context: &RuleContext,
    fleet_finalizers: &[&'static str],
    findings: &mut FindingCollector,
) -> FieldResult {
    let (Some(old), metadata) = (context.old, context.object.get("metadata").as_object()?) else {
        return Ok(());
    };
    let field = metadata.get("finalizers");
    let mut removed_names = Vec::new();
    for &name in fleet_finalizers {
        if !field.contains_str(name)? && old.has_finalizer(name) {
            removed_names.push(name.rsplit('/').next().unwrap_or(name));
        }
    }
    if !context.object.is_terminating() {
        findings.report_field(FINALIZER_REMOVED, &field).emit_invalid_items(removed_names.into_iter(), |names| {
            format!("the update removes {names}, so Fleet will not clean up when the object is deleted; keep Fleet's \
                 finalizers")
        });
    }
    Ok(())
}

pub fn validate_derived_service(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let metadata = context.object.get("metadata").as_object()?;
    let label = metadata.get("labels").as_object()?.get(DERIVED_SERVICE_LABEL);
    let Some(service) = label.as_str()? else { return Ok(()) };
    let (namespace, name) =
        (metadata.get("namespace").as_str_or_empty()?, metadata.get("name").as_str_or_empty()?);
    let expected_name = format!("{namespace}-{name}");
    if !namespace.is_empty() && !name.is_empty() && service != expected_name {
        findings.report_field(DERIVED_SERVICE, &label).emit_invalid(format_args!(
            "Fleet would overwrite and later delete the Service {}; remove the label, and Fleet sets {}",
            label.to_quoted(),
            Quoted::from_text(&expected_name)
        ));
    }
    Ok(())
}

pub fn validate_in_use_by(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let field = context.object.get_annotation(SERVICE_IN_USE_BY_ANNOTATION)?;
    let is_object =
        |text: &str| text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok();
    if field.as_str()?.is_some_and(|text| !is_object(text)) {
        findings.report_field(IN_USE_BY, &field).emit_invalid(format_args!(
            "{} is not a JSON object, so Fleet cannot distribute endpoints; restore the value that Fleet set",
            field.to_quoted()
        ));
    }
    Ok(())
}

pub fn validate_internal_load_balancer(
    context: &RuleContext,
    findings: &mut FindingCollector,
) -> FieldResult {
    let field = context.object.get_annotation(INTERNAL_LOAD_BALANCER_ANNOTATION)?;
    if field.as_str_or_empty()?.trim().eq_ignore_ascii_case("true")
        && field.as_str_or_empty()? != "true"
        && context.object.get_path("spec.type")?.as_str_or_empty()? == "LoadBalancer"
    {
        findings.report_field(INTERNAL_LB_VALUE, &field).emit_invalid(format_args!(
            "Fleet does not recognize {} and treats the load balancer as public; use \"true\"",
            field.to_quoted()
        ));
    }
    Ok(())
}
