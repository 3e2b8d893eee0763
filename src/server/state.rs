//! The state that all handlers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::limiters::body::BodyMemoryLimiter;
use super::metrics::Metrics;
use super::scheduler::Scheduler;
use crate::client::lookups::LookupService;
use crate::pipeline::Validator;
use crate::tls::CertificateResolver;

pub struct AppState {
    pub validator: Arc<Validator>,
    pub lookups: LookupService,
    pub certificate_resolver: Arc<CertificateResolver>,
    pub metrics: Metrics,
    pub body_limiter: Arc<BodyMemoryLimiter>,
    pub scheduler: Scheduler,
    /// Set when shutdown begins.
    pub draining: AtomicBool,
}

impl AppState {
    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }
}
