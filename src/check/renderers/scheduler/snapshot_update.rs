//! Puts the outputs of a revision's nodes in its snapshot, in place of their input files.

use std::path::PathBuf;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashSet;
use itertools::Itertools;

use super::node::{Node, NodeKind, NodeState, Usage, describe_node, get_source_name};
use super::pairing::find_reinstallation_cause;
use super::roots::get_head_path;
use super::traversal::NodeTree;
use crate::check::index::SnapshotSide;
use crate::check::input::prescan::PrescanResult;
use crate::check::input::source::{DeployedOutput, Source, SourceContent, SourceKey, SourceRole};
use crate::check::renderers::changes::Changes;
use crate::check::renderers::error::RenderError;
use crate::check::renderers::kustomize::provenance::BuildProvenance;
use crate::check::renderers::kustomize::unused::Orphans;
use crate::check::renderers::recipe::{Build, Recipe};
use crate::check::renderers::renderer::RenderContext;
use crate::check::snapshot::{Snapshot, UnreadableSource};
use crate::engine::Escaped;
use crate::rules::pruning::RemovalPolicy;

/// `other_nodes` are those of the other revision. `policies` is empty for the head.
pub fn add_node_outputs(
    snapshot: &mut Snapshot,
    tree: &NodeTree,
    other_nodes: &[Node],
    policies: &[RemovalPolicy],
    context: &RenderContext,
) {
    let is_head = snapshot.side == SnapshotSide::Head;
    let unbuilt_nodes = tree.nodes.iter().filter(|node| {
        node.has_failed()
            || node.kind == NodeKind::RootBuild
                && matches!(node.state, NodeState::Irrelevant | NodeState::Unchecked)
    });
    let unbuilt_files: HashSet<_> = unbuilt_nodes.flat_map(Node::iter_input_files).collect();
    for file in &unbuilt_files {
        snapshot.get_file_mut(file).into_iter().for_each(|source| source.is_unbuilt_input = true);
    }
    // In the head, an unchecked file still resolves references.
    for file in tree.hidden_files.iter().filter(|file| !unbuilt_files.contains(file.as_path())) {
        match snapshot.get_file_mut(file) {
            Some(source) if is_head && !source.is_checked => source.is_unbuilt_input = true,
            _ => snapshot.mark_as_build_input(file),
        }
    }
    for (index, node) in tree.nodes.iter().enumerate().filter(|(_, node)| node.kind != NodeKind::RootText) {
        let is_replaced = match node.state {
            NodeState::Irrelevant => false,
            // A new overlay is not an update of the inputs of another.
            NodeState::Unchecked => !is_head,
            NodeState::Unchanged => true,
            NodeState::Rendered => !node.has_failed() && (is_head || !node.is_inactive()),
        };
        node.iter_input_files().filter(|_| is_replaced).for_each(|file| snapshot.mark_as_build_input(file));
        if node.state != NodeState::Irrelevant {
            let charts = node.iter_recipes().flat_map(Recipe::list_chart_directories);
            // A part that could not be resolved has no recipe.
            let targets =
                node.deployment.targets.iter().filter(|_| node.has_failed()).map(|target| &*target.path);
            snapshot.deployed_charts.extend(charts.chain(targets).map(PathBuf::from));
        }
        if node.has_failed() {
            fall_back_to_files(snapshot, node, context);
        }
        let other_node = node.counterpart.map(|index| &other_nodes[index]);
        if is_head && has_new_unknown_content(node, other_node) {
            let prescan = PrescanResult::new_unreadable();
            snapshot.unreadable_sources.push(UnreadableSource {
                key: get_source_key(node),
                reason: String::new(),
                prescan,
            });
        }
        if let Some(mut source) = create_source(node, other_node, is_head, context) {
            source.removal = policies.get(index).copied().unwrap_or_default();
            snapshot.add_source(source);
        }
    }
}

/// Returns true if the change may have moved any object to a part of `node` that was not rendered.
fn has_new_unknown_content(node: &Node, old_node: Option<&Node>) -> bool {
    let is_new = |omission: &RenderError| {
        old_node.is_none_or(|old| old.omissions.iter().all(|other| other.reason != omission.reason))
    };
    node.state == NodeState::Rendered
        && (node.omissions.iter().any(is_new)
            || node.has_failed() && old_node.is_none_or(|old| node.differs_from(old)))
}

fn get_source_key(node: &Node) -> SourceKey {
    match node.kind {
        NodeKind::Deployment => SourceKey::Deployment(node.key.clone().into()),
        _ => SourceKey::Build(node.key.scope.clone()),
    }
}

