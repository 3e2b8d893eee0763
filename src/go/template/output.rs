//! The output of a template execution, its source map, and its conversion to a JSON value.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use bumpalo::Bump;
use serde_json::Value;

use super::budget::RenderBudget;
use super::error::{RenderError, fail_with_message};
use crate::engine::{FieldPathRef, Json, Segment, to_value_with_nulls};
use crate::yaml::{self, Node};

/// A read of a template variable, and the byte range of the output that the reading action wrote.
#[derive(Clone, Debug)]
pub struct SourceMapEntry<'a> {
    pub variable: &'a FieldPathRef<'a>,
    pub span: Range<usize>,
    /// Whether the output was computed from the variable. If false, the variable only affected control flow.
    pub is_printed: bool,
}

/// The output text, source map and error of one template execution.
#[derive(Debug, Default)]
pub struct TemplateOutput<'a> {
    pub(super) text: String,
    pub(super) source_map: Vec<SourceMapEntry<'a>>,
    pub(super) error: Option<RenderError>,
}

impl<'a> TemplateOutput<'a> {
    pub(super) fn write_text(&mut self, text: &str, budget: &mut RenderBudget) -> Result<(), RenderError> {
        budget.charge_bytes(text.len())?;
        RenderBudget::check_output_size(self.text.len() + text.len())?;
        self.text.push_str(text);
        Ok(())
    }

    pub fn get_text(&self) -> Result<&str, RenderError> {
        self.error.clone().map_or(Ok(&self.text), Err)
    }

    /// Parses the output text as YAML, and charges `budget` for it.
    pub fn parse_value(&self, budget: &mut RenderBudget) -> Result<Value, RenderError> {
        // Skip the YAML parser for the usual outputs of `enabledIf`.
        match self.get_text()? {
            "" => return Ok(Value::Null),
            "true" => return Ok(true.into()),
            "false" => return Ok(false.into()),
            text => budget.charge_steps(text.len() / 4)?,
        }
        let arena = Bump::new();
        let document = parse_first_document(&self.text, &arena).map_err(|error| match error {
            _ if Json::Str(&self.text).is_placeholder() => RenderError::UnknownValue,
            yaml::Error { is_accepted_by_kubectl: true, message, .. } => RenderError::Unsupported(message),
            yaml::Error { message, .. } => {
                RenderError::Failed(format!("the template's output is not YAML: {message}"))
            }
        })?;
        let mut value = to_value_with_nulls(document.value);
        self.resolve_special_scalars(&mut value, &document, budget)?;
        Ok(value)
    }

    /// Applies Go's handling of `.inf`, `.nan`, `!!binary` and block scalars to `value`. Charges `budget` for every
    /// node, which bounds alias expansion.
    fn resolve_special_scalars(
        &self,
        value: &mut Value,
        node: &Node,
        budget: &mut RenderBudget,
    ) -> Result<(), RenderError> {
        budget.charge_bytes(node.value.as_str_or_empty().len())?;
        let Value::String(text) = value else {
            return node.children.iter().enumerate().try_for_each(|(index, child)| {
                let child_value =
                    if value.is_array() { value.get_mut(index) } else { value.get_mut(child.key) };
                child_value
                    .map_or(Ok(()), |child_value| self.resolve_special_scalars(child_value, child, budget))
            });
        };
        let (preceding_text, source_text) = self.text.split_at_checked(node.span.start).unwrap_or_default();
        let is_infinite = matches!(text.trim_start_matches(['+', '-']), ".inf" | ".Inf" | ".INF");
        if (is_infinite || matches!(&text[..], ".nan" | ".NaN" | ".NAN"))
            && source_text.starts_with(&text[..])
        {
            return fail_with_message(format!(
                "the template's output contains {text}, which is not a valid JSON number"
            ));
        }
        // In Go, a final block scalar ends with a newline only if the output text does.
        let last_line = source_text.rsplit('\n').next().unwrap_or_default().trim_start();
        if node.span.end >= self.text.len()
            && !last_line.is_empty()
            && text.ends_with(&format!("{last_line}\n"))
        {
            text.pop();
        }
        if preceding_text.trim_end().ends_with("!!binary") {
            let bytes = BASE64_STANDARD.decode(text.replace(['\n', '\r'], ""));
            *text = String::from_utf8_lossy_owned(
                bytes.or(fail_with_message("a !!binary value in the template's output is not base64"))?,
            );
        }
        Ok(())
    }

