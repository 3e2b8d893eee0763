//! Parses a ClusterClass, and reports the fields that Cluster API would reject.

use serde_json::Value;

use super::class::{ComponentClass, ComponentKey, VariableDefinition};
use super::cluster::WorkerKind;
use super::patch::ClassPatch;
use super::template_reference::TemplateBinding;
use super::{
    ClusterClass, Provenance, SourceDocument, TemplateLookup, TemplateReference, TracedFinding,
    parse_field_path, rules,
};
use crate::engine::{Json, Quoted, to_value};
use crate::go::template::Template;
use crate::redaction::Secrets;
use crate::rules::{Gvk, format_lookup_failure};
use crate::schema::names::API_VERSION;
use crate::schema::{Schema, validate_variable_definition};

/// The `maxItems` limits in Cluster API's schema. They bound the cost of parsing a ClusterClass.
const MAX_ITEMS_BY_FIELD: [(&str, usize); 4] = [
    ("spec.variables", 1000),
    ("spec.patches", 1000),
    ("spec.workers.machineDeployments", 100),
    ("spec.workers.machinePools", 100),
];

impl ClusterClass {
    pub fn new<'t>(
        class: Json,
        look_up_template: &mut dyn FnMut(&TemplateReference) -> TemplateLookup<'t>,
    ) -> Self {
        let name = class.get_path("metadata.name").as_str_or_empty().into();
        let (components, variables, patches, findings) = Default::default();
        let discovers_variables = class
            .get_path("spec.patches")
            .as_items()
            .iter()
            .any(|patch| !patch.get_path("external.discoverVariablesExtension").is_zero());
        let is_v1beta1 = Gvk::from_object(class).version == "v1beta1";
        let mut cluster_class = Self {
            name,
            components,
            variables,
            patches,
            references_cluster_uid: false,
            discovers_variables,
            is_v1beta1,
            findings,
        };
        for (list_path, max_items) in MAX_ITEMS_BY_FIELD {
            if class.get_path(list_path).as_items().len() > max_items {
                cluster_class
                    .report_invalid_field(list_path, format!("the list may have at most {max_items} items"));
                return cluster_class;
            }
        }
        cluster_class.parse_components(class, look_up_template);
        cluster_class.parse_variables(class.get_path("spec.variables"));
        for (index, patch) in class.get_path("spec.patches").as_items().iter().copied().enumerate() {
            let patch = ClassPatch::new(patch, index, &mut cluster_class);
            cluster_class.patches.push(patch);
        }
        cluster_class
    }

    /// Adds a finding for each invalid variable schema in `class`, the object that `self` was parsed from. Admission
    /// does not call it, because Cluster API's own webhook validates the schemas there.
    pub fn validate_variable_definitions(&mut self, class: Json<'_>) {
        let definitions = class.get_path("spec.variables").as_items();
        let mut secrets = Secrets::default();
        self.collect_secrets(&[], &mut secrets);
        for variable in self.variables.values() {
            let Some(&definition) = definitions.get(variable.index) else { continue };
            for mut error in validate_variable_definition(definition, &variable.schema) {
                secrets.redact(&mut error.message);
                let field = parse_field_path(&format!("spec.variables[{}]", variable.index), &error.field.0);
                let provenance =
                    Provenance { document: SourceDocument::Class, field: field.clone(), description: None };
                let mut traced = TracedFinding::new(rules::INVALID_CLASS, field, error.message, provenance);
                traced.finding.severity = error.severity;
                self.findings.push(traced);
            }
        }
    }

    fn parse_components<'t>(
        &mut self,
        class: Json,
        look_up_template: &mut dyn FnMut(&TemplateReference) -> TemplateLookup<'t>,
    ) {
        let is_v1beta1 = self.is_v1beta1;
        let (reference, naming, nested_prefix) =
            if is_v1beta1 { ("ref", "namingStrategy", "template.") } else { ("templateRef", "naming", "") };
        let spec = class.get("spec");
        let mut sections = vec![
            (ComponentKey::Infrastructure, "spec.infrastructure".to_owned(), spec.get("infrastructure")),
            (ComponentKey::ControlPlane, "spec.controlPlane".to_owned(), spec.get("controlPlane")),
        ];
        for worker_kind in WorkerKind::ALL {
            sections.extend(worker_kind.get_worker_list(spec).iter().enumerate().map(|(index, &section)| {
                let component_key =
                    ComponentKey::Worker(worker_kind, section.get("class").as_str_or_empty().into());
                (component_key, format!("spec.workers.{}s[{index}]", worker_kind.get_builtin_key()), section)
            }));
        }
        for (component_key, field, section) in sections {
            // The path prefix of each template reference, and whether it refers to an infrastructure template.
            let (parents, nested_prefix): (&[_], _) = match component_key {
                ComponentKey::Infrastructure => (&[("", true)], ""),
                ComponentKey::ControlPlane if section.get("machineInfrastructure").is_null() => {
                    (&[("", false)], "")
                }
                ComponentKey::ControlPlane => (&[("", false), ("machineInfrastructure.", true)], ""),
                ComponentKey::Worker(..) => {
                    (&[("bootstrap.", false), ("infrastructure.", true)], nested_prefix)
                }
            };
            let bindings = parents.iter().filter_map(|&(parent, is_infrastructure)| {
                let (reference_path, inline_path) =
                    (format!("{nested_prefix}{parent}{reference}"), format!("{parent}template"));
                let is_inline = !is_v1beta1 && !section.get_path(&inline_path).is_null();
                if is_inline && !section.get_path(&reference_path).is_null() {
                    self.report_invalid_field(
                        &format!("{field}.{inline_path}"),
                        "template and templateRef are both set; remove one of them",
                    );
                }
                let path = if is_inline { inline_path } else { reference_path };
                self.bind_template(
                    section.get_path(&path),
                    &format!("{field}.{path}"),
                    is_infrastructure,
                    is_inline,
                    look_up_template,
                )
            });
            let bindings = bindings.collect();
            if self.components.iter().any(|component_class| component_class.key == component_key) {
                let name = Quoted(section.get("class"));
                self.report_invalid_field(
                    &format!("{field}.class"),
                    format!("the worker class name {name} is used twice; rename one of them"),
                );
            }
            let naming = match component_key {
                ComponentKey::Infrastructure if is_v1beta1 => spec.get("infrastructureNamingStrategy"),
                _ => section.get(naming),
            };
            let naming = naming.get("template").as_str().filter(|text| !text.is_empty()).map(Template::parse);
            let metadata = to_value(section.get_path(&format!("{nested_prefix}metadata")));
            self.components.push(ComponentClass {
                key: component_key,
                bindings,
                metadata,
                field,
                section: to_value(section),
                naming_template: naming,
            });
        }
    }

    fn bind_template<'t>(
        &mut self,
        section: Json,
        field: &str,
        is_infrastructure: bool,
        is_inline: bool,
        look_up_template: &mut dyn FnMut(&TemplateReference) -> TemplateLookup<'t>,
    ) -> Option<TemplateBinding> {
        let [api_version, kind, name] =
            ["apiVersion", "kind", "name"].map(|key| section.get(key).as_str_or_empty().to_owned());
        let is_api_version_valid = (API_VERSION.is_valid)(&api_version) && api_version != "/";
        let is_kind_valid = kind.strip_suffix("Template").is_some_and(|stem| !stem.is_empty())
            || section.get("kind").is_placeholder();
        if !is_api_version_valid || name.is_empty() && !is_inline || !is_kind_valid {
            let name = if is_inline { "" } else { ", a name" };
            self.report_invalid_field(
                field,
                format!("the template reference needs an apiVersion{name} and a kind that ends in Template"),
            );
            return None;
        }
        let reference = TemplateReference { api_version, kind, name };
        let lookup = if is_inline { TemplateLookup::Skipped } else { look_up_template(&reference) };
        Some(TemplateBinding {
            template: match lookup {
                TemplateLookup::Defaulted(template) | TemplateLookup::Undefaulted(template) => {
                    Some(Value::from_iter([("spec", to_value(template.get("spec")))]))
                }
                TemplateLookup::Missing | TemplateLookup::LookupFailed(_) | TemplateLookup::Skipped => None,
            },
            has_defaults: matches!(lookup, TemplateLookup::Defaulted(_)),
            is_missing: matches!(lookup, TemplateLookup::Missing),
            lookup_failure: match lookup {
                TemplateLookup::LookupFailed(error) => Some(format_lookup_failure(&reference, error)),
                _ => None,
            },
            reference,
            is_infrastructure,
            is_inline,
            is_skipped: false,
        })
    }

    fn parse_variables(&mut self, variables: Json) {
        for (index, section) in variables.as_items().iter().enumerate() {
            let name = section.get("name").as_str_or_empty();
            let variable = VariableDefinition {
                index,
                is_required: section.get("required") == Json::Bool(true),
                schema: Schema::new(section.get_path("schema.openAPIV3Schema")),
            };
            let reason = match name {
                "" => "a variable needs a name".into(),
                "builtin" => "the variable name \"builtin\" is reserved; rename the variable".into(),
                _ if name.contains('.') => {
                    format!(
                        "the variable name {} contains a dot; rename the variable",
                        Quoted::from_text(name)
                    )
                }
                _ if self.variables.insert(name.into(), variable).is_none() => continue,
                _ => {
                    format!("the variable name {} is used twice; rename one of them", Quoted::from_text(name))
                }
            };
            self.report_invalid_field(&format!("spec.variables[{index}].name"), reason);
        }
    }
}
