//! Tests of which deployments are rendered, and of which inputs they get from other builds.

use super::fixtures::*;
use crate::check::repository::NO_FINDINGS;

const VALUES: &str = "  values:\n    network:\n      subnet: 10.6.0.0/24\n";
const VALUES_FROM: &str = "  valuesFrom: [{kind: ConfigMap, name: values}]\n";
const VALUES_ENTRY: &str = "  values.yaml: |\n    network:\n      subnet: 10.6.0.0/24\n";

#[test]
#[ignore = "needs kubectl and helm"]
fn validates_release_if_only_its_input_is_checked() {
    let generator =
        "configMapGenerator: [{name: values, files: [values.yaml], options: {disableNameSuffixHash: true}}]";
    let source = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {name: chart}\n\
        spec:\n  url: oci://registry.invalid/openstack-cluster\n  ref: {tag: 1.0.0}\n";
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: oci}\n\
        spec: {chartRef: {kind: OCIRepository, name: chart}}\n";
    let repository = create_repository(&[
        ("edge.yaml", &build_release("edge", VALUES_FROM)),
        ("settings/kustomization.yaml", generator),
        ("settings/values.yaml", "network:\n  subnet: 10.6.0.0/24\n"),
        ("oci.yaml", release),
        ("source.yaml", source),
    ]);
    repository.run_shell(&format!("{CHANGE_SUBNET} settings/values.yaml; sed -i s/1.0.0/2.0.0/ source.yaml"));
    for (file, line) in [("settings/values.yaml", 2), ("source.yaml", 6)] {
        let findings =
            repository.collect_findings(&format!("check --old-rev HEAD --charts ../charts {file}"));
        assert_eq!(findings, [format!("deny openstack/immutable {file} {line}")]);
    }
}

#[test]
#[ignore = "needs kubectl and helm"]
fn uses_values_object_of_overlay_that_own_root_deploys() {
    let build_root = |overlay| {
        format!(
            "{}---\n{}",
            build_kustomization("settings", overlay, ""),
            build_kustomization("edge", "edge", "")
        )
    };
    let repository = create_repository(&[
        ("roots/a.yaml", &build_root("settings/base")),
        ("roots/b.yaml", &build_root("settings/b")),
        ("edge/release.yaml", &build_release("edge", VALUES_FROM)),
        ("settings/base/kustomization.yaml", "resources: [values.yaml]"),
        ("settings/base/values.yaml", &build_config_map("values", VALUES_ENTRY)),
        ("settings/b/kustomization.yaml", "resources: [../base]\npatches: [{path: patch.yaml}]"),
        ("settings/b/patch.yaml", &build_config_map("values", VALUES_ENTRY)),
    ]);
    for file in ["settings/base/values.yaml", "settings/b/patch.yaml"] {
        let findings = check_change(&repository, &format!("{CHANGE_SUBNET} {file}"));
        assert_eq!(findings, [format!("deny openstack/immutable {file} 7")]);
    }
}

#[test]
#[ignore = "needs kubectl and helm"]
fn ignores_excluded_files_in_both_revisions() {
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "edge", "")),
        ("edge/release.yaml", &build_release("edge", &format!("{VALUES}{VALUES_FROM}"))),
        ("values.yaml", &build_config_map("values", VALUES_ENTRY)),
    ]);
    repository.run_shell(&format!("{CHANGE_SUBNET} edge/release.yaml"));
    let check_without = |path| repository.collect_findings(&format!("{CHECK_CHANGE} --exclude {path}"));
    let denial = "deny openstack/immutable edge/release.yaml 12";
    assert_eq!(check_without("flux.yaml"), [denial]);
    assert_eq!(check_without("edge"), NO_FINDINGS);
    assert_eq!(check_without("values.yaml"), [denial, "warn check/unresolved edge/release.yaml 3"]);
}

