//! Conversion of a single value between its two representations.

use bumpalo::Bump;
use jiff::Timestamp;

use crate::engine::Json;
use crate::schema::parse_go_duration_nanos;

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;
/// Go's zero `time.Time`, which Kubernetes encodes as null.
const ZERO_TIME: &str = "0001-01-01T00:00:00Z";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Downgrade,
    Upgrade,
}

impl Direction {
    pub(super) fn reverse(self) -> Self {
        if self == Self::Downgrade { Self::Upgrade } else { Self::Downgrade }
    }
}

/// How the newer version represents a value of the older one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    /// A boolean has the opposite meaning.
    Negate,
    /// A Go duration becomes an `int32` of seconds, truncated.
    Seconds,
    /// As [`Self::Seconds`], but a duration of exactly zero becomes absent.
    NonZeroSeconds,
    /// A timestamp becomes UTC, in whole seconds.
    Utc,
    /// An `apiVersion` becomes its group. The reverse is approximate: it assumes `v1beta1`, where a conversion
    /// webhook reads the version from the CRD of the referenced kind.
    ApiGroup,
    /// A map of arguments becomes a list of `name` and `value`, sorted by name.
    ArgumentList,
}

impl Transform {
    /// Returns the converted value, which is null if the field is omitted. Returns `None` if `value` has the wrong
    /// type, is malformed, or is a placeholder that the result depends on.
    pub(super) fn apply<'a>(
        self,
        value: Json<'a>,
        direction: Direction,
        arena: &'a Bump,
    ) -> Option<Json<'a>> {
        use Direction::{Downgrade, Upgrade};
        let allocate = |text: String| Json::Str(arena.alloc_str(&text));
        match (self, direction, value) {
            (Self::Negate, _, Json::Bool(is_set)) => Some(Json::Bool(!is_set)),
            (Self::Seconds | Self::NonZeroSeconds, Upgrade, Json::Str(text)) => {
                match parse_go_duration_nanos(text)? {
                    0 if self == Self::NonZeroSeconds => Some(Json::Null),
                    nanoseconds => {
                        Some(Json::Int((nanoseconds / NANOSECONDS_PER_SECOND).min(i32::MAX.into())))
                    }
                }
            }
            (Self::Seconds | Self::NonZeroSeconds, Downgrade, Json::Int(seconds)) => {
                Some(allocate(format!("{seconds}s")))
            }
            (Self::Utc, _, Json::Str(text)) => {
                let utc = text.parse::<Timestamp>().ok()?.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
                Some(if utc == ZERO_TIME { Json::Null } else { allocate(utc) })
            }
            (Self::ApiGroup, Upgrade, Json::Str(api_version)) => parse_api_group(api_version).map(Json::Str),
            (Self::ApiGroup, Downgrade, Json::Str(group)) => Some(allocate(format!("{group}/v1beta1"))),
            (Self::ArgumentList, Upgrade, Json::Map(members)) => {
                let arguments = members.iter().map(|&(name, value)| {
                    Json::from_members(&[("name", Json::Str(name)), ("value", value)], arena)
                });
                Some(Json::List(bumpalo::collections::Vec::from_iter_in(arguments, arena).into_bump_slice()))
            }
            (Self::ArgumentList, Downgrade, Json::List(arguments)) => {
                let members = arguments
                    .iter()
                    .map(|argument| Some((argument.get("name").as_str()?, argument.get("value"))));
                Some(Json::from_members(&members.collect::<Option<Vec<_>>>()?, arena))
            }
            _ => None,
        }
    }

    /// Returns whether the upgrade can convert `value`.
    pub fn accepts_value(self, value: Json<'_>) -> bool {
        self.apply(value, Direction::Upgrade, &Bump::new()).is_some()
    }

    /// Describes the converted value for a message, if a manifest must spell it differently.
    pub(super) fn describe_result(self, direction: Direction) -> Option<&'static str> {
        use Direction::{Downgrade, Upgrade};
        Some(match (self, direction) {
            (Self::Negate, _) => "with the opposite value",
            (Self::Seconds | Self::NonZeroSeconds, Upgrade) => "as a number of seconds",
            (Self::Seconds | Self::NonZeroSeconds, Downgrade) => "as a duration, such as 5m",
            (Self::ApiGroup, Upgrade) => "without the version",
            (Self::ApiGroup, Downgrade) => "with the version",
            (Self::ArgumentList, Upgrade) => "as a list of name and value",
            (Self::ArgumentList, Downgrade) => "as a map",
            (Self::Utc, _) => return None,
        })
    }

    /// Whether this reads a Go duration, and `value` is neither a valid one nor a placeholder.
    pub(super) fn rejects_duration(self, value: Json<'_>) -> bool {
        matches!(self, Self::Seconds | Self::NonZeroSeconds)
            && !value.is_placeholder()
            && value.as_str().and_then(parse_go_duration_nanos).is_none()
    }
}

/// Returns the group as Kubernetes' `ParseGroupVersion` does: a string without a slash is a version of the core group.
fn parse_api_group(api_version: &str) -> Option<&str> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if Json::Str(api_version).is_placeholder() {
        // The group is known only if the placeholder starts after the slash.
        (!group.is_empty() && !group.contains(['$', '<', '['])).then_some(group)
    } else {
        (!version.contains('/')).then_some(group)
    }
}
