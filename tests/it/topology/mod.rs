//! Tests of Clusters that use a ClusterClass. Most tests edit the manifests in `examples/topology`.

pub mod admission;
mod check;
mod pools;
mod reference;
mod render;
mod templates;

use serde_json::{Value, json};

pub const CLASS_YAML: &str = include_str!("../../../examples/topology/class.yaml");
pub const CLUSTER_YAML: &str = include_str!("../../../examples/topology/edge.yaml");

/// Applies each `(old, new)` replacement in `edits` to `text`. Panics if `old` does not occur.
#[track_caller]
pub fn apply_edits(text: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "the text does not contain {old:?}");
        text.replace(old, new)
    })
}

pub fn parse_objects(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

/// Returns the example ClusterClass with an extra patch that applies `operations` to the infrastructure cluster.
pub fn build_class_with_operations(operations: Value) -> String {
    let patch = format!(
        "    - {{name: more, definitions: [{{selector: *cluster, jsonPatches: {operations}}}]}}\n---"
    );
    CLASS_YAML.replacen("---", &patch, 1)
}

/// Returns an operation that sets the infrastructure cluster's `spec.out` from the Go template `template`.
pub fn build_template_operation(template: &str) -> Value {
    json!({"op": "add", "path": "/spec/template/spec/out", "valueFrom": {"template": template}})
}
