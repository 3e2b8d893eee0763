//! The report data that all output formats share.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::ci_log::escape_workflow_commands;
use super::provenance::Provenance;
use crate::engine::{Counted, Escaped, Finding, Json, Mode, Severity};
use crate::rules::Gvk;
use crate::yaml::Position;

/// Identifies the object that a finding refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectReference {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectReference {
    pub fn new(gvk: Gvk, object: Json) -> Self {
        // Truncates to 256 characters, which exceeds every valid name, because each finding repeats the value.
        let get_metadata =
            |key| object.get("metadata").get(key).as_str_or_empty().chars().take(256).collect();
        Self {
            api_version: gvk.to_api_version(),
            kind: gvk.kind.into(),
            namespace: get_metadata("namespace"),
            name: get_metadata("name"),
        }
    }

    /// Returns a synthetic file path for a stored object, because GitHub and GitLab require a file for each finding.
    pub(super) fn to_cluster_path(&self) -> String {
        ["cluster", &self.namespace, &self.kind, &self.name]
            .into_iter()
            .filter(|part| !part.is_empty())
            .join("/")
    }
}

impl fmt::Display for ObjectReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, Escaped(&self.namespace), Escaped(&self.name))
    }
}

/// The source location of a finding.
#[derive(Clone, Debug)]
pub struct Location {
    pub file: Arc<str>,
    pub position: Position,
    /// The source line, or the part around the value if the line is long.
    pub excerpt: String,
    /// The byte range of `excerpt` to underline.
    pub highlight: Range<usize>,
    pub provenance: Provenance,
}

/// A finding with its object and source location.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub finding: Finding,
    pub subject: Arc<ObjectReference>,
    pub location: Option<Location>,
}

impl Diagnostic {
    /// Formats `subject`, followed by the provenance if there is one.
    pub(super) fn describe_object(&self) -> String {
        match self.location.as_ref().and_then(|location| location.provenance.format_phrases()) {
            Some(provenance) => format!("{}, {}", self.subject, Escaped(&provenance)),
            None => self.subject.to_string(),
        }
    }

    /// Formats the finding as "field: message", or only the message if the field path is empty.
    pub(super) fn format_message(&self) -> String {
        let Finding { field, message, .. } = &self.finding;
        if field.0.is_empty() { message.clone() } else { format!("{field}: {message}") }
    }

    pub(super) fn is_denial(&self) -> bool {
        self.finding.severity == Severity::Deny
    }

    /// Returns the severity as a SARIF or GitHub level.
    pub(super) fn get_level(&self) -> &'static str {
        if self.is_denial() { "error" } else { "warning" }
    }
}

/// Formats the finding on one line, without the source location.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} [{}]", self.describe_object(), self.format_message(), self.finding.rule.id)
    }
}

/// An error that prevented an input from being checked.
#[derive(Clone, Debug)]
pub struct Failure {
    pub file: Option<Arc<str>>,
    pub position: Option<Position>,
    pub message: String,
}

impl Failure {
    pub fn new(message: impl ToString) -> Self {
        Self { file: None, position: None, message: message.to_string() }
    }

    pub fn from_file(file: &str, message: impl ToString) -> Self {
        Self { file: Some(file.into()), ..Self::new(message) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.position) {
            (Some(file), Some(Position { line, column })) => {
                write!(f, "{}:{line}:{column}: ", Escaped(file))?
            }
            (Some(file), None) => write!(f, "{}: ", Escaped(file))?,
            (None, _) => {}
        }
        Escaped(&self.message).fmt(f)
    }
}

#[derive(Debug, Default)]
pub struct Report {
    pub diagnostics: Vec<Diagnostic>,
    pub failures: Vec<Failure>,
    pub checked_count: usize,
    pub skipped_count: usize,
    /// The number of checked custom resources for which no CRD was provided.
    pub missing_schema_count: usize,
    /// The number of checked objects of Cluster API's own kinds that have the version v1beta1.
    pub v1beta1_count: usize,
    /// The number of builds and deployments that were not rendered, because their inputs are the same in the base.
    pub unchanged_count: usize,
    /// The lines of the summary that precede the counts.
    pub notes: Vec<String>,
}

impl Report {
    pub fn merge(mut self, other: Self) -> Self {
        self.diagnostics.extend(other.diagnostics);
        self.failures.extend(other.failures);
        self.notes.extend(other.notes);
        self.checked_count += other.checked_count;
        self.skipped_count += other.skipped_count;
        self.missing_schema_count += other.missing_schema_count;
        self.v1beta1_count += other.v1beta1_count;
        self.unchanged_count += other.unchanged_count;
        self
    }

    pub fn apply_mode(&mut self, mode: Mode) {
        self.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.finding.apply_mode(mode));
    }

    /// Returns 2 if there is a failure, 1 if a finding has at least the severity `fail_on`, and 0 otherwise.
    pub fn get_exit_status(&self, fail_on: Severity) -> u8 {
        let is_failing = |diagnostic: &Diagnostic| diagnostic.is_denial() || fail_on == Severity::Warn;
        if self.failures.is_empty() { self.diagnostics.iter().any(is_failing).into() } else { 2 }
    }

    pub fn format_summary(&self) -> String {
        let denial_count = self.diagnostics.iter().filter(|diagnostic| diagnostic.is_denial()).count();
        let mut summary = match self.checked_count {
            0 if self.failures.is_empty() && self.diagnostics.is_empty() && self.unchanged_count == 0 => {
                "nothing to check: found no object of a kind that clustergate has rules for".into()
            }
            checked_count => format!(
                "checked {}: {}, {}",
                Counted(checked_count, "object"),
                Counted(denial_count, "denial"),
                Counted(self.diagnostics.len() - denial_count, "warning")
            ),
        };
        match self.unchanged_count {
            0 => {}
            1 => summary += "; 1 build or deployment is unchanged",
            count => summary += &format!("; {count} builds or deployments are unchanged"),
        }
        if self.skipped_count > 0 {
            summary += &format!("; skipped {}", self.skipped_count);
        }
        if self.missing_schema_count > 0 {
            summary += &format!(
                "; {} had no schema, which --provider, --crds or --cluster gives",
                self.missing_schema_count
            );
        }
        if self.v1beta1_count > 0 {
            let (count, verb) = (self.v1beta1_count, if self.v1beta1_count == 1 { "uses" } else { "use" });
            summary +=
                &format!("; {count} still {verb} Cluster API's v1beta1, which clustergate migrate converts");
        }
        if !self.failures.is_empty() {
            summary += &format!("; incomplete, after {}", Counted(self.failures.len(), "error"));
        }
        self.notes
            .iter()
            .map(|note| format!("{}\n", Escaped(&escape_workflow_commands(note))))
            .chain([summary])
            .collect()
    }
}

/// A change in the state of a finding, which `audit --watch` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingEvent {
    Appeared,
    Cleared,
}
