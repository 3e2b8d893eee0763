//! Turns a decoded admission request into a validation result or into default values.

use bumpalo::Bump;

use super::admission::AdmissionRequest;
use crate::engine::ValidationResult;
use crate::pipeline::{Request, Validator};
use crate::rules::deletion::ProtectedKind;
use crate::rules::{
    DefaultPatch, Gvk, ObjectReader, Origin, ValidationRequest, find_kind_validator_for_origin,
};

/// The maximum number of findings that a response lists.
const MAX_FINDINGS_IN_RESPONSE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    Validate,
    Mutate,
}

impl Endpoint {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Mutate => "mutate",
        }
    }
}

/// Returns the findings for `admission`, and the default values to add if `endpoint` is `Mutate`.
pub fn dispatch_request<'a>(
    validator: &'a Validator,
    endpoint: Endpoint,
    admission: &AdmissionRequest<'a>,
    reader: &'a dyn ObjectReader,
    arena: &'a Bump,
) -> (ValidationResult, Vec<DefaultPatch>) {
    let Some(request) = admission.request else { return Default::default() };
    let request = ValidationRequest { reader, ..request };
    let request = match (endpoint, admission.operation == "DELETE") {
        (Endpoint::Validate, true) => Request::Delete(&request),
        (Endpoint::Mutate, true) => return Default::default(),
        (Endpoint::Mutate, false)
            if find_kind_validator_for_origin(request.gvk, Origin::Admission).is_some() =>
        {
            return (ValidationResult::default(), validator.compute_default_patches(&request, arena));
        }
        // The pipeline warns about an unknown kind, which reveals a wrong registration of either endpoint.
        (_, false) => Request::Write(&request),
    };
    (validator.validate(request, arena, MAX_FINDINGS_IN_RESPONSE), Vec::new())
}

/// Returns the `kind` label of the metrics, or `None` if no rule applies to `gvk`. The deletes of all control plane
/// kinds share one label.
pub fn find_kind_label(gvk: Gvk, is_delete: bool) -> Option<&'static str> {
    let protected_kinds = if is_delete { &ProtectedKind::PROVIDER_INDEPENDENT[..] } else { &[] };
    match protected_kinds.iter().find(|kind| kind.matches_group_kind(gvk.group, gvk.kind)) {
        Some(kind) => Some(kind.get_group_kind_resource()[1]),
        None => find_kind_validator_for_origin(gvk, Origin::Admission).map(|kind| kind.name),
    }
}
