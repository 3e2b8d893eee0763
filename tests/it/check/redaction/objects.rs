//! Tests the redaction of kubeadm file contents, user passwords and Secrets in messages and source excerpts.

use super::check_without_leak;
use crate::check::repository::build_cluster_yaml;

const CRD: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: configs.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Config, plural: configs}
  versions:
  - name: v1
    served: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              files:
                type: array
                x-kubernetes-list-type: set
                items:
                  type: object
                  properties:
                    path: {type: string}
                    permissions: {type: string}
                    content: {type: string, pattern: '^[^!]*$'}
              users:
                type: array
                items:
                  type: object
                  properties: {name: {type: string}, passwd: {type: string, maxLength: 12}}
                  x-kubernetes-validations:
                  - {rule: \"self.name != 'root'\", messageExpression: \"'root has ' + self.passwd\"}
";

#[track_caller]
fn check_spec(spec: &str, expected: &str) -> String {
    let manifest =
        format!("apiVersion: example.com/v1\nkind: Config\nmetadata: {{name: a}}\nspec:\n  {spec}\n");
    check_without_leak(&[("crd.yaml", CRD), ("a.yaml", &manifest)], &["a.yaml", "--crds=crd.yaml"], expected)
}

#[test]
fn reports_only_type_of_mistyped_collection() {
    check_spec("files: {path: /a, contents: canary}", "spec.files: is an object, but must be a list");
    check_spec("files: [[canary]]", "spec.files[0]: is a list, but must be an object");
    check_spec(
        "files: |\n    - content: canary\n      path: /a",
        "spec.files: is a string, but must be a list",
    );
    let manifest = build_cluster_yaml("edge", "{key: canary}");
    check_without_leak(
        &[("a.yaml", &manifest.replace("{key", "\n      {key"))],
        &["."],
        "is an object, but must be a string",
    );
}

#[test]
fn redacts_invalid_content_and_password() {
    check_spec("files:\n  - content: canary!", "content: <redacted> must match");
    check_spec("files:\n  - content: |\n      canary\n      canary!", "content: <redacted> must match");
    check_spec(&format!("files: [{{content: 'canary! {}'}}]", "canary ".repeat(40)), "<redacted> must match");
    check_spec("files: [{content: canary}, {content: canary}]", "repeats item 0");
    check_spec("users:\n  - {name: a, passwd: canary-canary-canary}", "may have at most 12");
    check_spec("users:\n  - {name: root, passwd: canary-1}", "root has <redacted>");
    assert!(!check_spec("users:\n  - {name: a, passwd: 44174417}", "is a number").contains("4417"));
}

#[test]
fn omits_secret_on_same_line_from_excerpt() {
    for spec in [
        "files: [{content: canary, permissions: 600}]",
        "files: [{permissions: 600, content: canary}]",
        "files: [{content: \"first line\n    canary\", permissions: 600}]",
        "files:\n  - permissions: 600 # canary\n    content: canary",
        "users: [{passwd: canary, name: 600}]",
    ] {
        check_spec(spec, "600 is a number");
    }
}

#[test]
fn keeps_block_style_key_and_value_in_excerpt() {
    check_spec("files:\n  - content: canary\n    permissions: 600", "7 |     permissions: 600\n");
}

#[test]
fn redacts_unknown_field_beside_secret() {
    check_spec("files:\n  - contnet: canary", r#"did you mean "content"?"#);
    check_spec("files: [{content: a,canary}]", "spec.files[0].<redacted>: is not a known field");
}

#[test]
fn omits_secret_in_single_line_json_from_excerpt() {
    let secret = r#"{"apiVersion":"v1","kind":"Secret","data":{"a":"canary"}}"#;
    let service = r#"{"metadata":{"labels":{"a":1}},"apiVersion":"v1","kind":"Service"}"#;
    for text in [format!("{secret}{service}"), format!(r#"{{"kind":"List","items":[{secret},{service}]}}"#)] {
        check_without_leak(&[("a.json", &text)], &["."], "1 is a number");
    }
}

#[test]
fn omits_secret_from_parse_error() {
    for value in
        ["*canary", "@canary", "\"canary", "canary: canary", "!canary!canary a", "\"\\canary\"", "[canary"]
    {
        let text = format!(
            "{}---\napiVersion: v1\nkind: Secret\nstringData:\n  a: {value}\n",
            build_cluster_yaml("edge", "10.6.0.0/24")
        );
        check_without_leak(&[("a.yaml", &text)], &["."], "error: a.yaml:");
    }
}
