//! Rewrites the syntax that the `cel` parser handles incorrectly: `!!a` and `--a`, which it parses as a single
//! operator, and quotes inside a string if the string is triple-quoted or the quote has a redundant escape.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static TOKEN_REGEX: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let tokens = [
        r#"(?-u:\b)[rR](?<raw>""".*?"""|'''.*?'''|"[^"]*"|'[^']*')"#,
        r#"(?<escaped>"""(?:\\.|.)*?"""|'''(?:\\.|.)*?'''|"(?:\\.|[^"])*"|'(?:\\.|[^'])*')"#,
        r"//[^\n]*|![ \t\r\n]*!|-[ \t\r\n]*-",
    ];
    Regex::new(&format!("(?s){}", tokens.join("|"))).ok()
});

pub fn preprocess_source(source: &str) -> Cow<'_, str> {
    let without_whitespace: String = source.split_ascii_whitespace().collect();
    let needs_rewrite = ["!!", "--", "'''", r#"""""#, r"\'", r#"\""#]
        .iter()
        .any(|marker| without_whitespace.contains(marker));
    let Some(token_regex) = needs_rewrite.then(|| TOKEN_REGEX.as_ref()).flatten() else {
        return source.into();
    };
    token_regex.replace_all(source, |token: &Captures| match (token.name("raw"), token.name("escaped")) {
        (Some(raw), _) => quote_literal(&strip_quotes(raw.as_str()).replace('\\', r"\\")),
        (_, Some(escaped)) => quote_literal(strip_quotes(escaped.as_str())),
        // `a - -b` equals `a + b`. Without a left operand the result is a parse error, which is safer than a wrong
        // value.
        _ if token[0].starts_with('-') => "+".to_owned(),
        _ => " ".to_owned(),
    })
}

fn strip_quotes(literal: &str) -> &str {
    let quote_count =
        if literal.len() >= 6 && ["'''", r#"""""#].iter().any(|delimiter| literal.starts_with(delimiter)) {
            3
        } else {
            1
        };
    &literal[quote_count..literal.len() - quote_count]
}

/// Returns `text` as a double-quoted literal, with each quote and line break as a hexadecimal escape.
fn quote_literal(text: &str) -> String {
    let (mut literal, mut is_escaped) = (String::from('"'), false);
    for character in text.chars() {
        match character {
            '"' | '\'' | '\n' | '\r' => {
                literal += &format!("{}x{:02x}", if is_escaped { "" } else { "\\" }, u32::from(character))
            }
            _ => literal.push(character),
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    literal + "\""
}
