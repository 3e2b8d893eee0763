//! Tests of baselines, renderers and unreadable inputs.

use super::*;

#[test]
fn requires_baseline() {
    run_plan(&create_change(PLAIN_YAML, &[]), ".")
        .assert_failure_contains("pass --old-rev REV, --old PATH or --cluster");
}

#[test]
fn compares_with_old_directory_after_move() {
    let repository = TestRepository::new(&[("../old/a.yaml", PLAIN_YAML)]);
    repository.write_files(&[("b.yaml", &apply_edits(PLAIN_YAML, &[("replicas: 12", "replicas: 8")]))]);
    assert_eq!(
        list_actions(&run_plan(&repository, "--old ../old .")),
        ["edge update", "edge-apps scale 8", "  spec.replicas 12 8 b.yaml 39"]
    );
}

#[test]
fn plans_pool_without_manifest_of_cluster() {
    let workers =
        &PLAIN_YAML[PLAIN_YAML.find("apiVersion: cluster.x-k8s.io/v1beta2\nkind: MachineD").unwrap()..];
    assert_eq!(
        plan_edits(workers, &[("edge-apps", "edge-web")]),
        ["edge update", "edge-web create 12", "edge-apps delete 12"]
    );
}

#[test]
fn separates_equal_names_in_different_directories() {
    let (cluster, members) = PLAIN_YAML.split_once("---\n").unwrap();
    let files = [
        ("a/cluster.yaml", cluster),
        ("a/members.yaml", members),
        ("b/cluster.yaml", cluster),
        ("b/members.yaml", members),
    ];
    let repository = TestRepository::new(&files);
    repository.write_files(&[
        ("b/members.yaml", &apply_edits(members, &[RENAME_TEMPLATE, ("worker-1", "worker-2")])),
        ("c/copy.yaml", PLAIN_YAML),
    ]);
    let plan = run_plan(&repository, "--old-rev HEAD --format text .").assert_success();
    assert!(plan.contains("~ cluster default/edge in b/cluster.yaml\n"), "{plan}");
    assert!(plan.contains("customImage worker-1 -> worker-2 (b/members.yaml:52)"), "{plan}");
    assert!(plan.ends_with("1 cluster to create, 1 to update; 15 machines created, 12 replaced\n"), "{plan}");
}

#[test]
fn compares_name_with_placeholder_in_its_own_file() {
    let old = PLAIN_YAML
        .replace("name: edge-apps", "name: '${POOL}'")
        .replace("{name: edge,", "{name: '${CLUSTER}',");
    let old = old.replace("clusterName: edge", "clusterName: '${CLUSTER}'");
    assert_eq!(plan_edits(&old, &[]), NO_ACTIONS);
    assert_eq!(
        remove_details(plan_edits(&old, &[("replicas: 12", "replicas: 8")])),
        ["${CLUSTER} update", "${POOL} scale 8"]
    );
}

#[test]
fn lists_unparsable_file_instead_of_deleting_its_objects() {
    let repository = create_change(PLAIN_YAML, &[("replicas: 12", "replicas: [12")]);
    let output = run_plan(&repository, "--old-rev HEAD .");
    assert_eq!(list_actions(&output), NO_ACTIONS);
    assert_eq!(output.parse_json()["errors"][0]["file"], "edge.yaml");
    assert_eq!(output.status, 2);
    for format in ["text", "markdown"] {
        let plan = run_plan(&repository, &format!("--old-rev HEAD --format {format} .")).stdout;
        assert!(plan.contains("edge.yaml:") && plan.contains("the plan is incomplete"), "{plan}");
    }
    repository.run_shell("git commit -qam broken").assert_success();
    assert_eq!(plan_work_tree(&repository), NO_ACTIONS);
}

#[test]
fn lists_unrendered_chart_only_if_it_changed() {
    let chart = ("chart/Chart.yaml", "{apiVersion: v2, name: cluster, version: 1.0.0}");
    let repository = TestRepository::new(&[chart, ("chart/templates/edge.yaml", PLAIN_YAML)]);
    assert_eq!(plan_work_tree(&repository), NO_ACTIONS);
    repository.write_files(&[("chart/values.yaml", "replicas: 5")]);
    run_plan(&repository, "--old-rev HEAD .").assert_failure_contains("--render");
}

