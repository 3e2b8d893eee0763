//! Tests of the output formats, with input that contains each format's control sequences.

use std::sync::Arc;

use clustergate::internals::engine::{FieldErrorType, FieldPath, Finding, Json};
use clustergate::internals::report::{Diagnostic, FindingEvent, ObjectReference, OutputFormat, Report};
use clustergate::internals::rules::{Gvk, iter_all_rules};
use itertools::Itertools;
use serde_json::Value;

use crate::check::repository::{TestRepository, build_cluster_yaml};
use crate::support::{CommandOutput, create_clustergate_command, create_temp_dir, run_command};

const MANIFEST: &str = "\
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: OpenStackCluster
metadata:
  name: \"a<b>&\\e[31m\\n::error::]]>\"
spec:
  apiServerLoadBalancer:
    allowedCIDRs: [\"::1\", \"é 100% {0} [a](b) ##[error]\\0\"] # \u{202e}
";

fn run_check_with_format(format: &str) -> CommandOutput {
    let long_line = format!(
        r#"{{"kind": "Service", "apiVersion": "v1", "note": "{}", "metadata": {{"labels": {{"a": 1}}}}}}"#,
        "x".repeat(200)
    );
    let directory = create_temp_dir(&[
        ("a, b:c.yaml", MANIFEST),
        ("broken.yaml", "a: [\nkind: OpenStackCluster"),
        ("long.json", &long_line),
    ]);
    let output = run_command(
        create_clustergate_command().current_dir(&directory).args(["check", ".", "--format", format]),
        "",
    );
    assert!(output.status == 2 && !output.stdout.contains(['\u{1b}', '\0', '\u{202e}']), "{output:?}");
    assert!(!output.stdout.contains("##[") && !output.stderr.contains("##["), "{output:?}");
    output
}

#[test]
fn escapes_user_input_in_each_format() {
    for format in ["text", "json", "junit", "github", "gitlab"] {
        insta::assert_snapshot!(format, run_check_with_format(format).stdout);
    }
    insta::assert_snapshot!(
        "sarif",
        format!("{:#}", run_check_with_format("sarif").parse_json())
            .replace(concat!('"', env!("CARGO_PKG_VERSION"), '"'), "\"VERSION\"")
    );
}

#[test]
fn forces_color_in_pipe_with_clicolor_force() {
    let output = run_command(
        create_clustergate_command().args(["check", "-"]).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"),
        crate::check::SERVICE_EXPORT_YAML,
    );
    assert!(output.stdout.contains("\u{1b}["));
}

#[test]
fn reports_paths_relative_to_repository_root() {
    let directory = create_temp_dir(&[
        ("repository/.git/HEAD", ""),
        ("repository/a/b/c.yaml", MANIFEST),
        ("repository/d/e", ""),
    ]);
    let absolute_path = directory.path().join("repository/a/b/c.yaml");
    for (working_directory, path) in [
        ("repository/a", "b"),
        ("repository/d", "../a/./b/c.yaml"),
        ("repository/d", absolute_path.to_str().unwrap()),
        (".", "repository/a"),
    ] {
        let run_with_format = |format| {
            run_command(
                create_clustergate_command()
                    .current_dir(directory.path().join(working_directory))
                    .args(["check", path, format]),
                "",
            )
        };
        let (sarif, github) =
            (run_with_format("--format=sarif").parse_json(), run_with_format("--format=github").stdout);
        assert_eq!(
            sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
            "a/b/c.yaml"
        );
        assert!(
            github.contains(" file=a/b/c.yaml,line=7,") && github.contains("::a/b/c.yaml:7:"),
            "{github}"
        );
    }
    let stdin_output = run_command(
        create_clustergate_command().current_dir(directory.path().join("repository/a")).args([
            "check",
            "-",
            "--format=github",
        ]),
        MANIFEST,
    );
    assert!(stdin_output.stdout.contains(" file=<stdin>,"), "{stdin_output:?}");
}

/// Returns a report with one finding per rule and no source locations, as `audit` produces.
fn build_audit_report() -> Report {
    let subject = ObjectReference::new(Gvk { group: "", version: "v1", kind: "Service" }, Json::Null);
    let subject = Arc::new(ObjectReference { namespace: "web".into(), name: "shop".into(), ..subject });
    let diagnostics = iter_all_rules().map(|rule| Diagnostic {
        finding: Finding {
            rule,
            severity: rule.severity,
            error_type: FieldErrorType::Invalid,
            field: FieldPath(Vec::new()),
            message: "##[error]".into(),
            value_hash: None,
        },
        subject: subject.clone(),
        location: None,
    });
    Report { diagnostics: diagnostics.collect(), ..Report::default() }
}

#[test]
fn satisfies_github_sarif_requirements() {
    let mut buffer = Vec::new();
    build_audit_report().write_in_format(OutputFormat::Sarif, false, &mut buffer).unwrap();
    let run = &serde_json::from_slice::<Value>(&buffer).unwrap()["runs"][0];
    for rule in run["tool"]["driver"]["rules"].as_array().unwrap() {
        for key in ["shortDescription", "fullDescription"] {
            assert!((1..=1000).contains(&rule[key]["text"].as_str().unwrap().chars().count()), "{rule}");
        }
    }
    let location = &run["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (location["artifactLocation"]["uri"].as_str(), location["region"]["startLine"].as_u64()),
        (Some("cluster/web/Service/shop"), Some(1))
    );
}

#[test]
fn escapes_workflow_commands_in_watch_output() {
    for format in [OutputFormat::Text, OutputFormat::Json] {
        let mut buffer = Vec::new();
        FindingEvent::Appeared.write_line(&build_audit_report().diagnostics[0], format, &mut buffer).unwrap();
        assert!(!String::from_utf8(buffer).unwrap().contains("##["));
    }
}

fn write_gitlab_report(report: &Report) -> Vec<Value> {
    let mut buffer = Vec::new();
    report.write_in_format(OutputFormat::Gitlab, false, &mut buffer).unwrap();
    serde_json::from_slice(&buffer).unwrap()
}

#[test]
fn gives_each_gitlab_issue_a_path_and_a_distinct_fingerprint() {
    let issues = write_gitlab_report(&build_audit_report().merge(build_audit_report()));
    assert!(issues.iter().map(|issue| &issue["fingerprint"]).all_unique());
    assert_eq!(
        issues[0]["location"],
        serde_json::json!({"path": "cluster/web/Service/shop", "lines": {"begin": 1}})
    );
    assert!(write_gitlab_report(&Report::default()).is_empty());
}

#[test]
fn keeps_gitlab_fingerprint_if_line_or_working_directory_changes() {
    let manifest = build_cluster_yaml("edge", "lan");
    let repository = TestRepository::new(&[("prod/c.yaml", &manifest)]);
    let read_issue = |directory: &str| {
        let mut command = create_clustergate_command();
        command.current_dir(repository.get_root().join(directory)).args(["check", ".", "--format=gitlab"]);
        run_command(&mut command, "").parse_json()[0].clone()
    };
    let mut expected = read_issue(".");
    assert_eq!(expected["location"]["path"], "prod/c.yaml");
    repository.write_files(&[("prod/c.yaml", &format!("# A comment.\n{manifest}"))]);
    expected["location"]["lines"]["begin"] =
        (expected["location"]["lines"]["begin"].as_u64().unwrap() + 1).into();
    assert_eq!(read_issue("prod"), expected);
}

#[test]
#[ignore = "needs kubectl"]
fn prints_one_text_message_for_finding_that_overlays_share() {
    let repository = TestRepository::new(&[
        ("base/kustomization.yaml", "resources: [c.yaml]"),
        ("base/c.yaml", &build_cluster_yaml("edge", "lan")),
    ]);
    for (name, namespace) in [("a", "a"), ("b", "a"), ("c", "c"), ("d", "d"), ("e", "e")] {
        let overlay = format!("resources: [../base]\nnamespace: {namespace}");
        repository.write_files(&[(&format!("{name}/kustomization.yaml"), &overlay)]);
    }
    let run_check = |format| {
        let mut command = create_clustergate_command();
        run_command(command.current_dir(repository.get_root()).args(["check", ".", "--format", format]), "")
    };
    insta::assert_snapshot!(run_check("text").stdout);
    assert_eq!(
        crate::check::format_findings(&run_check("json"), &["namespace", "provenance"]),
        ["a as built from a, b", "c as built from c", "d as built from d", "e as built from e"]
    );
}

#[test]
fn counts_unchanged_builds_in_summary() {
    let report = Report { unchanged_count: 299, ..Report::default() };
    assert_eq!(
        report.format_summary(),
        "checked 0 objects: 0 denials, 0 warnings; 299 builds or deployments are unchanged"
    );
}
