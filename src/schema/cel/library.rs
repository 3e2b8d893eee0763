//! Delegates arithmetic, and the Kubernetes functions for strings, lists, quantities and addresses, to `kube-cel`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, Expr, IdedExpr};
use kube_cel::cel::objects::{Key, Map, OptionalValue};
use kube_cel::cel::{self, Context, ExecutionError};

use super::interpreter::Interpreter;
use super::value::{EvalError, EvalResult, Value};
use crate::go::regex::is_found;

static LIBRARY_CONTEXT: LazyLock<Context> = LazyLock::new(|| Context::default().with_all());

/// The approximate cost of a call in steps, excluding the conversion of its arguments.
const STEPS_PER_CALL: usize = 10;
/// The functions that fail for the same arguments as in the API server. An error from any other function may be a
/// limitation of `kube-cel`.
const STRICT_FUNCTIONS: &[&str] = &[
    "asInteger",
    "base64.decode",
    "charAt",
    "cidr",
    "containsCIDR",
    "containsIP",
    "double",
    "int",
    "ip",
    "ip.isCanonical",
    "max",
    "min",
    "quantity",
    "semver",
    "slice",
    "substring",
    "timestamp",
    "uint",
];

impl<'a> Interpreter<'_, 'a> {
    pub fn call_library_function(
        &self,
        name: &str,
        is_method: bool,
        arguments: &[Value<'a>],
    ) -> EvalResult<'a> {
        self.budget.charge_steps(STEPS_PER_CALL)?;
        match (name, arguments) {
            // The cost of these functions can greatly exceed the size of their arguments.
            ("lists.range", [Value::Int(count), ..]) => {
                self.budget.charge_steps(count.unsigned_abs() as usize)?
            }
            ("replace", [Value::Str(text), _, Value::Str(replacement), ..]) => {
                self.budget.charge_bytes(text.len().saturating_mul(replacement.len()))?
            }
            ("join", [list, Value::Str(separator)]) => {
                self.budget.charge_bytes(list.len().saturating_mul(separator.len()))?
            }
            ("distinct", [list]) => self.budget.charge_steps(list.len().saturating_pow(2))?,
            ("find" | "findAll", _) => self.budget.charge_steps(1000)?,
            // `kube-cel` formats these verbs and types differently from Kubernetes.
            ("format", [Value::Str(text), values, ..])
                if is_found!(r"%(\.\d+)?e|%\.\d{3}", text)
                    || values.iter_items().any(|value| matches!(value, Ok(Value::Opaque(_)))) =>
            {
                return Err(values.build_unsupported_type_error("this format"));
            }
            // `kube-cel` does not treat a zero timestamp or duration as a zero value, and does not saturate large
            // quantities as Kubernetes does.
            ("optional.ofNonZeroValue", [value @ Value::Opaque(_)]) => {
                return Err(value.build_unsupported_type_error(name));
            }
            ("quantity" | "isQuantity", [quantity @ Value::Str(text)])
                if is_found!(r"\d{19}|\dE|\de\+?\d\d", text) =>
            {
                return Err(quantity.build_unsupported_type_error(name));
            }
            // `kube-cel` panics on bytes in `contains` and on an overflow in `sum`.
            ("contains", [bytes @ Value::Opaque(_), ..]) => {
                return Err(bytes.build_unsupported_type_error(name));
            }
            ("sum", [list, ..]) => {
                let mut integers = list
                    .iter_items()
                    .filter_map(|item| if let Ok(Value::Int(number)) = item { Some(number) } else { None });
                integers.try_fold(0, i64::checked_add).ok_or_else(build_overflow_error)?;
            }
            // `kube-cel` ignores the time zone argument.
            (_, [time @ Value::Opaque(cel::Value::Timestamp(_)), Value::Str(zone)]) if *zone != "UTC" => {
                return Err(time.build_unsupported_type_error("a time zone"));
            }
            _ => {}
        }
        let mut scope = LIBRARY_CONTEXT.new_inner_scope();
        let mut args = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            scope.add_variable_from_value(format!("_{index}"), self.convert_to_library_value(argument)?);
            args.push(IdedExpr { id: 0, expr: Expr::Ident(format!("_{index}")) });
        }
        let target = is_method.then(|| args.remove(0).into());
        let call = Expr::Call(CallExpr { func_name: name.to_owned(), target, args });
        match scope.resolve(&IdedExpr { id: 0, expr: call }) {
            Ok(result) => self.convert_from_library_value(&result),
            Err(ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_)) => {
                Err(EvalError::Failed("it divides by zero".into()))
            }
            Err(ExecutionError::Overflow(..)) => Err(build_overflow_error()),
            Err(ExecutionError::FunctionError { .. }) if STRICT_FUNCTIONS.contains(&name) => {
                Err(EvalError::Failed(format!("{name}() rejects its argument")))
            }
            Err(ExecutionError::UndeclaredReference(_)) => {
                Err(EvalError::Unsupported(format!("clustergate does not support the function {name}")))
            }
            Err(_) => {
                Err(EvalError::Unsupported(format!("clustergate cannot call {name} with these arguments")))
            }
        }
    }

    fn convert_to_library_value(&self, value: &Value<'a>) -> EvalResult<'a, cel::Value> {
        self.budget.charge_steps(1)?;
        Ok(match value {
            Value::Null => cel::Value::Null,
            Value::Bool(value) => cel::Value::Bool(*value),
            Value::Int(number) => cel::Value::Int(*number),
            Value::Double(number) => cel::Value::Float(*number),
            Value::Str(text) => {
                self.budget.charge_bytes(text.len())?;
                cel::Value::String(Arc::new((*text).to_owned()))
            }
            Value::Opaque(value) => value.clone(),
            Value::Optional(None) => cel::Value::Opaque(Arc::new(OptionalValue::none())),
            Value::Optional(Some(value)) => {
                cel::Value::Opaque(Arc::new(OptionalValue::of(self.convert_to_library_value(value)?)))
            }
            Value::JsonList(..) | Value::List(_) | Value::Set(_) => cel::Value::List(Arc::new(
                value
                    .iter_items()
                    .map(|item| self.convert_to_library_value(&item?))
                    .collect::<Result<_, _>>()?,
            )),
            Value::JsonObject(..) | Value::Map(_) => {
                let mut map = HashMap::<Key, _>::new();
                for (key, member) in value.iter_entries() {
                    let key = self
                        .convert_to_library_value(&key?)?
                        .try_into()
                        .map_err(|_| value.build_unsupported_type_error("a function"))?;
                    map.insert(key, self.convert_to_library_value(&member?)?);
                }
                cel::Value::Map(Map { map: Arc::new(map) })
            }
            Value::Type(_) | Value::Url(_) | Value::Format(_) => {
                return Err(value.build_unsupported_type_error("a function"));
            }
        })
    }

    fn convert_from_library_value(&self, value: &cel::Value) -> EvalResult<'a> {
        self.budget.charge_steps(1)?;
        Ok(match value {
            cel::Value::Null => Value::Null,
            cel::Value::Bool(value) => Value::Bool(*value),
            cel::Value::Int(number) => Value::Int(*number),
            cel::Value::Float(number) => Value::Double(*number),
            cel::Value::String(text) => {
                self.budget.charge_bytes(text.len())?;
                Value::Str(self.arena.alloc_str(text))
            }
            cel::Value::Bytes(bytes) => {
                self.budget.charge_bytes(bytes.len())?;
                Value::Opaque(value.clone())
            }
            cel::Value::List(items) => Value::List(
                items.iter().map(|item| self.convert_from_library_value(item)).collect::<Result<_, _>>()?,
            ),
            cel::Value::Map(map) => {
                let entries = map.map.iter().map(|(key, value)| {
                    Ok((
                        self.convert_from_library_value(&key.into())?,
                        self.convert_from_library_value(value)?,
                    ))
                });
                Value::Map(entries.collect::<Result<_, _>>()?)
            }
            _ => match <&OptionalValue>::try_from(value) {
                Ok(optional) => Value::from_option(
                    optional.value().map(|value| self.convert_from_library_value(value)).transpose()?,
                ),
                Err(_) => Value::Opaque(value.clone()),
            },
        })
    }
}

fn build_overflow_error() -> EvalError {
    EvalError::Failed("a number in it overflows".into())
}
