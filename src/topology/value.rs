//! Field access for template values and `serde_json` values, and the conversion of the latter to [`Json`].

use bumpalo::Bump;
use gotmpl::Value as Data;
use serde_json::Value;

use crate::engine::{Json, Segment};

pub fn copy_into_arena<'a>(value: &Value, arena: &'a Bump) -> Json<'a> {
    match value {
        Value::Null => Json::Null,
        Value::Bool(value) => Json::Bool(*value),
        Value::Number(number) => {
            number.as_i64().map_or(Json::Float(number.as_f64().unwrap_or_default()), Json::Int)
        }
        Value::String(text) => Json::Str(arena.alloc_str(text)),
        Value::Array(items) => {
            Json::List(arena.alloc_slice_fill_iter(items.iter().map(|item| copy_into_arena(item, arena))))
        }
        Value::Object(map) => {
            let members: Vec<_> = map
                .iter()
                .map(|(key, value)| (&*arena.alloc_str(key), copy_into_arena(value, arena)))
                .collect();
            Json::from_members(&members, arena)
        }
    }
}

pub fn get_data_field<'v>(value: &'v Data, field: &[Segment]) -> Option<&'v Data> {
    field.iter().try_fold(value, |value, segment| match (value, segment) {
        (Data::List(items), Segment::Index(index)) => items.get(*index),
        (_, Segment::Key(key)) => value.field(key),
        _ => None,
    })
}

pub fn get_json_field<'v>(value: &'v Value, field: &[Segment]) -> Option<&'v Value> {
    field.iter().try_fold(value, |value, segment| match segment {
        Segment::Key(key) => value.get(key),
        Segment::Index(index) => value.get(index),
    })
}
