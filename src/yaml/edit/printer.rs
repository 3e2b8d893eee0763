//! Turns the syntax tree into text.

use super::scalar::Scalar;
use super::syntax::{Collection, Layout, Value};
use super::trivia::LINE_BREAKS;

pub fn print_stream(stream: &Collection, layout: &Layout) -> String {
    let mut printer = Printer { layout, text: String::new(), is_in_comment: false };
    printer.write_collection(stream);
    printer.text
}

struct Printer<'a> {
    layout: &'a Layout,
    text: String,
    /// Whether the last line ends with a comment. After an edit in a flow collection, a token may follow that.
    is_in_comment: bool,
}

impl Printer<'_> {
    fn write_collection(&mut self, collection: &Collection) {
        let Collection { is_flow, column, ref entries, .. } = *collection;
        let [open_bracket, close_bracket] = match (is_flow, collection.is_sequence) {
            (true, true) => ["[", "]"],
            (true, false) => ["{", "}"],
            (false, _) => ["", ""],
        };
        self.write_text(open_bracket, column);
        self.write_trivia(&collection.bracket_comment, column);
        for (index, entry) in entries.iter().enumerate() {
            match collection.opening.as_deref().filter(|_| index == 0) {
                Some(opening) if !is_flow || !entry.prefix.contains('#') => {
                    self.write_text(opening, column);
                    self.write_trivia(entry.prefix.trim_start(), column);
                }
                _ => self.write_trivia(&entry.prefix, column),
            }
            self.write_text(&entry.key_text, column);
            self.write_trivia(&entry.separator, column);
            match &entry.value {
                Value::Scalar(Scalar { text, .. }) | Value::Alias(text) => self.write_text(text, column),
                Value::Collection(child) => self.write_collection(child),
            }
            self.write_trivia(&entry.padding, column);
            if is_flow && (index + 1 < entries.len() || collection.has_trailing_comma) {
                self.write_text(",", column);
            }
            self.write_trivia(&entry.suffix, column);
        }
        self.write_trivia(&collection.closing, column);
        self.write_text(close_bracket, column);
    }

    /// Appends `text`, on a new line at `column` if it would otherwise become part of a comment.
    fn write_text(&mut self, text: &str, column: usize) {
        if !text.is_empty() && std::mem::take(&mut self.is_in_comment) && !text.starts_with(LINE_BREAKS) {
            self.text += &self.layout.format_line_start(column);
        }
        self.text += text;
    }

    fn write_trivia(&mut self, trivia: &str, column: usize) {
        self.write_text(trivia, column);
        self.is_in_comment |= trivia.rsplit(LINE_BREAKS).next().is_some_and(|line| line.contains('#'));
    }
}
