//! Converts spans to locations with redacted source excerpts.

use std::sync::Arc;

use crate::engine::Escaped;
use crate::redaction::{Excerpt, ExcerptPolicy};
use crate::report::{Location, Provenance};
use crate::yaml::{PositionCursor, Span};

/// The maximum number of bytes of a line that an excerpt shows on each side of a value's start.
const EXCERPT_CONTEXT_BYTES: usize = 100;

/// Converts the spans of one file to locations. The spans must be passed in ascending order.
pub struct Locator<'a> {
    file: Arc<str>,
    text: &'a str,
    cursor: PositionCursor<'a>,
    policy: ExcerptPolicy,
}

impl<'a> Locator<'a> {
    pub fn new(file: Arc<str>, text: &'a str) -> Self {
        Self { file, text, cursor: PositionCursor::new(text), policy: ExcerptPolicy::for_file(text) }
    }

    pub fn locate_value(&mut self, span: Span, is_secret: bool) -> Location {
        let (text, start) = (self.text, self.text.floor_char_boundary(span.start));
        let prefix_text = text[text.ceil_char_boundary(start.saturating_sub(EXCERPT_CONTEXT_BYTES))..start]
            .rsplit(['\n', '\r'])
            .next()
            .unwrap_or_default();
        let rest = text[start..text.floor_char_boundary(start + EXCERPT_CONTEXT_BYTES)]
            .split(['\n', '\r'])
            .next()
            .unwrap_or_default();
        let (value, suffix_text) = rest.split_at(rest.floor_char_boundary(span.end.saturating_sub(start)));
        // Each unsafe character is replaced by exactly one character, which preserves the columns.
        let sanitize = |part: &str| part.replace(|c| c != '\t' && Escaped::needs_escaping(c), "\u{fffd}");
        let Excerpt { prefix, highlight, suffix } = self
            .policy
            .apply(Excerpt { prefix: prefix_text, highlight: value, suffix: suffix_text }, is_secret);
        let [prefix_text, value, suffix_text] = [prefix, highlight, suffix].map(sanitize);
        Location {
            file: self.file.clone(),
            position: self.cursor.advance_to_offset(start),
            highlight: prefix_text.len()..prefix_text.len() + value.len(),
            excerpt: prefix_text + &value + &suffix_text,
            provenance: Provenance::default(),
        }
    }
}
