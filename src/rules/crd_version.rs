//! Detects the installed release of a provider from its CRD, since an object in an older API version does not reveal it.

use super::{AccessMode, ResourceDependency, RuleContext, find_kind_validator};
use crate::engine::ObjectView;

const CRD_DEPENDENCY: ResourceDependency = build_crd_dependency(&[]);

/// Declares a dependency on the CRDs named `names`.
pub const fn build_crd_dependency(names: &'static [&'static str]) -> ResourceDependency {
    ResourceDependency {
        group: "apiextensions.k8s.io",
        versions: &["v1"],
        name: "CustomResourceDefinition",
        resource: "customresourcedefinitions",
        projected_fields: &["spec.versions"],
        access: AccessMode::Get(names),
    }
}

/// Returns the entry of `spec.versions` for `version` in the CRD of the validated kind, if that version is served.
pub fn get_served_version<'a>(context: &RuleContext<'a>, version: &str) -> Option<ObjectView<'a>> {
    let name = format!("{}.{}", find_kind_validator(context.gvk)?.resource, context.gvk.group);
    let versions = context
        .get_object(CRD_DEPENDENCY.build_key("", &name))
        .into_option()?
        .get_path("spec.versions")
        .ok()?
        .iter_items()
        .ok()?;
    versions.filter_map(|entry| entry.as_object().ok()).find(|entry| {
        entry.get("name").as_str_or_empty().is_ok_and(|name| name == version)
            && matches!(entry.get("served").as_bool(), Ok(Some(true)))
    })
}

/// Returns the schema of the field at the dotted `path` in `version`, which is an entry of `spec.versions`.
pub fn get_field_schema<'a>(version: &ObjectView<'a>, path: &'a str) -> Option<ObjectView<'a>> {
    let root_schema = version.get_path("schema.openAPIV3Schema").and_then(|schema| schema.as_object());
    path.split('.').try_fold(root_schema.ok()?, |schema, key| {
        schema.get("properties").as_object().ok()?.get(key).as_object().ok()
    })
}
