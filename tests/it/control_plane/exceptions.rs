//! Tests the authorization of exceptions.

use serde_json::{Value, json};

use super::deletion::{WorkloadCluster, start_with_deletion_protection};
use super::test_control_plane::build_object_url;
use crate::pipeline::exceptions::add_exception;
use crate::support::{run_command, wait_until};

#[test]
#[ignore = "needs a control plane"]
fn applies_exception_only_for_requester_with_exempt_verb() {
    let (plane, _release, pod) = start_with_deletion_protection();
    let workload = WorkloadCluster::create(&plane, "edge", false);
    let resource = "openstackclusters.infrastructure.cluster.x-k8s.io";
    for (group, verbs, resource_names) in [
        ("editors", json!(["get", "patch", "delete"]), json!([])),
        ("on-call", json!(["exempt"]), json!(["edge"])),
    ] {
        let (api_version, metadata) =
            ("rbac.authorization.k8s.io/v1", json!({"name": group, "namespace": "edge"}));
        let rule = json!({"apiGroups": ["infrastructure.cluster.x-k8s.io"], "resources": ["openstackclusters"], "verbs": verbs, "resourceNames": resource_names});
        plane.create_object(
            &json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": [rule]}),
        );
        plane.create_object(&json!({"apiVersion": api_version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"kind": "Role", "name": group}, "subjects": [{"kind": "Group", "name": group}]}));
    }
    let run_kubectl_as = |groups: &[&str], arguments: &[&str]| {
        let mut kubectl = plane.create_command("kubectl");
        kubectl
            .args(["--namespace=edge", "--as=test-user"])
            .args(groups.iter().map(|group| format!("--as-group={group}")));
        run_command(kubectl.arg(arguments[0]).args([resource, "edge"]).args(&arguments[1..]), "")
    };
    let (editor, on_call) = (&["editors"][..], &["editors", "on-call"][..]);
    let patch_as =
        |groups, body: Value| run_kubectl_as(groups, &["patch", "--type=merge", "-p", &body.to_string()]);
    let (exception, change) = (
        add_exception(json!({}), "openstack/immutable, cluster/delete-part", 1),
        json!({"spec": {"tags": ["blue"]}}),
    );
    wait_until("the RoleBindings to take effect", || run_kubectl_as(editor, &["get"]).status == 0);

    for author in [editor, on_call] {
        patch_as(author, json!({"metadata": {"annotations": null}})).assert_success();
        patch_as(author, exception.clone()).assert_success();
        patch_as(editor, change.clone()).assert_failure_contains("exempt");
    }
    run_kubectl_as(editor, &["delete", "--wait=false"]).assert_failure_contains("exempt");
    for (output, rule) in [
        (patch_as(on_call, change), "[openstack/immutable]"),
        (run_kubectl_as(on_call, &["delete", "--wait=false"]), "[cluster/delete-part]"),
    ] {
        assert!(output.status == 0 && output.stderr.contains(rule), "{output:?}");
    }
    let stored = plane.get_json(&build_object_url(&workload.parts[1]));
    assert!(stored["spec"]["tags"][0] == "blue" && stored["metadata"]["deletionTimestamp"].is_string());

    let log_entry: Value = serde_json::from_str(&pod.process.wait_for_line("\"excepted\"")).unwrap();
    assert_eq!(
        [&log_entry["user"], &log_entry["rules"], &log_entry["fields"]],
        ["test-user", "openstack/immutable", "spec.tags"]
    );
    assert_eq!(pod.read_metric(&["exceptions_total"]), 2.0);
}
