//! What the API server rejects when it compiles a rule: syntax errors, type errors and an excessive estimated cost.
//!
//! The check is partial and errs towards accepting. An expression whose type is not evident is dynamic, and the cost
//! is a lower bound of Kubernetes' estimate.

use kube_cel::cel::IdedExpr;
use kube_cel::cel::common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, SelectExpr, operators};

use super::declarations::is_function_declared;
use super::interpreter::TYPE_NAMES;
use super::opaque::parse_timestamp;
use super::program::Program;
use crate::engine::Quoted;
use crate::go::regex::find_syntax_error;
use crate::schema::format::time::parse_go_duration_nanos;
use crate::schema::model::{AdditionalProperties, Schema};
use crate::schema::schema_type::SchemaType;

/// The API server assumes that an unbounded value fills a request of this size.
const MAX_REQUEST_BYTES: u64 = 3 << 20;
const MAX_ESTIMATED_COST: u64 = 10_000_000;
/// A source of up to this length is within the parser's limits, so a failure to parse it is a syntax error.
const MAX_PARSED_BYTES: usize = 1000;
const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScalarType {
    Bool,
    Int,
    Double,
    String,
}

impl ScalarType {
    fn get_name(self) -> &'static str {
        match self {
            Self::Bool => "a boolean",
            Self::Int => "an integer",
            Self::Double => "a double",
            Self::String => "a string",
        }
    }
}

/// Checks an expression on a value of `schema`, and returns whether it reads `oldSelf`. `cardinality` is the maximum
/// number of such values, or `None` if an enclosing list or map is unbounded.
pub fn check_expression(
    source: &str,
    schema: &Schema,
    expected: ScalarType,
    cardinality: Option<u64>,
) -> Result<bool, String> {
    let program = Program::new(source);
    let Some(tree) = program.get_ast() else {
        // The parser lacks identifiers in backquotes.
        let is_syntax_error = source.len() <= MAX_PARSED_BYTES && !source.contains('`');
        return if is_syntax_error {
            Err("it is not valid CEL; correct its syntax".into())
        } else {
            Ok(false)
        };
    };
    // Cluster API has no `optionalOldSelf`, so both variables have the same type.
    let mut checker =
        Checker { variables: vec![("self", Some(schema)), ("oldSelf", Some(schema))], depth: 0 };
    let result = checker.infer(tree)?;
    if let Some(actual) = result.scalar_type.filter(|&actual| actual != expected) {
        return Err(format!(
            "it evaluates to {}; make it evaluate to {}",
            actual.get_name(),
            expected.get_name()
        ));
    }
    let cardinality = cardinality.unwrap_or(MAX_REQUEST_BYTES / (estimate_min_bytes(schema) + 1));
    let cost = result.cost.saturating_mul(if expected == ScalarType::Bool { cardinality } else { 1 });
    if cost > MAX_ESTIMATED_COST {
        return Err(format!(
            "its estimated cost of at least {cost} exceeds the limit of {MAX_ESTIMATED_COST}; add maxItems, \
             maxProperties and maxLength to the values that it reads, or simplify it"
        ));
    }
    Ok(program.reads_old_self())
}

/// What is known about an expression.
#[derive(Clone, Copy, Default)]
struct Inferred<'a> {
    scalar_type: Option<ScalarType>,
    /// Its schema, if it is `self` or a part of it.
    schema: Option<&'a Schema>,
    cost: u64,
}

impl<'a> Inferred<'a> {
    fn from_schema(schema: Option<&'a Schema>, cost: u64) -> Self {
        let scalar_type = schema.and_then(|schema| match schema.schema_type {
            SchemaType::Boolean => Some(ScalarType::Bool),
            SchemaType::Integer => Some(ScalarType::Int),
            SchemaType::Number => Some(ScalarType::Double),
            // Some formats make a string a timestamp, a duration or bytes.
            SchemaType::String if schema.format.is_none() => Some(ScalarType::String),
            _ => None,
        });
        Self { scalar_type, schema, cost }
    }

    fn from_type(scalar_type: Option<ScalarType>, cost: u64) -> Self {
        Self { scalar_type, schema: None, cost }
    }

