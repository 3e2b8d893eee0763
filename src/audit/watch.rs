//! `audit --watch`: reports findings when they appear and when they clear.

use std::io;
use std::pin::pin;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use futures::stream::{self, SelectAll};
use futures::{Stream, StreamExt};
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, TypeMeta};
use kube::client::AuthError;
use kube::runtime::watcher::{self, Event};
use tokio::time::sleep;
use tracing::{info, warn};

use super::auditor::{Auditor, ObjectAuditResult};
use super::discovery::{ServedKind, discover_kinds, ensure_namespace_exists};
use super::hostnames::HostnameIndex;
use super::reader::{AuditScope, LookupCache};
use super::watch_state::{KindWatchState, NamespacedName, emit_changes};
use super::watched_objects::WatchedObjects;
use crate::client::requests::PAGE_SIZE;
use crate::client::{describe_kube_error, watch_with_relist};
use crate::filter::{Filter, Watched};
use crate::report::{Diagnostic, Failure, FindingEvent, Report};
use crate::rules::Origin;

/// The interval at which newly installed kinds are discovered. Watching CRDs would require another permission.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);
/// The interval at which results that depend on other objects are recomputed.
const POLL_INTERVAL: Duration = Duration::from_secs(60);
/// A starting API server rejects all requests until it has loaded its RBAC roles, which takes less than this period.
const AUTH_ERROR_GRACE_PERIOD: Duration = Duration::from_secs(15);
/// The filter of a row without a webhook. Its rules read no status, which controllers update often.
const NON_STATUS_FILTER: Filter = Filter::new("non-status").projection(&[
    Watched::Exact("spec"),
    Watched::Exact("metadata.labels"),
    Watched::Exact("metadata.annotations"),
]);

