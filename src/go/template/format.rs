//! Value formatting that matches Go's `fmt`. `gotmpl` formats floats differently, and every number in a variable is
//! a float.

use std::borrow::Cow;
use std::sync::LazyLock;

use gotmpl::{Value, ValueFunc};
use itertools::Itertools;

use super::budget::RenderBudget;
use super::error::RenderError;
use crate::engine::Quoted;

/// Formats `value` as the action `{{ value }}` does.
pub fn format_action_output(value: &Value) -> Cow<'_, str> {
    if let Value::Nil = value { "<no value>".into() } else { format_value(value) }
}

/// Formats `value` as `%v` does.
pub fn format_value(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        Value::Float(number) => format_float(*number).into(),
        Value::List(items) => format!("[{}]", items.iter().map(format_value).format(" ")).into(),
        Value::Map(map) => {
            let members = map.iter().map(|(key, value)| format!("{key}:{}", format_value(value)));
            format!("map[{}]", members.format(" ")).into()
        }
        Value::Function(methods) => call_method(methods, "String").unwrap_or(Value::Nil).to_string().into(),
        other => other.to_string().into(),
    }
}

fn format_float(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

/// Calls method `name` of a Go object, which `methods` represents as a function from a method name to its result.
pub fn call_method(methods: &ValueFunc, name: &str) -> Result<Value, RenderError> {
    methods(&[Value::String(name.into())]).map_err(|_| {
        RenderError::Unsupported(format!(
            "clustergate does not implement the method {}",
            Quoted::from_text(name)
        ))
    })
}

/// Describes the type and content of `value` for an error message.
pub fn describe_value(value: &Value) -> String {
    match value {
        Value::Nil => "a value that is not set".into(),
        Value::String(text) => format!("the string {}", Quoted::from_text(text)),
        Value::List(_) => "a list".into(),
        Value::Map(_) => "an object".into(),
        Value::Function(_) => "a version".into(),
        scalar => format!("the {} {}", scalar.type_name(), format_value(scalar)),
    }
}

/// Quotes `text` as `%q` does.
pub fn quote_string(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')) {
        return format!("\"{text}\"");
    }
    call_library_printf("%q", Value::String(text.into())).unwrap_or_default()
}

/// Formats `argument` with `directive` using `gotmpl`'s `printf`, which is only callable from a template.
fn call_library_printf(directive: &str, argument: Value) -> Option<String> {
    static PRINTF: LazyLock<Option<gotmpl::Template>> =
        LazyLock::new(|| gotmpl::Template::new("").parse("{{printf (index . 0) (index . 1)}}").ok());
    let arguments = Value::List([Value::String(directive.into()), argument].into());
    PRINTF.as_ref()?.execute_to_string(&arguments).ok()
}

pub fn printf(mut format: &str, arguments: &[Value]) -> Result<String, RenderError> {
    let (mut text, mut arguments) = (String::new(), arguments.iter());
    let build_unsupported_error = |feature: &str| {
        RenderError::Unsupported(format!(
            "clustergate's printf does not support {}",
            Quoted::from_text(feature)
        ))
    };
    while let Some(start) = format.find('%') {
        text.push_str(&format[..start]);
        let after_flags = format[start + 1..].trim_start_matches(|c: char| "+-# .0123456789".contains(c));
        let verb = after_flags.chars().next().ok_or_else(|| build_unsupported_error(&format[start..]))?;
        let directive;
        (directive, format) =
            format[start..].split_at(format.len() - start - after_flags.len() + verb.len_utf8());
        let formatted = match verb {
            '%' => Some("%".into()),
            '*' | '[' => None,
            _ => match arguments.next() {
                Some(argument) => format_directive(directive, verb, argument),
                None => Some(format!("%!{verb}(MISSING)")),
            },
        };
        text.push_str(&formatted.ok_or_else(|| build_unsupported_error(directive))?);
        RenderBudget::check_output_size(text.len())?;
    }
    if arguments.next().is_some() {
        return Err(build_unsupported_error("more arguments than directives"));
    }
    Ok(text + format)
}

fn format_directive(directive: &str, verb: char, argument: &Value) -> Option<String> {
    let has_no_flags = directive.len() == 2;
    match (verb, argument) {
        ('v', _) | ('s', Value::String(_) | Value::Function(_)) if has_no_flags => {
            Some(format_value(argument).into())
        }
        // `gotmpl` does not implement zero padding for strings.
        (_, Value::String(_)) if directive.trim_start_matches(['%', '+', '#', ' ']).starts_with('0') => None,
        ('s' | 'q' | 'x' | 'X', Value::String(_))
        | ('d' | 'b' | 'o' | 'x' | 'X', Value::Int(_))
        | ('e' | 'E' | 'f' | 'g' | 'G', Value::Float(_))
        | ('t', Value::Bool(_)) => call_library_printf(directive, argument.clone()),
        ('s' | 'q' | 'd' | 'f' | 't', Value::Nil) if has_no_flags => Some(format!("%!{verb}(<nil>)")),
        (
            's' | 'q' | 'd' | 'f' | 't',
            Value::String(_) | Value::Int(_) | Value::Float(_) | Value::Bool(_),
        ) if has_no_flags => Some(format!("%!{verb}({}={})", argument.type_name(), format_value(argument))),
        _ => None,
    }
}
