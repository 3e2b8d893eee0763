//! The errors of template evaluation.

/// The reason that a template or a patch produced no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RenderError {
    /// Evaluation also fails in Cluster API, with this reason.
    Failed(String),
    /// Evaluation may succeed in Cluster API, but uses an unimplemented feature or exceeds a limit here.
    Unsupported(String),
    /// The result depends on an unknown value, such as an unresolved placeholder.
    UnknownValue,
}

pub fn fail_with_message<T>(message: impl Into<String>) -> Result<T, RenderError> {
    Err(RenderError::Failed(message.into()))
}
