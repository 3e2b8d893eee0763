//! Tests of what `check` says about v1beta1: the count in its summary, and fields in the older form.

use super::{build_bootstrap_yaml, build_deployment_yaml, migrate_text, replace_versions};
use crate::check::{format_findings, run_check};
use crate::support::{create_clustergate_command, create_temp_dir, run_command};

#[test]
fn counts_objects_of_cluster_api_v1beta1_in_summary() {
    let deployment = build_deployment_yaml(" {}\n");
    let provider_object =
        "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata: {name: a}\n";
    let text = [&deployment, &build_bootstrap_yaml(" {}\n"), provider_object].join("---\n");
    let check = |text: &str| run_command(create_clustergate_command().args(["check", "-"]), text).stdout;
    assert!(check(&text).contains("; 2 still use Cluster API's v1beta1, which clustergate migrate converts"));
    assert!(!check(&replace_versions(&text)).contains("migrate"));
}

#[test]
fn names_new_path_without_crd_and_reports_no_immutable_change() {
    let build_template = |group: &str, kind: &str, spec: &str| {
        format!(
            "apiVersion: {group}.cluster.x-k8s.io/v1beta1\nkind: {kind}Template\nmetadata: {{name: a}}\nspec: {{template: {{spec: {spec}}}}}\n"
        )
    };
    let build_control_plane = |spec| build_template("controlplane", "KubeadmControlPlane", spec);
    let build_machine = |spec| build_template("infrastructure", "OpenStackMachine", spec);
    for (old, expected) in [
        (
            build_control_plane("{machineTemplate: {nodeDrainTimeout: 5m}}"),
            "machineTemplate.nodeDrainTimeout is not a known field; in v1beta2 it is \
             spec.template.spec.machineTemplate.spec.deletion.nodeDrainTimeoutSeconds (as a number of seconds)",
        ),
        (
            build_control_plane(
                "{kubeadmConfigSpec: {clusterConfiguration: {scheduler: {extraArgs: {v: '2'}}}}}",
            ),
            "kubeadmConfigSpec.clusterConfiguration.scheduler.extraArgs is an object; in v1beta2 it is a list of name and value",
        ),
        (
            build_control_plane("{kubeadmConfigSpec: {useExperimentalRetryJoin: true}}"),
            "kubeadmConfigSpec.useExperimentalRetryJoin is not a known field; it exists in v1beta1, but not in v1beta2",
        ),
        (
            build_machine("{flavor: a, image: {id: a}}"),
            "flavor is a string; in v1beta2 it is spec.template.spec.flavor.filter.name",
        ),
        (
            build_machine("{flavorID: a, image: {id: a}}"),
            "flavorID is not a known field; in v1beta2 it is spec.template.spec.flavor.id",
        ),
    ] {
        let check_update = |new: &str| {
            let directory = create_temp_dir(&[("old.yaml", &old), ("new.yaml", new)]);
            format_findings(&run_check(directory, &["new.yaml", "--old=old.yaml"]), &["field", "message"])
        };
        assert_eq!(check_update(&replace_versions(&old)), [format!("spec.template.spec.{expected}")]);
        assert_eq!(check_update(&migrate_text(&old).assert_success()), [""; 0]);
    }
}

#[test]
fn names_new_path_of_field_below_converted_ancestor() {
    let text = replace_versions(&build_deployment_yaml(
        " {rollout: {strategy: {rollingUpdate: {deletePolicy: Oldest}}}}\n",
    ));
    let findings =
        format_findings(&run_check(create_temp_dir(&[("a.yaml", &text)]), &["."]), &["field", "message"]);
    let expected = "spec.rollout.strategy.rollingUpdate.deletePolicy is not a known field; in v1beta2 it is spec.deletion.order";
    assert!(findings.iter().any(|finding| finding == expected), "{findings:?}");
}
