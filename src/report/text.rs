//! The `text` output format: compiler-style diagnostics with source excerpts.

use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use itertools::Itertools;
use rayon::prelude::*;

use super::ci_log::escape_workflow_commands;
use super::duplicates::group_shared_findings;
use super::model::{Diagnostic, Report};
use super::provenance::Provenance;
use crate::engine::Escaped;
use crate::yaml::Position;

pub fn write_report(report: &Report, use_color: bool, writer: &mut impl Write) -> io::Result<()> {
    let renderer = if use_color { Renderer::styled() } else { Renderer::plain() };
    for batch in group_shared_findings(&report.diagnostics).chunks(4096) {
        let rendered: Vec<_> = batch
            .par_iter()
            .map(|diagnostics| {
                escape_workflow_commands(&renderer.render(&[build_snippet_group(diagnostics)]))
            })
            .collect();
        rendered.iter().try_for_each(|text| writeln!(writer, "{text}\n"))?;
    }
    writeln!(writer, "{}", report.format_summary())
}

/// Builds one message for `diagnostics`, which are the same finding in different rendered outputs.
fn build_snippet_group<'a>(diagnostics: &[&'a Diagnostic]) -> Group<'a> {
    let diagnostic = diagnostics[0];
    let level = if diagnostic.is_denial() { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(diagnostic.format_message()).id(diagnostic.finding.rule.id);
    let Some(location) = &diagnostic.location else {
        return title.element(Origin::path(diagnostic.describe_object()));
    };
    let (file, Position { line, column }) = (Escaped(&location.file).to_string(), location.position);
    let locations = diagnostics.iter().filter_map(|diagnostic| diagnostic.location.as_ref());
    let outputs = locations.flat_map(|location| location.provenance.outputs.iter().cloned()).collect();
    let provenance = Provenance { outputs, ..location.provenance.clone() };
    let subject = if diagnostics.iter().map(|diagnostic| &diagnostic.subject).all_equal() {
        diagnostic.subject.to_string()
    } else {
        format!("{} {} objects", provenance.outputs.len(), diagnostic.subject.kind)
    };
    let phrases = provenance.format_phrases().map_or_default(|phrases| format!(", {}", Escaped(&phrases)));
    let label = format!("in {subject}{phrases}");
    // The renderer computes the column from the start of the snippet, so an excerpt that starts mid-line is printed
    // as a note instead.
    let group = if location.excerpt[..location.highlight.start].chars().count() + 1 == column {
        let underline = AnnotationKind::Primary.span(location.highlight.clone()).label(label);
        title.element(Snippet::source(&location.excerpt).path(file).line_start(line).annotation(underline))
    } else {
        let value = format!("{} {label}", &location.excerpt[location.highlight.clone()]);
        title.element(Origin::path(file).line(line).char_column(column)).element(Level::NOTE.message(value))
    };
    let omitted_outputs = provenance.format_omitted_outputs();
    group.elements(omitted_outputs.map(|outputs| Level::NOTE.message(format!("also {}", Escaped(&outputs)))))
}
