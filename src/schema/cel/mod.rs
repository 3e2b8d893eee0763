//! CEL validation (`x-kubernetes-validations`), the last stage.
//!
//! The `cel` crate parses rules and `kube-cel` provides the Kubernetes functions, but this module evaluates the AST.
//! The interpreter of those crates copies the object at each step, has no cost limit, and differs from Kubernetes in
//! `.?`, string size, set equality and error handling in `all` and `exists`.

mod budget;
mod compare;
mod declarations;
mod functions;
mod interpreter;
mod library;
mod loops;
mod named_formats;
mod opaque;
mod preprocess;
mod program;
mod static_check;
mod url;
mod validation;
mod value;

use bumpalo::Bump;

use super::Schema;
use super::old_value::CorrelatedOldValue;
use super::violations::ViolationList;
use crate::engine::{FieldPathRef, Json};
use budget::StepBudget;
pub use static_check::{ScalarType, check_expression};
pub use validation::{ValidationRule, parse_field_path_keys};

/// Whether violations in unchanged values are suppressed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ratcheting {
    On,
    Off,
}

/// Evaluates the CEL rules of `schema` and its subschemas on `value`.
pub fn validate_cel_rules<'a>(
    schema: &'a Schema,
    value: Json<'a>,
    old: Option<CorrelatedOldValue<'a>>,
    ratcheting: Ratcheting,
    arena: &'a Bump,
) -> ViolationList {
    let mut validator = CelValidator {
        ratcheting,
        arena,
        budget: StepBudget::default(),
        is_over_budget: false,
        violations: ViolationList::default(),
    };
    validator.visit_value(schema, RuleInput { value, schema, old }, &FieldPathRef::ROOT);
    validator.violations
}

/// The values of `self` and `oldSelf` for a rule.
#[derive(Clone, Copy)]
struct RuleInput<'a> {
    value: Json<'a>,
    /// The schema that defines the types of `value`. Inside `allOf`, it differs from the schema that declares the rule.
    schema: &'a Schema,
    old: Option<CorrelatedOldValue<'a>>,
}

struct CelValidator<'a> {
    ratcheting: Ratcheting,
    arena: &'a Bump,
    budget: StepBudget,
    /// Whether the exhausted budget has been reported. It is reported once per object.
    is_over_budget: bool,
    violations: ViolationList,
}

impl<'a> CelValidator<'a> {
    fn visit_value(&mut self, rule_schema: &'a Schema, input: RuleInput<'a>, path: &FieldPathRef) {
        let RuleInput { value, schema, old } = input;
        if !rule_schema.has_validations || value.is_null() {
            return;
        }
        let start_index = self.violations.len();
        for validation in &rule_schema.validations {
            validation.validate_value(input, path, self);
        }
        for subschema in &rule_schema.all_of {
            self.visit_value(subschema, input, path);
        }
        if rule_schema.get_item_schema().has_validations {
            let find_old_item = CorrelatedOldValue::correlate_items(old);
            for (index, &value) in value.as_items().iter().enumerate() {
                self.visit_value(
                    rule_schema.get_item_schema(),
                    RuleInput { value, schema: schema.get_item_schema(), old: find_old_item(value) },
                    &path.join_index(index),
                );
            }
        }
        for &(key, value) in value.as_members_with_nulls() {
            if let Some(rule_schema) =
                rule_schema.get_member_schema(key).filter(|rule_schema| rule_schema.has_validations)
                && let Some(schema) = schema.get_member_schema(key)
            {
                self.visit_value(
                    rule_schema,
                    RuleInput { value, schema, old: old.and_then(|old| old.get_member(key)) },
                    &path.join_key(key),
                );
            }
        }
        if self.ratcheting == Ratcheting::On {
            self.violations.apply_ratcheting(start_index, value, old);
        }
    }
}
