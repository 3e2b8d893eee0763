//! Tests that webhook calls that fail open are detected by the documented verification command and by the alerts.

use std::process::Command;

use serde_json::json;

use super::chart::{find_object_by_kind, run_helm_template};
use super::helm_release::HelmRelease;
use super::test_control_plane::TestControlPlane;
use crate::support::{create_temp_dir, resolve_repository_path, run_command, wait_until};

/// Returns the first `sh` code block in docs/install.md that contains `text`, without its indentation.
pub fn find_documented_command(text: &str) -> String {
    let install_guide = std::fs::read_to_string(resolve_repository_path("docs/install.md")).unwrap();
    let block = install_guide
        .split("```sh\n")
        .skip(1)
        .map(|section| section.split("```").next().unwrap())
        .find(|block| block.contains(text));
    let block = block.unwrap();
    let indent = &block[..block.len() - block.trim_start().len()];
    block.lines().map(|line| line.strip_prefix(indent).unwrap_or(line).to_owned() + "\n").collect()
}

#[test]
#[ignore = "needs a control plane"]
fn passes_documented_verification_only_when_webhook_is_reachable() {
    let plane = TestControlPlane::start_without_crds();
    let release = HelmRelease::install(&plane, &json!({"config": {"mode": "warn"}}));
    let is_verified = || {
        run_command(plane.create_command("sh").args(["-c", &find_documented_command("--dry-run=server")]), "")
            .status
            == 0
    };
    wait_until("a call that fails open", || {
        assert!(!is_verified());
        let metrics = plane.send_request("GET", "/metrics", &json!(null)).1;
        metrics.contains(r#"apiserver_admission_webhook_fail_open_count{name="service.validate.clustergate""#)
    });
    let _pods = release.scale_up::<1>(&plane);
    wait_until("the verification command to succeed", is_verified);
}

#[test]
#[ignore = "needs Helm and promtool"]
fn fires_alert_on_first_failed_webhook_call() {
    let rules = find_object_by_kind(
        &run_helm_template(&json!({"alerts": {"enabled": true}})).assert_success(),
        "PrometheusRule",
    )["spec"]
        .take();
    let target = r#"job="apiserver", instance="a""#;
    let build_case = |metrics: &[&str], name: &str, counts: &str, up_values: &str, should_fire: bool| {
        let (alert_name, severity) = if metrics[0].starts_with("fail_open") {
            ("ClustergateCallsFailOpen", "warning")
        } else {
            ("ClustergateCallsFail", "critical")
        };
        let mut alert_rules = rules["groups"][0]["rules"].as_array().unwrap().iter();
        let annotations = &alert_rules.find(|rule| rule["alert"] == alert_name).unwrap()["annotations"];
        let alert = json!({"exp_labels": {"severity": severity}, "exp_annotations": annotations});
        let labels = format!(r#"{target}, name="{name}", error_type="calling_webhook_error""#);
        let mut series = vec![json!({"series": format!("up{{{target}}}"), "values": up_values})];
        series.extend(metrics.iter().map(
            |metric| json!({"series": format!("apiserver_admission_webhook_{metric}{{{labels}}}"), "values": counts}),
        ));
        json!({
            "interval": "1m",
            "input_series": series,
            "alert_rule_test": [{"eval_time": "40m", "alertname": alert_name, "exp_alerts": Vec::from_iter(should_fire.then_some(alert))}],
        })
    };
    let (webhook_name, always_up, mut cases) = ("service.validate.clustergate", "1x45", Vec::new());
    for metrics in [&["fail_open_count"][..], &["fail_open_total"], &["fail_open_count", "fail_open_total"]] {
        cases.extend([
            build_case(metrics, webhook_name, "_x35 1x10", always_up, true),
            build_case(metrics, webhook_name, "3x35 4x10", always_up, true),
            build_case(metrics, webhook_name, "3x45", always_up, false),
            // Prometheus started recently, so the first sample may count old failures.
            build_case(metrics, webhook_name, "_x35 3x10", "_x35 1x10", false),
            build_case(metrics, "other.example.com", "1+1x45", always_up, false),
        ]);
    }
    for metrics in [&["rejection_count"][..], &["rejection_total"], &["rejection_count", "rejection_total"]] {
        cases.extend([
            build_case(metrics, webhook_name, "1+1x45", always_up, true),
            build_case(metrics, webhook_name, "3x45", always_up, false),
            build_case(metrics, "other.example.com", "1+1x45", always_up, false),
        ]);
    }
    let tests = json!({"rule_files": ["rules.json"], "tests": cases});
    let directory =
        create_temp_dir(&[("rules.json", &rules.to_string()), ("tests.json", &tests.to_string())]);
    run_command(Command::new("promtool").current_dir(&directory).args(["test", "rules", "tests.json"]), "")
        .assert_success();
}
