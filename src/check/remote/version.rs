//! Versions and version ranges with the semantics of Masterminds/semver, which Helm, Flux and Argo CD use.
//!
//! The `semver` crate's `VersionReq` implements Cargo's ranges, which differ: a bare version is a caret range, there
//! is no `||`, `!=` or hyphen range, and a prerelease matches only a bound with the same three numbers.

use std::sync::LazyLock;

use regex::Regex;
use semver::{BuildMetadata, Prerelease, Version};

static HYPHEN_RANGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([^\s,]+)\s+-\s+([^\s,]+)").expect("the pattern is valid"));

/// Matches the first comparison of a list, and the separator after it.
static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(!=|>=|=>|<=|=<|~>|[=><~^])?\s*([^\s,]+)\s*,?").expect("the pattern is valid")
});

/// Parses a version that may have the prefix `v`, and may omit the minor and patch numbers.
pub fn parse_version(text: &str) -> Option<Version> {
    parse_partial_version(text).filter(|partial| !partial.has_wildcard).map(|partial| partial.version)
}

/// Returns true if `text` is a version with all three numbers, so that it is not a range.
pub fn is_exact_version(text: &str) -> bool {
    parse_partial_version(text).is_some_and(|partial| partial.number_count == 3)
}

/// Returns the candidate whose version is `requested`, or else the highest one in the range `requested`. Of equal
/// versions, it returns the first.
pub fn select_version<T>(
    requested: &str,
    candidates: impl DoubleEndedIterator<Item = T>,
    get_version: impl Fn(&T) -> &str,
) -> Option<T> {
    let range = VersionRange::parse(requested);
    let ranked = candidates.rev().filter_map(|candidate| {
        let (is_equal, version) =
            (get_version(&candidate) == requested, parse_version(get_version(&candidate)));
        let is_in_range =
            range.as_ref().zip(version.as_ref()).is_some_and(|(range, version)| range.contains(version));
        (is_equal || is_in_range).then_some(((is_equal, version), candidate))
    });
    ranked.max_by(|(left, _), (right, _)| left.cmp(right)).map(|(_, candidate)| candidate)
}

/// Returns true if `version` is `requested`, or is in the range `requested`.
pub fn is_version_match(requested: &str, version: &str) -> bool {
    select_version(requested, std::iter::once(version), |version| version).is_some()
}

/// Alternatives, each of which is a list of comparisons that must all hold.
pub struct VersionRange(Vec<Vec<Comparison>>);

impl VersionRange {
    /// Parses `text`, which means `*` if it is empty.
    pub fn parse(text: &str) -> Option<Self> {
        let text = if text.is_empty() { "*" } else { text };
        text.split("||").map(parse_comparisons).collect::<Option<_>>().map(Self)
    }

    /// A prerelease is contained only in an alternative that mentions a prerelease, as `>=0-0` does.
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|comparisons| {
            (version.pre.is_empty()
                || comparisons.iter().any(|comparison| !comparison.bound.version.pre.is_empty()))
                && comparisons.iter().all(|comparison| comparison.matches(version))
        })
    }
}

fn parse_comparisons(text: &str) -> Option<Vec<Comparison>> {
    let text = HYPHEN_RANGE.replace_all(text, ">=$1 <=$2");
    let (mut remainder, mut comparisons) = (text.trim(), Vec::new());
    while !remainder.is_empty() || comparisons.is_empty() {
        let captures = COMPARISON.captures(remainder)?;
        let operator = captures.get(1).map_or("=", |operator| operator.as_str()).into();
        comparisons.push(Comparison { operator, bound: parse_partial_version(&captures[2])? });
        remainder = &remainder[captures[0].len()..];
    }
    Some(comparisons)
}

struct PartialVersion {
    /// An omitted number is zero. Build metadata is dropped, since it has no precedence.
    version: Version,
    /// How many numbers precede the first wildcard or the end.
    number_count: usize,
    has_wildcard: bool,
}

fn parse_partial_version(text: &str) -> Option<PartialVersion> {
    let text = text.strip_prefix('v').unwrap_or(text);
    // An OCI tag has `_` in place of `+`.
    let (text, build) = text.split_once(['+', '_']).unwrap_or((text, ""));
    let (text, prerelease) = text.split_once('-').unwrap_or((text, ""));
    BuildMetadata::new(build).ok()?;
    let segments: Vec<_> = text.splitn(3, '.').collect();
    let is_wildcard = |segment: &&str| matches!(*segment, "x" | "X" | "*");
    let number_count = segments.iter().position(is_wildcard).unwrap_or(segments.len());
    let mut numbers = [0; 3];
    for (index, segment) in segments.iter().enumerate().filter(|(_, segment)| !is_wildcard(segment)) {
        let number = segment.parse().ok()?;
        numbers[index] = if index < number_count { number } else { 0 };
    }
    let [major, minor, patch] = numbers;
    let version = Version { pre: Prerelease::new(prerelease).ok()?, ..Version::new(major, minor, patch) };
    Some(PartialVersion { version, number_count, has_wildcard: number_count < segments.len() })
}

struct Comparison {
    operator: String,
    bound: PartialVersion,
}

impl Comparison {
    fn matches(&self, version: &Version) -> bool {
        let PartialVersion { version: bound, number_count, .. } = &self.bound;
        let get_numbers = |version: &Version| [version.major, version.minor, version.patch];
        let compare_prefix =
            |length: usize| get_numbers(version)[..length].cmp(&get_numbers(bound)[..length]);
        // A partial bound such as `1.2` stands for all versions with that prefix.
        let ordering = match number_count {
            1 | 2 => compare_prefix(*number_count),
            _ => version.cmp(bound),
        };
        let is_compatible = |length| version >= bound && compare_prefix(length).is_eq();
        match (&*self.operator, *number_count) {
            ("!=", _) => ordering.is_ne(),
            (">", _) => ordering.is_gt(),
            ("<", _) => version < bound,
            (">=" | "=>", _) => version >= bound,
            ("<=" | "=<", 0) => compare_prefix(2).is_le(),
            ("<=" | "=<", _) => ordering.is_le(),
            ("^", 1) => is_compatible(1),
            ("^", _) if bound.major > 0 => is_compatible(1),
            ("^", count) if bound.minor > 0 || count == 2 => is_compatible(2),
            ("^", _) => is_compatible(3),
            ("=", 3) => version == bound,
            // The remaining cases are tilde ranges, and `~0.0.0` has no upper bound.
            (_, 3) if get_numbers(bound) == [0; 3] => version >= bound,
            (_, count) => is_compatible(count.min(2)),
        }
    }
}
