//! The steps that manifests and rendered objects share: defaulting, schema, rules, exceptions and redaction.

use bumpalo::Bump;

use super::exception::{Exception, check_exempt_permission};
use super::{defaulting, rule_runner};
use crate::engine::{FieldErrorType, FieldPath, Finding, Json, Object, ValidationResult};
use crate::redaction::redact_findings;
use crate::rules::{
    Config, Gvk, NoopReader, ObjectReader, Origin, SubmittedObjects, ValidationRequest, list_older_fields,
};
use crate::schema::{self, Crd, Reencoding, SchemaRequest, SchemaResult};

/// An object that no API server has processed yet. If `old` is set, the request is an update.
#[derive(Clone, Copy)]
pub struct ApplyRequest<'a> {
    pub gvk: Gvk<'a>,
    pub object: Json<'a>,
    /// May have any version of the kind.
    pub old: Option<Json<'a>>,
    pub origin: Origin,
    pub reader: &'a dyn ObjectReader,
    /// Schema validation is skipped if this is `None`.
    pub crd: Option<&'a Crd>,
    /// Whether another mutating webhook is registered for the kind, which could add a required field.
    pub has_other_mutators: bool,
}

impl<'a> ApplyRequest<'a> {
    /// Returns the create of a manifest, without a schema and without access to other objects.
    pub fn new(gvk: Gvk<'a>, object: Json<'a>) -> Self {
        let origin = Origin::Manifest;
        Self { gvk, object, old: None, origin, reader: &NoopReader, crd: None, has_other_mutators: false }
    }

    /// Returns `object` with the fields that `/mutate` adds.
    pub fn apply_webhook_defaults(&self, config: &Config, arena: &'a Bump) -> Json<'a> {
        let request = self.to_validation_request(self.object, self.old, arena);
        defaulting::apply_webhook_defaults(config, &request, self.object, arena)
    }

    /// Returns `object` with the defaults that its own project sets, such as Cluster API.
    pub fn apply_upstream_defaults(&self, config: &Config, arena: &'a Bump) -> Json<'a> {
        defaulting::apply_upstream_defaults(config, (self.gvk, self.origin), self.object, self.old, arena)
    }

    pub(super) fn to_validation_request(
        self,
        object: Json<'a>,
        old: Option<Json<'a>>,
        arena: &'a Bump,
    ) -> ValidationRequest<'a> {
        ValidationRequest {
            old: old.map(|old| Object::new(old, arena)),
            reader: self.reader,
            ..ValidationRequest::new(self.gvk, Object::new(object, arena), self.origin)
        }
    }
}

/// Defaults and validates `request.object` in the order of the API server. `request.old` must have the same version.
///
/// `submitted` are the objects before the caller merged or converted them.
/// `null_paths` are the fields that server-side apply sends as null, which is an error if the schema has no default.
pub fn validate_object<'a>(
    config: &Config,
    request: &ApplyRequest<'a>,
    submitted: SubmittedObjects<'a>,
    null_paths: &[FieldPath],
    arena: &'a Bump,
    max_findings: usize,
) -> ValidationResult {
    let apply_upstream_defaults = |object, old| {
        defaulting::apply_upstream_defaults(config, (request.gvk, request.origin), object, old, arena)
    };
    let mut object = apply_upstream_defaults(request.apply_webhook_defaults(config, arena), request.old);
    let mut old = request.old.map(|old| apply_upstream_defaults(old, None));
    let schema_result = request.crd.map(|crd| {
        let kinds = config.find_kind_validators(request.gvk, request.origin);
        let reencoding =
            kinds.map(|kind| (kind.predict_reencoding)(request.object)).fold(Reencoding::Never, Ord::max);
        let schema_request =
            SchemaRequest { object, old, has_other_mutators: request.has_other_mutators, reencoding };
        let mut schema_result = crd.validate_object(request.gvk.version, schema_request, arena);
        report_null_fields(&mut schema_result, null_paths);
        (object, old) = (schema_result.object, schema_result.old);
        schema_result
    });
    // Without a CRD, the conversion table still knows the fields that the version has replaced.
    let schema_result = schema_result.or_else(|| {
        let older_fields = (request.origin == Origin::Manifest)
            .then(|| list_older_fields(request.gvk, request.object, arena))?;
        Some(SchemaResult::from_moved_fields(object, old, older_fields))
    });
    let request =
        ValidationRequest { submitted: Some(submitted), ..request.to_validation_request(object, old, arena) };
    let kinds = rule_runner::select_kinds(config, &request, arena);
    let mut result = rule_runner::collect_new_findings(config, &request, kinds, arena, max_findings);
    if let Some(mut schema_result) = schema_result {
        schema_result.findings.retain_mut(|finding| finding.apply_policy(&config.policy));
        result = schema_result.merge_with_rule_result(result);
    }
    finalize_result(&mut result, &request);
    result
}

/// Applies the exception of the object of `request` to `result`, and redacts the secrets of the old and new object.
pub fn finalize_result(result: &mut ValidationResult, request: &ValidationRequest) {
    if result.is_denied()
        && let Some(exception) = Exception::from_object(request.object.root)
    {
        let waived_rules = exception.waive_denials(&mut result.findings, || check_exempt_permission(request));
        result.record_waived_rules(waived_rules);
    }
    let objects = [request.object].into_iter().chain(request.old);
    redact_findings(&mut result.findings, objects.map(|object| object.root));
}

fn report_null_fields(result: &mut SchemaResult, null_paths: &[FieldPath]) {
    for field in null_paths.iter().cloned() {
        if field.resolve_value(result.object).is_null()
            && result.findings.iter().all(|finding| finding.field != field)
        {
            let message = "is null, which server-side apply sends unchanged and the CRD rejects; omit the field or set a value";
            result.findings.push(Finding::new(
                schema::WRONG_TYPE,
                FieldErrorType::Invalid,
                field,
                message.into(),
            ));
        }
    }
}
