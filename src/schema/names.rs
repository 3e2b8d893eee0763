//! The formats of Kubernetes names.

/// A string format: its description for messages, and its predicate.
#[derive(Clone, Copy)]
pub struct StringFormat {
    pub description: &'static str,
    pub is_valid: fn(&str) -> bool,
}

pub const DNS_LABEL: StringFormat = StringFormat {
    description: "up to 63 lower-case letters, digits and dashes, with no dash at either end",
    is_valid: |text| text.len() <= 63 && is_dns_label(text),
};
pub const DNS_LABEL_PREFIX: StringFormat = StringFormat {
    description: "the start of a name of lower-case letters, digits and dashes",
    is_valid: |text| is_name_prefix(text, DNS_LABEL),
};
pub const DNS1035_LABEL: StringFormat = StringFormat {
    description: "up to 63 lower-case letters, digits and dashes, with a letter first and no dash last",
    is_valid: |text| {
        text.starts_with(|character: char| character.is_ascii_alphabetic()) && (DNS_LABEL.is_valid)(text)
    },
};
pub const DNS1035_LABEL_PREFIX: StringFormat = StringFormat {
    description: "the start of a name of lower-case letters, digits and dashes, with a letter first",
    is_valid: |text| is_name_prefix(text, DNS1035_LABEL),
};
pub const DNS_SUBDOMAIN: StringFormat = StringFormat {
    description: "up to 253 lower-case letters, digits, dashes and dots, with a letter or digit at each end and beside each dot",
    is_valid: is_dns_subdomain,
};
pub const DNS_SUBDOMAIN_PREFIX: StringFormat = StringFormat {
    description: "the start of a name of lower-case letters, digits, dashes and dots",
    is_valid: |text| is_name_prefix(text, DNS_SUBDOMAIN),
};
pub const LABEL_VALUE: StringFormat = StringFormat {
    description: "up to 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end",
    is_valid: |text| text.is_empty() || is_name_segment(text),
};
pub const QUALIFIED_NAME: StringFormat = StringFormat {
    description: "up to 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end, and may start with a domain and a slash",
    is_valid: is_qualified_name,
};
pub const ANNOTATION_KEY: StringFormat =
    StringFormat { is_valid: |text| is_qualified_name(&text.to_lowercase()), ..QUALIFIED_NAME };
pub const PATH_SEGMENT: StringFormat = StringFormat {
    description: r#"a name without "/" and "%", other than "." and "..""#,
    is_valid: |text| !matches!(text, "." | "..") && !text.contains(['/', '%']),
};
pub const API_VERSION: StringFormat = StringFormat {
    description: "a version, or a group, a slash and a version",
    is_valid: |text| !text.is_empty() && text.matches('/').count() < 2,
};
pub const KIND_NAME: StringFormat = StringFormat {
    description: "up to 63 letters, digits and dashes, and start with a letter",
    is_valid: |text| (DNS1035_LABEL.is_valid)(&text.to_lowercase()),
};

/// Returns `true` if every byte of `text` satisfies `is_allowed`, and `text` starts and ends with a letter or digit.
fn matches_charset(text: &str, is_allowed: fn(u8) -> bool) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric) && text.ends_with(is_alphanumeric) && text.bytes().all(is_allowed)
}

/// Validates a `generateName` prefix. It may end with a dash, in which case Kubernetes also ignores the preceding
/// character.
fn is_name_prefix(text: &str, format: StringFormat) -> bool {
    match text.strip_suffix('-').and_then(|prefix| prefix.get(..prefix.len().checked_sub(1)?)) {
        Some(stem) => (format.is_valid)(&format!("{stem}a")),
        None => (format.is_valid)(text),
    }
}

fn is_dns_label(text: &str) -> bool {
    matches_charset(text, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

fn is_name_segment(text: &str) -> bool {
    text.len() <= 63 && matches_charset(text, |byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn is_qualified_name(text: &str) -> bool {
    text.split_once('/')
        .map_or(is_name_segment(text), |(domain, name)| is_dns_subdomain(domain) && is_name_segment(name))
}
