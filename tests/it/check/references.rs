//! Tests of references between Cluster API objects: their scopes, `capi/reference-missing`, and indirect removals.

use super::format_findings;
use super::repository::{NO_FINDINGS, TestRepository};

const CHECK_COMMAND: &str = "check --old-rev HEAD .";
const PROTECTED_LABELS: &str = "clustergate/protected: 'true'";
const NAMESPACE_YAML: &str = "apiVersion: v1\nkind: Namespace\nmetadata: {name: fleet}\n";
const CONTROL_PLANE_YAML: &str = "apiVersion: controlplane.cluster.x-k8s.io/v1alpha3\nkind: TalosControlPlane\nmetadata: {name: edge, namespace: fleet}\n";
const POOL_DENIAL: &str = "deny capi/reference-missing pool.yaml 11";
const POOL_WARNING: &str = "warn capi/reference-missing pool.yaml 11";

fn build_cluster_yaml(labels: &str) -> String {
    format!(
        "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata: {{name: edge, namespace: fleet, labels: {{{labels}}}}}\n\
         spec:\n  controlPlaneRef: {{apiGroup: controlplane.cluster.x-k8s.io, kind: TalosControlPlane, name: edge}}\n"
    )
}

/// Returns a MachineDeployment that names `template_name` at line 11.
fn build_pool_yaml(template_name: &str) -> String {
    format!(
        "apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {{name: workers, namespace: fleet}}
spec:
  clusterName: edge
  replicas: 4
  template:
    spec:
      clusterName: edge
      bootstrap: {{dataSecretName: workers}}
      infrastructureRef: {{apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: '{template_name}'}}
"
    )
}

fn build_template_yaml(name: &str) -> String {
    format!(
        "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: AWSMachineTemplate\nmetadata: {{namespace: fleet, name: {name}}}\n"
    )
}

fn create_pool_repository() -> TestRepository {
    TestRepository::new(&[
        ("pool.yaml", &build_pool_yaml("small")),
        ("template.yaml", &build_template_yaml("small")),
    ])
}

fn create_cluster_repository(labels: &str) -> TestRepository {
    TestRepository::new(&[
        ("a/cluster.yaml", &build_cluster_yaml(labels)),
        ("a/control.yaml", CONTROL_PLANE_YAML),
        ("a/namespace.yaml", NAMESPACE_YAML),
    ])
}

#[test]
fn reports_same_findings_among_many_unrelated_files() {
    let [pool, template, cluster] =
        [build_pool_yaml("small"), build_template_yaml("small"), build_cluster_yaml("")];
    let other_files: Vec<_> = (0..40)
        .map(|index| (format!("{index}.yaml"), build_template_yaml(&format!("other-{index}"))))
        .collect();
    let mut files: Vec<_> = other_files.iter().map(|(path, text)| (&**path, &**text)).collect();
    files.extend([
        ("pool.yaml", &*pool),
        ("template.yaml", &template),
        ("cluster.yaml", &cluster),
        ("control.yaml", CONTROL_PLANE_YAML),
    ]);
    for (command_line, expected) in [
        ("sed -i s/small/other-7/ pool.yaml; check --old-rev HEAD pool.yaml", &NO_FINDINGS[..]),
        ("sed -i s/small/large/ template.yaml; check --old-rev HEAD template.yaml", &[POOL_DENIAL]),
        ("sed -i s/small/large/ pool.yaml; check pool.yaml", &[POOL_WARNING]),
        ("rm pool.yaml; check --hook", &["warn cluster/pool-removed pool.yaml 3"]),
        ("cp pool.yaml 7.yaml; cp template.yaml pool.yaml; check --old-rev HEAD pool.yaml", &[]),
    ] {
        assert_eq!(TestRepository::new(&files).collect_findings(command_line), expected, "{command_line}");
    }
}

#[test]
fn denies_reference_that_resolved_at_base() {
    for command_line in [
        "sed -i s/small/large/ template.yaml; check --old-rev HEAD .",
        "sed -i s/small/large/ template.yaml; check --old-rev HEAD template.yaml",
        "sed -i s/small/large/ pool.yaml; check --old-rev HEAD pool.yaml",
        "sed -i s/fleet/lab/ template.yaml; check --old-rev HEAD .",
        "rm template.yaml; check --hook",
        "cp -r . ../old; rm template.yaml; check --old ../old .",
    ] {
        assert_eq!(create_pool_repository().collect_findings(command_line), [POOL_DENIAL], "{command_line}");
    }
}

