//! Tests `audit` on Cluster API's kinds.

use serde_json::{Value, json};

use super::{build_invalid_control_plane, rename_object, start_with_cluster_api};
use crate::check::format_findings;
use crate::control_plane::audit::create_audit_command;
use crate::control_plane::test_control_plane::{TestControlPlane, build_crd};
use crate::pipeline::cluster_api::{
    build_cluster, build_config_template, build_control_plane, build_deployment,
};
use crate::support::cases::{apply_merge_patch, build_object};
use crate::support::{ChildProcess, run_command, wait_until};

/// More than one page of a list.
const NAMESPACE_COUNT: usize = 260;

/// Builds the infrastructure objects that the Cluster, the control plane and the MachineDeployment refer to.
fn build_infrastructure_objects() -> [Value; 2] {
    let machine = json!({"flavor": "m1.large", "image": {"filter": {"name": "ubuntu"}}});
    [("OpenStackCluster", json!({})), ("OpenStackMachineTemplate", json!({"template": {"spec": machine}}))].map(
        |(kind, spec)| {
            let metadata = json!({"name": "edge", "namespace": "default"});
            json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec})
        },
    )
}

#[test]
#[ignore = "needs a control plane"]
fn reports_each_finding_once_with_constant_request_count() {
    let plane = start_with_cluster_api("v1beta2");
    let run_audit = |arguments: &[&str]| {
        let count_requests = || plane.read_metric(&["apiserver_request_total", "cluster.x-k8s.io\""]);
        let old_count = count_requests();
        let output = run_command(create_audit_command(&plane, arguments).arg("--format=json"), "");
        assert_eq!(output.status, 1, "{output:?}");
        let findings = format_findings(&output, &["severity", "rule", "namespace", "kind"]);
        (findings, output.parse_json()["checked"].as_u64().unwrap() as usize, count_requests() - old_count)
    };
    // Every namespace has the same names, so a lookup in another namespace would change the findings.
    for index in 0..NAMESPACE_COUNT {
        let namespace = format!("n{index}");
        plane.create_object(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        );
        let is_invalid = index == 99;
        let (version, replicas, cidr) =
            if is_invalid { ("v1.35.0", 4, "10.96.0.0/16") } else { ("v1.34.1", 3, "192.168.0.0/16") };
        let [infrastructure, machine_template] = build_infrastructure_objects();
        for object in [
            infrastructure,
            machine_template,
            build_cluster(cidr),
            apply_merge_patch(build_control_plane("v1.34.1"), &json!({"spec": {"replicas": replicas}})),
            build_config_template("pod-infra-container-image", "pause"),
            build_deployment(version),
        ] {
            let metadata =
                json!({"metadata": {"namespace": namespace, "finalizers": ["cluster.cluster.x-k8s.io"]}});
            plane.create_object(&apply_merge_patch(object, &metadata));
        }
    }
    let expected = [
        "deny capi/replicas n99 KubeadmControlPlane",
        "deny capi/worker-skew n99 MachineDeployment",
        "deny kubeadm/removed-flag n99 KubeadmConfigTemplate",
        "warn capi/cidr-overlap n99 Cluster",
    ];
    // The Service `kubernetes` is also checked.
    for (arguments, expected_count) in [(&[][..], 6 * NAMESPACE_COUNT + 1), (&["-n", "n99"], 6)] {
        let (mut findings, checked_count, request_count) = run_audit(arguments);
        findings.sort();
        assert_eq!((findings, checked_count), (expected.map(String::from).into(), expected_count));
        assert!((20.0..100.0).contains(&request_count), "{request_count} requests");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn validates_v1beta1_cluster_against_its_class() {
    let plane = start_with_cluster_api("v1beta1");
    let build_object = |kind: &str, spec: Value| json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": kind, "metadata": {"name": "edge", "namespace": "default"}, "spec": spec});
    let build_reference = |group: &str, kind: &str| json!({"ref": {"apiVersion": format!("{group}.cluster.x-k8s.io/v1beta1"), "kind": kind, "name": "edge"}});
    plane.create_object(&build_object(
        "ClusterClass",
        json!({
            "infrastructure": build_reference("infrastructure", "DockerClusterTemplate"),
            "controlPlane": build_reference("controlplane", "KubeadmControlPlaneTemplate"),
            "kubernetesVersions": ["v1.33.0"],
        }),
    ));
    plane.create_object(&build_object(
        "Cluster",
        json!({"topology": {"class": "edge", "version": "v1.34.1", "variables": [{"name": "undeclared", "value": 1}]}}),
    ));
    let output = run_command(&mut create_audit_command(&plane, &["-n", "default", "--format=json"]), "");
    let findings = format_findings(&output, &["severity", "rule", "kind"]);
    // The control plane template is missing. No rule reads the kind of the infrastructure template.
    let expected = [
        "deny capi/version-listed Cluster",
        "deny topology/variable Cluster",
        "warn capi/reference-missing ClusterClass",
    ];
    assert_eq!((findings, output.status), (expected.map(String::from).into(), 1), "{output:?}");
    assert_eq!(output.parse_json()["checked"], 3);
}

#[test]
#[ignore = "needs a control plane"]
fn reports_invalid_class_without_clusters() {
    let plane = start_with_cluster_api("v1beta2");
    let variable =
        json!({"name": "size", "schema": {"openAPIV3Schema": {"type": "integer", "default": "large"}}});
    let spec = json!({"variables": [variable], "patches": [{"name": "empty"}], "workers": null});
    plane.create_object(&build_object("class", json!({"spec": spec})));
    let output = run_command(&mut create_audit_command(&plane, &["--format=json"]), "");
    let mut findings = format_findings(&output, &["severity", "rule", "field"]);
    findings.retain(|finding| finding.starts_with("deny"));
    findings.sort();
    let expected = [
        "deny topology/class spec.patches[0]",
        "deny topology/class spec.variables[0].schema.openAPIV3Schema.default",
    ];
    assert_eq!(findings, expected, "{output:?}");
}

#[test]
#[ignore = "needs a control plane"]
fn needs_no_permission_for_kinds_that_are_not_installed() {
    let (plane, group) = (TestControlPlane::start_without_crds(), "infrastructure.cluster.x-k8s.io");
    plane.install_crds(&[build_crd(group, "OpenStackCluster", &["v1beta1"], &[])]);
    plane.create_object(&build_object(
        "v1beta1",
        json!({"spec": {"managedSubnets": [{"cidr": "10.6.0.0/24"}]}}),
    ));
    let resources = "--resource=services,ingresses,openstackclusters";
    plane.run_kubectl(&["create", "clusterrole", "auditor", "--verb=list", resources], "").assert_success();
    let binding = ["create", "clusterrolebinding", "auditor", "--clusterrole=auditor", "--user=nobody"];
    plane.run_kubectl(&binding, "").assert_success();
    wait_until("the role to take effect", || {
        plane.run_kubectl(&["auth", "can-i", "list", "services", "--as=nobody"], "").status == 0
    });
    let mut command = create_audit_command(&plane, &["--format=json"]);
    let output = run_command(command.env("KUBECONFIG", plane.write_kubeconfig("nobody")), "");
    assert_eq!((output.status, &output.parse_json()["checked"]), (0, &json!(2)), "{output:?}");
}

#[test]
#[ignore = "needs a control plane"]
fn watches_findings_that_depend_on_other_objects() {
    let plane = start_with_cluster_api("v1beta2");
    let control_plane = build_control_plane("v1.34.1");
    let objects = [
        build_cluster("192.168.0.0/16"),
        control_plane.clone(),
        build_config_template("max-pods", "110"),
        build_deployment("v1.35.0"),
    ];
    for object in build_infrastructure_objects().iter().chain(&objects) {
        plane.create_object(object);
    }
    let watch = ChildProcess::start(&mut create_audit_command(&plane, &["--watch", "--format=json"]));
    let read_events = || {
        let output = watch.read_output();
        let lines = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines
            .filter_map(|line| Some(format!("{} {}", line["event"].as_str()?, line["rule"].as_str()?)))
            .collect::<Vec<_>>()
    };
    let mut expected = Vec::new();
    let mut assert_next_event = |event| {
        expected.push(event);
        wait_until(event, || read_events().len() >= expected.len());
        assert_eq!(read_events(), expected);
    };
    assert_next_event("appeared capi/worker-skew");
    plane.create_object(&rename_object(build_invalid_control_plane(), "other"));
    assert_next_event("appeared kubeadm/node-label");
    plane
        .patch_object(&build_deployment(""), json!({"spec": {"template": {"spec": {"version": "v1.34.0"}}}}));
    assert_next_event("cleared capi/worker-skew");

    // Only the control plane changes, so the MachineDeployment is validated again after the poll interval of 60 s.
    plane.patch_object(&control_plane, json!({"spec": {"version": "v1.33.0"}}));
    std::thread::sleep(std::time::Duration::from_secs(60));
    assert_next_event("appeared capi/worker-skew");
}
