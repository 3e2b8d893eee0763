//! Tests the admission of Clusters and ClusterClasses against a fake reader of stored objects.

use clustergate::internals::engine::{Finding, ValidationResult};
use clustergate::internals::pipeline::Request;
use clustergate::internals::rules::{
    ValidationRequest, iter_dependencies, iter_kind_validators, iter_rule_set_dependencies, topology,
};
use serde_json::{Value, json};

use super::{CLASS_YAML, CLUSTER_YAML, apply_edits, build_class_with_operations, parse_objects};
use crate::pipeline::exceptions::add_exception;
use crate::support::cases::{
    FakeReader, apply_merge_patch, build_review, build_validator, format_finding_labels, with_request,
};

/// Returns the example Cluster with `edits` and with an `infrastructureRef`.
pub fn build_provisioned_cluster(edits: &[(&str, &str)]) -> Value {
    let reference =
        json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "OpenStackCluster", "name": "edge-x1"});
    apply_merge_patch(
        parse_objects(&apply_edits(CLUSTER_YAML, edits)).remove(0),
        &json!({"spec": {"infrastructureRef": reference}}),
    )
}

/// Returns the OpenStackCluster that the example Cluster renders.
pub fn build_infrastructure_cluster() -> Value {
    json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "OpenStackCluster",
        "metadata": {"name": "edge-x1", "namespace": "default"},
        "spec": {"identityRef": {"name": "credentials", "cloudName": "production"}, "apiServerLoadBalancer": {"enabled": true},
            "managedSubnets": [{"cidr": "10.6.0.0/24", "dnsNameservers": ["192.0.2.53"]}]}})
}

pub const SUBNET_CHANGE_EDIT: (&str, &str) = ("10.6.0.0/24", "10.7.0.0/24");
const SCALE_EDIT: (&str, &str) = ("replicas: 40", "replicas: 50");
const IMMUTABLE_LABEL: &str = "openstack/immutable spec.topology.variables[0].value.cidr";
const NO_FINDINGS: [&str; 0] = [];

fn collect_findings(class: &str, stored: &[Value], old: Option<&Value>, new: &Value) -> Vec<Finding> {
    validate_write(class, stored, old, new).findings
}

fn validate_write(class: &str, stored: &[Value], old: Option<&Value>, new: &Value) -> ValidationResult {
    let reader = FakeReader([&parse_objects(class), stored].concat());
    with_request(&build_review(old, new).to_string(), |request, arena| {
        build_validator("").validate(
            Request::Write(&ValidationRequest { reader: &reader, ..*request }),
            arena,
            100,
        )
    })
}

fn validate_update(live: Value, old: &Value, new: &Value) -> Vec<String> {
    format_finding_labels(&collect_findings(CLASS_YAML, &[live], Some(old), new))
}

#[test]
fn denies_only_new_findings_against_live_object() {
    let (valid, blocked) = (build_provisioned_cluster(&[]), build_provisioned_cluster(&[SUBNET_CHANGE_EDIT]));
    assert_eq!(validate_update(build_infrastructure_cluster(), &valid, &blocked), [IMMUTABLE_LABEL]);
    assert_eq!(
        validate_update(
            build_infrastructure_cluster(),
            &valid,
            &build_provisioned_cluster(&[SCALE_EDIT, ("v1.34.1", "v1.35.0")])
        ),
        NO_FINDINGS
    );
    assert_eq!(
        validate_update(
            build_infrastructure_cluster(),
            &blocked,
            &build_provisioned_cluster(&[SUBNET_CHANGE_EDIT, SCALE_EDIT])
        ),
        NO_FINDINGS
    );
    assert_eq!(validate_update(build_infrastructure_cluster(), &blocked, &valid), NO_FINDINGS);
    assert_eq!(
        validate_update(
            build_infrastructure_cluster(),
            &blocked,
            &build_provisioned_cluster(&[("10.6.0.0/24", "10.8.0.0/24")])
        ),
        [IMMUTABLE_LABEL]
    );
    // Without an infrastructure cluster, any valid change is allowed.
    let [unprovisioned, changed, invalid] = ["10.6.0.0/24", "10.7.0.0/24", "lan"]
        .map(|cidr| parse_objects(&CLUSTER_YAML.replace("10.6.0.0/24", cidr)).remove(0));
    assert_eq!(validate_update(build_infrastructure_cluster(), &unprovisioned, &changed), NO_FINDINGS);
    assert_eq!(
        validate_update(build_infrastructure_cluster(), &unprovisioned, &invalid),
        ["openstack/subnet-cidr spec.topology.variables[0].value.cidr"]
    );
}

