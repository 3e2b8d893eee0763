//! Looks up objects in the head snapshot, the baseline and the cluster.

use bumpalo::Bump;

use super::baseline::{Baseline, BaselineMatch};
use super::index::{ObjectName, SnapshotSide, SourceId};
use super::referrers::ReferrerIndexes;
use super::snapshot::Snapshot;
use crate::client::caching_client::CachingClient;
use crate::engine::{Decoder, Json};
use crate::report::Failure;
use crate::rules::Gvk;

/// All objects of one check. The old objects come from `client` if it is set, or else from `baseline`.
#[derive(Clone, Copy)]
pub struct ObjectStore<'s> {
    pub head: &'s Snapshot,
    pub baseline: Option<&'s Baseline>,
    pub client: Option<&'s CachingClient>,
    pub referrers: &'s ReferrerIndexes,
}

impl<'s> ObjectStore<'s> {
    /// Creates a store without old objects.
    pub fn from_head(head: &'s Snapshot, referrers: &'s ReferrerIndexes) -> Self {
        Self { head, baseline: None, client: None, referrers }
    }

    pub fn get_snapshot(&self, side: SnapshotSide) -> &'s Snapshot {
        self.baseline.filter(|_| side == SnapshotSide::Base).map_or(self.head, |baseline| &baseline.snapshot)
    }

    /// Returns the old version of the object `name` in the head source `source`. It may have another API version.
    pub fn find_old_object<'a>(
        &'a self,
        gvk: Gvk,
        name: ObjectName,
        source: SourceId,
        has_crd: bool,
        arena: &'a Bump,
    ) -> Result<BaselineMatch<Json<'a>>, Failure> {
        if let Some(client) = self.client {
            return find_old_object_in_cluster(client, gvk, name, has_crd, arena);
        }
        let Some(baseline) = self.baseline else { return Ok(BaselineMatch::New) };
        Ok(baseline.find_old_object(name, source, self.head).and_then(|old| match old.decode_value(arena) {
            Json::Null => BaselineMatch::Indeterminate("the old object is too large to decode".into()),
            value => BaselineMatch::Found(value),
        }))
    }
}

/// Returns the object that the API server stores, or null if it does not exist.
pub fn fetch_stored_object<'a>(
    client: &CachingClient,
    gvk: Gvk,
    namespace: &str,
    name: &str,
    arena: &'a Bump,
) -> Result<Json<'a>, Failure> {
    let Some(json) = client.get_object(gvk, namespace, name)? else { return Ok(Json::Null) };
    let decoded = Decoder::new(arena.alloc_str(&json), arena).decode_value();
    decoded.map_err(|error| Failure::new(format!("--cluster: the stored {} {name}: {error}", gvk.kind)))
}

fn find_old_object_in_cluster<'a>(
    client: &CachingClient,
    gvk: Gvk,
    name: ObjectName,
    has_crd: bool,
    arena: &'a Bump,
) -> Result<BaselineMatch<Json<'a>>, Failure> {
    if !name.is_resolved() || Json::Str(name.namespace).is_placeholder() {
        return Ok(BaselineMatch::New);
    }
    Ok(match fetch_stored_object(client, gvk, name.namespace, name.name, arena)? {
        Json::Null if !has_crd && !client.is_kind_served(gvk)? => {
            BaselineMatch::Indeterminate("the cluster does not serve this kind".into())
        }
        // Flux and Argo CD can apply the manifest to a namespace other than kubectl's default.
        Json::Null
            if name.namespace.is_empty()
                && let Some(stored_namespace) = client.find_object_namespace(gvk, name.name) =>
        {
            BaselineMatch::Indeterminate(format!(
                "metadata.namespace is not set, and the cluster has the object in {stored_namespace} instead of {} (see --namespace)",
                client.default_namespace
            ))
        }
        Json::Null => BaselineMatch::New,
        value => BaselineMatch::Found(value),
    })
}
