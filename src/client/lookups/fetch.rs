//! Sends the API server requests for a lookup.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bumpalo::Bump;
use kube::Client;
use kube::api::{ApiResource, ListParams, PostParams, VersionMatch};
use kube::core::Request;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::request::{Fetched, ObjectQuery, ObjectSelector};
use crate::client::build_api_resource;
use crate::client::requests::{self, PAGE_SIZE, RequestError};
use crate::engine::{Decoder, Json};
use crate::rules::{Gvk, Lookup, ResourceDependency, Selector, find_dependency};
use crate::topology::TopologyCluster;

/// The page size of a list that ends after its first few matches.
const SHORT_PAGE_SIZE: u32 = 20;
const REFERENCE_PAGE_SIZE: u32 = 100;
/// A list by reference ends after this many matches, because each match can cause further lookups.
const MAX_REFERRING_OBJECTS: usize = 100;

pub struct Fetcher<'a> {
    pub client: &'a Client,
    pub deadline: Instant,
    /// How many more bytes of listed objects the review may keep.
    pub remaining_bytes: &'a AtomicUsize,
}

impl Fetcher<'_> {
    pub async fn fetch_objects(&self, query: &ObjectQuery) -> Fetched {
        let gvk = Gvk { group: query.group, version: "", kind: query.kind };
        let kind = find_dependency(gvk).ok_or("no rule reads this kind")?;
        let namespace = Some(&*query.namespace).filter(|namespace| !namespace.is_empty());
        for version in
            kind.versions.iter().filter(|version| query.version.is_empty() || query.version == **version)
        {
            let resource = build_api_resource(kind.group, version, kind.name, kind.resource);
            let result = match &query.selector {
                ObjectSelector::ByName(name) => self.get_object(kind, &resource, namespace, name).await,
                ObjectSelector::List(selector) => {
                    self.list_objects(kind, &resource, namespace, selector).await
                }
            };
            match result {
                Err(error) if error.is_not_found() => {}
                result => return result.map_err(|error| error.to_string()),
            }
        }
        match query.selector {
            ObjectSelector::List(_) => Ok(Lookup::NotFound),
            ObjectSelector::ByName(_) => {
                Err("the API server does not serve the kind in a known version".into())
            }
        }
    }

    /// Reads without a cache. A stale Cluster would deny the delete of its infrastructure, which can follow the
    /// Cluster's delete within a millisecond.
    async fn get_object(
        &self,
        kind: &ResourceDependency,
        resource: &ApiResource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Lookup<Arc<[String]>>, RequestError> {
        let timeout = self.deadline - Instant::now();
        Ok(match requests::get_object(self.client, resource, namespace, name, timeout).await? {
            Some(text) => Lookup::Found([kind.project_json_text(&text)?].into()),
            None => Lookup::NotFound,
        })
    }

    /// Reads from the API server's watch cache, and keeps only the objects that `selector` matches.
    async fn list_objects(
        &self,
        kind: &ResourceDependency,
        resource: &ApiResource,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Lookup<Arc<[String]>>, RequestError> {
        // Without a `resourceVersion` the API server may decode every object from etcd, and with "0" it ignores
        // `limit`.
        let params = ListParams::default().at("1").matching(VersionMatch::NotOlderThan);
        let (params, limit) = match selector {
            Selector::Labels { label_selector, limit } => {
                (params.labels(label_selector).limit(SHORT_PAGE_SIZE), *limit)
            }
            Selector::Class { stops_at_first_match: true, .. } => (params.limit(PAGE_SIZE), 1),
            Selector::Reference { .. } => (params.limit(REFERENCE_PAGE_SIZE), MAX_REFERRING_OBJECTS),
            _ => (params.limit(PAGE_SIZE), usize::MAX),
        };
        let (mut projections, mut arena) = (Vec::new(), Bump::new());
        let handle_page = |page: &[&str]| {
            for text in page.iter().filter(|text| may_match(selector, text)) {
                arena.reset();
                let object = Decoder::new(text, &arena).decode_value().map_err(|error| error.to_string())?;
                if is_match(selector, object) {
                    projections.push(self.serialize_within_limit(kind.project_object(object, &arena))?);
                }
            }
            Ok(if projections.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        requests::list_until(self.client, resource, namespace, params, Some(self.deadline), handle_page)
            .await?;
        Ok(Lookup::Found(projections.into()))
    }

    /// Returns an error if the JSON of `object` exceeds `remaining_bytes`.
    fn serialize_within_limit(&self, object: Json) -> Result<String, String> {
        let text = serde_json::to_string(&object).map_err(|error| error.to_string())?;
        self.remaining_bytes
            .try_update(Relaxed, Relaxed, |remaining| remaining.checked_sub(text.len()))
            .map_err(|_| "the objects exceed the memory limit of one review")?;
        // The copy has no spare capacity.
        Ok(text.as_str().into())
    }

    pub async fn check_permission(&self, spec: &Value) -> Fetched {
        let review =
            json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        let request = Request::new("/apis/authorization.k8s.io/v1/subjectaccessreviews")
            .create(&PostParams::default(), review.to_string().into_bytes())
            .map_err(|error| error.to_string())?;
        let response: Value = requests::send_with_retries(self.deadline - Instant::now(), || {
            self.client.request(request.clone())
        })
        .await
        .map_err(|error| error.to_string())?;
        Ok(if response["status"]["allowed"] == true {
            Lookup::Found(Arc::default())
        } else {
            Lookup::NotFound
        })
    }
}

/// Excludes most other objects without decoding them. An object's name has no character that JSON escapes.
fn may_match(selector: &Selector, text: &str) -> bool {
    match selector {
        Selector::Class { name, .. } | Selector::Reference { name, .. } => text.contains(name.as_str()),
        _ => true,
    }
}

fn is_match(selector: &Selector, object: Json) -> bool {
    let get_metadata = |key| object.get("metadata").get(key);
    match selector {
        Selector::All => true,
        Selector::Reference { paths, name } => {
            paths.iter().any(|path| object.get_path(path).as_str() == Some(name))
        }
        Selector::Labels { .. } => get_metadata("deletionTimestamp").is_null(),
        Selector::Class { namespace, name, .. } => TopologyCluster::new(object).is_some_and(|cluster| {
            cluster.get_class_namespace() == namespace && cluster.get_class_name() == name
        }),
        Selector::Names(names) => names.contains(&(
            get_metadata("namespace").as_str_or_empty().into(),
            get_metadata("name").as_str_or_empty().into(),
        )),
    }
}
