//! Builds the syntax tree from parser events, and assigns the text between them to the entries.

use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle};

use super::scalar::Scalar;
use super::syntax::{Collection, Entry, Layout, Value};
use super::trivia::{compute_column, find_line_end, has_line_break, skip_trivia, skip_whitespace};
use crate::engine::{Json, Quoted};
use crate::yaml::scalar::has_implicit_type;
use crate::yaml::{Chunk, Error, Span};

const DEFAULT_INDENTATION_WIDTH: usize = 2;

/// An event, and the offset of its end.
type Token<'a> = (Event<'a>, usize);

/// Returns a sequence with one entry for each document that is a collection. `chunk` must have passed
/// [`Chunk::parse_documents`], which limits the depth.
pub fn parse_stream(chunk: Chunk) -> Result<(Collection, Layout), Error> {
    let text = chunk.text;
    let line_break = match text.as_bytes()[find_line_end(text, 0)..] {
        [b'\r', b'\n', ..] => "\r\n",
        [b'\r', ..] => "\r",
        _ => "\n",
    };
    let is_json = text[skip_trivia(text, 0)..].starts_with(['{', '['])
        && text
            .trim_start_matches(|character: char| character.is_whitespace() || "[{".contains(character))
            .starts_with('"');
    let mut parser = SyntaxParser {
        events: Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }),
        chunk,
        offset: 0,
        layout: Layout { line_break, indentation_width: 0, sequence_offset: None, is_json },
    };
    let stream = parser.parse_documents()?;
    if parser.layout.indentation_width == 0 {
        parser.layout.indentation_width = DEFAULT_INDENTATION_WIDTH;
    }
    Ok((stream, parser.layout))
}

struct SyntaxParser<'a> {
    events: Parser<'a, StrInput<'a>>,
    chunk: Chunk<'a>,
    /// The end of the text that is already part of the tree.
    offset: usize,
    layout: Layout,
}

