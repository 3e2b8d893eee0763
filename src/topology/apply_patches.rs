//! Applies a ClusterClass's patches to one template.

use std::rc::Rc;

use gotmpl::Value as Data;
use json_patch::jsonptr::Pointer;
use json_patch::{AddOperation, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::Value;

use super::cluster::{Component, WorkerKind};
use super::patch::{JsonPatch, PatchOp, TemplateIndex, TemplateSource, ValueSource};
use super::patched_template::PatchStep;
use super::template_metadata::Instance;
use super::template_reference::TemplateBinding;
use super::variable_path::look_up_variable;
use super::{ComponentRole, DesiredState, PatchedTemplate, Provenance, TracedFinding, rules};
use crate::engine::{Escaped, Json, Severity};
use crate::go::template::value::{UNKNOWN_PLACEHOLDER, to_json};
use crate::go::template::{RenderError, TemplateOutput};

impl<'a> PatchedTemplate<'a> {
    pub fn new(
        component: Component<'a>,
        binding: &'a TemplateBinding,
        template_index: TemplateIndex,
        name: String,
        template_data: Data,
        state: &mut DesiredState<'a>,
    ) -> Self {
        let template =
            binding.template.as_ref().filter(|template| state.budget.charge_json(template).is_ok());
        let mut patched_document = template.cloned().unwrap_or_default();
        let is_instantiated = match component.role {
            ComponentRole::Infrastructure | ComponentRole::Worker(WorkerKind::MachinePool, _) => true,
            ComponentRole::ControlPlane => !binding.is_infrastructure,
            ComponentRole::Worker(WorkerKind::MachineDeployment, _) => false,
        };
        if is_instantiated {
            let instance =
                Instance { cluster: state.cluster, role: component.role, reference: &binding.reference };
            instance.populate_metadata(&mut patched_document, &template_data);
        }
        let mut template =
            Self { component, binding, name, template_data, patched_document, steps: Vec::new() };
        for patch in &state.class.patches {
            let mut operations = patch.iter_operations(template_index).peekable();
            if state.budget.charge_steps(patch.definitions.len()).is_err() || operations.peek().is_none() {
                continue;
            }
            let (condition, enabled_result) = match &patch.enabled_if {
                Some(source) => template.execute_template(source, state),
                None => (None, Ok(true.into())),
            };
            let condition = condition.map(Rc::new);
            let enabled_result = enabled_result.and_then(|value| {
                if is_unknown(&value) { Err(RenderError::UnknownValue) } else { Ok(value == true) }
            });
            if let Err(error) = &enabled_result {
                let provenance =
                    || state.trace_condition_error(&template, patch, condition.as_deref(), error);
                let finding = build_patch_finding(
                    error,
                    &template,
                    Pointer::from_static("/spec/template/spec"),
                    "enabledIf",
                    provenance,
                );
                state.add_finding(finding);
            }
            for operation in operations {
                let (condition, is_enabled) = (condition.clone(), enabled_result != Ok(false));
                let mut step =
                    PatchStep { patch, operation, condition, is_enabled, output: None, inserted_index: None };
                match enabled_result {
                    _ if state.budget.charge_bytes(operation.path.len()).is_err() => return template,
                    Ok(true) => template.apply_operation(&mut step, state),
                    Ok(false) => {}
                    Err(_) => template.mark_unknown(&operation.path),
                }
                template.steps.push(step);
            }
        }
        template
    }

    fn execute_template(
        &self,
        source: &'a TemplateSource,
        state: &mut DesiredState<'a>,
    ) -> (Option<TemplateOutput<'a>>, Result<Value, RenderError>) {
        match &source.template {
            Ok(template) => {
                let output = template.execute(&self.template_data, &mut state.budget, state.arena);
                let value = output.parse_value(&mut state.budget);
                let value = value.map_err(|error| state.class.redact_template_error(error, &output));
                (Some(output), value)
            }
            Err(error) => (None, Err(error.clone())),
        }
    }

    /// Computes the value of the operation in `step`, and applies the operation.
    fn apply_operation(&mut self, step: &mut PatchStep<'a>, state: &mut DesiredState<'a>) {
        let JsonPatch { path, source, .. } = step.operation;
        let value = match source {
            ValueSource::Value(_) if self.patched_document.is_null() => return,
            ValueSource::Value(value) => state.budget.charge_json(value).map(|()| value.clone()),
            ValueSource::Variable(variable) => look_up_variable(&self.template_data, variable)
                .and_then(|value| state.budget.charge_value(value).map(|()| to_json(value))),
            ValueSource::Template(source) => {
                let value;
                (step.output, value) = self.execute_template(source, state);
                value
            }
            ValueSource::Invalid => Err(RenderError::UnknownValue),
        };
        let finding = match value {
            Ok(_) if self.patched_document.is_null() => return,
            Ok(value) => match self.apply_json_patch(step, value) {
                Ok(()) => return,
                Err(()) => self.build_missing_path_finding(step, state),
            },
            Err(error) => build_patch_finding(&error, self, path, "the patch", || {
                state.trace_value_error(self, step, &error)
            }),
        };
        state.add_finding(finding);
        self.mark_unknown(path);
    }

    fn apply_json_patch(&mut self, step: &mut PatchStep, value: Value) -> Result<(), ()> {
        let path = step.operation.path.clone();
        let inserted_index = match path.split_back() {
            Some((parent, last)) if matches!(last.encoded(), "0" | "-") => {
                let list = parent.resolve(&self.patched_document).ok().and_then(Value::as_array);
                list.map(|list| if last.encoded() == "-" { list.len() } else { 0 })
            }
            _ => None,
        };
        let operation = match step.operation.op {
            PatchOp::Add => PatchOperation::Add(AddOperation { path, value }),
            PatchOp::Replace => PatchOperation::Replace(ReplaceOperation { path, value }),
            PatchOp::Remove => PatchOperation::Remove(RemoveOperation { path }),
        };
        json_patch::patch_unsafe(&mut self.patched_document, &[operation]).map_err(drop)?;
        step.inserted_index = inserted_index;
        Ok(())
    }

    /// Returns the longest prefix of `path` that exists in the document, and the value at that prefix.
    fn find_longest_existing_prefix<'p>(&self, path: &'p Pointer) -> (&'p Pointer, &Value) {
        let mut prefixes = std::iter::successors(Some(path), |path| path.parent());
        let longest_prefix =
            prefixes.find_map(|prefix| Some((prefix, prefix.resolve(&self.patched_document).ok()?)));
        longest_prefix.unwrap_or((Pointer::root(), &self.patched_document))
    }

    /// Builds the finding for an operation whose path does not exist. Returns `None` if the path is inside an
    /// unknown value.
    fn build_missing_path_finding(
        &self,
        step: &PatchStep<'a>,
        state: &DesiredState<'a>,
    ) -> Option<TracedFinding> {
        let path = &step.operation.path;
        let (existing_prefix, value) = self.find_longest_existing_prefix(path);
        if is_unknown(value) {
            return None;
        }
        let missing_prefix = path.get(..=existing_prefix.count()).unwrap_or(path);
        let is_patched =
            self.steps.iter().any(|step| step.is_enabled && missing_prefix.starts_with(&step.operation.path));
        let may_be_defaulted = !self.binding.has_defaults && value.is_object() && !is_patched;
        let hint = match (may_be_defaulted, is_patched) {
            (true, _) => ", unless a CRD default supplies it; pass --crds to check",
            (_, true) => " after the patches before this one",
            _ => "; add it with an earlier operation, because a patch does not create parent fields",
        };
        let error = RenderError::Failed(format!(
            "{} has no {}{hint}",
            self.get_reference(),
            Escaped(missing_prefix.as_str())
        ));
        let mut traced =
            build_patch_finding(&error, self, path, "the patch", || state.trace_path_error(step))?;
        if may_be_defaulted {
            traced.finding.severity = Severity::Warn;
        }
        Some(traced)
    }

    /// Replaces the value that an operation on `path` could change with `UNKNOWN_PLACEHOLDER`.
    fn mark_unknown(&mut self, path: &Pointer) {
        let (existing_prefix, value) = self.find_longest_existing_prefix(path);
        let next_key = path
            .get(existing_prefix.count())
            .filter(|_| value.is_object())
            .map(|key| key.decoded().into_owned());
        let is_item = |parent: &&Pointer| {
            existing_prefix == path && parent.resolve(&self.patched_document).is_ok_and(Value::is_array)
        };
        let changed_path = existing_prefix.parent().filter(is_item).unwrap_or(existing_prefix);
        match (changed_path.resolve_mut(&mut self.patched_document), next_key) {
            (Ok(object), Some(key)) => object[key] = UNKNOWN_PLACEHOLDER.into(),
            (Ok(value), None) if !changed_path.is_root() => *value = UNKNOWN_PLACEHOLDER.into(),
            _ => {}
        }
    }
}

fn is_unknown(value: &Value) -> bool {
    value.as_str().is_some_and(|text| Json::Str(text).is_placeholder())
}

fn build_patch_finding(
    error: &RenderError,
    template: &PatchedTemplate,
    path: &Pointer,
    subject: &str,
    provenance: impl FnOnce() -> Provenance,
) -> Option<TracedFinding> {
    let (rule, message) = match error {
        RenderError::Failed(reason) => (rules::PATCH_FAILED, format!("{subject} fails: {reason}")),
        RenderError::Unsupported(reason) => (
            rules::NOT_RENDERED,
            format!("{subject} cannot be rendered, so its result was not validated: {reason}"),
        ),
        RenderError::UnknownValue => return None,
    };
    Some(TracedFinding::new(rule, template.map_pointer_to_field(path), message, provenance()))
}
