//! Sprig's version and constraint syntax (Masterminds/semver 3.4), which is more lenient than Cargo's.

use std::sync::Arc;

use gotmpl::{TemplateError, Value};
use semver::{BuildMetadata, Prerelease, Version};

use super::error::{RenderError, fail_with_message};
use crate::engine::Quoted;

/// A version whose trailing components may be omitted or wildcards, such as `1.33` or `1.33.x`.
struct PartialVersion {
    /// The version, with 0 for each unspecified component.
    version: Version,
    /// The number of specified components, from 0 to 3.
    component_count: usize,
}

impl PartialVersion {
    fn parse(text: &str, wildcards: &[&str]) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = match text.split_once('+') {
            Some((text, build)) => (text, BuildMetadata::new(build).ok().filter(|build| !build.is_empty())?),
            None => (text, BuildMetadata::EMPTY),
        };
        let (text, pre) = match text.split_once('-') {
            Some((text, pre)) => (text, Prerelease::new(pre).ok().filter(|pre| !pre.is_empty())?),
            None => (text, Prerelease::EMPTY),
        };
        let (mut numbers, mut component_count) = ([0; 3], 0);
        for part in text.splitn(3, '.').take_while(|part| !wildcards.contains(part)) {
            numbers[component_count] = part.parse().ok()?;
            component_count += 1;
        }
        let [major, minor, patch] = numbers;
        Some(Self { version: Version { major, minor, patch, pre, build }, component_count })
    }

    fn matches_version(&self, operator: &str, version: &Version) -> Option<bool> {
        let (bound, order) = (&self.version, version.cmp_precedence(&self.version));
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let compare_prefix = |length: usize| numbers(version)[..length].cmp(&numbers(bound)[..length]);
        let matches_tilde = || {
            let is_any = numbers(bound) == [0; 3] && matches!(self.component_count, 0 | 3);
            order.is_ge() && (is_any || compare_prefix(if self.component_count == 1 { 1 } else { 2 }).is_eq())
        };
        Some(match (operator, self.component_count) {
            ("" | "=", 3) => order.is_eq(),
            ("" | "=" | "~" | "~>", _) => matches_tilde(),
            ("!=", 1) => compare_prefix(1).is_ne(),
            ("!=", 2) => compare_prefix(2).is_ne() || version.pre != bound.pre,
            ("!=", _) => order.is_ne(),
            (">", component_count @ (1 | 2)) => compare_prefix(component_count).is_gt(),
            (">", _) => order.is_gt(),
            (">=" | "=>", _) => order.is_ge(),
            ("<", _) => order.is_lt(),
            ("<=" | "=<", 3) => order.is_le(),
            ("<=" | "=<", component_count) => {
                compare_prefix(if component_count == 1 { 1 } else { 2 }).is_le()
            }
            ("^", component_count) if bound.major > 0 || component_count == 1 => {
                order.is_ge() && compare_prefix(1).is_eq()
            }
            ("^", component_count) if bound.minor > 0 || component_count == 2 => {
                order.is_ge() && compare_prefix(2).is_eq()
            }
            ("^", _) => order.is_ge() && compare_prefix(3).is_eq(),
            _ => return None,
        })
    }
}

fn parse_version(text: &str) -> Result<Version, RenderError> {
    match PartialVersion::parse(text, &[]) {
        Some(partial) => Ok(partial.version),
        None => fail_with_message(format!("{} is not a semantic version", Quoted::from_text(text))),
    }
}

/// Returns the result of `semver`: a Go object, represented as a function from a method name to its result.
pub fn build_version_object(text: &str) -> Result<Value, RenderError> {
    let (version, original) = (parse_version(text)?, Arc::<str>::from(text));
    Ok(Value::Function(Arc::new(move |name| {
        Ok(match name.first().and_then(Value::as_str) {
            Some("Major") => Value::Int(version.major as i64),
            Some("Minor") => Value::Int(version.minor as i64),
            Some("Patch") => Value::Int(version.patch as i64),
            Some("Prerelease") => Value::String(version.pre.as_str().into()),
            Some("Metadata") => Value::String(version.build.as_str().into()),
            Some("Original") => Value::String(original.clone()),
            Some("String") => Value::String(version.to_string().into()),
            _ => return Err(TemplateError::Exec("no such method".into())),
        })
    })))
}

/// Returns whether `version` satisfies `constraints`, such as `>=1.30, <1.33 || ^1.33.4`.
pub fn satisfies_constraints(version: &str, constraints: &str) -> Result<bool, RenderError> {
    let version = parse_version(version)?;
    let mut alternatives =
        constraints.split("||").map(|conjunction| satisfies_all_constraints(&version, conjunction));
    let result =
        alternatives.try_fold(false, |any_satisfied, is_satisfied| Some(is_satisfied? || any_satisfied));
    result.map_or_else(
        || fail_with_message(format!("{} is not a version constraint", Quoted::from_text(constraints))),
        Ok,
    )
}

fn satisfies_all_constraints(version: &Version, constraints: &str) -> Option<bool> {
    let mut tokens =
        constraints.split([' ', '\t', '\n', '\r', ',']).filter(|token| !token.is_empty()).peekable();
    tokens.peek()?;
    // A prerelease version satisfies a constraint list only if one of its bounds is a prerelease.
    let (mut is_satisfied, mut is_eligible, mut is_range_end) = (true, version.pre.is_empty(), false);
    while let Some(token) = tokens.next() {
        let bound = token.trim_start_matches(['=', '!', '<', '>', '~', '^']);
        let explicit_operator = &token[..token.len() - bound.len()];
        let bound =
            PartialVersion::parse(if bound.is_empty() { tokens.next()? } else { bound }, &["x", "X", "*"])?;
        let is_range_start = tokens.next_if_eq(&"-").is_some();
        let operator = match (is_range_start, is_range_end) {
            (true, _) => ">=",
            (_, true) => "<=",
            _ => explicit_operator,
        };
        is_satisfied &= bound.matches_version(operator, version)?;
        is_eligible |= !bound.version.pre.is_empty();
        is_range_end = is_range_start;
    }
    Some(is_satisfied && is_eligible)
}
