//! Traces a rendered field to the variable, default, patch or template that set it.

use gotmpl::Value as Data;

use super::cluster::Component;
use super::patch::{ClassPatch, ValueSource};
use super::patched_template::PatchStep;
use super::provenance_candidates::{FieldInput, ProvenanceCandidate, collect_variable_reads};
use super::value::get_data_field;
use super::{DesiredState, PatchedTemplate, Provenance, SourceDocument, builtins, parse_field_path};
use crate::engine::{Escaped, FieldPath, Quoted, Segment};
use crate::go::template::{RenderError, TemplateOutput};

impl<'a> DesiredState<'a> {
    /// Returns the input that set `field` of `template`. If `old_state` is given, prefers an input that changed.
    pub fn trace_provenance(
        &self,
        template: &PatchedTemplate<'a>,
        field: &FieldPath,
        old_state: Option<&Self>,
    ) -> Provenance {
        let candidates = self.sort_candidates(template, template.collect_candidates(field));
        let old_template = old_state.and_then(|old_state| old_state.find_matching_template(template));
        let changed = old_template.and_then(|old_template| {
            let changed = candidates.iter().find(|input| !template.is_input_unchanged(old_template, input));
            changed.map(|input| self.describe_input(template, input)).or_else(|| {
                let mut candidates = old_template.collect_candidates(field).into_iter();
                Some(
                    match candidates.find(|(input, _)| !old_template.is_input_unchanged(template, input))?.0 {
                        FieldInput::Operation(step, _) => {
                            self.locate_in_class("spec.patches", &[], "the removal from", step.patch)
                        }
                        input => self.describe_input(template, &input),
                    },
                )
            })
        });
        let provenance = changed.unwrap_or_else(|| {
            self.describe_input(template, candidates.first().unwrap_or(&FieldInput::Template(Vec::new())))
        });
        let get_class_key =
            |state: &Self| (state.cluster.get_class_namespace(), state.cluster.get_class_name());
        // If the Cluster switched to another ClusterClass, the changed field is its class reference.
        if provenance.document != SourceDocument::Cluster
            && old_state.is_some_and(|old_state| get_class_key(old_state) != get_class_key(self))
        {
            return Provenance {
                document: SourceDocument::Cluster,
                field: parse_field_path(self.cluster.get_class_field(), &[]),
                ..provenance
            };
        }
        provenance
    }

    /// Returns the operation that printed an unset variable into `field`, if there is one.
    pub fn trace_no_value(&self, template: &PatchedTemplate<'a>, field: &FieldPath) -> Option<Provenance> {
        let mut sources = template
            .collect_candidates(field)
            .into_iter()
            .filter(|(_, is_source)| *is_source)
            .map(|(input, _)| input);
        let unset_variable = sources.find_map(|input| match input {
            FieldInput::Variable(variable, _)
                if get_data_field(&template.template_data, &variable).is_none() =>
            {
                Some(FieldPath(variable))
            }
            _ => None,
        })?;
        let provenance =
            self.describe_input(template, &sources.find(|input| matches!(input, FieldInput::Operation(..)))?);
        Some(Provenance {
            description: provenance
                .description
                .map(|description| format!("{description}, where {unset_variable} is not set")),
            ..provenance
        })
    }

    /// Returns the input that caused `error` when the value of `step` was computed.
    pub(super) fn trace_value_error(
        &self,
        template: &PatchedTemplate<'a>,
        step: &PatchStep<'a>,
        error: &RenderError,
    ) -> Provenance {
        let failing_input = self.find_failing_input(template, step.collect_candidates(&[]), error);
        self.describe_input(template, &failing_input.unwrap_or(FieldInput::Operation(step, Vec::new())))
    }

    pub(super) fn trace_path_error(&self, step: &PatchStep) -> Provenance {
        self.locate_in_class(&format!("{}.path", step.operation.field), &[], "the path in", step.patch)
    }

