//! Decides whether the value that a ClusterClass computes from a variable or a Go template is valid in both versions.

use std::sync::LazyLock;

use regex::Regex;

use super::patch_path::{PatchPath, PathSyntax};
use super::upgrade::NEWER_VERSION;
use crate::engine::{Json, Segment};
use crate::rules::conversion::UpgradedPath;

/// Matches the actions that print nothing: control structures, comments and assignments.
static SILENT_ACTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\{\{-?\s*(?:(?:if|else|end|range|with|break|continue)\b|/\*|\$\w+\s*:?=).*?\}\}")
        .expect("the pattern is valid")
});

/// Returns the predicate of a sentence about the patch's path if `source`, a `valueFrom`, may yield the older form.
pub fn find_computed_value_problem(source: Json, path: &UpgradedPath, variables: Json) -> Option<String> {
    let template = source.get("template").as_str().map(|text| SILENT_ACTION.replace_all(text, ""));
    let origin = if template.is_some() { "a Go template" } else { "a variable" };
    if path.transform.is_some() {
        return Some(format!(
            "gets its value from {origin}, and has another type or meaning in {NEWER_VERSION}"
        ));
    }
    let keys = path.changed_descendants.iter().find(|keys| match &template {
        Some(template) => may_print_field(template, keys),
        None => find_variable_schema(source.get("variable").as_str_or_empty(), variables)
            .is_none_or(|schema| allows_field(schema, keys)),
    })?;
    Some(format!(
        "gets its value from {origin} that may write {}, which changes in {NEWER_VERSION}",
        keys.join(".")
    ))
}

/// Returns whether `template`, which has no silent actions, names the field at `keys` or prints a value that may have it.
fn may_print_field(template: &str, keys: &[&str]) -> bool {
    let Some((field_key, ancestor_keys)) = keys.split_last() else { return true };
    let find_values = |key: &str| {
        let following = template.match_indices(key).map(|(offset, key)| &template[offset + key.len()..]);
        Vec::from_iter(
            following.filter_map(|rest| rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':')),
        )
    };
    let starts_with_action = |text: &str| text.trim_start_matches([' ', '\t', '-', '[']).starts_with("{{");
    let has_ancestors = ancestor_keys.iter().all(|key| !find_values(key).is_empty());
    has_ancestors && !find_values(field_key).is_empty()
        || ancestor_keys.iter().flat_map(|key| find_values(key)).any(starts_with_action)
        || template.lines().any(|line| line.trim_start().starts_with("{{"))
        || starts_with_action(template.trim_start())
}

/// Returns the schema of a variable reference such as `a.b[0].c`.
fn find_variable_schema<'a>(reference: &str, variables: Json<'a>) -> Option<Json<'a>> {
    let dotted_path = reference.replace('[', ".").replace(']', "");
    let segments = PatchPath::parse(&dotted_path, PathSyntax::Dotted).field.0;
    let [Segment::Key(name), rest @ ..] = &segments[..] else { return None };
    let variable =
        variables.as_items().iter().find(|variable| variable.get("name").as_str() == Some(name))?;
    let schema =
        rest.iter().fold(variable.get_path("schema.openAPIV3Schema"), |schema, segment| match segment {
            Segment::Key(key) => schema.get("properties").get(key),
            Segment::Index(_) => schema.get("items"),
        });
    (!schema.is_null()).then_some(schema)
}

/// Returns whether a value of `schema` can have a field at `keys`.
fn allows_field(schema: Json, keys: &[&str]) -> bool {
    let Some((key, rest)) = keys.split_first() else { return true };
    let is_open = schema.get("x-kubernetes-preserve-unknown-fields") == Json::Bool(true)
        || !schema.get("additionalProperties").is_null();
    match (schema.get("items"), schema.get("properties").get(key)) {
        (Json::Null, Json::Null) => is_open,
        (Json::Null, property) => allows_field(property, rest),
        (items, _) => is_open || allows_field(items, keys),
    }
}
