//! Function dispatch, and the built-in functions of `text/template`.

use std::cmp::Ordering;

use gotmpl::Value;
use itertools::Itertools;

use super::budget::RenderBudget;
use super::call::{
    FunctionCall, TemplateFunction, build_string_result, expect_integer, expect_string, fail_with_type_error,
};
use super::dialect::Dialect;
use super::error::{RenderError, fail_with_message};
use super::heap::MapHeap;
use super::value::{build_unknown_value, contains_unknown, is_unknown};
use super::{argo, format, mutation, sprig, sprig_extended};

pub fn call_function(
    name: &str,
    arguments: &[Value],
    dialect: Dialect,
    budget: &mut RenderBudget,
    heap: &mut MapHeap,
) -> Result<Value, RenderError> {
    let Some(function) = find_function(name, dialect) else {
        return Err(RenderError::Unsupported(format!("clustergate does not implement the function {name}")));
    };
    let is_shallow = matches!(name, "index" | "len" | "not" | "hasKey" | "empty" | "first");
    if !is_shallow {
        arguments.iter().try_for_each(|argument| budget.charge_value(argument))?;
    }
    let is_result_unknown = match name {
        _ if !dialect.has_unknown_values() => false,
        // These functions copy a placeholder to their result unchanged.
        "list" | "quote" | "squote" | "toJson" => false,
        // In the third argument, `${1}` is a capture group reference and not a placeholder.
        "regexReplaceAll" => arguments.iter().take(2).any(is_unknown),
        _ if is_shallow || matches!(name, "default" | "coalesce" | "ternary" | "omit" | "keys") => {
            arguments.iter().any(is_unknown)
        }
        _ => arguments.iter().any(contains_unknown),
    };
    if is_result_unknown {
        return Ok(build_unknown_value());
    }
    let result = function(&mut FunctionCall { arguments, budget, heap }).map_err(|error| match error {
        RenderError::Failed(reason) => RenderError::Failed(format!("{name}: {reason}")),
        other => other,
    })?;
    let result = heap.resolve_value(result, budget)?;
    if is_shallow { budget.charge_shallow_value(&result) } else { budget.charge_value(&result) }?;
    Ok(result)
}

/// Returns the implementation of function `name`. The executor implements `and` and `or`, because they
/// short-circuit, and `tpl`, because it executes a template.
pub fn find_function(name: &str, dialect: Dialect) -> Option<TemplateFunction> {
    Some(match name {
        "not" => |call| call.expect_arguments().map(|[value]| Value::Bool(!value.is_truthy())),
        "eq" => |call| match call.split_first_argument()? {
            (_, []) => fail_with_message("expected at least 2 arguments"),
            (first, candidates) => {
                let mut results = candidates.iter().map(|other| is_equal(first, other));
                results.find(|result| *result != Ok(false)).unwrap_or(Ok(false)).map(Value::Bool)
            }
        },
        "ne" => |call| call.expect_arguments().and_then(|[a, b]| Ok(Value::Bool(!is_equal(a, b)?))),
        "lt" => |call| evaluate_comparison(call, Ordering::is_lt),
        "le" => |call| evaluate_comparison(call, Ordering::is_le),
        "gt" => |call| evaluate_comparison(call, Ordering::is_gt),
        "ge" => |call| evaluate_comparison(call, Ordering::is_ge),
        "len" => |call| {
            let [value] = call.expect_arguments()?;
            value.len().map_or_else(
                || fail_with_type_error("a string, list or object", value),
                |n| Ok(Value::Int(n as i64)),
            )
        },
        "index" => |call| {
            let (container, keys) = call.split_first_argument()?;
            keys.iter().try_fold(container.clone(), |container, key| match container {
                Value::Nil => fail_with_type_error("a list or object", &container),
                _ if is_unknown(&container) => Ok(build_unknown_value()),
                Value::Map(ref map) if key.as_str().is_some_and(|key| !map.contains_key(key)) => {
                    Ok(call.heap.get_zero_element(&container))
                }
                _ => container.index(key).or_else(|_| {
                    fail_with_message(format!(
                        "{} has no element at index {}",
                        format::describe_value(&container),
                        format::describe_value(key)
                    ))
                }),
            })
        },
        "print" => |call| {
            let mut text = String::new();
            let mut follows_string = true;
            for argument in call.arguments {
                let is_string = matches!(argument, Value::String(_));
                text.extend((!is_string && !follows_string).then_some(' '));
                text.push_str(&format::format_value(argument));
                follows_string = is_string;
            }
            build_string_result(text)
        },
        "println" => {
            |call| build_string_result(call.arguments.iter().map(format::format_value).join(" ") + "\n")
        }
        "printf" => |call| {
            let (format, arguments) = call.split_first_argument()?;
            build_string_result(format::printf(expect_string(format)?, arguments)?)
        },
        // The other dialects have Sprig's `slice` instead.
        "slice" if dialect == Dialect::Builtin => |call| {
            let (value, bounds) = call.split_first_argument()?;
            let bounds: Vec<_> = bounds.iter().map(expect_integer).try_collect()?;
            value.slice(bounds.first().copied(), bounds.get(1).copied()).or_else(|_| {
                fail_with_message(format!(
                    "the bounds are out of range for {}",
                    format::describe_value(value)
                ))
            })
        },
        _ if dialect.is_argo() => {
            return sprig::find_sprig_function(name)
                .or_else(|| sprig_extended::find_extended_function(name))
                .or_else(|| mutation::find_mutating_function(name))
                .or_else(|| argo::find_argo_function(name));
        }
        _ => return sprig::find_sprig_function(name),
    })
}

fn is_equal(a: &Value, b: &Value) -> Result<bool, RenderError> {
    match (a, b) {
        (Value::Nil, Value::Nil) => Ok(true),
        (Value::Nil, _) | (_, Value::Nil) => Ok(false),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        (Value::Function(_), Value::Function(_)) => {
            Err(RenderError::Unsupported("clustergate does not implement pointer comparison".into()))
        }
        _ => compare_values(a, b).map(Ordering::is_eq),
    }
}

fn evaluate_comparison(call: &FunctionCall, predicate: fn(Ordering) -> bool) -> Result<Value, RenderError> {
    let [a, b] = call.expect_arguments()?;
    Ok(Value::Bool(predicate(compare_values(a, b)?)))
}

fn compare_values(a: &Value, b: &Value) -> Result<Ordering, RenderError> {
    let hint = match (a, b) {
        (Value::Int(a), Value::Int(b)) => return Ok(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => return Ok(a.partial_cmp(b).unwrap_or(Ordering::Equal)),
        (Value::String(a), Value::String(b)) => return Ok(a.cmp(b)),
        (Value::Int(_), Value::Float(_)) | (Value::Float(_), Value::Int(_)) => {
            "; every number in a variable is a float, so write 1.0 for 1"
        }
        _ => "",
    };
    fail_with_message(format!(
        "cannot compare {} with {}{hint}",
        format::describe_value(a),
        format::describe_value(b)
    ))
}
