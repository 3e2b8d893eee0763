//! Finds the fields of an object that a conversion table applies to.

use super::mapping::FieldMapping;
use crate::engine::{FieldPathRef, Json};

/// Calls `visit` with each mapping that applies to `value`, an object of the older version or a list of them,
/// and with the path and the value of its field. The mapping is never `Nested` or `Include`.
pub(super) fn visit_mappings<'a>(
    mappings: &[FieldMapping],
    value: Json<'a>,
    path: &FieldPathRef,
    visit: &mut dyn FnMut(FieldMapping, &FieldPathRef, Json<'a>),
) {
    for (index, &item) in value.as_items().iter().enumerate() {
        visit_mappings(mappings, item, &path.join_index(index), visit);
    }
    let Json::Map(_) = value else { return };
    for &mapping in mappings {
        let keys = match mapping {
            FieldMapping::Include(included) => {
                visit_mappings(included, value, path, visit);
                continue;
            }
            FieldMapping::Defaulted(keys, _) if value.get_path(keys).is_zero() => keys,
            FieldMapping::Superseded(keys, by)
                if !value.get_path(keys).is_null() && !value.get_path(by).is_null() =>
            {
                keys
            }
            FieldMapping::Moved(keys, _)
            | FieldMapping::Transformed(keys, ..)
            | FieldMapping::Copied(keys, ..)
            | FieldMapping::Dropped(keys)
            | FieldMapping::Nested(keys, _)
                if !value.get_path(keys).is_null() =>
            {
                keys
            }
            _ => continue,
        };
        extend_path(path, keys, &mut |path| match mapping {
            FieldMapping::Nested(_, nested) => visit_mappings(nested, value.get_path(keys), path, visit),
            _ => visit(mapping, path, value.get_path(keys)),
        });
    }
}

/// Calls `callback` with `path` followed by the dotted `keys`.
fn extend_path(path: &FieldPathRef, keys: &str, callback: &mut dyn FnMut(&FieldPathRef)) {
    match keys.split_once('.') {
        Some((key, rest)) => extend_path(&path.join_key(key), rest, callback),
        None => callback(&path.join_key(keys)),
    }
}
