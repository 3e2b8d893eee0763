//! Returns freed memory to the operating system when the resident set is large.
//!
//! The allocator normally retains freed memory for some seconds. That avoids page faults, which take a third of the
//! time of a large review, but under load it doubles the peak memory.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use mimalloc::sys::mi_option_purge_delay;

/// Above this resident size, freed memory is returned immediately. With the other limits, the peak stays under 128 MiB.
const TRIM_THRESHOLD_KIB: u64 = 32 << 10;
const TRIM_INTERVAL: Duration = Duration::from_millis(10);
/// mimalloc's default.
const DEFAULT_PURGE_DELAY_MS: std::ffi::c_long = 1000;

/// Purges freed memory if the resident size exceeds `TRIM_THRESHOLD_KIB`. Call this before a large allocation.
pub fn trim_heap() {
    static NEXT_TRIM_TIME: LazyLock<Mutex<Instant>> = LazyLock::new(|| Instant::now().into());
    match NEXT_TRIM_TIME.try_lock() {
        Ok(mut next_trim_time) if *next_trim_time <= Instant::now() => {
            *next_trim_time = Instant::now() + TRIM_INTERVAL
        }
        _ => return,
    }
    let exceeds_threshold = read_resident_kib().is_some_and(|resident_kib| resident_kib > TRIM_THRESHOLD_KIB);
    mimalloc::option_set(mi_option_purge_delay, if exceeds_threshold { 0 } else { DEFAULT_PURGE_DELAY_MS });
    if exceeds_threshold {
        mimalloc::collect(true);
    }
}

/// Returns the anonymous resident memory, or `None` on systems other than Linux, where no pod memory limit applies.
fn read_resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()
}
