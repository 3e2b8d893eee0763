//! `allOf`, `anyOf`, `oneOf` and `not`. Their subschemas are validated without the old value, so they are not ratcheted
//! individually.

use itertools::Itertools;

use super::SchemaValidator;
use crate::engine::{FieldPathRef, Json, Quoted};
use crate::schema::rules::NOT_EVALUATED;
use crate::schema::violations::ViolationList;
use crate::schema::{Schema, placeholders};

/// The maximum number of alternatives whose violation a message includes.
const MAX_REASONS_IN_MESSAGE: usize = 4;

impl<'a> SchemaValidator<'a> {
    pub(super) fn validate_combinators(&mut self, schema: &'a Schema, value: Json<'a>, path: &FieldPathRef) {
        for subschema in &schema.all_of {
            self.validate_value(subschema, value, None, path);
        }
        if !schema.any_of.is_empty() {
            self.find_matching_schemas(&schema.any_of, value, path);
        }
        if !schema.one_of.is_empty() {
            let matches = self.find_matching_schemas(&schema.one_of, value, path);
            if matches.len() > 1 && !placeholders::contains_placeholder(value) {
                let message = format_args!(
                    "matches {} `oneOf` alternatives, but must match exactly one{}",
                    matches.len(),
                    format_required_fields(&matches)
                );
                self.report_invalid(path, message);
            }
        }
        if let Some(forbidden) = &schema.not {
            let violations = self.validate_in_isolation(forbidden, value, path);
            if violations.len() == 0 && !placeholders::contains_placeholder(value) {
                self.report_invalid(
                    path,
                    format_args!(
                        "{} is forbidden by the schema's `not` constraint{}",
                        Quoted(value),
                        format_required_fields(&[forbidden])
                    ),
                );
            } else if violations.find_first_denial().is_none() {
                self.violations.append(violations.filter_by_rule(NOT_EVALUATED));
            }
        }
    }

    /// Returns the `alternatives` that `value` matches without warnings. Reports a violation if every alternative
    /// denies `value`.
    fn find_matching_schemas(
        &mut self,
        alternatives: &'a [Schema],
        value: Json<'a>,
        path: &FieldPathRef,
    ) -> Vec<&'a Schema> {
        let (mut matches, mut failures, mut warnings) = (Vec::new(), Vec::new(), ViolationList::default());
        for alternative in alternatives {
            match self.validate_in_isolation(alternative, value, path) {
                violations if violations.len() == 0 => matches.push(alternative),
                violations if violations.find_first_denial().is_some() => failures.push(violations),
                violations => warnings.append(violations),
            }
        }
        // A format warning from one alternative is irrelevant if the value matches another alternative.
        self.violations.append(if matches.is_empty() {
            warnings
        } else {
            warnings.filter_by_rule(NOT_EVALUATED)
        });
        if failures.len() == alternatives.len() {
            let denials =
                failures.iter().filter_map(ViolationList::find_first_denial).take(MAX_REASONS_IN_MESSAGE);
            let reasons =
                denials.map(|denial| format!("{}: {}", denial.field, denial.message)).join(") or (");
            let violation = self
                .report_invalid(path, format_args!("matches none of the schema's alternatives: ({reasons})"));
            if failures.iter().all(ViolationList::has_cel_blocker) {
                violation.mark_blocks_cel();
            }
        }
        matches
    }

    fn validate_in_isolation(
        &self,
        alternative: &'a Schema,
        value: Json<'a>,
        path: &FieldPathRef,
    ) -> ViolationList {
        let mut validator = SchemaValidator {
            server_minor_version: self.server_minor_version,
            ignores_int_or_string: self.ignores_int_or_string,
            ..SchemaValidator::new(self.arena)
        };
        validator.validate_value(alternative, value, None, path);
        validator.violations
    }
}

/// Lists the required fields of `alternatives`, which is usually what distinguishes them.
fn format_required_fields(alternatives: &[&Schema]) -> String {
    let mut fields = alternatives
        .iter()
        .flat_map(|alternative| &alternative.required)
        .map(|name| Quoted::from_text(name))
        .peekable();
    if fields.peek().is_none() { String::new() } else { format!(": it has {}", fields.format(" and ")) }
}
