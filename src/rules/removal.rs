//! The findings of `check` for a change that removes a part of a cluster.

use foldhash::HashSet;

use super::cluster_api::{CLUSTERS, CONTROL_PLANE_GROUP, INFRASTRUCTURE_GROUP};
use super::deletion::{INFRASTRUCTURE_DELETE, PROTECTED_DELETE, PROTECTED_LABEL, is_protecting_value};
use super::repository::{CLUSTER_REMOVED, POOL_REMOVED};
use super::{Config, Gvk, iter_kind_validators};
use crate::engine::{FieldPathRef, FindingCollector, Json, Quoted, Rule};

pub const NAMESPACE_KIND: &str = "Namespace";

/// The role of an object in a cluster. The first removed part, in this order, gets the cluster's `cluster/removed`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClusterPart {
    Cluster,
    Namespace,
    /// An infrastructure cluster to which `cluster/delete-part` applies.
    GuardedInfrastructure,
    /// An infrastructure cluster of a provider without a rule set.
    OtherInfrastructure,
    ControlPlane,
    /// A MachineDeployment or a MachinePool.
    Pool,
}

impl ClusterPart {
    /// Returns `None` for other kinds, and for the infrastructure cluster of a disabled rule set.
    pub fn from_gvk(gvk: Gvk, config: &Config) -> Option<Self> {
        match (gvk.group, gvk.kind) {
            _ if CLUSTERS.matches_group_kind(gvk) => Some(Self::Cluster),
            ("", NAMESPACE_KIND) => Some(Self::Namespace),
            (group, "MachineDeployment" | "MachinePool") if group == CLUSTERS.group => Some(Self::Pool),
            (CONTROL_PLANE_GROUP | INFRASTRUCTURE_GROUP, kind) if kind.ends_with("ControlPlane") => {
                Some(Self::ControlPlane)
            }
            (INFRASTRUCTURE_GROUP, kind) if kind.ends_with("Cluster") => {
                match iter_kind_validators()
                    .find(|(_, row)| row.matches_group_kind(gvk) && row.is_infrastructure_cluster())
                {
                    Some((rule_set, _)) => config.is_enabled(rule_set).then_some(Self::GuardedInfrastructure),
                    None => Some(Self::OtherInfrastructure),
                }
            }
            _ => None,
        }
    }
}

/// A reason why a missing object may not have been removed.
#[derive(Clone, Copy)]
pub enum Uncertainty {
    UnreadableSource,
    OutdatedBranch,
    /// Its Application does not prune automatically.
    ManualSync,
    /// The Flux object that would delete it is suspended.
    Suspended,
}

/// The removal of one part of one cluster. All fields describe the objects before the change.
pub struct Removal<'a> {
    pub part: ClusterPart,
    pub object: Json<'a>,
    /// `None` if the Cluster has no manifest.
    pub cluster_name: Option<&'a str>,
    pub is_cluster_protected: bool,
    /// Whether the Cluster is known to exist after the change.
    pub is_cluster_retained: bool,
    pub uncertainty: Option<Uncertainty>,
}

