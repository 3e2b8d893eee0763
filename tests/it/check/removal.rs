//! Tests of changes that remove or rename a Cluster or its infrastructure object.

use super::repository::{NO_FINDINGS, TestRepository, build_cluster_yaml, build_old_cluster_yaml};

const CHECK_COMMAND: &str = "check --old-rev HEAD .";

fn build_owner_cluster_yaml(labels: &str) -> String {
    format!(
        "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata:\n  name: edge\n  labels: {{{labels}}}\n\
         spec:\n  infrastructureRef: {{kind: OpenStackCluster, name: edge}}\n"
    )
}

fn create_protected_repository() -> TestRepository {
    TestRepository::new(&[
        ("a/cluster.yaml", &build_owner_cluster_yaml("clustergate/protected: 'true'")),
        ("a/infrastructure.yaml", &build_old_cluster_yaml()),
    ])
}

#[test]
fn reports_removed_cluster_once_at_base_location() {
    let repository = TestRepository::new(&[
        ("cluster.yaml", &build_owner_cluster_yaml("")),
        ("infrastructure.yaml", &build_old_cluster_yaml()),
    ]);
    assert_eq!(
        repository.collect_findings(&format!("rm *.yaml; {CHECK_COMMAND}")),
        ["warn cluster/removed cluster.yaml 4"]
    );
    for check in [CHECK_COMMAND, "check --hook", "check --old ../old .", "git commit -qam gone; check --hook"]
    {
        assert_eq!(
            create_protected_repository()
                .collect_findings(&format!("cp -r . ../old; rm -r a; {check}"))
                .len(),
            1,
            "{check}"
        );
    }
    assert_eq!(
        create_protected_repository().collect_findings(&format!("rm -r a; {CHECK_COMMAND}")),
        ["deny cluster/protected a/cluster.yaml 5"]
    );
}

#[test]
fn denies_removal_for_every_label_value_except_false() {
    for (value, expected) in [("'yes'", "deny"), ("''", "deny"), ("'False'", "deny"), ("'false'", "warn")] {
        let repository = TestRepository::new(&[(
            "a.yaml",
            &build_owner_cluster_yaml(&format!("clustergate/protected: {value}")),
        )]);
        assert!(
            repository.collect_findings(&format!("rm a.yaml; {CHECK_COMMAND}"))[0].starts_with(expected),
            "{value}"
        );
    }
}

#[test]
fn denies_infrastructure_rename_unless_base_has_exception() {
    let repository = create_protected_repository();
    repository.write_files(&[("a/infrastructure.yaml", &build_cluster_yaml("edge-2", "10.6.0.0/24"))]);
    assert_eq!(
        repository.collect_findings(CHECK_COMMAND),
        ["deny cluster/delete-part a/infrastructure.yaml 3"]
    );
    assert_eq!(repository.collect_findings("check --old-rev HEAD a/cluster.yaml"), NO_FINDINGS);
    assert_eq!(
        repository.collect_findings(&format!(
            "echo 'cluster: {{enabled: false}}' > ../off; {CHECK_COMMAND} --config ../off"
        )),
        NO_FINDINGS
    );

    let expiry = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24);
    let metadata_with_exception = format!(
        "edge-2, annotations: {{clustergate/allow: cluster/delete-part, clustergate/allow-until: '{expiry}'}}"
    );
    repository.write_files(&[(
        "a/infrastructure.yaml",
        &build_cluster_yaml(&metadata_with_exception, "10.6.0.0/24"),
    )]);
    assert_eq!(
        repository.collect_findings(CHECK_COMMAND),
        ["deny cluster/delete-part a/infrastructure.yaml 3"]
    );
    let remove_command =
        "sed -i s/edge-2/edge/ a/infrastructure.yaml; git commit -qam exception; rm a/infrastructure.yaml";
    assert_eq!(
        repository.collect_findings(&format!("{remove_command}; {CHECK_COMMAND}")),
        ["warn cluster/delete-part a/infrastructure.yaml 3"]
    );
}

#[test]
fn does_not_report_moved_or_excluded_cluster_as_removed() {
    for command_line in [
        "mv a/cluster.yaml elsewhere.yaml; check --old-rev HEAD a",
        "mv a drafts; check --old-rev HEAD . --exclude drafts",
        "sed -i 's/^  name: edge/&\\n  namespace: team/' a/cluster.yaml; check --old-rev HEAD .",
        "git sparse-checkout set b; check --old-rev HEAD .",
        "mkdir ../old; sed 's/^  name: edge/&\\n  uid: a/' a/cluster.yaml > ../old/c.yaml; rm a/cluster.yaml; check --old ../old .",
    ] {
        assert_eq!(
            create_protected_repository().collect_findings(command_line),
            NO_FINDINGS,
            "{command_line}"
        );
    }
}

#[test]
fn warns_on_cluster_added_only_on_base_branch() {
    let branch_command = "git checkout -qb theirs; cp -r a b; sed -i s/edge/newer/ b/*; git add .; git commit -qm b; git checkout -q -";
    let removal_warning = "warn cluster/removed b/cluster.yaml 4";
    assert_eq!(
        create_protected_repository()
            .collect_findings(&format!("{branch_command}; check --old-rev theirs .")),
        [removal_warning]
    );
    assert_eq!(
        create_protected_repository()
            .collect_findings(&format!("{branch_command}; rm -r a; check --old-rev theirs .")),
        ["deny cluster/protected a/cluster.yaml 5", removal_warning]
    );
}

#[test]
fn downgrades_removal_if_head_has_unreadable_source() {
    for setup_command in [
        "echo 'resources: [https://git.invalid/clusters]' > kustomization.yaml",
        "mkdir -p c/templates; echo 'name: c' > c/Chart.yaml; cp a/cluster.yaml c/templates",
        "echo 'version https://git-lfs.github.com/spec/v1' > large.yaml",
    ] {
        let findings = create_protected_repository()
            .collect_findings(&format!("{setup_command}; rm -r a; {CHECK_COMMAND}"));
        assert_eq!(findings[0], "warn cluster/removed a/cluster.yaml 4", "{setup_command}");
    }
}
