//! Tests that the findings of a topology are ratcheted by their offending value, even if their messages are equal.

use serde_json::json;

use crate::check::{format_findings, run_check};
use crate::support::create_temp_dir;
use crate::topology::{CLASS_YAML, CLUSTER_YAML, apply_edits, build_class_with_operations};

/// Returns the rules that deny the change of the variable `login` from `old_value` to `new_value`.
fn check_login_change(class: &str, schema: &str, old_value: &str, new_value: &str) -> Vec<String> {
    let variables = format!("  variables:\n    - {{name: login, schema: {{openAPIV3Schema: {schema}}}}}\n");
    let class = apply_edits(class, &[("  variables:\n", &variables)]);
    let [old, new] = [old_value, new_value]
        .map(|value| format!("{CLUSTER_YAML}      - {{name: login, value: {value}}}\n"));
    let files = [
        ("new/class.yaml", &*class),
        ("old/class.yaml", &class),
        ("new/edge.yaml", &new),
        ("old/edge.yaml", &old),
    ];
    let findings =
        format_findings(&run_check(create_temp_dir(&files), &["new", "--old=old"]), &["severity", "rule"]);
    findings.iter().filter_map(|finding| finding.strip_prefix("deny ")).map(String::from).collect()
}

#[test]
fn denies_new_value_that_fails_same_cel_rule() {
    for message in ["message: too short", "messageExpression: \"self + ' is too short'\""] {
        let schema = format!(
            "{{type: string, format: password, x-kubernetes-validations: [{{rule: self.size() > 9, {message}}}]}}"
        );
        assert_eq!(check_login_change(CLASS_YAML, &schema, "first", "second"), ["topology/variable"]);
        assert_eq!(check_login_change(CLASS_YAML, &schema, "first", "first"), [""; 0]);
    }
}

#[test]
fn denies_new_password_that_fails_same_template() {
    let class = build_class_with_operations(json!([
        {"op": "add", "path": "/spec/template/spec/tags", "valueFrom": {"template": "{{ semver .login }}"}},
    ]));
    let schema = "{type: string, format: password}";
    assert_eq!(check_login_change(&class, schema, "first", "second"), ["topology/patch"]);
    assert_eq!(check_login_change(&class, schema, "first", "first"), [""; 0]);
}
