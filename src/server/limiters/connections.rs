//! Limits the connections of a port, and evicts stalled ones when others wait for a slot or for memory.
//!
//! The API server opens a connection for each concurrent review and never retries, so an eviction can fail a request.
//! There are therefore three limits. Many connections may be open, since one costs little until it sends a request.
//! Fewer are active, which means that they have buffers. Fewer still are kept alive, so those that are idle never
//! occupy all active slots and are never evicted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use super::slots::{Slot, SlotPool};
use crate::engine::lock_ignoring_poison;

/// The size of a connection's TLS and HTTP buffers, equal to one TLS record. It also limits a request's headers.
pub const CONNECTION_BUFFER_BYTES: usize = 16 << 10;
/// The interval at which a task that waits for a slot or for memory checks for stalled connections.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// One sweep evicts at most this many connections, so that a single waiter does not cause the eviction of all.
const MAX_EVICTIONS_PER_SWEEP: usize = 32;

/// How long a client may make no progress while others wait for a resource that it holds.
#[derive(Clone, Copy)]
pub struct StallTimeouts {
    /// Applies if no other client has released the resource for this long either.
    pub blocked: Duration,
    /// Applies while other clients release the resource. Waiters then advance without an eviction, and a delay is
    /// more likely a lack of CPU than a stall.
    pub advancing: Duration,
}

/// The timeouts for active slots and body memory. `blocked` allows for one TCP retransmission.
pub const REQUEST_STALL_TIMEOUTS: StallTimeouts =
    StallTimeouts { blocked: Duration::from_millis(500), advancing: Duration::from_secs(5) };

pub struct ConnectionLimits {
    pub max_open: usize,
    pub max_active: usize,
    /// Must be less than `max_active`.
    pub max_kept_alive: usize,
    /// Apply when `max_open` is reached, or no file descriptor is free.
    pub open_stall_timeouts: StallTimeouts,
}

/// The client I/O that the server is waiting for. Stalled connections are evicted in the order of the variants.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PendingIo {
    /// The client must send the rest of a request body, or read a large response.
    BodyTransfer,
    /// The rest of the first request's headers.
    Headers,
    Handshake,
    /// The first byte after the handshake. The API server pools connections that it has opened and not yet used.
    FirstRequest,
    /// The client must send the next request or, if the connection is not kept alive, read a small response.
    NextRequest,
}

/// The eviction and keep-alive state of one connection.
#[derive(Default)]
pub struct ConnectionState {
    pending: Mutex<Option<PendingIoState>>,
    eviction_notify: Notify,
    keep_alive_permit: OnceLock<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PendingIoState {
    kind: PendingIo,
    since: Instant,
    is_eviction_requested: bool,
}

impl ConnectionState {
    /// Records that the server is waiting for I/O of `kind`, and restarts the stall timer.
    pub fn set_pending(&self, kind: PendingIo) {
        *lock_ignoring_poison(&self.pending) =
            Some(PendingIoState { kind, since: Instant::now(), is_eviction_requested: false });
    }

    /// Records that the server is not waiting for the client, which prevents eviction.
    pub fn clear_pending(&self) {
        *lock_ignoring_poison(&self.pending) = None;
    }

    /// Completes when the connection must be closed. Must run on the connection's task.
    pub async fn wait_for_eviction(&self) {
        loop {
            self.eviction_notify.notified().await;
            // The server may have been too busy to read, so the connection is polled a few more times first.
            for _ in 0..3 {
                sleep(RETRY_INTERVAL).await;
            }
            if lock_ignoring_poison(&self.pending).is_some_and(|pending| pending.is_eviction_requested) {
                return;
            }
        }
    }

    /// Has no effect if the client has made progress since `observed`.
    fn request_eviction(&self, observed: PendingIoState) {
        if let Some(pending) =
            lock_ignoring_poison(&self.pending).as_mut().filter(|pending| **pending == observed)
        {
            pending.is_eviction_requested = true;
            self.eviction_notify.notify_one();
        }
    }

    /// Returns the pending I/O if it is older than `timeout` and the connection may be evicted.
    fn get_stalled_io(&self, timeout: Duration) -> Option<PendingIoState> {
        let pending = (*lock_ignoring_poison(&self.pending))?;
        let is_idle = pending.kind == PendingIo::NextRequest && self.keep_alive_permit.get().is_some();
        (!is_idle && !pending.is_eviction_requested && pending.since.elapsed() >= timeout).then_some(pending)
    }
}

/// The resource that an eviction frees.
#[derive(Clone, Copy)]
enum Resource {
    OpenSlot,
    ActiveSlot,
    BodyMemory,
}

impl Resource {
    fn is_held_during(self, kind: PendingIo) -> bool {
        match self {
            Self::OpenSlot => true,
            Self::ActiveSlot => !matches!(kind, PendingIo::Handshake | PendingIo::FirstRequest),
            Self::BodyMemory => kind == PendingIo::BodyTransfer,
        }
    }
}

/// The connections of one port.
pub struct ConnectionLimiter {
    open_slots: Arc<SlotPool>,
    active_slots: Arc<SlotPool>,
    keep_alive_permits: Arc<Semaphore>,
    open_stall_timeouts: StallTimeouts,
    /// Ensures that only one of the tasks waiting for an active slot checks for stalled connections.
    sweeper: tokio::sync::Mutex<()>,
    table: Mutex<ConnectionTable>,
}

struct ConnectionTable {
    connections_by_id: BTreeMap<u64, Arc<ConnectionState>>,
    /// Indexed by [`Resource`].
    last_sweeps: [Instant; 3],
}

/// A connection's slots and its entry in the limiter's table. Dropping the permit releases them.
pub struct ConnectionPermit {
    pub connection: Arc<ConnectionState>,
    pub limiter: Arc<ConnectionLimiter>,
    id: u64,
    open_slot: Option<Slot>,
    active_slot: Option<Slot>,
}

impl ConnectionLimiter {
    pub fn new(limits: ConnectionLimits) -> Arc<Self> {
        Arc::new(Self {
            open_slots: SlotPool::new(limits.max_open),
            active_slots: SlotPool::new(limits.max_active),
            keep_alive_permits: Semaphore::new(limits.max_kept_alive).into(),
            open_stall_timeouts: limits.open_stall_timeouts,
            sweeper: tokio::sync::Mutex::default(),
            table: ConnectionTable { connections_by_id: BTreeMap::new(), last_sweeps: [Instant::now(); 3] }
                .into(),
        })
    }

