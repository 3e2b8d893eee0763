//! Finds the `kind` values in a text without parsing it.

use memchr::memmem;

/// The number of bytes before a `kind` key that are searched for the `#` of a comment.
const COMMENT_LOOKBEHIND_BYTES: usize = 200;

/// For each `kind` key outside a comment, yields the suffix of `text` that starts at its value.
pub fn scan_kind_values(text: &str) -> impl Iterator<Item = &str> {
    const QUOTES: [char; 2] = ['"', '\''];
    memmem::find_iter(text.as_bytes(), "kind").filter_map(|key_offset| {
        let value =
            text[key_offset + "kind".len()..].trim_start_matches(QUOTES).trim_start().strip_prefix(':')?;
        let preceding =
            &text[text.ceil_char_boundary(key_offset.saturating_sub(COMMENT_LOOKBEHIND_BYTES))..key_offset];
        let line = preceding.rsplit(['\n', '\r']).next()?;
        let is_comment = line.trim_start_matches([' ', '\t', '\u{feff}']).starts_with('#')
            || line.contains(" #") && !line.contains(QUOTES);
        let is_key = !line.ends_with(char::is_alphanumeric);
        (is_key && !is_comment).then(|| value.trim_start().trim_start_matches(QUOTES))
    })
}
