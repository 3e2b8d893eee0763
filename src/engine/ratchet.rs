//! Ratcheting: an update is not denied for a finding that the old object already has.
//!
//! A finding is identified by its rule, its field path without list indexes, and its offending value.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;

use super::{FieldPathRef, Rule, get_hasher};

/// Bounds the memory of a [`Ratchet`]. An object that fits in etcd has fewer distinct findings.
const MAX_OLD_FINDINGS: usize = 200_000;

/// The number of findings of the old object, by key.
#[derive(Default)]
pub struct Ratchet(HashMap<u64, usize>);

impl Ratchet {
    pub fn compute_key(rule: &Rule, path: &FieldPathRef, value_hash: u64) -> u64 {
        let mut hasher = get_hasher().build_hasher();
        (rule.id, value_hash).hash(&mut hasher);
        path.hash_without_indexes(&mut hasher);
        hasher.finish()
    }

    /// Records a finding of the old object. Findings beyond `MAX_OLD_FINDINGS` are ignored, and later count as new.
    pub fn record_old(&mut self, key: u64) {
        if self.0.len() < MAX_OLD_FINDINGS {
            *self.0.entry(key).or_default() += 1;
        }
    }

    /// Returns true if no old finding with `key` remains. Otherwise it consumes one, so each matches one new finding.
    pub fn check_new(&mut self, key: u64) -> bool {
        self.0.get_mut(&key).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    }
}

impl FromIterator<u64> for Ratchet {
    fn from_iter<Keys: IntoIterator<Item = u64>>(keys: Keys) -> Self {
        let mut ratchet = Self::default();
        keys.into_iter().for_each(|key| ratchet.record_old(key));
        ratchet
    }
}
