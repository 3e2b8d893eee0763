//! Converts one kustomize patch: a strategic merge patch or a JSON Patch, in a file or in a string.

use bumpalo::Bump;
use itertools::Itertools;

use super::inventory::{NodeRef, Object, parse_chunk};
use super::json_patch::{PatchConverter, PatchTarget};
use super::plan::Plan;
use super::rewrite::{Diagnostic, Rewrite};
use super::selector::select_objects;
use super::upgrade::{NEWER_VERSION, Upgrade, format_newer_api_version};
use super::workspace::GROUP_SUFFIX;
use crate::engine::{FieldPath, Gvk, Json, Member};
use crate::rules::Conversion;
use crate::yaml::edit::{Step, edit_text};
use crate::yaml::{self, Chunk};

/// Returns the objects in `scope` that `patch` may apply to. Without a `selector`, the patch names its target.
pub fn find_patch_targets<'a>(
    plan: &Plan<'a>,
    scope: &[usize],
    selector: Option<Json<'a>>,
    patch: Json<'a>,
) -> Vec<usize> {
    let Gvk { group, version, kind } = Gvk::from_object(patch);
    let name = patch.get_path("metadata.name").as_str_or_empty();
    let identity = [("group", group), ("kind", kind), ("name", name), ("version", version)]
        .map(|(key, text)| (key, Json::Str(text)));
    match selector {
        Some(selector) => select_objects(plan, scope, selector),
        None if kind.is_empty() => Vec::new(),
        None => select_objects(plan, scope, Json::from_members(&identity, plan.arena)),
    }
}

/// Converts the document `patch` for `targets`.
pub fn convert_patch<'a>(plan: &Plan<'a>, patch: &NodeRef<'a>, targets: &[usize]) -> Rewrite<'a> {
    let objects = targets.iter().map(|&index| &plan.inventory.objects[index]);
    let convert_for_kind = |(_, objects): (_, Vec<&Object<'a>>)| {
        let conversion = plan.find_pending_conversion(objects[0].gvk)?;
        let targets =
            objects.iter().map(|object| PatchTarget::new(object, conversion, plan.arena)).collect_vec();
        Some(match patch.node.value {
            Json::List(_) => {
                let mut converter = PatchConverter::new(conversion, targets, Json::Null, plan.arena);
                patch.list_items().iter().for_each(|operation| converter.convert_operation(operation));
                converter.rewrite
            }
            _ => convert_strategic_merge_patch(plan, patch, conversion, &targets),
        })
    };
    let mut rewrites = objects
        .into_group_map_by(|object| object.gvk.kind)
        .into_iter()
        .filter_map(convert_for_kind)
        .collect_vec();
    let mut rewrite = Rewrite::default();
    if rewrites.len() == 1 {
        rewrite = rewrites.remove(0);
    } else if !rewrites.iter().all(Rewrite::is_empty) {
        rewrite.add_blocker(
            patch,
            "it applies to several kinds, whose fields change differently; write one patch for each kind",
        );
    }
    let gvk = Gvk::from_object(patch.node.value);
    if let Some(api_version) = patch.get("apiVersion").filter(|_| !targets.is_empty())
        && plan.find_pending_conversion(gvk).is_some()
    {
        rewrite.set_value(&api_version, format_newer_api_version(gvk, plan.arena));
    }
    if !patch.node.value.get("sops").is_null() && !rewrite.is_empty() {
        rewrite.add_blocker(patch, "it is encrypted by SOPS; decrypt it, convert it, and encrypt it again");
    }
    rewrite
}

fn convert_strategic_merge_patch<'a>(
    plan: &Plan<'a>,
    patch: &NodeRef<'a>,
    conversion: &Conversion,
    targets: &[PatchTarget<'a>],
) -> Rewrite<'a> {
    let (mut upgrade, mut rewrite) =
        (Upgrade::from_patch(conversion, patch.node.value, plan.arena), Rewrite::default());
    for step in &upgrade.steps {
        let Step::ListMembers(field) = step else { continue };
        let arguments = field.resolve_value(patch.node.value);
        let has_other_argument = |target: &PatchTarget| {
            field
                .resolve_value(target.older)
                .as_members()
                .iter()
                .any(|(name, _)| arguments.get(name).is_null())
        };
        if !arguments.as_members().is_empty() && targets.iter().any(has_other_argument) {
            let problem = format!(
                "is a list in {NEWER_VERSION}, which kustomize replaces instead of merging; repeat the target's arguments in the patch"
            );
            upgrade.problems.push((field.clone(), problem));
        }
    }
    let newer_targets = targets.iter().map(|target| target.newer).collect_vec();
    upgrade.value = extend_deletions(upgrade.value, patch.node.value, &newer_targets, plan.arena);
    rewrite.add_upgrade(patch, &FieldPath(Vec::new()), upgrade);
    rewrite
}

