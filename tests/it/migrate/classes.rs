//! Tests of the conversion of a ClusterClass together with its templates.

use serde_json::{Value, json};

use super::migrate_text;

const INFRASTRUCTURE_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1beta1";

/// Returns a Cluster, its class and its OpenStackClusterTemplate. The class has one patch for each of `operations`.
fn build_manifests(operations: &[Value]) -> [Value; 3] {
    let selector = json!({"apiVersion": INFRASTRUCTURE_VERSION, "kind": "OpenStackClusterTemplate", "matchResources": {"infrastructureCluster": true}});
    let patches = operations.iter().enumerate().map(|(index, operation)| {
        json!({"name": format!("patch-{index}"), "definitions": [{"selector": selector, "jsonPatches": [operation]}]})
    });
    let schemas = [
        ("mtu", json!({"type": "integer", "default": 1400})),
        ("flag", json!({"type": "boolean", "default": true})),
        ("closed", json!({"type": "object", "default": {}, "properties": {"enabled": {"type": "boolean"}}})),
        ("open", json!({"type": "object", "default": {}, "x-kubernetes-preserve-unknown-fields": true})),
    ];
    let build_object = |api_version: &str, kind: &str, spec| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let class = json!({
        "infrastructure": {"ref": {"apiVersion": INFRASTRUCTURE_VERSION, "kind": "OpenStackClusterTemplate", "name": "a"}},
        "controlPlane": {"ref": {"apiVersion": "example.com/v1", "kind": "HostedTemplate", "name": "a"}},
        "variables": schemas.map(|(name, schema)| json!({"name": name, "required": false, "schema": {"openAPIV3Schema": schema}})),
        "patches": Vec::from_iter(patches),
    });
    [
        build_object(
            "cluster.x-k8s.io/v1beta1",
            "Cluster",
            json!({"topology": {"class": "a", "version": "v1.33.4"}}),
        ),
        build_object("cluster.x-k8s.io/v1beta1", "ClusterClass", class),
        build_object(
            INFRASTRUCTURE_VERSION,
            "OpenStackClusterTemplate",
            json!({"template": {"spec": {"apiServerPort": 443, "tags": []}}}),
        ),
    ]
}

/// Returns the exit status, the messages and the converted objects.
fn migrate_objects(objects: &[Value]) -> (i32, String, Vec<Value>) {
    let documents: Vec<_> = objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
    let output = migrate_text(&documents.join("---\n"));
    let converted =
        output.stdout.split("---\n").map(|document| serde_saphyr::from_str(document).unwrap()).collect();
    (output.status, output.stderr, converted)
}

fn build_operation(op: &str, path: &str, mut fields: Value) -> Value {
    fields["op"] = op.into();
    fields["path"] = format!("/spec/template/spec/{path}").into();
    fields
}

fn from_variable(name: &str) -> Value {
    json!({"valueFrom": {"variable": name}})
}

fn from_template(text: &str) -> Value {
    json!({"valueFrom": {"template": text}})
}

#[test]
fn converts_operations_with_their_template() {
    let add = |path, fields| build_operation("add", path, fields);
    let bastion_template = from_template("{{ if .flag }}\nenabled: {{ .flag }}\n{{ end }}");
    for (operation, expected) in [
        (
            add("apiServerFixedIP", json!({"value": "10.0.0.1"})),
            vec![add("apiServer/fixedIP", json!({"value": "10.0.0.1"}))],
        ),
        (
            add("disableExternalNetwork", json!({"value": true})),
            vec![add("enableExternalNetwork", json!({"value": false}))],
        ),
        (
            add("networkMTU", from_variable("mtu")),
            vec![
                add("managedNetwork", json!({"value": {}})),
                add("managedNetwork/mtu", from_variable("mtu")),
            ],
        ),
        (
            add("tags/-", json!({"value": "a"})),
            vec![add("tags", json!({"value": []})), add("tags/-", json!({"value": "a"}))],
        ),
        (
            build_operation("replace", "tags", json!({"value": ["a"]})),
            vec![add("tags", json!({"value": ["a"]}))],
        ),
        (
            build_operation("remove", "apiServerPort", json!({})),
            vec![build_operation("remove", "apiServer", json!({}))],
        ),
        (
            add("bastion", json!({"value": {"spec": {"flavor": "a"}}})),
            vec![add("bastion", json!({"value": {"spec": {"flavor": {"filter": {"name": "a"}}}}}))],
        ),
        (add("bastion", from_variable("closed")), vec![add("bastion", from_variable("closed"))]),
        (add("bastion", bastion_template.clone()), vec![add("bastion", bastion_template)]),
    ] {
        let (status, stderr, objects) = migrate_objects(&build_manifests(&[operation]));
        assert_eq!(status, 0, "{stderr}");
        assert_eq!(objects[1]["spec"]["patches"][0]["definitions"][0]["jsonPatches"], json!(expected));
        assert!(!json!(objects).to_string().contains("v1beta1"));
    }
}

