//! Validates the manifests of one source.

use std::cell::LazyCell;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashSet;

use super::assumed_schema::validate_with_assumed_schema;
use super::context::ValidationContext;
use super::duplicates::{find_duplicate_objects, hash_object_name};
use super::hostnames::HostnameUser;
use super::reader::ManifestReader;
use crate::check::baseline::BaselineMatch;
use crate::check::index::{ManifestId, ObjectName, SnapshotSide, SourceId};
use crate::check::input::manifest::{self, Manifest};
use crate::check::input::prescan::KindFilter;
use crate::check::input::read_errors::collect_fatal_parse_errors;
use crate::check::input::source::{Source, SourceKey, SourceRole, is_lfs_or_encrypted};
use crate::check::locate::UnlocatedDiagnostic;
use crate::engine::{
    Escaped, FieldErrorType, FieldPathRef, Finding, FindingCollector, Quoted, Severity, ValidationResult,
};
use crate::pipeline::{ApplyRequest, Request, Validator, report_not_compared};
use crate::report::{Failure, ObjectReference, Report};
use crate::rules::cluster_api::{CLUSTERS, INFRASTRUCTURE_GROUP};
use crate::rules::meta_rules::{self, UNKNOWN_KIND};
use crate::rules::pruning::{is_created_only_by_flux, is_ignored_by_flux};
use crate::rules::removal::report_removed_worker_entries;
use crate::rules::tailscale::HostnameUse;
use crate::rules::{Gvk, Origin, deletion, find_conversion};
use crate::yaml::{self, PositionCursor};

pub const UNAPPLIED_PATCH_CAUSE: &str = "a kustomize patch that was not applied may fix it";
const UNKNOWN_VALUES_CAUSE: &str = "values that are not in the repository may fix it";
const CREATE_ONLY_CAUSE: &str = "Flux does not update an object with ssa: IfNotPresent";
const IGNORED_CAUSE: &str = "Flux does not apply an object with ssa: Ignore or reconcile: disabled";

/// The merged result of validating one or more sources.
#[derive(Default)]
pub struct SourceResult {
    pub diagnostics: Vec<UnlocatedDiagnostic>,
    pub hostname_users: Vec<HostnameUser>,
    /// Contains only the counts and the failures.
    pub report: Report,
    /// The lines for `--verbose`, each with a skipped input and the reason.
    pub skip_reasons: Vec<String>,
}

impl SourceResult {
    pub fn merge(mut self, other: Self) -> Self {
        self.diagnostics.extend(other.diagnostics);
        self.hostname_users.extend(other.hostname_users);
        self.skip_reasons.extend(other.skip_reasons);
        Self { report: self.report.merge(other.report), ..self }
    }
}

/// The result of validating one manifest. Large fields are boxed, since a file may contain many manifests.
struct ManifestResult {
    status: CheckStatus,
    diagnostics: Vec<UnlocatedDiagnostic>,
    hostname_user: Option<Box<HostnameUser>>,
}

enum CheckStatus {
    Checked {
        is_schema_missing: bool,
        /// Whether the object has Cluster API's v1beta1.
        is_v1beta1: bool,
    },
    /// With `--verbose`, contains the manifest's byte offset and the reason.
    Skipped(Option<Box<(usize, String)>>),
    Failed(Box<Failure>),
}