/// Makes `patch`, the conversion of `original`, delete each new object that it would leave empty in `targets`.
fn extend_deletions<'a>(
    patch: Json<'a>,
    original: Json<'a>,
    targets: &[Json<'a>],
    arena: &'a Bump,
) -> Json<'a> {
    let Json::Map(members) = patch else { return patch };
    let is_deletion = |value: Json| value.is_null() || value.get("$patch") == Json::Str("delete");
    let extend_member = |&(key, value): &Member<'a>| {
        let children = targets.iter().map(|target| target.get(key)).collect_vec();
        (key, extend_deletions(value, original.get(key), &children, arena))
    };
    let members = members.with_nulls().iter().map(extend_member).collect_vec();
    let mut target_keys = targets.iter().flat_map(|target| target.as_members()).map(|member| member.0);
    match members.first() {
        Some(&(_, deletion))
            if original.is_null()
                && members.iter().all(|member| is_deletion(member.1))
                && target_keys.all(|key| patch.get_nullable(key).is_some()) =>
        {
            deletion
        }
        _ => Json::from_members(&members, arena),
    }
}

/// Converts the patches in `string`. Returns the edit of the string, and the objects in `scope` that they apply to.
pub fn convert_inline_patch<'a>(
    plan: &Plan<'a>,
    string: &NodeRef<'a>,
    scope: &[usize],
    selector: Option<Json<'a>>,
) -> (Rewrite<'a>, Vec<usize>) {
    let (text, mut rewrite, mut all_targets) = (string.get_text(), Rewrite::default(), Vec::new());
    let mut edited_text = text.to_owned();
    for chunk in yaml::split_documents(text).into_iter().rev() {
        let Ok(documents) = parse_chunk(chunk, plan.arena) else {
            if selector.is_some() || chunk.text.contains(GROUP_SUFFIX) {
                let message = "it is a template or invalid YAML; convert it and its targets by hand".into();
                rewrite.blockers.push(Diagnostic {
                    chunk_index: string.chunk_index,
                    offset: chunk.offset,
                    message,
                });
                all_targets.extend(select_objects(plan, scope, Json::Null));
            }
            continue;
        };
        let mut edits = Vec::new();
        for patch in NodeRef::iter_documents(string.chunk_index, documents) {
            let targets = find_patch_targets(plan, scope, selector, patch.node.value);
            let converted = convert_patch(plan, &patch, &targets);
            edits.extend(converted.edits.into_iter().map(|(_, edit)| edit));
            rewrite.blockers.extend(converted.blockers);
            rewrite.dropped_fields.extend(converted.dropped_fields);
            all_targets.extend(targets);
        }
        if !edits.is_empty() && rewrite.blockers.is_empty() {
            match edit_text(chunk, documents, &edits.iter().collect_vec()) {
                Ok(edited) => {
                    edited_text.replace_range(chunk.offset..chunk.offset + chunk.text.len(), &edited)
                }
                Err(error) => rewrite.blockers.push(Diagnostic {
                    chunk_index: string.chunk_index,
                    offset: error.offset,
                    message: error.message,
                }),
            }
        }
    }
    let file_chunk = plan.inventory.chunks[string.chunk_index].chunk;
    for diagnostic in rewrite.blockers.iter_mut().chain(&mut rewrite.dropped_fields) {
        diagnostic.offset = locate_in_file(string, diagnostic.offset, file_chunk);
    }
    rewrite.set_value(string, Json::Str(plan.arena.alloc_str(&edited_text)));
    (rewrite, all_targets)
}

/// Returns an offset in the file on the line that has the offset `string_offset` of the value of `string`.
fn locate_in_file(string: &NodeRef, string_offset: usize, chunk: Chunk) -> usize {
    let (value, span) = (string.get_text(), string.node.span);
    let line_index = value[..value.floor_char_boundary(string_offset)].matches('\n').count();
    let source = chunk.text.get(span.start - chunk.offset..span.end - chunk.offset).unwrap_or_default();
    let lines = source.split_inclusive('\n').take(line_index);
    span.start + if source.contains('\n') { lines.map(str::len).sum() } else { 0 }
}
