//! Defaults and validates a Cluster's variables as Cluster API does.

use std::collections::BTreeMap;
use std::sync::Arc;

use gotmpl::Value as Data;

use super::class::VariableDefinition;
use super::cluster::Component;
use super::desired_state::VariableValue;
use super::{ComponentRole, DesiredState, SourceDocument, TracedFinding, rules};
use crate::engine::{Json, Quoted, Severity, WithNulls, to_value_with_nulls};
use crate::go::template::value::{build_unknown_value, to_template_data};

/// The maximum number of findings reported for one variable.
const MAX_FINDINGS_PER_VARIABLE: usize = 20;

pub type VariableMap = BTreeMap<Arc<str>, Data>;

impl<'a> DesiredState<'a> {
    /// Returns the defaulted variables that `component` sets. An invalid variable gets the unknown value.
    pub(super) fn resolve_variables(
        &mut self,
        component: &Component<'a>,
        old_state: Option<&DesiredState<'a>>,
    ) -> VariableMap {
        let mut values = VariableMap::new();
        for (index, entry) in component.get_variables().iter().enumerate() {
            if self.budget.charge_steps(1).is_err() {
                break;
            }
            let (name, value) = (entry.get("name").as_str_or_empty(), entry.get("value"));
            let (key, reason) = match self.class.variables.get_key_value(name) {
                None => ("name", self.class.format_undeclared_variable(name)),
                Some(_) if values.contains_key(name) => {
                    ("name", format!("{} is set twice; remove one of the entries", Quoted::from_text(name)))
                }
                Some((name, _)) if value.is_null() => {
                    values.insert(name.clone(), build_unknown_value());
                    (
                        "value",
                        format!(
                            "{} has no value; set its value or remove the entry",
                            Quoted::from_text(name)
                        ),
                    )
                }
                Some((name, variable)) => {
                    values.insert(
                        name.clone(),
                        self.default_and_validate_variable(component, name, variable, value, old_state)
                            .unwrap_or(Data::Nil),
                    );
                    continue;
                }
            };
            let field =
                format!("{}.{}[{index}].{key}", component.get_field_path(), component.get_variables_key());
            self.add_finding(Some(TracedFinding::from_field(
                rules::INVALID_VARIABLE,
                SourceDocument::Cluster,
                &field,
                reason,
            )));
        }
        if component.role == ComponentRole::Infrastructure {
            self.add_defaults(&mut values, component, old_state);
        }
        values
    }

    fn add_defaults(
        &mut self,
        values: &mut VariableMap,
        component: &Component<'a>,
        old_state: Option<&DesiredState<'a>>,
    ) {
        for (name, variable) in &self.class.variables {
            if values.contains_key(name) {
                continue;
            }
            if let Some(value) =
                self.default_and_validate_variable(component, name, variable, Json::Null, old_state)
            {
                values.insert(name.clone(), value);
            } else if variable.is_required {
                let reason = format!(
                    "the ClusterClass requires the variable {}; add it to spec.topology.variables",
                    Quoted::from_text(name)
                );
                self.findings.push(TracedFinding::from_field(
                    rules::INVALID_VARIABLE,
                    SourceDocument::Cluster,
                    "spec.topology.variables",
                    reason,
                ));
                values.insert(name.clone(), build_unknown_value());
            }
        }
    }

    /// Returns whether the Cluster was read from an API server and `value` equals the class's default for `name`.
    fn has_stored_default(&self, name: &str, value: &VariableValue) -> bool {
        let get_default = |variable: &'a VariableDefinition| {
            variable.schema.apply_defaults(variable.schema.get_default_value(self.arena), self.arena)
        };
        !self.cluster.get_path("metadata.uid").is_null()
            && self.class.variables.get(name).map(get_default) == Some(value.stored)
    }

    /// Returns the defaulted value of variable `name`, or `None` if it is unset and has no default.
    fn default_and_validate_variable(
        &mut self,
        component: &Component<'a>,
        name: &'a str,
        variable: &'a VariableDefinition,
        specified: Json<'a>,
        old_state: Option<&DesiredState<'a>>,
    ) -> Option<Data> {
        let old_value =
            old_state.and_then(|old_state| old_state.variable_values.get(&(component.role, name)));
        // Defaults are persisted, so a Cluster keeps the old class's defaults until the variable is changed.
        let value = match old_value {
            Some(old_value) if WithNulls(old_value.specified) == WithNulls(specified) => old_value.stored,
            Some(old_value)
                if specified.is_null()
                    && old_state.is_some_and(|old_state| old_state.has_stored_default(name, old_value)) =>
            {
                old_value.stored
            }
            _ if specified.is_null() => variable.schema.get_default_value(self.arena),
            _ => specified,
        };
        if value.is_null() {
            return None;
        }
        let result =
            variable.schema.validate_variable(value, old_value.map(|old_value| old_value.stored), self.arena);
        self.variable_values
            .insert((component.role, name), VariableValue { specified, stored: result.object });
        let mut is_invalid = false;
        for mut finding in result.findings.into_iter().take(MAX_FINDINGS_PER_VARIABLE) {
            let provenance = self.locate_variable(component, name, &finding.field.0);
            if finding.severity == Severity::Deny {
                (finding.rule, is_invalid) = (rules::INVALID_VARIABLE, true);
            }
            finding.message = format!("variable {}: {}", Quoted::from_text(name), finding.message);
            finding.field = provenance.field.clone();
            self.add_finding(Some(TracedFinding { finding, provenance }));
        }
        Some(if is_invalid {
            build_unknown_value()
        } else {
            to_template_data(&to_value_with_nulls(result.object))
        })
    }
}