/// Validates each manifest in `source`. `topology_manifests` are those that the topology check has validated.
pub fn check_source(
    id: SourceId,
    source: &Source,
    topology_manifests: &HashSet<ManifestId>,
    context: &ValidationContext,
) -> SourceResult {
    let ValidationContext { kind_filter, is_verbose, .. } = *context;
    let mut result = SourceResult::default();
    let text = match source.read_text() {
        Ok(text) => text,
        Err(_) if source.role != SourceRole::Manifests => "".into(),
        Err(failure) => {
            result.report.failures.push(failure);
            return result;
        }
    };
    let skip_reason = match source.role {
        SourceRole::BuildInput | SourceRole::Unrelated => return result,
        SourceRole::Fragment => Some("it is a part of a kustomization"),
        SourceRole::Template | SourceRole::Excluded => Some("it is a template of a Helm chart"),
        SourceRole::Manifests if is_lfs_or_encrypted(&text) => {
            Some("it is a Git LFS pointer or is encrypted by git-crypt")
        }
        SourceRole::Manifests if !source.get_prescan(kind_filter).needs_parsing() => {
            Some("it contains no kind that has rules or a schema")
        }
        SourceRole::Manifests => None,
    };
    if let Some(reason) = skip_reason {
        result.report.skipped_count =
            yaml::split_documents(&text).iter().filter(|chunk| !chunk.is_blank()).count();
        result.skip_reasons.extend(is_verbose.then(|| format!("{}: {reason}", source.name)));
        return result;
    }

    let to_failed_result = |failure| ManifestResult {
        status: CheckStatus::Failed(Box::new(failure)),
        diagnostics: Vec::new(),
        hostname_user: None,
    };
    let scan = manifest::scan_manifests(
        &text,
        |_| true,
        |manifest| {
            let result = check_manifest(manifest, id, topology_manifests, context);
            Some((result.unwrap_or_else(to_failed_result), hash_object_name(manifest)))
        },
    );
    let name_hashes = scan.results.iter().filter_map(|(_, name_hash)| *name_hash);
    result.diagnostics = find_duplicate_objects(&text, id, name_hashes, &context.validator.config);
    let (report, mut reasons) = (&mut result.report, Vec::new());
    report.failures = collect_fatal_parse_errors(source, &text, &scan.unparsable, kind_filter);
    report.skipped_count = scan.unparsable.len() - report.failures.len();
    if is_verbose && report.failures.is_empty() {
        let format_reason = |error: &yaml::Error| {
            format!("it cannot be parsed, but contains no kind that can have findings: {}", error.message)
        };
        reasons.extend(scan.unparsable.iter().map(|(_, error)| (error.offset, format_reason(error))));
    }
    for (ManifestResult { status, diagnostics, hostname_user }, _) in scan.results {
        result.hostname_users.extend(hostname_user.map(|hostname_user| *hostname_user));
        result.diagnostics.extend(diagnostics);
        match status {
            CheckStatus::Checked { is_schema_missing, is_v1beta1 } => {
                report.v1beta1_count += usize::from(is_v1beta1);
                report.checked_count += 1;
                report.missing_schema_count += usize::from(is_schema_missing);
            }
            CheckStatus::Skipped(reason) => {
                report.skipped_count += 1;
                reasons.extend(reason.map(|reason| *reason));
            }
            CheckStatus::Failed(failure) => report.failures.push(*failure),
        }
    }
    reasons.sort();
    let mut cursor = PositionCursor::new(&text);
    result.skip_reasons = reasons
        .into_iter()
        .map(|(offset, reason)| {
            format!("{}:{}: {reason}", source.name, cursor.advance_to_offset(offset).line)
        })
        .collect();
    result
}

