//! Tests the redaction of variables with `format: password` and of the values rendered from them.

use clustergate::internals::pipeline::Request;
use clustergate::internals::pipeline::topology::ClassCache;
use clustergate::internals::rules::{Origin, ValidationRequest};
use serde_json::json;

use super::{CANARY, check_without_leak};
use crate::support::cases::{FakeReader, apply_merge_patch, build_review, build_validator, with_request};
use crate::support::{create_clustergate_command, create_temp_dir, run_command};
use crate::topology::admission::{build_infrastructure_cluster, build_provisioned_cluster};
use crate::topology::{
    CLASS_YAML, CLUSTER_YAML, apply_edits, build_class_with_operations, build_template_operation,
    parse_objects,
};

const PASSWORD_SCHEMA: &str = "{type: string, format: password}";
const NUMERIC_PASSWORD_SCHEMA: &str = "{type: string, format: password, pattern: '^[0-9]+$'}";

/// Returns `class` with an additional variable `login` that has the OpenAPI schema `schema`.
fn declare_login(class: &str, schema: &str) -> String {
    let variables = format!("  variables:\n    - {{name: login, schema: {{openAPIV3Schema: {schema}}}}}\n");
    apply_edits(class, &[("  variables:\n", &variables)])
}

/// Returns `CLUSTER_YAML` with the variable `login` set to `value`.
fn set_login(value: &str) -> String {
    format!("{CLUSTER_YAML}      - name: login\n        value: {value}\n")
}

/// Returns a class that renders `template` into the subnet's CIDR.
fn build_cidr_class(template: &str) -> String {
    declare_login(&apply_edits(CLASS_YAML, &[("{{ .subnet.cidr }}", template)]), PASSWORD_SCHEMA)
}

#[track_caller]
fn check_cluster(class: &str, cluster: &str, expected: &str) -> String {
    check_without_leak(&[("class.yaml", class), ("edge.yaml", cluster)], &["."], expected)
}

#[test]
fn redacts_invalid_password_at_any_depth() {
    let object = format!("{{type: object, properties: {{key: {NUMERIC_PASSWORD_SCHEMA}}}}}");
    for (schema, value, expected) in [
        (NUMERIC_PASSWORD_SCHEMA.to_owned(), "canary", "<redacted> must match"),
        (
            NUMERIC_PASSWORD_SCHEMA.to_owned(),
            "|\n          canary\n          canary",
            "<redacted> must match",
        ),
        (
            format!("{{type: array, items: {NUMERIC_PASSWORD_SCHEMA}}}"),
            "[canary-1, canary-2]",
            "<redacted> must match",
        ),
        (
            format!("{{type: object, additionalProperties: {NUMERIC_PASSWORD_SCHEMA}}}"),
            "{a: canary}",
            "<redacted> must match",
        ),
        (
            "{type: string, anyOf: [{format: password, pattern: '^[0-9]+$'}]}".into(),
            "canary",
            "<redacted> must match",
        ),
        (object.clone(), "{key: canary}", "<redacted> must match"),
        (object.clone(), "canary", "<redacted> is a string"),
        (object, "{kye: canary}", "is not a known field"),
        ("{type: integer, format: password}".into(), "canary", "<redacted> is a string"),
        ("{type: string, format: password, enum: [canary-1]}".into(), "canary-2", "is not allowed"),
    ] {
        check_cluster(&declare_login(CLASS_YAML, &schema), &set_login(value), expected);
    }
}

#[test]
fn redacts_default_and_override() {
    for schema in [
        NUMERIC_PASSWORD_SCHEMA.replace('}', ", default: canary}"),
        format!("{{type: object, default: {{key: canary}}, properties: {{key: {NUMERIC_PASSWORD_SCHEMA}}}}}"),
    ] {
        check_cluster(&declare_login(CLASS_YAML, &schema), CLUSTER_YAML, "<redacted> must match");
    }
    let overrides = "replicas: 40, variables: {overrides: [{name: login, value: canary}]}";
    let cluster = apply_edits(CLUSTER_YAML, &[("replicas: 40", overrides)]);
    check_cluster(&declare_login(CLASS_YAML, NUMERIC_PASSWORD_SCHEMA), &cluster, "<redacted> must match");
}