#[test]
#[ignore = "needs kubectl and helm"]
fn distinguishes_equal_names_in_different_target_clusters() {
    let build_target =
        |name| build_kustomization(name, name, &format!("  kubeConfig: {{secretRef: {{name: {name}}}}}\n"));
    let repository = create_repository(&[
        ("flux.yaml", &["a", "b"].map(build_target).join("---\n")),
        ("a/release.yaml", &build_release("edge", VALUES)),
        ("b/release.yaml", &build_release("edge", VALUES)),
    ]);
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} */release.yaml")),
        ["deny openstack/immutable a/release.yaml 12", "deny openstack/immutable b/release.yaml 12"]
    );
    assert_eq!(check_change(&repository, "sed -i 's/{name: a}/{name: renamed}/' flux.yaml"), NO_FINDINGS);
}

#[test]
#[ignore = "needs helm"]
fn renders_last_of_repeated_releases() {
    let repository = create_repository(&[("release.yaml", &build_release("edge", VALUES))]);
    let change = "echo --- >> release.yaml; git show HEAD:release.yaml | sed s/10.6/10.7/ >> release.yaml";
    assert_eq!(check_change(&repository, change), ["deny openstack/immutable release.yaml 25"]);
}

#[test]
#[ignore = "needs kubectl and helm"]
fn applies_last_matching_pattern_of_sourceignore() {
    let repository = create_repository(&[
        ("root/kustomization.yaml", "resources: [flux.yaml]"),
        ("root/flux.yaml", &build_kustomization("edge", "edge", "")),
        ("edge/cluster.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ("edge/settings.yaml", &build_config_map("settings", "")),
    ]);
    let check_patterns =
        |text| check_change_for_rules(&repository, &format!("printf '{text}' > .sourceignore"));
    assert_eq!(check_patterns("cluster.yaml"), ["deny cluster/protected"]);
    assert_eq!(check_patterns("*.yaml\\n!/edge\\n!/root"), NO_FINDINGS);
}

#[test]
#[ignore = "needs helm"]
fn denies_change_if_submodule_with_chart_is_missing() {
    let source = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: charts}\n\
        spec: {url: 'https://git.invalid/fleet'}\n";
    let release = build_release("edge", VALUES)
        .replace("openstack-cluster", "vendor/openstack-cluster")
        .replace("HelmRepository", "GitRepository");
    let repository = create_repository(&[
        (".gitmodules", "[submodule \"vendor\"]\n\tpath = vendor\n\turl = https://git.invalid/charts\n"),
        ("source.yaml", source),
        ("release.yaml", &release),
    ]);
    let change = format!("git remote add origin https://git.invalid/fleet; {CHANGE_SUBNET} release.yaml");
    assert_eq!(check_change(&repository, &change), ["deny check/unchecked-change release.yaml 3"]);
}

#[test]
#[ignore = "needs kubectl and helm"]
fn substitutes_variables_in_values_object_of_other_kustomization() {
    let post_build = "  postBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}\n";
    for (root_file, text) in [
        ("root/kustomization.yaml", "resources: [settings.yaml, edge.yaml, variables.yaml]"),
        ("root/README.md", "Flux generates the kustomization."),
    ] {
        let repository = create_repository(&[
            (root_file, text),
            ("root/settings.yaml", &build_kustomization("settings", "settings", post_build)),
            ("root/edge.yaml", &build_kustomization("edge", "edge", "")),
            ("root/variables.yaml", &build_config_map("variables", "  subnet: 10.6.0.0/24\n")),
            (
                "settings/values.yaml",
                &build_config_map("values", &VALUES_ENTRY.replace("10.6.0.0/24", "${subnet}")),
            ),
            ("edge/release.yaml", &build_release("edge", VALUES_FROM)),
        ]);
        let findings = check_change(&repository, &format!("{CHANGE_SUBNET} root/variables.yaml"));
        assert_eq!(findings, ["deny openstack/immutable root/variables.yaml 5"], "{root_file}");
    }
}

