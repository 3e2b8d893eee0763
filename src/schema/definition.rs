//! Validates the schema of a ClusterClass's variable itself, by the conditions that Cluster API takes from CRDs.

use std::fmt::Display;

use bumpalo::Bump;

use super::cel::{self, ScalarType, check_expression, parse_field_path_keys};
use super::model::AdditionalProperties;
use super::model::Schema;
use super::names::{ANNOTATION_KEY, LABEL_VALUE, QUALIFIED_NAME};
use super::old_value::CorrelatedOldValue;
use super::prune::Pruner;
use super::schema_type::SchemaType;
use super::validate::SchemaValidator;
use crate::engine::{ActualType, FieldPath, FieldPathRef, Json, Quoted, Severity};
use crate::go::regex::find_syntax_error;

const TYPE_NAMES: [&str; 6] = ["object", "array", "string", "number", "integer", "boolean"];
const MAX_ERRORS: usize = 20;

/// The keywords that a structural schema allows only outside `allOf`, `anyOf`, `oneOf` and `not`.
const STRUCTURAL_KEYS: [&str; 6] = [
    "type",
    "default",
    "additionalProperties",
    "x-kubernetes-int-or-string",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-validations",
];
const RULE_REASONS: [&str; 4] =
    ["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"];

/// A field of the variable that Cluster API rejects.
pub struct DefinitionError {
    pub field: FieldPath,
    pub message: String,
    /// `Warn` if a release of Cluster API accepts the field.
    pub severity: Severity,
}

/// Returns the errors in `variable`, an entry of `spec.variables` whose parsed schema is `schema`.
pub fn validate_variable_definition(variable: Json<'_>, schema: &Schema) -> Vec<DefinitionError> {
    let arena = Bump::new();
    let mut validator = DefinitionValidator { arena: &arena, errors: Vec::new() };
    for key in ["metadata", "deprecatedV1Beta1Metadata"] {
        validator.validate_metadata(variable.get(key), &FieldPathRef::ROOT.join_key(key));
    }
    let position = Position { cardinality: Some(1), is_in_list: false, is_in_map: false };
    let (json, path) = (variable.get_path("schema.openAPIV3Schema"), FieldPathRef::ROOT.join_key("schema"));
    let path = path.join_key("openAPIV3Schema");
    validator.validate_node(json, schema, position, &path);
    if validator.errors.is_empty() && schema.schema_type == SchemaType::List && !schema.validations.is_empty()
    {
        validator.errors.push(DefinitionError {
            field: (&path.join_key("x-kubernetes-validations")).into(),
            message: "Cluster API up to 1.14 rejects CEL rules on a variable that is an array; move the rules to its \
                      items, or nest the array in an object"
                .into(),
            severity: Severity::Warn,
        });
    }
    validator.errors
}

/// What the ancestors of a schema node imply for it.
#[derive(Clone, Copy)]
struct Position {
    /// The maximum number of values of the node, or `None` below an unbounded list or map.
    cardinality: Option<u64>,
    is_in_list: bool,
    is_in_map: bool,
}

impl Position {
    fn repeat(self, max_count: Option<usize>) -> Self {
        let cardinality =
            self.cardinality.zip(max_count).map(|(outer, count)| outer.saturating_mul(count as u64));
        Self { cardinality, ..self }
    }
}

struct DefinitionValidator<'a> {
    arena: &'a Bump,
    errors: Vec<DefinitionError>,
}

