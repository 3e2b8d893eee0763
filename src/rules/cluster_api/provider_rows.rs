//! The additional rows of a provider's rule set, for rules that compare its objects with Cluster API's.

use super::image_version::validate_rendered_image;
use crate::filter::Filter;
use crate::rules::{KindValidator, Origin, ValidateFn};

/// Returns a row for `check` and `audit`. It has no filter, because a change of another object can cause a finding.
pub const fn build_provider_row(
    group_and_versions: (&'static str, &'static [&'static str]),
    name_and_resource: (&'static str, &'static str),
    validate: ValidateFn,
) -> KindValidator {
    KindValidator {
        origins: &[Origin::Manifest, Origin::Audit],
        reports_unread_placeholders: false,
        ..KindValidator::new(group_and_versions, name_and_resource, Filter::new("cluster-api"), validate)
    }
}

/// Returns the row that compares the image of a rendered machine template with the version of its pool.
pub const fn build_machine_template_row(
    group_and_versions: (&'static str, &'static [&'static str]),
    name_and_resource: (&'static str, &'static str),
) -> KindValidator {
    build_provider_row(group_and_versions, name_and_resource, validate_rendered_image)
}
