//! Identifies a chart in a Helm repository or an OCI registry.

use std::fmt;

use crate::redaction::redact_url;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChartReference {
    /// An `https://` or `oci://` URL without the chart's name, or a Helm alias such as `@stable`.
    pub repository_url: Option<String>,
    pub name: String,
    /// An exact version, a range, a digest (`sha256:...`), or empty for the highest version.
    pub version: String,
}

impl ChartReference {
    /// `url` may be empty. Without a scheme it is that of an OCI registry, as in Argo CD.
    pub fn new(url: &str, name: &str, version: &str) -> Self {
        let scheme = if url.contains("://") || url.starts_with('@') || url.starts_with("alias:") {
            ""
        } else {
            "oci://"
        };
        let repository_url = (!url.is_empty()).then(|| format!("{scheme}{url}"));
        Self { repository_url, name: name.into(), version: version.into() }
    }
}

impl fmt::Display for ChartReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "chart {}", self.name)?;
        if !self.version.is_empty() {
            write!(f, " {}", self.version)?;
        }
        self.repository_url.iter().try_for_each(|url| write!(f, " of {}", redact_url(url)))
    }
}
