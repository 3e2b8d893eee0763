//! Builds nodes from parser events, resolving aliases and merge keys and enforcing size limits.

use std::borrow::Cow;

use bumpalo::Bump;
use foldhash::HashMap;
use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::error::{NO_BREAK_SPACE, NO_BREAK_SPACE_MESSAGE};
use super::{Chunk, Error, Node, Span, scalar};
use crate::engine::{Json, MAX_DEPTH, MAX_VALUES, Member, Quoted};

/// Aliases may add `BASE_EXPANSION_LIMIT` values plus `EXPANSION_PER_VALUE` per source value, up to `MAX_VALUES`.
const BASE_EXPANSION_LIMIT: usize = 1000;
const EXPANSION_PER_VALUE: usize = 100;

impl<'a> Chunk<'a> {
    /// Parses the non-empty documents. In a document for which `is_strict` returns `true`, a duplicate key or an
    /// indentation with no-break spaces is an error.
    pub fn parse_documents(
        self,
        arena: &'a Bump,
        is_strict: fn(&Node) -> bool,
    ) -> Result<Vec<Node<'a>>, Error> {
        let options = granit_parser::options! { emit_comments: false };
        let mut builder = TreeBuilder {
            parser: Parser::new_from_str_with_options(self.text, options),
            chunk: self,
            arena,
            anchors: HashMap::default(),
            node_stack: Vec::new(),
            source_value_count: 0,
            expanded_value_count: 0,
            max_depth: 0,
            strict_error: None,
        };
        let mut documents = Vec::new();
        loop {
            match builder.next_event()? {
                (Event::StreamEnd { .. }, _) => return Ok(documents),
                (event, span) if event.is_node() => {
                    let document = builder.build_node(event, span, 0)?;
                    if let Some(error) = builder.strict_error.take().filter(|_| is_strict(&document)) {
                        return Err(error);
                    }
                    documents.extend((!document.value.is_null()).then_some(document));
                }
                _ => {}
            }
        }
    }

    /// Like [`Self::parse_documents`], but omits the documents that are scalars.
    pub fn parse_collections(
        self,
        arena: &'a Bump,
        is_strict: fn(&Node) -> bool,
    ) -> Result<Vec<Node<'a>>, Error> {
        let mut documents = self.parse_documents(arena, is_strict)?;
        documents.retain(|document| matches!(document.value, Json::List(_) | Json::Map(_)));
        Ok(documents)
    }
}

struct AnchoredNode<'a> {
    node: Node<'a>,
    /// The number of values in `node` after alias expansion.
    value_count: usize,
    height: usize,
}

struct TreeBuilder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    chunk: Chunk<'a>,
    arena: &'a Bump,
    anchors: HashMap<usize, AnchoredNode<'a>>,
    /// The children of the unclosed lists and objects.
    node_stack: Vec<Node<'a>>,
    source_value_count: usize,
    expanded_value_count: usize,
    /// The maximum depth within the current node.
    max_depth: usize,
    /// The first error in the current document that applies only in strict mode.
    strict_error: Option<Error>,
}

fn fail_at_span<T>(span: Span, message: impl Into<String>) -> Result<T, Error> {
    Err(Error::from_span(span, message))
}

