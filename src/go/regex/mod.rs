//! Regular expressions with Go's syntax.
//!
//! Rust's syntax differs from Go's in edge cases, so this module parses a pattern directly to `regex_syntax`'s
//! `Hir`. The `regex_automata` crate executes the search.

mod characters;
mod compile;
mod limits;
mod matcher;
mod parser;
mod pattern;

use compile::{compile_pike_vm, parse_pattern};

pub use limits::Error;
pub use matcher::Matcher;
pub use pattern::Pattern;
pub(crate) use pattern::is_found;

/// The maximum length of a searched text, which bounds the search time. IBM Cloud's names are much shorter.
const MAX_TEXT_BYTES: usize = 512;

/// Returns whether `pattern` matches each of `texts`. A text longer than `MAX_TEXT_BYTES` counts as a match.
pub fn match_texts<const N: usize>(pattern: &str, texts: [&str; N]) -> Result<[bool; N], Error> {
    let texts = texts.map(|text| (text.len() <= MAX_TEXT_BYTES).then_some(text));
    let hir = parse_pattern(pattern, texts.iter().flatten().flat_map(|text| text.chars()), None)?;
    let engine = compile_pike_vm(&hir)?;
    let mut cache = engine.create_cache();
    Ok(texts.map(|text| text.is_none_or(|text| engine.is_match(&mut cache, text))))
}

/// Returns the reason why Go rejects `pattern`. Exceeding one of clustergate's size limits is not a syntax error.
pub fn find_syntax_error(pattern: &str) -> Option<Error> {
    parse_pattern(pattern, std::iter::empty(), None)
        .err()
        .filter(|reason| !reason.contains("clustergate's limit"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_like_go() {
        for (pattern, text, expected) in [
            ("", "demo", true),
            ("^DHCP.*_Private$", "DHCPSERVERdemo_Private", true),
            (r"\Qa.b\E+", "a.bb", true),
            (r"\Qa.b", "axb", false),
            ("a{,2}", "a{,2}", true),
            ("a{01}", "a", false),
            ("{", "{", true),
            ("a{2}?b", "aab", true),
            (r"\d", "٣", false),
            (r"^\w$", "é", false),
            (r"\s", "\u{b}", false),
            (r"\bx", "éx", true),
            ("[a&&b]", "&", true),
            ("[[a]", "[", true),
            ("[+--]", ",", true),
            ("[a~~b]", "~", true),
            ("[]a]", "]", true),
            (r"[\d-z]", "-", true),
            ("[[:^alpha:]]", "demo", false),
            ("(?i)[^k]", "K", false),
            ("(?i:D)emo|x", "dEMO", false),
            ("a(?i)*b", "aaB", true),
            (r"\p{Greek}\PL", "λ1", true),
            (r"\p{Thai}\P{Old_Italic}\p{Mark}", "กa\u{301}", true),
            (r"\pL{1000}", "demo", false),
            (r"\101\x42\x{43}\<", "ABC<", true),
            ("(?P<a>x)(?<a>y)", "xy", true),
            ("^*a$", "a\n", false),
            ("(?m)a$", "a\n", true),
        ] {
            assert_eq!(match_texts(pattern, [text]), Ok([expected]), "{pattern}");
            assert_eq!(Pattern::new(pattern).is_match(text), Ok(expected), "{pattern}");
        }
    }

    #[test]
    fn rejects_invalid_go_syntax() {
        for pattern in [
            "*a",
            "a**",
            "a{2}{3}",
            "(",
            ")",
            "[a",
            "[]",
            "[z-a]",
            "a{1001}",
            "a{2,1}",
            "(a{100}){11}",
            "(?x)a",
            "(?=a)",
            "(?<!a)b",
            r"\1",
            r"\8",
            r"\C",
            r"\Z",
            r"\u0041",
            r"\",
            "(?i-)",
            "[[:word-:]]",
            r"\p{Nope}",
            r"\p{sc=Greek}",
            r"\p{IsGreek}",
            r"\p{Grek}",
            r"[\b]",
            r"[a-\d]",
            "a|+",
            "(?P=a)",
            "a++",
        ] {
            assert!(match_texts(pattern, ["a"]).is_err(), "{pattern}");
        }
    }

    #[test]
    fn rejects_oversized_patterns_without_stack_overflow() {
        let build_nested_pattern = |depth| format!("{}a{}", "(".repeat(depth), ")*b".repeat(depth));
        assert!(match_texts(&build_nested_pattern(80), ["a"]).is_ok());
        assert!(match_texts(&build_nested_pattern(4000), ["a"]).is_err());
        assert!(match_texts(&format!("a{}", "*(?i)".repeat(3000)), ["a"]).is_err());
        assert!(match_texts(&"a{1000}".repeat(2000), ["a"]).is_err());
        assert!(match_texts(&"a".repeat(20_000), ["a"]).is_err());
    }
}
