//! Lists the fields in which two values differ.

use std::hash::BuildHasher;

use itertools::{EitherOrBoth, Itertools};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::engine::{FieldPath, FieldPathRef, Json, get_hasher};

/// The keys that identify a list item, such as an argument or a file.
const ITEM_NAME_KEYS: [&str; 2] = ["name", "path"];

/// A changed field. An absent value is null.
#[derive(Clone)]
pub struct FieldDiff<'a> {
    /// The index of a removed list item is that in the old list.
    pub field: FieldPath,
    /// The name of the innermost list item in `field`, if it has one.
    pub item_name: Option<&'a str>,
    pub old: Json<'a>,
    pub new: Json<'a>,
}

/// Returns the differences between `old` and `new`. An added or removed list item is one difference.
pub fn diff_values<'a>(old: Json<'a>, new: Json<'a>) -> Vec<FieldDiff<'a>> {
    let mut diffs = Vec::new();
    collect_diffs(&FieldPathRef::ROOT, None, old, new, &mut diffs);
    diffs
}

fn collect_diffs<'a>(
    path: &FieldPathRef,
    item_name: Option<&'a str>,
    old: Json<'a>,
    new: Json<'a>,
    diffs: &mut Vec<FieldDiff<'a>>,
) {
    let initial_count = diffs.len();
    match (old, new) {
        _ if may_be_equal(old, new) => return,
        (Json::Map(_) | Json::Null, Json::Map(_) | Json::Null) => {
            let [old_keys, new_keys] =
                [old, new].map(|value| value.as_members().iter().map(|member| member.0));
            for key in old_keys.merge(new_keys).dedup() {
                collect_diffs(&path.join_key(key), item_name, old.get(key), new.get(key), diffs);
            }
        }
        (Json::List(_) | Json::Null, Json::List(_) | Json::Null) => {
            collect_item_diffs(path, old.as_items(), new.as_items(), diffs);
        }
        _ => diffs.push(FieldDiff { field: path.into(), item_name, old, new }),
    }
    // An empty object or list was added or removed.
    if diffs.len() == initial_count && (old.is_null() || new.is_null()) {
        diffs.push(FieldDiff { field: path.into(), item_name, old, new });
    }
}

/// Aligns the items first, so that an insertion is not a change of each later item.
fn collect_item_diffs<'a>(
    path: &FieldPathRef,
    old_items: &[Json<'a>],
    new_items: &[Json<'a>],
    diffs: &mut Vec<FieldDiff<'a>>,
) {
    let hash_identity = |&item: &Json| get_hasher().hash_one(get_item_name(item).map_or(item, Json::Str));
    let [old_hashes, new_hashes] =
        [old_items, new_items].map(|items| items.iter().map(hash_identity).collect_vec());
    for operation in capture_diff_slices(Algorithm::Myers, &old_hashes, &new_hashes) {
        let (tag, old_range, new_range) = operation.as_tag_tuple();
        for indexes in old_range.zip_longest(new_range) {
            if let EitherOrBoth::Both(old_index, index) = indexes {
                let (old, new) = (old_items[old_index], new_items[index]);
                let names = [old, new].map(|item| get_item_name(item).map_or_default(Json::Str));
                if tag == DiffTag::Equal || may_be_equal(names[0], names[1]) {
                    collect_diffs(&path.join_index(index), get_item_name(new), old, new, diffs);
                    continue;
                }
            }
            let (old_index, new_index) = indexes.left_and_right();
            diffs.extend(old_index.map(|index| {
                let added = build_item_addition(path, index, old_items[index]);
                FieldDiff { old: added.new, new: Json::Null, ..added }
            }));
            diffs.extend(new_index.map(|index| build_item_addition(path, index, new_items[index])));
        }
    }
}

/// The field of a name-value pair is its `value`, which corresponds to the map entry of an older API version.
fn build_item_addition<'a>(list_path: &FieldPathRef, index: usize, item: Json<'a>) -> FieldDiff<'a> {
    let path = list_path.join_index(index);
    let (field, new) = match item.as_members_with_nulls() {
        [("name", _), ("value", value)] if !value.is_null() => ((&path.join_key("value")).into(), *value),
        _ => ((&path).into(), item),
    };
    FieldDiff { field, item_name: get_item_name(item), old: Json::Null, new }
}

fn get_item_name(item: Json<'_>) -> Option<&str> {
    ITEM_NAME_KEYS.iter().find_map(|key| item.get(key).as_str())
}

/// Returns true if the values are equal, or if one is a placeholder that can expand to the other.
///
/// A placeholder does not match every value, because the variables in a shell script look like placeholders.
pub fn may_be_equal(old: Json, new: Json) -> bool {
    old == new || can_expand_to(old, new) || can_expand_to(new, old)
}

fn can_expand_to(pattern: Json, value: Json) -> bool {
    if !pattern.is_placeholder() || value.is_null() {
        return false;
    }
    let text = pattern.as_str_or_empty();
    // The ciphertext of SOPS changes whenever a file is encrypted again.
    if text.starts_with("ENC[") {
        return true;
    }
    let start = text.find(['$', '<']).unwrap_or_default();
    let (prefix, suffix) = (&text[..start], text.rsplit(['}', '>']).next().unwrap_or_default());
    let is_single_line = !text.contains('\n');
    is_single_line
        && !value.is_placeholder()
        && value.as_str_or_empty().strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix))
}