#[test]
#[ignore = "needs kubectl and helm"]
fn finds_cluster_in_chart_whose_name_is_variable() {
    let post_build = "  postBuild: {substitute: {chart: openstack-cluster}}\n";
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "edge", post_build)),
        ("edge/release.yaml", &build_release("edge", VALUES).replace("openstack-cluster", "${chart}")),
    ]);
    let findings = check_change(&repository, &format!("{CHANGE_SUBNET} edge/release.yaml"));
    assert_eq!(findings, ["deny openstack/immutable edge/release.yaml 12"]);
}

#[test]
#[ignore = "needs helm"]
fn denies_change_if_chart_with_cluster_has_missing_dependency() {
    for (dependency, template, expected) in [
        ("openstack-cluster", String::new(), &["deny check/unchecked-change"][..]),
        ("addons", build_cluster("edge", "10.6.0.0/24"), &["deny check/unchecked-change"]),
        ("addons", String::new(), &[]),
    ] {
        let metadata = format!(
            "apiVersion: v2\nname: site\nversion: 1.0.0\n\
             dependencies: [{{name: {dependency}, version: 9.0.0, repository: 'https://charts.invalid'}}]\n"
        );
        let repository = create_repository(&[
            ("../charts/site/Chart.yaml", &metadata),
            ("../charts/site/templates/all.yaml", &template),
            ("release.yaml", &build_release("edge", VALUES).replace("openstack-cluster", "site")),
        ]);
        let findings = check_change_for_rules(&repository, &format!("{CHANGE_SUBNET} release.yaml"));
        assert_eq!(findings, expected, "{dependency}");
    }
}

#[test]
#[ignore = "needs helm"]
fn finds_cluster_in_packaged_chart_of_repository() {
    let release = build_release("edge", VALUES)
        .replace("openstack-cluster", "vendor/site.tgz")
        .replace("HelmRepository", "GitRepository");
    let repository = create_repository(&[("release.yaml", &release)]);
    let setup = "mkdir vendor; tar czf vendor/site.tgz -C ../charts 1; git add -A; git commit -qm chart";
    let findings = check_change(&repository, &format!("{setup}; {CHANGE_SUBNET} release.yaml"));
    assert_eq!(findings, ["deny openstack/immutable release.yaml 12"]);
}

#[test]
#[ignore = "needs helm"]
fn renders_unchanged_chart_with_other_name_for_removed_namespace() {
    let repository = create_repository_with_chart(
        &[
            ("../charts/site/Chart.yaml", "apiVersion: v2\nname: site\nversion: 1.0.0\n"),
            ("site.yaml", &build_release("site", "").replace("openstack-cluster", "site")),
            ("namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: fleet}\n"),
        ],
        "../charts/site",
    );
    assert_eq!(check_change_for_rules(&repository, "rm namespace.yaml"), ["deny cluster/protected"]);
}

#[test]
#[ignore = "needs kubectl and helm"]
fn selects_values_object_by_target_namespace() {
    let build_settings = |name| build_kustomization(name, name, &format!("  targetNamespace: {name}\n"));
    let manifests = [build_settings("fleet"), build_settings("other"), build_release("edge", VALUES_FROM)];
    let repository = create_repository(&[
        ("flux.yaml", &manifests.join("---\n")),
        ("fleet/values.yaml", &build_config_map("values", VALUES_ENTRY)),
        ("other/values.yaml", &build_config_map("values", &VALUES_ENTRY.replace("/24", "/16"))),
    ]);
    let findings = check_change(&repository, &format!("{CHANGE_SUBNET} fleet/values.yaml"));
    assert_eq!(findings, ["deny openstack/immutable fleet/values.yaml 7"]);
    assert_eq!(check_change(&repository, &format!("{CHANGE_SUBNET} other/values.yaml")), NO_FINDINGS);
}
