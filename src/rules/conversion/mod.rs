//! Conversion between two versions of a kind, by a table of their differences.
//!
//! One table converts objects and maps field paths between the versions.

mod apply;
mod changes;
mod copy_on_write;
mod mapping;
mod paths;
mod transform;
mod visit;
mod zero_values;

use bumpalo::Bump;

pub use changes::{FieldChange, PathError, UpgradedPath};
pub use mapping::FieldMapping;
pub use paths::MappedField;
use transform::Direction;
pub use transform::Transform;
pub use zero_values::{Encoding, GetEncoding};

use crate::engine::{FieldPath, FieldPathRef, Json};

/// The differences between two versions of a kind.
pub struct Conversion {
    pub older_version: &'static str,
    pub newer_version: &'static str,
    pub mappings: &'static [FieldMapping],
    /// Which zero values the newer version's `spec` omits after the mappings.
    pub get_encoding: GetEncoding,
}

impl Conversion {
    /// Converts `object` to `version`. Returns `None` if that or the object's own is neither of the two versions.
    ///
    /// No field is required. Unknown fields stay, and a placeholder or a value of the wrong type moves unchanged.
    pub fn convert_object<'a>(&self, object: Json<'a>, version: &str, arena: &'a Bump) -> Option<Json<'a>> {
        let (group, source_version) = split_api_version(object)?;
        let direction = self.get_direction(version)?;
        if self.get_direction(source_version)? == direction {
            return Some(object);
        }
        let mut converted = apply::convert_value(self.mappings, object, direction, arena);
        if direction == Direction::Upgrade {
            converted = self.omit_zero_values(converted, arena);
        }
        let api_version = bumpalo::format!(in arena, "{}/{}", group, version).into_bump_str();
        Some(converted.with_path("apiVersion", Json::Str(api_version), arena))
    }

    /// Removes from `object`, which has the newer version, the zero values that the conversion omits.
    pub fn omit_zero_values<'a>(&self, object: Json<'a>, arena: &'a Bump) -> Json<'a> {
        let spec = zero_values::omit_zero_values(object.get("spec"), "spec", self.get_encoding, arena);
        if spec == object.get("spec") { object } else { object.with_path("spec", spec, arena) }
    }

    /// Converts a patch for an object of the older version, and leaves its `apiVersion`. A zero value overrides the
    /// target's value, so it is omitted only in a list, which a patch replaces as a whole.
    pub fn upgrade_patch<'a>(&self, patch: Json<'a>, arena: &'a Bump) -> Json<'a> {
        let converted = apply::convert_value(self.mappings, patch, Direction::Upgrade, arena);
        let spec =
            zero_values::omit_zero_values_in_lists(converted.get("spec"), "spec", self.get_encoding, arena);
        converted.with_path("spec", spec, arena)
    }

    /// Returns the fields of `source` that the upgrade moves or drops, in the order in which it does so. `source` is
    /// taken to have the older version.
    pub fn list_changes<'a>(&self, source: Json<'a>) -> Vec<FieldChange<'a>> {
        changes::list_changes(self.mappings, source)
    }

    /// Returns what the upgrade does to `field`, a path of the older version.
    pub fn upgrade_path(&self, field: &FieldPath) -> Result<UpgradedPath, PathError> {
        changes::upgrade_path(self.mappings, field)
    }

    /// Returns the outermost fields of `object` that have the older version's form, if `object` has the newer version.
    pub fn find_older_fields<'a>(&self, object: Json<'a>, arena: &'a Bump) -> Vec<FieldPath> {
        let is_newer = split_api_version(object).is_some_and(|(_, version)| version == self.newer_version);
        if is_newer { changes::find_older_fields(self.mappings, object, arena) } else { Vec::new() }
    }

    /// Returns where `version` has the other version's `field`, or else the fields below it.
    pub fn find_mapped_fields(&self, field: &FieldPath, version: &str) -> Vec<MappedField> {
        self.get_direction(version)
            .map_or_default(|direction| paths::find_mapped_fields(self.mappings, field, direction))
    }

    /// Returns the path in `source` of `field`, which is a path in the conversion of `source` to the newer version.
    /// The field may be absent.
    pub fn find_source_path(&self, field: &FieldPath, source: Json<'_>) -> FieldPath {
        if self.is_older(source) {
            paths::find_source_path(self.mappings, field, source)
        } else {
            field.clone()
        }
    }

    /// Returns the durations in `source` that Go cannot parse, and on which a conversion webhook therefore fails.
    pub fn find_invalid_durations<'a>(&self, source: Json<'a>) -> Vec<(FieldPath, Json<'a>)> {
        self.find_fields(source, |mapping, value| {
            matches!(mapping, FieldMapping::Transformed(.., transform) if transform.rejects_duration(value))
        })
    }

    /// Returns the fields of `source` that have no equivalent in the newer version. Tests assert that a table maps
    /// every other field.
    #[cfg(feature = "internals")]
    pub fn find_dropped_fields<'a>(&self, source: Json<'a>) -> Vec<(FieldPath, Json<'a>)> {
        self.find_fields(source, |mapping, _| {
            matches!(mapping, FieldMapping::Dropped(_) | FieldMapping::Superseded(..))
        })
    }

    fn find_fields<'a>(
        &self,
        source: Json<'a>,
        predicate: impl Fn(FieldMapping, Json) -> bool,
    ) -> Vec<(FieldPath, Json<'a>)> {
        let mut fields = Vec::new();
        if self.is_older(source) {
            visit::visit_mappings(self.mappings, source, &FieldPathRef::ROOT, &mut |mapping, path, value| {
                if predicate(mapping, value) {
                    fields.push((path.into(), value));
                }
            });
        }
        fields
    }

    fn is_older(&self, object: Json<'_>) -> bool {
        split_api_version(object).is_some_and(|(_, version)| version == self.older_version)
    }

    fn get_direction(&self, target_version: &str) -> Option<Direction> {
        (target_version == self.older_version)
            .then_some(Direction::Downgrade)
            .or((target_version == self.newer_version).then_some(Direction::Upgrade))
    }
}

/// Returns the group and the version of `object`.
fn split_api_version(object: Json<'_>) -> Option<(&str, &str)> {
    object.get("apiVersion").as_str_or_empty().rsplit_once('/')
}
