//! The rules about a repository as a whole, which only `check` reports.

use crate::engine::{Rule, rules};

pub(super) const EXAMPLE_CLUSTER: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: edge}
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: edge}";
const EXAMPLE_POOL: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: workers}
spec:
  clusterName: edge
  replicas: 4
  template:
    spec:
      clusterName: edge
      bootstrap: {dataSecretName: workers}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: small}";

rules! {
    RENDER_FAILED = Rule::deny("check/render-failed", "no field", "A change breaks a kustomization or a deployment that may hold a cluster.")
        .with_details(
            "It rendered at the base revision or is new, and now has an error on which its controller would fail too, such as \
             a missing file, a duplicate resource, a template error or a values object that was removed. See [what cannot be \
             rendered](gitops.md#what-cannot-be-rendered).",
        );
    UNCHECKED_CHANGE = Rule::deny("check/unchecked-change", "no field", "A change to something that may hold a cluster cannot be rendered here.")
        .with_details(
            "A tool or a chart is missing at one of the two revisions, a plugin is needed, or a tool timed out. The message \
             names the remedy. See [what cannot be rendered](gitops.md#what-cannot-be-rendered).",
        );
    NOT_RENDERED = Rule::warn("check/not-rendered", "no field", "A kustomization, a deployment or a Helm chart could have a finding, but was not rendered.")
        .with_details(
            "It is given instead of `check/render-failed` and `check/unchecked-change` if there is no base revision, if the \
             inputs are unchanged, or if the base has an error too. The files of a kustomization are then validated \
             unpatched, and findings in patched objects are warnings. A chart that no deployment uses needs `--render`.",
        );
    NO_EFFECT = Rule::warn("check/no-effect", "no field", "The values of a Helm release have changed, and its output has not.")
        .with_details("Helm ignores a key that no template reads, so this usually means that a key is misspelled or indented wrongly.");
    CLUSTER_REMOVED = Rule::warn("cluster/removed", "metadata.name", "A change removes a Cluster, its infrastructure cluster, its control plane or its Namespace.")
        .with_details("Only `check` reports this, at the object's location in the base revision. See [removed clusters](check.md#removed-clusters).")
        .with_old_example(EXAMPLE_CLUSTER)
        .with_example("", "# The Cluster is removed.", EXAMPLE_CLUSTER);
    POOL_REMOVED = Rule::warn("cluster/pool-removed", "metadata.name, or the list of worker entries", "A change removes a MachineDeployment, a MachinePool or a topology's worker entry, and its Cluster remains.")
        .with_details("Cluster API deletes the machines of the pool. Renaming a pool removes it too. See [removed clusters](check.md#removed-clusters).")
        .with_old_example(EXAMPLE_POOL)
        .with_example("", "# The MachineDeployment is removed.", EXAMPLE_POOL);
    DUPLICATE_OBJECT = Rule::warn("check/duplicate", "metadata.name", "One file or one rendered output defines the same object twice.")
        .with_details("Both definitions have the same API group, kind, namespace and name, so only one takes effect. Equal names in different files or builds are not reported, since they may be applied to different clusters.")
        .with_example(
            "apiVersion: bootstrap.cluster.x-k8s.io/v1beta2\nkind: KubeadmConfigTemplate\nmetadata: {name: edge}\n---\n\
             apiVersion: bootstrap.cluster.x-k8s.io/v1beta2\nkind: KubeadmConfigTemplate",
            "metadata: {name: edge}",
            "metadata: {name: lab}",
        );
}
