//! Parses and merges Helm values.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use bumpalo::Bump;
use serde_json::{Map, Value};

use super::tree::Tree;
use crate::check::input::source::is_lfs_or_encrypted;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::helm::set_values::{SetMode, apply_set_expression};
use crate::check::renderers::output::{Setting, ValueOrigin, ValuesLayer};
use crate::engine::{ENCRYPTED_PLACEHOLDER, to_value_with_nulls};
use crate::yaml::{self, PositionCursor};

#[derive(Clone)]
pub struct Values {
    pub merged: Value,
    /// In ascending precedence.
    pub layers: Vec<ValuesLayer>,
    /// Descriptions of the layers whose content is not in the repository.
    pub unknown_layers: Vec<String>,
    /// Whether only the first YAML document of a text counts, as for Flux.
    pub reads_first_document: bool,
}

impl Default for Values {
    fn default() -> Self {
        Self {
            merged: Map::new().into(),
            layers: Vec::new(),
            unknown_layers: Vec::new(),
            reads_first_document: false,
        }
    }
}

impl Values {
    pub fn add_layer(&mut self, mut values: Setting) {
        if values.value.is_object() {
            mask_encrypted_values(&mut values.value);
            merge_values(&mut self.merged, &values.value);
            self.layers.push(ValuesLayer { values, is_scalar: false });
        }
    }

    /// Adds the YAML `text`. `description` names it in messages.
    pub fn add_text(
        &mut self,
        text: &str,
        origin: ValueOrigin,
        description: impl Display,
    ) -> RenderResult<()> {
        let document_count = if self.reads_first_document { 1 } else { usize::MAX };
        for value in parse_documents(text, &description)?.into_iter().take(document_count) {
            // SOPS stores a file of another format in the one value `data`.
            let is_encrypted_file = value.as_object().is_some_and(|map| map.keys().eq(["data", "sops"]))
                && is_encrypted(&value["data"]);
            match value {
                _ if is_encrypted_file || is_encrypted(&value) => {
                    self.unknown_layers.push(description.to_string())
                }
                Value::Object(_) | Value::Null => self.add_layer(Setting { value, origin: origin.clone() }),
                _ => return Err(RenderError::from_input(format!("{description} is not a map of values"))),
            }
        }
        Ok(())
    }

    /// Adds the values in `file`. If `tree` is pinned, they are traced to `reference`, the field that names the file.
    pub fn add_file(
        &mut self,
        tree: &Tree,
        file: &Path,
        reference: &ValueOrigin,
        is_secret: bool,
    ) -> RenderResult<()> {
        let origin =
            if tree.pinned_name.is_some() { reference.clone() } else { ValueOrigin::from_file(file) };
        let (text, name) = (tree.read_text(file)?, tree.strip_root(file).display());
        if is_lfs_or_encrypted(&text) {
            self.unknown_layers.push(name.to_string());
            return Ok(());
        }
        self.add_text(&text, ValueOrigin { is_secret, ..origin }, name)
    }

    /// Sets `path` to the text of `setting`, as Helm's `--set PATH=TEXT` does.
    pub fn add_assignment(&mut self, path: &str, setting: Setting, mode: SetMode) -> RenderResult<()> {
        let text =
            setting.value.as_str().filter(|_| !is_encrypted(&setting.value)).unwrap_or(ENCRYPTED_PLACEHOLDER);
        let (expression, mut value) = (format!("{path}={text}"), Value::from(Map::new()));
        for values in [&mut self.merged, &mut value] {
            apply_set_expression(values, &expression, mode).map_err(|error| {
                RenderError::from_input(format!("the value for {path} is invalid: {error}"))
            })?;
        }
        self.layers.push(ValuesLayer { values: Setting { value, ..setting }, is_scalar: true });
        Ok(())
    }

