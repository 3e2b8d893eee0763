//! Tests that the docs and `replace-provider-webhooks` list the supported releases that `--version` prints.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;

use crate::generated::assert_current;
use crate::support::{create_clustergate_command, resolve_repository_path, run_command};

/// Asserts that `file` has `expected` between `prefix` and the next `terminator`.
fn assert_section(file: &str, prefix: &str, expected: &str, terminator: &str) {
    let content = std::fs::read_to_string(resolve_repository_path(file)).unwrap();
    let (head, rest) = content.split_once(prefix).unwrap();
    let tail = rest.split_once(terminator).unwrap().1;
    assert_current(file, &[head, prefix, expected, terminator, tail].concat());
}

#[test]
fn lists_same_releases_in_version_output_docs_and_script() {
    let output = run_command(create_clustergate_command().arg("--version"), "");
    assert_eq!(
        (output.status, &*output.stdout),
        (0, concat!("clustergate ", env!("CARGO_PKG_VERSION"), "\n"))
    );
    let rows = output.stderr.lines().map(|line| {
        let ["supports", provider, oldest, "to", newest] = line.split(' ').collect_vec()[..] else {
            panic!("unexpected line: {line}")
        };
        (provider, oldest, newest)
    });
    let table = rows
        .clone()
        .map(|(provider, oldest, newest)| format!("| {provider} | {oldest} | {newest} |"))
        .join("\n");
    assert_section("docs/releases.md", "| provider | oldest | newest |\n|---|---|---|\n", &table, "\n\n");
    let newest_releases: BTreeMap<_, _> = rows.map(|(provider, _, newest)| (provider, newest)).collect();
    assert_section(
        "scripts/replace-provider-webhooks",
        "newest_releases='",
        &json!(newest_releases).to_string(),
        "'\n",
    );
}