#[test]
fn keeps_public_value_beside_password() {
    let cluster = apply_edits(&set_login("canary"), &[("10.6.0.0/24", "10.6.0.0/33")]);
    let text = check_cluster(&declare_login(CLASS_YAML, PASSWORD_SCHEMA), &cluster, r#""10.6.0.0/33""#);
    assert!(text.contains("|           cidr: 10.6.0.0/33\n"), "{text}");
    let schema = format!("{{type: object, properties: {{port: {{type: integer}}, key: {PASSWORD_SCHEMA}}}}}");
    check_cluster(
        &declare_login(CLASS_YAML, &schema),
        &set_login("{key: canary, port: web}"),
        r#""web" is a string"#,
    );
}

#[test]
fn omits_password_from_cel_message_and_error() {
    for (validation, expected) in [
        (r#"{rule: "false", messageExpression: "'got ' + self.upperAscii()"}"#, "got <REDACTED>"),
        (r#"{rule: "bool(self.upperAscii())"}"#, "<redacted> is not a boolean"),
    ] {
        let schema = format!("{{type: string, format: password, x-kubernetes-validations: [{validation}]}}");
        check_cluster(&declare_login(CLASS_YAML, &schema), &set_login("canary"), expected);
    }
}

#[test]
fn redacts_value_rendered_from_password() {
    for template in [
        "{{ .login }}",
        "prefix-{{ .login }}",
        "{{ .login | upper }}",
        "{{ $copy := upper .login }}{{ $copy }}",
        "{{ trunc 7 .login }}",
    ] {
        check_cluster(&build_cidr_class(template), &set_login("canary-4417"), "cidr: <redacted>");
    }
    let text =
        check_cluster(&build_cidr_class("{{ b64enc .login }}"), &set_login("canary"), "cidr: <redacted>");
    assert!(!text.contains("Y2FuYXJ5"), "{text}");
}

#[test]
fn omits_password_from_template_error() {
    for template in [
        "{{ fail (upper .login) }}",
        "{{ semver .login }}",
        "{{ .login.key }}",
        "{{ range .login }}{{ end }}",
    ] {
        check_cluster(&build_cidr_class(template), &set_login("canary"), "the patch fails");
    }
}

#[test]
fn redacts_old_and_new_password_of_update() {
    let class = apply_edits(CLASS_YAML, &[("{variable: flavor}", "{template: '{{ upper .login }}'}")]);
    let class = declare_login(&class, PASSWORD_SCHEMA);
    let (old, new) = (set_login("canary-old"), set_login("canary-new"));
    let files = [("new/class.yaml", &*class), ("new/edge.yaml", &new), ("old/edge.yaml", &old)];
    check_without_leak(&files, &["new", "--old=old"], "changes from <redacted> to <redacted>");
}

#[test]
fn denies_invalid_password_that_replaces_another() {
    let (class, old, new) = (
        declare_login(CLASS_YAML, NUMERIC_PASSWORD_SCHEMA),
        set_login("canary-old"),
        set_login("canary-new"),
    );
    let files = [("new/class.yaml", &*class), ("new/edge.yaml", &new), ("old/edge.yaml", &old)];
    check_without_leak(&files, &["new", "--old=old"], "error[topology/variable]");
}

#[test]
fn omits_stored_password_in_admission_and_audit() {
    let operation = json!({"op": "add", "path": "/spec/template/spec/network", "valueFrom": {"template": "id: {{ .login }}"}});
    let class = declare_login(&build_class_with_operations(json!([operation])), PASSWORD_SCHEMA);
    let [old, new] = ["canary-old", "canary-new"].map(|value| {
        build_provisioned_cluster(&[(
            "    variables:\n",
            &format!("    variables:\n      - {{name: login, value: {value}}}\n"),
        )])
    });
    let stored = apply_merge_patch(
        build_infrastructure_cluster(),
        &json!({"spec": {"network": {"id": "canary-stored"}}}),
    );
    let reader = FakeReader([parse_objects(&class), vec![stored]].concat());
    with_request(&build_review(Some(&old), &new).to_string(), |request, arena| {
        let write = ValidationRequest { reader: &reader, ..*request };
        let (stored, classes) =
            (ValidationRequest { old: None, origin: Origin::Audit, ..write }, ClassCache::default());
        for request in [Request::Write(&write), Request::Audit(&stored, &classes)] {
            let findings = build_validator("").validate(request, arena, 100).findings;
            let text = format!("{findings:?}");
            assert!(text.contains("from <redacted> to <redacted>") && !text.contains(CANARY), "{text}");
        }
    });
}

#[test]
fn redacts_rendered_passwords_without_show_secrets() {
    let class = declare_login(
        &build_class_with_operations(json!([build_template_operation("user:{{ upper .login }}")])),
        PASSWORD_SCHEMA,
    );
    let directory = create_temp_dir(&[("class.yaml", &class), ("edge.yaml", &set_login("canary"))]);
    let render_spec = |flags: &[&str]| {
        let output = run_command(
            create_clustergate_command()
                .current_dir(&directory)
                .args(["render", "--format=json", "."])
                .args(flags),
            "",
        );
        output.parse_json()["items"][0]["spec"].take()
    };
    let mut spec = render_spec(&[]);
    assert_eq!(spec["out"], "<redacted>");
    spec["out"] = "user:CANARY".into();
    assert_eq!(render_spec(&["--show-secrets"]), spec);
}
