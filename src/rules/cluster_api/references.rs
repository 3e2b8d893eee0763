//! The fields in which an object names another object, and the rule `capi/reference-missing`.
//!
//! `check` reports the rule for a whole repository, because it depends on both snapshots. `audit` reports it here.

use std::fmt;

use super::conventions::{CLUSTER_CLASSES, CLUSTERS, CONTROL_PLANE_GROUP, INFRASTRUCTURE_GROUP};
use crate::engine::{Escaped, FieldPath, FindingCollector, Gvk, Json, Quoted, Rule, Segment, rules};
use crate::rules::{Lookup, ObjectKey, RuleContext};

const EXAMPLE_HEADER: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: workers}
spec:
  clusterName: edge
  template:
    spec:
      clusterName: edge
      bootstrap: {dataSecretName: workers}";
const EXAMPLE_VALID_REFERENCE: &str = "      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: small}";

rules! {
    REFERENCE_MISSING = Rule::deny("capi/reference-missing", "the name in the reference", "An object refers to a template, control plane, infrastructure cluster, ClusterClass or Cluster that does not exist.")
        .mark_not_in_upstream()
        .with_details(
            "Cluster API accepts the reference, and then cannot create or replace machines. `check` denies it only if the \
             same field resolved before the change. A missing credentials Secret is always a warning, as is every finding \
             of `audit`. See [references](check.md#references-between-objects).",
        )
        .with_example_dependencies(
            "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: DockerMachineTemplate\nmetadata: {name: small}",
        )
        .with_example(
            EXAMPLE_HEADER,
            "      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: large}",
            EXAMPLE_VALID_REFERENCE,
        )
        .with_old_example(EXAMPLE_VALID_REFERENCE);
}

pub const SECRET_KIND: &str = "Secret";
pub const CLUSTER_NAME_PATH: &str = "spec.clusterName";
pub const CLASS_NAME_PATH: &str = "spec.topology.classRef.name";
pub const CONTROL_PLANE_NAME_PATH: &str = "spec.controlPlaneRef.name";
pub const INFRASTRUCTURE_NAME_PATH: &str = "spec.infrastructureRef.name";

#[derive(Clone, Copy)]
enum TargetType {
    /// The reference has `kind`, and `apiGroup` or `apiVersion`.
    Declared,
    Cluster,
    ClusterClass,
    Secret,
}

/// The dotted paths of a target's name, newest API version first, and its type. `[]` marks a list of worker classes.
type ReferenceField = (&'static [&'static str], TargetType);

const POOL_FIELDS: &[ReferenceField] = &[
    (&[CLUSTER_NAME_PATH], TargetType::Cluster),
    (&["spec.template.spec.bootstrap.configRef.name"], TargetType::Declared),
    (&["spec.template.spec.infrastructureRef.name"], TargetType::Declared),
];
const CLUSTER_FIELDS: &[ReferenceField] = &[
    (&[CONTROL_PLANE_NAME_PATH], TargetType::Declared),
    (&[INFRASTRUCTURE_NAME_PATH], TargetType::Declared),
    (&[CLASS_NAME_PATH, "spec.topology.class"], TargetType::ClusterClass),
];
const CONTROL_PLANE_FIELDS: &[ReferenceField] = &[(
    &["spec.machineTemplate.spec.infrastructureRef.name", "spec.machineTemplate.infrastructureRef.name"],
    TargetType::Declared,
)];

/// Declares a template reference of a ClusterClass. v1beta1 nests those of a worker class under `template`.
macro_rules! class_field {
    ($parent:literal) => {
        (&[concat!($parent, ".templateRef.name"), concat!($parent, ".ref.name")], TargetType::Declared)
    };
    ($list:literal, $key:literal) => {
        (
            &[
                concat!("spec.workers.", $list, "[].", $key, ".templateRef.name"),
                concat!("spec.workers.", $list, "[].template.", $key, ".ref.name"),
            ],
            TargetType::Declared,
        )
    };
}

const CLASS_FIELDS: &[ReferenceField] = &[
    class_field!("spec.infrastructure"),
    class_field!("spec.controlPlane"),
    class_field!("spec.controlPlane.machineInfrastructure"),
    class_field!("machineDeployments", "bootstrap"),
    class_field!("machineDeployments", "infrastructure"),
    class_field!("machinePools", "bootstrap"),
    class_field!("machinePools", "infrastructure"),
];
const IDENTITY_FIELDS: &[ReferenceField] =
    &[(&["spec.identityRef.name", "spec.template.spec.identityRef.name"], TargetType::Secret)];

/// The group, the kind and the reference fields of each kind that has any.
const REFERRER_KINDS: &[(&str, &str, &[ReferenceField])] = &[
    (CLUSTERS.group, CLUSTERS.name, CLUSTER_FIELDS),
    (CLUSTERS.group, CLUSTER_CLASSES.name, CLASS_FIELDS),
    (CLUSTERS.group, "MachineDeployment", POOL_FIELDS),
    (CLUSTERS.group, "MachinePool", POOL_FIELDS),
    (CLUSTERS.group, "MachineHealthCheck", &[(&[CLUSTER_NAME_PATH], TargetType::Cluster)]),
    (CONTROL_PLANE_GROUP, "KubeadmControlPlane", CONTROL_PLANE_FIELDS),
    (INFRASTRUCTURE_GROUP, "OpenStackCluster", IDENTITY_FIELDS),
    (INFRASTRUCTURE_GROUP, "OpenStackClusterTemplate", IDENTITY_FIELDS),
    (INFRASTRUCTURE_GROUP, "OpenStackMachine", IDENTITY_FIELDS),
    (INFRASTRUCTURE_GROUP, "OpenStackMachineTemplate", IDENTITY_FIELDS),
];

