//! A changed field that causes an action, without secret values.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::check::index::ManifestId;
use crate::check::validate::topology::input::TopologyInput;
use crate::engine::{FieldPath, Json, Segment};
use crate::pipeline::comparison::Comparison;
use crate::redaction::{REDACTED, Secrets, is_secret_field, redact_command};
use crate::rules::cluster_api::field_diff::FieldDiff;

const UNCONVERTED_NOTE: &str = "the API versions differ, so the field may only be renamed";

/// A field of a manifest.
pub type FieldOrigin = (ManifestId, FieldPath);

#[derive(Serialize)]
pub struct Cause {
    #[serde(serialize_with = "serialize_field")]
    pub field: FieldPath,
    /// The name of the innermost list item in `field`.
    #[serde(rename = "item", skip_serializing_if = "Option::is_none")]
    pub item_name: Option<String>,
    pub old: Value,
    pub new: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// Whether `file` and `line` refer to the base revision.
    #[serde(rename = "atBase", skip_serializing_if = "std::ops::Not::not")]
    pub is_at_base: bool,
    /// The field from which `file` and `line` are traced.
    #[serde(skip)]
    pub origin: Option<FieldOrigin>,
}

fn serialize_field<S: Serializer>(field: &FieldPath, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(field)
}

impl Cause {
    pub fn new(diff: &FieldDiff, origin: Option<FieldOrigin>) -> Self {
        let is_secret = may_be_secret(diff);
        let to_value = |value: Json| match value {
            Json::Null => Value::Null,
            _ if is_secret => REDACTED.into(),
            _ => copy_without_multiline_strings(value),
        };
        Self {
            field: diff.field.clone(),
            item_name: diff.item_name.map(Into::into),
            old: to_value(diff.old),
            new: to_value(diff.new),
            note: None,
            file: None,
            line: None,
            is_at_base: false,
            origin,
        }
    }

    /// Returns the causes for `diffs`, without the secrets of the objects of `comparison`.
    pub fn from_diffs(
        diffs: &[FieldDiff],
        comparison: &Comparison,
        find_origin: impl Fn(&FieldDiff) -> Option<FieldOrigin>,
    ) -> Vec<Self> {
        let mut secrets = Secrets::default();
        if !diffs.is_empty() {
            [comparison.old, comparison.new].into_iter().for_each(|object| secrets.add_object(object));
        }
        let note = comparison.is_unconverted().then_some(UNCONVERTED_NOTE);
        let to_cause = |diff| {
            let mut cause = Self { note, ..Self::new(diff, find_origin(diff)) };
            cause.redact(&secrets);
            cause
        };
        diffs.iter().map(to_cause).collect()
    }

    pub fn redact(&mut self, secrets: &Secrets) {
        secrets.redact_value(&mut self.old);
        secrets.redact_value(&mut self.new);
        secrets.redact_field(&mut self.field);
        self.item_name.iter_mut().for_each(|name| secrets.redact(name));
    }

    pub fn is_version(&self) -> bool {
        let field = self.field.to_path_string();
        matches!(&*field, "spec.version" | "spec.template.spec.version" | "spec.topology.version")
    }
}

/// Returns the manifest in which `diff` is visible: `old` for a removed value, and otherwise `new`.
pub fn find_diff_origin(diff: &FieldDiff, old: &TopologyInput, new: &TopologyInput) -> Option<FieldOrigin> {
    let old_id = old.get_manifest_id().filter(|_| diff.new.is_null());
    Some((old_id.or(new.get_manifest_id())?, diff.field.clone()))
}

/// Returns true for a secret field, a shell command, and an argument that is named like a credential.
fn may_be_secret(FieldDiff { field, item_name, .. }: &FieldDiff) -> bool {
    let is_command = |segment: &Segment| matches!(segment, Segment::Key(key) if key.ends_with("Commands"));
    is_secret_field(Json::Null, field)
        || field.0.iter().any(is_command)
        || field.0.last() == Some(&Segment::Key("value".into()))
            && item_name.is_some_and(|name| redact_command(&format!("{name}=value")).ends_with(REDACTED))
}

/// A multi-line string is a script or a configuration file, which can embed any credential.
fn copy_without_multiline_strings(value: Json) -> Value {
    match value {
        Json::Str(text) if text.trim_end().contains('\n') => REDACTED.into(),
        Json::List(items) => items.iter().copied().map(copy_without_multiline_strings).collect(),
        Json::Map(members) => {
            members.iter().map(|&(key, value)| (key, copy_without_multiline_strings(value))).collect()
        }
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}
