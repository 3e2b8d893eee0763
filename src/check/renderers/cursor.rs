//! Reads the fields of a deployment together with their origins.

use serde_json::Value;

use super::output::{Object, Setting, ValueOrigin};
use crate::engine::Segment;

/// A value in a document. An absent or mistyped field reads as empty.
#[derive(Clone)]
pub struct Cursor<'a> {
    pub value: &'a Value,
    pub origin: ValueOrigin,
}

impl<'a> Cursor<'a> {
    pub fn from_object(object: &'a Object) -> Self {
        Self { value: object.get_value(), origin: ValueOrigin::from_object(object) }
    }

    /// Follows the dotted `path`.
    pub fn get(&self, path: &str) -> Self {
        path.split('.').fold(self.clone(), |cursor, key| cursor.get_member(key))
    }

    pub fn get_member(self, key: &str) -> Self {
        Self { value: &self.value[key], origin: self.origin.join_key(key) }
    }

    pub fn get_str(&self, path: &str) -> &'a str {
        self.get_value(path).as_str().unwrap_or_default()
    }

    /// Returns the string at `path`, or `default` if it is absent or empty.
    pub fn get_str_or(&self, path: &str, default: &'a str) -> &'a str {
        Some(self.get_str(path)).filter(|text| !text.is_empty()).unwrap_or(default)
    }

    pub fn get_value(&self, path: &str) -> &'a Value {
        path.split('.').fold(self.value, |value, key| &value[key])
    }

    pub fn has_field(&self, path: &str) -> bool {
        !self.get_value(path).is_null()
    }

    pub fn is_true(&self, path: &str) -> bool {
        self.get_value(path) == true
    }

    pub fn list_items(&self, path: &str) -> Vec<Self> {
        let list = self.get(path);
        let items = list.value.as_array().into_iter().flatten().enumerate();
        items
            .map(|(index, value)| Self {
                value,
                origin: list.origin.clone().join_path(&[Segment::Index(index)]),
            })
            .collect()
    }

    pub fn iter_strings(&self, path: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.get_value(path).as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Returns a string as it is, and another scalar as it is written.
    pub fn to_text(&self) -> String {
        match self.value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            value => value.to_string(),
        }
    }

    pub fn to_setting(&self) -> Setting {
        Setting { value: self.value.clone(), origin: self.origin.clone() }
    }
}
