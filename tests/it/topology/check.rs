//! Tests that `check` validates a Cluster's rendered objects and reports each finding at the input that caused it.

use serde_json::json;

use super::{
    CLASS_YAML, CLUSTER_YAML, apply_edits, build_class_with_operations, build_template_operation,
    parse_objects,
};
use crate::check::{format_findings, run_check};
use crate::support::{create_clustergate_command, create_temp_dir, run_command};

/// Runs `check`, and formats each finding as its severity, rule id, file name and source line.
fn check_files(files: &[(&str, &str)], arguments: &[&str]) -> Vec<String> {
    let output = run_check(create_temp_dir(files), arguments);
    assert!(output.status < 2, "{output:?}");
    let append_source_line = |finding: String| {
        let [line, file, rest] = finding.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{finding}") };
        let text = files.iter().find(|(name, _)| *name == file).unwrap().1;
        let line = text.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap().trim();
        format!("{rest} {}: {line}", file.trim_start_matches("new/"))
    };
    format_findings(&output, &["line", "file", "severity", "rule"])
        .into_iter()
        .map(append_source_line)
        .collect()
}

pub fn check_create(class: &str, cluster: &str) -> Vec<String> {
    check_files(&[("class.yaml", class), ("edge.yaml", cluster)], &["."])
}

pub fn check_update([old_class, old_cluster]: [&str; 2], [class, cluster]: [&str; 2]) -> Vec<String> {
    let files = [
        ("old/class.yaml", old_class),
        ("old/edge.yaml", old_cluster),
        ("new/class.yaml", class),
        ("new/edge.yaml", cluster),
    ];
    check_files(&files, &["new", "--old=old"])
}

fn build_cluster_with_variable(variable: &str) -> String {
    format!("{CLUSTER_YAML}      - {variable}\n")
}

pub const NO_FINDINGS: [&str; 0] = [];

#[test]
fn accepts_example_and_reports_changed_variable() {
    let output =
        run_check(create_temp_dir(&[("class.yaml", CLASS_YAML), ("edge.yaml", CLUSTER_YAML)]), &["."]);
    assert_eq!(output.parse_json(), json!({"findings": [], "checked": 6, "skipped": 0}));
    assert_eq!(check_update([CLASS_YAML, CLUSTER_YAML], [CLASS_YAML, CLUSTER_YAML]), NO_FINDINGS);
    let changed = apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "10.7.0.0/24"), ("v1.34.1", "v1.34.2")]);
    let directory = create_temp_dir(&[
        ("old/edge.yaml", CLUSTER_YAML),
        ("class.yaml", CLASS_YAML),
        ("edge.yaml", &changed),
    ]);
    let output = run_command(
        create_clustergate_command().current_dir(&directory).args([
            "check",
            "class.yaml",
            "edge.yaml",
            "--old=old",
        ]),
        "",
    );
    assert_eq!(output.status, 1);
    insta::assert_snapshot!(output.stdout);
}

#[test]
fn locates_finding_at_variable_default_patch_or_template() {
    let invalid = apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "10.6.0.0/33")]);
    assert_eq!(
        check_create(CLASS_YAML, &invalid),
        ["deny openstack/subnet-cidr edge.yaml: cidr: 10.6.0.0/33"]
    );
    for (old, new, expected) in [
        (
            "default: 192.0.2.53",
            "default: dns",
            "subnet-dns class.yaml: resolver: {type: string, default: dns}",
        ),
        ("{{ .subnet.cidr }}", "lan", "subnet-cidr class.yaml: - cidr: lan"),
        (
            "value: {enabled: true}",
            "value: {enabled: true, allowedCIDRs: [all]}",
            "allowed-cidr class.yaml: value: {enabled: true, allowedCIDRs: [all]}",
        ),
        (
            "flavor: patched",
            "flavor: patched\n      providerID: a",
            "template-provider-id class.yaml: providerID: a",
        ),
    ] {
        let actual = check_create(&apply_edits(CLASS_YAML, &[(old, new)]), CLUSTER_YAML);
        assert!(
            !actual.is_empty() && actual.iter().all(|finding| finding.ends_with(expected)),
            "{expected}: {actual:?}"
        );
    }
}

#[test]
fn traces_list_item_through_later_insertions() {
    let build_add_subnet = |index: &str, cidr: &str| json!({"op": "add", "path": format!("/spec/template/spec/managedSubnets/{index}"), "value": {"cidr": cidr}});
    let class = build_class_with_operations(json!([
        build_add_subnet("0", "10.1.0.0/24"),
        build_add_subnet("-", "10.2.0.0/24"),
        build_add_subnet("0", "10.3.0.0/24")
    ]));
    let actual = check_create(&class, &apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "lan")]));
    assert!(actual.contains(&"deny openstack/subnet-cidr edge.yaml: cidr: lan".into()), "{actual:?}");
}

