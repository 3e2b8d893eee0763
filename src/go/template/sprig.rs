//! The subset of Sprig 3.3's functions that ClusterClasses commonly use.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::Value;
use itertools::Itertools;

use super::budget::RenderBudget;
use super::call::{
    FunctionCall, TemplateFunction, build_string_result, expect_integer, expect_list, expect_string,
    fail_with_type_error,
};
use super::error::{RenderError, fail_with_message};
use super::value::to_json;
use super::{format, pattern, version};
use crate::engine::Quoted;

pub fn find_sprig_function(name: &str) -> Option<TemplateFunction> {
    find_string_function(name)
        .or_else(|| find_collection_function(name))
        .or_else(|| find_numeric_function(name))
}

fn find_string_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "quote" => |call| {
            build_string_result(
                format_non_nil_values(call.arguments).map(|text| format::quote_string(&text)).join(" "),
            )
        },
        "squote" => |call| {
            build_string_result(
                format_non_nil_values(call.arguments).map(|text| format!("'{text}'")).join(" "),
            )
        },
        "toString" => |call| {
            call.expect_arguments().and_then(|[value]| build_string_result(format::format_value(value)))
        },
        "upper" => |call| map_characters(call, char::to_uppercase),
        "lower" => |call| map_characters(call, char::to_lowercase),
        "trim" => |call| call.expect_strings().and_then(|[text]| build_string_result(text.trim())),
        "trimPrefix" => |call| {
            call.expect_strings()
                .and_then(|[affix, text]| build_string_result(text.strip_prefix(affix).unwrap_or(text)))
        },
        "trimSuffix" => |call| {
            call.expect_strings()
                .and_then(|[affix, text]| build_string_result(text.strip_suffix(affix).unwrap_or(text)))
        },
        "contains" => {
            |call| call.expect_strings().map(|[substring, text]| Value::Bool(text.contains(substring)))
        }
        "hasPrefix" => {
            |call| call.expect_strings().map(|[substring, text]| Value::Bool(text.starts_with(substring)))
        }
        "hasSuffix" => {
            |call| call.expect_strings().map(|[substring, text]| Value::Bool(text.ends_with(substring)))
        }
        "replace" => |call| {
            call.expect_strings()
                .and_then(|[old, new, text]| build_string_result(replace_substring(text, old, new)?))
        },
        "indent" => |call| build_string_result(indent_text(call)?),
        "nindent" => |call| build_string_result(format!("\n{}", indent_text(call)?)),
        "trunc" => |call| {
            let [count, input] = call.expect_arguments()?;
            let (count, input) = (expect_integer(count)?, expect_string(input)?);
            let byte_count = input.len().min(count.unsigned_abs() as usize);
            let substring =
                if count < 0 { input.get(input.len() - byte_count..) } else { input.get(..byte_count) };
            substring.map_or_else(
                || Err(RenderError::Unsupported("trunc splits a multi-byte character".into())),
                build_string_result,
            )
        },
        "b64enc" => {
            |call| call.expect_strings().and_then(|[text]| build_string_result(BASE64_STANDARD.encode(text)))
        }
        "b64dec" => |call| {
            let [text] = call.expect_strings()?;
            let decoded = BASE64_STANDARD.decode(text.replace(['\n', '\r'], "")).ok();
            let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
            decoded.map_or_else(
                || Err(RenderError::Unsupported("the argument of b64dec is not base64-encoded UTF-8".into())),
                build_string_result,
            )
        },
        "sha256sum" => |call| {
            let [text] = call.expect_strings()?;
            build_string_result(format!(
                "{:02x}",
                digest(&SHA256, text.as_bytes()).as_ref().iter().format("")
            ))
        },
        "regexMatch" => |call| {
            let [regex, text] = call.expect_strings()?;
            pattern::is_match(regex, text, call.budget).map(Value::Bool)
        },
        "regexReplaceAll" => |call| {
            let [regex, text, replacement] = call.expect_strings()?;
            build_string_result(pattern::replace_all(regex, text, replacement, call.budget)?)
        },
        "semver" => |call| call.expect_strings().and_then(|[text]| version::build_version_object(text)),
        "semverCompare" => |call| {
            let [constraints, text] = call.expect_strings()?;
            version::satisfies_constraints(text, constraints).map(Value::Bool)
        },
        "fail" => |call| {
            call.expect_strings()
                .and_then(|[message]| fail_with_message(Quoted::from_text(message).to_string()))
        },
        _ => return None,
    })
}

