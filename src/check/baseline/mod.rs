//! The match stage: finds the old object that a manifest updates.

pub mod load;
mod source_index;

use std::sync::OnceLock;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::index::{IndexedObject, MatchCache, ObjectIndex, ObjectName, SnapshotSide, SourceId};
use super::input::file_system::FileSystem;
use super::input::manifest;
use super::input::prescan::KindFilter;
use super::input::source::{SourceContent, SourceKey, SourceRole};
use super::snapshot::{Snapshot, UnreadableSource};
use crate::engine::Escaped;
use crate::report::Failure;
use source_index::{IndexedSource, index_source};

pub enum BaselineMatch<T> {
    New,
    Found(T),
    /// An old object may exist, but cannot be identified or read. Contains the reason.
    Indeterminate(String),
}

impl<T> BaselineMatch<T> {
    pub fn and_then<U>(self, convert: impl FnOnce(T) -> BaselineMatch<U>) -> BaselineMatch<U> {
        match self {
            Self::New => BaselineMatch::New,
            Self::Found(old) => convert(old),
            Self::Indeterminate(reason) => BaselineMatch::Indeterminate(reason),
        }
    }
}

/// The objects of a base source that its head source still contains.
enum RetainedObjects {
    All,
    Subset(ObjectIndex),
}

pub struct Baseline {
    pub snapshot: Snapshot,
    /// Several files of `--old` can correspond to one head file.
    sources_by_key: HashMap<SourceKey, Vec<SourceId>>,
    unreadable_by_key: HashMap<SourceKey, usize>,
    /// For each kind, the index of the first unreadable source that may contain it and that is readable or removed in the
    /// head snapshot. Objects may have moved out of such a source. The key `None` matches all kinds.
    resolved_unreadable_by_kind: HashMap<Option<String>, usize>,
    /// For each base source, the head source with the same key.
    head_sources: Vec<Option<SourceId>>,
    /// One entry for each base source, computed on first use.
    retained_objects: Vec<OnceLock<RetainedObjects>>,
    applied_matches: MatchCache,
    moved_matches: MatchCache,
}

impl Baseline {
    /// Indexes the relevant objects of the base `snapshot`. Read errors are added to `failures` for the files of
    /// `--old`, but not for a Git revision, which the user cannot change.
    pub fn new(
        mut snapshot: Snapshot,
        head: &Snapshot,
        kind_filter: &KindFilter,
        failures: &mut Vec<Failure>,
    ) -> Self {
        let indexed_sources: Vec<_> =
            snapshot.par_iter_sources().map(|(id, source)| index_source(id, source, kind_filter)).collect();
        let mut objects = Vec::new();
        for IndexedSource { objects: source_objects, unreadable, failures: source_failures } in
            indexed_sources
        {
            objects.extend(source_objects);
            snapshot.unreadable_sources.extend(unreadable);
            failures.extend(
                source_failures.into_iter().filter(|_| matches!(snapshot.file_system, FileSystem::Disk)),
            );
        }
        if head.has_reference_index {
            objects.extend(snapshot.scan_core_objects(kind_filter));
        }
        snapshot.index = ObjectIndex::new(objects);

        let head_ids_by_key: HashMap<_, _> =
            head.iter_sources().map(|(id, source)| (&source.key, id)).collect();
        let head_unreadable_keys: HashSet<_> =
            head.unreadable_sources.iter().map(|unreadable| &unreadable.key).collect();
        let is_resolved = |unreadable: &UnreadableSource| match &unreadable.key {
            key if head_unreadable_keys.contains(key) => false,
            key if head_ids_by_key.contains_key(key) => !unreadable.prescan.is_unreadable,
            SourceKey::File(path) if matches!(snapshot.file_system, FileSystem::Revision(_)) => {
                !path.exists()
            }
            _ => true,
        };
        let mut resolved_unreadable_by_kind = HashMap::default();
        for (index, unreadable) in
            snapshot.unreadable_sources.iter().enumerate().filter(|(_, unreadable)| is_resolved(unreadable))
        {
            let kinds_in_source = unreadable.prescan.get_kinds().iter().cloned().map(Some);
            for kind in kinds_in_source.chain(unreadable.prescan.is_unreadable.then_some(None)) {
                resolved_unreadable_by_kind.entry(kind).or_insert(index);
            }
        }
        let mut sources_by_key = HashMap::<_, Vec<_>>::default();
        snapshot
            .iter_sources()
            .for_each(|(id, source)| sources_by_key.entry(source.key.clone()).or_default().push(id));
        Self {
            sources_by_key,
            unreadable_by_key: snapshot
                .unreadable_sources
                .iter()
                .enumerate()
                .map(|(index, unreadable)| (unreadable.key.clone(), index))
                .collect(),
            resolved_unreadable_by_kind,
            head_sources: snapshot
                .iter_sources()
                .map(|(_, source)| head_ids_by_key.get(&source.key).copied())
                .collect(),
            retained_objects: snapshot.iter_sources().map(|_| OnceLock::new()).collect(),
            applied_matches: MatchCache::default(),
            moved_matches: MatchCache::default(),
            snapshot,
        }
    }

