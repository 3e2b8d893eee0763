//! A parsed value with its source location.

use crate::engine::{FieldPath, Json, Segment};

/// A byte range in the source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Node<'a> {
    pub value: Json<'a>,
    /// The location for findings: that of the value for a scalar or a list item, otherwise that of the key.
    pub span: Span,
    /// The member key, or an empty string for a list item.
    pub key: &'a str,
    pub key_span: Span,
    /// The items of a list, or the members of an object, including null members, sorted by key.
    pub children: &'a [Node<'a>],
}

impl<'a> Node<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Self> {
        let Json::Map(_) = self.value else { return None };
        self.children.binary_search_by_key(&key, |child| child.key).ok().map(|index| &self.children[index])
    }

    /// Returns the span of `field`, or that of its nearest existing ancestor.
    pub fn locate_field(&self, field: &FieldPath) -> Span {
        let get_child = |node: &Self, segment: &Segment| match segment {
            Segment::Key(key) => node.get(key),
            Segment::Index(index) => node.children.get(*index),
        };
        let deepest = field.0.iter().try_fold(self, |node, segment| get_child(node, segment).ok_or(node));
        deepest.unwrap_or_else(|parent| parent).span
    }
}
