//! Parses the patches of a ClusterClass, and reports the fields that Cluster API would reject.

use json_patch::jsonptr::PointerBuf;
use serde_json::Value;

use super::patch::{ClassPatch, JsonPatch, PatchDefinition, PatchOp, TemplateSource, ValueSource};
use super::{ClusterClass, builtins, selector};
use crate::engine::{Json, Quoted, to_value_with_nulls};
use crate::go::template::{RenderError, Template};

const IP_FAMILY_BUILTIN: &str = "builtin.cluster.network.ipFamily";

impl TemplateSource {
    fn new(text: &str, field: &str, class: &mut ClusterClass) -> Self {
        class.references_cluster_uid |= text.contains(".uid") || text.contains("\"uid\"");
        let template = Template::parse(text).map_err(|error| match error {
            RenderError::Failed(reason) => {
                class.report_invalid_field(field, format!("the template cannot be parsed: {reason}"));
                RenderError::UnknownValue
            }
            other => other,
        });
        Self { text: text.into(), template }
    }
}

impl ClassPatch {
    pub fn new(spec: Json, index: usize, class: &mut ClusterClass) -> Self {
        let (name, field) = (spec.get("name").as_str_or_empty(), format!("spec.patches[{index}]"));
        if matches!(name, "" | "inline") || class.patches.iter().any(|patch| patch.name == name) {
            class.report_invalid_field(
                &format!("{field}.name"),
                "a patch needs a unique, non-empty name other than \"inline\"",
            );
        }
        let (external, definitions) = (spec.get("external"), spec.get("definitions"));
        let is_external = !external.is_null();
        let has_one_source =
            if is_external { definitions.as_items().is_empty() } else { !definitions.is_null() };
        if !has_one_source {
            class.report_invalid_field(&field, "set exactly one of definitions and external");
        }
        if class.is_v1beta1 && !is_external && definitions == Json::List(&[]) {
            let message = "the list is empty, which Cluster API rejects from 1.11; add a definition, or remove the patch";
            class.warn_about_field(&format!("{field}.definitions"), message);
        }
        let extension_keys = match class.is_v1beta1 {
            true => ["generateExtension", "validateExtension"],
            false => ["generatePatchesExtension", "validateTopologyExtension"],
        };
        if is_external && extension_keys.iter().all(|key| external.get(key).is_zero()) {
            let message =
                format!("the patch names no extension to call; set {}", extension_keys.join(" or "));
            class.report_invalid_field(&format!("{field}.external"), message);
        }
        let enabled_if = spec.get("enabledIf").as_str().filter(|text| !text.is_empty());
        let enabled_if =
            enabled_if.map(|text| TemplateSource::new(text, &format!("{field}.enabledIf"), class));
        let definitions =
            spec.get("definitions").as_items().iter().copied().enumerate().map(|(index, spec)| {
                let field = format!("{field}.definitions[{index}]");
                let selected_templates =
                    selector::select_templates(spec.get("selector"), &format!("{field}.selector"), class);
                let operations = spec.get("jsonPatches").as_items().iter().copied().enumerate().filter_map(
                    |(index, spec)| JsonPatch::new(spec, format!("{field}.jsonPatches[{index}]"), class),
                );
                PatchDefinition { selected_templates, operations: operations.collect() }
            });
        Self { name: name.into(), definitions: definitions.collect(), field, is_external, enabled_if }
    }
}

impl JsonPatch {
    fn new(spec: Json, field: String, class: &mut ClusterClass) -> Option<Self> {
        let (op_name, path) = (spec.get("op"), spec.get("path"));
        let op = match op_name.as_str_or_empty() {
            "add" => PatchOp::Add,
            "replace" => PatchOp::Replace,
            "remove" => PatchOp::Remove,
            _ => {
                class.report_invalid_field(
                    &format!("{field}.op"),
                    format!("{} is not add, replace or remove", Quoted(op_name)),
                );
                return None;
            }
        };
        let tokens = path.as_str_or_empty().split('/').skip(1);
        let mut list_indexes = tokens.clone().filter_map(|token| token.parse::<i64>().ok());
        let violation = if !path.as_str_or_empty().starts_with("/spec") {
            Some("does not start with /spec")
        } else if list_indexes.any(|index| op != PatchOp::Add || index != 0) {
            Some("has a list index; only add may use one, and only 0 (prepend) or a final - (append)")
        } else {
            None
        };
        if let Some(violation) = violation {
            class.report_invalid_field(&format!("{field}.path"), format!("{} {violation}", Quoted(path)));
            return None;
        }
        // Unlike RFC 6901, Go's library treats a `~` that starts no escape as a literal.
        let path = PointerBuf::from_tokens(tokens.map(|token| token.replace("~1", "/").replace("~0", "~")));
        let source = if op == PatchOp::Remove {
            ValueSource::Value(Value::Null)
        } else {
            ValueSource::new(spec, &field, class)
        };
        Some(Self { field, op, path, source })
    }
}

impl ValueSource {
    fn new(operation: Json, field: &str, class: &mut ClusterClass) -> Self {
        let (value, value_from) = (operation.get("value"), operation.get("valueFrom"));
        match (
            value,
            value_from,
            value_from.get("variable").as_str_or_empty(),
            value_from.get("template").as_str_or_empty(),
        ) {
            (Json::Null, _, "", text) if !text.is_empty() => {
                Self::Template(TemplateSource::new(text, &format!("{field}.valueFrom.template"), class))
            }
            (Json::Null, _, IP_FAMILY_BUILTIN, "") if class.is_v1beta1 => {
                let message =
                    format!("only Cluster API 1.10 has {IP_FAMILY_BUILTIN}; declare a variable instead");
                class.warn_about_field(&format!("{field}.valueFrom.variable"), message);
                Self::Invalid
            }
            (Json::Null, _, variable, "") if !variable.is_empty() => {
                match check_variable_reference(variable, class) {
                    Some(reason) => {
                        class.report_invalid_field(&format!("{field}.valueFrom.variable"), reason);
                        Self::Invalid
                    }
                    None => {
                        class.references_cluster_uid |= variable == "builtin.cluster.uid";
                        Self::Variable(variable.into())
                    }
                }
            }
            (literal, Json::Null, ..) if !literal.is_null() => Self::Value(to_value_with_nulls(value)),
            _ => {
                class.report_invalid_field(
                    field,
                    "set exactly one of value (which may not be null), valueFrom.variable and valueFrom.template",
                );
                Self::Invalid
            }
        }
    }
}

/// Returns an error message if `variable` is not valid in `valueFrom.variable`.
fn check_variable_reference(variable: &str, class: &ClusterClass) -> Option<String> {
    if let Some(builtin) = variable.strip_prefix("builtin.") {
        let message = || {
            format!(
                "{} is not a builtin variable that valueFrom.variable can reference",
                Quoted::from_text(variable)
            )
        };
        return (!builtins::is_referenceable_builtin(builtin)).then(message);
    }
    let name = variable.split(['.', '[']).next().unwrap_or_default();
    (!class.variables.contains_key(name)).then(|| class.format_undeclared_variable(name))
}
