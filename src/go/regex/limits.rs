//! The size limits of a pattern, and the error type of its compilation.

pub const MAX_PATTERN_BYTES: usize = 16 << 10;

pub const MAX_COMPILED_BYTES: usize = 1 << 20;

pub const TOO_LARGE_ERROR: Error = "the compiled pattern exceeds clustergate's limit of 1 MiB";

/// The reason that a pattern does not compile.
pub type Error = &'static str;
