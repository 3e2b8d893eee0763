//! The fields of a projection, and how each is compared.

use std::hash::{BuildHasher, Hash, Hasher};

use super::semantic;
use crate::engine::{Json, get_hasher};

/// A field whose change causes an update to be delivered. Field paths are dot-separated keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Watched {
    /// A field that is compared literally, except that key order is ignored and `null` equals absent.
    Exact(&'static str),
    /// A field that is compared like Kubernetes' Go types: quantities by value and timestamps by instant. An empty
    /// list equals an absent one, and so does an empty object where the Go type cannot distinguish the two.
    Semantic(&'static str),
    /// Like `Semantic`, but ignores the key in the second argument, which a separate entry can then watch.
    SemanticExcept(&'static str, &'static str),
    /// A string or number for which `""` and `0` equal absent.
    Scalar(&'static str),
    /// The value of the annotation with this key.
    Annotation(&'static str),
    /// The value of the label with this key.
    Label(&'static str),
    /// The readiness of a Pod, from its `Ready` condition with the latest `lastTransitionTime`.
    PodReady,
}

impl Watched {
    /// Iterates over the keys of the field's path.
    pub(super) fn iter_keys(self) -> impl Iterator<Item = &'static str> {
        let (field, key) = self.get_path_and_key();
        field.split('.').chain(key)
    }

    /// Returns the dot-separated path, and the annotation or label key if there is one. That key may contain dots.
    fn get_path_and_key(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Exact(field)
            | Self::Semantic(field)
            | Self::SemanticExcept(field, _)
            | Self::Scalar(field) => (field, None),
            Self::Annotation(key) => ("metadata.annotations", Some(key)),
            Self::Label(key) => ("metadata.labels", Some(key)),
            Self::PodReady => ("status.conditions", None),
        }
    }

    fn get_value(self, object: Json<'_>) -> Json<'_> {
        let (field, key) = self.get_path_and_key();
        key.into_iter().fold(object.get_path(field), Json::get)
    }

    fn compute_fingerprint(self, object: Json<'_>) -> Option<u64> {
        let value = self.get_value(object);
        match self {
            Self::Exact(_) | Self::Annotation(_) | Self::Label(_) => Some(get_hasher().hash_one(value)),
            Self::Scalar(_) if matches!(value, Json::Str("") | Json::Int(0)) => None,
            Self::Semantic(keys) | Self::Scalar(keys) => semantic::compute_fingerprint(keys, value, None),
            Self::SemanticExcept(keys, excluded_key) => {
                semantic::compute_fingerprint(keys, value, Some(excluded_key))
            }
            Self::PodReady => Some(semantic::is_pod_ready(value).into()),
        }
    }

    fn has_changed(self, old: Json<'_>, new: Json<'_>) -> bool {
        self.get_value(old) != self.get_value(new)
            && (matches!(self, Self::Exact(_))
                || self.compute_fingerprint(old) != self.compute_fingerprint(new))
    }
}

/// An object whose equality and hash depend only on the fields in `projection`.
#[derive(Clone, Copy)]
pub(super) struct ProjectedObject<'a> {
    pub projection: &'static [Watched],
    pub object: Json<'a>,
}

impl PartialEq for ProjectedObject<'_> {
    fn eq(&self, other: &Self) -> bool {
        !self.projection.iter().any(|watched| watched.has_changed(self.object, other.object))
    }
}

impl Hash for ProjectedObject<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.projection.iter().for_each(|watched| watched.compute_fingerprint(self.object).hash(state));
    }
}
