//! Evaluates the AST of an expression.

use std::cell::Cell;

use bumpalo::Bump;
use kube_cel::cel;
use kube_cel::cel::common::ast::{
    CallExpr, EntryExpr, Expr, IdedExpr, ListExpr, LiteralValue, MapExpr, operators,
};

use super::budget::StepBudget;
use super::program::Program;
use super::value::{self, EvalError, EvalResult, Value};
use crate::engine::Quoted;
use crate::go::regex::Pattern;

/// The maximum evaluation depth, which prevents a stack overflow.
const MAX_DEPTH: usize = 100;
pub const TYPE_NAMES: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
];

pub fn run_program<'a>(
    program: &'a Program,
    scope: &VariableScope<'_, 'a>,
    budget: &StepBudget,
    arena: &'a Bump,
) -> EvalResult<'a> {
    let ast = program.get_ast().ok_or_else(|| {
        EvalError::Unsupported("it is invalid CEL, or exceeds clustergate's nesting limit".into())
    })?;
    Interpreter { program, budget, arena, depth: Cell::new(0) }.evaluate_expression(ast, scope)
}

/// A variable binding, linked to its enclosing scopes.
pub struct VariableScope<'s, 'a> {
    pub name: &'s str,
    /// An error is deferred until the variable is read, so a placeholder list item affects only the rules that read it.
    pub value: EvalResult<'a>,
    pub parent: Option<&'s Self>,
}

impl<'s, 'a> VariableScope<'s, 'a> {
    pub fn with_variable(&'s self, name: &'s str, value: EvalResult<'a>) -> Self {
        Self { name, value, parent: Some(self) }
    }

    fn get(&self, name: &str) -> Option<EvalResult<'a>> {
        if self.name == name { Some(self.value.clone()) } else { self.parent?.get(name) }
    }
}

pub struct Interpreter<'i, 'a> {
    program: &'a Program,
    pub budget: &'i StepBudget,
    pub arena: &'a Bump,
    depth: Cell<usize>,
}