    /// Returns the input that caused `error` when the `enabledIf` of `patch` was evaluated.
    pub(super) fn trace_condition_error(
        &self,
        template: &PatchedTemplate<'a>,
        patch: &ClassPatch,
        output: Option<&TemplateOutput>,
        error: &RenderError,
    ) -> Provenance {
        match self.find_failing_input(template, collect_variable_reads(output, &[], patch), error) {
            Some(input) => self.describe_input(template, &input),
            None => {
                self.locate_in_class(&format!("{}.enabledIf", patch.field), &[], "the condition of", patch)
            }
        }
    }

    /// Returns the first candidate that is a variable set by the Cluster. Returns `None` unless `error` is
    /// `Failed`, because an unsupported feature is not caused by a variable.
    fn find_failing_input<'p>(
        &self,
        template: &PatchedTemplate<'a>,
        candidates: Vec<ProvenanceCandidate<'p>>,
        error: &RenderError,
    ) -> Option<FieldInput<'p>> {
        let cluster_variable =
            candidates.into_iter().find(|candidate| self.rank_candidate(template, candidate) == 0);
        cluster_variable.filter(|_| matches!(error, RenderError::Failed(_))).map(|(input, _)| input)
    }

    fn sort_candidates<'p>(
        &self,
        template: &PatchedTemplate<'a>,
        mut candidates: Vec<ProvenanceCandidate<'p>>,
    ) -> Vec<FieldInput<'p>> {
        candidates.sort_by_cached_key(|candidate| self.rank_candidate(template, candidate));
        candidates.into_iter().map(|(input, _)| input).collect()
    }

    /// Returns the sort key of `candidate`. The order is: variables set by the Cluster, defaults and builtins,
    /// patches, the template, and other inputs.
    fn rank_candidate(&self, template: &PatchedTemplate<'a>, candidate: &ProvenanceCandidate) -> u8 {
        match candidate {
            (FieldInput::Variable(variable, _), true) => match variable.split_first() {
                _ if get_data_field(&template.template_data, variable.get(..1).unwrap_or_default())
                    .is_none_or(|root| *root == Data::Nil) =>
                {
                    4
                }
                Some((Segment::Key(name), _))
                    if self.find_variable_setter(&template.component, name).is_some() =>
                {
                    0
                }
                _ if get_data_field(&template.template_data, variable).is_some() => 1,
                _ => 4,
            },
            (FieldInput::Operation(..), true) => 2,
            // If the template does not have the field, a disabled patch is the more likely cause.
            (FieldInput::Template(field), _) if template.get_template_value(field).is_none() => 5,
            (FieldInput::Template(_), _) => 3,
            (_, false) => 4,
        }
    }

    /// Returns the component whose list sets variable `name` for `component`, and the index in that list.
    fn find_variable_setter(&self, component: &Component<'a>, name: &str) -> Option<(Component<'a>, usize)> {
        [*component, self.cluster.get_infrastructure_component()].into_iter().find_map(|component| {
            Some((
                component,
                component
                    .get_variables()
                    .iter()
                    .position(|entry| entry.get("name").as_str_or_empty() == name)?,
            ))
        })
    }

    /// Returns the location of `subpath` of variable `name`: in the Cluster if set there, or else in the class's
    /// default.
    pub(super) fn locate_variable(
        &self,
        component: &Component<'a>,
        name: &str,
        subpath: &[Segment],
    ) -> Provenance {
        let (document, field) =
            match (self.find_variable_setter(component, name), self.class.variables.get(name)) {
                (Some((component, index)), _) => (
                    SourceDocument::Cluster,
                    parse_field_path(
                        &format!(
                            "{}.{}[{index}].value",
                            component.get_field_path(),
                            component.get_variables_key()
                        ),
                        subpath,
                    ),
                ),
                (None, Some(variable)) if !variable.schema.get_default_value(self.arena).is_null() => (
                    SourceDocument::Class,
                    parse_field_path(
                        &format!("spec.variables[{}].schema.openAPIV3Schema.default", variable.index),
                        subpath,
                    ),
                ),
                (None, _) => (SourceDocument::Cluster, parse_field_path("spec.topology.variables", &[])),
            };
        let description =
            || format!("the default of variable {} in {}", Escaped(name), self.format_class_name());
        Provenance { description: (document == SourceDocument::Class).then(description), document, field }
    }

    fn describe_input(&self, template: &PatchedTemplate<'a>, input: &FieldInput) -> Provenance {
        match input {
            FieldInput::Variable(variable, patch) => self.describe_variable(template, variable, patch),
            FieldInput::Operation(PatchStep { operation, patch, .. }, subpath) => {
                let (key, subpath) = match operation.source {
                    ValueSource::Value(serde_json::Value::Null) | ValueSource::Invalid => ("path", &[][..]),
                    ValueSource::Value(_) => ("value", &subpath[..]),
                    ValueSource::Variable(_) => ("valueFrom.variable", &[][..]),
                    ValueSource::Template(_) => ("valueFrom.template", &[][..]),
                };
                self.locate_in_class(&format!("{}.{key}", operation.field), subpath, "from", patch)
            }
            FieldInput::Template(field) => Provenance {
                document: SourceDocument::Template(template.get_reference().clone()),
                field: FieldPath(field.clone()),
                description: Some(format!(
                    "from {} of {}",
                    template.get_reference(),
                    self.format_class_name()
                )),
            },
        }
    }

    fn describe_variable(
        &self,
        template: &PatchedTemplate<'a>,
        variable: &[Segment],
        patch: &ClassPatch,
    ) -> Provenance {
        let (name, subpath) = match variable {
            [Segment::Key(name), subpath @ ..] => (name.as_str(), subpath),
            _ => ("", variable),
        };
        let (cluster, class) = (Escaped(self.cluster.get_name()), Escaped(&self.class.name));
        let suffix = format!(
            "of Cluster {cluster}, through the patch {} of ClusterClass {class}",
            Quoted::from_text(&patch.name)
        );
        if name == "builtin" {
            let field = builtins::get_source_field(subpath, &self.cluster, &template.component);
            return Provenance {
                description: Some(format!("{field} {suffix}")),
                document: SourceDocument::Cluster,
                field,
            };
        }
        let mut provenance = self.locate_variable(&template.component, name, subpath);
        let is_set = get_data_field(&template.template_data, variable).is_some();
        let is_nested_default = is_set
            && provenance.document == SourceDocument::Cluster
            && provenance.field.resolve_value(self.cluster.source).is_null();
        if let Some(definition) = self.class.variables.get(name).filter(|_| is_nested_default) {
            let to_schema_path = |segment: &Segment| match segment {
                Segment::Key(_) => parse_field_path("properties", std::slice::from_ref(segment)).0,
                Segment::Index(_) => parse_field_path("items", &[]).0,
            };
            let subpath: Vec<_> =
                subpath.iter().flat_map(to_schema_path).chain(parse_field_path("default", &[]).0).collect();
            provenance.field = parse_field_path(
                &format!("spec.variables[{}].schema.openAPIV3Schema", definition.index),
                &subpath,
            );
            provenance.document = SourceDocument::Class;
        }
        let prefix = match provenance.document {
            SourceDocument::Class => "the default for variable",
            _ if !is_set => "the unset variable",
            _ => "variable",
        };
        Provenance {
            description: Some(format!("{prefix} {} {suffix}", FieldPath(variable.into()))),
            ..provenance
        }
    }

    fn locate_in_class(
        &self,
        field: &str,
        subpath: &[Segment],
        prefix: &str,
        patch: &ClassPatch,
    ) -> Provenance {
        let description =
            format!("{prefix} the patch {} of {}", Quoted::from_text(&patch.name), self.format_class_name());
        Provenance {
            document: SourceDocument::Class,
            field: parse_field_path(field, subpath),
            description: Some(description),
        }
    }

    fn format_class_name(&self) -> String {
        format!("ClusterClass {}", Escaped(&self.class.name))
    }
}
