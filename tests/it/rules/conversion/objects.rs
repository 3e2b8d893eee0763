//! The converted objects.

use clustergate::internals::rules::{Gvk, find_conversion};
use serde_json::{Value, json};

use super::support::{build_manifest, convert_manifest, with_conversion};

#[track_caller]
fn assert_upgrade(kind: &str, older_spec: Value, newer_spec: Value) {
    let actual = convert_manifest(&build_manifest(kind, "v1beta1", older_spec), "v1beta2");
    assert_eq!(actual, build_manifest(kind, "v1beta2", newer_spec));
}

#[track_caller]
fn assert_round_trip(kind: &str, older_spec: Value, newer_spec: Value) {
    assert_upgrade(kind, older_spec.clone(), newer_spec.clone());
    let actual = convert_manifest(&build_manifest(kind, "v1beta2", newer_spec), "v1beta1");
    assert_eq!(actual, build_manifest(kind, "v1beta1", older_spec));
}

#[test]
fn converts_cluster_in_both_directions() {
    assert_round_trip(
        "Cluster",
        json!({
            "controlPlaneRef": {"apiVersion": "example.com/v1beta1", "kind": "Plane", "name": "edge"},
            "topology": {"class": "small", "classNamespace": "classes", "workers": {"machineDeployments": [{
                "name": "gpu", "nodeDrainTimeout": "90s",
                "machineHealthCheck": {"enable": false, "maxUnhealthy": "40%"},
                "strategy": {"rollingUpdate": {"maxSurge": 0, "deletePolicy": "Oldest"}, "remediation": {"maxInFlight": 2}},
            }]}},
        }),
        json!({
            "controlPlaneRef": {"apiGroup": "example.com", "kind": "Plane", "name": "edge"},
            "topology": {"classRef": {"name": "small", "namespace": "classes"}, "workers": {"machineDeployments": [{
                "name": "gpu", "deletion": {"nodeDrainTimeoutSeconds": 90, "order": "Oldest"},
                "healthCheck": {"enabled": false, "remediation": {"maxInFlight": 2, "triggerIf": {"unhealthyLessThanOrEqualTo": "40%"}}},
                "rollout": {"strategy": {"rollingUpdate": {"maxSurge": 0}}},
            }]}},
        }),
    );
}

#[test]
fn converts_class_but_keeps_patch_paths_and_template_versions() {
    let reference = json!({"apiVersion": "example.com/v1beta1", "kind": "NodeTemplate", "name": "node"});
    let definitions =
        json!([{"jsonPatches": [{"op": "add", "path": "/spec/template/spec/rolloutAfter", "value": {}}]}]);
    assert_round_trip(
        "ClusterClass",
        json!({
            "infrastructure": {"ref": reference}, "infrastructureNamingStrategy": {"template": "infra"},
            "workers": {"machinePools": [{"template": {"bootstrap": {"ref": reference}, "metadata": {"labels": {"a": ""}}}}]},
            "patches": [{"definitions": definitions}, {"external": {"generateExtension": "generate"}}],
        }),
        json!({
            "infrastructure": {"templateRef": reference, "naming": {"template": "infra"}},
            "workers": {"machinePools": [{"bootstrap": {"templateRef": reference}, "metadata": {"labels": {"a": ""}}}]},
            "patches": [{"definitions": definitions}, {"external": {"generatePatchesExtension": "generate"}}],
        }),
    );
}

#[test]
fn converts_kubeadm_arguments_and_timeouts_in_both_directions() {
    let health_timeout = json!({"controlPlaneComponentHealthCheckSeconds": 600});
    assert_round_trip(
        "KubeadmConfigTemplate",
        json!({"clusterConfiguration": {"apiServer": {"timeoutForControlPlane": "600s", "extraArgs": {"v": "2", "profiling": ""}}}}),
        json!({
            "clusterConfiguration": {"apiServer": {"extraArgs": [{"name": "profiling", "value": ""}, {"name": "v", "value": "2"}]}},
            "initConfiguration": {"timeouts": health_timeout}, "joinConfiguration": {"timeouts": health_timeout},
        }),
    );
}

#[test]
fn converts_durations_to_truncated_seconds() {
    for (duration, seconds) in [("1h30m", 5400), ("1.9s", 1), ("0", 0), ("-90s", -90), ("2000000h", i32::MAX)]
    {
        let expected = json!({"checks": {"nodeStartupTimeoutSeconds": seconds}});
        assert_upgrade("MachineHealthCheck", json!({"nodeStartupTimeout": duration}), expected);
    }
    for (duration, expected) in
        [("0s", json!({})), ("500ms", json!({"remediation": {"retryPeriodSeconds": 0}}))]
    {
        assert_upgrade(
            "KubeadmControlPlane",
            json!({"remediationStrategy": {"retryPeriod": duration}}),
            expected,
        );
    }
}

