//! Attributes the findings of a topology to the manifests that cause them.

use std::sync::Arc;

use bumpalo::Bump;

use super::classes::ResolvedClusterClass;
use super::input::TopologyInput;
use crate::check::locate::UnlocatedDiagnostic;
use crate::check::store::ObjectStore;
use crate::check::validate::source::{UNAPPLIED_PATCH_CAUSE, downgrade_to_warning};
use crate::engine::{FieldPath, Json, Segment};
use crate::redaction::{Secrets, is_beside_secret, is_secret_field};
use crate::report::ObjectReference;
use crate::rules::{Gvk, find_conversion};
use crate::topology::{Provenance, SourceDocument, TopologyCluster, TracedFinding, parse_field_path};

/// Returns a diagnostic at the cause of each of `findings`, which belong to `input`, a Cluster or a ClusterClass.
/// If the cause is in no manifest, the diagnostic is at the reference to the ClusterClass.
pub fn build_diagnostics(
    store: ObjectStore,
    findings: Vec<TracedFinding>,
    input: &TopologyInput,
    resolved_class: Option<&ResolvedClusterClass>,
) -> Vec<UnlocatedDiagnostic> {
    if findings.is_empty() {
        return Vec::new();
    }
    let arena = Bump::new();
    let object = input.decode_value(&arena);
    let subject = Arc::new(ObjectReference::new(Gvk::from_object(object), object));
    let is_patched = [input].into_iter().chain(resolved_class.into_iter().flat_map(ResolvedClusterClass::iter_inputs)).any(|input| {
            matches!(input, TopologyInput::Manifest(manifest) if store.get_snapshot(manifest.manifest_id.side)[manifest.manifest_id.source].is_patched(manifest.get_name()))
        });
    let reference = match (input.get_manifest_id(), TopologyCluster::new(object)) {
        (Some(manifest_id), Some(cluster)) => Some((manifest_id, cluster.get_class_field())),
        _ => resolved_class
            .and_then(|resolved_class| resolved_class.input.get_manifest_id())
            .map(|manifest_id| (manifest_id, "metadata.name")),
    };
    let secrets = resolved_class.map(|resolved_class| {
        let mut secrets = Secrets::default();
        resolved_class.class.collect_secrets(TopologyCluster::new(object).as_slice(), &mut secrets);
        secrets
    });
    let to_diagnostic = |TracedFinding { finding, provenance: cause }| {
        let cause_input = resolved_class
            .and_then(|resolved_class| resolved_class.find_input(&cause.document))
            .unwrap_or(input);
        let is_rendered_secret = finding.field != cause.field && may_be_secret(&finding.field);
        let (manifest_id, field) = match cause_input.get_manifest_id() {
            Some(manifest_id) => (manifest_id, find_manifest_field(cause_input, &cause)),
            None => reference.map(|(manifest_id, field)| (manifest_id, parse_field_path(field, &[])))?,
        };
        let finding = if is_patched { downgrade_to_warning(finding, UNAPPLIED_PATCH_CAUSE) } else { finding };
        let is_secret = secrets.as_ref().map(|secrets| {
            is_rendered_secret
                || !secrets.is_empty() && secrets.is_at(cause_input.decode_value(&Bump::new()), &field)
        });
        Some(UnlocatedDiagnostic {
            finding,
            subject: subject.clone(),
            manifest_id,
            field,
            provenance: cause.description,
            is_secret,
        })
    };
    findings.into_iter().filter_map(to_diagnostic).collect()
}

/// Returns whether the rendered `field` is a secret field, or is or is inside a list whose items have one. The variable
/// that such a field is traced to need not be declared as a password.
fn may_be_secret(field: &FieldPath) -> bool {
    let item = FieldPath([&field.0[..], &[Segment::Index(0)]].concat());
    is_secret_field(Json::Null, field) || is_beside_secret(&item)
}

/// Returns the field of `provenance` in `input`. The manifest of a template may have another API version than the one in
/// which the ClusterClass reads it.
pub fn find_manifest_field(input: &TopologyInput, provenance: &Provenance) -> FieldPath {
    if let (SourceDocument::Template(reference), TopologyInput::Manifest(manifest)) =
        (&provenance.document, input)
        && reference.to_gvk().version != manifest.get_gvk().version
        && let Some(conversion) = find_conversion(reference.to_gvk())
    {
        return conversion.find_source_path(&provenance.field, input.decode_value(&Bump::new()));
    }
    provenance.field.clone()
}
