//! Evaluates one entry of `x-kubernetes-validations` and converts the result to a violation.

use itertools::Itertools;

use super::budget::MAX_STEPS;
use super::interpreter::{VariableScope, run_program};
use super::program::Program;
use super::value::{EvalError, EvalResult, Value};
use super::{CelValidator, RuleInput};
use crate::engine::{Escaped, FieldErrorType, FieldPathRef, Json, Quoted, Segment};
use crate::redaction::redact_quoted;
use crate::schema::rules::{CEL_RULE, NOT_EVALUATED};

/// The API server uses `message` instead if the result of `messageExpression` exceeds this length.
const MAX_MESSAGE_BYTES: usize = 5 << 10;

pub struct ValidationRule {
    rule: Program,
    message: String,
    message_expression: Option<Program>,
    error_type: FieldErrorType,
    field_path: Vec<Segment>,
    has_optional_old_self: bool,
}

impl ValidationRule {
    pub fn new(json: Json<'_>) -> Self {
        Self {
            rule: Program::new(json.get("rule").as_str_or_empty()),
            message: json.get("message").as_str_or_empty().to_owned(),
            message_expression: json.get("messageExpression").as_str().map(Program::new),
            error_type: match json.get("reason").as_str_or_empty() {
                "FieldValueRequired" => FieldErrorType::Required,
                "FieldValueForbidden" => FieldErrorType::Forbidden,
                "FieldValueDuplicate" => FieldErrorType::Duplicate,
                _ => FieldErrorType::Invalid,
            },
            field_path: parse_field_path_keys(json.get("fieldPath").as_str_or_empty())
                .into_iter()
                .flatten()
                .map(Segment::Key)
                .collect(),
            has_optional_old_self: json.get("optionalOldSelf") == Json::Bool(true),
        }
    }

    pub(super) fn validate_value<'a>(
        &'a self,
        input: RuleInput<'a>,
        path: &FieldPathRef,
        validator: &mut CelValidator<'a>,
    ) {
        if validator.is_over_budget {
            return;
        }
        let is_transition = self.rule.reads_old_self();
        let old = input.old.map(|correlated| correlated.value).filter(|old| is_transition && !old.is_null());
        if is_transition && old.is_none() && !self.has_optional_old_self {
            return;
        }
        let quoted_rule = Quoted::from_text(self.rule.source.trim());
        let violation = match self.evaluate_program(
            &self.rule,
            input,
            old,
            self.has_optional_old_self,
            validator,
        ) {
            Ok(Value::Bool(true)) | Err(EvalError::Placeholder) => return,
            Ok(Value::Bool(false)) => {
                let message = self.build_message(input, validator);
                let violation =
                    validator.violations.add_violation(CEL_RULE, self.error_type, path, Escaped(&message));
                violation.finding.field.0.extend_from_slice(&self.field_path);
                violation
            }
            Err(EvalError::Failed(reason)) => {
                let reason = self.redact_error(&reason, input);
                let message =
                    format!("the rule {quoted_rule} fails, since {reason}; {}", self.build_static_message());
                return validator
                    .violations
                    .add_violation(CEL_RULE, FieldErrorType::Invalid, path, Escaped(&message))
                    .disable_ratcheting();
            }
            Err(EvalError::BudgetExceeded) => {
                validator.is_over_budget = true;
                let message = format_args!(
                    "the rule {quoted_rule} and the remaining rules were not evaluated, since they exceed clustergate's limit of {MAX_STEPS} steps"
                );
                return validator
                    .violations
                    .add_violation(NOT_EVALUATED, FieldErrorType::NotSupported, path, message)
                    .disable_ratcheting();
            }
            inconclusive => {
                let reason = if let Err(EvalError::Unsupported(reason)) = &inconclusive {
                    reason
                } else {
                    "its result is not a boolean"
                };
                let reason = self.redact_error(reason, input);
                let message =
                    format_args!("the rule {quoted_rule} was not evaluated, since {}", Escaped(&reason));
                validator.violations.add_violation(NOT_EVALUATED, FieldErrorType::NotSupported, path, message)
            }
        };
        if is_transition {
            violation.disable_ratcheting();
        }
    }

    fn evaluate_program<'a>(
        &self,
        program: &'a Program,
        input: RuleInput<'a>,
        old: Option<Json<'a>>,
        is_optional: bool,
        validator: &CelValidator<'a>,
    ) -> EvalResult<'a> {
        let scope =
            VariableScope { name: "self", value: Value::from_json(input.value, input.schema), parent: None };
        let old = old.map(|old| Value::from_json(old, input.schema)).transpose()?;
        match if is_optional { Some(Value::from_option(old)) } else { old } {
            Some(old) => run_program(
                program,
                &scope.with_variable("oldSelf", Ok(old)),
                &validator.budget,
                validator.arena,
            ),
            None => run_program(program, &scope, &validator.budget, validator.arena),
        }
    }

    /// If the schema contains a password, redacts each quoted string in `error` that is not in the rule's source,
    /// because it may be derived from the password.
    fn redact_error(&self, error: &str, input: RuleInput) -> String {
        redact_quoted(error, |text| self.rule.source.contains(text) || !input.schema.has_password())
    }

    /// Evaluates `messageExpression` with passwords masked, so that no encoding of a password reaches the message.
    fn build_message<'a>(&'a self, input: RuleInput<'a>, validator: &CelValidator<'a>) -> String {
        let mask_passwords = |value| input.schema.mask_passwords(value, validator.arena, &mut |_| {});
        let old = input.old.map(|correlated| mask_passwords(correlated.value));
        let input = RuleInput { value: mask_passwords(input.value), ..input };
        match self
            .message_expression
            .as_ref()
            .map(|program| self.evaluate_program(program, input, old, false, validator))
        {
            Some(Ok(Value::Str(text)))
                if (1..=MAX_MESSAGE_BYTES).contains(&text.trim().len()) && !text.trim().contains('\n') =>
            {
                text.trim().to_owned()
            }
            _ => self.build_static_message(),
        }
    }

    fn build_static_message(&self) -> String {
        match self.message.trim() {
            "" => format!("must satisfy {}", self.rule.source.split_whitespace().format(" ")),
            message => message.to_owned(),
        }
    }
}

/// Parses the keys of a `fieldPath` such as `.ports['web.example.com']`. Returns `None` if `path` is malformed.
pub fn parse_field_path_keys(mut path: &str) -> Option<Vec<String>> {
    let mut keys = Vec::new();
    while !path.is_empty() {
        let key;
        (key, path) = match path.strip_prefix("['") {
            Some(quoted) => quoted.split_once("']")?,
            None => path
                .strip_prefix('.')
                .map(|remainder| remainder.split_at(remainder.find(['.', '[']).unwrap_or(remainder.len())))?,
        };
        keys.push(key.replace(r"\'", "'").replace(r"\\", r"\"));
    }
    Some(keys)
}
