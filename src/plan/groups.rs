//! Groups the control planes, worker pools and infrastructure clusters of a snapshot by their cluster.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use bumpalo::Bump;
use foldhash::HashMap;
use rayon::prelude::*;

use crate::check::index::{IndexedObject, ManifestId, ObjectName, SnapshotSide, SourceId};
use crate::check::snapshot::Snapshot;
use crate::engine::get_hasher;
use crate::rules::cluster_api::references::CLUSTER_NAME_PATH;
use crate::rules::cluster_api::replacement::read_reference;
use crate::rules::cluster_api::{CLUSTER_NAME_LABEL, CLUSTERS, is_topology_owned};
use crate::rules::removal::ClusterPart;
use crate::rules::{Config, ObjectKey};

/// Resolves the references of one snapshot.
pub struct ReferenceResolver<'a> {
    pub snapshot: &'a Snapshot,
    pub config: &'a Config,
    /// The objects in plain files, by the hash of their name and directory.
    by_directory: HashMap<u64, &'a IndexedObject>,
}

impl<'a> ReferenceResolver<'a> {
    pub fn new(snapshot: &'a Snapshot, config: &'a Config) -> Self {
        let entries = snapshot.iter_applied_objects().filter_map(|object| {
            Some((hash_directory_key(snapshot, object.get_name(), object.manifest_id.source)?, object))
        });
        Self { snapshot, config, by_directory: entries.collect() }
    }

    /// Returns the object `key` from `source`, else from its directory, since the directories of a repository often
    /// repeat names, and else the only one in the snapshot.
    pub fn resolve_reference(&self, key: ObjectKey, source: SourceId) -> Option<&'a IndexedObject> {
        let (snapshot, name) = (self.snapshot, ObjectName::from_key(key));
        let find_in_directory =
            || self.by_directory.get(&hash_directory_key(snapshot, name, source)?).copied();
        let find_in_snapshot = || match snapshot.resolve_reference(name, Some(source))[..] {
            [object] => Some(object),
            _ => None,
        };
        snapshot
            .index
            .find_matches_in_source(name, source)
            .next()
            .or_else(find_in_directory)
            .or_else(find_in_snapshot)
    }
}

fn hash_directory_key(snapshot: &Snapshot, name: ObjectName, source: SourceId) -> Option<u64> {
    let source = &snapshot[source];
    source.is_file().then(|| get_hasher().hash_one((name, source.path.parent())))
}

/// The identity of a cluster in one snapshot.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKey {
    Manifest(ManifestId),
    /// The snapshot has no manifest of the Cluster, so only objects in the same scope are known to share it.
    Undefined {
        scope: Option<SourceId>,
        namespace: String,
        name: String,
    },
}

pub struct ClusterGroup<'a> {
    pub key: GroupKey,
    pub namespace: &'a str,
    pub name: String,
    /// The source of the Cluster, or else of the first member.
    pub source: SourceId,
    pub cluster: Option<&'a IndexedObject>,
    /// The infrastructure cluster, the control plane and the worker pools, in that order.
    pub members: Vec<(ClusterPart, &'a IndexedObject)>,
}

/// Returns a group for each Cluster, and for each Cluster that is only referred to. Objects that a topology owns are
/// omitted.
pub fn group_by_cluster<'a>(resolver: &ReferenceResolver<'a>) -> Vec<ClusterGroup<'a>> {
    let snapshot = resolver.snapshot;
    // The input of a failed build lacks the build's patches.
    let is_final = |object: &&IndexedObject| {
        snapshot.side == SnapshotSide::Base || !snapshot[object.manifest_id.source].is_unbuilt_input
    };
    let mut parts = Vec::from_iter(snapshot.iter_applied_objects().filter(is_final).filter_map(|object| {
        let part = ClusterPart::from_gvk(object.get_gvk(), resolver.config)?;
        (part != ClusterPart::Namespace && !object.get_name().name.is_empty()).then_some((part, object))
    }));
    parts.sort_by_key(|&(part, _)| part);
    let (clusters, members) =
        parts.split_at(parts.partition_point(|(part, _)| *part == ClusterPart::Cluster));

    let list_targets = |&(_, cluster): &(ClusterPart, &'a IndexedObject)| {
        let arena = Bump::new();
        let value = cluster.decode_value(&arena);
        ["spec.controlPlaneRef", "spec.infrastructureRef"].map(|path| {
            let target =
                resolver.resolve_reference(read_reference(value, path), cluster.manifest_id.source)?;
            Some((target.manifest_id, cluster))
        })
    };
    let owners: HashMap<_, _> = clusters.par_iter().flat_map_iter(list_targets).flatten_iter().collect();
    let member_groups: Vec<_> = members
        .par_iter()
        .map(|&(part, member)| match owners.get(&member.manifest_id) {
            Some(&owner) => ClusterGroup::from_cluster(owner),
            None => find_named_cluster(resolver, part, member),
        })
        .collect();

    let cluster_groups = clusters.iter().map(|&(_, cluster)| ClusterGroup::from_cluster(cluster));
    let mut groups: BTreeMap<_, _> = cluster_groups.map(|group| (group.key.clone(), group)).collect();
    for (&(part, member), group) in members.iter().zip(member_groups) {
        if !is_topology_owned(member.decode_value(&Bump::new())) {
            groups.entry(group.key.clone()).or_insert(group).members.push((part, member));
        }
    }
    groups.into_values().collect()
}

/// Returns the empty group of the Cluster that `member` names. A control plane or an infrastructure cluster without the
/// label is assumed to have the name of its Cluster.
fn find_named_cluster<'a>(
    resolver: &ReferenceResolver<'a>,
    part: ClusterPart,
    member: &'a IndexedObject,
) -> ClusterGroup<'a> {
    let (arena, source) = (Bump::new(), member.manifest_id.source);
    let (value, ObjectName { namespace, name, .. }) = (member.decode_value(&arena), member.get_name());
    let cluster_name = match part {
        ClusterPart::Pool => value.get_path(CLUSTER_NAME_PATH),
        _ => value.get_path("metadata.labels").get(CLUSTER_NAME_LABEL),
    };
    let name = cluster_name.as_str().unwrap_or(name);
    let cluster = resolver.resolve_reference(CLUSTERS.build_key(namespace, name), source);
    cluster.map(ClusterGroup::from_cluster).unwrap_or_else(|| {
        let scope = resolver.snapshot.get_scope(Some(source));
        let key = GroupKey::Undefined { scope, namespace: namespace.into(), name: name.into() };
        ClusterGroup { key, namespace, name: name.into(), source, cluster: None, members: Vec::new() }
    })
}

impl<'a> ClusterGroup<'a> {
    fn from_cluster(cluster: &'a IndexedObject) -> Self {
        let (ObjectName { namespace, name, .. }, manifest_id) = (cluster.get_name(), cluster.manifest_id);
        let (key, source) = (GroupKey::Manifest(manifest_id), manifest_id.source);
        Self { key, namespace, name: name.into(), source, cluster: Some(cluster), members: Vec::new() }
    }
}
