//! The tables against the real conversion webhooks and Cluster API's CRDs in `$REFERENCE_DIR`.

use std::collections::HashSet;

use clustergate::internals::engine::{Decoder, FieldPath, Json, Segment};
use serde_json::{Value, json};

use super::support::{convert_manifest, with_conversion};
use crate::reference::{list_entries, parse_objects, read_file, resolve_reference_path};

/// Removes `status`, nulls, and empty objects and lists, which a conversion may add or omit.
fn normalize_manifest(mut manifest: Value) -> Value {
    fn remove_empty(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(remove_empty),
            Value::Object(members) => members.retain(|_, member| {
                remove_empty(member);
                ![json!(null), json!({}), json!([])].contains(member)
            }),
            _ => {}
        }
    }
    manifest["status"] = Value::Null;
    remove_empty(&mut manifest);
    manifest
}

#[test]
#[ignore = "needs $REFERENCE_DIR"]
fn matches_conversion_webhooks_of_cluster_api() {
    let mut case_count = 0;
    for line in read_file(resolve_reference_path("conformance/conversion.jsonl")).lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        if !case["input"]["kind"].as_str().unwrap().starts_with("OpenStack") {
            let actual = normalize_manifest(convert_manifest(&case["input"], "v1beta2"));
            assert_eq!(actual, normalize_manifest(case["expected"].clone()), "{}", case["name"]);
            case_count += 1;
        }
    }
    assert!(case_count > 100, "{case_count}");
}

/// Builds a value that sets every field of `schema`. Each plain string is also a valid duration.
fn build_full_value(key: &str, schema: &Value) -> Value {
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (_, Some(properties)) => {
            properties.iter().map(|(key, schema)| (key.clone(), build_full_value(key, schema))).collect()
        }
        (Some("object"), _) => json!({"key": build_full_value("", &schema["additionalProperties"])}),
        (Some("array"), _) => json!([build_full_value("", &schema["items"])]),
        (Some("boolean"), _) => json!(true),
        (Some("string"), _) if key == "apiVersion" => json!("example.com/v1"),
        (Some("string"), _) if schema["format"] == "date-time" => json!("2030-01-01T00:00:00Z"),
        (Some("string"), _) => json!("5s"),
        _ => json!(1),
    }
}

fn collect_leaves(value: Json<'_>, path: &[Segment]) -> Vec<FieldPath> {
    let descend = |segment, child| collect_leaves(child, &[path, &[segment]].concat());
    match value {
        Json::Map(members) => {
            members.iter().flat_map(|&(key, child)| descend(Segment::Key(key.into()), child)).collect()
        }
        Json::List(items) => {
            items.iter().zip(0..).flat_map(|(&child, index)| descend(Segment::Index(index), child)).collect()
        }
        _ => vec![FieldPath(path.to_vec())],
    }
}

fn find_schema<'a>(root: &'a Value, path: &FieldPath) -> &'a Value {
    path.0.iter().fold(root, |schema, segment| match segment {
        Segment::Key(key) => schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]),
        Segment::Index(_) => &schema["items"],
    })
}

#[test]
#[ignore = "needs $REFERENCE_DIR"]
fn maps_or_drops_every_v1beta1_field() {
    let files = list_entries(&resolve_reference_path("cluster-api-v1.14.5"), "");
    assert_eq!(files.len(), 9);
    for file in files {
        let crd = parse_objects(&read_file(&file)).remove(0)["spec"].take();
        let [older_schema, newer_schema] =
            [0, 1].map(|index| &crd["versions"][index]["schema"]["openAPIV3Schema"]);
        let manifest = json!({
            "apiVersion": format!("{}/v1beta1", crd["group"].as_str().unwrap()),
            "kind": crd["names"]["kind"],
            "spec": build_full_value("spec", &older_schema["properties"]["spec"]),
        });
        with_conversion(&manifest, |conversion, source, arena| {
            let converted = conversion.convert_object(source, "v1beta2", arena).unwrap();
            let invalid_text = arena.alloc_str(&manifest.to_string().replace("\"5s\"", "\"5d\""));
            let invalid_source = Decoder::new(invalid_text, arena).decode_value().unwrap();
            let mut mapped = HashSet::new();
            for field in collect_leaves(converted, &[]) {
                let schema = find_schema(newer_schema, &field);
                let has_valid_type = match (schema["type"].as_str(), field.resolve_value(converted)) {
                    (None, _) => schema.is_object(),
                    (Some("string"), Json::Str(_))
                    | (Some("integer"), Json::Int(_))
                    | (Some("boolean"), Json::Bool(_)) => true,
                    _ => false,
                };
                assert!(has_valid_type, "{file:?}: {field} does not match the v1beta2 schema");
                mapped.insert(conversion.find_source_path(&field, source));
            }
            // `capi/duration` reports source paths, which the pipeline maps again.
            for (field, _) in conversion.find_invalid_durations(invalid_source) {
                assert_eq!(conversion.find_source_path(&field, invalid_source), field);
            }
            let dropped = conversion.find_dropped_fields(source);
            let mut expected = collect_leaves(source, &[]);
            expected.retain(|field| !dropped.iter().any(|(path, _)| field.0.starts_with(&path.0)));
            let expected = HashSet::from_iter(expected);
            let difference: Vec<_> =
                mapped.symmetric_difference(&expected).map(FieldPath::to_string).collect();
            assert_eq!(difference, [""; 0], "{file:?}");
        });
    }
}
