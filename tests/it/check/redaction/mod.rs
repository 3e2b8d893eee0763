//! Tests that no output contains a secret. Each test runs all five formats and asserts the expected finding.

mod messages;
mod objects;
mod tools;
mod variables;

use crate::support::{create_clustergate_command, create_temp_dir, run_command};

/// A substring of every secret in these tests, in lower or upper case.
const CANARY: &str = "canary";

/// Runs `check --verbose` in each format, and asserts that no output contains [`CANARY`]. Returns the text format.
#[track_caller]
fn check_without_leak(files: &[(&str, &str)], arguments: &[&str], expected: &str) -> String {
    let (directory, mut text) = (create_temp_dir(files), String::new());
    for format in ["json", "sarif", "junit", "github", "gitlab", "text"] {
        let mut command = create_clustergate_command();
        command.current_dir(&directory).args(["check", "--verbose", "--format", format]).args(arguments);
        let output = run_command(&mut command, "");
        text = output.stdout + &output.stderr;
        assert!(!text.to_lowercase().contains(CANARY), "the {format} format prints a secret:\n{text}");
    }
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
    text
}
