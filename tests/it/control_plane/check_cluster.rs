//! Compares `check --cluster` with `kubectl apply --dry-run=server --server-side`, and tests cross-object rules in
//! `audit`.

use serde_json::{Value, json};

use super::test_control_plane::{TestControlPlane, build_crd};
use crate::check::format_findings;
use crate::support::cases::{apply_merge_patch, build_object};
use crate::support::server::TestServer;
use crate::support::{ChildProcess, CommandOutput, run_command, wait_until};

fn run_cluster_check(plane: &TestControlPlane, manifest: &Value, flags: &[&str]) -> CommandOutput {
    let mut command = plane.create_command(env!("CARGO_BIN_EXE_clustergate"));
    run_command(
        command.current_dir(&plane.directory).args(["check", "--cluster", "--format=json", "-"]).args(flags),
        &manifest.to_string(),
    )
}

fn build_widget(spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": spec})
}

#[test]
#[ignore = "needs a control plane"]
fn matches_server_side_dry_run() {
    let (plane, server) = (TestControlPlane::start(), TestServer::start(&[]));
    let mut widget_crd = build_crd("example.com", "Widget", &["v1"], &[]);
    let port_schema =
        json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    widget_crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = json!({
        "type": "object",
        "required": ["owner"],
        "properties": {
            "owner": {"type": "string"},
            "size": {"type": "integer", "default": 1, "x-kubernetes-validations": [{"rule": "self >= oldSelf"}]},
            "ports": {"type": "array", "maxItems": 2, "items": port_schema, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
        },
    });
    widget_crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] =
        Value::Null;
    plane.install_crds(&[widget_crd]);
    let build_cluster = |spec: Value| {
        build_object(
            "v1beta1",
            json!({"spec": apply_merge_patch(json!({"tags": ["red"], "managedSubnets": [{"cidr": "lan"}]}), &spec)}),
        )
    };
    let apply_as_manager = |object: &Value, manager: &str| {
        plane.apply_object(object, &["--server-side", "--field-manager", manager]).assert_success()
    };
    apply_as_manager(&build_cluster(json!({})), "kubectl");
    plane.patch_object(
        &build_cluster(json!({})),
        json!({"spec": {"controlPlaneEndpoint": {"host": "192.0.2.9", "port": 6443}, "networkMTU": 1400}}),
    );
    apply_as_manager(
        &build_widget(json!({"owner": "operator", "ports": [{"name": "operator-port"}]})),
        "operator",
    );
    apply_as_manager(&build_widget(json!({"size": 3, "ports": [{"name": "a"}]})), "kubectl");
    plane.register_webhooks(&server, &[]);

    let with_name =
        |name: &str, object: Value| apply_merge_patch(object, &json!({"metadata": {"name": name}}));
    for (manifest, expected_denial) in [
        // The existing violation is ratcheted, and the fields of other field managers are preserved.
        (build_cluster(json!({})), None),
        (build_cluster(json!({"identityRef": {"name": "other"}})), None),
        (build_cluster(json!({"tags": ["blue"]})), Some("openstack/immutable spec.tags")),
        (build_cluster(json!({"tags": null})), Some("openstack/immutable spec.tags")),
        (build_cluster(json!({"networkMTU": 1500})), Some("openstack/immutable spec.networkMTU")),
        (
            apply_merge_patch(
                build_cluster(json!({"networkMTU": 1500})),
                &json!({"metadata": {"namespace": null}}),
            ),
            Some("openstack/immutable spec.networkMTU"),
        ),
        (
            with_name("new", build_cluster(json!({}))),
            Some("openstack/subnet-cidr spec.managedSubnets[0].cidr"),
        ),
        (with_name("new", build_cluster(json!({"managedSubnets": null}))), None),
        // This manifest omits required fields that the mutating webhook adds.
        (build_object("flat", json!({})), None),
        (build_widget(json!({"size": 4, "ports": [{"name": "b"}]})), None),
        (build_widget(json!({"size": 2})), Some("schema/rule spec.size")),
        (build_widget(json!({"ports": []})), Some("schema/rule spec.size")),
        (
            build_widget(json!({"size": 3, "ports": [{"name": "a"}, {"name": "b"}]})),
            Some("schema/value spec.ports"),
        ),
        (build_widget(json!({"size": 3, "sise": 3})), Some("schema/unknown-field spec.sise")),
        (with_name("new", build_widget(json!({"size": 3}))), Some("schema/required spec.owner")),
        (
            apply_merge_patch(build_widget(json!({})), &json!({"apiVersion": "example.com/v2"})),
            Some("schema/version apiVersion"),
        ),
    ] {
        let (kubectl_output, check_output) = (
            plane.apply_object(&manifest, &["--server-side", "--force-conflicts", "--dry-run=server"]),
            run_cluster_check(&plane, &manifest, &[]),
        );
        assert_eq!(
            check_output.status, kubectl_output.status,
            "{manifest}\n{kubectl_output:?}\n{check_output:?}"
        );
        assert_eq!(
            format_findings(&check_output, &["rule", "field"]),
            Vec::from_iter(expected_denial),
            "{manifest}"
        );
    }

    // With many objects of one kind, `check` sends a LIST instead of GET requests. The findings must be the same.
    let widgets: Vec<_> = (0..40)
        .map(|index| with_name(&format!("new-{index}"), build_widget(json!({"owner": "a"}))))
        .chain([build_widget(json!({"size": 2}))])
        .collect();
    assert_eq!(
        format_findings(
            &run_cluster_check(&plane, &json!({"apiVersion": "v1", "kind": "List", "items": widgets}), &[]),
            &["rule", "name"]
        ),
        ["schema/rule a"]
    );
    assert_eq!(
        format_findings(
            &run_cluster_check(&plane, &build_widget(json!({"owner": "a"})), &["--namespace=kube-public"]),
            &["rule"]
        ),
        ["check/not-compared"]
    );
    run_cluster_check(
        &plane,
        &build_widget(json!({})),
        &["--kubeconfig", plane.write_kubeconfig("nobody").to_str().unwrap()],
    )
    .assert_failure_contains("forbidden");

    let webhook = json!({"name": "widgets.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {"url": format!("https://{}", server.webhook_address)},
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["*"], "resources": ["widgets"], "operations": ["CREATE"]}]});
    plane.create_object(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "other"}, "webhooks": [webhook]}));
    assert_eq!(
        format_findings(
            &run_cluster_check(&plane, &with_name("new", build_widget(json!({}))), &[]),
            &["severity", "rule"]
        ),
        ["warn schema/required"]
    );
}

