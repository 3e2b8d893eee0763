//! The topology step: renders a Cluster with its ClusterClass, and validates each rendered object.
//!
//! In admission and `audit`, [`validate_topology`] reads the class from the API server. `check` resolves classes in
//! two revisions of a repository, and passes the renderings to [`TopologyValidator::validate_change`].

mod change;
mod class_impact;
mod cluster_findings;
mod live_apply;
mod pool;
mod ratchet;
mod rendered_reader;
pub mod rollout;
mod simulate_apply;
mod stored_class;
mod stored_cluster;

use bumpalo::Bump;

pub use change::{TopologyChange, TopologyValidator};
pub use ratchet::{RenderFindings, select_new_findings};
pub use stored_class::ClassCache;
use stored_class::has_infrastructure_rules;

use crate::engine::ValidationResult;
use crate::rules::{Config, ValidationRequest};
use crate::topology::{ClusterClass, TopologyCluster};

/// Validates the objects that the Cluster or ClusterClass of `request` renders. `cache` is set in an audit.
pub(super) fn validate_topology<'a>(
    config: &'a Config,
    request: &ValidationRequest<'a>,
    cache: Option<&ClassCache>,
    arena: &'a Bump,
) -> ValidationResult {
    let ValidationRequest { gvk, origin, reader, .. } = *request;
    let (old, new) = (request.old.map(|old| old.root), request.object.root);
    let validator = TopologyValidator { config, origin, reader, live_reader: reader, crds: None };
    match (TopologyCluster::new(new), cache) {
        (Some(cluster), Some(cache)) => stored_cluster::audit_cluster(validator, cluster, cache),
        (Some(cluster), None) => stored_cluster::validate_cluster_write(validator, cluster, old, arena),
        (None, _) if !ClusterClass::matches_gvk(gvk) => ValidationResult::default(),
        (None, Some(_)) => stored_class::audit_class(config, new),
        (None, None) if has_infrastructure_rules(config, new) => {
            ValidationResult::from_findings(class_impact::validate_class_impact(validator, new, old, arena))
        }
        (None, None) => ValidationResult::default(),
    }
}
