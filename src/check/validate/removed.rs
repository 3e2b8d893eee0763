//! Finds the parts of clusters that were under the checked paths and that nothing applies now. A GitOps sync with
//! pruning deletes them.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use super::context::ValidationContext;
use super::inventory::HeadInventory;
use crate::check::baseline::Baseline;
use crate::check::index::{IndexedObject, ObjectName, SourceId};
use crate::check::input::file_system::FileSystem;
use crate::check::input::source::SourceKey;
use crate::check::locate::UnlocatedDiagnostic;
use crate::check::snapshot::Snapshot;
use crate::rules::cluster_api::CLUSTERS;
use crate::rules::cluster_api::references::{CLASS_NAME_PATH, CLUSTER_NAME_PATH, collect_references};
use crate::rules::deletion;
use crate::rules::pruning::Pruning;
use crate::rules::removal::{ClusterPart, Removal, Uncertainty, is_protected_cluster};
use crate::rules::repository::CLUSTER_REMOVED;

#[derive(Default)]
pub struct RemovalResult<'a> {
    pub diagnostics: Vec<UnlocatedDiagnostic>,
    /// The removed objects that have a finding of `cluster/delete-part` or `cluster/protected`.
    pub guarded_names: HashSet<ObjectName<'a>>,
}

/// A part of a cluster in the base snapshot that a sync deletes.
pub struct RemovedPart<'a> {
    pub part: ClusterPart,
    pub object: &'a IndexedObject,
    pub uncertainty: Option<Uncertainty>,
}

/// Returns the removed parts, in the order of [`ClusterPart`].
pub fn list_removed_parts<'a>(
    context: &ValidationContext<'a>,
    baseline: &'a Baseline,
    inventory: &LazyCell<HeadInventory, impl FnOnce() -> HeadInventory>,
) -> Vec<RemovedPart<'a>> {
    let (config, head, base) = (&context.validator.config, context.store.head, &baseline.snapshot);
    let parts = base
        .iter_applied_objects()
        .filter(|object| base[object.manifest_id.source].is_checked && object.get_name().is_resolved())
        .filter_map(|object| Some((ClusterPart::from_gvk(object.get_gvk(), config)?, object)))
        .collect_vec();
    let missing: Vec<_> =
        parts.into_par_iter().filter(|(_, object)| has_left_source(object, baseline, head)).collect();
    let uncertainties = LazyCell::new(|| UncertaintyIndex::new(base, head));
    missing
        .into_iter()
        .filter(|(_, object)| {
            // A Helm upgrade deletes an object that has left the release even if another deployment has adopted it.
            base[object.manifest_id.source].removal.pruning == Pruning::HelmUpgrade
                || baseline.is_uninstalled(object)
                || !inventory.retains_object(object, baseline, head)
        })
        .unique_by(|(_, object)| object.get_name())
        .sorted_by_key(|(part, _)| *part)
        .map(|(part, object)| RemovedPart {
            part,
            object,
            uncertainty: uncertainties.find_uncertainty(object, base, inventory),
        })
        .collect()
}

pub fn find_removed_objects<'a>(
    context: &ValidationContext<'a>,
    inventory: &LazyCell<HeadInventory, impl FnOnce() -> HeadInventory>,
) -> RemovalResult<'a> {
    let (config, mut result) = (&context.validator.config, RemovalResult::default());
    let Some(baseline) = context.store.baseline.filter(|_| config.is_enabled(&deletion::RULE_SET)) else {
        return result;
    };
    let (base, removed) = (&baseline.snapshot, list_removed_parts(context, baseline, inventory));
    if removed.is_empty() {
        return result;
    }

    let removed_names: HashSet<_> = removed.iter().map(|removed| removed.object.get_name()).collect();
    let (owners, mut warned_clusters) = (OwnerIndex::from_snapshot(base), HashSet::default());
    for RemovedPart { part, object, uncertainty } in removed {
        for owner in owners.find_owners(part, object, base) {
            // If the Cluster is removed too, only the Cluster is reported.
            if part != ClusterPart::Cluster
                && owner.is_some_and(|owner| removed_names.contains(&owner.get_name()))
            {
                continue;
            }
            // Another root has its own Namespace with this name.
            let owner_root = owner.and_then(|owner| base[owner.manifest_id.source].key.get_root());
            if part == ClusterPart::Namespace
                && owner_root.is_some_and(|root| {
                    inventory.contains_under_root(object.get_name(), root, context.store.head)
                })
            {
                continue;
            }
            let arena = Bump::new();
            let removal = Removal {
                part,
                object: object.decode_value(&arena),
                cluster_name: owner.map(|owner| owner.get_name().name),
                is_cluster_protected: owner
                    .is_some_and(|owner| is_protected_cluster(owner.decode_value(&arena))),
                is_cluster_retained: owner.is_some_and(|owner| {
                    inventory.contains_object(owner.get_name())
                        || !base[owner.manifest_id.source]
                            .removal
                            .pruning
                            .deletes_object(owner.decode_value(&arena))
                }),
                uncertainty,
            };
            // Without a Cluster, the parts of one cluster are recognized by their common name.
            let ObjectName { namespace, name, .. } = owner.unwrap_or(object).get_name();
            let rule = removal.select_rule();
            if rule == CLUSTER_REMOVED && !warned_clusters.insert((namespace, name)) {
                continue;
            }
            let diagnostics = context.report_on_object(object, |collector| removal.report_finding(collector));
            if deletion::RULES.contains(&rule) && !diagnostics.is_empty() {
                result.guarded_names.insert(object.get_name());
            }
            result.diagnostics.extend(diagnostics);
        }
    }
    result
}