/// Iterates over the group and kind of each kind that refers to other objects.
pub fn iter_referrer_kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    REFERRER_KINDS.iter().map(|&(group, kind, _)| (group, kind))
}

/// A field that names another object.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    /// The object that the field names, in any API version.
    pub target: ObjectKey<'a>,
    /// The dotted path of the field in the newest API version.
    pub canonical_path: &'static str,
    /// The name of the worker class that contains the field, or empty if there is none.
    pub worker_class: &'a str,
    path: &'static str,
    list_index: usize,
}

impl Reference<'_> {
    /// Returns the path of the field in the API version of its object.
    pub fn to_field_path(self) -> FieldPath {
        let to_segments = |key: &str| {
            let index = key.ends_with("[]").then_some(Segment::Index(self.list_index));
            [Segment::Key(key.trim_end_matches("[]").into())].into_iter().chain(index)
        };
        FieldPath(self.path.split('.').flat_map(to_segments).collect())
    }
}

/// Formats the kind, name and namespace of the target.
impl fmt::Display for Reference<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ObjectKey { gvk, namespace, name } = self.target;
        write!(formatter, "{} {}", Escaped(gvk.kind), Quoted::from_text(name))?;
        match namespace {
            "" => Ok(()),
            _ => write!(formatter, " in namespace {}", Quoted::from_text(namespace)),
        }
    }
}

/// Returns the references of `object`, except for those that are incomplete or whose name is a placeholder.
pub fn collect_references<'a>(gvk: Gvk, object: Json<'a>) -> Vec<Reference<'a>> {
    let row = REFERRER_KINDS.iter().find(|(group, kind, _)| (*group, *kind) == (gvk.group, gvk.kind));
    let mut references = Vec::new();
    for &(paths, target_type) in row.map_or_default(|(_, _, fields)| *fields) {
        for &path in paths {
            let (containers, name_path) = match path.split_once("[].") {
                Some((list_path, name_path)) => (object.get_path(list_path).as_items(), name_path),
                None => (std::slice::from_ref(&object), path),
            };
            references.extend(containers.iter().enumerate().filter_map(|(list_index, &container)| {
                let target = read_target(object, container, name_path, target_type)?;
                let worker_class = container.get("class").as_str_or_empty();
                Some(Reference { target, canonical_path: paths[0], worker_class, path, list_index })
            }));
        }
    }
    references
}

/// Returns the target whose name is at `name_path` in `container`, which is `object` or one of its worker classes.
fn read_target<'a>(
    object: Json<'a>,
    container: Json<'a>,
    name_path: &str,
    target_type: TargetType,
) -> Option<ObjectKey<'a>> {
    let get_text = |value: Json<'a>| value.as_str().filter(|text| !text.is_empty());
    let (parent_path, name_key) = name_path.rsplit_once('.')?;
    let parent = container.get_path(parent_path);
    let name = get_text(parent.get(name_key)).filter(|name| !Json::Str(name).is_placeholder())?;
    let namespace = object.get_path("metadata.namespace").as_str_or_empty();
    let build_key = |group, kind| ObjectKey { gvk: Gvk { group, version: "", kind }, namespace, name };
    match target_type {
        TargetType::Cluster => Some(CLUSTERS.build_key(namespace, name)),
        TargetType::ClusterClass => {
            let class_namespace =
                get_text(parent.get("namespace")).or(get_text(parent.get("classNamespace")));
            Some(CLUSTER_CLASSES.build_key(class_namespace.unwrap_or(namespace), name))
        }
        TargetType::Secret => get_text(parent.get("type"))
            .is_none_or(|identity_type| identity_type == SECRET_KIND)
            .then(|| build_key("", SECRET_KIND)),
        TargetType::Declared => {
            let group = get_text(parent.get("apiGroup")).unwrap_or(Gvk::from_object(parent).group);
            Some(build_key(group, get_text(parent.get("kind"))?))
        }
    }
}

/// Warns about each reference of a stored object to an object that the API server does not have.
pub(super) fn validate_stored_references(context: &RuleContext, collector: &mut FindingCollector) {
    // Cluster API deletes the targets of a terminating object before the object itself.
    if context.object.is_terminating() {
        return;
    }
    for reference in collect_references(context.gvk, context.object.as_field().as_json()) {
        if matches!(context.get_object(reference.target), Lookup::NotFound) {
            reference.to_field_path().with_path_ref(|path| {
                collector.report_path(REFERENCE_MISSING, path).warn_if(true).emit_invalid(format_args!(
                    "{reference} does not exist; create it, or correct this name"
                ));
            });
        }
    }
}
