//! The rows of a conversion table.

use itertools::Either;

use super::transform::{Direction, Transform};
use crate::engine::Json;

/// One difference between two versions of a kind.
///
/// A path is keys joined by dots, and the older version's path comes first. The rows of a table apply in order, and
/// in reverse order to get the older version. Every older path must be the one that a manifest has, so a row for a
/// nested field precedes the row that moves its parent.
#[derive(Clone, Copy, Debug)]
pub enum FieldMapping {
    /// The field has a new path.
    Moved(&'static str, &'static str),
    /// The field has a new representation, at a path that may be the same.
    Transformed(&'static str, &'static str, Transform),
    /// An additional destination of a field that a later row moves.
    Copied(&'static str, &'static str, Transform),
    /// The field has no equivalent in the newer version.
    Dropped(&'static str),
    /// The first field is dropped if the second is set.
    Superseded(&'static str, &'static str),
    /// The conversion sets this value if the field is absent or empty.
    Defaulted(&'static str, Json<'static>),
    /// The mappings of a nested object, or of each item of a list.
    Nested(&'static str, &'static [FieldMapping]),
    /// The rows of another table, for the same object.
    Include(&'static [FieldMapping]),
}

/// A mapping that takes a value from one path to another.
pub(super) struct FieldMove {
    pub from: &'static str,
    pub to: &'static str,
    pub transform: Option<Transform>,
    pub keeps_source: bool,
}

impl FieldMapping {
    pub(super) fn to_move(self, direction: Direction) -> Option<FieldMove> {
        let (older, newer, transform) = match self {
            Self::Moved(older, newer) => (older, newer, None),
            Self::Transformed(older, newer, transform) | Self::Copied(older, newer, transform) => {
                (older, newer, Some(transform))
            }
            _ => return None,
        };
        let (from, to) = if direction == Direction::Upgrade { (older, newer) } else { (newer, older) };
        let keeps_source = direction == Direction::Upgrade && matches!(self, Self::Copied(..));
        Some(FieldMove { from, to, transform, keeps_source })
    }
}

/// Iterates over `mappings` in the order in which they apply in `direction`.
pub(super) fn order_mappings(
    mappings: &[FieldMapping],
    direction: Direction,
) -> impl Iterator<Item = FieldMapping> {
    match direction {
        Direction::Upgrade => Either::Left(mappings.iter().copied()),
        Direction::Downgrade => Either::Right(mappings.iter().rev().copied()),
    }
}
