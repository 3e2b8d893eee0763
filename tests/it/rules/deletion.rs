//! Tests the rules of the deletion guard.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};

use bumpalo::Bump;
use clustergate::internals::engine::Json;
use clustergate::internals::pipeline::Request;
use clustergate::internals::rules::{Lookup, ObjectKey, ObjectReader, ValidationRequest};
use clustergate::internals::server::admission::is_delete_review;
use serde_json::{Value, json};

use crate::support::cases::{
    FakeReader, apply_merge_patch, build_object, build_review, build_validator, format_finding_labels,
    with_request,
};
use crate::support::server::TestServer;
use crate::support::{create_clustergate_command, create_temp_dir};
use crate::topology::{CLASS_YAML, CLUSTER_YAML, parse_objects};

pub fn build_cluster(name: &str, is_protected: bool) -> Value {
    let labels = json!({"clustergate/protected": is_protected.to_string()});
    json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": name, "namespace": "default", "uid": "1", "labels": labels}})
}

/// Returns `object` with an owner reference to `cluster` and with its provider's finalizer.
pub fn add_owner_reference(object: Value, cluster: &Value) -> Value {
    let Value::Object(cluster_metadata) = &cluster["metadata"] else { panic!() };
    let owner = json!({"apiVersion": cluster["apiVersion"], "kind": "Cluster", "name": cluster_metadata["name"], "uid": cluster_metadata["uid"], "blockOwnerDeletion": true});
    let finalizer =
        format!("{}.infrastructure.cluster.x-k8s.io", object["kind"].as_str().unwrap().to_lowercase());
    let metadata = json!({"name": cluster_metadata["name"], "namespace": cluster_metadata["namespace"], "ownerReferences": [owner], "finalizers": [finalizer]});
    apply_merge_patch(object, &json!({"metadata": metadata}))
}

pub fn build_control_plane(cluster: &Value) -> Value {
    add_owner_reference(
        json!({"apiVersion": "controlplane.cluster.x-k8s.io/v1beta2", "kind": "KubeadmControlPlane"}),
        cluster,
    )
}

pub fn build_delete_review(object: &Value) -> Value {
    apply_merge_patch(
        build_review(Some(object), object),
        &json!({"request": {"operation": "DELETE", "object": null}}),
    )
}

fn validate_with_clusters(config: &str, object: &Value, clusters: &[&Value]) -> String {
    validate_delete(config, object, &FakeReader(clusters.iter().copied().cloned().collect()))
}

fn validate_delete(config: &str, object: &Value, reader: &dyn ObjectReader) -> String {
    with_request(&build_delete_review(object).to_string(), |request, arena| {
        format_finding_labels(
            &build_validator(config)
                .validate(Request::Delete(&ValidationRequest { reader, ..*request }), arena, 9)
                .findings,
        )
        .join(", ")
    })
}

fn patch_metadata(object: &Value, metadata: Value) -> Value {
    apply_merge_patch(object.clone(), &json!({"metadata": metadata}))
}

fn build_terminating_and_moved(object: &Value) -> [Value; 2] {
    let moved = json!({"annotations": {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}});
    [json!({"deletionTimestamp": "2027-01-01T00:00:00Z"}), moved]
        .map(|metadata| patch_metadata(object, metadata))
}

#[test]
fn denies_infrastructure_delete_with_active_owner() {
    let cluster = build_cluster("edge", false);
    for base in ["v1beta2", "flat", "vpc-cluster"] {
        let infrastructure = add_owner_reference(build_object(base, json!({})), &cluster);
        assert_eq!(
            validate_with_clusters("", &infrastructure, &[&cluster]),
            "cluster/delete-part metadata.ownerReferences[0]"
        );
        assert_eq!(
            validate_with_clusters("", &infrastructure, &[]),
            "warn review/not-looked-up metadata.ownerReferences[0]"
        );
        assert_eq!(validate_with_clusters("cluster: {enabled: false}", &infrastructure, &[&cluster]), "");
        for other_cluster in [
            &build_terminating_and_moved(&cluster)[0],
            &patch_metadata(&cluster, json!({"uid": "2"})),
            &build_cluster("other", false),
        ] {
            assert_eq!(validate_with_clusters("", &infrastructure, &[other_cluster]), "", "{other_cluster}");
        }
        for deletable in build_terminating_and_moved(&infrastructure).into_iter().chain(
            [json!({"finalizers": null}), json!({"ownerReferences": null})]
                .map(|patch| patch_metadata(&infrastructure, patch)),
        ) {
            assert_eq!(validate_with_clusters("", &deletable, &[&cluster]), "", "{deletable}");
        }
    }
    assert_eq!(
        validate_with_clusters(
            "",
            &add_owner_reference(build_object("machine", json!({})), &cluster),
            &[&cluster]
        ),
        ""
    );
}

