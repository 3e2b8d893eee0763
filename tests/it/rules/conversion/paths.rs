//! The paths of fields in the other version, and the lists of fields that do not convert.

use clustergate::internals::engine::{FieldPath, Json};
use itertools::Itertools;
use serde_json::json;

use super::support::{build_manifest, parse_path, with_conversion};

fn format_fields(fields: Vec<(FieldPath, Json)>) -> Vec<String> {
    fields.iter().map(|(path, value)| format!("{path} {}", json!(value))).collect()
}

#[test]
fn maps_converted_path_to_source_path() {
    let control_plane = json!({
        "rolloutBefore": {"certificatesExpiryDays": 7},
        "kubeadmConfigSpec": {"clusterConfiguration": {"apiServer": {"extraArgs": {"v": "2", "cloud-provider": "external"}}}},
    });
    let cluster = json!({"topology": {"workers": {"machineDeployments": [{}, {"machineHealthCheck": {"unhealthyRange": "[1-2]"}}]}}});
    let (config, worker) = ("spec.kubeadmConfigSpec", "spec.topology.workers.machineDeployments[1]");
    let api_server = format!("{config}.clusterConfiguration.apiServer");
    let assert_paths = |kind, spec, cases: &[(&str, &str, &str)]| {
        with_conversion(&build_manifest(kind, "v1beta1", spec), |conversion, source, _| {
            for (parent, converted, expected) in cases {
                let actual =
                    conversion.find_source_path(&parse_path(&format!("{parent}.{converted}")), source);
                assert_eq!(actual.to_string(), format!("{parent}.{expected}"));
            }
        });
    };
    assert_paths(
        "KubeadmControlPlane",
        control_plane,
        &[
            (&api_server, "extraArgs[0].name", "extraArgs.cloud-provider"),
            (&api_server, "extraArgs[1]", "extraArgs.v"),
            (&api_server, "extraArgs", "extraArgs"),
            (config, "initConfiguration", "initConfiguration"),
            (config, "files[3].path", "files[3].path"),
            (
                config,
                "initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds",
                "clusterConfiguration.apiServer.timeoutForControlPlane",
            ),
            ("spec", "rollout", "rolloutBefore"),
            ("spec", "rollout.strategy.rollingUpdate.maxSurge", "rolloutStrategy.rollingUpdate.maxSurge"),
            ("spec.machineTemplate", "spec.infrastructureRef.apiGroup", "infrastructureRef.apiVersion"),
        ],
    );
    assert_paths(
        "Cluster",
        cluster,
        &[
            ("spec.topology", "classRef", "class"),
            (worker, "healthCheck.enabled", "machineHealthCheck.enable"),
            (worker, "healthCheck.remediation", "machineHealthCheck.unhealthyRange"),
            (worker, "healthCheck.remediation.maxInFlight", "strategy.remediation.maxInFlight"),
            (
                worker,
                "healthCheck.checks.unhealthyNodeConditions[2].timeoutSeconds",
                "machineHealthCheck.unhealthyConditions[2].timeout",
            ),
        ],
    );
}

#[test]
fn keeps_path_of_v1beta2_source() {
    with_conversion(&build_manifest("Cluster", "v1beta2", json!({})), |conversion, source, _| {
        let field = parse_path("spec.topology.classRef.name");
        assert_eq!(conversion.find_source_path(&field, source), field);
    });
}

#[test]
fn maps_field_to_other_version() {
    for (kind, field, version, expected) in [
        ("Cluster", "spec.topology.class", "v1beta2", "spec.topology.classRef.name"),
        ("Cluster", "spec.topology.classRef", "v1beta1", "spec.topology.class, spec.topology.classNamespace"),
        ("Cluster", "spec.topology.rolloutAfter", "v1beta2", ""),
        ("MachineDeployment", "spec.strategy", "v1beta2", "spec.rollout.strategy"),
        ("MachineDeployment", "spec.rollout.strategy.typo", "v1beta2", ""),
        (
            "MachineDeployment",
            "spec.rollout.strategy.rollingUpdate.deletePolicy",
            "v1beta2",
            "spec.deletion.order",
        ),
        (
            "MachineHealthCheck",
            "spec.checks.unhealthyNodeConditions[1].timeout",
            "v1beta2",
            "spec.checks.unhealthyNodeConditions[1].timeoutSeconds (as a number of seconds)",
        ),
        (
            "KubeadmConfigTemplate",
            "spec.template.spec.clusterConfiguration.apiServer.timeoutForControlPlane",
            "v1beta2",
            "spec.template.spec.joinConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds (as a number of seconds), \
             spec.template.spec.initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds (as a number of seconds)",
        ),
    ] {
        with_conversion(&build_manifest(kind, version, json!({})), |conversion, _, _| {
            assert_eq!(
                conversion.find_mapped_fields(&parse_path(field), version).iter().join(", "),
                expected
            );
        });
    }
}

#[test]
fn lists_invalid_durations_at_source_paths() {
    let conditions = ["5m", "1d", "", "${TIMEOUT}", "300"].map(|timeout| json!({"timeout": timeout}));
    let spec = json!({"controlPlane": {"nodeDrainTimeout": 300, "machineHealthCheck": {"unhealthyConditions": conditions}}});
    let actual =
        with_conversion(&build_manifest("ClusterClass", "v1beta1", spec), |conversion, source, _| {
            format_fields(conversion.find_invalid_durations(source))
        });
    let expected = [
        r#"spec.controlPlane.machineHealthCheck.unhealthyConditions[1].timeout "1d""#,
        r#"spec.controlPlane.machineHealthCheck.unhealthyConditions[2].timeout """#,
        r#"spec.controlPlane.machineHealthCheck.unhealthyConditions[4].timeout "300""#,
        "spec.controlPlane.nodeDrainTimeout 300",
    ];
    assert_eq!(actual, expected);
}

#[test]
fn lists_dropped_fields_at_source_paths() {
    let spec = json!({
        "machineTemplate": {"infrastructureRef": {"apiVersion": "example.com/v1", "namespace": "edge"}},
        "kubeadmConfigSpec": {"clusterConfiguration": {"networking": {"dnsDomain": "edge.local"}}},
    });
    let actual =
        with_conversion(&build_manifest("KubeadmControlPlane", "v1beta1", spec), |conversion, source, _| {
            format_fields(conversion.find_dropped_fields(source))
        });
    let expected = [
        r#"spec.machineTemplate.infrastructureRef.namespace "edge""#,
        r#"spec.kubeadmConfigSpec.clusterConfiguration.networking {"dnsDomain":"edge.local"}"#,
    ];
    assert_eq!(actual, expected);
}
