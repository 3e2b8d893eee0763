//! Network address formats, with the parsing rules of Go's standard library.

use std::net::IpAddr;

use super::hex::is_hex;
use crate::go::regex::is_found;

/// Parses an IP address, allowing leading zeros as Kubernetes does.
pub fn parse_lenient_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| {
        let numbers = text.split_inclusive(['.', ':']).map(|mut number| {
            while let [b'0', next, ..] = number.as_bytes()
                && next.is_ascii_hexdigit()
            {
                number = &number[1..];
            }
            number
        });
        numbers.collect::<String>().parse().ok()
    })
}

pub fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/') else { return false };
    let Some(address) = parse_lenient_address(address) else { return false };
    !length.starts_with('+')
        && length.parse::<u8>().is_ok_and(|length| length <= if address.is_ipv4() { 32 } else { 128 })
}

pub fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        let mut groups = text.split(separator);
        [12, 16, 40].contains(&(groups.clone().count() * width))
            && groups.all(|group| group.len() == width && is_hex(group))
    })
}

/// Validates a host name as the API server does: Unicode letters and symbols are allowed, and in a name without a dot
/// only the second character may be a dash.
pub fn is_hostname(text: &str) -> bool {
    text.len() <= 255
        && text.split('.').all(|label| label.len() <= 63)
        && is_found!(
            r"^([0-9\pS\pL]-?[0-9\pS\pL]*|([0-9\pS\pL]([-0-9\pS\pL]*[0-9\pS\pL])?\.)+\pL\pL+)$",
            text
        )
}

/// Returns `true` for an RFC 5322 mailbox, with or without a display name.
pub fn is_email(text: &str) -> bool {
    let text = text.trim_matches([' ', '\t']);
    let text = text
        .strip_suffix(')')
        .and_then(|rest| rest.split_once('('))
        .map_or(text, |(start, _)| start.trim_end());
    let address =
        text.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).map_or(text, |(_, address)| address);
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && !atom.contains(|character: char| {
                character.is_ascii_control() || r#" ()<>[]:;@\,""#.contains(character)
            })
    };
    let is_dot_atom = |text: &str| text.split('.').all(is_atom);
    let is_quoted = |text: &str| text.len() > 2 && text.starts_with('"') && text.ends_with('"');
    let is_domain_literal =
        |text: &str| strip_brackets(text).is_some_and(|address| address.parse::<IpAddr>().is_ok());
    address.rsplit_once('@').is_some_and(|(local, domain)| {
        (is_dot_atom(local) || is_quoted(local)) && (is_dot_atom(domain) || is_domain_literal(domain))
    })
}

pub(super) fn strip_brackets(text: &str) -> Option<&str> {
    text.strip_circumfix('[', ']')
}
