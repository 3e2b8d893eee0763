//! Tests that a change which was not validated never passes.

use super::fixtures::*;
use crate::check::repository::NO_FINDINGS;

const VALUES: &str = "  values:\n    network:\n      subnet: 10.6.0.0/24\n";

#[test]
#[ignore = "needs kubectl"]
fn denies_only_change_that_breaks_build() {
    let repository = create_repository(&[
        ("edge/kustomization.yaml", "resources:\n- c.yaml\n"),
        ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ("other/kustomization.yaml", "resources: []\n"),
    ]);
    for (change, line) in [
        ("echo '- missing.yaml' >>", 3),
        ("echo '- c.yaml' >>", 1),
        ("sed -i s/c.yaml/d.yaml/", 2),
        ("echo '- [' >>", 3),
    ] {
        let findings = check_change(&repository, &format!("{change} edge/kustomization.yaml"));
        assert!(
            findings.contains(&format!("deny check/render-failed edge/kustomization.yaml {line}")),
            "{change}: {findings:?}"
        );
    }
    assert_eq!(check_change(&repository, "echo 'bases: [missing]' >> other/kustomization.yaml"), NO_FINDINGS);

    repository
        .run_shell("echo '- missing.yaml' >> edge/kustomization.yaml; git commit -qam broken")
        .assert_success();
    assert_eq!(
        check_change_for_rules(&repository, "echo '# edited' >> edge/c.yaml"),
        ["warn check/not-rendered"]
    );
    assert_eq!(
        check_change_for_rules(&repository, "sed -i /missing/d edge/kustomization.yaml"),
        ["warn check/not-compared"]
    );
}

#[test]
#[ignore = "needs helm"]
fn denies_release_that_change_breaks() {
    let repository = create_repository(&[
        ("release.yaml", &build_release("edge", VALUES)),
        ("values.yaml", &build_config_map("values", "  other: a\n")),
    ]);
    for (change, expected) in [
        ("sed -i 's,10.6.0.0/24,null,'", "helm fails"),
        (
            "echo '  valuesFrom: [{kind: ConfigMap, name: values}]' >>",
            r#"ConfigMap \"values\" has no key \"values.yaml\""#,
        ),
        (
            "echo '  valuesFrom: [{kind: ConfigMap, name: values, valuesKey: other}]' >>",
            "is not a map of values",
        ),
        ("echo '  valuesFrom: [' >>", "invalid YAML"),
    ] {
        let output =
            repository.run_shell(&format!("git checkout -q .; {change} release.yaml; {CHECK_CHANGE}"));
        assert!(
            output.stdout.contains("check/render-failed") && output.stdout.contains(expected),
            "{output:?}"
        );
        assert!(!output.stdout.contains("cluster/protected"), "{output:?}");
    }
}

#[test]
fn denies_change_to_release_without_chart() {
    let repository = create_repository(&[("release.yaml", &build_release("edge", VALUES))]);
    let check = |change: &str| {
        repository.collect_findings(&format!("git checkout -q .; {change}; check --old-rev HEAD ."))
    };
    assert_eq!(check("echo '  interval: 1h' >> release.yaml"), ["warn check/not-rendered release.yaml 3"]);
    for change in
        [&format!("{CHANGE_SUBNET} release.yaml"), "sed -i s/1.0.0/2.0.0/ release.yaml", "rm release.yaml"]
    {
        assert_eq!(check(change), ["deny check/unchecked-change release.yaml 3"], "{change}");
    }
    let exception = "echo 'check: {renderedElsewhere: [fleet/edge]}' > .clustergate.yaml";
    assert_eq!(check(&format!("{CHANGE_SUBNET} release.yaml; {exception}")), NO_FINDINGS);
}

#[test]
fn decides_by_name_whether_unavailable_chart_holds_cluster() {
    for (chart, configuration, is_denied) in [
        ("ibm-cluster", "{}", true),
        ("cluster-api-provider-openstack", "{}", false),
        ("openstack-clusters", "{}", false),
        ("workload", "{}", false),
        ("workload", "{clusterCharts: [workload]}", true),
    ] {
        let release = build_release("edge", VALUES).replace("openstack-cluster", chart);
        let repository = create_repository(&[
            ("release.yaml", &release),
            (".clustergate.yaml", &format!("check: {configuration}")),
        ]);
        let findings =
            repository.collect_findings(&format!("{CHANGE_SUBNET} release.yaml; check --old-rev HEAD ."));
        assert_eq!(
            findings,
            Vec::from_iter(is_denied.then_some("deny check/unchecked-change release.yaml 3")),
            "{chart}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn accepts_release_that_command_renders() {
    let repository = create_repository(&[("release.yaml", &build_release("edge", VALUES))]);
    let render = format!(
        "--render 'helm template edge {}'",
        repository.get_root().with_file_name("charts/1").display()
    );
    assert_eq!(
        repository
            .collect_findings(&format!("{CHANGE_SUBNET} release.yaml; check --old-rev HEAD {render} .")),
        NO_FINDINGS
    );
}

#[test]
fn denies_change_if_tool_is_missing() {
    let repository = create_repository(&[
        ("release.yaml", &build_release("release", VALUES)),
        ("edge/kustomization.yaml", "resources: [c.yaml]"),
        ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
    ]);
    let setup = format!(
        "mkdir ../bin; ln -s $(command -v git) ../bin; echo '# edited' >> edge/c.yaml; {CHANGE_SUBNET} release.yaml"
    );
    let output = repository.run_shell(&format!("{setup}; PATH=$PWD/../bin {CHECK_CHANGE}"));
    assert_eq!(output.stdout.matches("check/unchecked-change").count(), 2, "{output:?}");
    assert!(
        output.stdout.contains("helm is not on the PATH")
            && output.stdout.contains("nor kubectl is on the PATH"),
        "{output:?}"
    );
}

#[test]
fn denies_change_to_k0rdent_deployment() {
    let manifest = "apiVersion: k0rdent.mirantis.com/v1beta1\nkind: ClusterDeployment\nmetadata: {name: edge}\nspec: {template: openstack-standalone-cp-1-0-5, config: {workersNumber: 2}}\n";
    let repository = create_repository(&[("edge.yaml", manifest)]);
    assert_eq!(
        check_change(&repository, "sed -i s/2}/3}/ edge.yaml"),
        ["deny check/unchecked-change edge.yaml 3"]
    );
}

#[test]
#[ignore = "needs kubectl"]
fn builds_kustomization_without_its_remote_resource() {
    for entry in [
        "components: [https://git.invalid/base]",
        "bases: [github.com/team/base]",
        "bases: [git@git.invalid:team/base]",
    ] {
        let repository = create_repository(&[
            ("kustomization.yaml", &format!("resources: [c.yaml]\n{entry}\n")),
            ("c.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ]);
        let findings = check_change(&repository, &format!("{CHANGE_SUBNET} c.yaml"));
        assert_eq!(
            findings,
            ["deny openstack/immutable c.yaml 11", "warn check/not-rendered kustomization.yaml 2"],
            "{entry}"
        );
    }
}
