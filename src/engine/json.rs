//! A JSON value that borrows its strings from the input text and its structure from an arena.
//!
//! An object stores its null members, but lookup, iteration, equality, hashing and serialization treat them as absent.
//! Code that distinguishes null from absent uses the `*_with_nulls` methods or [`WithNulls`].

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::slice;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use serde::{Serialize, Serializer};

/// Replaces an encrypted Helm value. It is a plain scalar in any position of a template.
pub const ENCRYPTED_PLACEHOLDER: &str = "<encrypted>";

/// A key-value pair of an object.
pub type Member<'a> = (&'a str, Json<'a>);

/// A JSON value. An accessor returns an empty value if its target is absent or has another type.
#[derive(Clone, Copy, Debug, Default)]
pub enum Json<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(&'a str),
    List(&'a [Json<'a>]),
    /// Constructed by [`Json::from_members`].
    Map(Members<'a>),
}

/// The members of an object, sorted by key, with unique keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct Members<'a>(&'a [Member<'a>]);

impl<'a> Members<'a> {
    /// Iterates over the non-null members.
    pub fn iter(self) -> NonNullMembers<'a> {
        NonNullMembers(self.0.iter())
    }

    /// Returns `true` if there is no non-null member.
    pub fn is_empty(self) -> bool {
        self.iter().next().is_none()
    }

    /// Returns all members, including the null ones.
    pub fn with_nulls(self) -> &'a [Member<'a>] {
        self.0
    }
}

impl<'a> IntoIterator for Members<'a> {
    type Item = &'a Member<'a>;
    type IntoIter = NonNullMembers<'a>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// The iterator of [`Members::iter`].
#[derive(Clone)]
pub struct NonNullMembers<'a>(slice::Iter<'a, Member<'a>>);

impl<'a> Iterator for NonNullMembers<'a> {
    type Item = &'a Member<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.find(|(_, value)| !value.is_null())
    }
}

impl<'a> Json<'a> {
    pub const EMPTY_OBJECT: Self = Self::Map(Members(&[]));

