//! Tests that only what a change requires is rendered.

use super::fixtures::*;
use crate::check::repository::{NO_FINDINGS, TestRepository};

/// Runs the shell line `change` and then `check`, and returns the findings and the sorted names of the tools that ran.
fn record_tool_runs(repository: &TestRepository, change: &str) -> (Vec<String>, Vec<String>) {
    let install_wrappers = r#"mkdir -p ../bin; : > ../runs
        for tool in kubectl helm; do
          printf '#!/bin/sh\necho %s >> %s\nexec %s "$@"\n' $tool $PWD/../runs $(command -v $tool) > ../bin/$tool
          chmod +x ../bin/$tool
        done
        ln -sf $(command -v git) ../bin; PATH=$PWD/../bin"#;
    let findings = check_change(repository, &format!("{change}; {install_wrappers}"));
    let runs = std::fs::read_to_string(repository.get_root().with_file_name("runs")).unwrap();
    (findings, itertools::sorted(runs.lines().map(String::from)).collect())
}

fn create_overlays(
    base: &str,
    build_overlay_files: impl Fn(&str) -> Vec<(String, String)>,
) -> TestRepository {
    let overlay_files: Vec<_> = ["a", "b", "c"].into_iter().flat_map(build_overlay_files).collect();
    let files = overlay_files.iter().map(|(path, text)| (&**path, &**text));
    create_repository(
        &files
            .chain([("base/kustomization.yaml", "resources: [base.yaml]"), ("base/base.yaml", base)])
            .collect::<Vec<_>>(),
    )
}

#[test]
#[ignore = "needs kubectl and helm"]
fn builds_only_changed_overlay() {
    let repository = create_overlays(&build_cluster("edge", "10.5.0.0/24"), |name| {
        let patch = r#"[{"op": "replace", "path": "/spec/managedSubnets/0/cidr", "value": "10.6.0.0/24"}]"#;
        let text = format!(
            "resources: [../base]\nnamespace: {name}\npatches: [{{target: {{kind: OpenStackCluster}}, patch: '{patch}'}}]"
        );
        vec![(format!("{name}/kustomization.yaml"), text)]
    });
    let (findings, runs) = record_tool_runs(&repository, &format!("{CHANGE_SUBNET} b/kustomization.yaml"));
    assert_eq!(
        (findings, runs),
        (vec!["deny openstack/immutable b/kustomization.yaml 3".into()], vec!["kubectl".to_owned(); 2])
    );
    assert_eq!(record_tool_runs(&repository, "echo > README.md"), (vec![], vec![]));
    let output = repository.run_shell(&format!("{CHECK_CHANGE} --format text"));
    assert!(format!("{output:?}").contains("3 builds or deployments are unchanged"), "{output:?}");
}

#[test]
#[ignore = "needs kubectl and helm"]
fn renders_only_changed_release() {
    let repository = create_overlays(
        &build_release("cluster", "  valuesFrom: [{kind: ConfigMap, name: values}]\n"),
        |name| {
            let values = build_config_map("values", "  values.yaml: 'network: {subnet: 10.6.0.0/24}'\n");
            vec![
                (format!("{name}/kustomization.yaml"), "resources: [../base, values.yaml]".into()),
                (format!("{name}/values.yaml"), values),
            ]
        },
    );
    let (findings, runs) = record_tool_runs(&repository, &format!("{CHANGE_SUBNET} b/values.yaml"));
    assert_eq!(findings, ["deny openstack/immutable b/values.yaml 5"]);
    assert_eq!(runs, ["helm", "helm", "kubectl", "kubectl"]);
}

#[test]
#[ignore = "needs kubectl and helm"]
fn renders_nothing_without_cluster() {
    let repository = create_repository(&[
        ("root/kustomization.yaml", "resources: [flux.yaml]"),
        ("root/flux.yaml", &build_kustomization("shop", "shop", "")),
        ("shop/release.yaml", &build_release("shop", "").replace("openstack-cluster", "shop")),
    ]);
    assert_eq!(
        record_tool_runs(&repository, "echo '  values: {replicas: 2}' >> shop/release.yaml"),
        (vec![], vec![])
    );
}

#[test]
#[ignore = "needs kubectl"]
fn builds_unchanged_overlay_that_refers_to_changed_one() {
    let pool = "apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: workers}
spec:
  clusterName: edge
  template:
    spec:
      clusterName: edge
      bootstrap: {dataSecretName: workers}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: small}
";
    let template = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: DockerMachineTemplate\nmetadata: {name: small}\n";
    let repository = create_repository(&[
        ("pools/kustomization.yaml", "resources: [pool.yaml]"),
        ("pools/pool.yaml", pool),
        ("templates/kustomization.yaml", "resources: [template.yaml]"),
        ("templates/template.yaml", template),
    ]);
    assert_eq!(
        check_change(&repository, "sed -i s/small/large/ templates/template.yaml"),
        ["deny capi/reference-missing pools/pool.yaml 10"]
    );
    assert_eq!(
        check_change(&repository, "sed -i s/small/large/ pools/pool.yaml"),
        ["deny capi/reference-missing pools/pool.yaml 10"]
    );
    assert_eq!(check_change(&repository, "echo '  replicas: 2' >> pools/pool.yaml"), NO_FINDINGS);
}
