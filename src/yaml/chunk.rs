//! Splits a text into documents without parsing them.

use std::ops::Range;

use serde::de::IgnoredAny;

/// A slice of a text that can be parsed independently. It usually contains one document.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub text: &'a str,
    /// The byte offset of `text` in the complete input.
    pub offset: usize,
}

impl Chunk<'_> {
    /// Returns `true` if the chunk contains only comments and whitespace.
    pub fn is_blank(self) -> bool {
        self.text.lines().map(str::trim_start).all(|line| line.is_empty() || line.starts_with('#'))
    }
}

/// Splits `text` at its document separators, as kubectl does.
pub fn split_documents(text: &str) -> Vec<Chunk<'_>> {
    let (mut start, mut chunks) = (0, Vec::new());
    let separators = find_json_separators(text).unwrap_or_else(|| find_yaml_separators(text));
    for separator in separators.into_iter().chain(std::iter::once(text.len()..text.len())) {
        chunks.extend(
            (start < separator.start).then(|| Chunk { text: &text[start..separator.start], offset: start }),
        );
        start = separator.end;
    }
    chunks
}

/// Returns the whitespace range before each object if `text` is a stream of JSON objects, such as the output of `jq`.
fn find_json_separators(text: &str) -> Option<Vec<Range<usize>>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut separators = Vec::new();
    while let remainder @ [_, ..] = text[values.byte_offset()..].trim_ascii_start().as_bytes() {
        separators.push(values.byte_offset()..text.len() - remainder.len());
        remainder.starts_with(b"{").then(|| values.next())??.ok()?;
    }
    Some(separators)
}

/// Returns the ranges of the lines that consist of `---` and an optional comment. The text after such a line is parsed
/// like a separate file, so it may start with a byte order mark.
fn find_yaml_separators(text: &str) -> Vec<Range<usize>> {
    let parse_separator = |offset: usize| {
        let preceding = &text[..offset];
        // A `%` directive must remain in the chunk of the document that follows it.
        if !preceding.is_empty()
            && (!preceding.ends_with('\n') || preceding.lines().next_back()?.starts_with('%'))
        {
            return None;
        }
        let line = text[offset..].split_inclusive('\n').next()?;
        let remainder = line["---".len()..].trim();
        // A carriage return without a line feed ends the comment, so content may follow on this line.
        (remainder.is_empty() || remainder.starts_with('#') && !remainder.contains('\r'))
            .then_some(offset..offset + line.len())
    };
    memchr::memmem::find_iter(text.as_bytes(), "---").filter_map(parse_separator).collect()
}
