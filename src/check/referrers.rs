//! Reverse indexes, which list the objects that refer to a target in time proportional to their number.

use std::sync::Arc;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::index::{IndexedObject, ManifestId, ObjectName, SnapshotSide, SourceId};
use super::memo::Memo;
use super::snapshot::Snapshot;
use crate::client::caching_client::CachingClient;
use crate::rules::cluster_api::references::{CLASS_NAME_PATH, collect_references};
use crate::rules::{Gvk, decode_item};

/// Selects the objects of `gvk` whose reference at `path` names `namespace`/`name`.
#[derive(Clone, Copy)]
pub struct ReferrerQuery<'a> {
    pub gvk: Gvk<'a>,
    /// A `Reference::canonical_path`.
    pub path: &'static str,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// The identity of the target of a manifest's reference.
#[derive(PartialEq, Eq, Hash)]
enum TargetKey {
    Manifest(ManifestId),
    /// No manifest defines the target, so only references in the same scope are known to share it.
    Undefined {
        scope: Option<SourceId>,
        namespace: String,
        name: String,
    },
}

impl TargetKey {
    /// Returns `None` if `name` is ambiguous in the scope of `source`.
    fn resolve(snapshot: &Snapshot, name: ObjectName, source: Option<SourceId>) -> Option<Self> {
        match snapshot.resolve_reference(name, source)[..] {
            [] => Some(Self::Undefined {
                scope: snapshot.get_scope(source),
                namespace: name.namespace.into(),
                name: name.name.into(),
            }),
            [target] => Some(Self::Manifest(target.manifest_id)),
            _ => None,
        }
    }
}

/// The references of the manifests of one kind.
#[derive(Default)]
struct ManifestReferrers {
    /// The group and kind of the targets at each path.
    target_kinds: HashMap<&'static str, HashSet<(String, String)>>,
    /// Indexes into the result of `ObjectIndex::find_by_kind`, by path and target.
    by_target: HashMap<(&'static str, TargetKey), Vec<usize>>,
}

impl ManifestReferrers {
    fn from_snapshot(snapshot: &Snapshot, gvk: Gvk) -> Self {
        let (mut referrers, mut arena) = (Self::default(), Bump::new());
        for (index, object) in snapshot.index.find_by_kind(gvk.group, gvk.kind).iter().enumerate() {
            let source = Some(object.manifest_id.source);
            if !snapshot[object.manifest_id.source].is_applied() {
                continue;
            }
            let is_identified = snapshot
                .find_final_object(object.get_name(), source)
                .is_some_and(|resolved| resolved.manifest_id == object.manifest_id);
            arena.reset();
            for reference in collect_references(gvk, object.decode_value(&arena)) {
                let (path, name) = (reference.canonical_path, ObjectName::from_key(reference.target));
                // A ClusterClass affects each of its Clusters, even if several have the same name.
                if (is_identified || path == CLASS_NAME_PATH)
                    && let Some(target) = TargetKey::resolve(snapshot, name, source)
                {
                    referrers
                        .target_kinds
                        .entry(path)
                        .or_default()
                        .insert((name.group.into(), name.kind.into()));
                    referrers.by_target.entry((path, target)).or_default().push(index);
                }
            }
        }
        referrers
    }
}

/// The JSON of the stored objects of one kind, by the path, namespace and name of each of their references.
type StoredReferrers = HashMap<(&'static str, String, String), Vec<Arc<str>>>;

/// Omits the objects that have a manifest in `overrides`. Returns `None` if the list request fails.
fn index_stored_objects(
    client: &CachingClient,
    gvk: Gvk,
    overrides: Option<&Snapshot>,
) -> Option<StoredReferrers> {
    let (mut referrers, mut arena) = (StoredReferrers::default(), Bump::new());
    for text in client.list_objects(gvk).ok()? {
        arena.reset();
        let object = decode_item(&text, &arena);
        let name = ObjectName::from_object(gvk, object);
        if overrides.is_none_or(|snapshot| snapshot.find_candidates(name, None).is_empty()) {
            for reference in collect_references(gvk, object) {
                let key = (
                    reference.canonical_path,
                    reference.target.namespace.into(),
                    reference.target.name.into(),
                );
                referrers.entry(key).or_default().push(text.clone());
            }
        }
    }
    Some(referrers)
}

/// The indexes by side and kind. Each is built on first use, and without rayon, which could deadlock a [`Memo`].
#[derive(Default)]
pub struct ReferrerIndexes {
    manifests: Memo<(SnapshotSide, String), Arc<ManifestReferrers>>,
    stored: Memo<(SnapshotSide, String), Option<Arc<StoredReferrers>>>,
}

impl ReferrerIndexes {
    /// Returns the manifests whose reference resolves to the same object as the name in `query` does from `source`.
    pub fn find_manifests<'s>(
        &self,
        snapshot: &'s Snapshot,
        source: Option<SourceId>,
        ReferrerQuery { gvk, path, namespace, name }: ReferrerQuery,
    ) -> Vec<&'s IndexedObject> {
        let build_index = || Arc::new(ManifestReferrers::from_snapshot(snapshot, gvk));
        let referrers = self.manifests.get_or_compute((snapshot.side, gvk.kind.into()), build_index);
        let objects = snapshot.index.find_by_kind(gvk.group, gvk.kind);
        let targets = referrers.target_kinds.get(path).into_iter().flatten().filter_map(|(group, kind)| {
            TargetKey::resolve(snapshot, ObjectName { kind, group, name, namespace }, source)
        });
        let indexes = targets.filter_map(|target| referrers.by_target.get(&(path, target))).flatten();
        // Undefined targets of different kinds have the same key.
        indexes.sorted().dedup().map(|&index| &objects[index]).collect()
    }

    /// Returns the stored objects that match `query` and have no manifest in `head`, or `None` if they cannot be listed.
    pub fn find_stored_objects(
        &self,
        client: &CachingClient,
        head: Option<&Snapshot>,
        ReferrerQuery { gvk, path, namespace, name }: ReferrerQuery,
    ) -> Option<Vec<Arc<str>>> {
        let side = head.map_or(SnapshotSide::Base, |head| head.side);
        let build_index = || index_stored_objects(client, gvk, head).map(Arc::new);
        let referrers = self.stored.get_or_compute((side, gvk.kind.into()), build_index)?;
        let namespace = if namespace.is_empty() { &client.default_namespace } else { namespace };
        Some(referrers.get(&(path, namespace.into(), name.into())).cloned().unwrap_or_default())
    }
}
