//! The declaration of a kind that rules read in addition to the validated object.

use super::{Gvk, ObjectKey};

/// A kind that a rule set reads. The readers of `serve`, `check` and `audit`, and the chart's RBAC, derive from it.
pub struct ResourceDependency {
    pub group: &'static str,
    /// Ordered from newest to oldest.
    pub versions: &'static [&'static str],
    pub name: &'static str,
    pub resource: &'static str,
    /// The dotted paths of the fields that the rules read, in addition to the kind, namespace and name.
    pub projected_fields: &'static [&'static str],
    pub access: AccessMode,
}

/// How the server reads a kind from the API server, which determines the RBAC verbs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessMode {
    /// Gets the objects with these names, or any object if the list is empty.
    Get(&'static [&'static str]),
    List,
    GetAndList,
    /// Only `check` and `audit` read the kind, so the server has no permission for it.
    Offline,
    /// Keeps all objects of a cluster-scoped kind in memory. The server needs a separate flag for the kind.
    Watch,
}

impl ResourceDependency {
    /// Returns the key of the object `namespace`/`name` in any version.
    pub fn build_key<'a>(&self, namespace: &'a str, name: &'a str) -> ObjectKey<'a> {
        ObjectKey { gvk: Gvk { group: self.group, version: "", kind: self.name }, namespace, name }
    }

    pub fn matches_group_kind(&self, gvk: Gvk<'_>) -> bool {
        (self.group, self.name) == (gvk.group, gvk.kind)
    }

    pub fn matches_gvk(&self, gvk: Gvk<'_>) -> bool {
        self.matches_group_kind(gvk) && self.versions.contains(&gvk.version)
    }
}
