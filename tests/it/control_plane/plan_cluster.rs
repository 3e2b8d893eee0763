//! Tests of `plan --cluster`.

use itertools::Itertools;
use serde_json::json;

use super::test_control_plane::{TestControlPlane, build_crd};
use crate::plan::{NO_ACTIONS, PLAIN_YAML, RENAME_TEMPLATE, list_actions};
use crate::support::run_command;
use crate::topology::{CLASS_YAML, CLUSTER_YAML, apply_edits, parse_objects};

fn start_with_objects(text: &str) -> TestControlPlane {
    let (plane, objects) = (TestControlPlane::start_without_crds(), parse_objects(text));
    let crds = objects.iter().map(|object| {
        let (group, version) = object["apiVersion"].as_str().unwrap().split_once('/').unwrap();
        build_crd(group, object["kind"].as_str().unwrap(), &[version], &[])
    });
    plane.install_crds(&crds.unique_by(ToString::to_string).collect_vec());
    plane.run_kubectl(&["apply", "--server-side", "--filename=-"], text).assert_success();
    plane
}

fn plan_manifests(plane: &TestControlPlane, text: &str) -> Vec<String> {
    let mut command = plane.create_command(env!("CARGO_BIN_EXE_clustergate"));
    let output = run_command(
        command.current_dir(&plane.directory).args(["plan", "--cluster", "--format=json", "-"]),
        text,
    );
    assert_eq!(output.status, 0, "{output:?}");
    list_actions(&output)
}

#[test]
#[ignore = "needs a control plane"]
fn compares_manifests_with_stored_objects() {
    let manifests = apply_edits(PLAIN_YAML, &[("replicas: 12", "paused: false")]);
    let (plane, objects) = (start_with_objects(&manifests), parse_objects(&manifests));
    // Other field managers set the endpoint and the replicas.
    plane.patch_object(
        &objects[1],
        json!({"spec": {"controlPlaneEndpoint": {"host": "192.0.2.9", "port": 6443}}}),
    );
    plane.patch_object(&objects[4], json!({"spec": {"replicas": 7}}));
    assert_eq!(plan_manifests(&plane, &manifests), NO_ACTIONS);
    assert_eq!(
        plan_manifests(&plane, &apply_edits(&manifests, &[RENAME_TEMPLATE, ("worker-1", "worker-2")])),
        [
            "edge update",
            "edge-apps replace 7",
            "  spec.template.spec.customImage worker-1 worker-2 <stdin> 59"
        ]
    );
    assert_eq!(
        plan_manifests(&plane, &manifests.replace("edge", "lab")),
        ["lab create", "control-plane create 3", "lab-apps create 1"]
    );
}

#[test]
#[ignore = "needs a control plane"]
fn plans_stored_cluster_of_changed_template() {
    let manifests = format!("{CLASS_YAML}---\n{CLUSTER_YAML}");
    let plane = start_with_objects(&manifests);
    assert_eq!(plan_manifests(&plane, &manifests), NO_ACTIONS);
    let class = apply_edits(CLASS_YAML, &[("    spec: {format: cloud-config}", "    spec: {verbosity: 4}")]);
    for manifests in [&class, class.rsplit("---\n").next().unwrap()] {
        assert_eq!(plan_manifests(&plane, manifests)[..2], ["edge update", "apps replace 40"]);
    }
}
