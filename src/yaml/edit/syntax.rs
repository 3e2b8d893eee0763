//! A syntax tree whose pieces, concatenated, are the source text.

use super::scalar::Scalar;
use super::trivia::{iter_comments, shift_lines};
use crate::engine::Segment;

/// The conventions of a text, which new entries follow.
pub struct Layout {
    pub line_break: &'static str,
    pub indentation_width: usize,
    /// The column of a block sequence's dashes relative to its key, if the text has such a sequence.
    pub sequence_offset: Option<usize>,
    pub is_json: bool,
}

impl Layout {
    /// Returns a line break, followed by the indentation for `column`.
    pub fn format_line_start(&self, column: usize) -> String {
        self.line_break.to_owned() + &" ".repeat(column)
    }
}

pub enum Value {
    Scalar(Scalar),
    /// Contains the source text.
    Alias(String),
    Collection(Collection),
}

impl Default for Value {
    fn default() -> Self {
        Self::Scalar(Scalar::default())
    }
}

/// A member of a mapping, an item of a sequence, or a document.
#[derive(Default)]
pub struct Entry {
    /// The line breaks, comment lines and indentation before the entry.
    pub prefix: String,
    /// The decoded key of a member.
    pub key: String,
    /// The source text of a member's key, or the dash of an item in a block sequence.
    pub key_text: String,
    /// The colon, anchor, tag and trivia between the key and the value.
    pub separator: String,
    pub value: Value,
    /// In a flow collection, the trivia between the value and the comma.
    pub padding: String,
    /// The rest of the value's last line.
    pub suffix: String,
}

/// A mapping, a sequence, or the stream of documents.
#[derive(Default)]
pub struct Collection {
    pub is_sequence: bool,
    pub is_flow: bool,
    /// Whether a flow collection has no line break before any entry.
    pub is_single_line: bool,
    pub has_trailing_comma: bool,
    /// The column of the entries that start a line.
    pub column: usize,
    /// If the first entry continues a line, the whitespace that replaces the start of its prefix.
    pub opening: Option<String>,
    /// The comment on the line of a flow collection's opening bracket.
    pub bracket_comment: String,
    pub entries: Vec<Entry>,
    /// The trivia after the last entry.
    pub closing: String,
}

impl Collection {
    pub fn find_index(&self, segment: &Segment) -> Option<usize> {
        match segment {
            Segment::Key(key) if !self.is_sequence => self.entries.iter().position(|entry| entry.key == *key),
            Segment::Index(index) if self.is_sequence && *index < self.entries.len() => Some(*index),
            _ => None,
        }
    }

    pub fn find_collection_mut(&mut self, path: &[Segment]) -> Option<&mut Self> {
        path.iter().try_fold(self, |parent, segment| {
            let index = parent.find_index(segment)?;
            parent.entries[index].get_collection_mut()
        })
    }

    /// Returns the prefix of a new entry.
    pub fn format_prefix(&self, layout: &Layout) -> String {
        if self.is_single_line { " ".into() } else { layout.format_line_start(self.column) }
    }

    /// Removes the entry at `index`, and leaves its comments as lines at its position.
    pub fn remove_entry(&mut self, index: usize, layout: &Layout) {
        let (entry, line_start) = (self.entries.remove(index), layout.format_line_start(self.column));
        let mut lines = String::new();
        entry.visit_comments(&mut |comment| lines.extend([&line_start, comment]));
        self.entries.get_mut(index).map_or(&mut self.closing, |next| &mut next.prefix).insert_str(0, &lines);
    }
}

impl Entry {
    pub fn get_collection_mut(&mut self) -> Option<&mut Collection> {
        if let Value::Collection(collection) = &mut self.value { Some(collection) } else { None }
    }

    /// Moves all lines of the entry by `delta` columns.
    pub fn shift_columns(&mut self, delta: isize) {
        for text in [&mut self.prefix, &mut self.separator, &mut self.padding, &mut self.suffix] {
            shift_lines(text, delta);
        }
        match &mut self.value {
            Value::Scalar(Scalar { text, .. }) | Value::Alias(text) => shift_lines(text, delta),
            Value::Collection(collection) => {
                collection.column = collection.column.saturating_add_signed(delta);
                collection.entries.iter_mut().for_each(|entry| entry.shift_columns(delta));
                shift_lines(&mut collection.closing, delta);
            }
        }
    }

    /// Calls `visit` with each comment of the entry, in source order.
    fn visit_comments(&self, visit: &mut dyn FnMut(&str)) {
        iter_comments(&self.prefix).chain(iter_comments(&self.separator)).for_each(&mut *visit);
        self.value.visit_comments(visit);
        iter_comments(&self.padding).chain(iter_comments(&self.suffix)).for_each(visit);
    }
}

impl Value {
    pub fn visit_comments(&self, visit: &mut dyn FnMut(&str)) {
        match self {
            Self::Scalar(scalar) => {
                iter_comments(scalar.get_block_header().unwrap_or_default()).for_each(visit)
            }
            Self::Alias(_) => {}
            Self::Collection(collection) => {
                iter_comments(&collection.bracket_comment).for_each(&mut *visit);
                collection.entries.iter().for_each(|entry| entry.visit_comments(visit));
                iter_comments(&collection.closing).for_each(visit);
            }
        }
    }
}
