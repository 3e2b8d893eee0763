//! Builds the `builtin` variable that Cluster API provides to patches.

use std::collections::BTreeMap;
use std::sync::Arc;

use bumpalo::Bump;
use gotmpl::Value as Data;
use serde_json::Value;

use super::class::ComponentClass;
use super::cluster::{Component, ComponentRole, WorkerKind};
use super::{ClusterClass, TopologyCluster, parse_field_path};
use crate::engine::{FieldPath, Json, LAST_APPLIED_ANNOTATION, Segment, to_value};
use crate::go::template::RenderBudget;
use crate::go::template::value::{UNKNOWN_PLACEHOLDER, to_template_data};
use crate::rules::cluster_api::{
    CLONED_FROM_GROUP_KIND_ANNOTATION, CLONED_FROM_NAME_ANNOTATION, CLUSTER_NAME_LABEL,
    DEFER_UPGRADE_ANNOTATION, HOLD_UPGRADE_ANNOTATION, TOPOLOGY_DEPLOYMENT_NAME_LABEL, TOPOLOGY_OWNED_LABEL,
    TOPOLOGY_POOL_NAME_LABEL,
};

type DataMap = BTreeMap<Arc<str>, Data>;

/// Cluster API truncates a longer name and appends a random suffix.
const MAX_NAME_LENGTH: usize = 63;

/// Returns whether `valueFrom.variable` may reference the path `builtin`, given without its `builtin.` prefix.
/// Templates can read additional paths.
pub fn is_referenceable_builtin(builtin: &str) -> bool {
    let (root, rest) = builtin.split_once('.').unwrap_or((builtin, ""));
    let specific_paths: &[&str] = match root {
        "cluster" => &[
            "namespace",
            "uid",
            "network",
            "network.serviceDomain",
            "network.services",
            "network.pods",
            "topology",
            "topology.version",
            "topology.class",
            "topology.classNamespace",
            "topology.classRef.name",
            "topology.classRef.namespace",
        ],
        "controlPlane" => &["replicas", "version", "machineTemplate.infrastructureRef.name"],
        "machineDeployment" | "machinePool" => &[
            "replicas",
            "version",
            "class",
            "topologyName",
            "bootstrap.configRef.name",
            "infrastructureRef.name",
        ],
        _ => return false,
    };
    builtin == root
        || matches!(rest, "name" | "metadata.labels" | "metadata.annotations")
        || specific_paths.contains(&rest)
}

/// Returns the Cluster field that the path `builtin` is derived from.
pub fn get_source_field(builtin: &[Segment], cluster: &TopologyCluster, component: &Component) -> FieldPath {
    let key = |index: usize| if let Some(Segment::Key(key)) = builtin.get(index) { key.as_str() } else { "" };
    let rest = |index: usize| builtin.get(index..).unwrap_or_default();
    match [key(0), key(1), key(2)] {
        [_, "version", _] | [_, "topology", "version"] => parse_field_path("spec.topology.version", &[]),
        ["cluster", "topology", _] => parse_field_path(cluster.get_class_field(), &[]),
        ["cluster", "network", blocks @ ("pods" | "services")] => {
            parse_field_path(&format!("spec.clusterNetwork.{blocks}.cidrBlocks"), rest(3))
        }
        ["cluster", "network", _] => parse_field_path("spec.clusterNetwork", rest(2)),
        ["cluster", "metadata", _] => parse_field_path("metadata", rest(2)),
        ["cluster", ..] => parse_field_path("metadata", rest(1)),
        _ => parse_field_path(&component.get_field_path(), rest(1)),
    }
}

