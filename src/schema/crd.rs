//! A CustomResourceDefinition, and the API server's processing of its objects.

use bumpalo::Bump;
use itertools::Itertools;

use super::old_value::CorrelatedOldValue;
use super::prune::{Pruner, UnknownField};
use super::result::MovedField;
use super::validate::SchemaValidator;
use super::violations::ViolationList;
use super::{Schema, SchemaResult, cel, duplicates, placeholders};
use crate::engine::{Escaped, FieldErrorType, FieldPath, FieldPathRef, Gvk, Json, Quoted, Segment, Severity};
use crate::schema::rules::{REQUIRED_FIELD, UNSERVED_VERSION};

pub struct Crd {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
    versions: Vec<CrdVersion>,
    options: CrdOptions,
}

/// Returns the paths that replace a field of another API version in the version of the given kind.
pub type MovedFieldResolver = fn(Gvk, &FieldPath) -> Option<MovedField>;

/// The inputs of validation that are not part of the CRD.
#[derive(Clone, Copy, Default)]
pub(super) struct CrdOptions {
    pub server_minor_version: Option<u32>,
    pub moved_field_resolver: Option<MovedFieldResolver>,
}

struct CrdVersion {
    name: String,
    is_served: bool,
    schema: Schema,
    /// With the `status` subresource, a create or update of the main resource cannot set `status`.
    has_status_subresource: bool,
    /// The `specReplicasPath` of the `scale` subresource, without the leading dot.
    replicas_path: Option<String>,
}

/// An object to validate. The request is an update if `old` is set, otherwise a create.
#[derive(Clone, Copy)]
pub struct SchemaRequest<'a> {
    pub object: Json<'a>,
    pub old: Option<Json<'a>>,
    /// Whether a third-party mutating webhook runs before validation, and may set missing required fields.
    pub has_other_mutators: bool,
    pub reencoding: Reencoding,
}

/// Whether a conversion webhook encodes an object again before validation. That omits each empty optional field, and adds
/// the zero value of each absent required field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reencoding {
    Never,
    /// It depends on other objects, so a violation that the encoding would remove only warns.
    Possible,
    Always,
}

impl<'a> SchemaRequest<'a> {
    /// Returns the request for an object that no webhook changes.
    pub fn new(object: Json<'a>, old: Option<Json<'a>>) -> Self {
        Self { object, old, has_other_mutators: false, reencoding: Reencoding::Never }
    }
}

impl Crd {
    /// Parses a CRD. Returns an error message if an API server would reject it.
    pub(super) fn new(json: Json<'_>, options: CrdOptions) -> Result<Self, String> {
        let get_string = |path| json.get_path(path).as_str_or_empty().to_owned();
        if json.get("apiVersion").as_str_or_empty().ends_with("/v1beta1") {
            return Err(
                "it is an apiextensions.k8s.io/v1beta1 CRD, which Kubernetes 1.22 removed; use a v1 CRD"
                    .into(),
            );
        }
        let versions: Vec<_> = json
            .get_path("spec.versions")
            .as_items()
            .iter()
            .map(|&version| CrdVersion::new(version))
            .try_collect()?;
        if versions.is_empty() {
            return Err("this CRD has no spec.versions".into());
        }
        Ok(Self {
            group: get_string("spec.group"),
            kind: get_string("spec.names.kind"),
            plural: get_string("spec.names.plural"),
            is_namespaced: json.get_path("spec.scope").as_str_or_empty() != "Cluster",
            versions,
            options,
        })
    }

