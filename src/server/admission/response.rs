//! Encodes the response of an AdmissionReview.

use std::collections::BTreeMap;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use serde::Serialize;

use super::request::AdmissionRequest;
use crate::engine::{Finding, Quoted, Severity, ValidationResult};
use crate::rules::DefaultPatch;
use crate::rules::cluster_api::is_core_api_group;
use crate::rules::meta_rules::MORE_FINDINGS;

/// The API server truncates each warning to `MAX_WARNING_CHARS`, and drops warnings once their total length exceeds
/// `MAX_TOTAL_WARNING_CHARS`.
const MAX_WARNING_CHARS: usize = 256;
const MAX_TOTAL_WARNING_CHARS: usize = 4096;
/// A shorter warning would be truncated before the invalid value.
const MIN_WARNING_CHARS: usize = 128;
/// Keeps "would be denied" visible after a long field path.
const MIN_MESSAGE_CHARS: usize = 16;

/// The response's `auditAnnotations`: comma-separated rule ids, keyed by outcome, such as `denied`.
pub type AuditAnnotations = BTreeMap<&'static str, String>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionReview<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: AdmissionResponse<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "AuditAnnotations::is_empty")]
    audit_annotations: AuditAnnotations,
}

/// kubectl prints `details.causes` and omits `message`. Other clients show only `message`.
#[derive(Serialize)]
struct Status<'a> {
    status: &'a str,
    code: u16,
    reason: &'a str,
    message: String,
    details: StatusDetails<'a>,
}

#[derive(Serialize)]
struct StatusDetails<'a> {
    group: &'a str,
    kind: &'a str,
    name: &'a str,
    causes: Vec<StatusCause>,
}

#[derive(Serialize)]
struct StatusCause {
    reason: &'static str,
    field: String,
    message: String,
}

/// Returns the JSON of the AdmissionReview that responds to `admission`.
pub fn encode_review(
    admission: &AdmissionRequest,
    result: &ValidationResult,
    patches: &[DefaultPatch],
    audit_annotations: AuditAnnotations,
) -> anyhow::Result<Vec<u8>> {
    let response = AdmissionResponse {
        uid: admission.uid,
        allowed: !result.is_denied(),
        status: result.is_denied().then(|| build_status(admission, result)),
        warnings: format_warnings(result),
        patch_type: (!patches.is_empty()).then_some("JSONPatch"),
        patch: (!patches.is_empty()).then(|| encode_json_patch(patches)).transpose()?,
        audit_annotations,
    };
    let mut body = Vec::with_capacity(512 + 768 * result.findings.len());
    // jiter escapes strings many bytes at a time, which matters because a denial contains each message twice.
    jiter::serde::write_to_vec(
        &mut body,
        &AdmissionReview { api_version: admission.api_version, kind: "AdmissionReview", response },
    )?;
    Ok(body)
}

fn build_status<'a>(admission: &AdmissionRequest<'a>, result: &ValidationResult) -> Status<'a> {
    let build_cause = |finding: &Finding| {
        let (reason, label) = finding.error_type.get_reason_and_label();
        let message = [label, ": ", &finding.message, " [", finding.rule.id, "]"].concat();
        StatusCause { reason, field: finding.field.to_path_string(), message }
    };
    let causes: Vec<_> = result.iter_findings(Severity::Deny).map(build_cause).collect();
    let is_cluster_api_kind = is_core_api_group(admission.gvk.group);
    let (code, reason, summary) = match admission.operation {
        "DELETE" => (403, "Forbidden", "cannot be deleted"),
        // A forced apply reacts to status 422 by deleting the object, which for these kinds deletes machines.
        _ if is_cluster_api_kind => (403, "Forbidden", "is denied"),
        _ => (422, "Invalid", "is invalid"),
    };
    let causes_length: usize = causes.iter().map(|cause| cause.field.len() + cause.message.len() + 4).sum();
    let mut message = String::with_capacity(128 + causes_length);
    _ = write!(message, "{} {} {summary}", admission.gvk.kind, Quoted::from_text(admission.name));
    for (index, cause) in causes.iter().enumerate() {
        message.extend([if index == 0 { ": " } else { ", " }, &cause.field, ": ", &cause.message]);
    }
    // With `force` enabled, Flux deletes an object if the error contains these phrases. A quoted value can contain
    // them.
    if is_cluster_api_kind {
        message =
            message.replace("is immutable", "is-immutable").replace("immutable field", "immutable-field");
    }
    if result.omitted_count > 0 {
        message += &format!(", and {} more findings", result.omitted_count);
    }
    let details =
        StatusDetails { group: admission.gvk.group, kind: admission.gvk.kind, name: admission.name, causes };
    Status { status: "Failure", code, reason, message, details }
}

/// Formats as many warnings as fit in `MAX_TOTAL_WARNING_CHARS`, shortening them if there are many. The last warning
/// has the number of omitted findings.
fn format_warnings(result: &ValidationResult) -> Vec<String> {
    let format_omitted_count = |count| {
        format!("{count} more findings are not shown; `clustergate check` lists all [{}]", MORE_FINDINGS.id)
    };
    let findings = result.iter_findings(Severity::Warn);
    let (count, mut remaining_chars) =
        (findings.clone().count(), MAX_TOTAL_WARNING_CHARS - MIN_WARNING_CHARS);
    let max_chars = (remaining_chars / count.max(1)).clamp(MIN_WARNING_CHARS, MAX_WARNING_CHARS);
    let mut warnings: Vec<_> = (findings.map(|finding| format_warning(finding, max_chars)))
        .take_while(|text| {
            remaining_chars
                .checked_sub(text.chars().count())
                .map(|difference| remaining_chars = difference)
                .is_some()
        })
        .collect();
    let omitted_count = result.omitted_count + count - warnings.len();
    warnings.extend((omitted_count > 0).then(|| format_omitted_count(omitted_count)));
    warnings
}

/// Formats `field: message [rule id]`. If that exceeds `max_chars`, the message is truncated and the rule id is kept.
fn format_warning(finding: &Finding, max_chars: usize) -> String {
    let (field, id) = (finding.field.to_path_string(), finding.rule.id);
    let min_chars = field.len() + MIN_MESSAGE_CHARS + id.len() + ": ... []".len();
    let max_text_chars = max_chars.max(min_chars).min(MAX_WARNING_CHARS) - " []".len() - id.len();
    let text = [&field, ": ", &finding.message].concat();
    if text.chars().count() <= max_text_chars {
        return [&text, " [", id, "]"].concat();
    }
    format!("{}... [{id}]", text.chars().take(max_text_chars - "...".len()).collect::<String>())
}

fn encode_json_patch(patches: &[DefaultPatch]) -> serde_json::Result<String> {
    let build_operation = |patch: &DefaultPatch| {
        let path = PointerBuf::from_tokens(patch.field.split('.'));
        Ok(PatchOperation::Add(AddOperation { path, value: serde_json::to_value(patch.value)? }))
    };
    let operations = patches.iter().map(build_operation).collect::<serde_json::Result<Vec<_>>>()?;
    Ok(BASE64_STANDARD.encode(serde_json::to_vec(&operations)?))
}
