//! Validates the objects that a Cluster renders, and traces each finding to its variable or patch.

use bumpalo::Bump;

use super::cluster_findings::{ClusterFindings, has_denial};
use super::pool::PoolChange;
use super::ratchet::{RenderFindings, select_new_findings};
use super::rollout::Renderings;
use super::simulate_apply::{ApplySimulator, ApplyTarget, Simulators};
use crate::engine::{
    Escaped, FieldErrorType, FieldPath, Finding, Json, Rule, Severity, remove_preexisting_findings,
};
use crate::pipeline::comparison::{Comparison, Defaults};
use crate::pipeline::exception::{Exception, Permission};
use crate::rules::meta_rules::NOT_COMPARED;
use crate::rules::topology::{NO_VALUE, NOT_RENDERED, ROLLOUT};
use crate::rules::{Config, Gvk, Lookup, ObjectKey, ObjectReader, Origin, convert_to_version};
use crate::schema::CrdRegistry;
use crate::topology::{
    ComponentRole, DesiredState, PatchedTemplate, Pool, TopologyCluster, TracedFinding, parse_field_path,
};

/// The configuration and the data sources of the topology step.
#[derive(Clone, Copy)]
pub struct TopologyValidator<'a> {
    pub config: &'a Config,
    pub origin: Origin,
    /// Serves the lookups of the rules.
    pub reader: &'a dyn ObjectReader,
    /// Reads the infrastructure cluster that the API server stores.
    pub live_reader: &'a dyn ObjectReader,
    pub crds: Option<&'a CrdRegistry>,
}

/// The renderings of a Cluster before and after a change.
#[derive(Clone, Copy)]
pub struct TopologyChange<'a, 'r> {
    pub new: &'r DesiredState<'a>,
    /// `None` if the Cluster is created.
    pub old_cluster: Option<TopologyCluster<'a>>,
    /// The rendering of `old_cluster`, or `None` if its class is unknown.
    pub old: Option<&'r DesiredState<'a>>,
}

#[derive(Default)]
pub struct ChangeResult {
    /// The findings that the change introduces, denials first.
    pub findings: Vec<TracedFinding>,
    /// The rules that the exception of the live infrastructure cluster has waived.
    pub excepted_rules: Vec<&'static Rule>,
}

/// The old and new rendering of one template.
#[derive(Clone, Copy)]
struct RenderedObjects<'a> {
    new: Json<'a>,
    old: Option<Json<'a>>,
    /// `old` in the API version of `new`, if it can be converted.
    converted_old: Option<Json<'a>>,
}

impl<'a> TopologyValidator<'a> {
    pub fn validate_change(&self, change: TopologyChange<'a, '_>, arena: &'a Bump) -> ChangeResult {
        let new = change.new;
        let mut findings = select_new_findings(
            self.config,
            get_render_findings(new),
            change.old.map_or_default(get_render_findings),
            self.origin == Origin::Manifest,
        );
        let mut excepted_rules = Vec::new();
        // Cluster API stops at a rendering error, and further findings would mostly result from that error.
        if !has_denial(&findings) {
            findings = self.validate_rendered_objects(change, findings, &mut excepted_rules, arena);
        }
        // The create of a provisioned Cluster is a move or a restore.
        if change.old_cluster.is_none() && new.cluster.is_provisioned() {
            findings.iter_mut().for_each(|traced| traced.finding.severity = Severity::Warn);
        }
        findings.sort_by_key(|traced| traced.finding.severity);
        new.redact_findings(&mut findings, change.old_cluster, change.old);
        ChangeResult { findings, excepted_rules }
    }

    /// Returns `traced` with its configured severity, or an empty list if its rule is off.
    pub(super) fn filter_by_policy(&self, mut traced: TracedFinding) -> Vec<TracedFinding> {
        Vec::from_iter(traced.finding.apply_policy(&self.config.policy).then_some(traced))
    }

    /// Returns `findings`, followed by the findings of each object that `change` renders.
    fn validate_rendered_objects(
        &self,
        change: TopologyChange<'a, '_>,
        findings: Vec<TracedFinding>,
        excepted_rules: &mut Vec<&'static Rule>,
        arena: &'a Bump,
    ) -> Vec<TracedFinding> {
        let Self { config, origin, reader, crds, .. } = *self;
        let simulator = ApplySimulator { config, origin, reader, crds };
        let old_reader = change.old.map(|old| simulator.build_reader(old, None, arena));
        let old_reader = old_reader.as_ref().map(|reader| reader as &dyn ObjectReader);
        let new_reader = simulator.build_reader(change.new, old_reader, arena);
        let simulators = Simulators {
            new: ApplySimulator { reader: &new_reader, ..simulator },
            old: ApplySimulator { reader: old_reader.unwrap_or(reader), ..simulator },
        };
        let mut collected = ClusterFindings::new(change.new, origin, findings);
        for template in &change.new.templates {
            let findings = self.validate_template(template, change, simulators, excepted_rules, arena);
            collected.add_findings(findings, |finding| Some(change.trace_finding(template, finding)));
        }
        // The server reads no control plane or bootstrap template, and `audit` validates the stored objects.
        for pool in change.new.pools.iter().filter(|_| origin == Origin::Manifest) {
            self.validate_pool(pool, change, simulators, &mut collected, arena);
            if let Some(old) = change.old {
                let renderings = Renderings { old, new: change.new, defaults: self.get_defaults(), arena };
                self.report_rollout(pool, renderings, &mut collected);
            }
        }
        collected.into_findings()
    }

