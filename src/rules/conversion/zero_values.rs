//! Removes the zero values that a conversion webhook omits when it encodes its Go types.

use bumpalo::Bump;

use super::copy_on_write::{map_items, map_members};
use crate::engine::Json;

/// Which values of a field survive the conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// `""`, `[]` and `{}` are omitted. `false` and `0` are kept.
    OmitEmpty,
    /// `false` and `0` are omitted too, because the field is not a pointer in one of the versions.
    OmitZero,
    /// Only `[]` is omitted. Any other field is a pointer.
    OmitEmptyList,
    /// A pointer to an object or a list, which is kept even if it is empty.
    Pointer,
    /// A map or a list of arbitrary values. It is omitted if empty, and its contents are kept.
    Collection,
    /// A map from arbitrary keys to typed objects. It is omitted if empty, and each entry is kept.
    ObjectMap,
    /// Any value, which is kept as it is.
    Verbatim,
}

/// Returns the encoding of the field `key` in an object that is the value, or a list item, of the field `parent_key`.
pub type GetEncoding = fn(parent_key: &str, key: &str) -> Encoding;

/// Removes the omitted fields below `value`, which is the value of the field `parent_key`.
pub(super) fn omit_zero_values<'a>(
    value: Json<'a>,
    parent_key: &str,
    get_encoding: GetEncoding,
    arena: &'a Bump,
) -> Json<'a> {
    if let Json::List(_) = value {
        return map_items(value, arena, |item| omit_zero_values(item, parent_key, get_encoding, arena));
    }
    map_members(value, arena, |key, member| {
        let omit_nested = |nested| omit_zero_values(nested, key, get_encoding, arena);
        let encoding = get_encoding(parent_key, key);
        let member = match encoding {
            Encoding::Collection | Encoding::Verbatim => member,
            Encoding::ObjectMap => map_members(member, arena, |_, entry| omit_nested(entry)),
            _ => omit_nested(member),
        };
        match (encoding, member) {
            (Encoding::OmitEmptyList, Json::List([])) => Json::Null,
            (Encoding::OmitEmptyList | Encoding::Pointer | Encoding::Verbatim, _) => member,
            (_, Json::Str("") | Json::List([])) | (Encoding::OmitZero, Json::Bool(false) | Json::Int(0)) => {
                Json::Null
            }
            (_, Json::Map(members)) if members.is_empty() => Json::Null,
            _ => member,
        }
    })
}

/// Like [`omit_zero_values`], but only for the items of lists.
pub(super) fn omit_zero_values_in_lists<'a>(
    value: Json<'a>,
    parent_key: &str,
    get_encoding: GetEncoding,
    arena: &'a Bump,
) -> Json<'a> {
    if let Json::List(_) = value {
        return omit_zero_values(value, parent_key, get_encoding, arena);
    }
    map_members(value, arena, |key, member| match get_encoding(parent_key, key) {
        Encoding::Collection | Encoding::Verbatim => member,
        _ => omit_zero_values_in_lists(member, key, get_encoding, arena),
    })
}
