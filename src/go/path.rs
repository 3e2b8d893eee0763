//! Go's package `path`: lexical operations on slash-separated paths, and shell patterns.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

/// Returns the shortest equivalent of `path`, as `path.Clean` does.
pub fn clean_path(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match (segment, segments.last()) {
            ("" | ".", _) => {}
            ("..", Some(last)) if *last != ".." => _ = segments.pop(),
            ("..", None) if is_absolute => {}
            _ => segments.push(segment),
        }
    }
    match (is_absolute, segments.is_empty()) {
        (true, _) => format!("/{}", segments.join("/")),
        (false, true) => ".".into(),
        (false, false) => segments.join("/"),
    }
}

/// Returns all but the last segment of `path`, as `path.Dir` does.
pub fn get_directory(path: &str) -> String {
    clean_path(&path[..path.rfind('/').map_or(0, |index| index + 1)])
}

/// Returns the last segment of `path`, as `path.Base` does.
pub fn get_base_name(path: &str) -> &str {
    path.rsplit('/').find(|segment| !segment.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })
}

/// A variant of the syntax of `path.Match`. Unlike in other globs, `**` and `{a,b}` have no special meaning in any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PatternSyntax {
    /// `path.Match`, in which `*` and `?` do not match `/`.
    Path,
    /// `*` and `?` also match `/`.
    Text,
    /// Git's pathspec: like `Text`, and `[!a]` is a negated class.
    Pathspec,
}

pub struct Pattern {
    tokens: Vec<Token>,
    syntax: PatternSyntax,
}

#[derive(PartialEq)]
enum Token {
    Literal(char),
    AnyCharacter,
    AnySequence,
    Class { is_negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Pattern {
    /// Returns `None` if `source` is malformed.
    pub fn parse(source: &str, syntax: PatternSyntax) -> Option<Self> {
        let (mut characters, mut tokens) = (source.chars().peekable(), Vec::new());
        while let Some(character) = characters.next() {
            tokens.push(match character {
                '*' if tokens.last() == Some(&Token::AnySequence) => continue,
                '*' => Token::AnySequence,
                '?' => Token::AnyCharacter,
                '[' => parse_class(&mut characters, syntax)?,
                '\\' => Token::Literal(characters.next()?),
                _ => Token::Literal(character),
            });
        }
        Some(Self { tokens, syntax })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.list_matching_prefixes(text).last() == Some(&text.len())
    }

    /// Returns the byte length of each nonempty prefix of `text` that matches, in ascending order.
    pub fn list_matching_prefixes(&self, text: &str) -> Vec<usize> {
        // A state is the index of the next token to match. Each list of states is sorted.
        let (mut states, mut next_states, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        self.add_state(&mut states, 0);
        for (offset, character) in text.char_indices() {
            let is_wildcard_match = character != '/' || self.syntax != PatternSyntax::Path;
            for state in states.drain(..) {
                let next_state = match self.tokens.get(state) {
                    Some(Token::Literal(literal)) if *literal == character => state + 1,
                    Some(Token::AnyCharacter) if is_wildcard_match => state + 1,
                    Some(Token::AnySequence) if is_wildcard_match => state,
                    Some(Token::Class { is_negated, ranges })
                        if ranges.iter().any(|range| range.contains(&character)) != *is_negated =>
                    {
                        state + 1
                    }
                    _ => continue,
                };
                self.add_state(&mut next_states, next_state);
            }
            std::mem::swap(&mut states, &mut next_states);
            match states.last() {
                None => break,
                Some(&state) if state == self.tokens.len() => lengths.push(offset + character.len_utf8()),
                Some(_) => {}
            }
        }
        lengths
    }

    /// Appends `state` to `states` unless it is present, and also the next state if `state` can match nothing.
    fn add_state(&self, states: &mut Vec<usize>, state: usize) {
        if states.last().is_none_or(|last| *last < state) {
            states.push(state);
            states.extend((self.tokens.get(state) == Some(&Token::AnySequence)).then_some(state + 1));
        }
    }
}

/// Parses a character class after its `[`.
fn parse_class(characters: &mut Peekable<Chars>, syntax: PatternSyntax) -> Option<Token> {
    let parse_bound = |characters: &mut Peekable<Chars>| match characters.next()? {
        '\\' => characters.next(),
        '-' | ']' => None,
        // A named class such as `[:alpha:]` is not implemented.
        '[' if syntax == PatternSyntax::Pathspec => None,
        character => Some(character),
    };
    let is_negated =
        characters.next_if(|c| *c == '^' || *c == '!' && syntax == PatternSyntax::Pathspec).is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || characters.next_if_eq(&']').is_none() {
        let start = parse_bound(characters)?;
        let end = if characters.next_if_eq(&'-').is_some() { parse_bound(characters)? } else { start };
        ranges.push(start..=end);
    }
    Some(Token::Class { is_negated, ranges })
}
