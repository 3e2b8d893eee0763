//! Tests of `render` with both API versions, variables, builtins, selectors and patches.

use serde_json::{Value, json};

use super::{
    CLASS_YAML, CLUSTER_YAML, apply_edits, build_class_with_operations, build_template_operation,
    parse_objects,
};
use crate::support::{CommandOutput, create_clustergate_command, create_temp_dir, run_command};

fn run_render(class: &str, cluster: &str) -> CommandOutput {
    let directory = create_temp_dir(&[("class.yaml", class)]);
    run_command(
        create_clustergate_command().current_dir(&directory).args([
            "render",
            "--format=json",
            "class.yaml",
            "-",
        ]),
        cluster,
    )
}

/// Returns the `spec` that was rendered for `role`.
#[track_caller]
fn get_rendered_spec(output: &CommandOutput, role: &str) -> Value {
    assert_eq!(output.status, 0, "{output:?}");
    let items = output.parse_json()["items"].take();
    let item = items
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["metadata"]["annotations"]["clustergate/role"] == role);
    item.unwrap()
        .pointer(if role == "infrastructure" { "/spec" } else { "/spec/template/spec" })
        .unwrap()
        .clone()
}

#[track_caller]
fn assert_failure(output: CommandOutput, status: i32, expected_texts: &[&str]) {
    assert!(
        output.status == status && expected_texts.iter().all(|text| output.stderr.contains(text)),
        "{expected_texts:?}: {output:?}"
    );
}

#[test]
fn prints_list_as_yaml_or_json() {
    let directory = create_temp_dir(&[("class.yaml", CLASS_YAML), ("edge.yaml", CLUSTER_YAML)]);
    let yaml = run_command(create_clustergate_command().current_dir(&directory).args(["render", "."]), "")
        .assert_success();
    assert_eq!(parse_objects(&yaml), [run_render(CLASS_YAML, CLUSTER_YAML).parse_json()]);
    insta::assert_snapshot!(yaml);
}

#[test]
fn accepts_mixed_api_versions() {
    let mut class =
        parse_objects(&CLASS_YAML.replace("templateRef:", "ref:").replacen("v1beta2", "v1beta1", 1));
    let worker = &mut class[0]["spec"]["workers"]["machineDeployments"][0];
    *worker = json!({"class": "general", "template": {"bootstrap": worker["bootstrap"], "infrastructure": worker["infrastructure"]}});
    let class = json!({"apiVersion": "v1", "kind": "List", "items": class}).to_string();
    let cluster =
        apply_edits(CLUSTER_YAML, &[("v1beta2", "v1beta1"), ("classRef: {name: basic}", "class: basic")]);
    let expected = run_render(CLASS_YAML, CLUSTER_YAML).assert_success();
    for (class, cluster) in [(&*class, CLUSTER_YAML), (CLASS_YAML, &*cluster), (&*class, &*cluster)] {
        assert_eq!(run_render(class, cluster).assert_success(), expected);
    }
}

#[test]
fn defaults_class_namespace_to_cluster_namespace() {
    let shared = CLASS_YAML.replace("namespace: default", "namespace: shared");
    assert_failure(run_render(&shared, CLUSTER_YAML), 2, &["ClusterClass basic is not found"]);
    let output = run_render(
        &shared,
        &apply_edits(CLUSTER_YAML, &[("{name: basic}", "{name: basic, namespace: shared}")]),
    );
    assert_eq!(output.parse_json()["items"][0]["metadata"]["namespace"], "default");
    assert_eq!(
        run_render(&CLASS_YAML.replace("  namespace: default\n", ""), CLUSTER_YAML).assert_success(),
        output.assert_success()
    );
}

#[test]
fn applies_override_to_one_component() {
    let cluster = apply_edits(
        CLUSTER_YAML,
        &[("replicas: 40", "variables: {overrides: [{name: flavor, value: big}]}")],
    );
    let output = run_render(CLASS_YAML, &cluster);
    assert_eq!(
        [
            &get_rendered_spec(&output, "control-plane")["flavor"],
            &get_rendered_spec(&output, "worker/apps")["flavor"]
        ],
        ["m1.medium", "big"]
    );
}

