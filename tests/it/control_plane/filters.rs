//! Tests the filters as CEL match conditions and as a watch adapter, and tests the ProxyGroup lookup.

use std::path::Path;

use clustergate::internals::rules::Origin;
use itertools::Itertools;
use proptest::strategy::{Strategy, ValueTree};
use serde_json::{Value, json};

use super::helm_release::{HelmRelease, SECRET_URL, decode_base64};
use super::test_control_plane::{TestControlPlane, build_collection_url, build_crd, build_object_url};
use crate::pipeline::properties::{create_test_runner, generate_updates};
use crate::support::cases::{self, build_object, build_review, with_request};
use crate::support::https::{self, Connection};
use crate::support::server::TestServer;
use crate::support::{ChildProcess, create_clustergate_command, wait_until};

const CEL_ERRORS_METRIC: &str = "apiserver_admission_match_condition_evaluation_errors_total";

/// Returns the number of evaluation errors in clustergate's match conditions. The API server exports the metric only
/// after the first error, so this function registers a canary webhook whose condition always fails.
fn count_cel_errors(plane: &TestControlPlane) -> f64 {
    let canary = json!({
        "name": "canary.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
        "clientConfig": {"url": "https://127.0.0.1:1"},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        "matchConditions": [{"name": "fails", "expression": "object.absent == 1"}],
    });
    let kind = "ValidatingWebhookConfiguration";
    plane.create_object(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "canary"}, "webhooks": [canary]}));
    wait_until("a match condition error", || {
        plane.dry_run_create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "default"}}));
        plane.send_request("GET", "/metrics", &Value::Null).1.contains(CEL_ERRORS_METRIC)
    });
    // Positive controls: the error metric is labelled by webhook name, and `name_suffix` matches clustergate's webhooks.
    let name_suffix = ".clustergate\"";
    assert!(plane.read_metric(&[CEL_ERRORS_METRIC, "canary.example.com\""]) > 0.0);
    assert!(plane.read_metric(&["apiserver_admission_webhook_request_total", name_suffix]) > 0.0);
    plane.read_metric(&[CEL_ERRORS_METRIC, name_suffix])
}

fn build_unannotated_service(name: &str) -> Value {
    build_object("egress", json!({"metadata": {"name": name, "annotations": null}}))
}

