//! URI parsing with the rules of Go's `net/url`. Other parsers reject many of these URIs and normalize the rest.

use std::net::Ipv6Addr;

use super::hex::is_hex;
use super::network::strip_brackets;
use crate::go::regex::is_found;

/// The components of a URI, without normalization. An absent component is empty.
pub struct Uri<'a> {
    pub scheme: &'a str,
    user: &'a str,
    /// The host, including the port.
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> Uri<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let is_scheme = |name: &str| is_found!("^[a-zA-Z][-+.a-zA-Z0-9]*$", name);
        let (scheme, remainder) =
            text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (authority, path) = match remainder.strip_prefix("//").filter(|_| !scheme.is_empty()) {
            Some(remainder) => remainder.split_at(remainder.find('/').unwrap_or(remainder.len())),
            None => ("", remainder),
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        Self { scheme, user, host, path, query }
    }

    /// Returns the host name and the port. An IPv6 address includes its brackets.
    pub fn split_host_and_port(&self) -> (&'a str, &'a str) {
        self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((self.host, ""))
    }

    fn has_valid_authority(&self) -> bool {
        let is_allowed = |character: char, extra_characters: &str| {
            character.is_ascii_alphanumeric()
                || "-._~!$&'()*+,;=:%".contains(character)
                || extra_characters.contains(character)
        };
        let (name, port) = self.split_host_and_port();
        let is_valid_host = match strip_brackets(name) {
            Some(address) => {
                address.split("%25").next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
            }
            None => name.chars().all(|character| !character.is_ascii() || is_allowed(character, "<>\"")),
        };
        self.user.chars().all(|character| is_allowed(character, "@"))
            && is_valid_host
            && port.bytes().all(|byte| byte.is_ascii_digit())
    }
}

/// Returns `true` if `text` is a valid HTTP request target: an absolute URI or an absolute path.
pub fn is_request_uri(text: &str) -> bool {
    let uri = Uri::parse(text);
    let has_valid_escapes =
        |part: &str| part.split('%').skip(1).all(|remainder| remainder.get(..2).is_some_and(is_hex));
    let has_valid_path = if uri.path.starts_with('/') {
        has_valid_escapes(uri.path)
    } else {
        !uri.scheme.is_empty() || text == "*"
    };
    has_valid_path
        && uri.has_valid_authority()
        && [uri.user, uri.host].into_iter().all(has_valid_escapes)
        && !text.contains(|character: char| character.is_ascii_control())
}
