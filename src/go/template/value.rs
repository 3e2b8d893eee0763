//! Conversions between JSON and template values, and the placeholder for unknown values.

use std::sync::Arc;

use gotmpl::Value as Data;
use serde_json::Value;

use crate::engine::{Json, to_value};

/// The placeholder for a value that cannot be computed. Rules treat it as unresolved, like any placeholder.
pub const UNKNOWN_PLACEHOLDER: &str = "${unknown}";

pub fn build_unknown_value() -> Data {
    Data::String(UNKNOWN_PLACEHOLDER.into())
}

pub fn is_unknown(value: &Data) -> bool {
    value.as_str().is_some_and(|text| Json::Str(text).is_placeholder())
}

pub fn contains_unknown(value: &Data) -> bool {
    match value {
        Data::List(items) => items.iter().any(contains_unknown),
        Data::Map(map) => map.values().any(contains_unknown),
        scalar => is_unknown(scalar),
    }
}

/// Converts `value` to a template value. As in Go's `json.Unmarshal`, every number becomes a float.
pub fn to_template_data(value: &Value) -> Data {
    match value {
        Value::Null => Data::Nil,
        Value::Bool(value) => Data::Bool(*value),
        Value::Number(number) => Data::Float(number.as_f64().unwrap_or_default()),
        Value::String(text) => Data::String(text.as_str().into()),
        Value::Array(items) => Data::List(items.iter().map(to_template_data).collect()),
        Value::Object(map) => Data::Map(Arc::new(
            map.iter().map(|(key, value)| (key.as_str().into(), to_template_data(value))).collect(),
        )),
    }
}

pub fn to_json(value: &Data) -> Value {
    match value {
        Data::Nil => Value::Null,
        Data::Bool(value) => (*value).into(),
        Data::Int(number) => (*number).into(),
        Data::Uint(number) => (*number).into(),
        Data::Float(number) => to_value(Json::from_f64(*number)),
        Data::String(text) => (**text).into(),
        Data::List(items) => items.iter().map(to_json).collect(),
        Data::Map(map) => map.iter().map(|(key, value)| (&**key, to_json(value))).collect(),
        Data::Function(methods) => {
            methods(&[Data::String("String".into())]).map_or(Value::Null, |text| to_json(&text))
        }
    }
}
