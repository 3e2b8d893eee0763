//! Pruning, the first stage: removes the fields that the schema does not declare.

use bumpalo::Bump;

use super::model::{AdditionalProperties, EMPTY_SCHEMA};
use super::resource::RESOURCE_SCHEMA;
use super::{Schema, placeholders};
use crate::engine::{FieldPath, FieldPathRef, Json, Member, Suggestion};

/// A field that its parent schema does not declare.
pub struct UnknownField<'a> {
    pub field: FieldPath,
    /// The declared, absent field of which this field's name is probably a misspelling.
    pub suggested_name: Option<&'a str>,
    pub parent_schema: &'a Schema,
}

pub struct Pruner<'a> {
    pub arena: &'a Bump,
    /// Whether to remove a null that is not `nullable` and has no default. The API server does; Cluster API retains
    /// such a null in a variable.
    pub drops_nulls: bool,
    pub unknown_fields: Vec<UnknownField<'a>>,
}

impl<'a> Pruner<'a> {
    /// Prunes a root object, in which `apiVersion`, `kind` and `metadata` are allowed regardless of `schema`.
    pub fn prune_resource(&mut self, schema: &'a Schema, value: Json<'a>) -> Json<'a> {
        self.prune_object(schema, value, &FieldPathRef::ROOT, true, schema.preserves_unknown)
    }

    pub fn prune_value(&mut self, schema: &'a Schema, value: Json<'a>, path: &FieldPathRef) -> Json<'a> {
        self.prune_nested(schema, value, path, false)
    }

    /// `preserves_unknown` is inherited from an enclosing list that has `x-kubernetes-preserve-unknown-fields`.
    fn prune_nested(
        &mut self,
        schema: &'a Schema,
        value: Json<'a>,
        path: &FieldPathRef,
        preserves_unknown: bool,
    ) -> Json<'a> {
        let (arena, preserves_unknown) = (self.arena, preserves_unknown || schema.preserves_unknown);
        let pruned = match value {
            Json::Map(_) => self.prune_object(schema, value, path, schema.is_embedded, preserves_unknown),
            Json::List(items) => Json::List(arena.alloc_slice_fill_with(items.len(), |index| {
                self.prune_nested(
                    schema.get_item_schema(),
                    items[index],
                    &path.join_index(index),
                    preserves_unknown,
                )
            })),
            scalar => return scalar,
        };
        // A value of the wrong type is not pruned, so that its finding shows the original value.
        if schema.schema_type.matches_value(pruned) { pruned } else { value }
    }

    fn prune_object(
        &mut self,
        schema: &'a Schema,
        value: Json<'a>,
        path: &FieldPathRef,
        is_resource: bool,
        preserves_unknown: bool,
    ) -> Json<'a> {
        let mut retained = bumpalo::collections::Vec::<Member>::with_capacity_in(
            value.as_members_with_nulls().len(),
            self.arena,
        );
        let mut suggested_names = Vec::new();
        for &(key, member) in value.as_members_with_nulls() {
            let path = path.join_key(key);
            match is_resource
                .then(|| RESOURCE_SCHEMA.get_member_schema(key))
                .flatten()
                .or_else(|| schema.get_member_schema(key))
            {
                Some(schema) if member.is_null() && self.should_drop_null(schema) => {}
                Some(schema) => retained.push((key, self.prune_value(schema, member, &path))),
                None if preserves_unknown
                    || matches!(schema.additional_properties, AdditionalProperties::Forbidden)
                    || Json::Str(key).is_placeholder() =>
                {
                    retained.push((key, self.prune_nested(&EMPTY_SCHEMA, member, &path, true)));
                }
                None => {
                    let unknown_field = UnknownField::new(key, &path, schema, value);
                    suggested_names.extend(unknown_field.suggested_name);
                    self.unknown_fields.push(unknown_field);
                }
            }
        }
        for name in suggested_names {
            retained.retain(|member| member.0 != name);
            retained.push((name, Json::Str(placeholders::MISSPELLED_FIELD_PLACEHOLDER)));
        }
        Json::from_member_vec(retained)
    }

    fn should_drop_null(&self, schema: &Schema) -> bool {
        self.drops_nulls && !schema.is_nullable && schema.default.is_none()
    }
}

impl<'a> UnknownField<'a> {
    fn new(key: &str, path: &FieldPathRef, parent_schema: &'a Schema, siblings: Json<'_>) -> Self {
        let suggested_name = Suggestion(key, parent_schema.iter_property_names())
            .find_closest_name()
            .filter(|name| siblings.get(name).is_null());
        Self { field: path.into(), suggested_name, parent_schema }
    }
}
