//! The validation keywords for numbers and strings.

use super::SchemaValidator;
use crate::engine::{Escaped, FieldErrorType, FieldPathRef, Json, Quoted, Severity};
use crate::schema::Schema;
use crate::schema::format::number::NumberFormat;
use crate::schema::model::NumericBound;
use crate::schema::rules::NOT_EVALUATED;
use crate::schema::violations::Violation;

impl SchemaValidator<'_> {
    /// Returns `true` if `enforced_since` is `None`, or the server's minor version is known and is at least
    /// `enforced_since`.
    pub(super) fn is_format_enforced(&self, enforced_since: Option<u32>) -> bool {
        enforced_since.is_none_or(|minor_version| {
            self.server_minor_version.is_some_and(|version| version >= minor_version)
        })
    }

    /// Reports a value that violates its format: a denial if the API server enforces the format, else a warning.
    fn report_format(
        &mut self,
        value: Json<'_>,
        expected: &str,
        enforced_since: Option<u32>,
        path: &FieldPathRef,
    ) -> &mut Violation {
        let message = format_args!("{} must be {expected}", Quoted(value));
        let Some(minor_version) = enforced_since.filter(|_| !self.is_format_enforced(enforced_since)) else {
            return self.report_invalid(path, message);
        };
        let violation = self.report_invalid(
            path,
            format_args!("{message}; Kubernetes 1.{minor_version} and later reject it"),
        );
        violation.finding.severity = Severity::Warn;
        violation
    }

    pub(super) fn validate_number(&mut self, schema: &Schema, value: Json<'_>, path: &FieldPathRef) {
        let number = value.as_f64().unwrap_or_default();
        if let Some(format) = schema.number_format.filter(|format| !format.contains(number)) {
            self.report_format(value, format.describe_range(), Some(NumberFormat::ENFORCED_SINCE), path);
        }
        // The API server truncates the limit before comparing it with an integer.
        let compare_to_limit = |limit: f64| match value {
            Json::Int(integer) => integer.cmp(&(limit as i64)),
            _ => number.total_cmp(&limit),
        };
        let mut report_constraint = |constraint: std::fmt::Arguments| {
            _ = self.report_invalid(path, format_args!("{} must be {constraint}", Quoted(value)))
        };
        match schema.minimum {
            Some(NumericBound { limit, is_exclusive: true }) if compare_to_limit(limit).is_le() => {
                report_constraint(format_args!("above {limit}"))
            }
            Some(NumericBound { limit, .. }) if compare_to_limit(limit).is_lt() => {
                report_constraint(format_args!("at least {limit}"))
            }
            _ => {}
        }
        match schema.maximum {
            Some(NumericBound { limit, is_exclusive: true }) if compare_to_limit(limit).is_ge() => {
                report_constraint(format_args!("below {limit}"))
            }
            Some(NumericBound { limit, .. }) if compare_to_limit(limit).is_gt() => {
                report_constraint(format_args!("at most {limit}"))
            }
            _ => {}
        }
        if let Some(factor) = schema.multiple_of.filter(|&factor| !is_multiple(value, factor)) {
            report_constraint(format_args!("a multiple of {factor}"));
        }
    }

    pub(super) fn validate_string(&mut self, schema: &Schema, text: &str, path: &FieldPathRef) {
        let quoted_value = Quoted::from_text(text);
        if let Some(format) = schema.format.filter(|format| !(format.format.is_valid)(text)) {
            let violation =
                self.report_format(Json::Str(text), format.format.description, format.enforced_since, path);
            if violation.finding.severity == Severity::Deny {
                return violation.mark_blocks_cel();
            }
        }
        if !self.validate_size(schema.length, text.chars().count(), "character", path) {
            return;
        }
        let Some(pattern) = &schema.pattern else { return };
        let source = Escaped(&pattern.source);
        match pattern.is_match(text) {
            Ok(true) => {}
            Ok(false) => _ = self.report_invalid(path, format_args!("{quoted_value} must match {source}")),
            Err(reason) => {
                let message = format_args!(
                    "was not matched against the pattern {}, since {reason}",
                    Quoted::from_text(&pattern.source)
                );
                self.violations.add_violation(NOT_EVALUATED, FieldErrorType::NotSupported, path, message);
            }
        }
    }
}

fn is_multiple(value: Json<'_>, factor: f64) -> bool {
    if let Json::Int(integer) = value {
        return integer.checked_rem(factor as i64) == Some(0);
    }
    let quotient = value.as_f64().unwrap_or_default() / factor;
    (quotient - quotient.round()).abs() <= 1e-9 * quotient.abs()
}
