//! Tests of the first run, certificate files, TLS settings and startup errors.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use clustergate::internals::tls::{Certificate, PemKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, version};

use crate::support::https::{self, Connection};
use crate::support::server::{EPHEMERAL_PORT_ARGUMENTS, TestServer, mount_key_pair, read_listen_addresses};
use crate::support::{ChildProcess, create_clustergate_command, create_temp_dir, run_command, wait_until};

#[test]
fn starts_without_setup_and_prints_working_curl_command() {
    let directory = create_temp_dir(&[]);
    let keys = [(); 2].map(|()| {
        let server = ChildProcess::start(
            create_clustergate_command().current_dir(&directory).args(EPHEMERAL_PORT_ARGUMENTS),
        );
        assert!(read_listen_addresses(&server).iter().all(|address| address.ip().is_loopback()));
        let response = run_command(
            Command::new("sh").current_dir(&directory).args(["-c", &server.wait_for_line("curl ")]),
            "",
        )
        .assert_success();
        assert!(response.contains("[openstack/immutable]"), "{response}");
        std::fs::read(directory.path().join("certs/tls.key")).unwrap()
    });
    assert!(keys[0] == keys[1]);
    let read_metadata = |name| directory.path().join("certs").join(name).metadata().unwrap();
    assert_eq!(["tls.key", "ca.key"].map(|key| read_metadata(key).permissions().mode() & 0o777), [0o600; 2]);
    assert!(read_metadata("README.md").is_file() && read_metadata(".gitignore").is_file());
    run_command(
        create_clustergate_command()
            .current_dir(&directory)
            .args(EPHEMERAL_PORT_ARGUMENTS)
            .arg("--webhook-host=0.0.0.0"),
        "",
    )
    .assert_failure_contains("loopback only");
}

#[test]
fn reports_path_of_invalid_certificate_file() {
    let ca = https::generate_ca();
    let [PemKeyPair { certificate, key }, other_pair] =
        ["a", "b"].map(|name| https::issue_certificate(&ca, name));
    let expiry_time = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(1);
    let expired =
        clustergate::internals::tls::issue_certificate(&ca, &["a".into()], expiry_time, expiry_time).unwrap();
    for (files, expected_error) in [
        (&[][..], "tls.crt"),
        (&[("tls.crt", &*certificate)], "tls.key"),
        (&[("tls.crt", &certificate[..200]), ("tls.key", &key)], "tls.crt"),
        (&[("tls.crt", &certificate), ("tls.key", "")], "tls.key"),
        (&[("tls.crt", &certificate), ("tls.key", &other_pair.key)], "tls.key"),
        (&[("tls.crt", &expired.certificate), ("tls.key", &expired.key)], "tls.crt: the certificate expired"),
    ] {
        let directory = create_temp_dir(files);
        let output = run_command(
            create_clustergate_command()
                .args(EPHEMERAL_PORT_ARGUMENTS)
                .args(["--webhook-host=127.0.0.1", "--webhook-cert-dir"])
                .arg(directory.path()),
            "",
        );
        output.assert_failure_contains(&format!("{}/{expected_error}", directory.path().display()));
    }
}

#[test]
fn reports_port_in_use() {
    let server = TestServer::start(&[]);
    let (directory, port) = (create_temp_dir(&[]), server.webhook_address.port());
    run_command(
        create_clustergate_command()
            .current_dir(&directory)
            .arg("serve")
            .env("CLUSTERGATE_WEBHOOK_PORT", port.to_string()),
        "",
    )
    .assert_failure_contains(&format!(":{port}"));
}

fn get_certificate_der(pair: &PemKeyPair) -> Vec<u8> {
    Certificate::parse_pem_bundle(&pair.certificate).unwrap()[0].der.to_vec()
}

#[test]
fn reloads_valid_key_pair_and_ignores_mismatched_key_pair() {
    let server = TestServer::start(&[]);
    let (directory, mut connection) = (server.directory.path().join("tls"), server.open_connection());
    let [valid_pair, other_pair] = [(); 2].map(|()| https::issue_certificate(&server.ca, "127.0.0.1"));
    mount_key_pair(&directory, &valid_pair);
    wait_until("the new certificate", || {
        server.open_connection().get_peer_certificate() == get_certificate_der(&valid_pair)
    });

    mount_key_pair(&directory, &PemKeyPair { key: valid_pair.key.clone(), ..other_pair });
    assert!(server.process.wait_for_line("certificate not updated").contains("tls.key"));
    assert_eq!(server.open_connection().get_peer_certificate(), get_certificate_der(&valid_pair));
    assert!(server.read_metric(&["reload_failures_total"]) >= 1.0);
    assert!(
        server.read_metric(&["certificate_expiry_timestamp_seconds"])
            > jiff::Timestamp::now().as_second() as f64
    );
    assert_eq!(connection.send_post("/validate", "").unwrap().status, 400);
    assert!(!server.process.read_output().contains(valid_pair.key.lines().nth(1).unwrap()));
}

