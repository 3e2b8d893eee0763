//! Tests of the HTTP responses, log lines and metrics of a review.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::cases::{apply_merge_patch, build_cluster_with_rules, build_object, build_review};
use crate::support::server::TestServer;

fn build_denied_update() -> Value {
    let new = build_object(
        "v1beta1",
        json!({"spec": {"managedSubnets": [{"cidr": "10.7.0.0/24"}], "apiServerLoadBalancer": {"allowedCIDRs": ["::1"]}}}),
    );
    build_review(Some(&build_object("v1beta1", json!({}))), &new)
}

#[test]
fn returns_denial_with_causes_and_logs_it_without_values() {
    let server = TestServer::start(&[]);
    let response =
        server.open_connection().send_post("/validate", build_denied_update().to_string()).unwrap();
    assert!(response.status == 200 && response.head.contains("content-type: application/json"));
    insta::assert_snapshot!(response.body);

    let line: Value = serde_json::from_str(&server.process.wait_for_line("denied")).unwrap();
    let logged_fields = ["uid", "user", "kind", "namespace", "name", "rules", "fields"].map(|key| &line[key]);
    assert_eq!(
        logged_fields,
        [
            "uid-1",
            "deployer",
            "OpenStackCluster",
            "default",
            "edge",
            "openstack/immutable",
            "spec.managedSubnets[0].cidr"
        ]
    );
    assert!(!server.process.read_output().contains("10.7.0.0"));
    assert_eq!(
        server.read_metric(&[
            "reviews_total",
            "kind=\"OpenStackCluster\"",
            "operation=\"UPDATE\"",
            "verdict=\"denied\""
        ]),
        1.0
    );
    assert_eq!(
        server.read_metric(&["findings_total", "rule=\"openstack/allowed-cidr-ipv6\"", "severity=\"warn\""]),
        1.0
    );
    assert_eq!(
        [server.read_metric(&["review_duration_seconds_count"]), server.read_metric(&["build_info"])],
        [1.0, 1.0]
    );
}

#[test]
fn records_would_deny_in_warn_mode() {
    let server =
        TestServer::start_with_config(crate::support::create_clustergate_command(), "mode: warn", &[]);
    let response = server.post_review(
        "/validate",
        &apply_merge_patch(build_denied_update(), &json!({"request": {"dryRun": true}})),
    );
    let expected_annotations =
        json!({"would-deny": "openstack/immutable", "warned": "openstack/allowed-cidr-ipv6"});
    assert_eq!((&response["allowed"], &response["auditAnnotations"]), (&json!(true), &expected_annotations));
    let line: Value = serde_json::from_str(&server.process.wait_for_line("would-deny")).unwrap();
    let logged_fields = ["user", "rules", "fields", "dry_run"].map(|key| line[key].clone());
    assert_eq!(
        json!(logged_fields),
        json!(["deployer", "openstack/immutable", "spec.managedSubnets[0].cidr", true])
    );
}

