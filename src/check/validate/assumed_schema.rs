//! Validates an object against the CRD of a release that the cluster may not run.

use bumpalo::Bump;
use foldhash::HashSet;

use super::context::ValidationContext;
use crate::engine::{Finding, Severity};
use crate::pipeline::{ApplyRequest, Request};

/// Returns the schema findings for `request` as warnings, or `None` if no release is assumed for its kind.
///
/// This is a separate pass, so that the fields which that CRD prunes or defaults cannot alter `rule_findings`.
pub fn validate_with_assumed_schema(
    request: &ApplyRequest,
    rule_findings: &[Finding],
    context: &ValidationContext,
) -> Option<Vec<Finding>> {
    if request.crd.is_some() {
        return None;
    }
    let (release, crds) = context.crds.load_assumed_release(request.gvk)?;
    let (request, arena) =
        (ApplyRequest { crd: Some(crds.find_crd(request.gvk).ok()??), ..*request }, Bump::new());
    let mut findings = context.validator.validate(Request::Apply(&request), &arena, usize::MAX).findings;
    let reported_fields: HashSet<_> = rule_findings.iter().map(|finding| &finding.field).collect();
    findings.retain(|finding| {
        finding.rule.id.starts_with("schema/") && !reported_fields.contains(&finding.field)
    });
    for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Deny) {
        finding.severity = Severity::Warn;
        finding.message += &format!(" (only a warning, because provider {release} is assumed)");
    }
    Some(findings)
}
