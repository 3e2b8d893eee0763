//! The HTTPS webhook server, and the HTTP server for probes and metrics.

pub mod admission;
mod decision;
mod dispatch;
mod handlers;
mod health;
mod limiters;
mod listener;
mod metrics;
mod rejection;
mod review;
mod router;
mod scheduler;
mod state;
mod workload;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::TryFutureExt;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::client::lookups::LookupService;
use crate::pipeline::Validator;
use crate::tls::CertificateResolver;
use limiters::body::BodyMemoryLimiter;
use limiters::connections::{
    CONNECTION_BUFFER_BYTES, ConnectionLimiter, ConnectionLimits, REQUEST_STALL_TIMEOUTS, StallTimeouts,
};
use metrics::Metrics;
use scheduler::Scheduler;
use state::AppState;

/// The time that in-flight reviews get to complete after the listener closes.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
/// `max_open` and `max_active` bound the memory of connections. An API server keeps 25 idle connections for each of the
/// two paths.
const WEBHOOK_LIMITS: ConnectionLimits = ConnectionLimits {
    max_open: 2048,
    max_active: 384,
    max_kept_alive: 256,
    open_stall_timeouts: StallTimeouts {
        blocked: Duration::from_secs(2),
        advancing: Duration::from_secs(10),
    },
};
/// A probe has a short timeout and is repeated, so stalled connections are evicted sooner.
const HEALTH_LIMITS: ConnectionLimits = ConnectionLimits {
    max_open: 128,
    max_active: 64,
    max_kept_alive: 32,
    open_stall_timeouts: REQUEST_STALL_TIMEOUTS,
};
/// The number of file descriptors reserved for probes, lookups and certificate files.
const RESERVED_FILE_DESCRIPTORS: usize = 256;

pub struct Server {
    pub validator: Arc<Validator>,
    pub lookups: LookupService,
    pub certificate_resolver: Arc<CertificateResolver>,
    pub tls_config: rustls::ServerConfig,
    pub webhook_listener: TcpListener,
    pub health_listener: TcpListener,
    /// How long to keep serving after the stop signal, while the Service's endpoints are updated.
    pub shutdown_delay: Duration,
    /// The process's soft limit on open files.
    pub file_descriptor_limit: usize,
}

impl Server {
    /// Serves until `stop_signal` completes and `shutdown_delay` has elapsed, then waits for in-flight reviews.
    pub async fn run(self, stop_signal: impl Future<Output = ()>) {
        let max_open = (self.file_descriptor_limit.saturating_sub(RESERVED_FILE_DESCRIPTORS))
            .clamp(WEBHOOK_LIMITS.max_active, WEBHOOK_LIMITS.max_open);
        let connection_limiter = ConnectionLimiter::new(ConnectionLimits { max_open, ..WEBHOOK_LIMITS });
        let state = Arc::new(AppState {
            validator: self.validator,
            metrics: Metrics::new(&self.certificate_resolver, &self.lookups),
            lookups: self.lookups,
            certificate_resolver: self.certificate_resolver,
            body_limiter: BodyMemoryLimiter::new(connection_limiter.clone()),
            scheduler: Scheduler::default(),
            draining: AtomicBool::new(false),
        });
        let (tls_acceptor, shutdown) =
            (TlsAcceptor::from(Arc::new(self.tls_config)), CancellationToken::new());
        tokio::spawn(listener::serve_listener(
            self.health_listener,
            ConnectionLimiter::new(HEALTH_LIMITS),
            router::build_health_router(state.clone()),
            |socket| async { Ok(socket) },
            CancellationToken::new(),
        ));
        let webhook_task = tokio::spawn(listener::serve_listener(
            self.webhook_listener,
            connection_limiter,
            router::build_webhook_router(state.clone()),
            move |socket| {
                tls_acceptor
                    .accept_with(socket, |connection| {
                        connection.set_buffer_limit(Some(CONNECTION_BUFFER_BYTES))
                    })
                    .map_ok(Box::new)
            },
            shutdown.clone(),
        ));

        stop_signal.await;
        info!(delay = ?self.shutdown_delay, "stopping: /readyz now fails, and reviews are served until the delay ends");
        state.draining.store(true, Ordering::Relaxed);
        tokio::time::sleep(self.shutdown_delay).await;
        shutdown.cancel();
        match tokio::time::timeout(DRAIN_TIMEOUT, webhook_task).await {
            Ok(_) => info!("stopped"),
            Err(_) => warn!("stopped with stalled connections still open"),
        }
    }
}
