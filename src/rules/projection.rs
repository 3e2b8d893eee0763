//! Reduces a fetched object to the fields that rules read, which bounds the memory of lookups.

use bumpalo::Bump;

use super::{ResourceDependency, iter_dependencies};
use crate::engine::{Decoder, Json, LAST_APPLIED_ANNOTATION};

/// Every projection has these fields, by which `audit` indexes a list and the rules convert an object.
const IDENTITY_FIELDS: &[&str] = &["apiVersion", "kind", "metadata.name", "metadata.namespace"];

impl ResourceDependency {
    /// Returns the identity of `object`, and the `projected_fields` that any rule set declares for this kind.
    pub fn project_object<'a>(&self, object: Json<'a>, arena: &'a Bump) -> Json<'a> {
        // The last-applied annotation is as large as the rest of the object, and no rule reads it.
        let annotations = object.get_path("metadata.annotations");
        let object = match annotations.get(LAST_APPLIED_ANNOTATION) {
            Json::Null => object,
            _ => object.with_path(
                "metadata.annotations",
                annotations.without_keys(&[LAST_APPLIED_ANNOTATION], arena),
                arena,
            ),
        };
        iter_dependencies()
            .filter(|dependency| (dependency.group, dependency.name) == (self.group, self.name))
            .flat_map(|dependency| dependency.projected_fields)
            .chain(IDENTITY_FIELDS)
            .filter(|path| !object.get_path(path).is_null())
            .fold(Json::EMPTY_OBJECT, |projection, path| {
                projection.with_path(path, object.get_path(path), arena)
            })
    }

    /// Applies [`Self::project_object`] to JSON text, the form in which caches store objects.
    pub fn project_json_text(&self, text: &str) -> Result<String, String> {
        let arena = Bump::new();
        let object = Decoder::new(text, &arena).decode_value().map_err(|error| error.to_string())?;
        serde_json::to_string(&self.project_object(object, &arena)).map_err(|error| error.to_string())
    }
}
