//! Describes what an upgrade does to the fields of an object or to a path, for callers that edit source text.

use bumpalo::Bump;
use foldhash::HashSet;
use itertools::Itertools;

use super::apply::convert_value;
use super::mapping::FieldMapping;
use super::paths::{join_path, map_to_first};
use super::transform::{Direction, Transform};
use super::visit::visit_mappings;
use crate::engine::{FieldPath, FieldPathRef, Json, Segment};

/// A field that the upgrade moves, transforms or drops.
pub struct FieldChange<'a> {
    pub field: FieldPath,
    pub value: Json<'a>,
    /// The new path before any ancestor moves, or `None` if the field is dropped.
    pub destination: Option<FieldPath>,
    pub transform: Option<Transform>,
}

pub struct UpgradedPath {
    pub field: FieldPath,
    /// Set if the newer version does not accept the older version's values.
    pub transform: Option<Transform>,
    /// The keys, relative to the field and without list indexes, of each descendant that the upgrade changes.
    pub changed_descendants: Vec<Vec<&'static str>>,
}

impl UpgradedPath {
    /// Returns whether some value of the field has another form in the newer version.
    pub fn changes_value(&self) -> bool {
        self.transform.is_some() || !self.changed_descendants.is_empty()
    }
}

/// The reason why no single path of the newer version corresponds to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("has no equivalent")]
    Dropped,
    #[error("becomes two fields")]
    Copied,
    #[error("becomes an item of a list, whose index depends on the other arguments")]
    InArgumentList,
}

pub(super) fn list_changes<'a>(mappings: &[FieldMapping], source: Json<'a>) -> Vec<FieldChange<'a>> {
    let mut changes = Vec::new();
    visit_mappings(mappings, source, &FieldPathRef::ROOT, &mut |mapping, path, value| {
        if matches!(mapping, FieldMapping::Copied(..) | FieldMapping::Defaulted(..)) {
            return;
        }
        let (field, field_move) = (FieldPath::from(path), mapping.to_move(Direction::Upgrade));
        let destination = field_move.as_ref().map(|field_move| {
            let parent_length = field.0.len().saturating_sub(field_move.from.split('.').count());
            join_path(&field.0[..parent_length], field_move.to, &[])
        });
        let transform = field_move.and_then(|field_move| field_move.transform);
        changes.push(FieldChange { field, value, destination, transform });
    });
    changes
}

pub(super) fn upgrade_path(mappings: &[FieldMapping], field: &FieldPath) -> Result<UpgradedPath, PathError> {
    let keys: Vec<&str> = (field.0.iter())
        .filter_map(|segment| if let Segment::Key(key) = segment { Some(key.as_str()) } else { None })
        .collect();
    let mut rows = Vec::new();
    collect_related_rows(mappings, &[], &keys, &mut rows);

    let new_field = map_to_first(mappings, field, Direction::Upgrade);
    let mut upgraded = UpgradedPath { field: new_field, transform: None, changed_descendants: Vec::new() };
    for (row_keys, mapping) in rows {
        let is_exact = row_keys.len() == keys.len() && matches!(field.0.last(), Some(Segment::Key(_)));
        match mapping {
            FieldMapping::Transformed(.., Transform::Utc) => {}
            _ if row_keys.len() > keys.len() => {
                upgraded.changed_descendants.push(row_keys[keys.len()..].into())
            }
            FieldMapping::Dropped(_) => return Err(PathError::Dropped),
            FieldMapping::Copied(..) => return Err(PathError::Copied),
            FieldMapping::Transformed(.., transform) if is_exact => upgraded.transform = Some(transform),
            FieldMapping::Transformed(.., Transform::ArgumentList) => return Err(PathError::InArgumentList),
            _ => {}
        }
    }
    Ok(upgraded)
}

/// Returns the outermost fields in the `spec` of `object`, which has the newer version, that have the older form.
pub(super) fn find_older_fields<'a>(
    mappings: &[FieldMapping],
    object: Json<'a>,
    arena: &'a Bump,
) -> Vec<FieldPath> {
    // The downgrade moves each field below a converted ancestor back to the path that its row names.
    let downgraded =
        convert_value(mappings, object.without_keys(&["status"], arena), Direction::Downgrade, arena);
    let upgrade =
        |segments: &[Segment]| map_to_first(mappings, &FieldPath(segments.into()), Direction::Upgrade);
    let find_occurrence = |FieldChange { field, destination, transform, .. }| {
        if destination.as_ref() == Some(&field) && transform != Some(Transform::ArgumentList) {
            return None;
        }
        let (key, parent) = field.0.split_last()?;
        let is_present = |path: &FieldPath| !path.resolve_value(object).is_null();
        let below_new_parent = || FieldPath([&upgrade(parent).0[..], std::slice::from_ref(key)].concat());
        let path =
            Some(field.clone()).filter(is_present).or_else(|| Some(below_new_parent()).filter(is_present))?;
        // Where both versions have the key, the type of its value tells them apart.
        let value = path.resolve_value(object);
        let is_older = match transform {
            Some(Transform::ArgumentList) => matches!(value, Json::Map(_)),
            _ => {
                let new_path = upgrade(&field.0);
                let becomes_object = new_path.0.len() > path.0.len() && new_path.0.starts_with(&path.0);
                !becomes_object || matches!(value, Json::Str(_)) && !value.is_placeholder()
            }
        };
        is_older.then_some(path)
    };
    let fields =
        list_changes(mappings, downgraded).into_iter().filter_map(find_occurrence).unique().collect_vec();
    let paths: HashSet<&[Segment]> = fields.iter().map(|field| &field.0[..]).collect();
    let is_outermost =
        |field: &&FieldPath| !(1..field.0.len()).any(|length| paths.contains(&field.0[..length]));
    fields.iter().filter(is_outermost).cloned().collect()
}

/// Appends the rows for the field at `keys`, for its ancestors and for its descendants, each with its full keys.
fn collect_related_rows(
    mappings: &[FieldMapping],
    parent_keys: &[&'static str],
    keys: &[&str],
    rows: &mut Vec<(Vec<&'static str>, FieldMapping)>,
) {
    use FieldMapping::{Copied, Defaulted, Dropped, Include, Moved, Nested, Superseded, Transformed};
    for &mapping in mappings {
        let path = match mapping {
            Include(included) => {
                collect_related_rows(included, parent_keys, keys, rows);
                continue;
            }
            Defaulted(..) | Superseded(..) => continue,
            Moved(path, _) | Transformed(path, ..) | Copied(path, ..) | Dropped(path) | Nested(path, _) => {
                path
            }
        };
        if path.split('.').zip(keys.iter().skip(parent_keys.len())).all(|(left, &right)| left == right) {
            let row_keys: Vec<_> = parent_keys.iter().copied().chain(path.split('.')).collect();
            match mapping {
                Nested(_, nested) => collect_related_rows(nested, &row_keys, keys, rows),
                _ => rows.push((row_keys, mapping)),
            }
        }
    }
}
