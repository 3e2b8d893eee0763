//! An HTTP server on loopback that records its requests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clustergate::internals::tls::PemKeyPair;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct HttpRequest {
    pub method: String,
    pub target: String,
    headers: Vec<String>,
    pub body: Vec<u8>,
}

impl HttpRequest {
    pub fn get_header(&self, name: &str) -> &str {
        let mut headers = self.headers.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }
}

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub trait Handler: Fn(&HttpRequest, &mut dyn Stream) -> io::Result<()> + Send + Sync + 'static {}
impl<T: Fn(&HttpRequest, &mut dyn Stream) -> io::Result<()> + Send + Sync + 'static> Handler for T {}

pub struct HttpServer {
    pub url: String,
    targets: Arc<Mutex<Vec<String>>>,
}

impl HttpServer {
    pub fn start(handler: impl Handler) -> Self {
        Self::start_with_tls(None, handler)
    }

    pub fn serve_directory(root: &Path) -> Self {
        let root = root.to_owned();
        Self::start(move |request: &HttpRequest, stream: &mut dyn Stream| send_file(&root, request, stream))
    }

    /// Starts a server that accepts requests and never responds.
    pub fn start_stalled() -> Self {
        Self::start(|_: &HttpRequest, stream: &mut dyn Stream| wait_for_close(stream))
    }

    pub fn start_with_tls(key_pair: Option<PemKeyPair>, handler: impl Handler) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if key_pair.is_some() { "https" } else { "http" };
        let server =
            Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), targets: Arc::default() };
        let (targets, tls_config) = (Arc::clone(&server.targets), key_pair.map(build_tls_config));
        let handle_connection = Arc::new(move |stream: &mut dyn Stream| {
            let request = read_request(stream)?;
            targets.lock().unwrap().push(request.target.clone());
            handler(&request, stream).and_then(|()| stream.flush())
        });
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
                let (handle_connection, tls_config) = (Arc::clone(&handle_connection), tls_config.clone());
                std::thread::spawn(move || match tls_config {
                    Some(config) => handle_connection(&mut StreamOwned::new(
                        ServerConnection::new(config).unwrap(),
                        socket,
                    )),
                    None => handle_connection(&mut socket),
                });
            }
        });
        server
    }

    /// Returns the targets of the requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.targets.lock().unwrap())
    }
}

fn build_tls_config(key_pair: PemKeyPair) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(key_pair.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(key_pair.key.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    builder.with_single_cert(vec![certificate], key).unwrap().into()
}

fn read_request(stream: &mut dyn Stream) -> io::Result<HttpRequest> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let headers: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut words = headers.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(String::from);
    let (method, target) = (words.next().unwrap(), words.next().unwrap());
    let mut request = HttpRequest { method, target, headers, body: Vec::new() };
    reader.take(request.get_header("content-length").parse().unwrap_or(0)).read_to_end(&mut request.body)?;
    Ok(request)
}

/// `status` may be followed by header lines.
pub fn send_response(stream: &mut dyn Stream, status: &str, body: &[u8]) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat())
}

pub fn send_file(root: &Path, request: &HttpRequest, stream: &mut dyn Stream) -> io::Result<()> {
    match std::fs::read(root.join(request.target[1..].split('?').next().unwrap())) {
        Ok(body) => send_response(stream, "200 OK", &body),
        Err(_) => send_response(stream, "404 Not Found", b""),
    }
}

pub fn wait_for_close(stream: &mut dyn Stream) -> io::Result<()> {
    io::copy(stream, &mut io::sink()).map(drop)
}

pub const NO_REQUESTS: [&str; 0] = [];