    /// Returns each source map entry, and whether its variable was printed into `field` of the parsed output.
    pub fn find_source_map_entries(
        &self,
        field: &[Segment],
    ) -> impl Iterator<Item = (&SourceMapEntry<'a>, bool)> {
        let span = self.find_field_span(field);
        let overlaps_field = move |entry: &SourceMapEntry| match &span {
            Some(span) => {
                entry.span.start < span.end && span.start < entry.span.end.max(entry.span.start + 1)
            }
            // If `field` is absent, only a variable that printed the entire output can be its source.
            None => self.text.get(entry.span.clone()).is_some_and(|text| text.trim() == self.text.trim()),
        };
        self.source_map.iter().map(move |entry| (entry, entry.is_printed && overlaps_field(entry)))
    }

    fn find_field_span(&self, field: &[Segment]) -> Option<Range<usize>> {
        fn get_end_offset(node: &Node) -> usize {
            node.children.iter().map(get_end_offset).fold(node.span.end, usize::max)
        }
        if field.is_empty() || self.error.is_some() {
            return Some(0..usize::MAX);
        }
        let arena = Bump::new();
        let document = parse_first_document(&self.text, &arena).ok()?;
        let node = field.iter().try_fold(&document, |node, segment| match segment {
            Segment::Key(key) => node.get(key),
            Segment::Index(index) => node.children.get(*index),
        })?;
        Some(node.span.start..get_end_offset(node))
    }
}

/// Parses the first YAML document in `text` as Go's `yaml.Unmarshal` does, and charges `budget` for it.
pub fn parse_yaml(text: &str, budget: &mut RenderBudget) -> Result<Value, RenderError> {
    fn charge_node(node: &Node, budget: &mut RenderBudget) -> Result<(), RenderError> {
        budget.charge_bytes(node.key.len() + node.value.as_str_or_empty().len())?;
        node.children.iter().try_for_each(|child| charge_node(child, budget))
    }
    budget.charge_bytes(text.len())?;
    let arena = Bump::new();
    let document = parse_first_document(text, &arena).map_err(|error| {
        let line = 1 + text.bytes().take(error.offset).filter(|byte| *byte == b'\n').count();
        let message = format!("invalid YAML at line {line}: {}", error.message);
        if error.is_accepted_by_kubectl {
            RenderError::Unsupported(message)
        } else {
            RenderError::Failed(message)
        }
    })?;
    charge_node(&document, budget)?;
    Ok(to_value_with_nulls(document.value))
}

/// Parses the first YAML document in `text`. Like Go's parser, ignores anything after a top-level closing bracket
/// or quote, and from the first line that is indented less than the first line.
fn parse_first_document<'t>(text: &'t str, arena: &'t Bump) -> Result<Node<'t>, yaml::Error> {
    let parse = |text: &'t str| match yaml::split_documents(text).first() {
        Some(chunk) => Ok(chunk.parse_documents(arena, |_| false)?.first().copied().unwrap_or_default()),
        None => Ok(Node::default()),
    };
    parse(text).or_else(|error: yaml::Error| {
        let (value, rest) = text.split_at_checked(error.offset).unwrap_or_default();
        let is_closed = value.trim_start().starts_with(['[', '{', '"', '\'']) && !rest.starts_with(':');
        let is_complete = is_closed || error.message.contains("<document start>");
        is_complete.then(|| parse(value).ok()).flatten().ok_or(error)
    })
}
