//! Whether the selector of a MachineHealthCheck matches the machines of any pool of its Cluster.

use super::context::Context;
use super::conventions::{
    CLUSTER_NAME_LABEL, CLUSTERS, DEPLOYMENT_NAME_LABEL, TOPOLOGY_DEPLOYMENT_NAME_LABEL,
    TOPOLOGY_OWNED_LABEL, TOPOLOGY_POOL_NAME_LABEL,
};
use super::dependencies::{CONTROL_PLANE_TEMPLATES, CONTROL_PLANES, MACHINE_DEPLOYMENTS, MACHINE_POOLS};
use super::examples::{GIVEN_CLUSTER_WITH_CONTROL_PLANE, HEALTH_CHECK};
use super::related_objects::{RelatedObjects, get_name, is_topology_owned};
use super::selector::is_satisfied;
use super::topology_entry::{DEPLOYMENTS, POOLS, find_worker_class};
use crate::engine::{FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};

rules! {
    HEALTH_CHECK_SELECTOR = Rule::warn("capi/health-check-selector", "spec.selector", "The selector of a MachineHealthCheck matches no pool of its Cluster.")
        .with_details(
            "A pool has the labels of its machine template and those that Cluster API adds. A pool of a topology also has \
             the labels of its entry and its class. Nothing is reported if no pool is found.",
        )
        .with_example(
            HEALTH_CHECK,
            "  selector: {matchLabels: {cluster.x-k8s.io/control-plane: \"true\"}}",
            "  selector: {matchLabels: {cluster.x-k8s.io/control-plane: \"\"}}",
        )
        .with_example_dependencies(GIVEN_CLUSTER_WITH_CONTROL_PLANE);
}

const POOL_NAME_LABEL: &str = "cluster.x-k8s.io/pool-name";
/// Cluster API replaces a longer name with a hash in a label value.
const MAX_LABEL_VALUE_LENGTH: usize = 63;

/// The labels of the machines of one pool, in order of precedence. A value is `None` if it is unknown.
struct MachineLabels<'a>(Vec<(&'a str, Option<&'a str>)>);

impl<'a> MachineLabels<'a> {
    fn for_control_plane(name: Option<&'a str>) -> Self {
        Self(vec![
            ("cluster.x-k8s.io/control-plane", Some("")),
            ("cluster.x-k8s.io/control-plane-name", name),
        ])
    }

    fn for_deployment(name: Option<&'a str>) -> Self {
        Self(vec![
            (DEPLOYMENT_NAME_LABEL, name),
            ("cluster.x-k8s.io/set-name", None),
            ("machine-template-hash", None),
        ])
    }

    fn for_machine_pool(name: Option<&'a str>) -> Self {
        Self(vec![(POOL_NAME_LABEL, name)])
    }

    fn with_label(mut self, key: &'a str, value: Option<&'a str>) -> Self {
        self.0.push((key, value));
        self
    }

    /// Adds the `metadata.labels` of `parent`.
    fn with_metadata(mut self, parent: Json<'a>) -> Self {
        let labels = parent.get_path("metadata.labels").as_members();
        self.0.extend(labels.iter().map(|&(key, value)| (key, value.as_str())));
        self
    }

