//! The Go templates that generate the names of machines, and of a topology's objects.

use super::examples::{CLASS, DEPLOYMENT};
use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Quoted, Rule, rules};
use crate::go::template::{NameVariable, generate_name};
use crate::schema::names::DNS_SUBDOMAIN;

rules! {
    MACHINE_NAMING = Rule::deny("capi/machine-naming", "machineNaming.template", "The template for machine names does not generate a unique, valid name.")
        .with_details(
            "It must contain the exact text `{{ .random }}`, and may use Go's builtin functions, `.cluster.name`, and \
             `.kubeadmControlPlane.name` or `.machineSet.name`.",
        )
        .with_example(
            DEPLOYMENT,
            "  machineNaming: {template: '{{ .machineSet.name }}'}",
            "  machineNaming: {template: '{{ .machineSet.name }}-{{ .random }}'}",
        );
    CLASS_NAMING = Rule::deny("capi/class-naming", "naming.template", "A naming template of a ClusterClass does not generate a valid name.")
        .with_details(
            "It may use Go's builtin functions, `.cluster.name` and `.random`, and for workers \
             `.machineDeployment.topologyName` or `.machinePool.topologyName`.",
        )
        .with_example(CLASS, "    naming: {template: '{{ .cluster.name }}_cp'}", "    naming: {template: '{{ .cluster.name }}-cp'}");
}

// The values are those that Cluster API's webhooks use.
pub const CONTROL_PLANE_NAME: NameVariable = ["kubeadmControlPlane", "name", "kubeadmcontrolplane"];
pub const MACHINE_SET_NAME: NameVariable = ["machineSet", "name", "machineset"];
pub const DEPLOYMENT_TOPOLOGY_NAME: NameVariable = ["machineDeployment", "topologyName", "mdtopology"];
pub const POOL_TOPOLOGY_NAME: NameVariable = ["machinePool", "topologyName", "mptopology"];

pub fn validate_machine_naming(
    spec: &ObjectView,
    variable: NameVariable,
    collector: &mut FindingCollector,
) -> FieldResult {
    let field = spec.get_path("machineNaming.template")?;
    let template = field.as_str_or_empty()?;
    if !template.is_empty() && !template.contains("{{ .random }}") {
        collector.report_field(MACHINE_NAMING, &field).emit_invalid(format_args!(
            "{} lacks the exact text {{{{ .random }}}}; add it, including the spaces",
            field.to_quoted()
        ));
        return Ok(());
    }
    validate_name_template(MACHINE_NAMING, &field, Some(variable), collector)
}

pub fn validate_class_naming(
    entry: &ObjectView,
    variable: Option<NameVariable>,
    collector: &mut FindingCollector,
) -> FieldResult {
    validate_name_template(CLASS_NAMING, &entry.get_path("naming.template")?, variable, collector)
}

fn validate_name_template(
    rule: &'static Rule,
    field: &Field,
    variable: Option<NameVariable>,
    collector: &mut FindingCollector,
) -> FieldResult {
    let template = field.as_str_or_empty()?;
    if template.is_empty() {
        return Ok(());
    }
    match generate_name(template, variable) {
        Ok(Some(name)) if !(DNS_SUBDOMAIN.is_valid)(&name) => {
            collector.report_field(rule, field).emit_invalid(format_args!(
                "{} generates a name such as {}; change it to generate {}",
                field.to_quoted(),
                Quoted::from_text(&name),
                DNS_SUBDOMAIN.description
            ))
        }
        Ok(_) => {}
        Err(reason) => {
            let extra = variable.map_or_default(|[object, key, _]| format!(", .{object}.{key}"));
            collector.report_field(rule, field).emit_invalid(format_args!(
                "{} fails as a Go template: {reason}; use only .cluster.name{extra}, .random and Go's builtin functions",
                field.to_quoted()
            ));
        }
    }
    Ok(())
}
