//! A minimal HTTP/1.1 client over TLS. It never retries or reconnects, and can send incomplete or malformed requests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use clustergate::internals::tls::{Certificate, PemKeyPair};
use jiff::{SignedDuration, Timestamp};
use rustls::client::WantsClientCert;
use rustls::{
    ClientConfig, ClientConnection, ConfigBuilder, RootCertStore, StreamOwned, SupportedProtocolVersion,
};
use serde_json::Value;

pub fn generate_ca() -> PemKeyPair {
    clustergate::internals::tls::generate_ca(
        Timestamp::now(),
        Timestamp::now() + SignedDuration::from_hours(2),
    )
    .unwrap()
}

pub fn issue_certificate(ca: &PemKeyPair, name: &str) -> PemKeyPair {
    let now = Timestamp::now();
    clustergate::internals::tls::issue_certificate(
        ca,
        &[name.into()],
        now,
        now + SignedDuration::from_hours(1),
    )
    .unwrap()
}

pub fn build_root_store(pem: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(Certificate::parse_pem_bundle(pem).unwrap().into_iter().map(|ca| ca.der));
    roots
}

pub fn create_client_builder(
    pem: &str,
    version: &'static SupportedProtocolVersion,
) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    builder.with_protocol_versions(&[version]).unwrap().with_root_certificates(build_root_store(pem))
}

pub fn build_client_config(pem: &str) -> Arc<ClientConfig> {
    create_client_builder(pem, &rustls::version::TLS13).with_no_client_auth().into()
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    /// The status line and the headers, converted to lowercase.
    pub head: String,
    pub body: String,
}

impl HttpResponse {
    pub fn read_from_stream(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        head.make_ascii_lowercase();
        let content_length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
        let body = io::read_to_string(stream.take(content_length))?;
        Ok(Self { status: head[9..12].parse().unwrap(), head, body })
    }

    pub fn has_connection_close(&self) -> bool {
        self.head.contains("connection: close")
    }

    #[track_caller]
    pub fn parse_admission_response(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str::<Value>(&self.body).unwrap()["response"].take()
    }
}

pub fn send_get(address: SocketAddr, path: &str) -> io::Result<HttpResponse> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes())?;
    HttpResponse::read_from_stream(&mut BufReader::new(stream))
}

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Connection {
    pub fn open(address: SocketAddr, name: &str, config: Arc<ClientConfig>) -> io::Result<Self> {
        let mut socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(120)))?;
        let mut tls = ClientConnection::new(config, name.to_owned().try_into().unwrap()).unwrap();
        while tls.is_handshaking() {
            tls.complete_io(&mut socket)?;
        }
        Ok(Self(BufReader::new(StreamOwned::new(tls, socket))))
    }

    pub fn get_handshake_kind(&self) -> rustls::HandshakeKind {
        self.0.get_ref().conn.handshake_kind().unwrap()
    }

    pub fn get_peer_certificate(&self) -> Vec<u8> {
        self.0.get_ref().conn.peer_certificates().unwrap()[0].to_vec()
    }

    pub fn send_bytes(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())?;
        self.0.get_mut().flush()
    }

    /// Sends the headers of a POST request with `content_length`, without the body.
    pub fn send_post_headers(&mut self, path: &str, content_length: usize) -> io::Result<()> {
        self.send_bytes(format!("POST {path}?timeout=10s HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\nContent-Length: {content_length}\r\n\r\n"))
    }

    pub fn read_response(&mut self) -> io::Result<HttpResponse> {
        HttpResponse::read_from_stream(&mut self.0)
    }

    pub fn send_post(&mut self, path: &str, body: impl AsRef<[u8]>) -> io::Result<HttpResponse> {
        self.send_post_headers(path, body.as_ref().len())?;
        self.send_bytes(body)?;
        self.read_response()
    }
}
