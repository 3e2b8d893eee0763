//! Tests `clustergate audit` against an API server.

use std::process::Command;

use serde_json::{Value, json};

use super::test_control_plane::{TestControlPlane, build_crd, build_invalid_cluster, build_object_url};
use crate::check::format_findings;
use crate::support::cases::{apply_merge_patch, build_object};
use crate::support::{ChildProcess, run_command, wait_until};

pub fn create_audit_command(plane: &TestControlPlane, arguments: &[&str]) -> Command {
    let mut command = plane.create_command(env!("CARGO_BIN_EXE_clustergate"));
    command.arg("audit").args(arguments);
    command
}

fn create_clusters(plane: &TestControlPlane, indices: std::ops::Range<usize>) {
    std::thread::scope(|scope| {
        for worker_index in 0..8 {
            let indices = indices.clone().skip(worker_index).step_by(8);
            scope.spawn(move || {
                for index in indices {
                    let cidr = if index % 1000 == 999 { "lan" } else { "10.6.0.0/24" };
                    let finalizers = ["openstackcluster.infrastructure.cluster.x-k8s.io"];
                    let metadata = json!({"name": format!("c{index:04}"), "finalizers": finalizers, "annotations": {"note": "x".repeat(4000)}});
                    plane.create_object(&build_object("v1beta1", json!({"metadata": metadata, "spec": {"managedSubnets": [{"cidr": cidr}]}})));
                }
            });
        }
    });
}

/// Runs `audit` and returns its peak resident memory in MiB.
fn measure_peak_memory_mib(plane: &TestControlPlane) -> f64 {
    let (process, mut peak_mib) = (ChildProcess::start(&mut create_audit_command(plane, &[])), 0.0);
    let read_status = || std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).unwrap();
    // The loop ends when the process exits, because the status file of a zombie process has no `VmHWM` line.
    while let Some(line) = read_status().lines().find(|line| line.starts_with("VmHWM")) {
        peak_mib = line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0;
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert!(peak_mib > 0.0, "VmHWM was never read");
    peak_mib
}

#[test]
#[ignore = "needs a control plane"]
fn audits_5000_objects_in_constant_memory_and_exits_2_on_errors() {
    let mut plane = TestControlPlane::start_without_crds();
    let group = "infrastructure.cluster.x-k8s.io";
    plane.install_crds(&[build_crd(group, "OpenStackCluster", &["v1beta1"], &[])]);
    create_clusters(&plane, 0..1000);
    let peak_mib_1000 = measure_peak_memory_mib(&plane);
    create_clusters(&plane, 1000..5000);
    let peak_mib_5000 = measure_peak_memory_mib(&plane);
    println!("{peak_mib_1000:.1} MiB for 1000 objects, {peak_mib_5000:.1} MiB for 5000");
    assert!(peak_mib_5000 < peak_mib_1000 + 8.0);

    plane.create_object(&build_object(
        "exposed",
        json!({"metadata": {"namespace": "kube-public"}, "spec": {"clusterIP": "None"}}),
    ));
    let output = run_command(&mut create_audit_command(&plane, &["--format=json"]), "");
    let mut expected: Vec<_> =
        (0..5).map(|thousand| format!("deny openstack/subnet-cidr c{thousand}999")).collect();
    expected.push("warn tailscale/group-unused shop".into());
    assert_eq!(
        (
            output.status,
            format_findings(&output, &["severity", "rule", "name"]),
            &output.parse_json()["checked"]
        ),
        (1, expected, &json!(5002))
    );
    insta::assert_snapshot!(
        run_command(&mut create_audit_command(&plane, &["--namespace=kube-public", "--context=test"]), "")
            .assert_success()
    );

    let assert_error = |command: &mut Command, expected_error| {
        let output = run_command(command, "");
        assert_eq!(output.status, 2);
        output.assert_failure_contains(expected_error);
    };
    assert_error(
        create_audit_command(&plane, &["--kubeconfig"]).arg(plane.write_kubeconfig("nobody")),
        "openstackclusters",
    );
    assert_error(
        create_audit_command(&plane, &["--watch", "--kubeconfig"]).arg(plane.write_kubeconfig("nobody")),
        "forbidden",
    );
    assert_error(&mut create_audit_command(&plane, &["--context=other"]), "other");
    assert_error(&mut create_audit_command(&plane, &["-n", "defualt"]), "defualt");
    assert_error(&mut create_audit_command(&plane, &["-n", "defualt", "--watch"]), "defualt");
    plane.install_crds(&[build_crd(group, "IBMPowerVSCluster", &["v9"], &[])]);
    assert_error(&mut create_audit_command(&plane, &[]), "v9");
    plane.stop_api_server();
    assert_error(&mut create_audit_command(&plane, &[]), "cannot reach the cluster");
}

