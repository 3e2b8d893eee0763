//! Tests of Clusters that use a ClusterClass.

use super::*;
use crate::topology::{CLASS_YAML, CLUSTER_YAML};

const WORKER_ENTRY: &str = "{class: general, name: apps, replicas: 40}";
const UPGRADE: (&str, &str) = ("v1.34.1", "v1.34.2");
const BOOTSTRAP_EDIT: (&str, &str) = ("    spec: {format: cloud-config}", "    spec: {verbosity: 4}");

fn create_topology_change(class_edits: &[(&str, &str)], cluster_edits: &[(&str, &str)]) -> TestRepository {
    let repository = TestRepository::new(&[("class.yaml", CLASS_YAML), ("edge.yaml", CLUSTER_YAML)]);
    repository.write_files(&[
        ("class.yaml", &apply_edits(CLASS_YAML, class_edits)),
        ("edge.yaml", &apply_edits(CLUSTER_YAML, cluster_edits)),
    ]);
    repository
}

fn plan_cluster_edits(edits: &[(&str, &str)]) -> Vec<String> {
    plan_work_tree(&create_topology_change(&[], edits))
}

#[test]
fn traces_upgrade_to_topology_version() {
    let image = "  spec.template.spec.image.filter.name ubuntu-v1.34.1 ubuntu-v1.34.2 edge.yaml 9";
    assert_eq!(
        plan_cluster_edits(&[UPGRADE]),
        [
            "edge update",
            "control-plane replace 3",
            "  spec.version v1.34.1 v1.34.2 edge.yaml 9",
            image,
            "apps replace 40",
            "  spec.template.spec.version v1.34.1 v1.34.2 edge.yaml 9",
            image
        ]
    );
}

#[test]
fn traces_override_and_infrastructure_to_variables() {
    let entry = "{class: general, name: apps, replicas: 40,\n           variables: {overrides: [{name: flavor, value: m1.large}]}}";
    assert_eq!(
        plan_cluster_edits(&[(WORKER_ENTRY, entry), ("10.6.", "10.7.")]),
        [
            "edge update",
            "  spec.managedSubnets[0].cidr 10.6.0.0/24 10.7.0.0/24 edge.yaml 18",
            "apps replace 40",
            "  spec.template.spec.flavor m1.medium m1.large edge.yaml 14"
        ]
    );
}

#[test]
fn plans_unchanged_cluster_of_changed_template() {
    let repository = create_topology_change(&[BOOTSTRAP_EDIT], &[]);
    let expected = ["edge update", "apps replace 40", "  spec.template.spec.verbosity null 4 class.yaml 113"];
    assert_eq!(plan_work_tree(&repository), expected);
    assert_eq!(list_actions(&run_plan(&repository, "--old-rev HEAD class.yaml")), expected);
    repository.run_shell("git show HEAD:class.yaml > ../old.yaml").assert_success();
    assert_eq!(list_actions(&run_plan(&repository, "--old ../old.yaml class.yaml")), expected);
    assert_eq!(
        plan_work_tree(&create_topology_change(&[("default: m1.medium", "default: m1.large")], &[])),
        NO_ACTIONS
    );
}

#[test]
fn creates_scales_and_deletes_entries() {
    let entry = format!("{{class: general, name: burst, metadata: {{{AUTOSCALER_ANNOTATIONS}}}}}");
    assert_eq!(
        plan_cluster_edits(&[(WORKER_ENTRY, &entry), ("replicas: 3", "replicas: 5")]),
        [
            "edge update",
            "control-plane scale 5",
            "  spec.replicas 3 5 edge.yaml 10",
            "burst create null",
            "apps delete 40"
        ]
    );
    assert_eq!(
        plan_cluster_edits(&[("name: edge", "name: lab")]),
        [
            "edge delete",
            "control-plane delete 3",
            "apps delete 40",
            "lab create",
            "control-plane create 3",
            "apps create 40"
        ]
    );
}

#[test]
fn agrees_with_rollout_warning() {
    for field in ["failureDomain: zone-b", "rollout: {after: '2020-01-01T00:00:00Z'}"] {
        let repository = create_topology_change(&[], &[("replicas: 40", &format!("replicas: 40, {field}"))]);
        assert_eq!(remove_details(plan_work_tree(&repository)), ["edge update", "apps replace 40"]);
        assert_eq!(
            repository.collect_findings("check --old-rev HEAD ."),
            ["warn topology/rollout edge.yaml 13"]
        );
    }
}

#[test]
fn notes_deferred_upgrade() {
    let list_waiting_pools = |annotation: &str| {
        let entries = format!(
            "{{class: general, name: apps, metadata: {{annotations: {{topology.cluster.x-k8s.io/{annotation}: ''}}}}}}\n        \
             - {{class: general, name: web}}"
        );
        let old = format!("{CLASS_YAML}---\n{}", apply_edits(CLUSTER_YAML, &[(WORKER_ENTRY, &entries)]));
        let plan = run_plan(&create_change(&old, &[UPGRADE]), "--old-rev HEAD .").parse_json();
        let pools = plan["clusters"][0]["pools"].as_array().unwrap().iter();
        pools
            .filter(|pool| pool["notes"].to_string().contains("waits"))
            .map(|pool| pool["name"].clone())
            .collect_vec()
    };
    assert_eq!(list_waiting_pools("defer-upgrade"), ["apps"]);
    assert_eq!(list_waiting_pools("hold-upgrade-sequence"), ["apps", "web"]);
}

#[test]
fn lists_changed_cluster_without_class_as_error() {
    let output = run_plan(&create_change(CLUSTER_YAML, &[UPGRADE]), "--old-rev HEAD .");
    assert_eq!(
        remove_details(list_actions(&output)),
        ["edge update", "control-plane replace 3", "apps replace 40"]
    );
    output.assert_failure_contains("edge.yaml: Cluster edge: ClusterClass basic is not found");
    assert_eq!(plan_edits(CLUSTER_YAML, &[("name: edge", "name: edge\n  labels: {team: web}")]), NO_ACTIONS);
}

#[test]
fn redacts_value_derived_from_password() {
    let class = apply_edits(
        CLASS_YAML,
        &[
            ("default: m1.medium", "format: password"),
            ("valueFrom: {variable: flavor}", "valueFrom: {template: '{{ upper .flavor }}'}"),
        ],
    );
    let old = format!("{class}---\n{CLUSTER_YAML}      - {{name: flavor, value: first-passphrase}}\n");
    let lines = plan_edits(&old, &[("first-", "second-")]);
    assert!(lines[2].starts_with("  spec.template.spec.flavor <redacted> <redacted> edge.yaml"), "{lines:?}");
}
