//! Tests the results for inputs on which a linear search would take quadratic time. `benches/scaling.py` measures
//! the run time.

use super::format_findings;
use super::repository::{NO_FINDINGS, TestRepository, build_cluster_yaml};
use crate::topology::{CLASS_YAML, CLUSTER_YAML};

const OBJECT_COUNT: usize = 1000;

#[test]
fn locates_each_helm_finding_in_the_values_file() {
    let values: String = (0..OBJECT_COUNT).map(|index| format!("- {{range: lan-{index}}}\n")).collect();
    let render_cluster = |index| {
        format!(
            "---\n# Source: edge/templates/c.yaml\n{}",
            build_cluster_yaml(&format!("c{index}"), &format!("lan-{index}"))
        )
    };
    let repository = TestRepository::new(&[
        ("chart/Chart.yaml", "name: edge\n"),
        ("chart/values.yaml", &format!("clusters:\n{values}")),
        ("chart/templates/c.yaml", &build_cluster_yaml("{{ .name }}", "{{ .range }}")),
        ("../output", &(0..OBJECT_COUNT).map(render_cluster).collect::<String>()),
    ]);
    let expected: Vec<_> =
        (0..OBJECT_COUNT).map(|index| format!("c{index} chart/values.yaml {}", index + 2)).collect();
    assert_eq!(
        format_findings(&repository.run_shell("check --render 'cat ../out*'"), &["name", "file", "line"]),
        expected
    );
}

#[test]
fn lists_only_untracked_ignored_files_if_verbose() {
    let repository = TestRepository::new(&[(".gitignore", "*.json\n"), ("tracked.json", "")]);
    for index in 0..OBJECT_COUNT {
        repository.write_files(&[(&format!("{index}.json"), ""), (&format!("{index}.yaml"), "")]);
    }
    let output = repository.run_shell("check . --verbose");
    let mut expected: Vec<_> =
        (0..OBJECT_COUNT).map(|index| format!("skipped {index}.json: .gitignore matches it")).collect();
    expected.sort();
    assert_eq!(
        output.stderr.lines().filter(|line| line.contains(".gitignore")).collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn deduplicates_identical_classes_and_reports_ambiguous_classes() {
    let (class_count, class) = (200, CLASS_YAML.replace("  namespace: default\n", ""));
    let repository = TestRepository::new(&[]);
    for index in 0..class_count {
        let cluster = CLUSTER_YAML.replace("namespace: default", &format!("namespace: team-{index}"));
        repository
            .write_files(&[(&format!("{index}/class.yaml"), &class), (&format!("{index}/c.yaml"), &cluster)]);
    }
    assert_eq!(repository.collect_findings("check ."), NO_FINDINGS);
    repository.write_files(&[(
        "99/class.yaml",
        &class.replacen("  name: basic\n", "  name: basic\n  labels: {a: b}\n", 1),
    )]);
    assert_eq!(
        format_findings(&repository.run_shell("check ."), &["rule"]),
        vec!["topology/not-rendered"; class_count]
    );
}