    /// Merges the layers in `range` over `values`.
    pub fn merge_layers_into(&self, values: &mut Value, range: Range<usize>) {
        for layer in &self.layers[range] {
            if layer.is_scalar {
                // An assignment to an item keeps the other items of its list, which its layer lacks.
                merge_values(values, &select_members(&self.merged, &layer.values.value));
            } else {
                merge_values(values, &layer.values.value);
            }
        }
    }

    /// Returns a `--set` expression for each integer that an assignment has set. Helm reads such an integer as an
    /// int64, but every number in a values file as a float64, which a template prints and compares differently.
    pub fn list_integer_assignments(&self) -> Vec<String> {
        let mut expressions = Vec::new();
        for layer in self.layers.iter().filter(|layer| layer.is_scalar && !layer.values.origin.is_secret) {
            collect_integers(&layer.values.value, &self.merged, "", &mut expressions);
        }
        expressions
    }
}

/// Returns the members of `values`, at any depth, whose keys `mask` has.
fn select_members(values: &Value, mask: &Value) -> Value {
    match mask {
        Value::Object(members) if values.is_object() => {
            members.iter().map(|(key, mask)| (key.clone(), select_members(&values[key], mask))).collect()
        }
        _ => values.clone(),
    }
}

/// Adds an expression for each integer in `value`, which is at `path`, unless `merged` has another value there.
fn collect_integers(value: &Value, merged: &Value, path: &str, expressions: &mut Vec<String>) {
    match value {
        Value::Number(number) if value == merged => expressions.push(format!("{path}={number}")),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate().filter(|(_, item)| !item.is_null()) {
                collect_integers(item, &merged[index], &format!("{path}[{index}]"), expressions);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                let escaped_key: String = key.chars().flat_map(|character| ['\\', character]).collect();
                let separator = if path.is_empty() { "" } else { "." };
                collect_integers(
                    member,
                    &merged[key],
                    &format!("{path}{separator}{escaped_key}"),
                    expressions,
                );
            }
        }
        _ => {}
    }
}

/// Parses the YAML documents in `text`. `description` names it in an error.
pub fn parse_documents(text: &str, description: impl Display) -> RenderResult<Vec<Value>> {
    let (arena, mut values) = (Bump::new(), Vec::new());
    for chunk in yaml::split_documents(text) {
        let documents = chunk.parse_documents(&arena, |_| false).map_err(|error| {
            let line = PositionCursor::new(text).advance_to_offset(error.offset).line;
            RenderError::from_input(format!(
                "{description} is not valid YAML (line {line}: {})",
                error.message
            ))
        })?;
        values.extend(documents.iter().map(|document| to_value_with_nulls(document.value)));
    }
    Ok(values)
}

/// Merges maps by key. Any other value of `overrides` replaces that of `values`.
pub fn merge_values(values: &mut Value, overrides: &Value) {
    match (values, overrides) {
        (Value::Object(members), Value::Object(overrides)) => overrides
            .iter()
            .for_each(|(key, value)| merge_values(members.entry(key).or_insert(Value::Null), value)),
        (values, _) => *values = overrides.clone(),
    }
}

pub fn is_encrypted(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("ENC[") && text.trim_end().ends_with(']'))
}

/// Replaces each ciphertext of SOPS with one constant, so that encrypting a file again is not a change.
fn mask_encrypted_values(values: &mut Value) {
    fn mask_value(value: &mut Value) {
        match value {
            Value::Array(items) => {
                // SOPS encrypts a comment in a list as an item.
                items.retain(|item| !item.as_str().is_some_and(|text| text.ends_with(",type:comment]")));
                items.iter_mut().for_each(mask_value);
            }
            Value::Object(members) => members.values_mut().for_each(mask_value),
            _ if is_encrypted(value) => *value = ENCRYPTED_PLACEHOLDER.into(),
            _ => {}
        }
    }
    if let Some(members) = values.as_object_mut()
        && members.get("sops").is_some_and(|metadata| !metadata["mac"].is_null())
    {
        members.remove("sops");
    }
    mask_value(values);
}
