//! `clustergate serve`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use jiff::SignedDuration;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use super::args::{ConfigArg, parse_namespaced_name, parse_object_name};
use super::logging;
use crate::certificates;
use crate::client::create_client;
use crate::client::lookups::LookupService;
use crate::pipeline::Validator;
use crate::rules::tailscale::PROXY_GROUPS;
use crate::server::Server;
use crate::tls::{self, CertificateResolver};

const LOCAL_CERTS_DIRECTORY: &str = "certs";
const SAMPLE_REVIEW: (&str, &str) = ("examples/review.json", include_str!("../../examples/review.json"));
/// One thread serves tens of thousands of reviews per second, and each additional thread uses memory.
const MAX_THREADS: usize = 4;
/// The kernel caps this at `somaxconn`. It drops connection attempts beyond the backlog, and a client repeats one only
/// after 1, 3 and 7 s, so tokio's default of 128 would make a burst of reviews time out.
const LISTEN_BACKLOG: u32 = 65_535;

#[derive(clap::Args)]
pub struct Args {
    /// The address for HTTPS [default: all, or 127.0.0.1 without a certificate flag]
    #[arg(long, value_name = "HOST", env = "CLUSTERGATE_WEBHOOK_HOST")]
    webhook_host: Option<String>,
    /// The port for HTTPS
    #[arg(long, value_name = "PORT", default_value_t = 9443, env = "CLUSTERGATE_WEBHOOK_PORT")]
    webhook_port: u16,
    /// The address for /healthz, /readyz and /metrics, in plain HTTP; without a host, that of --webhook-host
    #[arg(long, value_name = "HOST:PORT", default_value = ":9440", value_parser = parse_host_and_port, env = "CLUSTERGATE_HEALTH_ADDR")]
    health_addr: (Option<String>, u16),
    #[command(flatten)]
    config: ConfigArg,
    /// Read other objects from the API server, which deletion protection and exceptions require
    #[arg(long, env = "CLUSTERGATE_LOOKUPS")]
    lookups: bool,
    /// Watch Tailscale ProxyGroups, to warn if a referenced group is missing or incompatible
    #[arg(long, env = "CLUSTERGATE_PROXY_GROUP_LOOKUP")]
    proxy_group_lookup: bool,
    /// How long to keep serving after SIGTERM [default: 5s, or 0s without a certificate flag]
    #[arg(long, value_name = "DURATION", env = "CLUSTERGATE_SHUTDOWN_DELAY")]
    shutdown_delay: Option<SignedDuration>,
    /// The number of threads that serve connections [default: one per core, up to 4]
    #[arg(long, value_name = "COUNT", env = "CLUSTERGATE_THREADS")]
    threads: Option<NonZeroUsize>,
    /// The lowest level of messages to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "CLUSTERGATE_LOG_LEVEL")]
    log_level: tracing::Level,
    #[command(flatten)]
    tls: TlsArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
struct TlsArgs {
    /// Serve tls.crt and tls.key from this directory, and reload them when they change
    #[arg(long, value_name = "DIR", env = "CLUSTERGATE_WEBHOOK_CERT_DIR")]
    webhook_cert_dir: Option<PathBuf>,
    /// Manage the certificates in this Secret, in the namespace of --service
    #[arg(long, value_name = "NAME", requires = "service", conflicts_with = "webhook_cert_dir", value_parser = parse_object_name, env = "CLUSTERGATE_CERT_SECRET")]
    cert_secret: Option<String>,
    /// The Service whose DNS name the managed certificate is issued for
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "cert_secret", value_parser = parse_namespaced_name, env = "CLUSTERGATE_SERVICE")]
    service: Option<(String, String)>,
    /// The name of the two webhook configurations whose caBundle is managed
    #[arg(long, value_name = "NAME", default_value = "clustergate", value_parser = parse_object_name, env = "CLUSTERGATE_WEBHOOK_CONFIGURATION")]
    webhook_configuration: String,
    /// How long a managed certificate is valid
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = parse_validity, env = "CLUSTERGATE_CERT_VALIDITY")]
    cert_validity: SignedDuration,
    /// How long a managed CA is valid
    #[arg(long, value_name = "DURATION", default_value = "87600h", value_parser = parse_validity, env = "CLUSTERGATE_CA_VALIDITY")]
    ca_validity: SignedDuration,
    /// The oldest version of TLS to accept
    #[arg(long, value_name = "VERSION", default_value = "1.2", value_parser = ["1.2", "1.3"], env = "CLUSTERGATE_TLS_MIN_VERSION")]
    tls_min_version: String,
    /// Accept only clients that present a certificate from a CA in this file
    #[arg(long, value_name = "FILE", env = "CLUSTERGATE_CLIENT_CA_FILE")]
    client_ca_file: Option<PathBuf>,
}

