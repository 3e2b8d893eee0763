//! A Cluster, ClusterClass or template, from a manifest or from the API server.

use std::sync::Arc;

use bumpalo::Bump;

use crate::check::baseline::BaselineMatch;
use crate::check::index::{IndexedObject, ManifestId, ObjectName, SnapshotSide};
use crate::check::store::ObjectStore;
use crate::engine::Json;
use crate::report::Failure;
use crate::rules::{Gvk, ObjectKey, decode_item};

#[derive(Clone)]
pub enum TopologyInput<'r> {
    Manifest(&'r IndexedObject),
    /// The JSON of an object that `--cluster` read from the API server.
    Stored(Arc<str>),
}

#[derive(PartialEq, Eq, Hash)]
pub enum InputKey {
    Manifest(ManifestId),
    Stored(Arc<str>),
}

impl TopologyInput<'_> {
    pub fn get_key(&self) -> InputKey {
        match self {
            Self::Manifest(manifest) => InputKey::Manifest(manifest.manifest_id),
            Self::Stored(json) => InputKey::Stored(json.clone()),
        }
    }

    pub fn get_manifest_id(&self) -> Option<ManifestId> {
        if let Self::Manifest(manifest) = self { Some(manifest.manifest_id) } else { None }
    }

    pub fn as_json_str(&self) -> &str {
        match self {
            Self::Manifest(manifest) => manifest.as_json_str(),
            Self::Stored(json) => json,
        }
    }

    pub fn decode_value<'a>(&self, arena: &'a Bump) -> Json<'a> {
        decode_item(arena.alloc_str(self.as_json_str()), arena)
    }
}

/// Returns the candidates for the object `key`, preferably from the same side of the change as `referrer`.
///
/// An object that `--old` omits is assumed to be unchanged, and one that the manifests omit to remain in the cluster.
pub fn find_inputs<'r>(
    store: ObjectStore<'r>,
    key: ObjectKey,
    referrer: Option<&TopologyInput>,
) -> Result<Vec<TopologyInput<'r>>, Failure> {
    let name = ObjectName::from_key(key);
    let find_manifests = |side, preferred_source| -> Vec<_> {
        store
            .get_snapshot(side)
            .find_candidates(name, preferred_source)
            .into_iter()
            .map(TopologyInput::Manifest)
            .collect()
    };
    let fetch_stored = || -> Result<Vec<_>, Failure> {
        let stored =
            store.client.map(|client| client.get_object(key.gvk, key.namespace, key.name)).transpose()?;
        Ok(stored.flatten().map(TopologyInput::Stored).into_iter().collect())
    };
    let (inputs, is_head) = match referrer.map(TopologyInput::get_manifest_id) {
        Some(Some(ManifestId { side, source, .. })) => {
            (find_manifests(side, Some(source)), side == SnapshotSide::Head)
        }
        Some(None) => (fetch_stored()?, false),
        None => (find_manifests(SnapshotSide::Head, None), true),
    };
    match (inputs.is_empty(), is_head) {
        (false, _) => Ok(inputs),
        (true, true) => fetch_stored(),
        (true, false) => Ok(find_manifests(SnapshotSide::Head, None)),
    }
}

/// Returns the old version of the head `object`.
pub fn find_old_input<'r>(
    store: ObjectStore<'r>,
    object: &IndexedObject,
) -> BaselineMatch<TopologyInput<'r>> {
    let name = object.get_name();
    match (store.client, store.baseline) {
        (Some(client), _) => {
            match client.get_object(Gvk { version: "", ..object.get_gvk() }, name.namespace, name.name) {
                Ok(stored) => stored
                    .map_or(BaselineMatch::New, |stored| BaselineMatch::Found(TopologyInput::Stored(stored))),
                Err(failure) => BaselineMatch::Indeterminate(failure.message),
            }
        }
        (_, Some(baseline)) => baseline
            .find_old_object(name, object.manifest_id.source, store.head)
            .and_then(|old| BaselineMatch::Found(TopologyInput::Manifest(old))),
        _ => BaselineMatch::New,
    }
}

/// Returns true if `input` is a manifest under the selected paths.
pub fn is_checked(store: ObjectStore, input: &TopologyInput) -> bool {
    input.get_manifest_id().is_some_and(|manifest_id| {
        manifest_id.side == SnapshotSide::Head && store.head[manifest_id.source].is_checked
    })
}
