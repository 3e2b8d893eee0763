//! Finds the patches and replacements that apply to converted objects, and links each to its targets.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::builds::Build;
use super::inventory::NodeRef;
use super::patches::{convert_inline_patch, convert_patch, find_patch_targets};
use super::plan::Plan;
use super::rewrite::Rewrite;
use super::selected_fields::SelectedFields;
use super::selector::{convert_selector, select_objects};
use super::workspace::Workspace;
use crate::check::renderers::kustomize::kustomization::{PATCH_KEYS, is_inline, is_kustomization};
use crate::engine::Json;

/// What a node in a kustomization's files is.
enum Transformation<'a> {
    /// The `target` of a patch.
    Selector(NodeRef<'a>),
    /// A document in a patch file.
    Patch(NodeRef<'a>),
    /// A string with patches, and its `target`.
    InlinePatch(NodeRef<'a>, Option<Json<'a>>),
    /// A part of a replacement, or a field spec.
    Fields(SelectedFields<'a>),
}

/// A transformation with the targets that it has in all kustomizations that read it.
struct Usage<'a> {
    transformation: Transformation<'a>,
    /// The selected objects. For an inline patch, all objects that it can select.
    objects: Vec<usize>,
    /// The reason why a conversion of the transformation could not be verified.
    unverifiable_reason: Option<String>,
}

/// The directory from which patch files are read, and the indexes of the objects that patches can select.
#[derive(Clone)]
struct Context<'c> {
    directory: &'c Path,
    scope: Vec<usize>,
    unverifiable_reason: Option<String>,
}

struct UsageCollector<'a, 'p> {
    plan: &'p Plan<'a>,
    workspace: &'p Workspace,
    /// By the chunk and the offset of the transformation's node.
    usages: BTreeMap<(usize, usize), Usage<'a>>,
}

/// Adds a task for each transformation that must change with its targets.
pub fn plan_transformations<'a>(plan: &mut Plan<'a>, workspace: &Workspace, builds: &[Build]) {
    let mut collector = UsageCollector { plan, workspace, usages: BTreeMap::new() };
    collector.visit_kustomizations(builds);
    collector.visit_deployments();
    for Usage { transformation, objects, unverifiable_reason } in collector.usages.into_values() {
        let mut targets = objects.into_iter().unique().collect_vec();
        let (node, description, mut rewrite) = match transformation {
            _ if targets.is_empty() => continue,
            Transformation::Selector(node) => {
                let mut rewrite = Rewrite::default();
                convert_selector(plan, &node, &targets, &mut rewrite);
                (node, "the target of a patch", rewrite)
            }
            Transformation::Patch(node) => (node.clone(), "a patch", convert_patch(plan, &node, &targets)),
            Transformation::InlinePatch(node, selector) => {
                let rewrite;
                (rewrite, targets) = convert_inline_patch(plan, &node, &targets, selector);
                (node, "a patch", rewrite)
            }
            Transformation::Fields(fields) => {
                (fields.selector.clone(), "a replacement or field spec", fields.convert(plan, &targets))
            }
        };
        if !rewrite.is_empty() {
            unverifiable_reason.into_iter().for_each(|reason| rewrite.add_blocker(&node, reason));
            let task = plan.add_task(&node, description.into(), rewrite);
            targets.iter().for_each(|&target| plan.link_tasks(task, target));
        }
    }
}

/// Returns the `source` or `sources` of the Application spec at `spec_path` of `object`.
fn list_argo_sources<'a>(object: &NodeRef<'a>, spec_path: &str) -> Vec<NodeRef<'a>> {
    let mut sources = object.list_items_at(&format!("{spec_path}.sources"));
    sources.extend(object.get(&format!("{spec_path}.source")));
    sources
}

