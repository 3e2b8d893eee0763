//! Typed field access, which is the only interface between a rule and an object. An accessor returns an error, which
//! the rule propagates with `?`, if the field has another type or contains a placeholder.

use std::fmt::Display;

use bumpalo::Bump;

use super::json::split_first_key;
use super::{ActualType, FieldPath, FieldPathRef, Json, Quoted, Rule, SemanticValue};

pub const OBJECT_TYPE: &Rule = &Rule::deny(
    "object/type",
    "that field",
    "A field that a rule reads has the wrong JSON type.",
)
.with_details(
    "The rules that need the field are skipped, and the object is not given defaults. `check` also reports \
             every annotation and label whose value is not a string.",
)
.with_example(
    "apiVersion: networking.fleet.azure.com/v1beta1\nkind: ServiceExport\nmetadata:\n  name: shop",
    "  annotations: {networking.fleet.azure.com/weight: 50}",
    "  annotations: {networking.fleet.azure.com/weight: \"50\"}",
);

/// The state that all fields of one validation request share.
#[derive(Clone, Copy)]
pub struct FieldContext<'a> {
    pub arena: &'a Bump,
    /// Whether placeholders are treated as unknown values, which is the case in manifests.
    pub allows_placeholders: bool,
}

impl FieldContext<'_> {
    pub fn is_unresolved(&self, value: Json<'_>) -> bool {
        self.allows_placeholders && value.is_placeholder()
    }
}

/// The error for a field that has the wrong type or an unresolved placeholder.
pub struct FieldAccessError {
    pub(super) field: FieldPath,
    pub(super) fingerprint: u64,
    /// The description of the type mismatch. It is `None` for an unresolved placeholder, which is not a violation.
    pub(super) message: Option<String>,
}

impl FieldAccessError {
    pub(super) fn is_unresolved(&self) -> bool {
        self.message.is_none()
    }
}

/// The result of a typed field access.
pub type FieldResult<T = ()> = Result<T, Box<FieldAccessError>>;

/// A field path and its value, which is null if the field is absent.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub(super) value: Json<'a>,
    pub path: FieldPathRef<'a>,
    pub(super) context: &'a FieldContext<'a>,
}

impl<'a> Field<'a> {
    pub fn is_present(&self) -> bool {
        !self.value.is_null()
    }

