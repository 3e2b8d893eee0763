//! CEL values. JSON values are converted lazily, when a rule reads them.

use std::borrow::Cow;
use std::rc::Rc;

use base64::Engine;
use kube_cel::cel;

use super::opaque;
use crate::engine::{Json, Quoted};
use crate::schema::format::time;
use crate::schema::model::{EMPTY_SCHEMA, ListType};
use crate::schema::names::StringFormat;
use crate::schema::schema_type::SchemaType;
use crate::schema::{Schema, placeholders};

/// The reason why an expression has no value.
#[derive(Clone, Debug)]
pub enum EvalError {
    /// The evaluation also fails in the API server.
    Failed(String),
    /// The result depends on a placeholder.
    Placeholder,
    /// clustergate does not support the expression.
    Unsupported(String),
    BudgetExceeded,
}

pub type EvalResult<'a, T = Value<'a>> = Result<T, EvalError>;

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Str(&'a str),
    /// A JSON list with its schema.
    JsonList(&'a [Json<'a>], &'a Schema),
    /// A JSON object or map with its schema.
    JsonObject(Json<'a>, &'a Schema),
    /// A list that the rule constructed.
    List(Rc<[Value<'a>]>),
    /// The result of concatenating to a set or map list. Its item order is not significant.
    Set(Rc<[Value<'a>]>),
    Map(Rc<[(Value<'a>, Value<'a>)]>),
    Optional(Option<Rc<Value<'a>>>),
    Type(&'a str),
    Url(&'a str),
    Format(StringFormat),
    /// A value that only `kube-cel` operates on, such as an unsigned integer, bytes, a timestamp, a quantity or an IP
    /// address.
    Opaque(cel::Value),
}

impl<'a> Value<'a> {
    pub fn from_json(json: Json<'a>, schema: &'a Schema) -> EvalResult<'a> {
        Ok(match json {
            _ if json.is_placeholder() => return Err(EvalError::Placeholder),
            Json::Null => Self::Null,
            _ if !schema.schema_type.matches_value(json) => {
                return Err(EvalError::Failed(format!(
                    "it reads {}, which must be {}",
                    json.get_type_name(),
                    schema.schema_type.get_display_name()
                )));
            }
            Json::Bool(value) => Self::Bool(value),
            Json::Int(number) if schema.schema_type == SchemaType::Number => Self::Double(number as f64),
            Json::Int(number) => Self::Int(number),
            Json::Float(number) => Self::Double(number),
            Json::Str(text) => return Self::from_formatted_string(text, schema),
            Json::List(items) => Self::JsonList(items, schema),
            Json::Map(_) => Self::JsonObject(json, schema),
        })
    }

    fn from_formatted_string(text: &'a str, schema: &Schema) -> EvalResult<'a> {
        let converted = match schema
            .format
            .filter(|_| schema.schema_type == SchemaType::String)
            .map(|format| format.name)
        {
            Some("duration") => time::parse_duration_nanos(text).and_then(opaque::build_duration),
            Some("date") => opaque::parse_timestamp(&format!("{text}T00:00:00Z")),
            Some("datetime") => opaque::parse_timestamp(text),
            Some("byte") => base64::prelude::BASE64_URL_SAFE
                .decode(text)
                .ok()
                .map(|bytes| cel::Value::Bytes(bytes.into())),
            _ => return Ok(Self::Str(text)),
        };
        converted.map(Self::Opaque).ok_or_else(|| {
            EvalError::Failed(format!("{} does not match the `format` of its field", Quoted::from_text(text)))
        })
    }

    pub fn from_option(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub fn as_bool(&self) -> EvalResult<'a, bool> {
        if let Self::Bool(value) = *self {
            Ok(value)
        } else {
            Err(self.build_unsupported_type_error("a condition"))
        }
    }

    /// The API server type-checks each rule, so an unexpected type indicates a limitation of this interpreter rather
    /// than an invalid rule.
    pub fn build_unsupported_type_error(&self, operation: &str) -> EvalError {
        EvalError::Unsupported(format!(
            "clustergate cannot use a value of type {} in {operation}",
            self.get_type_name()
        ))
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::JsonList(..) | Self::List(_) | Self::Set(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self, Self::JsonObject(..) | Self::Map(_))
    }

    pub fn is_unordered(&self) -> bool {
        matches!(self, Self::Set(_))
            || matches!(self, Self::JsonList(_, schema) if !matches!(schema.list_type, ListType::Atomic))
    }

    /// Returns the number of items or members.
    pub fn len(&self) -> usize {
        match self {
            Self::JsonList(items, _) => items.len(),
            Self::JsonObject(object, _) => object.as_members_with_nulls().len(),
            Self::List(items) | Self::Set(items) => items.len(),
            Self::Map(entries) => entries.len(),
            _ => 0,
        }
    }

    /// Iterates over the `(index, item)` pairs of a list or the `(key, value)` pairs of a map.
    pub fn iter_entries(&self) -> impl Iterator<Item = (EvalResult<'a>, EvalResult<'a>)> {
        (0..self.len()).map(|index| self.get_entry(index))
    }

    pub fn iter_items(&self) -> impl Iterator<Item = EvalResult<'a>> {
        self.iter_entries().map(|(_, item)| item)
    }

    /// Returns the entry at `index`, which must be less than [`Self::len`].
    pub fn get_entry(&self, index: usize) -> (EvalResult<'a>, EvalResult<'a>) {
        let index_value = Ok(Self::Int(index as i64));
        match self {
            Self::JsonList(items, schema) => {
                (index_value, Self::from_json(items[index], schema.get_item_schema()))
            }
            Self::JsonObject(object, schema) => {
                let (key, value) = object.as_members_with_nulls()[index];
                (
                    Self::from_json(Json::Str(key), &EMPTY_SCHEMA),
                    Self::from_json(value, get_member_schema(schema, key)),
                )
            }
            Self::List(items) | Self::Set(items) => (index_value, Ok(items[index].clone())),
            Self::Map(entries) => (Ok(entries[index].0.clone()), Ok(entries[index].1.clone())),
            _ => (index_value, Ok(Self::Null)),
        }
    }

    pub fn get_type_name(&self) -> &str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Double(_) => "double",
            Self::Str(_) => "string",
            Self::JsonList(..) | Self::List(_) | Self::Set(_) => "list",
            Self::JsonObject(..) | Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Format(_) => "kubernetes.NamedFormat",
            Self::Url(_) => "kubernetes.URL",
            Self::Opaque(value) => opaque::get_type_name(value),
        }
    }
}

/// Returns the member `name` of `object`. If `schema` has `properties`, a null member is treated as absent.
pub fn get_member<'a>(object: Json<'a>, schema: &'a Schema, name: &str) -> EvalResult<'a, Option<Value<'a>>> {
    let has_fields = !schema.properties.is_empty();
    let key = if has_fields { unescape_field_name(name) } else { name.into() };
    match object.get_nullable(&key).filter(|value| !(has_fields && value.is_null())) {
        Some(value) => Value::from_json(value, get_member_schema(schema, &key)).map(Some),
        None if placeholders::has_placeholder_key(object) => Err(EvalError::Placeholder),
        None => Ok(None),
    }
}

fn get_member_schema<'a>(parent: &'a Schema, key: &str) -> &'a Schema {
    parent.get_member_schema(key).unwrap_or(&EMPTY_SCHEMA)
}

/// Decodes a CEL-escaped field name, such as `__namespace__` or `x__dash__y`.
fn unescape_field_name(name: &str) -> Cow<'_, str> {
    if !name.contains("__") {
        return name.into();
    }
    let parts = name.split("__").enumerate().map(|(index, part)| match (index % 2, part) {
        (1, "underscores") => "__",
        (1, "dot") => ".",
        (1, "dash") => "-",
        (1, "slash") => "/",
        (_, part) => part,
    });
    parts.collect::<String>().into()
}
