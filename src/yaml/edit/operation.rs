//! The edits that a caller requests.

use crate::engine::{FieldPath, Json};

/// A change of structure that carries the original text and the comments of an entry to its new position.
#[derive(Clone, Debug)]
pub enum Step {
    /// Moves a member, and creates the missing ancestors of its destination.
    Move {
        from: FieldPath,
        to: FieldPath,
    },
    Remove(FieldPath),
    /// Turns a mapping into a list of `name` and `value`, sorted by name.
    ListMembers(FieldPath),
}

/// An edit of one value. The first segment of `path` is the index of a document among those that are collections.
#[derive(Clone, Debug)]
pub enum Edit<'a> {
    /// Applies `steps`, whose paths are relative to `path`, and then edits whatever still differs from `value`.
    Assign { path: FieldPath, steps: Vec<Step>, value: Json<'a> },
    /// Inserts a list item before the one that is at `path` in the original text.
    Insert { path: FieldPath, value: Json<'a> },
}
