//! Validates `apiVersion`, `kind` and `metadata`, which the API server checks regardless of the CRD.

use super::SchemaValidator;
use crate::engine::{FieldPathRef, Json, Quoted};
use crate::schema::names;
use crate::schema::resource::RESOURCE_SCHEMA;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

impl<'a> SchemaValidator<'a> {
    /// Validates the metadata of a root object. The name and namespace are validated only if `is_create` is set.
    pub fn validate_root_metadata(&mut self, object: Json<'a>, is_namespaced: bool, is_create: bool) {
        let (metadata, path) = (object.get("metadata"), FieldPathRef::ROOT.join_key("metadata"));
        self.validate_common_metadata(object, &FieldPathRef::ROOT);
        if !is_create || !matches!(metadata, Json::Null | Json::Map(_)) {
            return;
        }
        if is_unset(metadata, "name") && is_unset(metadata, "generateName") {
            self.report_missing(&path.join_key("name")).mark_blocks_cel();
        }
        if !is_unset(metadata, "name") {
            self.validate_name_format(metadata.get("name"), &names::DNS_SUBDOMAIN, &path.join_key("name"));
        }
        if !is_unset(metadata, "generateName") {
            self.validate_name_format(
                metadata.get("generateName"),
                &names::DNS_SUBDOMAIN_PREFIX,
                &path.join_key("generateName"),
            );
        }
        if is_namespaced && !is_unset(metadata, "namespace") {
            self.validate_name_format(
                metadata.get("namespace"),
                &names::DNS_LABEL,
                &path.join_key("namespace"),
            );
        }
    }

    /// Validates an `x-kubernetes-embedded-resource` value. These violations are not ratcheted.
    pub fn validate_embedded_resource(&mut self, object: Json<'a>, path: &FieldPathRef) {
        let mut nested_validator = SchemaValidator::new(self.arena);
        nested_validator.validate_common_metadata(object, path);
        for (key, format) in [("apiVersion", &names::API_VERSION), ("kind", &names::KIND_NAME)] {
            match object.get_nullable(key) {
                Some(value) => nested_validator.validate_name_format(value, format, &path.join_key(key)),
                None => nested_validator.report_missing(&path.join_key(key)).mark_blocks_cel(),
            }
        }
        let (metadata, path) = (object.get("metadata"), path.join_key("metadata"));
        nested_validator.validate_name_format(
            metadata.get("name"),
            &names::PATH_SEGMENT,
            &path.join_key("name"),
        );
        if !is_unset(metadata, "namespace") {
            nested_validator.validate_name_format(
                metadata.get("namespace"),
                &names::DNS_LABEL,
                &path.join_key("namespace"),
            );
        }
        self.violations.append(nested_validator.violations.without_ratcheting());
    }

    fn validate_common_metadata(&mut self, object: Json<'a>, path: &FieldPathRef) {
        self.validate_value(&RESOURCE_SCHEMA, RESOURCE_SCHEMA.apply_defaults(object, self.arena), None, path);
        let (metadata, path) = (object.get("metadata"), path.join_key("metadata"));

        let labels = path.join_key("labels");
        for &(key, value) in metadata.get("labels").as_members_with_nulls() {
            self.validate_name_format(Json::Str(key), &names::QUALIFIED_NAME, &labels.join_key(key));
            self.validate_name_format(value, &names::LABEL_VALUE, &labels.join_key(key));
        }

        let (annotations, mut byte_count) = (path.join_key("annotations"), 0);
        for &(key, value) in metadata.get("annotations").as_members_with_nulls() {
            self.validate_name_format(Json::Str(key), &names::ANNOTATION_KEY, &annotations.join_key(key));
            byte_count += key.len() + value.as_str_or_empty().len();
        }
        if byte_count > MAX_ANNOTATION_BYTES {
            let message =
                format_args!("have {byte_count} bytes in all, but may have at most {MAX_ANNOTATION_BYTES}");
            self.report_invalid(&annotations, message).mark_blocks_cel();
        }

        let finalizers = path.join_key("finalizers");
        for (index, &finalizer) in metadata.get("finalizers").as_items().iter().enumerate() {
            self.validate_name_format(finalizer, &names::QUALIFIED_NAME, &finalizers.join_index(index));
        }
        if metadata.get("finalizers").contains_str("orphan")
            && metadata.get("finalizers").contains_str("foregroundDeletion")
        {
            self.report_invalid(&finalizers, r#"may have "orphan" or "foregroundDeletion", but not both"#);
        }

        let (owners, path) = (metadata.get("ownerReferences").as_items(), path.join_key("ownerReferences"));
        for (index, owner) in owners.iter().enumerate() {
            for key in ["apiVersion", "kind", "name", "uid"].into_iter().filter(|key| is_unset(*owner, key)) {
                self.report_missing(&path.join_index(index).join_key(key));
            }
        }
        if owners.iter().filter(|owner| owner.get("controller") == Json::Bool(true)).count() > 1 {
            self.report_invalid(&path, "may have only one owner with `controller: true`");
        }
    }

    fn validate_name_format(&mut self, value: Json<'_>, format: &names::StringFormat, path: &FieldPathRef) {
        if value.as_str().is_some_and(|text| !(format.is_valid)(text)) && !value.is_placeholder() {
            self.report_invalid(path, format_args!("{} must be {}", Quoted(value), format.description));
        }
    }
}

fn is_unset(object: Json<'_>, key: &str) -> bool {
    !object.is_placeholder() && matches!(object.get(key), Json::Null | Json::Str(""))
}
