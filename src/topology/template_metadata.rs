//! `spec.template.metadata`: its value before the first patch, and which of the patched values Cluster API keeps.

use gotmpl::Value as Data;
use serde_json::{Map, Value};

use super::cluster::WorkerKind;
use super::variable_path::look_up_variable;
use super::{ComponentRole, TemplateReference, TopologyCluster};
use crate::go::template::value::to_json;
use crate::rules::cluster_api::{
    CLONED_FROM_GROUP_KIND_ANNOTATION, CLONED_FROM_NAME_ANNOTATION, CLUSTER_NAME_LABEL, TOPOLOGY_OWNED_LABEL,
    TOPOLOGY_POOL_NAME_LABEL,
};

const LABELS: &str = "labels";
const ANNOTATIONS: &str = "annotations";

/// Cluster API sets these keys, and restores them after the patches.
const CONTROLLER_KEYS: [&str; 5] = [
    CLUSTER_NAME_LABEL,
    TOPOLOGY_OWNED_LABEL,
    TOPOLOGY_POOL_NAME_LABEL,
    CLONED_FROM_NAME_ANNOTATION,
    CLONED_FROM_GROUP_KIND_ANNOTATION,
];

/// A template that Cluster API instantiates as an object, instead of copying it as a template.
pub struct Instance<'a> {
    pub cluster: TopologyCluster<'a>,
    pub role: ComponentRole<'a>,
    pub reference: &'a TemplateReference,
}

impl Instance<'_> {
    /// Writes the object's labels and annotations into `template`, as Cluster API 1.14 does before it patches.
    pub fn populate_metadata(&self, template: &mut Value, variables: &Data) {
        let Some(Value::Object(template)) = template.pointer_mut("/spec/template") else { return };
        let TemplateReference { kind, name, .. } = self.reference;
        let group_kind = format!("{kind}.{}", self.reference.to_gvk().group);
        let mut labels = vec![(CLUSTER_NAME_LABEL, self.cluster.get_name()), (TOPOLOGY_OWNED_LABEL, "")];
        if let ComponentRole::Worker(WorkerKind::MachinePool, pool_name) = self.role {
            labels.push((TOPOLOGY_POOL_NAME_LABEL, pool_name));
        }
        let annotations =
            vec![(CLONED_FROM_NAME_ANNOTATION, &**name), (CLONED_FROM_GROUP_KIND_ANNOTATION, &*group_kind)];
        // The control plane also has the metadata that the class and the Cluster give it.
        let metadata = match look_up_variable(variables, "builtin.controlPlane.metadata") {
            Ok(metadata) => to_json(metadata),
            Err(_) => template.remove("metadata").unwrap_or_default(),
        };
        let merged = [(LABELS, labels), (ANNOTATIONS, annotations)].map(|(key, controller_entries)| {
            let mut entries = metadata[key].as_object().cloned().unwrap_or_default();
            entries.extend(controller_entries.into_iter().map(|(key, value)| (key.into(), value.into())));
            (key, entries)
        });
        template.insert("metadata".into(), merged.into_iter().collect());
    }
}

/// Copies the labels and annotations of `patched` to `template`, an unpatched `spec.template`, except the keys that
/// the controller added. If a patch removed a whole map, the unpatched map is kept.
pub fn copy_patched_metadata(patched: &Value, template: &mut Map<String, Value>) {
    for key in [LABELS, ANNOTATIONS] {
        let Value::Object(mut entries) = patched["spec"]["template"]["metadata"][key].clone() else {
            continue;
        };
        let declared = template.get("metadata").map_or(&Value::Null, |metadata| &metadata[key]);
        entries.retain(|name, _| !CONTROLLER_KEYS.contains(&name.as_str()) || !declared[name].is_null());
        if (!declared.is_null() || !entries.is_empty())
            && let metadata @ (Value::Null | Value::Object(_)) =
                template.entry("metadata").or_insert(Value::Null)
        {
            metadata[key] = entries.into();
        }
    }
}
