//! Converts the read and parse errors of a source to failures.

use super::manifest;
use super::prescan::KindFilter;
use super::source::Source;
use crate::report::Failure;
use crate::yaml::{self, Chunk, PositionCursor};

/// Returns the errors that prevent the objects in `source` from being read.
pub fn collect_read_errors(source: &Source, kind_filter: &KindFilter) -> Vec<Failure> {
    match source.read_text() {
        Ok(text) => {
            let errors = manifest::scan_manifests(&text, |_| true, |_| None::<()>).unparsable;
            collect_fatal_parse_errors(source, &text, &errors, kind_filter)
        }
        Err(failure) => vec![failure],
    }
}

/// Returns a failure for each parse error that may conceal an object with a finding.
pub fn collect_fatal_parse_errors(
    source: &Source,
    text: &str,
    unparsable: &[(Chunk, yaml::Error)],
    kind_filter: &KindFilter,
) -> Vec<Failure> {
    // If kubectl accepts the document, the file's other documents are still applied, so only this one is relevant.
    let is_fatal = |(chunk, error): &&(Chunk, yaml::Error)| {
        if error.is_accepted_by_kubectl {
            kind_filter.can_have_findings(&kind_filter.prescan_text(chunk.text))
        } else {
            kind_filter.can_have_findings(source.get_prescan(kind_filter))
        }
    };
    convert_parse_errors(source, text, unparsable.iter().filter(is_fatal).map(|(_, error)| error))
}

pub fn convert_parse_errors<'e>(
    source: &Source,
    text: &str,
    errors: impl Iterator<Item = &'e yaml::Error>,
) -> Vec<Failure> {
    let mut cursor = PositionCursor::new(text);
    errors
        .map(|error| Failure {
            position: Some(cursor.advance_to_offset(error.offset)),
            ..source.build_error(&error.message)
        })
        .collect()
}
