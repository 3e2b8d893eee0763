//! Converts a ClusterClass's references, selectors and patches together with its templates.

use itertools::Itertools;

use super::inventory::{NodeRef, Object};
use super::json_patch::{PatchConverter, PatchTarget};
use super::plan::Plan;
use super::rewrite::Rewrite;
use super::upgrade::{NEWER_VERSION, OLDER_VERSION, format_newer_api_version};
use crate::engine::{Escaped, FieldPath, Gvk, Json};
use crate::rules::Conversion;
use crate::topology::{ClusterClass, TemplateLookup, TemplateReference};

/// A reference of a class that must follow its template.
struct PendingReference<'a> {
    gvk: Gvk<'a>,
    name: &'a str,
    task: usize,
    templates: Vec<usize>,
}

/// A patch definition that was converted.
struct ConvertedDefinition {
    tasks: Vec<usize>,
    written_fields: Vec<FieldPath>,
}

pub fn plan_classes(plan: &mut Plan) {
    for (class_index, class) in
        plan.iter_objects().filter(|(_, object)| ClusterClass::matches_gvk(object.gvk))
    {
        let references: Vec<_> = list_references(class)
            .iter()
            .filter_map(|reference| plan_reference(plan, class_index, reference))
            .collect();
        if !references.is_empty() {
            plan_patches(plan, class, &references);
        }
    }
}

/// Returns the template references of `class`, in the layout of either version.
fn list_references<'a>(class: &Object<'a>) -> Vec<NodeRef<'a>> {
    let get_sections =
        |parent: &NodeRef<'a>, paths: &[&str]| paths.iter().filter_map(|path| parent.get(path)).collect_vec();
    let mut sections = get_sections(
        &class.source,
        &["spec.infrastructure", "spec.controlPlane", "spec.controlPlane.machineInfrastructure"],
    );
    for list in ["spec.workers.machineDeployments", "spec.workers.machinePools"] {
        for worker in class.source.list_items_at(list) {
            sections.extend(get_sections(
                &worker,
                &["bootstrap", "infrastructure", "template.bootstrap", "template.infrastructure"],
            ));
        }
    }
    sections.iter().flat_map(|section| get_sections(section, &["ref", "templateRef"])).collect()
}

fn plan_reference<'a>(
    plan: &mut Plan<'a>,
    class_index: usize,
    reference: &NodeRef<'a>,
) -> Option<PendingReference<'a>> {
    let (inventory, gvk) = (plan.inventory, Gvk::from_object(reference.node.value));
    plan.find_pending_conversion(gvk)?;
    let (class, mut api_version) = (&inventory.objects[class_index], reference.get("apiVersion")?);
    let [name, namespace] = ["name", "namespace"].map(|key| reference.node.value.get(key).as_str_or_empty());
    let mut templates = inventory.find_targets(class, gvk.kind, name, namespace).to_vec();
    templates.retain(|&index| [OLDER_VERSION, NEWER_VERSION].contains(&inventory.objects[index].gvk.version));

    // This edit follows the conversion of the class itself, which moves the reference.
    if let Some(conversion) = plan.find_pending_conversion(class.gvk) {
        let field = FieldPath(api_version.path.0.split_off(class.source.path.0.len()));
        api_version.path.0.extend(conversion.upgrade_path(&field).map_or(field, |upgraded| upgraded.field).0);
    }
    let mut rewrite = Rewrite::default();
    rewrite.set_value(&api_version, format_newer_api_version(gvk, plan.arena));
    let has_external_patch =
        class.value.get_path("spec.patches").as_items().iter().any(|patch| !patch.get("external").is_null());
    if templates.is_empty() {
        rewrite.add_blocker(&api_version, "the template is not among the paths; add its file to them");
    } else if has_external_patch {
        let reason = format!(
            "the class calls a runtime extension, which may expect {OLDER_VERSION}; convert it by hand"
        );
        rewrite.add_blocker(&api_version, reason);
    } else if !class.value.get("sops").is_null() {
        rewrite.add_blocker(&api_version, "the class is encrypted by SOPS; decrypt it first");
    }
    let description =
        format!("the reference of {} to {} {}", class.describe(), Escaped(gvk.kind), Escaped(name));
    let task = plan.add_task(&api_version, description, rewrite);
    plan.add_dependency(task, class_index);
    templates.iter().for_each(|&template| plan.link_tasks(task, template));
    Some(PendingReference { gvk, name, task, templates })
}