#[test]
fn accepts_replaced_moved_or_excluded_target() {
    for command_line in [
        "sed -i s/small/large/ *.yaml; check --old-rev HEAD .",
        "mkdir b; mv template.yaml b; check --old-rev HEAD .",
        "mkdir b; mv template.yaml b; check --old-rev HEAD . --exclude b",
        "sed s/'name: small'/'&, labels: {a: b}'/ template.yaml > copy.yaml; check --old-rev HEAD pool.yaml",
        "rm template.yaml; echo 'capi: {enabled: false}' > ../off; check --old-rev HEAD . --config ../off",
    ] {
        assert_eq!(create_pool_repository().collect_findings(command_line), NO_FINDINGS, "{command_line}");
    }
}

#[test]
fn warns_if_missing_target_may_still_exist() {
    for setup_command in [
        "mkdir -p c/templates; echo 'name: c' > c/Chart.yaml; mv template.yaml c/templates",
        "sed -i 's/small/\"${SIZE}\"/' template.yaml",
        "sed -i 's|small|&, annotations: {argocd.argoproj.io/sync-options: Prune=false}|' template.yaml; git commit -qam keep; rm template.yaml",
    ] {
        let findings =
            create_pool_repository().collect_findings(&format!("{setup_command}; {CHECK_COMMAND}"));
        assert_eq!(findings, [POOL_WARNING], "{setup_command}");
    }
}

#[test]
fn warns_on_new_unresolved_reference_only_beside_same_kind() {
    let repository = TestRepository::new(&[]);
    repository.write_files(&[("pool.yaml", &build_pool_yaml("large"))]);
    assert_eq!(repository.collect_findings(CHECK_COMMAND), NO_FINDINGS);
    repository.write_files(&[("template.yaml", &build_template_yaml("small"))]);
    assert_eq!(repository.collect_findings(CHECK_COMMAND), [POOL_WARNING]);
    assert_eq!(
        repository.collect_findings(&format!("git add .; git commit -qm pool; {CHECK_COMMAND}")),
        NO_FINDINGS
    );
    assert_eq!(repository.collect_findings("check ."), [POOL_WARNING]);
}

#[test]
fn matches_class_references_across_versions_and_reordering() {
    let reference =
        "{apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: small}";
    let build_class_yaml = |version: &str, worker_classes: &str| {
        format!(
            "apiVersion: cluster.x-k8s.io/{version}\nkind: ClusterClass\nmetadata: {{name: base, namespace: fleet}}\n\
             spec: {{workers: {{machineDeployments: [{worker_classes}]}}}}\n"
        )
    };
    let old_class = build_class_yaml(
        "v1beta1",
        &format!("{{class: a, template: {{infrastructure: {{ref: {reference}}}}}}}"),
    );
    let new_class = build_class_yaml(
        "v1beta2",
        &format!("{{class: b}}, {{class: a, infrastructure: {{templateRef: {reference}}}}}"),
    );
    let repository =
        TestRepository::new(&[("class.yaml", &old_class), ("template.yaml", &build_template_yaml("small"))]);
    let output = repository
        .write_files(&[("class.yaml", &new_class)])
        .run_shell(&format!("rm template.yaml; {CHECK_COMMAND}"));
    let expected =
        "deny capi/reference-missing spec.workers.machineDeployments[1].infrastructure.templateRef.name";
    assert!(
        format_findings(&output, &["severity", "rule", "field"]).contains(&expected.into()),
        "{output:?}"
    );
}

#[test]
fn warns_on_removed_credentials_unless_external_secret_replaces_them() {
    let infrastructure = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata: {name: edge}\n\
                          spec: {identityRef: {name: cloud, cloudName: openstack}}\n";
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: cloud}\n";
    let repository = TestRepository::new(&[("a.yaml", infrastructure), ("secret.yaml", secret)]);
    assert_eq!(
        repository.collect_findings(&format!("rm secret.yaml; {CHECK_COMMAND}")),
        ["warn capi/reference-missing a.yaml 4"]
    );
    let external_secret = "apiVersion: external-secrets.io/v1\nkind: ExternalSecret\nmetadata: {name: vault}\nspec: {target: {name: cloud}}\n";
    assert_eq!(
        repository.write_files(&[("b.yaml", external_secret)]).collect_findings(CHECK_COMMAND),
        NO_FINDINGS
    );
}

#[test]
fn reports_removed_namespace_and_control_plane_once_per_cluster() {
    let command_line = format!("rm a/control.yaml a/namespace.yaml; {CHECK_COMMAND}");
    assert_eq!(
        create_cluster_repository("").collect_findings(&command_line),
        ["deny capi/reference-missing a/cluster.yaml 5", "warn cluster/removed a/namespace.yaml 3"]
    );
    assert_eq!(
        create_cluster_repository(PROTECTED_LABELS).collect_findings(&command_line),
        ["deny cluster/protected a/control.yaml 3", "deny cluster/protected a/namespace.yaml 3"]
    );
    assert_eq!(
        create_cluster_repository(PROTECTED_LABELS).collect_findings(&format!("rm -r a; {CHECK_COMMAND}")),
        ["deny cluster/protected a/cluster.yaml 3"]
    );
}

