//! Parses Kubernetes resource quantities.

/// Returns the normalized significand and decimal exponent of `text`, so that equal quantities have equal results.
/// Returns `None` if `text` is not a quantity or overflows.
pub fn parse_quantity(text: &str) -> Option<(i128, i32)> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix_start = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(suffix_start);
    let (integer_part, fraction) = number.split_once('.').unwrap_or((number, ""));
    let find_suffix_index = |suffixes: &[&str]| {
        suffixes.iter().position(|candidate| *candidate == suffix).map(|index| index as i32)
    };
    let (power_of_two, power_of_ten) =
        if let Some(index) = find_suffix_index(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            (10 * (index + 1), 0)
        } else if let Some(index) = find_suffix_index(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            (0, 3 * (index - 3))
        } else {
            (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into())
        };
    let mut digits =
        [integer_part, fraction].concat().parse::<i128>().ok()?.checked_mul(1 << power_of_two)?;
    if digits == 0 {
        return Some((0, 0));
    }
    let mut exponent = power_of_ten - i32::try_from(fraction.len()).ok()?;
    while digits % 10 == 0 {
        digits /= 10;
        exponent += 1;
    }
    Some((if text.starts_with('-') { -digits } else { digits }, exponent))
}

#[cfg(test)]
mod tests {
    use super::parse_quantity;

    #[test]
    fn parses_equivalent_quantities_to_equal_values() {
        for (left, right) in
            [("1", "1000m"), ("0.5Gi", "512Mi"), ("1e3", "1k"), ("1E", "1e18"), ("-0", "0m"), ("+.5", "500m")]
        {
            assert!(parse_quantity(left).is_some(), "{left}");
            assert_eq!(parse_quantity(left), parse_quantity(right), "{left} and {right}");
        }
    }

    #[test]
    fn distinguishes_unequal_quantities_and_rejects_invalid_syntax() {
        assert_ne!(parse_quantity("1G"), parse_quantity("1Gi"));
        assert_ne!(parse_quantity("1"), parse_quantity("-1"));
        for text in ["", "m", "1K", "1.2.3", "1 ", "1e", "--1"] {
            assert_eq!(parse_quantity(text), None, "{text}");
        }
    }
}
