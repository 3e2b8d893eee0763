//! The result of schema validation, and its merge with the findings of the rules.

use foldhash::HashSet;

use super::prune::UnknownField;
use super::violations::ViolationList;
use crate::engine::{
    FieldErrorType, FieldPath, Finding, Json, Segment, Severity, Suggestion, ValidationResult,
};

use crate::schema::rules::{REQUIRED_FIELD, UNKNOWN_FIELD, WRONG_TYPE};

pub struct SchemaResult<'a> {
    /// The pruned and defaulted object, as a validating webhook would receive it.
    pub object: Json<'a>,
    pub old: Option<Json<'a>>,
    /// The configured severities are not applied yet.
    pub findings: Vec<Finding>,
    /// The suggested replacements of the unknown fields, and of those that have the type of another version.
    pub(super) suggested_fields: Vec<FieldPath>,
}

/// A field that exists in another version of the CRD.
pub struct MovedField {
    pub hint: String,
    pub new_paths: Vec<FieldPath>,
}

impl<'a> SchemaResult<'a> {
    /// `find_moved_field` returns the new paths of a field that belongs to another version.
    pub(super) fn new(
        object: Json<'a>,
        old: Option<Json<'a>>,
        mut unknown_fields: Vec<UnknownField>,
        violations: ViolationList,
        find_moved_field: impl Fn(&FieldPath) -> Option<MovedField>,
    ) -> Self {
        let findings: Vec<_> = violations.into_findings().collect();
        // A mistyped value gets one finding, and its nested fields are not reported as unknown.
        let type_errors = findings.iter().filter(|finding| finding.rule == WRONG_TYPE);
        let mistyped_paths: HashSet<_> = type_errors.map(|finding| &finding.field.0[..]).collect();
        unknown_fields.retain(|unknown| !is_within(&unknown.field, &mistyped_paths));

        let mut result = Self { object, old, findings: Vec::new(), suggested_fields: Vec::new() };
        for unknown in unknown_fields {
            let moved = find_moved_field(&unknown.field);
            result.add_unknown_field(unknown, moved);
        }
        let suggested_prefixes: HashSet<_> = result
            .suggested_fields
            .iter()
            .flat_map(|field| (1..=field.0.len()).map(|length| &field.0[..length]))
            .collect();
        let mut retyped_fields = Vec::new();
        for mut finding in findings {
            if finding.rule == WRONG_TYPE
                && let Some(moved) =
                    find_moved_field(&finding.field).filter(|moved| !moved.new_paths.is_empty())
            {
                finding.message = format!("{}; {}", finding.message, moved.hint);
                retyped_fields.extend(moved.new_paths);
            }
            if finding.rule != REQUIRED_FIELD || !suggested_prefixes.contains(&finding.field.0[..]) {
                result.findings.push(finding);
            }
        }
        result.suggested_fields.extend(retyped_fields);
        result.findings.iter_mut().for_each(|finding| finding.set_default_value_hash(object));
        result
    }

    /// Returns the findings that the schema would have for `moved_fields`, for an object whose CRD is not known.
    pub fn from_moved_fields(
        object: Json<'a>,
        old: Option<Json<'a>>,
        moved_fields: Vec<(FieldPath, MovedField)>,
    ) -> Self {
        let mut result = Self { object, old, findings: Vec::new(), suggested_fields: Vec::new() };
        for (field, MovedField { hint, new_paths }) in moved_fields {
            let mut finding = if new_paths.iter().any(|path| path.0.starts_with(&field.0)) {
                let message = format!("is {}; {hint}", field.resolve_value(object).get_type_name());
                Finding::new(WRONG_TYPE, FieldErrorType::Invalid, field.clone(), message)
            } else {
                Finding::new(
                    UNKNOWN_FIELD,
                    FieldErrorType::Forbidden,
                    field.clone(),
                    format!("is not a known field; {hint}"),
                )
            };
            finding.set_default_value_hash(object);
            result.findings.push(finding);
            // The field is not pruned, so it makes its own ancestors appear changed.
            result.suggested_fields.extend(new_paths.into_iter().chain([field]));
        }
        result
    }

    fn add_unknown_field(
        &mut self,
        UnknownField { field, suggested_name, parent_schema }: UnknownField,
        moved: Option<MovedField>,
    ) {
        let [parent_path @ .., Segment::Key(key)] = &field.0[..] else { return };
        self.suggested_fields.extend(
            suggested_name.map(|name| FieldPath([parent_path, &[Segment::Key(name.to_owned())]].concat())),
        );
        let hint = match moved {
            Some(MovedField { hint, new_paths }) => {
                self.suggested_fields.extend(new_paths);
                hint
            }
            None => Suggestion(key, parent_schema.iter_property_names()).to_string(),
        };
        let message = format!("is not a known field; {hint}");
        self.findings.push(Finding::new(UNKNOWN_FIELD, FieldErrorType::Forbidden, field, message));
    }

    /// Returns the schema's findings, followed by those of `rule_result` that do not report the same error again.
    pub fn merge_with_rule_result(self, mut rule_result: ValidationResult) -> ValidationResult {
        if self.findings.is_empty() {
            return rule_result;
        }
        // Only a denial of the schema replaces a finding of a rule.
        let denials = self.findings.iter().filter(|finding| finding.severity == Severity::Deny);
        let has_misplaced_field =
            denials.clone().any(|finding| [UNKNOWN_FIELD, WRONG_TYPE].contains(&finding.rule));
        let suggested_fields = self.suggested_fields.iter().filter(|_| has_misplaced_field);
        let reported_paths: HashSet<&[Segment]> = denials
            .filter(|finding| [UNKNOWN_FIELD, WRONG_TYPE, REQUIRED_FIELD].contains(&finding.rule))
            .map(|finding| &finding.field)
            .chain(suggested_fields.clone())
            .map(|field| &field.0[..])
            .collect();
        // A misspelled field is pruned, so the ancestors of the suggested field also appear changed.
        let ancestor_paths: HashSet<&[Segment]> =
            suggested_fields.flat_map(|field| (2..field.0.len()).map(|length| &field.0[..length])).collect();
        rule_result.remove_findings(|Finding { field, .. }| {
            ancestor_paths.contains(&field.0[..]) || is_within(field, &reported_paths)
        });
        let mut result = ValidationResult::from_findings(self.findings);
        result.merge(rule_result);
        result
    }
}

/// Returns true if `field` equals one of `fields`, or is a descendant of one.
fn is_within(FieldPath(field): &FieldPath, fields: &HashSet<&[Segment]>) -> bool {
    (0..=field.len()).any(|length| fields.contains(&field[..length]))
}
