//! Fuzzes `migrate -`. It must not panic, its output must be readable, and a second run must change nothing.
#![no_main]

use clustergate::internals::migrate::migrate_bytes;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(first) = migrate_bytes("input", bytes, None) else { return };
    if first.file_count == 0 {
        assert_eq!(first.output, bytes);
        return;
    }
    let second = migrate_bytes("output", &first.output, None).expect("the output of a migration is invalid");
    assert_eq!(String::from_utf8_lossy(&second.output), String::from_utf8_lossy(&first.output));
});
