//! Tests lookups under load and lookup failures, with the chart's RBAC.

use serde_json::{Value, json};

use super::{
    NOT_RENDERED_RULE, apply_manifests, build_tagged_class, install_chart, reconcile_topology,
    start_with_cluster_class,
};
use crate::control_plane::audit::create_audit_command;
use crate::control_plane::helm_release::{NAMESPACE, VALIDATING_CONFIGURATION_URL};
use crate::control_plane::test_control_plane::{TestControlPlane, build_object_url};
use crate::rules::deletion::add_owner_reference;
use crate::support::cases::apply_merge_patch;
use crate::support::{run_command, wait_until};
use crate::topology::admission::{build_infrastructure_cluster, build_provisioned_cluster};
use crate::topology::{CLASS_YAML, CLUSTER_YAML, apply_edits, parse_objects};

const CLUSTER_COUNT: usize = 5000;
const SMALL_CLASS_CLUSTER_COUNT: usize = 20;
/// The API path of the Clusters' Namespace. The ClusterClass is in `default`, which cannot be deleted.
const TENANT_URL: &str = "/api/v1/namespaces/tenant";

/// Creates `count` Clusters of the example ClusterClass in [`TENANT_URL`], each with its infrastructure cluster.
fn create_clusters(plane: &TestControlPlane, count: usize) {
    plane.create_object(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "tenant"}}));
    let patch = json!({"metadata": {"namespace": "tenant"}, "spec": {"topology": {"classRef": {"namespace": "default"}}}});
    let (cluster, infrastructure) =
        (apply_merge_patch(build_provisioned_cluster(&[]), &patch), build_infrastructure_cluster());
    let create_cluster = |index| {
        let name = format!("c{index:04}");
        let patch = json!({"metadata": {"name": name}, "spec": {"infrastructureRef": {"name": name}}});
        let cluster = plane.create_object(&apply_merge_patch(cluster.clone(), &patch));
        plane.create_object(&add_owner_reference(infrastructure.clone(), &cluster));
    };
    std::thread::scope(|scope| {
        for offset in 0..8 {
            let indices = (offset..count).step_by(8);
            scope.spawn(|| indices.for_each(&create_cluster));
        }
    });
}

fn with_tenant_namespace(object: Value, name: &str) -> Value {
    apply_merge_patch(object, &json!({"metadata": {"namespace": "tenant", "name": name}}))
}

/// Sends a dry-run DELETE for `path`, and returns the status code and the response body.
fn dry_run_delete(plane: &TestControlPlane, path: &str) -> (u16, String) {
    plane.send_request("DELETE", &format!("{path}?dryRun=All"), &Value::Null)
}

#[track_caller]
fn assert_delete_denied(plane: &TestControlPlane, path: &str, expected: &[&str]) {
    let (status, body) = dry_run_delete(plane, path);
    assert!(status == 403 && expected.iter().all(|text| body.contains(text)), "{expected:?}: {body}");
}

