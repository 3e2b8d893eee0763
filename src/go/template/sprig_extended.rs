//! The Sprig functions that ApplicationSets commonly use, beyond those in `sprig`.

use std::sync::Arc;

use gotmpl::Value;
use itertools::Itertools;

use super::budget::RenderBudget;
use super::call::{
    FunctionCall, TemplateFunction, build_string_result, expect_integer, expect_list, expect_string,
    fail_with_type_error,
};
use super::error::{RenderError, fail_with_message};
use super::sprig::{cast_to_integer, escape_html_in_json, fold_integers, format_non_nil_values};
use super::value::{to_json, to_template_data};
use super::{case, pattern};
use crate::go::path;

pub fn find_extended_function(name: &str) -> Option<TemplateFunction> {
    find_string_function(name)
        .or_else(|| find_list_function(name))
        .or_else(|| find_map_function(name))
        .or_else(|| find_numeric_function(name))
}

fn find_string_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "base" => {
            |call| call.expect_strings().and_then(|[text]| build_string_result(path::get_base_name(text)))
        }
        "dir" => {
            |call| call.expect_strings().and_then(|[text]| build_string_result(path::get_directory(text)))
        }
        "clean" => {
            |call| call.expect_strings().and_then(|[text]| build_string_result(path::clean_path(text)))
        }
        "ext" => |call| {
            let [text] = call.expect_strings()?;
            let suffix = &text[text.rfind(['.', '/']).unwrap_or(text.len())..];
            build_string_result(if suffix.starts_with('.') { suffix } else { "" })
        },
        "cat" => |call| build_string_result(format_non_nil_values(call.arguments).join(" ")),
        "nospace" => |call| {
            call.expect_strings().and_then(|[text]| build_string_result(text.split_whitespace().join("")))
        },
        "trimAll" => |call| {
            let [characters, text] = call.expect_strings()?;
            call.budget.charge_bytes(characters.len().saturating_mul(text.len()))?;
            build_string_result(text.trim_matches(|character| characters.contains(character)))
        },
        "repeat" => |call| {
            let [count, text] = call.expect_arguments()?;
            let count =
                usize::try_from(expect_integer(count)?).or(fail_with_message("the count is negative"))?;
            RenderBudget::check_output_size(count.saturating_mul(expect_string(text)?.len()))?;
            build_string_result(expect_string(text)?.repeat(count))
        },
        "substr" => |call| {
            let [start, end, text] = call.expect_arguments()?;
            let (start, end) = (expect_integer(start)?, expect_integer(end)?);
            let is_open_ended = start >= 0 && (end < 0 || end > expect_string(text)?.len() as i64);
            slice_value(text, Some(start.max(0)), (!is_open_ended).then_some(end))
        },
        "split" => |call| {
            let [separator, text] = call.expect_strings()?;
            let parts = text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty());
            call.budget.charge_steps(parts.clone().count())?;
            let build_entry =
                |(index, part): (usize, &str)| (format!("_{index}").into(), Value::String(part.into()));
            Ok(Value::Map(Arc::new(parts.enumerate().map(build_entry).collect())))
        },
        "toRawJson" => {
            |call| call.expect_arguments().and_then(|[value]| build_string_result(to_json(value).to_string()))
        }
        "toPrettyJson" | "mustToPrettyJson" => |call| {
            let [value] = call.expect_arguments()?;
            RenderBudget::check_indentation_size(value)?;
            build_string_result(escape_html_in_json(format!("{:#}", to_json(value))))
        },
        "title" => {
            |call| call.expect_strings().and_then(|[text]| build_string_result(case::capitalize_words(text)))
        }
        "kebabcase" => |call| {
            call.expect_strings()
                .and_then(|[text]| build_string_result(case::join_lowercase_words(text, '-')?))
        },
        "snakecase" => |call| {
            call.expect_strings()
                .and_then(|[text]| build_string_result(case::join_lowercase_words(text, '_')?))
        },
        "regexFind" | "mustRegexFind" => |call| {
            let [regex, text] = call.expect_strings()?;
            build_string_result(pattern::find_first_match(regex, text, call.budget)?)
        },
        "fromJson" => |call| {
            call.expect_strings()
                .map(|[text]| to_template_data(&serde_json::from_str(text).unwrap_or_default()))
        },
        "kindIs" => |call| {
            let [kind, value] = call.expect_arguments()?;
            let actual_kind = match value {
                Value::Nil => "invalid",
                Value::List(_) => "slice",
                _ => value.type_name(),
            };
            Ok(Value::Bool(expect_string(kind)? == actual_kind))
        },
        _ => return None,
    })
}

