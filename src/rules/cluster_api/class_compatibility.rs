//! The template kinds that must stay the same when a ClusterClass is updated, or a Cluster changes its class.

use super::compare::is_defined;
use super::topology_entry::{DEPLOYMENTS, POOLS, find_worker_class};
use crate::engine::{
    Field, FieldContext, FieldPath, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules,
};
use crate::rules::Gvk;

rules! {
    CLASS_COMPATIBLE = Rule::deny("capi/class-compatible", "the template's reference, or spec.topology.classRef.name", "The API group or kind of a class's template changes.")
        .with_details(
            "This applies to the infrastructure, the control plane, its machines, and the infrastructure of worker classes \
             that keep their name. It also applies between two classes when a Cluster changes its class. Adding or removing \
             `machineInfrastructure` gets a warning, since Cluster API accepts that up to 1.12.",
        )
        .with_example(
            "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: small}
spec:
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: small}
  infrastructure:",
            "    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: DevClusterTemplate, name: small}",
            "    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: DockerClusterTemplate, name: small-v2}",
        )
        .with_old_example("    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: DockerClusterTemplate, name: small}");
}

/// A template of the new class whose group or kind differs from the old class's.
struct Incompatibility<'a> {
    field: Field<'a>,
    description: String,
    is_release_dependent: bool,
}

/// Validates the update of a class from `old_spec` to `spec`.
pub fn validate_class_update(
    old_spec: Json<'_>,
    spec: &ObjectView,
    collector: &mut FindingCollector,
) -> FieldResult {
    for Incompatibility { field, description, is_release_dependent } in
        find_incompatibilities(old_spec, spec)?
    {
        collector.report_field(CLASS_COMPATIBLE, &field).skip_ratcheting().warn_if(is_release_dependent).emit_forbidden(format_args!(
            "{description}, which existing Clusters cannot follow; restore it, or create a new ClusterClass"
        ));
    }
    Ok(())
}

/// Validates the change of a Cluster's class, and reports at its `reference` to the new class.
pub fn validate_class_change<'a>(
    old_spec: Json<'a>,
    new_spec: Json<'a>,
    reference: &Field,
    scope: &'a FieldContext<'a>,
    collector: &mut FindingCollector,
) -> FieldResult {
    // A field of the wrong type is reported for the class, not for its Clusters.
    let incompatibilities =
        find_incompatibilities(old_spec, &ObjectView::from_root(new_spec, scope)).unwrap_or_default();
    for Incompatibility { field, description, is_release_dependent } in incompatibilities {
        collector.report_field(CLASS_COMPATIBLE, reference).skip_ratcheting().warn_if(is_release_dependent).emit_forbidden(format_args!(
            "the ClusterClass {} is incompatible with the current one: in {}, {description}; choose a class with the \
             same kinds of templates",
            reference.to_quoted(),
            FieldPath::from(&field.path)
        ));
    }
    Ok(())
}

fn find_incompatibilities<'a>(
    old_spec: Json<'_>,
    spec: &ObjectView<'a>,
) -> FieldResult<Vec<Incompatibility<'a>>> {
    let mut incompatibilities = Vec::new();
    for keys in ["infrastructure", "controlPlane", "controlPlane.machineInfrastructure"] {
        incompatibilities.extend(compare_templates(old_spec.get_path(keys), spec.get_path(keys)?)?);
    }
    let (old, field) = (
        old_spec.get_path("controlPlane.machineInfrastructure"),
        spec.get_path("controlPlane.machineInfrastructure")?,
    );
    if is_defined(old) != is_defined(field.as_json()) {
        let description =
            format!("the machine template is {}", if is_defined(old) { "removed" } else { "added" });
        incompatibilities.push(Incompatibility { field, description, is_release_dependent: true });
    }
    for list_keys in [DEPLOYMENTS, POOLS] {
        for entry in spec.get_path(list_keys)?.iter_items()? {
            if let Some(old) = find_worker_class(old_spec, list_keys, entry.as_json().get("class")) {
                incompatibilities.extend(compare_templates(
                    old.get("infrastructure"),
                    entry.as_object()?.get("infrastructure"),
                )?);
            }
        }
    }
    Ok(incompatibilities)
}

/// Compares two objects that each have a `templateRef` or, from Cluster API 1.15, an inline `template`.
fn compare_templates<'a>(old: Json<'_>, new: Field<'a>) -> FieldResult<Option<Incompatibility<'a>>> {
    let select_key =
        |parent: Json<'_>| if parent.get("templateRef").is_null() { "template" } else { "templateRef" };
    let (old, field) = (old.get(select_key(old)), new.as_object()?.get(select_key(new.as_json())));
    let is_comparable = |template: Json<'_>| {
        ["apiVersion", "kind"]
            .iter()
            .all(|key| !template.get(key).is_zero() && !template.get(key).is_placeholder())
    };
    let (old_gvk, new_gvk) = (Gvk::from_object(old), Gvk::from_object(field.as_json()));
    let (part, from, to) = match is_comparable(old) && is_comparable(field.as_json()) {
        true if old_gvk.kind != new_gvk.kind => ("kind", old_gvk.kind, new_gvk.kind),
        true if old_gvk.group != new_gvk.group => ("API group", old_gvk.group, new_gvk.group),
        _ => return Ok(None),
    };
    let description =
        format!("the {part} changes from {} to {}", Quoted::from_text(from), Quoted::from_text(to));
    Ok(Some(Incompatibility { field, description, is_release_dependent: false }))
}
