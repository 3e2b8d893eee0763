//! Benchmarks that require an API server: the latency that the webhook adds to a request, `audit`, `check --cluster`
//! and the watch adapter.
//!
//! Run `cargo bench --bench cluster -- [--binary PATH]` with kube-apiserver, etcd and kubectl on the PATH.

// The test modules are included as source, and this benchmark uses only some of their items.
#![allow(dead_code)]

#[path = "../tests/it/control_plane/test_control_plane.rs"]
mod plane;
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::hint::black_box;
use std::time::{Duration, Instant};

use clap::Parser;
use clustergate::filter::{LISTENER_POD, PROXY_GROUP, RUNNER_POD};
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::runtime::watcher::Event;
use serde_json::{Value, json};

use plane::{TestControlPlane, build_collection_url, build_crd, build_object_url};
use support::cases::{apply_merge_patch, build_object};
use support::server::TestServer;

/// The webhooks' `namespaceSelector` matches only the first namespace. The second is the baseline.
const NAMESPACES: [&str; 2] = ["default", "kube-public"];
const ITERATION_COUNT: usize = 1000;

#[derive(Parser)]
struct Options {
    /// Path of the binary to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_clustergate"))]
    binary: String,
    /// `cargo bench` passes this flag
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let Options { binary, .. } = Options::parse();
    let plane = TestControlPlane::start();
    install_cluster_api(&plane);
    let server = TestServer::start_with_config(plane.create_command(&binary), "", &["--lookups"]);
    register_for_one_namespace(&plane, &server);
    measure_updates(&plane, &server);
    measure_protected_delete(&plane, &server);
    measure_topology_requests(&plane, &server);
    measure_watch_adapter(&plane);
    measure_commands(&plane, &binary);
}

fn measure_duration<T>(operation: impl FnOnce() -> T) -> Duration {
    let start_time = Instant::now();
    black_box(operation());
    start_time.elapsed()
}

fn compute_median(mut durations: Vec<Duration>) -> Duration {
    durations.sort();
    durations[durations.len() / 2]
}

fn install_cluster_api(plane: &TestControlPlane) {
    let names = json!({"metadata": {"name": "clusterclasses.cluster.x-k8s.io"}, "spec": {"names": {"plural": "clusterclasses"}}});
    plane.install_crds(&[
        apply_merge_patch(build_crd("cluster.x-k8s.io", "ClusterClass", &["v1beta2"], &[]), &names),
        build_crd("cluster.x-k8s.io", "Cluster", &["v1beta2"], &[]),
        build_crd("controlplane.cluster.x-k8s.io", "KubeadmControlPlaneTemplate", &["v1beta2"], &[]),
        build_crd("bootstrap.cluster.x-k8s.io", "KubeadmConfigTemplate", &["v1beta2"], &[]),
    ]);
}

fn register_for_one_namespace(plane: &TestControlPlane, server: &TestServer) {
    plane.register_webhooks(server, &[]);
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/clustergate";
    let mut configuration = plane.get_json(path);
    for webhook in configuration["webhooks"].as_array_mut().unwrap() {
        webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": NAMESPACES[0]}});
    }
    plane.send_json_request("PUT", path, &configuration);
    std::thread::sleep(Duration::from_secs(2));
}

/// Calls `send_request` alternately for the two `objects`, one per item of [`NAMESPACES`], and prints the median
/// latencies.
fn compare_latency(
    server: &TestServer,
    description: &str,
    objects: &[Value; 2],
    send_request: impl Fn(&Value, usize) -> Value,
) {
    let count_reviews = || server.read_metric(&["review_duration_seconds_count"]);
    let (initial_review_count, mut durations) = (count_reviews(), [Vec::new(), Vec::new()]);
    for iteration in 0..ITERATION_COUNT {
        for (object, durations) in objects.iter().zip(&mut durations) {
            durations.push(measure_duration(|| send_request(object, iteration)));
        }
    }
    let ([with_webhook, without_webhook], call_count) =
        (durations.map(compute_median), count_reviews() - initial_review_count);
    assert_eq!(server.read_metric(&["lookup_failures_total"]), 0.0);
    println!(
        "{description}: {with_webhook:.2?} with the webhook and {without_webhook:.2?} without; {call_count} calls for {ITERATION_COUNT}"
    );
}

fn measure_updates(plane: &TestControlPlane, server: &TestServer) {
    let clusters = NAMESPACES.map(|namespace| {
        plane.create_object(&build_object("v1beta1", json!({"metadata": {"namespace": namespace}})))
    });
    compare_latency(server, "a write of the spec", &clusters, |cluster, iteration| {
        plane.patch_object(cluster, json!({"spec": {"identityRef": {"name": format!("v{iteration}")}}}))
    });
    compare_latency(server, "a write of a label", &clusters, |cluster, iteration| {
        plane.patch_object(cluster, json!({"metadata": {"labels": {"revision": format!("v{iteration}")}}}))
    });
}

