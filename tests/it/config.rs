//! Tests the configuration file.

use serde_json::json;

use crate::support::cases::{build_object, build_validator, collect_findings, format_finding_labels};
use crate::support::{create_clustergate_command, create_temp_dir, run_command};

#[test]
fn applies_mode_and_severity_overrides() {
    let cluster = build_object(
        "v1beta1",
        json!({"spec": {"apiServerLoadBalancer": {"allowedCIDRs": ["office", "::1"]}}}),
    );
    let collect_labels = |config| {
        format_finding_labels(&collect_findings(&build_validator(config), None, &cluster))
            .iter()
            .map(|label| label.split(" spec").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        collect_labels("mode: warn"),
        ["warn openstack/allowed-cidr", "warn openstack/allowed-cidr-ipv6"]
    );
    assert_eq!(
        collect_labels("rules: {openstack/allowed-cidr: off, openstack/allowed-cidr-ipv6: deny}"),
        ["openstack/allowed-cidr-ipv6"]
    );
    assert_eq!(
        collect_labels(
            "mode: warn\nrules: {openstack/allowed-cidr: 'off', openstack/allowed-cidr-ipv6: deny}"
        ),
        ["warn openstack/allowed-cidr-ipv6"]
    );
    assert_eq!(collect_labels("openstack: {enabled: false}"), [""; 0]);
}

#[test]
fn allows_move_despite_raised_severity() {
    let finalizers = ["openstackcluster.infrastructure.cluster.x-k8s.io"];
    let moved = build_object(
        "v1beta1",
        json!({"metadata": {"finalizers": finalizers}, "spec": {"apiServerLoadBalancer": {"allowedCIDRs": ["::1"]}}}),
    );
    let findings =
        collect_findings(&build_validator("rules: {openstack/allowed-cidr-ipv6: deny}"), None, &moved);
    assert_eq!(
        format_finding_labels(&findings),
        ["warn openstack/allowed-cidr-ipv6 spec.apiServerLoadBalancer.allowedCIDRs[0]"]
    );
}

#[test]
fn allows_configured_mutable_fields() {
    let new = build_object(
        "v1beta1",
        json!({"spec": {"tags": ["blue"], "managedSubnets": [{"cidr": "10.7.0.0/24"}], "networkMTU": 1400}}),
    );
    let validator = build_validator("openstack: {mutableFields: [spec.tags, 'spec.managedSubnets[].cidr']}");
    assert_eq!(
        format_finding_labels(&collect_findings(&validator, Some(&build_object("v1beta1", json!({}))), &new)),
        ["openstack/immutable spec.networkMTU"]
    );
}

#[test]
fn scopes_mutable_fields_by_kind() {
    let config = "\
        openstack: {mutableFields: [spec.flavor], mutableFieldsByKind: {OpenStackServer: ['spec.tags[]']}}\n\
        powervs: {mutableFieldsByKind: {IBMPowerVSClusterTemplate: [spec.template.metadata]}}";
    let collect_labels = |base, spec| {
        format_finding_labels(&collect_findings(
            &build_validator(config),
            Some(&build_object(base, json!({}))),
            &build_object(base, json!({"spec": spec})),
        ))
    };
    assert_eq!(
        collect_labels("server", json!({"tags": ["a"], "flavor": "b"})),
        ["openstack/immutable spec.flavor"]
    );
    assert_eq!(collect_labels("machine", json!({"tags": ["a"]})), ["openstack/immutable spec.tags"]);
    assert_eq!(
        collect_labels("flat-cluster-template", json!({"template": {"metadata": {"labels": {"a": "b"}}}})),
        [""; 0]
    );
}

#[test]
fn maps_configured_zones_to_regions() {
    let cluster = build_object(
        "flat",
        json!({"spec": {"zone": "mum01", "vpc": {"region": "in-mum"}, "transitGateway": {"globalRouting": false}}}),
    );
    assert_eq!(collect_findings(&build_validator("powervs: {zones: {mum01: in-mum}}"), None, &cluster), []);
    let findings =
        collect_findings(&build_validator("powervs: {zones: {mum01: none, mum02: in-mum}}"), None, &cluster);
    assert_eq!(
        format_finding_labels(&findings),
        ["powervs/gateway-routing spec.transitGateway.globalRouting"]
    );
}

#[test]
fn reports_error_position_and_suggestion() {
    let get_stderr = |config| {
        let directory = create_temp_dir(&[("config.yaml", config)]);
        let output = run_command(
            create_clustergate_command().current_dir(&directory).args(["check", "--config=config.yaml", "-"]),
            "",
        );
        assert_eq!(output.status, 2);
        output.stderr
    };
    let invalid_configs = [
        "mdoe: warn",
        "mode: audit",
        "rules:\n  powervs/zones: warn",
        "rules:\n  powervs/zone: on",
        "openstack:\n  mutablefields: []",
        "openstack:\n  mutableFields: [tags]",
        "mode: warn\nmode: enforce",
        "mode: warn\n---\nrules: {}",
        "- mode",
    ];
    insta::assert_snapshot!(invalid_configs.map(get_stderr).concat());
}
