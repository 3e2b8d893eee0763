//! Cluster API's own kinds in `check`: updates across versions, placeholders, and the classes of any provider.

use serde_json::{Value, json};

use crate::check::{format_findings, run_check};
use crate::support::cases::{self, build_object, collect_case_findings};
use crate::support::create_temp_dir;

/// Returns the severity, rule and field of each finding of a change from the `old` to the `new` objects.
fn check_change(old: &[Value], new: &[Value]) -> Vec<String> {
    let [old, new] = [old, new]
        .map(|objects| objects.iter().map(|object| format!("---\n{object:#}\n")).collect::<String>());
    let output =
        run_check(create_temp_dir(&[("old/a.yaml", &old), ("new/a.yaml", &new)]), &["--old=old", "new"]);
    assert!(output.status < 2, "{output:?}");
    format_findings(&output, &["severity", "rule", "field"])
}

fn build_class(spec: Value) -> Value {
    cases::apply_merge_patch(
        build_object("class", json!({"spec": {"workers": null}})),
        &json!({"spec": spec}),
    )
}

/// Returns the fields, relative to `openAPIV3Schema`, that are denied in a variable with this schema.
fn check_variable_schema(schema: &Value) -> Vec<String> {
    let class =
        build_class(json!({"variables": [{"name": "setting", "schema": {"openAPIV3Schema": schema}}]}));
    let findings = check_change(&[], &[class]).into_iter();
    findings
        .map(|finding| finding.replace("deny topology/class spec.variables[0].schema.openAPIV3Schema", ""))
        .collect()
}

#[test]
fn compares_an_update_across_versions() {
    let (v1beta1, v1beta2) = ("control-plane-v1beta1", "control-plane");
    for (old, new) in [(v1beta1, v1beta2), (v1beta2, v1beta1)] {
        let old = [build_object(old, json!({}))];
        assert_eq!(check_change(&old, &[build_object(new, json!({}))]), [""; 0]);
        let upgraded = build_object(new, json!({"spec": {"version": "v1.35.0"}}));
        assert_eq!(check_change(&old, &[upgraded]), ["deny capi/version-skip spec.version"]);
    }
}

#[test]
fn reports_only_placeholders_that_a_rule_reads() {
    let script =
        json!({"spec": {"kubeadmConfigSpec": {"files": [{"path": "/run.sh", "content": "echo ${HOME}"}]}}});
    assert_eq!(check_change(&[], &[build_object("control-plane", script)]), [""; 0]);
    let surge = json!({"spec": {"rolloutStrategy": {"rollingUpdate": {"maxSurge": "${SURGE}"}}}});
    assert_eq!(
        check_change(&[], &[build_object("control-plane-v1beta1", surge)]),
        ["warn check/unresolved spec.rolloutStrategy.rollingUpdate.maxSurge"]
    );
}

#[test]
fn omits_secrets_and_replacement_phrases_from_messages() {
    let findings = cases::load_all_cases().into_iter().flat_map(|case| collect_case_findings(&case));
    for finding in findings {
        let forbidden = ["is immutable", "immutable field", "inline-secret", "old-secret", "new-secret"];
        assert!(!forbidden.iter().any(|text| finding.message.contains(text)), "{}", finding.message);
    }
}

#[test]
fn validates_the_topology_of_a_provider_without_rules() {
    let variables = json!([{"name": "size", "schema": {"openAPIV3Schema": {"type": "integer"}}}]);
    let cluster = build_object(
        "topology-cluster",
        json!({"spec": {"topology": {
            "variables": [{"name": "size", "value": "large"}],
            "workers": {"machineDeployments": [{"name": "a", "class": "gpu"}]},
        }}}),
    );
    let check_with_patches = |patches: Value| {
        let class = build_class(json!({"variables": variables, "patches": patches}));
        check_change(&[], &[class, cluster.clone()])
    };
    // The class's templates are absent.
    let expected = [
        "warn topology/not-rendered spec.topology.classRef.name",
        "deny topology/variable spec.topology.variables[0].value",
        "deny topology/variable spec.topology.workers.machineDeployments[0].class",
    ];
    assert_eq!(check_with_patches(Value::Null), expected);
    assert_eq!(
        check_with_patches(json!([{"name": "a", "external": {"generatePatchesExtension": "a"}}])),
        expected
    );
    let discovering = json!({"generatePatchesExtension": "a", "discoverVariablesExtension": "b"});
    assert_eq!(
        check_with_patches(json!([{"name": "a", "external": discovering}])),
        [expected[0], expected[2]]
    );
}

