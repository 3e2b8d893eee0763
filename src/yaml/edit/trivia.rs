//! Whitespace and comments between tokens.

pub const LINE_BREAKS: [char; 2] = ['\n', '\r'];
const WHITESPACE: [char; 5] = [' ', '\t', '\n', '\r', '\u{feff}'];

pub fn has_line_break(text: &str) -> bool {
    text.contains(LINE_BREAKS)
}

/// Returns the offset of the first line break from `offset` on, or the length of `text`.
pub fn find_line_end(text: &str, offset: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text.as_bytes()[offset..]).map_or(text.len(), |length| offset + length)
}

pub fn skip_whitespace(text: &str, offset: usize) -> usize {
    text.len() - text[offset..].trim_start_matches(WHITESPACE).len()
}

/// Returns the offset of the first token from `offset` on.
pub fn skip_trivia(text: &str, offset: usize) -> usize {
    let mut offset = skip_whitespace(text, offset);
    while text[offset..].starts_with('#') {
        offset = skip_whitespace(text, find_line_end(text, offset));
    }
    offset
}

/// Returns the 0-based column of `offset`. A byte order mark has no width.
pub fn compute_column(text: &str, offset: usize) -> usize {
    let line = text[..offset].rsplit(LINE_BREAKS).next().unwrap_or_default();
    line.chars().filter(|&character| character != '\u{feff}').count()
}

/// Iterates over the comments in `trivia`, which must contain no scalar.
pub fn iter_comments(trivia: &str) -> impl Iterator<Item = &str> {
    trivia.split(LINE_BREAKS).filter_map(|line| line.find('#').map(|start| &line[start..]))
}

/// Removes the blank lines at the start of `prefix`, and returns them.
pub fn take_blank_lines(prefix: &mut String) -> String {
    let blank = &prefix[..skip_whitespace(prefix, 0)];
    let last_break = blank.rfind(LINE_BREAKS).unwrap_or_default();
    let length = last_break
        - usize::from(blank[last_break..].starts_with('\n') && blank[..last_break].ends_with('\r'));
    prefix.drain(..length).collect()
}

/// Adds `delta` columns to the indentation of each non-empty line of `text` but the first.
pub fn shift_lines(text: &mut String, delta: isize) {
    if delta == 0 || !has_line_break(text) {
        return;
    }
    let (mut shifted, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while let Some(offset) = rest.find(LINE_BREAKS) {
        shifted.push_str(&rest[..=offset]);
        rest = &rest[offset + 1..];
        if delta < 0 {
            let indentation = rest.len() - rest.trim_start_matches([' ', '\t']).len();
            rest = &rest[indentation.min(delta.unsigned_abs())..];
        } else if !rest.starts_with(LINE_BREAKS) {
            shifted.extend(std::iter::repeat_n(' ', delta.unsigned_abs()));
        }
    }
    *text = shifted + rest;
}
