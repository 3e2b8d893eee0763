//! Reads and updates `caBundle` in clustergate's validating and mutating webhook configurations.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};
use tracing::info;

use super::error::Error;
use crate::client::build_api_resource;
use crate::tls::Certificate;

/// The chart sets this annotation if clustergate does not manage the certificates.
const CERTIFICATE_SOURCE_ANNOTATION: &str = "clustergate/certificate-source";

pub fn build_configuration_apis(client: &Client) -> [Api<DynamicObject>; 2] {
    ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"].map(|kind| {
        let plural = format!("{}s", kind.to_lowercase());
        Api::all_with(
            client.clone(),
            &build_api_resource("admissionregistration.k8s.io", "v1", kind, &plural),
        )
    })
}

/// A snapshot of the validating and the mutating webhook configuration.
pub struct WebhookConfigurations {
    objects: Vec<(Api<DynamicObject>, DynamicObject)>,
    pub has_both_configurations: bool,
}

fn iter_webhooks(configuration: &DynamicObject) -> impl Iterator<Item = &Value> {
    configuration.data["webhooks"].as_array().into_iter().flatten()
}

fn get_ca_bundle(webhook: &Value) -> &str {
    webhook["clientConfig"]["caBundle"].as_str().unwrap_or_default()
}

fn parse_ca_bundle(bundle: &str) -> Option<Vec<Certificate>> {
    Certificate::parse_pem_bundle(str::from_utf8(&BASE64_STANDARD.decode(bundle).ok()?).ok()?).ok()
}

impl WebhookConfigurations {
    pub async fn fetch_by_name(client: &Client, name: &str) -> Result<Self, Error> {
        let mut objects = Vec::new();
        for api in build_configuration_apis(client) {
            objects.extend(api.get_opt(name).await?.map(|configuration| (api, configuration)));
        }
        Ok(Self { has_both_configurations: objects.len() == 2, objects })
    }

    /// Returns the distinct CA certificates in the `caBundle` fields of all webhooks.
    pub fn collect_trusted_cas(&self) -> Vec<Certificate> {
        let bundles = self
            .objects
            .iter()
            .flat_map(|(_, configuration)| iter_webhooks(configuration))
            .map(get_ca_bundle)
            .unique();
        bundles.filter_map(parse_ca_bundle).flatten().unique_by(|ca| ca.der.to_vec()).collect()
    }

    /// Returns, for each webhook, whether its `caBundle` contains the issuer of `leaf`.
    pub fn check_trust_per_webhook(&self, leaf: &Certificate) -> impl Iterator<Item = bool> {
        let bundles = self
            .objects
            .iter()
            .flat_map(|(_, configuration)| iter_webhooks(configuration))
            .map(get_ca_bundle);
        bundles
            .map(|bundle| parse_ca_bundle(bundle).into_iter().flatten().any(|ca| ca.subject == leaf.issuer))
    }

    /// Returns the value of `CERTIFICATE_SOURCE_ANNOTATION`, which names an external manager of `caBundle`.
    pub fn get_external_source(&self) -> Option<&String> {
        self.objects
            .iter()
            .find_map(|(_, configuration)| configuration.annotations().get(CERTIFICATE_SOURCE_ANNOTATION))
    }

    /// Sets `caBundle` to `ca_certificates` in each webhook where it differs. Returns a conflict error if a
    /// configuration has changed since it was fetched.
    pub async fn publish_ca_bundle(&self, ca_certificates: &[Certificate]) -> Result<(), Error> {
        let bundle = BASE64_STANDARD.encode(Certificate::encode_pem_bundle(ca_certificates));
        for (api, configuration) in &self.objects {
            let outdated_webhooks =
                iter_webhooks(configuration).filter(|webhook| get_ca_bundle(webhook) != bundle);
            let webhook_patches = outdated_webhooks
                .map(|webhook| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}}))
                .collect_vec();
            if !webhook_patches.is_empty() {
                let patch = json!({"metadata": {"resourceVersion": configuration.resource_version()}, "webhooks": webhook_patches});
                let params =
                    PatchParams { field_manager: Some("clustergate".into()), ..PatchParams::default() };
                api.patch(&configuration.name_any(), &params, &Patch::Strategic(patch)).await?;
                info!(webhooks = webhook_patches.len(), "caBundle set");
            }
        }
        Ok(())
    }
}
