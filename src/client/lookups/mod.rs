//! Fetches the other objects that rules read during a review.
//!
//! Rules do no I/O. A read that has no result yet is recorded and returns `Lookup::Unknown`. The caller then fetches
//! the results and validates the object again. Only watched kinds are cached between reviews.

mod deferred_reader;
mod fetch;
mod limiter;
mod request;
mod service;
mod watch_cache;

pub use deferred_reader::DeferredReader;
pub use request::{LookupRequest, LookupResults};
pub use service::LookupService;