/// Builds `builtin.cluster`.
pub fn build_cluster_builtins(cluster: &TopologyCluster, class: &ClusterClass) -> Data {
    // Every stored Cluster has a uid, so a manifest without one gets the unknown value instead of nil.
    let uid = cluster
        .get_path("metadata.uid")
        .as_str()
        .or(class.references_cluster_uid.then_some(UNKNOWN_PLACEHOLDER))
        .map_or(Data::Nil, build_string);
    let build_string_or_unknown =
        |value: &str| build_string(if value.is_empty() { UNKNOWN_PLACEHOLDER } else { value });
    let (class, class_namespace) =
        (build_string(cluster.get_class_name()), build_string_or_unknown(cluster.get_class_namespace()));
    let topology = build_object([
        ("version", build_string(&cluster.get_kubernetes_version())),
        ("classRef", build_object([("name", class.clone()), ("namespace", class_namespace.clone())])),
        ("class", class),
        ("classNamespace", class_namespace),
    ]);
    let network = cluster.get_path("spec.clusterNetwork");
    let network = [
        ("serviceDomain", "serviceDomain"),
        ("pods", "pods.cidrBlocks"),
        ("services", "services.cidrBlocks"),
    ]
    .map(|(key, field)| (key, convert_json(network.get_path(field))));
    let annotations = [("topology.internal.cluster.x-k8s.io/upgrade-step", "")];
    build_object([
        ("name", build_string_or_unknown(cluster.get_name())),
        ("namespace", build_string_or_unknown(cluster.get_namespace())),
        ("uid", uid),
        (
            "metadata",
            merge_metadata(cluster, &[convert_json(cluster.get_path("metadata"))], &[], &annotations),
        ),
        ("network", build_object(network)),
        ("topology", topology),
    ])
}

/// Builds the complete `builtin` variable for the templates of `component`.
pub fn build_component_builtins(
    cluster_builtins: &Data,
    cluster: &TopologyCluster,
    component: &Component,
    component_class: &ComponentClass,
    name: &str,
) -> Data {
    let layers = [to_template_data(&component_class.metadata), convert_json(component.spec.get("metadata"))];
    let build_reference =
        |prefix: &str| build_object([("name", build_string(&format!("{prefix}-{UNKNOWN_PLACEHOLDER}")))]);
    let (key, entries) = match component.role {
        ComponentRole::Infrastructure => return build_object([("cluster", cluster_builtins.clone())]),
        ComponentRole::ControlPlane => {
            let has_machines = component_class.bindings.iter().any(|binding| binding.is_infrastructure);
            let machine_template = if has_machines {
                build_object([("infrastructureRef", build_reference(cluster.get_name()))])
            } else {
                Data::Nil
            };
            (
                "controlPlane",
                vec![
                    ("metadata", build_control_plane_metadata(cluster, component_class, layers)),
                    ("machineTemplate", machine_template),
                ],
            )
        }
        ComponentRole::Worker(worker_kind, name) => {
            let label = match worker_kind {
                WorkerKind::MachineDeployment => TOPOLOGY_DEPLOYMENT_NAME_LABEL,
                WorkerKind::MachinePool => TOPOLOGY_POOL_NAME_LABEL,
            };
            let reference = build_reference(&format!("{}-{name}", cluster.get_name()));
            let entries = vec![
                ("metadata", merge_metadata(cluster, &layers, &[(label, name)], &[])),
                ("class", convert_json(component.spec.get("class"))),
                ("topologyName", build_string(name)),
                ("bootstrap", build_object([("configRef", reference.clone())])),
                ("infrastructureRef", reference),
            ];
            (worker_kind.get_builtin_key(), entries)
        }
    };
    let common = [
        ("name", build_string(name)),
        ("version", build_string(&cluster.get_kubernetes_version())),
        ("replicas", convert_json(component.spec.get("replicas"))),
    ];
    build_object([
        ("cluster", cluster_builtins.clone()),
        (key, build_object(entries.into_iter().chain(common))),
    ])
}

