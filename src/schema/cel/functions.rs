//! The most common operators and functions, and those for which `kube-cel` differs from Kubernetes.

use kube_cel::cel::common::ast::operators;

use super::interpreter::{Interpreter, evaluate_and, evaluate_or};
use super::value::{EvalError, EvalResult, Value};
use super::{named_formats, opaque};
use crate::engine::Quoted;
use crate::schema::format::{time, uri};
use crate::schema::model::ListType;

impl<'a> Interpreter<'_, 'a> {
    /// Calls the function `name`. If `is_method` is set, the first argument is the receiver.
    pub fn call_function(&self, name: &str, is_method: bool, arguments: &[Value<'a>]) -> EvalResult<'a> {
        use Value::{Bool, Int, Optional, Str};
        let byte_counts = arguments.iter().map(|value| if let Str(text) = value { text.len() } else { 0 });
        self.budget.charge_bytes(byte_counts.sum())?;
        let contains_all = |list, items: &Value<'a>| {
            evaluate_and(items.iter_items().map(|item| self.contains_item(list, &item?)))
        };

        Ok(match (name, arguments) {
            (operators::LOGICAL_NOT, [value]) => Bool(!value.as_bool()?),
            (operators::EQUALS, [left, right]) => Bool(self.are_equal(left, right)?),
            (operators::NOT_EQUALS, [left, right]) => Bool(!self.are_equal(left, right)?),
            (operators::LESS, [left, right]) => Bool(self.compare_values(left, right)?.is_lt()),
            (operators::LESS_EQUALS, [left, right]) => Bool(self.compare_values(left, right)?.is_le()),
            (operators::GREATER, [left, right]) => Bool(self.compare_values(left, right)?.is_gt()),
            (operators::GREATER_EQUALS, [left, right]) => Bool(self.compare_values(left, right)?.is_ge()),
            (operators::IN, [item, list]) if list.is_list() => Bool(self.contains_item(list, item)?),
            (operators::IN, [key, map]) => Bool(self.find_member(map, key)?.is_some()),
            (operators::INDEX, [operand, key]) => self.select_member(operand, key, false)?,
            (operators::OPT_INDEX | operators::OPT_SELECT, [operand, key]) => {
                self.select_member(operand, key, true)?
            }
            (operators::ADD, [left, right]) if left.is_list() && right.is_list() => {
                self.concat_lists(left, right)?
            }

            ("size", [Str(text)]) => Int(text.chars().count() as i64),
            ("size", [value]) if value.is_list() || value.is_map() => Int(value.len() as i64),
            ("contains", [Str(text), Str(substring)]) => Bool(text.contains(substring)),
            ("startsWith", [Str(text), Str(substring)]) => Bool(text.starts_with(substring)),
            ("endsWith", [Str(text), Str(substring)]) => Bool(text.ends_with(substring)),
            ("isURL", [Str(text)]) => Bool(uri::is_request_uri(text)),
            ("url", [Str(text)]) if uri::is_request_uri(text) => Value::Url(text),
            ("url", [Str(text)]) => {
                return Err(EvalError::Failed(format!("{} is not a URL", Quoted::from_text(text))));
            }
            (_, [Value::Url(text)]) if name.starts_with("get") => self.get_url_component(name, text)?,

            ("format.named", [Str(name)]) => {
                Value::from_option(named_formats::find_named_format(name).map(Value::Format))
            }
            (_, [])
                if let Some(format) =
                    name.strip_prefix("format.").and_then(named_formats::find_named_format) =>
            {
                Value::Format(format)
            }
            ("validate", [Value::Format(format), Str(text)]) => {
                let build_errors = || {
                    Value::List(
                        [Str(self.arena.alloc_str(&format!("must be {}", format.description)))].into(),
                    )
                };
                Value::from_option((!(format.is_valid)(text)).then(build_errors))
            }

            ("sets.contains", [left, right]) => Bool(contains_all(left, right)?),
            ("sets.equivalent", [left, right]) => {
                Bool(contains_all(left, right)? && contains_all(right, left)?)
            }
            ("sets.intersects", [left, right]) => {
                Bool(evaluate_or(right.iter_items().map(|item| self.contains_item(left, &item?)))?)
            }

            ("optional.none", []) => Optional(None),
            ("optional.of", [value]) => Value::from_option(Some(value.clone())),
            ("hasValue", [Optional(value)]) => Bool(value.is_some()),
            ("value", [Optional(value)]) => value
                .as_deref()
                .cloned()
                .ok_or_else(|| EvalError::Failed("it calls value() on an empty optional".into()))?,

            ("type", [value]) => Value::Type(self.arena.alloc_str(value.get_type_name())),
            ("dyn", [value]) | ("bool", [value @ Bool(_)]) => value.clone(),
            ("bool", [Str("1" | "t" | "T" | "true" | "True" | "TRUE")]) => Bool(true),
            ("bool", [Str("0" | "f" | "F" | "false" | "False" | "FALSE")]) => Bool(false),
            ("bool", [Str(text)]) => {
                return Err(EvalError::Failed(format!("{} is not a boolean", Quoted::from_text(text))));
            }
            ("string", [Bool(value)]) => Str(if *value { "true" } else { "false" }),
            ("duration", [Str(text)]) => (time::parse_go_duration_nanos(text)
                .and_then(opaque::build_duration)
                .map(Value::Opaque))
            .ok_or_else(|| EvalError::Failed(format!("{} is not a duration", Quoted::from_text(text))))?,
            _ => self.call_library_function(name, is_method, arguments)?,
        })
    }

    /// Concatenates two lists. If `left` is a set, duplicates are skipped; if it is a map list, items with existing
    /// keys are replaced.
    fn concat_lists(&self, left: &Value<'a>, right: &Value<'a>) -> EvalResult<'a> {
        self.budget.charge_steps(left.len() + right.len())?;
        if let &Value::JsonList(items, schema) = left
            && let ListType::Map(_) = schema.list_type
        {
            let &Value::JsonList(right_items, _) = right else {
                return Err(right.build_unsupported_type_error("a concatenation with a map list"));
            };
            self.budget.charge_steps(items.len() * right_items.len())?;
            let mut merged: Vec<_> =
                items.iter().map(|&item| (schema.get_item_key(item, self.arena), item)).collect();
            for &right_item in right_items {
                let item_key = schema.get_item_key(right_item, self.arena);
                match merged[..items.len()].iter_mut().find(|(existing, _)| *existing == item_key) {
                    Some((_, item)) => *item = right_item,
                    None => merged.push((item_key, right_item)),
                }
            }
            return Ok(Value::JsonList(
                self.arena.alloc_slice_fill_iter(merged.into_iter().map(|(_, item)| item)),
                schema,
            ));
        }
        let mut items: Vec<_> = left.iter_items().collect::<Result<_, _>>()?;
        for item in right.iter_items() {
            let item = item?;
            if !left.is_unordered()
                || !evaluate_or(items.iter().map(|existing| self.are_equal(existing, &item)))?
            {
                items.push(item);
            }
        }
        Ok(if left.is_unordered() { Value::Set(items.into()) } else { Value::List(items.into()) })
    }
}
