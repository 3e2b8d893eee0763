//! The names and validity periods of the self-managed certificates.

use std::time::Duration;

use jiff::SignedDuration;

/// The typical time until an API server uses an updated `caBundle`.
pub(super) const TYPICAL_PROPAGATION_DELAY: Duration = Duration::from_secs(1);
/// The assumed worst-case time until an API server uses an updated `caBundle`.
const MAX_PROPAGATION_DELAY: Duration = Duration::from_secs(30);

pub struct CertificateSettings {
    pub secret_name: String,
    /// The namespace of the Secret and the Service.
    pub namespace: String,
    pub service_name: String,
    /// The name of both webhook configurations.
    pub configuration_name: String,
    pub validity: SignedDuration,
    pub ca_validity: SignedDuration,
}

impl CertificateSettings {
    pub(super) fn build_dns_names(&self) -> Vec<String> {
        vec![format!("{}.{}.svc", self.service_name, self.namespace)]
    }

    /// Returns the delay between publishing a new CA and serving a certificate from it. The delay is at most
    /// `validity / 8`, so that it ends well within the renewal window of `validity / 3`.
    pub(super) fn get_propagation_delay(&self) -> Duration {
        MAX_PROPAGATION_DELAY.min(self.validity.unsigned_abs() / 8)
    }
}