/// Generates the object name of the infrastructure cluster, the control plane or a worker group.
pub fn generate_name(
    cluster: &TopologyCluster,
    component: &Component,
    component_class: &ComponentClass,
    budget: &mut RenderBudget,
) -> String {
    let worker = if let ComponentRole::Worker(worker_kind, name) = component.role {
        Some((worker_kind.get_builtin_key(), name))
    } else {
        None
    };
    let Some(naming) = &component_class.naming_template else {
        return match worker {
            Some((_, name)) => format!("{}-{name}-{UNKNOWN_PLACEHOLDER}", cluster.get_name()),
            None => format!("{}-{UNKNOWN_PLACEHOLDER}", cluster.get_name()),
        };
    };
    let worker = worker.map(|(key, name)| (key, build_object([("topologyName", build_string(name))])));
    let common = [
        ("cluster", build_object([("name", build_string(cluster.get_name()))])),
        ("random", build_string(UNKNOWN_PLACEHOLDER)),
    ];
    let (data, arena) = (build_object(common.into_iter().chain(worker)), Bump::new());
    let output = naming.as_ref().ok().map(|template| template.execute(&data, budget, &arena));
    let name = output.as_ref().and_then(|output| output.get_text().ok());
    name.filter(|name| name.len() <= MAX_NAME_LENGTH).unwrap_or(UNKNOWN_PLACEHOLDER).into()
}

/// Merges the control plane's metadata from its template, the class and the topology, in that order.
fn build_control_plane_metadata(
    cluster: &TopologyCluster,
    component_class: &ComponentClass,
    [class, topology]: [Data; 2],
) -> Data {
    let binding = component_class.bindings.iter().find(|binding| !binding.is_infrastructure);
    let Some((reference, template)) =
        binding.and_then(|binding| Some((&binding.reference, binding.template.as_ref()?)))
    else {
        return build_string(UNKNOWN_PLACEHOLDER);
    };
    let group_kind = format!("{}.{}", reference.kind, reference.to_gvk().group);
    let annotations =
        [(CLONED_FROM_NAME_ANNOTATION, &*reference.name), (CLONED_FROM_GROUP_KIND_ANNOTATION, &group_kind)];
    let template = to_template_data(template.pointer("/spec/template/metadata").unwrap_or(&Value::Null));
    merge_metadata(cluster, &[template, class, topology], &[], &annotations)
}

/// Merges the labels and annotations of `layers`, then the controller's `labels` and `annotations`. Later values
/// win.
fn merge_metadata(
    cluster: &TopologyCluster,
    layers: &[Data],
    labels: &[(&str, &str)],
    annotations: &[(&str, &str)],
) -> Data {
    let merge_entries = |key: &str, entries: &[(&str, &str)]| {
        let layers = layers
            .iter()
            .filter_map(|layer| if let Data::Map(map) = layer.field(key)? { Some(map) } else { None });
        let mut members: DataMap = layers.flat_map(|map| (**map).clone()).collect();
        members.extend(entries.iter().map(|&(key, value)| (key.into(), build_string(value))));
        members
    };
    let owner_labels = [(CLUSTER_NAME_LABEL, cluster.get_name()), (TOPOLOGY_OWNED_LABEL, "")];
    let mut annotations = merge_entries("annotations", annotations);
    for excluded_key in [
        LAST_APPLIED_ANNOTATION,
        "cluster.x-k8s.io/conversion-data",
        DEFER_UPGRADE_ANNOTATION,
        HOLD_UPGRADE_ANNOTATION,
    ] {
        annotations.remove(excluded_key);
    }
    build_object([
        ("labels", build_map_or_nil(merge_entries("labels", &[labels, &owner_labels].concat()))),
        ("annotations", build_map_or_nil(annotations)),
    ])
}

fn build_string(text: &str) -> Data {
    Data::String(text.into())
}

fn convert_json(json: Json) -> Data {
    to_template_data(&to_value(json))
}

/// Builds a map of the non-nil `members`. Returns nil if there are none.
fn build_object<'k>(members: impl IntoIterator<Item = (&'k str, Data)>) -> Data {
    let non_nil_members = members.into_iter().filter(|(_, value)| !matches!(value, Data::Nil));
    build_map_or_nil(non_nil_members.map(|(key, value)| (key.into(), value)).collect())
}

fn build_map_or_nil(members: DataMap) -> Data {
    if members.is_empty() { Data::Nil } else { Data::Map(Arc::new(members)) }
}
