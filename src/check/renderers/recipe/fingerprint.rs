//! Hashes the inputs of a rendering, so that two revisions can be compared.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

/// The key is random, so that a branch cannot be written to collide with its base.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub fn compute_fingerprint(inputs: impl Hash) -> u64 {
    HASHER.hash_one(inputs)
}
