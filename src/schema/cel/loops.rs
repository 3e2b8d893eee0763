//! The comprehension macros, such as `all` and `map`.

use kube_cel::cel::common::ast::{ComprehensionExpr, Expr, IdedExpr, operators};

use super::interpreter::{Interpreter, VariableScope, evaluate_and, evaluate_or};
use super::value::{EvalError, EvalResult, Value};

/// How a comprehension combines the results of its body.
#[derive(Clone, Copy)]
enum LoopKind {
    All,
    Exists,
    ExistsOne,
    List,
    /// A map from each key of the range to its result.
    Map,
    /// The union of the results, each of which is a map.
    Entries,
}

struct ComprehensionLoop<'a> {
    kind: LoopKind,
    range: &'a IdedExpr,
    /// If there are two variables, the first is bound to the index or key.
    variables: (&'a str, Option<&'a str>),
    filter: Option<&'a IdedExpr>,
    body: &'a IdedExpr,
}

impl<'a> Interpreter<'_, 'a> {
    /// Evaluates a single-variable macro. The parser expands it to a fold, whose `loop_step` identifies the macro.
    pub fn evaluate_comprehension(
        &self,
        fold: &'a ComprehensionExpr,
        scope: &VariableScope<'_, 'a>,
    ) -> EvalResult<'a> {
        let parts = match as_call(&fold.loop_step) {
            Some((operators::LOGICAL_AND, [_, body])) => Some((LoopKind::All, None, body)),
            Some((operators::LOGICAL_OR, [_, body])) => Some((LoopKind::Exists, None, body)),
            Some((operators::CONDITIONAL, [condition, step, _])) => Some(match get_appended_item(step) {
                Some(body) => (LoopKind::List, Some(condition), body),
                None => (LoopKind::ExistsOne, None, condition),
            }),
            _ => get_appended_item(&fold.loop_step).map(|body| (LoopKind::List, None, body)),
        };
        let (kind, filter, body) = parts
            .ok_or_else(|| EvalError::Unsupported("clustergate does not support one of its macros".into()))?;
        self.run_loop(
            &ComprehensionLoop {
                kind,
                range: &fold.iter_range,
                variables: (&fold.iter_var, None),
                filter,
                body,
            },
            scope,
        )
    }

    /// Evaluates a macro that the parser leaves as a call. Returns `None` if `name` is not such a macro.
    pub fn evaluate_unexpanded_macro(
        &self,
        name: &str,
        range: &'a IdedExpr,
        arguments: &'a [IdedExpr],
        scope: &VariableScope<'_, 'a>,
    ) -> Option<EvalResult<'a>> {
        let kind = match (name, arguments) {
            ("optMap" | "optFlatMap", [variable, body]) => {
                return Some(self.evaluate_optional_map(name, range, as_identifier(variable)?, body, scope));
            }
            ("sortBy", [variable, body]) => {
                return Some(self.evaluate_sort_by(range, as_identifier(variable)?, body, scope));
            }
            ("all", _) => LoopKind::All,
            ("exists", _) => LoopKind::Exists,
            ("exists_one" | "existsOne", _) => LoopKind::ExistsOne,
            ("transformList", _) => LoopKind::List,
            ("transformMap", _) => LoopKind::Map,
            ("transformMapEntry", _) => LoopKind::Entries,
            _ => return None,
        };
        let [first_variable, second_variable, filter @ .., body] = arguments else { return None };
        let variables = (as_identifier(first_variable)?, Some(as_identifier(second_variable)?));
        Some(
            self.run_loop(&ComprehensionLoop { kind, range, variables, filter: filter.first(), body }, scope),
        )
    }

    fn run_loop(
        &self,
        comprehension: &ComprehensionLoop<'a>,
        scope: &VariableScope<'_, 'a>,
    ) -> EvalResult<'a> {
        let range = self.evaluate_expression(comprehension.range, scope)?;
        if !range.is_list() && !range.is_map() {
            return Err(range.build_unsupported_type_error("a loop"));
        }
        let results = range.iter_entries().filter_map(|(key, value)| {
            let first_value = if comprehension.variables.1.is_none() && range.is_list() {
                value.clone()
            } else {
                key.clone()
            };
            let outer_scope = scope.with_variable(comprehension.variables.0, first_value);
            let scope = &outer_scope.with_variable(comprehension.variables.1.unwrap_or_default(), value);
            match comprehension
                .filter
                .map_or(Ok(true), |filter| self.evaluate_expression(filter, scope)?.as_bool())
            {
                Ok(true) => Some((key, self.evaluate_expression(comprehension.body, scope))),
                Ok(false) => None,
                Err(error) => Some((key, Err(error))),
            }
        });
        let to_bool = |(_, result): (_, EvalResult<'a>)| result?.as_bool();
        Ok(match comprehension.kind {
            LoopKind::All => Value::Bool(evaluate_and(results.map(to_bool))?),
            LoopKind::Exists => Value::Bool(evaluate_or(results.map(to_bool))?),
            LoopKind::ExistsOne => Value::Bool(
                results.map(|result| to_bool(result).map(usize::from)).sum::<Result<usize, _>>()? == 1,
            ),
            LoopKind::List => Value::List(results.map(|(_, item)| item).collect::<Result<_, _>>()?),
            LoopKind::Map => {
                Value::Map(results.map(|(key, value)| Ok((key?, value?))).collect::<Result<_, _>>()?)
            }
            LoopKind::Entries => self.merge_maps(results.map(|(_, map)| map))?,
        })
    }

    fn merge_maps(&self, maps: impl Iterator<Item = EvalResult<'a>>) -> EvalResult<'a> {
        let mut entries: Vec<(Value, Value)> = Vec::new();
        for map in maps {
            for (key, value) in map?.iter_entries() {
                let key = key?;
                if evaluate_or(entries.iter().map(|(existing, _)| self.are_equal(existing, &key)))? {
                    return Err(EvalError::Failed("it builds a map with a duplicate key".into()));
                }
                entries.push((key, value?));
            }
        }
        Ok(Value::Map(entries.into()))
    }

    fn evaluate_optional_map(
        &self,
        name: &str,
        optional: &'a IdedExpr,
        variable: &str,
        body: &'a IdedExpr,
        scope: &VariableScope<'_, 'a>,
    ) -> EvalResult<'a> {
        match self.evaluate_expression(optional, scope)? {
            Value::Optional(Some(value)) => {
                let result =
                    self.evaluate_expression(body, &scope.with_variable(variable, Ok((*value).clone())))?;
                Ok(if name == "optMap" { Value::from_option(Some(result)) } else { result })
            }
            none @ Value::Optional(None) => Ok(none),
            other => Err(other.build_unsupported_type_error(name)),
        }
    }

    fn evaluate_sort_by(
        &self,
        range: &'a IdedExpr,
        variable: &str,
        body: &'a IdedExpr,
        scope: &VariableScope<'_, 'a>,
    ) -> EvalResult<'a> {
        let mut sorted: Vec<(Value, Value)> = Vec::new();
        for item in self.evaluate_expression(range, scope)?.iter_items() {
            let key = self.evaluate_expression(body, &scope.with_variable(variable, item.clone()))?;
            let mut index = sorted.len();
            while index > 0 && self.compare_values(&key, &sorted[index - 1].0)?.is_lt() {
                index -= 1;
            }
            sorted.insert(index, (key, item?));
        }
        Ok(Value::List(sorted.into_iter().map(|(_, item)| item).collect()))
    }
}

fn as_identifier(expression: &IdedExpr) -> Option<&str> {
    if let Expr::Ident(name) = &expression.expr { Some(name) } else { None }
}

fn as_call(expression: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    if let Expr::Call(call) = &expression.expr { Some((&call.func_name, &call.args)) } else { None }
}

/// Returns `item` if `step` has the form `result + [item]`.
fn get_appended_item(step: &IdedExpr) -> Option<&IdedExpr> {
    match as_call(step)? {
        (operators::ADD, [_, IdedExpr { expr: Expr::List(list), .. }]) => list.elements.first(),
        _ => None,
    }
}
