//! Tests the files that are generated from the registry. `UPDATE_GENERATED=1 cargo test` regenerates them.

use clustergate::internals::registration::webhooks::build_webhooks;
use clustergate::internals::rules::{
    AccessMode, Config, RULE_SETS, RuleSet, iter_all_rules, iter_rule_set_dependencies,
};
use serde_json::json;

use crate::check::repository::TestRepository;
use crate::support::{create_clustergate_command, resolve_repository_path, run_command};

pub fn assert_current(file: &str, content: &str) {
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(resolve_repository_path(file), content).unwrap();
    }
    let is_current = std::fs::read_to_string(resolve_repository_path(file)).unwrap() == content;
    assert!(is_current, "{file} is out of date; run UPDATE_GENERATED=1 cargo test");
}

#[test]
fn verifies_rule_reference_is_current() {
    assert_current(
        "docs/rules.md",
        &run_command(create_clustergate_command().args(["rules", "--markdown"]), "").assert_success(),
    );
}

#[test]
fn verifies_chart_data_is_current() {
    let build_rbac_rules = |rule_set: &&'static RuleSet| {
        let rules = iter_rule_set_dependencies(rule_set).filter_map(|kind| {
            let mut rule = json!({"apiGroups": [kind.group], "resources": [kind.resource], "verbs": ["get"]});
            match kind.access {
                AccessMode::Get([]) => {}
                AccessMode::Get(names) => rule["resourceNames"] = json!(names),
                AccessMode::GetAndList => rule["verbs"] = json!(["get", "list"]),
                AccessMode::List => rule["verbs"] = json!(["list"]),
                AccessMode::Watch | AccessMode::Offline => return None,
            }
            Some(rule)
        });
        (rule_set.name, rules.collect::<Vec<_>>())
    };
    let rbac_rules: std::collections::BTreeMap<_, _> = RULE_SETS.iter().map(build_rbac_rules).collect();
    let data = json!({"webhooks": build_webhooks(&Config::default()), "reads": rbac_rules, "rules": iter_all_rules().map(|rule| rule.id).collect::<Vec<_>>()});
    assert_current("charts/clustergate/generated.json", &format!("{data:#}\n"));
}

#[test]
fn matches_chart_version_to_binary() {
    let chart = std::fs::read_to_string(resolve_repository_path("charts/clustergate/Chart.yaml")).unwrap();
    assert!(chart.contains(concat!("appVersion: ", env!("CARGO_PKG_VERSION"), "\n")));
}

#[test]
fn matches_readme_example_to_output() {
    let output = run_command(
        create_clustergate_command()
            .current_dir(resolve_repository_path(""))
            .args(["check", "examples/typo.yaml"]),
        "",
    );
    let readme = std::fs::read_to_string(resolve_repository_path("README.md")).unwrap();
    assert!(output.status == 1 && readme.contains(&output.stdout), "{output:?}");

    let output = TestRepository::new(&[]).run_shell(&format!(
        "cp -r {} .; git add -A; git commit -qm examples; sed -i s/v1.34.1/v1.35.0/ examples/topology/edge.yaml
        \"$CLUSTERGATE\" plan --format text --old-rev HEAD examples/topology",
        resolve_repository_path("examples").display()
    ));
    assert!(output.stdout.contains("replace") && readme.contains(&output.stdout), "{output:?}");
}

#[test]
fn lists_and_explains_rules() {
    assert_eq!(
        run_command(create_clustergate_command().arg("rules"), "").assert_success().lines().count(),
        iter_all_rules().count()
    );
    assert!(
        run_command(create_clustergate_command().args(["rules", "openstack/immutable"]), "")
            .assert_success()
            .contains("kubectl apply --force")
    );
    run_command(create_clustergate_command().args(["rules", "openstack/imutable"]), "")
        .assert_failure_contains("\"openstack/immutable\"");
    let stdout = run_command(create_clustergate_command().args(["rules", "immutable"]), "").assert_success();
    let ids: Vec<_> = stdout.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(
        ids,
        [
            "openstack/immutable",
            "powervs/immutable",
            "capi/control-plane-immutable",
            "capi/template-immutable",
            "capi/resource-set-immutable"
        ]
    );
    run_command(create_clustergate_command().args(["rules", "nonsense"]), "")
        .assert_failure_contains("check its spelling");
}