    /// Returns true unless the known labels violate a requirement of `selector`.
    fn may_match(&self, selector: &ObjectView) -> FieldResult<bool> {
        if self.0.iter().any(|(key, _)| Json::Str(key).is_placeholder()) {
            return Ok(true);
        }
        let is_known =
            |value: &&str| value.len() <= MAX_LABEL_VALUE_LENGTH && !Json::Str(value).is_placeholder();
        let find_value =
            |key: &str| self.0.iter().find(|label| label.0 == key).map(|label| label.1.filter(is_known));
        for (key, expected) in selector.get("matchLabels").as_object()?.iter() {
            let expected = expected.as_str_or_empty()?;
            if !find_value(key).is_some_and(|value| value.is_none_or(|value| value == expected)) {
                return Ok(false);
            }
        }
        for expression in selector.get("matchExpressions").iter_items()? {
            let requirement = expression.as_object()?;
            let may_be_satisfied = match find_value(requirement.get("key").as_str_or_empty()?) {
                Some(None) => requirement.get("operator").as_str()? != Some("DoesNotExist"),
                value => is_satisfied(&requirement, value.flatten())?,
            };
            if !may_be_satisfied {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub fn validate_health_check_selector(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (health_check, field) = (context.get_json(), context.spec.get("selector"));
    let (selector, cluster_name) =
        (field.as_object()?, context.spec.get("clusterName").as_json().as_str_or_empty());
    let has_placeholder_key =
        selector.get("matchLabels").as_object()?.iter().any(|(key, _)| field.is_unresolved_text(key));
    let (objects, old_objects) = context.get_related_objects();
    if has_placeholder_key
        || is_topology_owned(health_check)
        || !matches_no_pool(&selector, cluster_name, objects)?
    {
        return Ok(());
    }
    let is_unchanged = context.get_old_json().is_some_and(|old| {
        ["spec.selector", "spec.clusterName"]
            .iter()
            .all(|path| old.get_path(path) == health_check.get_path(path))
    });
    if !is_unchanged || !matches_no_pool(&selector, cluster_name, old_objects)? {
        collector.report_field(HEALTH_CHECK_SELECTOR, &field).skip_ratcheting().emit_invalid(format_args!(
            "{} matches no pool of Cluster {}, so no machine is remediated; select a label of a pool's template, or \
             {DEPLOYMENT_NAME_LABEL}",
            field.to_quoted(),
            Quoted::from_text(cluster_name)
        ));
    }
    Ok(())
}

/// Returns true if the Cluster `cluster_name` has known pools, and `selector` matches none of them.
fn matches_no_pool<'a>(
    selector: &ObjectView,
    cluster_name: &'a str,
    objects: RelatedObjects<'a>,
) -> FieldResult<bool> {
    let may_match = |labels: MachineLabels<'a>| {
        labels.with_label(CLUSTER_NAME_LABEL, Some(cluster_name)).may_match(selector)
    };
    let list_workers = |kind| objects.list_by_reference(kind, &["spec.clusterName"], cluster_name);
    let Some(deployments) = list_workers(&MACHINE_DEPLOYMENTS) else { return Ok(false) };
    let machine_pools = std::iter::once(&MACHINE_POOLS).filter_map(list_workers).flatten();
    let workers = (deployments.map(|pool| (MachineLabels::for_deployment(Some(get_name(pool))), pool)))
        .chain(machine_pools.map(|pool| (MachineLabels::for_machine_pool(Some(get_name(pool))), pool)));
    let mut has_pool = false;
    for (labels, pool) in workers {
        has_pool = true;
        if may_match(labels.with_metadata(pool.get_path("spec.template")))? {
            return Ok(false);
        }
    }
    let cluster = objects.get_object(&CLUSTERS, cluster_name).unwrap_or_default();
    let other_pools = if !cluster.get_path("spec.topology").is_null() {
        let Some(pools) = collect_topology_labels(cluster, objects) else { return Ok(false) };
        pools
    } else if let Some(control_plane) =
        objects.get_target(&CONTROL_PLANES, cluster.get_path("spec.controlPlaneRef"))
    {
        let labels = MachineLabels::for_control_plane(Some(get_name(control_plane)));
        vec![labels.with_metadata(control_plane.get_path("spec.machineTemplate"))]
    } else if has_pool {
        // The machines of an unknown control plane have at least Cluster API's labels.
        vec![MachineLabels::for_control_plane(None)]
    } else {
        return Ok(false);
    };
    other_pools.into_iter().try_fold(true, |matches_none, labels| Ok(matches_none && !may_match(labels)?))
}

/// Returns the labels of each pool of the topology of `cluster`, or `None` if its class is not found.
fn collect_topology_labels<'a>(
    cluster: Json<'a>,
    objects: RelatedObjects<'a>,
) -> Option<Vec<MachineLabels<'a>>> {
    let (class, class_objects) = objects.get_class(cluster)?;
    let (topology, class) = (cluster.get_path("spec.topology"), class.get("spec"));
    let template =
        class_objects.get_target(&CONTROL_PLANE_TEMPLATES, class.get_path("controlPlane.templateRef"));
    let control_plane = MachineLabels::for_control_plane(None)
        .with_metadata(topology.get("controlPlane"))
        .with_metadata(class.get("controlPlane"))
        .with_metadata(template.unwrap_or_default().get_path("spec.template.spec.machineTemplate"));
    let mut pools = vec![control_plane];
    for list_path in [DEPLOYMENTS, POOLS] {
        for &entry in topology.get_path(list_path).as_items() {
            let (labels, name_label) = match list_path {
                DEPLOYMENTS => (MachineLabels::for_deployment(None), TOPOLOGY_DEPLOYMENT_NAME_LABEL),
                _ => (MachineLabels::for_machine_pool(None), TOPOLOGY_POOL_NAME_LABEL),
            };
            let worker_class = find_worker_class(class, list_path, entry.get("class"))?;
            pools.push(
                labels
                    .with_label(name_label, entry.get("name").as_str())
                    .with_metadata(entry)
                    .with_metadata(worker_class),
            );
        }
    }
    Some(pools.into_iter().map(|labels| labels.with_label(TOPOLOGY_OWNED_LABEL, Some(""))).collect())
}