fn create_source(
    node: &Node,
    other_node: Option<&Node>,
    is_head: bool,
    context: &RenderContext,
) -> Option<Source> {
    let output = node.output.as_ref().filter(|_| {
        node.state == NodeState::Rendered && !node.is_ready() && node.usage != Usage::Superseded
    })?;
    let path = if node.kind == NodeKind::RootBuild { node.root.clone() } else { PathBuf::new() };
    let content = SourceContent::Bytes(Arc::new(output.text.as_bytes().into()));
    let mut source =
        Source::new(get_source_name(node, context.selection), path, get_source_key(node), content);
    source.is_checked = node.is_checked || !is_head && other_node.is_some_and(|other| other.is_checked);
    source.is_orphaned = node.is_inactive() && is_head;
    if node.is_inactive() && !is_head {
        source.role = SourceRole::BuildInput;
    }
    source.deployed = Some(Arc::new(DeployedOutput {
        output: Arc::clone(output),
        old_output: other_node.and_then(|other| other.output.clone()).filter(|_| is_head),
        manifest: node.manifest.clone(),
        reinstallation_cause: other_node
            .filter(|_| !is_head)
            .and_then(|other| find_reinstallation_cause(node, other)),
        has_unknown_values: node
            .iter_recipes()
            .filter_map(Recipe::as_release)
            .any(|release| !release.values.unknown_layers.is_empty()),
        secret_values: node.secret_values.clone(),
    }));
    Some(source)
}

/// Records a failed node, whose input files are then validated as plain manifests.
fn fall_back_to_files(snapshot: &mut Snapshot, node: &Node, context: &RenderContext) {
    for recipe in node.iter_recipes() {
        let Recipe::Build(build) = recipe else { continue };
        for (file, object) in list_patched_objects(build, snapshot) {
            snapshot
                .get_file_mut(&file)
                .into_iter()
                .for_each(|source| _ = source.patched_objects.insert(object.clone()));
        }
    }
    let unreadable = UnreadableSource {
        key: get_source_key(node),
        reason: describe_old_failure(node, context),
        prescan: node.prescan.clone(),
    };
    snapshot.unreadable_sources.push(unreadable);
}

fn describe_old_failure(node: &Node, context: &RenderContext) -> String {
    let reason = Escaped(node.error.as_ref().map_or("", |error| &error.reason));
    format!(
        "the old version of {} cannot be rendered, because {reason}",
        describe_node(node, context.selection)
    )
}

/// Returns the file, kind and name of each object that `build` would have patched. `None` stands for all of a file.
fn list_patched_objects(build: &Build, snapshot: &Snapshot) -> Vec<(PathBuf, Option<(String, String)>)> {
    if !build.edits.patches.is_empty()
        || build.graph.iter_kustomizations().any(|kustomization| kustomization.is_unparsable)
    {
        return build.list_input_files().into_iter().map(|file| (file.into(), None)).collect();
    }
    let arena = Bump::new();
    let provenance =
        BuildProvenance::load(&build.directory, &build.edits, &[], &snapshot.file_system, &arena);
    provenance
        .iter_patched_objects()
        .map(|(file, object)| (file.into(), Some((object.kind.into(), object.name.into()))))
        .collect()
}

/// Records in `base` that the descendants of a node which failed there have no known old version.
pub fn add_unknown_old_nodes(
    base: &mut Snapshot,
    head_nodes: &[Node],
    base_nodes: &[Node],
    context: &RenderContext,
) {
    for node in head_nodes.iter().filter(|node| node.counterpart.is_none()) {
        let ancestors = std::iter::successors(node.parent, |&index| head_nodes[index].parent);
        let mut old_ancestors =
            ancestors.filter_map(|index| Some(&base_nodes[head_nodes[index].counterpart?]));
        if let Some(ancestor) = old_ancestors.next().filter(|ancestor| ancestor.has_failed()) {
            let reason = describe_old_failure(ancestor, context);
            base.unreadable_sources.push(UnreadableSource {
                key: get_source_key(node),
                reason,
                prescan: Default::default(),
            });
        }
    }
}

/// Marks the files of `head` that nothing applies any more, although they are still there.
pub fn mark_orphaned_files(
    head: &mut Snapshot,
    base: &Snapshot,
    trees: &[NodeTree],
    orphans: &Orphans,
    changes: &Changes,
) {
    let old_files = trees[1].deployed_files.iter().filter_map(|file| base.get_file(file));
    let old_files: HashSet<_> = old_files.map(get_head_path).collect();
    let active_roots =
        trees[0].nodes.iter().filter(|node| node.kind == NodeKind::RootBuild && !node.is_inactive());
    let built_files: HashSet<_> = active_roots.flat_map(Node::iter_input_files).collect();
    let deployments =
        trees[0].nodes.iter().filter(|node| node.kind == NodeKind::Deployment && node.output.is_some());
    let directories: HashSet<_> =
        deployments.flat_map(|node| &node.deployment.targets).map(|target| &*target.path).collect();
    let is_orphaned = |source: &Source| {
        let path = &*source.path;
        // A new file that the deployment of its directory does not read.
        let is_stray = || {
            base.get_file(path).is_none() && path.ancestors().any(|ancestor| directories.contains(ancestor))
        };
        source.is_file()
            && source.role != SourceRole::Excluded
            && !trees[0].covers_file(path)
            && !built_files.contains(path)
            && (orphans.contains_path(path)
                || old_files.contains(path)
                || changes.is_complete() && is_stray())
    };
    for id in head.iter_sources().filter(|(_, source)| is_orphaned(source)).map(|(id, _)| id).collect_vec() {
        head[id].is_orphaned = true;
        // Without its deployment's edits, an unchanged file would differ from its old version.
        let path = head[id].path.clone();
        if old_files.contains(&*path) && !changes.is_file_changed(&path) {
            head.mark_as_build_input(&path);
        }
    }
}