#[test]
fn denies_namespace_removal_if_only_cluster_is_exempt_from_pruning() {
    let repository = create_cluster_repository(&format!(
        "{PROTECTED_LABELS}, kustomize.toolkit.fluxcd.io/prune: disabled"
    ));
    assert_eq!(repository.collect_findings(&format!("rm a/cluster.yaml; {CHECK_COMMAND}")), NO_FINDINGS);
    assert_eq!(
        repository.collect_findings(&format!("rm a/namespace.yaml; {CHECK_COMMAND}")),
        ["deny cluster/protected a/namespace.yaml 3"]
    );
}

#[test]
fn reports_removed_pool_with_replica_count() {
    let repository = create_cluster_repository("");
    repository.write_files(&[("pool.yaml", &build_pool_yaml("small"))]);
    let output =
        repository.run_shell(&format!("git add .; git commit -qm pool; rm pool.yaml; {CHECK_COMMAND}"));
    let findings = format_findings(&output, &["rule", "message"]);
    assert!(
        matches!(&findings[..], [finding] if finding.starts_with("cluster/pool-removed") && finding.contains("4 machines")),
        "{output:?}"
    );
    assert_eq!(
        repository.collect_findings(&format!("rm -r a; {CHECK_COMMAND}")),
        ["warn cluster/removed a/cluster.yaml 3"]
    );
}

#[test]
fn reports_removed_worker_entry_unless_list_has_placeholder() {
    let build_topology_yaml = |name: &str| {
        format!(
            "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata: {{name: edge}}\nspec:\n  topology:\n    \
             classRef: {{name: base}}\n    version: v1.32.4\n    workers: {{machinePools: [{{class: a, name: '{name}'}}]}}\n"
        )
    };
    let repository = TestRepository::new(&[("a.yaml", &build_topology_yaml("batch"))]);
    for (name, is_reported) in [("batch", false), ("general", true), ("${POOL}", false)] {
        let findings =
            repository.write_files(&[("a.yaml", &build_topology_yaml(name))]).collect_findings(CHECK_COMMAND);
        assert_eq!(
            findings.contains(&"warn cluster/pool-removed a.yaml 8".into()),
            is_reported,
            "{findings:?}"
        );
    }
}

#[test]
fn warns_on_duplicate_only_within_one_source() {
    let (small, large) = (build_template_yaml("small"), build_template_yaml("large"));
    let other_namespace = small.replace("fleet", "lab");
    let text = [&*small, &large, &other_namespace, &small].join("---\n");
    let repository = TestRepository::new(&[("a.yaml", &text), ("b.yaml", &small)]);
    assert_eq!(repository.collect_findings("check ."), ["warn check/duplicate a.yaml 15"]);
}

#[test]
#[ignore = "needs kubectl"]
fn reports_objects_dropped_from_kustomization() {
    let protected_denial = &["deny cluster/protected a/cluster.yaml 3"][..];
    for (change_command, expected) in [
        ("echo 'resources: [control.yaml, namespace.yaml]' > a/kustomization.yaml", protected_denial),
        (
            "echo 'resources: [cluster.yaml, control.yaml]' > a/kustomization.yaml",
            &["deny cluster/protected a/namespace.yaml 3"],
        ),
        ("echo 'resources: [pool.yaml, template.yaml]' > kustomization.yaml", protected_denial),
        ("echo 'resources: [a, pool.yaml]' > kustomization.yaml", &[POOL_DENIAL]),
        ("rm kustomization.yaml", &[]),
    ] {
        let repository = create_cluster_repository(PROTECTED_LABELS);
        repository.write_files(&[
            ("a/kustomization.yaml", "resources: [cluster.yaml, control.yaml, namespace.yaml]\n"),
            ("kustomization.yaml", "resources: [a, pool.yaml, template.yaml]\n"),
            ("pool.yaml", &build_pool_yaml("small")),
            ("template.yaml", &build_template_yaml("small")),
        ]);
        let mut findings = repository
            .collect_findings(&format!("git add .; git commit -qm build; {change_command}; {CHECK_COMMAND}"));
        findings.retain(|finding| !finding.contains("reference-missing pool.yaml 5"));
        assert_eq!(findings, expected, "{change_command}");
    }
}
