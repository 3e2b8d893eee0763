//! Compares an old spec with a new spec. A per-kind policy defines the normalization and the mutable fields.

use itertools::Itertools;

use super::semantic::{is_object_or_unset, zip_members};
use super::{
    Field, FieldContext, FieldPathRef, FieldResult, FindingCollector, Json, Quoted, Rule, SemanticValue,
};

/// Defines a spec as immutable, except for `mutable_fields`.
pub struct ImmutabilityPolicy {
    pub rule: &'static Rule,
    /// The name of the object in messages.
    pub display_name: &'static str,
    /// The alternative to changing the object, which ends each message.
    pub remediation: &'static str,
    /// The patterns of the mutable fields, relative to the spec.
    pub mutable_fields: &'static [&'static [&'static str]],
    pub normalization: Normalization,
}

/// The differences between a kind's equality and that of [`SemanticValue`]. Each pattern matches a path suffix at any
/// depth.
pub struct Normalization {
    /// The lists that are compared without regard to order.
    pub unordered_lists: &'static [&'static str],
    /// The defaults of absent fields whose parent is present, as `(parent pattern, key, value)`.
    pub schema_defaults: &'static [(&'static str, &'static str, Json<'static>)],
    /// The fields that default to `true`, even if their parent is absent.
    pub true_when_absent: &'static [&'static str],
    /// The objects for which empty and absent are different values.
    pub presence_significant: &'static [&'static str],
    /// The subtrees in which `false` and absent are different values.
    pub explicit_false: &'static [&'static str],
}

impl Normalization {
    pub const NONE: Self = Self {
        unordered_lists: &[],
        schema_defaults: &[],
        true_when_absent: &[],
        presence_significant: &[],
        explicit_false: &[],
    };
}

/// A field whose JSON value differs between the old and the new object.
pub struct FieldChange<'c> {
    pub old: Field<'c>,
    pub new: Field<'c>,
    spec_path: &'c FieldPathRef<'c>,
}

impl FieldChange<'_> {
    /// Returns `true` if `pattern` matches the path of this field relative to the spec.
    pub fn matches_pattern(&self, pattern: &str) -> bool {
        self.new.path.matches_pattern(self.spec_path, pattern)
    }
}

/// A callback that receives each change before the default comparison, parents first. It returns `true` if it has
/// allowed or reported the change.
pub type ChangeHandler<'s> = &'s dyn Fn(&FieldChange, &mut FindingCollector) -> FieldResult<bool>;

impl ImmutabilityPolicy {
    /// Reports each changed immutable field. `configured_mutable_fields` are additional patterns, relative to the
    /// object root.
    pub fn compare_specs(
        &self,
        [old, new]: [Field; 2],
        configured_mutable_fields: &[String],
        change_handler: ChangeHandler,
        findings: &mut FindingCollector,
    ) {
        let mut comparison = SpecComparison {
            policy: self,
            spec_path: &new.path,
            context: new.context,
            configured_mutable_fields,
            change_handler,
            findings,
        };
        comparison.compare_values(&new.path, old.value, new.value, false);
    }
}

struct SpecComparison<'c, 'f> {
    policy: &'c ImmutabilityPolicy,
    spec_path: &'c FieldPathRef<'c>,
    context: &'c FieldContext<'c>,
    configured_mutable_fields: &'c [String],
    change_handler: ChangeHandler<'c>,
    findings: &'c mut FindingCollector<'f>,
}