    /// Returns `object` with the defaults of `version`, without validating it.
    pub fn apply_defaults<'a>(&'a self, version: &str, object: Json<'a>, arena: &'a Bump) -> Json<'a> {
        self.find_served_version(version)
            .map_or(object, |version| version.schema.apply_defaults(object.without_nulls(arena), arena))
    }

    pub fn validate_object<'a>(
        &'a self,
        version: &str,
        request: SchemaRequest<'a>,
        arena: &'a Bump,
    ) -> SchemaResult<'a> {
        let Some(version) = self.find_served_version(version) else {
            return self.report_unserved_version(version, request);
        };
        let (mut object, unknown_fields) = self.prune_and_default(version, request.object, arena);
        let old = request.old.map(|old| self.prune_and_default(version, old, arena).0);
        if version.has_status_subresource {
            object = object.with_member("status", old.and_then(|old| old.get_nullable("status")), arena);
        }

        let collect_violations = |reencoding| {
            self.collect_violations(version, SchemaRequest { object, old, reencoding, ..request }, arena)
        };
        let mut violations = collect_violations(request.reencoding);
        if request.reencoding == Reencoding::Possible && violations.len() > 0 {
            violations = collect_violations(Reencoding::Always).with_warnings_from(
                violations,
                "Cluster API accepts it only if it also adds a default to the object",
            );
        }
        let (object, old) = (
            placeholders::remove_misspelled_fields(object, arena),
            old.map(|old| placeholders::remove_misspelled_fields(old, arena)),
        );
        let mut result = SchemaResult::new(object, old, unknown_fields, violations, |field| {
            self.find_moved_field(field, version)
        });
        for finding in &mut result.findings {
            if finding.field.0.is_empty() {
                finding.field = (&FieldPathRef::ROOT.join_key("kind")).into();
            }
            if request.has_other_mutators && finding.rule == REQUIRED_FIELD {
                finding.severity = Severity::Warn;
                finding.message =
                    "is required; add it, unless one of the cluster's mutating webhooks sets it".into();
            }
        }
        result
    }

    fn find_served_version(&self, name: &str) -> Option<&CrdVersion> {
        self.versions.iter().find(|version| version.is_served && version.name == name)
    }

    fn report_unserved_version<'a>(&self, version: &str, request: SchemaRequest<'a>) -> SchemaResult<'a> {
        let served_versions = self.versions.iter().filter(|version| version.is_served);
        let remediation = match served_versions.map(|version| Escaped(&version.name)).join(" or ") {
            names if names.is_empty() => "no version has `served: true`".to_owned(),
            names => format!("use {names}"),
        };
        let message = format_args!(
            "the CRD of {} does not serve {}; {remediation}",
            Escaped(&self.kind),
            Quoted::from_text(version)
        );
        let mut violations = ViolationList::default();
        violations.add_violation(
            UNSERVED_VERSION,
            FieldErrorType::NotSupported,
            &FieldPathRef::ROOT.join_key("apiVersion"),
            message,
        );
        SchemaResult::new(request.object, request.old, Vec::new(), violations, |_| None)
    }

    /// Returns the pruned and defaulted `object`, and its unknown fields.
    fn prune_and_default<'a>(
        &self,
        version: &'a CrdVersion,
        object: Json<'a>,
        arena: &'a Bump,
    ) -> (Json<'a>, Vec<UnknownField<'a>>) {
        let mut value = object;
        // SOPS removes this field when it decrypts the file.
        if !value.get("sops").is_null() {
            value = value.with_member("sops", None, arena);
        }
        // Cluster API's mutating webhook sets this required field.
        if self.group == "cluster.x-k8s.io"
            && ["MachineDeployment", "MachineSet"].contains(&&*self.kind)
            && !value.get("spec").is_null()
        {
            value = value.with_default("spec.selector", Json::EMPTY_OBJECT, arena);
        }
        let mut pruner = Pruner { arena, drops_nulls: true, unknown_fields: Vec::new() };
        let pruned = pruner.prune_resource(&version.schema, value);
        (version.schema.apply_defaults(pruned, arena), pruner.unknown_fields)
    }

    fn collect_violations<'a>(
        &self,
        version: &'a CrdVersion,
        SchemaRequest { object, old, reencoding, .. }: SchemaRequest<'a>,
        arena: &'a Bump,
    ) -> ViolationList {
        let schema = &version.schema;
        let correlated_old = old.map(|value| CorrelatedOldValue { value, schema, arena });
        let mut validator = SchemaValidator {
            server_minor_version: self.options.server_minor_version,
            is_reencoded: reencoding == Reencoding::Always,
            ..SchemaValidator::new(arena)
        };
        validator.validate_root_metadata(object, self.is_namespaced, old.is_none());
        validator.validate_value(schema, object, correlated_old, &FieldPathRef::ROOT);
        version.validate_replicas(object, &mut validator);

        let mut violations = validator.violations;
        // As in the API server, any duplicate in the old object disables the duplicate check.
        let duplicates_found = duplicates::find_duplicates(schema, object, arena);
        if duplicates_found.len() > 0
            && old.is_none_or(|old| duplicates::find_duplicates(schema, old, arena).len() == 0)
        {
            violations.append(duplicates_found);
        }
        let mut violations = version.drop_status_violations(violations);
        if !violations.has_cel_blocker() {
            violations.append(version.drop_status_violations(cel::validate_cel_rules(
                schema,
                object,
                correlated_old,
                cel::Ratcheting::On,
                arena,
            )));
        }
        violations
    }

    fn find_moved_field(&self, field: &FieldPath, version: &CrdVersion) -> Option<MovedField> {
        let gvk = Gvk { group: &self.group, version: &version.name, kind: &self.kind };
        if let Some(moved) = self.options.moved_field_resolver.and_then(|resolve| resolve(gvk, field)) {
            return Some(moved);
        }
        let other_version = self
            .versions
            .iter()
            .find(|other_version| other_version.schema.get_field_schema(field).is_some())?;
        Some(MovedField {
            hint: format!(
                "it exists in {}, but not in {}",
                Escaped(&other_version.name),
                Escaped(&version.name)
            ),
            new_paths: Vec::new(),
        })
    }
}

impl CrdVersion {
    fn new(json: Json<'_>) -> Result<Self, String> {
        let (name, schema) = (json.get("name").as_str_or_empty(), json.get_path("schema.openAPIV3Schema"));
        if schema.as_members().is_empty() {
            return Err(format!(
                "version {} of this CRD has no schema.openAPIV3Schema",
                Quoted::from_text(name)
            ));
        }
        let replicas = json.get_path("subresources.scale.specReplicasPath").as_str();
        Ok(Self {
            name: name.to_owned(),
            is_served: json.get("served") == Json::Bool(true),
            schema: Schema::new(schema),
            has_status_subresource: !json.get_path("subresources.status").is_null(),
            replicas_path: replicas.map(|path| path.trim_start_matches('.').to_owned()),
        })
    }

    /// With the `status` subresource, `status` is copied from the old object and may have the schema of another
    /// version, so its violations are not caused by the manifest.
    fn drop_status_violations(&self, violations: ViolationList) -> ViolationList {
        if self.has_status_subresource { violations.without_top_level_field("status") } else { violations }
    }

    fn validate_replicas(&self, object: Json<'_>, validator: &mut SchemaValidator) {
        let Some(path) = &self.replicas_path else { return };
        if let Json::Int(count) = object.get_path(path)
            && !(0..=i32::MAX.into()).contains(&count)
        {
            let field = FieldPath(path.split('.').map(|key| Segment::Key(key.to_owned())).collect());
            if !validator.violations.has_violation_at(&field) {
                field.with_path_ref(|path| {
                    _ = validator.report_invalid(path, format_args!("{count} must be from 0 to {}", i32::MAX))
                });
            }
        }
    }
}