impl DefinitionValidator<'_> {
    fn report(&mut self, path: &FieldPathRef, message: impl Display) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(DefinitionError {
                field: path.into(),
                message: message.to_string(),
                severity: Severity::Deny,
            });
        }
    }

    fn validate_node(&mut self, json: Json<'_>, schema: &Schema, position: Position, path: &FieldPathRef) {
        if json.is_placeholder() {
            return;
        }
        let error_count = self.errors.len();
        self.validate_metadata(json.get("x-metadata"), &path.join_key("x-metadata"));
        self.validate_keyword_types(json, path);
        self.validate_structure(json, schema, path);
        self.validate_pattern(json.get("pattern"), &path.join_key("pattern"));
        // `x-kubernetes-int-or-string` allows branches that repeat its two types.
        if schema.schema_type != SchemaType::IntOrString {
            self.validate_branches(json, path);
        }
        let properties_path = path.join_key("properties");
        for (name, property) in &schema.properties {
            self.validate_node(
                json.get("properties").get(name),
                property,
                position,
                &properties_path.join_key(name),
            );
        }
        if let Some(items) = &schema.items {
            let position = Position { is_in_list: true, ..position.repeat(schema.item_count.max) };
            self.validate_node(json.get("items"), items, position, &path.join_key("items"));
        }
        if let (AdditionalProperties::Allowed(values), values_json @ Json::Map(_)) =
            (&schema.additional_properties, json.get("additionalProperties"))
        {
            let position = Position { is_in_map: true, ..position.repeat(schema.member_count.max) };
            self.validate_node(values_json, values, position, &path.join_key("additionalProperties"));
        }
        // Rules and values are checked only against a valid schema, since their errors would repeat its own.
        if self.errors.len() == error_count {
            let rules_path = path.join_key("x-kubernetes-validations");
            for (index, &rule) in json.get("x-kubernetes-validations").as_items().iter().enumerate() {
                self.validate_rule(rule, schema, position, &rules_path.join_index(index));
            }
        }
        if self.errors.len() == error_count {
            self.validate_values(json, schema, position, path);
        }
    }

    /// Validates the schemas under `allOf`, `anyOf`, `oneOf` and `not`.
    fn validate_branches(&mut self, json: Json<'_>, path: &FieldPathRef) {
        for key in ["allOf", "anyOf", "oneOf"] {
            for (index, &branch) in json.get(key).as_items().iter().enumerate() {
                self.validate_branch(branch, &path.join_key(key).join_index(index));
            }
        }
        self.validate_branch(json.get("not"), &path.join_key("not"));
    }

    fn validate_branch(&mut self, json: Json<'_>, path: &FieldPathRef) {
        if json.as_members().is_empty() {
            return;
        }
        for key in STRUCTURAL_KEYS.into_iter().filter(|key| !json.get(key).is_zero()) {
            let message =
                format_args!("{key} is not allowed in allOf, anyOf, oneOf or not; set it outside of them");
            self.report(&path.join_key(key), message);
        }
        self.validate_keyword_types(json, path);
        self.validate_pattern(json.get("pattern"), &path.join_key("pattern"));
        self.validate_branches(json, path);
        self.validate_branch(json.get("items"), &path.join_key("items"));
        for &(name, property) in json.get("properties").as_members().iter() {
            self.validate_branch(property, &path.join_key("properties").join_key(name));
        }
    }

    fn validate_metadata(&mut self, metadata: Json<'_>, path: &FieldPathRef) {
        let labels = metadata.get("labels").as_members().iter();
        let labels = labels.flat_map(|&(key, value)| {
            [("labels", key, QUALIFIED_NAME), ("labels", value.as_str_or_empty(), LABEL_VALUE)]
        });
        let annotations = metadata
            .get("annotations")
            .as_members()
            .iter()
            .map(|&(key, _)| ("annotations", key, ANNOTATION_KEY));
        for (map_key, text, syntax) in labels.chain(annotations) {
            if !(syntax.is_valid)(text) && !Json::Str(text).is_placeholder() {
                self.report(
                    &path.join_key(map_key),
                    format_args!("{} must be {}", Quoted::from_text(text), syntax.description),
                );
            }
        }
    }

    fn validate_keyword_types(&mut self, json: Json<'_>, path: &FieldPathRef) {
        for &(keyword, value) in json.as_members().iter() {
            if let Some(expected) = get_keyword_type(keyword)
                && !expected.matches_value(value)
                && !value.is_placeholder()
            {
                let message = format_args!(
                    "{}, but must be {}; correct it",
                    ActualType(value),
                    expected.get_display_name()
                );
                self.report(&path.join_key(keyword), message);
            }
        }
    }

    fn validate_structure(&mut self, json: Json<'_>, schema: &Schema, path: &FieldPathRef) {
        let (type_name, type_path) = (json.get("type"), path.join_key("type"));
        if type_name.is_zero() {
            if schema.schema_type != SchemaType::IntOrString && !schema.preserves_unknown {
                self.report(
                    &type_path,
                    format_args!("the schema has no type; set one of {}", TYPE_NAMES.join(", ")),
                );
            }
        } else if !TYPE_NAMES.contains(&type_name.as_str_or_empty()) && !type_name.is_placeholder() {
            self.report(
                &type_path,
                format_args!("{} is not a type; use one of {}", Quoted(type_name), TYPE_NAMES.join(", ")),
            );
        } else if schema.schema_type == SchemaType::List && json.get("items").is_null() {
            self.report(&path.join_key("items"), "an array needs a schema for its items; add one");
        }
        if !schema.properties.is_empty() && matches!(json.get("additionalProperties"), Json::Map(_)) {
            self.report(path, "the schema has both properties and additionalProperties; remove one of them");
        }
        if let Json::Bool(value) = json.get("additionalProperties") {
            let message = format_args!(
                "is {value}, but Cluster API accepts only a schema here; write one, or remove this field and set \
                 x-kubernetes-preserve-unknown-fields to allow any field"
            );
            self.report(&path.join_key("additionalProperties"), message);
        }
        if !schema.validations.is_empty() && !has_cel_type(schema) {
            let message = "CEL rules need a value whose type is known, including its items and additionalProperties; set type, or remove the rules";
            self.report(&path.join_key("x-kubernetes-validations"), message);
        }
        if schema.schema_type == SchemaType::IntOrString && schema.preserves_unknown {
            let path = path.join_key("x-kubernetes-preserve-unknown-fields");
            self.report(&path, "cannot be combined with x-kubernetes-int-or-string; remove one of them");
        }
    }

    fn validate_pattern(&mut self, pattern: Json<'_>, path: &FieldPathRef) {
        if let Some(source) = pattern.as_str().filter(|_| !pattern.is_placeholder())
            && let Some(reason) = find_syntax_error(source)
        {
            self.report(
                path,
                format_args!(
                    "{} is not a regular expression in Go, since {reason}; correct it",
                    Quoted(pattern)
                ),
            );
        }
    }

    fn validate_rule(&mut self, rule: Json<'_>, schema: &Schema, position: Position, path: &FieldPathRef) {
        let (source, message) =
            (rule.get("rule").as_str_or_empty().trim(), rule.get("message").as_str_or_empty());
        let has_line_break = |text: &str| text.trim().contains(['\n', '\r']);
        if has_line_break(message) || !message.is_empty() && message.trim().is_empty() {
            self.report(
                &path.join_key("message"),
                format_args!("{} is blank or has a line break; write one line", Quoted::from_text(message)),
            );
        } else if message.is_empty() && has_line_break(source) {
            self.report(&path.join_key("message"), "a rule with a line break needs a message; add one");
        }
        let reason = rule.get("reason");
        if !reason.is_zero() && !reason.is_placeholder() && !RULE_REASONS.contains(&reason.as_str_or_empty())
        {
            let message =
                format_args!("{} is not a reason; use one of {}", Quoted(reason), RULE_REASONS.join(", "));
            self.report(&path.join_key("reason"), message);
        }
        let field_path = rule.get("fieldPath").as_str_or_empty();
        if !field_path.is_empty() && !has_field(schema, field_path) {
            let message = format_args!(
                "{} is not a field of this schema; name one, as in .port",
                Quoted::from_text(field_path)
            );
            self.report(&path.join_key("fieldPath"), message);
        }
        for (key, expected) in [("rule", ScalarType::Bool), ("messageExpression", ScalarType::String)] {
            let expression = rule.get(key);
            if expression.is_placeholder() || key != "rule" && expression.is_zero() {
                continue;
            }
            let reason = match check_expression(
                expression.as_str_or_empty(),
                schema,
                expected,
                position.cardinality,
            ) {
                Ok(true) if position.is_in_list && key == "rule" => {
                    "the items of a list have no old value; remove oldSelf, or move the rule to the list"
                        .into()
                }
                Ok(_) => continue,
                Err(reason) => reason,
            };
            self.report(
                &path.join_key(key),
                format_args!("{} does not compile: {reason}", Quoted(expression)),
            );
        }
    }

    fn validate_values(&mut self, json: Json<'_>, schema: &Schema, position: Position, path: &FieldPathRef) {
        // Kubernetes does not validate the defaults below `additionalProperties`.
        if !position.is_in_map {
            self.validate_value(json.get("default"), schema, true, &path.join_key("default"));
        }
        self.validate_value(json.get("example"), schema, false, &path.join_key("example"));
        let enum_path = path.join_key("enum");
        for (index, &value) in json.get("enum").as_items().iter().enumerate() {
            self.validate_value(value, schema, false, &enum_path.join_index(index));
        }
    }

    /// Only a default must be free of unknown fields.
    fn validate_value(&mut self, value: Json<'_>, schema: &Schema, is_default: bool, path: &FieldPathRef) {
        if value.is_null() {
            return;
        }
        let mut pruner = Pruner { arena: self.arena, drops_nulls: false, unknown_fields: Vec::new() };
        let pruned = pruner.prune_value(schema, value, &FieldPathRef::ROOT);
        if let Some(unknown) = pruner.unknown_fields.first().filter(|_| is_default) {
            return self.report(
                path,
                format_args!("the schema has no field {}; declare it, or remove it here", unknown.field),
            );
        }
        let mut validator =
            SchemaValidator { ignores_int_or_string: is_default, ..SchemaValidator::new(self.arena) };
        validator.validate_value(schema, value, None, &FieldPathRef::ROOT);
        let mut violations = validator.violations;
        if violations.find_first_denial().is_none() && (is_default || !schema.validations.is_empty()) {
            violations.append(cel::validate_cel_rules(
                schema,
                pruned,
                // Kubernetes also evaluates the transition rules of a default, with the default as the old value.
                is_default.then_some(CorrelatedOldValue { value: pruned, schema, arena: self.arena }),
                cel::Ratcheting::Off,
                self.arena,
            ));
        }
        if let Some(finding) = violations.into_findings().find(|finding| finding.severity == Severity::Deny) {
            let separator = if finding.field.0.is_empty() { "" } else { ": " };
            let (field, message) = (finding.field, finding.message);
            self.report(path, format_args!("does not satisfy its own schema: {field}{separator}{message}"));
        }
    }
}

