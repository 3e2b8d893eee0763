//! The identity of maps. A Go map is a reference, so a function such as `set` changes it for every value that holds it.
//!
//! A template value is immutable. A change therefore creates a new version of the map, and the heap resolves every
//! older version to the current one.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use gotmpl::Value;
use itertools::Itertools;

use super::budget::RenderBudget;
use super::error::RenderError;

pub type Entries = BTreeMap<Arc<str>, Value>;

/// The steps for the allocations of one version, in addition to those for its entries.
const STEPS_PER_VERSION: usize = 32;

/// The maps that one execution has changed.
#[derive(Default)]
pub struct MapHeap {
    /// For the address of each version, the index in `current_versions`. The `Weak` prevents the reuse of the address.
    indexes: HashMap<usize, (usize, Weak<Entries>)>,
    current_versions: Vec<Arc<Entries>>,
    /// The map whose Go type is `map[string]string`. All others are `map[string]any`.
    string_map: Option<Arc<Entries>>,
}

impl MapHeap {
    pub fn with_string_map(value: &Value) -> Self {
        let string_map = if let Value::Map(map) = value { Some(map.clone()) } else { None };
        Self { string_map, ..Self::default() }
    }

    pub(super) fn is_string_map(&self, value: &Value) -> bool {
        matches!((value, &self.string_map), (Value::Map(map), Some(string_map)) if Arc::ptr_eq(map, string_map))
    }

    /// Returns the zero value of the elements of `map`.
    pub(super) fn get_zero_element(&self, map: &Value) -> Value {
        if self.is_string_map(map) { Value::String("".into()) } else { Value::Nil }
    }

    /// Returns the current version of `map`, whose elements may be older versions.
    pub(super) fn get_current_version<'m>(&'m self, map: &'m Arc<Entries>) -> &'m Arc<Entries> {
        self.indexes.get(&Arc::as_ptr(map).addr()).map_or(map, |(index, _)| &self.current_versions[*index])
    }

    /// Makes `entries` the content of `map`, and returns the new version.
    pub(super) fn replace_entries(
        &mut self,
        map: &Arc<Entries>,
        entries: Entries,
        budget: &mut RenderBudget,
    ) -> Result<Value, RenderError> {
        budget.charge_steps(STEPS_PER_VERSION + entries.len())?;
        let version = Arc::new(entries);
        let &mut (index, _) = self.indexes.entry(Arc::as_ptr(map).addr()).or_insert_with(|| {
            self.current_versions.push(map.clone());
            (self.current_versions.len() - 1, Arc::downgrade(map))
        });
        self.indexes.insert(Arc::as_ptr(&version).addr(), (index, Arc::downgrade(&version)));
        self.current_versions[index] = version.clone();
        Ok(Value::Map(version))
    }

    /// Returns `value` with the current version of each map in it.
    pub(super) fn resolve_value(
        &mut self,
        value: Value,
        budget: &mut RenderBudget,
    ) -> Result<Value, RenderError> {
        Ok(self.find_changed_value(&value, budget)?.unwrap_or(value))
    }

    /// Returns `value` with the current version of each map in it, or `None` if no map in it has changed.
    pub fn find_changed_value(
        &mut self,
        value: &Value,
        budget: &mut RenderBudget,
    ) -> Result<Option<Value>, RenderError> {
        if self.indexes.is_empty() { Ok(None) } else { self.find_nested_change(value, 0, budget) }
    }

    fn find_nested_change(
        &mut self,
        value: &Value,
        depth: usize,
        budget: &mut RenderBudget,
    ) -> Result<Option<Value>, RenderError> {
        // This limit also ends the traversal of a map that contains itself.
        RenderBudget::check_depth(depth)?;
        budget.charge_steps(1)?;
        match value {
            Value::List(items) => {
                let changed_items = self.find_changed_elements(items.iter(), depth, budget)?;
                Ok(changed_items.map(|items| Value::List(items.into())))
            }
            Value::Map(map) => {
                let current = self.get_current_version(map).clone();
                let Some(elements) = self.find_changed_elements(current.values(), depth, budget)? else {
                    return Ok((!Arc::ptr_eq(map, &current)).then_some(Value::Map(current)));
                };
                self.replace_entries(map, current.keys().cloned().zip(elements).collect(), budget).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Returns the current value of each of `elements`, or `None` if none has changed.
    fn find_changed_elements<'v>(
        &mut self,
        elements: impl Iterator<Item = &'v Value> + Clone,
        depth: usize,
        budget: &mut RenderBudget,
    ) -> Result<Option<Vec<Value>>, RenderError> {
        let changes = elements.clone().map(|element| self.find_nested_change(element, depth + 1, budget));
        let changes: Vec<_> = changes.try_collect()?;
        let has_change = changes.iter().any(Option::is_some);
        let values =
            changes.into_iter().zip(elements).map(|(change, old)| change.unwrap_or_else(|| old.clone()));
        Ok(has_change.then(|| values.collect()))
    }
}