    /// Returns the old version of the object `name` in the head source `source`.
    pub fn find_old_object(
        &self,
        name: ObjectName,
        source: SourceId,
        head: &Snapshot,
    ) -> BaselineMatch<&IndexedObject> {
        match self.match_object(name, source, head) {
            BaselineMatch::Found(old_object) if self.is_uninstalled(old_object) => BaselineMatch::New,
            result => result,
        }
    }

    /// Returns true if the old `object` is deleted with its deployment, even if the head has an object with its name.
    pub fn is_uninstalled(&self, object: &IndexedObject) -> bool {
        let policy = self.snapshot[object.manifest_id.source].removal;
        policy.is_uninstalled
            && !policy.is_manual
            && policy.pruning.deletes_object(object.decode_value(&Bump::new()))
    }

    fn match_object(
        &self,
        name: ObjectName,
        source: SourceId,
        head: &Snapshot,
    ) -> BaselineMatch<&IndexedObject> {
        if !name.is_resolved() {
            return BaselineMatch::New;
        }
        let (index, key) = (&self.snapshot.index, &head[source].key);
        let base_ids = self.sources_by_key.get(key).into_iter().flatten();
        let by_source = base_ids.map(|&base_id| index.find_matches_in_source(name, base_id));
        match (by_source.clone().flatten().next(), by_source.map(|matches| matches.len()).sum::<usize>()) {
            (None, _) => {}
            (Some(old_object), 1) => return BaselineMatch::Found(old_object),
            (_, count) => {
                return BaselineMatch::Indeterminate(format!(
                    "the old version of this source has {count} objects with this kind and name"
                ));
            }
        }
        if let Some(unreadable) = self.find_unreadable_source(key) {
            return BaselineMatch::Indeterminate(unreadable.reason.clone());
        }
        let mut copy_origin = None;
        let is_applied =
            |object: &&IndexedObject| self.snapshot[object.manifest_id.source].role == SourceRole::Manifests;
        for name_matches in index.find_matches(name) {
            // If the old object is still in its source, it did not move: the new object is a copy, such as a new
            // overlay.
            let has_moved =
                |object: &&IndexedObject| is_applied(object) && !self.is_retained_in_source(object, head);
            let applied = self
                .applied_matches
                .filter_first_two(index, name_matches.iter(), |matches| matches.filter(is_applied));
            match self
                .moved_matches
                .filter_first_two(index, name_matches.iter(), |matches| matches.filter(has_moved))[..]
            {
                [] => copy_origin = copy_origin.or(applied.first().copied()),
                [old_object] if copy_origin.is_none() => return BaselineMatch::Found(old_object),
                _ => {
                    return BaselineMatch::Indeterminate(
                        "several old objects have this kind and name, and none is in the same file or build"
                            .into(),
                    );
                }
            }
        }
        let has_other_root = |original: &&IndexedObject| {
            let roots = self.snapshot[original.manifest_id.source].key.get_root().zip(key.get_root());
            roots.is_some_and(|(old_root, root)| old_root != root)
        };
        if let Some(original) = copy_origin.filter(|original| !has_other_root(original)) {
            let source_name = Escaped(&self.snapshot[original.manifest_id.source].name);
            return BaselineMatch::Indeterminate(format!(
                "the old object with this name is still in {source_name}"
            ));
        }
        let indexes = [Some(name.kind.into()), None].map(|kind| self.resolved_unreadable_by_kind.get(&kind));
        indexes.into_iter().flatten().min().map_or(BaselineMatch::New, |&index| {
            BaselineMatch::Indeterminate(self.snapshot.unreadable_sources[index].reason.clone())
        })
    }

