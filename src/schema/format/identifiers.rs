//! UUIDs, ISBNs and credit card numbers.

use super::hex::is_hex;
use crate::go::regex::is_found;

/// Returns the version digit and the variant digit of a UUID. Each dash in `text` is optional.
pub fn parse_uuid_version_and_variant(text: &str) -> Option<(u8, u8)> {
    let (mut remaining, mut leading_digits) = (text, [0; 5]);
    for (index, length) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        let unprefixed = remaining.strip_prefix('-').filter(|_| index > 0).unwrap_or(remaining);
        let group;
        (group, remaining) = unprefixed.split_at_checked(length).filter(|(group, _)| is_hex(group))?;
        leading_digits[index] = group.as_bytes()[0];
    }
    remaining.is_empty().then_some((leading_digits[2], leading_digits[3]))
}

pub fn is_standard_uuid(text: &str, version: u8) -> bool {
    parse_uuid_version_and_variant(text)
        .is_some_and(|digits| digits.0 == version && b"89abAB".contains(&digits.1))
}

/// Returns the digits of an ISBN, with `X` as 10.
fn parse_isbn_digits(text: &str) -> Option<Vec<u32>> {
    let characters = text.chars().filter(|&c| c != '-' && !c.is_ascii_whitespace());
    characters.map(|c| if c == 'X' { Some(10) } else { c.to_digit(10) }).collect()
}

pub fn is_isbn10(text: &str) -> bool {
    let digits = parse_isbn_digits(text).filter(|digits| digits.len() == 10 && !digits[..9].contains(&10));
    digits.is_some_and(|digits| {
        digits.iter().zip(1..).map(|(digit, weight)| digit * weight).sum::<u32>() % 11 == 0
    })
}

pub fn is_isbn13(text: &str) -> bool {
    let digits = parse_isbn_digits(text).filter(|digits| digits.len() == 13 && !digits.contains(&10));
    digits.is_some_and(|digits| {
        digits.iter().zip([1, 3].iter().cycle()).map(|(digit, weight)| digit * weight).sum::<u32>() % 10 == 0
    })
}

pub fn is_credit_card(text: &str) -> bool {
    let number: String = text.chars().filter(char::is_ascii_digit).collect();
    let compute_luhn_term = |(index, byte): (usize, u8)| {
        let product = u32::from(byte - b'0') << (index % 2);
        product / 10 + product % 10
    };
    is_found!(
        r"^(4\d{12}(\d{3})?|5[1-5]\d{14}|6(011|5\d\d)\d{12}|3[47]\d{13}|3(0[0-5]|[68]\d)\d{11}|(2131|1800|35\d{3})\d{11})$",
        &number
    ) && number.bytes().rev().enumerate().map(compute_luhn_term).sum::<u32>() % 10 == 0
}
