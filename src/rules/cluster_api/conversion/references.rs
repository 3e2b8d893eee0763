//! The two types that replace v1beta1's `ObjectReference`.

use crate::rules::conversion::FieldMapping::{self, Dropped, Include, Transformed};
use crate::rules::conversion::Transform::ApiGroup;

/// A reference to a template of a class or of a remediation, which keeps its `apiVersion`.
pub const TEMPLATE_REFERENCE: &[FieldMapping] =
    &[Dropped("namespace"), Dropped("fieldPath"), Dropped("resourceVersion"), Dropped("uid")];

/// A reference whose version Cluster API reads from the contract label of the target's CRD.
pub const CONTRACT_REFERENCE: &[FieldMapping] =
    &[Include(TEMPLATE_REFERENCE), Transformed("apiVersion", "apiGroup", ApiGroup)];
