//! Applies a conversion table to a value.

use bumpalo::Bump;

use super::copy_on_write::{map_items, remove_path};
use super::mapping::{FieldMapping, FieldMove, order_mappings};
use super::transform::Direction;
use crate::engine::Json;

/// Converts an object, or each item of a list. A value of any other type is returned unchanged.
pub(super) fn convert_value<'a>(
    mappings: &[FieldMapping],
    value: Json<'a>,
    direction: Direction,
    arena: &'a Bump,
) -> Json<'a> {
    match value {
        Json::List(_) => map_items(value, arena, |item| convert_value(mappings, item, direction, arena)),
        Json::Map(_) => order_mappings(mappings, direction)
            .fold(value, |object, mapping| apply_mapping(mapping, object, direction, arena)),
        _ => value,
    }
}

fn apply_mapping<'a>(
    mapping: FieldMapping,
    object: Json<'a>,
    direction: Direction,
    arena: &'a Bump,
) -> Json<'a> {
    if let Some(field_move) = mapping.to_move(direction) {
        return move_field(field_move, object, direction, arena);
    }
    match mapping {
        FieldMapping::Include(mappings) => convert_value(mappings, object, direction, arena),
        FieldMapping::Nested(path, mappings) => {
            let child = object.get_path(path);
            let converted = convert_value(mappings, child, direction, arena);
            if converted == child { object } else { object.with_path(path, converted, arena) }
        }
        _ if direction == Direction::Downgrade => object,
        FieldMapping::Dropped(path) => remove_path(object, path, arena),
        FieldMapping::Superseded(path, by) if !object.get_path(by).is_null() => {
            remove_path(object, path, arena)
        }
        FieldMapping::Defaulted(path, value) if object.get_path(path).is_zero() => {
            object.with_path(path, value, arena)
        }
        _ => object,
    }
}

fn move_field<'a>(
    field_move: FieldMove,
    object: Json<'a>,
    direction: Direction,
    arena: &'a Bump,
) -> Json<'a> {
    let FieldMove { from, to, transform, keeps_source } = field_move;
    let value = object.get_path(from);
    let remainder = if keeps_source { object } else { remove_path(object, from, arena) };
    // A value that cannot be transformed moves as it is, so that a rule still sees the placeholder or the wrong type.
    match transform.and_then(|transform| transform.apply(value, direction, arena)).unwrap_or(value) {
        Json::Null | Json::List([]) => remainder,
        converted => remainder.with_path(to, converted, arena),
    }
}
