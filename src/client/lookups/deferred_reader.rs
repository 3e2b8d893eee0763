//! Gives rules synchronous access to objects that are fetched asynchronously.

use std::cell::RefCell;

use bumpalo::Bump;
use foldhash::HashSet;
use serde_json::Value;

use super::request::{LookupRequest, LookupResults, ObjectQuery, ObjectSelector};
use super::service::LookupService;
use crate::engine::Json;
use crate::rules::{
    AccessMode, Gvk, Lookup, ObjectKey, ObjectReader, Selector, decode_item, iter_dependencies,
};

/// An `ObjectReader` for one validation attempt. It returns fetched results and records the requests that have none.
pub struct DeferredReader<'s> {
    lookups: &'s LookupService,
    results: Option<&'s LookupResults>,
    /// Builds the spec of the SubjectAccessReview for an exception.
    build_access_review: &'s dyn Fn() -> Value,
    pending_requests: RefCell<HashSet<LookupRequest>>,
}

impl<'s> DeferredReader<'s> {
    pub fn new(
        lookups: &'s LookupService,
        results: Option<&'s LookupResults>,
        build_access_review: &'s dyn Fn() -> Value,
    ) -> Self {
        Self { lookups, results, build_access_review, pending_requests: RefCell::default() }
    }

    /// Returns the requests that had no result. If there are any, the validation result must be discarded.
    pub fn take_pending_requests(&self) -> Vec<LookupRequest> {
        self.pending_requests.take().into_iter().collect()
    }

    /// Lists all objects of `gvk` in `namespace` without copying the list.
    pub fn list_all_texts(&self, gvk: Gvk, namespace: &str) -> Lookup<&'s [String]> {
        self.query_objects(gvk, namespace, ObjectSelector::List(Selector::All))
    }

    fn get_or_defer(&self, request: LookupRequest) -> Lookup<&'s [String]> {
        match self.results.and_then(|lookup_results| lookup_results.results.get(&request)) {
            Some(Ok(Lookup::Found(objects))) => Lookup::Found(objects),
            Some(Ok(Lookup::NotFound)) => Lookup::NotFound,
            Some(Ok(Lookup::Unknown) | Err(_)) => Lookup::Unknown,
            None => {
                self.pending_requests.borrow_mut().extend(self.lookups.client.is_some().then_some(request));
                Lookup::Unknown
            }
        }
    }

    /// Reads only kinds that a rule set declares as dependencies, because the RBAC covers no others.
    fn query_objects(&self, gvk: Gvk, namespace: &str, selector: ObjectSelector) -> Lookup<&'s [String]> {
        let Some(kind) =
            iter_dependencies().find(|kind| kind.matches_group_kind(gvk) && kind.access != AccessMode::Watch)
        else {
            return Lookup::Unknown;
        };
        let (version, namespace) = (gvk.version.into(), namespace.into());
        self.get_or_defer(LookupRequest::Objects(ObjectQuery {
            group: kind.group,
            kind: kind.name,
            version,
            namespace,
            selector,
        }))
    }

    fn find_error(&self, is_match: impl Fn(&LookupRequest) -> bool) -> Option<&'s str> {
        self.results?.iter_errors().find(|(request, _)| is_match(request)).map(|(_, error)| error)
    }
}

impl ObjectReader for DeferredReader<'_> {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        match self
            .lookups
            .watch_caches
            .iter()
            .find(|watch_cache| watch_cache.kind.matches_group_kind(key.gvk))
        {
            Some(watch_cache) => watch_cache.get_object(key.name, arena),
            None => (self.query_objects(key.gvk, key.namespace, ObjectSelector::ByName(key.name.into())))
                .map(|objects| objects.first().map_or_default(|object| decode_item(object, arena))),
        }
    }

    fn list_objects<'a>(
        &'a self,
        gvk: Gvk<'_>,
        namespace: &str,
        selector: Selector,
        arena: &'a Bump,
    ) -> Lookup<&'a [&'a str]> {
        self.query_objects(gvk, namespace, ObjectSelector::List(selector))
            .map(|objects| &*arena.alloc_slice_fill_iter(objects.iter().map(String::as_str)))
    }

    fn get_error(&self, key: ObjectKey<'_>) -> Option<&str> {
        self.find_error(|request| matches!(request, LookupRequest::Objects(query) if query.covers(key)))
    }

    fn get_exemption_error(&self) -> Option<&str> {
        self.find_error(|request| matches!(request, LookupRequest::Permission(_)))
    }

    fn check_exempt_permission(&self) -> Lookup<()> {
        self.get_or_defer(LookupRequest::Permission((self.build_access_review)())).map(drop)
    }
}
