//! Selects, for each kind, the rules about changes that Cluster API accepts although they break a cluster.

use super::context::Context;
use super::conventions::{CLUSTER_CLASSES, CLUSTERS};
use super::dependencies::{
    CONFIG_TEMPLATES, CONTROL_PLANE_TEMPLATES, CONTROL_PLANES, MACHINE_DEPLOYMENTS, MACHINE_POOLS,
};
use super::related_objects::is_topology_owned;
use super::{
    autoscaler, health_check_selector, image_version, networks, node_labels, removed_flags, template_edit,
    worker_skew,
};
use crate::engine::{FieldResult, FindingCollector, Gvk, Json};
use crate::rules::Origin;

type Check = fn(&Context, &mut FindingCollector) -> FieldResult;

/// The checks of one kind.
struct KindChecks {
    kind: &'static str,
    /// These run for every origin.
    admission: &'static [Check],
    /// These run only in `check` and `audit`.
    offline: &'static [Check],
}

const CHECKS: &[KindChecks] = &[
    KindChecks {
        kind: CLUSTERS.name,
        admission: &[
            autoscaler::validate_topology_bounds,
            networks::validate_cluster_overlap,
            networks::validate_network_change,
        ],
        offline: &[autoscaler::validate_topology_replicas],
    },
    KindChecks { kind: CLUSTER_CLASSES.name, admission: &[], offline: &[autoscaler::validate_class_bounds] },
    KindChecks {
        kind: CONTROL_PLANES.name,
        admission: &[
            worker_skew::validate_control_plane_skew,
            removed_flags::validate_control_plane_flags,
            node_labels::validate_control_plane_labels,
        ],
        offline: &[image_version::validate_pool_image, autoscaler::validate_pool_replicas],
    },
    KindChecks {
        kind: CONTROL_PLANE_TEMPLATES.name,
        admission: &[node_labels::validate_control_plane_template_labels],
        offline: &[],
    },
    KindChecks {
        kind: CONFIG_TEMPLATES.name,
        admission: &[removed_flags::validate_template_flags, node_labels::validate_config_template_labels],
        offline: &[template_edit::validate_template_edit],
    },
    KindChecks {
        kind: MACHINE_DEPLOYMENTS.name,
        admission: &[
            worker_skew::validate_deployment_skew,
            removed_flags::validate_worker_flags,
            autoscaler::validate_pool_bounds,
        ],
        offline: &[
            image_version::validate_pool_image,
            autoscaler::validate_autoscaler_conflict,
            autoscaler::validate_pool_replicas,
        ],
    },
    KindChecks {
        kind: MACHINE_POOLS.name,
        admission: &[removed_flags::validate_worker_flags, autoscaler::validate_pool_bounds],
        offline: &[image_version::validate_pool_image, autoscaler::validate_pool_replicas],
    },
    KindChecks {
        kind: "MachineHealthCheck",
        admission: &[],
        offline: &[health_check_selector::validate_health_check_selector],
    },
];

/// Runs the rules for the kind and the origin of the object. They skip a mistyped field, which the schema reports.
pub fn validate_extra_rules(context: &Context, collector: &mut FindingCollector) {
    let Some(checks) = CHECKS.iter().find(|checks| checks.kind == context.rule_context.gvk.kind) else {
        return;
    };
    if allows_only_warnings(context) {
        collector.downgrade_extra_rules();
    }
    let offline_checks = if context.is_admission() { &[] } else { checks.offline };
    for check in checks.admission.iter().chain(offline_checks) {
        collector.with_subject(context).run_lenient_check(check);
    }
}

fn allows_only_warnings(context: &Context) -> bool {
    let (object, kind) = (context.get_json(), context.rule_context.gvk.kind);
    let is_create = context.old.is_none();
    match context.rule_context.origin {
        // Every stored object has the finalizers and owners that indicate a move.
        Origin::Audit => false,
        Origin::Manifest => is_create && is_moved(object),
        // A template has neither when a backup tool restores it, and a denial would block the topology controller.
        Origin::Admission => {
            is_create && (is_moved(object) || kind.ends_with("Template"))
                || kind != CLUSTERS.name && is_topology_owned(object)
        }
    }
}

/// Returns true if Cluster API has already reconciled `object`, so that its create is a move or a restore.
pub fn is_moved(object: Json) -> bool {
    let is_cluster_api_finalizer = |finalizer: &Json| {
        let name = finalizer.as_str_or_empty();
        let domain = name.split_once('/').map_or(name, |(domain, _)| domain);
        domain.strip_suffix(CLUSTERS.group).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let is_cluster_or_class = |owner: &Json| {
        [CLUSTERS, CLUSTER_CLASSES].iter().any(|kind| kind.matches_group_kind(Gvk::from_object(*owner)))
    };
    object.get_path("metadata.finalizers").as_items().iter().any(is_cluster_api_finalizer)
        || object.get_path("metadata.ownerReferences").as_items().iter().any(is_cluster_or_class)
        || ["spec.topology", "spec.infrastructureRef"].iter().all(|path| !object.get_path(path).is_null())
}
