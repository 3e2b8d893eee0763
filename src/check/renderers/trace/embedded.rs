//! Locates a field of the YAML text in a string, such as a patch or the values in a ConfigMap.

use bumpalo::Bump;

use crate::engine::{FieldPath, Json, Segment};
use crate::yaml::{self, Node, Span};

/// Follows `paths` from the string `value`, which is at `span` of `file_text`. Each path leads to the text of the next.
pub fn locate_embedded_field(file_text: &str, span: Span, value: &str, paths: &[FieldPath]) -> Span {
    let arena = Bump::new();
    let Some((path, rest)) = paths.split_first() else { return span };
    let Some(document) = find_document(value, path, &arena) else { return span };
    let Some(inner_span) = map_embedded_span(file_text, span.start, value, document.locate_field(path))
    else {
        return span;
    };
    locate_embedded_field(file_text, inner_span, path.resolve_value(document.value).as_str_or_empty(), rest)
}

/// Returns the last document of `text` that has `path`, or else the first one.
pub fn find_document<'a>(text: &'a str, path: &FieldPath, arena: &'a Bump) -> Option<Node<'a>> {
    let chunks = yaml::split_documents(text).into_iter();
    let documents: Vec<_> =
        chunks.flat_map(|chunk| chunk.parse_documents(arena, |_| false)).flatten().collect();
    documents
        .iter()
        .rfind(|document| !path.resolve_value(document.value).is_null())
        .or(documents.first())
        .copied()
}

/// Converts `span` of the string `value` to a span of `file_text`, in which the string starts on the line of `offset`.
pub fn map_embedded_span(file_text: &str, offset: usize, value: &str, span: Span) -> Option<Span> {
    // Each line of a block scalar occurs verbatim in the file, after its indentation.
    let (mut line_start, mut search_start) = (0, file_text.get(..offset)?.rfind('\n').unwrap_or(0));
    for line in value.split('\n') {
        let line_offset = search_start + file_text.get(search_start..)?.find(line.trim_end_matches('\r'))?;
        if span.start <= line_start + line.len() {
            let start = line_offset + span.start - line_start;
            return Some(Span { start, end: start + span.end.saturating_sub(span.start) });
        }
        (line_start, search_start) =
            (line_start + line.len() + 1, line_offset + line.trim_end_matches('\r').len());
    }
    None
}

/// Returns the path of the deepest node of `root` that has `span`.
pub fn find_path_of_span(root: &Node, span: Span) -> Option<Vec<Segment>> {
    let in_children = root.children.iter().enumerate().find_map(|(index, child)| {
        let segment = if let Json::List(_) = root.value {
            Segment::Index(index)
        } else {
            Segment::Key(child.key.into())
        };
        Some([vec![segment], find_path_of_span(child, span)?].concat())
    });
    in_children.or_else(|| (root.span == span).then(Vec::new))
}
