//! Computes the object that the API server stores when a manifest is applied to an existing object.

use bumpalo::Bump;

use super::server_side_apply::{FieldOwnership, merge_apply};
use crate::engine::Json;

/// The field managers that apply manifests from a repository, and remove the fields that a manifest omits.
const APPLY_FIELD_MANAGERS: [&str; 6] = [
    "kubectl",
    "kubectl-client-side-apply",
    "helm",
    "helm-controller",
    "kustomize-controller",
    "argocd-controller",
];

/// Returns `manifest` with the fields of the stored object `old` that other field managers own. If `managedFields`
/// cannot be used, those are assumed to be the finalizers and `controller_set_fields`.
pub fn apply_manifest<'a>(
    manifest: Json<'a>,
    old: Json<'a>,
    controller_set_fields: impl Iterator<Item = &'static str>,
    arena: &'a Bump,
) -> Json<'a> {
    if old.get_path("metadata.uid").is_null() {
        return manifest;
    }
    let (mut owners, managers) =
        (FieldOwnership::default(), old.get_path("metadata.managedFields").as_items());
    for manager in managers {
        let field_sets = if is_apply_manager(*manager, managers) {
            &mut owners.applier_sets
        } else {
            &mut owners.other_sets
        };
        field_sets.push(manager.get("fieldsV1"));
    }
    // An entry in another API version may have other field names.
    let has_comparable_fields = |manager: &Json| {
        manager.get("apiVersion") == manifest.get("apiVersion") || !is_apply_manager(*manager, managers)
    };
    if !managers.is_empty() && managers.iter().all(has_comparable_fields) {
        let stored =
            old.with_path("metadata", old.get("metadata").without_keys(&["managedFields"], arena), arena);
        return merge_apply(manifest, stored, &owners, arena);
    }
    let stored =
        controller_set_fields.chain(["metadata.finalizers"]).filter(|field| !old.get_path(field).is_null());
    stored.fold(manifest, |object, field| object.with_default(field, old.get_path(field), arena))
}

/// Returns whether `manager` is one of `APPLY_FIELD_MANAGERS`. If none of `managers` is, any server-side applier other
/// than Cluster API counts.
fn is_apply_manager(manager: Json, managers: &[Json]) -> bool {
    let is_known = |manager: &Json| APPLY_FIELD_MANAGERS.contains(&manager.get("manager").as_str_or_empty());
    let applies = manager.get("operation").as_str_or_empty() == "Apply"
        && !manager.get("manager").as_str_or_empty().starts_with("capi-");
    manager.get("subresource").is_null() && (is_known(&manager) || applies && !managers.iter().any(is_known))
}
