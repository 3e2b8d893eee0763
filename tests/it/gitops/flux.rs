//! Tests of Flux Kustomizations.

use super::fixtures::*;
use crate::check::repository::NO_FINDINGS;

const PATCH: &str = "  patches:
  - target: {kind: OpenStackCluster}
    patch: |
      - op: replace
        path: /spec/managedSubnets/0/cidr
        value: 10.6.0.0/24
";

#[test]
#[ignore = "needs kubectl"]
fn validates_directory_only_with_its_patches() {
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "./edge", PATCH)),
        ("edge/cluster.yaml", &build_cluster("edge", "invalid")),
    ]);
    assert_eq!(repository.collect_findings("check ."), NO_FINDINGS);
    assert_eq!(check_change(&repository, "sed -i s/invalid/other/ edge/cluster.yaml"), NO_FINDINGS);
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} flux.yaml")),
        ["deny openstack/immutable flux.yaml 13"]
    );
}

#[test]
#[ignore = "needs kubectl"]
fn traces_variable_to_its_definition() {
    let fields = "  postBuild:\n    substituteFrom: [{kind: ConfigMap, name: settings}]\n";
    for (definition, files) in [
        ("settings.yaml 5", vec![("settings.yaml", build_config_map("settings", "  SUBNET: 10.6.0.0/24\n"))]),
        (
            "settings/a.env 2",
            vec![
                ("settings/a.env", "OTHER=1\nSUBNET=10.6.0.0/24\n".into()),
                ("settings/kustomization.yaml", "configMapGenerator: [{name: settings, envs: [a.env], options: {disableNameSuffixHash: true}}]".into()),
            ],
        ),
    ] {
        let manifests = [("flux.yaml", build_kustomization("edge", "edge", fields)), ("edge/c.yaml", build_cluster("edge", "${SUBNET}"))];
        let all_files: Vec<_> = files.iter().chain(&manifests).map(|(path, text)| (*path, &**text)).collect();
        let findings = check_change(&create_repository(&all_files), &format!("{CHANGE_SUBNET} {}", files[0].0));
        assert_eq!(findings, [format!("deny openstack/immutable {definition}")]);
    }
}

#[test]
#[ignore = "needs kubectl"]
fn applies_default_only_if_all_variables_are_known() {
    for (post_build, expected) in [
        ("{substitute: {OTHER: a}}", "deny openstack/subnet-cidr edge/c.yaml 11"),
        ("{substituteFrom: [{kind: Secret, name: external}]}", "warn check/unresolved edge/c.yaml 11"),
        ("{}", "warn check/unresolved edge/c.yaml 11"),
    ] {
        let repository = create_repository(&[
            ("flux.yaml", &build_kustomization("edge", "edge", &format!("  postBuild: {post_build}\n"))),
            ("edge/c.yaml", &build_cluster("edge", "${SUBNET:=invalid}")),
        ]);
        assert_eq!(repository.collect_findings("check ."), [expected], "{post_build}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn renders_cycle_once() {
    let repository = create_repository(&[
        ("a/next.yaml", &build_kustomization("b", "b", "")),
        ("b/next.yaml", &build_kustomization("a", "a", "")),
        ("b/cluster.yaml", &build_cluster("edge", "10.6.0.0/24")),
    ]);
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} b/cluster.yaml")),
        ["deny openstack/immutable b/cluster.yaml 11"]
    );
}

#[test]
#[ignore = "needs kubectl and helm"]
fn substitutes_values_of_nested_release() {
    let repository = create_repository(&[
        ("root/kustomization.yaml", "resources: [sync.yaml, edge.yaml]"),
        ("root/sync.yaml", &build_kustomization("root", "root", "")),
        (
            "root/edge.yaml",
            &build_kustomization(
                "edge",
                "release",
                "  postBuild:\n    substitute:\n      SUBNET: 10.6.0.0/24\n",
            ),
        ),
        (
            "release/release.yaml",
            &build_release("edge", "  values:\n    network:\n      subnet: ${SUBNET}\n"),
        ),
    ]);
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} root/edge.yaml")),
        ["deny openstack/immutable root/edge.yaml 10"]
    );
}