#[test]
#[ignore = "needs a control plane"]
fn skips_webhook_for_irrelevant_requests_even_during_outage() {
    let (plane, server) = (TestControlPlane::start(), TestServer::start(&[]));
    plane.register_webhooks(&server, &[]);
    let finalizer_patch = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    let clusters = [build_object("v1beta1", finalizer_patch.clone()), build_object("flat", finalizer_patch)]
        .map(|cluster| plane.create_object(&cluster));
    let count_calls = || plane.read_metric(&["apiserver_admission_webhook_request_total"]);
    let old_count = count_calls();
    assert!(old_count >= 3.0);
    for index in 0..200 {
        plane.create_object(&build_unannotated_service(&format!("plain-{index}")));
        plane.patch_object(
            &clusters[index % 2],
            json!({"metadata": {"labels": {"revision": index.to_string()}}}),
        );
    }
    let build_invalid_tag_service = |namespace| {
        build_object(
            "exposed",
            json!({"metadata": {"namespace": namespace, "annotations": {"tailscale.com/tags": "web"}}}),
        )
    };
    plane.create_object(&build_invalid_tag_service("kube-system"));
    assert_eq!(count_calls(), old_count);

    plane
        .apply_object(&build_invalid_tag_service("default"), &[])
        .assert_failure_contains("[tailscale/tag-syntax]");
    let invalid_weight_export = build_object(
        "export",
        json!({"metadata": {"annotations": {"networking.fleet.azure.com/weight": "1001"}}}),
    );
    plane.apply_object(&invalid_weight_export, &[]).assert_failure_contains("[fleet/weight-range]");
    plane.create_object(&build_object(
        "exposed",
        json!({"metadata": {"finalizers": ["tailscale.com/service-pg-finalizer"]}}),
    ));
    assert!(
        plane
            .run_kubectl(&["annotate", "service", "shop", "tailscale.com/proxy-group-"], "")
            .stderr
            .contains("[tailscale/group-removed]")
    );
    for base in ["v1beta1", "flat", "export", "multi", "profile"] {
        let minimal_object = plane.create_object(&build_object(
            base,
            json!({"metadata": {"name": "minimal", "annotations": null}, "spec": null}),
        ));
        plane.patch_object(&minimal_object, json!({"metadata": {"labels": {"a": "b"}}}));
    }
    assert_eq!(count_cel_errors(&plane), 0.0);

    drop(server);
    plane.create_object(&build_unannotated_service("while-down"));
    plane.create_object(&build_object("egress", json!({})));
    for cluster in &clusters {
        let (status, body) =
            plane.send_request("PATCH", &build_object_url(cluster), &json!({"spec": {"tags": ["blue"]}}));
        assert!(status == 500 && body.contains("failed calling webhook"), "{body}");
        plane.send_json_request("DELETE", &build_object_url(cluster), &Value::Null);
        plane.patch_object(cluster, json!({"metadata": {"finalizers": null}}));
        assert_eq!(plane.send_request("GET", &build_object_url(cluster), &Value::Null).0, 404);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn matches_in_cel_every_request_that_in_process_filter_delivers() {
    // Warn mode and CRDs without required fields allow invalid objects to be stored.
    let (plane, server, validator) = (
        TestControlPlane::start_without_crds(),
        TestServer::start_with_config(create_clustergate_command(), "mode: warn", &[]),
        cases::build_validator(""),
    );
    let kinds = (validator.config.iter_enabled_rows(Origin::Admission).map(|(_, kind)| kind))
        .filter(|kind| !kind.renders_topology)
        .unique_by(|kind| kind.name)
        .collect_vec();
    let custom_kinds =
        kinds.iter().filter(|kind| kind.group.contains("cluster.x-k8s.io") || kind.group.contains("fleet"));
    plane.install_crds(
        &custom_kinds.map(|kind| build_crd(kind.group, kind.name, kind.versions, &[])).collect_vec(),
    );
    plane.register_webhooks(&server, &[]);

    let (mut runner, mut outcomes) = (create_test_runner(0), Vec::new());
    let mut send_and_compare = |method, path: &str, old: Option<&Value>, new: &Value| {
        let count_calls =
            || ["validate", "mutate"].map(|endpoint| server.read_metric(&["reviews_total", endpoint]));
        let (old_count, (status, body)) = (count_calls(), plane.send_request(method, path, new));
        let stored: Value = serde_json::from_str(&body).ok().filter(|_| status < 300)?;
        let (is_validated, is_mutated) = count_calls()
            .into_iter()
            .zip(old_count)
            .map(|(new_count, old_count)| new_count > old_count)
            .collect_tuple()?;
        with_request(&build_review(old, new).to_string(), |request, arena| {
            let is_delivered = validator
                .config
                .find_kind_validators(request.gvk, request.origin)
                .any(|kind| !kind.renders_topology && kind.filter.delivers(old, Some(&stored)));
            assert!(is_validated || !is_delivered, "{old:?} to {stored}");
            assert!(
                is_mutated || validator.compute_default_patches(request, arena).is_empty(),
                "{old:?} to {new}"
            );
        });
        outcomes.push(is_validated);
        Some(stored)
    };
    for kind in kinds {
        // The filters of Cluster API's kinds read nested fields, whose parents its CRDs require to be objects.
        let update_strategy = generate_updates(kind.name, !kind.normalizes_objects);
        for index in 0..40 {
            let (mut old, mut new) = update_strategy.new_tree(&mut runner).unwrap().current();
            for object in [&mut old, &mut new] {
                json_patch::merge(
                    object,
                    &json!({"metadata": {"name": format!("n{index}"), "namespace": "default"}}),
                );
            }
            let Some(stored) = send_and_compare("POST", &build_collection_url(&old), None, &old) else {
                continue;
            };
            new["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
            send_and_compare("PUT", &build_object_url(&new), Some(&stored), &new);
        }
    }
    let counts = outcomes.into_iter().counts();
    assert!(counts[&true] > 200 && counts[&false] > 100, "{counts:?}");
    assert_eq!(count_cel_errors(&plane), 0.0);
}

#[test]
#[ignore = "needs a control plane"]
fn delivers_only_relevant_pod_updates_through_watch_adapter() {
    let plane = TestControlPlane::start_without_crds();
    let spec = json!({"containers": [{"name": "runner", "image": "runner"}]});
    let pod = plane.create_object(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job", "namespace": "default"}, "spec": spec}));
    let watcher =
        ChildProcess::start(&mut plane.create_command(
            Path::new(env!("CARGO_BIN_EXE_clustergate")).with_file_name("examples/watch_pods"),
        ));
    watcher.wait_for_line("listed");

    let build_condition = |kind, status, day| json!({"type": kind, "status": status, "lastTransitionTime": format!("2026-01-0{day}T00:00:00Z")});
    let container = json!({"name": "runner", "image": "runner", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    plane.patch_object(&pod, json!({"metadata": {"labels": {"dropped": "first"}}}));
    for status in [
        json!({"phase": "Running"}),
        json!({"podIP": "192.0.2.1", "startTime": "2026-01-01T00:00:00Z"}),
        json!({"conditions": [build_condition("Initialized", "True", 1), build_condition("Ready", "False", 1)]}),
        json!({"conditions": [build_condition("Ready", "True", 2)]}),
        json!({"conditions": [build_condition("Ready", "True", 3)]}),
        json!({"containerStatuses": [container]}),
    ] {
        plane.send_json_request(
            "PATCH",
            &format!("{}/status", build_object_url(&pod)),
            &json!({"status": status}),
        );
    }
    watcher.wait_for_line("(4 dropped");
    watcher.send_signal("INT");
    watcher.wait_for_line("delivered");
    let expected = "listed default/job Pending (0 dropped so far)\n\
        applied default/job Running (1 dropped so far)\n\
        applied default/job Running (3 dropped so far)\n\
        applied default/job Running (4 dropped so far)\n\
        delivered 4 of 8 events, dropped 4\n";
    assert_eq!(watcher.read_output(), expected);
}

#[test]
#[ignore = "needs a control plane"]
fn omits_proxy_group_warnings_when_lookup_is_unavailable() {
    let mut plane = TestControlPlane::start_without_crds();
    let release =
        HelmRelease::install(&plane, &json!({"providers": {"tailscale": {"proxyGroupLookup": true}}}));
    let [pod] = release.scale_up(&plane);
    let ca = decode_base64(&plane.get_json(SECRET_URL)["data"]["ca.crt"]);
    let fetch_warnings = || {
        let name = "clustergate.clustergate-system.svc";
        let mut connection =
            Connection::open(pod.webhook_address, name, https::build_client_config(&ca)).unwrap();
        connection
            .send_post("/validate", build_review(None, &build_object("exposed", json!({}))).to_string())
            .unwrap()
            .parse_admission_response()["warnings"]
            .to_string()
    };
    pod.process.wait_for_line("ProxyGroups cannot be looked up");
    assert_eq!(fetch_warnings(), "null");

    plane.install_crds(&[build_crd("tailscale.com", "ProxyGroup", &["v1alpha1"], &[])]);
    wait_until("a tailscale/group-missing warning", || {
        fetch_warnings().contains("[tailscale/group-missing]")
    });
    let group = plane.create_object(&json!({"apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup", "metadata": {"name": "edge"}, "spec": {"type": "ingress"}}));
    wait_until("no warnings with an ingress ProxyGroup", || fetch_warnings() == "null");
    plane.patch_object(&group, json!({"spec": {"type": "egress"}}));
    wait_until("a tailscale/group-type warning", || fetch_warnings().contains("[tailscale/group-type]"));
    plane.stop_api_server();
    wait_until("no warnings without an API server", || fetch_warnings() == "null");
}
