//! The `gitlab` output format: a GitLab Code Quality report.

use std::io::{self, Write};

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::model::{Diagnostic, Failure, Report};
use super::provenance::RenderedOutput;
use super::repository::RepositoryPaths;
use crate::engine::Escaped;

#[derive(Serialize)]
struct Issue {
    description: String,
    check_name: &'static str,
    fingerprint: String,
    severity: &'static str,
    location: IssueLocation,
}

#[derive(Serialize)]
struct IssueLocation {
    path: String,
    lines: Lines,
}

#[derive(Serialize)]
struct Lines {
    begin: usize,
}

/// Computes fingerprints. GitLab shows one issue for each, and compares them between branches, so a fingerprint must
/// be unique in the report and must not depend on the line.
#[derive(Default)]
struct Fingerprinter {
    occurrence_counts: HashMap<String, usize>,
}

impl Fingerprinter {
    fn create_fingerprint(&mut self, identity: &[&str]) -> String {
        let identity = json!(identity).to_string();
        let occurrence =
            self.occurrence_counts.entry(identity.clone()).and_modify(|count| *count += 1).or_default();
        format!(
            "{:02x}",
            digest(&SHA256, format!("{identity}{occurrence}").as_bytes()).as_ref().iter().format("")
        )
    }
}

pub fn write_report(report: &Report, writer: &mut impl Write) -> io::Result<()> {
    let (paths, fingerprinter) = (&RepositoryPaths::from_report(report), &mut Fingerprinter::default());
    let mut issues = report
        .diagnostics
        .iter()
        .map(|diagnostic| convert_diagnostic(diagnostic, paths, fingerprinter))
        .collect_vec();
    issues.extend(report.failures.iter().map(|failure| convert_failure(failure, paths, fingerprinter)));
    serde_json::to_writer_pretty(&mut *writer, &issues)?;
    writeln!(writer)
}

fn convert_diagnostic(
    diagnostic: &Diagnostic,
    paths: &RepositoryPaths,
    fingerprinter: &mut Fingerprinter,
) -> Issue {
    let Diagnostic { finding, subject, location } = diagnostic;
    let (path, line, output) = match location {
        Some(location) => {
            (paths.get(&location.file).into(), location.position.line, location.provenance.outputs.first())
        }
        None => (subject.to_cluster_path(), 1, None),
    };
    let output_name = output.map_or_default(RenderedOutput::get_name);
    let identity = [finding.rule.id, &path, output_name, &subject.to_string(), &finding.field.to_string()];
    Issue {
        description: diagnostic.to_string(),
        check_name: finding.rule.id,
        fingerprint: fingerprinter.create_fingerprint(&identity),
        severity: if diagnostic.is_denial() { "critical" } else { "minor" },
        location: IssueLocation { path, lines: Lines { begin: line } },
    }
}

fn convert_failure(failure: &Failure, paths: &RepositoryPaths, fingerprinter: &mut Fingerprinter) -> Issue {
    let path = failure.file.as_deref().map_or(".", |file| paths.get(file));
    let line = failure.position.map_or(1, |position| position.line);
    Issue {
        description: Escaped(&failure.message).to_string(),
        check_name: "clustergate",
        fingerprint: fingerprinter.create_fingerprint(&[path, &failure.message]),
        severity: "blocker",
        location: IssueLocation { path: path.into(), lines: Lines { begin: line } },
    }
}
