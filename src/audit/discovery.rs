//! Discovers the scope of an audit: the kinds that the API server serves, and the namespace.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Namespace;
use kube::Client;
use kube::api::{Api, ApiResource};
use tracing::warn;

use crate::client::discovery::Discovery;
use crate::client::requests::{RequestError, send_with_retries};
use crate::client::{REQUEST_TIMEOUT, build_api_resource};
use crate::report::{Failure, Report};
use crate::rules::{Config, Gvk, KindValidator, Origin};

/// A kind with the version in which it is listed.
#[derive(Clone, Copy)]
pub struct ServedKind {
    pub kind: &'static KindValidator,
    pub version: &'static str,
}

impl ServedKind {
    pub fn to_gvk(self) -> Gvk<'static> {
        Gvk { group: self.kind.group, version: self.version, kind: self.kind.name }
    }

    pub fn to_api_resource(self) -> ApiResource {
        build_api_resource(self.kind.group, self.version, self.kind.name, self.kind.resource)
    }

    pub fn build_list_error(self, error: &str) -> Failure {
        Failure::new(format!("cannot list {}: {error}", self.kind.resource))
    }
}

/// The API server returns empty lists for a nonexistent namespace, so an audit of it would succeed without findings.
pub async fn ensure_namespace_exists(client: &Client, namespace: Option<&str>) -> Result<(), Failure> {
    let Some(name) = namespace else { return Ok(()) };
    let check_exists = || async {
        match Api::<Namespace>::all(client.clone()).get_opt(name).await {
            Err(kube::Error::Api(status)) if status.is_forbidden() => {
                warn!(
                    namespace = name,
                    "the existence of the namespace cannot be verified without permission to get it"
                );
                Ok(true)
            }
            result => result.map(|namespace| namespace.is_some()),
        }
    };
    match send_with_retries(REQUEST_TIMEOUT, check_exists).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(Failure::new(format!("the cluster has no namespace {name}"))),
        Err(error) => Err(Failure::new(format!("cannot get the namespace {name}: {error}"))),
    }
}

/// Returns the enabled kinds that the API server serves, and counts the others as skipped in `report`.
pub async fn discover_kinds(
    client: &Client,
    config: &Config,
    report: &mut Report,
) -> Result<Vec<ServedKind>, Failure> {
    let (discovery, mut kinds) = (Discovery::fetch_api_groups(client).await?, Vec::new());
    for kind in config
        .iter_enabled_rows(Origin::Audit)
        .map(|(_, kind)| kind)
        .unique_by(|kind| (kind.group, kind.name))
    {
        match select_version(kind, &discovery).await {
            Ok(Some(version)) => kinds.push(ServedKind { kind, version }),
            Ok(None) => report.skipped_count += 1,
            Err(error) => {
                report.failures.push(ServedKind { kind, version: "" }.build_list_error(&error.to_string()))
            }
        }
    }
    Ok(kinds)
}

async fn select_version(
    kind: &KindValidator,
    discovery: &Discovery,
) -> Result<Option<&'static str>, RequestError> {
    let find_supported =
        |version: &str| kind.versions.iter().copied().find(|supported| *supported == version);
    if let Some(served) =
        discovery.find_resource(kind.group, kind.name, |version| find_supported(version).is_some()).await?
    {
        return Ok(find_supported(&served.resource.version));
    }
    discovery.find_resource(kind.group, kind.name, |_| true).await?.map_or(Ok(None), |served| {
        Err(format!("the cluster serves them only as {}, which has no rules", served.resource.version).into())
    })
}