fn find_collection_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "empty" => |call| call.expect_arguments().map(|[value]| Value::Bool(!value.is_truthy())),
        "default" => |call| {
            let (default, candidate) = call.split_first_argument()?;
            Ok(candidate.first().filter(|candidate| candidate.is_truthy()).unwrap_or(default).clone())
        },
        "coalesce" => {
            |call| Ok(call.arguments.iter().find(|value| value.is_truthy()).cloned().unwrap_or(Value::Nil))
        }
        "ternary" => |call| match call.expect_arguments()? {
            [if_true, if_false, Value::Bool(condition)] => {
                Ok(if *condition { if_true } else { if_false }.clone())
            }
            [_, _, other] => fail_with_type_error("a boolean", other),
        },
        "toJson" => |call| {
            let [value] = call.expect_arguments()?;
            build_string_result(escape_html_in_json(to_json(value).to_string()))
        },
        "list" => |call| Ok(Value::List(call.arguments.into())),
        "append" => |call| {
            let [list, item] = call.expect_arguments()?;
            Ok(Value::List(expect_list(list)?.iter().chain([item]).cloned().collect()))
        },
        "first" => |call| {
            call.expect_arguments()
                .and_then(|[list]| Ok(expect_list(list)?.first().cloned().unwrap_or(Value::Nil)))
        },
        "has" => |call| match call.expect_arguments()? {
            [_, Value::Nil] => Ok(Value::Bool(false)),
            [item, list] => Ok(Value::Bool(expect_list(list)?.contains(item))),
        },
        "join" => |call| {
            let [separator, list] = call.expect_arguments()?;
            let (separator, list) = (expect_string(separator)?, as_list(list));
            RenderBudget::check_output_size(separator.len().saturating_mul(list.len()))?;
            build_string_result(format_non_nil_values(list).join(separator))
        },
        "splitList" => |call| {
            let [separator, text] = call.expect_strings()?;
            // With an empty separator, Go's `strings.Split` returns no empty first and last element.
            let parts =
                text.split(separator).filter(|substring| !separator.is_empty() || !substring.is_empty());
            call.budget.charge_steps(parts.clone().count())?;
            Ok(Value::List(parts.map(|substring| Value::String(substring.into())).collect()))
        },
        "sortAlpha" => |call| match call.expect_arguments()? {
            [Value::List(list)] => Ok(Value::List(
                format_non_nil_values(list).sorted().map(|text| Value::String(text.into())).collect(),
            )),
            [other] => Ok(Value::List([build_string_result(format::format_value(other))?].into())),
        },
        "dict" => |call| {
            let build_entry = |pair: &[Value]| {
                (
                    format::format_value(&pair[0]).into(),
                    pair.get(1).cloned().unwrap_or(Value::String("".into())),
                )
            };
            Ok(Value::Map(Arc::new(call.arguments.chunks(2).map(build_entry).collect())))
        },
        "hasKey" => |call| {
            let [map, key] = call.expect_arguments()?;
            Ok(Value::Bool(call.expect_map(map)?.contains_key(expect_string(key)?)))
        },
        "omit" => |call| {
            let (map, keys) = call.split_first_argument()?;
            let mut rest = Arc::unwrap_or_clone(call.expect_map(map)?);
            for key in keys {
                rest.remove(expect_string(key)?);
            }
            Ok(Value::Map(Arc::new(rest)))
        },
        "keys" => |call| {
            let maps: Vec<_> = call.arguments.iter().map(|map| call.expect_map(map)).try_collect()?;
            Ok(Value::List(maps.iter().flat_map(|map| map.keys().cloned().map(Value::String)).collect()))
        },
        _ => return None,
    })
}