#[test]
fn provides_builtins_with_unknown_random_suffixes() {
    let class = apply_edits(
        CLASS_YAML,
        &[
            (r#""ubuntu-{{ .builtin.cluster.topology.version }}""#, r#""{{ toJson .builtin }}""#),
            (
                "      - class: general\n",
                "      - class: general\n        metadata: {labels: {a: class, b: class}}\n        naming: {template: '{{ .machineDeployment.topologyName }}'}\n",
            ),
        ],
    );
    let cluster = apply_edits(
        CLUSTER_YAML,
        &[
            ("v1.34.1", "1.34.1"),
            ("replicas: 40", "metadata: {labels: {b: own}}"),
            ("spec:\n", "spec:\n  clusterNetwork: {pods: {cidrBlocks: [172.16.0.0/16]}}\n"),
        ],
    );
    let output = run_render(&class, &cluster);
    let [control_plane, worker] = ["control-plane", "worker/apps"]
        .map(|role| get_rendered_spec(&output, role)["image"]["filter"]["name"].take());
    assert_eq!(control_plane["controlPlane"]["name"], "edge-${unknown}");
    assert_eq!(control_plane["controlPlane"]["replicas"], 3);
    assert_eq!(worker["cluster"]["network"], json!({"pods": ["172.16.0.0/16"]}));
    let labels = json!({"a": "class", "b": "own", "cluster.x-k8s.io/cluster-name": "edge", "topology.cluster.x-k8s.io/owned": "",
        "topology.cluster.x-k8s.io/deployment-name": "apps"});
    let reference = json!({"name": "edge-apps-${unknown}"});
    assert_eq!(
        worker["machineDeployment"],
        json!({"name": "apps", "topologyName": "apps", "class": "general", "version": "v1.34.1",
        "metadata": {"labels": labels}, "bootstrap": {"configRef": reference}, "infrastructureRef": reference})
    );
    assert!(worker["controlPlane"].is_null());
}

#[test]
fn applies_operations_in_order_and_preserves_nulls() {
    let operation = |op, path: &str, value: Value| json!({"op": op, "path": format!("/spec/template/spec/{path}"), "value": value});
    let class = build_class_with_operations(json!([
        operation("add", "tags", json!(["b"])),
        operation("add", "tags/0", json!("a")),
        operation("add", "tags/-", json!("c")),
        operation("add", "a~1b", json!({"kept": null, "set": null})),
        operation("replace", "a~1b/set", json!(0)),
        operation("remove", "identityRef", Value::Null),
        operation("remove", "managedSubnets", Value::Null),
        {"op": "add", "path": "/spec/template/spec/cidr", "valueFrom": {"variable": "subnet.cidr"}},
    ]));
    let expected = json!({"tags": ["a", "b", "c"], "a/b": {"kept": null, "set": 0}, "cidr": "10.6.0.0/24", "apiServerLoadBalancer": {"enabled": true}});
    assert_eq!(get_rendered_spec(&run_render(&class, CLUSTER_YAML), "infrastructure"), expected);
}

#[test]
fn marks_patch_target_unknown_for_unknown_condition() {
    let output = run_render(CLASS_YAML, &apply_edits(CLUSTER_YAML, &[("value: true", "value: ${BALANCED}")]));
    assert_eq!(get_rendered_spec(&output, "infrastructure")["apiServerLoadBalancer"], "${unknown}");
}

#[test]
fn exits_1_for_invalid_class() {
    for (old, new, expected_text) in [
        (r#"names: ["*"]"#, "names: [gpu-*]", "matches no template"),
        ("{infrastructureCluster: true}", "{}", "selects nothing"),
        ("{variable: flavor}", "{variable: flavour}", r#"did you mean "flavor"?"#),
        ("{variable: flavor}", "{variable: builtin.cluster.network.ipFamily}", "not a builtin"),
        ("op: replace", "op: move", "not add, replace or remove"),
        ("/spec/template/spec/flavor", "/metadata/name", "does not start with /spec"),
        ("/spec/template/spec/flavor", "/spec/template/spec/ports/0", "has a list index"),
        ("value: {enabled: true}", "value: null", "may not be null"),
        ("true{{ end }}", "true", "{{ end }} is missing"),
        ("name: load-balancer", "name: network", "a unique, non-empty name"),
        ("name: loadBalancer", "name: flavor", r#"variable name "flavor" is used twice"#),
        ("kind: KubeadmConfigTemplate, name", "kind: KubeadmConfig, name", "ends in Template"),
    ] {
        assert_failure(
            run_render(&apply_edits(CLASS_YAML, &[(old, new)]), CLUSTER_YAML),
            1,
            &["topology/class", "class.yaml:", expected_text],
        );
    }
}

#[test]
fn exits_1_for_invalid_cluster() {
    for (old, new, expected_text) in [
        ("name: loadBalancer", "name: loadbalancer", r#"did you mean "loadBalancer"?"#),
        ("name: loadBalancer", "name: subnet", "set twice"),
        ("value: true", "value: null", "has no value"),
        ("value: true", "value: 1", "boolean"),
        ("cidr:", "cdir:", "not a known field"),
        ("      - name: subnet\n        value:\n          cidr: 10.6.0.0/24\n", "", "requires the variable"),
        ("class: general", "class: gpu", r#"it has "general""#),
        ("v1.34.1", "v1.34", "not a Kubernetes version"),
        (
            "replicas: 40}",
            "}\n        - {class: general, name: apps}",
            r#"worker group name "apps" is used twice"#,
        ),
        ("classRef: {name: basic}", "class: basic", "ClusterClass name is empty"),
    ] {
        assert_failure(
            run_render(CLASS_YAML, &apply_edits(CLUSTER_YAML, &[(old, new)])),
            1,
            &["topology/variable", "<stdin>:", expected_text],
        );
    }
}

#[test]
fn exits_1_for_failed_patch_in_any_template() {
    let no_parent = build_class_with_operations(
        json!([{"op": "add", "path": "/spec/template/spec/bastion/enabled", "value": true}]),
    );
    assert_failure(
        run_render(&no_parent, CLUSTER_YAML),
        1,
        &["topology/patch", "has no /spec/template/spec/bastion"],
    );
    let bootstrap = apply_edits(
        CLASS_YAML,
        &[
            (
                "infrastructure.cluster.x-k8s.io/v1beta1\n            kind: OpenStackMachineTemplate",
                "bootstrap.cluster.x-k8s.io/v1beta2\n            kind: KubeadmConfigTemplate",
            ),
            ("              controlPlane: true\n", ""),
        ],
    );
    assert_failure(
        run_render(&bootstrap, CLUSTER_YAML),
        1,
        &["topology/patch", "KubeadmConfigTemplate basic has no"],
    );
}

#[test]
fn exits_2_for_unrenderable_input() {
    let external =
        CLASS_YAML.replacen("---", "    - {name: far, external: {generatePatchesExtension: far}}\n---", 1);
    assert_failure(run_render(&external, CLUSTER_YAML), 2, &["runtime extension"]);
    assert_failure(
        run_render(
            &build_class_with_operations(json!([build_template_operation("{{ genPrivateKey \"rsa\" }}")])),
            CLUSTER_YAML,
        ),
        2,
        &["genPrivateKey"],
    );
    assert_failure(
        run_render(
            &apply_edits(
                CLASS_YAML,
                &[("KubeadmConfigTemplate, name: basic", "KubeadmConfigTemplate, name: gone")],
            ),
            CLUSTER_YAML,
        ),
        2,
        &["KubeadmConfigTemplate gone"],
    );
    assert_failure(run_render(CLASS_YAML, &format!("{CLUSTER_YAML}  ]")), 2, &["<stdin>"]);
    assert_failure(run_render(CLASS_YAML, "apiVersion: v1\nkind: Namespace"), 2, &["no Cluster"]);
}

#[test]
fn patches_infrastructure_cluster_metadata() {
    let class = build_class_with_operations(json!([
        {"op": "add", "path": "/spec/template/metadata/labels/team", "value": "shop"},
        {"op": "add", "path": "/spec/template/metadata/annotations/note", "valueFrom": {"variable": "flavor"}},
        {"op": "replace", "path": "/spec/template/metadata/labels/cluster.x-k8s.io~1cluster-name", "value": "other"},
    ]));
    let metadata = run_render(&class, CLUSTER_YAML).parse_json()["items"][0]["metadata"].take();
    assert_eq!(metadata["labels"], json!({"cluster.x-k8s.io/cluster-name": "edge", "team": "shop"}));
    assert_eq!(metadata["annotations"], json!({"clustergate/role": "infrastructure", "note": "m1.medium"}));

    let class = build_class_with_operations(json!([{"op": "remove", "path": "/spec/template/metadata"}]));
    let class = apply_edits(
        &class,
        &[(
            "    spec:\n      identityRef",
            "    metadata: {labels: {team: shop}}\n    spec:\n      identityRef",
        )],
    );
    assert_eq!(
        run_render(&class, CLUSTER_YAML).parse_json()["items"][0]["metadata"]["labels"]["team"],
        "shop"
    );
}

#[test]
fn populates_metadata_only_in_instantiated_templates() {
    let render_patch = |selector: &str, operation: &str, cluster: &str| {
        let patch = format!(
            "  patches:\n    - {{name: label, definitions: [{{selector: {{{selector}}}, jsonPatches: [{{{operation}}}]}}]}}\n"
        );
        let class = apply_edits(CLASS_YAML, &[("  patches:\n", &patch)]);
        let class = if cluster.contains("machinePools") {
            class.replace("machineDeployment", "machinePool")
        } else {
            class
        };
        run_render(&class, cluster)
    };
    let add = "op: add, path: /spec/template/metadata/labels/team, value: shop";
    let control_plane = "apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, matchResources: {controlPlane: true}";
    render_patch(control_plane, add, CLUSTER_YAML).assert_success();
    let labelled_cluster =
        apply_edits(CLUSTER_YAML, &[("{replicas: 3}", "{metadata: {labels: {tier: gold}}}")]);
    render_patch(control_plane, "op: remove, path: /spec/template/metadata/labels/tier", &labelled_cluster)
        .assert_success();

    let workers = "apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, matchResources: {machineDeploymentClass: {names: [general]}}";
    assert_failure(render_patch(workers, add, CLUSTER_YAML), 1, &["has no /spec/template/metadata"]);
    render_patch(workers, add, &CLUSTER_YAML.replace("machineDeployments", "machinePools")).assert_success();
}
