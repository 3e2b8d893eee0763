//! The parsed form of a schema. Patterns and CEL rules are compiled on first use.

use std::sync::LazyLock;

use bumpalo::Bump;
use itertools::Itertools;

use super::cel::ValidationRule;
use super::format::NamedFormat;
use super::format::number::NumberFormat;
use super::owned_json::OwnedJson;
use super::schema_type::SchemaType;
use crate::engine::{FieldPath, Json, Segment, WithNulls};
use crate::go::regex::Pattern;

/// The schema without constraints, for a value that has no declared schema.
pub(super) static EMPTY_SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::default);

/// The `x-kubernetes-list-type`, which defines the identity of list items.
#[derive(Default)]
pub(super) enum ListType {
    #[default]
    Atomic,
    Set,
    Map(Vec<String>),
}

/// The handling of keys that are not in `properties`.
#[derive(Default)]
pub(super) enum AdditionalProperties {
    #[default]
    Unspecified,
    /// `additionalProperties: false`.
    Forbidden,
    Allowed(Box<Schema>),
}

#[derive(Clone, Copy)]
pub(super) struct NumericBound {
    pub limit: f64,
    pub is_exclusive: bool,
}

/// The limits on the number of characters, items or members.
#[derive(Clone, Copy, Default)]
pub(super) struct SizeLimits {
    pub min: Option<usize>,
    pub max: Option<usize>,
}

/// An `openAPIV3Schema` or one of its subschemas.
#[derive(Default)]
pub struct Schema {
    pub(super) schema_type: SchemaType,
    pub(super) is_nullable: bool,
    pub(super) default: Option<OwnedJson>,
    pub(super) enum_values: Vec<OwnedJson>,

    pub(super) format: Option<NamedFormat>,
    pub(super) number_format: Option<NumberFormat>,
    /// Whether the schema has `format: password`, regardless of its type.
    pub(super) is_password: bool,
    pub(super) pattern: Option<Pattern>,
    pub(super) length: SizeLimits,
    pub(super) minimum: Option<NumericBound>,
    pub(super) maximum: Option<NumericBound>,
    pub(super) multiple_of: Option<f64>,

    pub(super) items: Option<Box<Schema>>,
    pub(super) item_count: SizeLimits,
    pub(super) list_type: ListType,

    /// The property schemas, sorted by name.
    pub(super) properties: Vec<(String, Schema)>,
    pub(super) additional_properties: AdditionalProperties,
    pub(super) required: Vec<String>,
    pub(super) member_count: SizeLimits,
    pub(super) preserves_unknown: bool,
    /// Whether `x-kubernetes-embedded-resource` is set: the value is a nested object with `apiVersion`, `kind` and
    /// `metadata`.
    pub(super) is_embedded: bool,

    pub(super) all_of: Vec<Schema>,
    pub(super) any_of: Vec<Schema>,
    pub(super) one_of: Vec<Schema>,
    pub(super) not: Option<Box<Schema>>,
    pub(super) validations: Vec<ValidationRule>,

    /// The indexes of the `properties` that have a default.
    pub(super) defaulted_property_indexes: Vec<usize>,
    /// Whether this schema or a subschema has a default. This flag and the next two let each stage skip most subtrees.
    pub(super) has_defaults: bool,
    pub(super) has_validations: bool,
    pub(super) has_unique_items: bool,
}

