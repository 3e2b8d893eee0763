//! Tests that `check` applies the rules for Cluster API's own kinds to the objects that a ClusterClass renders.

use serde_json::{Value, json};

use super::check::{NO_FINDINGS, check_create, check_update};
use super::{CLASS_YAML, CLUSTER_YAML, apply_edits};
use crate::check::{format_findings, run_check};
use crate::support::{create_clustergate_command, create_temp_dir, run_command};

const CONTROL_PLANE_SPEC: &str = "kubeadmConfigSpec: {format: cloud-config}";
const BOOTSTRAP_SPEC: &str = "    spec: {format: cloud-config}";
const KUBELET_ARGUMENTS: &str =
    "joinConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: max-pods, value: '110'}]}}";

/// Returns `class` with the string variable `extra`, and a patch that applies `operation` to the templates of `kind`.
fn add_patch(class: &str, kind: &str, operation: Value) -> String {
    let (group, resources) = match kind {
        "KubeadmControlPlaneTemplate" => ("controlplane", json!({"controlPlane": true})),
        _ => ("bootstrap", json!({"machineDeploymentClass": {"names": ["general"]}})),
    };
    let selector = json!({"apiVersion": format!("{group}.cluster.x-k8s.io/v1beta2"), "kind": kind, "matchResources": resources});
    let patch = json!({"name": "extra", "definitions": [{"selector": selector, "jsonPatches": [operation]}]});
    let variable =
        "    - {name: extra, required: false, schema: {openAPIV3Schema: {type: string}}}\n  patches:\n";
    apply_edits(&class.replacen("---", &format!("    - {patch}\n---"), 1), &[("  patches:\n", variable)])
}

fn build_cluster(extra: &str) -> String {
    format!("{CLUSTER_YAML}      - name: extra\n        value: {extra}\n")
}

fn set_version(cluster: &str, version: &str) -> String {
    apply_edits(cluster, &[("v1.34.1", version)])
}

fn remove_rollouts(mut findings: Vec<String>) -> Vec<String> {
    findings.retain(|finding| !finding.starts_with("warn topology/rollout"));
    findings
}

#[test]
fn denies_even_replicas_for_any_provider() {
    let even = apply_edits(CLUSTER_YAML, &[("replicas: 3", "replicas: 2")]);
    for class in [CLASS_YAML, &CLASS_YAML.replace("OpenStack", "Docker")] {
        let expected = ["deny capi/replicas edge.yaml: controlPlane: {replicas: 2}"];
        assert_eq!(check_create(class, &even), expected);
        assert_eq!(check_update([class, CLUSTER_YAML], [class, &even]), expected);
        assert_eq!(check_update([class, &even], [class, &even]), NO_FINDINGS);
    }
    let external = "kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {endpoints: [a], caFile: b, certFile: c, keyFile: d}}}}";
    assert_eq!(check_create(&apply_edits(CLASS_YAML, &[(CONTROL_PLANE_SPEC, external)]), &even), NO_FINDINGS);
    assert_eq!(
        check_create(&CLASS_YAML.replace("KubeadmControlPlane", "HostedControlPlane"), &even),
        NO_FINDINGS
    );

    let directory = create_temp_dir(&[("class.yaml", CLASS_YAML), ("edge.yaml", &even)]);
    run_command(create_clustergate_command().current_dir(&directory).args(["render", "."]), "")
        .assert_success();
}

#[test]
fn discards_patch_to_replicas() {
    let operation = json!({"op": "add", "path": "/spec/template/spec/replicas", "value": 2});
    let class = add_patch(CLASS_YAML, "KubeadmControlPlaneTemplate", operation);
    let cluster = apply_edits(CLUSTER_YAML, &[("{replicas: 3}", "{}")]);
    assert_eq!(check_create(&class, &cluster), NO_FINDINGS);
}

#[test]
fn reports_version_findings_only_on_cluster() {
    let check_upgrade = |class: &str, version| {
        remove_rollouts(check_update([class, CLUSTER_YAML], [class, &set_version(CLUSTER_YAML, version)]))
    };
    assert_eq!(check_upgrade(CLASS_YAML, "v1.36.0"), ["deny capi/version-skip edge.yaml: version: v1.36.0"]);
    assert_eq!(
        check_upgrade(CLASS_YAML, "v1.34.01"),
        ["warn topology/variable edge.yaml: version: v1.34.01"]
    );
    let versions = "  kubernetesVersions: [v1.34.1, v1.35.0, v1.36.0]\n  patches:\n";
    assert_eq!(
        check_upgrade(&apply_edits(CLASS_YAML, &[("  patches:\n", versions)]), "v1.36.0"),
        NO_FINDINGS
    );
}

