//! Simulates Cluster API's forced server-side apply of a rendered object to a live object.

use bumpalo::Bump;

use crate::engine::Json;
use crate::pipeline::server_side_apply::{FieldOwnership, merge_apply};

const TOPOLOGY_FIELD_MANAGER: &str = "capi-topology";

/// Returns `live` merged with `applied`, without the fields that only Cluster API owns and that `applied` omits.
///
/// Ownership is read from `managedFields`. If Cluster API has no entry there, it is assumed to own the fields of
/// `last_applied`, and the provider to own `provider_fields`.
pub fn apply_to_live_object<'a>(
    live: Json<'a>,
    applied: Json<'a>,
    last_applied: Option<Json<'a>>,
    provider_fields: &[&'a str],
    arena: &'a Bump,
) -> Json<'a> {
    let (topology_entries, other_entries): (Vec<Json>, Vec<Json>) = live
        .get_path("metadata.managedFields")
        .as_items()
        .iter()
        .partition(|entry| entry.get("manager").as_str_or_empty() == TOPOLOGY_FIELD_MANAGER);
    let mut other_sets: Vec<_> = other_entries.into_iter().map(|entry| entry.get("fieldsV1")).collect();
    let topology_set =
        match topology_entries.iter().find(|entry| entry.get("apiVersion") == live.get("apiVersion")) {
            Some(entry) => entry.get("fieldsV1"),
            None => {
                let provider_object = provider_fields
                    .iter()
                    .fold(Json::Null, |set, path| set.with_path(path, Json::Bool(true), arena));
                other_sets.push(build_field_set(provider_object, arena));
                build_field_set(last_applied.unwrap_or_default(), arena)
            }
        };
    let applied = applied.with_path(
        "metadata",
        applied.get("metadata").without_keys(&["name", "generateName"], arena),
        arena,
    );
    merge_apply(applied, live, &FieldOwnership { applier_sets: vec![topology_set], other_sets }, arena)
}

/// Returns the `fieldsV1` of a manager that owns all fields of `value`.
fn build_field_set<'a>(value: Json, arena: &'a Bump) -> Json<'a> {
    let build_member = |&(key, value): &(&str, Json)| {
        (&*arena.alloc_str(&format!("f:{key}")), build_field_set(value, arena))
    };
    Json::from_members(&value.as_members().iter().map(build_member).collect::<Vec<_>>(), arena)
}
