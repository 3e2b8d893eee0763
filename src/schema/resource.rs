//! The built-in schema of `apiVersion`, `kind` and `metadata`.

use std::sync::LazyLock;

use bumpalo::Bump;
use serde_json::json;

use super::Schema;
use super::owned_json::OwnedJson;

/// The schema of the fields that every Kubernetes object has.
pub static RESOURCE_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let (string, integer, boolean) =
        (json!({"type": "string"}), json!({"type": "integer"}), json!({"type": "boolean"}));
    let time = json!({"type": "string", "format": "date-time"});
    // Go decodes a null map value as an empty string.
    let string_map = json!({"type": "object", "additionalProperties": {"type": "string", "default": ""}});
    let owner = json!({"type": "object", "properties": {
        "apiVersion": string, "kind": string, "name": string, "uid": string,
        "controller": boolean, "blockOwnerDeletion": boolean,
    }});
    let metadata = json!({"type": "object", "properties": {
        "name": string, "generateName": string, "namespace": string, "labels": string_map, "annotations": string_map,
        "finalizers": {"type": "array", "items": string},
        "ownerReferences": {"type": "array", "items": owner},
        "uid": string, "resourceVersion": string, "selfLink": string, "generation": integer,
        "creationTimestamp": time, "deletionTimestamp": time, "deletionGracePeriodSeconds": integer,
        "managedFields": {"type": "array", "x-kubernetes-preserve-unknown-fields": true},
    }});
    let resource = json!({"properties": {"apiVersion": string, "kind": string, "metadata": metadata}});
    Schema::new(OwnedJson(resource).to_json(&Bump::new()))
});
