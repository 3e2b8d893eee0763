//! Collects the findings of the objects that one Cluster renders.

use foldhash::HashSet;

use crate::engine::{FieldPath, Finding, Severity};
use crate::pipeline::exception::{Exception, Permission, append_rejection_note};
use crate::rules::Origin;
use crate::rules::meta_rules::UNRESOLVED_PLACEHOLDER;
use crate::topology::{DesiredState, TracedFinding};

const MAX_FINDINGS_PER_CLUSTER: usize = 100;

pub struct ClusterFindings<'a, 'r> {
    state: &'r DesiredState<'a>,
    origin: Origin,
    findings: Vec<TracedFinding>,
    /// The components of a Cluster mostly share templates and variables, and so have equal findings.
    dedup_keys: HashSet<(&'static str, String, [FieldPath; 2])>,
}

impl<'a, 'r> ClusterFindings<'a, 'r> {
    /// `findings` are those of the rendering of `state` itself.
    pub fn new(state: &'r DesiredState<'a>, origin: Origin, findings: Vec<TracedFinding>) -> Self {
        Self { state, origin, findings, dedup_keys: HashSet::default() }
    }

    /// Adds the `findings` of one object, each with the provenance that `trace_finding` returns.
    pub fn add_findings(
        &mut self,
        mut findings: Vec<Finding>,
        trace_finding: impl Fn(Finding) -> Option<TracedFinding>,
    ) {
        self.apply_exception(&mut findings);
        findings.retain(|finding| self.state.findings.is_empty() || finding.rule != UNRESOLVED_PLACEHOLDER);
        findings.sort_by_key(|finding| finding.severity);
        // The first denial is kept even if it exceeds `MAX_FINDINGS_PER_CLUSTER`.
        let has_first_denial = !has_denial(&self.findings)
            && findings.first().is_some_and(|finding| finding.severity == Severity::Deny);
        let remaining_count = MAX_FINDINGS_PER_CLUSTER.saturating_sub(self.findings.len());
        findings.truncate(remaining_count.max(has_first_denial.into()));
        let traced = findings.into_iter().filter_map(trace_finding);
        self.findings.extend(traced.filter(|traced| self.dedup_keys.insert(traced.get_dedup_key())));
    }

    pub fn into_findings(self) -> Vec<TracedFinding> {
        self.findings
    }

    fn apply_exception(&self, findings: &mut [Finding]) {
        match Exception::from_object(self.state.cluster.source) {
            Some(exception) if self.origin == Origin::Manifest => {
                exception.waive_denials(findings, || Permission::Granted);
            }
            Some(_) => {
                let reason = "Cluster API writes the infrastructure cluster, so annotate that object instead of the Cluster";
                let denials = findings.iter_mut().filter(|finding| finding.severity == Severity::Deny);
                denials.for_each(|finding| append_rejection_note(finding, reason));
            }
            None => {}
        }
    }
}

pub fn has_denial(findings: &[TracedFinding]) -> bool {
    findings.iter().any(|traced| traced.finding.severity == Severity::Deny)
}
