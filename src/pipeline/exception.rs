//! Exceptions: two annotations that downgrade the denials of some rules on one object to warnings, until an expiry.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::engine::{Finding, Json, OBJECT_TYPE, Quoted, Rule, Severity};
use crate::rules::{Lookup, Origin, ValidationRequest, format_lookup_failure};

pub const ALLOW_ANNOTATION: &str = "clustergate/allow";
pub const ALLOW_UNTIL_ANNOTATION: &str = "clustergate/allow-until";
const MAX_EXCEPTION_DURATION: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The duration of the expiry that an error message suggests.
const SUGGESTED_DURATION: SignedDuration = SignedDuration::from_hours(24);

/// Whether the writer of an object may use its exception.
#[derive(Clone)]
pub enum Permission {
    Granted,
    /// The permission cannot be queried. The exception applies, and the message starts with this condition.
    Assumed(&'static str),
    /// Contains the reason.
    Denied(String),
}

pub struct Exception<'a> {
    rule_ids: &'a str,
    expiry: Json<'a>,
}

impl<'a> Exception<'a> {
    /// Returns `None` if `object` has neither annotation.
    pub fn from_object(object: Json<'a>) -> Option<Self> {
        let [rule_ids, expiry] = [ALLOW_ANNOTATION, ALLOW_UNTIL_ANNOTATION]
            .map(|key| object.get_path("metadata.annotations").get(key));
        (!rule_ids.is_null() || !expiry.is_null())
            .then_some(Self { rule_ids: rule_ids.as_str_or_empty(), expiry })
    }

    /// Downgrades the denials in `findings` that the exception waives, and returns their rules. The message of every
    /// denial gets the expiry, or the reason why the exception does not apply.
    ///
    /// `check_permission` may cause a lookup, so it is called only if the annotations are valid for a denied rule.
    pub fn waive_denials(
        &self,
        findings: &mut [Finding],
        check_permission: impl FnOnce() -> Permission,
    ) -> Vec<&'static Rule> {
        let (now, permission) = (Timestamp::now(), std::cell::LazyCell::new(check_permission));
        let mut waived_rules = Vec::new();
        for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Deny) {
            let prefix = self.check_applies(finding.rule, now).and_then(|expiry| {
                let condition = match &*permission {
                    Permission::Granted => "",
                    Permission::Assumed(condition) => condition,
                    Permission::Denied(reason) => return Err(reason.clone()),
                };
                Ok(format!("{condition}allowed by an exception until {expiry}: "))
            });
            match prefix {
                Ok(prefix) => {
                    finding.severity = Severity::Warn;
                    // The note is a prefix because the API server truncates long warnings.
                    finding.message.insert_str(0, &prefix);
                    if !waived_rules.contains(&finding.rule) {
                        waived_rules.push(finding.rule);
                    }
                }
                Err(reason) => append_rejection_note(finding, &reason),
            }
        }
        waived_rules
    }

    /// Returns the expiry if the annotations waive `rule` at the time `now`, and otherwise the reason.
    pub fn check_applies(&self, rule: &Rule, now: Timestamp) -> Result<Timestamp, String> {
        if rule.id == OBJECT_TYPE.id || rule.id.starts_with("schema/") {
            return Err("no exception can waive this rule".into());
        }
        if !self.rule_ids.split(',').any(|id| id.trim() == rule.id) {
            return Err(format!(
                "{ALLOW_ANNOTATION} must include {} in its comma-separated list, which supports no wildcard",
                rule.id
            ));
        }
        let reason = match parse_expiry(self.expiry.as_str_or_empty().trim()) {
            None => {
                format!(
                    "{ALLOW_UNTIL_ANNOTATION} is {}, but must be a date or an RFC 3339 timestamp",
                    Quoted(self.expiry)
                )
            }
            Some(expiry) if expiry <= now => {
                format!("it expired at {expiry}; set {ALLOW_UNTIL_ANNOTATION} to a later time,")
            }
            Some(expiry) if now.duration_until(expiry) > MAX_EXCEPTION_DURATION => {
                format!("{ALLOW_UNTIL_ANNOTATION} is more than 30 days in the future; set an earlier time,")
            }
            Some(expiry) => return Ok(expiry),
        };
        Err(format!("{reason} such as \"{:.0}\"", now + SUGGESTED_DURATION))
    }
}

/// Checks the RBAC verb `exempt` of the requester. Only admission has a requester.
pub fn check_exempt_permission(request: &ValidationRequest) -> Permission {
    if request.origin != Origin::Admission {
        return Permission::Granted;
    }
    match request.reader.check_exempt_permission() {
        Lookup::Found(()) => Permission::Granted,
        Lookup::NotFound => Permission::Denied("you lack the RBAC verb \"exempt\" on this object".into()),
        Lookup::Unknown => Permission::Denied(match request.reader.get_exemption_error() {
            None => {
                "your RBAC verb \"exempt\" cannot be verified, because clustergate runs without --lookups"
                    .into()
            }
            error => format_lookup_failure("your RBAC verb \"exempt\"", error),
        }),
    }
}

/// Appends to the message of `finding` the `reason` why an exception does not apply.
pub fn append_rejection_note(finding: &mut Finding, reason: &str) {
    finding.message += &format!(" (the exception does not apply: {reason})");
}

/// Parses an RFC 3339 timestamp, or a date, which expires at the end of that day in UTC.
fn parse_expiry(text: &str) -> Option<Timestamp> {
    let parse_end_of_day =
        || Date::strptime("%F", text).ok()?.tomorrow().ok()?.to_zoned_datetime(TimeZone::UTC).ok();
    text.parse().ok().or_else(|| parse_end_of_day().map(|end| end.timestamp()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_expiry_within_thirty_days() {
        let (rule, now) = (Rule::deny("a/b", "", ""), "2027-03-01T06:00:00Z".parse().unwrap());
        for (expiry, expected) in [
            ("2027-03-01", "2027-03-02T00:00:00Z"),
            ("2027-03-01T08:00:01+02:00", "2027-03-01T06:00:01Z"),
            ("2027-03-31T06:00:00Z", "2027-03-31T06:00:00Z"),
            ("2027-03-31", "more than 30 days"),
            ("2027-03-01T06:00:00Z", "it expired"),
            ("2027-02-28", "it expired"),
            ("2027-03-02T06:00:00", "must be a date"),
            ("9999-12-31", "must be a date"),
            ("", "must be a date"),
        ] {
            let result =
                Exception { rule_ids: "c/d, a/b", expiry: Json::Str(expiry) }.check_applies(&rule, now);
            let actual = result.map_or_else(|reason| reason, |expiry| expiry.to_string());
            assert!(actual.contains(expected), "{expiry}: {actual}");
        }
    }
}
