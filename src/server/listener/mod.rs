//! Accepts connections and serves a router on them with HTTP/1.1.

mod socket;

use std::cell::RefCell;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::{FutureExt, TryFutureExt};
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;
use tracing::{debug, warn};

use super::limiters::connections::{
    CONNECTION_BUFFER_BYTES, ConnectionLimiter, ConnectionPermit, ConnectionState, PendingIo, RETRY_INTERVAL,
};
use socket::{Socket, Transport, wrap_stream};

const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(10);
/// Measured from the first byte. Equal to the maximum `timeoutSeconds` of a webhook.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// The time limit for the next request's headers, including idle time. The API server keeps an idle connection for 90
/// s, even an unused one, and does not retry a POST, so the server must not close the connection first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const LINGER_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves `router` until `shutdown` is cancelled, then waits for in-flight requests. Each request has its
/// `Arc<ConnectionState>` as an extension.
pub async fn serve_listener<Handshake, Stream>(
    listener: TcpListener,
    limiter: Arc<ConnectionLimiter>,
    router: Router,
    handshake: impl FnOnce(Socket) -> Handshake + Clone + Send + 'static,
    shutdown: CancellationToken,
) where
    Handshake: Future<Output = io::Result<Stream>> + Send + 'static,
    Stream: Transport,
{
    let (tasks, mut is_failing) = (TaskTracker::new(), false);
    while let Some(accept_result) = shutdown.run_until_cancelled(listener.accept()).await {
        let (socket, peer) = match accept_result {
            Ok(socket_and_peer) => socket_and_peer,
            // The usual cause is that no file descriptor is free. The client stays in the listen backlog.
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    warn!(%error, "cannot accept connections; retrying");
                }
                limiter.evict_for_new_connection();
                sleep(RETRY_INTERVAL).await;
                continue;
            }
        };
        is_failing = false;
        let mut permit = limiter.acquire_permit().await;
        let (router, handshake, shutdown) = (router.clone(), handshake.clone(), shutdown.child_token());
        tasks.spawn(async move {
            let connection = permit.connection.clone();
            let serve = async {
                match run_handshake(wrap_stream(socket), handshake, &connection).await {
                    Ok(stream) => serve_established(stream, router, &mut permit, shutdown).await,
                    // rustls returns `InvalidData` if the client does not trust the certificate, which an operator must
                    // see.
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                        warn!(%peer, %error, "TLS handshake failed")
                    }
                    Err(error) => debug!(%peer, %error, "TLS handshake abandoned"),
                }
            };
            tokio::select! {
                biased;
                () = serve => return,
                () = connection.wait_for_eviction() => warn!(%peer, "evicted a stalled connection"),
            }
            permit.release_after_eviction();
        });
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

/// Allocates no TLS state until the client sends its first byte.
async fn run_handshake<Stream, Handshake: Future<Output = io::Result<Stream>>>(
    mut socket: Socket,
    handshake: impl FnOnce(Socket) -> Handshake,
    connection: &ConnectionState,
) -> io::Result<Stream> {
    timeout(FIRST_BYTE_TIMEOUT, socket.get_reader().wait_for_input()).await??;
    connection.set_pending(PendingIo::Handshake);
    timeout(HANDSHAKE_TIMEOUT, Box::pin(handshake(socket))).await?
}

/// Holds an active slot from the first byte of the first request until the last response is written.
async fn serve_established(
    mut stream: impl Transport,
    router: Router,
    permit: &mut ConnectionPermit,
    shutdown: CancellationToken,
) {
    permit.connection.set_pending(PendingIo::FirstRequest);
    if !stream.has_buffered_input() {
        tokio::select! {
            biased;
            input = stream.get_reader().wait_for_input() => if input.is_err() { return },
            () = shutdown.run_until_cancelled(sleep(IDLE_TIMEOUT)).map(drop) => return,
        }
    }
    permit.acquire_active_slot().await;
    stream.get_reader().allocate_buffer();
    if let Err(error) = Box::pin(serve_connection(&mut stream, router, permit, shutdown)).await {
        return debug!(%error, "connection ended");
    }
    let mut unread_input = stream.into_read_half().take(16 << 20);
    permit.release_active_slot();
    // Closing a socket with unread input resets the connection, so a client that is still sending would not receive its
    // 413 response.
    _ = timeout(LINGER_TIMEOUT, tokio::io::copy(&mut unread_input, &mut tokio::io::sink())).await;
}

async fn serve_connection(
    stream: &mut impl Transport,
    router: Router,
    ConnectionPermit { connection, limiter, .. }: &ConnectionPermit,
    shutdown: CancellationToken,
) -> hyper::Result<()> {
    // hyper calls a service by shared reference. The `RefCell` avoids a clone of the router for each request.
    let router = RefCell::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        // This applies unless the handler reads the request body, in which case it updates the state itself.
        connection.set_pending(PendingIo::NextRequest);
        request.extensions_mut().insert(connection.clone());
        router.borrow_mut().call(request).map_ok(move |mut response| {
            // Unlike closing an idle connection, this cannot race with the client's next request.
            if !limiter.try_keep_alive(connection) {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(CONNECTION_BUFFER_BYTES)
        .auto_date_header(false);
    let mut http_connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // The connection is polled first, so that a request that waited for its slot during a shutdown is still read.
    tokio::select! {
        biased;
        result = http_connection.as_mut() => result,
        () = shutdown.cancelled() => {
            http_connection.as_mut().graceful_shutdown();
            http_connection.await
        }
    }
}
