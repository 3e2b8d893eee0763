//! Detects duplicate items in sets and map lists.

use bumpalo::Bump;
use foldhash::HashMap;

use super::model::ListType;
use super::violations::ViolationList;
use super::{Schema, placeholders};
use crate::engine::{FieldErrorType, FieldPathRef, Json, Quoted};
use crate::schema::rules::INVALID_VALUE;

pub fn find_duplicates<'a>(schema: &Schema, value: Json<'a>, arena: &'a Bump) -> ViolationList {
    let mut violations = ViolationList::default();
    collect_duplicates(schema, value, &FieldPathRef::ROOT, arena, &mut violations);
    violations
}

fn collect_duplicates<'a>(
    schema: &Schema,
    value: Json<'a>,
    path: &FieldPathRef,
    arena: &'a Bump,
    violations: &mut ViolationList,
) {
    if !schema.has_unique_items {
        return;
    }
    if value.as_items().len() > 1 && !matches!(schema.list_type, ListType::Atomic) {
        let mut occurrences = HashMap::default();
        for (index, &item) in value
            .as_items()
            .iter()
            .enumerate()
            .filter(|(_, item)| schema.get_item_schema().schema_type.matches_value(**item))
        {
            let item_key = schema.get_item_key(item, arena);
            let (first_index, count) = occurrences.entry(item_key).or_insert((index, 0));
            *count += 1;
            if *count == 2 && !item.is_placeholder() && !placeholders::contains_placeholder(item_key.0) {
                let message = format_args!(
                    "{} repeats item {first_index}; remove or change one of them",
                    Quoted(item_key.0)
                );
                violations.add_violation(
                    INVALID_VALUE,
                    FieldErrorType::Duplicate,
                    &path.join_index(index),
                    message,
                );
            }
        }
    }
    for (index, &item) in value.as_items().iter().enumerate() {
        collect_duplicates(schema.get_item_schema(), item, &path.join_index(index), arena, violations);
    }
    for &(key, member) in value.as_members_with_nulls() {
        if let Some(schema) = schema.get_member_schema(key) {
            collect_duplicates(schema, member, &path.join_key(key), arena, violations);
        }
    }
}
