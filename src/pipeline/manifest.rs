//! Validates a manifest: converts the old object, simulates `kubectl apply`, and validates the result.

use bumpalo::Bump;

use super::manifest_apply::apply_manifest;
use super::object::{ApplyRequest, validate_object};
use super::rule_runner::select_kinds;
use crate::engine::{FieldPathRef, Quoted, ValidationResult};
use crate::rules::meta_rules::{self, NOT_COMPARED};
use crate::rules::{Config, Gvk, SubmittedObjects, convert_to_version};

pub fn validate_manifest<'a>(
    config: &Config,
    request: &ApplyRequest<'a>,
    arena: &'a Bump,
    max_findings: usize,
) -> ValidationResult {
    let old = request.old.and_then(|old| convert_to_version(old, request.gvk, arena));
    let kinds = config.find_kind_validators(request.gvk, request.origin);
    let controller_set_fields = kinds.flat_map(|kind| kind.controller_set_fields).copied();
    let object =
        old.map_or(request.object, |old| apply_manifest(request.object, old, controller_set_fields, arena));
    let submitted = SubmittedObjects { object: request.object, old: old.and(request.old) };
    let mut result = validate_object(
        config,
        &ApplyRequest { object, old, ..*request },
        submitted,
        &[],
        arena,
        max_findings,
    );

    if !result.is_denied() && config.has_rules_only_in_other_versions(request.gvk) {
        result.merge(meta_rules::report_unknown_kind(config, request.gvk));
    }
    if let (Some(unconverted), None) = (request.old, old)
        && is_validated(config, request, arena)
    {
        let version = Quoted::from_text(Gvk::from_object(unconverted).version);
        result.merge(report_not_compared(
            config,
            &format!("the old object has API version {version}, which cannot be converted"),
        ));
    }
    result
}

/// Returns the warning that an object is validated as a create because of `reason`, although it may be an update.
pub fn report_not_compared(config: &Config, reason: &str) -> ValidationResult {
    let message =
        format_args!("{reason}, so the object is checked as a create, and the rules for updates are skipped");
    let metadata = FieldPathRef::ROOT.join_key("metadata");
    meta_rules::report_skipped(config, NOT_COMPARED, &metadata.join_key("name"), message)
}

/// Returns false if the object has no schema, and no filter of its kind selects it.
fn is_validated<'a>(config: &Config, request: &ApplyRequest<'a>, arena: &'a Bump) -> bool {
    let create = request.to_validation_request(request.object, None, arena);
    request.crd.is_some() || !select_kinds(config, &create, arena).is_empty()
}
