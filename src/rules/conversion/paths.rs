//! Maps the path of a field from one version to the other.

use std::fmt;

use super::mapping::{FieldMapping, FieldMove, order_mappings};
use super::transform::Direction;
use crate::engine::{FieldPath, Json, Segment};

/// The path that a field has in the other version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedField {
    pub field: FieldPath,
    /// How the value differs there.
    value_description: Option<&'static str>,
    /// Whether a mapping names the field itself, and not only one of its ancestors.
    is_exact: bool,
}

impl fmt::Display for MappedField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.field.fmt(f)?;
        self.value_description.map_or(Ok(()), |description| write!(f, " ({description})"))
    }
}

/// Returns the destinations of `field` if it moves in `direction`, and otherwise those of its descendants.
pub(super) fn find_mapped_fields(
    mappings: &[FieldMapping],
    field: &FieldPath,
    direction: Direction,
) -> Vec<MappedField> {
    // A half-converted manifest has the field below an ancestor that has moved already.
    let source = map_to_first(mappings, field, direction.reverse());
    let mut moved = map_path(mappings, &source, direction);
    moved.retain(|mapped| mapped.is_exact && mapped.field != *field);
    if moved.is_empty() {
        let descendants = find_moved_descendants(mappings, &source, 0, direction);
        moved.extend(descendants.iter().flat_map(|descendant| map_path(mappings, descendant, direction)));
    }
    moved
}

/// Returns the path in `source`, an object of the older version, of the newer version's `field`.
pub(super) fn find_source_path(mappings: &[FieldMapping], field: &FieldPath, source: Json<'_>) -> FieldPath {
    let is_present = |path: &FieldPath| !path.resolve_value(source).is_null();
    let mapped = resolve_argument_index(map_to_first(mappings, field, Direction::Downgrade), source);
    if is_present(&mapped) {
        return mapped;
    }
    // An unknown field is not converted, so the manifest can have the newer path.
    if is_present(field) {
        return field.clone();
    }
    // An object that only the newer version has is represented by one of the fields that moved into it.
    let descendants = find_moved_descendants(mappings, &mapped, 0, Direction::Downgrade);
    let mut origins = descendants.iter().map(|path| map_to_first(mappings, path, Direction::Downgrade));
    let origin = origins.clone().find(is_present);
    origin.or_else(|| origins.next().filter(|_| !is_older_object(mappings, &mapped.0))).unwrap_or(mapped)
}

/// Replaces the index of an argument, and what follows it, with the argument's key in the map that `source` has.
fn resolve_argument_index(mut path: FieldPath, source: Json<'_>) -> FieldPath {
    let mut value = source;
    for (depth, segment) in path.0.iter().enumerate() {
        value = match (segment, value) {
            (Segment::Key(key), _) => value.get(key),
            (&Segment::Index(index), Json::Map(members)) => {
                path.0.truncate(depth);
                path.0.extend(members.iter().nth(index).map(|&(key, _)| Segment::Key(key.into())));
                break;
            }
            (&Segment::Index(index), _) => value.as_items().get(index).copied().unwrap_or_default(),
        };
    }
    path
}

pub(super) fn map_to_first(mappings: &[FieldMapping], field: &FieldPath, direction: Direction) -> FieldPath {
    map_path(mappings, field, direction)
        .into_iter()
        .next()
        .map_or_else(|| field.clone(), |mapped| mapped.field)
}

/// Returns one path, or several for a field that is copied.
fn map_path(mappings: &[FieldMapping], field: &FieldPath, direction: Direction) -> Vec<MappedField> {
    let mut fields = vec![MappedField { field: field.clone(), value_description: None, is_exact: false }];
    map_fields(mappings, &mut fields, 0, direction);
    fields
}

