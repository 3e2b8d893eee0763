//! Self-managed certificates: the replicas share them through one Secret and publish the CA in `caBundle`.

mod ca_bundle;
mod clock;
mod error;
mod manager;
mod secret;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use kube::Client;
use kube::api::Api;
use kube::runtime::watcher::{self, Event};
use tokio::time::timeout;

use crate::client::{RETRY_DELAY, build_api_resource};
use crate::tls::CertificateResolver;
use error::Error;
use manager::CertificateManager;
pub use settings::CertificateSettings;

const RECONCILE_TIMEOUT: Duration = Duration::from_secs(15);

/// Reconciles the certificates in an infinite loop. After an error, `resolver` keeps the current certificate.
pub async fn manage_certificates(
    client: Client,
    settings: CertificateSettings,
    resolver: Arc<CertificateResolver>,
) {
    let secrets = Api::namespaced_with(
        client.clone(),
        &settings.namespace,
        &build_api_resource("", "v1", "Secret", "secrets"),
    );
    let watch_targets = ca_bundle::build_configuration_apis(&client)
        .map(|api| (api, &settings.configuration_name))
        .into_iter()
        .chain([(secrets, &settings.secret_name)]);
    // RBAC with `resourceNames` allows a watch only with a `metadata.name` field selector.
    let watches = watch_targets.map(|(api, name)| {
        crate::client::watch_with_relist(
            api,
            watcher::Config::default().fields(&format!("metadata.name={name}")),
        )
        .boxed()
    });
    let mut changes = stream::select_all(watches)
        .filter(|event| {
            future::ready(matches!(event, Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_))))
        })
        .ready_chunks(16);

    let mut manager = CertificateManager::new(client, settings, resolver.clone());
    loop {
        let delay = match timeout(RECONCILE_TIMEOUT, manager.reconcile()).await.unwrap_or(Err(Error::Timeout))
        {
            Ok(delay) => delay,
            // Another replica wrote first. The next reconciliation reads that replica's certificates.
            Err(error) if error.is_conflict() => Duration::from_millis(200),
            Err(error) => {
                resolver.record_failure(&error);
                RETRY_DELAY
            }
        };
        _ = timeout(delay, changes.next()).await;
    }
}
