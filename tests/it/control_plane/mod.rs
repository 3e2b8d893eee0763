//! Tests that use kube-apiserver, etcd, kubectl and Helm. Run them with `scripts/test-control-plane`.

mod admission;
mod audit;
mod burst;
mod certificate_secret;
mod certificates;
mod chart;
mod check_cluster;
mod cluster_api;
pub mod deletion;
mod exceptions;
mod filters;
pub mod helm_release;
mod kubeconfig;
mod migrate;
mod plan_cluster;
mod rendering;
mod replacement;
mod rollout;
mod schemas;
pub mod test_control_plane;
mod topology;
mod upgrades;