impl<'a> UsageCollector<'a, '_> {
    fn visit_kustomizations(&mut self, builds: &[Build]) {
        let (workspace, inventory) = (self.workspace, self.plan.inventory);
        let inputs = builds
            .iter()
            .flat_map(|build| build.input_files.iter().map(move |&file_index| (file_index, build)));
        let builds_by_file = inputs
            .filter(|&(file_index, _)| is_kustomization(&workspace.files[file_index].path))
            .into_group_map();
        for (file_index, builds) in builds_by_file.into_iter().sorted_by_key(|entry| entry.0) {
            let Some(directory) = workspace.files[file_index].path.parent() else { continue };
            let is_verifiable = builds.iter().any(|build| build.output.is_ok());
            let error =
                builds.iter().find_map(|build| build.output.as_ref().err()).filter(|_| !is_verifiable);
            for kustomization in inventory.list_documents(file_index) {
                // A component patches the resources of the kustomizations that use it.
                let is_component = kustomization.node.value.get("kind") == Json::Str("Component");
                let directories = if is_component {
                    builds.iter().map(|build| build.directory).collect()
                } else {
                    vec![directory]
                };
                let context = Context {
                    directory,
                    scope: self.list_objects(&directories),
                    unverifiable_reason: error.map(|error| {
                        format!("its kustomization cannot be built to verify the edit, because {error}")
                    }),
                };
                self.visit_kustomization(&kustomization, &context);
            }
        }
    }

    /// Visits the patches of Flux and Argo CD deployments for directories of this repository.
    fn visit_deployments(&mut self) {
        let root = self.workspace.repository_root.as_deref().unwrap_or(Path::new("."));
        for (_, object) in self.plan.iter_objects() {
            let (sources, prefix) = match (object.gvk.group, object.gvk.kind) {
                ("kustomize.toolkit.fluxcd.io", "Kustomization") => {
                    (Vec::from_iter(object.source.get("spec")), "")
                }
                ("argoproj.io", "Application") => (list_argo_sources(&object.source, "spec"), "kustomize."),
                ("argoproj.io", "ApplicationSet") => {
                    (list_argo_sources(&object.source, "spec.template.spec"), "kustomize.")
                }
                _ => continue,
            };
            for source in sources {
                let path = source.node.value.get("path").as_str_or_empty().trim_start_matches('/');
                let [patches, components] =
                    ["patches", "components"].map(|key| source.list_items_at(&format!("{prefix}{key}")));
                // A path with a template or a variable may name any directory.
                let is_dynamic = path.contains('{');
                let directory = root.join(if is_dynamic { "" } else { path }).canonicalize().ok();
                let Some(directory) = directory.filter(|_| patches.len() + components.len() > 0) else {
                    continue;
                };
                let scope = if is_dynamic {
                    (0..self.plan.inventory.objects.len()).collect()
                } else {
                    self.list_objects(&[&directory])
                };
                let reason = format!(
                    "the build of {} is not verified; move the patch to a kustomization, or convert both by hand",
                    object.describe()
                );
                let context = Context { directory: &directory, scope, unverifiable_reason: Some(reason) };
                patches.iter().for_each(|entry| self.visit_patch_entry(entry, &context));
                components.iter().for_each(|component| self.visit_component(component.get_text(), &context));
            }
        }
    }

    /// Visits the component at `path`, which a deployment adds to its build.
    fn visit_component(&mut self, path: &str, context: &Context) {
        let Ok(directory) = context.directory.join(path).canonicalize() else { return };
        let file_index = self
            .workspace
            .graph
            .get_kustomization_file(&directory)
            .and_then(|file| self.workspace.find_file(file));
        let context = Context { directory: &directory, ..context.clone() };
        for kustomization in file_index.map_or_default(|index| self.plan.inventory.list_documents(index)) {
            self.visit_kustomization(&kustomization, &context);
        }
    }

    fn list_objects(&self, directories: &[&Path]) -> Vec<usize> {
        let files =
            directories.iter().flat_map(|directory| self.workspace.list_resource_files(directory)).unique();
        files.flat_map(|file_index| self.plan.inventory.get_object_range(file_index)).collect()
    }

    fn read_documents(&self, reference: &NodeRef, context: &Context) -> Vec<NodeRef<'a>> {
        let file_index = self.workspace.find_file(&context.directory.join(reference.get_text()));
        file_index.map_or_default(|file_index| self.plan.inventory.list_documents(file_index))
    }

    fn visit_kustomization(&mut self, kustomization: &NodeRef<'a>, context: &Context) {
        for entry in PATCH_KEYS.iter().flat_map(|key| kustomization.list_items_at(key)) {
            self.visit_patch_entry(&entry, context);
        }
        self.visit_replacements(kustomization, context);
        for reference in kustomization.list_items_at("configurations") {
            for fields in self
                .read_documents(&reference, context)
                .iter()
                .flat_map(SelectedFields::list_in_configuration)
            {
                self.visit_fields(fields, context);
            }
        }
        for reference in kustomization.list_items_at("transformers") {
            for transformer in self.read_documents(&reference, context) {
                self.visit_patch_entry(&transformer, context);
                self.visit_replacements(&transformer, context);
            }
        }
    }

    /// Visits `entry`, which is a file name, an inline patch, or an object with either and with an optional `target`.
    fn visit_patch_entry(&mut self, entry: &NodeRef<'a>, context: &Context) {
        let target = entry.get("target").filter(|target| !target.node.value.is_null());
        let selector = target.as_ref().map(|target| target.node.value);
        let selected = selector.map(|selector| select_objects(self.plan, &context.scope, selector));
        if let Some((target, selected)) = target.zip(selected.as_ref()) {
            self.add_usage(&target, Transformation::Selector(target.clone()), selected, context);
        }
        let string = ["patch", "jsonOp", "path"]
            .iter()
            .find_map(|key| entry.get(key))
            .unwrap_or_else(|| entry.clone());
        if matches!(string.node.key, "patch" | "jsonOp") || is_inline(string.get_text()) {
            let objects = selected.as_ref().unwrap_or(&context.scope);
            return self.add_usage(
                &string,
                Transformation::InlinePatch(string.clone(), selector),
                objects,
                context,
            );
        }
        for patch in self.read_documents(&string, context) {
            let targets = find_patch_targets(self.plan, &context.scope, selector, patch.node.value);
            self.add_usage(&patch, Transformation::Patch(patch.clone()), &targets, context);
        }
    }

    fn visit_replacements(&mut self, owner: &NodeRef<'a>, context: &Context) {
        for entry in owner.list_items_at("replacements") {
            let documents = entry
                .get("path")
                .map_or_else(|| vec![entry.clone()], |path| self.read_documents(&path, context));
            let replacements =
                documents.iter().flat_map(|document| document.list_items()).chain(documents.iter().cloned());
            for fields in
                replacements.flat_map(|replacement| SelectedFields::list_in_replacement(&replacement))
            {
                self.visit_fields(fields, context);
            }
        }
    }

    fn visit_fields(&mut self, fields: SelectedFields<'a>, context: &Context) {
        let (selector, targets) = (fields.selector.clone(), fields.find_targets(self.plan, &context.scope));
        self.add_usage(&selector, Transformation::Fields(fields), &targets, context);
    }

    fn add_usage(
        &mut self,
        node: &NodeRef,
        transformation: Transformation<'a>,
        objects: &[usize],
        context: &Context,
    ) {
        let usage = self.usages.entry((node.chunk_index, node.node.span.start)).or_insert_with(|| Usage {
            transformation,
            objects: Vec::new(),
            unverifiable_reason: None,
        });
        usage.objects.extend(objects);
        if !objects.is_empty() && usage.unverifiable_reason.is_none() {
            usage.unverifiable_reason.clone_from(&context.unverifiable_reason);
        }
    }
}
