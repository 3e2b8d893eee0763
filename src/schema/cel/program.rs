//! A CEL expression, with its lazily compiled AST and patterns.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use foldhash::HashMap;
use kube_cel::cel::IdedExpr;
use kube_cel::cel::parser::Parser;

use super::preprocess;
use crate::engine::lock_ignoring_poison;
use crate::go::regex::Pattern;

/// Each of these characters, and the `in` operator, can add a level of parser recursion.
const NESTING_CHARS: &[char] = &['(', '[', '{', '.', '?', '+', '-', '*', '/', '%', '<', '>', '='];
const MAX_NESTING: usize = 1000;
/// The parser uses about 100 KiB of stack per level in a debug build. Only touched pages use physical memory.
const PARSER_STACK_BYTES: usize = 256 << 20;

pub struct Program {
    pub source: String,
    parsed: OnceLock<Option<ParsedExpression>>,
    /// The compiled form of the literal patterns in `source`.
    patterns: Mutex<HashMap<String, Arc<Pattern>>>,
}

struct ParsedExpression {
    ast: IdedExpr,
    reads_old_self: bool,
}

impl Program {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), parsed: OnceLock::new(), patterns: Mutex::default() }
    }

    pub fn get_ast(&self) -> Option<&IdedExpr> {
        self.get_or_parse().map(|parsed| &parsed.ast)
    }

    pub fn reads_old_self(&self) -> bool {
        self.get_or_parse().map_or_else(|| self.source.contains("oldSelf"), |parsed| parsed.reads_old_self)
    }

    pub fn get_pattern(&self, source: &str) -> Arc<Pattern> {
        let mut patterns = lock_ignoring_poison(&self.patterns);
        let cached = patterns.get(source).cloned();
        cached.unwrap_or_else(|| patterns.entry(source.into()).or_insert(Pattern::new(source).into()).clone())
    }

    fn get_or_parse(&self) -> Option<&ParsedExpression> {
        self.parsed.get_or_init(|| parse_expression(&self.source)).as_ref()
    }
}

/// Parses `source`. The parser's recursion limit does not prevent a stack overflow, so this function bounds the nesting
/// first and parses on a thread with `PARSER_STACK_BYTES` of stack.
fn parse_expression(source: &str) -> Option<ParsedExpression> {
    let in_operators = source
        .split(|character: char| !character.is_ascii_alphabetic())
        .filter(|word| word.starts_with("in") || word.ends_with("in"));
    if source.matches(NESTING_CHARS).count() + in_operators.count() > MAX_NESTING {
        return None;
    }
    let parse = || {
        let ast = Parser::new()
            .max_recursion_depth(u16::MAX)
            .enable_optional_syntax(true)
            .parse(&preprocess::preprocess_source(source))
            .ok()?;
        Some(ParsedExpression { reads_old_self: ast.references().has_variable("oldSelf"), ast })
    };
    thread::scope(|scope| {
        thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse).ok()?.join().ok()?
    })
}
