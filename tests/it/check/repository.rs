//! A temporary Git repository for tests of `check`.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::format_findings;
use crate::support::{CommandOutput, run_command, write_files};

/// Returns an OpenStackCluster manifest that has `cidr` at line 6.
pub fn build_cluster_yaml(name: &str, cidr: &str) -> String {
    format!(
        "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata: {{name: {name}}}\n\
         spec:\n  managedSubnets:\n  - cidr: {cidr}\n"
    )
}

pub fn build_old_cluster_yaml() -> String {
    build_cluster_yaml("edge", "10.6.0.0/24")
}

/// Returns the manifest of [`build_old_cluster_yaml`] with a different CIDR, which is an immutable field.
pub fn build_new_cluster_yaml() -> String {
    build_cluster_yaml("edge", "10.7.0.0/24")
}

/// Returns each finding in `output` as "severity rule file line".
pub fn format_located_findings(output: &CommandOutput) -> Vec<String> {
    format_findings(output, &["severity", "rule", "file", "line"])
}

/// A repository in a subdirectory of a temporary directory, so that tests can create external files in `..`.
pub struct TestRepository(TempDir);

impl TestRepository {
    /// Creates a repository with one commit that contains `files`.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(repository.get_root()).unwrap();
        repository
            .write_files(files)
            .run_shell("git init -qb main && git add -Af && git commit -qm first --allow-empty")
            .assert_success();
        repository
    }

    pub fn get_root(&self) -> PathBuf {
        self.0.path().join("repository")
    }

    pub fn write_files(&self, files: &[(&str, &str)]) -> &Self {
        write_files(&self.get_root(), files);
        self
    }

    /// Runs `command_line` in `sh`, with a shell function `check` that runs `clustergate check` with JSON output.
    pub fn run_shell(&self, command_line: &str) -> CommandOutput {
        let mut command = Command::new("sh");
        command.current_dir(self.get_root()).env("CLUSTERGATE", env!("CARGO_BIN_EXE_clustergate"));
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("CLUSTERGATE_FORMAT", "json");
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            command.env(name, "test@example.com");
        }
        run_command(
            command.args(["-ec", &format!("check() {{ \"$CLUSTERGATE\" check \"$@\"; }}\n{command_line}")]),
            "",
        )
    }

    #[track_caller]
    pub fn collect_findings(&self, command_line: &str) -> Vec<String> {
        let output = self.run_shell(command_line);
        let findings = format_located_findings(&output);
        assert_eq!(
            output.status,
            i32::from(findings.iter().any(|finding| finding.starts_with("deny"))),
            "{output:?}"
        );
        findings
    }
}

pub const NO_FINDINGS: [&str; 0] = [];
