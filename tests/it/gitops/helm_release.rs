//! Tests of the charts and values of HelmReleases, and of a kustomization's `helmCharts`.

use super::fixtures::*;
use crate::check::repository::{NO_FINDINGS, build_old_cluster_yaml};

const VALUES: &str = "  values:\n    network:\n      subnet: 10.6.0.0/24\n";
const VALUES_FROM: &str = "  valuesFrom: [{kind: ConfigMap, name: values}]\n";
const VALUES_ENTRY: &str = "  values.yaml: |\n    # The nodes.\n    network:\n      subnet: 10.6.0.0/24\n";

fn build_secret(entries: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: values}}\nstringData:\n{entries}")
}

#[test]
#[ignore = "needs helm"]
fn traces_finding_to_value_or_version() {
    let repository = create_repository(&[
        ("inline.yaml", &build_release("inline", VALUES)),
        ("default.yaml", &build_release("default", "")),
        ("external.yaml", &build_release("external", VALUES_FROM)),
        ("values.yaml", &build_config_map("values", VALUES_ENTRY)),
    ]);
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} inline.yaml")),
        ["deny openstack/immutable inline.yaml 12"]
    );
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} values.yaml")),
        ["deny openstack/immutable values.yaml 8"]
    );
    assert_eq!(
        check_change(&repository, "sed -i s/1.0.0/2.0.0/ default.yaml inline.yaml"),
        ["deny openstack/immutable default.yaml 8"]
    );
}

#[test]
#[ignore = "needs helm"]
fn reads_files_with_crlf_and_byte_order_mark() {
    let convert = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let repository = create_repository(&[
        ("release.yaml", &convert(build_release("edge", VALUES_FROM))),
        ("values.yaml", &convert(build_config_map("values", VALUES_ENTRY))),
    ]);
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} values.yaml")),
        ["deny openstack/immutable values.yaml 8"]
    );
}

#[test]
#[ignore = "needs kubectl and helm"]
fn uses_values_object_of_own_overlay() {
    let overlay = "resources: [../base]\nconfigMapGenerator: [{name: values, namespace: fleet, files: [values.yaml], options: {disableNameSuffixHash: true}}]";
    let repository = create_repository(&[
        ("base/kustomization.yaml", "resources: [release.yaml]"),
        ("base/release.yaml", &build_release("cluster", VALUES_FROM)),
        ("a/kustomization.yaml", overlay),
        ("a/values.yaml", "network:\n  subnet: 10.6.0.0/24\n"),
        ("b/kustomization.yaml", overlay),
        ("b/values.yaml", "network:\n  subnet: 10.9.0.0/24\n"),
    ]);
    assert_eq!(
        check_change(&repository, &format!("{CHANGE_SUBNET} a/values.yaml")),
        ["deny openstack/immutable a/values.yaml 2"]
    );
    let findings = check_change_for_rules(&repository, "sed -i /Generator/d a/kustomization.yaml");
    assert_eq!(findings, ["deny check/render-failed"]);
}

#[test]
#[ignore = "needs helm"]
fn warns_of_value_without_effect() {
    let repository = create_repository(&[("release.yaml", &build_release("edge", VALUES))]);
    assert_eq!(
        check_change(&repository, "echo '      subnte: 10.7.0.0/24' >> release.yaml"),
        ["warn check/no-effect release.yaml 13"]
    );
    assert_eq!(check_change(&repository, "echo '  interval: 1h' >> release.yaml"), NO_FINDINGS);
}

#[test]
#[ignore = "needs helm"]
fn ignores_new_ciphertext() {
    let entry = "  values.yaml: |\n    token: ENC[AES256_GCM,data:b2xk,type:str]\n    sops: {mac: b2xk}\n";
    let fields = format!("  valuesFrom: [{{kind: Secret, name: values}}]\n{VALUES}");
    let repository = create_repository(&[
        ("release.yaml", &build_release("edge", &fields)),
        ("secret.yaml", &build_secret(entry)),
    ]);
    assert_eq!(check_change(&repository, "sed -i s/b2xk/bmV3/ secret.yaml"), NO_FINDINGS);
}

#[test]
#[ignore = "needs helm"]
fn redacts_value_from_secret() {
    let repository = create_repository(&[
        ("release.yaml", &build_release("edge", "  valuesFrom: [{kind: Secret, name: values}]\n")),
        ("secret.yaml", &build_secret(VALUES_ENTRY)),
    ]);
    for format in ["text", "json", "github", "sarif"] {
        let output =
            repository.run_shell(&format!("{CHANGE_SUBNET} secret.yaml; {CHECK_CHANGE} --format {format}"));
        assert!(
            output.stdout.contains("openstack/immutable") && output.stdout.contains("secret.yaml"),
            "{output:?}"
        );
        assert!(!format!("{output:?}").contains(".0.0/24"), "{output:?}");
    }
}

