//! Cluster API's names, and its conventions for the objects of providers.

use crate::engine::FieldResult;
use crate::rules::{AccessMode, ResourceDependency, RuleContext};

/// The API group of infrastructure providers.
pub const INFRASTRUCTURE_GROUP: &str = "infrastructure.cluster.x-k8s.io";
/// The API group of control plane providers.
pub const CONTROL_PLANE_GROUP: &str = "controlplane.cluster.x-k8s.io";
/// The name of the rule set for Cluster API's own kinds.
pub const RULE_SET_NAME: &str = "capi";

/// Returns true if `group` is the API group of Cluster API's core kinds, control planes, bootstrap configurations or
/// add-ons, and false for the groups of providers.
pub fn is_core_api_group(group: &str) -> bool {
    matches!(group.strip_suffix(CLUSTERS.group), Some("" | "controlplane." | "bootstrap." | "addons."))
}

pub const CLUSTERS: ResourceDependency = ResourceDependency {
    group: "cluster.x-k8s.io",
    versions: &["v1beta2", "v1beta1"],
    name: "Cluster",
    resource: "clusters",
    projected_fields: &["metadata.uid", "metadata.labels", "metadata.deletionTimestamp"],
    access: AccessMode::GetAndList,
};

pub const CLUSTER_CLASSES: ResourceDependency = ResourceDependency {
    name: "ClusterClass",
    resource: "clusterclasses",
    projected_fields: &["spec"],
    access: AccessMode::Get(&[]),
    ..CLUSTERS
};

/// The path of the spec that a template gives to the objects created from it.
pub const TEMPLATE_SPEC_PATH: &str = "spec.template.spec";
pub const TEMPLATE_REMEDIATION: &str = "make a copy of the template under a new name, and point to that";

/// The provider's controller does not reconcile an object that has this annotation.
pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";

pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const DEPLOYMENT_NAME_LABEL: &str = "cluster.x-k8s.io/deployment-name";

/// The label of the objects that the topology controller writes.
pub const TOPOLOGY_OWNED_LABEL: &str = "topology.cluster.x-k8s.io/owned";
pub const TOPOLOGY_DEPLOYMENT_NAME_LABEL: &str = "topology.cluster.x-k8s.io/deployment-name";
pub const TOPOLOGY_POOL_NAME_LABEL: &str = "topology.cluster.x-k8s.io/pool-name";

/// The name of the template that an object was created from.
pub const CLONED_FROM_NAME_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-name";
pub const CLONED_FROM_GROUP_KIND_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-groupkind";

/// Postpones the upgrade of one worker entry of a topology.
pub const DEFER_UPGRADE_ANNOTATION: &str = "topology.cluster.x-k8s.io/defer-upgrade";
/// Postpones the upgrade of a worker entry and of all entries after it.
pub const HOLD_UPGRADE_ANNOTATION: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";

/// Returns true for the topology controller's dry run. If that shows a change, the controller creates a new template.
pub fn is_topology_dry_run(context: &RuleContext) -> FieldResult<bool> {
    Ok(context.is_dry_run && context.object.get_annotation("topology.cluster.x-k8s.io/dry-run")?.is_present())
}
