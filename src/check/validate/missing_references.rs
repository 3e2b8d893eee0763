//! Reports `capi/reference-missing`. It covers unchanged and unchecked referrers too, since a change to a target's file
//! can break them.

use std::cell::LazyCell;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::context::ValidationContext;
use super::inventory::HeadInventory;
use super::reader::get_stored_object;
use crate::check::baseline::BaselineMatch;
use crate::check::index::{IndexedObject, ObjectName, SourceId};
use crate::check::input::file_system::FileSystem;
use crate::check::input::prescan::{is_cluster_api_group, is_cluster_api_kind, is_template_kind};
use crate::check::locate::UnlocatedDiagnostic;
use crate::check::snapshot::Snapshot;
use crate::check::store::ObjectStore;
use crate::engine::{Escaped, FieldPath, Json};
use crate::rules::cluster_api::references::{
    CLASS_NAME_PATH, REFERENCE_MISSING, Reference, SECRET_KIND, collect_references, iter_referrer_kinds,
};
use crate::rules::cluster_api::{CLUSTERS, RULE_SET};
use crate::rules::{Gvk, Lookup, ObjectKey, decode_item};

/// The state of a reference's field before the change.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OldState {
    Resolved,
    /// The field had the same finding.
    Preexisting,
    Unresolved,
}

/// A reference whose target is not among the applied manifests.
struct MissingReference<'a> {
    referrer: &'a IndexedObject,
    field: FieldPath,
    /// The group, kind, namespace and name of the target.
    target: [String; 4],
    description: String,
    was_resolved: bool,
    /// The target in the base snapshot.
    old_target: Option<&'a IndexedObject>,
}

/// The kinds that each scope of a snapshot contains.
type ScopeKinds<'a> = HashSet<(Option<SourceId>, &'a str, &'a str)>;

fn collect_scope_kinds(snapshot: &Snapshot) -> ScopeKinds<'_> {
    let objects = snapshot
        .iter_applied_objects()
        .filter(|object| !snapshot[object.manifest_id.source].is_unbuilt_input);
    objects
        .map(|object| {
            let Gvk { group, kind, .. } = object.get_gvk();
            (snapshot.get_scope(Some(object.manifest_id.source)), group, kind)
        })
        .collect()
}

/// The targets in `guarded_names` are skipped, because their removal already has a finding.
pub fn find_missing_references(
    context: &ValidationContext,
    inventory: &LazyCell<HeadInventory, impl FnOnce() -> HeadInventory>,
    guarded_names: &HashSet<ObjectName>,
) -> Vec<UnlocatedDiagnostic> {
    let (config, head) = (&context.validator.config, context.store.head);
    if !config.is_enabled(&RULE_SET) || !head.has_reference_index {
        return Vec::new();
    }
    let finder = ReferenceFinder {
        context,
        head_kinds: collect_scope_kinds(head),
        base_kinds: context.store.baseline.map_or_default(|baseline| collect_scope_kinds(&baseline.snapshot)),
    };
    let referrers: Vec<_> =
        iter_referrer_kinds().map(|(group, kind)| head.index.find_by_kind(group, kind)).collect();
    let missing: Vec<_> = referrers
        .into_par_iter()
        .flatten()
        .map_init(Bump::new, |arena, referrer| {
            arena.reset();
            finder.collect_missing_references(referrer, arena)
        })
        .flatten_iter()
        .collect();

    let kinds_with_placeholders: LazyCell<HashSet<_>, _> = LazyCell::new(|| {
        let names = head.iter_applied_objects().map(IndexedObject::get_name);
        names.filter(|name| name.has_placeholder()).map(|name| name.kind).collect()
    });
    let mut diagnostics = Vec::new();
    for references in missing.chunk_by(|left, right| left.referrer.manifest_id == right.referrer.manifest_id)
    {
        let referrer = references[0].referrer;
        diagnostics.extend(context.report_on_object(referrer, |collector| {
            for MissingReference { field, target, description, was_resolved, old_target, .. } in references {
                let [group, kind, namespace, name] = target;
                let name = ObjectName { kind, group, name, namespace };
                if old_target.is_some_and(|old| guarded_names.contains(&old.get_name())) || inventory.contains_object(name) {
                    continue;
                }
                let (is_warning, explanation) = if !was_resolved {
                    (true, format!(", although other objects of kind {} are; add it, or correct this name unless it is created elsewhere", Escaped(kind)))
                } else if old_target.is_some_and(|old| !context.store.get_snapshot(old.manifest_id.side)[old.manifest_id.source].removal.pruning.deletes_object(old.decode_value(&Bump::new()))) {
                    (true, "; it is exempt from pruning, so it remains only in the cluster; restore it, or update this reference".into())
                } else if inventory.unreadable_prescan.may_contain_kind(kind)
                    || head[referrer.manifest_id.source].is_unbuilt_input
                    || name.has_placeholder()
                    || kinds_with_placeholders.contains(name.kind)
                {
                    (true, ", unless a source that was not rendered or a name with a placeholder defines it; add it, or correct this name".into())
                } else {
                    (kind == SECRET_KIND, ", although this field resolved before the change; add or restore it, or correct this name".into())
                };
                field.with_path_ref(|path| {
                    collector.report_path(REFERENCE_MISSING, path).warn_if(is_warning).emit_invalid(format_args!("{description} is not among the applied manifests{explanation}"));
                });
            }
        }));
    }
    diagnostics
}

struct ReferenceFinder<'a> {
    context: &'a ValidationContext<'a>,
    head_kinds: ScopeKinds<'a>,
    base_kinds: ScopeKinds<'a>,
}

