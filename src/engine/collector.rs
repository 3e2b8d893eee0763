//! Collects the findings that rules report, with ratcheting and the configured severities.

use std::fmt::{Display, Write};
use std::hash::BuildHasher;

use foldhash::HashSet;

use super::{
    Field, FieldAccessError, FieldErrorType, FieldPath, FieldPathRef, FieldResult, Finding, Json,
    OBJECT_TYPE, Quoted, Ratchet, Rule, SemanticValue, SeverityPolicy, ValidationResult, get_hasher,
};

/// Exceeds the number of items that fit in a message.
const MAX_QUOTED_ITEMS: usize = 32;

enum RatchetState<'r> {
    /// The collector validates the old object, and only records its findings.
    Recording(Ratchet),
    /// The function validates the old object. It is called at the first finding, so most reviews never call it.
    Pending(&'r dyn Fn(&mut FindingCollector)),
    Recorded(Ratchet),
}

/// The destination of the findings of rules.
pub struct FindingCollector<'r> {
    policy: &'r SeverityPolicy,
    max_findings: usize,
    ratchet_state: RatchetState<'r>,
    downgrades_extra_rules: bool,
    mistyped_fields: HashSet<u64>,
    first_unresolved: Option<FieldPath>,
    result: ValidationResult,
}

impl<'r> FindingCollector<'r> {
    /// Returns a collector that formats up to `max_findings` findings of each rule and severity, and counts the rest.
    /// The limit is per rule, so that a denial is still available if an exception waives all those of another rule.
    pub fn new(policy: &'r SeverityPolicy, max_findings: usize) -> Self {
        Self {
            policy,
            max_findings,
            ratchet_state: RatchetState::Recorded(Ratchet::default()),
            downgrades_extra_rules: false,
            mistyped_fields: HashSet::default(),
            first_unresolved: None,
            result: ValidationResult::default(),
        }
    }

    /// Drops each finding that `validate_old` also reports.
    pub fn enable_ratcheting(&mut self, validate_old: &'r dyn Fn(&mut FindingCollector)) {
        self.ratchet_state = RatchetState::Pending(validate_old);
    }

    /// Downgrades the rules that are not `enforced_on_restore`, since a running cluster may violate them.
    pub fn downgrade_extra_rules(&mut self) {
        self.downgrades_extra_rules = true;
    }

    /// Starts a chain of checks of `subject`.
    pub fn with_subject<'c, T>(&'c mut self, subject: &'c T) -> CheckChain<'c, 'r, T> {
        CheckChain { subject, collector: self }
    }

    /// Returns the value of `result`, or reports its access error and returns `None`.
    pub fn ok_or_report<T>(&mut self, result: FieldResult<T>) -> Option<T> {
        result.map_err(|error| self.report_access_error(*error)).ok()
    }

    /// Starts a finding whose offending value is the value of `field`.
    pub fn report_field<'f>(
        &'f mut self,
        rule: &'static Rule,
        field: &'f Field<'f>,
    ) -> FindingBuilder<'f, 'r> {
        self.report_path(rule, &field.path).with_bad_fields([field])
    }

    /// Starts a finding that has no offending value.
    pub fn report_path<'f>(
        &'f mut self,
        rule: &'static Rule,
        path: &'f FieldPathRef<'f>,
    ) -> FindingBuilder<'f, 'r> {
        FindingBuilder {
            collector: self,
            rule,
            path,
            value_hash: None,
            enforced_on_restore: rule.enforced_on_restore,
            skips_ratcheting: false,
            is_downgraded: false,
        }
    }

    /// Runs `check`, and then replaces each field that it reported or skipped with the result of `map_field`.
    pub fn map_reported_fields(
        &mut self,
        check: impl FnOnce(&mut Self),
        map_field: impl Fn(&FieldPath) -> FieldPath,
    ) {
        let (start_index, had_unresolved) = (self.result.findings.len(), self.first_unresolved.is_some());
        check(self);
        let fields = self.result.findings[start_index..].iter_mut().map(|finding| &mut finding.field);
        for field in fields.chain(self.first_unresolved.as_mut().filter(|_| !had_unresolved)) {
            *field = map_field(field);
        }
    }

    pub fn has_mistyped_field(&self) -> bool {
        !self.mistyped_fields.is_empty()
    }

    /// Returns the first field that a rule skipped because it contains a placeholder.
    pub fn get_first_unresolved(&self) -> Option<&FieldPath> {
        self.first_unresolved.as_ref()
    }

    pub fn into_result(mut self) -> ValidationResult {
        self.result.sort_findings();
        self.result
    }

    fn report_access_error(&mut self, FieldAccessError { field, fingerprint, message }: FieldAccessError) {
        match message {
            None => _ = self.first_unresolved.get_or_insert(field),
            // Several rules may read one mistyped field, which is reported once.
            Some(message) if self.mistyped_fields.insert(get_hasher().hash_one(&field)) => {
                field.with_path_ref(|path| {
                    FindingBuilder { value_hash: Some(fingerprint), ..self.report_path(OBJECT_TYPE, path) }
                        .emit_invalid(message)
                });
            }
            Some(_) => {}
        }
    }

    /// Returns true if the finding with `key` must be reported. For the old object, it records `key` instead.
    fn record_and_check_new(&mut self, key: u64) -> bool {
        match &mut self.ratchet_state {
            RatchetState::Recording(ratchet) => {
                ratchet.record_old(key);
                false
            }
            RatchetState::Pending(validate_old) => {
                let mut old_collector = FindingCollector {
                    ratchet_state: RatchetState::Recording(Ratchet::default()),
                    ..FindingCollector::new(self.policy, 0)
                };
                validate_old(&mut old_collector);
                self.ratchet_state = RatchetState::Recorded(match old_collector.ratchet_state {
                    RatchetState::Recording(ratchet) => ratchet,
                    _ => Ratchet::default(),
                });
                self.record_and_check_new(key)
            }
            RatchetState::Recorded(ratchet) => ratchet.check_new(key),
        }
    }
}

