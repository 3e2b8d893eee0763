//! Hints for a field that belongs to another API version of its kind.

use bumpalo::Bump;
use itertools::Itertools;

use super::conversion::Transform;
use super::find_conversion;
use crate::engine::{Escaped, FieldPath, Gvk, Json};
use crate::schema::MovedField;

/// Returns the paths that replace `field` in `gvk.version`, if the conversion of the kind maps `field`.
pub fn find_moved_field(gvk: Gvk, field: &FieldPath) -> Option<MovedField> {
    let (conversion, version) = (find_conversion(gvk)?, Escaped(gvk.version));
    if conversion.upgrade_path(field).is_ok_and(|path| path.transform == Some(Transform::ArgumentList)) {
        let form = if gvk.version == conversion.newer_version { "a list of name and value" } else { "a map" };
        return Some(MovedField {
            hint: format!("in {version} it is {form}"),
            new_paths: vec![field.clone()],
        });
    }
    let mapped_fields = conversion.find_mapped_fields(field, gvk.version);
    (!mapped_fields.is_empty()).then(|| MovedField {
        hint: format!("in {version} it is {}", mapped_fields.iter().format(" and ")),
        new_paths: mapped_fields.into_iter().map(|mapped| mapped.field).collect(),
    })
}

/// Returns the fields of `object` that have the form of its kind's older version, although it has the newer one.
pub fn list_older_fields<'a>(gvk: Gvk, object: Json<'a>, arena: &'a Bump) -> Vec<(FieldPath, MovedField)> {
    let Some(conversion) = find_conversion(gvk) else { return Vec::new() };
    let add_hint = |field: FieldPath| {
        let moved = find_moved_field(gvk, &field).unwrap_or_else(|| MovedField {
            hint: format!(
                "it exists in {}, but not in {}",
                conversion.older_version, conversion.newer_version
            ),
            new_paths: Vec::new(),
        });
        (field, moved)
    };
    conversion.find_older_fields(object, arena).into_iter().map(add_hint).collect()
}