#[test]
fn locates_update_finding_at_changed_input() {
    let build_expected = |location: &str| [format!("deny openstack/immutable {location}")];
    let disabled = apply_edits(CLUSTER_YAML, &[("value: true", "value: false")]);
    assert_eq!(
        check_update([CLASS_YAML, CLUSTER_YAML], [CLASS_YAML, &disabled]),
        build_expected("edge.yaml: value: false")
    );
    let unset = apply_edits(CLUSTER_YAML, &[("      - name: loadBalancer\n        value: true\n", "")]);
    assert_eq!(
        check_update([CLASS_YAML, CLUSTER_YAML], [CLASS_YAML, &unset]),
        build_expected("edge.yaml: variables:")
    );
    let patched =
        apply_edits(CLASS_YAML, &[("{{ .subnet.cidr }}", r#"{{ .subnet.cidr | replace "/24" "/25" }}"#)]);
    assert_eq!(
        check_update([CLASS_YAML, CLUSTER_YAML], [&patched, CLUSTER_YAML]),
        build_expected(r#"class.yaml: - cidr: {{ .subnet.cidr | replace "/24" "/25" }}"#)
    );
    let tagged = build_class_with_operations(
        json!([{"op": "add", "path": "/spec/template/spec/tags", "value": ["a"]}]),
    );
    assert_eq!(
        check_update([&tagged, CLUSTER_YAML], [CLASS_YAML, CLUSTER_YAML]),
        build_expected("class.yaml: patches:")
    );

    let both_classes = format!("{CLASS_YAML}---\n{}", patched.replace("name: basic", "name: next"));
    let rebased = apply_edits(CLUSTER_YAML, &[("name: basic", "name: next")]);
    assert_eq!(
        check_update([&both_classes, CLUSTER_YAML], [&both_classes, &rebased]),
        build_expected("edge.yaml: classRef: {name: next}")
    );
}

#[test]
fn preserves_stored_defaults() {
    let class = apply_edits(CLASS_YAML, &[("m1.medium", "m1.large"), ("192.0.2.53", "dns")]);
    assert_eq!(check_update([CLASS_YAML, CLUSTER_YAML], [&class, CLUSTER_YAML]), NO_FINDINGS);
    let explicit = build_cluster_with_variable("{name: flavor, value: m1.medium}");
    let actual = check_update([CLASS_YAML, &explicit], [&class, CLUSTER_YAML]);
    assert_eq!(
        actual,
        ["warn topology/rollout class.yaml: openAPIV3Schema: {type: string, default: m1.large}"; 2]
    );
}

#[test]
fn reports_rollout_for_changed_templates() {
    let overridden = apply_edits(
        CLUSTER_YAML,
        &[("replicas: 40", "replicas: 40, variables: {overrides: [{name: flavor, value: big}]}")],
    );
    let output = run_check(
        create_temp_dir(&[
            ("old.yaml", CLUSTER_YAML),
            ("class.yaml", CLASS_YAML),
            ("edge.yaml", &overridden),
        ]),
        &["class.yaml", "edge.yaml", "--old=old.yaml"],
    );
    let [message] = &format_findings(&output, &["message"])[..] else { panic!("{output:?}") };
    assert!(message.contains("the 40 machines of machine deployment apps"), "{message}");
    assert_eq!(
        check_update(
            [CLASS_YAML, CLUSTER_YAML],
            [CLASS_YAML, &apply_edits(CLUSTER_YAML, &[("replicas: 40", "replicas: 41")])]
        ),
        NO_FINDINGS
    );
}

#[test]
fn ratchets_existing_findings() {
    let invalid = apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "lan")]);
    assert_eq!(
        check_update(
            [CLASS_YAML, &invalid],
            [CLASS_YAML, &apply_edits(&invalid, &[("replicas: 3", "replicas: 5")])]
        ),
        NO_FINDINGS
    );
    let undeclared = build_cluster_with_variable("{name: gone, value: 1}");
    assert_eq!(
        check_update([CLASS_YAML, CLUSTER_YAML], [CLASS_YAML, &undeclared]),
        ["deny topology/variable edge.yaml: - {name: gone, value: 1}"]
    );
    let changed_cidr = apply_edits(&undeclared, &[("10.6.0.0/24", "10.7.0.0/24")]);
    assert_eq!(
        check_update([CLASS_YAML, &undeclared], [CLASS_YAML, &changed_cidr]),
        ["deny openstack/immutable edge.yaml: cidr: 10.7.0.0/24"]
    );
}

#[test]
fn downgrades_findings_for_moved_cluster() {
    for edit in [
        ("spec:\n", "spec:\n  infrastructureRef: {name: edge-x}\n"),
        ("metadata:\n", "metadata:\n  finalizers: [cluster.cluster.x-k8s.io]\n"),
    ] {
        let moved = apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "lan"), edit]);
        assert_eq!(check_create(CLASS_YAML, &moved), ["warn openstack/subnet-cidr edge.yaml: cidr: lan"]);
    }
}

