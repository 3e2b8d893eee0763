//! Tests bursts of requests. The API server opens one connection per concurrent review and does not retry.

use futures::future::join_all;
use serde_json::json;

use super::test_control_plane::{TestControlPlane, build_collection_url};
use crate::support::ChildProcess;
use crate::support::cases::build_object;
use crate::support::server::TestServer;

const CREATE_COUNT: usize = 1000;

#[test]
#[ignore = "needs a control plane"]
fn admits_two_bursts_of_1000_concurrent_creates() {
    rlimit::increase_nofile_limit(1 << 14).unwrap();
    let (plane, server) = (TestControlPlane::start(), TestServer::start(&[]));
    plane.register_webhooks(&server, &[]);
    // On a busy machine, the API server and a debug build need more CPU time for a burst than the default 10 s allow.
    for kind in ["validating", "mutating"] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/clustergate");
        let mut configuration = plane.get_json(&path);
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["timeoutSeconds"] = json!(30);
        }
        plane.send_json_request("PUT", &path, &configuration);
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    // The proxy multiplexes over HTTP/2, so that the only burst of TLS handshakes is the one under test.
    let proxy = ChildProcess::start(plane.create_command("kubectl").args(["proxy", "--port=0"]));
    let address = proxy.wait_for_line("Starting to serve on").split_whitespace().last().unwrap().to_owned();
    let mut config = kube::Config::new(format!("http://{address}").parse().unwrap());
    (config.root_cert, config.default_retry) = (Some(Vec::new()), false);
    let client = runtime.block_on(async { kube::Client::try_from(config) }).unwrap();
    runtime.block_on(client.apiserver_version()).unwrap();
    for round in 0..2 {
        let creates = (0..CREATE_COUNT).map(|index| {
            let cluster =
                build_object("v1beta1", json!({"metadata": {"name": format!("burst-{round}-{index}")}}));
            let request = hyper::Request::post(build_collection_url(&cluster))
                .header("content-type", "application/json");
            client.request_text(request.body(cluster.to_string().into_bytes()).unwrap())
        });
        let errors: Vec<_> =
            runtime.block_on(join_all(creates)).into_iter().filter_map(Result::err).collect();
        assert!(errors.is_empty(), "{} creates failed, the first with: {}", errors.len(), errors[0]);
    }
    let review_count = server.read_metric(&["reviews_total", "validate", "OpenStackCluster"]);
    assert_eq!(review_count, 2.0 * CREATE_COUNT as f64);
    assert!(server.process.estimate_peak_memory_mib() < 128.0);
}
