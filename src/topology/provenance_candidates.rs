//! Collects the inputs that affect a rendered field.

use json_patch::jsonptr::Pointer;

use super::patch::{ClassPatch, ValueSource};
use super::patched_template::PatchStep;
use super::value::{get_data_field, get_json_field};
use super::variable_path::parse_variable_path;
use super::{ComponentRole, PatchedTemplate, parse_field_path};
use crate::engine::{FieldPath, Segment};
use crate::go::template::TemplateOutput;

/// An input that affects a rendered field.
pub enum FieldInput<'p> {
    /// The path of a variable, and the patch that read it.
    Variable(Vec<Segment>, &'p ClassPatch),
    /// A patch operation, and the path of the field within the operation's value.
    Operation(&'p PatchStep<'p>, Vec<Segment>),
    Template(Vec<Segment>),
}

/// An input, and whether the field's value was derived from it. If not, the input is relevant only when it changes.
pub type ProvenanceCandidate<'p> = (FieldInput<'p>, bool);

impl PatchedTemplate<'_> {
    /// Converts the patch path `pointer` to a field path in the rendered object.
    pub(super) fn map_pointer_to_field(&self, pointer: &Pointer) -> FieldPath {
        let is_unwrapped = self.get_role() == ComponentRole::Infrastructure
            && pointer.as_str().starts_with("/spec/template/");
        let tokens =
            pointer.tokens().skip(if is_unwrapped { 2 } else { 0 }).filter(|token| token.encoded() != "-");
        let segment = |key: String| if key == "0" { Segment::Index(0) } else { Segment::Key(key) };
        FieldPath(tokens.map(|token| segment(token.decoded().into())).collect())
    }

    /// Returns the inputs that affect `field` of the rendered object, from the last operation back to the template.
    pub(super) fn collect_candidates(&self, field: &FieldPath) -> Vec<ProvenanceCandidate<'_>> {
        let is_wrapped = match self.get_role() {
            ComponentRole::Infrastructure => false,
            ComponentRole::ControlPlane => self.binding.is_infrastructure,
            ComponentRole::Worker(..) => true,
        };
        let mut field =
            if is_wrapped { field.0.clone() } else { parse_field_path("spec.template", &field.0).0 };
        let mut candidates = Vec::new();
        for step in self.steps.iter().rev() {
            let (pointer, depth) = (&step.operation.path, step.operation.path.count());
            let static_tokens = pointer.tokens().take(depth - usize::from(step.inserted_index.is_some()));
            let is_path_overlapping = static_tokens.zip(&field).all(|(token, segment)| match segment {
                Segment::Key(key) => token.decoded() == **key,
                Segment::Index(index) => token.encoded() == "-" || token.encoded().parse() == Ok(*index),
            });
            if !is_path_overlapping {
                continue;
            }
            if let (Some(inserted_index), Some(Segment::Index(index))) =
                (step.inserted_index, field.get_mut(depth - 1))
                && *index != inserted_index
            {
                *index -= usize::from(*index > inserted_index);
                continue;
            }
            candidates.extend(step.collect_candidates(field.get(depth..).unwrap_or_default()));
            if step.is_enabled && depth <= field.len() {
                return candidates;
            }
        }
        candidates.push((FieldInput::Template(field), true));
        candidates
    }

    /// Returns whether `input` has the same value in `self` and `other`.
    pub(super) fn is_input_unchanged(&self, other: &PatchedTemplate, input: &FieldInput) -> bool {
        match input {
            FieldInput::Variable(variable, _) => {
                get_data_field(&self.template_data, variable)
                    == get_data_field(&other.template_data, variable)
            }
            FieldInput::Operation(step, _) => other.steps.iter().any(|other| {
                let (a, b) = (step.operation, other.operation);
                (a.op, &a.path, &a.source, &step.patch.enabled_if)
                    == (b.op, &b.path, &b.source, &other.patch.enabled_if)
            }),
            FieldInput::Template(field) => self.get_template_value(field) == other.get_template_value(field),
        }
    }

    pub(super) fn get_template_value(&self, field: &[Segment]) -> Option<&serde_json::Value> {
        get_json_field(self.binding.template.as_ref()?, field)
    }
}

impl PatchStep<'_> {
    pub(super) fn collect_candidates(&self, subpath: &[Segment]) -> Vec<ProvenanceCandidate<'_>> {
        let mut candidates = collect_variable_reads(self.output.as_ref(), subpath, self.patch);
        if let (true, ValueSource::Variable(variable)) = (self.is_enabled, &self.operation.source) {
            let variable = [&parse_variable_path(variable), subpath].concat();
            candidates.push((FieldInput::Variable(variable, self.patch), true));
        }
        let has_condition_error =
            self.condition.as_ref().is_some_and(|condition| condition.get_text().is_err());
        let conditions = collect_variable_reads(self.condition.as_deref(), &[], self.patch).into_iter();
        candidates.extend(conditions.map(|(input, is_source)| (input, is_source && has_condition_error)));
        candidates.push((FieldInput::Operation(self, subpath.into()), self.is_enabled));
        candidates
    }
}

/// Returns the variables that were read to produce `output`. A nested path is ordered before its parent.
pub fn collect_variable_reads<'p>(
    output: Option<&TemplateOutput>,
    subpath: &[Segment],
    patch: &'p ClassPatch,
) -> Vec<ProvenanceCandidate<'p>> {
    let entries = output.into_iter().flat_map(|output| output.find_source_map_entries(subpath));
    let mut reads: Vec<_> =
        entries.map(|(entry, is_source)| (FieldPath::from(entry.variable).0, is_source)).collect();
    reads.retain(|(variable, _)| !variable.is_empty());
    for index in 1..reads.len() {
        if reads[index].0.starts_with(&reads[index - 1].0) {
            reads.swap(index - 1, index);
        }
    }
    reads
        .into_iter()
        .map(|(variable, is_source)| (FieldInput::Variable(variable, patch), is_source))
        .collect()
}
