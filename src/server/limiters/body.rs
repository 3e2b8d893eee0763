//! Limits the size, the transfer time and the total memory of request and response bodies.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use super::connections::{
    CONNECTION_BUFFER_BYTES, ConnectionLimiter, ConnectionState, PendingIo, RETRY_INTERVAL,
};
use super::memory;
use crate::engine::lock_ignoring_poison;
use crate::server::admission::is_delete_review;
use crate::server::rejection::Rejection;

/// The review of an update contains two objects, and the API server accepts objects of up to 3 MiB.
const MAX_BODY_BYTES: usize = 8 << 20;
/// A body up to this size counts as connection overhead and needs no reservation, so an ordinary review never waits.
const UNMETERED_BYTES: usize = 32 << 10;
/// The maximum total size of all bodies larger than `UNMETERED_BYTES`.
const MAX_BUFFERED_BYTES: usize = 20 << 20;
/// Memory beyond [`MAX_BUFFERED_BYTES`] that only the reviews of deletes may use. It fits the largest object that etcd stores.
const DELETE_RESERVE_BYTES: usize = 4 << 20;
/// The maximum memory that a reservation leaves free for smaller bodies.
const MAX_HEADROOM_BYTES: usize = 4 << 20;
/// The stall timer restarts only after this many bytes, so that a very slow client cannot keep its reservation.
const MIN_PROGRESS_BYTES: usize = 64 << 10;
/// The time limit for receiving a body, excluding the time spent waiting for memory.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// Limits the total memory of bodies. Memory is reserved as data arrives, so a large `Content-Length` alone reserves
/// little.
pub struct BodyMemoryLimiter {
    reserved_bytes: AtomicUsize,
    release_notify: Notify,
    /// When a body larger than `UNMETERED_BYTES` was last read completely.
    last_completion: Mutex<Instant>,
    connection_limiter: Arc<ConnectionLimiter>,
}

/// A body with its memory reservation, which is released on drop.
pub struct BufferedBody {
    bytes: Vec<u8>,
    reserved_bytes: usize,
    limiter: Arc<BodyMemoryLimiter>,
}

impl BodyMemoryLimiter {
    pub fn new(connection_limiter: Arc<ConnectionLimiter>) -> Arc<Self> {
        Arc::new(Self {
            reserved_bytes: AtomicUsize::new(0),
            release_notify: Notify::new(),
            last_completion: Instant::now().into(),
            connection_limiter,
        })
    }

    fn evict_stalled_transfers(&self) {
        let last_completion = *lock_ignoring_poison(&self.last_completion);
        self.connection_limiter.evict_stalled_transfers(last_completion.into_std());
    }

    pub async fn read_body(
        self: &Arc<Self>,
        mut body: Body,
        connection: &ConnectionState,
    ) -> Result<BufferedBody, Rejection> {
        let size =
            body.size_hint().upper().map_or(MAX_BODY_BYTES, |size| size.try_into().unwrap_or(usize::MAX));
        if size > MAX_BODY_BYTES {
            return Err(reject_oversized_body());
        }
        let mut buffer = BufferedBody { bytes: Vec::new(), reserved_bytes: 0, limiter: self.clone() };
        let mut deadline = Instant::now() + BODY_TIMEOUT;
        connection.set_pending(PendingIo::BodyTransfer);
        while !body.is_end_stream() {
            let previous_length = buffer.bytes.len();
            // Memory is reserved before the next chunk is read, so that no chunk is buffered while waiting for memory.
            if buffer.bytes.capacity() < size.min(previous_length + CONNECTION_BUFFER_BYTES) {
                let capacity = (4 * buffer.bytes.capacity()).max(UNMETERED_BYTES).min(size);
                if capacity > UNMETERED_BYTES {
                    let wait_start = Instant::now();
                    connection.clear_pending();
                    buffer.reserve_memory(capacity, size).await;
                    connection.set_pending(PendingIo::BodyTransfer);
                    deadline += wait_start.elapsed();
                }
                buffer.bytes.reserve_exact(capacity - previous_length);
            }
            let Some(frame) =
                timeout_at(deadline, body.frame()).await.map_err(|_| reject_timed_out_body())?
            else {
                break;
            };
            let chunk = frame.map_err(reject_unreadable_body)?.into_data().unwrap_or_default();
            if previous_length + chunk.len() > MAX_BODY_BYTES {
                return Err(reject_oversized_body());
            }
            buffer.bytes.extend_from_slice(&chunk);
            if buffer.bytes.len() / MIN_PROGRESS_BYTES > previous_length / MIN_PROGRESS_BYTES {
                connection.set_pending(PendingIo::BodyTransfer);
            }
        }
        connection.clear_pending();
        if buffer.bytes.len() > UNMETERED_BYTES {
            *lock_ignoring_poison(&self.last_completion) = Instant::now();
        }
        Ok(buffer)
    }

