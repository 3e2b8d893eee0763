//! The reasons why an input yields no manifests.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::check::process::Error;
use crate::check::process::cleanup::describe_copy_error;
use crate::check::remote::{ChartError, ChartErrorKind, IncompleteChart};
use crate::yaml::Span;

pub type RenderResult<T> = Result<T, RenderError>;

#[derive(Clone)]
pub struct RenderError {
    /// A clause that follows "because".
    pub reason: String,
    pub kind: RenderErrorKind,
    /// The file and span of the cause, if they are known.
    pub location: Option<(PathBuf, Span)>,
    /// See [`ChartError::incomplete_charts`].
    pub incomplete_charts: Vec<Arc<IncompleteChart>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RenderErrorKind {
    /// The repository has an error, on which its controller would fail too.
    Input,
    /// A tool, a chart or another input is missing here, or a tool timed out. The reason names the remedy.
    Unavailable,
    /// No remedy can render the base: its chart's version is withdrawn, or Helm fails on values with a placeholder.
    Irreparable,
    /// See [`Error::is_environmental`].
    Environment,
}

impl RenderError {
    fn new(kind: RenderErrorKind, reason: impl Display) -> Self {
        Self { reason: reason.to_string(), kind, location: None, incomplete_charts: Vec::new() }
    }

    pub fn from_input(reason: impl Display) -> Self {
        Self::new(RenderErrorKind::Input, reason)
    }

    pub fn from_unavailable(reason: impl Display) -> Self {
        Self::new(RenderErrorKind::Unavailable, reason)
    }

    /// For an input that only a `--render` command can provide.
    pub fn from_unsupported(cause: impl Display) -> Self {
        Self::from_unavailable(format_args!("{cause}; render it with --render"))
    }

    pub fn from_environment(reason: impl Display) -> Self {
        Self::new(RenderErrorKind::Environment, reason)
    }

    pub fn from_temporary_copy(error: io::Error) -> Self {
        Self::from_environment(describe_copy_error(error))
    }

    pub fn from_process(error: &Error, reason: String) -> Self {
        match error {
            Error::TimedOut(_) | Error::Spawn(..) if !error.is_environmental() => {
                Self::from_unavailable(reason)
            }
            _ if error.is_environmental() => Self::from_environment(reason),
            _ => Self::from_input(reason),
        }
    }

    /// Converts an error of the repository to `Irreparable`, for a release that was rendered with a placeholder.
    pub fn attribute_to_placeholder(self) -> Self {
        let kind = if self.kind == RenderErrorKind::Input { RenderErrorKind::Irreparable } else { self.kind };
        let cause = "its name or a value is encrypted or is a variable; render it with --render";
        Self { kind, ..self.attribute_to_missing_input(cause) }
    }

    /// Converts an error of the repository to `Unavailable`, for an input that was rendered without `missing_input`.
    pub fn attribute_to_missing_input(self, missing_input: impl Display) -> Self {
        match self.kind {
            RenderErrorKind::Input => {
                Self::from_unavailable(format_args!("{}, and {missing_input}", self.reason))
            }
            _ => self,
        }
    }
}

impl From<ChartError> for RenderError {
    fn from(error: ChartError) -> Self {
        let kind = match error.kind {
            ChartErrorKind::Unavailable => RenderErrorKind::Unavailable,
            ChartErrorKind::Withdrawn => RenderErrorKind::Irreparable,
            ChartErrorKind::Invalid => RenderErrorKind::Input,
            ChartErrorKind::Environment => RenderErrorKind::Environment,
        };
        Self { incomplete_charts: error.incomplete_charts, ..Self::new(kind, error.message) }
    }
}
