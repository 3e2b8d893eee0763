//! A blocking, thread-safe, read-only API client that caches the stored objects for `check --cluster`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, RuleWithOperations};
use kube::Client;
use kube::api::{Api, ApiResource, ListParams};
use serde::Deserialize;
use tokio::runtime::Runtime;

use super::connect::create_client;
use super::discovery::{DiscoveredResource, Discovery};
use super::requests::{self, REQUEST_TIMEOUT, RequestError, send_with_retries};
use crate::engine::lock_ignoring_poison;
use crate::report::Failure;
use crate::rules::Gvk;

/// The number of GET requests for one kind after which the client lists the kind, because one list is cheaper.
const GETS_BEFORE_LIST: usize = 16;

pub struct CachingClient {
    /// The namespace for objects without `metadata.namespace`.
    pub default_namespace: String,
    /// The minor version of Kubernetes, if the API server reports it.
    pub server_minor_version: Option<u32>,
    runtime: Runtime,
    client: Client,
    discovery: Discovery,
    /// The rules of all mutating webhooks except clustergate's. `None` if the list request failed.
    mutating_rules: Option<Vec<RuleWithOperations>>,
    /// The caches by group, version and kind. Each cache has a separate lock, so that kinds are fetched
    /// concurrently.
    caches: Mutex<HashMap<[String; 3], Arc<Mutex<KindCache>>>>,
}

/// The cached objects and discovery result for one group, version and kind.
#[derive(Default)]
struct KindCache {
    /// `None` before discovery, and `Some(None)` if the cluster does not serve the kind.
    discovered_resource: Option<Option<DiscoveredResource>>,
    /// The JSON of each object by name and namespace. `None` records that the object does not exist.
    objects: BTreeMap<(String, String), Option<Arc<str>>>,
    is_listed: bool,
    /// The last error other than 403. Later reads return this error instead of waiting for another timeout.
    failure: Option<RequestError>,
}

#[derive(Deserialize)]
struct PartialObject {
    metadata: PartialMetadata,
}

#[derive(Deserialize)]
struct PartialMetadata {
    name: String,
    #[serde(default)]
    namespace: String,
}

