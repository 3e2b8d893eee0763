//! Redacts the source excerpts in a report.

use std::sync::LazyLock;

use regex::Regex;

use super::fields::{assigns_secret, may_contain_secret};
use super::quoted::REDACTED;

/// Matches indentation, the dashes of list items and at most one key.
static BLOCK_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*(?:-\s+)*(?:["']?[\w./-]+["']?:\s+)?$"#).expect("the pattern is valid")
});
/// Matches the remainder of a key, including the colon.
static KEY_SUFFIX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\w*:").expect("the pattern is valid"));
/// Matches the keys whose values are secret only in some objects.
static AMBIGUOUS_ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\b(?:data|default|enum|example|literals|value)["']? *:"#).expect("the pattern is valid")
});

/// A source line, split around the text that a finding is reported at.
#[derive(Clone, Copy)]
pub struct Excerpt<'a> {
    pub prefix: &'a str,
    pub highlight: &'a str,
    pub suffix: &'a str,
}

/// The excerpt policy for one file. It applies to the whole file, so that no YAML style, anchor or line break can
/// expose a secret.
#[derive(Clone, Copy)]
pub struct ExcerptPolicy {
    /// Whether an excerpt is limited to the key and value of the finding.
    is_restricted: bool,
}

impl ExcerptPolicy {
    /// Restricts excerpts if `text` may contain a secret or has no `apiVersion`. The latter covers Helm values
    /// files, whose values may be rendered into a Secret.
    pub fn for_file(text: &str) -> Self {
        Self { is_restricted: may_contain_secret(text) || !text.contains("apiVersion") }
    }

    /// Returns the printable part of `excerpt`. `is_secret` is whether the highlighted value is secret.
    pub fn apply(self, excerpt: Excerpt<'_>, is_secret: bool) -> Excerpt<'_> {
        if !self.is_restricted && !is_secret {
            return excerpt;
        }
        let Excerpt { prefix, highlight, suffix } = excerpt;
        // The highlight may be a whole line of a template, or an inline patch.
        let is_secret = is_secret || assigns_secret(highlight) || AMBIGUOUS_ASSIGNMENT.is_match(highlight);
        Excerpt {
            prefix: if BLOCK_PREFIX.is_match(prefix) { prefix } else { "" },
            highlight: if is_secret { REDACTED } else { highlight },
            suffix: KEY_SUFFIX.find(suffix).filter(|_| !is_secret).map_or("", |key| key.as_str()),
        }
    }
}
