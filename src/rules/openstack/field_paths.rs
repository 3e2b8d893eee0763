//! The paths of the OpenStackCluster fields that differ between API versions.

use super::immutable::{self, MUTABLE_CLUSTER_FIELDS};
use crate::engine::ImmutabilityPolicy;
use crate::rules::RuleContext;

/// Dot-separated field paths, relative to `spec` unless stated otherwise.
pub struct ClusterFieldPaths {
    /// The path of the boolean that controls the floating IP, and the value that disables the floating IP.
    pub floating_ip_disabled: (&'static str, bool),
    pub fixed_ip: &'static str,
    pub floating_ip: &'static str,
    pub port: &'static str,
    pub load_balancer: &'static str,
    /// Relative to `status`.
    pub load_balancer_ip: &'static str,
    /// Relative to `spec.managedSecurityGroups`.
    pub all_nodes_rules: &'static str,
    pub immutability_policy: ImmutabilityPolicy,
}

const V1BETA1_PATHS: ClusterFieldPaths = ClusterFieldPaths {
    floating_ip_disabled: ("disableAPIServerFloatingIP", true),
    fixed_ip: "apiServerFixedIP",
    floating_ip: "apiServerFloatingIP",
    port: "apiServerPort",
    load_balancer: "apiServerLoadBalancer",
    load_balancer_ip: "apiServerLoadBalancer.ip",
    all_nodes_rules: "allNodesSecurityGroupRules",
    immutability_policy: immutable::build_cluster_policy(&[
        MUTABLE_CLUSTER_FIELDS,
        &[
            "apiServerLoadBalancer.allowedCIDRs",
            "apiServerLoadBalancer.monitor",
            "managedSecurityGroups.allNodesSecurityGroupRules",
        ],
    ]),
};

const V1BETA2_PATHS: ClusterFieldPaths = ClusterFieldPaths {
    floating_ip_disabled: ("apiServer.enableFloatingIP", false),
    fixed_ip: "apiServer.fixedIP",
    floating_ip: "apiServer.floatingIP",
    port: "apiServer.port",
    load_balancer: "apiServer.managedLoadBalancer",
    load_balancer_ip: "apiServerManagedLoadBalancer.ip",
    all_nodes_rules: "clusterNodesSecurityGroupRules",
    immutability_policy: immutable::build_cluster_policy(&[
        MUTABLE_CLUSTER_FIELDS,
        &[
            "apiServer.managedLoadBalancer.allowedCIDRs",
            "apiServer.managedLoadBalancer.monitor",
            "managedSecurityGroups.clusterNodesSecurityGroupRules",
        ],
    ]),
};

impl ClusterFieldPaths {
    pub fn from_context(context: &RuleContext) -> &'static Self {
        if context.gvk.version == "v1beta1" { &V1BETA1_PATHS } else { &V1BETA2_PATHS }
    }
}
