//! Tests of a kubeconfig's certificate verification, credentials and proxy, against a TLS server on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use clustergate::internals::tls::PemKeyPair;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, SigningKey,
    date_time_ymd,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion};
use serde_json::{Value, json};

use crate::support::cases::apply_merge_patch;
use crate::support::{create_clustergate_command, create_temp_dir, https, run_command};

/// The server's response to every request. It appears in the output only after a successful handshake.
const CONNECTED_MESSAGE: &str = "request received";

/// Returns a self-signed certificate for `host` with CA:TRUE, as `openssl req -x509` generates.
pub fn build_self_signed_ca(host: &str, modify: fn(&mut CertificateParams)) -> PemKeyPair {
    let (key, mut parameters) =
        (KeyPair::generate().unwrap(), CertificateParams::new([host.into()]).unwrap());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    modify(&mut parameters);
    PemKeyPair { certificate: parameters.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
}

fn encode_der(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, low @ ..0x80] => vec![low],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag][..], &length, content].concat()
}

/// Issues an X.509 v1 client certificate for the group system:masters. rcgen writes only v3, so this function
/// extracts the v1 fields and signs them again.
pub fn issue_v1_client_certificate(authority: &PemKeyPair) -> PemKeyPair {
    const SEQUENCE: u8 = 0x30;
    const BIT_STRING: u8 = 0x03;
    const VERSION_3: &[u8] = &[0xa0, 3, 2, 1, 2];
    let (key, mut parameters) = (KeyPair::generate().unwrap(), CertificateParams::default());
    parameters.distinguished_name.push(DnType::OrganizationName, "system:masters");
    let issuer =
        Issuer::from_ca_cert_pem(&authority.certificate, KeyPair::from_pem(&authority.key).unwrap()).unwrap();
    let v3 = parameters.signed_by(&key, &issuer).unwrap();
    let fields = x509_parser::parse_x509_certificate(v3.der()).unwrap().1.tbs_certificate;
    let find_end = |field: &[u8]| memchr::memmem::find(v3.der(), field).unwrap() + field.len();
    let body = encode_der(SEQUENCE, &v3.der()[find_end(VERSION_3)..find_end(fields.subject_pki.raw)]);
    let trailer = &v3.der()[find_end(fields.as_ref())..];
    let algorithm = &trailer[..2 + usize::from(trailer[1])];
    let signature = encode_der(BIT_STRING, &[vec![0], issuer.key().sign(&body).unwrap()].concat());
    let der = encode_der(SEQUENCE, &[&body[..], algorithm, &signature].concat());
    assert_eq!(x509_parser::parse_x509_certificate(&der).unwrap().1.version().0, 0);
    PemKeyPair { certificate: pem::encode(&pem::Pem::new("CERTIFICATE", der)), key: key.serialize_pem() }
}

fn read_request_head(stream: impl Read) -> io::Result<Vec<String>> {
    BufReader::new(stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect()
}

fn spawn_listener(handle: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    let (listener, handle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handle));
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().take(100).flatten() {
            let handle = handle.clone();
            thread::spawn(move || handle(socket));
        }
    });
    address
}

