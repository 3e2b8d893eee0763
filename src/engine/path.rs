//! Field paths: a borrowed linked list that needs no allocation during validation, and an owned path for findings.

use std::fmt::{self, Write};
use std::hash::Hasher;

use super::{Escaped, Json};

#[derive(Clone, Copy, Debug)]
pub(super) enum SegmentRef<'a> {
    Key(&'a str),
    Index(usize),
}

/// A path from the root of an object to a field, stored as a link to its parent and the last segment.
#[derive(Clone, Copy, Debug)]
pub struct FieldPathRef<'a>(pub(super) Option<(&'a FieldPathRef<'a>, SegmentRef<'a>)>);

impl<'a> FieldPathRef<'a> {
    pub const ROOT: FieldPathRef<'static> = FieldPathRef(None);

    pub fn join_key(&'a self, key: &'a str) -> Self {
        Self(Some((self, SegmentRef::Key(key))))
    }

    pub fn join_index(&'a self, index: usize) -> Self {
        Self(Some((self, SegmentRef::Index(index))))
    }

    /// Calls `visit` with `value`, which is at this path, and then with each of its descendants, including nulls.
    pub fn visit_values<'j>(&self, value: Json<'j>, visit: &mut impl FnMut(&FieldPathRef, Json<'j>)) {
        visit(self, value);
        for (index, &item) in value.as_items().iter().enumerate() {
            self.join_index(index).visit_values(item, visit);
        }
        for &(key, member) in value.as_members_with_nulls() {
            self.join_key(key).visit_values(member, visit);
        }
    }

    /// Iterates over the segments from the leaf to the root.
    pub(super) fn iter_segments_rev(&self) -> impl Iterator<Item = SegmentRef<'a>> {
        std::iter::successors(self.0, |(parent, _)| parent.0).map(|(_, segment)| segment)
    }

    /// Hashes the path, treating all list indexes as equal.
    pub(super) fn hash_without_indexes(&self, state: &mut impl Hasher) {
        let Some((parent, segment)) = self.0 else { return };
        match segment {
            SegmentRef::Key(key) => std::hash::Hash::hash(truncate_key(key), state),
            SegmentRef::Index(_) => state.write_u8(0),
        }
        parent.hash_without_indexes(state);
    }
}

/// Truncates `key` to 320 bytes, which no valid Kubernetes key exceeds, because each finding below a key copies it.
fn truncate_key(key: &str) -> &str {
    &key[..key.floor_char_boundary(320)]
}

/// The maximum path length in bytes. A finding for a longer path names an ancestor, which bounds the response size.
const MAX_PATH_LENGTH: usize = 1024;

/// One segment of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Key(String),
    Index(usize),
}

/// An owned field path, formatted as `spec.loadBalancers[1].name` or `metadata.annotations[tailscale.com/tags]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    /// Calls `callback` with this path as a [`FieldPathRef`].
    pub fn with_path_ref<T>(&self, callback: impl FnOnce(&FieldPathRef) -> T) -> T {
        fn build_path_ref<T>(
            path: &FieldPathRef,
            segments: &[Segment],
            callback: impl FnOnce(&FieldPathRef) -> T,
        ) -> T {
            match segments {
                [] => callback(path),
                [Segment::Key(key), rest @ ..] => build_path_ref(&path.join_key(key), rest, callback),
                [Segment::Index(index), rest @ ..] => {
                    build_path_ref(&path.join_index(*index), rest, callback)
                }
            }
        }
        build_path_ref(&FieldPathRef::ROOT, &self.0, callback)
    }

    /// Like `to_string`, but preallocates the buffer to avoid reallocations.
    pub fn to_path_string(&self) -> String {
        let mut text = String::with_capacity(128);
        _ = write!(text, "{self}");
        text
    }

    pub fn resolve_value<'a>(&self, object: Json<'a>) -> Json<'a> {
        self.0.iter().fold(object, |value, segment| match segment {
            Segment::Key(key) => value.get(key),
            Segment::Index(index) => value.as_items().get(*index).copied().unwrap_or_default(),
        })
    }
}

impl From<&FieldPathRef<'_>> for FieldPath {
    fn from(path: &FieldPathRef) -> Self {
        let (mut segment_refs, mut length): (Vec<_>, _) = (path.iter_segments_rev().collect(), 0);
        segment_refs.reverse();
        let is_within_limit = |segment: &SegmentRef| {
            length +=
                if let SegmentRef::Key(key) = segment { truncate_key(key).len() + 1 } else { "[0]".len() };
            length <= MAX_PATH_LENGTH
        };
        let segments = (segment_refs.into_iter().take_while(is_within_limit))
            .map(|segment| match segment {
                SegmentRef::Key(key) => Segment::Key(truncate_key(key).to_owned()),
                SegmentRef::Index(index) => Segment::Index(index),
            })
            .collect();
        Self(segments)
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_string_map_entry = matches!(&self.0[..], [Segment::Key(root_key), Segment::Key(map_key), _]
            if root_key == "metadata" && (map_key == "annotations" || map_key == "labels"));
        self.0.iter().enumerate().try_for_each(|(depth, segment)| match segment {
            Segment::Key(key) if depth == 0 => Escaped(key).fmt(f),
            Segment::Key(key) if depth == 2 && is_string_map_entry => write!(f, "[{}]", Escaped(key)),
            Segment::Key(key) => f.write_char('.').and_then(|()| Escaped(key).fmt(f)),
            Segment::Index(index) => write!(f, "[{index}]"),
        })
    }
}
