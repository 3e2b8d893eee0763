//! The `sarif` output format: SARIF 2.1.0.

use std::io::{self, Write};

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::model::{Diagnostic, Failure, Report};
use super::repository::RepositoryPaths;
use crate::engine::Rule;
use crate::yaml::Position;

const URI_PATH_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// GitHub rejects a SARIF file with a longer rule description.
const MAX_DESCRIPTION_CHARS: usize = 1000;

#[derive(Serialize)]
struct SarifLog {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [SarifRun; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SarifRun {
    tool: Value,
    invocations: Value,
    column_kind: &'static str,
    /// The serialized results, which use about a tenth of the memory of `Value` trees.
    results: Vec<Box<RawValue>>,
}

pub fn write_report(report: &Report, writer: &mut impl Write) -> io::Result<()> {
    let rules = report
        .diagnostics
        .iter()
        .map(|diagnostic| diagnostic.finding.rule)
        .unique_by(|rule| rule.id)
        .map(build_rule_descriptor)
        .collect_vec();
    let paths = RepositoryPaths::from_report(report);
    let notifications =
        report.failures.iter().map(|failure| build_notification(failure, &paths)).collect_vec();
    let run = SarifRun {
        tool: json!({"driver": {"name": "clustergate", "version": env!("CARGO_PKG_VERSION"), "rules": rules}}),
        invocations: json!([{"executionSuccessful": notifications.is_empty(), "toolExecutionNotifications": notifications}]),
        column_kind: "unicodeCodePoints",
        results: report
            .diagnostics
            .par_iter()
            .map(|diagnostic| to_raw_value(&build_result(diagnostic, &paths)))
            .collect::<Result<_, _>>()?,
    };
    let schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
    serde_json::to_writer(&mut *writer, &SarifLog { schema, version: "2.1.0", runs: [run] })?;
    writeln!(writer)
}

fn build_rule_descriptor(rule: &Rule) -> Value {
    let full_text = format!("{} {}", rule.summary, rule.details);
    let full_text = full_text.trim_end();
    let description = if escape_message(full_text).chars().count() <= MAX_DESCRIPTION_CHARS {
        full_text
    } else {
        rule.summary
    };
    json!({"id": rule.id, "shortDescription": build_message(rule.summary), "fullDescription": build_message(description), "help": build_message(full_text)})
}

fn build_result(diagnostic: &Diagnostic, paths: &RepositoryPaths) -> Value {
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": diagnostic.subject.to_string(), "kind": "resource"}]});
    location["physicalLocation"] = match &diagnostic.location {
        Some(source) => {
            let mut physical_location =
                build_physical_location(paths.get(&source.file), Some(source.position));
            physical_location["region"]["endColumn"] =
                (source.position.column + source.excerpt[source.highlight.clone()].chars().count()).into();
            physical_location
        }
        None => build_physical_location(
            &diagnostic.subject.to_cluster_path(),
            Some(Position { line: 1, column: 1 }),
        ),
    };
    let text = format!("{}: {}", diagnostic.describe_object(), diagnostic.format_message());
    json!({"ruleId": diagnostic.finding.rule.id, "level": diagnostic.get_level(), "message": build_message(&text), "locations": [location]})
}

fn build_notification(failure: &Failure, paths: &RepositoryPaths) -> Value {
    let locations = failure
        .file
        .iter()
        .map(|file| json!({"physicalLocation": build_physical_location(paths.get(file), failure.position)}))
        .collect_vec();
    json!({"level": "error", "message": build_message(&failure.message), "locations": locations})
}

fn build_physical_location(file: &str, position: Option<Position>) -> Value {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let mut location = json!({"artifactLocation": {"uri": format!("{scheme}{}", utf8_percent_encode(file, URI_PATH_ENCODE_SET))}});
    if let Some(Position { line, column }) = position {
        location["region"] = json!({"startLine": line, "startColumn": column});
    }
    location
}

fn build_message(text: &str) -> Value {
    json!({"text": escape_message(text)})
}

/// Escapes `text`, because SARIF interprets `{0}` as a placeholder and `[text](target)` as a link.
fn escape_message(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", r"\](")
}
