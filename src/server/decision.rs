//! Applies the server's mode to a validation result and logs the decision. The log contains no field values.

use itertools::Itertools;
use tracing::info;

use super::admission::{AdmissionRequest, AuditAnnotations};
use crate::engine::{Mode, Severity, ValidationResult};

/// The maximum number of field paths in a log line.
const MAX_LOGGED_FIELDS: usize = 20;

/// Applies `mode` to `result` and returns the audit annotations. Logs the request if it is denied, or if it is allowed
/// only because of warn mode or an exception.
pub fn apply_mode_and_log(
    admission: &AdmissionRequest,
    result: &mut ValidationResult,
    mode: Mode,
) -> AuditAnnotations {
    let mut annotations = AuditAnnotations::new();
    let warned_rules = result.iter_rules(Severity::Warn).filter(|rule| !result.excepted_rules.contains(rule));
    let warned_rule_ids = warned_rules.map(|rule| rule.id).collect_vec();
    if !warned_rule_ids.is_empty() {
        annotations.insert("warned", warned_rule_ids.join(","));
    }

    let (outcome, rules) = match mode {
        _ if !result.is_denied() => ("excepted", result.excepted_rules.clone()),
        Mode::Enforce => ("denied", result.iter_rules(Severity::Deny).collect()),
        Mode::Warn => ("would-deny", result.iter_rules(Severity::Deny).collect()),
    };
    if !rules.is_empty() {
        let findings =
            result.findings.iter().filter(|finding| rules.iter().any(|rule| rule.id == finding.rule.id));
        let fields = findings
            .take(MAX_LOGGED_FIELDS)
            .map(|finding| finding.field.to_path_string())
            .collect_vec()
            .join(",");
        let rules = rules.iter().map(|rule| rule.id).collect_vec().join(",");
        log_decision(admission, outcome, &rules, &fields);
        annotations.insert(outcome, rules);
    }
    result.apply_mode(mode);
    annotations
}

fn log_decision(admission: &AdmissionRequest, outcome: &str, rules: &str, fields: &str) {
    let user = admission.get_username();
    let [uid, user, kind, namespace, name] =
        [admission.uid, &user, admission.gvk.kind, admission.namespace, admission.name]
            .map(|text| &text[..text.floor_char_boundary(256)]);
    let (operation, dry_run) = (admission.operation, admission.is_dry_run);
    info!(message = outcome, uid, user, operation, kind, namespace, name, rules, fields, dry_run);
}