impl Auditor<'_> {
    /// Calls `emit` for each finding that appears or clears. Returns only on an error that a retry cannot fix.
    pub async fn run_watch(
        &self,
        mut emit: impl FnMut(FindingEvent, &Diagnostic) -> io::Result<()>,
    ) -> Result<(), Failure> {
        let (config, mut discovery_report) = (&self.validator.config, Report::default());
        let kinds = discover_kinds(&self.client, config, &mut discovery_report).await?;
        if let Some(failure) = discovery_report.failures.pop() {
            return Err(failure);
        }
        ensure_namespace_exists(&self.client, self.namespace.as_deref()).await?;
        let first_discovery = (kinds, Vec::new(), WatchedObjects::fetch(&self.client, config, true).await);
        let rediscoveries = stream::repeat(()).then(|()| self.rediscover_after_interval());
        let mut discoveries = pin!(stream::iter([first_discovery]).chain(rediscoveries));
        let mut polls = pin!(self.poll_kinds());
        let (mut events, mut states) = (SelectAll::new(), HashMap::<_, KindWatchState>::default());
        let (mut logged_errors, mut scope, mut hostnames) =
            (HashSet::default(), AuditScope::default(), HostnameIndex::default());
        loop {
            tokio::select! {
                Some(results) = polls.next() => {
                    for (resource, diagnostics) in results {
                        states.entry(resource).or_default().replace_all(diagnostics, &mut emit).map_err(Failure::new)?;
                    }
                }
                Some((kinds, failures, latest)) = discoveries.next() => {
                    let changed_kinds = scope.watched.update_from(latest);
                    // A kind that is missing from `kinds` keeps its watch, since a starting API server omits kinds.
                    scope.kinds = kinds.iter().chain(&scope.kinds).copied().unique_by(|served| served.kind.resource).collect();
                    for served in kinds.into_iter().filter(|served| !self.is_polled(*served)) {
                        let KindWatchState { watch, lookup_time, .. } = states.entry(served.kind.resource).or_default();
                        let is_stale = lookup_time.take_if(|time| time.elapsed() >= POLL_INTERVAL).is_some();
                        // Restarting a watch lists and validates all objects again.
                        if is_stale || self.depends_on_any(served, &changed_kinds) || watch.as_ref().is_none_or(|(version, _)| *version != served.version) {
                            let (kind_events, handle) = stream::abortable(self.watch_kind(served));
                            events.push(kind_events.map(move |event| (served, event)));
                            watch.replace((served.version, handle)).inspect(|(_, old_handle)| old_handle.abort());
                        }
                    }
                    let errors = HashSet::from_iter(failures.iter().map(Failure::to_string));
                    errors.difference(&logged_errors).for_each(|error| warn!(error, "a kind is not watched"));
                    logged_errors = errors;
                }
                Some((served, event)) = events.next() => {
                    let state = states.entry(served.kind.resource).or_default();
                    for ((namespace, name), result) in self.handle_event(served, event, state, &scope, &hostnames).await? {
                        state.update_object((namespace.clone(), name.clone()), result.diagnostics, &mut emit).map_err(Failure::new)?;
                        let [old, new] = hostnames.update_user((served.kind.resource, namespace, name), result.hostname_user, config);
                        emit_changes(&old, &new, &mut emit).map_err(Failure::new)?;
                    }
                }
            }
        }
    }

    /// Returns true if `served` is polled instead of watched, because a rendering depends on too many objects to watch.
    fn is_polled(&self, served: ServedKind) -> bool {
        self.validator
            .config
            .find_kind_validators(served.to_gvk(), Origin::Audit)
            .any(|kind| kind.renders_topology)
    }

    /// Returns true if a rule set of `served` has a dependency that is named in `kind_names`.
    fn depends_on_any(&self, served: ServedKind, kind_names: &[&str]) -> bool {
        let rows = self.validator.config.iter_enabled_rows(Origin::Audit);
        rows.filter(|(_, kind)| kind.matches_gvk(served.to_gvk()))
            .flat_map(|(rule_set, _)| rule_set.dependencies)
            .any(|dependency| kind_names.contains(&dependency.name))
    }

    /// Yields the findings of each polled resource, immediately and then every `POLL_INTERVAL`. A resource is omitted if
    /// its list or a lookup fails.
    fn poll_kinds(&self) -> impl Stream<Item = Vec<(&'static str, Vec<Diagnostic>)>> {
        let delays = stream::iter([Duration::ZERO]).chain(stream::repeat(POLL_INTERVAL));
        delays.then(sleep).then(async |()| {
            let (client, config) = (&self.client, &self.validator.config);
            let kinds = discover_kinds(client, config, &mut Report::default()).await.unwrap_or_default();
            let scope = AuditScope { kinds, watched: WatchedObjects::fetch(client, config, false).await };
            let mut results = Vec::new();
            for &served in scope.kinds.iter().filter(|served| self.is_polled(**served)) {
                let (mut cache, mut diagnostics) =
                    (LookupCache::new(client, self.namespace.as_deref()), Vec::new());
                let add_results = |page: Vec<ObjectAuditResult>| {
                    diagnostics.extend(page.into_iter().flat_map(|result| result.diagnostics))
                };
                let is_listed = self.audit_kind(served, &scope, &mut cache, add_results).await.is_ok();
                if is_listed && cache.collect_failures().is_empty() {
                    results.push((served.kind.resource, diagnostics));
                }
            }
            results
        })
    }

    /// Ignores an unreachable API server, which the watches already log.
    async fn rediscover_after_interval(&self) -> (Vec<ServedKind>, Vec<Failure>, WatchedObjects) {
        sleep(DISCOVERY_INTERVAL).await;
        let (client, config, mut report) = (&self.client, &self.validator.config, Report::default());
        let kinds = discover_kinds(client, config, &mut report).await.unwrap_or_default();
        (kinds, report.failures, WatchedObjects::fetch(client, config, false).await)
    }

    fn watch_kind(
        &self,
        served: ServedKind,
    ) -> stream::BoxStream<'static, watcher::Result<Event<DynamicObject>>> {
        let (client, resource) = (self.client.clone(), served.to_api_resource());
        let api = match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        // List items of built-in kinds lack `apiVersion` and `kind`, without which a filter delivers every event.
        let types = TypeMeta { api_version: resource.api_version, kind: resource.kind };
        let events = watch_with_relist(api, watcher::Config::default().page_size(PAGE_SIZE))
            .map(move |event| event.map(|event| event.modify(|object| object.types = Some(types.clone()))));
        let filters =
            self.validator.config.find_kind_validators(served.to_gvk(), Origin::Audit).map(|kind| match kind
                .offline_gate
            {
                Some(_) => Filter::new(kind.name),
                None if !kind.origins.contains(&Origin::Admission) => NON_STATUS_FILTER,
                None => kind.filter,
            });
        Filter::watch_any(filters.collect(), events).boxed()
    }

    /// Returns the objects that `event` affects, each with its current result.
    async fn handle_event(
        &self,
        served: ServedKind,
        event: watcher::Result<Event<DynamicObject>>,
        state: &mut KindWatchState,
        scope: &AuditScope,
        hostnames: &HostnameIndex,
    ) -> Result<Vec<(NamespacedName, ObjectAuditResult)>, Failure> {
        let (get_key, resource) =
            (|object: &DynamicObject| (object.namespace(), object.name_any()), served.kind.resource);
        Ok(match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => {
                state.pending_relist.remove(&get_key(&object));
                let texts = [serde_json::to_string(&object).map_err(Failure::new)?];
                // A single change is validated against the current objects of its namespace.
                let mut event_cache = LookupCache::new(&self.client, object.namespace().as_deref());
                let cache = state.relist_cache.as_mut().unwrap_or(&mut event_cache);
                // The lookup service logs failed lookups.
                let results = self.audit_objects(served.to_gvk(), &texts, scope, cache).await;
                if !event_cache.is_empty() {
                    state.lookup_time.get_or_insert_with(Instant::now);
                }
                let results = results.map_err(|error| served.build_list_error(&error))?;
                results.into_iter().map(|result| (get_key(&object), result)).collect()
            }
            Ok(Event::Delete(object)) => vec![(get_key(&object), ObjectAuditResult::default())],
            Ok(Event::Init) => {
                state.relist_cache = Some(LookupCache::new(&self.client, self.namespace.as_deref()));
                state.lookup_time = None;
                let hostname_users = hostnames
                    .iter_keys()
                    .filter(|(user_resource, ..)| *user_resource == resource)
                    .map(|(_, namespace, name)| (namespace.clone(), name.clone()));
                state.pending_relist =
                    state.diagnostics_by_object.keys().cloned().chain(hostname_users).collect();
                Vec::new()
            }
            Ok(Event::InitDone) => {
                if !state.was_synced || state.is_failing {
                    info!(resource, "watching");
                }
                state.lookup_time =
                    state.relist_cache.take().filter(|cache| !cache.is_empty()).map(|_| Instant::now());
                (state.was_synced, state.is_failing, state.auth_failing_since) = (true, false, None);
                state
                    .pending_relist
                    .drain()
                    .sorted()
                    .map(|name| (name, ObjectAuditResult::default()))
                    .collect()
            }
            Err(watcher::Error::WatchStartFailed(kube::Error::Api(status))) if status.is_forbidden() => {
                return Err(served.build_list_error(&status.message));
            }
            Err(error) => {
                let auth_error = get_auth_error(&error);
                state.auth_failing_since =
                    auth_error.as_ref().map(|_| state.auth_failing_since.unwrap_or_else(Instant::now));
                let exceeds_grace_period =
                    state.auth_failing_since.is_some_and(|since| since.elapsed() > AUTH_ERROR_GRACE_PERIOD);
                if let Some(cause) = auth_error.filter(|_| exceeds_grace_period || !state.was_synced) {
                    return Err(served.build_list_error(&cause));
                }
                if !std::mem::replace(&mut state.is_failing, true) {
                    warn!(resource, error = error.to_string(), "the watch failed, and will be restarted");
                }
                Vec::new()
            }
        })
    }
}

/// Returns the description of `error` if it is an authentication or authorization failure of a list.
fn get_auth_error(error: &watcher::Error) -> Option<String> {
    let watcher::Error::InitialListFailed(error) = error else { return None };
    let is_auth_error = match error {
        kube::Error::Api(status) => matches!(status.code, 401 | 403),
        kube::Error::Service(cause) => cause.is::<AuthError>(),
        other => matches!(other, kube::Error::Auth(_)),
    };
    is_auth_error.then(|| describe_kube_error(error))
}
