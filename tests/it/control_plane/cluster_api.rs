//! Tests the rule set `capi` in admission, with the chart's RBAC, and in `audit`. The tests simulate the writes of
//! Cluster API's controllers.

mod audit;

use clustergate::internals::rules::cluster_api::is_core_api_group;
use clustergate::internals::rules::iter_kind_validators;
use itertools::Itertools;
use serde_json::{Value, json};

use super::chart::{find_object_by_kind, run_helm_template};
use super::helm_release::{HelmRelease, NAMESPACE, Pod};
use super::test_control_plane::{TestControlPlane, build_crd, build_object_url};
use crate::pipeline::cluster_api::{
    build_cluster, build_config_template, build_control_plane, build_deployment, build_join_configuration,
    build_size_annotations,
};
use crate::support::cases::{apply_merge_patch, build_object};
use crate::support::{CommandOutput, wait_until};

const RESERVED_LABEL: &str = "node-role.kubernetes.io/worker=";

/// Starts a control plane that serves Cluster API's kinds in `version`, with the subresources of Cluster API's CRDs.
fn start_with_cluster_api(version: &str) -> TestControlPlane {
    let plane = TestControlPlane::start();
    let kinds = iter_kind_validators().map(|(_, kind)| kind).filter(|kind| is_core_api_group(kind.group));
    let crds = kinds.unique_by(|kind| kind.name).map(|kind| {
        let mut crd = build_crd(kind.group, kind.name, &[version], &[]);
        let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        crd["spec"]["versions"][0]["subresources"] = json!({"status": {}, "scale": scale});
        crd
    });
    plane.install_crds(&crds.collect_vec());
    plane
}

fn install_chart(plane: &TestControlPlane, values: &Value) -> (HelmRelease, Pod) {
    let release = HelmRelease::install(plane, values);
    let [pod] = release.scale_up(plane);
    let probe = rename_object(build_invalid_control_plane(), "probe");
    wait_until("the webhook configurations to become active", || plane.dry_run_create(&probe).0 == 403);
    (release, pod)
}

fn rename_object(object: Value, name: &str) -> Value {
    apply_merge_patch(object, &json!({"metadata": {"name": name}}))
}

/// Builds a KubeadmControlPlane that violates `kubeadm/node-label`.
fn build_invalid_control_plane() -> Value {
    let config = build_join_configuration("node-labels", RESERVED_LABEL);
    apply_merge_patch(build_control_plane("v1.34.1"), &json!({"spec": {"kubeadmConfigSpec": config}}))
}

/// Builds a MachineDeployment or MachinePool that violates `capi/autoscaler-bounds`.
fn build_invalid_pool(kind: &str) -> Value {
    let patch = json!({"kind": kind, "metadata": {"annotations": build_size_annotations(5, 2)}});
    apply_merge_patch(build_deployment("v1.34.1"), &patch)
}

/// Asserts that `output` has the outcome `expected`: `allow`, or `warn` or `deny` followed by the rule ids.
#[track_caller]
fn assert_outcome(output: CommandOutput, expected: &str) {
    let rule_ids =
        output.stderr.lines().filter_map(|line| line.strip_suffix(']')?.rsplit_once(" [")).map(|(_, id)| id);
    let verdict = match output.status {
        0 if output.stderr.is_empty() => "allow",
        0 => "warn",
        _ if output.stderr.contains("(Forbidden)") => "deny",
        _ => "fail",
    };
    assert_eq!([verdict].into_iter().chain(rule_ids).join(" "), expected, "{output:?}");
}

