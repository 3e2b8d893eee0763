//! A reusable regular expression.

use std::sync::OnceLock;

use regex_automata::meta::Regex;

use super::compile::parse_pattern;
use super::limits::{Error, MAX_COMPILED_BYTES, TOO_LARGE_ERROR};

/// A regular expression that is compiled lazily: once for all ASCII texts, and again for each non-ASCII text.
pub struct Pattern {
    pub source: String,
    ascii_regex: OnceLock<Result<Regex, Error>>,
}

impl Pattern {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), ascii_regex: OnceLock::new() }
    }

    pub fn is_match(&self, text: &str) -> Result<bool, Error> {
        if !text.is_ascii() {
            return Ok(self.compile_for_alphabet(text.chars())?.is_match(text));
        }
        let compiled = self.ascii_regex.get_or_init(|| self.compile_for_alphabet('\0'..='\x7f'));
        Ok(compiled.as_ref().map_err(|error| *error)?.is_match(text))
    }

    fn compile_for_alphabet(&self, alphabet: impl Iterator<Item = char>) -> Result<Regex, Error> {
        let hir = parse_pattern(&self.source, alphabet, None)?;
        let config = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
        Regex::builder().configure(config).build_from_hir(&hir).map_err(|_| TOO_LARGE_ERROR)
    }
}

/// Returns whether the constant `$pattern` matches `$text`. The pattern is cached in a static.
macro_rules! is_found {
    ($pattern:expr, $text:expr) => {{
        use $crate::go::regex::Pattern;
        static PATTERN: std::sync::LazyLock<Pattern> = std::sync::LazyLock::new(|| Pattern::new($pattern));
        PATTERN.is_match($text) == Ok(true)
    }};
}
pub(crate) use is_found;
