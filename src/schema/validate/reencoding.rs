//! What the schema sees of an object that a conversion webhook has decoded into Go structs and encoded again.
//!
//! By the Kubernetes API conventions, an optional field has the tag `omitempty`, and a required field does not.

use crate::engine::Json;
use crate::schema::Schema;
use crate::schema::schema_type::SchemaType;

/// The required fields that are pointers in Go, and are therefore encoded as null: the token of a bootstrap token.
const REQUIRED_POINTER_FIELDS: [&str; 1] = ["token"];

/// Returns whether the encoding omits the field `key` of `parent`, which is an optional field with its zero value.
pub fn is_omitted(parent: &Schema, key: &str, value: Json<'_>) -> bool {
    matches!(value, Json::Str("") | Json::Int(0) | Json::List([]))
        && !parent.required.iter().any(|name| name == key)
        && parent.get_property_schema(key).is_some_and(|schema| schema.schema_type.matches_value(value))
}

/// Returns whether the zero value that the encoding adds for the absent required field `key` satisfies its schema.
pub fn has_valid_zero_value(parent: &Schema, key: &str) -> bool {
    parent.get_property_schema(key).is_some_and(|schema| match schema.schema_type {
        _ if REQUIRED_POINTER_FIELDS.contains(&key) => false,
        SchemaType::Boolean => true,
        SchemaType::String => {
            schema.length.min.unwrap_or(0) == 0 && schema.enum_values.is_empty() && schema.pattern.is_none()
        }
        SchemaType::Integer => schema.minimum.is_none_or(|minimum| minimum.limit <= 0.0),
        SchemaType::Object => schema.required.iter().all(|name| has_valid_zero_value(schema, name)),
        // A nil slice is encoded as null.
        _ => false,
    })
}
