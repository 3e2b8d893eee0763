//! Tests of version ranges.

use clustergate::internals::check::remote::{VersionRange, parse_version};
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use super::fixtures::run_helm;
use crate::support::create_temp_dir;

const VERSIONS: [&str; 16] = [
    "0.0.0",
    "0.0.3",
    "0.0.4",
    "0.1.0-rc.1",
    "0.1.0",
    "0.1.5",
    "0.2.0",
    "1.0.0",
    "1.2.0-alpha",
    "1.2.0",
    "v1.2.3",
    "1.2.4+build",
    "1.3.0-rc.2",
    "1.3.0",
    "1.10.0",
    "2.0.0",
];

fn filter_versions(range: &str) -> Vec<&'static str> {
    let range = VersionRange::parse(range).unwrap_or_else(|| panic!("{range}"));
    VERSIONS.into_iter().filter(|version| range.contains(&parse_version(version).unwrap())).collect()
}

#[test]
fn matches_prerelease_only_if_range_has_one() {
    assert_eq!(filter_versions(">=1.2.4 <2"), ["1.2.4+build", "1.3.0", "1.10.0"]);
    assert_eq!(filter_versions(">=1.2.4-0 <2"), ["1.2.4+build", "1.3.0-rc.2", "1.3.0", "1.10.0"]);
    assert_eq!(filter_versions(">=0-0"), VERSIONS);
    assert_eq!(filter_versions(""), filter_versions("*"));
}

#[test]
fn rejects_malformed_ranges() {
    for range in
        ["latest", "1.2.3.4", ">", "1 ||", "sha256:00", "${VERSION}", "1.2.3+../x", "99999999999999999999"]
    {
        assert!(VersionRange::parse(range).is_none(), "{range}");
    }
}

#[test]
#[ignore = "requires helm"]
fn matches_same_versions_as_helm() {
    let entries = VERSIONS.map(|version| json!({"apiVersion": "v2", "name": "app", "version": version}));
    let directory = create_temp_dir(&[
        ("config/repositories.yaml", "repositories: [{name: test, url: 'https://charts.invalid'}]"),
        (
            "cache/repository/test-index.yaml",
            &json!({"apiVersion": "v1", "entries": {"app": entries}}).to_string(),
        ),
    ]);
    let operators = ["", "!=", ">", ">=", "<", "<=", "~", "^"];
    let bounds = ["*", "0", "0.0", "0.0.0", "0.0.3", "0.1", "1.x", "1.2", "v1.2.3", "1.2.0-0", "1-0"];
    let compound_ranges = [
        "1.2 - 1.3",
        "0.1.0-0 - 1.2.3",
        ">= 1.2, < 1.3",
        "=>1 =<1.2",
        "~> 1.2.3",
        "=1.2.4",
        "^0.1 || >=1.3.0-0",
        "1.X.3",
    ];
    let ranges = iproduct!(operators, bounds).map(|(operator, bound)| format!("{operator}{bound}"));
    let mut differences = Vec::new();
    for range in ranges.chain(compound_ranges.map(String::from)) {
        let arguments = ["search", "repo", "--versions", "--output=json", &format!("--version={range}")];
        let results: Vec<Value> = serde_json::from_str(&run_helm(directory.path(), &arguments)).unwrap();
        let expected = results.iter().rev().map(|result| result["version"].as_str().unwrap()).collect_vec();
        let actual = filter_versions(&range);
        differences
            .extend((actual != expected).then(|| format!("{range}: {actual:?}, expected {expected:?}")));
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