#[test]
fn warns_on_unknown_values() {
    let unresolved_cidr = apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "${CIDR}")]);
    assert_eq!(
        check_update([CLASS_YAML, CLUSTER_YAML], [CLASS_YAML, &unresolved_cidr]),
        ["warn check/unresolved edge.yaml: cidr: ${CIDR}"]
    );
    let unresolved_condition = apply_edits(CLUSTER_YAML, &[("value: true", "value: ${ON}")]);
    assert_eq!(
        check_update([CLASS_YAML, CLUSTER_YAML], [CLASS_YAML, &unresolved_condition]),
        ["warn check/unresolved edge.yaml: value: ${ON}"]
    );
    let unsupported = apply_edits(CLASS_YAML, &[("{{ .subnet.cidr }}", "{{ .subnet.cidr | nospace }}")]);
    let actual = check_update([CLASS_YAML, CLUSTER_YAML], [&unsupported, CLUSTER_YAML]);
    assert_eq!(actual, ["warn topology/not-rendered class.yaml: - cidr: {{ .subnet.cidr | nospace }}"]);
    assert_eq!(
        check_create("", CLUSTER_YAML),
        ["warn topology/not-rendered edge.yaml: classRef: {name: basic}"]
    );
}

#[test]
fn validates_variables_for_class_of_unsupported_provider() {
    assert_eq!(
        check_create(
            &CLASS_YAML.replace("OpenStack", "Docker"),
            &build_cluster_with_variable("{name: gone, value: 1}")
        ),
        ["deny topology/variable edge.yaml: - {name: gone, value: 1}"]
    );
}

#[test]
fn reports_invalid_class_once() {
    let class = apply_edits(CLASS_YAML, &[("{variable: flavor}", "{variable: size}")]);
    let clusters = format!("{CLUSTER_YAML}---\n{}", CLUSTER_YAML.replace("name: edge", "name: core"));
    assert_eq!(
        check_create(&class, &clusters),
        ["deny topology/class class.yaml: valueFrom: {variable: size}"]
    );
}

#[test]
fn applies_crd_defaults_and_validates_rendered_objects() {
    let crd = |kind: &str, spec| {
        let mut crd = crate::control_plane::test_control_plane::build_crd(
            "infrastructure.cluster.x-k8s.io",
            kind,
            &["v1beta1"],
            &[],
        );
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = spec;
        crd.to_string()
    };
    let build_object_schema = |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let defaulted = build_object_schema(
        json!({"router": {"type": "object", "default": {}, "properties": {"id": {"type": "string"}}}}),
    );
    let crds = crd(
        "OpenStackClusterTemplate",
        build_object_schema(json!({"template": build_object_schema(json!({"spec": defaulted}))})),
    ) + &crd("OpenStackCluster", build_object_schema(json!({"out": {"type": "integer"}})));
    let check_operation = |operation, flags: &[&str]| {
        let class = build_class_with_operations(json!([operation]));
        let output = run_check(
            create_temp_dir(&[("m/class.yaml", &class), ("m/edge.yaml", CLUSTER_YAML), ("crds.json", &crds)]),
            &[&["m"], flags].concat(),
        );
        format_findings(&output, &["severity", "rule", "field"])
    };
    let build_add_operation =
        |parent: &str| json!({"op": "add", "path": format!("/spec/template/spec/{parent}/id"), "value": "a"});
    assert_eq!(check_operation(build_add_operation("router"), &[]), ["warn topology/patch spec.router.id"]);
    assert_eq!(check_operation(build_add_operation("router"), &["--crds=crds.json"]), NO_FINDINGS);
    assert_eq!(
        check_operation(build_add_operation("network"), &["--crds=crds.json"]),
        ["deny topology/patch spec.network.id"]
    );
    for template in ["text", "{{ if false }}1{{ end }}"] {
        assert_eq!(
            check_operation(build_template_operation(template), &["--crds=crds.json"]),
            ["deny schema/type spec.out"]
        );
    }
}

