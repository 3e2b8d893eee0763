//! Edits of a JSON value that share every unchanged subtree with the original.

use bumpalo::Bump;

use crate::engine::Json;

/// Applies `convert` to each item of `list`.
pub(super) fn map_items<'a>(
    list: Json<'a>,
    arena: &'a Bump,
    convert: impl Fn(Json<'a>) -> Json<'a>,
) -> Json<'a> {
    map_slice(list.as_items(), arena, convert).map_or(list, Json::List)
}

/// Applies `convert` to each key and value of `object`. A null result removes the member.
pub(super) fn map_members<'a>(
    object: Json<'a>,
    arena: &'a Bump,
    convert: impl Fn(&'a str, Json<'a>) -> Json<'a>,
) -> Json<'a> {
    let Some(members) =
        map_slice(object.as_members_with_nulls(), arena, |(key, value)| (key, convert(key, value)))
    else {
        return object;
    };
    let present = members.iter().copied().filter(|(_, value)| !value.is_null());
    Json::from_member_vec(bumpalo::collections::Vec::from_iter_in(present, arena))
}

/// Removes the field at the dotted `path`, and each of its ancestors that is then empty.
pub(super) fn remove_path<'a>(object: Json<'a>, path: &'static str, arena: &'a Bump) -> Json<'a> {
    let Some((key, rest)) = path.split_once('.') else {
        return if object.get(path).is_null() { object } else { object.without_keys(&[path], arena) };
    };
    let child = object.get(key);
    match remove_path(child, rest, arena) {
        Json::Map(members) if members.is_empty() => object.without_keys(&[key], arena),
        remainder if remainder == child => object,
        remainder => object.with_path(key, remainder, arena),
    }
}

/// Returns `None`, and allocates nothing, if `convert` modifies no element.
fn map_slice<'a, T: Copy + PartialEq>(
    elements: &[T],
    arena: &'a Bump,
    convert: impl Fn(T) -> T,
) -> Option<&'a [T]> {
    let mut copy: Option<&mut [T]> = None;
    for (index, &element) in elements.iter().enumerate() {
        let converted = convert(element);
        if converted != element {
            copy.get_or_insert_with(|| arena.alloc_slice_copy(elements))[index] = converted;
        }
    }
    copy.map(|copy| &*copy)
}
