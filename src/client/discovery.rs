//! API discovery: the kinds and versions that a cluster serves.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};

use super::requests::{REQUEST_TIMEOUT, RequestError, send_with_retries};
use crate::engine::lock_ignoring_poison;
use crate::report::Failure;
use crate::rules::Gvk;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub fn build_api_resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// Fetches the resources of a group on first use, so that an unavailable group causes no error unless it is used.
pub struct Discovery {
    client: Client,
    groups: Vec<APIGroup>,
    /// The fetched resource lists, keyed by `apiVersion`.
    resources: Mutex<HashMap<String, Arc<[APIResource]>>>,
}

#[derive(Clone)]
pub struct DiscoveredResource {
    pub resource: ApiResource,
    pub is_namespaced: bool,
}

impl Discovery {
    pub async fn fetch_api_groups(client: &Client) -> Result<Self, Failure> {
        let list = send_with_retries(CONNECT_TIMEOUT, || client.list_api_groups()).await;
        let list = list.map_err(|cause| Failure::new(format!("cannot reach the cluster: {cause}")))?;
        Ok(Self { client: client.clone(), groups: list.groups, resources: Mutex::default() })
    }

    /// Returns the resource for `group` and `kind` in the most preferred version that satisfies `matches_version`.
    pub async fn find_resource(
        &self,
        group: &str,
        kind: &str,
        matches_version: impl Fn(&str) -> bool,
    ) -> Result<Option<DiscoveredResource>, RequestError> {
        // The API server lists a group's versions in order of preference.
        let api_group = self.groups.iter().find(|api_group| api_group.name == group);
        let versions = api_group
            .map_or(&[][..], |api_group| &api_group.versions)
            .iter()
            .map(|group_version| &*group_version.version);
        for version in
            versions.chain(group.is_empty().then_some("v1")).filter(|version| matches_version(version))
        {
            let resources = self.list_resources(Gvk { group, version, kind }).await?;
            if let Some(api_resource) = resources
                .iter()
                .find(|api_resource| api_resource.kind == kind && !api_resource.name.contains('/'))
            {
                let resource = build_api_resource(group, version, kind, &api_resource.name);
                return Ok(Some(DiscoveredResource { resource, is_namespaced: api_resource.namespaced }));
            }
        }
        Ok(None)
    }

    async fn list_resources(&self, gvk: Gvk<'_>) -> Result<Arc<[APIResource]>, RequestError> {
        let api_version = gvk.to_api_version();
        if let Some(cached) = lock_ignoring_poison(&self.resources).get(&api_version) {
            return Ok(cached.clone());
        }
        let list = match gvk.group {
            "" => {
                send_with_retries(REQUEST_TIMEOUT, || self.client.list_core_api_resources(gvk.version)).await
            }
            _ => {
                send_with_retries(REQUEST_TIMEOUT, || self.client.list_api_group_resources(&api_version))
                    .await
            }
        }?;
        Ok(lock_ignoring_poison(&self.resources).entry(api_version).or_insert(list.resources.into()).clone())
    }
}