#[test]
#[ignore = "needs a control plane"]
fn denies_and_warns_in_admission_with_minimal_rbac() {
    let plane = start_with_cluster_api("v1beta2");
    let (_release, pod) = install_chart(&plane, &json!({}));
    let apply = |object: Value| plane.apply_object(&object, &[]);
    let dry_run = |object: Value| plane.apply_object(&object, &["--dry-run=server"]);
    let build_subnet = |cidr| {
        let patch = json!({"metadata": {"name": "edge"}, "spec": {"managedSubnets": [{"cidr": cidr}]}});
        build_object("v1beta1", patch)
    };
    assert_outcome(apply(build_cluster("192.168.0.0/16")), "allow");
    assert_outcome(apply(build_control_plane("v1.34.1")), "allow");
    assert_outcome(apply(build_config_template("pod-infra-container-image", "pause")), "allow");
    assert_outcome(apply(build_deployment("v1.34.1")), "allow");
    // Lists are read from the API server's watch cache, which can lag behind a write.
    let wait_for_warnings = |object: Value, expected: &str| {
        wait_until(expected, || !dry_run(object.clone()).stderr.is_empty());
        assert_outcome(dry_run(object), expected);
    };
    wait_for_warnings(build_subnet("192.168.1.0/24"), "warn capi/cidr-overlap");
    assert_outcome(apply(build_subnet("10.6.0.0/24")), "allow");

    assert_outcome(dry_run(build_cluster("10.6.0.0/16")), "warn capi/cidr-overlap capi/network-change");
    assert_outcome(dry_run(build_deployment("v1.30.1")), "warn capi/worker-skew");
    wait_for_warnings(build_control_plane("v1.33.1"), "warn capi/worker-skew");
    assert_outcome(apply(build_control_plane("v1.35.0")), "allow");
    assert_outcome(dry_run(build_deployment("v1.35.0")), "warn kubeadm/removed-flag");
    wait_for_warnings(build_config_template("cloud-config", "a"), "warn kubeadm/removed-flag");

    let config = build_join_configuration("cloud-config", "a");
    let with_removed_flag =
        apply_merge_patch(build_control_plane("v1.35.0"), &json!({"spec": {"kubeadmConfigSpec": config}}));
    assert_outcome(dry_run(with_removed_flag), "deny kubeadm/removed-flag");
    let template = build_config_template("node-labels", RESERVED_LABEL);
    assert_outcome(dry_run(template.clone()), "deny kubeadm/node-label");
    assert_outcome(dry_run(rename_object(template, "new")), "warn kubeadm/node-label");
    for kind in ["MachineDeployment", "MachinePool"] {
        assert_outcome(dry_run(build_invalid_pool(kind)), "deny capi/autoscaler-bounds");
    }
    // Cluster API's own webhook denies an even number of replicas.
    assert_outcome(
        dry_run(apply_merge_patch(build_control_plane("v1.35.1"), &json!({"spec": {"replicas": 4}}))),
        "allow",
    );

    assert_eq!(pod.read_metric(&["lookup_failures_total"]), 0.0);
    let account = format!("--as=system:serviceaccount:{NAMESPACE}:clustergate");
    for [verb, resource] in [
        ["get", "secrets"],
        ["list", "kubeadmconfigtemplates"],
        ["list", "kubeadmcontrolplanes"],
        ["get", "kubeadmcontrolplanetemplates"],
        ["watch", "machinedeployments"],
    ] {
        assert_eq!(
            plane.run_kubectl(&["auth", "can-i", verb, resource, &account], "").stdout,
            "no\n",
            "{verb} {resource}"
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn keeps_denied_control_plane_on_forced_apply_and_fails_open() {
    let plane = start_with_cluster_api("v1beta2");
    // Without lookups there is no deletion protection, so only the status code prevents the delete.
    let (release, pod) = install_chart(&plane, &json!({"lookups": false}));
    plane.apply_object(&build_control_plane("v1.34.1"), &[]).assert_success();
    let url = build_object_url(&build_control_plane("v1.34.1"));
    let stored = plane.get_json(&url);
    for flags in [&[][..], &["--force"], &["--server-side", "--force-conflicts"]] {
        plane
            .apply_object(&build_invalid_control_plane(), flags)
            .assert_failure_contains("[kubeadm/node-label]");
        assert_eq!(plane.get_json(&url), stored);
    }

    release.remove_endpoint(&pod);
    drop(pod);
    for object in [
        build_invalid_control_plane(),
        build_invalid_pool("MachineDeployment"),
        build_cluster("10.96.0.0/16"),
    ] {
        assert_outcome(plane.apply_object(&object, &[]), "allow");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn allows_controller_writes_to_invalid_objects() {
    let plane = start_with_cluster_api("v1beta2");
    let cluster = plane.create_object(&build_cluster("10.96.0.0/16"));
    let invalid_objects = [
        build_invalid_control_plane(),
        build_invalid_pool("MachineDeployment"),
        build_invalid_pool("MachinePool"),
        build_config_template("node-labels", RESERVED_LABEL),
    ];
    invalid_objects.iter().for_each(|object| _ = plane.create_object(object));
    let rules = json!({"capi/cidr-overlap": "deny", "capi/network-change": "deny"});
    let (_release, pod) = install_chart(&plane, &json!({"config": {"rules": rules}}));

    let owners = json!([{"apiVersion": cluster["apiVersion"], "kind": "Cluster", "name": "edge", "uid": cluster["metadata"]["uid"]}]);
    let review_count = pod.read_metric(&["reviews_total"]);
    for object in invalid_objects.iter().chain([&cluster]) {
        for patch in [
            json!({"metadata": {"finalizers": ["cluster.x-k8s.io/machinedeployment"]}}),
            json!({"metadata": {"ownerReferences": owners, "labels": {"cluster.x-k8s.io/cluster-name": "edge"}}}),
            json!({"metadata": {"annotations": {"machinedeployment.clusters.x-k8s.io/revision": "2"}}}),
            json!({"spec": {"paused": true, "replicas": 5}}),
            json!({"metadata": {"finalizers": null}}),
        ] {
            plane.patch_object(object, patch);
        }
        for (subresource, patch) in
            [("status", json!({"status": {"replicas": 1}})), ("scale", json!({"spec": {"replicas": 7}}))]
        {
            plane.send_json_request("PATCH", &format!("{}/{subresource}", build_object_url(object)), &patch);
        }
    }
    assert_eq!(pod.read_metric(&["reviews_total"]), review_count);

    // `clusterctl move` creates each object with its finalizers or owners.
    let moved = json!({"metadata": {"name": "moved", "finalizers": ["cluster.cluster.x-k8s.io"]}});
    plane.create_object(&apply_merge_patch(build_cluster("10.96.0.0/16"), &moved));
    for object in invalid_objects {
        plane.create_object(&apply_merge_patch(
            object.clone(),
            &json!({"metadata": {"name": "moved", "ownerReferences": owners}}),
        ));
        // The topology controller creates a valid object, and then applies an invalid one.
        let metadata =
            json!({"metadata": {"name": "owned", "labels": {"topology.cluster.x-k8s.io/owned": ""}}});
        let owned = apply_merge_patch(object, &metadata);
        let valid =
            apply_merge_patch(owned.clone(), &json!({"metadata": {"annotations": null}, "spec": null}));
        for flags in [&["--dry-run=server"][..], &[]] {
            for version in [&valid, &owned] {
                plane
                    .apply_object(
                        version,
                        &[&["--server-side", "--field-manager=capi-topology"], flags].concat(),
                    )
                    .assert_success();
            }
        }
    }
    assert!(pod.read_metric(&["reviews_total"]) > review_count);
    assert_eq!(pod.read_metric(&["lookup_failures_total"]), 0.0);
}

#[test]
#[ignore = "needs Helm"]
fn removes_webhooks_and_permissions_when_disabled() {
    let [enabled, disabled] = [true, false].map(|is_enabled| {
        let rendered =
            run_helm_template(&json!({"providers": {"capi": {"enabled": is_enabled}}})).assert_success();
        let (role, configuration) = ["ClusterRole", "ValidatingWebhookConfiguration"]
            .map(|kind| find_object_by_kind(&rendered, kind))
            .into();
        let permissions = role["rules"]
            .as_array()
            .unwrap()
            .iter()
            .map(|rule| format!("{} {}", rule["resources"][0], rule["verbs"]));
        let webhooks = configuration["webhooks"].as_array().unwrap().iter().map(|webhook| {
            format!("{} {} {}", webhook["name"], webhook["failurePolicy"], webhook["timeoutSeconds"])
        });
        permissions.chain(webhooks).map(|line| line.replace('"', "")).collect_vec()
    });
    let added = enabled.iter().filter(|line| !disabled.contains(line)).sorted().collect_vec();
    let expected = [
        "kubeadmconfigtemplate.validate.clustergate Ignore 3",
        "kubeadmconfigtemplates [get]",
        "kubeadmcontrolplane.validate.clustergate Ignore 3",
        "kubeadmcontrolplanes [get]",
        "kubeadmcontrolplanetemplate.validate.clustergate Ignore 3",
        "machinedeployment.validate.clustergate Ignore 3",
        "machinedeployments [list]",
        "machinepool.validate.clustergate Ignore 3",
        "machinepools [list]",
        "openstackclusters [get]",
    ];
    assert_eq!(added, expected);
}