    /// Builds an object from `members`. As in Go, the last value of a duplicate key takes precedence.
    pub fn from_members(members: &[Member<'a>], arena: &'a Bump) -> Self {
        // The API server serializes custom resources with sorted keys, so this is the common case.
        if members.is_sorted_by(|left, right| compare_keys(left, right).is_lt()) {
            return Self::Map(Members(arena.alloc_slice_copy(members)));
        }
        Self::from_member_vec(ArenaVec::from_iter_in(members.iter().copied(), arena))
    }

    /// Like [`Self::from_members`], but reuses the allocation of `members`.
    pub fn from_member_vec(mut members: ArenaVec<'a, Member<'a>>) -> Self {
        if !members.is_sorted_by(|left, right| compare_keys(left, right).is_lt()) {
            members.reverse();
            members.sort_by(compare_keys);
            members.dedup_by_key(|member| member.0);
        }
        Self::Map(Members(members.into_bump_slice()))
    }

    /// Returns `Int` if `number` has no fractional part, otherwise `Float`.
    pub fn from_f64(number: f64) -> Self {
        let integer = number as i64;
        if integer as f64 == number { Self::Int(integer) } else { Self::Float(number) }
    }

    pub fn get(self, key: &str) -> Self {
        self.get_nullable(key).unwrap_or_default()
    }

    /// Returns the value of the member `key`. Unlike [`Self::get`], it distinguishes null from absent (`None`).
    #[inline]
    pub fn get_nullable(self, key: &str) -> Option<Self> {
        let members = self.as_members_with_nulls();
        let index = if members.len() <= 32 {
            members.iter().position(|member| member.0 == key)
        } else {
            members.binary_search_by_key(&key, |member| member.0).ok()
        };
        index.map(|index| members[index].1)
    }

    /// Returns the value at the dot-separated `path`, or null.
    pub fn get_path(self, path: &str) -> Self {
        match split_first_key(path) {
            Some((key, rest)) => self.get(key).get_path(rest),
            None => self.get(path),
        }
    }

    /// Returns a copy with `value` at the dot-separated `path`. A null `value` removes the member. If an ancestor of
    /// the member is neither an object nor null, the copy is unchanged.
    pub fn with_path(self, path: &'a str, value: Self, arena: &'a Bump) -> Self {
        if !matches!(self, Self::Null | Self::Map(_)) {
            return self;
        }
        let member = match split_first_key(path) {
            Some((key, rest)) => (key, self.get(key).with_path(rest, value, arena)),
            None => (path, value),
        };
        self.with_member(member.0, (!member.1.is_null()).then_some(member.1), arena)
    }

    /// Returns a copy of this object with the member `key` set to `value`, or removed if `value` is `None`.
    pub fn with_member(self, key: &'a str, value: Option<Self>, arena: &'a Bump) -> Self {
        let members = self.as_members_with_nulls();
        let (preceding, remaining) = members.split_at(members.partition_point(|member| member.0 < key));
        let following = remaining.iter().skip_while(|member| member.0 == key).copied();
        let mut updated = ArenaVec::with_capacity_in(members.len() + 1, arena);
        updated.extend(preceding.iter().copied().chain(value.map(|value| (key, value))).chain(following));
        Self::Map(Members(updated.into_bump_slice()))
    }

    /// Like [`Self::with_path`], but retains an existing non-null value at `path`.
    pub fn with_default(self, path: &'a str, value: Self, arena: &'a Bump) -> Self {
        if self.get_path(path).is_null() { self.with_path(path, value, arena) } else { self }
    }

    /// Returns a copy of this object without the members in `keys`.
    pub fn without_keys(self, keys: &[&str], arena: &'a Bump) -> Self {
        let Self::Map(Members(members)) = self else { return self };
        let mut retained = ArenaVec::with_capacity_in(members.len(), arena);
        retained.extend(members.iter().filter(|(key, _)| !keys.contains(key)));
        Self::Map(Members(retained.into_bump_slice()))
    }

    /// Returns a deep copy without null members.
    pub fn without_nulls(self, arena: &'a Bump) -> Self {
        self.retain_members(|value| !value.is_null(), arena)
    }

    /// Returns a deep copy that has only the members whose value satisfies `predicate`.
    pub fn retain_members(self, predicate: fn(Json) -> bool, arena: &'a Bump) -> Self {
        match self {
            Self::List(items) => Self::List(
                arena.alloc_slice_fill_iter(items.iter().map(|item| item.retain_members(predicate, arena))),
            ),
            Self::Map(Members(members)) => {
                let mut retained = ArenaVec::with_capacity_in(members.len(), arena);
                for &(key, value) in members.iter().filter(|member| predicate(member.1)) {
                    retained.push((key, value.retain_members(predicate, arena)));
                }
                Self::Map(Members(retained.into_bump_slice()))
            }
            scalar => scalar,
        }
    }

    /// Returns the number of values in this tree, including the root and null members.
    pub fn count_values(self) -> usize {
        let member_values = self.as_members_with_nulls().iter().map(|member| &member.1);
        1 + self.as_items().iter().chain(member_values).map(|child| child.count_values()).sum::<usize>()
    }

    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    /// Returns `true` for null, `0` and `""`. A Go client serializes an unset number or string as its zero value.
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Null | Self::Int(0) | Self::Str(""))
    }

    pub fn as_str(self) -> Option<&'a str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    pub fn as_str_or_empty(self) -> &'a str {
        self.as_str().unwrap_or_default()
    }

    pub fn as_items(self) -> &'a [Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn as_members(self) -> Members<'a> {
        if let Self::Map(members) = self { members } else { Members::default() }
    }

    pub fn as_members_with_nulls(self) -> &'a [Member<'a>] {
        self.as_members().with_nulls()
    }

    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// Returns `true` if this is a list that contains the string `text`.
    pub fn contains_str(self, text: &str) -> bool {
        self.as_items().iter().any(|item| item.as_str() == Some(text))
    }

    /// Returns `true` for a string that a deployment tool replaces before it is applied: one that contains
    /// `${VARIABLE}` or `<path:…>` (Argo CD Vault plugin), or one that is encrypted by SOPS.
    pub fn is_placeholder(self) -> bool {
        let text = self.as_str_or_empty();
        let contains_delimited =
            |prefix, suffix| text.split_once(prefix).is_some_and(|(_, rest)| rest.contains(suffix));
        text.bytes().any(|byte| matches!(byte, b'$' | b'<' | b'['))
            && (contains_delimited("${", '}')
                || contains_delimited("<path:", '>')
                || text.contains(ENCRYPTED_PLACEHOLDER)
                || text.starts_with("ENC[") && text.ends_with(']'))
    }

    /// Returns the type name for messages, with its article.
    pub fn get_type_name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::Str(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "an object",
        }
    }
}

