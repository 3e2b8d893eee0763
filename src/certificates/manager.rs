//! Reconciles the certificate Secret, `caBundle` and the serving certificate.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::api::{Api, ObjectMeta, Patch, PatchParams, PostParams};
use tracing::info;

use super::ca_bundle::WebhookConfigurations;
use super::clock;
use super::error::Error;
use super::secret::SecretData;
use super::settings::{CertificateSettings, TYPICAL_PROPAGATION_DELAY};
use crate::tls::{Certificate, CertificateResolver, ParsedKeyPair};

pub struct CertificateManager {
    client: Client,
    settings: CertificateSettings,
    resolver: Arc<CertificateResolver>,
    serving_pair: Option<ParsedKeyPair>,
    /// The most recent valid certificates from the Secret.
    last_valid: Option<CertificateSet>,
    /// The subject of the signing CA, and the time since which both configurations are known to contain that CA.
    published_ca: Option<(Vec<u8>, Instant)>,
}

#[derive(Clone)]
struct CertificateSet {
    ca_bundle: Vec<Certificate>,
    key_pair: ParsedKeyPair,
}

impl CertificateManager {
    pub fn new(client: Client, settings: CertificateSettings, resolver: Arc<CertificateResolver>) -> Self {
        Self { client, settings, resolver, serving_pair: None, last_valid: None, published_ca: None }
    }

    /// Runs one reconciliation, and returns the delay until the next one.
    pub async fn reconcile(&mut self) -> Result<Duration, Error> {
        let now = clock::get_api_server_time(&self.client).await?;
        // Fetches the configurations before the Secret, so that publishing a bundle from a stale Secret causes a
        // conflict.
        let configurations =
            WebhookConfigurations::fetch_by_name(&self.client, &self.settings.configuration_name).await?;
        let result = self.reconcile_certificates(&configurations, now).await;
        if let (Err(error), Some(serving)) = (&result, &self.serving_pair) {
            // Fetches the configurations again, because a failed reconciliation may have updated `caBundle`.
            let configurations =
                WebhookConfigurations::fetch_by_name(&self.client, &self.settings.configuration_name).await?;
            let is_untrusted =
                configurations.check_trust_per_webhook(&serving.leaf).all_equal_value() == Ok(false);
            let untrusted_reason = (is_untrusted && !error.is_conflict())
                .then(|| format!("caBundle does not contain the serving certificate's CA: {error}"));
            if let Some(reason) = serving.leaf.check_validity(now).or(untrusted_reason) {
                self.resolver.set_not_ready_reason(Some(reason));
            }
        }
        result
    }

    async fn reconcile_certificates(
        &mut self,
        configurations: &WebhookConfigurations,
        now: Timestamp,
    ) -> Result<Duration, Error> {
        if let Some(source) = configurations.get_external_source() {
            return Err(Error::ExternalSource(source.clone()));
        }
        let trusted_cas = configurations.collect_trusted_cas();
        let sync_error = match self.sync_secret(&trusted_cas, now).await {
            Ok(certificates) => return self.publish_and_serve(configurations, certificates, now).await,
            Err(error) if error.is_conflict() => return Err(error),
            Err(error) => error,
        };
        // Restores `caBundle` from `last_valid` even if the Secret cannot be synchronized. Removes no CA from
        // `caBundle`, because another replica may have newer certificates.
        if let Some(last_valid) = self
            .last_valid
            .clone()
            .filter(|last_valid| last_valid.key_pair.leaf.check_validity(now).is_none())
        {
            let missing_cas = last_valid.ca_bundle.iter().filter(|_| {
                !configurations
                    .check_trust_per_webhook(&last_valid.key_pair.leaf)
                    .all(|is_trusted| is_trusted)
            });
            let ca_bundle = trusted_cas.iter().chain(missing_cas).unique_by(|ca| &ca.der).cloned().collect();
            self.publish_and_serve(configurations, CertificateSet { ca_bundle, ..last_valid }, now).await?;
        }
        Err(sync_error)
    }

