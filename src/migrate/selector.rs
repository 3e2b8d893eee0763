//! Finds the objects that a kustomize selector may match.

use regex::Regex;

use super::inventory::NodeRef;
use super::plan::Plan;
use super::rewrite::Rewrite;
use super::upgrade::{NEWER_VERSION, OLDER_VERSION};
use crate::engine::Json;

/// Returns the indexes of the objects in `scope` that are converted and that `selector` may match.
///
/// Labels and namespaces are not compared, since a build may change them. For the same reason, a name that no object
/// has matches every object of the kind.
pub fn select_objects(plan: &Plan, scope: &[usize], selector: Json) -> Vec<usize> {
    let [matches_group, matches_version, matches_kind, matches_name] =
        ["group", "version", "kind", "name"].map(|key| compile_matcher(selector.get(key).as_str_or_empty()));
    let objects = &plan.inventory.objects;
    let mut matches = scope.to_vec();
    matches.retain(|&index| {
        let gvk = objects[index].gvk;
        matches_kind(gvk.kind) && matches_group(gvk.group) && matches_version(gvk.version)
    });
    let has_name = |index: &usize| matches_name(objects[*index].get_name());
    if selector.get("kind").is_null() || matches.iter().any(has_name) {
        matches.retain(has_name);
    }
    matches.retain(|&index| plan.find_pending_conversion(objects[index].gvk).is_some());
    matches
}

/// Makes the `version` of `selector` follow `targets`, which are not empty.
pub fn convert_selector<'a>(
    plan: &Plan<'a>,
    selector: &NodeRef<'a>,
    targets: &[usize],
    rewrite: &mut Rewrite<'a>,
) {
    let Some(version) =
        selector.get("version").filter(|version| !compile_matcher(version.get_text())(NEWER_VERSION))
    else {
        return;
    };
    let kind = selector.node.value.get("kind").as_str_or_empty();
    if targets.iter().all(|&index| plan.inventory.objects[index].gvk.kind == kind) {
        rewrite.set_value(&version, Json::Str(NEWER_VERSION));
    } else {
        rewrite.add_blocker(
            &version,
            format!("it selects {OLDER_VERSION} of several kinds; remove the version, or name one kind"),
        );
    }
}

/// Returns a predicate for `pattern`, which is a regular expression for the whole text. An empty one matches all.
fn compile_matcher(pattern: &str) -> impl Fn(&str) -> bool {
    let is_literal = pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    let regex = (!is_literal).then(|| Regex::new(&format!("^(?:{pattern})$")).ok()).flatten();
    move |text| {
        pattern.is_empty() || text == pattern || regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}
