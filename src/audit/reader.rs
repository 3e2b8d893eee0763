//! Serves the lookups of rules during an audit. Each kind is listed at most once, and indexed by the field that a rule
//! searches, so that a lookup takes time proportional to its result.

use std::cell::RefCell;

use bumpalo::Bump;
use foldhash::HashMap;
use itertools::Itertools;
use kube::Client;
use tokio::time::Instant;

use super::discovery::ServedKind;
use super::watched_objects::WatchedObjects;
use crate::client::REQUEST_TIMEOUT;
use crate::client::lookups::{DeferredReader, LookupRequest, LookupResults, LookupService};
use crate::engine::Json;
use crate::report::Failure;
use crate::rules::{
    AccessMode, Gvk, Lookup, ObjectKey, ObjectReader, Selector, decode_item, iter_dependencies,
    iter_kind_validators,
};

type FieldPaths = &'static [&'static str];
const NAME_PATHS: FieldPaths = &["metadata.name"];

/// The indexes of the objects in a list, by their namespace and the value of a field.
type FieldIndex = HashMap<(String, String), Vec<usize>>;

/// The inputs of validation that discovery provides.
#[derive(Default)]
pub struct AuditScope {
    pub kinds: Vec<ServedKind>,
    pub watched: WatchedObjects,
}

/// The objects that rules have requested so far.
pub struct LookupCache {
    service: LookupService,
    results: LookupResults,
    /// The namespace that is listed, or empty for all namespaces.
    namespace: String,
    /// Keyed by the kind, its version and the indexed paths.
    indexes: RefCell<HashMap<(String, String, FieldPaths), FieldIndex>>,
    is_empty: bool,
}

impl LookupCache {
    pub fn new(client: &Client, namespace: Option<&str>) -> Self {
        Self {
            service: LookupService::with_timeout(client.clone(), REQUEST_TIMEOUT),
            results: LookupResults::default(),
            namespace: namespace.unwrap_or_default().into(),
            indexes: RefCell::default(),
            is_empty: true,
        }
    }

    /// Returns true if no rule has requested an object.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub fn create_reader<'a>(&'a self, scope: &'a AuditScope) -> AuditReader<'a> {
        let api_reader = DeferredReader::new(&self.service, Some(&self.results), &Default::default);
        AuditReader { cache: self, scope, api_reader }
    }

    pub async fn resolve_requests(&mut self, requests: Vec<LookupRequest>) {
        self.is_empty = false;
        self.service
            .resolve_requests(requests, false, Instant::now() + REQUEST_TIMEOUT, &mut self.results)
            .await;
    }

    pub fn collect_failures(&self) -> Vec<Failure> {
        let errors =
            self.results.iter_errors().map(|(request, error)| format!("cannot read {request}: {error}"));
        errors.sorted().map(Failure::new).collect()
    }
}

/// The reader of one validation pass.
pub struct AuditReader<'a> {
    cache: &'a LookupCache,
    scope: &'a AuditScope,
    api_reader: DeferredReader<'a>,
}

impl<'a> AuditReader<'a> {
    /// Returns the requests that had no result. If there are any, the results of the pass must be discarded.
    pub fn take_pending_requests(&self) -> Vec<LookupRequest> {
        self.api_reader.take_pending_requests()
    }

    /// Returns the objects of `gvk` in `namespace` that have `value` at one of `paths`. Returns `None` if no list of the
    /// audit contains these objects.
    fn find_listed_texts(
        &self,
        gvk: Gvk,
        namespace: &str,
        paths: FieldPaths,
        value: &str,
    ) -> Option<Lookup<Vec<&'a str>>> {
        let is_audited = iter_kind_validators().any(|(_, kind)| kind.matches_group_kind(gvk));
        let gvk = if gvk.version.is_empty() && is_audited {
            match self.scope.kinds.iter().find(|served| served.kind.matches_group_kind(gvk)) {
                Some(served) => served.to_gvk(),
                // The kind is not installed or its rule set is disabled, so the user may lack the permission to list it.
                None => return Some(Lookup::Unknown),
            }
        } else {
            has_access_mode(gvk, AccessMode::GetAndList).then_some(gvk)?
        };
        let find_matches = |texts: &'a [String]| {
            let mut indexes = self.cache.indexes.borrow_mut();
            let index = indexes
                .entry((gvk.kind.into(), gvk.version.into(), paths))
                .or_insert_with(|| build_index(texts, paths));
            let matches = index.get(&(namespace.into(), value.into())).into_iter().flatten();
            matches.map(|&text_index| texts[text_index].as_str()).collect()
        };
        (["", namespace].contains(&self.cache.namespace.as_str()))
            .then(|| self.api_reader.list_all_texts(gvk, &self.cache.namespace).map(find_matches))
    }
}

impl ObjectReader for AuditReader<'_> {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        if has_access_mode(key.gvk, AccessMode::Watch) {
            return self.scope.watched.get_text(key).map(|text| decode_item(text, arena));
        }
        match self.find_listed_texts(key.gvk, key.namespace, NAME_PATHS, key.name) {
            Some(Lookup::Found(texts)) => {
                texts.first().map_or(Lookup::NotFound, |text| Lookup::Found(decode_item(text, arena)))
            }
            Some(Lookup::NotFound | Lookup::Unknown) => Lookup::Unknown,
            None => self.api_reader.get_object(key, arena),
        }
    }

    fn list_objects<'a>(
        &'a self,
        gvk: Gvk<'_>,
        namespace: &str,
        selector: Selector,
        arena: &'a Bump,
    ) -> Lookup<&'a [&'a str]> {
        if let Selector::Reference { paths, name } = &selector
            && let Some(texts) = self.find_listed_texts(gvk, namespace, paths, name)
        {
            return texts.map(|texts| &*arena.alloc_slice_copy(&texts));
        }
        self.api_reader.list_objects(gvk, namespace, selector, arena)
    }

    fn get_error(&self, key: ObjectKey<'_>) -> Option<&str> {
        self.api_reader.get_error(key)
    }
}

fn has_access_mode(gvk: Gvk, access: AccessMode) -> bool {
    iter_dependencies().any(|dependency| dependency.access == access && dependency.matches_group_kind(gvk))
}

fn build_index(texts: &[String], paths: FieldPaths) -> FieldIndex {
    let (mut index, mut arena) = (FieldIndex::default(), Bump::new());
    for (text_index, text) in texts.iter().enumerate() {
        arena.reset();
        let object = decode_item(text, &arena);
        let namespace = object.get_path("metadata.namespace").as_str_or_empty();
        for value in paths.iter().filter_map(|path| object.get_path(path).as_str()).unique() {
            index.entry((namespace.into(), value.into())).or_default().push(text_index);
        }
    }
    index
}
