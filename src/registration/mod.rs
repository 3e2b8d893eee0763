//! The two webhook configurations, as `clustergate registration` prints them.

pub mod webhooks;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::engine::Mode;
use crate::rules::Config;
use webhooks::{WebhookDefinition, build_webhooks};

/// The address at which the API server calls clustergate.
pub enum WebhookTarget {
    Url(String),
    Service { namespace: String, name: String, port: u16 },
}

pub struct Registration {
    /// The name of both webhook configurations.
    pub name: String,
    pub target: WebhookTarget,
    /// PEM-encoded CA certificates.
    pub ca_bundle: Option<String>,
    /// Match conditions require Kubernetes 1.30.
    pub has_match_conditions: bool,
}

impl Registration {
    /// Returns the ValidatingWebhookConfiguration and the MutatingWebhookConfiguration.
    pub fn build_configurations(&self, config: &Config) -> [Value; 2] {
        let definitions = build_webhooks(config);
        [("ValidatingWebhookConfiguration", "validate"), ("MutatingWebhookConfiguration", "mutate")].map(
            |(kind, endpoint)| {
                let webhooks = definitions
                    .iter()
                    .filter(|definition| definition.endpoint == endpoint)
                    .map(|definition| self.build_webhook(definition, config.mode));
                json!({
                    "apiVersion": "admissionregistration.k8s.io/v1",
                    "kind": kind,
                    "metadata": {"name": self.name},
                    "webhooks": webhooks.collect_vec(),
                })
            },
        )
    }

    fn build_webhook(&self, definition: &WebhookDefinition, mode: Mode) -> Value {
        let mut webhook = definition.static_fields.clone();
        // Objects that clustergate needs in order to start must not depend on its webhook.
        let mut excluded_namespaces = vec!["kube-system"];
        webhook["clientConfig"] = match &self.target {
            WebhookTarget::Url(url) => {
                json!({"url": format!("{}/{}", url.trim_end_matches('/'), definition.endpoint)})
            }
            WebhookTarget::Service { namespace, name, port } => {
                excluded_namespaces.push(namespace);
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": format!("/{}", definition.endpoint)}})
            }
        };
        if let Some(bundle) = &self.ca_bundle {
            webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into();
        }
        webhook["failurePolicy"] = definition.get_failure_policy(mode).into();
        if definition.excludes_system_namespaces {
            excluded_namespaces.dedup();
            let requirement = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": excluded_namespaces});
            webhook["namespaceSelector"] = json!({"matchExpressions": [requirement]});
        }
        if self.has_match_conditions {
            let expression = definition
                .conditions
                .iter()
                .map(|condition| format!("({})", condition.expression))
                .join(" || ");
            webhook["matchConditions"] = json!([{"name": "filter", "expression": expression}]);
        }
        webhook
    }
}
