//! Keyword validation, the third stage: validates a value against the keywords of its schema.

mod combinators;
mod metadata;
mod reencoding;
mod scalars;

use std::fmt::Display;

use bumpalo::Bump;
use itertools::Itertools;

use super::model::{AdditionalProperties, SizeLimits};
use super::old_value::CorrelatedOldValue;
use super::schema_type::SchemaType;
use super::violations::{Violation, ViolationList};
use super::{Schema, placeholders};
use crate::engine::{ActualType, Counted, FieldErrorType, FieldPathRef, Json, Quoted, Suggestion, WithNulls};
use crate::schema::rules::{INVALID_VALUE, REQUIRED_FIELD, WRONG_TYPE};

/// The maximum number of enum values that a message lists.
const MAX_ENUM_VALUES_IN_MESSAGE: usize = 10;

pub struct SchemaValidator<'a> {
    pub arena: &'a Bump,
    pub violations: ViolationList,
    /// The minor version of the API server, if it is known.
    pub server_minor_version: Option<u32>,
    /// See `Reencoding`.
    pub is_reencoded: bool,
    /// Whether `x-kubernetes-int-or-string` allows any type, as it does when Kubernetes validates a schema's default.
    pub ignores_int_or_string: bool,
}

impl<'a> SchemaValidator<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self {
            arena,
            violations: ViolationList::default(),
            server_minor_version: None,
            is_reencoded: false,
            ignores_int_or_string: false,
        }
    }

    pub fn validate_value(
        &mut self,
        schema: &'a Schema,
        value: Json<'a>,
        old: Option<CorrelatedOldValue<'a>>,
        path: &FieldPathRef,
    ) {
        let start_index = self.violations.len();
        if !value.is_placeholder() && self.validate_type(schema, value, path) {
            self.validate_enum(schema, value, path);
            match value {
                Json::Null | Json::Bool(_) => {}
                Json::Int(_) | Json::Float(_) => self.validate_number(schema, value, path),
                Json::Str(text) => self.validate_string(schema, text, path),
                Json::List(items) => self.validate_list(schema, items, old, path),
                Json::Map(_) => self.validate_object(schema, value, old, path),
            }
            if !value.is_null() {
                self.validate_combinators(schema, value, path);
            }
        }
        self.violations.apply_ratcheting(start_index, value, old);
    }

    pub fn report_invalid(&mut self, path: &FieldPathRef, message: impl Display) -> &mut Violation {
        self.violations.add_violation(INVALID_VALUE, FieldErrorType::Invalid, path, message)
    }

    pub fn report_missing(&mut self, path: &FieldPathRef) -> &mut Violation {
        self.violations.add_violation(REQUIRED_FIELD, FieldErrorType::Required, path, "is required; add it")
    }

    fn validate_type(&mut self, schema: &Schema, value: Json<'_>, path: &FieldPathRef) -> bool {
        let remediation = match (value, schema.schema_type) {
            _ if schema.schema_type.matches_value(value) => return true,
            (Json::Null, _) if schema.is_nullable => return true,
            (_, SchemaType::IntOrString) if self.ignores_int_or_string => return true,
            // The API server accepts a list where the schema declares a string with a `format`.
            (Json::List(_), SchemaType::String)
                if schema.format.is_some_and(|format| self.is_format_enforced(format.enforced_since)) =>
            {
                return true;
            }
            (Json::Null, _) => "; set a value or remove it",
            (Json::Bool(_) | Json::Int(_) | Json::Float(_), SchemaType::String | SchemaType::IntOrString) => {
                "; put it in quotes"
            }
            (Json::Str("true" | "false"), SchemaType::Boolean) => "; write it without quotes",
            (Json::Str(text), SchemaType::Integer | SchemaType::Number) if text.parse::<i64>().is_ok() => {
                "; write it without quotes"
            }
            (_, SchemaType::List) if schema.get_item_schema().schema_type.matches_value(value) => {
                "; start each item with a dash"
            }
            _ => "",
        };
        let actual = ActualType(value);
        let message =
            format_args!("{actual}, but must be {}{remediation}", schema.schema_type.get_display_name());
        self.violations.add_violation(WRONG_TYPE, FieldErrorType::Invalid, path, message).mark_blocks_cel();
        false
    }

    fn validate_enum(&mut self, schema: &'a Schema, value: Json<'a>, path: &FieldPathRef) {
        let enum_values = schema.enum_values.iter().map(|enum_value| enum_value.to_json(self.arena));
        // Null never matches an enum, even if the enum lists it.
        if schema.enum_values.is_empty()
            || !value.is_null() && enum_values.clone().map(WithNulls).contains(&WithNulls(value))
            || placeholders::contains_placeholder(value)
        {
            return;
        }
        let remediation = match value {
            Json::Str(text) if schema.schema_type == SchemaType::String => {
                Suggestion(text, enum_values.filter_map(Json::as_str)).to_string()
            }
            _ => format!(
                "use {}",
                enum_values
                    .filter(|enum_value| !enum_value.is_null())
                    .take(MAX_ENUM_VALUES_IN_MESSAGE)
                    .map(Quoted)
                    .format(" or ")
            ),
        };
        self.violations
            .add_violation(
                INVALID_VALUE,
                FieldErrorType::NotSupported,
                path,
                format_args!("{} is not allowed; {remediation}", Quoted(value)),
            )
            .mark_blocks_cel();
    }

    /// Reports a violation and returns `false` if `size` is outside `limits`. `unit` is the singular noun for the
    /// message.
    fn validate_size(&mut self, limits: SizeLimits, size: usize, unit: &str, path: &FieldPathRef) -> bool {
        let description = format_args!("has {}", Counted(size, unit));
        match limits {
            SizeLimits { max: Some(max), .. } if size > max => self
                .report_invalid(path, format_args!("{description}, but may have at most {max}"))
                .mark_blocks_cel(),
            SizeLimits { min: Some(min), .. } if size < min => {
                _ = self.report_invalid(path, format_args!("{description}, but needs at least {min}"))
            }
            _ => return true,
        }
        false
    }

    fn validate_list(
        &mut self,
        schema: &'a Schema,
        items: &[Json<'a>],
        old: Option<CorrelatedOldValue<'a>>,
        path: &FieldPathRef,
    ) {
        self.validate_size(schema.item_count, items.len(), "item", path);
        let find_old_item = CorrelatedOldValue::correlate_items(old);
        for (index, &item) in items.iter().enumerate() {
            self.validate_value(schema.get_item_schema(), item, find_old_item(item), &path.join_index(index));
        }
    }

    fn validate_object(
        &mut self,
        schema: &'a Schema,
        object: Json<'a>,
        old: Option<CorrelatedOldValue<'a>>,
        path: &FieldPathRef,
    ) {
        self.validate_size(schema.member_count, object.as_members_with_nulls().len(), "field", path);
        if schema.is_embedded {
            self.validate_embedded_resource(object, path);
        }
        for &(key, value) in object.as_members_with_nulls() {
            if self.is_reencoded && reencoding::is_omitted(schema, key, value) {
                continue;
            }
            let path = path.join_key(key);
            match (schema.get_member_schema(key), &schema.additional_properties) {
                (Some(schema), _) => {
                    self.validate_value(schema, value, old.and_then(|old| old.get_member(key)), &path)
                }
                (None, AdditionalProperties::Forbidden) => {
                    _ = self.report_invalid(&path, "is not allowed here; remove it")
                }
                (None, _) => {}
            }
        }
        let is_reencoded = self.is_reencoded;
        let absent = schema.required.iter().filter(|name| object.get_nullable(name).is_none());
        let mut missing = absent
            .filter(|name| !(is_reencoded && reencoding::has_valid_zero_value(schema, name)))
            .peekable();
        if missing.peek().is_some() && !placeholders::has_placeholder_key(object) {
            missing.for_each(|name| self.report_missing(&path.join_key(name)).mark_blocks_cel());
        }
    }
}