#[test]
fn validates_the_patches_and_references_of_a_class() {
    let check_class = |spec| check_change(&[], &[build_class(spec)]);
    assert_eq!(
        check_class(json!({"patches": [{"name": "a", "external": {"discoverVariablesExtension": "a"}}]})),
        ["deny topology/class spec.patches[0].external"]
    );
    for reference in [json!({"kind": "Template"}), json!({"apiVersion": "a/b/c"})] {
        assert_eq!(
            check_class(json!({"infrastructure": {"templateRef": reference}})),
            ["deny topology/class spec.infrastructure.templateRef"]
        );
    }
    let inline = json!({"templateRef": null, "template": {"apiVersion": "example.com/v1", "kind": "DevClusterTemplate"}});
    assert_eq!(check_class(json!({"infrastructure": inline})), [""; 0]);
}

#[test]
fn reports_empty_values_of_v1beta1() {
    let reference = |kind| json!({"ref": {"apiVersion": "example.com/v1", "kind": kind, "name": "small"}});
    let spec = json!({
        "infrastructure": reference("DevClusterTemplate"),
        "controlPlane": reference("DevControlPlaneTemplate"),
        "patches": [{"name": "a", "definitions": []}],
    });
    let class = json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "ClusterClass", "metadata": {"name": "small"}, "spec": spec});
    assert_eq!(check_change(&[], &[class]), ["warn topology/class spec.patches[0].definitions"]);

    let spec = json!({"clusterName": "edge", "selector": {"matchLabels": {"pool": "a"}}, "maxUnhealthy": ""});
    let health_check = json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "MachineHealthCheck", "metadata": {"name": "a"}, "spec": spec});
    assert_eq!(check_change(&[], &[health_check]), ["deny capi/int-or-percent spec.maxUnhealthy"]);
}

/// Returns the rule and field of each denial among the findings of `list_findings_with_schema`.
fn check_with_schema(api_version: &str, kind: &str, spec: &Value, spec_schema: &Value) -> Vec<String> {
    let findings = list_findings_with_schema(api_version, kind, spec, spec_schema);
    findings.iter().filter_map(|finding| Some(finding.strip_prefix("deny ")?.to_owned())).collect()
}

/// Returns the severity, rule and field of each finding of an object with `spec`, whose CRD has `spec_schema`.
fn list_findings_with_schema(
    api_version: &str,
    kind: &str,
    spec: &Value,
    spec_schema: &Value,
) -> Vec<String> {
    let ((group, version), plural) = (api_version.split_once('/').unwrap(), kind.to_lowercase() + "s");
    let schema = json!({"type": "object", "properties": {"spec": spec_schema}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")}, "spec": {
        "group": group,
        "names": {"kind": kind, "plural": plural},
        "scope": "Namespaced",
        "versions": [{"name": version, "served": true, "schema": {"openAPIV3Schema": schema}}],
    }});
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let directory = create_temp_dir(&[("crd.yaml", &crd.to_string()), ("a.yaml", &object.to_string())]);
    format_findings(&run_check(directory, &["--crds=crd.yaml", "a.yaml"]), &["severity", "rule", "field"])
}

fn build_object_schema(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties, "required": required})
}

#[test]
fn reencodes_v1beta1_workers_before_schema() {
    let (name, reference) = (json!({"type": "string", "minLength": 1}), build_object_schema(json!({}), &[]));
    let properties = json!({"clusterName": name, "failureDomain": name, "infrastructureRef": reference});
    let machine_schema = build_object_schema(properties, &["clusterName", "infrastructureRef"]);
    let schema = ["spec", "template"]
        .into_iter()
        .fold(machine_schema, |inner, key| build_object_schema(json!({key: inner}), &[]));
    for kind in ["MachineDeployment", "MachinePool"] {
        let check_machine = |version: &str, patch: Value| {
            let machine =
                json!({"clusterName": "edge", "bootstrap": {"dataSecretName": "a"}, "failureDomain": ""});
            let spec = json!({"clusterName": "edge", "template": {"spec": cases::apply_merge_patch(machine, &patch)}});
            check_with_schema(&format!("cluster.x-k8s.io/{version}"), kind, &spec, &schema)
        };
        assert_eq!(check_machine("v1beta1", json!({})), [""; 0]);
        assert_eq!(check_machine("v1beta2", json!({})).len(), 2);
        for (key, value) in [("clusterName", Value::Null), ("failureDomain", json!([]))] {
            let denials = check_machine("v1beta1", json!({key: value}));
            assert!(matches!(&denials[..], [denial] if denial.ends_with(key)), "{denials:?}");
        }
    }
}

