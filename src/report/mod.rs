//! The report of `check` and `audit`, and its output formats.

mod ci_log;
mod duplicates;
mod github;
mod gitlab;
mod json;
mod junit;
mod model;
mod provenance;
mod repository;
mod sarif;
mod text;

use std::io::{self, Write};

pub use ci_log::{EscapingWriter, escape_workflow_commands};
pub use duplicates::merge_build_duplicates;
pub use model::{Diagnostic, Failure, FindingEvent, Location, ObjectReference, Report};
pub use provenance::{BaseVersion, Provenance, RenderedOutput};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    /// Compiler-style diagnostics with source excerpts
    Text,
    /// One JSON object
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML
    Junit,
    /// GitHub Actions annotations
    Github,
    /// A GitLab Code Quality report
    Gitlab,
}

impl Report {
    pub fn write_in_format(
        &self,
        format: OutputFormat,
        use_color: bool,
        writer: &mut impl Write,
    ) -> io::Result<()> {
        match format {
            OutputFormat::Text => text::write_report(self, use_color, writer),
            OutputFormat::Json => json::write_report(self, &mut EscapingWriter::new_json(writer)),
            OutputFormat::Sarif => sarif::write_report(self, &mut EscapingWriter::new_json(writer)),
            OutputFormat::Junit => junit::write_report(self, &mut EscapingWriter::new_xml(writer)),
            OutputFormat::Github => github::write_report(self, writer),
            OutputFormat::Gitlab => gitlab::write_report(self, &mut EscapingWriter::new_json(writer)),
        }
    }
}

impl FindingEvent {
    /// Writes the event for `diagnostic` as one line: JSON if `format` is `Json`, and text otherwise.
    pub fn write_line(
        self,
        diagnostic: &Diagnostic,
        format: OutputFormat,
        writer: &mut impl Write,
    ) -> io::Result<()> {
        let Diagnostic { subject, finding, .. } = diagnostic;
        let line = match (format, self) {
            (OutputFormat::Json, _) => {
                return json::write_event(self, diagnostic, &mut EscapingWriter::new_json(writer));
            }
            (_, Self::Appeared) => format!("{}: {diagnostic}", diagnostic.get_level()),
            (_, Self::Cleared) => format!("cleared: {subject}: {} [{}]", finding.field, finding.rule.id),
        };
        writeln!(writer, "{}", escape_workflow_commands(&line))
    }
}
