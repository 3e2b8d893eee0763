//! Tests the redaction of the standard error and standard output of real kustomize and Helm.

use super::check_without_leak;
use crate::check::repository::{build_cluster_yaml, build_old_cluster_yaml};

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {a: canary}\n";

#[track_caller]
fn check_kustomization(kustomization: &str, expected: &str) {
    let kustomization = format!("{kustomization}\nresources: [cluster.yaml, secret.yaml]\n");
    let files = [
        ("kustomization.yaml", &*kustomization),
        ("cluster.yaml", &build_old_cluster_yaml()),
        ("secret.yaml", SECRET),
    ];
    check_without_leak(&files, &["."], expected);
}

#[track_caller]
fn check_chart(template: &str, flags: &str, expected: &str) {
    let files = [
        ("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n"),
        ("chart/values.yaml", "cloud: {key: canary, cidr: lan}\n"),
        ("chart/templates/a.yaml", template),
    ];
    check_without_leak(&files, &["--render", &format!("helm template chart {flags}")], expected);
}

#[test]
#[ignore = "needs kubectl"]
fn reduces_kustomize_error_to_cause() {
    for (kustomization, expected) in [
        (
            "secretGenerator: [{name: b, literals: [a=canary, canary]}]",
            "invalid literal source, expected key=value",
        ),
        ("secretGenerator: [{name: b, literals: [a=canary, a=canary]}]", "repeats the key `a`"),
        ("patches: [{patch: '{stringData: {a: canary}}'}]", "unable to parse SM or JSON patch"),
        (
            "patches: [{patch: '{apiVersion: v1, kind: Secret, metadata: {name: b}, data: {a: canary}}'}]",
            "Secret.v1.[noGrp]/b",
        ),
        (
            "patches: [{patch: '{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: canary}'}]",
            "wrong node kind",
        ),
        (
            "replacements: [{source: {kind: Secret, fieldPath: stringData.a, options: {delimiter: x, index: 5}}, targets: [{select: {kind: Secret}, fieldPaths: [a]}]}]",
            "is out of bounds",
        ),
    ] {
        check_kustomization(kustomization, expected);
    }
}

#[test]
#[ignore = "needs kubectl"]
fn redacts_value_that_kustomize_copies_from_secret() {
    let targets = "targets: [{select: {kind: OpenStackCluster}, fieldPaths: [spec.managedSubnets.0.cidr]}]";
    check_kustomization(
        &format!("replacements: [{{source: {{kind: Secret, fieldPath: stringData.a}}, {targets}}}]"),
        "cidr: <redacted>",
    );
}

#[test]
#[ignore = "needs helm"]
fn reduces_helm_error_to_cause() {
    for (template, flags, expected) in [
        (
            r#"{{ fail (printf "invalid key %s" .Values.cloud.key) }}"#,
            "",
            "(chart/templates/a.yaml:1:3): invalid key <redacted>",
        ),
        ("{{ range .Values.cloud.key }}{{ end }}", "", "<.Values.cloud.key>: range can't iterate"),
        ("a: *{{ .Values.cloud.key }}", "", "unknown anchor <redacted> referenced"),
        ("a: b: {{ .Values.cloud.key }}", "--debug --set password=canary", "mapping values are not allowed"),
        ("", "--name-template Invalid_Name", "and the length must not be longer than 53"),
        ("", "-f absent.yaml", "open absent.yaml: no such file or directory"),
    ] {
        check_chart(template, flags, expected);
    }
}

#[test]
#[ignore = "needs helm"]
fn redacts_helm_value_that_is_rendered_into_secret() {
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata:\n  a: {{ b64enc .Values.cloud.key }}\n";
    let build_template = |cidr| format!("{secret}---\n{}", build_cluster_yaml("edge", cidr));
    check_chart(&build_template("{{ .Values.cloud.key }}"), "", "cidr: <redacted>");
    check_chart(&build_template("{{ .Values.cloud.key }}"), "--set cloud.key=canary-2", "cidr: <redacted>");
    check_chart(&build_template("{{ .Values.cloud.cidr }}"), "", r#"cidr: "lan""#);
}