    /// Publishes the CA bundle of `certificates`, and serves its key pair once the API server can verify it.
    /// Returns the delay until the next reconciliation.
    async fn publish_and_serve(
        &mut self,
        configurations: &WebhookConfigurations,
        certificates: CertificateSet,
        now: Timestamp,
    ) -> Result<Duration, Error> {
        let CertificateSet { ca_bundle, key_pair } = certificates;
        // The switch is delayed only if the issuer changes while the current certificate is valid and trusted.
        let should_keep_serving = |serving: &ParsedKeyPair| {
            serving.leaf.issuer != key_pair.leaf.issuer
                && serving.leaf.check_validity(now).is_none()
                && ca_bundle.iter().any(|ca| ca.subject == serving.leaf.issuer)
        };
        if !self.serving_pair.as_ref().is_some_and(should_keep_serving) {
            self.serve_key_pair(&key_pair);
        }
        configurations.publish_ca_bundle(&ca_bundle).await?;
        if !configurations.has_both_configurations {
            self.published_ca = None;
            return Err(Error::MissingConfiguration(self.settings.configuration_name.clone()));
        }

        self.published_ca.take_if(|(ca, _)| *ca != key_pair.leaf.issuer);
        let published_duration = self
            .published_ca
            .get_or_insert_with(|| (key_pair.leaf.issuer.clone(), Instant::now()))
            .1
            .elapsed();
        if published_duration >= TYPICAL_PROPAGATION_DELAY {
            self.resolver.set_not_ready_reason(None);
        }
        if published_duration < self.settings.get_propagation_delay() {
            return Ok(
                TYPICAL_PROPAGATION_DELAY.min(self.settings.get_propagation_delay() - published_duration)
            );
        }
        self.serve_key_pair(&key_pair);
        Ok(self.settings.get_propagation_delay())
    }

    /// Reads the Secret, and writes it if a certificate was renewed. If two replicas write concurrently, one
    /// receives a conflict error.
    async fn sync_secret(
        &mut self,
        trusted_cas: &[Certificate],
        now: Timestamp,
    ) -> Result<CertificateSet, Error> {
        let (secrets, name) = (
            Api::<Secret>::namespaced(self.client.clone(), &self.settings.namespace),
            &self.settings.secret_name,
        );
        let mut secret = secrets.get_opt(name).await?.unwrap_or_else(|| Secret {
            metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
            type_: Some("kubernetes.io/tls".into()),
            ..Secret::default()
        });
        let stored_data = SecretData::from_secret(&secret);
        if let Some(key_pair) = stored_data.get_valid_serving_pair(&self.settings, now) {
            self.last_valid = Some(CertificateSet { ca_bundle: stored_data.ca_bundle.clone(), key_pair });
        }
        SecretData::check_owner(&secret)?;
        let mut renewed_data = stored_data.clone();
        let key_pair = renewed_data.renew_certificates(&self.settings, trusted_cas, now)?;
        if renewed_data != stored_data {
            renewed_data.write_to_secret(&mut secret);
            if secret.metadata.resource_version.is_some() {
                secrets.replace(name, &PostParams::default(), &secret).await?;
            } else {
                // RBAC with `resourceNames` forbids a POST but allows a server-side apply. A unique field manager
                // name makes concurrent applies conflict.
                let field_manager = format!("clustergate-{:016x}", RandomState::new().hash_one(name));
                secrets.patch(name, &PatchParams::apply(&field_manager), &Patch::Apply(&secret)).await?;
            }
            info!(secret = name, "certificates written");
        }
        Ok(self.last_valid.insert(CertificateSet { ca_bundle: renewed_data.ca_bundle, key_pair }).clone())
    }

    fn serve_key_pair(&mut self, key_pair: &ParsedKeyPair) {
        if self.serving_pair.as_ref() != Some(key_pair) {
            self.resolver.set_key_pair(self.serving_pair.insert(key_pair.clone()));
        }
    }
}