#[test]
fn accepts_v1beta1_unhealthy_condition_without_timeout() {
    let condition_schema = build_object_schema(json!({"timeout": {"type": "string"}}), &["timeout"]);
    let schema = build_object_schema(
        json!({"unhealthyConditions": {"type": "array", "items": condition_schema}}),
        &[],
    );
    let conditions = json!([{"type": "Ready", "status": "False"}]);
    let spec = json!({"clusterName": "edge", "selector": {"matchLabels": {"pool": "a"}}, "unhealthyConditions": conditions});
    assert_eq!(check_with_schema("cluster.x-k8s.io/v1beta1", "MachineHealthCheck", &spec, &schema), [""; 0]);
}

#[test]
fn reencodes_v1beta1_control_plane_only_if_a_default_changes_it() {
    let config_schema = build_object_schema(json!({"format": {"type": "string", "enum": ["ignition"]}}), &[]);
    let schema = build_object_schema(json!({"kubeadmConfigSpec": config_schema}), &[]);
    let reference = json!({"apiVersion": "example.com/v1", "kind": "DevMachineTemplate", "name": "a"});
    let spec = json!({"replicas": 1, "version": "v1.34.1", "machineTemplate": {"infrastructureRef": reference}, "kubeadmConfigSpec": {"format": ""}});
    for (patch, expected_count) in [
        (json!({}), 1),
        (json!({"replicas": null}), 0),
        (json!({"version": "1.34.1"}), 0),
        (json!({"rolloutStrategy": {"type": "RollingUpdate"}}), 0),
    ] {
        let spec = cases::apply_merge_patch(spec.clone(), &patch);
        let denials =
            check_with_schema("controlplane.cluster.x-k8s.io/v1beta1", "KubeadmControlPlane", &spec, &schema);
        assert_eq!(denials.len(), expected_count, "{patch}: {denials:?}");
    }
}

#[test]
fn requires_bootstrap_token_of_reencoded_control_plane() {
    let token_schema = build_object_schema(json!({"token": {"type": "string"}}), &["token"]);
    let schema = ["bootstrapTokens", "initConfiguration", "kubeadmConfigSpec"]
        .into_iter()
        .fold(json!({"type": "array", "items": token_schema}), |inner, key| {
            build_object_schema(json!({key: inner}), &[])
        });
    let reference = json!({"apiVersion": "example.com/v1", "kind": "DevMachineTemplate", "name": "a"});
    let config = json!({"initConfiguration": {"bootstrapTokens": [{"description": "nodes"}]}});
    let spec = json!({"version": "v1.34.1", "machineTemplate": {"infrastructureRef": reference}, "kubeadmConfigSpec": config});
    assert_eq!(
        check_with_schema("controlplane.cluster.x-k8s.io/v1beta1", "KubeadmControlPlane", &spec, &schema),
        ["schema/required spec.kubeadmConfigSpec.initConfiguration.bootstrapTokens[0].token"]
    );
}

#[test]
fn warns_about_empty_field_if_class_defaults_may_reencode_cluster() {
    let endpoint_schema =
        build_object_schema(json!({"host": {"type": "string", "minLength": 1, "maxLength": 3}}), &[]);
    let schema = build_object_schema(json!({"controlPlaneEndpoint": endpoint_schema}), &[]);
    let build_topology = |version| json!({"class": "small", "version": version});
    for (host, topology, expected) in [
        ("", build_topology("v1.34.1"), &["warn"][..]),
        ("", build_topology("1.34.1"), &[]),
        ("", Value::Null, &["deny"]),
        ("long", build_topology("v1.34.1"), &["deny"]),
    ] {
        let spec = json!({"controlPlaneEndpoint": {"host": host}, "topology": topology});
        let findings = list_findings_with_schema("cluster.x-k8s.io/v1beta1", "Cluster", &spec, &schema);
        let findings = findings.iter().filter(|finding| finding.ends_with(".host"));
        assert_eq!(findings.map(|finding| &finding[..4]).collect::<Vec<_>>(), expected, "{spec}");
    }
}

#[test]
fn accepts_cel_rules_with_valid_literals_and_bounded_comparisons() {
    let rules = json!([{"rule": "self == oldSelf"}]);
    let build_map = |values| json!({"type": "object", "additionalProperties": values});
    let times =
        "duration(self) > duration('1h30m') || timestamp(self) > timestamp('2026-01-31T12:00:00+01:00')";
    for schema in [
        json!({"type": "string", "x-kubernetes-validations": [{"rule": times}, rules[0]]}),
        build_map(json!({"type": "integer", "x-kubernetes-validations": rules})),
        build_map(json!({"type": "string", "maxLength": 10, "x-kubernetes-validations": rules})),
    ] {
        assert_eq!(check_variable_schema(&schema), [""; 0], "{schema}");
    }
}