/// Applies the `mappings` of the object at the first `depth` segments, which all `fields` have in common.
fn map_fields(mappings: &[FieldMapping], fields: &mut Vec<MappedField>, depth: usize, direction: Direction) {
    for mapping in order_mappings(mappings, direction) {
        match (mapping, mapping.to_move(direction)) {
            (_, Some(field_move)) => move_paths(&field_move, fields, depth, direction),
            (FieldMapping::Include(included), _) => map_fields(included, fields, depth, direction),
            (FieldMapping::Nested(path, nested), _) => {
                let enter = |mapped: &MappedField| enter_object(&mapped.field.0, depth, path);
                if let Some(nested_depth) = fields.iter().find_map(enter) {
                    let mut inside = fields.extract_if(.., |mapped| enter(mapped).is_some()).collect();
                    map_fields(nested, &mut inside, nested_depth, direction);
                    fields.append(&mut inside);
                }
            }
            _ => {}
        }
    }
}

fn move_paths(field_move: &FieldMove, fields: &mut Vec<MappedField>, depth: usize, direction: Direction) {
    for index in 0..fields.len() {
        let (parent, relative) = fields[index].field.0.split_at(depth);
        let Some(rest) = strip_prefix(relative, field_move.from) else { continue };
        let field = join_path(parent, field_move.to, rest);
        let mut moved = MappedField { field, ..fields[index] };
        if rest.is_empty() {
            moved.is_exact = true;
            moved.value_description =
                field_move.transform.and_then(|transform| transform.describe_result(direction));
        }
        if field_move.keeps_source {
            fields.push(moved);
        } else {
            fields[index] = moved;
        }
    }
}

/// Returns the paths below `field` that the table of its parent, or of an ancestor, moves in `direction`.
fn find_moved_descendants(
    mappings: &[FieldMapping],
    field: &FieldPath,
    depth: usize,
    direction: Direction,
) -> Vec<FieldPath> {
    let (parent, relative) = field.0.split_at(depth);
    let find_in_mapping = |&mapping: &FieldMapping| match (mapping, mapping.to_move(direction)) {
        (_, Some(FieldMove { from, keeps_source: false, .. })) if is_ancestor(relative, from) => {
            vec![join_path(parent, from, &[])]
        }
        (FieldMapping::Include(included), _) => find_moved_descendants(included, field, depth, direction),
        (FieldMapping::Nested(path, nested), _) => enter_object(&field.0, depth, path)
            .map_or_default(|depth| find_moved_descendants(nested, field, depth, direction)),
        _ => Vec::new(),
    };
    mappings.iter().flat_map(find_in_mapping).collect()
}

/// Whether the older version has an object at `field`, as far as `mappings` name its members.
fn is_older_object(mappings: &[FieldMapping], field: &[Segment]) -> bool {
    mappings.iter().any(|&mapping| match mapping {
        FieldMapping::Include(included) => is_older_object(included, field),
        FieldMapping::Nested(path, nested) => match enter_object(field, 0, path) {
            Some(depth) => depth == field.len() || is_older_object(nested, &field[depth..]),
            None => is_ancestor(field, path),
        },
        _ => {
            mapping.to_move(Direction::Upgrade).is_some_and(|field_move| is_ancestor(field, field_move.from))
        }
    })
}

/// If `field` continues with the dotted `path` at `depth`, returns the depth after that and after any list indexes.
fn enter_object(field: &[Segment], depth: usize, path: &str) -> Option<usize> {
    let rest = strip_prefix(&field[depth..], path)?;
    let index_count = rest.iter().take_while(|segment| matches!(segment, Segment::Index(_))).count();
    Some(field.len() - rest.len() + index_count)
}

fn strip_prefix<'a>(segments: &'a [Segment], path: &str) -> Option<&'a [Segment]> {
    path.split('.').try_fold(segments, |segments, key| match segments {
        [Segment::Key(first), rest @ ..] if first == key => Some(rest),
        _ => None,
    })
}

/// Whether `segments` is a non-empty, proper prefix of the dotted `path`.
fn is_ancestor(segments: &[Segment], path: &str) -> bool {
    let mut keys = path.split('.');
    !segments.is_empty()
        && segments.iter().all(|segment| matches!(segment, Segment::Key(key) if keys.next() == Some(key)))
        && keys.next().is_some()
}

pub(super) fn join_path(parent: &[Segment], path: &str, rest: &[Segment]) -> FieldPath {
    let keys = path.split('.').map(|key| Segment::Key(key.into()));
    FieldPath(parent.iter().cloned().chain(keys).chain(rest.iter().cloned()).collect())
}
