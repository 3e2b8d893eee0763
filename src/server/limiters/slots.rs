//! A fixed number of slots with a wait queue.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::oneshot;

use crate::engine::lock_ignoring_poison;

/// A semaphore that records when a slot was last released without an eviction.
pub struct SlotPool(Mutex<PoolState>);

struct PoolState {
    free_count: usize,
    waiters: VecDeque<oneshot::Sender<Slot>>,
    last_release: Instant,
}

/// A permit that is returned to its pool when dropped.
pub struct Slot {
    pool: Option<Arc<SlotPool>>,
    is_evicted: bool,
}

impl SlotPool {
    pub fn new(slot_count: usize) -> Arc<Self> {
        let state =
            PoolState { free_count: slot_count, waiters: VecDeque::new(), last_release: Instant::now() };
        Arc::new(Self(state.into()))
    }

    /// Waits for a free slot.
    pub async fn acquire(self: &Arc<Self>) -> Slot {
        let receiver = {
            let mut state = lock_ignoring_poison(&self.0);
            if state.free_count > 0 {
                state.free_count -= 1;
                return Slot { pool: Some(self.clone()), is_evicted: false };
            }
            let (sender, receiver) = oneshot::channel();
            state.waiters.push_back(sender);
            receiver
        };
        match receiver.await {
            Ok(slot) => slot,
            Err(_) => unreachable!("the pool outlives this call and never drops a sender without sending"),
        }
    }

    pub fn get_last_release(&self) -> Instant {
        lock_ignoring_poison(&self.0).last_release
    }
}

impl Slot {
    /// Passes the slot to the newest waiter instead of the oldest. Older waiters arrived together with the evicted
    /// connection and are likely to stall too, so a new request would otherwise wait for each of them to be evicted.
    pub fn release_after_eviction(mut self) {
        self.is_evicted = true;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let Some(pool) = self.pool.take() else { return };
        let mut state = lock_ignoring_poison(&pool.0);
        if !self.is_evicted {
            state.last_release = Instant::now();
        }
        let pop_waiter = if self.is_evicted { VecDeque::pop_back } else { VecDeque::pop_front };
        while let Some(waiter) = pop_waiter(&mut state.waiters) {
            match waiter.send(Slot { pool: Some(pool.clone()), is_evicted: false }) {
                Ok(()) => return,
                // The waiter was cancelled. Without its pool, the returned slot is dropped with no effect.
                Err(mut slot) => slot.pool = None,
            }
        }
        state.free_count += 1;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn passes_slot_to_oldest_waiter_or_to_newest_after_eviction() {
        let pool = SlotPool::new(1);
        let slot = pool.acquire().now_or_never().unwrap();
        let mut waiters = [(); 4].map(|()| Box::pin(pool.acquire()));
        assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        let [cancelled, oldest, middle, newest] = waiters;
        drop((cancelled, slot));
        oldest.now_or_never().unwrap().release_after_eviction();
        drop(newest.now_or_never().unwrap());
        let slot = middle.now_or_never().unwrap();
        assert!(pool.acquire().now_or_never().is_none());
        drop(slot);
        assert!(pool.acquire().now_or_never().is_some());
    }
}