fn find_numeric_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "int" => |call| call.expect_arguments().and_then(|[value]| cast_to_integer(value)).map(Value::Int),
        "add" => |call| fold_integers(0, call.arguments, i64::wrapping_add),
        "mul" => |call| {
            call.split_first_argument()
                .and_then(|(first, rest)| fold_integers(cast_to_integer(first)?, rest, i64::wrapping_mul))
        },
        "sub" => |call| {
            call.expect_arguments()
                .and_then(|[a, b]| Ok(Value::Int(cast_to_integer(a)?.wrapping_sub(cast_to_integer(b)?))))
        },
        "div" => |call| {
            let [a, b] = call.expect_arguments()?;
            cast_to_integer(a)?
                .checked_div(cast_to_integer(b)?)
                .map_or_else(|| fail_with_message("division by zero"), |n| Ok(Value::Int(n)))
        },
        _ => return None,
    })
}

/// Formats each non-nil element of `values` with `%v`.
pub fn format_non_nil_values(values: &[Value]) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    values.iter().filter(|value| !matches!(value, Value::Nil)).map(format::format_value)
}

/// Escapes the characters of `json` that are unsafe in HTML and JavaScript, as Go's `json.Marshal` does.
pub fn escape_html_in_json(json: String) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json, escape)
}

fn as_list(value: &Value) -> &[Value] {
    expect_list(value).unwrap_or(std::slice::from_ref(value))
}

/// Applies the case mapping `map` to each character. As in Go, a character that maps to several is unchanged.
fn map_characters<I: Iterator<Item = char>>(
    call: &FunctionCall,
    map: fn(char) -> I,
) -> Result<Value, RenderError> {
    let [text] = call.expect_strings()?;
    build_string_result(text.chars().map(|c| map(c).exactly_one().unwrap_or(c)).collect::<String>())
}

fn replace_substring(text: &str, old: &str, new: &str) -> Result<String, RenderError> {
    RenderBudget::check_output_size(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new))
}

fn indent_text(call: &FunctionCall) -> Result<String, RenderError> {
    let [width, input] = call.expect_arguments()?;
    let width = usize::try_from(expect_integer(width)?).or(fail_with_message("the width is negative"))?;
    RenderBudget::check_output_size(width)?;
    let indentation = " ".repeat(width);
    Ok(format!(
        "{indentation}{}",
        replace_substring(expect_string(input)?, "\n", &format!("\n{indentation}"))?
    ))
}

/// Converts `value` to an integer as Sprig does. A non-numeric value converts to 0.
pub fn cast_to_integer(value: &Value) -> Result<i64, RenderError> {
    Ok(match value {
        Value::Int(number) => *number,
        Value::Float(number) => *number as i64,
        Value::Bool(value) => i64::from(*value),
        Value::String(text) => match text.parse::<i64>() {
            Ok(number) if number.to_string() == **text => number,
            _ if !text.contains(|c: char| c.is_ascii_digit()) => 0,
            // The parsing of octal, fractional and other notations differs between Sprig releases.
            _ => {
                return Err(RenderError::Unsupported(format!(
                    "the conversion of {} to an integer depends on the Sprig version",
                    Quoted::from_text(text)
                )));
            }
        },
        _ => 0,
    })
}

pub fn fold_integers(
    start: i64,
    values: &[Value],
    combine: fn(i64, i64) -> i64,
) -> Result<Value, RenderError> {
    values.iter().map(cast_to_integer).fold_ok(start, combine).map(Value::Int)
}