#[test]
fn leaves_template_with_its_reference_and_patches() {
    let add = |path, fields| build_operation("add", path, fields);
    for (operations, reason) in [
        (vec![add("disableExternalNetwork", from_variable("flag"))], "has another type or meaning"),
        (vec![add("bastion", from_variable("open"))], "may write spec.flavor"),
        (vec![add("bastion", from_template("spec:\n  flavor: a"))], "may write spec.flavor"),
        (vec![add("bastion", from_template("spec: {{ toJson .open }}"))], "may write spec.flavor"),
        (
            vec![add("networkMTU", from_variable("mtu")), add("disablePortSecurity", json!({"value": true}))],
            "an earlier patch",
        ),
        // Only the rendering shows that the template prints a value that v1beta2 does not allow.
        (
            vec![add("network", from_template("filter: {name: '', projectID: a}"))],
            "would differ at spec.network.filter.name",
        ),
    ] {
        let manifests = build_manifests(&operations);
        let (status, stderr, objects) = migrate_objects(&manifests);
        assert!(status == 1 && stderr.contains(reason), "{reason}: {stderr}");
        let (class, original_class) = (&objects[1]["spec"], &manifests[1]["spec"]);
        assert_eq!((&objects[2], &class["patches"]), (&manifests[2], &original_class["patches"]));
        assert_eq!(class["infrastructure"]["templateRef"], original_class["infrastructure"]["ref"]);
    }
}

#[test]
fn converts_class_alone_and_its_reference_once_the_template_is_converted() {
    let [_, class, template] =
        build_manifests(&[build_operation("add", "apiServerPort", json!({"value": 1}))]);
    let (status, stderr, mut objects) = migrate_objects(std::slice::from_ref(&class));
    assert!(status == 1 && stderr.contains("the template is not among the paths"), "{stderr}");
    assert_eq!(
        (&objects[0]["apiVersion"], &objects[0]["spec"]["patches"]),
        (&json!("cluster.x-k8s.io/v1beta2"), &class["spec"]["patches"])
    );

    objects.extend(migrate_objects(std::slice::from_ref(&template)).2);
    assert_eq!(migrate_objects(&objects).2, migrate_objects(&[class, template]).2);
}

#[test]
fn leaves_templates_of_class_that_stays() {
    let mut manifests = build_manifests(&[]);
    manifests[1]["spec"]["controlPlane"]["nodeDrainTimeout"] = "${DRAIN}".into();
    let (status, stderr, objects) = migrate_objects(&manifests);
    assert!(
        status == 1
            && stderr.contains("OpenStackClusterTemplate a is not converted: it depends on ClusterClass a"),
        "{stderr}"
    );
    assert_eq!(objects[1..], manifests[1..]);
}

#[test]
fn adds_strategy_type_that_v1beta2_requires() {
    let [mut cluster, ..] = build_manifests(&[]);
    cluster["spec"]["topology"]["workers"] =
        json!({"machineDeployments": [{"strategy": {"rollingUpdate": {"maxSurge": 2}}}]});
    let worker = &migrate_objects(&[cluster]).2[0]["spec"]["topology"]["workers"]["machineDeployments"][0];
    assert_eq!(
        *worker,
        json!({"rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}}}})
    );
}