impl<'a> SyntaxParser<'a> {
    fn read_token(&mut self) -> Result<Token<'a>, Error> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, span.end.byte_offset().unwrap_or_default())),
            Some(Err(error)) => Err(Error::from_scan_error(&error, self.chunk)),
            None => Ok((Event::stream_end(), self.chunk.text.len())),
        }
    }

    /// Consumes the text up to `end`.
    fn take_text(&mut self, end: usize) -> String {
        let start = self.offset;
        self.offset = end.max(start);
        self.chunk.text[start..self.offset].into()
    }

    /// Consumes the rest of the line if it is a comment.
    fn take_line_comment(&mut self) -> String {
        let is_comment = self.chunk.text[self.offset..].trim_start_matches([' ', '\t']).starts_with('#');
        if is_comment { self.take_text(find_line_end(self.chunk.text, self.offset)) } else { String::new() }
    }

    fn find_next_token(&self) -> usize {
        skip_trivia(self.chunk.text, self.offset)
    }

    /// Returns the offset of the next token if it starts with `indicator`.
    fn find_indicator(&self, indicator: char) -> Option<usize> {
        Some(self.find_next_token()).filter(|&start| self.chunk.text[start..].starts_with(indicator))
    }

    fn build_syntax_error(&self) -> Error {
        let start = self.chunk.offset + self.find_next_token();
        Error::from_span(Span { start, end: start }, "this YAML syntax cannot be edited")
    }

    fn parse_documents(&mut self) -> Result<Collection, Error> {
        let (text, mut stream) = (self.chunk.text, Collection { is_sequence: true, ..Collection::default() });
        loop {
            match self.read_token()? {
                (Event::StreamEnd { .. }, _) => break,
                token @ (Event::MappingStart { .. } | Event::SequenceStart { .. }, _) => {
                    let mut start = self.find_next_token();
                    while ["%", "---", "..."].iter().any(|marker| text[start..].starts_with(marker)) {
                        let is_directive = text[start..].starts_with('%');
                        start = skip_trivia(
                            text,
                            if is_directive { find_line_end(text, start) } else { start + 3 },
                        );
                    }
                    let mut document = Entry { prefix: self.take_text(start), ..Entry::default() };
                    self.parse_value(token, &mut document, 0)?;
                    stream.entries.push(document);
                }
                _ => {}
            }
        }
        stream.closing = self.take_text(text.len());
        Ok(stream)
    }

    /// Completes the separator of `entry`, whose collection is at `parent_column`, and sets its value.
    fn parse_value(
        &mut self,
        (event, end): Token<'a>,
        entry: &mut Entry,
        parent_column: usize,
    ) -> Result<(), Error> {
        let text = self.chunk.text;
        for _ in 0..usize::from(event.anchor_id().is_some()) + usize::from(event.tag().is_some()) {
            let start = self.find_next_token();
            let length = text[start..].find([' ', '\t', '\n', '\r', ',', ']', '}']);
            entry.separator += &self.take_text(length.map_or(text.len(), |length| start + length));
        }
        let (start, is_sequence) = (self.find_next_token(), matches!(event, Event::SequenceStart { .. }));
        entry.value = match event {
            Event::Scalar { ref value, style: ScalarStyle::Plain { .. }, ref tag, .. }
                if value.is_empty() || value == "~" && !text[start..].starts_with('~') =>
            {
                let is_string = tag.as_deref().is_some_and(|tag| tag.core_suffix() == Some("str"));
                Value::Scalar(Scalar { is_string, ..Scalar::default() })
            }
            Event::Scalar { .. } | Event::Alias { .. } => {
                entry.separator += &self.take_text(start);
                self.parse_scalar((event, end))
            }
            Event::MappingStart { style: StructureStyle::Flow, .. }
            | Event::SequenceStart { style: StructureStyle::Flow, .. } => {
                entry.separator += &self.take_text(start);
                Value::Collection(self.parse_flow_collection(is_sequence, parent_column)?)
            }
            Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                if has_line_break(&text[self.offset..start]) {
                    entry.separator += &self.take_text(find_line_end(text, self.offset));
                }
                let column = compute_column(text, start);
                if !entry.key.is_empty() {
                    self.record_indentation(is_sequence, column.saturating_sub(parent_column));
                }
                Value::Collection(self.parse_block_collection(is_sequence, column)?)
            }
            _ => return Err(self.build_syntax_error()),
        };
        Ok(())
    }

    /// Keeps the first indentation of each type of collection.
    fn record_indentation(&mut self, is_sequence: bool, width: usize) {
        if is_sequence {
            self.layout.sequence_offset.get_or_insert(width);
        } else if self.layout.indentation_width == 0 {
            self.layout.indentation_width = width;
        }
    }

    fn parse_scalar(&mut self, (event, end): Token<'a>) -> Value {
        let text = self.take_text(self.chunk.text[..end].trim_ascii_end().len());
        let Event::Scalar { value, style, tag, .. } = event else { return Value::Alias(text) };
        let is_string = !has_implicit_type(&style, tag.as_deref());
        Value::Scalar(Scalar { text, decoded: value.into_owned(), is_string })
    }

    /// Parses the entry that starts with `token`, up to the end of its value.
    fn parse_entry(&mut self, mut token: Token<'a>, parent: &mut Collection) -> Result<Entry, Error> {
        let mut entry = Entry { prefix: self.take_text(self.find_next_token()), ..Entry::default() };
        if parent.is_flow && parent.is_single_line && has_line_break(&entry.prefix) {
            let column = compute_column(&entry.prefix, entry.prefix.len());
            self.record_indentation(false, if parent.is_sequence { 0 } else { column });
            (parent.is_single_line, parent.column) = (false, column);
        }
        if !parent.is_sequence {
            let Value::Scalar(key) = self.parse_scalar(token) else { return Err(self.build_syntax_error()) };
            entry.key = match key.to_json() {
                Json::Str(text) => text.into(),
                other => Quoted(other).to_string(),
            };
            entry.key_text = key.text;
            entry.separator = self.find_indicator(':').map_or_default(|colon| self.take_text(colon + 1));
            token = self.read_token()?;
        } else if !parent.is_flow {
            let dash = self.find_indicator('-').ok_or_else(|| self.build_syntax_error())?;
            entry.key_text = self.take_text(dash + 1);
        }
        self.parse_value(token, &mut entry, parent.column)?;
        Ok(entry)
    }

    /// Returns the first token of the next entry, or `None` at the end of the collection.
    fn read_entry_token(&mut self) -> Result<Option<Token<'a>>, Error> {
        let is_end = |event: &Event| {
            matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. } | Event::StreamEnd { .. })
        };
        Ok(Some(self.read_token()?).filter(|(event, _)| !is_end(event)))
    }

    fn parse_block_collection(&mut self, is_sequence: bool, column: usize) -> Result<Collection, Error> {
        let (text, mut collection) =
            (self.chunk.text, Collection { is_sequence, column, ..Collection::default() });
        while let Some(token) = self.read_entry_token()? {
            let mut entry = self.parse_entry(token, &mut collection)?;
            entry.suffix = self.take_text(find_line_end(text, self.offset));
            collection.entries.push(entry);
        }
        // Comments that are indented like the entries, and deeper than the next token, end this collection.
        let (next_token, mut end) = (self.find_next_token(), self.offset);
        if next_token == text.len() || compute_column(text, next_token) < column {
            while let start = skip_whitespace(text, end)
                && start < next_token
                && compute_column(text, start) >= column
            {
                end = find_line_end(text, start);
            }
        }
        collection.closing = self.take_text(end);
        self.extract_opening(&mut collection);
        Ok(collection)
    }

    fn parse_flow_collection(
        &mut self,
        is_sequence: bool,
        parent_column: usize,
    ) -> Result<Collection, Error> {
        let [open_bracket, close_bracket] = if is_sequence { ['[', ']'] } else { ['{', '}'] };
        self.offset = self.find_indicator(open_bracket).ok_or_else(|| self.build_syntax_error())? + 1;
        let (column, bracket_comment) = (parent_column + DEFAULT_INDENTATION_WIDTH, self.take_line_comment());
        let mut collection = Collection {
            is_sequence,
            is_flow: true,
            is_single_line: true,
            column,
            bracket_comment,
            ..Collection::default()
        };
        while let Some(token) = self.read_entry_token()? {
            let mut entry = self.parse_entry(token, &mut collection)?;
            let comma = self.find_indicator(',');
            if let Some(comma) = comma {
                entry.padding = self.take_text(comma);
                self.offset += 1;
            }
            entry.suffix = self.take_line_comment();
            collection.has_trailing_comma = comma.is_some();
            collection.entries.push(entry);
        }
        let end = self.find_indicator(close_bracket).ok_or_else(|| self.build_syntax_error())?;
        collection.closing = self.take_text(end);
        self.offset += 1;
        self.extract_opening(&mut collection);
        Ok(collection)
    }

    /// Gives a first entry that continues a line the prefix of the other entries, so that it can change its index.
    fn extract_opening(&self, collection: &mut Collection) {
        if collection.entries.first().is_none_or(|first| !has_line_break(&first.prefix)) {
            let prefix = collection.format_prefix(&self.layout);
            let first = collection.entries.first_mut();
            collection.opening =
                Some(first.map_or_default(|first| std::mem::replace(&mut first.prefix, prefix)));
        }
    }
}
