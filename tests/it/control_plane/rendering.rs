//! Tests `check` with kustomize and Helm. Each finding must be located at the source line that sets the value.

use crate::check::format_findings;
use crate::check::repository::{
    NO_FINDINGS, TestRepository, build_cluster_yaml, build_new_cluster_yaml, build_old_cluster_yaml,
};

const OVERLAY: &str = "prod/kustomization.yaml";

fn create_repository_with_base(files: &[(&str, &str)]) -> TestRepository {
    let base = build_old_cluster_yaml();
    TestRepository::new(
        &[&[("base/kustomization.yaml", "resources: [c.yaml]"), ("base/c.yaml", &base)], files].concat(),
    )
}

#[test]
#[ignore = "needs kubectl"]
fn locates_finding_at_line_that_sets_value() {
    let (invalid_cluster, valid_cluster) = (build_cluster_yaml("edge", "lan"), build_new_cluster_yaml());
    let inline_patch = format!("patches:\n- patch: |\n    {}", invalid_cluster.replace('\n', "\n    "));
    let operations = "patches:\n- target: {kind: OpenStackCluster, name: 'ed.*'}\n  patch: |-\n    - {op: add, path: /spec/tags, value: [a]}\n    - op: replace\n      path: /spec/managedSubnets/0/cidr\n      value: lan\n";
    let replacement = "replacements:\n- source: {kind: ConfigMap, fieldPath: data.cidr}\n  targets:\n  - select: {kind: OpenStackCluster}\n    fieldPaths: [spec.managedSubnets.0.cidr]\n";
    let generated = format!("{replacement}configMapGenerator: [{{name: a, literals: [cidr=lan]}}]");
    let repository = create_repository_with_base(&[
        ("prod/bad.yaml", &invalid_cluster),
        ("prod/good.yaml", &valid_cluster),
        ("prod/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  cidr: lan\n"),
        (
            "part/kustomization.yaml",
            "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: ../prod/bad.yaml}]",
        ),
    ]);
    for (extra_resources, lines, expected_location) in [
        ("", "namePrefix: prod-\npatches: [{path: good.yaml}, {path: bad.yaml}]", "prod/bad.yaml 6 11"),
        ("", "namespace: prod\ncomponents: [../part]", "prod/bad.yaml 6 11"),
        ("", &inline_patch, "prod/kustomization.yaml 9 15"),
        ("", operations, "prod/kustomization.yaml 8 14"),
        (", map.yaml", replacement, "prod/map.yaml 5 9"),
        ("", &generated, "prod/kustomization.yaml 6 18"),
    ] {
        repository.write_files(&[(OVERLAY, &format!("resources: [../base{extra_resources}]\n{lines}"))]);
        let output = repository.run_shell(&format!("check {OVERLAY}"));
        assert_eq!(
            format_findings(&output, &["file", "line", "column", "provenance"]),
            [format!("{expected_location} as built from prod")],
            "{lines}"
        );
    }
}

#[test]
#[ignore = "needs kubectl"]
fn reports_base_violation_once_unless_overlay_fixes_it() {
    let fixing_overlay = "resources: [../base]\npatches: [{path: patch.yaml}]";
    let repository = create_repository_with_base(&[
        (OVERLAY, fixing_overlay),
        ("prod/patch.yaml", &build_new_cluster_yaml()),
    ]);
    assert_eq!(
        repository
            .write_files(&[("base/c.yaml", &build_cluster_yaml("edge", "lan"))])
            .collect_findings("check ."),
        NO_FINDINGS
    );
    repository.write_files(&[
        ("a/kustomization.yaml", "resources: [../base]"),
        ("b/kustomization.yaml", "resources: [../base]"),
    ]);
    assert_eq!(
        format_findings(&repository.run_shell("check base"), &["file", "line", "provenance"]),
        ["base/c.yaml 6 as built from a, b"]
    );
}