#[test]
fn echoes_api_version_and_ignores_path_suffix() {
    let request =
        apply_merge_patch(build_denied_update(), &json!({"apiVersion": "admission.k8s.io/v1beta1"}))
            .to_string();
    let server = TestServer::start(&[]);
    let response = server
        .open_connection()
        .send_post("/validate-infrastructure-cluster-x-k8s-io-v1beta2-ibmpowervscluster", request)
        .unwrap();
    assert!(
        response.body.starts_with(r#"{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview""#)
    );
    assert_eq!(response.parse_admission_response()["status"]["details"]["kind"], "OpenStackCluster");
}

#[test]
fn rejects_unknown_path_and_unsupported_method() {
    let server = TestServer::start(&[]);
    for path in ["/", "/healthz", "/validated", "/validate/", "/validate-", "/mutate-a/b"] {
        assert_eq!(server.open_connection().send_post(path, "{}").unwrap().status, 404, "{path}");
    }
    let mut connection = server.open_connection();
    connection.send_bytes("GET /validate HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    let response = connection.read_response().unwrap();
    assert!(response.status == 405 && response.head.contains("allow: post"), "{}", response.head);
    assert_eq!(
        connection.send_post("/mutate-a?timeout=5s", build_denied_update().to_string()).unwrap().status,
        200
    );
}

#[test]
fn returns_defaults_as_base64_json_patch() {
    let server = TestServer::start(&[]);
    let request_patch = |old: Option<&Value>, new: &Value| {
        let response = server.post_review("/mutate", &build_review(old, new));
        assert_eq!(
            (&response["allowed"], response["patchType"] == "JSONPatch"),
            (&json!(true), response["patch"].is_string())
        );
        response["patch"]
            .as_str()
            .map(|patch| serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(patch).unwrap()).unwrap())
    };
    let network = json!({"op": "add", "path": "/spec/network", "value": {}});
    let instance = json!({"op": "add", "path": "/spec/serviceInstanceID", "value": ""});
    let (flat, converted) =
        (build_object("flat", json!({})), build_object("topology", json!({"spec": {"topology": null}})));
    assert_eq!(request_patch(Some(&flat), &flat), Some(json!([network, instance])));
    assert_eq!(request_patch(None, &converted), Some(json!([network])));
    assert_eq!(request_patch(Some(&converted), &converted), None);
    assert_eq!(request_patch(None, &build_object("topology", json!({}))), None);
    assert_eq!(request_patch(None, &build_object("flat", json!({"spec": {"zone": 10}}))), None);
    assert_eq!(request_patch(None, &build_object("flat", json!({"spec": null}))), None);
}

#[test]
fn allows_deletes_subresources_and_unknown_kinds() {
    let server = TestServer::start(&[]);
    let post_patched_review = |patch| {
        server.post_review("/validate", &apply_merge_patch(build_denied_update(), &json!({"request": patch})))
    };
    for patch in [
        json!({"operation": "DELETE", "object": null}),
        json!({"operation": "CONNECT"}),
        json!({"subResource": "status"}),
    ] {
        assert_eq!(post_patched_review(patch), json!({"uid": "uid-1", "allowed": true}));
    }
    for kind in [json!({"version": "v9"}), json!({"kind": "Novel\n"})] {
        let response = post_patched_review(json!({"kind": kind}));
        assert!(
            response["allowed"] == true
                && response["warnings"][0].as_str().unwrap().ends_with("[review/unknown-kind]")
        );
    }
    assert_eq!(
        ["kind=\"unknown\"", "Novel"].map(|label| server.read_metric(&["reviews_total", label])),
        [2.0, 0.0]
    );
}

#[test]
fn lists_100_findings_and_counts_the_rest() {
    let response = TestServer::start(&[]).post_review(
        "/validate",
        &build_review(None, &build_cluster_with_rules(130, &json!({"remoteIPPrefix": "10.0.0.0/8"}))),
    );
    assert_eq!(response["status"]["details"]["causes"].as_array().unwrap().len(), 100);
    assert!(response["status"]["message"].as_str().unwrap().ends_with("and 30 more findings"));
}

#[test]
fn truncates_warnings_to_api_server_limits() {
    let server =
        TestServer::start_with_config(crate::support::create_clustergate_command(), "mode: warn", &[]);
    let object_with_long_key =
        build_object("v1beta1", json!({"spec": {"é\u{7}\n".repeat(300): "é\u{85}".repeat(300)}}));
    let request_warnings = |request| {
        let warnings: Vec<String> =
            serde_json::from_value(server.post_review("/validate", &request)["warnings"].take()).unwrap();
        assert!(warnings[0].starts_with("spec.") && warnings.concat().chars().count() <= 4096);
        for warning in &warnings {
            let is_well_formed = warning.ends_with(']') && !warning.contains(char::is_control);
            assert!(warning.chars().count() <= 256 && is_well_formed, "{warning}");
        }
        warnings
    };
    assert_eq!(
        request_warnings(build_review(Some(&build_object("v1beta1", json!({}))), &object_with_long_key))
            .len(),
        1
    );

    let all_warnings =
        request_warnings(build_review(None, &build_cluster_with_rules(130, &json!({"etherType": null}))));
    let (summary, listed_warnings) = all_warnings.split_last().unwrap();
    assert_eq!(listed_warnings.len(), 31);
    assert!(
        listed_warnings
            .iter()
            .enumerate()
            .all(|(index, warning)| warning.contains(&format!("Rules[{index}].etherType: ")))
    );
    assert!(summary.starts_with("99 more findings"), "{summary}");
}

#[test]
fn rejects_malformed_review_and_keeps_connection_open() {
    let server = TestServer::start(&[]);
    let build_patched_body =
        |patch| apply_merge_patch(build_denied_update(), &patch).to_string().into_bytes();
    let bodies = [
        b"".to_vec(),
        b"\xff".to_vec(),
        b"[]".to_vec(),
        br#"{"request": {"object": {"spec": {"a": 1}}, "oldObject": {"spec": {"a": 1}]}}"#.to_vec(),
        format!("{} 1", build_denied_update()).into_bytes(),
        build_patched_body(json!({"apiVersion": "v1"})),
        build_patched_body(json!({"request": null})),
        build_patched_body(json!({"request": {"kind": null}})),
        build_patched_body(json!({"request": {"operation": "PATCH"}})),
        build_patched_body(json!({"request": {"object": []}})),
        build_patched_body(json!({"request": {"oldObject": null}})),
        "[".repeat(100_000).into_bytes(),
        format!(r#"{{"request": {{"options": {}"#, "[".repeat(100_000)).into_bytes(),
        format!("[{}0]", "0,".repeat(1_000_000)).into_bytes(),
    ];
    let mut connection = server.open_connection();
    let responses = bodies.map(|body| connection.send_post("/validate", body).unwrap());
    insta::assert_snapshot!(
        responses.map(|response| format!("{} {}", response.status, response.body)).concat()
    );
    assert_eq!(connection.send_post("/validate", build_denied_update().to_string()).unwrap().status, 200);

    connection
        .send_bytes(
            "POST /validate HTTP/1.1\r\nHost: test\r\nContent-Type: text/yaml\r\nContent-Length: 2\r\n\r\n{}",
        )
        .unwrap();
    assert_eq!(connection.read_response().unwrap().status, 415);
}
