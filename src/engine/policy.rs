//! The configuration that determines the severity of a finding.

use super::{Rule, Severity};

/// The mode is applied last, so that the findings that `Enforce` would deny can be logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Enforce,
    /// Every denial becomes a warning.
    Warn,
}

impl Mode {
    pub fn adjust_severity(self, severity: &mut Severity) {
        if self == Self::Warn {
            *severity = Severity::Warn;
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SeverityPolicy {
    /// The configured severities, by rule id. `None` disables a rule.
    pub overrides: foldhash::HashMap<&'static str, Option<Severity>>,
}

impl SeverityPolicy {
    /// Returns the severity of a finding of `rule`, which is `Warn` if `is_downgraded`, or `None` if `rule` is off.
    pub fn resolve_severity(&self, rule: &Rule, is_downgraded: bool) -> Option<Severity> {
        self.get_severity(rule).map(|severity| if is_downgraded { Severity::Warn } else { severity })
    }

    /// Returns the configured severity of `rule`, or `None` if it is off.
    pub fn get_severity(&self, rule: &Rule) -> Option<Severity> {
        self.overrides.get(rule.id).copied().unwrap_or(Some(rule.severity))
    }
}