#[test]
fn validates_class_change_for_clusters_outside_path_arguments() {
    let directory = create_temp_dir(&[
        ("class.yaml", CLASS_YAML),
        ("fleet/edge.yaml", CLUSTER_YAML),
        ("fleet/old.yaml", &apply_edits(CLUSTER_YAML, &[("edge", "old"), ("10.6.0.0/24", "lan")])),
    ]);
    let commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm old --no-gpg-sign";
    run_command(std::process::Command::new("sh").current_dir(&directory).args(["-c", commit]), "")
        .assert_success();
    let check_paths =
        |arguments: &[&str]| format_findings(&run_check(&directory, arguments), &["rule", "file", "name"]);
    assert_eq!(check_paths(&["class.yaml"]), NO_FINDINGS);
    assert_eq!(check_paths(&["fleet/edge.yaml"]), NO_FINDINGS);

    let tagged = apply_edits(
        CLASS_YAML,
        &[
            ("cloudName: production}", "cloudName: production}\n      tags: [a]"),
            ("Template, name: basic}\n  controlPlane", "Template, name: next}\n  controlPlane"),
            ("ClusterTemplate\nmetadata:\n  name: basic", "ClusterTemplate\nmetadata:\n  name: next"),
        ],
    );
    std::fs::write(directory.path().join("class.yaml"), tagged).unwrap();
    assert_eq!(
        check_paths(&["class.yaml", "--old-rev=HEAD"]),
        ["openstack/immutable class.yaml edge", "openstack/immutable class.yaml old"]
    );
    assert_eq!(check_paths(&["fleet/edge.yaml", "--old-rev=HEAD"]), ["openstack/immutable class.yaml edge"]);
}

#[test]
fn applies_cluster_exception_to_rendered_objects() {
    let moved = parse_objects(&apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "10.7.0.0/24")])).remove(0);
    let moved =
        serde_saphyr::to_string(&crate::pipeline::exceptions::add_exception(moved, "openstack/immutable", 1))
            .unwrap();
    let actual = check_update([CLASS_YAML, CLUSTER_YAML], [CLASS_YAML, &moved]);
    assert!(actual.len() == 1 && actual[0].starts_with("warn openstack/immutable"), "{actual:?}");
}

#[test]
fn allows_provider_api_version_upgrade() {
    let v1beta2_class = apply_edits(
        CLASS_YAML,
        &[
            ("infrastructure.cluster.x-k8s.io/v1beta1", "infrastructure.cluster.x-k8s.io/v1beta2"),
            (
                "apiServerLoadBalancer\n              value: {enabled: true}",
                "apiServer\n              value: {managedLoadBalancer: {enabled: true}}",
            ),
            ("spec/flavor\n", "spec/flavor/filter/name\n"),
            ("flavor: patched", "flavor: {filter: {name: patched}}"),
        ],
    );
    assert_eq!(check_update([CLASS_YAML, CLUSTER_YAML], [&v1beta2_class, CLUSTER_YAML]), NO_FINDINGS);
    let moved = apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "10.7.0.0/24")]);
    assert_eq!(
        check_update([CLASS_YAML, CLUSTER_YAML], [&v1beta2_class, &moved]),
        ["deny openstack/immutable edge.yaml: cidr: 10.7.0.0/24"]
    );
}

#[test]
fn reports_template_finding_once() {
    let class = apply_edits(CLASS_YAML, &[("flavor: patched", "flavor: patched\n      providerID: a")]);
    assert_eq!(
        check_create(&class, CLUSTER_YAML),
        ["deny openstack/template-provider-id class.yaml: providerID: a"]
    );
}

#[test]
fn warns_on_inline_template() {
    for kind in ["OpenStackClusterTemplate", "KubeadmControlPlaneTemplate", "KubeadmConfigTemplate"] {
        let line = CLASS_YAML.lines().find(|line| line.contains(kind)).unwrap();
        let inline = line.replace("templateRef", "template").replace(", name: basic", "");
        assert_eq!(
            check_create(&apply_edits(CLASS_YAML, &[(line, &inline)]), CLUSTER_YAML),
            ["warn topology/not-rendered edge.yaml: classRef: {name: basic}"]
        );
        let actual =
            check_create(&apply_edits(CLASS_YAML, &[(line, &format!("{line}\n{inline}"))]), CLUSTER_YAML);
        assert_eq!(actual, [format!("deny topology/class class.yaml: {}", inline.trim())]);
    }
}

#[test]
fn passes_patched_annotation_to_rules() {
    let path = "/spec/template/metadata/annotations/cluster.x-k8s.io~1managed-by";
    let class = build_class_with_operations(json!([{"op": "add", "path": path, "value": "terraform"}]));
    assert_eq!(
        check_create(&class, &apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "lan")])),
        ["warn openstack/subnet-cidr edge.yaml: cidr: lan"]
    );
}
