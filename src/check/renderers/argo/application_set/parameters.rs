//! A set of parameters, from which the template generates one Application.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde_json::{Map, Value};

use crate::engine::{Escaped, FieldPath};
use crate::go::template::value::to_template_data;
use crate::go::template::{RenderBudget, RenderError, format_value};

pub type Parameters = Map<String, Value>;

/// Where parameters were written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParameterOrigin {
    /// The path of a list generator's element, or of its `elementsYaml`, in the ApplicationSet.
    Element(FieldPath),
    /// The path of a git generator's file in the repository.
    File(String),
}

impl Display for ParameterOrigin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Element(path) => path.fmt(formatter),
            Self::File(path) => Escaped(path).fmt(formatter),
        }
    }
}

#[derive(Clone)]
pub struct ParameterSet {
    pub parameters: Parameters,
    pub origins: Vec<ParameterOrigin>,
    /// Whether the parameter `values` is a `map[string]string` in Go, as those of a git generator are. The zero value
    /// of its elements is an empty string, and Sprig's functions for maps reject it.
    pub has_string_values: bool,
}

impl ParameterSet {
    pub fn new(parameters: Parameters, origins: Vec<ParameterOrigin>) -> Self {
        Self { parameters, origins, has_string_values: false }
    }

    /// Merges the parameters of `overrides` into this set, without its origins.
    pub fn merge_overrides(&mut self, overrides: &Self) {
        if !self.parameters.contains_key("values") {
            self.has_string_values = overrides.has_string_values;
        }
        merge_parameters(&mut self.parameters, &overrides.parameters);
    }
}

/// Charges `budget` for a deep copy of `parameters`.
pub fn charge_parameters(parameters: &Parameters, budget: &mut RenderBudget) -> Result<(), RenderError> {
    // A set also allocates its map and its origins.
    budget.charge_steps(32)?;
    parameters.iter().try_for_each(|(key, value)| {
        budget.charge_bytes(key.len())?;
        budget.charge_json(value)
    })
}

/// Formats `value` as Go's `%v` does.
pub fn format_parameter(value: &Value) -> String {
    format_value(&to_template_data(value)).into()
}

/// Returns each scalar in `parameters` as text, under its keys and indexes joined by dots.
pub fn flatten_parameters(
    parameters: &Parameters,
    budget: &mut RenderBudget,
) -> Result<BTreeMap<String, String>, RenderError> {
    let mut flattened = BTreeMap::new();
    let mut pending: Vec<_> = parameters.iter().map(|(key, value)| (key.clone(), value)).collect();
    while let Some((path, value)) = pending.pop() {
        let children: Vec<_> = match value {
            Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
            Value::Array(items) => {
                items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
            }
            scalar => {
                flattened.insert(path, format_parameter(scalar));
                continue;
            }
        };
        budget.charge_bytes(path.len().saturating_mul(children.len()))?;
        pending.extend(children.into_iter().map(|(key, child)| (format!("{path}.{key}"), child)));
    }
    Ok(flattened)
}

/// Merges `overrides` into `parameters`. Maps merge by key, and any other value replaces.
fn merge_parameters(parameters: &mut Parameters, overrides: &Parameters) {
    for (key, value) in overrides {
        match (parameters.get_mut(key), value) {
            (Some(Value::Object(map)), Value::Object(overrides)) => merge_parameters(map, overrides),
            _ => _ = parameters.insert(key.clone(), value.clone()),
        }
    }
}
