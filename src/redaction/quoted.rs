//! Finds and replaces the quoted strings in a message.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// The placeholder that replaces a secret in output.
pub const REDACTED: &str = "<redacted>";

/// Matches a string as `Quoted` formats it. A truncated string ends with `...` and has no closing quote.
static QUOTED_STRING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*?(?:"|\\?\.\.\.(?:$|[ ;,)]))"#).expect("the pattern is valid")
});

/// Returns the byte ranges of the quoted strings in `message`, quotes included, in ascending order.
pub fn find_quoted(message: &str) -> Vec<Range<usize>> {
    let to_trimmed_range = |regex_match: regex::Match| {
        regex_match.start()
            ..regex_match.start() + regex_match.as_str().trim_end_matches([' ', ';', ',', ')']).len()
    };
    QUOTED_STRING.find_iter(message).map(to_trimmed_range).collect()
}

/// Returns `quoted`, a match of [`find_quoted`], without its quotes or truncation marker.
pub fn unquote(quoted: &str) -> &str {
    let content = quoted.strip_prefix('"').unwrap_or(quoted);
    content.strip_suffix('"').or_else(|| content.strip_suffix("...")).unwrap_or(content)
}

/// Redacts each quoted string in `message` for which `is_public` returns false. This covers values derived from a
/// secret, which a search for the secret would not find.
pub fn redact_quoted(message: &str, is_public: impl Fn(&str) -> bool) -> String {
    let mut ranges = find_quoted(message);
    ranges.retain(|range| !is_public(unquote(&message[range.clone()])));
    redact_ranges(message, ranges)
}

/// Replaces each run of overlapping `ranges` with one [`REDACTED`].
pub fn redact_ranges(message: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let (mut redacted, mut offset) = (String::new(), 0);
    for range in ranges {
        if range.start >= offset {
            redacted.extend([&message[offset..range.start], REDACTED]);
        }
        offset = offset.max(range.end);
    }
    redacted + &message[offset..]
}
