//! Parses a template.

use std::borrow::Cow;

use foldhash::HashMap;
use gotmpl::TemplateError;
use gotmpl::parse::{DefineNode, ListNode, Node, Parser};

use super::dialect::Dialect;
use super::error::{RenderError, fail_with_message};
use super::names;

/// The maximum number of `else` branches. The parser recurses on each `else if` and has no depth limit for them.
const MAX_ELSE_BRANCHES: usize = 200;
/// The maximum number of pipelines that end with `|`. The source is parsed again for each of them.
const MAX_TRAILING_PIPES: usize = 50;

/// A parsed template.
#[derive(Debug)]
pub struct Template {
    pub(super) body: ListNode,
    pub(super) named_templates: HashMap<String, ListNode>,
    pub(super) dialect: Dialect,
}

impl Template {
    /// Parses `source`. Returns `RenderError::Failed` if Go's parser rejects it.
    pub fn parse(source: &str) -> Result<Self, RenderError> {
        Self::parse_with_dialect(source, Dialect::ClusterApi)
    }

    pub fn parse_with_dialect(source: &str, dialect: Dialect) -> Result<Self, RenderError> {
        if source.matches("else").count() > MAX_ELSE_BRANCHES {
            return Err(RenderError::Unsupported(format!(
                "the template has more than {MAX_ELSE_BRANCHES} `else` branches"
            )));
        }
        let (body, definitions) = parse_nodes(source)?;
        // The parser accepts a missing or unmatched `end`. In both cases an action appended to `source` is not
        // parsed as the last top-level node.
        let (probe_body, _) = parse_nodes(&format!("{source} {{{{0}}}}"))?;
        if !matches!(probe_body.nodes.last(), Some(Node::Action(last)) if last.pos.offset > source.len()) {
            return fail_with_message(
                "an {{ end }} is missing, or an {{ end }} or {{ else }} has no matching if, range or with",
            );
        }
        let named_templates: HashMap<_, _> = definitions
            .into_iter()
            .map(|definition| (definition.name.to_string(), definition.body))
            .collect();
        named_templates
            .values()
            .chain([&body])
            .try_for_each(|body| names::validate_names(body, source, dialect))?;
        Ok(Self { body, named_templates, dialect })
    }
}

/// Returns the body and the definitions of `source`. Go ignores a `|` at the end of a pipeline, but `gotmpl` rejects it.
fn parse_nodes(source: &str) -> Result<(ListNode, Vec<DefineNode>), RenderError> {
    let mut source = Cow::Borrowed(source);
    for _ in 0..=MAX_TRAILING_PIPES {
        let error = match Parser::new(&source, "{{", "}}").and_then(Parser::parse) {
            Ok(nodes) => return Ok(nodes),
            // Only the error for the parser's nesting limit has line 0.
            Err(TemplateError::Parse { line: 0, message, .. }) => {
                return Err(RenderError::Unsupported(message));
            }
            Err(error) => error,
        };
        let Some(offset) = find_trailing_pipe(&source, &error) else {
            return fail_with_message(error.to_string());
        };
        source.to_mut().replace_range(offset..=offset, " ");
    }
    Err(RenderError::Unsupported(format!("more than {MAX_TRAILING_PIPES} pipelines end with `|`")))
}

/// Returns the byte offset of the `|` in `source` that caused `error`, if that `|` ends its pipeline.
fn find_trailing_pipe(source: &str, error: &TemplateError) -> Option<usize> {
    let TemplateError::Parse { line, col: column, message, .. } = error else { return None };
    let line_offset: usize = source.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let column_offset: usize = source[line_offset..].chars().take(column - 1).map(char::len_utf8).sum();
    // The error's position follows a closing delimiter, and precedes a closing parenthesis.
    let (prefix, remainder) = source.split_at(line_offset + column_offset);
    let pipeline = ["-}}", "}}"].iter().find_map(|delimiter| prefix.strip_suffix(delimiter));
    let pipeline = pipeline.or(remainder.starts_with(')').then_some(prefix))?;
    pipeline.trim_end().strip_suffix('|').filter(|_| message == "empty command").map(str::len)
}
