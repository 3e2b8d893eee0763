//! YAML parse errors, with remediation hints.

use granit_parser::{ErrorKind, ScanError};

use super::{Chunk, Span};

/// Text copied from a web page often contains this character, which is visually identical to a space.
pub(super) const NO_BREAK_SPACE: char = '\u{a0}';
pub(super) const NO_BREAK_SPACE_MESSAGE: &str =
    "a no-break space (U+00A0) is not YAML whitespace; replace it with a space";

#[derive(Debug)]
pub struct Error {
    /// The byte offset from the start of the text.
    pub offset: usize,
    pub message: String,
    /// Whether kubectl accepts this syntax although the YAML specification forbids it.
    pub is_accepted_by_kubectl: bool,
}

impl Error {
    pub fn from_span(span: Span, message: impl Into<String>) -> Self {
        Self { offset: span.start, message: message.into(), is_accepted_by_kubectl: false }
    }

    pub(super) fn from_scan_error(error: &ScanError, chunk: Chunk) -> Self {
        let offset = error.marker().byte_offset().unwrap_or_default();
        let (message, is_accepted_by_kubectl) = match error.kind() {
            ErrorKind::PlainScalarStartsWithDashFlowIndicator => ("put a lone - in quotes".into(), true),
            ErrorKind::CommentNotSeparated => ("put a space before the # of a comment".into(), true),
            // The parser's message includes the character, which may be the first character of a secret.
            ErrorKind::UnexpectedCharacter { .. } => {
                ("unexpected character; if it is part of a value, put the value in quotes".into(), false)
            }
            _ => (error.info(), false),
        };
        // The parser often reports the error one line after the no-break space.
        let (preceding, following) = chunk.text.split_at(chunk.text.floor_char_boundary(offset));
        let mut adjacent_lines = preceding.rsplit('\n').take(2).chain(following.lines().take(1));
        let has_no_break_space = adjacent_lines.any(|line| line.contains(NO_BREAK_SPACE));
        let message =
            if has_no_break_space { format!("{message}; {NO_BREAK_SPACE_MESSAGE}") } else { message };
        Self { offset: chunk.offset + offset, message, is_accepted_by_kubectl }
    }
}
