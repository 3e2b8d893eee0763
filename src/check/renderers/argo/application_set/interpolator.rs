//! Replaces the `{{…}}` expressions in strings with parameters.

use std::cell::RefCell;

use bumpalo::Bump;
use serde_json::{Map, Value};

use super::error::{ExpansionError, add_context};
use super::parameters::{ParameterSet, Parameters};
use crate::engine::{FieldPath, FieldPathRef};
use crate::go::template::value::to_template_data;
use crate::go::template::{Dialect, MapHeap, RenderBudget, RenderError, Template, fail_with_message};

pub enum Interpolator<'a> {
    Flat(&'a Parameters),
    GoTemplate {
        data: gotmpl::Value,
        dialect: Dialect,
        has_string_values: bool,
        /// The `data` after each text that changed it with a function such as `set`.
        changed_data: RefCell<Vec<gotmpl::Value>>,
    },
}

impl<'a> Interpolator<'a> {
    pub fn new(parameters: &'a Parameters, dialect: Option<Dialect>) -> Self {
        Self::with_values_type(parameters, dialect, false)
    }

    /// See `ParameterSet::has_string_values`.
    fn with_values_type(
        parameters: &'a Parameters,
        dialect: Option<Dialect>,
        has_string_values: bool,
    ) -> Self {
        let Some(dialect) = dialect else { return Self::Flat(parameters) };
        let data = to_template_data(&parameters.clone().into());
        Self::GoTemplate { data, dialect, has_string_values, changed_data: RefCell::default() }
    }

    pub fn from_parameter_set(set: &'a ParameterSet, dialect: Option<Dialect>) -> Self {
        Self::with_values_type(&set.parameters, dialect, set.has_string_values)
    }

    /// Returns an interpolator for the parameters after each change that a text has made since the last call.
    pub fn take_changed_versions(&self) -> Vec<Self> {
        let &Self::GoTemplate { dialect, has_string_values, ref changed_data, .. } = self else {
            return Vec::new();
        };
        let build_version =
            |data| Self::GoTemplate { data, dialect, has_string_values, changed_data: RefCell::default() };
        changed_data.take().into_iter().map(build_version).collect()
    }

    /// Renders `text`. It does not see the changes that other texts have made to the parameters.
    pub fn render_text(&self, text: &str, budget: &mut RenderBudget) -> Result<String, RenderError> {
        budget.charge_bytes(text.len())?;
        match self {
            _ if !text.contains("{{") => Ok(text.into()),
            Self::Flat(parameters) => replace_tags(text, parameters, budget),
            Self::GoTemplate { data, dialect, has_string_values, changed_data } => {
                budget.charge_steps(text.len() / 4)?;
                let (template, arena) = (Template::parse_with_dialect(text, *dialect)?, Bump::new());
                let string_map = data.field("values").filter(|_| *has_string_values);
                let mut heap = string_map.map_or_default(MapHeap::with_string_map);
                let output = template.execute_with_heap(data, &mut heap, budget, &arena);
                changed_data.borrow_mut().extend(heap.find_changed_value(data, budget)?);
                match output.get_text() {
                    Err(RenderError::UnknownValue) if !budget.is_exhausted() => Err(
                        RenderError::Unsupported("a replacement refers to an unknown capture group".into()),
                    ),
                    result => result.map(String::from),
                }
            }
        }
    }

    /// Renders every string and map key in `value`, whose path is `path`. Like Argo CD, drops the null entries of maps.
    pub fn render_value(
        &self,
        value: &Value,
        path: &FieldPathRef,
        budget: &mut RenderBudget,
    ) -> Result<Value, ExpansionError> {
        let render_text = |text, budget: &mut _| {
            self.render_text(text, budget).map_err(|error| add_context(FieldPath::from(path), error))
        };
        budget.charge_steps(1)?;
        match value {
            Value::String(text) => render_text(text, budget).map(Value::String),
            Value::Array(items) => {
                let items = items.iter().enumerate();
                items.map(|(index, item)| self.render_value(item, &path.join_index(index), budget)).collect()
            }
            Value::Object(map) => {
                let mut rendered = Map::new();
                for (key, value) in map.iter().filter(|(_, value)| !value.is_null()) {
                    rendered.insert(
                        render_text(key, budget)?,
                        self.render_value(value, &path.join_key(key), budget)?,
                    );
                }
                Ok(rendered.into())
            }
            scalar => Ok(scalar.clone()),
        }
    }
}

/// Replaces each `{{key}}` in `text`. A key that is not a string in `parameters` stays as it is.
fn replace_tags(
    text: &str,
    parameters: &Parameters,
    budget: &mut RenderBudget,
) -> Result<String, RenderError> {
    if !text.split('\n').any(|line| line.split_once("{{").is_some_and(|(_, rest)| rest.contains("}}"))) {
        return Ok(text.into());
    }
    let (mut output, mut rest) = (String::new(), text);
    while let Some((literal, tail)) = rest.split_once("{{") {
        let Some((tag, tail)) = tail.split_once("}}") else {
            return fail_with_message("a {{ has no closing }}");
        };
        let value = parameters.get(tag.trim()).and_then(Value::as_str).filter(|_| !tag.trim().is_empty());
        let replacement = value.unwrap_or(&rest[literal.len()..rest.len() - tail.len()]);
        budget.charge_bytes(replacement.len())?;
        output.extend([literal, replacement]);
        rest = tail;
    }
    Ok(output + rest)
}