impl Removal<'_> {
    pub fn select_rule(&self) -> &'static Rule {
        match self.part {
            ClusterPart::Pool => POOL_REMOVED,
            _ if self.uncertainty.is_some() => CLUSTER_REMOVED,
            ClusterPart::GuardedInfrastructure if self.is_cluster_retained => INFRASTRUCTURE_DELETE,
            ClusterPart::Cluster | ClusterPart::Namespace | ClusterPart::ControlPlane
                if self.is_cluster_protected =>
            {
                PROTECTED_DELETE
            }
            _ => CLUSTER_REMOVED,
        }
    }

    pub fn report_finding(&self, collector: &mut FindingCollector) {
        let (rule, metadata) = (self.select_rule(), FieldPathRef::ROOT.join_key("metadata"));
        let labels = metadata.join_key("labels");
        let path = if rule == PROTECTED_DELETE && self.part == ClusterPart::Cluster {
            labels.join_key(PROTECTED_LABEL)
        } else {
            metadata.join_key("name")
        };
        collector.report_path(rule, &path).emit_forbidden(self.format_message(rule));
    }

    fn format_message(&self, rule: &Rule) -> String {
        let cluster = self
            .cluster_name
            .map_or("its cluster".into(), |name| format!("Cluster {}", Quoted::from_text(name)));
        let machines = format_machines(self.object.get_path("spec.replicas"));
        let deleted = match self.part {
            ClusterPart::Pool => format!("{machines} from {cluster}"),
            ClusterPart::Cluster => "the cluster".into(),
            ClusterPart::Namespace => format!("{cluster}, which is in this Namespace"),
            ClusterPart::ControlPlane => format!("the control plane of {cluster}"),
            ClusterPart::GuardedInfrastructure | ClusterPart::OtherInfrastructure => {
                format!("the infrastructure of {cluster}")
            }
        };
        match self.uncertainty {
            Some(Uncertainty::UnreadableSource) => format!(
                "the object is missing, but may be in a source that could not be read or rendered; if it was removed, a sync with pruning deletes {deleted}"
            ),
            Some(Uncertainty::OutdatedBranch) => "the object is missing, but may have been added after this branch diverged; pass the commit from git merge-base to --old-rev".into(),
            Some(Uncertainty::ManualSync) => format!(
                "the object is removed or renamed; its Application does not prune automatically, but a manual sync with pruning deletes {deleted}"
            ),
            Some(Uncertainty::Suspended) => format!(
                "the object is removed, renamed or reinstalled while a Flux object is suspended; resuming that object deletes {deleted}"
            ),
            None if rule == INFRASTRUCTURE_DELETE => format!(
                "the object is removed or renamed while {cluster} remains, and its deletion cannot be undone; restore it, or remove the Cluster too"
            ),
            None if rule == PROTECTED_DELETE && self.part == ClusterPart::Cluster => {
                "this protected Cluster is removed or renamed; restore it, or remove this label in a separate change first".into()
            }
            None if rule == PROTECTED_DELETE => format!(
                "the object is removed or renamed, so a sync with pruning deletes {deleted}; that Cluster is protected, so restore the object, or remove the Cluster's label {PROTECTED_LABEL} in a separate change first"
            ),
            None => format!(
                "the object is removed or renamed, so a sync with pruning deletes {deleted}; restore it unless that is intended"
            ),
        }
    }
}

fn format_machines(replicas: Json) -> String {
    match replicas {
        Json::Int(1) => "1 machine".into(),
        Json::Int(count) => format!("{count} machines"),
        _ => "all machines of this pool".into(),
    }
}

/// Reports each worker entry of the topology of the `old` Cluster that `new` lacks.
pub fn report_removed_worker_entries(old: Json, new: Json, collector: &mut FindingCollector) {
    let (spec, new_topology) = (FieldPathRef::ROOT.join_key("spec"), new.get_path("spec.topology"));
    let (topology, new_workers) = (spec.join_key("topology"), new_topology.get("workers"));
    let workers = topology.join_key("workers");
    for list_key in ["machineDeployments", "machinePools"] {
        let new_entries = new_workers.get(list_key);
        let new_names = new_entries.as_items().iter().map(|entry| entry.get("name"));
        // A placeholder may expand to any entry.
        let mut values =
            new_names.clone().chain(new_entries.as_items().iter().copied()).chain([new_workers, new_entries]);
        if new_topology.as_members().is_empty() || values.any(Json::is_placeholder) {
            continue;
        }
        let new_names: HashSet<_> = new_names.filter_map(Json::as_str).collect();
        for entry in old.get_path("spec.topology.workers").get(list_key).as_items() {
            let name = entry.get("name");
            if name.as_str().is_some_and(|text| !new_names.contains(text)) && !name.is_placeholder() {
                collector.report_path(POOL_REMOVED, &workers.join_key(list_key)).emit_forbidden(format_args!(
                    "the entry {} is removed or renamed, so Cluster API deletes {}; restore it unless that is intended",
                    Quoted(name),
                    format_machines(entry.get("replicas"))
                ));
            }
        }
    }
}

pub fn is_protected_cluster(cluster: Json) -> bool {
    is_protecting_value(cluster.get_path("metadata.labels").get(PROTECTED_LABEL))
}