#[test]
fn removes_only_fields_owned_solely_by_cluster_api() {
    let endpoint = json!({"spec": {"controlPlaneEndpoint": {"host": "192.0.2.1", "port": 6443}}});
    let other_resolver =
        build_provisioned_cluster(&[("cidr: 10.6.0.0/24", "{cidr: 10.6.0.0/24, resolver: 192.0.2.54}")]);
    assert_eq!(
        validate_update(
            apply_merge_patch(build_infrastructure_cluster(), &endpoint),
            &build_provisioned_cluster(&[]),
            &other_resolver
        ),
        NO_FINDINGS
    );

    let without_load_balancer = build_provisioned_cluster(&[("value: true", "value: false")]);
    let expected = ["openstack/immutable spec.topology.variables[1].value"];
    assert_eq!(
        validate_update(
            build_infrastructure_cluster(),
            &build_provisioned_cluster(&[]),
            &without_load_balancer
        ),
        expected
    );
    let build_owned_object = |managers: &[&str]| {
        let fields = json!({"f:spec": {"f:apiServerLoadBalancer": {"f:enabled": {}}}});
        let build_entry = |manager| json!({"manager": manager, "apiVersion": build_infrastructure_cluster()["apiVersion"], "fieldsV1": fields});
        apply_merge_patch(
            build_infrastructure_cluster(),
            &json!({"metadata": {"managedFields": managers.iter().map(build_entry).collect::<Value>()}}),
        )
    };
    assert_eq!(
        validate_update(
            build_owned_object(&["capi-topology"]),
            &build_provisioned_cluster(&[]),
            &without_load_balancer
        ),
        expected
    );
    assert_eq!(
        validate_update(
            build_owned_object(&["capi-topology", "kubectl"]),
            &build_provisioned_cluster(&[]),
            &without_load_balancer
        ),
        NO_FINDINGS
    );
}

#[test]
fn allows_cluster_with_unknown_dependencies() {
    let (old, new) = (build_provisioned_cluster(&[]), build_provisioned_cluster(&[SUBNET_CHANGE_EDIT]));
    let has_only_warnings = |findings: Vec<Finding>| {
        format_finding_labels(&findings).iter().all(|label| label.starts_with("warn "))
            && !findings.is_empty()
    };
    assert!(
        has_only_warnings(collect_findings(CLASS_YAML, &[], Some(&old), &new)),
        "the infrastructure is unknown"
    );
    assert!(has_only_warnings(collect_findings(
        CLASS_YAML,
        &[apply_merge_patch(build_infrastructure_cluster(), &json!({"metadata": {"name": "other"}}))],
        Some(&old),
        &new
    )));
    assert_eq!(
        format_finding_labels(&collect_findings("", &[], None, &new)),
        ["warn topology/not-rendered spec.topology.classRef.name"]
    );
    assert_eq!(
        format_finding_labels(&collect_findings(
            CLASS_YAML,
            &[],
            None,
            &build_provisioned_cluster(&[("name: basic", "name: absent")])
        )),
        NO_FINDINGS
    );
    // Cluster API's own webhook denies the undeclared variable.
    assert_eq!(
        format_finding_labels(&collect_findings(
            CLASS_YAML,
            &[],
            None,
            &parse_objects(&CLUSTER_YAML.replace("loadBalancer", "other"))[0]
        )),
        NO_FINDINGS
    );
}

