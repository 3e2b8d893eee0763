//! Reports `check/duplicate` for an object that one source defines more than once.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use crate::check::index::{IndexedObject, ObjectName, SnapshotSide, SourceId};
use crate::check::input::manifest::{Manifest, scan_manifests};
use crate::check::locate::UnlocatedDiagnostic;
use crate::engine::{FieldPathRef, FindingCollector, Quoted, get_hasher};
use crate::report::ObjectReference;
use crate::rules::Config;
use crate::rules::repository::DUPLICATE_OBJECT;

/// Returns the hash of the group, kind, namespace and name of `manifest`, or `None` if it has no literal name.
pub fn hash_object_name(manifest: &Manifest) -> Option<u64> {
    let name = ObjectName::from_object(manifest.gvk, manifest.node.value);
    (name.is_resolved() && !name.kind.is_empty()).then(|| get_hasher().hash_one(name))
}

/// Reports each definition in `text` but the first. `text` is parsed only if `name_hashes`, the results of
/// [`hash_object_name`] for its manifests, are not unique.
pub fn find_duplicate_objects(
    text: &str,
    source: SourceId,
    mut name_hashes: impl Iterator<Item = u64>,
    config: &Config,
) -> Vec<UnlocatedDiagnostic> {
    if name_hashes.all_unique() {
        return Vec::new();
    }
    let read_identity = |manifest: &Manifest| {
        hash_object_name(manifest)?;
        let subject = ObjectReference::new(manifest.gvk, manifest.node.value);
        Some((IndexedObject::without_value(manifest, SnapshotSide::Head, source), Arc::new(subject)))
    };
    let (objects, mut names) = (scan_manifests(text, |_| true, read_identity).results, HashSet::default());
    let (metadata, mut diagnostics) = (FieldPathRef::ROOT.join_key("metadata"), Vec::new());
    for (object, subject) in objects.iter().filter(|(object, _)| !names.insert(object.get_name())) {
        let mut collector = FindingCollector::new(&config.policy, 1);
        collector.report_path(DUPLICATE_OBJECT, &metadata.join_key("name")).emit_duplicate(format_args!(
            "a previous document of the same file or output also defines {} with this kind and namespace, and only one definition takes effect; rename or remove one of them",
            Quoted::from_text(object.get_name().name)
        ));
        let findings = collector.into_result().findings.into_iter();
        diagnostics.extend(
            findings.map(|finding| UnlocatedDiagnostic::new(finding, subject.clone(), object.manifest_id)),
        );
    }
    diagnostics
}