/// Returns true if the source of the old `object` no longer applies it, and a sync would prune it.
fn has_left_source(object: &IndexedObject, baseline: &Baseline, head: &Snapshot) -> bool {
    let is_orphaned =
        baseline.get_head_source(object.manifest_id.source).is_some_and(|id| head[id].is_orphaned);
    (is_orphaned || baseline.is_uninstalled(object) || !baseline.is_retained_in_source(object, head)) && {
        let arena = Bump::new();
        let value = object.decode_value(&arena);
        // An object with a UID was exported from a cluster, and a controller may have created it.
        value.get_path("metadata.uid").is_null()
            && baseline.snapshot[object.manifest_id.source].removal.pruning.deletes_object(value)
    }
}

/// The facts that make a removal uncertain.
struct UncertaintyIndex<'a> {
    /// The paths that changed between the merge base and the base revision.
    diverged_paths: HashSet<PathBuf>,
    referenced_directories: HashSet<&'a Path>,
    unreadable_keys: HashSet<&'a SourceKey>,
}

impl<'a> UncertaintyIndex<'a> {
    fn new(base: &Snapshot, head: &'a Snapshot) -> Self {
        Self {
            diverged_paths: match &base.file_system {
                FileSystem::Revision(revision) => {
                    revision.list_changes_since_merge_base().into_iter().collect()
                }
                _ => HashSet::default(),
            },
            referenced_directories: head.kustomizations.collect_referenced_directories(),
            unreadable_keys: head.unreadable_sources.iter().map(|unreadable| &unreadable.key).collect(),
        }
    }

    fn find_uncertainty(
        &self,
        object: &IndexedObject,
        base: &Snapshot,
        inventory: &HeadInventory,
    ) -> Option<Uncertainty> {
        let source = &base[object.manifest_id.source];
        let has_diverged = if source.is_file() {
            source.path.ancestors().any(|path| self.diverged_paths.contains(path))
        } else {
            !self.diverged_paths.is_empty()
        };
        if source.removal.is_manual {
            return Some(Uncertainty::ManualSync);
        } else if source.removal.is_suspended {
            return Some(Uncertainty::Suspended);
        } else if has_diverged {
            return Some(Uncertainty::OutdatedBranch);
        }
        // A kustomization that another one now refers to may still be applied directly.
        let is_referenced = matches!(&source.key, SourceKey::Build(directory) if self.referenced_directories.contains(&**directory));
        let may_be_unreadable = self.unreadable_keys.contains(&source.key)
            || inventory.unreadable_prescan.may_contain_kind(object.get_name().kind);
        // The input of a failed build may never have been applied under this name.
        (source.is_unbuilt_input || is_referenced || may_be_unreadable)
            .then_some(Uncertainty::UnreadableSource)
    }
}

/// The kind and name in a Cluster's reference, and that Cluster's source and namespace. `None` matches any.
type OwnerKey<'a> = (String, String, Option<SourceId>, Option<&'a str>);

/// The Clusters of the base snapshot.
#[derive(Default)]
struct OwnerIndex<'a> {
    /// By control plane and by infrastructure cluster.
    by_reference: HashMap<OwnerKey<'a>, &'a IndexedObject>,
    by_namespace: HashMap<&'a str, Vec<&'a IndexedObject>>,
}

impl<'a> OwnerIndex<'a> {
    fn from_snapshot(base: &'a Snapshot) -> Self {
        let mut owners = Self::default();
        for cluster in
            base.iter_applied_objects().filter(|object| CLUSTERS.matches_group_kind(object.get_gvk()))
        {
            let (arena, namespace) = (Bump::new(), cluster.get_name().namespace);
            owners.by_namespace.entry(namespace).or_default().push(cluster);
            let references = collect_references(cluster.get_gvk(), cluster.decode_value(&arena));
            for (reference, source, namespace) in iproduct!(
                references.iter().filter(|reference| reference.canonical_path != CLASS_NAME_PATH),
                [Some(cluster.manifest_id.source), None],
                [Some(namespace), None]
            ) {
                let key = (reference.target.gvk.kind.into(), reference.target.name.into(), source, namespace);
                owners.by_reference.insert(key, cluster);
            }
        }
        owners
    }

    /// Returns one item for each cluster that `object` is a part of. It is `None` if the Cluster has no manifest.
    fn find_owners(
        &self,
        part: ClusterPart,
        object: &'a IndexedObject,
        base: &'a Snapshot,
    ) -> Vec<Option<&'a IndexedObject>> {
        let (ObjectName { kind, name, namespace, .. }, source) =
            (object.get_name(), Some(object.manifest_id.source));
        match part {
            ClusterPart::Cluster => vec![Some(object)],
            ClusterPart::Namespace => {
                self.by_namespace.get(name).into_iter().flatten().copied().map(Some).collect()
            }
            ClusterPart::Pool => {
                let arena = Bump::new();
                let cluster_name = object.decode_value(&arena).get_path(CLUSTER_NAME_PATH).as_str_or_empty();
                let key = CLUSTERS.build_key(namespace, cluster_name);
                vec![base.resolve_reference(ObjectName::from_key(key), source).first().copied()]
            }
            // Prefers a Cluster in the same source, and then one in the same namespace. An empty namespace matches any.
            ClusterPart::GuardedInfrastructure
            | ClusterPart::OtherInfrastructure
            | ClusterPart::ControlPlane => {
                let fallback_namespace = (!namespace.is_empty()).then_some("");
                let mut keys = iproduct!([source, None], [Some(namespace), fallback_namespace]);
                vec![keys.find_map(|(source, namespace)| {
                    self.by_reference.get(&(kind.into(), name.into(), source, namespace)).copied()
                })]
            }
        }
    }
}
