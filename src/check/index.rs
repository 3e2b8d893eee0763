//! An index of objects by kind, group, name and namespace.

use std::sync::Mutex;

use bumpalo::Bump;
use foldhash::HashMap;
use itertools::Itertools;

use super::input::manifest::{DocumentIndex, Manifest};
use super::input::prescan::SECRET_SOURCE_KINDS;
use crate::engine::{Json, WithNulls, lock_ignoring_poison};
use crate::rules::cluster_api::references::SECRET_KIND;
use crate::rules::removal::NAMESPACE_KIND;
use crate::rules::{Gvk, ObjectKey, decode_item};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SnapshotSide {
    Head,
    Base,
}

/// The index of a source in its snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(pub usize);

/// Identifies a manifest by its snapshot, source and document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ManifestId {
    pub side: SnapshotSide,
    pub source: SourceId,
    pub document_index: DocumentIndex,
}

/// The identity of an object. `namespace` is empty if the manifest does not set one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectName<'a> {
    pub kind: &'a str,
    pub group: &'a str,
    pub name: &'a str,
    pub namespace: &'a str,
}

impl<'a> ObjectName<'a> {
    pub fn from_object(gvk: Gvk<'a>, object: Json<'a>) -> Self {
        let get_metadata = |key| object.get("metadata").get(key).as_str_or_empty();
        Self {
            kind: gvk.kind,
            group: gvk.group,
            name: get_metadata("name"),
            namespace: get_metadata("namespace"),
        }
    }

    pub fn from_key(ObjectKey { gvk, namespace, name }: ObjectKey<'a>) -> Self {
        Self { kind: gvk.kind, group: gvk.group, name, namespace }
    }

    pub fn has_placeholder(self) -> bool {
        Json::Str(self.name).is_placeholder() || Json::Str(self.namespace).is_placeholder()
    }

    /// Returns false if `name` is empty or an unresolved placeholder, and so cannot identify an object.
    pub fn is_resolved(self) -> bool {
        !self.name.is_empty() && !Json::Str(self.name).is_placeholder()
    }

    pub fn with_namespace(self, namespace: &'a str) -> Self {
        Self { namespace, ..self }
    }
}

/// An object that is kept in memory.
pub struct IndexedObject {
    pub manifest_id: ManifestId,
    /// The kind, group, name, namespace, version and JSON of the object, in one allocation to save memory.
    buffer: Box<str>,
    end_offsets: [usize; 5],
}

impl IndexedObject {
    pub fn new(manifest: &Manifest, side: SnapshotSide, source: SourceId) -> Self {
        Self::with_json(
            manifest,
            side,
            source,
            &serde_json::to_string(&WithNulls(manifest.node.value)).unwrap_or_default(),
        )
    }

    /// Creates an entry that has only the name and ID of `manifest`.
    pub fn without_value(manifest: &Manifest, side: SnapshotSide, source: SourceId) -> Self {
        Self::with_json(manifest, side, source, "null")
    }

    /// Creates an entry with only the metadata of the Namespace or Secret that `manifest` defines, directly or through
    /// a controller. Returns `None` for other kinds.
    pub fn from_core_kind(manifest: &Manifest, side: SnapshotSide, source: SourceId) -> Option<Self> {
        let object = manifest.node.value;
        let kind = match manifest.gvk {
            Gvk { group: "", kind: NAMESPACE_KIND, .. } => NAMESPACE_KIND,
            Gvk { kind, .. } if SECRET_SOURCE_KINDS.contains(&kind) => SECRET_KIND,
            _ => return None,
        };
        let own_name = ObjectName::from_object(manifest.gvk, object);
        // An ExternalSecret can give its Secret another name.
        let name = object.get_path("spec.target.name").as_str().unwrap_or(own_name.name);
        // A Namespace is cluster-scoped, even if a tool sets its `metadata.namespace`.
        let namespace = if kind == NAMESPACE_KIND { "" } else { own_name.namespace };
        let json =
            format!("{{\"metadata\":{}}}", serde_json::to_string(&WithNulls(object.get("metadata"))).ok()?);
        Some(Self::with_name(manifest, side, source, ObjectName { kind, group: "", name, namespace }, &json))
    }

    /// Like [`Self::without_value`], with the name that [`Self::from_core_kind`] gives a Namespace or Secret.
    pub fn from_name(manifest: &Manifest, side: SnapshotSide, source: SourceId) -> Self {
        Self::from_core_kind(manifest, side, source)
            .unwrap_or_else(|| Self::without_value(manifest, side, source))
    }

    fn with_json(manifest: &Manifest, side: SnapshotSide, source: SourceId, json: &str) -> Self {
        Self::with_name(
            manifest,
            side,
            source,
            ObjectName::from_object(manifest.gvk, manifest.node.value),
            json,
        )
    }

    fn with_name(
        manifest: &Manifest,
        side: SnapshotSide,
        source: SourceId,
        name: ObjectName,
        json: &str,
    ) -> Self {
        let ObjectName { kind, group, name, namespace } = name;
        let parts = [kind, group, name, namespace, manifest.gvk.version, json];
        let end_offsets = std::array::from_fn(|last| parts[..=last].iter().map(|part| part.len()).sum());
        Self {
            manifest_id: ManifestId { side, source, document_index: manifest.document_index },
            buffer: parts.concat().into(),
            end_offsets,
        }
    }

    fn get_component(&self, index: usize) -> &str {
        &self.buffer
            [index.checked_sub(1).map_or(0, |previous| self.end_offsets[previous])..self.end_offsets[index]]
    }