/// A sequence of checks of one subject. An access error in one check does not stop the next.
pub struct CheckChain<'c, 'r, T> {
    subject: &'c T,
    collector: &'c mut FindingCollector<'r>,
}

impl<T> CheckChain<'_, '_, T> {
    pub fn run_check(self, check: impl FnOnce(&T, &mut FindingCollector) -> FieldResult) -> Self {
        let result = check(self.subject, self.collector);
        self.collector.ok_or_report(result);
        self
    }

    /// Runs a check that only warns. It ignores mistyped fields, which would otherwise cause a denial.
    pub fn run_lenient_check(self, check: impl FnOnce(&T, &mut FindingCollector) -> FieldResult) -> Self {
        self.run_check(|subject, collector| {
            check(subject, collector).or_else(|error| if error.is_unresolved() { Err(error) } else { Ok(()) })
        })
    }
}

/// Builds one finding. The message is formatted only if the finding is within the limit of the collector.
#[must_use]
pub struct FindingBuilder<'f, 'r> {
    collector: &'f mut FindingCollector<'r>,
    rule: &'static Rule,
    path: &'f FieldPathRef<'f>,
    value_hash: Option<u64>,
    enforced_on_restore: bool,
    skips_ratcheting: bool,
    is_downgraded: bool,
}

impl FindingBuilder<'_, '_> {
    /// Sets the offending values, which ratcheting compares between the old and the new object.
    pub fn with_bad_fields<const N: usize>(self, fields: [&Field; N]) -> Self {
        self.with_bad_values(&fields.map(|field| field.value))
    }

    /// Like [`Self::with_bad_fields`], for computed `values`.
    pub fn with_bad_values(self, values: &[Json<'_>]) -> Self {
        Self { value_hash: Some(SemanticValue(Json::List(values)).compute_fingerprint()), ..self }
    }

    /// Marks a finding about a change. The old object cannot have one, so it need not be validated.
    pub fn skip_ratcheting(self) -> Self {
        Self { skips_ratcheting: true, ..self }
    }

    /// Overrides [`Rule::enforced_on_restore`], for a rule of which the provider checks only some fields.
    pub fn with_enforced_on_restore(self, enforced_on_restore: bool) -> Self {
        Self { enforced_on_restore, ..self }
    }

    /// Reports a warning regardless of the configured severity if `is_downgraded` is true, as for a value that only
    /// some upstream releases reject.
    pub fn warn_if(self, is_downgraded: bool) -> Self {
        Self { is_downgraded, ..self }
    }

    /// Reports one finding for all `items`, which are ratcheted individually. `format_message` receives the new items.
    pub fn emit_invalid_items<'t>(
        mut self,
        items: impl Iterator<Item = &'t str>,
        format_message: impl Fn(Quoted) -> String,
    ) {
        let mut new_items = Vec::new();
        for item in items.map(Json::Str) {
            self = self.with_bad_values(&[item]);
            new_items
                .extend((self.record_and_check_new() && new_items.len() < MAX_QUOTED_ITEMS).then_some(item));
        }
        let quoted_value = match &new_items[..] {
            [] => return,
            [item] => *item,
            items => Json::List(items),
        };
        self.with_bad_values(&[quoted_value])
            .skip_ratcheting()
            .emit_invalid(format_message(Quoted(quoted_value)));
    }

    pub fn emit_required(self, message: impl Display) {
        self.emit_finding(FieldErrorType::Required, &message);
    }

    pub fn emit_invalid(self, message: impl Display) {
        self.emit_finding(FieldErrorType::Invalid, &message);
    }

    pub fn emit_forbidden(self, message: impl Display) {
        self.emit_finding(FieldErrorType::Forbidden, &message);
    }

    pub fn emit_duplicate(self, message: impl Display) {
        self.emit_finding(FieldErrorType::Duplicate, &message);
    }

    pub fn emit_not_supported(self, message: impl Display) {
        self.emit_finding(FieldErrorType::NotSupported, &message);
    }

    fn record_and_check_new(&mut self) -> bool {
        let key = Ratchet::compute_key(self.rule, self.path, self.value_hash.unwrap_or_default());
        self.collector.record_and_check_new(key)
    }

    fn emit_finding(mut self, error_type: FieldErrorType, message: &dyn Display) {
        let is_downgraded =
            self.is_downgraded || self.collector.downgrades_extra_rules && !self.enforced_on_restore;
        let Some(severity) = self.collector.policy.resolve_severity(self.rule, is_downgraded) else { return };
        if !self.skips_ratcheting && !self.record_and_check_new() {
            return;
        }
        let Self { collector, rule, path, .. } = self;
        if collector.result.add_to_count(rule, severity, 1) > collector.max_findings as u64 {
            collector.result.omitted_count += 1;
            return;
        }
        let mut text = String::with_capacity(192);
        _ = write!(text, "{message}");
        // The offending value of a change is the new value of the field, which only the caller has.
        let value_hash = self.value_hash.or((!self.skips_ratcheting).then_some(0));
        let finding = Finding { severity, value_hash, ..Finding::new(rule, error_type, path.into(), text) };
        collector.result.findings.push(finding);
    }
}
