//! The fields of an ApplicationSet, other than those of its generators.

use serde::Deserialize;
use serde_json::Value;

use super::error::{ExpansionError, fail_with_message};
use crate::engine::Quoted;
use crate::go::template::{Dialect, MissingKey};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApplicationSet {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub namespace: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// These stay untyped, because a matrix generator interpolates every string in its second generator.
    pub generators: Vec<Value>,
    pub template: Value,
    pub template_patch: Option<String>,
    pub sync_policy: SyncPolicy,
    go_template: bool,
    go_template_options: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncPolicy {
    pub preserve_resources_on_deletion: bool,
}

impl Spec {
    /// Returns the dialect of Go templates, or `None` without `goTemplate`.
    pub fn get_dialect(&self) -> Result<Option<Dialect>, ExpansionError> {
        if !self.go_template {
            return Ok(None);
        }
        let mut missing_key = MissingKey::default();
        for option in &self.go_template_options {
            missing_key = match option.strip_prefix("missingkey=") {
                Some("default" | "invalid") => MissingKey::Invalid,
                Some("zero") => MissingKey::Zero,
                Some("error") => MissingKey::Error,
                _ => {
                    return fail_with_message(format!(
                        "spec.goTemplateOptions has the unknown option {}; use missingkey= with default, invalid, \
                         zero or error",
                        Quoted::from_text(option)
                    ));
                }
            };
        }
        Ok(Some(Dialect::ArgoCd(missing_key)))
    }
}

/// Returns `value` without its null fields, as the API server stores it. Fields that have no schema keep theirs.
pub fn remove_null_fields(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(remove_null_fields).collect(),
        Value::Object(map) => {
            let fields = map.iter().filter(|(_, value)| !value.is_null());
            let has_schema = |key: &str| !matches!(key, "elements" | "valuesObject");
            fields
                .map(|(key, value)| {
                    (key, if has_schema(key) { remove_null_fields(value) } else { value.clone() })
                })
                .collect()
        }
        scalar => scalar.clone(),
    }
}