/// Returns whether a rule's `fieldPath` names a property, or a key of a map, below `schema`.
fn has_field(schema: &Schema, field_path: &str) -> bool {
    let keys = parse_field_path_keys(field_path);
    keys.and_then(|keys| keys.iter().try_fold(schema, |schema, key| schema.get_member_schema(key))).is_some()
}

/// Returns whether CEL has a type for the values of `schema`.
fn has_cel_type(schema: &Schema) -> bool {
    match schema.schema_type {
        // Without this keyword, the type is a placeholder, or has its own finding.
        SchemaType::Any => !schema.preserves_unknown,
        SchemaType::List => schema.items.as_deref().is_none_or(has_cel_type),
        SchemaType::Object => schema.get_additional_schema().is_none_or(has_cel_type),
        _ => true,
    }
}

/// Returns the type of `keyword` in Cluster API's Go struct for a schema, unless `validate_structure` checks it.
fn get_keyword_type(keyword: &str) -> Option<SchemaType> {
    Some(match keyword {
        "minimum" | "maximum" | "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
        | "maxProperties" => SchemaType::Integer,
        "exclusiveMinimum"
        | "exclusiveMaximum"
        | "uniqueItems"
        | "x-kubernetes-int-or-string"
        | "x-kubernetes-preserve-unknown-fields" => SchemaType::Boolean,
        "description" | "format" | "pattern" => SchemaType::String,
        "required" | "enum" | "allOf" | "anyOf" | "oneOf" | "x-kubernetes-validations" => SchemaType::List,
        "properties" | "items" | "not" | "x-metadata" => SchemaType::Object,
        _ => return None,
    })
}