#[test]
fn ignores_not_yet_valid_certificate_on_reload_and_fails_readiness_on_start() {
    let server = TestServer::start(&[]);
    let (directory, initial_certificate) =
        (server.directory.path().join("tls"), server.open_connection().get_peer_certificate());
    let [not_before, not_after] =
        [3, 4].map(|hours| jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours));
    mount_key_pair(
        &directory,
        &clustergate::internals::tls::issue_certificate(
            &server.ca,
            &["127.0.0.1".into()],
            not_before,
            not_after,
        )
        .unwrap(),
    );
    assert!(server.process.wait_for_line("certificate not updated").contains("not valid until"));
    assert_eq!(server.open_connection().get_peer_certificate(), initial_certificate);

    let flags = ["--webhook-host=127.0.0.1", "--webhook-cert-dir"];
    let restarted = ChildProcess::start(
        create_clustergate_command().args(EPHEMERAL_PORT_ARGUMENTS).args(flags).arg(&directory),
    );
    let get_readiness =
        || https::send_get(crate::support::server::read_listen_addresses(&restarted)[1], "/readyz").unwrap();
    assert!(get_readiness().status == 503 && get_readiness().body.contains("not valid until"));
    mount_key_pair(&directory, &https::issue_certificate(&server.ca, "127.0.0.1"));
    wait_until("readiness", || get_readiness().status == 200);
}

#[test]
fn accepts_pkcs1_sec1_and_pkcs8_keys() {
    let rsa = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048)
        .unwrap()
        .as_der()
        .unwrap()
        .as_ref()
        .to_vec();
    let ec = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
    let sec1 = ec.private_key().as_der().unwrap().as_ref().to_vec();
    let ec = ec.to_pkcs8v1().unwrap().as_ref().to_vec();
    // An RSA key in PKCS#8 is a header of 26 bytes in front of the same key in PKCS#1.
    for (pkcs8, label, der) in
        [(&rsa, "RSA PRIVATE KEY", &rsa[26..]), (&ec, "EC PRIVATE KEY", &sec1), (&rsa, "PRIVATE KEY", &rsa)]
    {
        let signer = rcgen::KeyPair::try_from(&pkcs8[..]).unwrap();
        let certificate = rcgen::CertificateParams::default().self_signed(&signer).unwrap().pem();
        let pair = PemKeyPair { certificate, key: pem::encode(&pem::Pem::new(label, der)) };
        pair.parse_and_validate(jiff::Timestamp::now()).unwrap_or_else(|error| panic!("{label}: {error}"));
    }
}

fn is_client_accepted(server: &TestServer, config: ClientConfig) -> bool {
    Connection::open(server.webhook_address, "127.0.0.1", config.into())
        .and_then(|mut connection| connection.send_post("/validate", ""))
        .is_ok()
}

#[test]
fn accepts_tls_12_unless_disabled() {
    for (arguments, is_accepted) in [(&[][..], true), (&["--tls-min-version=1.3"], false)] {
        let server = TestServer::start(arguments);

        let client =
            https::create_client_builder(&server.ca.certificate, &version::TLS12).with_no_client_auth();
        assert_eq!(is_client_accepted(&server, client), is_accepted);
    }
}

#[test]
fn accepts_first_key_share_of_go_clients() {
    use rustls::crypto::aws_lc_rs::{default_provider, kx_group::*};
    let (server, key_exchange_groups) =
        (TestServer::start(&[]), [X25519MLKEM768, X25519, SECP256R1, SECP384R1]);
    // The offered groups of Go 1.24 and later, of earlier versions, and of FIPS mode.
    for first_index in 0..3 {
        let provider = rustls::crypto::CryptoProvider {
            kx_groups: key_exchange_groups[first_index..].into(),
            ..default_provider()
        };
        let client = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap();
        let client = client
            .with_root_certificates(https::build_root_store(&server.ca.certificate))
            .with_no_client_auth();
        let connection = Connection::open(server.webhook_address, "127.0.0.1", client.into()).unwrap();
        assert_eq!(connection.get_handshake_kind(), rustls::HandshakeKind::Full);
    }
}

#[test]
fn accepts_only_client_certificates_from_client_ca() {
    let server = TestServer::start(&["--client-ca-file=ca.crt"]);
    let create_builder = || https::create_client_builder(&server.ca.certificate, &version::TLS13);
    let build_client_config = |ca: &PemKeyPair| {
        let issuer =
            rcgen::Issuer::from_ca_cert_pem(&ca.certificate, rcgen::KeyPair::from_pem(&ca.key).unwrap());
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = rcgen::CertificateParams::default().signed_by(&key, &issuer.unwrap()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(key.serialize_pem().as_bytes()).unwrap();
        create_builder().with_client_auth_cert(vec![certificate.der().clone()], key).unwrap()
    };
    let clients = [
        build_client_config(&server.ca),
        build_client_config(&https::generate_ca()),
        create_builder().with_no_client_auth(),
    ];
    assert_eq!(clients.map(|client| is_client_accepted(&server, client)), [true, false, false]);
}
