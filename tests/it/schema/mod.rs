//! Tests of `check --crds`. `control_plane::schemas` compares its results with those of a real API server.

mod cel;
mod conversion;
pub mod differential;
mod formats;
mod generate;
mod nulls;
mod reference;

use serde_json::{Value, json};

use crate::check::{format_findings, run_check};
use crate::control_plane::test_control_plane;
use crate::support::cases::{apply_merge_patch, build_object};
use crate::support::{CommandOutput, create_temp_dir};

pub const GADGET_CRD: &str = include_str!("gadget.yaml");

fn build_gadget(name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: example.com/v1, kind: Gadget, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
    )
}

fn check_with_crds(crds: &str, old: Option<&str>, new: &str) -> CommandOutput {
    let directory =
        create_temp_dir(&[("crds.yaml", crds), ("old.yaml", old.unwrap_or("---")), ("new.yaml", new)]);
    run_check(directory, &["new.yaml", "--old=old.yaml", "--crds=crds.yaml"])
}

/// Each case is `(old spec, new spec, expected findings)`. A finding is written as its rule id and field.
#[track_caller]
fn assert_findings(cases: &[(Option<&str>, &str, &[&str])]) {
    let (mut old, mut new, mut expected) = ("---\n".to_owned(), String::new(), Vec::new());
    for (index, (old_spec, new_spec, findings)) in cases.iter().enumerate() {
        old.extend(old_spec.map(|spec| build_gadget(&format!("g{index}"), spec)));
        new += &build_gadget(&format!("g{index}"), new_spec);
        expected.extend(findings.iter().map(|finding| format!("g{index} {finding}")));
    }
    assert_eq!(
        format_findings(&check_with_crds(GADGET_CRD, Some(&old), &new), &["name", "rule", "field"]),
        expected
    );
}

#[test]
fn formats_message_of_each_violation() {
    let specs = [
        "prot: 80",
        "limits: {gpu: 1}",
        "port: '80'",
        "port: 0",
        "ratio: 2",
        "even: 3",
        "word: 12",
        "word: abcd",
        "list: a",
        "list: []",
        "list: [null]",
        "mode: fast",
        "level: 3",
        "code: x",
        "formats: {ipv4: 10.0.0.256}",
        "nulls: {}",
        "ports: [{port: 80}, {port: 80, protocol: TCP}]",
        "either: {}",
        "either: {id: a, name: b}",
        "neither: a",
        "range: {min: 3, max: 2}",
        "range: {min: 3}",
        "growing: 1",
        "replicas: -1",
        "resource: {kind: Pod}",
    ];
    let mut text: String =
        specs.iter().enumerate().map(|(index, spec)| build_gadget(&format!("g{index}"), spec)).collect();
    text += &(build_gadget("Edge, labels: {a: b c}", "")
        + &build_gadget("ops-1", "owner: ops")
        + &build_gadget("v", "").replace("/v1", "/v2"));
    insta::assert_snapshot!(
        "messages",
        format_findings(&check_with_crds(GADGET_CRD, None, &text), &["rule", "field", "message"]).join("\n")
    );
}

#[test]
fn reports_one_finding_per_independent_violation() {
    assert_findings(&[
        (None, "ports: [{prot: 80}]", &["schema/unknown-field spec.ports[0].prot"]),
        (
            None,
            "range: {min: 1, mxa: 2}, growing: 1",
            &["schema/unknown-field spec.range.mxa", "schema/rule spec.growing"],
        ),
        (None, "range: [{min: 1, max: 2}]", &["schema/type spec.range"]),
        (None, "undeclared: null, flag: null", &["schema/unknown-field spec.undeclared"]),
        (None, "port: 0, growing: 1", &["schema/value spec.port", "schema/rule spec.growing"]),
        (None, "flag: 1, growing: 1", &["schema/type spec.flag"]),
    ]);
}

#[test]
fn ratchets_unchanged_values_and_evaluates_transition_rules() {
    assert_findings(&[
        (Some("port: 0, range: {min: 2, max: 1}"), "port: 0, range: {min: 2, max: 1}, flag: true", &[]),
        (Some("port: 0"), "port: -1", &["schema/value spec.port"]),
        (Some("list: [toolong]"), "list: [toolong, a]", &["schema/value spec.list[0]"]),
        (Some("ports: [{port: 1, weight: 9}]"), "ports: [{port: 2}, {port: 1, weight: 9}]", &[]),
        (
            Some("ports: [{port: 1, name: a}]"),
            "ports: [{port: 1, name: b}]",
            &["schema/rule spec.ports[0].name"],
        ),
        (Some("set: [1, 2]"), "set: [2, 1], once: a", &[]),
        (Some("nulls: {needed: a, choice: null}"), "nulls: {needed: b, choice: null}", &[]),
        (Some("once: a"), "once: b", &["schema/rule spec.once"]),
        (Some("undeclared: 1"), "undeclared: 1", &["schema/unknown-field spec.undeclared"]),
    ]);
}

