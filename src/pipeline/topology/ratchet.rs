//! Applies ratcheting, the severity policy and exceptions to the findings of rendering itself.

use std::hash::BuildHasher;

use itertools::Itertools;

use crate::engine::{Finding, Json, Ratchet, get_hasher};
use crate::pipeline::exception::{Exception, Permission};
use crate::rules::Config;
use crate::rules::topology::NOT_RENDERED;
use crate::topology::{SourceDocument, TracedFinding};

/// The findings of one rendering or class, such as invalid variables and failed patches.
#[derive(Clone, Copy, Default)]
pub struct RenderFindings<'a> {
    pub findings: &'a [TracedFinding],
    /// The Cluster or ClusterClass that has the findings.
    pub object: Json<'a>,
}

impl RenderFindings<'_> {
    /// A failed patch has no single offending value. It is identified by its error and by the input that it is traced
    /// to, which distinguishes two passwords whose errors are equal after redaction.
    fn compute_ratchet_key(&self, TracedFinding { finding, provenance }: &TracedFinding) -> u64 {
        let value_hash = finding.value_hash.unwrap_or_else(|| {
            let is_traced =
                provenance.document == SourceDocument::Cluster && provenance.description.is_some();
            let input = if is_traced { provenance.field.resolve_value(self.object) } else { Json::Null };
            get_hasher().hash_one((&finding.message, input))
        });
        Finding { value_hash: Some(value_hash), ..finding.clone() }.compute_ratchet_key()
    }
}

/// Returns the findings of `new` that `old` does not have, with their configured severity. If `allows_exception` is
/// true, the exception of `new.object` is applied.
pub fn select_new_findings(
    config: &Config,
    new: RenderFindings,
    old: RenderFindings,
    allows_exception: bool,
) -> Vec<TracedFinding> {
    let mut ratchet: Ratchet = old.findings.iter().map(|traced| old.compute_ratchet_key(traced)).collect();
    // The notice that a part was not validated is never ratcheted.
    let is_new = |traced: &&TracedFinding| {
        traced.finding.rule == NOT_RENDERED || ratchet.check_new(new.compute_ratchet_key(traced))
    };
    let unique_findings = new.findings.iter().unique_by(|traced| traced.get_dedup_key());
    let mut findings = unique_findings.filter(is_new).cloned().collect_vec();
    findings.retain_mut(|traced| traced.finding.apply_policy(&config.policy));
    if let Some(exception) = Exception::from_object(new.object).filter(|_| allows_exception) {
        for traced in &mut findings {
            exception.waive_denials(std::slice::from_mut(&mut traced.finding), || Permission::Granted);
        }
    }
    findings
}