impl SpecComparison<'_, '_> {
    /// Compares objects by key, treating an absent object as empty, and lists of equal length by index.
    fn compare_values<'j>(
        &mut self,
        path: &FieldPathRef,
        old: Json<'j>,
        new: Json<'j>,
        mut is_false_significant: bool,
    ) {
        if old == new || self.is_mutable(path) {
            return;
        }
        let normalization = &self.policy.normalization;
        let matches_any = |patterns: &[&str]| patterns.iter().any(|pattern| path.ends_with(pattern));
        let apply_true_default = |value: Json<'j>| {
            if value.is_null() && matches_any(normalization.true_when_absent) {
                Json::Bool(true)
            } else {
                value
            }
        };
        let (old, new) = (apply_true_default(old), apply_true_default(new));
        if old == new || self.try_handle_change(path, old, new) {
            return;
        }
        is_false_significant |= matches_any(normalization.explicit_false);
        let is_object =
            |value| is_object_or_unset(value) && !(is_false_significant && value == Json::Bool(false));
        match (old, new) {
            _ if old.is_null() != new.is_null() && matches_any(normalization.presence_significant) => {
                self.report_change(path, old, new)
            }
            (Json::List(old_items), Json::List(new_items)) if old_items.len() == new_items.len() => {
                if !matches_any(normalization.unordered_lists) {
                    for (index, (&old, &new)) in old_items.iter().zip(new_items).enumerate() {
                        self.compare_values(&path.join_index(index), old, new, is_false_significant);
                    }
                } else if old_items.iter().copied().map(SemanticValue).counts()
                    != new_items.iter().copied().map(SemanticValue).counts()
                    && !old_items.iter().chain(new_items).any(|&item| self.context.is_unresolved(item))
                {
                    self.report_change(path, old, new);
                }
            }
            _ if is_object(old) && is_object(new) => {
                let [old, new] = [old, new].map(|object| self.apply_schema_defaults(path, object));
                zip_members(old, new).for_each(|(key, old, new)| {
                    self.compare_values(&path.join_key(key), old, new, is_false_significant)
                });
            }
            _ => self.report_change(path, old, new),
        }
    }

    fn is_mutable(&self, path: &FieldPathRef) -> bool {
        // A pattern that matches any index makes the list itself mutable.
        let item_path = path.join_index(usize::MAX);
        self.policy
            .mutable_fields
            .iter()
            .copied()
            .flatten()
            .any(|pattern| path.matches_pattern(self.spec_path, pattern))
            || self
                .configured_mutable_fields
                .iter()
                .cartesian_product([path, &item_path])
                .any(|(pattern, path)| path.matches_pattern(&FieldPathRef::ROOT, pattern))
    }

    /// Returns `true` if the change depends on a placeholder or `change_handler` has handled it. A type error in the
    /// handler returns `false`.
    fn try_handle_change(&mut self, path: &FieldPathRef, old: Json<'_>, new: Json<'_>) -> bool {
        let [old, new] = [old, new].map(|value| Field { value, path: *path, context: self.context });
        let change = FieldChange { old, new, spec_path: self.spec_path };
        match new
            .ensure_resolved()
            .and(old.ensure_resolved())
            .and_then(|()| (self.change_handler)(&change, self.findings))
        {
            Err(error) if error.is_unresolved() => self.findings.ok_or_report::<()>(Err(error)).is_none(),
            result => result.unwrap_or(false),
        }
    }

    fn apply_schema_defaults<'j>(&self, path: &FieldPathRef, object: Json<'j>) -> Json<'j>
    where
        Self: 'j,
    {
        let defaults = self.policy.normalization.schema_defaults.iter();
        defaults
            .filter(|(parent, ..)| matches!(object, Json::Map(_)) && path.ends_with(parent))
            .fold(object, |object, &(_, key, value)| object.with_default(key, value, self.context.arena))
    }

    fn report_change(&mut self, path: &FieldPathRef, old: Json<'_>, new: Json<'_>) {
        let ImmutabilityPolicy { rule, display_name, remediation, .. } = self.policy;
        let revert_hint = if old.is_null() { "remove it" } else { "restore the old value" };
        self.findings.report_path(rule, path).skip_ratcheting().emit_forbidden(format_args!(
            "cannot change from {} to {} once the {display_name} exists; {revert_hint}, or {remediation}",
            Quoted(old),
            Quoted(new)
        ));
    }
}
