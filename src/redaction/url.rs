//! Redacts the credentials in URLs.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::quoted::REDACTED;

/// Matches a URL in a message, without the punctuation that follows it.
static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[a-zA-Z]+://\S*[^\s"'.,:;)]"#).expect("the pattern is valid"));

/// Redacts the user information of `url`, which may be a token, and its query parameters other than a Git revision.
pub fn redact_url(url: &str) -> String {
    let (scheme, remainder) = url.split_at(url.find("://").map_or(0, |index| index + "://".len()));
    let authority = remainder.split(['/', '?']).next().unwrap_or_default();
    // An unescaped `/` or `?` in a password ends the authority early, which leaves an invalid port.
    let has_invalid_port = !scheme.is_empty()
        && !authority.contains(['@', '['])
        && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let user_length = if has_invalid_port { remainder.rfind('@') } else { authority.rfind('@') };
    let (user, remainder) = match user_length.map(|length| remainder.split_at(length)) {
        Some((user, remainder)) if !matches!(user, "" | "git") => (REDACTED, remainder),
        _ => ("", remainder),
    };
    let Some((location, query)) = remainder.split_once('?') else {
        return format!("{scheme}{user}{remainder}");
    };
    let mut parameters = query.split('&').map(|parameter| match parameter.split_once('=') {
        Some(("ref" | "version", _)) => parameter,
        _ => REDACTED,
    });
    format!("{scheme}{user}{location}?{}", parameters.by_ref().dedup().join("&"))
}

/// Applies [`redact_url`] to each URL in `text`.
pub fn redact_urls(text: &str) -> String {
    URL.replace_all(text, |captures: &Captures| redact_url(&captures[0])).into_owned()
}
