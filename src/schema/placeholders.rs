//! Placeholders such as `${VARIABLE}`, which satisfy every schema because their final value is unknown.

use bumpalo::Bump;

use crate::engine::Json;

/// The value assigned to a field whose name is misspelled, so that the field is not also reported as missing.
pub const MISSPELLED_FIELD_PLACEHOLDER: &str = "${\0}";

/// Returns a copy of `value` without the members that are [`MISSPELLED_FIELD_PLACEHOLDER`].
pub fn remove_misspelled_fields<'a>(value: Json<'a>, arena: &'a Bump) -> Json<'a> {
    value.retain_members(|member| !matches!(member, Json::Str(MISSPELLED_FIELD_PLACEHOLDER)), arena)
}

pub fn has_placeholder_key(object: Json<'_>) -> bool {
    object.as_members_with_nulls().iter().any(|member| Json::Str(member.0).is_placeholder())
}

pub fn contains_placeholder(value: Json<'_>) -> bool {
    value.is_placeholder()
        || has_placeholder_key(value)
        || value.as_items().iter().any(|&item| contains_placeholder(item))
        || value.as_members_with_nulls().iter().any(|member| contains_placeholder(member.1))
}
