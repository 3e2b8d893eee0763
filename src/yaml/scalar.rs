//! Resolves unquoted scalars as kubectl does: by YAML 1.1, with Go's number syntax.

use granit_parser::{ScalarStyle, Tag};

use crate::engine::Json;

/// Returns whether the content of a scalar decides its type. Otherwise it is a string.
pub fn has_implicit_type(style: &ScalarStyle, tag: Option<&Tag>) -> bool {
    match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => matches!(style, ScalarStyle::Plain { .. }),
    }
}

pub fn resolve_scalar(text: &str) -> Json<'_> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Json::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Json::Bool(false)
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            parse_integer(&digits).or_else(|| parse_float(&digits)).unwrap_or(Json::Str(text))
        }
        _ => Json::Str(text),
    }
}

fn parse_integer(text: &str) -> Option<Json<'static>> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let number = if text.starts_with('-') { -magnitude } else { magnitude };
    Some(i64::try_from(number).map_or(Json::Float(number as f64), Json::Int))
}

fn parse_float(text: &str) -> Option<Json<'static>> {
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Json::from_f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_scalars_like_kubectl() {
        for (text, number) in [
            ("0100", 64),
            ("0o17", 15),
            ("0x1F", 31),
            ("-0b11", -3),
            ("1_000", 1000),
            ("089", 89),
            ("1e3", 1000),
            ("+2.", 2),
        ] {
            assert_eq!(resolve_scalar(text), Json::Int(number), "{text}");
        }
        assert_eq!(
            [resolve_scalar("no"), resolve_scalar("Y"), resolve_scalar("~"), resolve_scalar(".5")],
            [Json::Bool(false), Json::Bool(true), Json::Null, Json::Float(0.5)]
        );
        for text in ["nO", "10.6.0.0", "1:30", "2027-01-02", "-inf", "0x", "1e999", "-", "_1", "+-1"] {
            assert_eq!(resolve_scalar(text), Json::Str(text));
        }
    }
}
