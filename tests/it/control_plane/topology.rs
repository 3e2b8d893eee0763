//! Tests Clusters that use a ClusterClass, with the chart's RBAC. The tests simulate Cluster API's topology controller.

mod lookups;

use serde_json::{Value, json};

use super::audit::create_audit_command;
use super::helm_release::{HelmRelease, NAMESPACE, Pod};
use super::test_control_plane::{TestControlPlane, build_crd, build_object_url};
use crate::check::format_findings;
use crate::pipeline::exceptions::add_exception;
use crate::support::cases::apply_merge_patch;
use crate::support::{ChildProcess, CommandOutput, create_temp_dir, run_command, wait_until};
use crate::topology::admission::{
    SUBNET_CHANGE_EDIT, build_infrastructure_cluster, build_metadata_reading_class, build_provisioned_cluster,
};
use crate::topology::{CLASS_YAML, CLUSTER_YAML, apply_edits, build_class_with_operations, parse_objects};

const NOT_RENDERED_RULE: &str = "topology/not-rendered";

/// Starts a control plane that contains the example ClusterClass and its templates.
fn start_with_cluster_class() -> TestControlPlane {
    let plane = TestControlPlane::start();
    plane.install_crds(&[
        build_crd("cluster.x-k8s.io", "ClusterClass", &["v1beta2"], &[]),
        build_crd("cluster.x-k8s.io", "Cluster", &["v1beta2"], &[]),
        build_crd("controlplane.cluster.x-k8s.io", "KubeadmControlPlaneTemplate", &["v1beta2"], &[]),
        build_crd("bootstrap.cluster.x-k8s.io", "KubeadmConfigTemplate", &["v1beta2"], &[]),
    ]);
    apply_manifests(&plane, CLASS_YAML, &[]).assert_success();
    plane
}

fn install_chart(plane: &TestControlPlane) -> (HelmRelease, Pod) {
    let release = HelmRelease::install(plane, &json!({}));
    let [pod] = release.scale_up(plane);
    let invalid_cluster =
        parse_objects(&apply_edits(CLUSTER_YAML, &[("10.6.0.0/24", "lan"), ("edge", "probe")])).remove(0);
    wait_until("the webhook configurations to become active", || {
        plane.dry_run_create(&invalid_cluster).0 == 403
    });
    (release, pod)
}

fn apply_manifests(plane: &TestControlPlane, manifests: &str, flags: &[&str]) -> CommandOutput {
    plane.run_kubectl(&[&["apply", "-f", "-"], flags].concat(), manifests)
}

/// Creates the example Cluster's infrastructure cluster as the topology controller does, then sets
/// `controlPlaneEndpoint` as the provider does.
fn reconcile_topology(plane: &TestControlPlane) {
    plane
        .apply_object(&build_infrastructure_cluster(), &["--server-side", "--field-manager=capi-topology"])
        .assert_success();
    plane.patch_object(
        &build_infrastructure_cluster(),
        json!({"spec": {"controlPlaneEndpoint": {"host": "192.0.2.1", "port": 6443}}}),
    );
    plane.patch_object(
        &build_provisioned_cluster(&[]),
        json!({"spec": {"infrastructureRef": build_provisioned_cluster(&[])["spec"]["infrastructureRef"]}}),
    );
}

fn build_tagged_class() -> String {
    build_class_with_operations(json!([{"op": "add", "path": "/spec/template/spec/tags", "value": ["a"]}]))
}

