//! Converts an object, a patch or one value, and lists the steps that edit its text accordingly.

use bumpalo::Bump;

use crate::engine::{FieldPath, FieldPathRef, Gvk, Json, Quoted, Segment};
use crate::rules;
use crate::rules::conversion::{Conversion, FieldChange, Transform};
use crate::yaml::edit::Step;

pub const OLDER_VERSION: &str = "v1beta1";
pub const NEWER_VERSION: &str = "v1beta2";

/// The conversion skips a null and an empty list, but a patch deletes with them. These placeholders move like values.
const MASKED_NULL: Json<'static> = Json::Str("${clustergate: null}");
const MASKED_EMPTY_LIST: Json<'static> = Json::Str("${clustergate: empty list}");

/// Returns the conversion from v1beta1 to v1beta2 of the kind of `gvk`, whatever its version.
pub fn find_conversion(gvk: Gvk) -> Option<&'static Conversion> {
    rules::find_conversion(Gvk { version: OLDER_VERSION, ..gvk })
        .filter(|conversion| conversion.newer_version == NEWER_VERSION)
}

pub fn format_newer_api_version<'a>(gvk: Gvk, arena: &'a Bump) -> Json<'a> {
    Json::Str(arena.alloc_str(&Gvk { version: NEWER_VERSION, ..gvk }.to_api_version()))
}

/// A converted value. All paths are those of the source.
#[derive(Default)]
pub struct Upgrade<'a> {
    pub value: Json<'a>,
    pub steps: Vec<Step>,
    pub dropped_fields: Vec<FieldPath>,
    /// The fields that prevent the conversion, each with the predicate of a sentence about it.
    pub problems: Vec<(FieldPath, String)>,
}

impl<'a> Upgrade<'a> {
    /// Converts a complete `object` of the older version.
    pub fn from_object(conversion: &Conversion, object: Json<'a>, arena: &'a Bump) -> Self {
        let converted = conversion.convert_object(object, NEWER_VERSION, arena).unwrap_or(object);
        let mut upgrade = Self { value: complete_object(object, converted, arena), ..Self::default() };
        // A null has no effect, but its key would be an unknown field.
        if has_null(object) {
            let changes = conversion.list_changes(mask_deletions(object, arena)).into_iter();
            upgrade.steps.extend(
                changes.filter(|change| change.value == MASKED_NULL).map(|change| Step::Remove(change.field)),
            );
        }
        upgrade.add_changes(conversion, object);
        if !object.get("status").as_members().is_empty() {
            upgrade.dropped_fields.push(FieldPath(vec![Segment::Key("status".into())]));
        }
        upgrade
    }

    /// Converts a strategic merge patch, except for its `apiVersion`.
    pub fn from_patch(conversion: &Conversion, patch: Json<'a>, arena: &'a Bump) -> Self {
        let masked = mask_deletions(patch, arena);
        let converted = add_strategy_types(conversion.upgrade_patch(masked, arena), arena);
        let mut upgrade = Self { value: unmask_deletions(converted, arena), ..Self::default() };
        upgrade.add_changes(conversion, masked);
        upgrade
    }

    /// Converts `value`, which a patch writes to `field`, for `new_field`. The result's paths are relative to `value`.
    pub fn from_value(
        conversion: &Conversion,
        [field, new_field]: [&FieldPath; 2],
        value: Json<'a>,
        arena: &'a Bump,
    ) -> Self {
        let patch = field.0.iter().rev().fold(value, |child, segment| match segment {
            Segment::Key(key) => Json::from_members(&[(&*arena.alloc_str(key), child)], arena),
            Segment::Index(_) => Json::List(arena.alloc_slice_copy(&[child])),
        });
        let [field, new_field] = [field, new_field].map(|path| {
            let reset_index = |segment: &Segment| {
                if let Segment::Index(_) = segment { Segment::Index(0) } else { segment.clone() }
            };
            FieldPath(path.0.iter().map(reset_index).collect())
        });
        let to_relative =
            |path: &FieldPath| path.0.strip_prefix(&field.0[..]).map(|rest| FieldPath(rest.into()));
        let whole = Self::from_patch(conversion, patch, arena);
        let mut upgrade = Self {
            value: new_field.resolve_value(whole.value),
            steps: Vec::new(),
            dropped_fields: whole.dropped_fields.iter().filter_map(to_relative).collect(),
            problems: whole
                .problems
                .into_iter()
                .filter_map(|(path, problem)| Some((to_relative(&path)?, problem)))
                .collect(),
        };
        for step in whole.steps {
            match step {
                Step::Move { from, to } => {
                    match (to_relative(&from).filter(|from| !from.0.is_empty()), to_relative(&to)) {
                        (Some(from), Some(to)) => upgrade.steps.push(Step::Move { from, to }),
                        (Some(from), None) => upgrade
                            .problems
                            .push((from, "moves out of the patched value; patch it separately".into())),
                        (None, _) => {}
                    }
                }
                Step::Remove(path) => upgrade.steps.extend(to_relative(&path).map(Step::Remove)),
                Step::ListMembers(path) => upgrade.steps.extend(to_relative(&path).map(Step::ListMembers)),
            }
        }
        upgrade
    }

