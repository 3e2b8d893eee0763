//! Tests of clusters whose pools have manifests of their own.

use super::*;

const CONFIG_START: &str = "  kubeadmConfigSpec:\n";
const ARGUMENT: &str = "          - {name: max-pods, value: \"110\"}\n";

/// Returns the plan for adding the line `field` to the control plane's kubeadm configuration.
fn plan_kubeadm_field(field: &str) -> Vec<String> {
    plan_edits(PLAIN_YAML, &[(CONFIG_START, &format!("{CONFIG_START}    {field}\n"))])
}

fn enable_autoscaler() -> String {
    let metadata = format!("name: edge-apps, {AUTOSCALER_ANNOTATIONS}");
    apply_edits(PLAIN_YAML, &[("name: edge-apps", &metadata), ("  replicas: 12\n", "")])
}

#[test]
fn replaces_each_pool_in_upgrade() {
    let output = run_plan(&create_change(PLAIN_YAML, &[("v1.33.4", "v1.34.1")]), "--old-rev HEAD .");
    assert_eq!(
        list_actions(&output),
        [
            "edge update",
            "control-plane replace 3",
            "  spec.version v1.33.4 v1.34.1 edge.yaml 19",
            "edge-apps replace 12",
            "  spec.template.spec.version v1.33.4 v1.34.1 edge.yaml 43"
        ]
    );
    assert_eq!(
        output.parse_json()["clusters"][0]["version"],
        serde_json::json!({"old": "v1.33.4", "new": "v1.34.1"})
    );
}

#[test]
fn explains_moved_reference_by_template_differences() {
    assert_eq!(
        plan_edits(
            PLAIN_YAML,
            &[RENAME_TEMPLATE, ("worker-1", "worker-2"), ("replicas: 12", "replicas: 15")]
        ),
        [
            "edge update",
            "edge-apps replace 12",
            "  spec.template.spec.customImage worker-1 worker-2 edge.yaml 59",
            "  also scales to 15 machines"
        ]
    );
    assert_eq!(
        plan_edits(PLAIN_YAML, &[("edge-config-a", "edge-config-b")])[2],
        "  spec.template.spec.bootstrap.configRef.name edge-config-a edge-config-b edge.yaml 45 only the name changed"
    );
    let missing = plan_edits(PLAIN_YAML, &[("name: edge-machine-a}", "name: absent}")]);
    assert!(missing[2].ends_with("one is not found"), "{missing:?}");
}

#[test]
fn ignores_changes_that_keep_machines() {
    for edit in [
        ("verbosity: 2", "verbosity: 4"),
        ("worker-1", "worker-2"),
        ("v1.33.4", "1.33.4"),
        ("v1.33.4", "'${VERSION}'"),
        ("      version: v1.33.4", "      version: v1.33.4\n      minReadySeconds: 5"),
        ("  replicas: 12", "  replicas: 12\n  rollout: {strategy: {type: OnDelete}}"),
    ] {
        assert_eq!(plan_edits(PLAIN_YAML, &[edit]), NO_ACTIONS, "{edit:?}");
    }
    for field in [
        "format: cloud-config",
        "files: []",
        "clusterConfiguration: {dns: {imageTag: v1.12.1}, apiServer: {}}",
        "initConfiguration: {skipPhases: [addon/kube-proxy]}",
    ] {
        assert_eq!(plan_kubeadm_field(field), NO_ACTIONS, "{field}");
    }
}

#[test]
fn lists_each_changed_kubeadm_argument_once() {
    let arguments =
        "          - {name: cloud-provider, value: external}\n          - {name: max-pods, value: \"200\"}\n";
    let field = "spec.kubeadmConfigSpec.joinConfiguration.nodeRegistration";
    assert_eq!(
        plan_edits(PLAIN_YAML, &[(ARGUMENT, arguments)])[1..],
        [
            "control-plane replace 3".into(),
            format!("  {field}.kubeletExtraArgs[0].value null external edge.yaml 27"),
            format!("  {field}.kubeletExtraArgs[1].value 110 200 edge.yaml 28")
        ]
    );
    // An absent list of taints means the control plane's default taint.
    assert_eq!(
        plan_edits(PLAIN_YAML, &[(ARGUMENT, &format!("{ARGUMENT}        taints: []\n"))])[2],
        format!("  {field}.taints null [] edge.yaml 28")
    );
}

#[test]
fn compares_scripts_that_look_like_placeholders() {
    let old = apply_edits(
        PLAIN_YAML,
        &[(CONFIG_START, "  kubeadmConfigSpec:\n    preKubeadmCommands: ['echo ${HOME}']\n")],
    );
    assert_eq!(remove_details(plan_edits(&old, &[("${HOME}", "${USER}")]))[1], "control-plane replace 3");
    let encrypted = apply_edits(&old, &[("echo ${HOME}", "ENC[first]")]);
    assert_eq!(plan_edits(&encrypted, &[("ENC[first]", "ENC[second]")]), NO_ACTIONS);
}

#[test]
fn compares_after_conversion_to_v1beta2() {
    let old = apply_edits(
        PLAIN_YAML,
        &[
            ("/v1beta2", "/v1beta1"),
            ("    spec:\n      infrastructureRef", "      infrastructureRef"),
            ("apiGroup:", "apiVersion:"),
            (".x-k8s.io, kind", ".x-k8s.io/v1beta1, kind"),
            (ARGUMENT, "          max-pods: \"110\"\n          v: \"2\"\n"),
        ],
    );
    let repository = TestRepository::new(&[("edge.yaml", &old)]);
    let new =
        apply_edits(PLAIN_YAML, &[(ARGUMENT, &format!("{ARGUMENT}          - {{name: v, value: \"2\"}}\n"))]);
    assert_eq!(plan_work_tree(repository.write_files(&[("edge.yaml", &new)])), NO_ACTIONS);
    assert_eq!(
        plan_edits(&old, &[("          max-pods: \"110\"\n", "")])[2],
        "  spec.kubeadmConfigSpec.joinConfiguration.nodeRegistration.kubeletExtraArgs.max-pods 110 null edge.yaml 26"
    );
}