#[test]
fn denies_upgrade_that_keeps_removed_flag() {
    let api_server = "kubeadmConfigSpec: {clusterConfiguration: {apiServer: {extraArgs: [{name: cloud-provider, value: external}]}}}";
    let kubelet =
        format!("    spec: {{{}}}", KUBELET_ARGUMENTS.replace("max-pods", "pod-infra-container-image"));
    for (old_spec, spec, old_version, version) in [
        (CONTROL_PLANE_SPEC, api_server, "v1.32.4", "v1.33.0"),
        (BOOTSTRAP_SPEC, &*kubelet, "v1.34.1", "v1.35.0"),
    ] {
        let class = apply_edits(CLASS_YAML, &[(old_spec, spec)]);
        let [old, new] = [old_version, version].map(|version| set_version(CLUSTER_YAML, version));
        assert_eq!(check_create(&class, &old), NO_FINDINGS);
        assert_eq!(
            remove_rollouts(check_update([&class, &old], [&class, &new])),
            [format!("deny kubeadm/removed-flag class.yaml: {}", spec.trim())]
        );
        assert_eq!(check_update([&class, &new], [&class, &new]), NO_FINDINGS);
    }
}

#[test]
fn traces_node_label_to_variable() {
    let class = apply_edits(CLASS_YAML, &[(BOOTSTRAP_SPEC, &format!("    spec: {{{KUBELET_ARGUMENTS}}}"))]);
    let operation = json!({
        "op": "add",
        "path": "/spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs/0",
        "valueFrom": {"template": "name: node-labels\nvalue: {{ .extra }}"},
    });
    let class = add_patch(&class, "KubeadmConfigTemplate", operation);
    assert_eq!(check_create(&class, &build_cluster("example.com/role=a")), NO_FINDINGS);
    let invalid = build_cluster("node-role.kubernetes.io/worker=a");
    assert_eq!(
        check_create(&class, &invalid),
        ["deny kubeadm/node-label edge.yaml: value: node-role.kubernetes.io/worker=a"]
    );
    let scaled = apply_edits(&invalid, &[("replicas: 40", "replicas: 41")]);
    assert_eq!(check_update([&class, &invalid], [&class, &scaled]), NO_FINDINGS);
}

#[test]
fn traces_control_plane_update_to_variable() {
    let operation = json!({
        "op": "add",
        "path": "/spec/template/spec/kubeadmConfigSpec/clusterConfiguration",
        "valueFrom": {"template": "certificatesDir: {{ .extra }}"},
    });
    let class = add_patch(CLASS_YAML, "KubeadmControlPlaneTemplate", operation);
    assert_eq!(
        check_update([&class, &build_cluster("/etc/pki")], [&class, &build_cluster("/srv/pki")]),
        [
            "deny capi/control-plane-immutable edge.yaml: value: /srv/pki",
            "warn topology/rollout edge.yaml: value: /srv/pki"
        ]
    );
}

#[test]
fn merges_worker_settings_of_class_and_topology() {
    let strategy = "rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0}}}";
    let class =
        apply_edits(CLASS_YAML, &[("- class: general", &format!("- class: general\n        {strategy}"))]);
    assert_eq!(
        check_create(&class, CLUSTER_YAML),
        [format!("deny capi/rollout-zero class.yaml: {strategy}")]
    );
    let add_to_entry =
        |fields: &str| apply_edits(CLUSTER_YAML, &[("replicas: 40", &format!("replicas: 40, {fields}"))]);
    assert_eq!(check_create(&class, &add_to_entry("rollout: {strategy: {type: OnDelete}}")), NO_FINDINGS);

    let annotation = "metadata: {annotations: {machineset.cluster.x-k8s.io/skip-preflight-checks: all}}";
    let class =
        apply_edits(CLASS_YAML, &[("- class: general", &format!("- class: general\n        {annotation}"))]);
    assert_eq!(
        check_create(&class, &add_to_entry("metadata: {annotations: {team: a}}")),
        [format!("deny capi/preflight-annotation class.yaml: {annotation}")]
    );
    assert_eq!(check_create(&class, &add_to_entry(&annotation.replace("all", "All"))), NO_FINDINGS);
}

#[test]
fn omits_findings_that_cluster_or_template_reports() {
    for (fields, rule) in [
        (
            "rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 0}}}",
            "rollout-zero",
        ),
        ("rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: one}}}", "int-or-percent"),
        ("taints: [{key: 'a b', effect: NoSchedule, propagation: Always}]", "taint-key"),
    ] {
        let cluster = apply_edits(CLUSTER_YAML, &[("replicas: 40", &format!("replicas: 40, {fields}"))]);
        let actual = check_create(CLASS_YAML, &cluster);
        assert!(
            actual.len() == 1 && actual[0].starts_with(&format!("deny capi/{rule} edge.yaml")),
            "{actual:?}"
        );
    }
    let files = "{files: [{path: /a, content: a}, {path: /a, content: b}]}";
    for (old, new) in [
        (CONTROL_PLANE_SPEC, format!("kubeadmConfigSpec: {files}")),
        (BOOTSTRAP_SPEC, format!("    spec: {files}")),
    ] {
        assert_eq!(
            check_create(&apply_edits(CLASS_YAML, &[(old, &new)]), CLUSTER_YAML),
            [format!("deny capi/file-path class.yaml: {}", new.trim())]
        );
    }
}

