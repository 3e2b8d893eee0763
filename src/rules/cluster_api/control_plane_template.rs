//! KubeadmControlPlaneTemplate.

use bumpalo::Bump;

use super::compare::{Difference, apply_kubeadm_defaults, find_difference, is_defined};
use super::context::Context;
use super::control_plane::validate_control_plane_spec;
use super::conventions::TEMPLATE_REMEDIATION;
use super::defaults::build_control_plane_strategy;
use super::metadata::validate_template_metadata;
use crate::engine::{FieldResult, FindingCollector, Json, ObjectView, Rule, rules};

rules! {
    TEMPLATE_IMMUTABLE = Rule::deny("capi/template-immutable", "the first changed field of spec.template.spec", "An update changes the spec of a KubeadmControlPlaneTemplate.")
        .with_details(
            "Both objects are compared as v1beta2. An absent `format`, `imagePullPolicy` or exec `apiVersion` equals its \
             default. The default rollout strategy may be removed, but not added.",
        )
        .with_example(
            "apiVersion: controlplane.cluster.x-k8s.io/v1beta2\nkind: KubeadmControlPlaneTemplate\nmetadata: {name: small}\nspec:\n  template:\n    spec:",
            "      kubeadmConfigSpec: {verbosity: 4}",
            "      kubeadmConfigSpec: {verbosity: 2, format: cloud-config}",
        )
        .with_old_example("      kubeadmConfigSpec: {verbosity: 2}");
}

/// Cluster API validates the fields of a template only on create, and only compares them on update.
pub fn validate_control_plane_template(context: &Context, collector: &mut FindingCollector) {
    if let Some(old_spec) = &context.old_spec {
        collector
            .with_subject(context)
            .run_check(|context, collector| validate_template_update(old_spec, context, collector));
        return;
    }
    let Some(template) = collector.ok_or_report(context.spec.get("template").as_object()) else { return };
    collector.with_subject(&template).run_check(validate_template_metadata);
    if let Some(spec) = collector.ok_or_report(template.get("spec").as_object()) {
        validate_control_plane_spec(&spec, context.may_be_release_1_10, collector);
    }
}

fn validate_template_update(
    old_spec: &ObjectView,
    context: &Context,
    collector: &mut FindingCollector,
) -> FieldResult {
    let (field_context, arena) =
        (context.rule_context.field_context, context.rule_context.field_context.arena);
    let (old, new) =
        (old_spec.get_path("template.spec")?.as_json(), context.spec.get_path("template.spec")?.as_json());
    if old == new {
        return Ok(());
    }
    let (old, mut new) = (apply_previous_defaults(old, arena), apply_previous_defaults(new, arena));
    let default_strategy = build_control_plane_strategy(arena);
    let had_default_strategy = ["type", "rollingUpdate.maxSurge"].into_iter().all(|keys| {
        let value = old.get_path("rollout.strategy").get_path(keys);
        value == default_strategy.get_path(keys) || field_context.is_unresolved(value)
    });
    if had_default_strategy && !is_defined(new.get_path("rollout.strategy")) {
        new = new.with_path("rollout.strategy", default_strategy, arena);
    }
    let [old, new] = [old, new].map(|spec| {
        ObjectView::from_root(Json::Null.with_path("spec.template.spec", spec, arena), field_context)
    });
    let Some(Difference { old, new }) = find_difference(old.get("spec"), new.get("spec"))? else {
        return Ok(());
    };
    // A string can be a file's content, a password or a token, and a list or an object can contain one.
    let is_printable = |value| matches!(value, Json::Null | Json::Bool(_) | Json::Int(_));
    let change = match (old.as_json(), new.as_json()) {
        (Json::Null, value) if !is_printable(value) => "is added".into(),
        (value, Json::Null) if !is_printable(value) => "is removed".into(),
        (from, to) if is_printable(from) && is_printable(to) => {
            format!("changes from {} to {}", old.to_quoted(), new.to_quoted())
        }
        _ => "changes".into(),
    };
    collector.report_field(TEMPLATE_IMMUTABLE, &new).skip_ratcheting().emit_forbidden(format_args!(
        "{change}, but Cluster API accepts no change to the spec of this template; {TEMPLATE_REMEDIATION}"
    ));
    Ok(())
}

fn apply_previous_defaults<'a>(spec: Json<'a>, arena: &'a Bump) -> Json<'a> {
    spec.with_path("kubeadmConfigSpec", apply_kubeadm_defaults(spec.get("kubeadmConfigSpec"), arena), arena)
}
