//! The parsed form of a ClusterClass's patches.

use json_patch::jsonptr::PointerBuf;
use serde_json::Value;

use crate::go::template::{RenderError, Template};

/// Identifies a template by its index in `ClusterClass::components` and its index in `ComponentClass::bindings`.
pub type TemplateIndex = (usize, usize);

pub struct ClassPatch {
    pub name: String,
    /// The field path of the patch in the ClusterClass.
    pub field: String,
    pub is_external: bool,
    pub enabled_if: Option<TemplateSource>,
    pub definitions: Vec<PatchDefinition>,
}

pub struct PatchDefinition {
    /// The templates that the selector matches, sorted for binary search.
    pub selected_templates: Vec<TemplateIndex>,
    pub operations: Vec<JsonPatch>,
}

pub struct JsonPatch {
    /// The field path of the operation in the ClusterClass.
    pub field: String,
    pub op: PatchOp,
    pub path: PointerBuf,
    pub source: ValueSource,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PatchOp {
    Add,
    Replace,
    Remove,
}

/// The source of a JSON patch operation's value.
#[derive(PartialEq)]
pub enum ValueSource {
    Value(Value),
    /// A variable path, such as `a.b[0].c`.
    Variable(String),
    Template(TemplateSource),
    /// The value source is invalid, which is reported as a finding on the ClusterClass.
    Invalid,
}

/// The source text of a Go template and the result of parsing it.
pub struct TemplateSource {
    pub(super) text: String,
    pub template: Result<Template, RenderError>,
}

impl PartialEq for TemplateSource {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl ClassPatch {
    pub fn iter_operations(&self, template_index: TemplateIndex) -> impl Iterator<Item = &JsonPatch> {
        let matching_definitions = self
            .definitions
            .iter()
            .filter(move |definition| definition.selected_templates.binary_search(&template_index).is_ok());
        matching_definitions.flat_map(|definition| &definition.operations)
    }
}