#[test]
fn accepts_placeholders_in_schemas_and_cel_rules() {
    for placeholder in
        ["${A}", "ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]", "<path:kv/data/edge#a>"]
    {
        let spec = "port: X, mode: X, code: X, limits: X, set: [X, X], neither: X, either: {id: X, name: a}, once: X, \
                    range: {min: X, max: 1}, nulls: {X: a}, items: [{size: 0}, X], ports: [{port: X}, {port: X}]"
            .replace('X', &format!("'{placeholder}'"));
        let text = build_gadget("a", &spec).replace("kind:", "sops: {version: 3.9.0}, kind:");
        let output = check_with_crds(GADGET_CRD, Some(&build_gadget("a", "once: a")), &text);
        assert!(output.status == 0 && !output.stdout.contains("schema/"), "{output:?}");
    }
    let output =
        check_with_crds(GADGET_CRD, None, &build_gadget("a", "range: {min: '${A}', max: 1}, growing: 1"));
    assert!(
        format_findings(&output, &["rule", "field"]).contains(&"schema/rule spec.growing".to_owned()),
        "{output:?}"
    );
}

/// Builds a single-version CRD whose `spec` has the schema `spec`.
fn build_crd_with_spec(group: &str, kind: &str, version: &str, spec: Value) -> Value {
    let mut crd = test_control_plane::build_crd(group, kind, &[version], &[]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"spec": apply_merge_patch(spec, &json!({"type": "object"}))}});
    crd
}

#[test]
fn suppresses_rule_findings_for_misspelled_mistyped_or_moved_fields() {
    let any_value = json!({"x-kubernetes-preserve-unknown-fields": true});
    let properties = json!({"identityRef": any_value, "apiServer": any_value, "managedNetwork": any_value, "managedSubnets": {"type": "array", "items": any_value}});
    let crd = build_crd_with_spec(
        "infrastructure.cluster.x-k8s.io",
        "OpenStackCluster",
        "v1beta2",
        json!({"properties": properties}),
    );
    let build_cluster = |spec: Value| {
        apply_merge_patch(build_object("v1beta2", json!({"spec": null})), &json!({"spec": spec})).to_string()
    };
    let (subnets, network) = (json!([{"cidr": "10.6.0.0/24"}]), json!({"enablePortSecurity": false}));
    let old = build_cluster(json!({"managedSubnets": subnets, "managedNetwork": network}));
    let findings = [
        json!({"managedSubnet": subnets, "managedNetwork": network}),
        json!({"managedSubnets": "10.6.0.0/24", "managedNetwork": network}),
        json!({"managedSubnets": subnets, "disablePortSecurity": true}),
    ]
    .map(|spec| {
        format_findings(
            &check_with_crds(&crd.to_string(), Some(&old), &build_cluster(spec)),
            &["rule", "field", "message"],
        )
        .join("\n")
    });
    insta::assert_snapshot!("suppressed_rule_findings", findings.join("\n\n"));
}

#[test]
fn defaults_machine_deployment_selector() {
    let crd = build_crd_with_spec(
        "cluster.x-k8s.io",
        "MachineDeployment",
        "v1beta2",
        json!({"required": ["selector", "clusterName"], "x-kubernetes-preserve-unknown-fields": true}),
    );
    let manifest = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, metadata: {name: a}, spec: {template: {spec: {bootstrap: {dataSecretName: a}}}}}";
    assert_eq!(
        format_findings(&check_with_crds(&crd.to_string(), None, manifest), &["rule", "field"]),
        ["schema/required spec.clusterName"]
    );
}

#[test]
fn loads_last_crd_of_kind_from_lists_and_multi_document_files() {
    let gadget_crd: Value = serde_saphyr::from_str(GADGET_CRD).unwrap();
    let permissive_crd = test_control_plane::build_crd("example.com", "Gadget", &["v1"], &[]);
    let item = apply_merge_patch(gadget_crd.clone(), &json!({"kind": null, "apiVersion": null}));
    for crds in [
        format!(
            "{{kind: Namespace}}\n---\n{permissive_crd}\n---\n{GADGET_CRD}\n---\n{}",
            test_control_plane::build_crd("example.org", "Gadget", &["v1"], &[])
        ),
        json!({"kind": "List", "items": [permissive_crd, {"kind": "Namespace"}, gadget_crd]}).to_string(),
        json!({"kind": "CustomResourceDefinitionList", "items": [item]}).to_string(),
        GADGET_CRD.replace("{kind: Gadget,", "{kind: &kind Gadget,").replace('\n', "\r\n"),
    ] {
        assert_eq!(
            format_findings(&check_with_crds(&crds, None, &build_gadget("a", "port: 0")), &["rule"]),
            ["schema/value"]
        );
    }
}

#[test]
fn reports_invalid_crd_with_location() {
    for (crds, expected_error) in [
        (format!("a: 1\n---\n{}", GADGET_CRD.replace("scope: Namespaced", "scope: a: b")), "crds.yaml:10:"),
        (GADGET_CRD[..GADGET_CRD.find("{kind").unwrap() + 3].to_owned(), "crds.yaml:7:"),
        (GADGET_CRD.replace("openAPIV3Schema", "openapi"), "has no schema.openAPIV3Schema"),
        (GADGET_CRD.replace("k8s.io/v1", "k8s.io/v1beta1"), "use a v1 CRD"),
    ] {
        let output = check_with_crds(&crds, None, &build_gadget("a", ""));
        assert!(output.status == 2 && output.stdout.contains(expected_error), "{expected_error}: {output:?}");
    }
}
