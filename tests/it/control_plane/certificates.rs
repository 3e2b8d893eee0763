//! Tests self-managed certificates and pod restarts under load.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clustergate::internals::tls::Certificate;
use serde_json::{Value, json};

use super::helm_release::{HelmRelease, Pod, SECRET_URL, VALIDATING_CONFIGURATION_URL, decode_base64};
use super::test_control_plane::{TestControlPlane, build_invalid_cluster};
use crate::support::https::{self, Connection};
use crate::support::wait_until;

/// Runs `action` while 4 threads send dry-run creates through the API server. Panics if a response is not a denial with
/// status 422.
fn run_under_load(plane: &TestControlPlane, action: impl FnOnce()) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    let (status, body) = plane.dry_run_create(&build_invalid_cluster());
                    assert_eq!(status, 422, "{body}");
                    std::thread::sleep(Duration::from_millis(10));
                }
            });
        }
        let _stop_guard = StopOnDrop(&is_done);
        action();
    });
}

pub fn read_ca_bundle(plane: &TestControlPlane) -> String {
    decode_base64(&plane.get_json(VALIDATING_CONFIGURATION_URL)["webhooks"][0]["clientConfig"]["caBundle"])
}

pub fn remove_ca_bundle(plane: &TestControlPlane) {
    let patch = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    let kinds = "validatingwebhookconfiguration,mutatingwebhookconfiguration";
    plane.run_kubectl(&["patch", kinds, "clustergate", "--type=json", "-p", patch], "").assert_success();
}

/// Opens a connection to `pod` and returns its serving certificate. Panics if `bundle` does not verify it.
fn fetch_serving_certificate(pod: &Pod, bundle: &str) -> Vec<u8> {
    Connection::open(
        pod.webhook_address,
        "clustergate.clustergate-system.svc",
        https::build_client_config(bundle),
    )
    .unwrap()
    .get_peer_certificate()
}

#[test]
#[ignore = "needs a control plane"]
fn serves_all_reviews_during_renewal_ca_rotation_and_rolling_restart() {
    let plane = TestControlPlane::start();
    let release =
        HelmRelease::install(&plane, &json!({"certificates": {"validity": "24s", "caValidity": "48s"}}));
    let mut pods = release.scale_up::<2>(&plane);
    let (first_ca, mut new_pods) = (read_ca_bundle(&plane), Vec::new());
    run_under_load(&plane, || {
        let mut certificates = HashSet::new();
        wait_until("the first CA to be removed from the bundle", || {
            let bundle = read_ca_bundle(&plane);
            std::thread::sleep(Duration::from_millis(250));
            certificates.extend(pods.iter().map(|pod| fetch_serving_certificate(pod, &bundle)));
            !bundle.contains(&first_ca)
        });
        assert!(certificates.len() >= 3, "{}", certificates.len());

        new_pods.extend(release.scale_up::<2>(&plane));
        for pod in &mut pods {
            pod.process.send_signal("TERM");
            // Kubernetes removes the endpoint some time after it sends SIGTERM.
            std::thread::sleep(Duration::from_secs(1));
            release.remove_endpoint(pod);
        }
        pods.iter_mut().for_each(|pod| assert!(pod.process.child.wait().unwrap().success()));
        std::thread::sleep(Duration::from_secs(1));
    });
}

#[test]
#[ignore = "needs a control plane"]
fn recovers_from_removed_ca_bundle_deleted_secret_and_api_server_outage() {
    let mut plane = TestControlPlane::start();
    let release = HelmRelease::install(&plane, &json!({"certificates": {"validity": "2m"}}));
    let pods = release.scale_up::<2>(&plane);
    let bundle = read_ca_bundle(&plane);

    remove_ca_bundle(&plane);
    wait_until("the CA bundle to be restored", || {
        read_ca_bundle(&plane) == bundle && plane.rejects_invalid_cluster()
    });

    let old_certificate = fetch_serving_certificate(&pods[0], &bundle);
    run_under_load(&plane, || {
        plane.send_json_request("DELETE", SECRET_URL, &Value::Null);
        wait_until("a new CA", || read_ca_bundle(&plane) != bundle);
        wait_until("all pods to serve a new certificate", || {
            pods.iter().all(|pod| fetch_serving_certificate(pod, &read_ca_bundle(&plane)) != old_certificate)
        });
    });
    let bundle = read_ca_bundle(&plane);
    assert_eq!(
        (
            Certificate::parse_pem_bundle(&bundle).unwrap().len(),
            decode_base64(&plane.get_json(SECRET_URL)["data"]["ca.crt"])
        ),
        (2, bundle.clone())
    );

    plane.stop_api_server();
    for pod in &pods {
        pod.process.wait_for_line("certificate not updated");
        assert!(pod.is_ready() && !fetch_serving_certificate(pod, &bundle).is_empty());
    }
    plane.start_api_server();
    remove_ca_bundle(&plane);
    wait_until("the CA bundle to be restored after the API server restart", || {
        read_ca_bundle(&plane) == bundle && plane.rejects_invalid_cluster()
    });
}