#[test]
#[ignore = "needs kubectl"]
fn traces_cause_to_overlay() {
    let kustomization = "resources: [../base]\n";
    let repository = TestRepository::new(&[
        ("base/kustomization.yaml", "resources: [edge.yaml]"),
        ("base/edge.yaml", PLAIN_YAML),
        ("prod/kustomization.yaml", kustomization),
    ]);
    let patch = "patches:\n- target: {kind: KubeadmControlPlane}\n  patch: |\n    - op: replace\n      path: /spec/version\n      value: v1.34.1\n";
    repository.write_files(&[("prod/kustomization.yaml", &format!("{kustomization}{patch}"))]);
    assert_eq!(
        plan_work_tree(&repository),
        [
            "edge update",
            "control-plane replace 3",
            "  spec.version v1.33.4 v1.34.1 prod/kustomization.yaml 7"
        ]
    );
    repository.write_files(&[("prod/kustomization.yaml", "resources: [../base, absent.yaml]")]);
    let output = run_plan(&repository, "--old-rev HEAD .");
    assert_eq!(list_actions(&output), NO_ACTIONS);
    output.assert_failure_contains("prod/kustomization.yaml");
}

/// Returns a template that adds a prefix to the version, and a checksum to the name of each machine template.
fn build_pool_chart() -> String {
    let (control_plane, pool) = PLAIN_YAML
        .split_at(PLAIN_YAML.find("---\napiVersion: cluster.x-k8s.io/v1beta2\nkind: MachineD").unwrap());
    let edits = [
        ("edge-apps", "edge-{{ .name }}"),
        ("edge-config-a", "edge-{{ .name }}"),
        ("edge-machine-a", "edge-{{ .name }}-{{ sha256sum .image | trunc 8 }}"),
        ("replicas: 12", "replicas: {{ .count }}"),
        ("worker-1", "{{ .image }}"),
    ];
    format!("{control_plane}{{{{ range .Values.pools }}}}\n{}{{{{ end }}}}\n", apply_edits(pool, &edits))
        .replace("v1.33.4", "v{{ $.Values.version }}")
}

const POOL_VALUES: &str = "\
version: 1.33.4
pools:
- name: apps
  image: worker-1
  count: 3
- name: web
  image: worker-2
  count: 3
- name: batch
  image: worker-1
  count: 5
";

#[test]
#[ignore = "needs helm"]
fn traces_cause_to_changed_value_of_its_pool() {
    let release = "\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: edge, namespace: argocd}
spec:
  destination: {namespace: default}
  source: {repoURL: https://git.example.invalid/fleet, path: chart, helm: {valueFiles: [../values.yaml]}}";
    let repository = TestRepository::new(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: cluster, version: 1.0.0}"),
        ("chart/templates/edge.yaml", &build_pool_chart()),
        ("values.yaml", POOL_VALUES),
        ("application.yaml", release),
    ]);
    let list_causes = |edits: &[(&str, &str)]| {
        repository.write_files(&[("values.yaml", &apply_edits(POOL_VALUES, edits))]);
        let [deployed, rendered] = [".", "--render 'helm template chart -f values.yaml'"]
            .map(|input| list_actions(&run_plan(&repository, &format!("--old-rev HEAD {input}"))));
        assert_eq!(deployed, rendered);
        deployed.into_iter().filter(|line| line.starts_with(' ')).unique().collect_vec()
    };
    assert_eq!(
        list_causes(&[("1.33.4", "1.34.1")]),
        [
            "  spec.version v1.33.4 v1.34.1 values.yaml 1",
            "  spec.template.spec.version v1.33.4 v1.34.1 values.yaml 1"
        ]
    );
    assert_eq!(
        list_causes(&[("worker-1", "worker-2")]),
        [4, 10].map(|line| format!("  spec.template.spec.customImage worker-1 worker-2 values.yaml {line}"))
    );
    assert_eq!(
        list_causes(&[
            ("pools:\n", "pools:\n- {name: new, image: worker-1, count: 3}\n"),
            ("count: 5", "count: 3")
        ]),
        ["  spec.replicas 5 3 values.yaml 12"]
    );
}
