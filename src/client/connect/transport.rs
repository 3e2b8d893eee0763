//! Builds the HTTP client, because kube's `ClientBuilder` accepts no custom TLS configuration.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{Request, Uri, rt};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tower::{BoxError, Service, ServiceBuilder};

use super::token::BearerToken;
use crate::engine::lock_ignoring_poison;

/// Builds a client without kube's retry layer, which would retry status 429 for minutes and so hide the status
/// behind the caller's timeout. Callers implement their own retries.
pub fn build_client(config: &Config, tls: &ClientConfig, token: Option<BearerToken>) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = &config.proxy_url else { return build_with_connector(tcp, config, tls, token) };
    match proxy.scheme_str() {
        Some("socks5" | "socks5h") => {
            build_with_connector(SocksV5::new(proxy.clone(), tcp), config, tls, token)
        }
        Some("http" | "https") => {
            build_with_connector(build_tunnel(proxy, wrap_in_tls(tcp, config, tls)?), config, tls, token)
        }
        // The URL is omitted, since it can contain a password.
        scheme => Err(kube::Error::Service(
            format!(
                "the proxy URL has the scheme {:?}; expected http, https or socks5",
                scheme.unwrap_or_default()
            )
            .into(),
        )),
    }
}

fn build_tunnel<C>(proxy: &Uri, connector: C) -> Tunnel<C> {
    let tunnel = Tunnel::new(proxy.clone(), connector);
    let header = proxy.authority().and_then(|authority| {
        let credentials: Vec<_> = percent_decode_str(authority.as_str().rsplit_once('@')?.0).collect();
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(credentials))).ok()
    });
    match header {
        Some(header) => tunnel.with_auth(header),
        None => tunnel,
    }
}

/// Wraps `connector` in a connector that uses TLS for `https` URLs and plain TCP for `http` URLs.
fn wrap_in_tls<C>(connector: C, config: &Config, tls: &ClientConfig) -> kube::Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    if let Some(name) = config.tls_server_name.as_ref().filter(|name| !name.is_empty()) {
        let name = ServerName::try_from(name.clone()).map_err(|_| {
            kube::Error::Service(
                format!("tls-server-name {name:?} is not a DNS name or an IP address").into(),
            )
        })?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

fn build_with_connector<C>(
    connector: C,
    config: &Config,
    tls: &ClientConfig,
    token: Option<BearerToken>,
) -> kube::Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + rt::Read + rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let mut connector = TimeoutConnector::new(wrap_in_tls(connector, config, tls)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let token = token.map(|token| Arc::new(Mutex::new(token)));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(move |mut request: Request<Body>| {
            if let Some(token) = &token {
                request.headers_mut().insert(AUTHORIZATION, lock_ignoring_poison(token).get_header());
            }
            request
        })
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}
