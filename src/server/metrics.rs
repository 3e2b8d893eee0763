//! Prometheus metrics. Every label value is a constant, so a request cannot create a new series.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::client::lookups::LookupService;
use crate::engine::ValidationResult;
use crate::tls::CertificateResolver;

type SingleLabel = [(&'static str, &'static str); 1];

/// A struct hashes only the label values, which takes half the time of hashing name-value pairs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ReviewLabels {
    endpoint: &'static str,
    kind: &'static str,
    operation: &'static str,
    verdict: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct FindingLabels {
    rule: &'static str,
    severity: &'static str,
}

pub struct Metrics {
    registry: Registry,
    reviews: Family<ReviewLabels, Counter>,
    findings: Family<FindingLabels, Counter>,
    exceptions: Family<SingleLabel, Counter>,
    rejections: Family<[(&'static str, u16); 1], Counter>,
    latency: Histogram,
}

impl Metrics {
    pub fn new(certificate_resolver: &CertificateResolver, lookups: &LookupService) -> Self {
        let (reviews, findings, exceptions) = (Family::default(), Family::default(), Family::default());
        // Create each series at zero: `rate()` needs a sample from before the first increment, and dashboards need the
        // series to exist.
        let rejections = Family::<_, Counter>::default();
        for code in [400, 408, 413, 415, 500] {
            _ = rejections.get_or_create(&[("code", code)]);
        }
        let latency = Histogram::new(exponential_buckets(0.000_025, 4.0, 10));
        let build_info = Family::<SingleLabel, Gauge>::default();
        build_info.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);

        let mut registry = Registry::with_prefix("clustergate");
        registry.register("reviews", "Admission reviews completed", reviews.clone());
        registry.register("findings", "Findings reported", findings.clone());
        registry.register("exceptions", "Requests allowed because of an exception", exceptions.clone());
        registry.register("lookup_failures", "API server lookups that failed", lookups.failure_count.clone());
        registry.register(
            "failed_requests",
            "Requests rejected with an HTTP error status",
            rejections.clone(),
        );
        registry.register(
            "review_duration_seconds",
            "Time from receiving a request's headers to its response",
            latency.clone(),
        );
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "Expiry time of the serving certificate",
            certificate_resolver.expiry.clone(),
        );
        registry.register(
            "certificate_reload_failures",
            "Failures to load or renew the certificate",
            certificate_resolver.failure_count.clone(),
        );
        registry.register("build_info", "Version of clustergate", build_info);
        Self { registry, reviews, findings, exceptions, rejections, latency }
    }

    pub fn count_review(
        &self,
        endpoint: &'static str,
        kind: Option<&'static str>,
        operation: &'static str,
        result: &ValidationResult,
        is_patched: bool,
    ) {
        let verdict = match () {
            () if result.is_denied() => "denied",
            () if is_patched => "patched",
            () if result.counts_by_rule.is_empty() => "allowed",
            () => "warned",
        };
        let kind = kind.unwrap_or("unknown");
        self.reviews.get_or_create(&ReviewLabels { endpoint, kind, operation, verdict }).inc();
        for &(rule, severity, count) in &result.counts_by_rule {
            self.findings
                .get_or_create(&FindingLabels { rule: rule.id, severity: severity.as_str() })
                .inc_by(count);
        }
        for rule in result.excepted_rules.iter().filter(|_| !result.is_denied()) {
            self.exceptions.get_or_create(&[("rule", rule.id)]).inc();
        }
    }

    pub fn count_rejection(&self, status: StatusCode) {
        self.rejections.get_or_create(&[("code", status.as_u16())]).inc();
    }

    pub fn observe_latency(&self, elapsed: Duration) {
        self.latency.observe(elapsed.as_secs_f64());
    }

    pub fn encode_text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = encode(&mut text, &self.registry);
        text
    }
}
