//! A concurrent memoization table.

use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use crate::engine::lock_ignoring_poison;

pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// Calls `compute` once for each key, and blocks only the callers with the same key. `compute` must not use this
    /// table or rayon, whose work stealing could re-enter it.
    pub fn get_or_compute(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let cell = Arc::clone(lock_ignoring_poison(&self.0).entry(key).or_default());
        cell.get_or_init(compute).clone()
    }

    /// Returns the computed entries in an arbitrary order.
    pub fn list_entries(&self) -> Vec<(K, V)>
    where
        K: Clone,
    {
        let cells = lock_ignoring_poison(&self.0);
        cells.iter().filter_map(|(key, cell)| Some((key.clone(), cell.get()?.clone()))).collect()
    }
}
