//! Tests of which files `check` validates, skips or reports as errors.

use serde_json::json;

use super::repository::{
    NO_FINDINGS, TestRepository, build_cluster_yaml, build_new_cluster_yaml, build_old_cluster_yaml,
};
use crate::support::cases::build_object;
use crate::topology::{CLASS_YAML, CLUSTER_YAML};

const PLAIN_SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata: {name: shop}\n";

#[test]
fn fails_on_parse_error_only_in_relevant_file() {
    let repository = TestRepository::new(&[
        ("settings.json", "{\n  // tabs\n  \"a\": 1,\n}"),
        ("jinja.yaml", "key: {{KEY}}\n{% if a %}\n"),
        ("tags.yaml", "<<: !include common.yaml\n"),
        ("comment.yaml", "# kind: OpenStackCluster\na: [ # kind: OpenStackCluster\n"),
        ("postgres.yaml", "apiVersion: postgresql.cnpg.io/v1\nkind: Cluster\ntopology: [\n"),
        ("service.yaml", &format!("{PLAIN_SERVICE}spec: [\n")),
        ("twice.yaml", &format!("apiVersion: v1\nkind: Pod\na: 1\na: 2\n---\n{}", build_old_cluster_yaml())),
    ]);
    assert_eq!(repository.collect_findings("mkfifo kustomization.yaml; check ."), NO_FINDINGS);
    for invalid_yaml in [
        format!("{PLAIN_SERVICE}tailscale.com/proxy-group: ["),
        format!("a: [\n---\n{}", build_old_cluster_yaml()),
    ] {
        repository
            .write_files(&[("broken.yaml", &invalid_yaml)])
            .run_shell("check .")
            .assert_failure_contains("broken.yaml:");
    }
}

#[test]
fn detects_kind_in_every_yaml_scalar_style() {
    for kind in [
        "&k OpenStackCluster",
        "!!str OpenStackCluster",
        "\n  'OpenStackCluster'",
        ">-\n  OpenStackCluster",
        "# the kind\n  OpenStackCluster",
    ] {
        let repository = TestRepository::new(&[(
            "c.yaml",
            &build_cluster_yaml("edge", "lan").replace("OpenStackCluster", kind),
        )]);
        assert_eq!(repository.run_shell("check .").status, 1, "{kind}");
    }
}

#[test]
fn warns_on_misspelled_kind_or_group() {
    for (original, misspelled, line) in [
        ("OpenStack", "Openstack", 2),
        ("Cluster\n", "Clusters\n", 2),
        ("infrastructure", "infrastucture", 1),
        ("infrastructure.", "", 1),
        ("apiVersion", "apiversion", 1),
    ] {
        let repository =
            TestRepository::new(&[("c.yaml", &build_old_cluster_yaml().replace(original, misspelled))]);
        assert_eq!(
            repository.collect_findings("check ."),
            [format!("warn review/unknown-kind c.yaml {line}")]
        );
    }
    let knative_service = PLAIN_SERVICE.replace("v1", "serving.knative.dev/v1");
    assert_eq!(TestRepository::new(&[("s.yaml", &knative_service)]).collect_findings("check ."), NO_FINDINGS);
}

#[test]
fn checks_gitignored_file_if_tracked_or_passed_as_argument() {
    let invalid_cluster = build_cluster_yaml("edge", "lan");
    let repository =
        TestRepository::new(&[(".gitignore", "build\nout/*\n"), ("build/tracked.yaml", &invalid_cluster)]);
    repository.write_files(&[("build/untracked.yaml", &invalid_cluster), ("out/c.yaml", &invalid_cluster)]);
    assert_eq!(repository.collect_findings("check ."), ["deny openstack/subnet-cidr build/tracked.yaml 6"]);
    assert_eq!(repository.collect_findings("check out"), ["deny openstack/subnet-cidr out/c.yaml 6"]);
}

#[test]
fn follows_directory_symlinks_once() {
    let repository = TestRepository::new(&[("real/c.yaml", &build_cluster_yaml("edge", "lan"))]);
    let link_commands = "ln -s real again; ln -s .. real/up; ln -s nowhere dangling; cp -r real ../outside; ln -s ../outside far";
    assert_eq!(
        repository.collect_findings(&format!("{link_commands}; check .")),
        ["deny openstack/subnet-cidr real/c.yaml 6", "deny openstack/subnet-cidr far/c.yaml 6"]
    );
}

#[test]
fn rejects_empty_input() {
    let repository = TestRepository::new(&[("c.yaml", &build_old_cluster_yaml()), ("empty.yaml", "")]);
    for line in [
        "false | check -",
        "check --old empty.yaml c.yaml",
        "false | check --old - .",
        "check --crds empty.yaml .",
    ] {
        repository.run_shell(line).assert_failure_contains("is empty");
    }
    repository.run_shell("check --crds c.yaml .").assert_failure_contains("no CustomResourceDefinition");
    repository.run_shell("echo 'error: [you must' | check --old - .").assert_failure_contains("<stdin>:");
    assert_eq!(repository.collect_findings("check . empty.yaml"), NO_FINDINGS);
    assert_eq!(
        repository.collect_findings("mkdir ../old; check --old ../old ."),
        ["warn check/not-compared c.yaml 3"]
    );
}

