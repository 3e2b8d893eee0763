//! Equality and ordering of CEL values, with the semantics of Kubernetes.

use std::cmp::Ordering;

use foldhash::HashSet;
use kube_cel::cel;

use super::interpreter::{Interpreter, evaluate_and, evaluate_or};
use super::value::{EvalError, EvalResult, Value};
use crate::engine::{Json, WithNulls};
use crate::schema::model::EMPTY_SCHEMA;
use crate::schema::{Schema, placeholders};

impl<'a> Interpreter<'_, 'a> {
    /// Compares two values. The list type of `left` determines whether item order is significant.
    pub fn are_equal(&self, left: &Value<'a>, right: &Value<'a>) -> EvalResult<'a, bool> {
        self.budget.charge_steps(1)?;
        let are_results_equal = |left: EvalResult<'a>, right: EvalResult<'a>| self.are_equal(&left?, &right?);
        match (left, right) {
            (Value::Null, Value::Null) => Ok(true),
            (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
            (Value::Str(left), Value::Str(right))
            | (Value::Type(left), Value::Type(right))
            | (Value::Url(left), Value::Url(right)) => {
                self.budget.charge_bytes(left.len().min(right.len()))?;
                Ok(left == right)
            }
            (Value::Optional(Some(left)), Value::Optional(Some(right))) => self.are_equal(left, right),
            (Value::Optional(None), Value::Optional(None)) => Ok(true),
            (Value::Opaque(left), Value::Opaque(right)) => Ok(left == right),
            _ if as_double(left).is_some() && as_double(right).is_some() => {
                Ok(self.compare_values(left, right).is_ok_and(Ordering::is_eq))
            }
            _ if left.len() != right.len() => Ok(false),
            (&Value::JsonObject(left, schema), &Value::JsonObject(right, _)) => {
                self.are_members_equal(left, right, schema)
            }
            (&Value::JsonList(items, _), &Value::JsonList(other_items, _))
                if left.is_unordered() && self.is_same_set(items, other_items)? =>
            {
                Ok(true)
            }
            _ if left.is_unordered() && right.is_list() => {
                evaluate_and(right.iter_items().map(|item| self.contains_item(left, &item?)))
            }
            _ if left.is_list() && right.is_list() => evaluate_and(
                left.iter_items().zip(right.iter_items()).map(|(left, right)| are_results_equal(left, right)),
            ),
            _ if left.is_map() && right.is_map() => evaluate_and(left.iter_entries().map(|(key, value)| {
                self.find_member(right, &key?)?.map_or(Ok(false), |other| are_results_equal(value, Ok(other)))
            })),
            _ => Ok(false),
        }
    }

    fn are_members_equal(&self, left: Json<'a>, right: Json<'a>, schema: &'a Schema) -> EvalResult<'a, bool> {
        evaluate_and(left.as_members_with_nulls().iter().map(|&(key, value)| {
            let schema = schema.get_member_schema(key).unwrap_or(&EMPTY_SCHEMA);
            match right.get_nullable(key) {
                Some(other) => {
                    self.are_equal(&Value::from_json(value, schema)?, &Value::from_json(other, schema)?)
                }
                None if placeholders::has_placeholder_key(left)
                    || placeholders::has_placeholder_key(right) =>
                {
                    Err(EvalError::Placeholder)
                }
                None => Ok(false),
            }
        }))
    }

    /// Compares two sets in linear time. This is the fast path for `self == oldSelf`.
    fn is_same_set(&self, items: &'a [Json<'a>], other_items: &'a [Json<'a>]) -> EvalResult<'a, bool> {
        self.budget.charge_steps(Json::List(items).count_values())?;
        let item_set: HashSet<_> = items.iter().copied().map(WithNulls).collect();
        Ok(other_items.iter().all(|&other| item_set.contains(&WithNulls(other))))
    }

    pub fn contains_item(&self, list: &Value<'a>, expected: &Value<'a>) -> EvalResult<'a, bool> {
        evaluate_or(list.iter_items().map(|item| {
            self.budget.charge_steps(1)?;
            self.are_equal(&item?, expected)
        }))
    }

    pub fn compare_values(&self, left: &Value<'a>, right: &Value<'a>) -> EvalResult<'a, Ordering> {
        self.budget.charge_steps(1)?;
        let order = match (left, right) {
            (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
            (Value::Int(left), Value::Int(right)) => Some(left.cmp(right)),
            (Value::Str(left), Value::Str(right)) => Some(left.cmp(right)),
            (Value::Opaque(cel::Value::Bytes(left)), Value::Opaque(cel::Value::Bytes(right))) => {
                Some(left.cmp(right))
            }
            (Value::Opaque(left), Value::Opaque(right)) => left.partial_cmp(right),
            _ => as_double(left).zip(as_double(right)).and_then(|(left, right)| left.partial_cmp(&right)),
        };
        order.ok_or_else(|| {
            left.build_unsupported_type_error(&format!("a comparison with {}", right.get_type_name()))
        })
    }
}

fn as_double(value: &Value) -> Option<f64> {
    match *value {
        Value::Int(number) => Some(number as f64),
        Value::Double(number) => Some(number),
        Value::Opaque(cel::Value::UInt(number)) => Some(number as f64),
        _ => None,
    }
}
