//! The step for rules that read one API version: converts and defaults the objects, and maps field paths back.

use bumpalo::Bump;

use crate::engine::{FindingCollector, Gvk, Json, Object};
use crate::rules::{KindValidator, ValidationRequest};

/// Calls `validate` with the objects of `request` as `kind` normalizes them, and changes the fields that it reports to
/// their paths in `request.object`. Ratcheting compares the normalized paths, so it works across versions.
pub fn validate_normalized<'a>(
    kind: &KindValidator,
    request: &ValidationRequest<'a>,
    arena: &'a Bump,
    collector: &mut FindingCollector,
    validate: impl FnOnce(&ValidationRequest, &mut FindingCollector),
) {
    let submitted = request.get_submitted_objects();
    let normalize = |mut object: Object<'a>, submitted_object: Json<'a>, old| {
        // An old object was converted to the version of the request, which loses information in a downgrade.
        if Gvk::from_object(submitted_object).version != request.gvk.version {
            object = Object::new(submitted_object, arena);
        }
        object.root = kind.normalize_object(object.root, old, arena)?;
        Some(object)
    };
    let (Some(conversion), Some(object)) =
        (kind.conversion, normalize(request.object, submitted.object, submitted.old))
    else {
        return;
    };
    let old =
        request.old.zip(submitted.old).and_then(|(old, submitted_old)| normalize(old, submitted_old, None));
    let normalized = ValidationRequest { object, old, submitted: Some(submitted), ..*request };
    collector.map_reported_fields(
        |collector| validate(&normalized, collector),
        |field| conversion.find_source_path(field, request.object.root),
    );
}
