//! Defaulting, the second stage: sets absent fields, and null fields that are not `nullable`.

use bumpalo::Bump;
use bumpalo::collections::Vec;

use super::Schema;
use crate::engine::{Json, MAX_VALUES};

impl Schema {
    /// Returns the `default` of this schema, or null.
    pub fn get_default_value<'a>(&'a self, arena: &'a Bump) -> Json<'a> {
        self.default.as_ref().map_or(Json::Null, |default| default.to_json(arena))
    }

    /// Returns `value` with the defaults of its fields and items applied recursively.
    pub fn apply_defaults<'a>(&'a self, value: Json<'a>, arena: &'a Bump) -> Json<'a> {
        Defaulter { arena, remaining_values: MAX_VALUES }.default_children(self, value)
    }
}

struct Defaulter<'a> {
    arena: &'a Bump,
    /// The number of values that defaults may still add. Nested list defaults can grow exponentially.
    remaining_values: usize,
}

impl<'a> Defaulter<'a> {
    fn default_children(&mut self, schema: &'a Schema, value: Json<'a>) -> Json<'a> {
        let arena = self.arena;
        match value {
            _ if !schema.has_defaults => value,
            Json::List(items) => Json::List(arena.alloc_slice_fill_iter(
                items.iter().map(|&item| self.default_value(schema.get_item_schema(), item)),
            )),
            Json::Map(members) => {
                let members = members.with_nulls();
                let mut defaulted =
                    Vec::with_capacity_in(members.len() + schema.defaulted_property_indexes.len(), arena);
                for &(key, value) in members {
                    defaulted.push((
                        key,
                        schema
                            .get_member_schema(key)
                            .map_or(value, |schema| self.default_value(schema, value)),
                    ));
                }
                for (name, property) in
                    schema.defaulted_property_indexes.iter().map(|&index| &schema.properties[index])
                {
                    if value.get_nullable(name).is_none() {
                        defaulted
                            .extend(self.instantiate_default(property).map(|default| (&**name, default)));
                    }
                }
                Json::from_member_vec(defaulted)
            }
            scalar => scalar,
        }
    }

    fn default_value(&mut self, schema: &'a Schema, value: Json<'a>) -> Json<'a> {
        if value.is_null() && !schema.is_nullable {
            self.instantiate_default(schema).unwrap_or_default()
        } else {
            self.default_children(schema, value)
        }
    }

    fn instantiate_default(&mut self, schema: &'a Schema) -> Option<Json<'a>> {
        let default = schema.default.as_ref().filter(|_| self.remaining_values > 0)?.to_json(self.arena);
        let value_count = default.count_values();
        self.remaining_values = self.remaining_values.saturating_sub(value_count);
        Some(self.default_children(schema, default))
    }
}
