//! Builds an Application from the template, the parameters and `templatePatch`.

use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::context::Context;
use super::error::{ExpansionError, add_context, fail_as_unsupported, fail_with_message};
use super::interpolator::Interpolator;
use super::parameters::ParameterSet;
use super::spec::ApplicationSet;
use crate::engine::FieldPathRef;
use crate::go::template::{RenderBudget, RenderError, parse_yaml};

const RESOURCES_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Returns a generator's `template`, with its empty fields filled from `defaults`.
pub fn merge_templates(template: &Value, defaults: &Value) -> Value {
    match (template, defaults) {
        (Value::Object(fields), Value::Object(default_fields)) => {
            let mut merged = fields.clone();
            for (key, default) in default_fields {
                // Argo CD holds `valuesObject` as bytes, which it cannot merge.
                if key != "valuesObject" || !fields.contains_key(key) {
                    merged.insert(key.clone(), merge_templates(&template[key], default));
                }
            }
            merged.into()
        }
        _ if [Value::Null, json!(""), json!(false), json!(0), json!([])].contains(template) => {
            defaults.clone()
        }
        _ => template.clone(),
    }
}

pub fn render_application(
    template: &Value,
    application_set: &ApplicationSet,
    set: &ParameterSet,
    context: &mut Context,
) -> Result<Value, ExpansionError> {
    let (spec, budget) = (&application_set.spec, &mut context.budget);
    let interpolator = Interpolator::from_parameter_set(set, context.dialect);
    let path = FieldPathRef::ROOT.join_key("spec");
    let path = path.join_key("template");
    // Without parameters, the controller neither renders the template nor adds its finalizer.
    let rendered = if set.parameters.is_empty() {
        budget.charge_json(template)?;
        Ok(template.clone())
    } else {
        interpolator.render_value(template, &path, budget)
    };
    // In Argo CD, a field sees the changes that earlier fields have made to the parameters, in a partly random order.
    let changed_versions = interpolator.take_changed_versions();
    if changed_versions.iter().any(|version| version.render_value(template, &path, budget) != rendered) {
        return fail_with_order_dependence(budget);
    }
    let rendered = rendered?;
    let mut application = json!({"metadata": rendered["metadata"], "spec": rendered["spec"]});
    check_structure(&application, "spec.template")?;
    if !set.parameters.is_empty()
        && !spec.sync_policy.preserve_resources_on_deletion
        && get_finalizers(&application).is_empty()
    {
        application["metadata"]["finalizers"] = json!([RESOURCES_FINALIZER]);
    }
    if let Some(source) = &spec.template_patch {
        let (interpolator, other_versions) = changed_versions.split_first().unwrap_or((&interpolator, &[]));
        let text = interpolator.render_text(source, budget);
        if other_versions.iter().any(|version| version.render_text(source, budget) != text) {
            return fail_with_order_dependence(budget);
        }
        let patch = text.and_then(|text| parse_patch(&text, budget));
        apply_patch(&mut application, &patch.map_err(|error| add_context("spec.templatePatch", error))?)?;
    }
    let namespace = &application_set.metadata.namespace;
    json_patch::merge(
        &mut application,
        &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"namespace": namespace}}),
    );
    Ok(application)
}

fn fail_with_order_dependence(budget: &mut RenderBudget) -> Result<Value, ExpansionError> {
    // An exhausted budget also makes two results differ.
    budget.charge_steps(0)?;
    fail_as_unsupported(
        "a field of spec.template changes a parameter with set, unset, merge or mergeOverwrite, and the result \
         depends on the order of the fields; apply deepCopy to the parameter first",
    )
}

fn parse_patch(text: &str, budget: &mut RenderBudget) -> Result<Value, RenderError> {
    if text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_err() {
        return Err(RenderError::Failed("a patch that starts with { must be valid JSON".into()));
    }
    parse_yaml(text, budget)
}

/// Applies `patch` as a strategic merge patch. In an Application, every list except the finalizers is replaced.
fn apply_patch(application: &mut Value, patch: &Value) -> Result<(), ExpansionError> {
    if patch.is_null() {
        return Ok(());
    }
    check_structure(patch, "the output of spec.templatePatch")?;
    if has_directive(patch) {
        return fail_as_unsupported(
            "spec.templatePatch has a directive such as $patch, which clustergate does not implement",
        );
    }
    let mut corrections = json!({"spec": {"project": application["spec"]["project"]}});
    if patch["metadata"]["finalizers"].is_array() {
        let finalizers = get_finalizers(patch).iter().chain(get_finalizers(application)).unique();
        corrections["metadata"] = json!({"finalizers": finalizers.collect_vec()});
    }
    json_patch::merge(application, patch);
    json_patch::merge(application, &corrections);
    Ok(())
}

fn check_structure(application: &Value, description: &str) -> Result<(), ExpansionError> {
    let is_optional_map = |key| application[key].is_object() || application[key].is_null();
    if application.is_object() && is_optional_map("metadata") && is_optional_map("spec") {
        return Ok(());
    }
    fail_with_message(format!("{description} must be a map whose metadata and spec are maps"))
}

fn get_finalizers(application: &Value) -> &[Value] {
    application["metadata"]["finalizers"].as_array().map_or_default(Vec::as_slice)
}

fn has_directive(patch: &Value) -> bool {
    const DIRECTIVES: [&str; 4] = ["$patch", "$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/"];
    match patch {
        Value::Array(items) => items.iter().any(has_directive),
        Value::Object(map) => map.iter().any(|(key, value)| {
            DIRECTIVES.iter().any(|directive| key.starts_with(directive)) || has_directive(value)
        }),
        _ => false,
    }
}
