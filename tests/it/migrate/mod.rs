//! Tests of `clustergate migrate`. `control_plane::migrate` tests it with real kustomize.

mod classes;
mod files;
mod older_fields;
mod properties;
mod syntax;

use crate::support::{CommandOutput, create_clustergate_command, run_command};

const DEPLOYMENT_HEADER: &str =
    "apiVersion: cluster.x-k8s.io/v1beta1\nkind: MachineDeployment\nmetadata: {name: workers}\n";

/// Returns a v1beta1 MachineDeployment whose `spec` key is at line 4.
pub fn build_deployment_yaml(spec: &str) -> String {
    format!("{DEPLOYMENT_HEADER}spec:{spec}")
}

/// Returns a v1beta1 KubeadmConfigTemplate. `spec` is the text after the key `spec.template.spec`, which is at line 6.
pub fn build_bootstrap_yaml(spec: &str) -> String {
    format!(
        "apiVersion: bootstrap.cluster.x-k8s.io/v1beta1\nkind: KubeadmConfigTemplate\nmetadata: {{name: workers}}\nspec:\n  template:\n    spec:{spec}"
    )
}

/// Changes only the versions in `text`.
pub fn replace_versions(text: &str) -> String {
    text.replace("/v1beta1", "/v1beta2")
}

fn migrate_text(text: &str) -> CommandOutput {
    run_command(create_clustergate_command().args(["migrate", "-"]), text)
}

/// Asserts that `text` is converted to `expected`, whose versions may still be v1beta1, and that this is final.
#[track_caller]
fn assert_converted(text: &str, expected: &str) {
    let converted = migrate_text(text).assert_success();
    assert_eq!(converted, replace_versions(expected));
    assert_eq!(migrate_text(&converted).assert_success(), converted);
}

/// Asserts that `text` stays, with a message that contains `reason` for `line`.
#[track_caller]
fn assert_left(text: &str, line: usize, reason: &str) {
    let output = migrate_text(text);
    assert_eq!((output.status, &*output.stdout), (1, text), "{output:?}");
    let is_expected =
        |message: &str| message.starts_with(&format!("<stdin>:{line}: ")) && message.contains(reason);
    assert!(output.stderr.lines().any(is_expected), "{output:?}");
}
