//! The lookup requests of one review, and their results.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use crate::rules::{Lookup, ObjectKey, Selector};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum LookupRequest {
    Objects(ObjectQuery),
    /// Contains the spec of a SubjectAccessReview.
    Permission(Value),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ObjectQuery {
    pub group: &'static str,
    pub kind: &'static str,
    /// If empty, the newest served version is used.
    pub version: String,
    pub namespace: String,
    pub selector: ObjectSelector,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ObjectSelector {
    ByName(String),
    /// Lists from the API server's watch cache, which is much cheaper than etcd but can be slightly stale.
    List(Selector),
}

/// The projected JSON of each object found, or the error message. For a permission, `Found` means allowed.
pub type Fetched = Result<Lookup<Arc<[String]>>, String>;

#[derive(Clone, Default)]
pub struct LookupResults {
    pub(super) results: HashMap<LookupRequest, Fetched>,
    /// Held for as long as `results` may contain lists of unbounded length.
    pub(super) bulk_permit: Option<Arc<OwnedSemaphorePermit>>,
}

impl LookupResults {
    /// Returns each lookup that failed, with its error.
    pub fn iter_errors(&self) -> impl Iterator<Item = (&LookupRequest, &str)> {
        self.results.iter().filter_map(|(request, result)| Some((request, result.as_ref().err()?.as_str())))
    }

    /// Returns the size of all objects, in bytes.
    pub fn count_bytes(&self) -> usize {
        let lists = self.results.values().flatten().filter_map(|lookup| lookup.clone().into_option());
        lists.map(|objects| objects.iter().map(String::len).sum::<usize>()).sum()
    }
}

impl ObjectQuery {
    /// Returns true if the object of `key` is in the scope of this query.
    pub(super) fn covers(&self, key: ObjectKey<'_>) -> bool {
        let is_in_scope = match &self.selector {
            ObjectSelector::ByName(name) => self.namespace == key.namespace && name == key.name,
            ObjectSelector::List(_) => {
                ["", key.namespace].contains(&&*self.namespace) || key.namespace.is_empty()
            }
        };
        is_in_scope && (self.group, self.kind) == (key.gvk.group, key.gvk.kind)
    }
}

impl fmt::Display for LookupRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objects(ObjectQuery {
                kind, namespace, selector: ObjectSelector::ByName(name), ..
            }) => {
                write!(f, "{kind} {namespace:.256}/{name:.256}")
            }
            Self::Objects(ObjectQuery { kind, namespace, .. }) if namespace.is_empty() => {
                write!(f, "each {kind}")
            }
            Self::Objects(ObjectQuery { kind, namespace, .. }) => {
                write!(f, "each {kind} in {namespace:.256}")
            }
            Self::Permission(_) => f.write_str("the permission for an exception"),
        }
    }
}
