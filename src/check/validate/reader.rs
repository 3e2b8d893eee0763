//! The readers through which rules look up other manifests, and with `--cluster` stored objects.

use std::sync::Arc;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use crate::check::index::{IndexedObject, ObjectName, SourceId};
use crate::check::input::crds::CrdStore;
use crate::check::input::prescan::CRD_KIND;
use crate::check::referrers::ReferrerQuery;
use crate::check::store::{ObjectStore, fetch_stored_object};
use crate::client::caching_client::CachingClient;
use crate::engine::Json;
use crate::rules::cluster_api::references::CLASS_NAME_PATH;
use crate::rules::{Gvk, Lookup, ObjectKey, ObjectReader, Selector};

/// Reads the objects after the change: the scope of `source` first, then the repository, and then the cluster.
pub struct ManifestReader<'r> {
    store: ObjectStore<'r>,
    crds: &'r CrdStore,
    source: SourceId,
    old_reader: BaseReader<'r>,
}

impl<'r> ManifestReader<'r> {
    pub fn new(store: ObjectStore<'r>, crds: &'r CrdStore, source: SourceId) -> Self {
        Self { store, crds, source, old_reader: BaseReader { store, crds, head_source: source } }
    }
}

impl ObjectReader for ManifestReader<'_> {
    /// Returns `NotFound` only with `--cluster`, since an object without a manifest may still be stored.
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        let ObjectStore { head, client, .. } = self.store;
        if key.gvk.kind == CRD_KIND {
            return self.crds.get_manifest(key.name).map_or(Lookup::Unknown, Lookup::Found);
        }
        let (name, source) = (ObjectName::from_key(key), Some(self.source));
        match head.find_final_object(name, source) {
            None if head.resolve_reference(name, source).is_empty() => get_stored_object(client, key, arena),
            object => decode_in_version(object, key.gvk, arena),
        }
    }

    fn list_objects<'a>(
        &'a self,
        gvk: Gvk<'_>,
        namespace: &str,
        selector: Selector,
        arena: &'a Bump,
    ) -> Lookup<&'a [&'a str]> {
        let ObjectStore { head, client, referrers, .. } = self.store;
        list_referrers(gvk, namespace, &selector, arena, |query| {
            let stored = client.and_then(|client| referrers.find_stored_objects(client, Some(head), query));
            Some((referrers.find_manifests(head, Some(self.source), query), stored.unwrap_or_default()))
        })
    }

    fn get_old_reader(&self) -> Option<&dyn ObjectReader> {
        Some(&self.old_reader)
    }
}

/// Reads the objects before the change: the cluster, or the base snapshot. Without either, each lookup is `Unknown`.
struct BaseReader<'r> {
    store: ObjectStore<'r>,
    crds: &'r CrdStore,
    head_source: SourceId,
}

impl BaseReader<'_> {
    fn find_base_source(&self) -> Option<SourceId> {
        self.store.baseline?.find_source(&self.store.head[self.head_source].key)
    }
}

impl ObjectReader for BaseReader<'_> {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        let ObjectStore { head, baseline, client, .. } = self.store;
        if key.gvk.kind == CRD_KIND {
            return self.crds.get_manifest(key.name).map_or(Lookup::Unknown, Lookup::Found);
        }
        let Some(baseline) = baseline else { return get_stored_object(client, key, arena) };
        let (name, source) = (ObjectName::from_key(key), self.find_base_source());
        let object = if baseline.snapshot.resolve_reference(name, source).is_empty() {
            baseline.find_unchanged_object(name, self.head_source, head)
        } else {
            baseline.snapshot.find_final_object(name, source)
        };
        decode_in_version(object, key.gvk, arena)
    }

    fn list_objects<'a>(
        &'a self,
        gvk: Gvk<'_>,
        namespace: &str,
        selector: Selector,
        arena: &'a Bump,
    ) -> Lookup<&'a [&'a str]> {
        let ObjectStore { baseline, client, referrers, .. } = self.store;
        list_referrers(gvk, namespace, &selector, arena, |query| match baseline {
            Some(baseline) => Some((
                referrers.find_manifests(&baseline.snapshot, self.find_base_source(), query),
                Vec::new(),
            )),
            None => Some((Vec::new(), referrers.find_stored_objects(client?, None, query)?)),
        })
    }
}

/// Reads the stored objects. Without a client, each lookup is `Unknown`.
pub struct ClusterReader<'r>(pub Option<&'r CachingClient>);

impl ObjectReader for ClusterReader<'_> {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        get_stored_object(self.0, key, arena)
    }
}

/// Returns `Unknown` if there is no `client`, the request fails, the kind is not served, or `key` has a placeholder.
pub fn get_stored_object<'a>(
    client: Option<&CachingClient>,
    key: ObjectKey,
    arena: &'a Bump,
) -> Lookup<Json<'a>> {
    let has_placeholder = || [key.namespace, key.name].iter().any(|text| Json::Str(text).is_placeholder());
    let Some(client) = client.filter(|_| !has_placeholder()) else { return Lookup::Unknown };
    match fetch_stored_object(client, key.gvk, key.namespace, key.name, arena) {
        Ok(Json::Null) if client.is_kind_served(key.gvk).is_ok_and(|is_served| is_served) => Lookup::NotFound,
        Ok(Json::Null) | Err(_) => Lookup::Unknown,
        Ok(object) => Lookup::Found(object),
    }
}

/// Returns `object` if it has the version of `gvk`, or if that version is empty.
fn decode_in_version<'a>(object: Option<&'a IndexedObject>, gvk: Gvk, arena: &'a Bump) -> Lookup<Json<'a>> {
    object
        .filter(|object| gvk.version.is_empty() || gvk.version == object.get_gvk().version)
        .map_or(Lookup::Unknown, |object| Lookup::Found(object.decode_value(arena)))
}

/// Lists the manifests and stored objects that `find` returns for each path of `selector`. The result is `Unknown` if
/// `find` returns `None`, or if `selector` does not select by a reference.
fn list_referrers<'a>(
    gvk: Gvk,
    namespace: &str,
    selector: &Selector,
    arena: &'a Bump,
    find: impl Fn(ReferrerQuery) -> Option<(Vec<&'a IndexedObject>, Vec<Arc<str>>)>,
) -> Lookup<&'a [&'a str]> {
    let (paths, namespace, name) = match selector {
        Selector::Reference { paths, name } => (*paths, namespace, name),
        Selector::Class { namespace, name, .. } => (&[CLASS_NAME_PATH][..], &**namespace, name),
        _ => return Lookup::Unknown,
    };
    let mut texts = ArenaVec::new_in(arena);
    for &path in paths {
        let Some((manifests, stored)) = find(ReferrerQuery { gvk, path, namespace, name }) else {
            return Lookup::Unknown;
        };
        texts.extend(manifests.into_iter().map(IndexedObject::as_json_str));
        texts.extend(stored.iter().map(|text| &*arena.alloc_str(text)));
    }
    Lookup::Found(texts.into_bump_slice())
}