#[test]
#[ignore = "needs kubectl"]
fn renders_pinned_tag_from_git() {
    let source = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: fleet}\nspec: {url: https://git.invalid/fleet, ref: {tag: v1}}\n";
    let repository = create_repository(&[
        ("source.yaml", source),
        ("flux.yaml", &build_kustomization("edge", "edge", "")),
        ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
    ]);
    repository
        .run_shell(&format!("git tag v1; {CHANGE_SUBNET} edge/c.yaml; git commit -qam second; git tag v2"))
        .assert_success();
    assert_eq!(
        check_change(&repository, "sed -i s/v1}/v2}/ source.yaml"),
        ["deny openstack/immutable flux.yaml 3"]
    );
    assert_eq!(
        check_change(&repository, "sed -i s/v1}/v3}/ source.yaml"),
        ["deny check/unchecked-change flux.yaml 3"]
    );
}

#[test]
#[ignore = "needs kubectl"]
fn omits_files_that_source_ignores() {
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "edge", "")),
        ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ("edge/notes.yaml", "text: not a manifest"),
        (".sourceignore", "notes.yaml"),
    ]);
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} edge/c.yaml")),
        ["deny openstack/immutable edge/c.yaml 11"]
    );
    assert_eq!(check_change(&repository, "rm .sourceignore"), ["deny check/render-failed flux.yaml 3"]);
}

#[test]
#[ignore = "needs kubectl"]
fn compares_with_copy_of_repository() {
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "edge", PATCH)),
        ("edge/c.yaml", &build_cluster("edge", "10.5.0.0/24")),
    ]);
    let command_line =
        format!("mkdir ../old; cp -r * ../old; {CHANGE_SUBNET} flux.yaml; check --old ../old .");
    assert_eq!(repository.collect_findings(&command_line), ["deny openstack/immutable flux.yaml 13"]);
}

#[test]
#[ignore = "needs kubectl"]
fn builds_through_symbolic_links() {
    let repository = create_repository(&[
        (
            "flux.yaml",
            &build_kustomization("edge", "edge", "  targetNamespace: fleet\n")
                .replace("GitRepository", "OCIRepository"),
        ),
        ("edge/kustomization.yaml", "resources: [../link]"),
        ("base/kustomization.yaml", "resources: [c.yaml]"),
        ("shared.txt", &build_cluster("edge", "10.6.0.0/24")),
    ]);
    repository
        .run_shell("ln -s base link; ln -s ../shared.txt base/c.yaml; git add -A; git commit -qm links")
        .assert_success();
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} shared.txt")),
        ["deny openstack/immutable base/c.yaml 11"]
    );
}

#[test]
#[ignore = "needs kubectl"]
fn prints_topology_of_deployment() {
    let repository = create_repository(&[(
        "flux.yaml",
        &build_kustomization("edge", "edge", "  targetNamespace: deployed\n"),
    )]);
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/topology");
    let output = repository.run_shell(&format!("cp -r {examples} edge; \"$CLUSTERGATE\" render flux.yaml"));
    assert!(output.status == 0 && output.stdout.contains("namespace: deployed"), "{output:?}");
}

