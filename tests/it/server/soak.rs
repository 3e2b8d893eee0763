//! A ten-minute soak test with reviews of every kind, deletes and lookups, while connections open and close, the
//! certificate rotates and the API server restarts. `SOAK_BINARY` selects another binary than the one that Cargo built.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use clustergate::internals::rules::Origin;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::control_plane::deletion::WorkloadCluster;
use crate::control_plane::test_control_plane::{TestControlPlane, build_crd, build_invalid_cluster};
use crate::pipeline::exceptions::add_exception;
use crate::rules::deletion::build_delete_review;
use crate::support::cases::{self, apply_merge_patch, build_cluster_with_rules, build_review};
use crate::support::https::{self, Connection};
use crate::support::server::{TestServer, mount_key_pair};

const SAMPLE_COUNT: usize = 200;
const SAMPLE_INTERVAL: Duration = Duration::from_secs(3);

/// Returns the request bodies that need no lookup, and separately those that do, which are much slower.
fn build_request_bodies(control_plane: &TestControlPlane) -> [Vec<String>; 2] {
    let reviews = cases::load_all_cases()
        .into_iter()
        .filter(|case| case.get_origin() == Origin::Admission)
        .map(|case| build_review(case.old.as_ref(), &case.new));
    let bodies_without_lookup = reviews
        .chain([build_review(None, &build_cluster_with_rules(1000, &json!({})))])
        .map(|review| review.to_string());

    let workload = WorkloadCluster::create(control_plane, "edge", true);
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "edge"}});
    let request = json!({"request": {"resource": {"resource": "openstackclusters"}, "userInfo": {"groups": ["system:masters"]}}});
    let exception = apply_merge_patch(
        build_review(None, &add_exception(build_invalid_cluster(), "openstack/subnet-cidr", 2)),
        &request,
    );
    let lookup_reviews =
        workload.parts.iter().chain([&namespace]).map(build_delete_review).chain([exception]);
    [
        bodies_without_lookup.chain(["{\"request\": ".into()]).collect(),
        lookup_reviews.map(|review| review.to_string()).collect(),
    ]
}

/// Asserts that `response` is correct after a failed lookup. A write may get `expected_without_lookup`. Any other
/// response must report the failure, and may allow only the delete of a Namespace.
fn assert_lookup_failure(body: &str, response: &str, expected_without_lookup: &str) {
    if response == expected_without_lookup && !body.contains(r#""operation":"DELETE""#) {
        return;
    }
    let markers = ["[review/not-looked-up]", "the exception does not apply"];
    assert!(markers.iter().any(|marker| response.contains(marker)), "{response}");
    let is_namespace = body.contains(r#""kind":"Namespace""#);
    assert_eq!(response.contains(r#""allowed":true"#), is_namespace, "{response}");
}

#[test]
#[ignore = "takes ten minutes, and needs a control plane, and --release or SOAK_BINARY"]
fn returns_correct_responses_without_leaking_memory_or_descriptors() {
    let mut control_plane = TestControlPlane::start();
    control_plane.install_crds(&[
        build_crd("cluster.x-k8s.io", "Cluster", &["v1beta2"], &[]),
        build_crd("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", &["v1beta2"], &[]),
    ]);
    let binary = std::env::var_os("SOAK_BINARY").unwrap_or(env!("CARGO_BIN_EXE_clustergate").into());
    let binary = std::fs::canonicalize(binary).expect("SOAK_BINARY is not the path of a file");
    let server = TestServer::start_with_config(control_plane.create_command(&binary), "", &["--lookups"]);
    // Other tests verify the responses of `server`. A review needs a lookup if `server_without_lookups` responds
    // differently.
    let server_without_lookups = TestServer::start_with_config(Command::new(&binary), "", &[]);
    let add_expected_responses = |body: String| {
        let expected_responses = [&server, &server_without_lookups]
            .map(|server| server.open_connection().send_post("/validate", &body).unwrap().body);
        (body, expected_responses)
    };
    let exchanges = build_request_bodies(&control_plane)
        .map(|bodies| bodies.into_iter().map(add_expected_responses).collect::<Vec<_>>());

    let (shutdown, counters, mut samples) =
        (&CancellationToken::new(), [0; 3].map(AtomicU64::new), Vec::new());
    let [plain_count, lookup_count, failed_lookup_count] = &counters;
    let connect = |address: SocketAddr| {
        Connection::open(address, "127.0.0.1", https::build_client_config(&server.ca.certificate)).unwrap()
    };
    std::thread::scope(|scope| {
        // Stops the clients after the last sample, or if this thread panics.
        let _shutdown_guard = shutdown.drop_guard_ref();
        for client_index in 0..8 {
            let (exchanges, address) = (&exchanges[usize::from(client_index >= 6)], server.webhook_address);
            scope.spawn(move || {
                let mut exchanges = exchanges.iter().cycle().skip(client_index * 5);
                while !shutdown.is_cancelled() {
                    let mut connection = connect(address);
                    for (body, [expected, expected_without_lookup]) in
                        exchanges.by_ref().take(50 + client_index * 100)
                    {
                        let response = connection.send_post("/validate", body).unwrap().body;
                        let counter = if expected == expected_without_lookup {
                            assert_eq!(response, *expected);
                            plain_count
                        } else if response == *expected {
                            lookup_count
                        } else {
                            assert_lookup_failure(body, &response, expected_without_lookup);
                            failed_lookup_count
                        };
                        counter.fetch_add(1, Relaxed);
                    }
                    // Half of the clients disconnect in the middle of a request.
                    if client_index % 2 == 0 {
                        connection.send_post_headers("/validate", 100).unwrap();
                    }
                }
            });
        }
        for _ in 0..SAMPLE_COUNT {
            mount_key_pair(
                &server.directory.path().join("tls"),
                &https::issue_certificate(&server.ca, "127.0.0.1"),
            );
            std::thread::sleep(SAMPLE_INTERVAL);
            let descriptor_count =
                std::fs::read_dir(format!("/proc/{}/fd", server.process.child.id())).unwrap().count();
            samples.push((server.process.read_memory_mib("VmRSS"), descriptor_count));
            if samples.len() % (SAMPLE_COUNT / 4) == SAMPLE_COUNT / 8 {
                control_plane.stop_api_server();
                control_plane.start_api_server();
            }
        }
    });
    let find_maxima = |samples: &[(f64, usize)]| {
        samples.iter().fold((0.0, 0), |maxima, sample| (sample.0.max(maxima.0), sample.1.max(maxima.1)))
    };
    let (early, late) = samples.split_at(SAMPLE_COUNT / 5);
    let (early, late, [plain_count, lookup_count, failed_lookup_count]) =
        (find_maxima(early), find_maxima(late), counters.map(AtomicU64::into_inner));
    println!(
        "{plain_count} reviews, {lookup_count} with a successful lookup and {failed_lookup_count} with a failed lookup, {} certificates; maximum MiB \
         and descriptors in the first two minutes {early:.1?}, and after {late:.1?}",
        samples.len()
    );
    assert!(plain_count > 0 && lookup_count > 0 && failed_lookup_count > 0);
    assert!(late.0 < early.0 + 8.0 && late.1 < early.1 + 16);
    assert_eq!(server.read_metric(&["reload_failures_total"]), 0.0);
    assert_eq!(
        server.open_connection().send_post("/validate", &exchanges[1][1].0).unwrap().body,
        exchanges[1][1].1[0]
    );
}
