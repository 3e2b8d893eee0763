//! Tests how pods with self-managed certificates handle an existing Secret.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde_json::{Value, json};

use super::certificates::{read_ca_bundle, remove_ca_bundle};
use super::helm_release::{HelmRelease, NAMESPACE, SECRET_URL, decode_base64, run_helm_upgrade};
use super::test_control_plane::TestControlPlane;
use crate::support::{https, wait_until};

const HOUR: Duration = Duration::from_secs(3600);

/// Writes the Secret in the format of release 0.1.0, with certificates issued at `now`. This is a compatibility
/// fixture: it shares no code with the product and its output must not change.
fn write_format_1_secret(plane: &TestControlPlane, now: SystemTime) -> Value {
    let build_params = |names: &[String], common_name: &str, validity_hours: u32, usage| {
        let mut params = CertificateParams::new(names).unwrap();
        params.distinguished_name.push(DnType::CommonName, common_name);
        (params.not_before, params.not_after) = ((now - HOUR).into(), (now + validity_hours * HOUR).into());
        params.key_usages = vec![usage];
        params
    };
    let name = format!("clustergate CA {}", jiff::Timestamp::try_from(now).unwrap());
    let mut ca = build_params(&[], &name, 87_600, KeyUsagePurpose::KeyCertSign);
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let names = ["clustergate.clustergate-system.svc".into()];
    let mut leaf = build_params(&names, "clustergate", 8760, KeyUsagePurpose::DigitalSignature);
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let [ca_key, key] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let [ca_crt, ca_key, tls_crt, tls_key] = [
        ca.self_signed(&ca_key).unwrap().pem(),
        ca_key.serialize_pem(),
        leaf.signed_by(&key, &Issuer::from_params(&ca, &ca_key)).unwrap().pem(),
        key.serialize_pem(),
    ]
    .map(|pem| BASE64_STANDARD.encode(pem));
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
        "metadata": {"name": "clustergate-certs", "namespace": NAMESPACE, "annotations": {"clustergate/secret-format": "1"}},
        "data": {"ca.crt": ca_crt, "ca.key": ca_key, "tls.crt": tls_crt, "tls.key": tls_key},
    });
    plane
        .apply_object(&secret, &["--server-side", "--field-manager=clustergate-0123456789abcdef"])
        .assert_success();
    plane.get_json(SECRET_URL)
}

#[test]
#[ignore = "needs a control plane"]
fn adopts_format_1_secret_and_its_ca() {
    let plane = TestControlPlane::start();
    let release = HelmRelease::install(&plane, &json!({}));
    let secret = write_format_1_secret(&plane, SystemTime::now() - 100 * 24 * HOUR);
    let pods = release.scale_up::<2>(&plane);
    assert!(plane.rejects_invalid_cluster() && plane.get_json(SECRET_URL) == secret);
    assert_eq!(read_ca_bundle(&plane), decode_base64(&secret["data"]["ca.crt"]));
    pods.into_iter().for_each(|pod| release.remove_endpoint(&pod));

    // The existing CA also signs the renewed certificate.
    run_helm_upgrade(&plane, &json!({"certificates": {"validity": "30000h"}})).assert_success();
    let _pods = release.scale_up::<1>(&plane);
    let renewed = plane.get_json(SECRET_URL);
    assert!(renewed["data"]["tls.crt"] != secret["data"]["tls.crt"]);
    assert_eq!(read_ca_bundle(&plane), decode_base64(&secret["data"]["ca.crt"]));
    wait_until("a denial of the invalid cluster", || plane.rejects_invalid_cluster());
}

#[test]
#[ignore = "needs a control plane"]
fn replaces_secret_that_is_not_yet_valid() {
    let plane = TestControlPlane::start();
    let release = HelmRelease::install(&plane, &json!({}));
    write_format_1_secret(&plane, SystemTime::now() + 3 * HOUR);
    let _pods = release.scale_up::<2>(&plane);
    assert!(plane.rejects_invalid_cluster());
}

#[test]
#[ignore = "needs a control plane"]
fn restores_removed_ca_bundle_or_reports_reason_in_readiness() {
    let plane = TestControlPlane::start();
    let release = HelmRelease::install(&plane, &json!({}));
    let [first_pod] = release.scale_up(&plane);
    let bundle = read_ca_bundle(&plane);
    let assert_bundle_restored = || {
        remove_ca_bundle(&plane);
        wait_until("the CA bundle to be restored", || {
            read_ca_bundle(&plane) == bundle && plane.rejects_invalid_cluster()
        });
    };

    let secret = plane.send_json_request("PATCH", SECRET_URL, &json!({"metadata": {"annotations": null}}));
    first_pod.process.wait_for_line("clustergate/secret-format");
    assert_bundle_restored();
    release.remove_endpoint(&first_pod);
    drop(first_pod);
    let [pod] = release.scale_up(&plane);
    assert_bundle_restored();
    assert!(plane.get_json(SECRET_URL) == secret);

    plane.run_kubectl(&["delete", "rolebinding", "clustergate", "-n", NAMESPACE], "").assert_success();
    pod.process.wait_for_line("forbidden");
    assert_bundle_restored();

    let read_only_patch =
        r#"[{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "list", "watch"]}]"#;
    plane
        .run_kubectl(&["patch", "clusterrole", "clustergate", "--type=json", "-p", read_only_patch], "")
        .assert_success();
    for kind in ["validatingwebhookconfiguration", "mutatingwebhookconfiguration"] {
        let mut configuration = plane.run_kubectl(&["get", kind, "clustergate", "-o=json"], "").parse_json();
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["clientConfig"]["caBundle"].take();
        }
        plane.run_kubectl(&["replace", "-f", "-"], &configuration.to_string()).assert_success();
    }
    wait_until("/readyz to report the patch error", || {
        https::send_get(pod.health_address, "/readyz").unwrap().body.contains("cannot patch")
    });
    assert!(!pod.is_ready());
}