#[test]
fn scales_to_new_replicas_or_bounds() {
    assert_eq!(
        plan_edits(PLAIN_YAML, &[("replicas: 3", "replicas: 5"), ("replicas: 12", "paused: false")]),
        [
            "edge update",
            "control-plane scale 5",
            "  spec.replicas 3 5 edge.yaml 18",
            "edge-apps scale 1",
            "  spec.replicas 12 1 edge.yaml 37"
        ]
    );
    let autoscaled = enable_autoscaler();
    assert_eq!(remove_details(plan_edits(&autoscaled, &[("'6'", "'9'")]))[1..], ["edge-apps scale null"]);
    assert_eq!(remove_details(plan_edits(&autoscaled, &[RENAME_TEMPLATE]))[1..], ["edge-apps replace null"]);
}

#[test]
fn notes_deferred_replacement() {
    let plan_with_field = |field: &str| {
        plan_edits(PLAIN_YAML, &[RENAME_TEMPLATE, ("  replicas: 12", &format!("  replicas: 12\n  {field}"))])
    };
    assert!(plan_with_field("rollout: {strategy: {type: OnDelete}}")[3].contains("OnDelete"));
    assert_eq!(plan_with_field("paused: true")[3], "  waits while the pool is paused");
    let paused = plan_edits(
        PLAIN_YAML,
        &[RENAME_TEMPLATE, ("  controlPlaneRef", "  paused: true\n  controlPlaneRef")],
    );
    assert_eq!(paused[1..3], ["  every action waits while the Cluster is paused", "edge-apps replace 12"]);
}

#[test]
fn replaces_machines_for_later_rollout_time() {
    let old = apply_edits(
        PLAIN_YAML,
        &[("  replicas: 3", "  replicas: 3\n  rollout: {after: '2020-01-01T00:00:00Z'}")],
    );
    assert_eq!(plan_edits(&old, &[("2020", "2019")]), NO_ACTIONS);
    assert_eq!(plan_edits(&old, &[("after: '2020-01-01T00:00:00Z'", "")]), NO_ACTIONS);
    assert_eq!(plan_edits(&old, &[("2020", "2021")]).len(), 3);
    assert_eq!(plan_edits(&old, &[("2020", "2999")])[3], "  waits until 2999-01-01T00:00:00Z");
}

#[test]
fn leaves_other_pool_kinds_to_their_providers() {
    let old = apply_edits(
        PLAIN_YAML,
        &[("MachineDeployment", "MachinePool"), ("KubeadmControlPlane", "RKE2ControlPlane")],
    );
    let lines = plan_edits(&old, &[("v1.33.4", "v1.34.1")]);
    assert_eq!(lines.iter().filter(|line| line.contains("its provider decides")).count(), 2, "{lines:?}");
    assert_eq!(remove_details(lines)[1..], ["control-plane replace 3", "edge-apps replace 12"]);
}

#[test]
fn counts_no_machines_for_hosted_control_plane() {
    let old = apply_edits(
        PLAIN_YAML,
        &[("KubeadmControlPlane", "KamajiControlPlane"), ("machineTemplate:", "deployment:")],
    );
    let repository = create_change(&old, &[("v1.33.4", "v1.34.1")]);
    assert_eq!(plan_work_tree(&repository)[1], "control-plane replace 0");
    let plan = run_plan(&repository, "--old-rev HEAD --format text .").assert_success();
    assert!(
        plan.contains("replace (hosted, no machines)") && plan.ends_with("; 12 machines replaced\n"),
        "{plan}"
    );
}

#[test]
fn creates_and_deletes_renamed_pool_or_cluster() {
    assert_eq!(
        plan_edits(PLAIN_YAML, &[("edge-apps", "edge-web")]),
        ["edge update", "edge-web create 12", "edge-apps delete 12"]
    );
    assert_eq!(
        plan_edits(PLAIN_YAML, &[("edge", "lab")]),
        [
            "edge delete",
            "control-plane delete 3",
            "edge-apps delete 12",
            "lab create",
            "control-plane create 3",
            "lab-apps create 12"
        ]
    );
}

#[test]
fn omits_removal_that_is_not_pruned() {
    let exempt = "name: edge-apps, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}";
    let old = apply_edits(PLAIN_YAML, &[("name: edge-apps", exempt)]);
    assert_eq!(plan_edits(&old, &[("edge-apps", "edge-web")]), ["edge update", "edge-web create 12"]);
}

#[test]
fn deletes_clusters_of_removed_namespace() {
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: default}}";
    let repository = TestRepository::new(&[("edge.yaml", PLAIN_YAML), ("namespace.yaml", namespace)]);
    repository.run_shell("rm namespace.yaml").assert_success();
    assert_eq!(
        plan_work_tree(&repository),
        ["edge delete", "  its Namespace is removed", "control-plane delete 3", "edge-apps delete 12"]
    );
}

#[test]
fn updates_cluster_for_infrastructure_change() {
    assert_eq!(
        plan_edits(PLAIN_YAML, &[("imageTag: first", "imageTag: second")]),
        ["edge update", "  spec.loadBalancer.imageTag first second edge.yaml 12"]
    );
}
