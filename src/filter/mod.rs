//! Event filters that drop irrelevant objects and updates before they are processed.
//!
//! A [`Filter`] is plain data with three backends: [`Filter::delivers`] evaluates it in process, [`Filter::cel`]
//! converts it for a webhook's `matchConditions`, and [`Filter::watch`] applies it to the stream of a kube-runtime
//! watcher. A filter is only an optimization: it delivers every event that it cannot evaluate.
//!
//! ```
//! use clustergate::filter::{Filter, Watched};
//! use serde_json::json;
//!
//! const REPLICAS: Filter = Filter::new("replicas").projection(&[Watched::Scalar("spec.replicas")]);
//!
//! let old = json!({"spec": {"replicas": 2}, "status": {"readyReplicas": 1}});
//! let ready = json!({"spec": {"replicas": 2}, "status": {"readyReplicas": 2}});
//! let scaled = json!({"spec": {"replicas": 3}});
//! assert!(!REPLICAS.delivers(Some(&old), Some(&ready)));
//! assert!(REPLICAS.delivers(Some(&old), Some(&scaled)));
//! ```

mod cel;
mod presets;
mod quantity;
mod semantic;
mod watch;
mod watched;

use bumpalo::Bump;
use serde::Serialize;

pub use presets::*;
pub use watched::Watched;

use crate::engine::{Decoder, Json};
use watched::ProjectedObject;

/// Selects events by object kind, annotation keys and changed fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter {
    name: &'static str,
    kinds: &'static [(&'static str, &'static str)],
    gate: Gate,
    projection: &'static [Watched],
}

impl Filter {
    /// Creates a filter that delivers every event. Restrict it with [`Self::gate`] or [`Self::projection`].
    pub const fn new(name: &'static str) -> Self {
        Self { name, kinds: &[], gate: Gate::Any(&[]), projection: &[] }
    }

    /// Applies the filter only to `kinds`, which are pairs of API group and kind. Objects of other kinds are always
    /// delivered.
    pub const fn kinds(self, kinds: &'static [(&'static str, &'static str)]) -> Self {
        Self { kinds, ..self }
    }

    /// Delivers a create, update or delete only if the old or the new object has the key `annotation`.
    pub const fn gate(self, annotation: &'static str) -> Self {
        Self { gate: Gate::One(annotation), ..self }
    }

    /// Like [`Self::gate`], but any key in `annotations` is sufficient.
    pub const fn gate_any(self, annotations: &'static [&'static str]) -> Self {
        Self { gate: Gate::Any(annotations), ..self }
    }

    /// Delivers an update only if a field in `projection` has changed. Does not affect creates and deletes.
    pub const fn projection(self, projection: &'static [Watched]) -> Self {
        Self { projection, ..self }
    }

    /// Returns the name that was passed to [`Self::new`].
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Returns the annotation keys of the gate.
    pub(crate) fn gate_keys(&self) -> &[&'static str] {
        match &self.gate {
            Gate::One(key) => std::slice::from_ref(key),
            Gate::Any(keys) => keys,
        }
    }

    /// Returns whether the filter delivers an event. `old` is `None` for a create, and `new` is `None` for a delete.
    pub fn delivers<K: Serialize>(&self, old: Option<&K>, new: Option<&K>) -> bool {
        let arena = Bump::new();
        let decode = |object| self.decode_watched_fields(object, &arena);
        self.delivers_json(old.map(decode), new.map(decode))
    }

    pub(crate) fn delivers_json(&self, old: Option<Json<'_>>, new: Option<Json<'_>>) -> bool {
        ObjectSummary::should_deliver(
            old.map(|old| self.summarize_object(old)),
            new.map(|new| self.summarize_object(new)),
        )
    }

    fn summarize_object<'a>(&self, object: Json<'a>) -> ObjectSummary<ProjectedObject<'a>> {
        if !self.matches_kind(object) || is_malformed(object) {
            return ObjectSummary { passes_gate: true, projected: None };
        }
        let (keys, annotations) = (self.gate_keys(), object.get("metadata").get("annotations"));
        ObjectSummary {
            passes_gate: keys.is_empty() || keys.iter().any(|key| !annotations.get(key).is_null()),
            projected: (!self.projection.is_empty())
                .then_some(ProjectedObject { projection: self.projection, object }),
        }
    }

    fn matches_kind(&self, object: Json<'_>) -> bool {
        let group =
            || object.get("apiVersion").as_str_or_empty().rsplit_once('/').map_or("", |(group, _)| group);
        self.kinds.is_empty() || self.kinds.contains(&(group(), object.get("kind").as_str_or_empty()))
    }

    /// Returns whether the projection includes the path `keys`, a descendant of it or an ancestor of it.
    fn is_path_watched(&self, keys: &[&str]) -> bool {
        self.projection
            .iter()
            .any(|watched| watched.iter_keys().zip(keys).all(|(watched_key, key)| watched_key == *key))
    }

    /// Decodes the fields of `object` that the filter reads. Returns null if `object` cannot be serialized as a JSON
    /// object.
    fn decode_watched_fields<'a>(&self, object: &impl Serialize, arena: &'a Bump) -> Json<'a> {
        let text = arena.alloc_str(&serde_json::to_string(object).unwrap_or_default());
        let decoded = Decoder::new(text, arena).decode_selected(|decoder, key| match key {
            "metadata" => decoder.decode_selected(|decoder, key| {
                if key != "managedFields" || self.is_path_watched(&["metadata", key]) {
                    decoder.decode_value()
                } else {
                    decoder.skip_value()
                }
            }),
            _ if matches!(key, "apiVersion" | "kind") || self.is_path_watched(&[key]) => {
                decoder.decode_value()
            }
            _ => decoder.skip_value(),
        });
        decoded.unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Gate {
    One(&'static str),
    Any(&'static [&'static str]),
}

/// The state of an object that a filter compares. `P` is the projected object or its hash.
#[derive(Clone, Copy)]
struct ObjectSummary<P> {
    passes_gate: bool,
    /// `None` if every update must be delivered.
    projected: Option<P>,
}

impl<P: PartialEq> ObjectSummary<P> {
    fn should_deliver(old: Option<Self>, new: Option<Self>) -> bool {
        old.iter().chain(&new).any(|summary| summary.passes_gate)
            && old.zip(new).is_none_or(|(old, new)| old.projected.is_none() || old.projected != new.projected)
    }
}

/// Returns whether `object` is null, or its metadata, annotations or labels are not maps. Such an object is always
/// delivered.
fn is_malformed(object: Json<'_>) -> bool {
    let metadata = object.get("metadata");
    object.is_null()
        || [metadata, metadata.get("annotations"), metadata.get("labels")]
            .iter()
            .any(|value| !matches!(value, Json::Null | Json::Map(_)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn decodes_managed_fields_if_projection_includes_them() {
        let [old, new] = ["a", "b"].map(|name| json!({"metadata": {"managedFields": [{"manager": name}]}}));
        let delivers =
            |projection| Filter::new("test").projection(projection).delivers(Some(&old), Some(&new));
        assert!(
            delivers(&[Watched::Exact("metadata")]) && delivers(&[Watched::Exact("metadata.managedFields")])
        );
        assert!(!delivers(&[Watched::Exact("metadata.labels")]));
    }
}
