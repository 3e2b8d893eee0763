//! Manifest headers that the rule examples of several modules share.

pub const EXAMPLE_CLUSTER: &str = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata: {name: edge}\nspec:";
pub const EXAMPLE_WORKER_RULES: &str = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata: {name: edge}\nspec:\n  managedSecurityGroups:\n    workerNodesSecurityGroupRules:";