/// Orders members by key. Most keys differ in their first byte, which avoids a call to memcmp.
fn compare_keys(left: &Member, right: &Member) -> Ordering {
    left.0.bytes().next().cmp(&right.0.bytes().next()).then_with(|| left.0.cmp(right.0))
}

/// Splits `path` at its first dot. For such short strings, a byte loop is several times faster than `split_once`.
pub(super) fn split_first_key(path: &str) -> Option<(&str, &str)> {
    path.bytes().position(|byte| byte == b'.').map(|dot| (&path[..dot], &path[dot + 1..]))
}

impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Int(left), Self::Int(right)) => left == right,
            (Self::Float(left), Self::Float(right)) => left.to_bits() == right.to_bits(),
            (Self::Str(left), Self::Str(right)) => left == right,
            // The decoder deduplicates repeated subtrees, so pointer equality often avoids the deep comparison.
            (Self::List(left), Self::List(right)) => std::ptr::eq(left, right) || left == right,
            (Self::Map(left), Self::Map(right)) => std::ptr::eq(left.0, right.0) || left.iter().eq(right),
            _ => false,
        }
    }
}

impl Hash for Json<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Null => {}
            Self::Bool(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            Self::Float(value) => value.to_bits().hash(state),
            Self::Str(value) => value.hash(state),
            Self::List(value) => value.hash(state),
            Self::Map(members) => members.iter().inspect(|member| member.hash(state)).count().hash(state),
        }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Int(value) => serializer.serialize_i64(value),
            Self::Float(value) => serializer.serialize_f64(value),
            Self::Str(value) => serializer.serialize_str(value),
            Self::List(items) => serializer.collect_seq(items),
            Self::Map(members) => serializer.collect_map(members.iter().copied()),
        }
    }
}

/// Converts `json`, omitting null members.
pub fn to_value(json: Json) -> serde_json::Value {
    serde_json::to_value(json).unwrap_or_default()
}

/// Converts `json`, including null members, which are significant in variables and patch values.
pub fn to_value_with_nulls(json: Json) -> serde_json::Value {
    serde_json::to_value(WithNulls(json)).unwrap_or_default()
}

/// A value whose equality and serialization include null members.
#[derive(Clone, Copy)]
pub struct WithNulls<'a>(pub Json<'a>);

impl PartialEq for WithNulls<'_> {
    fn eq(&self, other: &Self) -> bool {
        let wrap_member = |&(key, value)| (key, Self(value));
        match (self.0, other.0) {
            (Json::List(left), Json::List(right)) => {
                left.iter().copied().map(Self).eq(right.iter().copied().map(Self))
            }
            (Json::Map(left), Json::Map(right)) => {
                left.0.iter().map(wrap_member).eq(right.0.iter().map(wrap_member))
            }
            (left, right) => left == right,
        }
    }
}

impl Eq for WithNulls<'_> {}

impl Hash for WithNulls<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(&self.0).hash(state);
        match self.0 {
            Json::List(items) => items.iter().for_each(|&item| Self(item).hash(state)),
            Json::Map(members) => members.0.iter().for_each(|&(key, value)| (key, Self(value)).hash(state)),
            scalar => return scalar.hash(state),
        }
        // The terminator distinguishes `[[1], 2]` from `[[1, 2]]`.
        state.write_u8(u8::MAX);
    }
}

impl Serialize for WithNulls<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Json::List(items) => serializer.collect_seq(items.iter().copied().map(Self)),
            Json::Map(members) => {
                serializer.collect_map(members.0.iter().map(|&(key, value)| (key, Self(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
