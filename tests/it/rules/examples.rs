//! Runs the example of each rule, which the rule reference also shows.

use clustergate::internals::engine::Rule;
use clustergate::internals::rules::iter_all_rules;
use serde_json::Value;

use crate::check::{format_findings, run_check};
use crate::support::cases::{FakeReader, build_validator, collect_findings_with_reader};
use crate::support::create_temp_dir;

/// Rules that require the complete list of ProxyGroups, which manifests do not provide.
const ADMISSION_ONLY_RULES: &[&str] = &["tailscale/group-missing", "tailscale/group-type"];
/// Rules about the response size, lookups or whole directories, which a single manifest cannot trigger.
const RULES_WITHOUT_EXAMPLE: &[&str] = &[
    "review/more-findings",
    "review/not-looked-up",
    "check/not-rendered",
    "check/render-failed",
    "check/unchecked-change",
    "check/no-effect",
];

/// Validates the example header of `rule` followed by `lines`, and returns the ids of the reported rules.
fn collect_reported_rule_ids(rule: &Rule, lines: &str) -> Vec<String> {
    let (example, dependencies) = (&rule.example, rule.example.dependencies);
    let (old_manifest, manifest) =
        (example.old.map(|lines| example.build_manifest(lines)), example.build_manifest(lines));
    if ADMISSION_ONLY_RULES.contains(&rule.id) {
        let (stored_objects, new) = (
            serde_saphyr::from_multiple(dependencies).unwrap(),
            serde_saphyr::from_str::<Value>(&manifest).unwrap(),
        );
        let findings =
            collect_findings_with_reader(&FakeReader(stored_objects), &build_validator(""), None, &new);
        return findings.iter().map(|finding| finding.rule.id.into()).collect();
    }
    let directory = create_temp_dir(&[
        ("old/dependencies.yaml", dependencies),
        ("old/a.yaml", old_manifest.as_deref().unwrap_or_default()),
        ("new/dependencies.yaml", dependencies),
        ("new/a.yaml", &manifest),
    ]);
    let flags = [
        old_manifest.map(|_| "--old=old"),
        dependencies.contains("CustomResourceDefinition").then_some("--crds=new/dependencies.yaml"),
    ];
    let output = run_check(directory, &[Some("new")].into_iter().chain(flags).flatten().collect::<Vec<_>>());
    assert!(output.status < 2, "{}: {output:?}", rule.id);
    let mut rule_ids = format_findings(&output, &["rule"]);
    rule_ids.retain(|id| match id.as_str() {
        // For brevity, the ClusterClasses in the examples of `capi` have no templates.
        "topology/not-rendered" => !rule.id.starts_with("capi/"),
        // An example that changes the version also replaces machines.
        "topology/rollout" => !rule.id.starts_with("capi/"),
        // A missing ClusterClass violates both rules.
        "capi/reference-missing" => rule.id != "topology/not-rendered",
        _ => true,
    });
    rule_ids
}

#[test]
fn reports_only_the_documented_rule_for_each_example() {
    let rules = iter_all_rules().filter(|rule| !RULES_WITHOUT_EXAMPLE.contains(&rule.id));
    let mismatches = rules.filter_map(|rule| {
        let [invalid, valid] =
            [rule.example.invalid, rule.example.valid].map(|lines| collect_reported_rule_ids(rule, lines));
        (invalid != [rule.id] || !valid.is_empty()).then(|| format!("{}: {invalid:?}, {valid:?}", rule.id))
    });
    assert_eq!(mismatches.collect::<Vec<_>>(), [""; 0]);
}