#[test]
#[ignore = "needs helm"]
fn treats_template_error_as_unavailable_input_if_values_are_unknown() {
    let fields = format!("  valuesFrom: [{{kind: Secret, name: sealed}}]\n{VALUES}");
    let repository = create_repository(&[("release.yaml", &build_release("edge", &fields))]);
    assert_eq!(
        repository.collect_findings("check --charts ../charts ."),
        ["warn check/unresolved release.yaml 3"]
    );
    assert_eq!(
        check_change(&repository, "sed -i 's,10.6.0.0/24,null,' release.yaml"),
        ["deny check/unchecked-change release.yaml 3"]
    );
}

#[test]
#[ignore = "needs helm"]
fn validates_change_of_chart_in_repository() {
    let release = build_release("edge", "")
        .replace("openstack-cluster", "./chart")
        .replace("HelmRepository", "GitRepository");
    let repository = create_repository_with_chart(&[("release.yaml", &release)], "chart");
    assert_eq!(repository.collect_findings("check ."), NO_FINDINGS);
    assert_eq!(
        check_change(&repository, "sed -i s/10.1/10.7/ chart/values.yaml"),
        ["deny openstack/immutable chart/values.yaml 2"]
    );
    let change = "sed -i 's,cidr: .*,cidr: 10.7.0.0/24,' chart/templates/cluster.yaml";
    assert_eq!(
        check_change(&repository, change),
        ["deny openstack/immutable chart/templates/cluster.yaml 11"]
    );
}

#[test]
#[ignore = "needs kubectl and helm"]
fn inflates_charts_of_kustomization() {
    let kustomization = "helmCharts:\n- {name: openstack-cluster, version: 1.0.0, repo: 'https://charts.invalid', releaseName: edge, valuesFile: values.yaml}\n";
    let repository = create_repository(&[
        ("edge/kustomization.yaml", kustomization),
        ("edge/values.yaml", "network:\n  subnet: 10.6.0.0/24\n"),
    ]);
    let change = format!("{CHANGE_SUBNET} edge/values.yaml");
    assert_eq!(check_change(&repository, &change), ["deny openstack/immutable edge/values.yaml 2"]);
    assert_eq!(
        repository.collect_findings(&format!("{change}; check --old-rev HEAD .")),
        ["deny check/unchecked-change edge/kustomization.yaml 2"]
    );
}

#[test]
#[ignore = "needs helm"]
fn compares_renamed_values_file_of_command() {
    let repository = create_repository(&[(
        "old.yaml",
        "# The nodes of the cluster at the edge.\nnetwork:\n  subnet: 10.6.0.0/24\n",
    )]);
    let command_line = format!(
        "git mv old.yaml new.yaml; {CHANGE_SUBNET} new.yaml; check --old-rev HEAD --render 'helm template a {} -f new.yaml'",
        repository.get_root().with_file_name("charts/1").display()
    );
    assert_eq!(repository.collect_findings(&command_line), ["deny openstack/immutable new.yaml 3"]);
}

#[test]
#[ignore = "needs helm"]
fn renders_release_whose_name_has_variable() {
    let repository = create_repository(&[("release.yaml", &build_release("'${CLUSTER_NAME}-1'", VALUES))]);
    let findings = check_change(&repository, &format!("{CHANGE_SUBNET} release.yaml"));
    assert_eq!(findings, ["deny openstack/immutable release.yaml 12"]);
}

#[test]
#[ignore = "needs helm"]
fn skips_validations_of_chart_that_controller_would_pass() {
    let repository = create_repository(&[
        ("../charts/1/values.schema.json", r#"{"required": ["absent"]}"#),
        (
            "release.yaml",
            &build_release("edge", &format!("{VALUES}  upgrade: {{disableSchemaValidation: true}}\n")),
        ),
    ]);
    let change =
        format!("echo \"kubeVersion: '>=1.99.0-0'\" >> ../charts/1/Chart.yaml; {CHANGE_SUBNET} release.yaml");
    assert_eq!(check_change(&repository, &change), ["deny openstack/immutable release.yaml 12"]);
}

#[test]
#[ignore = "needs kubectl and helm"]
fn redacts_variable_from_secret_in_render_error() {
    let post_build = "  postBuild: {substituteFrom: [{kind: Secret, name: values}]}\n";
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("edge", "edge", post_build)),
        ("secret.yaml", &build_secret("  site: undisclosed\n")),
        ("edge/release.yaml", &build_release("'edge-${site}'", "")),
    ]);
    let output = repository.run_shell(&format!("sed -i s/1.0.0/9.0.0/ edge/release.yaml; {CHECK_CHANGE}"));
    assert!(output.stdout.contains("check/unchecked-change"), "{output:?}");
    assert!(!format!("{output:?}").contains("undisclosed"), "{output:?}");
}

#[test]
#[ignore = "needs kubectl and helm"]
fn traces_patch_of_inflated_chart() {
    let kustomization = "helmCharts: [{name: openstack-cluster, version: 1.0.0, repo: 'https://charts.invalid', releaseName: edge}]\n\
        patches: [{path: patch.yaml}]\n";
    let repository = create_repository(&[
        ("kustomization.yaml", kustomization),
        ("patch.yaml", &build_old_cluster_yaml()),
    ]);
    let findings = check_change(&repository, &format!("{CHANGE_SUBNET} patch.yaml"));
    assert_eq!(findings, ["deny openstack/immutable patch.yaml 6"]);
}

