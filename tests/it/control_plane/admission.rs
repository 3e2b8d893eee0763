//! Tests admission results as kubectl reports them.

use serde_json::json;

use super::test_control_plane::{TestControlPlane, build_crd, build_invalid_cluster, build_object_url};
use crate::support::cases::{build_cluster_with_rules, build_object};
use crate::support::server::TestServer;

#[test]
#[ignore = "needs a control plane"]
fn accepts_warns_defaults_and_denies_kubectl_requests() {
    let (plane, server) = (TestControlPlane::start(), TestServer::start(&[]));
    let mut stored = build_invalid_cluster();
    stored["metadata"] =
        json!({"name": "stored", "namespace": "default", "finalizers": ["example.com/hold"]});
    plane.create_object(&stored);
    let powervs = build_object("flat", json!({}));
    plane.apply_object(&powervs, &[]).assert_failure_contains("spec.network: Required value");
    // Match conditions are disabled so that every update reaches the rules.
    plane.register_webhooks(&server, &["--no-match-conditions"]);

    assert_eq!(plane.apply_object(&build_object("v1beta1", json!({})), &[]).stderr, "");
    insta::assert_snapshot!(plane.apply_object(&build_invalid_cluster(), &[]).stderr);
    let warning_output = plane.apply_object(
        &build_object("v1beta1", json!({"spec": {"apiServerLoadBalancer": {"allowedCIDRs": ["::1"]}}})),
        &[],
    );
    assert!(
        warning_output.status == 0
            && warning_output.stderr.starts_with("Warning: spec.apiServerLoadBalancer.allowedCIDRs[0]: "),
        "{warning_output:?}"
    );
    let mut large_cluster = build_cluster_with_rules(130, &json!({"etherType": null}));
    large_cluster["metadata"]["name"] = json!("many");
    let warnings = plane.apply_object(&large_cluster, &[]).stderr;
    assert!(
        warnings.lines().all(|line| line.ends_with(']')) && warnings.ends_with("[review/more-findings]\n"),
        "{warnings}"
    );

    let (immutable_change, expected_error) = (json!({"spec": {"tags": ["blue"]}}), "spec.tags: Forbidden");
    for (index, flags) in [
        &[][..],
        &["--server-side", "--force-conflicts"],
        &["--dry-run=server"],
        &["--server-side", "--force-conflicts", "--dry-run=server"],
    ]
    .iter()
    .enumerate()
    {
        plane
            .apply_object(&build_object("v1beta1", immutable_change.clone()), flags)
            .assert_failure_contains(expected_error);
        plane
            .apply_object(
                &build_object(
                    "v1beta1",
                    json!({"spec": {"identityRef": {"name": format!("other-{index}")}}}),
                ),
                flags,
            )
            .assert_success();
    }
    let run_patch = |patch: &str| {
        plane.run_kubectl(
            &[
                "patch",
                "openstackclusters.v1beta1.infrastructure.cluster.x-k8s.io",
                "edge",
                "--type=merge",
                "-p",
                patch,
            ],
            "",
        )
    };
    run_patch(&immutable_change.to_string()).assert_failure_contains(expected_error);
    run_patch(r#"{"spec": {"controlPlaneOmitAvailabilityZone": true}}"#).assert_success();

    plane.send_json_request("DELETE", &build_object_url(&stored), &json!(null));
    plane.patch_object(&stored, json!({"metadata": {"finalizers": null}}));
    assert_eq!(plane.send_request("GET", &build_object_url(&stored), &json!(null)).0, 404);

    plane.apply_object(&powervs, &[]).assert_success();
    let spec = &plane.get_json(&build_object_url(&powervs))["spec"];
    assert_eq!((&spec["network"], &spec["serviceInstanceID"]), (&json!({}), &json!("")));
}

#[test]
#[ignore = "needs a control plane"]
fn reviews_each_request_once_in_supported_version() {
    let (plane, server) = (TestControlPlane::start_without_crds(), TestServer::start(&[]));
    plane.install_crds(&[build_crd(
        "infrastructure.cluster.x-k8s.io",
        "OpenStackCluster",
        &["v1beta1", "v1beta2", "v2"],
        &[],
    )]);
    plane.register_webhooks(&server, &[]);
    for (expected_count, version) in [(1.0, "v1beta1"), (2.0, "v1beta2"), (3.0, "v2")] {
        let mut cluster = build_invalid_cluster();
        cluster["apiVersion"] = json!(format!("infrastructure.cluster.x-k8s.io/{version}"));
        assert_eq!(plane.dry_run_create(&cluster).0, 422);
        assert_eq!(server.read_metric(&["reviews_total", "OpenStackCluster"]), expected_count);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn denies_template_update_except_topology_dry_run_and_fails_open_for_machines() {
    let (plane, server) = (TestControlPlane::start(), TestServer::start(&[]));
    plane.register_webhooks(&server, &[]);
    plane.apply_object(&build_object("machine-template", json!({})), &[]).assert_success();
    let resized_template = build_object(
        "machine-template",
        json!({"metadata": {"annotations": {"topology.cluster.x-k8s.io/dry-run": ""}}, "spec": {"template": {"spec": {"flavor": "m1.large"}}}}),
    );
    plane
        .apply_object(&resized_template, &[])
        .assert_failure_contains("spec.template.spec.flavor: Forbidden");
    plane
        .apply_object(&resized_template, &["--dry-run=server", "--server-side", "--force-conflicts"])
        .assert_success();

    let machine = plane.create_object(&build_object("flat-machine", json!({"spec": {"processors": 0}})));
    assert_eq!(machine["spec"]["processors"], "0.25");
    let review_count = server.read_metric(&["reviews_total"]);
    plane.patch_object(
        &machine,
        json!({"metadata": {"finalizers": ["example.com/hold"], "labels": {"a": "b"}}}),
    );
    assert_eq!(server.read_metric(&["reviews_total"]), review_count);

    drop(server);
    for (base, expected_status) in [
        ("machine", 201),
        ("server", 201),
        ("flat-machine", 201),
        ("vpc-machine", 201),
        ("machine-template", 500),
        ("cluster-template", 500),
        ("typed-template", 500),
        ("vpc-template", 500),
        ("vpc-cluster", 500),
    ] {
        assert_eq!(
            plane.dry_run_create(&build_object(base, json!({"metadata": {"name": "while-down"}}))).0,
            expected_status,
            "{base}"
        );
    }
}
