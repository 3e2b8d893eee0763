//! The manifests that the rules' examples start with. Each is valid once its example's lines are appended.

pub const CONTROL_PLANE: &str = "\
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata: {name: edge}
spec:
  version: v1.34.1
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: edge}";

pub const CONTROL_PLANE_WITHOUT_VERSION: &str = "\
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata: {name: edge}
spec:
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: edge}";

pub const CONFIG_TEMPLATE: &str = "\
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {name: workers}
spec:
  template:
    spec:";

/// A MachineDeployment or MachinePool, without `metadata` and ending inside `spec.template.spec`.
macro_rules! workers {
    ($start:literal) => {
        concat!(
            "apiVersion: cluster.x-k8s.io/v1beta2\n",
            $start,
            "
spec:
  clusterName: edge
  template:
    spec:
      clusterName: edge
      bootstrap: {dataSecretName: workers}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: workers}"
        )
    };
}

pub const DEPLOYMENT: &str = workers!("kind: MachineDeployment\nmetadata: {name: workers}");
pub const DEPLOYMENT_WITHOUT_METADATA: &str = workers!("kind: MachineDeployment");
pub const POOL: &str = workers!("kind: MachinePool\nmetadata: {name: workers}");

pub const HEALTH_CHECK: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata: {name: workers}
spec:
  clusterName: edge";

pub const CLUSTER: &str =
    "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata: {name: edge}\nspec:";

/// A Cluster of the class in [`GIVEN_CLASS`].
pub const TOPOLOGY: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: edge}
spec:
  topology:
    classRef: {name: small}";

/// A ClusterClass, followed by further lines of its `spec`.
macro_rules! class {
    ($rest:literal) => {
        concat!(
            "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: small}
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: DockerClusterTemplate, name: small}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: small}",
            $rest
        )
    };
}

pub const CLASS: &str = class!("");
pub const GIVEN_CLASS: &str = class!(
    "
  workers:
    machineDeployments:
      - class: default
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: small}
        infrastructure:
          templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: DockerMachineTemplate, name: small}"
);
pub const GIVEN_CLASS_WITH_VERSIONS: &str = class!("\n  kubernetesVersions: [v1.33.4, v1.34.1]");

/// The Cluster of [`DEPLOYMENT`] and [`HEALTH_CHECK`], with its control plane.
pub const GIVEN_CLUSTER_WITH_CONTROL_PLANE: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: edge}
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: edge}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata: {name: edge}
spec:
  version: v1.34.1
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: edge}";