    fn is_number(&self) -> bool {
        matches!(self.scalar_type, Some(ScalarType::Int | ScalarType::Double))
    }

    /// Returns true for a scalar, and for an object with fixed fields. Preserved unknown fields are not accessible.
    fn is_not_collection(&self) -> bool {
        self.scalar_type.is_some()
            || self.schema.is_some_and(|schema| {
                schema.schema_type == SchemaType::Object
                    && matches!(schema.additional_properties, AdditionalProperties::Unspecified)
            })
    }

    fn require_collection(&self) -> Result<(), String> {
        if self.is_not_collection() {
            let actual = self.scalar_type.map_or("an object with fixed fields", ScalarType::get_name);
            return Err(format!("it uses {actual} where a list or a map is expected; correct the operand"));
        }
        Ok(())
    }

    /// Returns the cost of reading this string once, for which Kubernetes charges a tenth of its maximum bytes.
    fn estimate_traversal_cost(&self) -> u64 {
        let schema = self
            .schema
            .filter(|schema| self.scalar_type == Some(ScalarType::String) && schema.enum_values.is_empty());
        schema.map_or(0, |schema| {
            schema.length.max.map_or(MAX_REQUEST_BYTES - 2, |length| (length as u64).saturating_mul(4)) / 10
        })
    }
}

struct Checker<'a> {
    variables: Vec<(&'a str, Option<&'a Schema>)>,
    depth: usize,
}

impl<'a> Checker<'a> {
    fn infer(&mut self, expression: &'a IdedExpr) -> Result<Inferred<'a>, String> {
        if self.depth == MAX_DEPTH {
            return Ok(Inferred::default());
        }
        self.depth += 1;
        let inferred = match &expression.expr {
            Expr::Literal(literal) => Ok(Inferred::from_type(get_literal_type(literal), 0)),
            Expr::Ident(name) => self.infer_identifier(name),
            Expr::Select(select) => self.infer_select(select),
            Expr::Call(call) => self.infer_call(call),
            Expr::Comprehension(comprehension) => self.infer_comprehension(comprehension),
            _ => Ok(Inferred::default()),
        };
        self.depth -= 1;
        inferred
    }

    fn infer_identifier(&self, name: &str) -> Result<Inferred<'a>, String> {
        match self.variables.iter().rfind(|variable| variable.0 == name) {
            Some(&(_, schema)) => Ok(Inferred::from_schema(schema, 1)),
            None if TYPE_NAMES.contains(&name) || matches!(name, "dyn" | "google" | "net" | "kubernetes") => {
                Ok(Inferred::default())
            }
            None => Err(format!("{} is not declared; refer to the value as self", Quoted::from_text(name))),
        }
    }