#[test]
fn denies_naming_template_that_go_rejects() {
    for (template, is_denied) in [
        ("{{ slice .cluster.name 0 3 }}{{ 07 }}{{ 08.0 }}{{ 1 | print }}", false),
        ("{{ slice .cluster.name 0 30 }}", true),
        ("a{{ if false }}{{ 08 }}{{ end }}", true),
        ("a{{ if false }}{{ 1 | 2 }}{{ end }}", true),
        ("a{{ if false }}{{ print (1 | .) }}{{ end }}", true),
    ] {
        let class = build_class(json!({"controlPlane": {"naming": {"template": template}}}));
        let findings = check_change(&[], &[class]);
        assert_eq!(
            findings.iter().any(|finding| finding.ends_with("naming.template")),
            is_denied,
            "{template}"
        );
    }
}

#[test]
fn reports_manifest_without_spec() {
    for (api_version, kind, expected) in [
        ("cluster.x-k8s.io/v1beta2", "Cluster", &["deny capi/spec-missing spec"][..]),
        ("cluster.x-k8s.io/v1beta1", "Cluster", &["warn capi/spec-missing spec"]),
        ("cluster.x-k8s.io/v1beta1", "MachineDeployment", &["deny capi/spec-missing spec"]),
        ("bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfigTemplate", &[]),
    ] {
        let objects = [json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}})];
        assert_eq!(check_change(&[], &objects), expected, "{api_version} {kind}");
        assert_eq!(check_change(&objects, &objects), [""; 0], "{api_version} {kind}");
    }
}

#[test]
fn accepts_any_default_type_for_int_or_string() {
    let size = json!({"x-kubernetes-int-or-string": true});
    let merge = |patch| cases::apply_merge_patch(size.clone(), &patch);
    for schema in [
        merge(json!({"default": true})),
        merge(json!({"default": 1.5})),
        json!({"type": "object", "properties": {"size": size}, "default": {"size": true}}),
    ] {
        assert_eq!(check_variable_schema(&schema), [""; 0], "{schema}");
    }
    let types = json!([{"type": "integer"}, {"type": "string"}]);
    assert_eq!(check_variable_schema(&merge(json!({"default": true, "anyOf": types}))), [".default"]);
    assert_eq!(check_variable_schema(&merge(json!({"example": true}))), [".example"]);
}

#[test]
fn defaults_v1beta1_control_plane_template_before_patches() {
    let control_plane =
        json!({"apiVersion": "controlplane.cluster.x-k8s.io/v1beta1", "kind": "KubeadmControlPlaneTemplate"});
    let merge = |patch| cases::apply_merge_patch(control_plane.clone(), &patch);
    let operation = json!({"op": "replace", "path": "/spec/template/spec/rolloutStrategy/rollingUpdate/maxSurge", "value": 2});
    let definition = json!({"selector": merge(json!({"matchResources": {"controlPlane": true}})), "jsonPatches": [operation]});
    let class = build_class(json!({
        "controlPlane": {"templateRef": merge(json!({"name": "small"}))},
        "patches": [{"name": "surge", "definitions": [definition]}],
    }));
    let metadata = json!({"name": "small", "namespace": class["metadata"]["namespace"]});
    let template = merge(json!({"metadata": metadata, "spec": {"template": {"spec": {}}}}));
    let findings = check_change(&[], &[class, template, build_object("topology-cluster", json!({}))]);
    assert!(findings.iter().any(|finding| finding.starts_with("deny capi/max-surge")), "{findings:?}");
}