#[test]
fn omits_finding_that_template_of_other_version_reports() {
    let spec = "    spec: {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {node-labels: node-role.kubernetes.io/a=b}}}}";
    let versions = ("v1beta2\nkind: KubeadmConfigTemplate", "v1beta1\nkind: KubeadmConfigTemplate");
    assert_eq!(
        check_create(&apply_edits(CLASS_YAML, &[(BOOTSTRAP_SPEC, spec), versions]), CLUSTER_YAML),
        [format!("deny kubeadm/node-label class.yaml: {}", spec.trim())]
    );
}

#[test]
fn compares_infrastructure_with_other_rendered_objects() {
    let pods = "spec:\n  clusterNetwork: {pods: {cidrBlocks: [10.6.0.0/16]}}\n";
    let overlapping = apply_edits(CLUSTER_YAML, &[("spec:\n", pods)]);
    let expected = ["warn capi/cidr-overlap edge.yaml: cidr: 10.6.0.0/24"];
    assert_eq!(check_create(CLASS_YAML, &overlapping), expected);
    assert_eq!(check_update([CLASS_YAML, CLUSTER_YAML], [CLASS_YAML, &overlapping]), expected);
    assert_eq!(check_update([CLASS_YAML, &overlapping], [CLASS_YAML, &overlapping]), NO_FINDINGS);

    let image_template = "ubuntu-{{ .builtin.cluster.topology.version }}";
    let class = apply_edits(CLASS_YAML, &[(image_template, "{{ .flavor }}")]);
    let cluster = format!("{CLUSTER_YAML}      - {{name: flavor, value: ubuntu-v1.34.1}}\n");
    let upgraded = apply_edits(&cluster, &[("version: v1.34.1", "version: v1.34.2")]);
    assert_eq!(check_create(&class, &cluster), NO_FINDINGS);
    assert_eq!(
        remove_rollouts(check_update([&class, &cluster], [&class, &upgraded])),
        ["warn capi/image-version edge.yaml: - {name: flavor, value: ubuntu-v1.34.1}"]
    );

    let floating_ip = "disableAPIServerFloatingIP: true";
    let class = apply_edits(CLASS_YAML, &[("identityRef:", &format!("{floating_ip}\n      identityRef:"))]);
    assert_eq!(check_create(&class, CLUSTER_YAML), NO_FINDINGS);
    assert_eq!(
        check_create(&class, &apply_edits(CLUSTER_YAML, &[("value: true", "value: false")])),
        [format!("warn openstack/endpoint class.yaml: {floating_ip}")]
    );
}

#[test]
fn reports_one_rollout_for_each_replaced_pool() {
    let edited_spec = format!("    spec: {{{KUBELET_ARGUMENTS}}}");
    let edited = apply_edits(CLASS_YAML, &[(BOOTSTRAP_SPEC, &edited_spec)]);
    assert_eq!(
        check_update([CLASS_YAML, CLUSTER_YAML], [&edited, CLUSTER_YAML]),
        [format!("warn topology/rollout class.yaml: {}", edited_spec.trim())]
    );
    let fixed_image = apply_edits(CLASS_YAML, &[("-{{ .builtin.cluster.topology.version }}", "")]);
    for class in [CLASS_YAML, &fixed_image] {
        assert_eq!(
            check_update([class, CLUSTER_YAML], [class, &set_version(CLUSTER_YAML, "v1.34.2")]),
            ["warn topology/rollout edge.yaml: version: v1.34.2"; 2]
        );
    }
    let operation = json!({
        "op": "add",
        "path": "/spec/template/spec/kubeadmConfigSpec/clusterConfiguration",
        "valueFrom": {"template": "dns: {imageRepository: {{ .extra }}}"},
    });
    let class = add_patch(CLASS_YAML, "KubeadmControlPlaneTemplate", operation);
    assert_eq!(check_update([&class, &build_cluster("a")], [&class, &build_cluster("b")]), NO_FINDINGS);
}

#[test]
fn redacts_file_content_from_variable() {
    let operation = json!({
        "op": "add",
        "path": "/spec/template/spec/files",
        "valueFrom": {"template": "- path: /a\n  content: key {{ .extra }} {{ .subnet.unset }}"},
    });
    let class = add_patch(CLASS_YAML, "KubeadmConfigTemplate", operation);
    let directory = create_temp_dir(&[
        ("old.yaml", &build_cluster("Secret-one")),
        ("class.yaml", &class),
        ("edge.yaml", &build_cluster("Secret-two")),
    ]);
    let arguments = ["class.yaml", "edge.yaml", "--old=old.yaml"];
    let output = run_check(&directory, &arguments);
    assert_eq!(format_findings(&output, &["rule"]), ["topology/no-value", "topology/rollout"]);
    let text_output =
        run_command(create_clustergate_command().current_dir(&directory).arg("check").args(arguments), "");
    for stdout in [output.stdout, text_output.stdout] {
        assert!(stdout.contains("topology/rollout") && !stdout.contains("Secret-"), "{stdout}");
    }
}
