//! An owned JSON value, for the constants of a schema.

use bumpalo::Bump;
use bumpalo::collections::Vec;

use crate::engine::Json;

/// A default or enum value, which outlives the source text of its schema.
pub struct OwnedJson(pub serde_json::Value);

impl OwnedJson {
    pub fn new(value: Json<'_>) -> Self {
        Self(serde_json::to_value(value).unwrap_or_default())
    }

    pub fn to_json<'a>(&'a self, arena: &'a Bump) -> Json<'a> {
        borrow_as_json(&self.0, arena)
    }
}

fn borrow_as_json<'a>(value: &'a serde_json::Value, arena: &'a Bump) -> Json<'a> {
    use serde_json::Value;
    match value {
        Value::Null => Json::Null,
        Value::Bool(value) => Json::Bool(*value),
        Value::Number(number) => {
            number.as_i64().map_or(Json::Float(number.as_f64().unwrap_or_default()), Json::Int)
        }
        Value::String(text) => Json::Str(text),
        Value::Array(items) => {
            Json::List(arena.alloc_slice_fill_iter(items.iter().map(|item| borrow_as_json(item, arena))))
        }
        Value::Object(members) => Json::from_member_vec(Vec::from_iter_in(
            members.iter().map(|(key, value)| (&**key, borrow_as_json(value, arena))),
            arena,
        )),
    }
}