    /// Reserves memory for the response body `bytes` until it has been sent. Never waits, because `bytes` is already
    /// allocated.
    pub fn track_response_body(self: &Arc<Self>, bytes: Vec<u8>, connection: &Arc<ConnectionState>) -> Bytes {
        if bytes.len() <= UNMETERED_BYTES {
            connection.set_pending(PendingIo::NextRequest);
            return bytes.into();
        }
        if self.reserved_bytes.fetch_add(bytes.capacity(), Relaxed) > MAX_BUFFERED_BYTES {
            self.evict_stalled_transfers();
        }
        connection.set_pending(PendingIo::BodyTransfer);
        let buffer = BufferedBody { reserved_bytes: bytes.capacity(), bytes, limiter: self.clone() };
        Bytes::from_owner(PendingResponseBody { body: buffer, connection: connection.clone() })
    }
}

impl BufferedBody {
    /// Increases the reservation to `capacity` bytes, for a body with a total of `size` bytes.
    ///
    /// Waits until the whole remainder of the body would fit, so that partly read bodies cannot deadlock. Also leaves
    /// headroom, so that a smaller body never waits for larger ones.
    async fn reserve_memory(&mut self, capacity: usize, size: usize) {
        let (limiter, additional_bytes) = (&self.limiter, capacity - self.reserved_bytes);
        let required_bytes = size - self.reserved_bytes + size.min(MAX_HEADROOM_BYTES);
        let limit = if is_delete_review(&self.bytes) {
            MAX_BUFFERED_BYTES + DELETE_RESERVE_BYTES
        } else {
            MAX_BUFFERED_BYTES
        };
        loop {
            let release_notification = limiter.release_notify.notified();
            if limiter
                .reserved_bytes
                .try_update(Relaxed, Relaxed, |total| {
                    (total + required_bytes <= limit).then_some(total + additional_bytes)
                })
                .is_ok()
            {
                break;
            }
            limiter.evict_stalled_transfers();
            _ = timeout(5 * RETRY_INTERVAL, release_notification).await;
        }
        self.reserved_bytes = capacity;
        memory::trim_heap();
    }
}

impl AsRef<[u8]> for BufferedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for BufferedBody {
    fn drop(&mut self) {
        if self.reserved_bytes > 0 {
            self.bytes = Vec::new();
            self.limiter.reserved_bytes.fetch_sub(self.reserved_bytes, Relaxed);
            self.limiter.release_notify.notify_waiters();
        }
    }
}

/// A large response body, which hyper drops after writing it.
struct PendingResponseBody {
    body: BufferedBody,
    connection: Arc<ConnectionState>,
}

impl AsRef<[u8]> for PendingResponseBody {
    fn as_ref(&self) -> &[u8] {
        &self.body.bytes
    }
}

impl Drop for PendingResponseBody {
    fn drop(&mut self) {
        self.connection.set_pending(PendingIo::NextRequest);
    }
}

fn reject_unreadable_body(error: axum::Error) -> Rejection {
    Rejection::bad_request(format!("cannot read the request body: {error}"))
}

fn reject_oversized_body() -> Rejection {
    Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, "the request body exceeds the limit of 8 MiB")
}

fn reject_timed_out_body() -> Rejection {
    Rejection::new(StatusCode::REQUEST_TIMEOUT, "the request body was not received within 10 s")
}

#[cfg(test)]
mod tests {
    use std::pin::{Pin, pin};
    use std::task::{Context, Poll};

    use futures::FutureExt;
    use hyper::body::{Frame, SizeHint};

    use super::*;
    use crate::server::limiters::connections::{ConnectionLimits, REQUEST_STALL_TIMEOUTS};

    /// The maximum size of an object in etcd.
    const REVIEW_BYTES: usize = 1536 << 10;

    /// A body of known length that arrives in chunks, as it does from a connection.
    struct ChunkedBody(Bytes);

    impl HttpBody for ChunkedBody {
        type Data = Bytes;
        type Error = std::io::Error;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context,
        ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
            let length = self.0.len().min(CONNECTION_BUFFER_BYTES);
            Poll::Ready((length > 0).then(|| Ok(Frame::data(self.0.split_to(length)))))
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(self.0.len() as u64)
        }
    }

    fn build_body(operation: &str) -> Body {
        let mut bytes = format!(r#"{{"request": {{"operation": "{operation}"}}}}"#).into_bytes();
        bytes.resize(REVIEW_BYTES, b' ');
        Body::new(ChunkedBody(bytes.into()))
    }

    #[tokio::test]
    async fn reserves_bounded_memory_for_deletes_only() {
        let limiter = BodyMemoryLimiter::new(ConnectionLimiter::new(ConnectionLimits {
            max_open: 2,
            max_active: 2,
            max_kept_alive: 1,
            open_stall_timeouts: REQUEST_STALL_TIMEOUTS,
        }));
        let connection = Arc::new(ConnectionState::default());
        let read_review = |operation| limiter.read_body(build_body(operation), &connection);
        let unsent_response = limiter.track_response_body(vec![0; MAX_BUFFERED_BYTES], &connection);

        let mut update = pin!(read_review("UPDATE"));
        assert!(update.as_mut().now_or_never().is_none());
        let delete = read_review("DELETE").now_or_never().unwrap().unwrap();
        assert_eq!(delete.as_ref().len(), REVIEW_BYTES);
        assert!(read_review("DELETE").now_or_never().is_none());

        drop(unsent_response);
        assert_eq!(update.await.unwrap().as_ref().len(), REVIEW_BYTES);
    }
}
