//! The user-facing description of a rule, which is declared next to the code of the rule.

use serde::Serialize;

/// Whether a finding denies the request or only adds a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Deny,
    Warn,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Warn => "warn",
        }
    }
}

/// A rule's public description, from which `clustergate rules` and the rule reference are generated.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub id: &'static str,
    pub severity: Severity,
    /// Whether the rule also denies the move or restore of a running cluster. Only the provider's own checks do.
    pub enforced_on_restore: bool,
    pub field: &'static str,
    pub summary: &'static str,
    pub details: &'static str,
    /// A test validates both manifests of the example.
    pub example: RuleExample,
}

/// An invalid and a valid manifest for a rule. Each consists of `header` followed by its own lines.
#[derive(Debug, PartialEq, Eq)]
pub struct RuleExample {
    /// Other manifests that the example needs, such as a CRD.
    pub dependencies: &'static str,
    pub header: &'static str,
    /// The lines of the old manifest, if the example is an update.
    pub old: Option<&'static str>,
    pub invalid: &'static str,
    pub valid: &'static str,
}

impl RuleExample {
    pub fn build_manifest(&self, lines: &str) -> String {
        format!("{}\n{lines}", self.header).trim().to_owned() + "\n"
    }
}

impl Rule {
    pub const fn deny(id: &'static str, field: &'static str, summary: &'static str) -> Self {
        let example = RuleExample { dependencies: "", header: "", old: None, invalid: "", valid: "" };
        Self { id, severity: Severity::Deny, enforced_on_restore: true, field, summary, details: "", example }
    }

    pub const fn warn(id: &'static str, field: &'static str, summary: &'static str) -> Self {
        Self { severity: Severity::Warn, ..Self::deny(id, field, summary).mark_not_in_upstream() }
    }

    /// Marks a check that the provider's webhook lacks, which means that running clusters may violate it.
    pub const fn mark_not_in_upstream(self) -> Self {
        Self { enforced_on_restore: false, ..self }
    }

    pub const fn with_details(self, details: &'static str) -> Self {
        Self { details, ..self }
    }

    pub const fn with_example(
        self,
        header: &'static str,
        invalid: &'static str,
        valid: &'static str,
    ) -> Self {
        Self { example: RuleExample { header, invalid, valid, ..self.example }, ..self }
    }

    /// Makes the example an update of the manifest with `old_lines`.
    pub const fn with_old_example(self, old_lines: &'static str) -> Self {
        Self { example: RuleExample { old: Some(old_lines), ..self.example }, ..self }
    }

    /// Adds the other manifests that the example needs.
    pub const fn with_example_dependencies(self, dependencies: &'static str) -> Self {
        Self { example: RuleExample { dependencies, ..self.example }, ..self }
    }

    pub fn has_example(&self) -> bool {
        self.example.invalid != self.example.valid
    }
}

/// Declares rules, and `RULES`, which lists them all.
macro_rules! rules {
    ($($name:ident = $rule:expr;)+) => {
        $(pub const $name: &$crate::engine::Rule = &$rule;)+
        pub const RULES: &[&$crate::engine::Rule] = &[$($name),+];
    };
}
pub(crate) use rules;
