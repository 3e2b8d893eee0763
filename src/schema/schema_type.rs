//! The `type` keyword of a schema.

use crate::engine::Json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum SchemaType {
    #[default]
    Any,
    Boolean,
    Integer,
    Number,
    String,
    IntOrString,
    List,
    Object,
}

impl SchemaType {
    pub fn from_name(name: &str) -> Self {
        match name {
            "boolean" => Self::Boolean,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "string" => Self::String,
            "array" => Self::List,
            "object" => Self::Object,
            _ => Self::Any,
        }
    }

    pub fn matches_value(self, value: Json<'_>) -> bool {
        matches!(
            (self, value),
            (Self::Any, _)
                | (Self::Boolean, Json::Bool(_))
                | (Self::Integer | Self::Number | Self::IntOrString, Json::Int(_))
                | (Self::Number, Json::Float(_))
                | (Self::String | Self::IntOrString, Json::Str(_))
                | (Self::List, Json::List(_))
                | (Self::Object, Json::Map(_))
        )
    }

    /// Returns the type name for messages, with its article.
    pub fn get_display_name(self) -> &'static str {
        match self {
            Self::Any => "anything",
            Self::Boolean => "a boolean",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::String => "a string",
            Self::IntOrString => "an integer or a string",
            Self::List => "a list",
            Self::Object => "an object",
        }
    }
}