#[test]
fn protects_cluster_control_plane_and_namespace() {
    let (protected, unprotected) = (build_cluster("edge", true), build_cluster("edge", false));
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    assert_eq!(
        validate_with_clusters("", &protected, &[]),
        "cluster/protected metadata.labels[clustergate/protected]"
    );
    assert_eq!(validate_with_clusters("", &unprotected, &[]), "");
    for (object, field) in
        [(build_control_plane(&protected), "metadata.ownerReferences[0]"), (namespace, "metadata.name")]
    {
        assert_eq!(validate_with_clusters("", &object, &[&protected]), format!("cluster/protected {field}"));
        assert_eq!(validate_with_clusters("", &object, &[]), format!("warn review/not-looked-up {field}"));
        assert_eq!(
            [&unprotected, &build_terminating_and_moved(&protected)[0]]
                .map(|cluster| validate_with_clusters("", &object, &[cluster])),
            ["", ""]
        );
        assert_eq!(
            build_terminating_and_moved(&object).map(|object| validate_with_clusters(
                "",
                &object,
                &[&protected]
            )),
            ["", ""]
        );
    }
    assert_eq!(
        build_terminating_and_moved(&protected).map(|cluster| validate_with_clusters("", &cluster, &[])),
        ["", ""]
    );
}

#[test]
fn denies_with_403_and_warns_without_lookups() {
    let server = TestServer::start(&[]);
    let denial = server.post_review("/validate", &build_delete_review(&build_cluster("edge", true)));
    assert_eq!((&denial["status"]["code"], &denial["status"]["reason"]), (&json!(403), &json!("Forbidden")));
    let unguarded = server
        .post_review("/validate", &build_delete_review(&build_control_plane(&build_cluster("edge", true))));
    insta::assert_snapshot!(format!("{}\n{unguarded}", denial["status"]["message"]));
    assert_eq!(server.read_metric(&["reviews_total", "kind=\"ControlPlane\"", "DELETE", "warned"]), 1.0);
}

#[test]
fn protects_with_every_label_value_except_false() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    for value in ["true", "yes", "", "False", "0", "false"] {
        let cluster = patch_metadata(
            &build_cluster("edge", false),
            json!({"labels": {"clustergate/protected": value}}),
        );
        for object in [&cluster, &build_control_plane(&cluster), &namespace] {
            let is_denied = validate_with_clusters("", object, &[&cluster]).starts_with("cluster/protected");
            assert_eq!(is_denied, value != "false", "{value:?} on {}", object["kind"]);
        }
    }
}

struct FailingReader;

impl ObjectReader for FailingReader {
    fn get_object<'a>(&'a self, _: ObjectKey<'_>, _: &'a Bump) -> Lookup<Json<'a>> {
        Lookup::Unknown
    }

    fn get_error(&self, _: ObjectKey<'_>) -> Option<&str> {
        Some("connection refused")
    }
}

#[test]
fn denies_failed_lookup_only_if_dependent_rule_denies() {
    let cluster = build_cluster("edge", false);
    let (denial, warning) = (
        "review/not-looked-up metadata.ownerReferences[0]",
        "warn review/not-looked-up metadata.ownerReferences[0]",
    );
    for (object, rule, other_rule) in [
        (
            add_owner_reference(build_object("v1beta2", json!({})), &cluster),
            "cluster/delete-part",
            "cluster/protected",
        ),
        (build_control_plane(&cluster), "cluster/protected", "cluster/delete-part"),
    ] {
        for (id, severity, expected) in [
            (rule, "deny", denial),
            (rule, "warn", warning),
            (rule, "off", ""),
            (other_rule, "off", denial),
            ("review/not-looked-up", "warn", warning),
        ] {
            let config = format!("rules: {{{id}: '{severity}'}}");
            assert_eq!(validate_delete(&config, &object, &FailingReader), expected, "{config}");
        }
    }
}

#[test]
fn detects_delete_from_body_prefix() {
    assert!(is_delete_review(
        br#"{"kind":"AdmissionReview","request":{"uid":"u","operation":"DELETE","oldObj"#
    ));
    assert!(!is_delete_review(br#"{"request":{"object":{"operation":"DELETE"},"operation":"CREATE"}}"#));
    assert!(!is_delete_review(br#"{"request":{"uid":"#));
}

/// Starts an HTTP server that serves the example's ClusterClass. To all other requests it responds with `status`, or stalls.
/// A real API server cannot be made to do either on demand.
fn start_failing_api_server(status: Option<&'static str>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut stalled = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match status {
                _ if head.contains("/clusterclasses/") => {
                    ("200 OK", parse_objects(CLASS_YAML)[0].to_string())
                }
                Some(status) => (status, "try again later".into()),
                None => {
                    stalled.push(stream);
                    continue;
                }
            };
            _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nRetry-After: 1\r\n\r\n{body}");
        }
    });
    address
}

#[test]
fn throttled_and_stalled_lookups_report_their_cause() {
    for status in [Some("429 Too Many Requests"), None] {
        let kubeconfig = json!({
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", start_failing_api_server(status))}}],
            "users": [{"name": "test", "user": {}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let (directory, mut command) =
            (create_temp_dir(&[("kubeconfig", &kubeconfig.to_string())]), create_clustergate_command());
        command.env("KUBECONFIG", directory.path().join("kubeconfig"));
        let (server, cause) =
            (TestServer::start_with_config(command, "", &["--lookups"]), status.unwrap_or("timeout"));

        let denial = server.post_review(
            "/validate",
            &build_delete_review(&build_control_plane(&build_cluster("edge", false))),
        );
        let message = denial["status"]["message"].to_string();
        assert!(denial["status"]["code"] == 403 && message.contains(cause), "{denial}");
        assert!(server.process.wait_for_line("lookup failed").contains(cause));
        let warnings = server.post_review("/validate", &build_review(None, &parse_objects(CLUSTER_YAML)[0]))
            ["warnings"]
            .to_string();
        assert!(warnings.contains(&format!("Template basic could not be looked up ({cause}")), "{warnings}");
    }
}
