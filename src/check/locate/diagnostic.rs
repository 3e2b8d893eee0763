//! The input of the locate stage: a finding with a reference to its manifest.

use std::sync::Arc;

use crate::check::index::ManifestId;
use crate::engine::{FieldPath, Finding, Json, Segment};
use crate::redaction::{self, REDACTED, Secrets};
use crate::report::ObjectReference;
use crate::schema::rules::UNKNOWN_FIELD;

/// A finding whose file and line are not resolved yet.
pub struct UnlocatedDiagnostic {
    pub finding: Finding,
    pub subject: Arc<ObjectReference>,
    /// The manifest and field at which the finding is reported. For a rendered topology, they differ from `subject`
    /// and `finding.field`.
    pub manifest_id: ManifestId,
    pub field: FieldPath,
    /// Describes how the value at `field` causes the finding, if it does so indirectly.
    pub provenance: Option<String>,
    /// Whether the value at `field` is secret. If `None`, the keys of `field` decide.
    pub is_secret: Option<bool>,
}

impl UnlocatedDiagnostic {
    /// Creates a diagnostic that is reported at `finding.field`.
    pub fn new(finding: Finding, subject: Arc<ObjectReference>, manifest_id: ManifestId) -> Self {
        Self {
            field: finding.field.clone(),
            finding,
            subject,
            manifest_id,
            provenance: None,
            is_secret: None,
        }
    }

    /// Sets `is_secret` and redacts the finding. `object` is the manifest of `manifest_id`, and `secrets` are those
    /// of its source.
    pub(super) fn redact(&mut self, object: Json, secrets: &Secrets) {
        let field = &self.field;
        let is_unknown_beside_secret =
            self.finding.rule == UNKNOWN_FIELD && redaction::is_beside_secret(field);
        // In flow style, a comma ends an unquoted secret, and its remainder becomes a key without a value.
        if is_unknown_beside_secret && field.resolve_value(object).is_null() {
            self.finding.field.0.last_mut().into_iter().for_each(|key| *key = Segment::Key(REDACTED.into()));
        }
        self.is_secret = Some(
            self.is_secret.unwrap_or_else(|| redaction::is_variable_value(field))
                || is_unknown_beside_secret
                || redaction::is_secret_field(object, field)
                || secrets.is_at(object, field),
        );
        secrets.redact_finding(&mut self.finding);
    }
}
