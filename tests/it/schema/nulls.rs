//! Tests of null members in `Json`, which only the `with_nulls` accessors distinguish from absent members.

use std::hash::BuildHasher;

use bumpalo::Bump;
use clustergate::internals::engine::{Decoder, Json, WithNulls, get_hasher};
use clustergate::internals::yaml;
use serde_json::{json, to_value};

const TEXT_WITH_NULLS: &str = r#"{"b": [{"c": null}, null], "a": null}"#;

fn decode_json<'a>(text: &'a str, arena: &'a Bump) -> Json<'a> {
    Decoder::new(text, arena).decode_value().unwrap()
}

#[test]
fn treats_null_members_as_absent_by_default() {
    let arena = Bump::new();
    let [value, stripped] = [TEXT_WITH_NULLS, r#"{"b": [{}, null]}"#].map(|text| decode_json(text, &arena));
    assert_eq!(value, stripped);
    assert_eq!(get_hasher().hash_one(value), get_hasher().hash_one(stripped));
    assert_eq!(to_value(value).unwrap(), json!({"b": [{}, null]}));
    assert_eq!(value.as_members().iter().map(|member| member.0).collect::<Vec<_>>(), ["b"]);
    assert!(value.get("b").as_items()[0].as_members().is_empty());

    assert!(WithNulls(value) != WithNulls(stripped));
    assert!(WithNulls(value.without_nulls(&arena)) == WithNulls(stripped));
}

#[test]
fn retains_null_members_in_json_and_yaml() {
    let arena = Bump::new();
    let documents = yaml::split_documents(TEXT_WITH_NULLS)[0].parse_documents(&arena, |_| true).unwrap();
    for value in [decode_json(TEXT_WITH_NULLS, &arena), documents[0].value] {
        assert_eq!([value.get_nullable("a"), value.get_nullable("z")], [Some(Json::Null), None]);
        let updated = value.with_path("d.e", Json::Int(1), &arena).with_path("b", Json::Null, &arena);
        assert_eq!(to_value(WithNulls(updated)).unwrap(), json!({"a": null, "d": {"e": 1}}));
    }
}

#[test]
fn omits_skipped_fields_instead_of_storing_nulls() {
    let (text, arena) =
        (r#"{"metadata": {"managedFields": []}, "spec": {"a": null}, "status": {}}"#, Bump::new());
    let object = Decoder::new(text, &arena).decode_object().unwrap();
    assert_eq!(to_value(WithNulls(object.root)).unwrap(), json!({"metadata": {}, "spec": {"a": null}}));
}
