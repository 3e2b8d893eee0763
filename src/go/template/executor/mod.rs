//! Executes the nodes of a template's syntax tree: text, actions and control structures.

mod pipeline;

use std::ops::ControlFlow;

use bumpalo::Bump;
use gotmpl::Value;
use gotmpl::parse::{BranchNode, ListNode, Node};

use super::budget::RenderBudget;
use super::error::{RenderError, fail_with_message};
use super::format;
use super::heap::MapHeap;
use super::output::{SourceMapEntry, TemplateOutput};
use super::parsed::Template;
use super::value::is_unknown;
use crate::engine::{FieldPathRef, Quoted};

/// The maximum nesting depth of `if`, `with`, `range` and `template`.
const MAX_NESTING: usize = 100;
/// Argo CD's limit for nested calls of `tpl`.
const MAX_TPL_DEPTH: usize = 3;
/// The maximum size of the source map. Later output is attributed to the template instead of a variable.
const MAX_SOURCE_MAP_ENTRIES: usize = 2000;

impl Template {
    /// Executes the template with `data` as the root value. An error is stored in the returned output.
    pub fn execute<'a>(
        &'a self,
        data: &Value,
        budget: &mut RenderBudget,
        arena: &'a Bump,
    ) -> TemplateOutput<'a> {
        self.execute_with_heap(data, &mut MapHeap::default(), budget, arena)
    }

    /// Like `execute`, and records the changes to maps in `heap`.
    pub fn execute_with_heap<'a>(
        &'a self,
        data: &Value,
        heap: &mut MapHeap,
        budget: &mut RenderBudget,
        arena: &'a Bump,
    ) -> TemplateOutput<'a> {
        Executor::new(self, heap, budget, arena).execute_root(data)
    }
}

/// A value with its provenance in the template data.
#[derive(Clone)]
struct TracedValue<'a> {
    value: Value,
    /// The path of the value in the template data, or `None` for a computed value.
    path: Option<&'a FieldPathRef<'a>>,
    /// The paths that a computed value depends on. Set when the value is assigned to a `$variable` or the dot.
    source_paths: &'a [&'a FieldPathRef<'a>],
}

impl From<Value> for TracedValue<'_> {
    fn from(value: Value) -> Self {
        Self { value, path: None, source_paths: &[] }
    }
}

enum LoopControl {
    Break,
    Continue,
}

type ExecResult = Result<ControlFlow<LoopControl>, RenderError>;
const CONTINUE_EXECUTION: ExecResult = Ok(ControlFlow::Continue(()));

struct Executor<'a, 'b> {
    template: &'a Template,
    /// The template that the execution started with. It differs from `template` inside `tpl`.
    outermost_template: &'a Template,
    /// The number of enclosing calls of `tpl`.
    tpl_depth: usize,
    heap: &'b mut MapHeap,
    budget: &'b mut RenderBudget,
    arena: &'a Bump,
    variables: Vec<(&'a str, TracedValue<'a>)>,
    /// The paths read by the actions that are currently executing.
    pending_reads: Vec<&'a FieldPathRef<'a>>,
    depth: usize,
    output: TemplateOutput<'a>,
}

impl<'a, 'b> Executor<'a, 'b> {
    fn new(
        template: &'a Template,
        heap: &'b mut MapHeap,
        budget: &'b mut RenderBudget,
        arena: &'a Bump,
    ) -> Self {
        Self {
            template,
            outermost_template: template,
            tpl_depth: 0,
            heap,
            budget,
            arena,
            variables: Vec::new(),
            pending_reads: Vec::new(),
            depth: 0,
            output: TemplateOutput::default(),
        }
    }