#[test]
#[ignore = "needs a control plane"]
fn reports_appeared_and_cleared_findings_across_api_server_restart() {
    let mut plane = TestControlPlane::start();
    let build_named_cluster = |name| {
        apply_merge_patch(
            build_invalid_cluster(),
            &json!({"metadata": {"name": name}, "spec": {"managedSubnets": [{"cidr": "lan"}]}}),
        )
    };
    let [unchanged, fixed, deleted] =
        ["unchanged", "fixed", "deleted"].map(|name| plane.create_object(&build_named_cluster(name)));
    let watch = ChildProcess::start(&mut create_audit_command(&plane, &["--watch", "--format=json"]));
    let mut expected = Vec::new();
    let mut assert_next_events = |new_events: &[&str]| {
        expected.extend(new_events.iter().map(|event| event.to_string()));
        let read_events = || {
            let lines = watch
                .read_output()
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .collect::<Vec<_>>();
            lines
                .iter()
                .filter_map(|line| Some(format!("{} {}", line["event"].as_str()?, line["name"].as_str()?)))
                .collect::<Vec<_>>()
        };
        wait_until("the expected events", || read_events().len() >= expected.len());
        assert_eq!(read_events(), expected);
    };
    assert_next_events(&["appeared deleted", "appeared fixed", "appeared unchanged"]);
    plane.patch_object(&unchanged, json!({"metadata": {"labels": {"a": "b"}}}));
    plane.patch_object(&fixed, json!({"spec": {"managedSubnets": null}}));
    assert_next_events(&["cleared fixed"]);
    let service = plane.create_object(&build_object(
        "exposed",
        json!({"metadata": {"annotations": {"tailscale.com/tags": "web"}}}),
    ));
    assert_next_events(&["appeared shop"]);
    plane.patch_object(&service, json!({"metadata": {"annotations": null}}));
    assert_next_events(&["cleared shop"]);

    // SIGSTOP guarantees that the watch misses the next two changes, so it must detect them by relisting.
    plane.stop_api_server();
    watch.wait_for_line("the watch failed");
    watch.send_signal("STOP");
    plane.start_api_server();
    plane.send_json_request("DELETE", &build_object_url(&deleted), &Value::Null);
    plane.create_object(&build_named_cluster("later"));
    watch.send_signal("CONT");
    assert_next_events(&["appeared later", "cleared deleted"]);
}

#[test]
#[ignore = "needs a control plane"]
fn watches_new_kinds_and_versions_and_exits_when_forbidden() {
    let (mut plane, group) = (TestControlPlane::start_without_crds(), "infrastructure.cluster.x-k8s.io");
    let rule = json!({"apiGroups": ["", "networking.k8s.io", group], "resources": ["services", "ingresses", "openstackclusters"], "verbs": ["list", "watch"]});
    plane.create_object(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "auditor"}, "rules": [rule]}));
    plane
        .run_kubectl(
            &["create", "clusterrolebinding", "auditor", "--clusterrole=auditor", "--user=nobody"],
            "",
        )
        .assert_success();
    let mut watch = ChildProcess::start(
        create_audit_command(&plane, &["--watch", "-n", "default", "--kubeconfig"])
            .arg(plane.write_kubeconfig("nobody")),
    );
    watch.wait_for_line("the existence of the namespace cannot be verified");
    watch.wait_for_line("watching");

    let crd = build_crd(group, "OpenStackCluster", &["v1beta1"], &[]);
    plane.install_crds(&[crd.clone(), build_crd(group, "IBMPowerVSCluster", &["v9"], &[])]);
    plane.create_object(&build_invalid_cluster());
    watch.wait_for_line("openstack/subnet-cidr");
    watch.wait_for_line("v9");

    let mut versions =
        build_crd(group, "OpenStackCluster", &["v1beta2", "v1beta1"], &[])["spec"]["versions"].take();
    versions[1]["served"] = json!(false);
    plane.patch_object(&crd, json!({"spec": {"versions": versions}}));
    let v1beta2_cluster = apply_merge_patch(
        build_invalid_cluster(),
        &json!({"apiVersion": format!("{group}/v1beta2"), "metadata": {"name": "newer"}}),
    );
    wait_until("v1beta2 to be served", || plane.dry_run_create(&v1beta2_cluster).0 == 201);
    plane.create_object(&v1beta2_cluster);
    watch.wait_for_line("default/newer");

    plane.run_kubectl(&["delete", "clusterrolebinding", "auditor"], "").assert_success();
    plane.stop_api_server();
    plane.start_api_server();
    wait_until("`audit --watch` to exit", || watch.child.try_wait().unwrap().is_some());
    assert_eq!(watch.child.wait().unwrap().code(), Some(2));
    assert!(watch.read_output().lines().last().unwrap().contains("forbidden"));
}