#[test]
fn denies_invalid_variable_schemas() {
    let with_rule = |rule: &str| json!({"type": "string", "x-kubernetes-validations": [{"rule": rule}]});
    let rule_field = ".x-kubernetes-validations[0].rule";
    for (schema, expected) in [
        (json!({"description": "no type"}), ".type"),
        (json!({"type": "array"}), ".items"),
        (json!({"type": "string", "pattern": "(?=a)"}), ".pattern"),
        (json!({"type": "integer", "minimum": 1, "default": 0}), ".default"),
        (json!({"type": "object", "default": {"port": 1}}), ".default"),
        (json!({"type": "string", "enum": ["a", 1]}), ".enum[1]"),
        (with_rule("self.size() >"), rule_field),
        (with_rule("self > 5"), rule_field),
        (with_rule("self.size()"), rule_field),
        (with_rule("value == 'a'"), rule_field),
        (with_rule("len(self) > 1"), rule_field),
        (with_rule("self.startswith('a')"), rule_field),
        (with_rule("self.startsWith(1)"), rule_field),
        (with_rule("self.matches('(')"), rule_field),
        (with_rule("self in [1, 2]"), rule_field),
        (with_rule("self.lowerAscii()"), rule_field),
        (with_rule("self.all(letter, letter == 'a')"), rule_field),
        (with_rule("self.size() == 1.0"), rule_field),
        (json!({"type": "object", "x-kubernetes-validations": [{"rule": "'a' in self"}]}), rule_field),
        (
            json!({"type": "string", "x-kubernetes-validations": [{"rule": "true", "reason": "Other"}]}),
            ".x-kubernetes-validations[0].reason",
        ),
        (
            json!({"type": "integer", "default": 0, "x-kubernetes-validations": [{"rule": "self > oldSelf"}]}),
            ".default",
        ),
        (json!({"type": "object", "additionalProperties": true}), ".additionalProperties"),
        (json!({"type": "array", "items": {"type": "string", "minLength": "1"}}), ".items.minLength"),
        (json!({"type": "array", "items": {"type": "number", "maximum": 0.5}}), ".items.maximum"),
        (
            json!({"type": "object", "properties": {"a": {"type": "string", "required": true}}}),
            ".properties.a.required",
        ),
        (json!({"type": "string", "not": {"enum": "a"}}), ".not.enum"),
        (with_rule("duration(self) > duration('1x')"), rule_field),
        (with_rule("timestamp(self) > timestamp('2026-01-31')"), rule_field),
        (with_rule("oldSelf > 5"), rule_field),
        (
            json!({"x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [{"rule": "true"}]}),
            ".x-kubernetes-validations",
        ),
        (
            json!({"type": "object", "properties": {"a": {"type": "string"}}, "x-kubernetes-validations": [{"rule": "true", "fieldPath": ".a[0]"}]}),
            ".x-kubernetes-validations[0].fieldPath",
        ),
        (
            json!({"type": "object", "additionalProperties": with_rule("self == oldSelf")}),
            ".additionalProperties.x-kubernetes-validations[0].rule",
        ),
        (json!({"type": "string", "anyOf": [{"type": "string"}]}), ".anyOf[0].type"),
        (json!({"type": "string", "not": {"oneOf": [{"pattern": "("}]}}), ".not.oneOf[0].pattern"),
        (
            json!({"type": "array", "items": with_rule("self.contains('a')")}),
            ".items.x-kubernetes-validations[0].rule",
        ),
        (
            json!({"type": "array", "items": with_rule("self == oldSelf")}),
            ".items.x-kubernetes-validations[0].rule",
        ),
        (
            json!({"type": "array", "items": with_rule("self.matches('^[a-z]+$')")}),
            ".items.x-kubernetes-validations[0].rule",
        ),
    ] {
        assert_eq!(check_variable_schema(&schema), [expected], "{schema}");
    }
}

#[test]
fn warns_on_rule_of_array_variable() {
    let rules = json!([{"rule": "self.size() > 0"}]);
    let schema = json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-validations": rules});
    let expected = "warn topology/class spec.variables[0].schema.openAPIV3Schema.x-kubernetes-validations";
    assert_eq!(check_variable_schema(&schema), [expected]);
}

#[test]
fn accepts_valid_variable_rules() {
    let rules = [
        "self.hosts.all(host, host.matches('^[a-z]+$') && self.hosts.exists_one(other, other == host))",
        "self.labels.all(key, value, key != value)",
        "self.labels['team'].lowerAscii() in ['a', 'b'] && self.hosts[0].contains('.') && 'team' in self.labels",
        "sets.contains(self.hosts, ['a']) || !has(self.port) || self.port > 1.5",
        "self.?port.orValue(1) < 10 && type(self.size) == string && self.labels.team != ''",
        "self.timeout > duration('1s') && self.max__dash__count >= oldSelf.max__dash__count",
    ];
    let schema = json!({
        "type": "object",
        "x-kubernetes-validations": rules.map(|rule| json!({"rule": rule, "fieldPath": ".labels['team']"})),
        "properties": {
            "hosts": {"type": "array", "maxItems": 10, "items": {"type": "string", "maxLength": 63}},
            "labels": {"type": "object", "maxProperties": 10, "additionalProperties": {"type": "string", "maxLength": 63}},
            "max-count": {"type": "integer"},
            "port": {"type": "integer"},
            "size": {"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]},
            "timeout": {"type": "string", "format": "duration"},
        },
    });
    assert_eq!(check_variable_schema(&schema), [""; 0]);
}
