//! The configurations of `text/template` that the evaluator supports.

/// The functions that a template may call, and the options of its execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Go's built-in functions only.
    Builtin,
    /// The built-in functions, and Sprig's hermetic functions.
    ClusterApi,
    /// The functions of an ApplicationSet: the built-in ones, Sprig's, and Argo CD's own.
    ArgoCd(MissingKey),
}

/// The values of the option `missingkey`, which selects the result of reading a key that a map does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissingKey {
    /// No value, whose fields have no value either.
    #[default]
    Invalid,
    /// Nil, whose fields cannot be read.
    Zero,
    Error,
}

impl Dialect {
    pub(super) fn is_argo(self) -> bool {
        matches!(self, Self::ArgoCd(_))
    }

    /// Returns whether a placeholder stands for an unknown value. Argo CD executes a template before any plugin
    /// replaces a placeholder, so there it is ordinary text.
    pub(super) fn has_unknown_values(self) -> bool {
        !self.is_argo()
    }
}
