//! The `github` output format: GitHub Actions workflow commands.

use std::io::{self, Write};

use super::ci_log::escape_workflow_commands;
use super::model::{Failure, Report};
use super::repository::RepositoryPaths;
use crate::engine::Escaped;
use crate::yaml::Position;

pub fn write_report(report: &Report, writer: &mut impl Write) -> io::Result<()> {
    let paths = RepositoryPaths::from_report(report);
    for diagnostic in &report.diagnostics {
        let (file, position) = diagnostic
            .location
            .as_ref()
            .map(|location| (paths.get(&location.file), location.position))
            .unzip();
        write_workflow_command(
            diagnostic.get_level(),
            diagnostic.finding.rule.id,
            file,
            position,
            &diagnostic.to_string(),
            writer,
        )?;
    }
    for Failure { file, position, message } in &report.failures {
        write_workflow_command(
            "error",
            "clustergate",
            file.as_deref().map(|file| paths.get(file)),
            *position,
            message,
            writer,
        )?;
    }
    writeln!(writer, "{}", report.format_summary())
}

/// Writes one annotation. The text repeats `file` and `position`, because GitHub shows only ten annotations per
/// step inline and only the text of the remaining ones.
fn write_workflow_command(
    level: &str,
    title: &str,
    file: Option<&str>,
    position: Option<Position>,
    message: &str,
    writer: &mut impl Write,
) -> io::Result<()> {
    let (mut properties, mut location_prefix) = (String::new(), String::new());
    if let Some(file) = file {
        properties = format!("file={},", escape_command_data(file).replace(':', "%3A").replace(',', "%2C"));
        location_prefix = format!("{file}: ");
        if let Some(Position { line, column }) = position {
            properties += &format!("line={line},col={column},");
            location_prefix = format!("{file}:{line}:{column}: ");
        }
    }
    writeln!(
        writer,
        "::{level} {properties}title={title}::{}",
        escape_command_data(&(location_prefix + message))
    )
}

fn escape_command_data(text: &str) -> String {
    escape_workflow_commands(
        &Escaped(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")).to_string(),
    )
}
