//! Tests deletion protection with the garbage collector, the namespace controller and the chart's RBAC.

use serde_json::{Value, json};

use super::helm_release::{HelmRelease, NAMESPACE, Pod};
use super::test_control_plane::{TestControlPlane, build_crd, build_object_url};
use crate::rules::deletion::{add_owner_reference, build_cluster, build_control_plane};
use crate::support::cases::{apply_merge_patch, build_object};
use crate::support::wait_until;

/// A Cluster with its infrastructure cluster and control plane objects, in the namespace `name`.
pub struct WorkloadCluster {
    name: &'static str,
    pub parts: [Value; 3],
}

impl WorkloadCluster {
    pub fn create(plane: &TestControlPlane, name: &'static str, is_protected: bool) -> Self {
        plane.create_object(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let cluster = plane.create_object(&apply_merge_patch(
            build_cluster(name, is_protected),
            &json!({"metadata": {"namespace": name}}),
        ));
        let infrastructure = add_owner_reference(build_object("v1beta1", json!({})), &cluster);
        plane.apply_object(&infrastructure, &[]).assert_success();
        let control_plane = plane.create_object(&build_control_plane(&cluster));
        Self { name, parts: [cluster, infrastructure, control_plane] }
    }

    fn run_delete(&self, plane: &TestControlPlane, arguments: &[&str]) -> crate::support::CommandOutput {
        let manifests: String = self.parts.iter().rev().map(Value::to_string).collect();
        plane.run_kubectl(
            &[&["delete", "--wait=false", "--namespace", self.name], arguments].concat(),
            &manifests,
        )
    }

    /// Deletes each object as `clusterctl move` does.
    fn delete_for_move(&self, plane: &TestControlPlane) {
        let annotations = json!({"clusterctl.cluster.x-k8s.io/delete-for-move": ""});
        for object in self.parts.iter().rev() {
            plane.patch_object(object, json!({"metadata": {"annotations": annotations}}));
            plane.send_json_request("DELETE", &build_object_url(object), &Value::Null);
            plane.send_request(
                "PATCH",
                &build_object_url(object),
                &json!({"metadata": {"finalizers": null}}),
            );
        }
    }

    fn is_intact(&self, plane: &TestControlPlane) -> bool {
        self.parts.iter().all(|object| {
            plane.get_json(&build_object_url(object))["metadata"]["deletionTimestamp"].is_null()
        })
    }

    /// Returns whether all objects are deleted. Simulates the provider controllers by removing the finalizers of
    /// terminating objects.
    fn is_deleted(&self, plane: &TestControlPlane) -> bool {
        let is_deleted = |object: &Value| {
            let (status, body) = plane.send_request("GET", &build_object_url(object), &Value::Null);
            if body.contains("\"deletionTimestamp\"") && object["kind"] != "Cluster" {
                plane.send_request(
                    "PATCH",
                    &build_object_url(object),
                    &json!({"metadata": {"finalizers": null}}),
                );
            }
            status == 404
        };
        self.parts.iter().filter(|object| !is_deleted(object)).count() == 0
    }
}

pub fn start_with_deletion_protection() -> (TestControlPlane, HelmRelease, Pod) {
    let plane = TestControlPlane::start();
    plane.install_crds(&[
        build_crd("cluster.x-k8s.io", "Cluster", &["v1beta2"], &[]),
        build_crd("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", &["v1beta2"], &[]),
    ]);
    let release = HelmRelease::install(&plane, &json!({}));
    let [pod] = release.scale_up(&plane);
    wait_until("a denial of the invalid cluster", || plane.rejects_invalid_cluster());
    (plane, release, pod)
}

/// Deletes each of the five clusters by a different supported method, and waits until all are deleted.
fn delete_workload_clusters(
    plane: &TestControlPlane,
    [background, foreground, namespace, template, moved]: &[WorkloadCluster; 5],
) {
    background.run_delete(plane, &["clusters", "--all"]).assert_success();
    foreground.run_delete(plane, &["clusters", "--all", "--cascade=foreground"]).assert_success();
    namespace.run_delete(plane, &["namespace", namespace.name]).assert_success();
    // The infrastructure cluster precedes its Cluster in the input, so its delete may be denied. kubectl continues with
    // the remaining objects.
    template.run_delete(plane, &["--filename=-"]);
    moved.delete_for_move(plane);
    for workload in [background, foreground, namespace, template, moved] {
        wait_until(workload.name, || workload.is_deleted(plane));
    }
    let namespace = format!("/api/v1/namespaces/{}", namespace.name);
    wait_until("the namespace to be deleted", || {
        plane.send_request("GET", &namespace, &Value::Null).0 == 404
    });
}

#[test]
#[ignore = "needs a control plane"]
fn denies_accidental_deletes_even_during_outage_and_allows_supported_deletes() {
    let (plane, release, pod) = start_with_deletion_protection();
    let _controllers = plane.start_controllers();

    let forced = WorkloadCluster::create(&plane, "forced", false);
    let changed = apply_merge_patch(forced.parts[1].clone(), &json!({"spec": {"tags": ["blue"]}}));
    plane.apply_object(&changed, &["--force"]).assert_failure_contains("[cluster/delete-part]");
    forced
        .run_delete(&plane, &["openstackclusters", "--all"])
        .assert_failure_contains("[cluster/delete-part]");
    let log_entry: Value = serde_json::from_str(&pod.process.wait_for_line("cluster/delete-part")).unwrap();
    assert_eq!([&log_entry["operation"], &log_entry["name"]], ["DELETE", "forced"]);

    let protected = WorkloadCluster::create(&plane, "protected", true);
    for target in [["clusters", "--all"], ["kubeadmcontrolplanes", "--all"], ["namespace", "protected"]] {
        protected.run_delete(&plane, &target).assert_failure_contains("[cluster/protected]");
    }
    let create_workloads = |names: [&'static str; 5]| {
        names.map(|name| WorkloadCluster::create(&plane, name, name.ends_with("moved")))
    };
    delete_workload_clusters(
        &plane,
        &create_workloads(["background", "foreground", "namespace", "template", "moved"]),
    );
    assert!(forced.is_intact(&plane) && protected.is_intact(&plane));

    let [unprotected, moved, unprovisioned] = ["plain", "down-moved", "unprovisioned"]
        .map(|name| WorkloadCluster::create(&plane, name, name.ends_with("moved")));
    release.remove_endpoint(&pod);
    drop(pod);
    forced
        .run_delete(&plane, &["openstackclusters", "--all"])
        .assert_failure_contains("failed calling webhook");
    protected.run_delete(&plane, &["clusters", "--all"]).assert_failure_contains("failed calling webhook");
    assert!(forced.is_intact(&plane) && protected.is_intact(&plane));
    moved.delete_for_move(&plane);
    plane.patch_object(&unprovisioned.parts[1], json!({"metadata": {"finalizers": null}}));
    unprovisioned.run_delete(&plane, &["openstackclusters,kubeadmcontrolplanes", "--all"]).assert_success();
    // The garbage collector retries the delete of the infrastructure cluster until clustergate is available again.
    unprotected.run_delete(&plane, &["clusters", "--all"]).assert_success();
    let _pods = release.scale_up::<1>(&plane);
    for workload in [unprotected, moved] {
        wait_until(workload.name, || workload.is_deleted(&plane));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn grants_minimal_rbac_and_denies_delete_when_lookup_fails() {
    let (plane, _release, pod) = start_with_deletion_protection();
    let impersonation_flag = format!("--as=system:serviceaccount:{NAMESPACE}:clustergate");
    let is_authorized = |permission: &str| {
        let arguments = ["auth", "can-i", "--all-namespaces", &impersonation_flag]
            .into_iter()
            .chain(permission.split(' '));
        plane.run_kubectl(&arguments.collect::<Vec<_>>(), "").status == 0
    };
    assert!(
        is_authorized("list clusters")
            && is_authorized("get crd/openstackmachines.infrastructure.cluster.x-k8s.io")
    );
    assert!(
        !["get secrets", "list crd", "get crd/clusters.cluster.x-k8s.io", "patch clusters"]
            .into_iter()
            .any(is_authorized)
    );

    // The CRD serves v1beta2, so an update through v1beta1 may change `providerID`, which only v1beta2 allows.
    let machine = plane.create_object(&build_object("machine", json!({"spec": {"providerID": "a"}})));
    plane.patch_object(&machine, json!({"spec": {"providerID": "b"}}));

    let workload = WorkloadCluster::create(&plane, "edge", false);
    plane.run_kubectl(&["delete", "clusterrolebinding", "clustergate"], "").assert_success();
    wait_until("the permissions to be revoked", || !is_authorized("list clusters"));
    for resource in ["openstackclusters", "kubeadmcontrolplanes"] {
        let output = workload.run_delete(&plane, &[resource, "--all"]);
        assert!(
            output.stderr.contains("(Forbidden)") && output.stderr.contains("403 Forbidden"),
            "{output:?}"
        );
        output.assert_failure_contains("[review/not-looked-up]");
    }
    assert!(workload.is_intact(&plane));
    let output = workload.run_delete(&plane, &["namespace", "edge"]);
    assert!(output.status == 0 && output.stderr.contains("403 Forbidden"), "{output:?}");
    assert!(pod.process.wait_for_line(r#""error":"403 Forbidden"#).contains("forbidden"));
    assert!(pod.read_metric(&["lookup_failures_total"]) > 0.0);
}
