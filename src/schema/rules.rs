//! The descriptions of the `schema/*` rules.

use crate::engine::{Rule, rules};

/// Expands to an example CRD whose `spec` has the schema `$spec`.
macro_rules! build_example_crd {
    ($spec:literal) => {
        concat!(
            "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: pools.example.com}\n",
            "spec:\n  group: example.com\n  names: {kind: Pool, plural: pools}\n  scope: Namespaced\n  versions:\n",
            "  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec:\n      ",
            $spec,
            "}}}}"
        )
    };
}

const EXAMPLE_CRD: &str =
    build_example_crd!("{type: object, required: [size], properties: {size: {type: integer, minimum: 1}}}");
const EXAMPLE_POOL: &str = "apiVersion: example.com/v1\nkind: Pool\nmetadata: {name: edge}\nspec:";

rules! {
    UNKNOWN_FIELD = Rule::deny("schema/unknown-field", "that field", "The CRD has no such field.")
        .with_details(
            "The finding suggests the closest known name, or the new path of a field from another API version. A misspelled \
             field gets no other finding.",
        )
        .with_example(EXAMPLE_POOL, "  sise: 3", "  size: 3")
        .with_example_dependencies(EXAMPLE_CRD);
    WRONG_TYPE = Rule::deny("schema/type", "that field", "A value does not have the type that the CRD declares.")
        .with_example(EXAMPLE_POOL, "  size: \"3\"", "  size: 3")
        .with_example_dependencies(EXAMPLE_CRD);
    REQUIRED_FIELD = Rule::deny("schema/required", "the missing field", "A field that the CRD requires is absent, and has no default.")
        .with_details("With `--cluster` this is only a warning if another mutating webhook is registered for the kind.")
        .with_example(EXAMPLE_POOL, "  {}", "  size: 3")
        .with_example_dependencies(EXAMPLE_CRD);
    INVALID_VALUE = Rule::deny("schema/value", "that field", "A value violates a constraint of the CRD.")
        .with_details(
            "This covers `enum`, `pattern`, `format`, lengths, bounds, duplicates in a set or a map list, `oneOf` and \
             the other combinators, and the names, labels and annotations in `metadata`. For the formats `int32`, `float`, \
             `k8s-short-name` and `k8s-long-name` it only warns, unless `--cluster` shows a server that enforces them.",
        )
        .with_example(EXAMPLE_POOL, "  size: 0", "  size: 3")
        .with_example_dependencies(EXAMPLE_CRD);
    CEL_RULE = Rule::deny("schema/rule", "the rule's `fieldPath`, or the field that has the rule", "A CEL rule of the CRD fails.")
        .with_details("As in the API server, these rules run only once types, required fields, enums, formats and maximum sizes are valid.")
        .with_example(EXAMPLE_POOL, "  size: 2", "  size: 3")
        .with_example_dependencies(build_example_crd!("{type: object, properties: {size: {type: integer}}, x-kubernetes-validations: [{rule: self.size % 2 == 1}]}"));
    UNSERVED_VERSION = Rule::deny("schema/version", "apiVersion", "The CRD does not serve this version.")
        .with_example("kind: Pool\nmetadata: {name: edge}\nspec: {size: 3}", "apiVersion: example.com/v1alpha1", "apiVersion: example.com/v1")
        .with_example_dependencies(EXAMPLE_CRD);
    NOT_EVALUATED = Rule::warn("schema/not-evaluated", "the field that has the rule", "A CEL rule or a pattern of the CRD cannot be evaluated by clustergate.")
        .with_details("It counts as neither passed nor failed. Run `kubectl apply --dry-run=server` to have the API server evaluate it.")
        .with_example(EXAMPLE_POOL, "  at: 2030-01-31T02:00:00Z", "  {}")
        .with_example_dependencies(build_example_crd!("{type: object, properties: {at: {type: string, format: date-time,\n        x-kubernetes-validations: [{rule: self.getHours('Europe/Oslo') < 6}]}}}"));
}
