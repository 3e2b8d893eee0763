//! Compares v1beta2 values as Cluster API's Go types do, for which an empty string, list or object equals an absent one.

use bumpalo::Bump;
use itertools::Itertools;

use crate::engine::{Field, FieldResult, Json};

/// `nodeRegistration.taints` and `joinConfiguration.controlPlane` are pointers, so an empty value is not an absent one.
pub const POINTER_KEYS: [&str; 2] = ["taints", "controlPlane"];

/// Returns whether `value` differs from the zero value of its Go type, like upstream's `IsDefined` methods.
/// Booleans and numbers are pointers in v1beta2, so `false` and `0` are defined.
pub fn is_defined(value: Json<'_>) -> bool {
    match value {
        Json::Null | Json::Str("") | Json::List([]) => false,
        Json::Map(members) => {
            members.iter().any(|&(key, value)| POINTER_KEYS.contains(&key) || is_defined(value))
        }
        _ => true,
    }
}

/// The old and the new value of a field that an update changes.
pub struct Difference<'a> {
    pub old: Field<'a>,
    pub new: Field<'a>,
}

/// Returns the first field at or below `new` that differs from `old`. A placeholder equals any value.
pub fn find_difference<'a>(old: Field<'a>, new: Field<'a>) -> FieldResult<Option<Difference<'a>>> {
    let (old_value, new_value) = (old.as_json(), new.as_json());
    if old_value == new_value || old.is_unresolved() || new.is_unresolved() {
        return Ok(None);
    }
    match (old_value, new_value) {
        (Json::Map(_) | Json::Null, Json::Map(_) | Json::Null) => {
            let (old, new) = (old.as_object()?, new.as_object()?);
            let keys = old_value
                .as_members()
                .iter()
                .merge_by(new_value.as_members(), |left, right| left.0 <= right.0);
            for key in keys.map(|member| member.0).dedup() {
                let (old, new) = (old.get(key), new.get(key));
                if is_presence_changed(key, old.as_json(), new.as_json()) {
                    return Ok(Some(Difference { old, new }));
                }
                if let Some(difference) = find_difference(old, new)? {
                    return Ok(Some(difference));
                }
            }
            Ok(None)
        }
        (Json::List(old_items), Json::List(new_items)) if old_items.len() == new_items.len() => {
            let mut differences =
                old.iter_items()?.zip(new.iter_items()?).map(|(old, new)| find_difference(old, new));
            differences.find_map(Result::transpose).transpose()
        }
        _ => Ok((is_defined(old_value) || is_defined(new_value)).then_some(Difference { old, new })),
    }
}

/// Returns whether an empty value was added or removed under a key where that is significant.
fn is_presence_changed(key: &str, old: Json<'_>, new: Json<'_>) -> bool {
    match key {
        "labels" | "annotations" | "matchLabels" => {
            old.as_members().iter().count() != new.as_members().iter().count()
                && !old.is_placeholder()
                && !new.is_placeholder()
        }
        _ => {
            POINTER_KEYS.contains(&key)
                && old.is_null() != new.is_null()
                && !is_defined(old)
                && !is_defined(new)
        }
    }
}

/// Sets the values that releases before 1.11 stored in a kubeadm configuration, so that their absence is not a change.
pub fn apply_kubeadm_defaults<'a>(config: Json<'a>, arena: &'a Bump) -> Json<'a> {
    let has_exec = is_defined(config.get_path("joinConfiguration.discovery.file.kubeConfig.user.exec"));
    let exec_default = (
        "joinConfiguration.discovery.file.kubeConfig.user.exec.apiVersion",
        "client.authentication.k8s.io/v1",
    );
    let defaults = [
        ("format", "cloud-config"),
        ("initConfiguration.nodeRegistration.imagePullPolicy", "IfNotPresent"),
        ("joinConfiguration.nodeRegistration.imagePullPolicy", "IfNotPresent"),
    ];
    let absent = defaults
        .into_iter()
        .chain(has_exec.then_some(exec_default))
        .filter(|(keys, _)| config.get_path(keys).is_zero());
    absent.fold(config, |config, (keys, value)| config.with_path(keys, Json::Str(value), arena))
}
