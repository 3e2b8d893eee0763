//! Cluster API: its names, its conventions for a provider's object, and the rules for its own kinds.

mod class_compatibility;
mod class_in_use;
mod cluster;
mod cluster_class;
mod cluster_configuration;
mod cluster_name;
mod compare;
mod context;
mod control_plane;
mod control_plane_template;
mod control_plane_update;
mod conventions;
mod conversion;
mod coredns;
mod defaults;
mod duration;
mod examples;
mod health_check;
mod kubeadm_config;
mod metadata;
mod naming;
mod resource_set;
mod rollout;
mod rule_set;
mod selector;
mod taints;
mod topology;
mod topology_entry;
mod version;
mod workers;

pub use conventions::*;
pub use rule_set::RULE_SET;
pub use version::parse_legacy_version;
