//! The source text of scalars.

use super::trivia::{LINE_BREAKS, find_line_end};
use crate::engine::Json;
use crate::yaml::scalar::resolve_scalar;

/// The default is an omitted value, which is null.
#[derive(Default)]
pub struct Scalar {
    /// The source text. A block scalar includes its header, and excludes trailing whitespace.
    pub text: String,
    pub decoded: String,
    /// Whether quotes or a tag make this a string, whatever its content.
    pub is_string: bool,
}

impl Scalar {
    pub fn to_json(&self) -> Json<'_> {
        if self.is_string { Json::Str(&self.decoded) } else { resolve_scalar(&self.decoded) }
    }

    pub fn get_block_header(&self) -> Option<&str> {
        self.text.starts_with(['|', '>']).then(|| &self.text[..find_line_end(&self.text, 0)])
    }

    /// Returns the scalar `value` in the style of `self`, as far as that style can express it.
    pub fn format_replacement(&self, value: Json, line_break: &str, is_json: bool) -> Self {
        let json_text = serde_json::to_string(&value).unwrap_or_default();
        let Json::Str(content) = value else {
            return Self { text: json_text.clone(), decoded: json_text, is_string: false };
        };
        let text = match self.text.chars().next() {
            Some('|' | '>') => self.format_literal_block(content, line_break),
            Some('\'') if !content.contains(LINE_BREAKS) => format!("'{}'", content.replace('\'', "''")),
            Some('"') => json_text,
            _ if !is_json && self.allows_plain_style(content) => content.into(),
            _ => json_text,
        };
        Self { text, decoded: content.into(), is_string: true }
    }

    /// A character that occurs in the plain scalar `self` is known to need no quotes in its context.
    fn allows_plain_style(&self, content: &str) -> bool {
        let is_safe = |character: char| {
            character.is_ascii_alphanumeric() || "/.-_$".contains(character) || self.text.contains(character)
        };
        content.starts_with(|first: char| first.is_ascii_alphanumeric() || "/$".contains(first))
            && content.chars().all(is_safe)
            && !content.contains(LINE_BREAKS)
            && resolve_scalar(content) == Json::Str(content)
    }

    fn format_literal_block(&self, content: &str, line_break: &str) -> String {
        let get_indentation = |line: &str| line.len() - line.trim_start_matches(' ').len();
        let is_filled = |line: &&str| !line.trim().is_empty();
        let source_width = self.text.split(LINE_BREAKS).skip(1).find(is_filled).map_or(0, get_indentation);
        let content_width = self.decoded.lines().find(is_filled).map_or(0, get_indentation);
        let indentation = " ".repeat(source_width.saturating_sub(content_width));
        let mut text = format!("|{}", &self.get_block_header().unwrap_or("|")[1..]);
        for line in content.trim_ascii_end().split('\n') {
            text.extend([line_break, if line.is_empty() { "" } else { &indentation }, line]);
        }
        text
    }
}
