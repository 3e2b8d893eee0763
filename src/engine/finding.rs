//! Findings, and the result of validating one object.

use super::{FieldPath, Json, Mode, Ratchet, Rule, SemanticValue, Severity, SeverityPolicy};

/// The types of field error in Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldErrorType {
    Required,
    Invalid,
    Forbidden,
    Duplicate,
    NotSupported,
}

impl FieldErrorType {
    /// Returns the `reason` of a status cause, and the label that Kubernetes prints for that reason.
    pub fn get_reason_and_label(self) -> (&'static str, &'static str) {
        match self {
            Self::Required => ("FieldValueRequired", "Required value"),
            Self::Invalid => ("FieldValueInvalid", "Invalid value"),
            Self::Forbidden => ("FieldValueForbidden", "Forbidden"),
            Self::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            Self::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
        }
    }
}

/// One violation of a rule by one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: &'static Rule,
    pub severity: Severity,
    pub error_type: FieldErrorType,
    pub field: FieldPath,
    /// Names the value, the cause and the remedy.
    pub message: String,
    /// The hash of the offending value, for ratcheting.
    pub value_hash: Option<u64>,
}

impl Finding {
    /// Returns a finding with the default severity of `rule`.
    pub fn new(rule: &'static Rule, error_type: FieldErrorType, field: FieldPath, message: String) -> Self {
        Self { rule, severity: rule.severity, error_type, field, message, value_hash: None }
    }

    /// Sets `value_hash` to the hash of `field` in `object`, unless the rule has specified an offending value.
    pub fn set_default_value_hash(&mut self, object: Json) {
        self.value_hash
            .get_or_insert_with(|| SemanticValue(self.field.resolve_value(object)).compute_fingerprint());
    }

    pub fn compute_ratchet_key(&self) -> u64 {
        self.field
            .with_path_ref(|path| Ratchet::compute_key(self.rule, path, self.value_hash.unwrap_or_default()))
    }

    /// Sets the configured severity, unless the finding is already downgraded. Returns false if the rule is off.
    pub fn apply_policy(&mut self, policy: &SeverityPolicy) -> bool {
        let severity = policy.resolve_severity(self.rule, self.severity != self.rule.severity);
        self.severity = severity.unwrap_or(self.severity);
        severity.is_some()
    }

    /// Downgrades a denial to a warning if `mode` is `Warn`, and states that in the message.
    pub fn apply_mode(&mut self, mode: Mode) {
        if mode == Mode::Warn && self.severity == Severity::Deny {
            self.severity = Severity::Warn;
            // The note is a prefix because the API server truncates long warnings.
            self.message.insert_str(0, "would be denied in enforce mode: ");
        }
    }
}

/// Removes from `findings` those that `old_findings` also contains.
pub fn remove_preexisting_findings(findings: &mut Vec<Finding>, old_findings: &[Finding]) {
    let mut ratchet: Ratchet = old_findings.iter().map(Finding::compute_ratchet_key).collect();
    findings.retain(|finding| ratchet.check_new(finding.compute_ratchet_key()));
}

#[derive(Debug, Default)]
pub struct ValidationResult {
    /// Denials first, and otherwise in the order in which they were reported.
    pub findings: Vec<Finding>,
    /// The number of findings that exceeded the limit and are not in `findings`.
    pub omitted_count: usize,
    /// The number of findings of each rule and severity, including the omitted ones.
    pub counts_by_rule: Vec<(&'static Rule, Severity, u64)>,
    /// The rules whose denials an exception has downgraded to warnings.
    pub excepted_rules: Vec<&'static Rule>,
}

impl ValidationResult {
    pub fn from_findings(findings: Vec<Finding>) -> Self {
        let mut result = Self::default();
        for finding in &findings {
            result.add_to_count(finding.rule, finding.severity, 1);
        }
        result.findings = findings;
        result.sort_findings();
        result
    }

    /// Adds `count` to the number of findings of `rule` and `severity`, and returns the sum.
    pub fn add_to_count(&mut self, rule: &'static Rule, severity: Severity, count: u64) -> u64 {
        let counts = &mut self.counts_by_rule;
        let entry = match counts.iter().position(|entry| entry.0.id == rule.id && entry.1 == severity) {
            Some(index) => &mut counts[index],
            None => counts.push_mut((rule, severity, 0)),
        };
        entry.2 += count;
        entry.2
    }

    /// Appends the findings and counts of `other`.
    pub fn merge(&mut self, other: Self) {
        for (rule, severity, count) in other.counts_by_rule {
            self.add_to_count(rule, severity, count);
        }
        self.omitted_count += other.omitted_count;
        self.excepted_rules.extend(other.excepted_rules);
        self.findings.extend(other.findings);
        self.sort_findings();
    }

    /// Removes the findings that match `predicate`, and subtracts them from the counts.
    pub fn remove_findings(&mut self, mut predicate: impl FnMut(&Finding) -> bool) {
        for finding in self.findings.extract_if(.., |finding| predicate(finding)) {
            let mut entries = self.counts_by_rule.iter_mut();
            if let Some(entry) =
                entries.find(|entry| entry.0.id == finding.rule.id && entry.1 == finding.severity)
            {
                entry.2 -= 1;
            }
        }
        self.counts_by_rule.retain(|&(_, _, count)| count > 0);
    }

    /// Omits all but the first `max_findings` findings. The counts do not change.
    pub fn truncate(&mut self, max_findings: usize) {
        self.omitted_count += self.findings.len().saturating_sub(max_findings);
        self.findings.truncate(max_findings);
    }

    /// Updates the counts and the order after an exception has downgraded the denials of `rules` in `findings`.
    pub fn record_waived_rules(&mut self, rules: Vec<&'static Rule>) {
        for (rule, severity, count) in std::mem::take(&mut self.counts_by_rule) {
            let is_waived = rules.iter().any(|waived| waived.id == rule.id);
            self.add_to_count(rule, if is_waived { Severity::Warn } else { severity }, count);
        }
        self.excepted_rules = rules;
        self.sort_findings();
    }

    pub fn is_denied(&self) -> bool {
        self.iter_rules(Severity::Deny).next().is_some()
    }

    pub fn apply_mode(&mut self, mode: Mode) {
        self.findings.iter_mut().for_each(|finding| finding.apply_mode(mode));
        self.counts_by_rule.iter_mut().for_each(|(_, severity, _)| mode.adjust_severity(severity));
    }

    /// Iterates over the rules that have a finding of `severity`.
    pub fn iter_rules(&self, severity: Severity) -> impl Iterator<Item = &'static Rule> {
        self.counts_by_rule.iter().filter(move |entry| entry.1 == severity).map(|(rule, ..)| *rule)
    }

    pub fn iter_findings(&self, severity: Severity) -> impl Iterator<Item = &Finding> + Clone {
        self.findings.iter().filter(move |finding| finding.severity == severity)
    }

    pub(super) fn sort_findings(&mut self) {
        if !self.findings.is_sorted_by_key(|finding| finding.severity) {
            self.findings.sort_by_key(|finding| finding.severity);
        }
    }
}