#[test]
#[ignore = "needs a control plane"]
fn denies_only_variable_changes_that_modify_immutable_fields() {
    let plane = start_with_cluster_class();
    let (_release, pod) = install_chart(&plane);
    let assert_no_warnings =
        |output: CommandOutput| assert!(output.status == 0 && output.stderr.is_empty(), "{output:?}");
    assert_no_warnings(apply_manifests(&plane, CLUSTER_YAML, &[]));
    reconcile_topology(&plane);

    let (stored_cluster, changed_subnet) = (
        plane.get_json(&build_object_url(&build_provisioned_cluster(&[]))),
        apply_edits(CLUSTER_YAML, &[SUBNET_CHANGE_EDIT]),
    );
    for flags in [&[][..], &["--force"], &["--server-side", "--force-conflicts"]] {
        let output = apply_manifests(&plane, &changed_subnet, flags);
        // Flux's force option deletes and recreates an object if the error contains either phrase.
        assert!(!output.stderr.contains("is immutable") && !output.stderr.contains("immutable field"));
        output.assert_failure_contains("subnet.cidr");
        assert_eq!(plane.get_json(&build_object_url(&stored_cluster)), stored_cluster);
    }
    apply_manifests(&plane, &apply_edits(CLUSTER_YAML, &[("value: true", "value: false")]), &[])
        .assert_failure_contains("spec.topology.variables[1].value");
    assert_no_warnings(apply_manifests(
        &plane,
        &apply_edits(CLUSTER_YAML, &[("v1.34.1", "v1.35.0"), ("replicas: 40", "replicas: 50")]),
        &[],
    ));

    let moved_cluster = apply_merge_patch(
        build_provisioned_cluster(&[("10.6.0.0/24", "lan")]),
        &json!({"metadata": {"name": "moved"}, "spec": {"infrastructureRef": {"name": "moved-x1"}}}),
    );
    let output = plane.apply_object(&moved_cluster, &[]);
    assert!(output.status == 0 && output.stderr.contains("[openstack/subnet-cidr]"), "{output:?}");

    let count_reviews = || pod.read_metric(&["reviews_total", "kind=\"Cluster\""]);
    let review_count = count_reviews();
    assert!(review_count > 0.0, "no sample of reviews_total has kind=\"Cluster\"");
    plane.patch_object(&stored_cluster, json!({"spec": {"paused": true}}));
    assert_eq!(count_reviews(), review_count);

    let output = apply_manifests(&plane, &build_tagged_class(), &[]);
    assert!(
        output.status == 0 && output.stderr.contains("default/edge") && output.stderr.contains("spec.tags"),
        "{output:?}"
    );

    let account = format!("--as=system:serviceaccount:{NAMESPACE}:clustergate");
    for resource in ["secrets", "kubeadmcontrolplanetemplates"] {
        assert_eq!(plane.run_kubectl(&["auth", "can-i", "get", resource, &account], "").stdout, "no\n");
    }
    assert_eq!(pod.read_metric(&["lookup_failures_total"]), 0.0);
}

#[test]
#[ignore = "needs a control plane"]
fn validates_label_used_by_patch_and_logs_and_counts_exception() {
    let plane = start_with_cluster_class();
    apply_manifests(&plane, &build_metadata_reading_class(), &[]).assert_success();
    let (_release, pod) = install_chart(&plane);
    apply_manifests(&plane, CLUSTER_YAML, &[]).assert_success();
    reconcile_topology(&plane);
    let set_metadata =
        |verb, entry| plane.run_kubectl(&[verb, "clusters.cluster.x-k8s.io", "edge", entry], "");
    for verb in ["label", "annotate"] {
        set_metadata(verb, "owner=shop").assert_success();
        set_metadata(verb, "team=shop").assert_failure_contains("[openstack/immutable]");
    }

    plane.patch_object(&build_infrastructure_cluster(), add_exception(json!({}), "openstack/immutable", 1));
    set_metadata("label", "team=shop").assert_success();
    let log_entry: Value = serde_json::from_str(&pod.process.wait_for_line("\"excepted\"")).unwrap();
    assert_eq!([&log_entry["kind"], &log_entry["rules"]], ["Cluster", "openstack/immutable"]);
    assert_eq!(pod.read_metric(&["exceptions_total"]), 1.0);
}