#[test]
fn rejects_context_flag_without_cluster_flag() {
    let repository = TestRepository::new(&[("c.yaml", &build_old_cluster_yaml())]);
    repository.run_shell("check --context production .").assert_failure_contains("need --cluster");
    assert_eq!(repository.collect_findings("CLUSTERGATE_CONTEXT=production check ."), NO_FINDINGS);
}

#[test]
fn reads_old_path_despite_exclusions() {
    let repository =
        TestRepository::new(&[(".gitignore", "stored*\n"), ("c.yaml", &build_new_cluster_yaml())]);
    repository.write_files(&[("stored/stored.yaml", &build_old_cluster_yaml())]);
    for old in ["stored", "stored/stored.yaml"] {
        assert_eq!(
            repository.collect_findings(&format!("check . --old {old} --exclude 'stored*'")),
            ["deny openstack/immutable c.yaml 6"]
        );
    }
}

#[test]
fn warns_on_chart_with_relevant_template() {
    let repository = TestRepository::new(&[
        ("edge/Chart.yaml", "name: edge\n"),
        ("edge/values.yaml", "cidr: lan\n"),
        ("edge/templates/c.yaml", &build_cluster_yaml("edge", "{{ .Values.cidr }}")),
        ("web/Chart.yaml", "name: web\n"),
        (
            "web/templates/s.yaml",
            &format!("{{{{- if .Values.on }}}}\n{PLAIN_SERVICE}---\nkind: MultiClusterService\n"),
        ),
    ]);
    for paths in [".", "edge/values.yaml"] {
        assert_eq!(
            repository.collect_findings(&format!("check {paths}")),
            ["warn check/not-rendered edge/Chart.yaml 1"]
        );
    }
    assert_eq!(repository.collect_findings("check . --exclude templates/"), NO_FINDINGS);
}

#[test]
fn finds_repository_config_from_subdirectory() {
    let configuration = "rules: {openstack/subnet-cidr: warn}\ncheck:\n  exclude: [/clusters/drafts/]\n";
    let invalid_cluster = build_cluster_yaml("edge", "lan");
    let repository = TestRepository::new(&[
        (".clustergate.yaml", configuration),
        ("clusters/c.yaml", &invalid_cluster),
        ("clusters/drafts/d.yaml", &invalid_cluster),
    ]);
    assert_eq!(repository.collect_findings("cd clusters; check ."), ["warn openstack/subnet-cidr c.yaml 6"]);
    assert_eq!(repository.run_shell("check . --fail-on warn").status, 1);
    assert_eq!(repository.collect_findings("check . --config /dev/null").len(), 2);
    assert_eq!(repository.collect_findings("mv .clustergate.yaml ..; check .").len(), 2);
    // The configuration has no `render` key, because an untrusted branch could use it to execute commands.
    repository
        .write_files(&[(".clustergate.yaml", "check: {render: [id]}")])
        .run_shell("check .")
        .assert_failure_contains(":1:9: unknown key");
}

#[test]
fn lists_skipped_inputs_with_reasons_if_verbose() {
    let mixed_documents =
        format!("{}---\n{PLAIN_SERVICE}---\napiVersion: v1\nkind: Pod\n", build_old_cluster_yaml());
    let repository = TestRepository::new(&[
        (".gitignore", "out/\n"),
        ("a.yaml", &mixed_documents),
        ("b.json", "[1]"),
        ("drafts/d.yaml", ""),
    ]);
    let output =
        repository.write_files(&[("out/c.yaml", "")]).run_shell("check . --verbose --exclude drafts");
    assert_eq!((&output.parse_json()["checked"], &output.parse_json()["skipped"]), (&json!(1), &json!(3)));
    insta::assert_snapshot!(output.stderr);
}

fn build_ingress_json(name: &str, group: &str) -> String {
    let metadata = json!({"name": name, "annotations": {"tailscale.com/proxy-group": group}});
    build_object("ingress", json!({"metadata": metadata, "spec": {"tls": [{"hosts": ["shop"]}]}})).to_string()
}

#[test]
fn reports_only_new_hostname_conflicts() {
    let repository = TestRepository::new(&[
        ("b.json", &build_ingress_json("b", "front")),
        ("c.json", &build_ingress_json("c", "other")),
        ("copy.json", &build_ingress_json("b", "front")),
    ]);
    assert_eq!(repository.collect_findings("check ."), NO_FINDINGS);
    repository.write_files(&[("a.json", &build_ingress_json("a", "front"))]);
    assert_eq!(
        repository.collect_findings("check . --old-rev HEAD"),
        ["warn tailscale/hostname-taken a.json 1"]
    );
    assert_eq!(
        repository.collect_findings("git add a.json; git commit -qm a; check . --old-rev HEAD"),
        NO_FINDINGS
    );
}

