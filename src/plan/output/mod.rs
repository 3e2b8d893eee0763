//! The output formats of a plan.

mod markdown;
mod phrases;
mod text;

use std::io::{self, Write};

use super::model::Plan;
use crate::report::{EscapingWriter, escape_workflow_commands};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum PlanFormat {
    /// One line for each cluster, pool and cause
    Text,
    /// For a pull request comment or a job summary
    Markdown,
    /// One JSON object
    Json,
}

impl Plan {
    pub fn write_in_format(
        &self,
        format: PlanFormat,
        use_color: bool,
        writer: &mut impl Write,
    ) -> io::Result<()> {
        let lines = match format {
            PlanFormat::Text => text::format_plan(self, use_color),
            PlanFormat::Markdown => markdown::format_plan(self),
            PlanFormat::Json => {
                serde_json::to_writer_pretty(EscapingWriter::new_json(&mut *writer), self)?;
                return writeln!(writer);
            }
        };
        lines.iter().try_for_each(|line| writeln!(writer, "{}", escape_workflow_commands(line)))
    }
}