#[test]
#[ignore = "needs kubectl"]
fn builds_both_revisions_and_matches_objects_per_kustomization() {
    let overlay = "resources: [../base]\npatches: [{path: patch.yaml}]";
    let repository = create_repository_with_base(&[
        (OVERLAY, overlay),
        ("prod/patch.yaml", &build_new_cluster_yaml()),
        ("dev/kustomization.yaml", "resources: [../base]"),
    ]);
    assert_eq!(repository.collect_findings("cp -r . ../old; check --old-rev HEAD ."), NO_FINDINGS);
    assert_eq!(
        repository.collect_findings("cp -r prod new; check --old-rev HEAD new; rm -r new"),
        NO_FINDINGS
    );
    repository.write_files(&[("prod/patch.yaml", &build_old_cluster_yaml())]);
    for arguments in [
        "--old-rev HEAD .",
        "--old-rev HEAD prod/patch.yaml",
        "--old ../old .",
        "--old-rev HEAD . --render 'kubectl kustomize prod'",
    ] {
        assert_eq!(
            repository.collect_findings(&format!("check {arguments}")),
            ["deny openstack/immutable prod/patch.yaml 6"],
            "{arguments}"
        );
    }
    assert_eq!(repository.collect_findings("check --old-rev HEAD dev"), NO_FINDINGS);
    assert_eq!(
        repository.collect_findings("mv prod live; check --old-rev HEAD live"),
        ["deny openstack/immutable live/patch.yaml 6"]
    );
    // After the overlays are deleted, the remaining base applies nothing, and is not compared with their old objects.
    assert_eq!(
        repository.collect_findings("rm -r live dev; check --old-rev HEAD ."),
        ["warn cluster/removed base/c.yaml 3"]
    );
}

#[test]
#[ignore = "needs kubectl"]
fn reads_annotations_from_kustomization_and_scopes_hostnames_per_build() {
    let service = "apiVersion: v1\nkind: Service\nmetadata:\n  name: shop\nspec: {type: LoadBalancer, loadBalancerClass: tailscale}\n";
    let build_overlay = |prefix: &str| {
        format!(
            "resources: [../base]\nnamePrefix: {prefix}\ncommonAnnotations:\n  tailscale.com/proxy-group: front\n  tailscale.com/hostname: shop\n"
        )
    };
    let repository = create_repository_with_base(&[
        ("base/c.yaml", service),
        ("a/kustomization.yaml", &build_overlay("a-")),
        ("b/kustomization.yaml", &build_overlay("b-")),
    ]);
    assert_eq!(repository.collect_findings("check ."), NO_FINDINGS);
    repository.write_files(&[(OVERLAY, "resources: [../a, ../b]")]);
    assert_eq!(
        repository.collect_findings("check ."),
        ["warn tailscale/hostname-taken b/kustomization.yaml 5"]
    );
}

#[test]
#[ignore = "needs helm"]
fn renders_chart_at_both_revisions_and_locates_finding_in_values() {
    let template = format!(
        "{{{{- if true }}}}\n{}{{{{- end }}}}\n",
        build_cluster_yaml("edge", "{{ .Values.network.range }}")
    );
    let repository = TestRepository::new(&[
        ("chart/Chart.yaml", "apiVersion: v2\nname: edge\nversion: 0.1.0\n"),
        ("chart/values.yaml", "network:\n  range: 10.6.0.0/24\n"),
        ("chart/templates/c.yaml", &template),
        ("prod.yaml", "{}"),
    ]);
    let command = "check --old-rev HEAD . --render 'helm template chart -f prod.yaml'";
    assert_eq!(repository.collect_findings(command), NO_FINDINGS);
    for (file, text, line) in [
        ("chart/values.yaml", "network:\n  range: 10.7.0.0/24\n", 2),
        ("prod.yaml", "other: 10.8.0.0/24\nnetwork:\n  range: 10.8.0.0/24\n", 3),
        ("chart/templates/c.yaml", &template.replace("{{ .Values.network.range }}", "10.8.0.0/24"), 7),
    ] {
        assert_eq!(
            repository.write_files(&[(file, text)]).collect_findings(command),
            [format!("deny openstack/immutable {file} {line}")]
        );
    }
}