    fn get_defaults(&self) -> Defaults<'a> {
        Defaults { config: self.config, crds: self.crds }
    }

    /// Reports the first rendered object whose change replaces the machines of `pool`.
    fn report_rollout<'r>(
        &self,
        pool: &'r Pool<'a>,
        renderings: Renderings<'a, 'r>,
        collected: &mut ClusterFindings,
    ) {
        let diffs = renderings.diff_pool(pool);
        let Some(diff) = diffs.iter().find(|diff| !diff.comparison.is_unconverted()) else { return };
        let finding = diff
            .describe_rollout(pool)
            .and_then(|(field, message)| self.build_finding_if_enabled(ROLLOUT, field, message));
        collected.add_findings(Vec::from_iter(finding), |finding| {
            Some(TracedFinding { provenance: renderings.trace_field(diff, &finding.field)?, finding })
        });
    }

    /// Validates the object and the bootstrap template of `pool`.
    fn validate_pool(
        &self,
        pool: &Pool<'a>,
        change: TopologyChange<'a, '_>,
        simulators: Simulators,
        collected: &mut ClusterFindings,
        arena: &'a Bump,
    ) {
        let old = change.old.and_then(|old| Some((old, old.find_pool(pool.get_role())?)));
        let is_old_unknown = change.old_cluster.is_some()
            && (change.old.is_none_or(|old| old.pools.is_empty())
                || old
                    .is_some_and(|(_, old)| old.config_template.is_none() && pool.config_template.is_some()));
        let pool_change = PoolChange { state: change.new, pool, old, is_old_unknown };
        if let Some(objects) = pool_change.build_pool_objects() {
            let findings = pool_change.validate_pool_object(objects, simulators, arena);
            collected.add_findings(findings, |finding| {
                match pool.trace_copied_field(change.new, &finding.field) {
                    Some(provenance) => Some(TracedFinding { finding, provenance }),
                    None => Some(change.trace_finding(pool.config_template.as_ref()?, finding)),
                }
            });
        }
        if let Some(objects) = pool_change.build_bootstrap_templates(arena) {
            let findings = pool_change.validate_bootstrap_template(objects, simulators, arena);
            collected.add_findings(findings, |finding| {
                Some(change.trace_finding(pool.config_template.as_ref()?, finding))
            });
        }
    }

    fn validate_template(
        &self,
        template: &PatchedTemplate<'a>,
        change: TopologyChange<'a, '_>,
        simulators: Simulators,
        excepted_rules: &mut Vec<&'static Rule>,
        arena: &'a Bump,
    ) -> Vec<Finding> {
        let old = change.old.and_then(|old| Some((old, old.find_template(template.get_role())?)));
        let old = old.filter(|(_, old)| old.get_reference().kind == template.get_reference().kind);
        if self.origin != Origin::Manifest && old.is_some_and(|(_, old)| old.has_same_output(template)) {
            return Vec::new();
        }
        let new = ApplySimulator::build_apply_configuration(template, change.new, arena);
        let old = old.map(|(state, old)| ApplySimulator::build_apply_configuration(old, state, arena));
        let converted_old = old.and_then(|old| convert_to_version(old, Gvk::from_object(new), arena));
        let objects = RenderedObjects { new, old, converted_old };
        match template.get_role() {
            ComponentRole::Infrastructure => {
                self.validate_infrastructure(objects, change, simulators, excepted_rules, arena)
            }
            _ => self.validate_machine_template(template, objects, simulators, arena),
        }
    }

    fn validate_infrastructure(
        &self,
        RenderedObjects { new, old, converted_old }: RenderedObjects<'a>,
        change: TopologyChange<'a, '_>,
        simulators: Simulators,
        excepted_rules: &mut Vec<&'static Rule>,
        arena: &'a Bump,
    ) -> Vec<Finding> {
        let (simulator, gvk) = (simulators.new, Gvk::from_object(new));
        if !self.config.has_rules_in_any_version(gvk) && simulator.find_crd(gvk).is_none() {
            // Only `topology/no-value` applies, so the live object is not needed.
            let mut findings = simulator.simulate_apply(new, ApplyTarget::Absent, arena);
            let old_findings =
                old.map_or_default(|old| simulator.simulate_apply(old, ApplyTarget::Absent, arena));
            remove_preexisting_findings(&mut findings, &old_findings);
            return findings;
        }
        let live_object =
            change.old_cluster.and_then(|cluster| self.get_live_infrastructure(gvk, cluster, arena));
        let (target, skip_reason) = match (live_object, converted_old) {
            (Some(Lookup::Found(live)), last_applied) => (ApplyTarget::Live { live, last_applied }, None),
            (None, _) => (ApplyTarget::Absent, None),
            (Some(Lookup::NotFound), _) => {
                (ApplyTarget::Absent, Some("the infrastructure cluster does not exist yet"))
            }
            (Some(Lookup::Unknown), Some(old)) => (
                ApplyTarget::Rendered(old),
                (self.origin != Origin::Manifest).then_some("the infrastructure cluster cannot be read"),
            ),
            (Some(Lookup::Unknown), None) => {
                (ApplyTarget::Absent, Some("the old Cluster cannot be rendered in this API version"))
            }
        };
        let mut findings = simulator.simulate_apply(new, target, arena);
        if let Some(old) = old.filter(|_| !findings.is_empty()) {
            let old = converted_old.unwrap_or(old);
            remove_preexisting_findings(&mut findings, &simulators.old.simulate_apply(old, target, arena));
        }
        if let ApplyTarget::Live { live, .. } = target
            && let Some(exception) = Exception::from_object(live)
        {
            let permission = Permission::Assumed("if Cluster API's manager has the RBAC verb \"exempt\", ");
            *excepted_rules = exception.waive_denials(&mut findings, || permission);
        }
        if let Some(reason) = skip_reason {
            findings.iter_mut().for_each(|finding| finding.severity = Severity::Warn);
            let rule = if self.origin == Origin::Manifest { NOT_COMPARED } else { NOT_RENDERED };
            let key = change.old_cluster.and_then(|cluster| build_infrastructure_key(gvk, cluster));
            let error = key.and_then(|key| self.live_reader.get_error(key));
            let cause = error.map_or_default(|error| format!(" ({})", Escaped(error)));
            let message = format!("{reason}{cause}, so changes to {} were not validated", Escaped(gvk.kind));
            findings.extend(self.build_finding_if_enabled(rule, parse_field_path("spec", &[]), message));
        }
        findings
    }

    /// Looks up the infrastructure cluster that Cluster API would update. Returns `None` if it would create one.
    fn get_live_infrastructure(
        &self,
        gvk: Gvk,
        old_cluster: TopologyCluster<'a>,
        arena: &'a Bump,
    ) -> Option<Lookup<Json<'a>>> {
        let is_stored = self.origin != Origin::Manifest || !old_cluster.get_path("metadata.uid").is_null();
        match build_infrastructure_key(gvk, old_cluster) {
            Some(key) => Some(self.live_reader.get_object(key, arena)),
            None => (!is_stored).then_some(Lookup::Unknown),
        }
    }

    /// Validates a create, because Cluster API replaces a changed machine template with a new object.
    fn validate_machine_template(
        &self,
        template: &PatchedTemplate,
        RenderedObjects { new, old, converted_old }: RenderedObjects<'a>,
        simulators: Simulators,
        arena: &'a Bump,
    ) -> Vec<Finding> {
        let simulator = simulators.new;
        let mut findings = simulator.simulate_apply(new, ApplyTarget::Absent, arena);
        let Some(old) = old else { return findings };
        let is_rotated = || {
            converted_old.is_none_or(|old| {
                !Comparison::new(old, new, self.get_defaults(), arena).diff_specs().is_empty()
            })
        };
        if !findings.is_empty() && (self.origin != Origin::Manifest || !is_rotated()) {
            let old_findings = simulators.old.simulate_apply(old, ApplyTarget::Absent, arena);
            remove_preexisting_findings(&mut findings, &old_findings);
        }
        if self.origin == Origin::Manifest && converted_old.is_none() {
            let reference = template.get_reference();
            let message = format!("{reference} had a different apiVersion, so its machines may be replaced");
            findings.extend(self.build_finding_if_enabled(
                NOT_COMPARED,
                parse_field_path("apiVersion", &[]),
                message,
            ));
        }
        findings
    }

    /// Returns a finding with its configured severity, or `None` if `rule` is off.
    fn build_finding_if_enabled(
        &self,
        rule: &'static Rule,
        field: FieldPath,
        message: String,
    ) -> Option<Finding> {
        let mut finding = Finding::new(rule, FieldErrorType::Invalid, field, message);
        finding.apply_policy(&self.config.policy).then_some(finding)
    }
}

impl<'a> TopologyChange<'a, '_> {
    fn trace_finding(&self, template: &PatchedTemplate<'a>, finding: Finding) -> TracedFinding {
        let unset_variable =
            (finding.rule == NO_VALUE).then(|| self.new.trace_no_value(template, &finding.field)).flatten();
        let provenance =
            unset_variable.unwrap_or_else(|| self.new.trace_provenance(template, &finding.field, self.old));
        TracedFinding { finding, provenance }
    }
}

fn get_render_findings<'r>(state: &'r DesiredState) -> RenderFindings<'r> {
    RenderFindings { findings: &state.findings, object: state.cluster.source }
}

fn build_infrastructure_key<'a>(gvk: Gvk<'a>, cluster: TopologyCluster<'a>) -> Option<ObjectKey<'a>> {
    let name = cluster.get_path("spec.infrastructureRef.name").as_str()?;
    Some(ObjectKey { gvk, namespace: cluster.get_namespace(), name })
}
