//! Fuzzes schema validation. No schema, CEL rule or object may cause a panic or unbounded run time.
//!
//! The input is three NUL-separated YAML documents: a schema, an object and an old object. If the schema is empty, the
//! objects are validated against the Gadget test CRD, which uses every schema feature.
#![no_main]

use std::sync::LazyLock;

use bumpalo::Bump;
use clustergate::internals::engine::{Json, ValidationResult};
use clustergate::internals::rules::Gvk;
use clustergate::internals::schema::{CrdRegistry, Schema, SchemaRequest};
use clustergate::internals::yaml;

static CRDS: LazyLock<CrdRegistry> = LazyLock::new(|| {
    let mut crds = CrdRegistry::default();
    crds.add_text("gadget.yaml", include_str!("../../tests/it/schema/gadget.yaml")).unwrap();
    crds
});

fn parse_document<'a>(text: &'a str, arena: &'a Bump) -> Option<Json<'a>> {
    Some(yaml::split_documents(text).first()?.parse_documents(arena, |_| false).ok()?.first()?.value)
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let arena = Bump::new();
    let mut documents = input.split('\0').map(|text| parse_document(text, &arena));
    let (schema, Some(object), old) =
        (documents.next().flatten(), documents.next().flatten(), documents.next().flatten())
    else {
        return;
    };
    let schema = schema.map(Schema::new);
    let result = match &schema {
        Some(schema) => schema.validate_variable(object, old, &arena),
        None => {
            let crd = CRDS.get(Gvk { group: "example.com", version: "v1", kind: "Gadget" }).unwrap().unwrap();
            crd.validate_object("v1", SchemaRequest::new(object, old), &arena)
        }
    };
    for finding in result.merge_with_rule_result(ValidationResult::default()).findings {
        assert!(!finding.message.contains(char::is_control), "{finding:?}");
    }
});
