//! Validates the KubeadmControlPlane, the worker groups and the bootstrap templates that a Cluster renders.

use bumpalo::Bump;

use super::simulate_apply::{ApplySimulator, ApplyTarget, Simulators};
use crate::engine::{Finding, Json, Severity, remove_preexisting_findings};
use crate::go::template::value::UNKNOWN_PLACEHOLDER;
use crate::rules::meta_rules::UNRESOLVED_PLACEHOLDER;
use crate::rules::{Gvk, convert_to_version};
use crate::topology::{ComponentRole, DesiredState, Pool, parse_field_path};

/// The rules that do not apply to a rendered control plane or worker group. The topology controller upgrades one minor
/// version at a time and sets the reference itself, and `topology/variable` reports an invalid version.
const SKIPPED_RULE_IDS: [&str; 3] = ["capi/version-skip", "capi/reference", "capi/version-format"];

/// One pool of a Cluster before and after a change.
#[derive(Clone, Copy)]
pub struct PoolChange<'a, 'r> {
    pub state: &'r DesiredState<'a>,
    pub pool: &'r Pool<'a>,
    pub old: Option<(&'r DesiredState<'a>, &'r Pool<'a>)>,
    /// Whether the Cluster exists, but its old class or the old template of this pool is unavailable.
    pub is_old_unknown: bool,
}

/// A rendered object and its old version.
pub type ObjectVersions<'a> = (Json<'a>, Option<Json<'a>>);

impl<'a> PoolChange<'a, '_> {
    /// Builds the KubeadmControlPlane, MachineDeployment or MachinePool.
    pub fn build_pool_objects(&self) -> Option<ObjectVersions<'a>> {
        Some((
            self.pool.build_object(self.state)?,
            self.old.and_then(|(state, pool)| pool.build_object(state)),
        ))
    }

    /// Builds the bootstrap template of a worker group.
    pub fn build_bootstrap_templates(&self, arena: &'a Bump) -> Option<ObjectVersions<'a>> {
        let build_template = |(state, pool): (&DesiredState<'a>, &Pool<'a>)| {
            Some(ApplySimulator::build_apply_configuration(pool.get_bootstrap_template()?, state, arena))
        };
        Some((build_template((self.state, self.pool))?, self.old.and_then(build_template)))
    }

    /// Validates an update if there is an old object, because Cluster API changes these kinds in place.
    pub fn validate_pool_object(
        &self,
        (new, old): ObjectVersions<'a>,
        simulators: Simulators,
        arena: &'a Bump,
    ) -> Vec<Finding> {
        let is_control_plane = self.pool.get_role() == ComponentRole::ControlPlane;
        // The schemas of the Cluster and the class cover every field of a worker group.
        let simulator =
            ApplySimulator { crds: simulators.new.crds.filter(|_| is_control_plane), ..simulators.new };
        let old = old.and_then(|old| convert_to_version(old, Gvk::from_object(new), arena));
        let mut findings =
            simulator.simulate_apply(new, old.map_or(ApplyTarget::Absent, ApplyTarget::Rendered), arena);
        let metadata_path = parse_field_path("metadata", &[]);
        findings.retain(|Finding { rule, field, .. }| {
            let is_reported_at_source = is_control_plane && field.0.starts_with(&metadata_path.0)
                || rule.id.starts_with("schema/")
                    && self.pool.trace_copied_field(self.state, field).is_some();
            !SKIPPED_RULE_IDS.contains(&rule.id) && !is_reported_at_source
        });
        self.filter_uncertain_findings(findings, new)
    }

    /// Validates a create, because Cluster API replaces a changed bootstrap template with a new object.
    pub fn validate_bootstrap_template(
        &self,
        (new, old): ObjectVersions<'a>,
        simulators: Simulators,
        arena: &'a Bump,
    ) -> Vec<Finding> {
        let mut findings = simulators.new.simulate_apply(new, ApplyTarget::Absent, arena);
        if let Some(old) = old.filter(|_| !findings.is_empty()) {
            // Ratcheting compares field paths, so both objects need the same API version.
            let old = convert_to_version(old, Gvk::from_object(new), arena).unwrap_or(old);
            remove_preexisting_findings(
                &mut findings,
                &simulators.old.simulate_apply(old, ApplyTarget::Absent, arena),
            );
        }
        self.filter_uncertain_findings(findings, new)
    }

    /// Removes the warnings about values that only Cluster API can compute, such as generated names. Downgrades the
    /// denials that the unknown old object may already have.
    fn filter_uncertain_findings(&self, mut findings: Vec<Finding>, object: Json) -> Vec<Finding> {
        findings.retain(|finding| {
            let value = finding.field.resolve_value(object);
            finding.rule != UNRESOLVED_PLACEHOLDER
                || value.is_placeholder() && !value.as_str_or_empty().contains(UNKNOWN_PLACEHOLDER)
        });
        if self.is_old_unknown {
            findings.iter_mut().for_each(|finding| finding.severity = Severity::Warn);
        }
        findings
    }
}
