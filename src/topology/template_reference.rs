//! The template references of a ClusterClass, and the results of looking them up.

use std::fmt;

use serde_json::Value;

use crate::engine::{Escaped, Json};
use crate::rules::Gvk;

/// A reference to a template in the ClusterClass's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TemplateReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl TemplateReference {
    pub fn to_gvk(&self) -> Gvk<'_> {
        let (group, version) = self.api_version.rsplit_once('/').unwrap_or(("", &self.api_version));
        Gvk { group, version, kind: &self.kind }
    }
}

impl fmt::Display for TemplateReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Escaped(&self.kind), Escaped(&self.name))
    }
}

/// The result of looking up a template.
pub enum TemplateLookup<'a> {
    /// The template with the API server's defaults applied.
    Defaulted(Json<'a>),
    /// The template as written in a manifest. The API server may add defaults.
    Undefaulted(Json<'a>),
    Missing,
    /// The lookup failed, with the error message if there is one.
    LookupFailed(Option<&'a str>),
    /// The template was not looked up. Patch values are still computed, because computing them can fail.
    Skipped,
}

/// One template reference of a ClusterClass, with its lookup result.
pub struct TemplateBinding {
    pub reference: TemplateReference,
    pub template: Option<Value>,
    pub has_defaults: bool,
    pub is_missing: bool,
    /// Whether the template is declared inline, with only `apiVersion` and `kind`. If so, `reference.name` is
    /// empty.
    pub is_inline: bool,
    /// The message that reports the failed lookup of the template.
    pub lookup_failure: Option<String>,
    /// Whether this is an infrastructure template, as opposed to a control plane or bootstrap template.
    pub is_infrastructure: bool,
    /// Whether rendering skips this template.
    pub is_skipped: bool,
}