/// Starts a TLS server that responds with 401 and `CONNECTED_MESSAGE`. The key of `pair` need not match its
/// certificate.
fn spawn_api_server(pair: &PemKeyPair, version: &'static SupportedProtocolVersion) -> SocketAddr {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let key =
        provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap());
    let chain = vec![CertificateDer::from_pem_slice(pair.certificate.as_bytes()).unwrap()];
    let resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key.unwrap())));
    let builder =
        ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&[version]).unwrap();
    let config = Arc::new(builder.with_no_client_auth().with_cert_resolver(resolver));
    spawn_listener(move |socket| {
        let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
        read_request_head(&mut stream)?;
        let body = json!({"kind": "Status", "status": "Failure", "code": 401, "message": CONNECTED_MESSAGE})
            .to_string();
        write!(
            stream,
            "HTTP/1.1 401 Unauthorized\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    })
}

/// Runs `audit` and asserts that its error contains `expected`.
#[track_caller]
fn assert_audit_error(
    server: SocketAddr,
    cluster: Value,
    user: Value,
    files: &[(&str, &str)],
    expected: &str,
) {
    let cluster = apply_merge_patch(
        json!({"server": format!("https://{server}"), "certificate-authority": "ca.crt"}),
        &cluster,
    );
    let kubeconfig = json!({
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    let directory = create_temp_dir(&[files, &[("kubeconfig", &kubeconfig.to_string())]].concat());
    let output = run_command(
        create_clustergate_command().current_dir(&directory).args(["audit", "--kubeconfig=kubeconfig"]),
        "",
    );
    assert!(output.status == 2 && !output.stderr.contains("s3cret"), "{output:?}");
    output.assert_failure_contains(expected);
}

#[test]
fn verifies_self_signed_server_certificate() {
    let build_certificate = |modify| build_self_signed_ca("127.0.0.1", modify);
    let (valid, other, authority) =
        (build_certificate(|_| {}), build_certificate(|_| {}), https::generate_ca());
    let expired = build_certificate(|parameters| parameters.not_after = date_time_ymd(2020, 1, 1));
    let not_yet_valid = build_certificate(|parameters| parameters.not_before = date_time_ymd(3000, 1, 1));
    let client_only = build_certificate(|parameters| {
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]
    });
    let wrong_key = PemKeyPair { certificate: valid.certificate.clone(), key: other.key.clone() };
    let wrong_host = build_self_signed_ca("other.example.com", |_| {});
    let [issued, issued_for_wrong_host] =
        ["127.0.0.1", "127.0.0.2"].map(|host| https::issue_certificate(&authority, host));
    for version in [&TLS12, &TLS13] {
        for (served, trusted, expected) in [
            (&valid, &valid, CONNECTED_MESSAGE),
            (&valid, &other, "not in the kubeconfig's certificate-authority"),
            (&expired, &expired, "Expired"),
            (&not_yet_valid, &not_yet_valid, "NotValidYet"),
            (&client_only, &client_only, "InvalidPurpose"),
            (&wrong_key, &valid, "BadSignature"),
            (&wrong_host, &wrong_host, "not valid for name"),
            (&issued, &authority, CONNECTED_MESSAGE),
            (&issued, &issued, CONNECTED_MESSAGE),
            (&issued, &valid, "UnknownIssuer"),
            (&issued_for_wrong_host, &authority, "not valid for name"),
        ] {
            let files = [("ca.crt", &*trusted.certificate)];
            assert_audit_error(spawn_api_server(served, version), json!({}), json!({}), &files, expected);
        }
    }
    let (server, files) = (spawn_api_server(&wrong_host, &TLS13), [("ca.crt", &*wrong_host.certificate)]);
    for cluster in [
        json!({"tls-server-name": "other.example.com"}),
        json!({"certificate-authority": null, "insecure-skip-tls-verify": true}),
    ] {
        assert_audit_error(server, cluster, json!({}), &files, CONNECTED_MESSAGE);
    }
}

#[test]
fn reports_cause_of_unusable_credential() {
    let (serving, authority) = (build_self_signed_ca("127.0.0.1", |_| {}), https::generate_ca());
    let (server, client) = (spawn_api_server(&serving, &TLS13), issue_v1_client_certificate(&authority));
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"clientCertificateData": client.certificate, "clientKeyData": client.key}});
    let files = [
        ("ca.crt", &*serving.certificate),
        ("client.crt", &client.certificate),
        ("client.key", &client.key),
        ("other.key", &authority.key),
        ("two-lines", "s3cret\ns3cret\n"),
        ("blank", "\n"),
        ("credential", &credential.to_string()),
    ];
    let exec = json!({"apiVersion": credential["apiVersion"], "command": "cat", "args": ["credential"], "interactiveMode": "Never"});
    let build_user_with_key = |key: &str| json!({"client-certificate": "client.crt", "client-key": key});
    for (user, expected) in [
        (build_user_with_key("client.key"), CONNECTED_MESSAGE),
        (build_user_with_key("other.key"), "does not match client-certificate"),
        (build_user_with_key("two-lines"), "client-key is unusable: expected an unencrypted"),
        (json!({"client-certificate": "client.crt"}), "client-key is unusable: it is not set"),
        (json!({"exec": exec}), "reissue it as v3"),
        (json!({"token": "s3cret\n"}), CONNECTED_MESSAGE),
        (json!({"tokenFile": "two-lines"}), "expected one bearer token"),
        (json!({"tokenFile": "blank"}), "expected one bearer token"),
        (json!({"tokenFile": "absent"}), "cannot read the token file"),
    ] {
        assert_audit_error(server, json!({}), user, &files, expected);
    }
}

#[test]
fn connects_through_proxy_with_credentials() {
    let serving = build_self_signed_ca("127.0.0.1", |_| {});
    let server = spawn_api_server(&serving, &TLS13);
    let proxy = spawn_listener(move |mut client| {
        // The credentials are user:p@ss.
        if !read_request_head(&client)?.iter().any(|line| line.ends_with(": Basic dXNlcjpwQHNz")) {
            return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let upstream = TcpStream::connect(server)?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &upstream));
            io::copy(&mut &upstream, &mut &client).map(drop)
        })
    });
    for (url, expected) in [
        (format!("http://user:p%40ss@{proxy}"), CONNECTED_MESSAGE),
        (format!("http://user:s3cret@{proxy}"), "proxy authorization required"),
        (format!("ftp://user:s3cret@{proxy}"), "expected http, https or socks5"),
    ] {
        assert_audit_error(
            server,
            json!({"proxy-url": url}),
            json!({}),
            &[("ca.crt", &serving.certificate)],
            expected,
        );
    }
}
