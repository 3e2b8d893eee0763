//! Key pair parsing, and a lock-free resolver for the current serving certificate.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tracing::{info, warn};

use super::Certificate;

/// A certificate chain and its private key in PEM. The type does not implement `Debug`, so that the key cannot be
/// logged.
#[derive(Clone, PartialEq)]
pub struct PemKeyPair {
    pub certificate: String,
    pub key: String,
}

/// An error in a key pair. `file` is `tls.crt` or `tls.key`.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct KeyPairError {
    pub file: &'static str,
    pub cause: String,
}

/// A parsed certificate chain with its matching private key.
#[derive(Clone)]
pub struct ParsedKeyPair {
    pub leaf: Certificate,
    key: Arc<CertifiedKey>,
}

impl PemKeyPair {
    pub const CERTIFICATE_FILE: &str = "tls.crt";
    pub const KEY_FILE: &str = "tls.key";

    /// Calls [`Self::parse`], and returns an error if the certificate is not valid at `now`.
    pub fn parse_and_validate(&self, now: Timestamp) -> Result<ParsedKeyPair, KeyPairError> {
        self.parse()?.validate(now)
    }

    /// Parses the certificate chain and the PKCS#1, SEC1 or PKCS#8 key. Returns an error if the key does not match
    /// the certificate.
    pub fn parse(&self) -> Result<ParsedKeyPair, KeyPairError> {
        let certificate_error =
            |cause: &str| KeyPairError { file: Self::CERTIFICATE_FILE, cause: cause.into() };
        let key_error = |cause: &str| KeyPairError { file: Self::KEY_FILE, cause: cause.into() };
        let chain = Certificate::parse_pem_bundle(&self.certificate).map_err(certificate_error)?;
        let leaf = chain[0].clone();
        // Omits the PEM error, which can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(self.key.trim_start_matches('\u{feff}').as_bytes())
            .map_err(|_| key_error("contains no complete, unencrypted PEM private key"))?;
        let chain = chain.into_iter().map(|certificate| certificate.der).collect();
        match CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider()) {
            Ok(key) => Ok(ParsedKeyPair { leaf, key: Arc::new(key) }),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(key_error("the key does not match the certificate in tls.crt"))
            }
            Err(error @ rustls::Error::InvalidCertificate(_)) => Err(certificate_error(&error.to_string())),
            Err(_) => {
                Err(key_error("the key is not RSA of 2048 bits or more, ECDSA on a NIST curve, or Ed25519"))
            }
        }
    }
}

impl ParsedKeyPair {
    /// Returns an error if the certificate is not valid at `now`.
    pub fn validate(self, now: Timestamp) -> Result<Self, KeyPairError> {
        let cause = self.leaf.check_validity(now);
        cause.map_or(Ok(self), |cause| Err(KeyPairError { file: PemKeyPair::CERTIFICATE_FILE, cause }))
    }
}

#[derive(Debug)]
pub struct CertificateResolver {
    key: ArcSwapOption<CertifiedKey>,
    not_ready_reason: ArcSwapOption<String>,
    /// The `not_after` time of the serving certificate, in seconds since the Unix epoch.
    pub expiry: Gauge,
    pub failure_count: Counter,
}

impl Default for CertificateResolver {
    fn default() -> Self {
        let not_ready_reason =
            ArcSwapOption::from_pointee("the API server does not trust the certificate yet".to_owned());
        Self {
            key: ArcSwapOption::empty(),
            not_ready_reason,
            expiry: Gauge::default(),
            failure_count: Counter::default(),
        }
    }
}

impl CertificateResolver {
    /// Uses `key_pair` for new connections. Open connections are not affected.
    pub fn set_key_pair(&self, key_pair: &ParsedKeyPair) {
        self.key.store(Some(key_pair.key.clone()));
        self.expiry.set(key_pair.leaf.not_after.as_second());
        info!(expires = %key_pair.leaf.not_after, "certificate loaded");
    }

    /// Logs `error` and increments `failure_count`. The serving certificate does not change.
    pub fn record_failure(&self, error: &dyn std::error::Error) {
        self.failure_count.inc();
        warn!(error = error.to_string(), "certificate not updated");
    }

    /// Sets the reason that the API server cannot verify the certificate. `None` allows the readiness probe to
    /// succeed.
    pub fn set_not_ready_reason(&self, reason: Option<String>) {
        let previous_reason = self.not_ready_reason.swap(reason.clone().map(Arc::new));
        if let Some(reason) = reason.filter(|reason| previous_reason.as_deref() != Some(reason)) {
            warn!(reason, "not ready");
        }
    }

    pub fn get_not_ready_reason(&self) -> Option<Arc<String>> {
        self.not_ready_reason.load_full()
    }
}

impl ResolvesServerCert for CertificateResolver {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.key.load_full()
    }
}

impl PartialEq for ParsedKeyPair {
    fn eq(&self, other: &Self) -> bool {
        self.key.cert == other.key.cert
    }
}