impl<'a> Interpreter<'_, 'a> {
    pub fn evaluate_expression(
        &self,
        expression: &'a IdedExpr,
        scope: &VariableScope<'_, 'a>,
    ) -> EvalResult<'a> {
        self.budget.charge_steps(1)?;
        if self.depth.get() == MAX_DEPTH {
            return Err(EvalError::Unsupported(format!(
                "it nests deeper than clustergate's limit of {MAX_DEPTH} levels"
            )));
        }
        self.depth.update(|depth| depth + 1);
        let result = self.evaluate_node(&expression.expr, scope);
        self.depth.update(|depth| depth - 1);
        result
    }

    fn evaluate_node(&self, expression: &'a Expr, scope: &VariableScope<'_, 'a>) -> EvalResult<'a> {
        match expression {
            Expr::Literal(value) => Ok(convert_literal(value)),
            Expr::Ident(name) => scope.get(name).unwrap_or_else(|| {
                let is_type = TYPE_NAMES.contains(&&**name);
                is_type.then_some(Value::Type(name)).ok_or_else(|| {
                    EvalError::Unsupported(format!("clustergate does not support the identifier {name}"))
                })
            }),
            Expr::Select(select) => {
                let (operand, name) =
                    (self.evaluate_expression(&select.operand, scope)?, Value::Str(&select.field));
                match self.select_member(&operand, &name, select.test)? {
                    Value::Optional(selected) if select.test => Ok(Value::Bool(selected.is_some())),
                    selected => Ok(selected),
                }
            }
            Expr::Call(call) => self.evaluate_call(call, scope),
            Expr::Comprehension(comprehension) => self.evaluate_comprehension(comprehension, scope),
            Expr::List(list) => self.evaluate_list(list, scope),
            Expr::Map(map) => self.evaluate_map(map, scope),
            Expr::Struct(_) | Expr::Unspecified => {
                Err(EvalError::Unsupported("clustergate does not support typed object literals".into()))
            }
        }
    }

    /// Evaluates a call. Short-circuit operators and macros are handled here, because they do not evaluate all
    /// arguments first.
    fn evaluate_call(&self, call: &'a CallExpr, scope: &VariableScope<'_, 'a>) -> EvalResult<'a> {
        let evaluate = |expression| self.evaluate_expression(expression, scope);
        match (&*call.func_name, call.target.as_deref(), &call.args[..]) {
            (operators::LOGICAL_AND, None, operands) => {
                evaluate_and(operands.iter().map(|operand| evaluate(operand)?.as_bool())).map(Value::Bool)
            }
            (operators::LOGICAL_OR, None, operands) => {
                evaluate_or(operands.iter().map(|operand| evaluate(operand)?.as_bool())).map(Value::Bool)
            }
            (operators::CONDITIONAL, None, [condition, if_true, if_false]) => {
                evaluate(if evaluate(condition)?.as_bool()? { if_true } else { if_false })
            }
            (name @ ("or" | "orValue"), Some(target), [fallback]) => match evaluate(target)? {
                Value::Optional(None) => evaluate(fallback),
                Value::Optional(Some(value)) if name == "orValue" => Ok((*value).clone()),
                optional @ Value::Optional(_) => Ok(optional),
                other => Err(other.build_unsupported_type_error(name)),
            },
            ("matches", Some(text), [pattern]) | ("matches", None, [text, pattern]) => {
                self.evaluate_matches(text, pattern, scope)
            }
            (name, target, arguments) => {
                if let Some(result) =
                    target.and_then(|target| self.evaluate_unexpanded_macro(name, target, arguments, scope))
                {
                    return result;
                }
                // In `sets.contains(a, b)`, `sets` is a namespace, not a receiver.
                let (name, target) = match target.map(|target| &target.expr) {
                    Some(Expr::Ident(prefix)) if scope.get(prefix).is_none() => {
                        (bumpalo::format!(in self.arena, "{}.{}", prefix, name).into_bump_str(), None)
                    }
                    _ => (name, target),
                };
                let values: Vec<_> =
                    target.into_iter().chain(arguments).map(evaluate).collect::<Result<_, _>>()?;
                self.call_function(name, target.is_some(), &values)
            }
        }
    }

    fn evaluate_matches(
        &self,
        text: &'a IdedExpr,
        pattern: &'a IdedExpr,
        scope: &VariableScope<'_, 'a>,
    ) -> EvalResult<'a> {
        let (text, source) =
            match (self.evaluate_expression(text, scope)?, self.evaluate_expression(pattern, scope)?) {
                (Value::Str(text), Value::Str(source)) => (text, source),
                (other, _) => return Err(other.build_unsupported_type_error("matches")),
            };
        self.budget.charge_bytes(text.len().saturating_mul(1 + source.len() / 8))?;
        let pattern = if let Expr::Literal(_) = pattern.expr {
            self.program.get_pattern(source)
        } else {
            self.budget.charge_steps(1000 + 100 * source.len())?;
            Pattern::new(source).into()
        };
        let build_pattern_error = |reason| {
            EvalError::Unsupported(format!(
                "the pattern {} cannot be used: {reason}",
                Quoted::from_text(source)
            ))
        };
        pattern.is_match(text).map(Value::Bool).map_err(build_pattern_error)
    }

    /// Evaluates `a.b` and `a[b]`, or `a.?b` and `a[?b]` if `is_optional` is set. A selection on an optional is always
    /// optional.
    pub fn select_member(&self, operand: &Value<'a>, key: &Value<'a>, is_optional: bool) -> EvalResult<'a> {
        match operand {
            Value::Optional(None) => Ok(Value::Optional(None)),
            Value::Optional(Some(wrapped)) => self.select_member(wrapped, key, true),
            _ if is_optional => self.find_member(operand, key).map(Value::from_option),
            _ => self.find_member(operand, key)?.ok_or_else(|| {
                EvalError::Failed(match key {
                    Value::Str(name) => format!("it reads {}, which is not set", Quoted::from_text(name)),
                    _ => "it reads an index or key that does not exist".to_owned(),
                })
            }),
        }
    }

    pub fn find_member(&self, container: &Value<'a>, key: &Value<'a>) -> EvalResult<'a, Option<Value<'a>>> {
        match (container, key) {
            (Value::JsonObject(object, schema), Value::Str(name)) => {
                self.budget.charge_steps(object.as_members_with_nulls().len() / 16)?;
                value::get_member(*object, schema, name)
            }
            (Value::Map(entries), key) => {
                for (candidate, value) in entries.iter() {
                    if self.are_equal(candidate, key)? {
                        return Ok(Some(value.clone()));
                    }
                }
                Ok(None)
            }
            (list, &Value::Int(index)) if list.is_list() => usize::try_from(index)
                .ok()
                .filter(|&index| index < list.len())
                .map(|index| list.get_entry(index).1)
                .transpose(),
            (other, _) => Err(other.build_unsupported_type_error("a selection")),
        }
    }

    fn evaluate_list(&self, list: &'a ListExpr, scope: &VariableScope<'_, 'a>) -> EvalResult<'a> {
        let mut items = Vec::new();
        for (index, element) in list.elements.iter().enumerate() {
            items.extend(self.evaluate_element(element, list.optional_indices.contains(&index), scope)?);
        }
        Ok(Value::List(items.into()))
    }

    fn evaluate_map(&self, map: &'a MapExpr, scope: &VariableScope<'_, 'a>) -> EvalResult<'a> {
        let mut entries = Vec::new();
        for entry in &map.entries {
            if let EntryExpr::MapEntry(entry) = &entry.expr
                && let Some(value) = self.evaluate_element(&entry.value, entry.optional, scope)?
            {
                entries.push((self.evaluate_expression(&entry.key, scope)?, value));
            }
        }
        Ok(Value::Map(entries.into()))
    }

    /// Evaluates an element of a list or map literal. Returns `None` if `is_optional` is set and the value is an empty
    /// optional.
    fn evaluate_element(
        &self,
        element: &'a IdedExpr,
        is_optional: bool,
        scope: &VariableScope<'_, 'a>,
    ) -> EvalResult<'a, Option<Value<'a>>> {
        Ok(match self.evaluate_expression(element, scope)? {
            Value::Optional(value) if is_optional => value.as_deref().cloned(),
            value => Some(value),
        })
    }
}

fn convert_literal(value: &LiteralValue) -> Value<'_> {
    match value {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(value) => Value::Bool(*value.inner()),
        LiteralValue::Int(number) => Value::Int(*number.inner()),
        LiteralValue::Double(number) => Value::Double(*number.inner()),
        LiteralValue::String(text) => Value::Str(text.inner()),
        LiteralValue::UInt(number) => Value::Opaque(cel::Value::UInt(*number.inner())),
        LiteralValue::Bytes(bytes) => Value::Opaque(cel::Value::Bytes(bytes.inner().to_vec().into())),
    }
}

/// Evaluates CEL's `||`: a true operand determines the result, even if other operands are errors.
pub fn evaluate_or(operands: impl Iterator<Item = Result<bool, EvalError>>) -> Result<bool, EvalError> {
    let mut result = Ok(false);
    for operand in operands {
        match (operand, &result) {
            (decisive @ (Ok(true) | Err(EvalError::BudgetExceeded)), _) => return decisive,
            // An unknown operand might be true, so it takes precedence over a failed operand.
            (Err(error), Ok(_) | Err(EvalError::Failed(_))) => result = Err(error),
            _ => {}
        }
    }
    result
}

/// Evaluates CEL's `&&`: a false operand determines the result, even if other operands are errors.
pub fn evaluate_and(operands: impl Iterator<Item = Result<bool, EvalError>>) -> Result<bool, EvalError> {
    evaluate_or(operands.map(|operand| operand.map(|is_true| !is_true))).map(|is_any_false| !is_any_false)
}
