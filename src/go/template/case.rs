//! Sprig's conversions of letter case. Their word boundaries differ from those of the Rust crates: punctuation is
//! kept, and a number usually belongs to the preceding word.

use itertools::Itertools;

use super::error::RenderError;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CharacterClass {
    Upper,
    Lower,
    Digit,
    Separator,
    Punctuation,
    Symbol,
}

/// Converts the first letter of each word in `text` to upper case, as Go's `strings.Title` does.
pub fn capitalize_words(text: &str) -> String {
    let is_separator = |c: char| c.is_whitespace() || c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_';
    let pairs = std::iter::once(' ').chain(text.chars()).tuple_windows();
    pairs
        .map(
            |(previous, c)| {
                if is_separator(previous) { c.to_uppercase().exactly_one().unwrap_or(c) } else { c }
            },
        )
        .collect()
}

/// Converts `text` to lower case, with `separator` between its words.
pub fn join_lowercase_words(text: &str, separator: char) -> Result<String, RenderError> {
    use CharacterClass::{Digit, Lower, Punctuation, Separator, Upper};
    if !text.is_ascii() {
        return Err(RenderError::Unsupported(
            "clustergate implements kebabcase and snakecase only for ASCII text".into(),
        ));
    }
    let runs = split_runs(text);
    let get_class = |index: usize| runs.get(index).map(|(class, _)| *class);
    let mut result = String::new();
    for (index, (class, run)) in runs.iter().enumerate() {
        let (previous, next) = (get_class(index.wrapping_sub(1)), get_class(index + 1));
        let starts_word = match (previous, class) {
            (None | Some(Separator | Punctuation), _) | (_, Separator | Punctuation) => false,
            (Some(Upper | Digit), Lower) => false,
            // A number with a suffix starts a word, as in `http_2xx`, unless it follows another one.
            (Some(Lower), Digit) if get_class(index.wrapping_sub(2)) == Some(Digit) => false,
            (_, Digit) => next == Some(Lower),
            _ => true,
        };
        result.extend(starts_word.then_some(separator));
        for (offset, character) in run.char_indices() {
            // The last letter of an acronym starts the next word, as in `HTTPStatus`.
            if *class == Upper && next == Some(Lower) && offset > 0 && offset + 1 == run.len() {
                result.push(separator);
            }
            result.push(if *class == Separator { separator } else { character.to_ascii_lowercase() });
        }
    }
    Ok(result)
}

/// Splits the ASCII `text` into runs of characters of the same class.
fn split_runs(text: &str) -> Vec<(CharacterClass, String)> {
    let mut runs: Vec<(CharacterClass, String)> = Vec::new();
    for character in text.chars() {
        let previous = runs.last().map(|(class, _)| *class);
        let class = match character {
            'A'..='Z' => CharacterClass::Upper,
            'a'..='z' => CharacterClass::Lower,
            '0'..='9' => CharacterClass::Digit,
            '-' | '_' if previous != Some(CharacterClass::Punctuation) => CharacterClass::Separator,
            _ if character.is_whitespace() => CharacterClass::Separator,
            _ if character.is_ascii_control() || "$+<=>^`|~".contains(character) => CharacterClass::Symbol,
            _ => CharacterClass::Punctuation,
        };
        match runs.last_mut() {
            Some((_, run)) if previous == Some(class) => run.push(character),
            _ => runs.push((class, character.into())),
        }
    }
    runs
}
