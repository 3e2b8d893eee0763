//! Warns about an update that adds or removes the proxy-group annotation.

use super::annotations::PROXY_GROUP_ANNOTATION;
use super::examples::EXAMPLE_EXPOSED_SERVICE;
use super::group::{EXAMPLE_GROUP_ANNOTATION, GROUP_FIELD};
use crate::engine::{FieldResult, FindingCollector, ObjectView, Rule, rules};
use crate::rules::{Origin, RuleContext};

rules! {
    GROUP_REMOVED = Rule::warn("tailscale/group-removed", GROUP_FIELD, "An update removes the proxy-group annotation from an object that the operator has provisioned.")
        .with_details(
            "The operator uses this annotation to find the resources to clean up, so they are orphaned. Since \
             v1.104, it does clean up after an exposed Service.",
        )
        .with_old_example(EXAMPLE_GROUP_ANNOTATION)
        .with_example(EXAMPLE_EXPOSED_SERVICE, "", EXAMPLE_GROUP_ANNOTATION);
    GROUP_ADDED = Rule::warn("tailscale/group-added", GROUP_FIELD, "An update adds the proxy-group annotation to a Service that has a standalone proxy.")
        .with_details(
            "The operator does not delete the Service's standalone proxy. It does delete that of an Ingress.",
        )
        .with_old_example("")
        .with_example(EXAMPLE_EXPOSED_SERVICE, EXAMPLE_GROUP_ANNOTATION, "");
}

/// The finalizer of an object with a standalone proxy, and of an egress Service on a proxy group.
pub const FINALIZER: &str = "tailscale.com/finalizer";

/// Returns whether the operator has provisioned `old`, which is true if `old` has `finalizer`. A manifest from Git has
/// no finalizers, so `was_proxied`, whether its annotations and spec request a proxy, decides instead.
pub fn is_provisioned(context: &RuleContext, old: &ObjectView, finalizer: &str, was_proxied: bool) -> bool {
    let is_absent = |path| old.get_path(path).is_ok_and(|field| !field.is_present());
    let is_from_git =
        context.origin == Origin::Manifest && is_absent("metadata.uid") && is_absent("metadata.finalizers");
    old.has_finalizer(finalizer) || is_from_git && was_proxied
}

pub fn validate_group_removal(
    context: &RuleContext,
    was_provisioned: impl Fn(&ObjectView) -> bool,
    findings: &mut FindingCollector,
) -> FieldResult {
    let Some(old) = context.old else { return Ok(()) };
    let (old_group, group) =
        (old.get_annotation(PROXY_GROUP_ANNOTATION)?, context.object.get_annotation(PROXY_GROUP_ANNOTATION)?);
    if old_group.is_non_empty_string()? && !group.is_non_empty_string()? && was_provisioned(&old) {
        let is_service = context.gvk.kind == "Service";
        let version_note = if is_service { " (except for an exposed Service since v1.104)" } else { "" };
        findings.report_path(GROUP_REMOVED, &group.path).emit_invalid(format_args!(
            "removing proxy group {} orphans the resources that the operator created{version_note}; delete and \
             recreate the object instead",
            old_group.to_quoted()
        ));
    }
    Ok(())
}

pub fn validate_group_addition(
    context: &RuleContext,
    had_standalone_proxy: impl Fn(&ObjectView) -> bool,
    findings: &mut FindingCollector,
) -> FieldResult {
    let Some(old) = context.old else { return Ok(()) };
    let group = context.object.get_annotation(PROXY_GROUP_ANNOTATION)?;
    if !old.get_annotation(PROXY_GROUP_ANNOTATION)?.is_present()
        && group.is_non_empty_string()?
        && had_standalone_proxy(&old)
    {
        findings.report_path(GROUP_ADDED, &group.path).emit_invalid(
            "adding a proxy group orphans the Service's standalone proxy; delete and recreate the Service instead",
        );
    }
    Ok(())
}