    /// Waits until fewer than `max_open` connections are open.
    pub async fn acquire_permit(self: &Arc<Self>) -> ConnectionPermit {
        let open_slot = tokio::select! {
            biased;
            slot = self.open_slots.acquire() => slot,
            never = repeat_sweep(|| self.evict_for_new_connection()) => never,
        };
        let connection = Arc::new(ConnectionState::default());
        connection.set_pending(PendingIo::Handshake);
        let table = &mut lock_ignoring_poison(&self.table).connections_by_id;
        let id = table.last_key_value().map_or(0, |(last_id, _)| last_id + 1);
        table.insert(id, connection.clone());
        ConnectionPermit {
            connection,
            id,
            limiter: self.clone(),
            open_slot: Some(open_slot),
            active_slot: None,
        }
    }

    /// Returns whether `connection` may stay open after a response. Once true, it stays true for that connection.
    pub fn try_keep_alive(&self, connection: &ConnectionState) -> bool {
        connection.keep_alive_permit.get().is_some()
            || (self.keep_alive_permits.clone().try_acquire_owned())
                .is_ok_and(|permit| connection.keep_alive_permit.set(permit).is_ok())
    }

    /// Evicts stalled connections to free open slots and file descriptors.
    pub fn evict_for_new_connection(&self) {
        self.evict_stalled(Resource::OpenSlot, self.open_stall_timeouts, self.open_slots.get_last_release());
    }

    /// Evicts connections that hold memory for a stalled body transfer. `last_completion` is when a large body was last
    /// read completely.
    pub fn evict_stalled_transfers(&self, last_completion: Instant) {
        self.evict_stalled(Resource::BodyMemory, REQUEST_STALL_TIMEOUTS, last_completion);
    }

    fn evict_stalled(&self, resource: Resource, timeouts: StallTimeouts, last_release: Instant) {
        let mut table = lock_ignoring_poison(&self.table);
        let last_sweep = &mut table.last_sweeps[resource as usize];
        if last_sweep.elapsed() < RETRY_INTERVAL {
            return;
        }
        *last_sweep = Instant::now();
        let is_blocked = last_release.elapsed() >= timeouts.blocked;
        let timeout = if is_blocked { timeouts.blocked } else { timeouts.advancing };
        let mut stalled: Vec<_> = (table.connections_by_id.values())
            .filter_map(|connection| Some((connection.get_stalled_io(timeout)?, connection)))
            .filter(|(pending, _)| resource.is_held_during(pending.kind))
            .collect();
        stalled.sort_unstable_by_key(|(pending, _)| *pending);
        for (pending, connection) in stalled.into_iter().take(MAX_EVICTIONS_PER_SWEEP) {
            connection.request_eviction(pending);
        }
    }
}

async fn repeat_sweep(sweep: impl Fn()) -> ! {
    loop {
        sweep();
        sleep(RETRY_INTERVAL).await;
    }
}

impl ConnectionPermit {
    /// Waits until fewer than `max_active` connections are active. The connection cannot be evicted meanwhile.
    pub async fn acquire_active_slot(&mut self) {
        self.connection.clear_pending();
        let (limiter, slots) = (&self.limiter, &self.limiter.active_slots);
        let sweep =
            || limiter.evict_stalled(Resource::ActiveSlot, REQUEST_STALL_TIMEOUTS, slots.get_last_release());
        self.active_slot = Some(tokio::select! {
            biased;
            slot = slots.acquire() => slot,
            never = async {
                let _guard = limiter.sweeper.lock().await;
                repeat_sweep(sweep).await
            } => never,
        });
        self.connection.set_pending(PendingIo::Headers);
    }

    pub fn release_active_slot(&mut self) {
        self.connection.clear_pending();
        self.active_slot = None;
    }

    pub fn release_after_eviction(mut self) {
        [self.active_slot.take(), self.open_slot.take()]
            .into_iter()
            .flatten()
            .for_each(Slot::release_after_eviction);
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        lock_ignoring_poison(&self.limiter.table).connections_by_id.remove(&self.id);
    }
}
