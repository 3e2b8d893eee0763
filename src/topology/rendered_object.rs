//! Converts a patched template to the object that Cluster API applies.

use serde_json::{Value, json};

use super::{ComponentRole, DesiredState, PatchedTemplate, TemplateReference, template_metadata};
use crate::go::template::value::UNKNOWN_PLACEHOLDER;
use crate::rules::cluster_api::CLUSTER_NAME_LABEL;

impl PatchedTemplate<'_> {
    /// Returns the name of the component's object, unless it has a random suffix.
    pub fn get_known_name(&self) -> Option<&str> {
        Some(&*self.name).filter(|name| !name.contains(UNKNOWN_PLACEHOLDER))
    }

    /// Builds the object that Cluster API applies, without the controller's bookkeeping labels and annotations. A
    /// machine template keeps its template kind.
    pub fn build_object(&self, state: &DesiredState) -> Value {
        let (cluster, TemplateReference { api_version, kind, .. }) = (state.cluster, self.get_reference());
        let unpatched = self.binding.template.as_ref().unwrap_or(&Value::Null);
        let mut template = unpatched["spec"]["template"].as_object().cloned().unwrap_or_default();
        // Cluster API keeps only patches to the spec, labels and annotations, and ignores the removal of these
        // fields.
        template_metadata::copy_patched_metadata(&self.patched_document, &mut template);
        template.extend(
            self.patched_document.pointer("/spec/template/spec").map(|spec| ("spec".into(), spec.clone())),
        );
        let (mut object, kind, name) = match self.get_role() {
            ComponentRole::Infrastructure => (template, kind.trim_end_matches("Template"), self.name.clone()),
            role => {
                let infix = if let ComponentRole::Worker(_, name) = role {
                    format!("-{name}")
                } else {
                    String::new()
                };
                let object = [("spec".into(), json!({ "template": template }))].into_iter().collect();
                (object, kind.as_str(), format!("{}{infix}-{UNKNOWN_PLACEHOLDER}", cluster.get_name()))
            }
        };
        let mut metadata = json!({ "name": name });
        for key in ["labels", "annotations"] {
            let entries = object.get("metadata").and_then(|metadata| metadata[key].as_object());
            metadata[key] = entries.cloned().unwrap_or_default().into();
        }
        metadata["labels"][CLUSTER_NAME_LABEL] = cluster.get_name().into();
        if !cluster.get_namespace().is_empty() {
            metadata["namespace"] = cluster.get_namespace().into();
        }
        object.extend([
            ("apiVersion".into(), json!(api_version)),
            ("kind".into(), kind.into()),
            ("metadata".into(), metadata),
        ]);
        object.into()
    }
}