    /// Returns the value without checking its type or whether it is a placeholder.
    pub fn as_json(&self) -> Json<'a> {
        self.value
    }

    /// Returns `true` if the value is a placeholder that is substituted later.
    pub fn is_unresolved(&self) -> bool {
        self.context.is_unresolved(self.value)
    }

    /// Returns `true` if `text`, such as the key of this field, is a placeholder that is substituted later.
    pub fn is_unresolved_text(&self, text: &str) -> bool {
        self.context.is_unresolved(Json::Str(text))
    }

    /// Returns `true` if the value is absent, `0` or `""`, in which case a default replaces it.
    pub fn is_zero(&self) -> bool {
        self.value.is_zero()
    }

    /// Formats the value for a message.
    pub fn to_quoted(self) -> impl Display + Copy + use<'a> {
        Quoted(self.value)
    }

    pub fn as_str(&self) -> FieldResult<Option<&'a str>> {
        self.ensure_resolved()?;
        self.as_raw_str()
    }

    pub fn as_str_or_empty(&self) -> FieldResult<&'a str> {
        Ok(self.as_str()?.unwrap_or_default())
    }

    /// Like [`Self::as_str`], but accepts placeholders. Use it only to test for presence or for equality with a
    /// constant.
    pub fn as_raw_str(&self) -> FieldResult<Option<&'a str>> {
        match self.value {
            Json::Null => Ok(None),
            Json::Str(text) => Ok(Some(text)),
            _ => self.build_access_error("a string"),
        }
    }

    /// Returns `true` if the value is a non-empty string.
    pub fn is_non_empty_string(&self) -> FieldResult<bool> {
        Ok(self.as_raw_str()?.is_some_and(|text| !text.is_empty()))
    }

    pub fn as_integer(&self) -> FieldResult<Option<i64>> {
        match self.value {
            Json::Null => Ok(None),
            Json::Int(number) => Ok(Some(number)),
            _ => self.build_access_error("an integer"),
        }
    }

    /// Returns the value if it is a Kubernetes `IntOrString` or null.
    pub fn as_int_or_string(&self) -> FieldResult<Json<'a>> {
        match self.value {
            Json::Null | Json::Int(_) | Json::Str(_) => self.ensure_resolved().map(|()| self.value),
            _ => self.build_access_error("an integer or a string"),
        }
    }

    pub fn as_bool(&self) -> FieldResult<Option<bool>> {
        match self.value {
            Json::Null => Ok(None),
            Json::Bool(value) => Ok(Some(value)),
            _ => self.build_access_error("a boolean"),
        }
    }

    /// Iterates over the items of a list. An absent list is empty.
    pub fn iter_items(&self) -> FieldResult<impl ExactSizeIterator<Item = Self> + Clone + use<'a>> {
        if !matches!(self.value, Json::Null | Json::List(_)) {
            return self.build_access_error("a list");
        }
        let (context, path) = (self.context, &*self.context.arena.alloc(self.path));
        let items = self.value.as_items().iter().enumerate();
        Ok(items.map(move |(index, &value)| Self { value, path: path.join_index(index), context }))
    }

    /// Returns `true` if the value is a non-empty list.
    pub fn has_items(&self) -> FieldResult<bool> {
        Ok(self.iter_items()?.len() > 0)
    }

    /// Returns `true` if this list of strings contains `text`.
    pub fn contains_str(&self, text: &str) -> FieldResult<bool> {
        self.iter_items()?.try_fold(false, |is_found, item| Ok(item.as_raw_str()? == Some(text) || is_found))
    }

    /// Returns a view of an object. An absent object is empty.
    pub fn as_object(&self) -> FieldResult<ObjectView<'a>> {
        match self.value {
            Json::Null | Json::Map(_) => Ok(ObjectView {
                value: self.value,
                path: self.context.arena.alloc(self.path),
                context: self.context,
            }),
            _ => self.build_access_error("an object"),
        }
    }

    /// Returns the value, of any type, for a semantic comparison. Returns an error if it contains a placeholder at any
    /// depth.
    pub fn to_semantic(self) -> FieldResult<SemanticValue<'a>> {
        if self.context.allows_placeholders {
            match self.value {
                Json::List(_) => self.iter_items()?.try_for_each(|item| item.to_semantic().map(drop))?,
                Json::Map(_) => {
                    self.as_object()?.iter().try_for_each(|(_, field)| field.to_semantic().map(drop))?
                }
                _ => self.ensure_resolved()?,
            }
        }
        Ok(SemanticValue(self.value))
    }

    pub(super) fn ensure_resolved(&self) -> FieldResult {
        if self.context.is_unresolved(self.value) { self.build_access_error("") } else { Ok(()) }
    }

    #[cold]
    fn build_access_error<T>(&self, expected: &'static str) -> FieldResult<T> {
        let remediation = match (expected, self.value) {
            ("a string", Json::Bool(_) | Json::Int(_) | Json::Float(_)) => "; put it in quotes",
            ("an integer or a string", Json::Float(_)) => "; put it in quotes",
            ("an integer" | "a boolean", Json::Str(_)) => "; write it without quotes",
            _ => "",
        };
        let message = || format!("{}, but must be {expected}{remediation}", ActualType(self.value));
        Err(Box::new(FieldAccessError {
            field: (&self.path).into(),
            fingerprint: SemanticValue(self.value).compute_fingerprint(),
            message: (!self.context.is_unresolved(self.value)).then(message),
        }))
    }
}

/// A typed view of a JSON object.
#[derive(Clone, Copy)]
pub struct ObjectView<'a> {
    value: Json<'a>,
    pub path: &'a FieldPathRef<'a>,
    context: &'a FieldContext<'a>,
}

impl<'a> ObjectView<'a> {
    /// Creates the view of the root of a Kubernetes object.
    pub fn from_root(value: Json<'a>, context: &'a FieldContext<'a>) -> Self {
        Self { value, path: &FieldPathRef::ROOT, context }
    }

    pub fn get(&self, key: &'a str) -> Field<'a> {
        Field { value: self.value.get(key), path: self.path.join_key(key), context: self.context }
    }

    /// Returns the field at the dot-separated `path`.
    pub fn get_path(&self, path: &'a str) -> FieldResult<Field<'a>> {
        match split_first_key(path) {
            Some((key, rest)) => self.get(key).as_object()?.get_path(rest),
            None => Ok(self.get(path)),
        }
    }

    pub fn get_annotation(&self, key: &'a str) -> FieldResult<Field<'a>> {
        Ok(self.get_path("metadata.annotations")?.as_object()?.get(key))
    }

    /// Returns `true` if `metadata.finalizers` contains `name`. Placeholders are assumed not to expand to a finalizer.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.value.get_path("metadata.finalizers").contains_str(name)
    }

    /// Returns `true` if `metadata.deletionTimestamp` is set.
    pub fn is_terminating(&self) -> bool {
        !self.value.get_path("metadata.deletionTimestamp").as_str_or_empty().is_empty()
    }

    /// Iterates over the non-null fields in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Field<'a>)> + use<'a> {
        let Self { value, path, context } = *self;
        value
            .as_members()
            .iter()
            .map(move |&(key, value)| (key, Field { value, path: path.join_key(key), context }))
    }

    /// Returns a view without the fields in `keys`.
    pub fn without_keys(&self, keys: &[&str]) -> Self {
        Self { value: self.value.without_keys(keys, self.context.arena), ..*self }
    }

    /// Returns this object as a field, so that a finding can be reported at its path.
    pub fn as_field(&self) -> Field<'a> {
        Field { value: self.value, path: *self.path, context: self.context }
    }
}