#[test]
fn applies_only_exception_of_live_object() {
    let (old, new) = (build_provisioned_cluster(&[]), build_provisioned_cluster(&[SUBNET_CHANGE_EDIT]));
    let get_first_finding =
        |live, new: &Value| collect_findings(CLASS_YAML, &[live], Some(&old), new).remove(0);
    let cluster_finding = get_first_finding(
        build_infrastructure_cluster(),
        &add_exception(new.clone(), "openstack/immutable", 1),
    );
    assert!(
        format_finding_labels(std::slice::from_ref(&cluster_finding)) == [IMMUTABLE_LABEL]
            && cluster_finding.message.contains("does not apply")
    );
    let live_finding =
        get_first_finding(add_exception(build_infrastructure_cluster(), "openstack/immutable", 1), &new);
    assert_eq!(
        format_finding_labels(std::slice::from_ref(&live_finding)),
        [format!("warn {IMMUTABLE_LABEL}")]
    );
    assert!(live_finding.message.contains("manager has the RBAC verb \"exempt\""), "{live_finding:?}");
}

#[test]
fn allows_cluster_update_after_class_update() {
    // The new class appends the prefix length, and the new Cluster omits it.
    let new_class = apply_edits(CLASS_YAML, &[("{{ .subnet.cidr }}", "{{ .subnet.cidr }}/24")]);
    let (old, new) =
        (build_provisioned_cluster(&[]), build_provisioned_cluster(&[("10.6.0.0/24", "10.6.0.0")]));
    assert!(!collect_findings(CLASS_YAML, &[build_infrastructure_cluster()], Some(&old), &new).is_empty());
    let warnings = collect_findings(
        CLASS_YAML,
        &[build_infrastructure_cluster(), old.clone()],
        Some(&parse_objects(CLASS_YAML)[0]),
        &parse_objects(&new_class)[0],
    );
    assert!(
        !warnings.is_empty()
            && format_finding_labels(&warnings).iter().all(|label| label.starts_with("warn "))
    );
    assert_eq!(
        format_finding_labels(&collect_findings(
            &new_class,
            &[build_infrastructure_cluster()],
            Some(&old),
            &new
        )),
        NO_FINDINGS
    );
}

#[test]
fn warns_about_clusters_blocked_by_class() {
    let build_named_cluster = |name: &str, edits| {
        apply_merge_patch(build_provisioned_cluster(edits), &json!({"metadata": {"name": name}}))
    };
    let stored = [
        build_infrastructure_cluster(),
        build_named_cluster("a", &[]),
        build_named_cluster("b", &[]),
        build_named_cluster("of-another-class", &[("name: basic", "name: other")]),
        apply_merge_patch(
            build_named_cluster("terminating", &[]),
            &json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}),
        ),
    ];
    let collect_warnings = |class: &str| {
        let findings = collect_findings(
            CLASS_YAML,
            &stored,
            Some(&parse_objects(CLASS_YAML)[0]),
            &parse_objects(class)[0],
        );
        format_finding_labels(&findings)
            .into_iter()
            .zip(findings)
            .map(|(label, finding)| format!("{label}: {}", finding.message))
            .collect::<Vec<_>>()
    };
    assert_eq!(collect_warnings(&CLASS_YAML.replace("m1.medium", "m1.large")), NO_FINDINGS);
    let failing_class =
        CLASS_YAML.replace("ubuntu-{{ .builtin.cluster.topology.version }}", "{{ upper .subnet }}");
    assert!(
        collect_warnings(&failing_class)[0]
            .starts_with("warn topology/patch spec: this would block 2 Clusters")
    );
    let tagging_class = build_class_with_operations(
        json!([{"op": "add", "path": "/spec/template/spec/tags", "value": ["a"]}]),
    );
    let requiring_class = CLASS_YAML.replace(
        "  variables:\n",
        "  variables:\n    - {name: zone, required: true, schema: {openAPIV3Schema: {type: string}}}\n",
    );
    insta::assert_snapshot!(
        [collect_warnings(&tagging_class), collect_warnings(&requiring_class)].concat().join("\n")
    );
}

