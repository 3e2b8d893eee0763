//! Tests of `clustergate plan`. Most tests edit `cluster.yaml`, whose provider has no rules.

mod formats;
mod inputs;
mod manifests;
mod topology;

use itertools::Itertools;
use serde_json::Value;

use crate::check::repository::TestRepository;
use crate::support::CommandOutput;
use crate::topology::apply_edits;

pub const PLAIN_YAML: &str = include_str!("cluster.yaml");
pub const NO_ACTIONS: [&str; 0] = [];

/// Points the worker pool to a copy of its machine template.
pub const RENAME_TEMPLATE: (&str, &str) = ("edge-machine-a", "edge-machine-b");
const AUTOSCALER_ANNOTATIONS: &str = "annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: '2', \
                                      cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '6'}";

fn run_plan(repository: &TestRepository, arguments: &str) -> CommandOutput {
    repository.run_shell(&format!("\"$CLUSTERGATE\" plan {arguments}"))
}

/// Returns a repository in which edge.yaml changes from `old` to the result of `edits`.
fn create_change(old: &str, edits: &[(&str, &str)]) -> TestRepository {
    let repository = TestRepository::new(&[("edge.yaml", old)]);
    repository.write_files(&[("edge.yaml", &apply_edits(old, edits))]);
    repository
}

#[track_caller]
fn plan_edits(old: &str, edits: &[(&str, &str)]) -> Vec<String> {
    plan_work_tree(&create_change(old, edits))
}

#[track_caller]
fn plan_work_tree(repository: &TestRepository) -> Vec<String> {
    let output = run_plan(repository, "--old-rev HEAD .");
    assert_eq!(output.status, 0, "{output:?}");
    list_actions(&output)
}

/// Returns a line for each cluster and pool of the JSON plan in `output`, each followed by its causes and notes.
pub fn list_actions(output: &CommandOutput) -> Vec<String> {
    let format_keys = |value: &Value, keys: &[&str]| {
        let values = keys.iter().filter_map(|key| value.get(key));
        values.map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into)).join(" ")
    };
    let mut lines = Vec::new();
    for cluster in output.parse_json()["clusters"].as_array().unwrap() {
        for entry in [cluster].into_iter().chain(cluster["pools"].as_array().unwrap()) {
            lines.push(format_keys(entry, &["name", "action", "machines"]));
            for cause in entry["causes"].as_array().unwrap() {
                lines.push(format!(
                    "  {}",
                    format_keys(cause, &["field", "old", "new", "file", "line", "note"])
                ));
            }
            lines.extend(
                entry["notes"].as_array().unwrap().iter().map(|note| format!("  {}", note.as_str().unwrap())),
            );
        }
    }
    lines
}

/// Returns the lines of [`list_actions`] without the causes and notes.
fn remove_details(mut lines: Vec<String>) -> Vec<String> {
    lines.retain(|line| !line.starts_with(' '));
    lines
}
