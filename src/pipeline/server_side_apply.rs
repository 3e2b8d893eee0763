//! Simulates the merge of a forced server-side apply.

use bumpalo::Bump;

use crate::engine::{Decoder, Json};

/// The `fieldsV1` subtrees of one value, one for each field manager that owns a part of that value.
#[derive(Default)]
pub struct FieldOwnership<'a> {
    /// The subtrees of the managers that apply the manifest.
    pub applier_sets: Vec<Json<'a>>,
    pub other_sets: Vec<Json<'a>>,
}

impl<'a> FieldOwnership<'a> {
    fn get_child(&self, key: &str) -> Self {
        let get_child_sets =
            |sets: &[Json<'a>]| sets.iter().map(|set| set.get(key)).filter(|set| !set.is_null()).collect();
        Self {
            applier_sets: get_child_sets(&self.applier_sets),
            other_sets: get_child_sets(&self.other_sets),
        }
    }

    fn iter_keys(&self) -> impl Iterator<Item = &'a str> {
        self.applier_sets.iter().chain(&self.other_sets).flat_map(|set| set.as_members()).map(|(key, _)| *key)
    }

    /// Returns true if the value has an owner and no child has one, so that an apply replaces the entire value.
    fn is_atomic(&self) -> bool {
        self.iter_keys().next().is_none() && !(self.applier_sets.is_empty() && self.other_sets.is_empty())
    }
}

/// Returns the result of applying `manifest` to `stored`. `manifest` is null if it omits the value.
pub fn merge_apply<'a>(
    manifest: Json<'a>,
    stored: Json<'a>,
    owners: &FieldOwnership<'a>,
    arena: &'a Bump,
) -> Json<'a> {
    match (manifest, stored) {
        (Json::Null, _) if owners.applier_sets.is_empty() => stored,
        (Json::Null, _) if owners.other_sets.is_empty() => Json::Null,
        (Json::Null, _) if owners.is_atomic() => stored,
        (Json::Null | Json::Map(_), Json::Map(members)) if !owners.is_atomic() => {
            let merged = members.iter().map(|&(key, value)| {
                (key, merge_apply(manifest.get(key), value, &owners.get_child(&format!("f:{key}")), arena))
            });
            // A null result means that the field is removed.
            let merged = merged.filter(|(_, value)| !value.is_null());
            Json::from_members(
                &manifest.as_members_with_nulls().iter().copied().chain(merged).collect::<Vec<_>>(),
                arena,
            )
        }
        (Json::Null | Json::List(_), Json::List(items)) if !owners.is_atomic() => {
            merge_list_items(manifest.as_items(), items, owners, arena)
        }
        _ => manifest,
    }
}

/// Merges a set or a keyed list, in which each item has its own owners.
fn merge_list_items<'a>(
    manifest: &[Json<'a>],
    stored: &[Json<'a>],
    owners: &FieldOwnership<'a>,
    arena: &'a Bump,
) -> Json<'a> {
    let mut items = manifest.to_vec();
    for key in itertools::Itertools::unique(owners.iter_keys()) {
        let Some((key_prefix, Ok(selector))) = key
            .split_once(':')
            .map(|(key_prefix, json)| (key_prefix, Decoder::new(json, arena).decode_value()))
        else {
            continue;
        };
        // A manifest may omit a key field that has a default.
        let matches_selector = |item: &Json| match key_prefix {
            "k" => selector
                .as_members()
                .iter()
                .all(|(key, value)| item.get(key) == *value || item.get(key).is_null()),
            _ => *item == selector,
        };
        let Some(&stored_item) = stored.iter().find(|item| matches_selector(item)) else { continue };
        match manifest.iter().position(matches_selector) {
            Some(index) => {
                items[index] = merge_apply(manifest[index], stored_item, &owners.get_child(key), arena)
            }
            None if owners.get_child(key).applier_sets.is_empty() => items.push(stored_item),
            None => {}
        }
    }
    Json::List(arena.alloc_slice_copy(&items))
}
