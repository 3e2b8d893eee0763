//! Traces a field of a built object to the line that set it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::kustomization::collect_list_items;
use super::parser::{Transformation, YamlFragment};
use super::provenance::{BuildProvenance, ResourceProvenance, matches_selector_field};
use crate::check::index::ObjectName;
use crate::check::input::manifest::Manifest;
use crate::check::renderers::renderer::FieldTracer;
use crate::engine::{FieldPath, Json, Segment};
use crate::yaml::{Node, Span};

/// A document that may have set a field.
#[derive(Clone, Copy)]
struct LocationCandidate<'a> {
    document: YamlFragment<'a>,
    span: Span,
    /// The number of leading segments of the field's path that the document contains.
    depth: usize,
    /// Whether the document contains the whole path, with the built value or a subset of it.
    is_exact: bool,
}

impl FieldTracer for BuildProvenance<'_> {
    /// Returns the location in the last patch that set `field` to its built value, or else in the base resource.
    fn trace_field(&self, _: &str, built: &Manifest, field: &FieldPath) -> Option<(PathBuf, Span)> {
        let resource = self.find_by_built_name(ObjectName::from_object(built.gvk, built.node.value))?;
        let candidate = self.find_best_candidate(resource, &field.0, built.node.value);
        Some(candidate.document.resolve_location(candidate.span)).filter(|(file, _)| !file.is_empty())
    }
}

/// Returns the span in `patch`, a strategic merge patch or a JSON Patch, that sets `field` of `built` to its value.
pub fn trace_inline_patch(patch: &Node, target: &Value, built: &Manifest, field: &FieldPath) -> Option<Span> {
    let is_selected = [("kind", "kind"), ("name", "metadata.name")].into_iter().all(|(key, path)| {
        let expected =
            if target.is_null() { patch.value.get_path(path).as_str() } else { target[key].as_str() };
        matches_selector_field(
            expected.unwrap_or_default(),
            &[built.node.value.get_path(path).as_str_or_empty()],
        )
    });
    let fragment = YamlFragment { file: Path::new(""), node: patch, inline_source: None };
    let mut candidates = trace_patch(fragment, &field.0, built.node.value).into_iter();
    candidates
        .rfind(|candidate| is_selected && candidate.is_exact && !is_identity(&field.0))
        .map(|candidate| candidate.span)
}

fn trace_patch<'a>(patch: YamlFragment<'a>, path: &[Segment], built: Json) -> Vec<LocationCandidate<'a>> {
    let Json::List(_) = patch.node.value else { return vec![trace_in_document(patch, path, 0, built)] };
    let operations = patch.node.children.iter();
    operations
        .filter_map(|operation| trace_patch_operation(patch.with_node(operation), path, built))
        .collect()
}

/// A patch contains these fields only to identify its target.
fn is_identity(path: &[Segment]) -> bool {
    match path {
        [Segment::Key(key)] => key == "kind" || key == "apiVersion",
        [Segment::Key(first), Segment::Key(second)] => first == "metadata" && second == "name",
        _ => path.is_empty(),
    }
}

impl<'a> BuildProvenance<'a> {
    fn find_best_candidate(
        &self,
        resource: &ResourceProvenance<'a>,
        path: &[Segment],
        built: Json,
    ) -> LocationCandidate<'a> {
        let base = trace_in_document(resource.base, path, 0, built);
        if is_identity(path) && base.depth == path.len() {
            return base;
        }
        let mut candidates = vec![base];
        for &transformation in &resource.transformations {
            match transformation {
                Transformation::Patch(patch) => candidates.extend(trace_patch(patch, path, built)),
                Transformation::Replacement(target, source) => {
                    candidates.extend(self.trace_replacement(target, source, path, built))
                }
                Transformation::Metadata(kustomization) => {
                    candidates.extend(trace_common_metadata(kustomization, path, built))
                }
            }
        }
        // A patch replaces a whole list, so a field that is missing from an item is reported in the last document
        // that set the list.
        let last_index_depth = path.iter().rposition(|segment| matches!(segment, Segment::Index(_)));
        let is_missing = get_value_at_path(built, path).is_null();
        let get_rank = |candidate: &&LocationCandidate| match last_index_depth {
            _ if candidate.is_exact => (2, 0),
            Some(item_depth) if is_missing => (
                usize::from(candidate.depth > item_depth && candidate.depth < path.len()),
                candidate.depth.min(item_depth),
            ),
            _ => (0, candidate.depth),
        };
        let best = candidates.iter().max_by_key(get_rank).unwrap_or(&base);
        if last_index_depth.is_none() && !best.is_exact && best.depth == base.depth { base } else { *best }
    }

    /// Returns the location of the value in the replacement's source object, or else that of the replacement's
    /// `target`.
    fn trace_replacement(
        &self,
        target: YamlFragment<'a>,
        source: Json,
        path: &[Segment],
        built: Json,
    ) -> Option<LocationCandidate<'a>> {
        let sets_field =
            |entry: &&Node| match_path_prefix(entry.value.as_str_or_empty().split('.'), path).is_some();
        let entry = collect_list_items(target.node, &["fieldPaths"]).into_iter().find(sets_field)?;
        let target_candidate =
            LocationCandidate { document: target, span: entry.span, depth: path.len(), is_exact: true };
        let Some(resource) = self.find_by_selector(source) else { return Some(target_candidate) };
        let source_path = source.get("fieldPath").as_str().unwrap_or("metadata.name").split('.');
        let source_path: Vec<_> = source_path
            .map(|operation| {
                operation.parse().map_or_else(|_| Segment::Key(operation.into()), Segment::Index)
            })
            .collect();
        let patches = resource.transformations.iter().filter_map(|transformation| {
            if let Transformation::Patch(patch) = transformation { Some(*patch) } else { None }
        });
        let has_value = |document: &YamlFragment| {
            get_value_at_path(document.node.value, &source_path) == get_value_at_path(built, path)
        };
        let origin = std::iter::once(resource.base).chain(patches).rfind(has_value);
        Some(origin.map_or(target_candidate, |document| LocationCandidate {
            document,
            span: document.node.locate_field(&FieldPath(source_path.clone())),
            ..target_candidate
        }))
    }
}