#[test]
#[ignore = "needs helm"]
fn denies_removal_of_last_deployment_of_local_chart() {
    for manifest in [build_local_release("edge", ""), build_application("edge", "    path: chart\n")] {
        let repository = create_repository_with_chart(&[("edge.yaml", &manifest)], "chart");
        let rules = check_change_for_rules(&repository, "rm edge.yaml");
        assert_eq!(rules, ["deny cluster/protected", "warn check/not-rendered"], "{manifest}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn warns_of_update_that_flux_does_not_send() {
    for annotation in ["ssa: IfNotPresent", "ssa: Ignore", "reconcile: disabled"] {
        let fields =
            format!("  commonMetadata: {{annotations: {{kustomize.toolkit.fluxcd.io/{annotation}}}}}\n");
        let repository = create_repository(&[
            ("flux.yaml", &build_kustomization("edge", "edge", &fields)),
            ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ]);
        assert_eq!(
            check_change(&repository, &format!("{CHANGE_SUBNET} edge/c.yaml")),
            ["warn openstack/immutable edge/c.yaml 11"],
            "{annotation}"
        );
    }
}

#[test]
#[ignore = "needs kubectl"]
fn builds_empty_kustomization_and_drops_unknown_fields() {
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "edge", "")),
        ("edge/kustomization.yaml", "kind: Kustomization\nresources:\n- c.yaml\n"),
        ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
    ]);
    for (change, expected) in [
        ("sed -i /c.yaml/d edge/kustomization.yaml", "deny cluster/protected"),
        ("echo > edge/kustomization.yaml", "deny cluster/protected"),
        (
            &format!("echo 'owner: team' >> edge/kustomization.yaml; {CHANGE_SUBNET} edge/c.yaml"),
            "deny openstack/immutable",
        ),
        (
            "echo 'helmCharts: [{name: openstack-cluster}]' >> edge/kustomization.yaml",
            "deny check/render-failed",
        ),
    ] {
        assert_eq!(check_change_for_rules(&repository, change), [expected], "{change}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn merges_images_with_those_of_kustomization() {
    let images = "images: [{name: old, newName: renamed, newTag: a}]";
    let configuration = "images: [{kind: OpenStackCluster, path: spec/managedSubnets/cidr}]";
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "edge", "  images: [{name: old, newTag: b}]\n")),
        ("edge/kustomization.yaml", &format!("resources: [c.yaml]\nconfigurations: [fields.yaml]\n{images}")),
        ("edge/fields.yaml", configuration),
        ("edge/c.yaml", &build_cluster("edge", "old")),
    ]);
    let output = repository.run_shell("check .");
    assert!(output.stdout.contains("renamed:b"), "{output:?}");
}

#[test]
#[ignore = "needs kubectl"]
fn denies_removal_of_variable_that_is_still_required() {
    let fields =
        "  postBuild:\n    substitute:\n      SUBNET: 10.6.0.0/24\n      OTHER: a\n      UNUSED: b\n";
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "edge", fields)),
        ("edge/c.yaml", &build_cluster("edge", "${SUBNET}")),
        ("edge/settings.yaml", &build_config_map("settings", "  a: $${UNUSED}\n  b: ${UNUSED:=c}\n")),
    ]);
    assert_eq!(
        check_change(&repository, "sed -i /SUBNET/d flux.yaml"),
        ["deny check/render-failed flux.yaml 3"]
    );
    assert_eq!(check_change(&repository, "sed -i /UNUSED/d flux.yaml"), NO_FINDINGS);
    let external = "sed -i 's/  SUBNET.*//' flux.yaml; echo '    substituteFrom: [{kind: Secret, name: a}]' >> flux.yaml";
    assert_eq!(check_change_for_rules(&repository, external), ["warn check/unresolved"]);
}

#[test]
fn denies_removal_beside_unused_chart_unless_it_has_changed() {
    let repository =
        create_repository_with_chart(&[("c.yaml", &build_cluster("edge", "10.6.0.0/24"))], "chart");
    assert_eq!(
        check_change_for_rules(&repository, "rm c.yaml"),
        ["deny cluster/protected", "warn check/not-rendered"]
    );
    assert_eq!(
        check_change_for_rules(&repository, "rm c.yaml; echo 'name: edge' >> chart/values.yaml"),
        ["warn cluster/removed", "warn check/not-rendered"]
    );
}