/// Measures a delete with deletion protection. It is a dry run so that it can be repeated, and it is allowed because
/// the owner Cluster is terminating.
fn measure_protected_delete(plane: &TestControlPlane, server: &TestServer) {
    let infrastructure_clusters = NAMESPACES.map(|namespace| {
        let metadata = json!({"name": "terminating", "namespace": namespace, "finalizers": ["cluster.cluster.x-k8s.io"]});
        let cluster = plane.create_object(&json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": metadata}));
        plane.send_json_request("DELETE", &build_object_url(&cluster), &Value::Null);
        let owner = json!({"apiVersion": cluster["apiVersion"], "kind": "Cluster", "name": "terminating", "uid": cluster["metadata"]["uid"]});
        let metadata_patch = json!({"ownerReferences": [owner], "finalizers": ["openstackcluster.infrastructure.cluster.x-k8s.io"]});
        plane.create_object(&build_object("v1beta1", json!({"metadata": apply_merge_patch(metadata, &metadata_patch)})))
    });
    compare_latency(server, "a delete with deletion protection", &infrastructure_clusters, |object, _| {
        plane.send_json_request("DELETE", &format!("{}?dryRun=All", build_object_url(object)), &Value::Null)
    });
}

/// Measures creates and updates of the example Cluster, whose ClusterClass has four templates.
fn measure_topology_requests(plane: &TestControlPlane, server: &TestServer) {
    let clusters = NAMESPACES.map(|namespace| {
        let create_manifests = |manifests: &str| {
            let manifests = manifests.replace("namespace: default", &format!("namespace: {namespace}"));
            plane
                .run_kubectl(
                    &["create", "--filename=-", "--namespace", namespace, "--output=json"],
                    &manifests,
                )
                .assert_success()
        };
        create_manifests(include_str!("../examples/topology/class.yaml"));
        serde_json::from_str(&create_manifests(include_str!("../examples/topology/edge.yaml"))).unwrap()
    });
    compare_latency(server, "a create of a Cluster", &clusters, |cluster, _| {
        let copy = apply_merge_patch(
            cluster.clone(),
            &json!({"metadata": {"name": "copy", "resourceVersion": null, "uid": null}}),
        );
        plane.send_json_request("POST", &format!("{}?dryRun=All", build_collection_url(cluster)), &copy)
    });
    compare_latency(server, "an upgrade of a Cluster", &clusters, |cluster, iteration| {
        plane.patch_object(cluster, json!({"spec": {"topology": {"version": format!("v1.35.{iteration}")}}}))
    });
}

/// Measures the watch adapter's time per event, compared with the time that kube needs to deserialize the event.
fn measure_watch_adapter(plane: &TestControlPlane) {
    let variables: Vec<_> = (0..20).map(|index| json!({"name": format!("V{index}"), "value": "x"})).collect();
    let build_container =
        |name| json!({"name": name, "image": name, "env": variables, "resources": {"limits": {"cpu": "2"}}});
    let pod = plane.create_object(&json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job", "namespace": "default"},
        "spec": {"containers": [build_container("runner"), build_container("docker")]},
    }));
    measure_event_overhead::<Pod>(RUNNER_POD, &pod);
    measure_event_overhead::<Pod>(LISTENER_POD, &pod);
    measure_event_overhead::<Service>(PROXY_GROUP, &plane.create_object(&build_object("exposed", json!({}))));
}

fn measure_event_overhead<K>(filter: clustergate::filter::Filter, stored: &Value)
where
    K: kube::Resource + serde::Serialize + serde::de::DeserializeOwned,
{
    const EVENT_COUNT: u32 = 5000;
    let text = stored.to_string();
    let decode_events =
        || stream::iter(0..EVENT_COUNT).map(|_| serde_json::from_str::<K>(&text).map(Event::Apply));
    let [decode_time, filtered_time] = [false, true].map(|is_filtered| {
        let run_once = || match is_filtered {
            false => decode_events().map(black_box).count().now_or_never(),
            true => filter.watch(decode_events()).count().now_or_never(),
        };
        compute_median((0..9).map(|_| measure_duration(run_once) / EVENT_COUNT).collect())
    });
    let (name, byte_count, overhead) = (filter.name(), text.len(), filtered_time.saturating_sub(decode_time));
    println!(
        "an event of {byte_count} bytes: {decode_time:.1?} to decode, and {overhead:.1?} more through {name}"
    );
}

fn measure_commands(plane: &TestControlPlane, binary: &str) {
    let build_cluster = |index| build_object("v1beta1", json!({"metadata": {"name": format!("c{index}")}}));
    for indices in [0..500, 500..5000] {
        let count = indices.end;
        for index in indices {
            plane.create_object(&build_cluster(index));
        }
        let measure_command = |program: &str, arguments: &[&str], input: &str| {
            let run_once = || {
                support::run_command(plane.create_command(program).args(arguments), input).assert_success()
            };
            compute_median((0..5).map(|_| measure_duration(run_once)).collect())
        };
        let manifests: String = (0..count).map(|index| format!("---\n{}\n", build_cluster(index))).collect();
        let audit_time = measure_command(binary, &["audit"], "");
        let check_time = measure_command(binary, &["check", "--cluster", "-"], &manifests);
        let list_time = measure_command(
            "kubectl",
            &["get", "openstackclusters", "--all-namespaces", "--output=name"],
            "",
        );
        println!(
            "{count} clusters: {audit_time:.0?} to audit, {check_time:.0?} to check, and {list_time:.0?} for kubectl to list their names"
        );
    }
}
