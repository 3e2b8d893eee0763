//! Validation of ClusterClass variables. Cluster API uses the API server's validator for them, without ratcheting.

use bumpalo::Bump;

use super::old_value::CorrelatedOldValue;
use super::prune::Pruner;
use super::validate::SchemaValidator;
use super::{Schema, SchemaResult, cel, duplicates, placeholders};
use crate::engine::{FieldPathRef, Json};

impl Schema {
    /// Defaults and validates the value of a variable. The field paths of the findings are relative to `value`.
    pub fn validate_variable<'a>(
        &'a self,
        value: Json<'a>,
        old: Option<Json<'a>>,
        arena: &'a Bump,
    ) -> SchemaResult<'a> {
        let mut pruner = Pruner { arena, drops_nulls: false, unknown_fields: Vec::new() };
        let value = self.apply_defaults(pruner.prune_value(self, value, &FieldPathRef::ROOT), arena);
        let old = old.map(|old| self.apply_defaults(old, arena));

        let mut validator = SchemaValidator::new(arena);
        validator.validate_value(self, value, None, &FieldPathRef::ROOT);
        let mut violations = validator.violations;
        violations.append(duplicates::find_duplicates(self, value, arena));
        if violations.find_first_denial().is_none() {
            let correlated_old = old.map(|value| CorrelatedOldValue { value, schema: self, arena });
            violations.append(cel::validate_cel_rules(
                self,
                value,
                correlated_old,
                cel::Ratcheting::Off,
                arena,
            ));
        }

        SchemaResult::new(
            placeholders::remove_misspelled_fields(value, arena),
            old,
            pruner.unknown_fields,
            violations,
            |_| None,
        )
    }
}
