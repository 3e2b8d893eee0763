//! Resolves lookup requests within their time, concurrency and memory limits.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use futures::future::join_all;
use kube::Client;
use prometheus_client::metrics::counter::Counter;
use tokio::time::Instant;
use tracing::warn;

use super::fetch::Fetcher;
use super::limiter::Limiter;
use super::request::{Fetched, LookupRequest, LookupResults, ObjectQuery, ObjectSelector};
use super::watch_cache::WatchCache;
use crate::rules::{ResourceDependency, Selector};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// The maximum size of the listed objects that one review keeps.
const MAX_LISTED_BYTES: usize = 56 << 20;
/// The limits of one list by reference, which delays an ordinary write and can cause only a warning.
const REFERENCE_LIST_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_REFERENCE_LIST_BYTES: usize = 512 << 10;

pub struct LookupService {
    /// If `None`, only the watched kinds can be read.
    pub(super) client: Option<Client>,
    pub(super) watch_caches: Vec<Arc<WatchCache>>,
    limiter: Limiter,
    /// The timeout of each request other than a list.
    timeout: Duration,
    max_listed_bytes: usize,
    pub failure_count: Counter,
}

impl LookupService {
    pub fn new(client: Option<Client>) -> Self {
        Self {
            client,
            watch_caches: Vec::new(),
            limiter: Limiter::default(),
            timeout: LOOKUP_TIMEOUT,
            max_listed_bytes: MAX_LISTED_BYTES,
            failure_count: Counter::default(),
        }
    }

    /// Creates a service for a CLI command, which has its own `timeout` and no memory limit.
    pub fn with_timeout(client: Client, timeout: Duration) -> Self {
        Self { timeout, max_listed_bytes: usize::MAX, ..Self::new(Some(client)) }
    }

    pub fn start_watch(&mut self, kind: &'static ResourceDependency, client: Client) {
        let watch_cache = Arc::new(WatchCache::new(kind));
        tokio::spawn(watch_cache.clone().run_watch(client));
        self.watch_caches.push(watch_cache);
    }

    /// Adds a result or an error for each of `requests` to `lookup_results`, by `deadline` at the latest. `is_delete`
    /// selects the permits that are reserved for deletes.
    pub async fn resolve_requests(
        &self,
        requests: Vec<LookupRequest>,
        is_delete: bool,
        deadline: Instant,
        lookup_results: &mut LookupResults,
    ) {
        if lookup_results.bulk_permit.is_none() && requests.iter().any(is_bulk_list) {
            match self.limiter.acquire_bulk_permit(deadline).await {
                Ok(permit) => lookup_results.bulk_permit = Some(Arc::new(permit)),
                Err(error) => {
                    let bulk_requests = requests.into_iter().filter(is_bulk_list);
                    return bulk_requests
                        .for_each(|request| self.record_result(request, Err(error.clone()), lookup_results));
                }
            }
        }
        let remaining_bytes =
            AtomicUsize::new(self.max_listed_bytes.saturating_sub(lookup_results.count_bytes()));
        let fetches =
            requests.iter().map(|request| self.fetch_result(request, is_delete, deadline, &remaining_bytes));
        let results = join_all(fetches).await;
        for (request, result) in requests.into_iter().zip(results) {
            self.record_result(request, result, lookup_results);
        }
    }

    async fn fetch_result(
        &self,
        request: &LookupRequest,
        is_delete: bool,
        deadline: Instant,
        remaining_bytes: &AtomicUsize,
    ) -> Fetched {
        let client = self.client.as_ref().ok_or("lookups are off")?;
        if let LookupRequest::Objects(
            query @ ObjectQuery { selector: ObjectSelector::List(Selector::Reference { .. }), .. },
        ) = request
        {
            let deadline = deadline.min(Instant::now() + REFERENCE_LIST_TIMEOUT);
            let _permit = self.limiter.acquire_reference_list_permit(deadline).await?;
            let remaining_bytes = &AtomicUsize::new(MAX_REFERENCE_LIST_BYTES);
            return Fetcher { client, deadline, remaining_bytes }.fetch_objects(query).await;
        }
        // A list can have many pages, so only the review's deadline applies.
        let selector = get_list_selector(request);
        let deadline =
            if selector.is_some() { deadline } else { deadline.min(Instant::now() + self.timeout) };
        let _permit = self.limiter.acquire_request_permit(is_delete, selector, deadline).await?;
        let fetcher = Fetcher { client, deadline, remaining_bytes };
        match request {
            LookupRequest::Objects(query) => fetcher.fetch_objects(query).await,
            LookupRequest::Permission(spec) => fetcher.check_permission(spec).await,
        }
    }

    fn record_result(&self, request: LookupRequest, result: Fetched, lookup_results: &mut LookupResults) {
        if let Err(error) = &result {
            self.failure_count.inc();
            warn!(question = request.to_string(), error, "lookup failed");
        }
        lookup_results.results.insert(request, result);
    }
}

fn get_list_selector(request: &LookupRequest) -> Option<&Selector> {
    match request {
        LookupRequest::Objects(ObjectQuery { selector: ObjectSelector::List(selector), .. }) => {
            Some(selector)
        }
        _ => None,
    }
}

/// Returns true if the size of the result grows with the number of stored objects.
fn is_bulk_list(request: &LookupRequest) -> bool {
    get_list_selector(request).is_some_and(|selector| {
        !matches!(
            selector,
            Selector::Labels { .. }
                | Selector::Reference { .. }
                | Selector::Class { stops_at_first_match: true, .. }
        )
    })
}
