//! The error for a remote input that cannot be provided.

use std::fmt::Display;
use std::sync::Arc;

use crate::redaction::redact_urls;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ChartError {
    pub kind: ChartErrorKind,
    /// A clause that names the input, the cause and the remedy. It contains no credentials.
    pub message: String,
    /// The charts that were read, but lack a dependency.
    pub incomplete_charts: Vec<Arc<IncompleteChart>>,
}

/// What is known of a chart without its dependencies.
#[derive(Debug)]
pub struct IncompleteChart {
    pub dependency_names: Vec<String>,
    pub template_text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChartErrorKind {
    Unavailable,
    /// The chart's repository responded, and has no such version.
    Withdrawn,
    /// The error is in the files of the repository that is checked.
    Invalid,
    Environment,
}

impl ChartError {
    pub fn new(kind: ChartErrorKind, message: impl Display) -> Self {
        Self { kind, message: redact_urls(&message.to_string()), incomplete_charts: Vec::new() }
    }

    pub fn from_unavailable(message: impl Display) -> Self {
        Self::new(ChartErrorKind::Unavailable, message)
    }

    pub fn from_invalid(message: impl Display) -> Self {
        Self::new(ChartErrorKind::Invalid, message)
    }

    pub fn from_environment(message: impl Display) -> Self {
        Self::new(ChartErrorKind::Environment, message)
    }

    /// Prefixes the message with `context`.
    pub fn with_context(self, context: impl Display) -> Self {
        Self { message: redact_urls(&format!("{context}: {}", self.message)), ..self }
    }

    /// Reclassifies an error in a chart that is not part of the repository, since a change cannot repair it.
    pub(super) fn into_external(self) -> Self {
        match self.kind {
            ChartErrorKind::Invalid => Self { kind: ChartErrorKind::Unavailable, ..self },
            _ => self,
        }
    }
}
