//! The rules about a Cluster's topology itself. The providers' rules validate the rendered objects.

use super::cluster_api::{CLUSTER_CLASSES, CLUSTERS};
use super::{AccessMode, KindValidator, Origin, ResourceDependency, RuleSet, SPEC_FILTER, Workload};
use crate::engine::{Json, Rule, rules};
use crate::filter::{Filter, Watched};

/// Patches can read all four fields through `builtin.cluster`.
const CLUSTER_FILTER: Filter = Filter::new("topology").projection(&[
    Watched::Exact("spec.topology"),
    Watched::Exact("spec.clusterNetwork"),
    Watched::Exact("metadata.labels"),
    Watched::Exact("metadata.annotations"),
]);

pub static RULE_SET: RuleSet = RuleSet {
    name: "topology",
    title: "Clusters made from a ClusterClass",
    fails_closed: false,
    rules: &[RULES],
    // No row has the origin `Manifest`. `check` runs the topology step for a whole repository, because a changed class
    // also affects the Clusters in unchanged files.
    kinds: &[
        KindValidator {
            match_condition: Some("object.?spec.?topology.hasValue()"),
            classify_workload: Some(classify_cluster),
            ..build_topology_row(&CLUSTERS, CLUSTER_FILTER)
        },
        KindValidator {
            classify_workload: Some(classify_class),
            ..build_topology_row(&CLUSTER_CLASSES, SPEC_FILTER)
        },
    ],
    dependencies: &[
        ResourceDependency {
            projected_fields: &[
                "metadata.uid",
                "metadata.labels",
                "metadata.annotations",
                "metadata.deletionTimestamp",
                "spec.topology",
                "spec.clusterNetwork",
                "spec.infrastructureRef",
            ],
            ..CLUSTERS
        },
        CLUSTER_CLASSES,
    ],
    settings: &[],
};

const fn build_topology_row(kind: &ResourceDependency, filter: Filter) -> KindValidator {
    KindValidator {
        origins: &[Origin::Admission, Origin::Audit],
        renders_topology: true,
        always_fail_open: true,
        ..KindValidator::new((kind.group, kind.versions), (kind.name, kind.resource), filter, |_, _| Ok(()))
    }
}

/// Nothing is rendered until the ClusterClass has been fetched.
fn classify_cluster(cluster: Json, has_fetched_objects: bool) -> Workload {
    let is_rendered = has_fetched_objects && !cluster.get_path("spec.topology").is_null();
    if is_rendered { Workload::Rendering } else { Workload::Inline }
}

/// Nothing is rendered for a ClusterClass without Clusters.
fn classify_class(_class: Json, has_fetched_objects: bool) -> Workload {
    if has_fetched_objects { Workload::Expensive } else { Workload::Inline }
}

/// Returns the kinds that the topology step reads for the infrastructure cluster kind `cluster`: that kind, and its
/// cluster and machine templates, which are named by Cluster API's conventions.
pub(super) fn build_provider_dependencies(cluster: &KindValidator) -> [ResourceDependency; 3] {
    let KindValidator { group, versions, name, resource, .. } = *cluster;
    let build_template_dependency = |suffix: &str| {
        let name = [name.trim_end_matches("Cluster"), suffix].concat().leak();
        let resource = (name.to_lowercase() + "s").leak();
        ResourceDependency {
            group,
            versions,
            name,
            resource,
            projected_fields: &["spec"],
            access: AccessMode::Get(&[]),
        }
    };
    let projected_fields = &["metadata", "spec", "status"];
    [
        ResourceDependency {
            group,
            versions,
            name,
            resource,
            projected_fields,
            access: AccessMode::GetAndList,
        },
        build_template_dependency("ClusterTemplate"),
        build_template_dependency("MachineTemplate"),
    ]
}

const EXAMPLE_DEPENDENCIES: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: small}
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackClusterTemplate, name: small}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: small}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackMachineTemplate, name: small}
  variables:
    - {name: flavor, schema: {openAPIV3Schema: {type: string}}}
    - {name: image, schema: {openAPIV3Schema: {type: string}}}
  patches:
    - name: machines
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: OpenStackMachineTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - {op: add, path: /spec/template/spec/flavor, valueFrom: {variable: flavor}}
            - {op: add, path: /spec/template/spec/image, valueFrom: {template: 'filter: {name: {{ .image }}}'}}
