//! The errors of an expansion.

use std::fmt::Display;

use crate::go::template::RenderError;

/// The step limit for expanding one ApplicationSet, which bounds both time and memory.
pub const MAX_STEPS: usize = 4_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExpansionError {
    /// Whether Argo CD may succeed where clustergate cannot. If false, the repository has an error.
    pub is_unsupported: bool,
    pub message: String,
}

impl From<RenderError> for ExpansionError {
    fn from(error: RenderError) -> Self {
        match error {
            RenderError::Failed(message) => Self { is_unsupported: false, message },
            RenderError::Unsupported(message) => Self { is_unsupported: true, message },
            // Argo CD's dialect has no unknown values, so this is the error of an exhausted budget.
            RenderError::UnknownValue => Self {
                is_unsupported: true,
                message: format!("the expansion takes more than the limit of {MAX_STEPS} steps"),
            },
        }
    }
}

pub fn fail_with_message<T>(message: impl Into<String>) -> Result<T, ExpansionError> {
    Err(ExpansionError { is_unsupported: false, message: message.into() })
}

pub fn fail_as_unsupported<T>(message: impl Into<String>) -> Result<T, ExpansionError> {
    Err(ExpansionError { is_unsupported: true, message: message.into() })
}

/// Prefixes the message of `error` with `context`.
pub fn add_context(context: impl Display, error: impl Into<ExpansionError>) -> ExpansionError {
    let error = error.into();
    ExpansionError { message: format!("{context}: {}", error.message), ..error }
}
