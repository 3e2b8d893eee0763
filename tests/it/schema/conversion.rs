//! Tests of the conversion of OpenStack kinds between API versions.

use bumpalo::Bump;
use clustergate::internals::engine::Decoder;
use clustergate::internals::rules::{Gvk, find_kind_validator};
use serde_json::{Value, json};

use crate::check::check_case;
use crate::support::cases::apply_merge_patch;

pub fn convert_object(object: &Value, version: &str) -> Option<Value> {
    let (text, arena) = (object.to_string(), Bump::new());
    let object = Decoder::new(&text, &arena).decode_value().unwrap();
    let conversion = find_kind_validator(Gvk::from_object(object))?.conversion?;
    Some(serde_json::to_value(conversion.convert_object(object, version, &arena)?).unwrap())
}

fn build_object(kind: &str, version: &str, spec: &Value) -> Value {
    let spec = if kind.ends_with("Template") { json!({"template": {"spec": spec}}) } else { spec.clone() };
    json!({"apiVersion": format!("infrastructure.cluster.x-k8s.io/{version}"), "kind": kind, "spec": spec})
}

#[test]
fn round_trips_moved_fields() {
    let build_ports = |key: &str, value| json!([{key: value, "trunk": true}, {key: "${SECURE}"}, {}]);
    let machine = [
        json!({"flavor": "large", "ports": build_ports("disablePortSecurity", true), "tags": ["a"]}),
        json!({"flavor": {"filter": {"name": "large"}}, "ports": build_ports("enablePortSecurity", false), "tags": ["a"]}),
    ];
    let cluster = [
        json!({
            "apiServerFixedIP": "10.0.0.9", "apiServerFloatingIP": "192.0.2.9", "apiServerPort": 443,
            "apiServerLoadBalancer": {}, "disableAPIServerFloatingIP": false, "disableExternalNetwork": true,
            "disablePortSecurity": true, "networkMTU": 1400, "externalRouterIPs": [{"fixedIP": "192.0.2.1"}],
            "managedSecurityGroups": {"allNodesSecurityGroupRules": [{"name": "a"}]}, "bastion": {"spec": machine[0]},
        }),
        json!({
            "apiServer": {"fixedIP": "10.0.0.9", "floatingIP": "192.0.2.9", "port": 443, "managedLoadBalancer": {}, "enableFloatingIP": true},
            "enableExternalNetwork": false, "managedNetwork": {"enablePortSecurity": false, "mtu": 1400},
            "managedRouter": {"externalIPs": [{"fixedIP": "192.0.2.1"}]},
            "managedSecurityGroups": {"clusterNodesSecurityGroupRules": [{"name": "a"}]}, "bastion": {"spec": machine[1]},
        }),
    ];
    let flavor_id_specs = [json!({"flavorID": "7"}), json!({"flavor": {"id": "7"}})];
    let unchanged_specs = [json!({"managedSecurityGroups": {}}), json!({"managedSecurityGroups": {}})];
    for (kind, [v1beta1, v1beta2]) in [
        ("Cluster", cluster),
        ("Cluster", unchanged_specs),
        ("Machine", machine),
        ("Machine", flavor_id_specs),
    ] {
        for kind in [format!("OpenStack{kind}"), format!("OpenStack{kind}Template")] {
            let (v1beta1, v1beta2) =
                (build_object(&kind, "v1beta1", &v1beta1), build_object(&kind, "v1beta2", &v1beta2));
            assert_eq!(convert_object(&v1beta1, "v1beta2").as_ref(), Some(&v1beta2));
            assert_eq!(convert_object(&v1beta2, "v1beta1").as_ref(), Some(&v1beta1));
            assert_eq!(
                [convert_object(&v1beta1, "v1beta1"), convert_object(&v1beta1, "v1alpha7")],
                [Some(v1beta1), None]
            );
        }
    }
}

#[test]
fn drops_fields_that_upstream_conversion_drops() {
    for (kind, [from, to], input_spec, expected_spec) in [
        (
            "OpenStackMachine",
            ["v1beta1", "v1beta2"],
            json!({"flavor": "large", "flavorID": "7"}),
            json!({"flavor": {"id": "7"}}),
        ),
        ("OpenStackCluster", ["v1beta1", "v1beta2"], json!({"externalRouterIPs": []}), json!({})),
        (
            "OpenStackCluster",
            ["v1beta2", "v1beta1"],
            json!({"apiServer": {}, "managedNetwork": {}}),
            json!({}),
        ),
    ] {
        assert_eq!(
            convert_object(&build_object(kind, from, &input_spec), to),
            Some(build_object(kind, to, &expected_spec))
        );
    }
}

#[test]
fn compares_old_and_new_objects_across_versions() {
    let build_cluster = |version, spec| {
        apply_merge_patch(
            build_object("OpenStackCluster", version, &spec),
            &json!({"metadata": {"name": "edge"}}),
        )
    };
    let v1beta1 = build_cluster("v1beta1", json!({"networkMTU": 1400, "disablePortSecurity": true}));
    let build_v1beta2 = |mtu: u32| {
        build_cluster("v1beta2", json!({"managedNetwork": {"mtu": mtu, "enablePortSecurity": false}}))
    };
    assert_eq!(
        [check_case(Some(&v1beta1), &build_v1beta2(1400)), check_case(Some(&build_v1beta2(1400)), &v1beta1)],
        [[""; 0]; 2]
    );
    assert_eq!(
        check_case(Some(&v1beta1), &build_v1beta2(1500)),
        ["deny openstack/immutable spec.managedNetwork.mtu"]
    );
    assert_eq!(
        check_case(Some(&build_v1beta2(1500)), &v1beta1),
        ["deny openstack/immutable spec.networkMTU"]
    );
}
