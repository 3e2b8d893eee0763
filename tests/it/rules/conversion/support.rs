//! Builds manifests and converts them.

use bumpalo::Bump;
use clustergate::internals::engine::{Decoder, FieldPath, Json, Segment};
use clustergate::internals::rules::{Conversion, Gvk, find_conversion};
use serde_json::{Value, json};

pub fn build_manifest(kind: &str, version: &str, spec: Value) -> Value {
    let prefix = match kind {
        "KubeadmControlPlane" | "KubeadmControlPlaneTemplate" => "controlplane.",
        "KubeadmConfigTemplate" => "bootstrap.",
        "ClusterResourceSet" => "addons.",
        _ => "",
    };
    let spec = if kind.ends_with("Template") { json!({"template": {"spec": spec}}) } else { spec };
    json!({"apiVersion": format!("{prefix}cluster.x-k8s.io/{version}"), "kind": kind, "spec": spec})
}

pub fn with_conversion<T>(
    manifest: &Value,
    run: impl for<'a> FnOnce(&Conversion, Json<'a>, &'a Bump) -> T,
) -> T {
    let (text, arena) = (manifest.to_string(), Bump::new());
    let object = Decoder::new(&text, &arena).decode_value().unwrap();
    run(find_conversion(Gvk { version: "v1beta2", ..Gvk::from_object(object) }).unwrap(), object, &arena)
}

pub fn convert_manifest(manifest: &Value, version: &str) -> Value {
    with_conversion(manifest, |conversion, object, arena| {
        serde_json::to_value(conversion.convert_object(object, version, arena).unwrap()).unwrap()
    })
}

/// Parses a path such as `spec.files[0].path`.
pub fn parse_path(path: &str) -> FieldPath {
    let parse_segment = |segment: &str| match segment.strip_suffix(']') {
        Some(index) => Segment::Index(index.parse().unwrap()),
        None => Segment::Key(segment.into()),
    };
    FieldPath(path.split(['.', '[']).map(parse_segment).collect())
}
