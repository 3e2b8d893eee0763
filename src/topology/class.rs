//! A parsed v1beta1 or v1beta2 ClusterClass with its templates, shared by all Clusters that reference it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::cluster::{Component, ComponentRole, WorkerKind};
use super::patch::{ClassPatch, TemplateIndex};
use super::template_reference::TemplateBinding;
use super::{SourceDocument, TemplateReference, TracedFinding, rules};
use crate::engine::{Json, Quoted, Severity, Suggestion};
use crate::go::template::{RenderError, Template};
use crate::rules::Gvk;
use crate::rules::cluster_api::CLUSTER_CLASSES;
use crate::schema::Schema;

/// Identifies a [`ComponentClass`] by its role and, for workers, its class name.
#[derive(Debug, PartialEq, Eq)]
pub enum ComponentKey {
    Infrastructure,
    ControlPlane,
    Worker(WorkerKind, String),
}

/// The section of a ClusterClass that defines one component.
pub struct ComponentClass {
    pub key: ComponentKey,
    pub bindings: Vec<TemplateBinding>,
    pub metadata: Value,
    /// The path of the section in the ClusterClass.
    pub field: String,
    pub section: Value,
    pub naming_template: Option<Result<Template, RenderError>>,
}

pub struct VariableDefinition {
    /// The index in the ClusterClass's `spec.variables`.
    pub index: usize,
    pub is_required: bool,
    pub schema: Schema,
}

pub struct ClusterClass {
    pub name: String,
    pub components: Vec<ComponentClass>,
    pub(super) variables: BTreeMap<Arc<str>, VariableDefinition>,
    pub(super) patches: Vec<ClassPatch>,
    /// Whether any patch may read `builtin.cluster.uid`.
    pub(super) references_cluster_uid: bool,
    /// Whether an external patch declares variables that the ClusterClass does not list.
    pub(super) discovers_variables: bool,
    pub(super) is_v1beta1: bool,
    /// The violations for which Cluster API would reject the ClusterClass.
    pub findings: Vec<TracedFinding>,
}

impl ClusterClass {
    pub fn matches_gvk(gvk: Gvk) -> bool {
        CLUSTER_CLASSES.matches_gvk(gvk)
    }

    /// Returns the GVK of the infrastructure clusters that are created from `class`.
    pub fn get_infrastructure_gvk(class: Json<'_>) -> Gvk<'_> {
        let infrastructure = class.get_path("spec.infrastructure");
        let mut sources = ["templateRef", "ref", "template"].into_iter().map(|key| infrastructure.get(key));
        let gvk = Gvk::from_object(sources.find(|source| !source.is_null()).unwrap_or_default());
        Gvk { kind: gvk.kind.trim_end_matches("Template"), ..gvk }
    }

    pub(super) fn report_invalid_field(&mut self, field: &str, message: impl Into<String>) {
        self.findings.push(TracedFinding::from_field(
            rules::INVALID_CLASS,
            SourceDocument::Class,
            field,
            message,
        ));
    }

    /// Reports a field that only some releases of Cluster API reject.
    pub(super) fn warn_about_field(&mut self, field: &str, message: impl Into<String>) {
        let mut warning =
            TracedFinding::from_field(rules::INVALID_CLASS, SourceDocument::Class, field, message);
        warning.finding.severity = Severity::Warn;
        self.findings.push(warning);
    }

    /// Returns the index and the definition of the class that `component` uses.
    pub(super) fn find_component_class(&self, component: &Component) -> Option<(usize, &ComponentClass)> {
        self.components.iter().enumerate().find(|(_, component_class)| {
            match (&component_class.key, component.role) {
                (ComponentKey::Infrastructure, ComponentRole::Infrastructure)
                | (ComponentKey::ControlPlane, ComponentRole::ControlPlane) => true,
                (ComponentKey::Worker(class_kind, class), ComponentRole::Worker(worker_kind, _)) => {
                    *class_kind == worker_kind && class == component.spec.get("class").as_str_or_empty()
                }
                _ => false,
            }
        })
    }

    /// Returns the operations that select the template at `template_index`, in order, each with its `enabledIf`.
    pub fn iter_operations(&self, template_index: TemplateIndex) -> impl Iterator<Item = impl PartialEq> {
        self.patches.iter().flat_map(move |patch| {
            patch
                .iter_operations(template_index)
                .map(|operation| (&patch.enabled_if, operation.op, &operation.path, &operation.source))
        })
    }

    /// Returns the templates that the selector of `spec.patches[patch_index].definitions[definition_index]` matches.
    pub fn list_selected_templates(
        &self,
        patch_index: usize,
        definition_index: usize,
    ) -> Vec<&TemplateReference> {
        let definition =
            self.patches.get(patch_index).and_then(|patch| patch.definitions.get(definition_index));
        let indexes = definition.into_iter().flat_map(|definition| &definition.selected_templates);
        indexes.map(|&(component, binding)| &self.components[component].bindings[binding].reference).collect()
    }

    pub(super) fn format_undeclared_variable(&self, name: &str) -> String {
        let message = format!("the ClusterClass declares no variable {}", Quoted::from_text(name));
        if self.variables.is_empty() {
            return message;
        }
        format!("{message}; {}", Suggestion(name, self.variables.keys().map(|name| &**name)))
    }
}