#[test]
fn resolves_proxy_groups_across_repository() {
    let group =
        "apiVersion: tailscale.com/v1alpha1\nkind: ProxyGroup\nmetadata: {name: out}\nspec: {type: egress}\n";
    let repository = TestRepository::new(&[
        ("groups/out.yaml", group),
        ("apps/a.json", &build_ingress_json("a", "out")),
        ("apps/b.json", &build_ingress_json("b", "front")),
    ]);
    assert_eq!(repository.collect_findings("check apps"), ["warn tailscale/group-type apps/a.json 1"]);
    // A second ProxyGroup with the same name, for another cluster, has the required type `ingress`.
    assert_eq!(
        repository
            .write_files(&[("groups/too.yaml", &group.replace("egress", "ingress"))])
            .collect_findings("check apps"),
        NO_FINDINGS
    );
}

#[test]
fn fails_on_broken_manifest_symlink_unless_excluded() {
    let repository =
        TestRepository::new(&[("c.yaml", &build_old_cluster_yaml()), (".gitignore", "ignored-*\n")]);
    assert_eq!(
        repository.collect_findings("ln -s absent README.md; ln -s absent ignored-a.yaml; check ."),
        NO_FINDINGS
    );
    for (link, target, git_add_command) in [
        ("lab.yaml", "absent", "true"),
        ("lab.json", "absent", "git add lab.json"),
        ("loop.yml", "loop.yml", "true"),
        ("ignored-b.yaml", "absent", "git add -f ignored-b.yaml"),
        ("Kustomization", "absent", "true"),
    ] {
        repository.run_shell(&format!("ln -s {target} {link}; {git_add_command}")).assert_success();
        for paths in [".", link] {
            let output = repository.run_shell(&format!("check {paths}"));
            assert_eq!(
                (output.status, output.parse_json()["errors"].as_array().unwrap().len()),
                (2, 1),
                "{output:?}"
            );
            output.assert_failure_contains(&format!(
                "{link}: cannot read {target}, the target of this symbolic link"
            ));
            assert_eq!(repository.collect_findings(&format!("check {paths} --exclude {link}")), NO_FINDINGS);
        }
        assert_eq!(repository.collect_findings("check c.yaml"), NO_FINDINGS);
        repository.run_shell("check c.yaml --old .").assert_failure_contains(link);
        repository.run_shell(&format!("rm {link}")).assert_success();
    }
}

#[test]
fn resolves_old_file_for_every_path_form() {
    let repository =
        TestRepository::new(&[("a/c.yaml", &build_new_cluster_yaml()), (".gitignore", "exports\n")]);
    repository
        .write_files(&[("../out/stored.yaml", &build_old_cluster_yaml())])
        .run_shell("ln -s ../out exports")
        .assert_success();
    for old in [
        "../out/stored.yaml",
        "./../out/stored.yaml",
        "a/../../out/stored.yaml",
        "$PWD/../out/stored.yaml",
        "exports/stored.yaml",
        "exports",
        "../out",
    ] {
        for paths in [".", "a", "a/c.yaml"] {
            let line = format!("check --old {old} {paths}");
            assert_eq!(repository.collect_findings(&line), ["deny openstack/immutable a/c.yaml 6"], "{line}");
        }
    }
}

#[test]
fn excludes_old_directory_from_head_snapshot() {
    let repository = TestRepository::new(&[
        ("old/class.yaml", &CLASS_YAML.replacen("  name: basic\n", "  name: basic\n  labels: {a: b}\n", 1)),
        ("old/edge.yaml", CLUSTER_YAML),
        ("new/class.yaml", CLASS_YAML),
        ("new/edge.yaml", &CLUSTER_YAML.replace("10.6.0.0/24", "10.7.0.0/24")),
    ]);
    let expected = ["deny openstack/immutable new/edge.yaml 17"];
    assert_eq!(repository.collect_findings("check --old old new"), expected);
    // The new Cluster resolves a ClusterClass that exists only in the `--old` directory.
    assert_eq!(repository.collect_findings("rm new/class.yaml; check --old old new/edge.yaml"), expected);
    // If the whole directory is checked, that ClusterClass counts as removed.
    assert_eq!(
        repository.collect_findings("check --old old new"),
        ["deny capi/reference-missing new/edge.yaml 8", expected[0]]
    );
    // The old Cluster is a file of the repository, but that does not hide the removal of the new one.
    assert_eq!(
        repository.collect_findings("rm new/edge.yaml; check --old old new"),
        ["warn cluster/removed old/edge.yaml 4"]
    );
}