    pub fn get_name(&self) -> ObjectName<'_> {
        ObjectName {
            kind: self.get_component(0),
            group: self.get_component(1),
            name: self.get_component(2),
            namespace: self.get_component(3),
        }
    }

    fn get_source_key(&self) -> (ObjectName<'_>, SourceId) {
        (self.get_name().with_namespace(""), self.manifest_id.source)
    }

    pub fn get_gvk(&self) -> Gvk<'_> {
        Gvk { kind: self.get_component(0), group: self.get_component(1), version: self.get_component(4) }
    }

    /// Returns the object as JSON, including its null members.
    pub fn as_json_str(&self) -> &str {
        &self.buffer[self.end_offsets[4]..]
    }

    /// Returns null if the object exceeds the decoder's limits.
    pub fn decode_value<'a>(&'a self, arena: &'a Bump) -> Json<'a> {
        decode_item(self.as_json_str(), arena)
    }
}

#[derive(Default)]
pub struct ObjectIndex {
    /// Sorted by name, and then by manifest ID.
    objects: Vec<IndexedObject>,
    /// Indexes into `objects`, sorted by name without the namespace, then by source, and then by namespace.
    by_source: Vec<usize>,
}

impl ObjectIndex {
    pub fn new(mut objects: Vec<IndexedObject>) -> Self {
        use rayon::slice::ParallelSliceMut;
        objects
            .par_sort_unstable_by(|a, b| (a.get_name(), a.manifest_id).cmp(&(b.get_name(), b.manifest_id)));
        let mut by_source = Vec::from_iter(0..objects.len());
        by_source.par_sort_by_key(|&index| objects[index].get_source_key());
        Self { objects, by_source }
    }

    pub fn iter(&self) -> impl Iterator<Item = &IndexedObject> {
        self.objects.iter()
    }

    pub fn find_by_kind(&self, group: &str, kind: &str) -> &[IndexedObject] {
        find_equal_range(&self.objects, |object| {
            (object.get_component(0), object.get_component(1)).cmp(&(kind, group))
        })
    }

    /// Returns the objects with exactly this `name`, including its namespace.
    pub fn find_by_name(&self, name: ObjectName) -> &[IndexedObject] {
        find_equal_range(&self.objects, |object| object.get_name().cmp(&name))
    }

    /// Returns the exact matches of `name`, and the matches for which an empty namespace on either side is a
    /// wildcard.
    pub fn find_matches(&self, name: ObjectName) -> [&[IndexedObject]; 2] {
        let wildcard_matches = match name.namespace {
            "" => find_equal_range(&self.objects, |object| object.get_name().with_namespace("").cmp(&name)),
            _ => self.find_by_name(name.with_namespace("")),
        };
        [self.find_by_name(name), wildcard_matches]
    }

    /// Returns the exact matches of `name` in `source`, or else its wildcard matches there. See
    /// [`Self::find_matches`].
    pub fn find_matches_in_source<'i>(
        &'i self,
        name: ObjectName,
        source: SourceId,
    ) -> impl ExactSizeIterator<Item = &'i IndexedObject> + Clone + use<'i> {
        let key = (name.with_namespace(""), source);
        let in_source =
            find_equal_range(&self.by_source, |&index| self.objects[index].get_source_key().cmp(&key));
        let find_in_namespace = |namespace: &str| {
            find_equal_range(in_source, |&index| self.objects[index].get_name().namespace.cmp(namespace))
        };
        let matches = match (find_in_namespace(name.namespace), name.namespace) {
            ([], "") => in_source,
            ([], _) => find_in_namespace(""),
            (exact, _) => exact,
        };
        matches.iter().map(|&index| &self.objects[index])
    }
}

/// Memoizes one filter over the results of one lookup method of an [`ObjectIndex`]. Without it, n references to a name that
/// n objects share take quadratic time.
#[derive(Default)]
pub struct MatchCache(Mutex<HashMap<(ManifestId, usize), Vec<usize>>>);

impl MatchCache {
    /// Returns the first two results of `filter(matches)`, which is enough to tell a unique match from an ambiguous one.
    pub fn filter_first_two<'i, Matches, Filtered>(
        &self,
        index: &'i ObjectIndex,
        matches: Matches,
        filter: impl FnOnce(Matches) -> Filtered,
    ) -> Vec<&'i IndexedObject>
    where
        Matches: ExactSizeIterator<Item = &'i IndexedObject> + Clone,
        Filtered: Iterator<Item = &'i IndexedObject>,
    {
        // A lookup returns a range, which its first element and its length identify.
        let Some(key) =
            matches.clone().next().map(|first| (first.manifest_id, matches.len())).filter(|key| key.1 > 1)
        else {
            return filter(matches).collect();
        };
        let cached = lock_ignoring_poison(&self.0).get(&key).cloned();
        // `filter` may wait for rayon, so it runs outside the lock.
        let indexes = cached.unwrap_or_else(|| {
            let indexes = filter(matches)
                .take(2)
                .filter_map(|object| index.objects.element_offset(object))
                .collect_vec();
            lock_ignoring_poison(&self.0).insert(key, indexes.clone());
            indexes
        });
        indexes.into_iter().map(|position| &index.objects[position]).collect()
    }
}

/// Returns the range of `sorted` for which `compare` returns `Equal`.
fn find_equal_range<T>(sorted: &[T], compare: impl Fn(&T) -> std::cmp::Ordering) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| compare(item).is_lt())..];
    // Most ranges have at most one item, which needs no second binary search.
    let length =
        if rest.get(1).is_none_or(|second| compare(second).is_gt()) { rest.len().min(1) } else { rest.len() };
    &rest[..rest[..length].partition_point(|item| compare(item).is_eq())]
}