---
{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackClusterTemplate, metadata: {name: small}, spec: {template: {spec: {}}}}
---
{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackMachineTemplate, metadata: {name: small}, spec: {template: {spec: {}}}}
---
{apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, metadata: {name: small}, spec: {template: {spec: {}}}}";

const EXAMPLE_CLUSTER: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: edge}
spec:
  topology:
    version: v1.34.1";
const EXAMPLE_VALID_TOPOLOGY: &str = "    classRef: {name: small}
    variables: [{name: flavor, value: m1.large}, {name: image, value: ubuntu}]";

rules! {
    INVALID_CLASS = Rule::deny("topology/class", "that field of the class", "Cluster API would reject the ClusterClass.")
        .with_details(
            "A selector matches no template, a `valueFrom.variable` is not declared, or a template reference, a variable's \
             schema, a path, an operation or a Go template is not valid. In admission, Cluster API's own webhook reports this.",
        )
        .with_example(
            "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: small}
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackClusterTemplate, name: small}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: small}
  patches:
    - name: tags
      definitions:
        - jsonPatches: [{op: add, path: /spec/template/spec/tags, value: [shop]}]
          selector:
            matchResources: {infrastructureCluster: true}
            kind: OpenStackClusterTemplate",
            "            apiVersion: infrastructure.cluster.x-k8s.io/v1beta2",
            "            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1",
        );
    INVALID_VARIABLE = Rule::deny("topology/variable", "that field of `spec.topology`", "Cluster API would reject the Cluster.")
        .with_details(
            "A variable is not declared, is set twice, is required and absent, or violates its schema; the class lacks a \
             worker class; or the version is invalid. In admission, Cluster API's own webhook reports this.",
        )
        .with_example(
            EXAMPLE_CLUSTER,
            "    classRef: {name: small}
    variables: [{name: flavor, value: m1.large}, {name: image, value: ubuntu}, {name: zone, value: a}]",
            EXAMPLE_VALID_TOPOLOGY,
        )
        .with_example_dependencies(EXAMPLE_DEPENDENCIES);
    PATCH_FAILED = Rule::deny("topology/patch", "the rendered field", "A patch of the class fails for this Cluster.")
        .with_details(
            "A failed patch stops the reconciliation of the whole Cluster. If the path is missing from a template whose \
             CRD is not loaded, the finding is a warning, since a schema default may add the path.",
        )
        .with_example(EXAMPLE_CLUSTER, "    classRef: {name: small}\n    variables: [{name: image, value: ubuntu}]", EXAMPLE_VALID_TOPOLOGY)
        .with_example_dependencies(EXAMPLE_DEPENDENCIES);
    NO_VALUE = Rule::warn("topology/no-value", "the rendered field", "A rendered string contains `<no value>`.")
        .with_details("A Go template prints this text for a variable that is not set.")
        .with_example(EXAMPLE_CLUSTER, "    classRef: {name: small}\n    variables: [{name: flavor, value: m1.large}]", EXAMPLE_VALID_TOPOLOGY)
        .with_example_dependencies(EXAMPLE_DEPENDENCIES);
    ROLLOUT = Rule::warn("topology/rollout", "the rendered field", "A change to a Cluster or its class replaces machines.")
        .with_details(
            "The version, a rendered template or another field that [starts a rollout](plan.md#what-replaces-machines) \
             changes. The finding names the group, its replicas and the fields. Only `check` reports this.",
        )
        .with_example(
            EXAMPLE_CLUSTER,
            "    classRef: {name: small}
    variables: [{name: flavor, value: m1.xlarge}, {name: image, value: ubuntu}]",
            EXAMPLE_VALID_TOPOLOGY,
        )
        .with_old_example(EXAMPLE_VALID_TOPOLOGY)
        .with_example_dependencies(EXAMPLE_DEPENDENCIES);
    NOT_RENDERED = Rule::warn("topology/not-rendered", "the class's name, or the rendered field", "A Cluster, or a part of it, cannot be rendered.")
        .with_details(
            "Its class or a template is not found, a template is inline, a patch is external, a Go template calls a function that \
             clustergate lacks, or rendering exceeds a limit. The parts that can be rendered are still validated.",
        )
        .with_example(EXAMPLE_CLUSTER, "    classRef: {name: elsewhere}", EXAMPLE_VALID_TOPOLOGY)
        .with_example_dependencies(EXAMPLE_DEPENDENCIES);
}
