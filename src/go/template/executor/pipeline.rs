//! Evaluates pipelines, and records the paths of the variables that they read.

use gotmpl::Value;
use gotmpl::parse::{CommandNode, Expr, Number, PipeNode, SmolStr};

use super::{Executor, TracedValue};
use crate::engine::Json;
use crate::go::template::dialect::{Dialect, MissingKey};
use crate::go::template::error::{RenderError, fail_with_message};
use crate::go::template::value::build_unknown_value;
use crate::go::template::{format, functions};

impl<'a> Executor<'a, '_> {
    /// Evaluates `pipe`, and assigns the result to the variables that `pipe` declares.
    pub(super) fn evaluate_and_assign(
        &mut self,
        pipe: &'a PipeNode,
        dot: &TracedValue<'a>,
    ) -> Result<TracedValue<'a>, RenderError> {
        let first_read = self.pending_reads.len();
        let mut result = self.evaluate_pipeline(pipe, dot)?;
        if result.path.is_none() {
            result.source_paths = self.arena.alloc_slice_copy(&self.pending_reads[first_read..]);
        }
        for name in &pipe.decl {
            if pipe.is_assign {
                *self.get_variable_mut(name)? = result.clone();
            } else {
                self.variables.push((name, result.clone()));
            }
        }
        Ok(result)
    }

    fn evaluate_pipeline(
        &mut self,
        pipe: &'a PipeNode,
        dot: &TracedValue<'a>,
    ) -> Result<TracedValue<'a>, RenderError> {
        let mut piped_value = None;
        for CommandNode { args, .. } in &pipe.commands {
            piped_value = Some(match &args[..] {
                [Expr::Identifier(_, name), operands @ ..] => {
                    self.evaluate_call(name, operands, piped_value, dot)?
                }
                [Expr::Nil(_)] => return fail_with_message("nil is not a command"),
                [operand] if piped_value.is_none() => self.evaluate_operand(operand, dot)?,
                // Only `semver` objects have methods, and methods with arguments are unsupported.
                [Expr::Chain(..), ..] => {
                    return Err(RenderError::Unsupported(
                        "clustergate does not implement method calls with arguments".into(),
                    ));
                }
                [Expr::Variable(_, name, fields), ..] if name != "$" && !fields.is_empty() => {
                    return Err(RenderError::Unsupported(
                        "clustergate does not implement method calls with arguments".into(),
                    ));
                }
                _ => return fail_with_message("cannot pass an argument to a value that is not a function"),
            });
        }
        Ok(piped_value.unwrap_or(Value::Nil.into()))
    }

    fn evaluate_call(
        &mut self,
        name: &str,
        operands: &'a [Expr],
        piped_value: Option<TracedValue<'a>>,
        dot: &TracedValue<'a>,
    ) -> Result<TracedValue<'a>, RenderError> {
        let is_logical = matches!(name, "and" | "or");
        let mut arguments = Vec::with_capacity(operands.len() + 1);
        for operand in operands {
            let argument = self.evaluate_operand(operand, dot)?;
            if is_logical && self.is_unknown(&argument.value) {
                return Ok(build_unknown_value().into());
            }
            if is_logical && argument.value.is_truthy() == (name == "or") {
                return Ok(argument);
            }
            arguments.push(argument);
        }
        arguments.extend(piped_value);
        if is_logical {
            return arguments.pop().ok_or_else(|| RenderError::Failed(format!("{name} needs an argument")));
        }
        let container = arguments.first().and_then(|first| first.path).filter(|_| name == "index");
        // A later operand may have changed a map in an earlier one.
        let arguments =
            arguments.into_iter().map(|argument| self.heap.resolve_value(argument.value, self.budget));
        let mut arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        if name == "tpl" {
            return self.call_tpl(&arguments).map(TracedValue::from);
        }
        // Go converts a constant such as 2.0, but not a variable, to the int parameter of these functions.
        if let ("trunc" | "indent" | "nindent", [Expr::Number(_, Number::Float(number)), ..]) =
            (name, operands)
            && let Json::Int(integer) = Json::from_f64(*number)
        {
            arguments[0] = Value::Int(integer);
        }
        let value =
            functions::call_function(name, &arguments, self.template.dialect, self.budget, self.heap)?;
        let path = arguments.iter().skip(1).fold(container, |path, key| self.build_child_path(path, key));
        self.pending_reads.extend(path);
        Ok(TracedValue { value, path, source_paths: &[] })
    }

    fn evaluate_operand(
        &mut self,
        operand: &'a Expr,
        dot: &TracedValue<'a>,
    ) -> Result<TracedValue<'a>, RenderError> {
        self.budget.charge_steps(1)?;
        let (base, fields) = match operand {
            Expr::Dot(_) => (dot.clone(), &[][..]),
            Expr::Field(_, fields) => (dot.clone(), &fields[..]),
            Expr::Variable(_, name, fields) => (self.get_variable_mut(name)?.clone(), &fields[..]),
            Expr::Chain(_, inner, fields) => (self.evaluate_operand(inner, dot)?, &fields[..]),
            Expr::Pipe(_, pipe) => return self.evaluate_pipeline(pipe, dot),
            Expr::Identifier(_, name) => return self.evaluate_call(name, &[], None, dot),
            Expr::String(_, text) => (Value::String(text.clone()).into(), &[][..]),
            Expr::Number(_, Number::Int(number)) => return Ok(Value::Int(*number).into()),
            Expr::Number(_, Number::Float(number)) => return Ok(Value::Float(*number).into()),
            Expr::Number(_, Number::Uint(number)) => {
                return fail_with_message(format!("{number} overflows int"));
            }
            Expr::Bool(_, value) => return Ok(Value::Bool(*value).into()),
            Expr::Nil(_) => return Ok(Value::Nil.into()),
        };
        self.evaluate_field_chain(base, fields)
    }

    fn evaluate_field_chain(
        &mut self,
        base: TracedValue<'a>,
        fields: &'a [SmolStr],
    ) -> Result<TracedValue<'a>, RenderError> {
        self.budget.charge_steps(fields.len() + base.source_paths.len())?;
        let path = base
            .path
            .map(|path| fields.iter().fold(path, |path, field| self.arena.alloc(path.join_key(field))));
        self.pending_reads.extend(path.iter().chain(base.source_paths));
        // As in Go, a field of a missing value is missing, but a field of an explicit null is an error.
        let mut current = Some(base.value).filter(|value| !matches!(value, Value::Nil));
        for field in fields {
            current = match current {
                Some(Value::Map(ref map))
                    if let Some(value) = self.heap.get_current_version(map).get(field.as_str()) =>
                {
                    Some(value.clone())
                }
                None | Some(Value::Map(_)) => match self.template.dialect {
                    Dialect::ArgoCd(MissingKey::Error) => {
                        return fail_with_message(format!(
                            "the key {field} does not exist, and missingkey=error is set"
                        ));
                    }
                    Dialect::ArgoCd(MissingKey::Zero) => current.map(|map| self.heap.get_zero_element(&map)),
                    _ => None,
                },
                Some(Value::Function(method)) => Some(format::call_method(&method, field)?),
                Some(value) if self.is_unknown(&value) => Some(build_unknown_value()),
                Some(value) => {
                    return fail_with_message(format!(
                        "{} has no field {field}",
                        format::describe_value(&value)
                    ));
                }
            };
        }
        let value = self.heap.resolve_value(current.unwrap_or(Value::Nil), self.budget)?;
        self.budget.charge_shallow_value(&value)?;
        Ok(TracedValue { value, path, source_paths: &[] })
    }
}
