//! Tests of the webhook server, over TLS.

pub mod burst;
pub mod limits;
pub mod overload;
pub mod soak;
pub mod startup;
pub mod wire;
