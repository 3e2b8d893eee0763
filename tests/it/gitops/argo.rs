//! Tests of Applications and ApplicationSets.

use super::fixtures::*;
use crate::check::repository::NO_FINDINGS;

const APPLICATION_SET: &str = "apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: clusters, namespace: argocd}
spec:
  generators:
  - git: {repoURL: 'https://git.invalid/fleet.git', revision: main, directories: [{path: 'clusters/*'}]}
  template:
    metadata: {name: '{{path.basename}}'}
    spec:
      destination: {namespace: fleet}
      source:
        repoURL: https://git.invalid/fleet.git
        path: chart
        helm: {valueFiles: ['../{{path}}/values.yaml']}
";

#[test]
#[ignore = "needs helm"]
fn traces_values_by_precedence() {
    let source = "    path: chart\n    helm:\n      valueFiles: [../values.yaml]\n";
    let repository = create_repository_with_chart(
        &[
            ("application.yaml", &build_application("edge", source)),
            ("values.yaml", "network:\n  subnet: 10.6.0.0/24\n"),
        ],
        "chart",
    );
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} values.yaml")),
        ["deny openstack/immutable values.yaml 2"]
    );
    for option in [
        "values: 'network: {subnet: 10.7.0.0/24}'",
        "valuesObject: {network: {subnet: 10.7.0.0/24}}",
        "parameters: [{name: network.subnet, value: 10.7.0.0/24}]",
    ] {
        let change = format!("echo \"      {option}\" >> application.yaml");
        assert_eq!(
            check_change(&repository, &change),
            ["deny openstack/immutable application.yaml 13"],
            "{option}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn follows_directories_of_generator() {
    let values = "network:\n  subnet: 10.6.0.0/24\n";
    let files = [
        ("set.yaml", APPLICATION_SET),
        ("clusters/a/values.yaml", values),
        ("clusters/b/values.yaml", values),
    ];
    let repository = create_repository_with_chart(&files, "chart");
    let change = format!("{CHANGE_SUBNET} clusters/b/values.yaml");
    assert_eq!(check_change(&repository, &change), ["deny openstack/immutable clusters/b/values.yaml 2"]);
    assert_eq!(check_change_for_rules(&repository, "mv clusters/b clusters/c"), ["deny cluster/protected"]);
    assert_eq!(check_change(&repository, "cp -r clusters/b clusters/c"), NO_FINDINGS);
}

#[test]
#[ignore = "needs helm"]
fn finds_applications_in_chart() {
    let application =
        build_application("edge", "    path: chart\n    helm:\n      valueFiles: [../edge.yaml]\n");
    let repository = create_repository_with_chart(
        &[
            ("root.yaml", &build_application("root", "    path: applications\n")),
            ("applications/Chart.yaml", "apiVersion: v2\nname: applications\nversion: 1.0.0\n"),
            ("applications/templates/edge.yaml", &application),
            ("edge.yaml", "network:\n  subnet: 10.6.0.0/24\n"),
        ],
        "chart",
    );
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} edge.yaml")),
        ["deny openstack/immutable edge.yaml 2"]
    );
}

#[test]
fn denies_change_that_unsupported_generator_or_plugin_deploys() {
    let application_set =
        APPLICATION_SET.replace("git: {repoURL", "clusters: {repoURL").replace("path: chart", "path: edge");
    for manifest in
        [application_set, build_application("edge", "    path: edge\n    plugin: {name: decrypt}\n")]
    {
        let repository = create_repository(&[
            ("argo.yaml", &manifest),
            ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ]);
        assert_eq!(
            check_change(&repository, "echo > unrelated.txt"),
            ["warn check/not-rendered argo.yaml 3"]
        );
        assert_eq!(
            check_change(&repository, "echo '# edited' >> edge/c.yaml"),
            ["deny check/unchecked-change argo.yaml 3"]
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn merges_values_files_of_remote_chart_in_list_order() {
    let application = "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: edge}
spec:
  sources:
  - {repoURL: 'https://git.invalid/fleet.git', ref: fleet}
  - repoURL: https://charts.invalid
    chart: openstack-cluster
    targetRevision: 1.0.0
    helm: {valueFiles: [$fleet/edge/values.yaml, large.yaml]}
";
    let repository = create_repository(&[
        ("argo.yaml", application),
        ("edge/values.yaml", "network: {subnet: 10.6.0.0/24}\n"),
        ("../charts/1/large.yaml", "network: {subnet: 10.0.0.0/8}\n"),
    ]);
    let findings = check_change_for_rules(&repository, &format!("{CHANGE_SUBNET} edge/values.yaml"));
    assert_eq!(findings, ["warn check/no-effect"]);
    let change = r"sed -i 's/\[\(.*\), large.yaml/[large.yaml, \1/' argo.yaml";
    assert_eq!(check_change_for_rules(&repository, change), ["deny openstack/immutable"]);
}

#[test]
#[ignore = "needs helm"]
fn reports_missing_values_file_at_its_entry() {
    let repository = create_repository_with_chart(
        &[
            ("set.yaml", APPLICATION_SET),
            ("clusters/edge/values.yaml", "{}"),
            ("clusters/edge/README.md", ""),
        ],
        "chart",
    );
    let change = "rm clusters/edge/values.yaml";
    assert_eq!(check_change(&repository, change)[0], "deny check/render-failed set.yaml 14");
    let output = repository.run_shell(&format!("{change}; {CHECK_CHANGE}"));
    assert!(output.stdout.contains("the values file clusters/edge/values.yaml does not exist"), "{output:?}");
}