    fn execute_root(mut self, data: &Value) -> TemplateOutput<'a> {
        let root = TracedValue { value: data.clone(), path: Some(&FieldPathRef::ROOT), source_paths: &[] };
        self.variables.push(("$", root.clone()));
        self.output.error = self.execute_list(&self.template.body, &root).err();
        if self.output.error.is_some() {
            // A failed execution has no output. The pending reads belong to the action that failed.
            self.output.source_map.iter_mut().for_each(|entry| entry.is_printed = false);
            self.record_source_map_entries(0, 0, true);
        }
        self.output
    }

    /// Implements Argo CD's `tpl`, whose `arguments` are the source of a template and its data.
    fn call_tpl(&mut self, arguments: &[Value]) -> Result<Value, RenderError> {
        let [Value::String(source), data] = arguments else {
            return fail_with_message("tpl: expected a string and a value");
        };
        if self.tpl_depth == MAX_TPL_DEPTH {
            return fail_with_message(format!("Argo CD allows only {MAX_TPL_DEPTH} nested calls of tpl"));
        }
        self.budget.charge_steps(16 + source.len())?;
        let (template, arena) = (Template::parse_with_dialect(source, self.template.dialect)?, Bump::new());
        let executor = Executor {
            outermost_template: self.outermost_template,
            tpl_depth: self.tpl_depth + 1,
            depth: self.depth,
            ..Executor::new(&template, self.heap, self.budget, &arena)
        };
        Ok(Value::String(executor.execute_root(data).get_text()?.replace("<no value>", "").into()))
    }

    fn is_unknown(&self, value: &Value) -> bool {
        self.template.dialect.has_unknown_values() && is_unknown(value)
    }

    fn execute_list(&mut self, list: &'a ListNode, dot: &TracedValue<'a>) -> ExecResult {
        if self.depth == MAX_NESTING {
            return Err(RenderError::Unsupported(format!(
                "it nests deeper than the limit of {MAX_NESTING} levels"
            )));
        }
        self.budget.charge_steps(1)?;
        self.depth += 1;
        let mut flows = list.nodes.iter().map(|node| self.execute_node(node, dot));
        let flow =
            flows.find(|flow| !matches!(flow, Ok(ControlFlow::Continue(())))).unwrap_or(CONTINUE_EXECUTION);
        self.depth -= 1;
        flow
    }

    fn execute_node(&mut self, node: &'a Node, dot: &TracedValue<'a>) -> ExecResult {
        let (first_read, start) = (self.pending_reads.len(), self.output.text.len());
        match node {
            Node::Text(text) => self.output.write_text(&text.text, self.budget)?,
            Node::Action(action) => {
                let value = self.evaluate_and_assign(&action.pipe, dot)?.value;
                if action.pipe.decl.is_empty() {
                    self.budget.charge_value(&value)?;
                    self.output.write_text(&format::format_action_output(&value), self.budget)?;
                }
                self.record_source_map_entries(first_read, start, action.pipe.decl.is_empty());
            }
            Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
                let outer_variable_count = self.variables.len();
                let operand = self.evaluate_and_assign(&branch.pipe, dot)?;
                if self.is_unknown(&operand.value) {
                    return Err(RenderError::UnknownValue);
                }
                self.record_source_map_entries(first_read, start, false);
                let flow = match node {
                    Node::Range(_) => self.execute_range(branch, &operand, dot),
                    _ if !operand.value.is_truthy() => self.execute_else_branch(branch, dot),
                    Node::With(_) => self.execute_list(&branch.body, &operand),
                    _ => self.execute_list(&branch.body, dot),
                };
                self.variables.truncate(outer_variable_count);
                return flow;
            }
            Node::Template(call) => {
                let find_body = |template: &'a Template| template.named_templates.get(call.name.as_str());
                let Some(body) = find_body(self.template).or(find_body(self.outermost_template)) else {
                    return fail_with_message(format!(
                        "the template {} is not defined",
                        Quoted::from_text(&call.name)
                    ));
                };
                let dot = match &call.pipe {
                    Some(pipe) => self.evaluate_and_assign(pipe, dot)?,
                    None => Value::Nil.into(),
                };
                self.record_source_map_entries(first_read, start, false);
                let caller_variables = std::mem::replace(&mut self.variables, vec![("$", dot.clone())]);
                _ = self.execute_list(body, &dot)?;
                self.variables = caller_variables;
            }
            Node::List(list) => return self.execute_list(list, dot),
            Node::Break(_) => return Ok(ControlFlow::Break(LoopControl::Break)),
            Node::Continue(_) => return Ok(ControlFlow::Break(LoopControl::Continue)),
            Node::Define(_) => {}
        }
        CONTINUE_EXECUTION
    }

    /// Moves `pending_reads[first_read..]` into the source map, with the output span that begins at `start`.
    fn record_source_map_entries(&mut self, first_read: usize, start: usize, is_printed: bool) {
        let TemplateOutput { text, source_map, .. } = &mut self.output;
        let entry = |variable| SourceMapEntry { variable, span: start..text.len(), is_printed };
        source_map.extend(
            self.pending_reads.drain(first_read..).take(MAX_SOURCE_MAP_ENTRIES - source_map.len()).map(entry),
        );
    }

    fn execute_else_branch(&mut self, branch: &'a BranchNode, dot: &TracedValue<'a>) -> ExecResult {
        branch.else_body.as_ref().map_or(CONTINUE_EXECUTION, |body| self.execute_list(body, dot))
    }

    fn execute_range(
        &mut self,
        branch: &'a BranchNode,
        operand: &TracedValue<'a>,
        dot: &TracedValue<'a>,
    ) -> ExecResult {
        let entries: Box<dyn Iterator<Item = (Value, Value)>> = match &operand.value {
            Value::List(items) => Box::new((0..).map(Value::Int).zip(items.iter().cloned())),
            Value::Map(map) => {
                Box::new(map.iter().map(|(key, item)| (Value::String(key.clone()), item.clone())))
            }
            Value::Int(count) if branch.pipe.decl.len() < 2 => {
                Box::new((0..*count).map(|index| (Value::Int(index), Value::Int(index))))
            }
            Value::Nil => Box::new(std::iter::empty()),
            other => {
                return fail_with_message(format!(
                    "range cannot iterate over {}",
                    format::describe_value(other)
                ));
            }
        };
        let mut entries = entries.peekable();
        if entries.peek().is_none() {
            return self.execute_else_branch(branch, dot);
        }
        let outer_variable_count = self.variables.len();
        for (key, value) in entries {
            let item = TracedValue { value, path: self.build_child_path(operand.path, &key), ..*operand };
            let key = TracedValue { value: key, ..item };
            for (name, traced) in branch.pipe.decl.iter().rev().zip([&item, &key]) {
                *self.get_variable_mut(name)? = traced.clone();
            }
            let flow = self.execute_list(&branch.body, &item)?;
            self.variables.truncate(outer_variable_count);
            if let ControlFlow::Break(LoopControl::Break) = flow {
                break;
            }
        }
        CONTINUE_EXECUTION
    }

    /// Returns the path of the map entry or list element `key` of `parent`.
    fn build_child_path(
        &self,
        parent: Option<&'a FieldPathRef<'a>>,
        key: &Value,
    ) -> Option<&'a FieldPathRef<'a>> {
        Some(self.arena.alloc(match key {
            Value::String(key) if key.len() <= 320 => parent?.join_key(self.arena.alloc_str(key)),
            Value::Int(index) => parent?.join_index(usize::try_from(*index).ok()?),
            _ => return parent,
        }))
    }

    fn get_variable_mut(&mut self, name: &str) -> Result<&mut TracedValue<'a>, RenderError> {
        self.budget.charge_steps(self.variables.len() / 8)?;
        match self.variables.iter_mut().rfind(|variable| variable.0 == name) {
            Some((_, traced)) => Ok(traced),
            None => fail_with_message(format!("the variable {} is not defined", Quoted::from_text(name))),
        }
    }
}