impl Schema {
    /// Parses a schema. Keywords that the API server would reject, such as those of the wrong type, are ignored.
    pub fn new(json: Json<'_>) -> Self {
        let is_true = |key| json.get(key) == Json::Bool(true);
        let parse_schema =
            |key| matches!(json.get(key), Json::Map(_)).then(|| Box::new(Self::new(json.get(key))));
        let parse_schemas = |key| json.get(key).as_items().iter().map(|&item| Self::new(item)).collect();
        let parse_strings =
            |key| json.get(key).as_items().iter().map(|item| item.as_str_or_empty().to_owned()).collect();
        let parse_count = |key| json.get(key).as_f64().map(|number| number as usize);
        let parse_size_limits = |min, max| SizeLimits { min: parse_count(min), max: parse_count(max) };
        let parse_bound = |key, exclusive_key| {
            json.get(key).as_f64().map(|limit| NumericBound { limit, is_exclusive: is_true(exclusive_key) })
        };
        let schema_type = if is_true("x-kubernetes-int-or-string") {
            SchemaType::IntOrString
        } else {
            SchemaType::from_name(json.get("type").as_str_or_empty())
        };
        let properties = json.get("properties").as_members().iter();

        Self {
            schema_type,
            is_nullable: is_true("nullable"),
            default: (!json.get("default").is_null()).then(|| OwnedJson::new(json.get("default"))),
            enum_values: json.get("enum").as_items().iter().map(|&value| OwnedJson::new(value)).collect(),
            format: NamedFormat::from_name(json.get("format").as_str_or_empty(), schema_type),
            number_format: NumberFormat::from_name(json.get("format").as_str_or_empty(), schema_type),
            is_password: json.get("format").as_str_or_empty() == "password",
            pattern: json.get("pattern").as_str().map(Pattern::new),
            length: parse_size_limits("minLength", "maxLength"),
            minimum: parse_bound("minimum", "exclusiveMinimum"),
            maximum: parse_bound("maximum", "exclusiveMaximum"),
            multiple_of: json.get("multipleOf").as_f64(),
            items: parse_schema("items"),
            item_count: parse_size_limits("minItems", "maxItems"),
            list_type: match json.get("x-kubernetes-list-type").as_str_or_empty() {
                "map" => ListType::Map(parse_strings("x-kubernetes-list-map-keys")),
                "set" => ListType::Set,
                // Only ClusterClass variables support `uniqueItems`.
                _ if is_true("uniqueItems") => ListType::Set,
                _ => ListType::Atomic,
            },
            properties: properties.map(|&(name, property)| (name.to_owned(), Self::new(property))).collect(),
            additional_properties: match json.get("additionalProperties") {
                Json::Null => AdditionalProperties::Unspecified,
                Json::Bool(false) => AdditionalProperties::Forbidden,
                values => AdditionalProperties::Allowed(Box::new(Self::new(values))),
            },
            required: parse_strings("required"),
            member_count: parse_size_limits("minProperties", "maxProperties"),
            preserves_unknown: is_true("x-kubernetes-preserve-unknown-fields"),
            is_embedded: is_true("x-kubernetes-embedded-resource"),
            all_of: parse_schemas("allOf"),
            any_of: parse_schemas("anyOf"),
            one_of: parse_schemas("oneOf"),
            not: parse_schema("not"),
            validations: json
                .get("x-kubernetes-validations")
                .as_items()
                .iter()
                .map(|&rule| ValidationRule::new(rule))
                .collect(),
            ..Self::default()
        }
        .compute_summary_flags()
    }

    fn compute_summary_flags(self) -> Self {
        let properties = self.properties.iter().map(|(_, property)| property);
        let mut subschemas = properties
            .clone()
            .chain(self.items.as_deref())
            .chain(self.get_additional_schema())
            .chain(&self.all_of);
        Self {
            defaulted_property_indexes: properties.positions(|property| property.default.is_some()).collect(),
            has_defaults: self.default.is_some() || subschemas.clone().any(|child| child.has_defaults),
            has_validations: !self.validations.is_empty()
                || subschemas.clone().any(|child| child.has_validations),
            has_unique_items: !matches!(self.list_type, ListType::Atomic)
                || subschemas.any(|child| child.has_unique_items),
            ..self
        }
    }

    /// Returns the `additionalProperties` schema.
    pub(super) fn get_additional_schema(&self) -> Option<&Self> {
        if let AdditionalProperties::Allowed(values) = &self.additional_properties {
            Some(values)
        } else {
            None
        }
    }

    /// Returns the schema of the property `key`, or else the `additionalProperties` schema.
    pub(super) fn get_member_schema(&self, key: &str) -> Option<&Self> {
        self.get_property_schema(key).or_else(|| self.get_additional_schema())
    }

    pub(super) fn get_property_schema(&self, key: &str) -> Option<&Self> {
        let index = self.properties.binary_search_by(|(name, _)| name.bytes().cmp(key.bytes())).ok()?;
        Some(&self.properties[index].1)
    }

    pub(super) fn iter_property_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.properties.iter().map(|(name, _)| &**name)
    }

    pub(super) fn get_item_schema(&self) -> &Self {
        self.items.as_deref().unwrap_or(&EMPTY_SCHEMA)
    }

    pub(super) fn get_field_schema(&self, field: &FieldPath) -> Option<&Self> {
        field.0.iter().try_fold(self, |parent, segment| match segment {
            Segment::Key(key) => parent.get_member_schema(key),
            Segment::Index(_) => parent.items.as_deref(),
        })
    }

    /// Returns the identity of `item`: its key fields in a map list, otherwise the complete item.
    pub(super) fn get_item_key<'a>(&self, item: Json<'a>, arena: &'a Bump) -> WithNulls<'a> {
        let ListType::Map(keys) = &self.list_type else { return WithNulls(item) };
        let members = item
            .as_members_with_nulls()
            .iter()
            .copied()
            .filter(|member| keys.iter().any(|key| key == member.0));
        WithNulls(Json::from_member_vec(bumpalo::collections::Vec::from_iter_in(members, arena)))
    }
}