#[test]
#[ignore = "needs a control plane"]
fn keeps_deletion_protection_and_bounds_memory_during_class_reviews_of_5000_clusters() {
    let plane = start_with_cluster_class();
    create_clusters(&plane, CLUSTER_COUNT);
    let (_release, pod) = install_chart(&plane);
    // A debug build under CPU load needs a longer timeout for a ClusterClass. The delete webhooks keep the default
    // timeout.
    let mut registration = plane.get_json(VALIDATING_CONFIGURATION_URL);
    for webhook in registration["webhooks"].as_array_mut().unwrap() {
        if webhook["name"] == "clusterclass.validate.clustergate" {
            webhook["timeoutSeconds"] = 30.into();
        }
    }
    plane.send_json_request("PUT", VALIDATING_CONFIGURATION_URL, &registration);

    let set_protected_label = |value: &str| {
        let last_cluster =
            with_tenant_namespace(build_provisioned_cluster(&[]), &format!("c{}", CLUSTER_COUNT - 1));
        plane.patch_object(&last_cluster, json!({"metadata": {"labels": {"clustergate/protected": value}}}));
    };
    assert_eq!(dry_run_delete(&plane, TENANT_URL).0, 200);
    set_protected_label("yes");
    wait_until("a protected Namespace", || dry_run_delete(&plane, TENANT_URL).0 == 403);
    assert_delete_denied(&plane, TENANT_URL, &["[cluster/protected]", "c4999"]);

    let baseline_mib = pod.process.estimate_peak_memory_mib();
    let unused_class =
        apply_merge_patch(parse_objects(CLASS_YAML).remove(0), &json!({"metadata": {"name": "unused"}}));
    wait_until("a review without warnings", || {
        plane.apply_object(&unused_class, &["--dry-run=server"]).stderr.is_empty()
    });
    let growth_mib = pod.process.estimate_peak_memory_mib() - baseline_mib;
    assert!(growth_mib < 16.0, "the create of an unused class took {growth_mib} MiB");

    let class = parse_objects(&build_tagged_class()).remove(0);
    let update_class = || plane.apply_object(&class, &["--dry-run=server"]).stderr;
    let infrastructure_url =
        build_object_url(&with_tenant_namespace(build_infrastructure_cluster(), "c0000"));
    std::thread::scope(|scope| {
        let updates: Vec<_> = (0..8).map(|_| scope.spawn(update_class)).collect();
        while !updates.iter().all(|update| update.is_finished()) {
            assert_delete_denied(&plane, &infrastructure_url, &["[cluster/delete-part]"]);
            assert_delete_denied(&plane, TENANT_URL, &["[cluster/protected]"]);
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    });

    // A debug build needs most of the maximum timeout for 5,000 Clusters, so the result is checked for a smaller class.
    for index in 0..SMALL_CLASS_CLUSTER_COUNT {
        let cluster = with_tenant_namespace(build_provisioned_cluster(&[]), &format!("c{index:04}"));
        plane.patch_object(&cluster, json!({"spec": {"topology": {"classRef": {"name": "small"}}}}));
    }
    let small_class = apply_merge_patch(class.clone(), &json!({"metadata": {"name": "small"}}));
    let expected = format!("{SMALL_CLASS_CLUSTER_COUNT} Clusters");
    wait_until(&expected, || {
        let warnings = plane.apply_object(&small_class, &["--dry-run=server"]).stderr;
        warnings.contains(&expected) && warnings.contains("tenant/c0000")
    });
    let peak_mib = pod.process.estimate_peak_memory_mib();
    assert!(peak_mib < 128.0, "{peak_mib} MiB");

    set_protected_label("false");
    assert_eq!(dry_run_delete(&plane, TENANT_URL).0, 200);
}

#[test]
#[ignore = "needs a control plane"]
fn reports_cause_of_forbidden_lookups() {
    let plane = start_with_cluster_class();
    apply_manifests(&plane, CLUSTER_YAML, &[]).assert_success();
    reconcile_topology(&plane);
    let (_release, pod) = install_chart(&plane);
    let token = plane.run_kubectl(&["create", "token", "-n", NAMESPACE, "clustergate"], "").assert_success();
    let scaled_cluster = apply_edits(CLUSTER_YAML, &[("replicas: 40", "replicas: 50")]);
    let wait_for_warning = |manifests: &str, subject: &str, cause: &str| {
        wait_until(&format!("a warning with {subject:?} and {cause:?}"), || {
            let warnings = apply_manifests(&plane, manifests, &["--dry-run=server"]).stderr;
            warnings.lines().any(|line| line.contains(subject) && line.contains(cause))
        });
        pod.process.wait_for_line(&format!("\"error\":\"{cause}"));
    };

    let role_url = "/apis/rbac.authorization.k8s.io/v1/clusterroles/clustergate";
    let revoke_access = |resource: &str| {
        let mut role = plane.get_json(role_url);
        role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != resource);
        plane.send_json_request("PUT", role_url, &role);
    };
    revoke_access("openstackclustertemplates");
    wait_for_warning(&scaled_cluster, "OpenStackClusterTemplate basic", "403 Forbidden");
    wait_for_warning(&build_tagged_class(), "OpenStackClusterTemplate basic", "403 Forbidden");
    let output = run_command(
        create_audit_command(&plane, &[]).env("KUBECONFIG", plane.write_kubeconfig(token.trim())),
        "",
    );
    // Every finding must name the lookup error. A forbidden template must not be reported as missing.
    let findings: Vec<_> = output.stdout.lines().filter(|line| line.contains(NOT_RENDERED_RULE)).collect();
    assert!(!findings.is_empty() && findings.iter().all(|line| line.contains("403 Forbidden")), "{output:?}");
    assert!(output.stderr.contains("OpenStackClusterTemplate default/basic"), "{output:?}");
    output.assert_failure_contains("403 Forbidden");

    revoke_access("clusterclasses");
    wait_for_warning(&scaled_cluster, "ClusterClass basic", "403 Forbidden");
    revoke_access("clusters");
    wait_for_warning(&build_tagged_class(), "Clusters", "403 Forbidden");
}
