//! The string formats that the latest API server validates. It ignores other values of `format`.

mod hex;
mod identifiers;
mod network;
pub mod number;
pub mod time;
pub mod uri;

use super::names::{self, StringFormat};
use super::schema_type::SchemaType;
use crate::go::regex::is_found;
use hex::is_hex;
use identifiers::{is_credit_card, is_isbn10, is_isbn13, is_standard_uuid, parse_uuid_version_and_variant};

#[derive(Clone, Copy)]
pub struct NamedFormat {
    /// The format name without dashes, which the API server ignores.
    pub name: &'static str,
    pub format: StringFormat,
    /// The first Kubernetes minor version that enforces the format, or `None` if all versions enforce it.
    pub enforced_since: Option<u32>,
}

const fn define_format(
    name: &'static str,
    description: &'static str,
    is_valid: fn(&str) -> bool,
) -> NamedFormat {
    NamedFormat { name, format: StringFormat { description, is_valid }, enforced_since: None }
}

const FORMATS: &[NamedFormat] = &[
    define_format("bsonobjectid", "24 hexadecimal digits", |text| text.len() == 24 && is_hex(text)),
    define_format("byte", "base64, with padding", |text| {
        !text.is_empty() && is_found!("^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$", text)
    }),
    define_format("cidr", "a CIDR, such as 192.0.2.0/24", network::is_cidr),
    define_format("creditcard", "a credit card number", is_credit_card),
    define_format("date", "a date, such as 2030-01-31", time::is_date),
    define_format("datetime", "a time with its zone, such as 2030-01-31T12:00:00Z", time::is_date_time),
    define_format("duration", "a duration, such as 1h30m", |text| time::parse_duration_nanos(text).is_some()),
    define_format("email", "an email address", network::is_email),
    define_format("hexcolor", "a color, such as #FF8800", |text| {
        let digits = text.strip_prefix('#').unwrap_or(text);
        is_hex(digits) && [3, 6].contains(&digits.len())
    }),
    define_format("hostname", "a host name", network::is_hostname),
    define_format("ipv4", "an IPv4 address", |text| {
        text.contains('.') && network::parse_lenient_address(text).is_some()
    }),
    define_format("ipv6", "an IPv6 address", |text| text.parse::<std::net::Ipv6Addr>().is_ok()),
    define_format("isbn", "an ISBN", |text| is_isbn10(text) || is_isbn13(text)),
    define_format("isbn10", "an ISBN of 10 digits", is_isbn10),
    define_format("isbn13", "an ISBN of 13 digits", is_isbn13),
    // Kubernetes 1.34 added these two formats, and a server enforces the formats of its previous minor version.
    NamedFormat { name: "k8slongname", format: names::DNS_SUBDOMAIN, enforced_since: Some(35) },
    NamedFormat { name: "k8sshortname", format: names::DNS_LABEL, enforced_since: Some(35) },
    define_format("mac", "a MAC address", network::is_mac),
    define_format("password", "a string", |_| true),
    define_format("rgbcolor", "a color, such as rgb(255, 136, 0)", is_rgb_color),
    define_format("ssn", "a social security number, such as 123-45-6789", |text| {
        is_found!(r"^\d{3}[- ]\d{2}[- ]\d{4}$", text)
    }),
    define_format("uri", "an absolute URI, or a path that starts with a slash", uri::is_request_uri),
    define_format("uuid", "a UUID", |text| parse_uuid_version_and_variant(text).is_some()),
    define_format("uuid3", "a UUID of version 3", |text| {
        parse_uuid_version_and_variant(text).is_some_and(|(version, _)| version == b'3')
    }),
    define_format("uuid4", "a UUID of version 4", |text| is_standard_uuid(text, b'4')),
    define_format("uuid5", "a UUID of version 5", |text| is_standard_uuid(text, b'5')),
];

impl NamedFormat {
    pub(super) fn from_name(name: &str, schema_type: SchemaType) -> Option<Self> {
        if name.is_empty()
            || ![SchemaType::String, SchemaType::IntOrString, SchemaType::Any].contains(&schema_type)
        {
            return None;
        }
        let name = name.replace('-', "");
        FORMATS.iter().copied().find(|format| format.name == name)
    }
}

fn is_rgb_color(text: &str) -> bool {
    let is_channel = |text: &str| {
        text.trim_ascii().parse::<u8>().is_ok_and(|number| number.to_string() == text.trim_ascii())
    };
    let channels = text.strip_circumfix("rgb(", ')');
    channels.is_some_and(|channels| channels.split(',').count() == 3 && channels.split(',').all(is_channel))
}
