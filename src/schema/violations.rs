//! Collects schema violations, with the flags that ratcheting and CEL validation read.

use std::fmt::Display;

use foldhash::HashSet;

use super::old_value::CorrelatedOldValue;
use crate::engine::{FieldErrorType, FieldPath, FieldPathRef, Finding, Json, Rule, Segment, Severity};

pub struct Violation {
    pub finding: Finding,
    blocks_cel: bool,
    skips_ratcheting: bool,
}

impl Violation {
    /// Marks a violation that makes the API server skip CEL rules, because they assume valid types and sizes.
    pub fn mark_blocks_cel(&mut self) {
        self.blocks_cel = true;
    }

    /// Marks a violation that is reported even if the value is unchanged.
    pub fn disable_ratcheting(&mut self) {
        self.skips_ratcheting = true;
    }
}

#[derive(Default)]
pub struct ViolationList(Vec<Violation>);

impl ViolationList {
    pub fn add_violation(
        &mut self,
        rule: &'static Rule,
        error_type: FieldErrorType,
        path: &FieldPathRef,
        message: impl Display,
    ) -> &mut Violation {
        let finding = Finding::new(rule, error_type, path.into(), message.to_string());
        self.0.push_mut(Violation { finding, blocks_cel: false, skips_ratcheting: false })
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Adds each violation of `other` whose field has none in this list, as a warning that ends with `explanation`.
    pub fn with_warnings_from(mut self, other: Self, explanation: &str) -> Self {
        let fields: HashSet<_> = self.0.iter().map(|violation| violation.finding.field.clone()).collect();
        for mut violation in
            other.0.into_iter().filter(|violation| !fields.contains(&violation.finding.field))
        {
            violation.finding.severity = Severity::Warn;
            violation.finding.message += &format!("; {explanation}");
            self.0.push(violation);
        }
        self
    }

    pub fn without_ratcheting(mut self) -> Self {
        self.0.iter_mut().for_each(Violation::disable_ratcheting);
        self
    }

    /// Removes the violations at or below the top-level field `key`.
    pub fn without_top_level_field(mut self, key: &str) -> Self {
        self.0.retain(
            |violation| !matches!(violation.finding.field.0.first(), Some(Segment::Key(first)) if first == key),
        );
        self
    }

    pub fn filter_by_rule(mut self, rule: &Rule) -> Self {
        self.0.retain(|violation| violation.finding.rule.id == rule.id);
        self
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn find_first_denial(&self) -> Option<&Finding> {
        self.0.iter().map(|violation| &violation.finding).find(|finding| finding.severity == Severity::Deny)
    }

    pub fn has_violation_at(&self, field: &FieldPath) -> bool {
        self.0.iter().any(|violation| violation.finding.field == *field)
    }

    pub fn has_cel_blocker(&self) -> bool {
        self.0.iter().any(|violation| violation.blocks_cel)
    }

    /// Removes the ratchetable violations from `start_index` on if `value` equals `old`.
    pub fn apply_ratcheting<'a>(
        &mut self,
        start_index: usize,
        value: Json<'a>,
        old: Option<CorrelatedOldValue<'a>>,
    ) {
        if self.0.len() > start_index && old.is_some_and(|old| old.is_equal_to(value)) {
            self.0.extract_if(start_index.., |violation| !violation.skips_ratcheting).for_each(drop);
        }
    }

    pub fn into_findings(self) -> impl Iterator<Item = Finding> {
        self.0.into_iter().map(|violation| violation.finding)
    }
}