#[test]
#[ignore = "needs helm"]
fn reports_only_failure_if_required_values_are_lost() {
    let repository = create_repository(&[
        ("release.yaml", &build_release("edge", VALUES_FROM)),
        ("values.yaml", &build_config_map("values", VALUES_ENTRY)),
    ]);
    assert_eq!(check_change(&repository, "rm values.yaml"), ["deny check/render-failed release.yaml 3"]);
    let change = "echo 'other: [' >> values.yaml";
    assert_eq!(check_change(&repository, change), ["deny check/render-failed values.yaml 1"]);
}

#[test]
#[ignore = "needs helm"]
fn accepts_repair_of_release_with_placeholder() {
    let values = "  values:\n    token: ${TOKEN}\n    network:\n      subnet: null\n";
    let repository = create_repository(&[("release.yaml", &build_release("edge", values))]);
    let findings = check_change_for_rules(&repository, "sed -i s,null,10.6.0.0/24, release.yaml");
    assert_eq!(findings, ["warn check/not-compared"]);
}

#[test]
#[ignore = "needs helm"]
fn renders_chart_of_inline_oci_repository() {
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: edge, namespace: fleet}
spec:
  chart:
    kind: OCIRepository
    spec:
      url: oci://registry.invalid/charts/openstack-cluster
      ref: {tag: 1.0.0}
";
    let repository = create_repository(&[
        ("root/kustomization.yaml", "resources: [release.yaml]"),
        ("root/release.yaml", release),
    ]);
    assert_eq!(
        check_change(&repository, "sed -i s/1.0.0/2.0.0/ root/release.yaml"),
        ["deny openstack/immutable root/release.yaml 9"]
    );
}

#[test]
#[ignore = "needs kubectl and helm"]
fn applies_post_renderers_of_beta_versions() {
    for patches in [
        "patchesStrategicMerge:
      - {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackCluster, metadata: {name: edge}, spec: {managedSubnets: [{cidr: 10.6.0.0/24}]}}",
        "patchesJson6902:
      - {target: {kind: OpenStackCluster}, patch: [{op: replace, path: /spec/managedSubnets/0/cidr, value: 10.6.0.0/24}]}",
    ] {
        let release = build_release("edge", &format!("  postRenderers:\n  - kustomize:\n      {patches}\n"));
        let repository = create_repository(&[("release.yaml", &release.replace("io/v2", "io/v2beta2"))]);
        assert_eq!(
            check_change(&repository, &format!("{CHANGE_SUBNET} release.yaml")),
            ["deny openstack/immutable release.yaml 13"],
            "{patches}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn replaces_default_values_with_values_files() {
    for field in ["valuesFiles: [edge.yaml]", "valuesFile: edge.yaml"] {
        let release =
            build_local_release("edge", &format!("      {field}\n  values: {{pools: {{a: null}}}}\n"));
        let repository = create_repository_with_chart(
            &[
                ("root/kustomization.yaml", "resources: [release.yaml]"),
                ("root/release.yaml", &release),
                ("edge.yaml", "network:\n  subnet: 10.6.0.0/24\npools: {a: {size: 1}}\n"),
                // This fails unless the null has deleted the default.
                ("chart/templates/pools.yaml", "{{ range .Values.pools }}# {{ .size }}{{ end }}"),
            ],
            "chart",
        );
        let findings = check_change(&repository, &format!("{CHANGE_SUBNET} edge.yaml"));
        assert_eq!(findings, ["deny openstack/immutable edge.yaml 2"], "{field}");
        assert_eq!(
            check_change_for_rules(&repository, "rm edge.yaml"),
            ["deny check/render-failed"],
            "{field}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn reads_only_first_document_of_values() {
    let entry = format!("{VALUES_ENTRY}    ---\n    network: {{subnet: 10.9.0.0/24}}\n");
    let repository = create_repository(&[
        ("release.yaml", &build_release("edge", VALUES_FROM)),
        ("values.yaml", &build_config_map("values", &entry)),
    ]);
    let rules = check_change_for_rules(&repository, &format!("{CHANGE_SUBNET} values.yaml"));
    assert_eq!(rules, ["deny openstack/immutable"]);
}

#[test]
#[ignore = "needs helm"]
fn unescapes_target_path_of_literal_value() {
    let fields =
        r"  valuesFrom: [{kind: ConfigMap, name: values, valuesKey: a, targetPath: 'b\.c', literal: true}]";
    let repository = create_repository_with_chart(
        &[
            ("release.yaml", &build_local_release("edge", fields)),
            ("values.yaml", &build_config_map("values", "  a: '{d,e}'\n")),
            (
                "chart/templates/a.yaml",
                r#"{{ if ne (get .Values "b.c") "{d,e}" }}{{ fail "unexpected" }}{{ end }}"#,
            ),
        ],
        "chart",
    );
    assert_eq!(repository.collect_findings("check ."), NO_FINDINGS);
}