    /// Returns the base source that corresponds to the head source with `key`.
    pub fn find_source(&self, key: &SourceKey) -> Option<SourceId> {
        self.sources_by_key.get(key)?.first().copied()
    }

    /// Returns the head source that corresponds to the base source `id`.
    pub fn get_head_source(&self, id: SourceId) -> Option<SourceId> {
        self.head_sources[id.0]
    }

    /// Returns the head object `name` if it is outside the checked paths and the baseline comes from `--old`, which
    /// need not contain the rest of the repository.
    pub fn find_unchanged_object<'h>(
        &self,
        name: ObjectName,
        source: SourceId,
        head: &'h Snapshot,
    ) -> Option<&'h IndexedObject> {
        let is_partial = matches!(self.snapshot.file_system, FileSystem::Disk);
        head.find_final_object(name, Some(source))
            .filter(|object| is_partial && !head[object.manifest_id.source].is_checked)
    }

    pub fn find_unreadable_source(&self, key: &SourceKey) -> Option<&UnreadableSource> {
        let index = match key {
            _ if self.unreadable_by_key.is_empty() => None,
            SourceKey::File(path) | SourceKey::Build(path) => self.unreadable_by_key.get(key).or_else(|| {
                path.ancestors()
                    .find_map(|ancestor| self.unreadable_by_key.get(&SourceKey::File(ancestor.into())))
            }),
            _ => self.unreadable_by_key.get(key),
        };
        index.map(|&index| &self.snapshot.unreadable_sources[index])
    }

    /// Returns true if the file or build that contained the old `object` still contains it in `head`.
    pub fn is_retained_in_source(&self, object: &IndexedObject, head: &Snapshot) -> bool {
        let (id, retained) = (object.manifest_id.source, &self.retained_objects[object.manifest_id.source.0]);
        // `get_or_init` could deadlock: a thread that waits for rayon runs other tasks, which may call this method.
        if retained.get().is_none() {
            _ = retained.set(self.read_retained_objects(id, head));
        }
        match retained.get() {
            Some(RetainedObjects::Subset(index)) => !index.find_by_name(object.get_name()).is_empty(),
            _ => true,
        }
    }

    fn read_retained_objects(&self, id: SourceId, head: &Snapshot) -> RetainedObjects {
        let base_source = &self.snapshot[id];
        let text = match (self.head_sources[id.0].map(|head_source| &head[head_source]), &base_source.key) {
            // A file of `--old` without a head counterpart has its own path as key, and retains no objects.
            (_, SourceKey::File(path))
                if *path == base_source.path && matches!(self.snapshot.file_system, FileSystem::Disk) =>
            {
                None
            }
            (Some(head_source), _)
                if matches!(head_source.role, SourceRole::Manifests | SourceRole::Excluded) =>
            {
                head_source.read_text().ok()
            }
            (None, SourceKey::File(path)) if path.is_file() => SourceContent::File.read_text(path).ok(),
            _ => None,
        };
        match text {
            Some(text) if base_source.read_text().is_ok_and(|old_text| old_text == text) => {
                RetainedObjects::All
            }
            text => RetainedObjects::Subset(ObjectIndex::new(
                scan_object_names(&text.unwrap_or_default(), id).results,
            )),
        }
    }
}

/// Returns the objects in `text`, with their names but without their values.
fn scan_object_names(text: &str, source: SourceId) -> manifest::ScanResult<'_, IndexedObject> {
    manifest::scan_manifests(
        text,
        |_| true,
        |manifest| Some(IndexedObject::without_value(manifest, SnapshotSide::Head, source)),
    )
}
