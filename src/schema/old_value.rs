//! Correlates values with their counterparts in the old object. List items are correlated only in map lists, by their
//! keys.

use bumpalo::Bump;
use foldhash::HashMap;

use super::Schema;
use super::model::ListType;
use crate::engine::{Json, WithNulls};

#[derive(Clone, Copy)]
pub struct CorrelatedOldValue<'a> {
    pub value: Json<'a>,
    pub schema: &'a Schema,
    pub arena: &'a Bump,
}

impl<'a> CorrelatedOldValue<'a> {
    pub fn get_member(self, key: &str) -> Option<Self> {
        Some(Self {
            value: self.value.get_nullable(key)?,
            schema: self.schema.get_member_schema(key)?,
            ..self
        })
    }

    /// Returns a function that finds the old counterpart of an item of the new list.
    pub fn correlate_items(list: Option<Self>) -> impl Fn(Json<'a>) -> Option<Self> {
        let list = list.filter(|list| matches!(list.schema.list_type, ListType::Map(_)));
        let old_items_by_key = list.map(|Self { value, schema, arena }| {
            // If two items have the same keys, the first takes precedence.
            value
                .as_items()
                .iter()
                .rev()
                .map(|&item| (schema.get_item_key(item, arena), item))
                .collect::<HashMap<_, _>>()
        });
        move |item| {
            let list = list?;
            let item_key = list.schema.get_item_key(item, list.arena);
            let ListType::Map(keys) = &list.schema.list_type else { return None };
            let value = *old_items_by_key
                .as_ref()?
                .get(&item_key)
                .filter(|_| item_key.0.as_members_with_nulls().len() == keys.len())?;
            Some(Self { value, schema: list.schema.get_item_schema(), ..list })
        }
    }

    /// Returns `true` if `new` is unchanged. As in the API server, an object with a member that has no schema always
    /// counts as changed.
    pub fn is_equal_to(self, new: Json<'a>) -> bool {
        let is_unchanged =
            |old_value: Option<Self>, new| old_value.is_some_and(|old_value| old_value.is_equal_to(new));
        match (self.value, new) {
            (Json::Map(old), Json::Map(new)) => {
                let (old, new) = (old.with_nulls(), new.with_nulls());
                old.len() == new.len()
                    && new.iter().all(|&(key, value)| is_unchanged(self.get_member(key), value))
            }
            (Json::List(old), Json::List(new)) if matches!(self.schema.list_type, ListType::Map(_)) => {
                let find_old_item = Self::correlate_items(Some(self));
                old.len() == new.len() && new.iter().all(|&item| is_unchanged(find_old_item(item), item))
            }
            (old, new) => WithNulls(old) == WithNulls(new),
        }
    }
}