fn plan_patches<'a>(plan: &mut Plan<'a>, class: &Object<'a>, references: &[PendingReference<'a>]) {
    let parsed_class = ClusterClass::new(class.value, &mut |_| TemplateLookup::Skipped);
    let mut converted_definitions = Vec::new();
    for (patch_index, patch) in class.source.list_items_at("spec.patches").iter().enumerate() {
        for (definition_index, definition) in patch.list_items_at("definitions").iter().enumerate() {
            let selected = parsed_class.list_selected_templates(patch_index, definition_index);
            let is_selected = |reference: &&PendingReference| {
                selected.iter().any(|&template: &&TemplateReference| {
                    template.to_gvk() == reference.gvk && template.name == reference.name
                })
            };
            let references = references.iter().filter(is_selected).collect_vec();
            let Some(conversion) =
                references.first().and_then(|reference| plan.find_pending_conversion(reference.gvk))
            else {
                continue;
            };
            let tasks = references.iter().map(|reference| reference.task).collect_vec();
            let mut converter = convert_definition(plan, class, definition, conversion, &references);
            if let Some(field) =
                find_overwritten_field(&converter.created_fields, &tasks, &converted_definitions)
            {
                let reason = format!(
                    "it and an earlier patch write below {field}, which the converted template lacks; set one field there in the template"
                );
                converter.rewrite.add_blocker(definition, reason);
            }
            let name = Escaped(patch.node.value.get("name").as_str_or_empty());
            let task = plan.add_task(
                definition,
                format!("the patch {name} of {}", class.describe()),
                converter.rewrite,
            );
            tasks.iter().for_each(|&reference_task| plan.link_tasks(task, reference_task));
            converted_definitions
                .push(ConvertedDefinition { tasks, written_fields: converter.written_fields });
        }
    }
}

fn convert_definition<'a>(
    plan: &Plan<'a>,
    class: &Object<'a>,
    definition: &NodeRef<'a>,
    conversion: &'static Conversion,
    references: &[&PendingReference<'a>],
) -> PatchConverter<'a> {
    let templates = references.iter().flat_map(|reference| &reference.templates).unique();
    let targets = templates
        .map(|&index| PatchTarget::new(&plan.inventory.objects[index], conversion, plan.arena))
        .collect_vec();
    // Without its templates the definition stays, so its operations need no further reason.
    let operations = if targets.is_empty() { Vec::new() } else { definition.list_items_at("jsonPatches") };
    let variables: Json = class.value.get_path("spec.variables");
    let mut converter = PatchConverter::new(conversion, targets, variables, plan.arena);
    if let Some(api_version) = definition.get("selector.apiVersion") {
        converter.rewrite.set_value(&api_version, format_newer_api_version(references[0].gvk, plan.arena));
    }
    operations.iter().for_each(|operation| converter.convert_operation(operation));
    converter
}

/// Returns one of `created_fields` whose creation would erase what an earlier definition wrote to the same template.
fn find_overwritten_field<'f>(
    created_fields: &'f [FieldPath],
    reference_tasks: &[usize],
    previous_definitions: &[ConvertedDefinition],
) -> Option<&'f FieldPath> {
    created_fields.iter().find(|created| {
        let overlapping = previous_definitions
            .iter()
            .filter(|previous| previous.tasks.iter().any(|task| reference_tasks.contains(task)));
        let mut written_fields = overlapping.flat_map(|previous| &previous.written_fields);
        written_fields.any(|written| written.0.starts_with(&created.0) || created.0.starts_with(&written.0))
    })
}
