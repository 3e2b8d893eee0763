//! The interface through which rules read objects other than the validated one.

use std::collections::BTreeSet;
use std::fmt::Display;

use bumpalo::Bump;

use super::Gvk;
use crate::engine::{Decoder, Escaped, Json};

/// Identifies an object. An empty version matches any version, and `namespace` is empty for a cluster-scoped kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectKey<'a> {
    pub gvk: Gvk<'a>,
    pub namespace: &'a str,
    pub name: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup<T> {
    Found(T),
    NotFound,
    /// Lookups are off, or this one failed. Only the deletion guard denies a request for that.
    Unknown,
}

impl<T> Lookup<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Found(value) => Lookup::Found(convert(value)),
            Self::NotFound => Lookup::NotFound,
            Self::Unknown => Lookup::Unknown,
        }
    }

    pub fn into_option(self) -> Option<T> {
        if let Self::Found(value) = self { Some(value) } else { None }
    }
}

/// The objects that a list must return. It may return others too, so the caller checks each object.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Selector {
    All,
    /// The objects that match `label_selector` and are not terminating. The list may end after `limit` of them.
    Labels {
        label_selector: String,
        limit: usize,
    },
    /// The Clusters whose topology refers to this ClusterClass.
    Class {
        namespace: String,
        name: String,
        stops_at_first_match: bool,
    },
    /// The objects with these namespaces and names.
    Names(BTreeSet<(String, String)>),
    /// The objects that have the string `name` at one of the dotted `paths`, which differ by API version.
    Reference {
        paths: &'static [&'static str],
        name: String,
    },
}

/// A source of objects. No method blocks on I/O in the server.
pub trait ObjectReader {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>>;

    /// Lists the objects of a kind in `namespace`, or in all namespaces if that is empty. They are returned as JSON
    /// text, which takes a fraction of the memory of decoded objects.
    fn list_objects<'a>(
        &'a self,
        _gvk: Gvk<'_>,
        _namespace: &str,
        _selector: Selector,
        _arena: &'a Bump,
    ) -> Lookup<&'a [&'a str]> {
        Lookup::Unknown
    }

    /// Returns the reader of the objects as they were before the change, or `None` if only the validated object changes.
    fn get_old_reader(&self) -> Option<&dyn ObjectReader> {
        None
    }

    /// Returns the error of the failed lookup of `key`, or of a failed list of its kind. It is `None` if lookups are off.
    fn get_error(&self, _key: ObjectKey<'_>) -> Option<&str> {
        None
    }

    /// Returns the error of the SubjectAccessReview of [`Self::check_exempt_permission`], if that failed.
    fn get_exemption_error(&self) -> Option<&str> {
        None
    }

    /// Returns `Found` if the requester has the RBAC verb `exempt` on the reviewed object.
    fn check_exempt_permission(&self) -> Lookup<()> {
        Lookup::Unknown
    }
}

/// Decodes an item of [`ObjectReader::list_objects`].
pub fn decode_item<'a>(text: &'a str, arena: &'a Bump) -> Json<'a> {
    Decoder::new(text, arena).decode_value().unwrap_or_default()
}

/// Formats "`subject` could not be looked up", with the `error` if there is one.
pub fn format_lookup_failure(subject: impl Display, error: Option<&str>) -> String {
    let cause = error.map_or_default(|error| format!(" ({})", Escaped(error)));
    format!("{subject} could not be looked up{cause}")
}

/// A reader for which every lookup is `Unknown`.
pub struct NoopReader;

impl ObjectReader for NoopReader {
    fn get_object<'a>(&'a self, _: ObjectKey<'_>, _: &'a Bump) -> Lookup<Json<'a>> {
        Lookup::Unknown
    }
}