#[test]
#[ignore = "needs a control plane"]
fn reports_clusters_that_fail_topology_reconciliation_in_audit() {
    let plane = start_with_cluster_class();
    apply_manifests(&plane, CLUSTER_YAML, &[]).assert_success();
    reconcile_topology(&plane);
    let collect_audit_findings = || {
        format_findings(
            &run_command(&mut create_audit_command(&plane, &["--format=json"]), ""),
            &["severity", "rule", "name", "field"],
        )
    };
    assert_eq!(collect_audit_findings(), [""; 0]);

    apply_manifests(&plane, &apply_edits(CLUSTER_YAML, &[("value: true", "value: false")]), &[])
        .assert_success();
    apply_manifests(&plane, &apply_edits(CLUSTER_YAML, &[("edge", "never"), ("10.6.0.0/24", "lan")]), &[])
        .assert_success();
    apply_manifests(&plane, &apply_edits(CLUSTER_YAML, &[("edge", "orphan"), ("basic", "gone")]), &[])
        .assert_success();
    let expected = [
        "deny openstack/immutable edge spec.topology.variables[1].value",
        "deny openstack/subnet-cidr never spec.topology.variables[0].value.cidr",
        "warn capi/reference-missing orphan spec.topology.classRef.name",
        &format!("warn {NOT_RENDERED_RULE} orphan spec.topology.classRef.name"),
    ];
    assert_eq!(collect_audit_findings(), expected);
    ChildProcess::start(&mut create_audit_command(&plane, &["--watch"]))
        .wait_for_line("spec.topology.variables[1].value");
}

#[test]
#[ignore = "needs a control plane"]
fn reads_objects_missing_from_repository_from_cluster() {
    let plane = start_with_cluster_class();
    apply_manifests(&plane, CLUSTER_YAML, &[]).assert_success();
    reconcile_topology(&plane);
    let collect_check_findings = |text: &str| {
        let (directory, mut command) =
            (create_temp_dir(&[("a.yaml", text)]), plane.create_command(env!("CARGO_BIN_EXE_clustergate")));
        let output = run_command(
            command.current_dir(&directory).args(["check", "--cluster", "--format=json", "."]),
            "",
        );
        let get_source_line = |finding: &Value| {
            text.lines().nth(finding["line"].as_u64().unwrap() as usize - 1).unwrap().trim()
        };
        let findings = output.parse_json()["findings"].take();
        let format_finding = |finding: &Value| {
            format!(
                "{} {}: {}",
                finding["rule"].as_str().unwrap(),
                finding["name"].as_str().unwrap(),
                get_source_line(finding)
            )
        };
        findings.as_array().unwrap().iter().map(format_finding).collect::<Vec<_>>()
    };
    assert_eq!(collect_check_findings(CLUSTER_YAML), [""; 0]);
    assert_eq!(collect_check_findings(CLASS_YAML), [""; 0]);
    assert_eq!(
        collect_check_findings(&apply_edits(CLUSTER_YAML, &[SUBNET_CHANGE_EDIT])),
        ["openstack/immutable edge: cidr: 10.7.0.0/24"]
    );
    let disabled_class = apply_edits(CLASS_YAML, &[("value: {enabled: true}", "value: {enabled: false}")]);
    assert_eq!(
        collect_check_findings(&disabled_class),
        ["openstack/immutable edge: value: {enabled: false}"]
    );

    // Reverting a change that could not be reconciled does not modify the infrastructure cluster.
    apply_manifests(&plane, &apply_edits(CLUSTER_YAML, &[SUBNET_CHANGE_EDIT]), &[]).assert_success();
    assert_eq!(collect_check_findings(CLUSTER_YAML), [""; 0]);
}

#[test]
#[ignore = "needs kubectl"]
fn locates_finding_in_overlay_that_sets_variable() {
    let patch = "- op: replace\n  path: /spec/topology/variables/0/value/cidr\n  value: lan\n";
    let directory = create_temp_dir(&[
        ("classes/class.yaml", CLASS_YAML),
        ("base/edge.yaml", CLUSTER_YAML),
        ("base/kustomization.yaml", "resources: [edge.yaml]"),
        ("prod/subnet.yaml", patch),
        (
            "prod/kustomization.yaml",
            "resources: [../base]\npatches: [{path: subnet.yaml, target: {kind: Cluster}}]",
        ),
    ]);
    let output = crate::check::run_check(directory, &["."]);
    assert_eq!(
        format_findings(&output, &["rule", "file", "line"]),
        ["openstack/subnet-cidr prod/subnet.yaml 3"]
    );
    assert!(output.stdout.contains("subnet.cidr") && output.stdout.contains("as built from prod"));
}
