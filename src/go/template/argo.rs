//! The functions that Argo CD adds to the templates of an ApplicationSet.

use gotmpl::Value;
use itertools::Itertools;
use serde_json::json;

use super::budget::RenderBudget;
use super::call::{FunctionCall, TemplateFunction, build_string_result};
use super::error::{RenderError, fail_with_message};
use super::output::parse_yaml;
use super::value::{to_json, to_template_data};

const MAX_NAME_LENGTH: usize = 253;
const DEFAULT_SLUG_LENGTH: i64 = 50;

pub fn find_argo_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "normalize" => {
            |call| call.expect_strings().and_then(|[name]| build_string_result(normalize_name(name)))
        }
        "slugify" => |call| match call.arguments {
            [Value::String(name)] => build_slug(name, DEFAULT_SLUG_LENGTH, true),
            [Value::Int(length), Value::String(name)] => build_slug(name, *length, true),
            [Value::Int(length), Value::Bool(keeps_words), Value::String(name)] => {
                build_slug(name, *length, *keeps_words)
            }
            _ => fail_with_message("expected an optional int, an optional boolean and a string"),
        },
        "toYaml" => |call| {
            let [value] = call.expect_arguments()?;
            RenderBudget::check_indentation_size(value)?;
            let text = serde_saphyr::to_string(&to_json(value))
                .map_err(|error| RenderError::Unsupported(format!("toYaml: {error}")))?;
            build_string_result(text.strip_suffix('\n').unwrap_or(&text))
        },
        "fromYaml" => |call| parse_collection(call, json!({})),
        "fromYamlArray" => |call| parse_collection(call, json!([])),
        _ => return None,
    })
}

/// Converts `name` to a DNS name, by replacing each invalid character with a hyphen.
pub fn normalize_name(name: &str) -> String {
    let characters =
        name.chars().take(MAX_NAME_LENGTH).filter_map(|character| character.to_lowercase().next());
    let name: String =
        characters.map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' }).collect();
    name.trim_matches(['-', '.']).into()
}

/// Joins the words of `name` with hyphens, and truncates the result to `max_length`.
fn build_slug(name: &str, max_length: i64, keeps_words: bool) -> Result<Value, RenderError> {
    let name = normalize_name(name);
    let join_words = |text: &str| text.split(['-', '.']).filter(|word| !word.is_empty()).join("-");
    let slug = join_words(&name);
    match (usize::try_from(max_length), keeps_words) {
        (Err(_), false) => fail_with_message("the length is negative"),
        (Ok(length), false) => build_string_result(join_words(&name[..length.min(name.len())])),
        (Ok(length @ 1..), true) if length < slug.len() => {
            build_string_result(&slug[..slug[..=length].rfind('-').unwrap_or(length)])
        }
        (_, true) => build_string_result(slug),
    }
}

/// Parses the argument of `call` as YAML of the same type as `empty_value`.
fn parse_collection(call: &mut FunctionCall, empty_value: serde_json::Value) -> Result<Value, RenderError> {
    let [text] = call.expect_strings()?;
    let value = Some(parse_yaml(text, call.budget)?).filter(|value| !value.is_null());
    let value = value.as_ref().unwrap_or(&empty_value);
    if std::mem::discriminant(value) != std::mem::discriminant(&empty_value) {
        return fail_with_message(if empty_value.is_array() {
            "expected a YAML list"
        } else {
            "expected a YAML map"
        });
    }
    Ok(to_template_data(value))
}