    fn infer_select(&mut self, select: &'a SelectExpr) -> Result<Inferred<'a>, String> {
        let (operand, name) = (self.infer(&select.operand)?, &*select.field);
        let member = operand.schema.and_then(|schema| schema.get_member_schema(name));
        // An escaped name contains two underscores, and the root of a schema has the fields of a resource.
        let may_be_implicit = name.contains("__") || matches!(name, "apiVersion" | "kind" | "metadata");
        if member.is_none() && !may_be_implicit && operand.is_not_collection() {
            return Err(format!(
                "the schema has no field {}; declare it, or correct its name",
                Quoted::from_text(name)
            ));
        }
        Ok(match select.test {
            true => Inferred::from_type(Some(ScalarType::Bool), 0),
            false => Inferred::from_schema(member, operand.cost),
        })
    }

    fn infer_call(&mut self, call: &'a CallExpr) -> Result<Inferred<'a>, String> {
        let is_unbound = |expression: &IdedExpr| matches!(&expression.expr, Expr::Ident(name) if self.variables.iter().all(|variable| variable.0 != name));
        // The target can be a namespace, as in `sets.contains`.
        if call.target.as_deref().is_some_and(is_unbound) {
            return Ok(Inferred::default());
        }
        if !is_function_declared(&call.func_name) {
            let name = Quoted::from_text(&call.func_name);
            return Err(format!("Kubernetes has no function {name}; correct its name"));
        }
        // The parser does not expand every macro, so the first argument can declare a variable, as in `all(k, v, ...)`.
        if call.target.is_some() && call.args.first().is_some_and(is_unbound) {
            return Ok(Inferred::default());
        }
        let operands =
            call.target.as_deref().into_iter().chain(&call.args).map(|operand| self.infer(operand));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        let cost = operands.iter().fold(0_u64, |cost, operand| cost.saturating_add(operand.cost));
        let boolean = |cost| Inferred::from_type(Some(ScalarType::Bool), cost);
        Ok(match (&*call.func_name, &operands[..]) {
            (
                operators::LESS | operators::LESS_EQUALS | operators::GREATER | operators::GREATER_EQUALS,
                [left, right],
            ) if left.is_number() && right.is_number() => boolean(cost),
            (
                operators::EQUALS
                | operators::NOT_EQUALS
                | operators::LESS
                | operators::LESS_EQUALS
                | operators::GREATER
                | operators::GREATER_EQUALS,
                [left, right],
            ) => {
                unify_types(left.scalar_type, right.scalar_type)?;
                // A comparison reads the shorter string.
                boolean(
                    cost.saturating_add(left.estimate_traversal_cost().min(right.estimate_traversal_cost())),
                )
            }
            (
                operators::ADD
                | operators::SUBSTRACT
                | operators::MULTIPLY
                | operators::DIVIDE
                | operators::MODULO,
                [left, right],
            ) => Inferred::from_type(unify_types(left.scalar_type, right.scalar_type)?, cost),
            (operators::LOGICAL_AND | operators::LOGICAL_OR | operators::LOGICAL_NOT, _) => {
                for operand in &operands {
                    unify_types(operand.scalar_type, Some(ScalarType::Bool))?;
                }
                boolean(cost)
            }
            (operators::CONDITIONAL, [condition, then, otherwise]) => Inferred::from_type(
                unify_types(then.scalar_type, otherwise.scalar_type)?,
                condition.cost.saturating_add(then.cost.max(otherwise.cost)),
            ),
            (operators::IN, [item, collection]) => {
                collection.require_collection()?;
                if let Some(Expr::List(list)) = call.args.last().map(|last| &last.expr) {
                    for element in &list.elements {
                        unify_types(self.infer(element)?.scalar_type, item.scalar_type)?;
                    }
                }
                boolean(cost)
            }
            (operators::INDEX, [collection, _]) => {
                collection.require_collection()?;
                Inferred::from_schema(collection.schema.and_then(get_element_schema), cost)
            }
            ("size", [value]) => {
                if value.scalar_type != Some(ScalarType::String) {
                    value.require_collection()?;
                }
                Inferred::from_type(Some(ScalarType::Int), cost)
            }
            (name @ ("startsWith" | "endsWith" | "contains" | "matches"), _) => {
                let [text, argument] = &operands[..] else {
                    return Err(format!("{name} takes one argument; pass a string"));
                };
                unify_types(text.scalar_type, Some(ScalarType::String))?;
                unify_types(argument.scalar_type, Some(ScalarType::String))?;
                let search_cost = text.estimate_traversal_cost().saturating_mul(count_traversals(call)?);
                boolean(cost.saturating_add(search_cost))
            }
            (name @ ("lowerAscii" | "upperAscii" | "trim" | "isIP" | "isCIDR"), [text]) => {
                unify_types(text.scalar_type, Some(ScalarType::String))?;
                let result_type = if name.starts_with("is") { ScalarType::Bool } else { ScalarType::String };
                Inferred::from_type(Some(result_type), cost.saturating_add(text.estimate_traversal_cost()))
            }
            ("duration" | "timestamp", _) => {
                validate_time_literal(call).map(|()| Inferred::from_type(None, cost))?
            }
            _ => Inferred::from_type(None, cost),
        })
    }

    fn infer_comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Result<Inferred<'a>, String> {
        let range = self.infer(&comprehension.iter_range)?;
        range.require_collection()?;
        let item = range
            .schema
            .and_then(|schema| schema.items.as_deref())
            .filter(|_| comprehension.iter_var2.is_none());
        let outer_count = self.variables.len();
        self.variables.extend([(&*comprehension.iter_var, item), (&*comprehension.accu_var, None)]);
        self.variables.extend(comprehension.iter_var2.as_deref().map(|name| (name, None)));
        let step = self.infer(&comprehension.loop_step);
        self.variables.truncate(outer_count);
        let iteration_count = range.schema.map_or(0, estimate_max_elements);
        Ok(Inferred::from_type(None, range.cost.saturating_add(iteration_count.saturating_mul(step?.cost))))
    }
}

fn get_literal_type(literal: &LiteralValue) -> Option<ScalarType> {
    match literal {
        LiteralValue::Boolean(_) => Some(ScalarType::Bool),
        LiteralValue::Int(_) => Some(ScalarType::Int),
        LiteralValue::Double(_) => Some(ScalarType::Double),
        LiteralValue::String(_) => Some(ScalarType::String),
        LiteralValue::UInt(_) | LiteralValue::Bytes(_) | LiteralValue::Null => None,
    }
}

/// Returns the type of two operands that must have the same one, if both are known.
fn unify_types(left: Option<ScalarType>, right: Option<ScalarType>) -> Result<Option<ScalarType>, String> {
    match left.zip(right) {
        Some((left, right)) if left != right => Err(format!(
            "it uses {} where {} is expected; convert the operand",
            left.get_name(),
            right.get_name()
        )),
        types => Ok(types.map(|(left, _)| left)),
    }
}

/// Returns how many traversals of the text Kubernetes charges for a search with a literal argument. An invalid
/// regular expression is an error.
fn count_traversals(call: &CallExpr) -> Result<u64, String> {
    let Some(Expr::Literal(LiteralValue::String(argument))) = call.args.last().map(|last| &last.expr) else {
        return Ok(0);
    };
    let length = argument.chars().count() as u64;
    match &*call.func_name {
        "matches" => match find_syntax_error(argument) {
            Some(reason) => Err(format!("its regular expression is invalid, since {reason}; correct it")),
            None => Ok(length.div_ceil(4)),
        },
        "contains" => Ok(length.div_ceil(10)),
        _ => Ok(0),
    }
}

/// Validates the argument of `duration` or `timestamp`, if it is a literal.
fn validate_time_literal(call: &CallExpr) -> Result<(), String> {
    let Some(Expr::Literal(LiteralValue::String(text))) = call.args.last().map(|last| &last.expr) else {
        return Ok(());
    };
    let (is_valid, example) = match &*call.func_name {
        "duration" => (parse_go_duration_nanos(text).is_some(), "1h30m"),
        _ => (parse_timestamp(text).is_some(), "2026-01-31T12:00:00Z"),
    };
    if !is_valid {
        return Err(format!(
            "{} is not a {}; write one such as {example}",
            Quoted::from_text(text),
            call.func_name
        ));
    }
    Ok(())
}

/// Returns the schema of the items of a list, or of the values of a map.
fn get_element_schema(schema: &Schema) -> Option<&Schema> {
    schema.get_additional_schema().or(schema.items.as_deref())
}

/// Returns the number of elements that Kubernetes assumes for a list or a map, or 0 for any other value.
fn estimate_max_elements(schema: &Schema) -> u64 {
    let (maximum, element, separator_bytes) = match (&schema.items, &schema.additional_properties) {
        (Some(items), _) => (schema.item_count.max, items, 1),
        (_, AdditionalProperties::Allowed(values)) => (schema.member_count.max, values, 6),
        _ => return 0,
    };
    maximum.map_or((MAX_REQUEST_BYTES - 2) / (estimate_min_bytes(element) + separator_bytes), |count| {
        count as u64
    })
}

/// Returns at least the size that Kubernetes assumes for the smallest JSON value of `schema`.
fn estimate_min_bytes(schema: &Schema) -> u64 {
    match schema.schema_type {
        SchemaType::Boolean => 4,
        SchemaType::Integer | SchemaType::Number | SchemaType::IntOrString => 1,
        SchemaType::String if schema.format.is_some() => 21,
        SchemaType::String | SchemaType::List | SchemaType::Any => 2,
        SchemaType::Object => {
            let required = schema.properties.iter().filter(|(name, _)| schema.required.contains(name));
            2 + required
                .map(|(name, property)| name.len() as u64 + estimate_min_bytes(property) + 4)
                .sum::<u64>()
        }
    }
}