fn parse_host_and_port(text: &str) -> Result<(Option<String>, u16)> {
    let (host, port) = text.rsplit_once(':').ok_or_else(|| anyhow!("expected HOST:PORT or :PORT"))?;
    Ok(((!host.is_empty()).then(|| host.to_owned()), port.parse()?))
}

fn parse_validity(text: &str) -> Result<SignedDuration> {
    let validity = text.parse()?;
    ensure!(
        (SignedDuration::from_secs(10)..=SignedDuration::from_hours(876_000)).contains(&validity),
        "expected 10s to 876000h"
    );
    Ok(validity)
}

pub fn run_serve(args: Args) -> Result<ExitCode> {
    let _log_guard = logging::init_logging(args.log_level);
    let core_count = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let threads = args.threads.map_or(core_count.min(MAX_THREADS), NonZeroUsize::get);
    let mut runtime = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    runtime.worker_threads(threads).enable_all().build()?.block_on(run_server(args))?;
    Ok(ExitCode::SUCCESS)
}

async fn run_server(args: Args) -> Result<()> {
    let (validator, certificate_resolver) =
        (Arc::new(Validator::new(args.config.load_config()?)), Arc::new(CertificateResolver::default()));
    let tls_config = tls::build_server_config(
        certificate_resolver.clone(),
        args.tls.tls_min_version == "1.2",
        args.tls.client_ca_file.as_deref(),
    )?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let is_local = args.tls.webhook_cert_dir.is_none() && args.tls.cert_secret.is_none();
    let host =
        args.webhook_host.as_deref().filter(|host| !host.is_empty()).or(is_local.then_some("127.0.0.1"));
    let addresses = resolve_addresses(host, args.webhook_port).await?;
    ensure!(
        !is_local || addresses.iter().all(|address| address.ip().is_loopback()),
        "without --webhook-cert-dir or --cert-secret, clustergate listens on loopback only; set one of these flags, or remove --webhook-host"
    );
    start_certificate_source(args.tls, certificate_resolver.clone()).await?;
    let webhook_listener = bind_listener(&addresses, "--webhook-port")?;
    let health_listener = bind_listener(
        &resolve_addresses(args.health_addr.0.as_deref().or(host), args.health_addr.1).await?,
        "--health-addr",
    )?;
    let mut lookups =
        LookupService::new(if args.lookups { Some(create_client(None, None).await?) } else { None });
    if args.proxy_group_lookup {
        lookups.start_watch(&PROXY_GROUPS, create_client(None, None).await?);
    }
    info!(webhook = %webhook_listener.local_addr()?, health = %health_listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    if is_local {
        print_curl_command(webhook_listener.local_addr()?)?;
    }

    let shutdown_delay =
        args.shutdown_delay.unwrap_or(SignedDuration::from_secs(if is_local { 0 } else { 5 })).unsigned_abs();
    // Raise the soft limit as Go programs do, because a burst of reviews can exceed the usual 1024 descriptors.
    let file_descriptor_limit = rlimit::increase_nofile_limit(1 << 16).unwrap_or(1024) as usize;
    let server = Server {
        validator,
        lookups,
        certificate_resolver,
        tls_config,
        webhook_listener,
        health_listener,
        shutdown_delay,
        file_descriptor_limit,
    };
    // SIGINT comes from interactive use, where there are no Service endpoints to wait for, so it exits at once.
    tokio::select! {
        () = server.run(async { _ = terminate.recv().await }) => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

async fn start_certificate_source(
    args: TlsArgs,
    certificate_resolver: Arc<CertificateResolver>,
) -> Result<()> {
    if let Some((secret_name, (namespace, service_name))) = args.cert_secret.zip(args.service) {
        let (configuration_name, validity, ca_validity) =
            (args.webhook_configuration, args.cert_validity, args.ca_validity);
        ensure!(
            validity <= ca_validity,
            "--cert-validity ({validity:#}) must not exceed --ca-validity ({ca_validity:#})"
        );
        let settings = certificates::CertificateSettings {
            secret_name,
            namespace,
            service_name,
            configuration_name,
            validity,
            ca_validity,
        };
        tokio::spawn(certificates::manage_certificates(
            create_client(None, None).await?,
            settings,
            certificate_resolver,
        ));
    } else if let Some(directory) = args.webhook_cert_dir {
        tls::directory::watch_directory(&directory, certificate_resolver)?;
    } else {
        tls::local::ensure_local_certificates(Path::new(LOCAL_CERTS_DIRECTORY))?;
        tls::directory::watch_directory(Path::new(LOCAL_CERTS_DIRECTORY), certificate_resolver).map_err(|error| {
            anyhow!("{error}; remove the certificates and keys from {LOCAL_CERTS_DIRECTORY}/ to generate new ones")
        })?;
    }
    Ok(())
}

/// Returns the addresses to try in order. Without `host`, these are the IPv6 wildcard and then the IPv4 wildcard.
async fn resolve_addresses(host: Option<&str>, port: u16) -> Result<Vec<SocketAddr>> {
    let Some(host) = host else {
        return Ok([IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()]
            .map(|ip| (ip, port).into())
            .into());
    };
    let addresses = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
    Ok(addresses.map_err(|error| anyhow!("cannot resolve {host}: {error}"))?.collect())
}

fn bind_listener(addresses: &[SocketAddr], flag: &str) -> Result<TcpListener> {
    let last_address = addresses.last().map_or_default(ToString::to_string);
    (addresses.iter().map(bind_socket).find_or_last(Result::is_ok))
        .unwrap_or_else(|| Err(io::ErrorKind::AddrNotAvailable.into()))
        .map_err(|error| {
            anyhow!("cannot listen on {last_address}: {error}; choose another address with {flag}")
        })
}

fn bind_socket(address: &SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(*address)?;
    socket.listen(LISTEN_BACKLOG)
}

fn print_curl_command(address: SocketAddr) -> Result<()> {
    // Outside the repository examples/ does not exist, so the sample is written to the certificate directory.
    let is_in_repository =
        std::fs::read_to_string(SAMPLE_REVIEW.0).is_ok_and(|text| text.contains("AdmissionReview"));
    let sample_path = if is_in_repository {
        SAMPLE_REVIEW.0.into()
    } else {
        Path::new(LOCAL_CERTS_DIRECTORY).join("review.json")
    };
    tls::local::create_file_if_missing(&sample_path, SAMPLE_REVIEW.1)?;
    let (ca_path, sample_path) =
        (Path::new(LOCAL_CERTS_DIRECTORY).join(tls::local::CA_FILE), sample_path.display());
    println!("Send a sample review from this directory:\n");
    println!(
        "curl --cacert {} -H 'Content-Type: application/json' --data-binary @{sample_path} https://{address}/validate\n",
        ca_path.display()
    );
    Ok(())
}