impl<'a> TreeBuilder<'a> {
    fn next_event(&mut self) -> Result<(Event<'a>, Span), Error> {
        let get_offset =
            |marker: &granit_parser::Marker| self.chunk.offset + marker.byte_offset().unwrap_or_default();
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                Ok((event, Span { start: get_offset(&span.start), end: get_offset(&span.end) }))
            }
            Some(Err(error)) => Err(Error::from_scan_error(&error, self.chunk)),
            None => Ok((Event::stream_end(), Span::default())),
        }
    }

    fn record_strict_error(&mut self, span: Span, message: impl FnOnce() -> String) {
        if self.strict_error.as_ref().is_none_or(|recorded| span.start < recorded.offset) {
            self.strict_error =
                Some(Error { is_accepted_by_kubectl: true, ..Error::from_span(span, message()) });
        }
    }

    fn build_node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node<'a>, Error> {
        let (anchor, initial_value_count) =
            (event.anchor_id(), self.source_value_count + self.expanded_value_count);
        let outer_max_depth = std::mem::take(&mut self.max_depth);
        self.source_value_count += 1;
        self.check_depth(depth, span)?;
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                Node { value: self.build_scalar(value, style, tag.as_deref()), span, ..Node::default() }
            }
            Event::SequenceStart { .. } => self.build_sequence(span, depth + 1)?,
            Event::MappingStart { .. } => self.build_mapping(span, depth + 1)?,
            Event::Alias { anchor_id, .. } => self.expand_alias(anchor_id, span, depth)?,
            _ => return fail_at_span(span, "unexpected end of the document; expected a value"),
        };
        if let Some(anchor) = anchor {
            let value_count = self.source_value_count + self.expanded_value_count - initial_value_count;
            self.anchors.insert(anchor, AnchoredNode { node, value_count, height: self.max_depth - depth });
        }
        self.max_depth = self.max_depth.max(outer_max_depth);
        Ok(node)
    }

    fn check_depth(&mut self, depth: usize, span: Span) -> Result<(), Error> {
        self.max_depth = self.max_depth.max(depth);
        if depth > MAX_DEPTH {
            fail_at_span(span, format!("the document is nested deeper than the limit of {MAX_DEPTH} levels"))
        } else {
            Ok(())
        }
    }

    fn build_scalar(&mut self, text: Cow<'a, str>, style: ScalarStyle, tag: Option<&Tag>) -> Json<'a> {
        // A long string counts as several values, because each alias repeats all of its bytes.
        self.source_value_count += text.len() / 64;
        let text = match text {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => self.arena.alloc_str(&text),
        };
        if scalar::has_implicit_type(&style, tag) { scalar::resolve_scalar(text) } else { Json::Str(text) }
    }

    fn expand_alias(&mut self, anchor_id: usize, span: Span, depth: usize) -> Result<Node<'a>, Error> {
        let Some(&AnchoredNode { node, value_count, height }) = self.anchors.get(&anchor_id) else {
            return fail_at_span(
                span,
                "an alias refers to an anchor that contains it; remove the recursive alias",
            );
        };
        self.expanded_value_count += value_count;
        let limit = MAX_VALUES.min(BASE_EXPANSION_LIMIT + EXPANSION_PER_VALUE * self.source_value_count);
        if self.expanded_value_count > limit {
            return fail_at_span(
                span,
                format!("aliases expand to more than this document's limit of {limit} values"),
            );
        }
        self.check_depth(depth + height, span)?;
        Ok(Node { span, ..node })
    }

    fn build_sequence(&mut self, span: Span, depth: usize) -> Result<Node<'a>, Error> {
        let stack_start = self.node_stack.len();
        loop {
            match self.next_event()? {
                (Event::SequenceEnd { .. }, _) => break,
                (event, span) => {
                    let item = self.build_node(event, span, depth)?;
                    self.node_stack.push(item);
                }
            }
        }
        let children = &*self.arena.alloc_slice_fill_iter(self.node_stack.drain(stack_start..));
        let value = Json::List(self.arena.alloc_slice_fill_iter(children.iter().map(|item| item.value)));
        Ok(Node { value, span, children, ..Node::default() })
    }

    fn build_mapping(&mut self, mut span: Span, depth: usize) -> Result<Node<'a>, Error> {
        let (stack_start, mut merged) = (self.node_stack.len(), Vec::new());
        loop {
            let (event, key_span) = self.next_event()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            if span.end <= span.start {
                span = key_span;
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.build_key(event, key_span, depth)?;
            let (event, value_span) = self.next_event()?;
            let node = self.build_node(event, value_span, depth)?;
            if is_merge {
                apply_merge_key(&node, key_span, &mut merged)?;
            } else {
                let is_scalar = !matches!(node.value, Json::Null | Json::List(_) | Json::Map(_));
                self.node_stack.push(Node {
                    key,
                    key_span,
                    span: if is_scalar { node.span } else { key_span },
                    ..node
                });
            }
        }
        let children = self.sort_and_merge_members(stack_start, merged);
        let members: Vec<Member> = children.iter().map(|child| (child.key, child.value)).collect();
        Ok(Node { value: Json::from_members(&members, self.arena), span, children, ..Node::default() })
    }

    fn build_key(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<&'a str, Error> {
        match self.build_node(event, span, depth)?.value {
            Json::Str(key) => {
                if key.starts_with(NO_BREAK_SPACE) {
                    self.record_strict_error(span, || NO_BREAK_SPACE_MESSAGE.into());
                }
                Ok(key)
            }
            Json::List(_) | Json::Map(_) => {
                fail_at_span(span, "a key is not a scalar; if this is a template, check its rendered output")
            }
            other => Ok(self.arena.alloc_str(&Quoted(other).to_string())),
        }
    }

    /// Sorts the members from `stack_start` on and combines them with `merged`. As in kubectl, the later of a merged
    /// key and an explicit key takes precedence.
    fn sort_and_merge_members(
        &mut self,
        stack_start: usize,
        merged: Vec<(usize, Node<'a>)>,
    ) -> &'a [Node<'a>] {
        let members = &mut self.node_stack[stack_start..];
        members.sort_by_key(|child| child.key);
        let duplicate = members
            .array_windows()
            .filter(|[previous, next]| previous.key == next.key)
            .map(|[_, next]| *next)
            .min_by_key(|duplicate| duplicate.key_span.start);
        if let Some(Node { key, key_span, .. }) = duplicate {
            self.record_strict_error(key_span, || {
                format!("duplicate key {}; keep one, or put --- between documents", Quoted::from_text(key))
            });
        }
        if merged.is_empty() && duplicate.is_none() {
            return self.arena.alloc_slice_fill_iter(self.node_stack.drain(stack_start..));
        }
        let mut combined: Vec<_> = self
            .node_stack
            .drain(stack_start..)
            .map(|child| (child.key_span.start, child))
            .chain(merged)
            .collect();
        combined.sort_by_key(|(offset, child)| (child.key, std::cmp::Reverse(*offset)));
        combined.dedup_by_key(|(_, child)| child.key);
        self.arena.alloc_slice_fill_iter(combined.into_iter().map(|(_, child)| child))
    }
}

/// Appends the members of the `<<` value to `merged`, each with the offset of the merge key. In a list of objects, the
/// first occurrence of a key takes precedence.
fn apply_merge_key<'a>(
    value: &Node<'a>,
    key_span: Span,
    merged: &mut Vec<(usize, Node<'a>)>,
) -> Result<(), Error> {
    let sources = if let Json::List(_) = value.value { value.children } else { std::slice::from_ref(value) };
    for source in sources {
        let Json::Map(_) = source.value else {
            return fail_at_span(
                key_span,
                "the value of the merge key << must be an object or a list of objects",
            );
        };
        merged.extend(source.children.iter().map(|child| (key_span.start, *child)));
    }
    Ok(())
}
