//! Field patterns, such as `subnets[].id` or `subnets[0]`: dot-separated keys, where `[]` matches any index.

use super::FieldPathRef;
use super::path::SegmentRef;

enum PatternSegment<'p> {
    Key(&'p str),
    /// A list index. `None` matches any index.
    Index(Option<usize>),
}

/// Splits `pattern` into its prefix and its last segment. Returns `None` if that segment is malformed.
fn split_last_segment(pattern: &str) -> Option<(&str, PatternSegment<'_>)> {
    if let Some(unclosed) = pattern.strip_suffix(']') {
        let (prefix, index) = unclosed.rsplit_once('[')?;
        let index = if matches!(index, "" | "*") { None } else { Some(index.parse().ok()?) };
        return Some((prefix, PatternSegment::Index(index)));
    }
    Some(match pattern.bytes().rposition(|byte| byte == b'.') {
        Some(dot) => (&pattern[..dot], PatternSegment::Key(&pattern[dot + 1..])),
        None => ("", PatternSegment::Key(pattern)),
    })
}

pub fn is_field_pattern(text: &str) -> bool {
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_/".contains(c));
    let mut prefix = text;
    while !prefix.is_empty() {
        match split_last_segment(prefix) {
            Some((_, PatternSegment::Key(key))) if !is_key(key) => return false,
            Some((parent_pattern, _)) => prefix = parent_pattern,
            None => return false,
        }
    }
    true
}

impl FieldPathRef<'_> {
    /// Returns the remaining ancestor path if `pattern` matches a suffix of this path.
    fn strip_suffix(&self, pattern: &str) -> Option<&Self> {
        if pattern.is_empty() {
            return Some(self);
        }
        let (parent, segment) = self.0?;
        // Each changed field is tested against dozens of patterns, so reject most of them before parsing a segment.
        let may_match = match segment {
            SegmentRef::Key(key) => pattern.ends_with(key),
            SegmentRef::Index(_) => pattern.ends_with(']'),
        };
        let (prefix, expected) = may_match.then(|| split_last_segment(pattern))??;
        let is_match = match (segment, expected) {
            (SegmentRef::Key(key), PatternSegment::Key(expected)) => key == expected,
            (SegmentRef::Index(index), PatternSegment::Index(expected)) => {
                expected.is_none_or(|expected| expected == index)
            }
            _ => false,
        };
        is_match.then(|| parent.strip_suffix(prefix))?
    }

    pub fn ends_with(&self, pattern: &str) -> bool {
        self.strip_suffix(pattern).is_some()
    }

    /// Returns `true` if `pattern` matches this path relative to its ancestor `base`.
    pub fn matches_pattern(&self, base: &FieldPathRef, pattern: &str) -> bool {
        self.strip_suffix(pattern)
            .is_some_and(|prefix| prefix.iter_segments_rev().count() == base.iter_segments_rev().count())
    }
}
