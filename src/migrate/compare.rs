//! Compares an object that is rendered before the migration with the one that is rendered after it.

use bumpalo::Bump;
use serde_json::Value;

use super::upgrade::{NEWER_VERSION, OLDER_VERSION, complete_object, find_conversion};
use crate::engine::{FieldPath, Gvk, Json, to_value};
use crate::topology::ClusterClass;
use crate::yaml::edit::find_difference;

/// The depth of `spec.template.spec`.
const TEMPLATE_SPEC_DEPTH: usize = 3;

/// Returns a field in which the two objects differ after conversion, or which is empty and so invalid in `after`.
///
/// The patches and template versions of a ClusterClass are not compared, since its rendered topologies show them.
pub fn find_object_difference<'a>(before: Json<'a>, after: Json<'a>, arena: &'a Bump) -> Option<FieldPath> {
    let gvk = Gvk::from_object(before);
    let Some(conversion) = find_conversion(gvk).filter(|_| before != after) else {
        return find_difference(&to_value(before), &to_value(after));
    };
    let normalize = |object: Json<'a>| {
        let converted = conversion.convert_object(object, NEWER_VERSION, arena).unwrap_or(object);
        complete_object(object, conversion.omit_zero_values(converted, arena), arena)
    };
    let [expected, actual] = [before, after].map(|object| {
        let mut value = to_value(normalize(object));
        if ClusterClass::matches_gvk(gvk) {
            value["spec"].as_object_mut().map(|spec| spec.remove("patches"));
            remove_template_versions(&mut value);
        }
        value
    });
    let is_converted = gvk.version == OLDER_VERSION && Gvk::from_object(after).version == NEWER_VERSION;
    find_difference(&expected, &actual).or_else(|| {
        // An explicit `false` or `0` is valid. Empty strings, lists and objects are not, except in an empty template.
        let trim = |object: Json| {
            to_value(object.retain_members(|value| !matches!(value, Json::Bool(false) | Json::Int(0)), arena))
        };
        let field = is_converted.then(|| find_difference(&trim(normalize(after)), &trim(after))).flatten()?;
        (!gvk.kind.ends_with("Template") || field.0.len() > TEMPLATE_SPEC_DEPTH).then_some(field)
    })
}

fn remove_template_versions(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_template_versions),
        Value::Object(members) => {
            members
                .get_mut("templateRef")
                .and_then(Value::as_object_mut)
                .map(|reference| reference.remove("apiVersion"));
            members.values_mut().for_each(remove_template_versions);
        }
        _ => {}
    }
}