fn find_list_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "last" => |call| Ok(expect_only_list(call)?.last().cloned().unwrap_or(Value::Nil)),
        "rest" => |call| Ok(Value::List(expect_only_list(call)?.iter().skip(1).cloned().collect())),
        "initial" => {
            |call| Ok(Value::List(expect_only_list(call)?.iter().dropping_back(1).cloned().collect()))
        }
        "reverse" => |call| Ok(Value::List(expect_only_list(call)?.iter().rev().cloned().collect())),
        "compact" => |call| {
            Ok(Value::List(expect_only_list(call)?.iter().filter(|item| item.is_truthy()).cloned().collect()))
        },
        "uniq" => |call| {
            Ok(Value::List(
                expect_only_list(call)?.iter().unique_by(|item| format!("{item:?}")).cloned().collect(),
            ))
        },
        "concat" => |call| {
            let lists: Vec<_> = call.arguments.iter().map(expect_list).try_collect()?;
            Ok(Value::List(lists.concat().into()))
        },
        "prepend" => |call| {
            let [list, item] = call.expect_arguments()?;
            Ok(Value::List([item].into_iter().chain(expect_list(list)?).cloned().collect()))
        },
        "without" => |call| {
            let (list, omitted_items) = call.split_first_argument()?;
            omitted_items.iter().try_for_each(|_| call.budget.charge_value(list))?;
            Ok(Value::List(
                expect_list(list)?.iter().filter(|item| !omitted_items.contains(item)).cloned().collect(),
            ))
        },
        // Sprig's `slice` replaces Go's, and accepts no string.
        "slice" => |call| {
            let (list, bounds) = call.split_first_argument()?;
            let get_bound = |index: usize| bounds.get(index).map(cast_to_integer).transpose();
            if expect_list(list)?.is_empty() {
                Ok(Value::Nil)
            } else {
                slice_value(list, get_bound(0)?, get_bound(1)?)
            }
        },
        "all" => |call| Ok(Value::Bool(call.arguments.iter().all(Value::is_truthy))),
        "any" => |call| Ok(Value::Bool(call.arguments.iter().any(Value::is_truthy))),
        _ => return None,
    })
}

fn find_map_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "get" => |call| {
            let [map, key] = call.expect_arguments()?;
            call.expect_map(map)?
                .get(expect_string(key)?)
                .cloned()
                .map_or_else(|| build_string_result(""), Ok)
        },
        "dig" => |call| match call.arguments {
            [keys @ .., default, map] if !keys.is_empty() => {
                let mut current = map;
                for key in keys {
                    let Value::Map(entries) = current else {
                        return fail_with_type_error("an object", current);
                    };
                    call.expect_map(current)?;
                    let Some(child) = entries.get(expect_string(key)?) else { return Ok(default.clone()) };
                    current = child;
                }
                Ok(current.clone())
            }
            _ => fail_with_message("expected at least 3 arguments"),
        },
        "pick" => |call| {
            let (map, keys) = call.split_first_argument()?;
            let (map, keys): (_, Vec<_>) =
                (call.expect_map(map)?, keys.iter().map(expect_string).try_collect()?);
            let entries = keys.into_iter().filter_map(|key| map.get_key_value(key));
            Ok(Value::Map(Arc::new(entries.map(|(key, value)| (key.clone(), value.clone())).collect())))
        },
        _ => return None,
    })
}

fn find_numeric_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "atoi" => |call| call.expect_strings().map(|[text]| Value::Int(text.parse().unwrap_or(0))),
        "int64" => |call| call.expect_arguments().and_then(|[value]| cast_to_integer(value)).map(Value::Int),
        "add1" => |call| fold_integers(1, call.expect_arguments::<1>()?, i64::wrapping_add),
        "max" => {
            |call| fold_integers(cast_to_integer(call.split_first_argument()?.0)?, call.arguments, i64::max)
        }
        "min" => {
            |call| fold_integers(cast_to_integer(call.split_first_argument()?.0)?, call.arguments, i64::min)
        }
        "mod" => |call| {
            let [a, b] = call.expect_arguments()?;
            let remainder = cast_to_integer(a)?.checked_rem(cast_to_integer(b)?);
            remainder.map_or_else(|| fail_with_message("division by zero"), |number| Ok(Value::Int(number)))
        },
        "until" => |call| {
            let [count] = call.expect_arguments()?;
            let count = expect_integer(count)?;
            call.budget.charge_steps(count.unsigned_abs() as usize)?;
            Ok(Value::List((0..count.abs()).map(|index| Value::Int(index * count.signum())).collect()))
        },
        _ => return None,
    })
}

fn expect_only_list<'c>(call: &FunctionCall<'c>) -> Result<&'c [Value], RenderError> {
    call.expect_arguments().and_then(|[list]| expect_list(list))
}

fn slice_value(value: &Value, start: Option<i64>, end: Option<i64>) -> Result<Value, RenderError> {
    value.slice(start, end).or_else(|_| fail_with_message("the bounds are out of range"))
}
