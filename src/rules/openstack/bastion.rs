//! Validates `spec.bastion` of an OpenStackCluster.

use super::examples::EXAMPLE_CLUSTER;
use crate::engine::{FieldResult, FindingCollector, ObjectView, Rule, rules};
use crate::rules::RuleContext;

rules! {
    BASTION_REMOVAL = Rule::deny("openstack/bastion-removal", "spec.bastion", "An update removes `spec.bastion` while the bastion is enabled.")
        .with_details(
            "Set `enabled: false` first, so that the controller deletes the server. Then remove `spec.bastion` in \
             a second update.",
        )
        .with_old_example("  bastion: {enabled: true}")
        .with_example(EXAMPLE_CLUSTER, "  bastion: null", "  bastion: {enabled: false}");
}

pub fn validate_bastion_removal(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let bastion = context.object.get_path("spec.bastion")?;
    let was_enabled = |old: ObjectView| has_enabled_bastion(&old.get("spec").as_object()?);
    if !bastion.is_present() && context.old.is_some_and(|old| was_enabled(old).unwrap_or(false)) {
        let message = "cannot be removed while the bastion is enabled; set spec.bastion.enabled to false first, and remove \
             spec.bastion in a second update";
        findings.report_field(BASTION_REMOVAL, &bastion).emit_forbidden(message);
    }
    Ok(())
}

/// Returns whether `spec` has a bastion whose `enabled` is true or unset.
pub fn has_enabled_bastion(spec: &ObjectView) -> FieldResult<bool> {
    let bastion = spec.get("bastion");
    Ok(bastion.is_present() && bastion.as_object()?.get("enabled").as_bool()?.unwrap_or(true))
}
