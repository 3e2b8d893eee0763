//! The semantic equality of Kubernetes' Go types, computed from JSON.

use std::hash::{BuildHasher, Hash, Hasher};

use jiff::Timestamp;

use super::quantity;
use crate::engine::{Json, get_hasher};

/// Fields that are maps with user-defined keys. Their values are never treated as quantities or timestamps.
const STRING_MAP_KEYS: &[&str] =
    &["labels", "annotations", "nodeSelector", "matchLabels", "options", "volumeAttributes"];
const QUANTITY_MAP_KEYS: &[&str] = &["limits", "requests", "overhead", "allocatedResources"];

/// The key of a value and the key of its parent. List items have the context of their list.
#[derive(Clone, Copy)]
struct KeyContext<'a> {
    parent_key: &'a str,
    key: &'a str,
}

impl KeyContext<'_> {
    fn is_string_map_value(self) -> bool {
        STRING_MAP_KEYS.contains(&self.parent_key)
    }

    fn is_quantity(self) -> bool {
        QUANTITY_MAP_KEYS.contains(&self.parent_key) || matches!(self.key, "sizeLimit" | "divisor")
    }

    fn is_timestamp(self) -> bool {
        matches!(self.key, "deletionTimestamp" | "startedAt" | "finishedAt" | "lastTransitionTime")
    }

    /// Returns whether the Go field is a map or a non-pointer struct, for which `{}` equals absent.
    fn is_empty_equal_to_absent(self) -> bool {
        match self.key {
            "labels" | "annotations" | "nodeSelector" | "metadata" => true,
            "resources" => matches!(self.parent_key, "containers" | "initContainers" | "ephemeralContainers"),
            "state" | "lastState" => self.parent_key.ends_with("ontainerStatuses"),
            key => QUANTITY_MAP_KEYS.contains(&key),
        }
    }
}

/// Hashes `value`, the field at the path `keys`, so that semantically equal values have equal hashes. Returns `None`
/// if `value` equals an absent field.
pub fn compute_fingerprint(keys: &str, value: Json<'_>, excluded_key: Option<&str>) -> Option<u64> {
    let mut keys = keys.rsplit('.');
    let (key, parent_key) = (keys.next().unwrap_or_default(), keys.next().unwrap_or_default());
    hash_value(KeyContext { parent_key, key }, value, excluded_key)
}

fn hash_value(context: KeyContext<'_>, value: Json<'_>, excluded_key: Option<&str>) -> Option<u64> {
    let mut state = get_hasher().build_hasher();
    match value {
        Json::Null | Json::List([]) => return None,
        _ if context.is_string_map_value() => value.hash(&mut state),
        Json::List(items) => {
            items.iter().for_each(|&item| ('[', hash_value(context, item, None)).hash(&mut state))
        }
        Json::Map(members) => {
            let mut is_empty = true;
            for &(key, value) in members.iter().filter(|member| Some(member.0) != excluded_key) {
                if let Some(value) = hash_value(KeyContext { parent_key: context.key, key }, value, None) {
                    (key, value).hash(&mut state);
                    is_empty = false;
                }
            }
            if is_empty && context.is_empty_equal_to_absent() {
                return None;
            }
        }
        _ if context.is_quantity()
            && let Some(quantity) = parse_json_quantity(value) =>
        {
            quantity.hash(&mut state)
        }
        _ if context.is_timestamp()
            && let Some(instant) = parse_timestamp(value) =>
        {
            instant.as_nanosecond().hash(&mut state)
        }
        _ => value.hash(&mut state),
    }
    Some(state.finish())
}

fn parse_json_quantity(value: Json<'_>) -> Option<(i128, i32)> {
    match value {
        Json::Int(number) => quantity::parse_quantity(&number.to_string()),
        Json::Float(number) => quantity::parse_quantity(&number.to_string()),
        _ => quantity::parse_quantity(value.as_str()?),
    }
}

fn parse_timestamp(value: Json<'_>) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Returns whether the latest `Ready` condition is true. If timestamps are equal, the first condition is used.
/// Conditions without a timestamp are ignored.
pub fn is_pod_ready(conditions: Json<'_>) -> bool {
    /// `0001-01-01T00:00:00Z`, the zero value of Go's `time.Time`.
    const GO_ZERO_TIME: Timestamp = Timestamp::constant(-62_135_596_800, 0);
    let ready_conditions =
        conditions.as_items().iter().filter(|condition| condition.get("type").as_str_or_empty() == "Ready");
    let timestamped_conditions = ready_conditions
        .filter_map(|condition| Some((parse_timestamp(condition.get("lastTransitionTime"))?, condition)));
    let latest =
        timestamped_conditions.filter(|(time, _)| *time > GO_ZERO_TIME).rev().max_by_key(|(time, _)| *time);
    latest.is_some_and(|(_, condition)| condition.get("status").as_str_or_empty() == "True")
}
