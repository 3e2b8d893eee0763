//! The state that the plans of all clusters share, and the lookup of old objects.

use bumpalo::Bump;

use super::groups::{ClusterGroup, GroupKey, ReferenceResolver};
use crate::check::baseline::{Baseline, BaselineMatch};
use crate::check::index::{IndexedObject, ManifestId, SnapshotSide};
use crate::check::validate::context::ValidationContext;
use crate::check::validate::topology::classes::ClassResolver;
use crate::check::validate::topology::input::{TopologyInput, find_old_input};
use crate::pipeline::comparison::Defaults;
use crate::report::Failure;
use crate::rules::ObjectKey;

pub struct Planner<'a> {
    pub context: &'a ValidationContext<'a>,
    pub head: ReferenceResolver<'a>,
    pub base: Option<ReferenceResolver<'a>>,
    pub old_classes: ClassResolver<'a>,
    pub new_classes: ClassResolver<'a>,
}

impl<'a> Planner<'a> {
    pub fn new(context: &'a ValidationContext<'a>) -> Self {
        let (store, config) = (context.store, &context.validator.config);
        Self {
            context,
            head: ReferenceResolver::new(store.head, config),
            base: store.baseline.map(|baseline| ReferenceResolver::new(&baseline.snapshot, config)),
            old_classes: ClassResolver::for_side(context, SnapshotSide::Base),
            new_classes: ClassResolver::for_side(context, SnapshotSide::Head),
        }
    }

    pub fn get_defaults(&self) -> Defaults<'a> {
        Defaults { config: &self.context.validator.config, crds: Some(&self.context.crds.schemas) }
    }

    pub fn is_checked(&self, object: &IndexedObject) -> bool {
        self.head.snapshot[object.manifest_id.source].is_checked
    }

    /// Returns the old version of the head `object`, or `None` if the change creates it. An object that is unchanged,
    /// as far as is known, may be returned as its own old version.
    pub fn find_old_version(&self, object: &'a IndexedObject) -> Result<Option<TopologyInput<'a>>, Failure> {
        let (name, source) = (object.get_name(), &self.head.snapshot[object.manifest_id.source]);
        let (unchanged, baseline) = (TopologyInput::Manifest(object), self.context.store.baseline);
        let old_source = baseline.and_then(|baseline| Some((baseline, baseline.find_source(&source.key)?)));
        let mut name_matches = old_source
            .into_iter()
            .flat_map(|(baseline, id)| baseline.snapshot.index.find_matches_in_source(name, id));
        match self.match_object(object)? {
            BaselineMatch::Found(old) => Ok(Some(old)),
            // A name with a placeholder identifies an object only in its own source.
            _ if name.has_placeholder() => {
                Ok(Some(name_matches.next().map_or(unchanged, TopologyInput::Manifest)))
            }
            _ if !source.is_checked => Ok(Some(unchanged)),
            BaselineMatch::New => Ok(None),
            BaselineMatch::Indeterminate(reason) => {
                if name_matches.any(|old| old.as_json_str() == object.as_json_str()) {
                    Ok(Some(unchanged))
                } else if baseline.is_some_and(|baseline| self.is_copy(object, baseline)) {
                    Ok(None)
                } else {
                    Err(source.build_error(format!("{reason}, so the effect of the change is unknown")))
                }
            }
        }
    }

    /// Reads a stored object in the API version of its manifest.
    fn match_object(&self, object: &IndexedObject) -> Result<BaselineMatch<TopologyInput<'a>>, Failure> {
        let (store, gvk, name) = (self.context.store, object.get_gvk(), object.get_name());
        if store.client.is_none() {
            return Ok(find_old_input(store, object));
        }
        Ok(store.find_old_object(gvk, name, object.manifest_id.source, false, &Bump::new())?.and_then(|_| {
            self.fetch_stored(ObjectKey { gvk, namespace: name.namespace, name: name.name })
                .map_or(BaselineMatch::New, BaselineMatch::Found)
        }))
    }

    /// Returns true if the old objects with the name of `object` are all still in their own sources.
    fn is_copy(&self, object: &IndexedObject, baseline: &Baseline) -> bool {
        let (head, source) = (self.head.snapshot, &self.head.snapshot[object.manifest_id.source]);
        let mut name_matches = baseline
            .snapshot
            .index
            .find_matches(object.get_name())
            .into_iter()
            .flatten()
            .filter(|old| baseline.snapshot[old.manifest_id.source].is_applied())
            .peekable();
        baseline.find_unreadable_source(&source.key).is_none()
            && name_matches.peek().is_some()
            && name_matches.all(|old| {
                baseline.snapshot[old.manifest_id.source].key != source.key
                    && baseline.is_retained_in_source(old, head)
            })
    }

    /// Returns the target of a reference in `referrer`: a manifest in the same snapshot, or else the stored object.
    pub fn find_target(&self, key: ObjectKey, referrer: &TopologyInput) -> Option<TopologyInput<'a>> {
        let find_manifest = |ManifestId { side, source, .. }| {
            let resolver = self.base.as_ref().filter(|_| side == SnapshotSide::Base).unwrap_or(&self.head);
            resolver.resolve_reference(key, source).map(TopologyInput::Manifest)
        };
        referrer.get_manifest_id().and_then(find_manifest).or_else(|| self.fetch_stored(key))
    }

    fn fetch_stored(&self, key: ObjectKey) -> Option<TopologyInput<'a>> {
        let stored = self.context.store.client?.get_object(key.gvk, key.namespace, key.name);
        stored.ok()?.map(TopologyInput::Stored)
    }

    /// Returns the key that the cluster of the head `group` has in the base snapshot.
    pub fn find_old_key(&self, group: &ClusterGroup<'a>) -> Option<GroupKey> {
        let (head, baseline) = (self.head.snapshot, self.context.store.baseline?);
        let old_cluster =
            group.cluster.and_then(|cluster| self.find_old_version(cluster).ok()??.get_manifest_id());
        if let Some(old_id) = old_cluster.filter(|id| id.side == SnapshotSide::Base) {
            return Some(GroupKey::Manifest(old_id));
        }
        let scope =
            head.get_scope(Some(group.source)).and_then(|scope| baseline.find_source(&head[scope].key));
        Some(GroupKey::Undefined { scope, namespace: group.namespace.into(), name: group.name.clone() })
    }
}
