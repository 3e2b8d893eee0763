//! Date and duration formats, with the parsing rules of the API server.

use std::sync::LazyLock;

use regex::Regex;

use crate::go::regex::is_found;

const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// Each entry is `(abbreviations, prefix of the full name, nanoseconds)`.
const DURATION_UNITS: &[(&[&str], &str, i64)] = &[
    (&["ns"], "nano", 1),
    (&["us", "µs", "μs"], "micro", 1000),
    (&["ms"], "milli", 1_000_000),
    (&["s"], "sec", NANOS_PER_SECOND),
    (&["m"], "min", 60 * NANOS_PER_SECOND),
    (&["h", "hr"], "hour", 3600 * NANOS_PER_SECOND),
    (&["d"], "day", 24 * 3600 * NANOS_PER_SECOND),
    (&["w", "wk"], "week", 7 * 24 * 3600 * NANOS_PER_SECOND),
];

pub fn is_date(text: &str) -> bool {
    is_found!(r"^\d{4}-\d\d-\d\d$", text) && text.parse::<jiff::civil::Date>().is_ok()
}

pub fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['T', 't']);
    parts.next().is_some_and(is_date)
        && parts.next().is_some_and(|time| {
            is_found!(r"^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?([Zz]|[-+]\d\d:\d\d)$", time)
        })
}

/// Parses a Go duration, such as `1.5h`. Otherwise, sums the terms such as `3 days` that occur anywhere in `text`.
pub fn parse_duration_nanos(text: &str) -> Option<i64> {
    parse_go_duration_nanos(text).or_else(|| {
        static TERM_REGEX: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"([0-9]+)[\t\n\f\r ]*([A-Za-zµ]+)").ok());
        let terms = TERM_REGEX.as_ref()?.captures_iter(text).filter_map(|term| {
            let (_, [count, name]) = term.extract();
            Some(count.parse::<i64>().ok()?.wrapping_mul(get_unit_nanos(&name.to_lowercase())?))
        });
        terms.reduce(i64::wrapping_add)
    })
}

/// Parses a duration in the syntax of Go's `time.ParseDuration`.
pub fn parse_go_duration_nanos(text: &str) -> Option<i64> {
    if !is_found!(r"^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$", text) {
        return None;
    }
    let is_number = |character: char| character.is_ascii_digit() || character == '.';
    let unsigned = text.trim_start_matches(['-', '+']);
    let counts = unsigned.split(|character| !is_number(character)).filter(|count| !count.is_empty());
    let names = unsigned.split(is_number).filter(|name| !name.is_empty());
    let total = counts.zip(names).try_fold(0_i64, |total, (count, name)| {
        let (unit, (integer_part, fraction)) =
            (get_unit_nanos(name)?, count.split_at(count.find('.').unwrap_or(count.len())));
        let integer_part = if integer_part.is_empty() { 0 } else { integer_part.parse::<i64>().ok()? };
        let fraction = fraction.parse::<f64>().unwrap_or_default() * unit as f64;
        total.checked_add(integer_part.checked_mul(unit)?)?.checked_add(fraction as i64)
    })?;
    Some(if text.starts_with('-') { -total } else { total })
}

fn get_unit_nanos(name: &str) -> Option<i64> {
    DURATION_UNITS
        .iter()
        .find(|(abbreviations, name_prefix, _)| {
            abbreviations.contains(&name) || name.starts_with(name_prefix)
        })
        .map(|unit| unit.2)
}