impl<'a> ReferenceFinder<'a> {
    fn collect_missing_references(
        &self,
        referrer: &'a IndexedObject,
        arena: &Bump,
    ) -> Vec<MissingReference<'a>> {
        let ObjectStore { head, baseline, .. } = self.context.store;
        let (gvk, source) = (referrer.get_gvk(), referrer.manifest_id.source);
        if !head[source].is_applied() || !head[source].is_checked && baseline.is_none() {
            return Vec::new();
        }
        let object = referrer.decode_value(arena);
        let mut references = collect_references(gvk, object);
        // The topology controller creates the other targets of a Cluster with a class.
        let has_topology = !object.get_path("spec.topology").is_null() && gvk.kind == CLUSTERS.name;
        references.retain(|reference| {
            (!has_topology || reference.canonical_path == CLASS_NAME_PATH)
                && self.is_absent(reference.target, source, arena)
        });
        if references.is_empty() {
            return Vec::new();
        }
        let (old_object, old_source) = self.find_old_referrer(referrer, arena).unwrap_or_default();
        let old_targets: HashMap<_, _> = collect_references(gvk, old_object)
            .into_iter()
            .map(|old| ((old.canonical_path, old.worker_class), old.target))
            .collect();
        let to_missing_reference = |reference: Reference| {
            let (target, name) = (reference.target, ObjectName::from_key(reference.target));
            let old_target = baseline
                .and_then(|baseline| baseline.snapshot.resolve_reference(name, old_source).first().copied());
            let is_target_checked = baseline
                .zip(old_target)
                .is_some_and(|(baseline, old)| baseline.snapshot[old.manifest_id.source].is_checked);
            // An object with a UID was exported from the cluster, so it exists there. So does an object of `--old` that
            // corresponds to no checked path, because the checked paths need not repeat it.
            let is_stored = baseline.zip(old_target).is_some_and(|(baseline, old)| {
                !old.decode_value(arena).get_path("metadata.uid").is_null()
                    || matches!(baseline.snapshot.file_system, FileSystem::Disk) && !is_target_checked
            });
            if is_stored || !head[source].is_checked && !is_target_checked {
                return None;
            }
            let old_state = old_targets
                .get(&(reference.canonical_path, reference.worker_class))
                .map_or(OldState::Unresolved, |&old_key| {
                    self.resolve_old_target(old_key, target, source, old_source, arena)
                });
            // A ClusterClass usually patches the Secret name in its templates.
            let may_be_patched = name.kind == SECRET_KIND && is_template_kind(gvk.kind);
            let is_reported = match old_state {
                OldState::Resolved => true,
                OldState::Preexisting => false,
                OldState::Unresolved => {
                    !may_be_patched
                        && self.head_kinds.contains(&(head.get_scope(Some(source)), name.group, name.kind))
                }
            };
            is_reported.then(|| MissingReference {
                referrer,
                field: reference.to_field_path(),
                target: [name.group, name.kind, name.namespace, name.name].map(String::from),
                description: reference.to_string(),
                was_resolved: old_state == OldState::Resolved,
                old_target,
            })
        };
        references.into_iter().filter_map(to_missing_reference).collect()
    }

    /// Returns true if `target` has an indexed kind, and neither the manifests nor the cluster contain it.
    fn is_absent(&self, target: ObjectKey, source: SourceId, arena: &Bump) -> bool {
        let (ObjectStore { head, client, .. }, Gvk { group, kind, .. }) = (self.context.store, target.gvk);
        // `check` never reads a Secret from the cluster.
        let is_indexed = if kind == SECRET_KIND {
            client.is_none()
        } else {
            is_cluster_api_group(group) && is_cluster_api_kind(kind)
        };
        is_indexed
            && head.resolve_reference(ObjectName::from_key(target), Some(source)).is_empty()
            && (client.is_none() || matches!(get_stored_object(client, target, arena), Lookup::NotFound))
    }

    /// Returns the old version of `referrer`, and its source unless it is a stored object.
    fn find_old_referrer<'b>(
        &self,
        referrer: &IndexedObject,
        arena: &'b Bump,
    ) -> Option<(Json<'b>, Option<SourceId>)> {
        let (ObjectStore { head, baseline, client, .. }, name) = (self.context.store, referrer.get_name());
        let Some(baseline) = baseline else {
            let key = ObjectKey { gvk: referrer.get_gvk(), namespace: name.namespace, name: name.name };
            return Some((get_stored_object(client, key, arena).into_option()?, None));
        };
        let BaselineMatch::Found(old) = baseline.find_old_object(name, referrer.manifest_id.source, head)
        else {
            return None;
        };
        Some((decode_item(arena.alloc_str(old.as_json_str()), arena), Some(old.manifest_id.source)))
    }

    /// Resolves `old_key`, the old value of the field that now names `new_key`, among the objects before the change.
    fn resolve_old_target(
        &self,
        old_key: ObjectKey,
        new_key: ObjectKey,
        head_source: SourceId,
        old_source: Option<SourceId>,
        arena: &Bump,
    ) -> OldState {
        let (ObjectStore { head, baseline, client, .. }, name) =
            (self.context.store, ObjectName::from_key(old_key));
        let (is_resolved, had_other_objects) = match baseline {
            Some(baseline) => (
                !baseline.snapshot.resolve_reference(name, old_source).is_empty()
                    || baseline.find_unchanged_object(name, head_source, head).is_some(),
                self.base_kinds.contains(&(baseline.snapshot.get_scope(old_source), name.group, name.kind)),
            ),
            None => (matches!(get_stored_object(client, old_key, arena), Lookup::Found(_)), true),
        };
        if is_resolved {
            OldState::Resolved
        } else if had_other_objects && (old_key.gvk, old_key.name) == (new_key.gvk, new_key.name) {
            OldState::Preexisting
        } else {
            OldState::Unresolved
        }
    }
}