    fn add_changes(&mut self, conversion: &Conversion, source: Json<'a>) {
        for FieldChange { field, value, destination, transform } in conversion.list_changes(source) {
            let Some(destination) = destination else {
                self.dropped_fields.extend((!is_masked(value)).then(|| field.clone()));
                self.steps.push(Step::Remove(field));
                continue;
            };
            if let Some(transform) = transform.filter(|_| !is_masked(value)) {
                self.problems.extend(
                    describe_unconvertible_value(transform, value).map(|problem| (field.clone(), problem)),
                );
            }
            if destination == field {
                self.steps
                    .extend((transform == Some(Transform::ArgumentList)).then_some(Step::ListMembers(field)));
            } else if destination.resolve_value(source).is_null() {
                self.steps.push(Step::Move { from: field, to: destination });
            } else {
                self.problems
                    .push((field, format!("becomes {destination}, which is set too; remove one of them")));
            }
        }
        FieldPathRef::ROOT.join_key("spec").visit_values(source.get("spec"), &mut |path, value| {
            if !value.is_placeholder() || is_masked(value) {
                return;
            }
            let field = FieldPath::from(path);
            if conversion.upgrade_path(&field).is_ok_and(|upgraded| !upgraded.changed_descendants.is_empty())
            {
                self.problems.push((
                    field,
                    "is a placeholder for an object whose fields change; write the object out".into(),
                ));
            }
        });
    }
}

/// Applies to `converted` what a manifest needs beyond the conversion of `source`.
pub fn complete_object<'a>(source: Json<'a>, converted: Json<'a>, arena: &'a Bump) -> Json<'a> {
    // The API server ignores a manifest's `status`, but rejects the unknown fields of the older version in it.
    let mut object = add_strategy_types(converted.without_keys(&["status"], arena), arena);
    // The schema requires a selector, even an empty one.
    if let selector @ Json::Map(_) = source.get_path("spec.selector") {
        object = object.with_default("spec.selector", selector, arena);
    }
    object
}

/// Adds the `type` that v1beta2 requires in the strategy of a topology's or a class's worker.
fn add_strategy_types<'a>(object: Json<'a>, arena: &'a Bump) -> Json<'a> {
    let add_type = |&worker: &Json<'a>| match worker.get_path("rollout.strategy") {
        Json::Map(_) => worker.with_default("rollout.strategy.type", Json::Str("RollingUpdate"), arena),
        _ => worker,
    };
    let list_paths = ["spec.workers.machineDeployments", "spec.topology.workers.machineDeployments"];
    list_paths.into_iter().fold(object, |object, path| match object.get_path(path) {
        Json::List(workers) => object.with_path(
            path,
            Json::List(arena.alloc_slice_fill_iter(workers.iter().map(add_type))),
            arena,
        ),
        _ => object,
    })
}

fn describe_unconvertible_value(transform: Transform, value: Json) -> Option<String> {
    let (older_type, newer_type) = match transform {
        _ if transform.accepts_value(value) => return None,
        Transform::Utc => return None,
        Transform::Negate => ("true or false", "the opposite value"),
        Transform::Seconds | Transform::NonZeroSeconds => ("a duration such as 5m", "a number of seconds"),
        Transform::ApiGroup => ("an API version", "an API group"),
        Transform::ArgumentList => ("a map", "a list of name and value"),
    };
    // An argument may be a secret.
    let description = match value {
        Json::List(_) | Json::Map(_) => value.get_type_name().into(),
        _ if transform == Transform::ArgumentList => value.get_type_name().into(),
        _ => Quoted(value).to_string(),
    };
    Some(if value.is_placeholder() {
        format!(
            "is a placeholder, and {NEWER_VERSION} needs {newer_type}; write {older_type} there, or convert it by hand"
        )
    } else {
        format!("is {description}; write {older_type}")
    })
}

fn has_null(value: Json) -> bool {
    let members = value.as_members_with_nulls().iter().map(|member| &member.1);
    value.is_null() || value.as_items().iter().chain(members).any(|&child| has_null(child))
}

fn is_masked(value: Json) -> bool {
    value == MASKED_NULL || value == MASKED_EMPTY_LIST
}

fn mask_deletions<'a>(value: Json<'a>, arena: &'a Bump) -> Json<'a> {
    replace_values(value, &[(Json::Null, MASKED_NULL), (Json::List(&[]), MASKED_EMPTY_LIST)], arena)
}

fn unmask_deletions<'a>(value: Json<'a>, arena: &'a Bump) -> Json<'a> {
    replace_values(value, &[(MASKED_NULL, Json::Null), (MASKED_EMPTY_LIST, Json::List(&[]))], arena)
}

/// Returns a deep copy in which each first value of a pair in `replacements` is the second.
fn replace_values<'a>(value: Json<'a>, replacements: &[(Json<'a>, Json<'a>)], arena: &'a Bump) -> Json<'a> {
    let replace = |child| replace_values(child, replacements, arena);
    match (replacements.iter().find(|pair| pair.0 == value), value) {
        (Some(pair), _) => pair.1,
        (_, Json::List(items)) => Json::List(arena.alloc_slice_fill_iter(items.iter().copied().map(replace))),
        (_, Json::Map(members)) => Json::from_members(
            &Vec::from_iter(members.with_nulls().iter().map(|&(key, child)| (key, replace(child)))),
            arena,
        ),
        _ => value,
    }
}
