//! Indexes of a chart's templates and values files, for locating the source of a rendered field.

use std::hash::BuildHasher;

use bumpalo::Bump;
use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::check::input::manifest;
use crate::engine::{FieldPath, Json, Segment};
use crate::yaml::{Node, Span};

/// The lines of a template, indexed by their leading key, since a template is not valid YAML. Spans exclude
/// indentation.
pub struct TemplateIndex {
    text: String,
    first_line: Span,
    /// The spans of each key are in ascending order.
    lines_by_key: HashMap<String, Vec<Span>>,
    first_line_by_kind: HashMap<String, Span>,
}

impl TemplateIndex {
    pub fn new(text: String) -> Self {
        let (mut lines_by_key, mut first_line_by_kind) =
            (HashMap::<_, Vec<_>>::default(), HashMap::default());
        let (mut first_line, mut offset) = (None, 0);
        for line in text.split_inclusive('\n') {
            let content = line.trim_start_matches([' ', '-']);
            let start = offset + line.len() - content.len();
            let span = Span { start, end: start + content.trim_end().len() };
            offset += line.len();
            first_line.get_or_insert(span);
            let Some((key, value)) = content.split_once(':') else { continue };
            lines_by_key.entry(key.to_owned()).or_default().push(span);
            if key == "kind" {
                first_line_by_kind.entry(value.trim().trim_matches('"').to_owned()).or_insert(span);
            }
        }
        Self { text, first_line: first_line.unwrap_or_default(), lines_by_key, first_line_by_kind }
    }

    /// Returns the line of the deepest key of `field` in the template. If that key is the last segment of `field`,
    /// it also returns the line's text.
    pub fn find_line(&self, field: &FieldPath, kind: &str) -> (Span, Option<&str>) {
        let mut deepest_line = self.first_line_by_kind.get(kind).copied().unwrap_or(self.first_line);
        let mut offset = deepest_line.start;
        for segment in &field.0 {
            let Segment::Key(key) = segment else { continue };
            let lines = self.lines_by_key.get(&**key).map_or(&[][..], Vec::as_slice);
            let Some(&line) = lines.get(lines.partition_point(|line| line.start < offset)) else {
                return (deepest_line, None);
            };
            (deepest_line, offset) = (line, line.end);
        }
        (
            deepest_line,
            matches!(field.0.last(), Some(Segment::Key(_)))
                .then(|| &self.text[deepest_line.start..deepest_line.end]),
        )
    }
}

/// The nodes of a values file, by the hash of their value.
#[derive(Default)]
pub struct ValuesIndex {
    /// List items are indexed under the key of their list.
    first_by_value_and_key: HashMap<(u64, String), Span>,
    /// `None` for a value that occurs more than once.
    unique_by_value: HashMap<u64, Option<Span>>,
}

impl ValuesIndex {
    pub fn new(text: &str) -> Self {
        let (arena, mut index) = (Bump::new(), Self::default());
        manifest::iter_manifests(text, &arena).for_each(|document| index.insert_subtree(document.node, ""));
        index
    }

    fn insert_subtree(&mut self, node: &Node, parent_key: &str) {
        let key = if node.key.is_empty() { parent_key } else { node.key };
        if !node.value.is_null() {
            let hash = hash_value(node.value);
            self.first_by_value_and_key.entry((hash, key.into())).or_insert(node.span);
            self.unique_by_value.entry(hash).and_modify(|span| *span = None).or_insert(Some(node.span));
        }
        node.children.iter().for_each(|child| self.insert_subtree(child, key));
    }

    /// Returns the span of `value` under a key that occurs in `field` or in the template's `line`, or else the span
    /// of its only occurrence.
    pub fn find_value(&self, value: Json, field: &FieldPath, line: &str) -> Option<Span> {
        let hash = hash_value(value);
        let field_key = field
            .0
            .iter()
            .rev()
            .find_map(|segment| if let Segment::Key(key) = segment { Some(&**key) } else { None });
        let keys = line.split(|c: char| !c.is_alphanumeric() && c != '_').chain(field_key);
        let spans_under_keys = keys.filter_map(|key| self.first_by_value_and_key.get(&(hash, key.into())));
        let is_distinctive = !matches!(value, Json::Bool(_) | Json::Int(_));
        let unique_span = self.unique_by_value.get(&hash).copied().flatten().filter(|_| is_distinctive);
        spans_under_keys.copied().min_by_key(|span| span.start).or(unique_span)
    }
}

fn hash_value(value: Json) -> u64 {
    FixedState::default().hash_one(value)
}
