//! Lists the objects of each kind and validates them.

use std::sync::Arc;

use bumpalo::Bump;
use itertools::Itertools;
use kube::Client;
use kube::api::ListParams;

use super::discovery::{self, ServedKind};
use super::hostnames::{HostnameIndex, HostnameUser};
use super::reader::{AuditScope, LookupCache};
use super::watched_objects::WatchedObjects;
use crate::client::requests::{PAGE_SIZE, RequestError};
use crate::client::{REQUEST_TIMEOUT, requests};
use crate::engine::Decoder;
use crate::pipeline::topology::ClassCache;
use crate::pipeline::{Request, Validator};
use crate::report::{Diagnostic, Failure, ObjectReference, Report};
use crate::rules::tailscale::HostnameUse;
use crate::rules::{Gvk, ObjectReader, Origin, ValidationRequest};

pub struct Auditor<'a> {
    pub client: Client,
    pub namespace: Option<String>,
    pub validator: &'a Validator,
}

#[derive(Default)]
pub(super) struct ObjectAuditResult {
    pub diagnostics: Vec<Diagnostic>,
    pub hostname_user: Option<HostnameUser>,
}

impl Auditor<'_> {
    /// Audits every kind once. `report_progress` is called for each page, with the resource and the object count.
    pub async fn run_once(&self, mut report_progress: impl FnMut(&str, usize)) -> Result<Report, Failure> {
        let (mut report, mut hostnames) = (Report::default(), HostnameIndex::default());
        let config = &self.validator.config;
        let kinds = discovery::discover_kinds(&self.client, config, &mut report).await?;
        discovery::ensure_namespace_exists(&self.client, self.namespace.as_deref()).await?;
        let scope = AuditScope { kinds, watched: WatchedObjects::fetch(&self.client, config, true).await };
        let mut cache = LookupCache::new(&self.client, self.namespace.as_deref());
        for &served in &scope.kinds {
            let resource = served.kind.resource;
            report_progress(resource, report.checked_count);
            let add_results = |results: Vec<ObjectAuditResult>| {
                for ObjectAuditResult { diagnostics, hostname_user } in results {
                    report.diagnostics.extend(diagnostics);
                    report.checked_count += 1;
                    if let Some(user) = hostname_user {
                        let ObjectReference { namespace, name, .. } = (*user.subject).clone();
                        hostnames.set_user((resource, Some(namespace), name), Some(user));
                    }
                }
                report_progress(resource, report.checked_count);
            };
            if let Err(error) = self.audit_kind(served, &scope, &mut cache, add_results).await {
                report.failures.push(served.build_list_error(&error.to_string()));
            }
        }
        report.failures.extend(cache.collect_failures());
        report.diagnostics.extend(hostnames.collect_conflicts(config));
        report.apply_mode(config.mode);
        Ok(report)
    }

    /// Lists the objects of `served`, and calls `add_results` for each page. Only one page is kept in memory.
    pub(super) async fn audit_kind(
        &self,
        served: ServedKind,
        scope: &AuditScope,
        cache: &mut LookupCache,
        mut add_results: impl FnMut(Vec<ObjectAuditResult>),
    ) -> Result<(), RequestError> {
        let (resource, namespace) = (served.to_api_resource(), self.namespace.as_deref());
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let copy_page = |page: &[&str]| page.iter().map(|text| text.to_string()).collect_vec();
            let texts = requests::list_page(
                &self.client,
                &resource,
                namespace,
                &mut params,
                REQUEST_TIMEOUT,
                copy_page,
            )
            .await?;
            add_results(self.audit_objects(served.to_gvk(), &texts, scope, cache).await?);
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    /// Validates the JSON `texts`, adds the objects that the rules requested to `cache`, and repeats until none is
    /// missing. Returns an error if a text cannot be decoded.
    pub(super) async fn audit_objects(
        &self,
        gvk: Gvk<'_>,
        texts: &[String],
        scope: &AuditScope,
        cache: &mut LookupCache,
    ) -> Result<Vec<ObjectAuditResult>, String> {
        loop {
            let pending_requests = {
                let (reader, classes) = (cache.create_reader(scope), ClassCache::default());
                let results = texts
                    .iter()
                    .map(|text| self.validate_object(gvk, text, &reader, &classes))
                    .try_collect()?;
                let pending_requests = reader.take_pending_requests();
                if pending_requests.is_empty() {
                    return Ok(results);
                }
                pending_requests
            };
            cache.resolve_requests(pending_requests).await;
        }
    }

    fn validate_object(
        &self,
        gvk: Gvk,
        text: &str,
        reader: &dyn ObjectReader,
        classes: &ClassCache,
    ) -> Result<ObjectAuditResult, String> {
        let arena = Bump::new();
        let object = Decoder::new(text, &arena).decode_object().map_err(|error| error.to_string())?;
        let request = ValidationRequest { reader, ..ValidationRequest::new(gvk, object, Origin::Audit) };
        let findings =
            self.validator.validate(Request::Audit(&request, classes), &arena, usize::MAX).findings;
        let subject = Arc::new(ObjectReference::new(gvk, object.root));
        let build_diagnostic = |finding| Diagnostic { finding, subject: subject.clone(), location: None };
        let diagnostics = findings.into_iter().map(build_diagnostic).collect();
        let hostname_user =
            HostnameUse::from_object(gvk, object.root, &self.validator.config, &arena).map(|hostname_use| {
                let creation_timestamp =
                    object.root.get_path("metadata.creationTimestamp").as_str_or_empty().into();
                HostnameUser { hostname_use, subject, creation_timestamp }
            });
        Ok(ObjectAuditResult { diagnostics, hostname_user })
    }
}
