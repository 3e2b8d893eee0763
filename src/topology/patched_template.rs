//! A template with the ClusterClass's patches applied for one component of a Cluster.

use std::rc::Rc;

use gotmpl::Value as Data;
use serde_json::Value;

use super::cluster::Component;
use super::patch::{ClassPatch, JsonPatch};
use super::template_reference::TemplateBinding;
use super::{ComponentRole, TemplateReference};
use crate::go::template::TemplateOutput;

/// A patch operation that selects the template, and the result of evaluating it.
pub struct PatchStep<'a> {
    pub patch: &'a ClassPatch,
    pub operation: &'a JsonPatch,
    /// The output of the patch's `enabledIf` template.
    pub condition: Option<Rc<TemplateOutput<'a>>>,
    pub is_enabled: bool,
    /// The output of the operation's `valueFrom.template`.
    pub output: Option<TemplateOutput<'a>>,
    /// The index of the inserted element, if the operation added to a list.
    pub inserted_index: Option<usize>,
}

pub struct PatchedTemplate<'a> {
    pub(super) component: Component<'a>,
    pub(super) binding: &'a TemplateBinding,
    /// The object name of the component: the infrastructure cluster, the control plane or a worker group.
    pub(super) name: String,
    /// The variables that are passed to the patches' Go templates.
    pub(super) template_data: Data,
    /// `{"spec": ...}` of the template after patching, or null if the template is unavailable.
    pub(super) patched_document: Value,
    pub(super) steps: Vec<PatchStep<'a>>,
}

impl<'a> PatchedTemplate<'a> {
    pub fn get_role(&self) -> ComponentRole<'a> {
        self.component.role
    }

    pub fn get_reference(&self) -> &'a TemplateReference {
        &self.binding.reference
    }

    /// Returns whether Cluster API would apply the same object for `self` and `other`.
    pub fn has_same_output(&self, other: &PatchedTemplate) -> bool {
        (self.get_reference(), &self.patched_document, &self.binding.template)
            == (other.get_reference(), &other.patched_document, &other.binding.template)
    }
}
