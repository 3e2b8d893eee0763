//! The calling convention of template functions, and the type checks of their arguments.

use std::sync::Arc;

use gotmpl::Value;

use super::budget::RenderBudget;
use super::error::{RenderError, fail_with_message};
use super::format;
use super::heap::{Entries, MapHeap};

pub type TemplateFunction = fn(&mut FunctionCall) -> Result<Value, RenderError>;

/// The arguments and budget of one function call. As in Go, arguments are not converted implicitly.
pub struct FunctionCall<'c> {
    pub arguments: &'c [Value],
    pub budget: &'c mut RenderBudget,
    pub heap: &'c mut MapHeap,
}

impl<'c> FunctionCall<'c> {
    pub fn expect_arguments<const N: usize>(&self) -> Result<&'c [Value; N], RenderError> {
        let actual_count = self.arguments.len();
        self.arguments
            .try_into()
            .or_else(|_| fail_with_message(format!("expected {N} arguments, but got {actual_count}")))
    }

    pub fn expect_strings<const N: usize>(&self) -> Result<[&'c str; N], RenderError> {
        let mut strings = [""; N];
        for (string, argument) in strings.iter_mut().zip(self.expect_arguments::<N>()?) {
            *string = expect_string(argument)?;
        }
        Ok(strings)
    }

    /// Returns `value` as a `map[string]any`. Nil is treated as an empty map.
    pub fn expect_map(&self, value: &Value) -> Result<Arc<Entries>, RenderError> {
        match value {
            _ if self.heap.is_string_map(value) => fail_with_message(
                "the values of a generator are a map of strings, which this function does not accept; use index",
            ),
            Value::Map(map) => Ok(map.clone()),
            Value::Nil => Ok(Arc::default()),
            _ => fail_with_type_error("an object", value),
        }
    }

    pub fn split_first_argument(&self) -> Result<(&'c Value, &'c [Value]), RenderError> {
        self.arguments.split_first().map_or_else(|| fail_with_message("expected at least 1 argument"), Ok)
    }
}

pub fn fail_with_type_error<T>(expected_type: &str, value: &Value) -> Result<T, RenderError> {
    fail_with_message(format!("expected {expected_type}, but got {}", format::describe_value(value)))
}

pub fn expect_string(value: &Value) -> Result<&str, RenderError> {
    if let Value::String(text) = value { Ok(text) } else { fail_with_type_error("a string", value) }
}

pub fn expect_integer(value: &Value) -> Result<i64, RenderError> {
    if let Value::Int(number) = value { Ok(*number) } else { fail_with_type_error("an int", value) }
}

pub fn expect_list(value: &Value) -> Result<&[Value], RenderError> {
    if let Value::List(items) = value { Ok(items) } else { fail_with_type_error("a list", value) }
}

pub fn build_string_result(text: impl Into<Arc<str>>) -> Result<Value, RenderError> {
    Ok(Value::String(text.into()))
}
