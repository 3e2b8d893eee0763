//! The names of the objects that the head snapshot still contains, including those in excluded files.

use std::path::Path;

use foldhash::HashSet;
use rayon::prelude::*;

use super::context::ValidationContext;
use crate::check::baseline::Baseline;
use crate::check::index::{IndexedObject, ObjectIndex, ObjectName, SnapshotSide};
use crate::check::input::manifest::{Manifest, scan_manifests};
use crate::check::input::prescan::{PrescanResult, is_cluster_api_kind};
use crate::check::input::source::{Source, SourceRole, is_lfs_or_encrypted};
use crate::check::snapshot::Snapshot;
use crate::check::store::ObjectStore;

pub struct HeadInventory {
    /// The objects that the base snapshot has too, with the same namespace.
    existing: ObjectIndex,
    added: ObjectIndex,
    /// The merged prescan of the sources that cannot be read, parsed or rendered.
    pub unreadable_prescan: PrescanResult,
}

impl HeadInventory {
    /// Parses each source that may contain a Cluster API object, a Namespace or a Secret.
    pub fn from_context(context: &ValidationContext) -> Self {
        let ValidationContext { store: ObjectStore { head, baseline, .. }, kind_filter, .. } = *context;
        let may_be_applied = |source: &Source| {
            let is_unbuilt =
                source.role == SourceRole::BuildInput && source.is_unbuilt_input && !source.is_orphaned;
            source.is_applied() || source.role == SourceRole::Excluded || is_unbuilt
        };
        let sources = head.par_iter_sources().filter(|(_, source)| may_be_applied(source));
        let scan_source = |(id, source): (_, &Source)| {
            let prescan = source.get_prescan(kind_filter);
            match source.read_text().ok().filter(|text| !is_lfs_or_encrypted(text)) {
                Some(text) if prescan.contains_any_kind(is_cluster_api_kind) || prescan.has_core_kind() => {
                    let index_name = |manifest: &Manifest| {
                        Some(IndexedObject::from_name(manifest, SnapshotSide::Head, id))
                    };
                    let scan = scan_manifests(&text, |_| true, index_name);
                    (scan.results, (!scan.unparsable.is_empty()).then(|| prescan.clone()))
                }
                // A source that was already unreadable in the base snapshot is unlikely to have received an object.
                None if baseline
                    .and_then(|baseline| baseline.find_unreadable_source(&source.key))
                    .is_none() =>
                {
                    (Vec::new(), Some(PrescanResult::new_unreadable()))
                }
                _ => (Vec::new(), None),
            }
        };
        let (objects, unreadable_prescans): (Vec<_>, Vec<_>) = sources.map(scan_source).unzip();
        let old_objects = baseline.into_iter().flat_map(|baseline| baseline.snapshot.iter_applied_objects());
        let old_names: HashSet<_> = old_objects.map(IndexedObject::get_name).collect();
        let (existing, added) = objects
            .into_iter()
            .flatten()
            .partition(|object: &IndexedObject| old_names.contains(&object.get_name()));
        let unrendered_prescans = head.unreadable_sources.iter().map(|unreadable| &unreadable.prescan);
        let prescans = unreadable_prescans.iter().flatten().chain(unrendered_prescans);
        Self {
            existing: ObjectIndex::new(existing),
            added: ObjectIndex::new(added),
            unreadable_prescan: prescans.fold(PrescanResult::default(), PrescanResult::merge),
        }
    }

    pub fn contains_object(&self, name: ObjectName) -> bool {
        self.iter_matches(name).next().is_some()
    }

    /// Returns true if the head still applies the old `object`. An object under another root counts only if it is new
    /// there, since it otherwise belongs to another cluster.
    pub fn retains_object(&self, object: &IndexedObject, baseline: &Baseline, head: &Snapshot) -> bool {
        let (base, name) = (&baseline.snapshot, object.get_name());
        let old_root = base[object.manifest_id.source].key.get_root();
        self.iter_matches(name).any(|holder| {
            let key = &head[holder.manifest_id.source].key;
            let is_new = || {
                baseline
                    .find_source(key)
                    .filter(|&id| base[id].is_applied())
                    .is_none_or(|id| base.index.find_matches_in_source(name, id).len() == 0)
            };
            old_root.zip(key.get_root()).is_none_or(|(old_root, root)| old_root == root || is_new())
        })
    }

    pub fn contains_under_root(&self, name: ObjectName, root: &Path, head: &Snapshot) -> bool {
        self.iter_matches(name).any(|holder| head[holder.manifest_id.source].key.get_root() == Some(root))
    }

    /// An empty namespace matches any namespace, but only for an added object: an existing one is a different object.
    fn iter_matches(&self, name: ObjectName) -> impl Iterator<Item = &IndexedObject> {
        self.existing.find_by_name(name).iter().chain(self.added.find_matches(name).into_iter().flatten())
    }
}
