//! The table of fields that `/mutate` adds to a spec. The match condition of the webhook derives from the same table.

use itertools::Itertools;

use super::{RuleContext, ValidationRequest};
use crate::engine::Json;

/// A field that is added if it is absent and its parent is an object.
#[derive(Clone, Copy)]
pub struct FieldDefault {
    /// A dotted path relative to the spec.
    field: &'static str,
    value: fn(&RuleContext) -> Json<'static>,
    /// Whether it also replaces `0` and `""`, which Go clients send for unset fields.
    replaces_zero: bool,
    version: Option<&'static str>,
    applies_on_update: bool,
    unless_field: Option<&'static str>,
}

impl FieldDefault {
    /// Declares a default that also replaces a zero value.
    pub const fn new(field: &'static str, value: fn(&RuleContext) -> Json<'static>) -> Self {
        Self { replaces_zero: true, ..Self::from_required_zero_value(field, value) }
    }

    /// Declares a field that the schema requires, and that the provider's webhook adds by serializing the object.
    pub const fn from_required_zero_value(
        field: &'static str,
        value: fn(&RuleContext) -> Json<'static>,
    ) -> Self {
        Self {
            field,
            value,
            replaces_zero: false,
            version: None,
            applies_on_update: true,
            unless_field: None,
        }
    }

    pub const fn restrict_to_version(self, version: &'static str) -> Self {
        Self { version: Some(version), ..self }
    }

    pub const fn restrict_to_create(self) -> Self {
        Self { applies_on_update: false, ..self }
    }

    /// Disables the default for a spec that has `field`.
    pub const fn skip_if_present(self, field: &'static str) -> Self {
        Self { unless_field: Some(field), ..self }
    }

    fn get_parent_path(&self) -> Option<&'static str> {
        self.field.rsplit_once('.').map(|(parent, _)| parent)
    }
}

/// A field that `/mutate` sets.
pub struct DefaultPatch {
    /// A dotted path relative to the root of the object.
    pub field: String,
    pub value: Json<'static>,
}

pub struct SpecDefaults {
    /// The dotted path of the spec.
    pub spec_path: &'static str,
    pub fields: &'static [FieldDefault],
}

impl SpecDefaults {
    pub const NONE: Self = Self { spec_path: "spec", fields: &[] };

    /// Returns a patch for each default that the object of `request` lacks.
    pub fn compute_patches(
        &self,
        request: &ValidationRequest,
        context: &RuleContext,
    ) -> impl Iterator<Item = DefaultPatch> {
        let spec = request.object.root.get_path(self.spec_path);
        let is_missing = move |default: &&FieldDefault| {
            default.version.is_none_or(|version| version == request.gvk.version)
                && (default.applies_on_update || request.old.is_none())
                && matches!(
                    default.get_parent_path().map_or(spec, |parent| spec.get_path(parent)),
                    Json::Map(_)
                )
                && (spec.get_path(default.field).is_null()
                    || default.replaces_zero && spec.get_path(default.field).is_zero())
                && default.unless_field.is_none_or(|field| spec.get_path(field).is_null())
        };
        self.fields.iter().filter(is_missing).map(|default| DefaultPatch {
            field: [self.spec_path, default.field].join("."),
            value: (default.value)(context),
        })
    }

    /// Returns a CEL expression that is true whenever [`Self::compute_patches`] returns a patch.
    pub fn to_cel(&self) -> String {
        let spec = self.spec_path;
        // A mutating webhook runs before schema validation, so a parent may have any type.
        let build_type_test = |field: &str| format!("type(object.?{field}.orValue(null)) == map");
        let build_parent_tests = |field: &str, skip_count: usize| {
            let conditions =
                field.match_indices('.').skip(skip_count).map(|(dot, _)| build_type_test(&field[..dot]));
            conditions.collect_vec()
        };
        let build_field_test = |field: &str, test: &str| {
            let field = format!("{spec}.{field}");
            let test = format!("object.?{field}.orValue(null) {test}");
            build_parent_tests(&field, spec.split('.').count()).into_iter().chain([test]).join(" && ")
        };
        let build_condition = |default: &FieldDefault| {
            let conditions = [
                default.version.map(|version| format!("object.apiVersion.endsWith(\"/{version}\")")),
                (!default.applies_on_update).then(|| "oldObject == null".to_owned()),
                Some(build_field_test(
                    default.field,
                    if default.replaces_zero { "in [dyn(null), dyn(0), dyn(\"\")]" } else { "== null" },
                )),
                default.unless_field.map(|field| format!("!({})", build_field_test(field, "!= null"))),
            ];
            conditions.into_iter().flatten().join(" && ")
        };
        let disjunction = self.fields.iter().map(build_condition).join(") || (");
        format!("{} && (({disjunction}))", build_parent_tests(&format!("{spec}."), 0).join(" && "))
    }
}