#[test]
#[ignore = "needs a control plane"]
fn reports_missing_proxy_groups_and_hostname_conflicts() {
    let plane = TestControlPlane::start();
    plane.install_crds(&[build_crd("tailscale.com", "ProxyGroup", &["v1alpha1"], &[])]);
    let build_ingress = |name: &str| {
        let metadata = json!({"name": name, "annotations": {"tailscale.com/proxy-group": "front"}});
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        build_object(
            "ingress",
            json!({"metadata": metadata, "spec": {"tls": [{"hosts": ["shop"]}], "defaultBackend": backend}}),
        )
    };
    ["a", "b"].iter().for_each(|name| _ = plane.create_object(&build_ingress(name)));
    let build_audit_command = || {
        let mut command = plane.create_command(env!("CARGO_BIN_EXE_clustergate"));
        command.arg("audit");
        command
    };
    assert_eq!(
        format_findings(&run_command(build_audit_command().arg("--format=json"), ""), &["rule", "name"]),
        ["tailscale/group-missing a", "tailscale/group-missing b", "tailscale/hostname-taken b"]
    );
    assert_eq!(
        format_findings(&run_cluster_check(&plane, &build_ingress("c"), &[]), &["rule"]),
        ["tailscale/group-missing"]
    );

    let watch = ChildProcess::start(build_audit_command().arg("--watch"));
    watch.wait_for_line("[tailscale/hostname-taken]");
    plane.create_object(&json!({"apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup", "metadata": {"name": "front"}, "spec": {"type": "ingress"}}));
    plane.run_kubectl(&["delete", "ingress", "a"], "").assert_success();
    for rule in ["[tailscale/hostname-taken]", "[tailscale/group-missing]"] {
        wait_until(rule, || {
            watch
                .read_output()
                .lines()
                .any(|line| line.starts_with("cleared: Ingress default/b") && line.ends_with(rule))
        });
    }
}
