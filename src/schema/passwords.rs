//! Finds and masks the values that a schema declares with `format: password`.

use bumpalo::Bump;

use super::Schema;
use super::schema_type::SchemaType;
use crate::engine::{Json, Segment};
use crate::redaction::REDACTED;

impl Schema {
    /// Returns `true` if this schema or a subschema has `format: password`.
    pub fn has_password(&self) -> bool {
        self.is_password || self.iter_subschemas().any(Self::has_password)
    }

    /// Returns `true` if the value at `field` is a password, is nested in a password or contains a password.
    pub fn has_password_at(&self, field: &[Segment]) -> bool {
        let Some((segment, remaining_segments)) = field.split_first() else { return self.has_password() };
        let child = match segment {
            Segment::Key(key) => self.get_member_schema(key),
            Segment::Index(index) => {
                self.items.as_deref().or_else(|| self.get_member_schema(&index.to_string()))
            }
        };
        self.is_password
            || child.is_some_and(|child| child.has_password_at(remaining_segments))
            || self.iter_combinator_schemas().any(|branch| branch.has_password_at(field))
    }

    /// Returns `value` with each password replaced by [`REDACTED`], and calls `visit` with each password. Under a
    /// schema that contains a password, mistyped values and the values of unknown keys are masked too.
    pub fn mask_passwords<'a>(
        &self,
        value: Json<'a>,
        arena: &'a Bump,
        visit: &mut dyn FnMut(Json),
    ) -> Json<'a> {
        if value.is_null() || !self.has_password() {
            return value;
        }
        if self.is_password || !self.schema_type.matches_value(value) {
            visit(value);
            return Json::Str(REDACTED);
        }
        match self
            .iter_combinator_schemas()
            .fold(value, |value, branch| branch.mask_passwords(value, arena, visit))
        {
            Json::List(items) => Json::List(arena.alloc_slice_fill_iter(
                items.iter().map(|&item| self.get_item_schema().mask_passwords(item, arena, visit)),
            )),
            Json::Map(members) => {
                let masked = members.iter().map(|&(key, value)| match self.get_member_schema(key) {
                    Some(schema) => (key, schema.mask_passwords(value, arena, visit)),
                    None if self.schema_type != SchemaType::Object || self.preserves_unknown => (key, value),
                    None => {
                        visit(value);
                        (key, Json::Str(REDACTED))
                    }
                });
                Json::from_member_vec(bumpalo::collections::Vec::from_iter_in(masked, arena))
            }
            scalar => scalar,
        }
    }

    /// Calls `visit` with each password in the defaults and enums of this schema and its subschemas.
    pub fn visit_password_constants(&self, arena: &Bump, visit: &mut dyn FnMut(Json)) {
        for constant in self.default.iter().chain(&self.enum_values) {
            self.mask_passwords(constant.to_json(arena), arena, visit);
        }
        self.iter_subschemas().for_each(|schema| schema.visit_password_constants(arena, visit));
    }

    /// Iterates over the `allOf`, `anyOf`, `oneOf` and `not` schemas.
    fn iter_combinator_schemas(&self) -> impl Iterator<Item = &Self> {
        self.all_of.iter().chain(&self.any_of).chain(&self.one_of).chain(self.not.as_deref())
    }

    fn iter_subschemas(&self) -> impl Iterator<Item = &Self> {
        let values = self.get_additional_schema();
        let properties = self.properties.iter().map(|(_, property)| property);
        properties.chain(self.items.as_deref()).chain(values).chain(self.iter_combinator_schemas())
    }
}