fn get_value_at_path<'v>(object: Json<'v>, path: &[Segment]) -> Json<'v> {
    FieldPath(path.into()).resolve_value(object)
}

/// Follows `path` in `document`, which corresponds to the value of `built` at the first `depth` segments.
fn trace_in_document<'a>(
    document: YamlFragment<'a>,
    path: &[Segment],
    mut depth: usize,
    built: Json,
) -> LocationCandidate<'a> {
    let mut node = document.node;
    while let Some(segment) = path.get(depth) {
        let child = match (segment, node.value) {
            (Segment::Key(key), _) => node.get(key),
            // Merge and append operations change the indexes of list items, so items are matched by value first.
            (Segment::Index(index), Json::List(_)) => {
                let (item, same_index_item) =
                    (get_value_at_path(built, &path[..=depth]), node.children.get(*index));
                same_index_item
                    .into_iter()
                    .chain(node.children)
                    .find(|child| is_subset(child.value, item))
                    .or(same_index_item)
            }
            (Segment::Index(_), _) => None,
        };
        let Some(child) = child else { break };
        (node, depth) = (child, depth + 1);
    }
    // A null in a patch deletes the whole subtree.
    let is_exact = if node.value.is_null() {
        get_value_at_path(built, &path[..depth]).is_null()
    } else {
        depth == path.len() && is_subset(node.value, get_value_at_path(built, path))
    };
    LocationCandidate { document, span: node.span, depth, is_exact }
}

fn is_subset(subset: Json, superset: Json) -> bool {
    match (subset, superset) {
        (Json::Map(members), Json::Map(_)) => {
            members.iter().all(|(key, value)| key.starts_with('$') || is_subset(*value, superset.get(key)))
        }
        (Json::List(_), Json::List(_)) => true,
        _ => subset == superset,
    }
}

/// Returns the number of `keys` if they are a prefix of `path`.
fn match_path_prefix<S: AsRef<str>>(keys: impl Iterator<Item = S>, path: &[Segment]) -> Option<usize> {
    keys.enumerate().try_fold(0, |_, (depth, expected_key)| {
        let is_match = match (path.get(depth)?, expected_key.as_ref()) {
            (Segment::Key(key), expected_key) => key == expected_key,
            (Segment::Index(index), expected_key) => {
                expected_key.parse().map_or(true, |position: usize| position == *index)
            }
        };
        is_match.then_some(depth + 1)
    })
}

/// Returns the candidate for `operation`, one item of a JSON Patch, if it modifies `path` or a parent of it.
fn trace_patch_operation<'a>(
    operation: YamlFragment<'a>,
    path: &[Segment],
    built: Json,
) -> Option<LocationCandidate<'a>> {
    let pointer =
        operation.node.get("path").filter(|_| operation.node.value.get("op").as_str_or_empty() != "test")?;
    let keys = pointer
        .value
        .as_str_or_empty()
        .split('/')
        .skip(1)
        .map(|key| key.replace("~1", "/").replace("~0", "~"));
    let depth = match_path_prefix(keys, path)?;
    Some(match operation.node.get("value") {
        Some(value) => trace_in_document(operation.with_node(value), path, depth, built),
        None => {
            let is_exact = (operation.node.value.get("op").as_str_or_empty() == "remove")
                == get_value_at_path(built, &path[..depth]).is_null();
            LocationCandidate { document: operation, span: pointer.span, depth, is_exact }
        }
    })
}

/// Returns the candidate for the namespace, labels or annotations that `kustomization` sets on all its objects.
fn trace_common_metadata<'a>(
    kustomization: YamlFragment<'a>,
    path: &[Segment],
    built: Json,
) -> Option<LocationCandidate<'a>> {
    let [Segment::Key(first), Segment::Key(second), ..] = path else { return None };
    let setters = match (&**first, &**second) {
        ("metadata", "namespace") => collect_list_items(kustomization.node, &["namespace"]),
        ("metadata", "annotations") => collect_list_items(kustomization.node, &["commonAnnotations"]),
        ("metadata", "labels") => {
            let entries = collect_list_items(kustomization.node, &["commonLabels", "labels"]).into_iter();
            entries.map(|entry| entry.get("pairs").unwrap_or(entry)).collect()
        }
        _ => return None,
    };
    setters
        .into_iter()
        .map(|setter| trace_in_document(kustomization.with_node(setter), path, 2, built))
        .rfind(|candidate| candidate.is_exact)
}
