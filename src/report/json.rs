//! The `json` output format.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use serde::Serialize;

use super::model::{Diagnostic, FindingEvent, Report};
use crate::engine::Severity;

#[derive(Serialize)]
struct JsonReport<'a> {
    findings: Vec<JsonFinding<'a>>,
    checked: usize,
    skipped: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    unchanged: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsonFinding<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<FindingEvent>,
    rule: &'a str,
    severity: Severity,
    field: String,
    message: &'a str,
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    location: Option<JsonLocation<'a>>,
}

#[derive(Serialize)]
struct JsonLocation<'a> {
    file: &'a str,
    line: usize,
    column: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    provenance: Option<String>,
}

fn convert_diagnostic(Diagnostic { finding, subject, location }: &Diagnostic) -> JsonFinding<'_> {
    JsonFinding {
        event: None,
        rule: finding.rule.id,
        severity: finding.severity,
        field: finding.field.to_string(),
        message: &finding.message,
        api_version: &subject.api_version,
        kind: &subject.kind,
        namespace: &subject.namespace,
        name: &subject.name,
        location: location.as_ref().map(|location| JsonLocation {
            file: &location.file,
            line: location.position.line,
            column: location.position.column,
            provenance: location.provenance.format_phrases(),
        }),
    }
}

pub fn write_report(report: &Report, writer: &mut impl Write) -> io::Result<()> {
    let document = JsonReport {
        findings: report.diagnostics.iter().map(convert_diagnostic).collect(),
        checked: report.checked_count,
        skipped: report.skipped_count,
        unchanged: NonZeroUsize::new(report.unchanged_count),
        errors: report.failures.iter().map(ToString::to_string).collect(),
    };
    serde_json::to_writer_pretty(&mut *writer, &document)?;
    writeln!(writer)
}

pub fn write_event(event: FindingEvent, diagnostic: &Diagnostic, writer: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(
        &mut *writer,
        &JsonFinding { event: Some(event), ..convert_diagnostic(diagnostic) },
    )?;
    writeln!(writer)
}
