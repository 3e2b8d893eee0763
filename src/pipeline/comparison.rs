//! Compares two versions of a pool or a template after conversion and defaults.

use bumpalo::Bump;

use super::object::ApplyRequest;
use crate::engine::{Gvk, Json};
use crate::rules::cluster_api::field_diff::FieldDiff;
use crate::rules::cluster_api::replacement::{diff_pool_fields, diff_specs};
use crate::rules::{Config, convert_to_version, find_conversion, normalize_object};
use crate::schema::CrdRegistry;

/// The sources of default values.
#[derive(Clone, Copy)]
pub struct Defaults<'a> {
    pub config: &'a Config,
    pub crds: Option<&'a CrdRegistry>,
}

/// An old and a new object with their defaults. Cluster API's own kinds are v1beta2, and other kinds have the version
/// of the new object if there is a conversion.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub old: Json<'a>,
    pub new: Json<'a>,
    /// The old and the new object in their own API versions.
    submitted: [Json<'a>; 2],
    arena: &'a Bump,
}

impl<'a> Comparison<'a> {
    pub fn new(old: Json<'a>, new: Json<'a>, defaults: Defaults<'a>, arena: &'a Bump) -> Self {
        let (gvk, submitted) = (Gvk::from_object(new), [old, new]);
        let [old, new] = submitted.map(|object| {
            normalize_object(object, arena).unwrap_or_else(|| {
                let is_same_kind = Gvk::from_object(object).kind == gvk.kind;
                let converted = is_same_kind.then(|| convert_to_version(object, gvk, arena)).flatten();
                defaults.apply_to_object(converted.unwrap_or(object), arena)
            })
        });
        Self { old, new, submitted, arena }
    }

    /// Returns true if the objects have the same kind in API versions that cannot be converted, so that a difference
    /// may only be a renamed field.
    pub fn is_unconverted(&self) -> bool {
        self.old.get("kind") == self.new.get("kind")
            && self.old.get("apiVersion") != self.new.get("apiVersion")
    }

    /// Returns the result of [`diff_pool_fields`], with the fields of [`Self::map_diff_field`].
    pub fn diff_pool_fields(&self) -> Vec<FieldDiff<'a>> {
        diff_pool_fields(self.old, self.new, self.arena)
            .into_iter()
            .map(|diff| self.map_diff_field(diff))
            .collect()
    }

    /// Returns the result of [`diff_specs`], with the fields of [`Self::map_diff_field`].
    pub fn diff_specs(&self) -> Vec<FieldDiff<'a>> {
        diff_specs(self.old, self.new, self.arena).into_iter().map(|diff| self.map_diff_field(diff)).collect()
    }

    /// Returns `diff` with the path that its field has in the submitted new object, or in the old one if it is removed.
    pub fn map_diff_field(&self, diff: FieldDiff<'a>) -> FieldDiff<'a> {
        let submitted = self.submitted[usize::from(!diff.new.is_null())];
        match find_conversion(Gvk::from_object(submitted)) {
            Some(conversion) if submitted.get("apiVersion") != self.new.get("apiVersion") => {
                FieldDiff { field: conversion.find_source_path(&diff.field, submitted), ..diff }
            }
            _ => diff,
        }
    }
}

impl<'a> Defaults<'a> {
    /// Returns `object` with the defaults of `/mutate` and of its schema.
    fn apply_to_object(self, object: Json<'a>, arena: &'a Bump) -> Json<'a> {
        let gvk = Gvk::from_object(object);
        let object = ApplyRequest::new(gvk, object).apply_webhook_defaults(self.config, arena);
        let crd = self.crds.and_then(|crds| crds.get(gvk).ok().flatten());
        crd.map_or(object, |crd| crd.apply_defaults(gvk.version, object, arena))
    }
}
