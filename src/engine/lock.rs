//! Mutex locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`, even if a panic has poisoned it. No critical section in this crate can leave its data inconsistent.
pub fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
