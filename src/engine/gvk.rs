//! The type identifier of a Kubernetes object.

use std::fmt;

use super::Json;

/// API group, version and kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gvk<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
}

impl<'a> Gvk<'a> {
    /// Reads the `apiVersion` and `kind` of `object`.
    pub fn from_object(object: Json<'a>) -> Self {
        let api_version = object.get("apiVersion").as_str_or_empty();
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        Self { group, version, kind: object.get("kind").as_str_or_empty() }
    }

    pub fn to_api_version(self) -> String {
        if self.group.is_empty() { self.version.into() } else { format!("{}/{}", self.group, self.version) }
    }
}

impl fmt::Display for Gvk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.to_api_version(), self.kind)
    }
}