impl CachingClient {
    pub fn connect(
        kubeconfig: Option<&Path>,
        context: Option<String>,
        namespace: Option<String>,
    ) -> Result<Self, Failure> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .map_err(Failure::new)?;
        let client = runtime.block_on(create_client(kubeconfig, context)).map_err(Failure::new)?;
        let discovery = runtime.block_on(Discovery::fetch_api_groups(&client))?;
        let configurations = Api::<MutatingWebhookConfiguration>::all(client.clone());
        let params = ListParams::default();
        let configurations =
            runtime.block_on(send_with_retries(REQUEST_TIMEOUT, || configurations.list(&params))).ok();
        let mutating_rules = configurations.map(|list| {
            let webhooks = list.into_iter().flat_map(|configuration| configuration.webhooks).flatten();
            webhooks
                .filter(|webhook| !webhook.name.ends_with(".clustergate"))
                .flat_map(|webhook| webhook.rules)
                .flatten()
                .collect()
        });
        let default_namespace = namespace.unwrap_or_else(|| client.default_namespace().into());
        let version =
            runtime.block_on(send_with_retries(REQUEST_TIMEOUT, || client.apiserver_version())).ok();
        // Managed distributions report a minor version such as "36+".
        let server_minor_version =
            version.and_then(|version| version.minor.trim_end_matches('+').parse().ok());
        Ok(Self {
            default_namespace,
            server_minor_version,
            runtime,
            client,
            discovery,
            mutating_rules,
            caches: Mutex::default(),
        })
    }

    /// Returns whether a mutating webhook other than clustergate's may match the resource `plural` in `group`.
    pub fn has_other_mutators(&self, group: &str, plural: &str) -> bool {
        let matches_name = |names: &Option<Vec<String>>, expected: &str| {
            names.iter().flatten().any(|name| [expected, "*", "*/*"].contains(&&**name))
        };
        self.mutating_rules.as_ref().is_none_or(|rules| {
            rules
                .iter()
                .any(|rule| matches_name(&rule.api_groups, group) && matches_name(&rule.resources, plural))
        })
    }

    pub fn is_kind_served(&self, gvk: Gvk) -> Result<bool, Failure> {
        self.with_kind_cache(gvk, |_, _| Ok(())).map(|result| result.is_some())
    }

    /// Returns the JSON of the object `name`. An empty `gvk.version` selects the preferred version, and an empty
    /// `namespace` selects `default_namespace`.
    pub fn get_object(&self, gvk: Gvk, namespace: &str, name: &str) -> Result<Option<Arc<str>>, Failure> {
        // No stored object has such a `name` or `namespace`, and the value would be unsafe in a URL path.
        if ![name, namespace].iter().all(|text| {
            !text.starts_with('.')
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte))
        }) {
            return Ok(None);
        }
        let result = self.with_kind_cache(gvk, |cache, DiscoveredResource { resource, is_namespaced }| {
            let namespace = is_namespaced.then_some(if namespace.is_empty() {
                &*self.default_namespace
            } else {
                namespace
            });
            let key = (name.to_owned(), namespace.unwrap_or_default().to_owned());
            if !cache.is_listed && !cache.objects.contains_key(&key) {
                let object = self.runtime.block_on(requests::get_object(
                    &self.client,
                    resource,
                    namespace,
                    name,
                    REQUEST_TIMEOUT,
                ))?;
                cache.objects.insert(key.clone(), object.map(Into::into));
                if cache.objects.len() == GETS_BEFORE_LIST {
                    // If the list request fails, as it does without the `list` permission, later reads use GET
                    // requests.
                    _ = self.ensure_listed(cache, resource);
                }
            }
            Ok(cache.objects.get(&key).cloned().flatten())
        });
        result.map(Option::flatten)
    }

    /// Returns the JSON of all objects of `gvk` in all namespaces.
    pub fn list_objects(&self, gvk: Gvk) -> Result<Vec<Arc<str>>, Failure> {
        let result = self.with_kind_cache(gvk, |cache, DiscoveredResource { resource, .. }| {
            self.ensure_listed(cache, resource)?;
            Ok(cache.objects.values().flatten().cloned().collect())
        });
        result.map(Option::unwrap_or_default)
    }

    /// Returns a namespace that contains an object `name` of `gvk`, or `None` if no readable namespace does.
    pub fn find_object_namespace(&self, gvk: Gvk, name: &str) -> Option<String> {
        let result = self.with_kind_cache(gvk, |cache, DiscoveredResource { resource, .. }| {
            if !cache.is_listed && cache.objects.len() < GETS_BEFORE_LIST {
                let params = ListParams::default().fields(&format!("metadata.name={name}"));
                _ = self.fetch_into_cache(cache, resource, params);
            }
            let mut same_name_objects = cache
                .objects
                .range((name.to_owned(), String::new())..)
                .take_while(|((cached_name, _), _)| cached_name == name);
            Ok(same_name_objects
                .find(|(_, object)| object.is_some())
                .map(|((_, namespace), _)| namespace.clone()))
        });
        result.ok()??
    }

    fn ensure_listed(&self, cache: &mut KindCache, resource: &ApiResource) -> Result<(), RequestError> {
        if !cache.is_listed {
            self.fetch_into_cache(cache, resource, ListParams::default())?;
            cache.is_listed = true;
        }
        Ok(())
    }

    fn fetch_into_cache(
        &self,
        cache: &mut KindCache,
        resource: &ApiResource,
        params: ListParams,
    ) -> Result<(), RequestError> {
        let mut insert_object = |object: &&str| {
            let PartialObject { metadata } = serde_json::from_str(object)
                .map_err(|_| "an object in the list response has no metadata.name")?;
            cache.objects.insert((metadata.name, metadata.namespace), Some((*object).into()));
            Ok(())
        };
        self.runtime.block_on(requests::list_paginated(&self.client, resource, None, params, |page| {
            page.iter().try_for_each(&mut insert_object)
        }))
    }

    /// Calls `read` with the locked cache for `gvk`. Returns `Ok(None)` if the cluster does not serve `gvk`.
    fn with_kind_cache<T>(
        &self,
        gvk: Gvk,
        read: impl FnOnce(&mut KindCache, &DiscoveredResource) -> Result<T, RequestError>,
    ) -> Result<Option<T>, Failure> {
        let cache = lock_ignoring_poison(&self.caches)
            .entry([gvk.group, gvk.version, gvk.kind].map(Into::into))
            .or_default()
            .clone();
        let mut cache = lock_ignoring_poison(&cache);
        let read_cache = |cache: &mut KindCache| {
            cache.failure.clone().map_or(Ok(()), Err)?;
            if cache.discovered_resource.is_none() {
                let matches_version = |version: &str| gvk.version.is_empty() || version == gvk.version;
                cache.discovered_resource = Some(self.runtime.block_on(self.discovery.find_resource(
                    gvk.group,
                    gvk.kind,
                    matches_version,
                ))?);
            }
            cache.discovered_resource.clone().flatten().map(|discovered| read(cache, &discovered)).transpose()
        };
        read_cache(&mut cache).map_err(|cause| {
            cache.failure = Some(cause.clone()).filter(|cause| !cause.is_forbidden());
            Failure::new(format!("--cluster: cannot read {} objects: {cause}", gvk.kind))
        })
    }
}