fn check_manifest(
    manifest: &Manifest,
    source: SourceId,
    topology_manifests: &HashSet<ManifestId>,
    context: &ValidationContext,
) -> Result<ManifestResult, Failure> {
    let ValidationContext { validator, crds, kind_filter, store, is_verbose } = *context;
    let (gvk, object, arena) = (manifest.gvk, manifest.node.value, Bump::new());
    let manifest_id =
        ManifestId { side: SnapshotSide::Head, source, document_index: manifest.document_index };
    let subject = LazyCell::new(|| Arc::new(ObjectReference::new(gvk, object)));
    let to_diagnostics = |findings: Vec<_>| {
        findings
            .into_iter()
            .map(|finding| UnlocatedDiagnostic::new(finding, Arc::clone(&subject), manifest_id))
            .collect()
    };
    let to_skipped_status = |reason: &str| {
        let kind = if gvk.kind.is_empty() { "this document" } else { gvk.kind };
        CheckStatus::Skipped(
            is_verbose.then(|| Box::new((manifest.node.span.start, format!("{kind} {reason}")))),
        )
    };
    let is_v1beta1 =
        gvk.version == "v1beta1" && gvk.group != INFRASTRUCTURE_GROUP && find_conversion(gvk).is_some();
    let (crd, has_rules) =
        (crds.find_crd(gvk)?, validator.config.find_kind_validators(gvk, Origin::Manifest).next().is_some());
    if crd.is_none() && !has_rules {
        let diagnostics = to_diagnostics(report_unknown_kind(gvk, kind_filter, validator).findings);
        let status = if topology_manifests.contains(&manifest_id) {
            CheckStatus::Checked { is_schema_missing: true, is_v1beta1 }
        } else {
            to_skipped_status("has no rules and no schema")
        };
        return Ok(ManifestResult { status, diagnostics, hostname_user: None });
    }

    // If a gate excludes the object from its rules, a failed lookup of its old version is not reported.
    let is_validated = crd.is_some() || kind_filter.passes_gate(gvk, object);
    let (mut findings, name) = (Vec::new(), ObjectName::from_object(gvk, object));
    let old = match store.find_old_object(gvk, name, source, crd.is_some(), &arena) {
        Ok(BaselineMatch::Found(old)) => Some(old),
        Ok(BaselineMatch::Indeterminate(reason)) if is_validated => {
            findings = report_not_compared(&validator.config, &reason).findings;
            None
        }
        Err(failure) if is_validated => return Err(failure),
        _ => None,
    };
    let reader = ManifestReader::new(store, crds, source);
    let has_other_mutators =
        store.client.zip(crd).is_some_and(|(client, crd)| client.has_other_mutators(gvk.group, &crd.plural));
    let request =
        ApplyRequest { old, reader: &reader, crd, has_other_mutators, ..ApplyRequest::new(gvk, object) };
    let result = validator.validate(Request::Apply(&request), &arena, usize::MAX);
    let assumed_findings = validate_with_assumed_schema(&request, &result.findings, context);
    let has_schema = crd.is_some() || assumed_findings.is_some();
    findings.extend(assumed_findings.into_iter().flatten());
    let is_patched = store.head[source].is_patched(name);
    let old_source = store
        .baseline
        .and_then(|baseline| Some(&baseline.snapshot[baseline.find_source(&store.head[source].key)?]));
    // Unknown values may set a field that is absent, in the head or, if the head no longer has any, in the base.
    let incomplete_object = match store.head[source].has_unknown_values() {
        true => Some(object),
        false => old.filter(|_| old_source.is_some_and(Source::has_unknown_values)),
    };
    let is_flux_output =
        matches!(&store.head[source].key, SourceKey::Deployment(key) if key.kind == "Kustomization");
    let skip_cause = match is_flux_output {
        true if is_ignored_by_flux(object) => Some(IGNORED_CAUSE),
        true if old.is_some() && is_created_only_by_flux(object) => Some(CREATE_ONLY_CAUSE),
        _ => None,
    };
    findings.extend(result.findings.into_iter().map(|finding| {
        let is_absent = |object| {
            finding.error_type == FieldErrorType::Required || finding.field.resolve_value(object).is_zero()
        };
        match () {
            _ if is_patched => downgrade_to_warning(finding, UNAPPLIED_PATCH_CAUSE),
            _ if let Some(cause) = skip_cause => downgrade_to_warning(finding, cause),
            _ if incomplete_object.is_some_and(is_absent) => {
                downgrade_to_warning(finding, UNKNOWN_VALUES_CAUSE)
            }
            _ => finding,
        }
    }));
    if let Some(old) =
        old.filter(|_| CLUSTERS.matches_group_kind(gvk) && validator.config.is_enabled(&deletion::RULE_SET))
    {
        let mut collector = FindingCollector::new(&validator.config.policy, usize::MAX);
        report_removed_worker_entries(old, object, &mut collector);
        findings.extend(collector.into_result().findings);
    }

    let hostname_user =
        HostnameUse::from_object(gvk, object, &validator.config, &arena).map(|hostname_use| {
            let old_use = old
                .filter(|old| Gvk::from_object(*old) == gvk)
                .and_then(|old| HostnameUse::from_object(gvk, old, &validator.config, &arena));
            let is_preexisting = old_use.is_some_and(|old_use| old_use.hostname == hostname_use.hostname);
            Box::new(HostnameUser {
                hostname_use,
                subject: Arc::clone(&subject),
                manifest_id,
                is_preexisting,
            })
        });
    let is_custom = gvk.group.contains('.') && !gvk.group.ends_with(".k8s.io");
    let status = if is_validated || !findings.is_empty() {
        CheckStatus::Checked { is_schema_missing: !has_schema && is_custom, is_v1beta1 }
    } else {
        to_skipped_status("has none of the annotations that its rules apply to")
    };
    Ok(ManifestResult { status, diagnostics: to_diagnostics(findings), hostname_user })
}

/// Reports a `gvk` without rules or a schema if it is a probable misspelling, or an unknown version of a known kind.
fn report_unknown_kind(gvk: Gvk, kind_filter: &KindFilter, validator: &Validator) -> ValidationResult {
    match kind_filter.find_misspelled_kind(gvk) {
        Some(suggested) => {
            let (field, actual, suggested) = if suggested.name == gvk.kind {
                ("apiVersion", gvk.group, suggested.group)
            } else {
                ("kind", gvk.kind, suggested.name)
            };
            let problem = if actual.is_empty() {
                "apiVersion has no API group".into()
            } else {
                format!("{} is not known", Quoted::from_text(actual))
            };
            let message = format_args!(
                "{problem}, so the object was not validated; did you mean \"{}\"?",
                Escaped(suggested)
            );
            meta_rules::report_skipped(
                &validator.config,
                UNKNOWN_KIND,
                &FieldPathRef::ROOT.join_key(field),
                message,
            )
        }
        None if kind_filter.has_rules(gvk) => meta_rules::report_unknown_kind(&validator.config, gvk),
        None => ValidationResult::default(),
    }
}

/// Downgrades a denial that the cluster may never give. `cause` says why it may not apply.
pub fn downgrade_to_warning(mut finding: Finding, cause: &str) -> Finding {
    if finding.severity == Severity::Deny {
        finding.severity = Severity::Warn;
        finding.message += &format!(" (only a warning, because {cause})");
    }
    finding
}