#[test]
fn derives_provider_dependencies_from_registry() {
    assert!(iter_dependencies().all(|kind| kind.name != "Secret"));
    for (_, kind) in iter_kind_validators().filter(|(_, kind)| kind.is_infrastructure_cluster()) {
        let provider_prefix = kind.name.trim_end_matches("Cluster");
        for name in ["Cluster", "ClusterTemplate", "MachineTemplate"] {
            let dependency = iter_rule_set_dependencies(&topology::RULE_SET)
                .find(|dependency| dependency.name == format!("{provider_prefix}{name}"));
            assert_eq!(
                dependency.map(|dependency| (dependency.group, dependency.versions)),
                Some((kind.group, kind.versions)),
                "{provider_prefix}{name}"
            );
        }
    }
    assert!(
        iter_rule_set_dependencies(&topology::RULE_SET)
            .all(|kind| !kind.group.starts_with("bootstrap") && !kind.group.starts_with("controlplane"))
    );
}

#[test]
fn lists_rules_waived_by_live_exception() {
    let (old, new) = (
        build_provisioned_cluster(&[]),
        build_provisioned_cluster(&[SUBNET_CHANGE_EDIT, ("value: true", "value: false")]),
    );
    let get_excepted_ids = |live: Value, new: &Value| {
        validate_write(CLASS_YAML, &[live], Some(&old), new)
            .excepted_rules
            .iter()
            .map(|rule| rule.id)
            .collect::<Vec<_>>()
    };
    let live = add_exception(build_infrastructure_cluster(), "openstack/immutable", 1);
    assert_eq!(get_excepted_ids(live.clone(), &new), ["openstack/immutable"]);
    assert_eq!(get_excepted_ids(live, &build_provisioned_cluster(&[SCALE_EDIT])), NO_FINDINGS);
    assert_eq!(
        get_excepted_ids(add_exception(build_infrastructure_cluster(), "openstack/immutable", -1), &new),
        NO_FINDINGS
    );
}

/// Returns the example class with a patch that copies the Cluster's label and annotation `team` into the immutable tags.
pub fn build_metadata_reading_class() -> String {
    let template = "[{{ with .builtin.cluster.metadata.labels.team }}{{ quote . }},{{ end }}\
                    {{ with .builtin.cluster.metadata.annotations.team }}{{ quote . }}{{ end }}]";
    build_class_with_operations(
        json!([{"op": "add", "path": "/spec/template/spec/tags", "valueFrom": {"template": template}}]),
    )
}

#[test]
fn denies_metadata_update_only_if_patch_reads_it() {
    let (class, old) = (build_metadata_reading_class(), build_provisioned_cluster(&[]));
    let external_class = apply_edits(
        CLASS_YAML,
        &[("  patches:\n", "  patches:\n    - {name: hook, external: {generatePatchesExtension: hook}}\n")],
    );
    for map in ["labels", "annotations"] {
        let validate_metadata_update = |class: &str, old: &Value, key: &str| {
            let new = apply_merge_patch(old.clone(), &json!({"metadata": {map: {key: "shop"}}}));
            format_finding_labels(&collect_findings(
                class,
                &[build_infrastructure_cluster()],
                Some(old),
                &new,
            ))
        };
        assert_eq!(
            validate_metadata_update(&class, &old, "team"),
            [format!("openstack/immutable metadata.{map}[team]")]
        );
        assert_eq!(validate_metadata_update(&class, &old, "owner"), NO_FINDINGS);
        assert_eq!(validate_metadata_update(CLASS_YAML, &old, "team"), NO_FINDINGS);
        assert_eq!(validate_metadata_update(&external_class, &old, "team"), NO_FINDINGS);
        let terminating = apply_merge_patch(
            old.clone(),
            &json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}),
        );
        assert_eq!(validate_metadata_update(&class, &terminating, "team"), NO_FINDINGS);
    }
}

#[test]
fn allows_annotation_with_unknown_value() {
    let class = build_class_with_operations(
        json!([{"op": "add", "path": "/spec/template/metadata/annotations/powervs.cluster.x-k8s.io~1create-infra",
        "valueFrom": {"variable": "builtin.cluster.uid"}}]),
    );
    let class = apply_edits(
        &class,
        &[("v1beta1", "v1beta2"), ("OpenStackClusterTemplate", "IBMPowerVSClusterTemplate")],
    );
    let actual = format_finding_labels(&collect_findings(&class, &[], None, &parse_objects(CLUSTER_YAML)[0]));
    assert!(actual.iter().all(|label| label.starts_with("warn ")), "{actual:?}");
}
