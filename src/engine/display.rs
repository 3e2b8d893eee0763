//! Formats user input for messages, with length limits and escaping.

use std::fmt::{self, Display, Write};

use itertools::Itertools;

use super::Json;

/// The maximum length of a value in a message.
const MAX_QUOTED_CHARS: usize = 70;
/// The maximum number of valid names that a message lists.
const MAX_SUGGESTED_NAMES: usize = 10;

/// Formats a value as JSON, truncated to `MAX_QUOTED_CHARS`.
#[derive(Clone, Copy)]
pub struct Quoted<'a>(pub Json<'a>);

impl<'a> Quoted<'a> {
    pub fn from_text(text: &'a str) -> Self {
        Self(Json::Str(text))
    }
}

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_null() {
            return f.write_str("unset");
        }
        // Serialization stops when the buffer is full, so the cost does not depend on the size of the value.
        let mut buffer = [0; MAX_QUOTED_CHARS];
        let mut unused_buffer = &mut buffer[..];
        let is_complete = serde_json::to_writer(&mut unused_buffer, &self.0).is_ok();
        let byte_count = MAX_QUOTED_CHARS - unused_buffer.len();
        let text = buffer[..byte_count].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        Escaped(text).fmt(f)?;
        if is_complete { Ok(()) } else { f.write_str("...") }
    }
}

/// Formats the value and its type for a type mismatch message. For a list, an object or a multi-line string, which may
/// contain a secret, it prints only the type.
pub struct ActualType<'a>(pub Json<'a>);

impl Display for ActualType<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value) = *self;
        if !matches!(value, Json::Null | Json::List(_) | Json::Map(_))
            && !value.as_str_or_empty().contains('\n')
        {
            write!(f, "{} ", Quoted(value))?;
        }
        write!(f, "is {}", value.get_type_name())
    }
}

/// Formats a count (field 0) and a singular noun (field 1), which gets an `s` unless the count is 1.
pub struct Counted<'a>(pub usize, pub &'a str);

impl Display for Counted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(count, noun) = *self;
        write!(f, "{count} {noun}{}", if count == 1 { "" } else { "s" })
    }
}

/// Formats a string with control characters, line separators and bidirectional overrides escaped.
pub struct Escaped<'a>(pub &'a str);

impl Escaped<'_> {
    pub fn needs_escaping(character: char) -> bool {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    }
}

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(|character| {
            if Self::needs_escaping(character) {
                character.escape_default().fmt(f)
            } else {
                f.write_char(character)
            }
        })
    }
}

/// Formats a remediation for an unknown name (field 0), given the valid names (field 1). The search runs lazily, during
/// formatting.
pub struct Suggestion<'a, I>(pub &'a str, pub I);

impl<'n, I: Iterator<Item = &'n str> + Clone> Suggestion<'_, I> {
    /// Returns the valid name with the smallest edit distance, if that distance is small enough for a typo.
    pub fn find_closest_name(&self) -> Option<&'n str> {
        let input: String = self.0.chars().take(MAX_QUOTED_CHARS).flat_map(char::to_lowercase).collect();
        let distances = self.1.clone().map(|name| (strsim::osa_distance(&input, &name.to_lowercase()), name));
        let (distance, name) = distances.min_by_key(|&(distance, _)| distance)?;
        (distance <= (input.len() / 3).clamp(1, 4)).then_some(name)
    }
}

impl<'n, I: Iterator<Item = &'n str> + Clone> Display for Suggestion<'_, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.1.clone().unique();
        match self.find_closest_name() {
            Some(name) => write!(f, "did you mean {}?", Quoted::from_text(name)),
            None if (1..=MAX_SUGGESTED_NAMES)
                .contains(&names.clone().take(MAX_SUGGESTED_NAMES + 1).count()) =>
            {
                write!(f, "use one of {}.", names.map(Quoted::from_text).format(", "))
            }
            None => f.write_str("check its spelling."),
        }
    }
}
