//! Tests of how `--old` and `--old-rev` match old objects, and of updates that depend on cluster state.

use std::process::Command;

use serde_json::{Value, json};

use super::{SERVICE_EXPORT_YAML, check_case, format_findings, run_check};
use crate::support::cases::build_object;
use crate::support::{create_temp_dir, run_command, write_files};

fn build_cluster_json(namespace: Option<&str>, tag: &str) -> String {
    build_object("v1beta1", json!({"metadata": {"namespace": namespace}, "spec": {"tags": [tag]}}))
        .to_string()
}

fn compare_directories(files: &[(&str, String)]) -> Vec<String> {
    let directory =
        create_temp_dir(&files.iter().map(|(name, text)| (*name, text.as_str())).collect::<Vec<_>>());
    format_findings(&run_check(directory, &["new", "--old=old"]), &["file", "rule"])
}

#[test]
fn matches_by_namespace_or_by_unique_name() {
    let expected = ["new/b.json openstack/immutable"];
    let compare_namespaces = |old, new| {
        compare_directories(&[
            ("old/a.json", build_cluster_json(old, "x")),
            ("new/b.json", build_cluster_json(new, "y")),
        ])
    };
    assert_eq!(compare_namespaces(Some("a"), Some("b")), ["old/a.json cluster/removed"]);
    for (old, new) in [(Some("a"), Some("a")), (Some("a"), None), (None, Some("a")), (None, None)] {
        assert_eq!(compare_namespaces(old, new), expected);
    }
    let two_clusters = build_cluster_json(Some("a"), "x") + &build_cluster_json(Some("b"), "y");
    assert_eq!(
        compare_directories(&[("old/a.json", two_clusters), ("new/b.json", build_cluster_json(None, "y"))]),
        ["new/b.json check/not-compared"]
    );
}

#[test]
fn matches_overlays_by_path_and_reports_ambiguity() {
    let build_file = |path, tag| (path, build_cluster_json(None, tag));
    let files = [
        build_file("old/a/c.json", "a"),
        build_file("old/b/c.json", "b"),
        build_file("new/a/c.json", "a"),
        build_file("new/b/c.json", "x"),
        build_file("new/c/c.json", "c"),
    ];
    assert_eq!(
        compare_directories(&files),
        ["new/b/c.json openstack/immutable", "new/c/c.json check/not-compared"]
    );
    let copied_files =
        [build_file("old/a/c.json", "a"), build_file("new/a/c.json", "a"), build_file("new/b/c.json", "b")];
    assert_eq!(compare_directories(&copied_files), ["new/b/c.json check/not-compared"]);
}

#[test]
fn finds_moved_objects_at_base_revision() {
    let directory = create_temp_dir(&[
        ("was/a b.json", &build_cluster_json(None, "x")),
        ("template.yaml", "a: {{ b }}"),
        ("clusters/fixed.json", "{"),
    ]);
    for arguments in [
        &["init"][..],
        &["add", "."],
        &[
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "--no-gpg-sign",
            "-m",
            "first",
        ],
    ] {
        run_command(Command::new("git").current_dir(&directory).args(arguments), "").assert_success();
    }
    let collect_findings = || {
        format_findings(
            &run_check(directory.path().join("clusters"), &[".", "--old-rev=HEAD"]),
            &["file", "rule"],
        )
    };
    let other_cluster = build_object("v1beta1", json!({"metadata": {"name": "other"}})).to_string();
    write_files(
        directory.path(),
        &[("clusters/moved.json", &build_cluster_json(None, "y")), ("clusters/fixed.json", &other_cluster)],
    );
    assert_eq!(collect_findings(), ["fixed.json check/not-compared", "moved.json check/not-compared"]);
    std::fs::remove_dir_all(directory.path().join("was")).unwrap();
    assert_eq!(collect_findings(), ["fixed.json check/not-compared", "moved.json openstack/immutable"]);
    run_check(&directory, &["clusters", "--old-rev=origin/main"]).assert_failure_contains("no such revision");
}

#[test]
fn treats_objects_as_created_before_first_commit() {
    let directory = create_temp_dir(&[("a.yaml", SERVICE_EXPORT_YAML)]);
    run_command(Command::new("git").current_dir(&directory).arg("init"), "").assert_success();
    assert_eq!(
        format_findings(&run_check(&directory, &[".", "--old-rev=HEAD"]), &["rule"]),
        ["fleet/weight-range"]
    );
}

fn check_update(old: Value, new: Value) -> Vec<String> {
    check_case(Some(&build_object("v1beta1", old)), &build_object("v1beta1", new))
}

#[test]
fn preserves_controller_set_fields_omitted_from_manifest() {
    let controller_set_fields =
        json!({"controlPlaneEndpoint": {"host": "192.0.2.9", "port": 6443}, "apiServerFixedIP": "10.6.0.9"});
    let exported = json!({"metadata": {"uid": "1"}, "spec": controller_set_fields});
    assert_eq!(check_update(exported.clone(), json!({})), [""; 0]);
    assert_eq!(
        check_update(exported, json!({"spec": {"apiServerFixedIP": "10.6.0.8"}})),
        ["deny openstack/immutable spec.apiServerFixedIP"]
    );
    assert_eq!(check_update(json!({"spec": controller_set_fields}), json!({})).len(), 3);

    let stored = build_object(
        "profile",
        json!({"metadata": {"uid": "1", "finalizers": ["networking.fleet.azure.com/metrics-cleanup"]}}),
    );
    assert_eq!(check_case(Some(&stored), &build_object("profile", json!({}))), [""; 0]);
}

#[test]
fn detects_change_across_api_versions() {
    let old =
        build_object("v1beta1", json!({"spec": {"networkMTU": 1400, "managedSubnets": null, "tags": null}}));
    let check_with_mtu = |mtu| {
        check_case(Some(&old), &build_object("v1beta2", json!({"spec": {"managedNetwork": {"mtu": mtu}}})))
    };
    assert_eq!(check_with_mtu(1400), [""; 0]);
    assert_eq!(check_with_mtu(1500), ["deny openstack/immutable spec.managedNetwork.mtu"]);
}

#[test]
fn warns_on_indeterminate_update() {
    let (by_name, by_id) = (
        json!({"spec": {"network": {"filter": {"name": "lan"}}}}),
        json!({"spec": {"network": {"id": "n1"}}}),
    );
    assert_eq!(check_update(by_name, by_id), ["warn check/needs-status spec.network"]);
    assert_eq!(
        check_update(json!({}), json!({"spec": {"tags": ["red", "${TAG}"]}})),
        ["warn check/unresolved spec.tags[1]"]
    );
    let unknown_version_object =
        build_object("v1beta1", json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1alpha7"}));
    let findings = check_case(Some(&unknown_version_object), &build_object("v1beta2", json!({})));
    assert_eq!(findings, ["warn check/not-compared metadata.name"]);
}
