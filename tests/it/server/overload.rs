//! Tests that memory stays bounded and ordinary reviews complete under any load within the limits.
#![cfg(target_os = "linux")]

use std::net::TcpStream;

use serde_json::{Map, Value, json};

use super::limits::{BODY_TIMEOUT_METRIC, EVICTION_LOG_MESSAGE, build_small_review, read_cpu_ticks};
use crate::support::cases::{build_cluster_with_rules, build_object, build_review};
use crate::support::https::Connection;
use crate::support::server::TestServer;
use crate::support::wait_until;

fn start_server() -> TestServer {
    rlimit::increase_nofile_limit(4096).unwrap();
    TestServer::start(&["--threads=4"])
}

#[track_caller]
fn assert_memory_bounded(server: &TestServer, description: &str) {
    let peak_mib = server.process.estimate_peak_memory_mib();
    println!("{description}: {peak_mib:.0} MiB at peak");
    assert!(peak_mib < 128.0, "{description}: {peak_mib} MiB");
}

fn build_cluster_with_regex(name: &str, regex: &str) -> Value {
    let network = json!({"id": null, "name": null, "regex": regex});
    build_object("flat", json!({"metadata": {"name": name}, "spec": {"network": network}}))
}

fn build_cluster_with_listeners(listeners: Vec<Value>) -> Value {
    let load_balancers = json!([{"name": "a", "additionalListeners": listeners}]);
    build_object("flat", json!({"spec": {"network": null, "loadBalancers": load_balancers}}))
}

/// Returns the description, path and body of reviews that use the most memory for their size, each in a different part
/// of the server.
fn build_high_memory_reviews() -> Vec<(&'static str, &'static str, Value)> {
    let build_with_rules =
        |name| build_cluster_with_rules(17_700, &json!({"description": format!("{name:>128}")}));
    let build_with_ports =
        |count| build_cluster_with_listeners((0..count).map(|port| json!({"port": port})).collect());
    let build_map = |count, value: u8| Map::from_iter((0..count).map(|key| (format!("{key}"), json!(value))));
    let build_cluster_update = |spec: &dyn Fn(u8) -> Value| {
        let [old, new] = [1, 2].map(|value| build_object("v1beta1", json!({"spec": spec(value)})));
        build_review(Some(&old), &new)
    };
    let build_nested_spec =
        |value| (0..150).fold(json!(build_map(100, value)), |inner, _| json!({"k".repeat(320): inner}));
    let sparse_name: String = ('\u{100}'..).step_by(3).take(240).collect();
    let build_service = |tags: String| {
        build_object("exposed", json!({"metadata": {"annotations": {"tailscale.com/tags": tags}}}))
    };
    let distinct_tags = (0..1_000_000).map(|tag| format!("{tag},")).collect();
    let build_infrastructure = |kind, spec| json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta2", "kind": kind, "spec": spec});
    let build_template_update = |spec: &dyn Fn(u8) -> Value| {
        let [old, new] = [1, 2].map(|value| {
            build_infrastructure("OpenStackMachineTemplate", json!({"template": {"spec": spec(value)}}))
        });
        build_review(Some(&old), &new)
    };
    let vpc_machine = build_infrastructure("IBMVPCMachine", json!({"additionalVolumes": vec![1; 199_000]}));
    vec![
        (
            "8 MiB of rules",
            "/validate",
            build_review(Some(&build_with_rules("old")), &build_with_rules("new")),
        ),
        (
            "empty listeners",
            "/mutate",
            build_review(None, &build_cluster_with_listeners(vec![json!({}); 199_000])),
        ),
        (
            "mistyped listeners",
            "/mutate",
            build_review(None, &build_cluster_with_listeners(vec![json!(1); 199_000])),
        ),
        (
            "changed listeners",
            "/validate",
            build_review(Some(&build_with_ports(99_000)), &build_with_ports(1)),
        ),
        ("changed keys", "/validate", build_cluster_update(&|value| json!({"a": build_map(99_000, value)}))),
        ("long paths", "/validate", build_cluster_update(&build_nested_spec)),
        (
            "tags",
            "/validate",
            build_review(Some(&build_service(distinct_tags)), &build_service(",".repeat(100_000))),
        ),
        (
            "machine ports",
            "/validate",
            build_template_update(&|value| json!({"ports": vec![json!({"securityGroups": value}); 49_000]})),
        ),
        ("mistyped volumes", "/mutate", build_review(None, &vpc_machine)),
        (
            "large classes",
            "/validate",
            build_review(None, &build_cluster_with_regex("demo", &r"\PC".repeat(5400))),
        ),
        (
            "many classes",
            "/validate",
            build_review(None, &build_cluster_with_regex(&sparse_name, &".".repeat(16_000))),
        ),
    ]
}