#[test]
fn converts_timestamps_to_utc() {
    let expected = json!({"rollout": {"after": "2029-12-31T23:30:00Z"}});
    assert_upgrade("MachineDeployment", json!({"rolloutAfter": "2030-01-01T01:30:00.75+02:00"}), expected);
    assert_upgrade("MachineDeployment", json!({"rolloutAfter": "0001-01-01T00:00:00Z"}), json!({}));
}

#[test]
fn defaults_strategy_type_only_in_control_plane_template() {
    let older_spec = json!({"rolloutStrategy": {}});
    assert_upgrade("KubeadmControlPlane", older_spec.clone(), json!({}));
    let expected = json!({"rollout": {"strategy": {"type": "RollingUpdate"}}});
    assert_upgrade("KubeadmControlPlaneTemplate", older_spec, expected);
}

#[test]
fn omits_zero_values_of_non_pointer_fields() {
    assert_upgrade(
        "KubeadmConfigTemplate",
        json!({
            "clusterConfiguration": {"etcd": {"local": {}}, "featureGates": {"Gate": false}},
            "joinConfiguration": {"controlPlane": {"localAPIEndpoint": {"bindPort": 0}}, "nodeRegistration": {"taints": []}},
            "files": [{"path": "/a", "append": false, "owner": ""}], "users": [{"inactive": false}], "mounts": [], "verbosity": 0,
        }),
        json!({
            "clusterConfiguration": {"featureGates": {"Gate": false}},
            "joinConfiguration": {"controlPlane": {}, "nodeRegistration": {"taints": []}},
            "files": [{"path": "/a"}], "users": [{"inactive": false}], "verbosity": 0,
        }),
    );
    assert_upgrade("ClusterResourceSet", json!({"clusterSelector": {"matchLabels": {}}}), json!({}));
}

#[test]
fn keeps_user_data_whose_keys_match_field_names() {
    let data = json!({"paused": false, "extraArgs": {"v": ""}, "nodeDrainTimeout": "1d", "files": []});
    let spec =
        json!({"topology": {"variables": [{"name": "data", "value": data}, {"name": "empty", "value": ""}]}});
    assert_round_trip("Cluster", spec.clone(), spec);

    let build_spec = |property: Value| {
        let schema = json!({"default": data, "properties": {"paused": {}, "default": property, "properties": property}});
        json!({"variables": [{"required": false, "schema": {"openAPIV3Schema": schema}}]})
    };
    let older_spec = build_spec(json!({"uniqueItems": false, "default": "", "items": {}}));
    assert_upgrade("ClusterClass", older_spec, build_spec(json!({"default": "", "items": {}})));
}

#[test]
fn moves_placeholders_and_wrong_types_unchanged() {
    assert_upgrade(
        "KubeadmControlPlane",
        json!({
            "rolloutStrategy": "${STRATEGY}", "rolloutAfter": "${AFTER}", "remediationStrategy": {"retryPeriod": true},
            "machineTemplate": {"nodeDrainTimeout": "${MINUTES}m"},
            "kubeadmConfigSpec": {"clusterConfiguration": {"scheduler": {"extraArgs": {"v": 2}}, "apiServer": {"extraArgs": "${ARGS}"}}},
        }),
        json!({
            "rollout": {"strategy": "${STRATEGY}", "after": "${AFTER}"}, "remediation": {"retryPeriodSeconds": true},
            "machineTemplate": {"spec": {"deletion": {"nodeDrainTimeoutSeconds": "${MINUTES}m"}}},
            "kubeadmConfigSpec": {"clusterConfiguration": {"scheduler": {"extraArgs": [{"name": "v", "value": 2}]}, "apiServer": {"extraArgs": "${ARGS}"}}},
        }),
    );
    for (api_version, expected) in [
        ("example.com/${VERSION}", json!({"name": "a", "apiGroup": "example.com"})),
        ("${API:=example.com/v1}", json!({"name": "a", "apiGroup": "${API:=example.com/v1}"})),
        ("${API}", json!({"name": "a", "apiGroup": "${API}"})),
        ("v1", json!({"name": "a"})),
    ] {
        let older_spec = json!({"infrastructureRef": {"name": "a", "apiVersion": api_version}});
        assert_upgrade("Cluster", older_spec, json!({"infrastructureRef": expected}));
    }
}

#[test]
fn shares_unchanged_subtrees_with_source() {
    let manifest = build_manifest(
        "KubeadmControlPlane",
        "v1beta1",
        json!({"kubeadmConfigSpec": {"files": [{"path": "/a"}]}}),
    );
    with_conversion(&manifest, |conversion, source, arena| {
        let converted = conversion.convert_object(source, "v1beta2", arena).unwrap();
        assert!(std::ptr::eq(
            converted.get("spec").as_members_with_nulls(),
            source.get("spec").as_members_with_nulls()
        ));
    });
}

#[test]
fn converts_no_other_version_or_group() {
    with_conversion(&build_manifest("Cluster", "v1alpha4", json!({})), |conversion, object, arena| {
        assert_eq!(conversion.convert_object(object, "v1beta2", arena), None);
    });
    assert!(
        find_conversion(Gvk { group: "postgresql.example.com", version: "v1beta2", kind: "Cluster" })
            .is_none()
    );
}
