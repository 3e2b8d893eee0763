//! Syntax checks for hostnames, object names, tags and IP addresses.

use std::net::{Ipv4Addr, Ipv6Addr};

/// The prefix of the rule ids, and the key of this rule set in the configuration.
pub const RULE_SET_NAME: &str = "tailscale";

fn is_alphanumeric_or_dash(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

pub fn is_dns_label(text: &str) -> bool {
    is_alphanumeric_or_dash(text) && !text.starts_with('-') && !text.ends_with('-')
}

pub fn is_hostname(text: &str) -> bool {
    text.len() <= 63 && is_dns_label(text)
}

pub fn is_object_name(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(is_dns_label)
        && !text.bytes().any(|byte| byte.is_ascii_uppercase())
}

pub fn is_tag(text: &str) -> bool {
    text.strip_prefix("tag:").is_some_and(|name| {
        is_alphanumeric_or_dash(name) && name.starts_with(|c: char| c.is_ascii_alphabetic())
    })
}

pub fn is_magic_dns_name(text: &str) -> bool {
    let labels =
        text.strip_suffix('.').unwrap_or(text).strip_suffix(".ts.net").and_then(|rest| rest.split_once('.'));
    labels.is_some_and(|(machine, tailnet)| {
        is_alphanumeric_or_dash(machine) && is_alphanumeric_or_dash(tailnet)
    })
}

/// Returns whether Go's `netip.ParseAddr` accepts `text`. An IPv6 address may have a zone.
pub fn is_ip(text: &str) -> bool {
    let without_zone =
        text.split_once('%').filter(|(_, zone)| !zone.is_empty()).map_or(text, |(address, _)| address);
    text.parse::<Ipv4Addr>().is_ok() || without_zone.parse::<Ipv6Addr>().is_ok()
}
