//! Tests of the formats that only recent API servers enforce.

use bumpalo::Bump;
use clustergate::internals::engine::Decoder;
use clustergate::internals::rules::Gvk;
use clustergate::internals::schema::{CrdRegistry, SchemaRequest};
use serde_json::{Value, json};

/// Returns the severities of the findings for `value` in a field with `schema`.
fn validate_value(
    schema: &Value,
    value: Value,
    old: Option<Value>,
    server_minor_version: Option<u32>,
) -> Vec<&'static str> {
    let version = json!({"name": "v1", "served": true, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": schema}}}});
    let crd = json!({"kind": "CustomResourceDefinition", "spec": {"group": "example.com", "names": {"kind": "Pool"}, "versions": [version]}});
    let (mut crds, arena) = (CrdRegistry::default(), Bump::new());
    crds.set_server_minor_version(server_minor_version);
    crds.add_text("crd.json", &crd.to_string()).unwrap();
    let decode = |spec: Value| {
        let object = json!({"apiVersion": "example.com/v1", "kind": "Pool", "metadata": {"name": "edge"}, "spec": spec});
        Decoder::new(arena.alloc_str(&object.to_string()), &arena).decode_value().unwrap()
    };
    let request = SchemaRequest::new(decode(value), old.map(decode));
    let crd = crds.get(Gvk::from_object(request.object)).unwrap().unwrap();
    crd.validate_object("v1", request, &arena)
        .findings
        .iter()
        .map(|finding| finding.severity.as_str())
        .collect()
}

#[test]
fn denies_format_only_if_server_version_enforces_it() {
    for (value_type, format, enforced_since, valid, invalid) in [
        ("integer", "int32", 36, json!(i32::MAX), json!(2_147_483_648_i64)),
        ("integer", "int32", 36, json!(i32::MIN), json!(-2_147_483_649_i64)),
        ("number", "float", 36, json!(3.4e38), json!(-3.5e38)),
        ("string", "k8s-short-name", 35, json!("a-1"), json!("a.b")),
        ("string", "k8s-long-name", 35, json!("a.b"), json!("A.b")),
    ] {
        let schema = json!({"type": value_type, "format": format});
        for (version, expected) in
            [(None, "warn"), (Some(enforced_since - 1), "warn"), (Some(enforced_since), "deny")]
        {
            assert_eq!(
                validate_value(&schema, invalid.clone(), None, version),
                [expected],
                "{format} {version:?}"
            );
            assert_eq!(validate_value(&schema, valid.clone(), None, version), [""; 0]);
            assert_eq!(validate_value(&schema, invalid.clone(), Some(invalid.clone()), version), [""; 0]);
        }
    }
}

#[test]
fn reports_denials_alongside_format_warning() {
    let schema = json!({"type": "string", "format": "k8s-short-name", "maxLength": 2});
    assert_eq!(validate_value(&schema, json!("A.b"), None, None), ["warn", "deny"]);
    let schema = json!({"type": "string", "format": "k8s-short-name", "x-kubernetes-validations": [{"rule": "self == 'a'"}]});
    assert_eq!(validate_value(&schema, json!("A.b"), None, None), ["warn", "deny"]);
}

#[test]
fn ignores_format_for_other_type_or_matching_alternative() {
    let int_or_string = json!({"x-kubernetes-int-or-string": true, "format": "int32"});
    assert_eq!(validate_value(&int_or_string, json!(i64::MAX), None, Some(36)), [""; 0]);
    let schema = json!({"type": "string", "anyOf": [{"format": "k8s-short-name"}, {"format": "ipv4"}]});
    for (version, expected) in [(None, "warn"), (Some(36), "deny")] {
        assert_eq!(validate_value(&schema, json!("192.0.2.1"), None, version), [""; 0]);
        assert_eq!(validate_value(&schema, json!("A.b"), None, version), [expected]);
    }
}