#[test]
fn serves_concurrent_high_memory_reviews_in_bounded_memory() {
    let (server, reviews) = (start_server(), build_high_memory_reviews());
    let bodies: Vec<_> =
        reviews.iter().map(|(description, path, review)| (description, path, review.to_string())).collect();
    std::thread::scope(|scope| {
        for (description, path, body) in bodies.iter().cycle().take(2 * bodies.len()) {
            scope.spawn(|| {
                assert_eq!(
                    server.open_connection().send_post(path, &**body).unwrap().status,
                    200,
                    "{}",
                    *description
                )
            });
        }
    });
    assert_memory_bounded(&server, "mixed reviews");
}

#[test]
fn rejects_review_with_too_many_values() {
    let (server, body) = (
        start_server(),
        build_review(None, &build_cluster_with_listeners(vec![json!({}); 990_000])).to_string(),
    );
    let response = server.open_connection().send_post("/mutate", body).unwrap();
    assert_eq!((response.status, &*response.body), (400, "JSON has more than 200000 values\n"));
    assert_memory_bounded(&server, "too many values");
}

/// With `--threads=1` the main thread serves all connections. Its share of the CPU time does not depend on scheduling.
/// The unit tests of the scheduler cover the order of the worker's queue.
#[test]
fn runs_expensive_reviews_outside_the_connection_thread() {
    let server = TestServer::start(&["--threads=1"]);
    let review = build_review(None, &build_cluster_with_regex(&"a".repeat(490), r"(?:\B|a|\b){1000}#"));
    let process_id = server.process.child.id();
    let proc_directories = [format!("/proc/{process_id}"), format!("/proc/{process_id}/task/{process_id}")];
    let read_ticks = || proc_directories.each_ref().map(|directory| read_cpu_ticks(directory));
    let (initial_ticks, mut connection) = (read_ticks(), server.open_connection());
    // The sample must be much longer than one clock tick, in an optimized build too.
    wait_until("50 ticks of CPU time", || {
        let response = connection.send_post("/validate", review.to_string()).unwrap();
        assert_eq!(response.parse_admission_response()["allowed"], false);
        read_ticks()[0] >= initial_ticks[0] + 50
    });
    let main_thread_ticks = read_ticks()[1] - initial_ticks[1];
    assert!(main_thread_ticks < 15, "the connection thread used {main_thread_ticks} of 50 ticks");
}

fn open_stalled_connection(server: &TestServer, content_length: usize, sent_bytes: usize) -> Connection {
    let mut connection = server.open_connection();
    connection.send_post_headers("/validate", content_length).unwrap();
    // The server may close the connection before it has read all of these bytes.
    _ = connection.send_bytes(" ".repeat(sent_bytes));
    connection
}

/// A stalled body times out after 10 s, so a timeout count of zero shows that no review waited for a timeout.
#[test]
fn evicts_stalled_bodies_for_reviews_of_any_size() {
    for (client_count, content_length, sent_bytes) in
        [(8, 1 << 20, 70_000), (100, 250_000, 240_000), (6, 8 << 20, 2_100_000)]
    {
        let server = start_server();
        let _stalled_connections = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..client_count)
                .map(|_| scope.spawn(|| open_stalled_connection(&server, content_length, sent_bytes)))
                .collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        for padding in [248_000, 7 << 20] {
            assert_eq!(
                server
                    .open_connection()
                    .send_post("/validate", build_small_review() + &" ".repeat(padding))
                    .unwrap()
                    .status,
                200
            );
        }
        assert_eq!(server.read_metric(BODY_TIMEOUT_METRIC), 0.0, "{client_count} clients");
    }
}

#[test]
fn bounds_memory_of_stalled_connections_and_keeps_idle_connection() {
    let server = start_server();
    let mut idle_connection = server.open_connection();
    idle_connection.send_post("/validate", build_small_review()).unwrap();
    let _stalled_connections: Vec<_> =
        (0..1500).map(|_| open_stalled_connection(&server, 1 << 20, 70_000)).collect();

    let _silent_sockets: Vec<_> =
        (0..600).map(|_| TcpStream::connect(server.webhook_address).unwrap()).collect();
    for connection in [&mut server.open_connection(), &mut idle_connection] {
        assert_eq!(
            connection.send_post("/validate", build_small_review() + &" ".repeat(248_000)).unwrap().status,
            200
        );
    }
    assert_memory_bounded(&server, "stalled connections");
}

#[test]
fn evicts_connection_with_unread_response() {
    let (server, mut review) = (start_server(), build_review(None, &build_object("v1beta1", json!({}))));
    review["request"]["uid"] = json!("u".repeat(7 << 20));
    let review = review.to_string();
    let send_without_reading = |_| {
        let mut connection = open_stalled_connection(&server, review.len(), 0);
        // The server may evict this connection before it has read the whole body.
        _ = connection.send_bytes(&review);
        connection
    };
    let _connections: Vec<_> = (0..20).map(send_without_reading).collect();
    assert_eq!(server.open_connection().send_post("/validate", build_small_review()).unwrap().status, 200);
    server.process.wait_for_line(EVICTION_LOG_MESSAGE);
    assert_memory_bounded(&server, "unread responses");
}
