//! Tests what the webhook guarantees for Cluster API's kinds, and builds the objects of one workload cluster.

use clustergate::internals::pipeline::Request;
use clustergate::internals::rules::ValidationRequest;
use proptest::prop_assume;
use serde_json::{Value, json};

use super::properties::{create_test_runner, generate_updates_from};
use crate::support::cases::{
    FakeReader, apply_merge_patch, build_object, build_review, build_validator, with_request,
};
use crate::support::server::TestServer;

const INFRASTRUCTURE_GROUP: &str = "infrastructure.cluster.x-k8s.io";
const CONTROL_PLANE_GROUP: &str = "controlplane.cluster.x-k8s.io";
const BOOTSTRAP_GROUP: &str = "bootstrap.cluster.x-k8s.io";

fn build_named_object(group: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{group}/v1beta2"), "kind": kind, "metadata": {"name": "edge", "namespace": "default"}, "spec": spec})
}

fn build_reference(group: &str, kind: &str) -> Value {
    json!({"apiGroup": group, "kind": kind, "name": "edge"})
}

pub fn build_cluster(pod_cidr: &str) -> Value {
    let spec = json!({
        "clusterNetwork": {"pods": {"cidrBlocks": [pod_cidr]}},
        "controlPlaneRef": build_reference(CONTROL_PLANE_GROUP, "KubeadmControlPlane"),
        "infrastructureRef": build_reference(INFRASTRUCTURE_GROUP, "OpenStackCluster"),
    });
    build_named_object("cluster.x-k8s.io", "Cluster", spec)
}

pub fn build_control_plane(version: &str) -> Value {
    let machine =
        json!({"infrastructureRef": build_reference(INFRASTRUCTURE_GROUP, "OpenStackMachineTemplate")});
    let spec = json!({"version": version, "replicas": 3, "machineTemplate": {"spec": machine}});
    build_named_object(CONTROL_PLANE_GROUP, "KubeadmControlPlane", spec)
}

pub fn build_deployment(version: &str) -> Value {
    let machine = json!({
        "clusterName": "edge",
        "version": version,
        "bootstrap": {"configRef": build_reference(BOOTSTRAP_GROUP, "KubeadmConfigTemplate")},
        "infrastructureRef": build_reference(INFRASTRUCTURE_GROUP, "OpenStackMachineTemplate"),
    });
    build_named_object(
        "cluster.x-k8s.io",
        "MachineDeployment",
        json!({"clusterName": "edge", "template": {"spec": machine}}),
    )
}

/// Builds a kubeadm configuration with one kubelet argument.
pub fn build_join_configuration(name: &str, value: &str) -> Value {
    json!({"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": [{"name": name, "value": value}]}}})
}

pub fn build_config_template(name: &str, value: &str) -> Value {
    let spec = json!({"template": {"spec": build_join_configuration(name, value)}});
    build_named_object(BOOTSTRAP_GROUP, "KubeadmConfigTemplate", spec)
}

pub fn build_size_annotations(minimum: u8, maximum: u8) -> Value {
    json!({
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": minimum.to_string(),
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": maximum.to_string(),
    })
}

/// Returns, for each kind with a webhook, a valid object and one that violates the rules that run in admission.
fn build_valid_and_invalid_objects() -> [[Value; 2]; 6] {
    let config = build_join_configuration("node-labels", "node-role.kubernetes.io/worker=");
    let metadata = json!({"annotations": build_size_annotations(5, 2)});
    let workers = json!({"machineDeployments": [{"name": "a", "metadata": metadata}]});
    let pool_patch = json!({"metadata": metadata, "spec": {"template": {"spec": {"version": "v1.35.0"}}}});
    [
        (build_cluster("192.168.0.0/16"), json!({"spec": {"clusterNetwork": {"pods": {"cidrBlocks": ["10.0.0.0/8"]}}, "topology": {"workers": workers}}})),
        (build_control_plane("v1.34.1"), json!({"spec": {"version": "v1.33.0", "kubeadmConfigSpec": config}})),
        (build_named_object(CONTROL_PLANE_GROUP, "KubeadmControlPlaneTemplate", json!({})), json!({"spec": {"template": {"spec": {"kubeadmConfigSpec": config}}}})),
        (build_config_template("cloud-config", "a"), json!({"spec": {"template": {"spec": config}}})),
        (build_deployment("v1.33.0"), pool_patch.clone()),
        (apply_merge_patch(build_deployment("v1.33.0"), &json!({"kind": "MachinePool"})), pool_patch),
    ]
    .map(|(valid, patch)| [valid.clone(), apply_merge_patch(valid, &patch)])
}

#[test]
fn filters_only_updates_without_findings_and_never_denies_owned_objects() {
    let validator = build_validator("topology: {enabled: false}");
    let reader = FakeReader(vec![
        build_cluster("192.168.0.0/16"),
        build_control_plane("v1.34.1"),
        build_deployment("v1.34.1"),
        build_config_template("cloud-config", "a"),
        build_object("v1beta1", json!({"metadata": {"name": "edge"}})),
    ]);
    let unrelated_fields = json!({
        "metadata": {
            "labels": {"topology.cluster.x-k8s.io/owned": ""},
            "annotations": {"machineset.cluster.x-k8s.io/skip-preflight-checks": "All"},
            "finalizers": ["cluster.cluster.x-k8s.io"],
        },
        "spec": {"paused": true, "replicas": 2},
    });
    for [valid, invalid] in build_valid_and_invalid_objects() {
        let (kind, denial_count) = (valid["kind"].clone(), std::cell::Cell::new(0));
        let objects = vec![valid, invalid.clone(), apply_merge_patch(invalid, &unrelated_fields)];
        let result = create_test_runner(600).run(&generate_updates_from(objects, true), |(old, new)| {
            // The schema rejects any other spec before the webhook is called.
            prop_assume!(old["spec"].is_object() && new["spec"].is_object());
            with_request(&build_review(Some(&old), &new).to_string(), |request, arena| {
                let request = ValidationRequest { reader: &reader, ..*request };
                let unfiltered = validator.validate_unfiltered(&request, arena);
                assert_eq!(
                    validator.validate(Request::Write(&request), arena, usize::MAX).findings,
                    unfiltered.findings
                );
                let is_owned = !new["metadata"]["labels"]["topology.cluster.x-k8s.io/owned"].is_null();
                assert!(
                    !is_owned || kind == "Cluster" || !unfiltered.is_denied(),
                    "{:?}",
                    unfiltered.findings
                );
                denial_count.update(|count| count + usize::from(unfiltered.is_denied()));
            });
            Ok(())
        });
        result.unwrap();
        assert!(denial_count.get() > 0, "{kind}");
    }
}

#[test]
fn denies_with_status_403_and_without_phrases_that_make_flux_delete() {
    let server = TestServer::start(&[]);
    for [valid, invalid] in build_valid_and_invalid_objects() {
        // The status message quotes the name.
        let [old, new] = [valid, invalid]
            .map(|object| apply_merge_patch(object, &json!({"metadata": {"name": "is immutable field"}})));
        let status = server.post_review("/validate", &build_review(Some(&old), &new))["status"].take();
        assert_eq!(
            (&status["code"], &status["reason"]),
            (&json!(403), &json!("Forbidden")),
            "{}",
            new["kind"]
        );
        let message = status["message"].as_str().unwrap();
        assert!(message.contains("is-immutable-field"), "{message}");
        assert_eq!(message.matches("immutable").count(), 1, "{message}");
    }
}
