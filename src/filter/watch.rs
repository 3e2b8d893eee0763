//! Applies a filter to the event stream of a kube-runtime watcher.

use std::hash::BuildHasher;

use bumpalo::Bump;
use foldhash::HashMap;
use futures::{Stream, TryStreamExt, future};
use kube::Resource;
use kube::runtime::watcher::Event;
use serde::Serialize;

use super::{Filter, ObjectSummary};
use crate::engine::get_hasher;

impl Filter {
    /// Drops the watcher `events` that the filter does not deliver. Errors are passed through.
    ///
    /// The stream stores the name and a hash of each live object. During a list or relist, it delivers every object
    /// that passes the gate, changed or not, because a consumer such as a reflector treats a missing object as
    /// deleted.
    ///
    /// ```no_run
    /// use clustergate::filter::RUNNER_POD;
    /// use futures::TryStreamExt;
    /// use k8s_openapi::api::core::v1::Pod;
    /// use kube::runtime::{WatchStreamExt, watcher};
    ///
    /// # async fn run(pods: kube::Api<Pod>) -> Result<(), watcher::Error> {
    /// let events = RUNNER_POD.watch(watcher(pods, watcher::Config::default()).default_backoff());
    /// let mut changed = std::pin::pin!(events.touched_objects());
    /// while let Some(pod) = changed.try_next().await? {
    ///     println!("{:?}", pod.metadata.name);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn watch<K, E, S>(self, events: S) -> impl Stream<Item = Result<Event<K>, E>>
    where
        K: Resource + Serialize,
        S: Stream<Item = Result<Event<K>, E>>,
    {
        Self::watch_any(vec![self], events)
    }

    /// Like [`Self::watch`], for a stream with several consumers: delivers an event if any of `filters` does.
    pub fn watch_any<K, E, S>(filters: Vec<Self>, events: S) -> impl Stream<Item = Result<Event<K>, E>>
    where
        K: Resource + Serialize,
        S: Stream<Item = Result<Event<K>, E>>,
    {
        let mut states: Vec<_> = filters.into_iter().map(FilterState::new).collect();
        // Every filter must process every event to update its state, so this must not short-circuit.
        events.try_filter(move |event| {
            future::ready(states.iter_mut().map(|state| state.process_event(event)).max() == Some(true))
        })
    }
}

/// Identifies an object. It includes `uid`, so that a recreated object with the same name is a different object.
#[derive(PartialEq, Eq, Hash)]
struct ObjectIdentity {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
}

impl ObjectIdentity {
    fn from_resource(object: &impl Resource) -> Self {
        let meta = object.meta();
        Self { namespace: meta.namespace.clone(), name: meta.name.clone(), uid: meta.uid.clone() }
    }
}

struct FilterState {
    filter: Filter,
    /// The objects that pass the gate. Other objects are not stored.
    summaries: HashMap<ObjectIdentity, ObjectSummary<u64>>,
    /// The objects received by the list in progress. They replace `summaries` when the list completes.
    relist_summaries: HashMap<ObjectIdentity, ObjectSummary<u64>>,
}

impl FilterState {
    fn new(filter: Filter) -> Self {
        Self { filter, summaries: HashMap::default(), relist_summaries: HashMap::default() }
    }

    fn summarize_object(&self, object: &impl Serialize) -> ObjectSummary<u64> {
        let arena = Bump::new();
        let ObjectSummary { passes_gate, projected } =
            self.filter.summarize_object(self.filter.decode_watched_fields(object, &arena));
        ObjectSummary { passes_gate, projected: projected.map(|projected| get_hasher().hash_one(projected)) }
    }

    fn process_event<K: Resource + Serialize>(&mut self, event: &Event<K>) -> bool {
        match event {
            Event::Apply(object) => {
                let (identity, new) = (ObjectIdentity::from_resource(object), self.summarize_object(object));
                let old = if new.passes_gate {
                    self.summaries.insert(identity, new)
                } else {
                    self.summaries.remove(&identity)
                };
                ObjectSummary::should_deliver(old, Some(new))
            }
            Event::Delete(object) => {
                self.summaries.remove(&ObjectIdentity::from_resource(object)).is_some()
                    || self.summarize_object(object).passes_gate
            }
            Event::InitApply(object) => {
                let (identity, new) = (ObjectIdentity::from_resource(object), self.summarize_object(object));
                if new.passes_gate {
                    self.relist_summaries.insert(identity, new);
                    return true;
                }
                self.summaries.contains_key(&identity)
            }
            Event::Init => {
                // The objects of an interrupted list were delivered, so keep them to detect a later removal of the
                // annotation.
                self.summaries.extend(self.relist_summaries.drain());
                true
            }
            Event::InitDone => {
                self.summaries = std::mem::take(&mut self.relist_summaries);
                true
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::api::DynamicObject;
    use kube::runtime::watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
    use serde_json::json;

    use super::*;
    use crate::filter::{PROXY_GROUP, RUNNER_POD};

    fn build_pod(name: &str, phase: &str) -> DynamicObject {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "status": {"phase": phase}});
        serde_json::from_value(pod).unwrap()
    }

    fn build_service(is_annotated: bool) -> DynamicObject {
        let annotations = if is_annotated { json!({"tailscale.com/proxy-group": ""}) } else { json!({}) };
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a", "annotations": annotations}});
        serde_json::from_value(service).unwrap()
    }

    fn replay_events(filter: Filter, steps: &[(Event<DynamicObject>, bool)]) -> FilterState {
        let mut state = FilterState::new(filter);
        for (index, (event, expected)) in steps.iter().enumerate() {
            assert_eq!(state.process_event(event), *expected, "step {index}");
        }
        state
    }

    #[test]
    fn evicts_objects_that_are_deleted_or_missing_from_relist() {
        let state = replay_events(
            RUNNER_POD,
            &[
                (Apply(build_pod("a", "Pending")), true),
                (Apply(build_pod("a", "Pending")), false),
                (Delete(build_pod("a", "Pending")), true),
                (Apply(build_pod("a", "Pending")), true),
                (Apply(build_pod("unlisted", "Pending")), true),
                (Init, true),
                (InitApply(build_pod("a", "Running")), true),
                (InitDone, true),
                (Apply(build_pod("a", "Running")), false),
                (Apply(build_pod("a", "Pending")), true),
            ],
        );
        assert_eq!(state.summaries.len(), 1);
    }

    #[test]
    fn delivers_annotation_removal_after_interrupted_relist() {
        let state = replay_events(
            PROXY_GROUP,
            &[
                (Apply(build_service(false)), false),
                (Apply(build_service(true)), true),
                (Apply(build_service(true)), true),
                (Apply(build_service(false)), true),
                (Apply(build_service(false)), false),
                (Init, true),
                (InitApply(build_service(true)), true),
                (Init, true),
                (InitApply(build_service(false)), true),
                (InitDone, true),
                (Delete(build_service(false)), false),
                (Delete(build_service(true)), true),
            ],
        );
        assert!(state.summaries.is_empty());
    }
}
