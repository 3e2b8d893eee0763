//! Discovers and renders the nodes of both revisions level by level, so that each can be compared with its counterpart
//! before it is rendered.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;

use super::node::{Node, NodeKind, NodeState, Usage};
use super::roots::{Candidate, find_claimed_files, get_head_path, list_candidates};
use super::selection::{Selector, Versions};
use crate::check::input::prescan::is_deployment_kind;
use crate::check::input::source::DeploymentKey;
use crate::check::renderers::kustomize::unused::Orphans;
use crate::check::renderers::outline::Outline;

/// What one revision deploys.
#[derive(Default)]
pub struct NodeTree {
    /// A parent precedes its children.
    pub nodes: Vec<Node>,
    /// The files that a rendered deployment reads as manifests.
    pub deployed_files: HashSet<PathBuf>,
    /// The files that a node which was not rendered may deploy.
    pub hidden_files: HashSet<PathBuf>,
    keys: HashSet<DeploymentKey>,
}

impl NodeTree {
    pub fn covers_file(&self, file: &Path) -> bool {
        self.deployed_files.contains(file) || self.hidden_files.contains(file)
    }
}

/// `outlines` and the result have the head first, and then the base if there is one.
pub fn traverse_revisions(outlines: &[Outline], selector: &Selector, orphans: &Orphans) -> Vec<NodeTree> {
    let mut trees = outlines.iter().map(|_| NodeTree::default()).collect_vec();
    let mut candidates = outlines.iter().map(list_candidates).collect_vec();
    loop {
        for (candidates, tree) in candidates.iter_mut().zip(&trees) {
            candidates
                .retain(|candidate| !candidate.source.is_file() || !tree.covers_file(&candidate.source.path));
        }
        let Some(roots) = take_roots(&mut candidates, outlines) else { return trees };
        let create_nodes = |(roots, outline): (&Vec<Candidate>, _)| {
            roots.par_iter().map(|root| root.create_node(outline)).collect()
        };
        let mut level: Vec<Vec<Node>> = roots.iter().zip(outlines).map(create_nodes).collect();
        if let ([head_nodes, base_nodes], [_, base_outline]) = (&mut level[..], outlines) {
            let old_files =
                trees[1].deployed_files.iter().filter_map(|file| base_outline.snapshot.get_file(file));
            let old_files: HashSet<_> = old_files.map(get_head_path).collect();
            for (node, root) in head_nodes.iter_mut().zip(&roots[0]) {
                if orphans.contains_path(&node.root) || old_files.contains(&*root.source.path) {
                    node.usage = Usage::Inactive;
                }
            }
            base_nodes.extend(create_reference_nodes(head_nodes, base_nodes, &candidates[1], base_outline));
        }
        while level.iter().any(|nodes| !nodes.is_empty()) {
            level = process_level(level, &mut trees, outlines, selector);
        }
    }
}

/// Removes and returns the candidates of each revision that none of the others can render. Those without deployments
/// come last, since any deployment may point to them.
fn take_roots<'a>(
    candidates: &mut [Vec<Candidate<'a>>],
    outlines: &[Outline<'a>],
) -> Option<Vec<Vec<Candidate<'a>>>> {
    let with_deployments = candidates.iter().zip(outlines).flat_map(|(candidates, outline)| {
        candidates
            .iter()
            .filter(|candidate| candidate.has_deployments(outline))
            .map(|candidate| get_head_path(candidate.source))
    });
    let with_deployments: HashSet<_> = with_deployments.collect();
    let claimed_files: HashSet<_> = candidates
        .iter()
        .zip(outlines)
        .flat_map(|(candidates, outline)| find_claimed_files(candidates, outline))
        .collect();
    let mut selected_files: HashSet<_> = with_deployments.difference(&claimed_files).collect();
    if selected_files.is_empty() {
        // The candidates deploy each other.
        selected_files.extend(with_deployments.iter().min_by_key(|file| (file.components().count(), **file)));
    }
    let is_selected = |candidate: &mut Candidate| {
        with_deployments.is_empty() || selected_files.contains(&get_head_path(candidate.source))
    };
    let roots = candidates
        .iter_mut()
        .map(|candidates| candidates.extract_if(.., is_selected).collect_vec())
        .collect_vec();
    roots.iter().any(|roots| !roots.is_empty()).then_some(roots)
}

/// A kustomization that has become a root is compared with its own old build, and not with that of its former user.
fn create_reference_nodes(
    head_nodes: &[Node],
    base_nodes: &[Node],
    pending: &[Candidate],
    base: &Outline,
) -> Vec<Node> {
    let old_roots: HashSet<_> = base_nodes
        .iter()
        .map(|node| &*node.root)
        .chain(pending.iter().filter_map(|candidate| candidate.source.path.parent()))
        .collect();
    let new_roots =
        head_nodes.iter().filter(|node| node.kind == NodeKind::RootBuild && !old_roots.contains(&*node.root));
    let candidates = new_roots
        .filter(|_| base.changes.is_complete())
        .filter_map(|node| Candidate::from_directory(&node.root, base));
    candidates.map(|candidate| Node { usage: Usage::Inactive, ..candidate.create_node(base) }).collect()
}

/// Renders the nodes of `level` as needed, adds them to `trees`, and returns their children.
fn process_level(
    mut level: Vec<Vec<Node>>,
    trees: &mut [NodeTree],
    outlines: &[Outline],
    selector: &Selector,
) -> Vec<Vec<Node>> {
    let mut versions_by_key = HashMap::<_, (Vec<_>, Versions)>::default();
    for ((nodes, tree), outline) in level.iter_mut().zip(&mut *trees).zip(outlines) {
        // A cycle, or a deployment that two others contain, is rendered once.
        // Of two definitions at one level, the last is applied.
        nodes.reverse();
        nodes.retain(|node| tree.keys.insert(node.key.clone()));
        nodes.reverse();
        for (offset, node) in nodes.iter_mut().enumerate() {
            let (indexes, versions) = versions_by_key.entry(node.key.clone()).or_default();
            indexes.push(tree.nodes.len() + offset);
            versions.push((node, outline));
        }
    }
    versions_by_key.into_values().collect_vec().into_par_iter().for_each(|(indexes, mut versions)| {
        if let ([(head_node, _), (base_node, _)], &[head_index, base_index]) =
            (&mut versions[..], &indexes[..])
        {
            (head_node.counterpart, base_node.counterpart) = (Some(base_index), Some(head_index));
        }
        selector.process_versions(versions);
    });
    let starts = trees.iter().map(|tree| tree.nodes.len()).collect_vec();
    trees.iter_mut().zip(level).for_each(|(tree, nodes)| tree.nodes.extend(nodes));
    for (side, &start) in starts.iter().enumerate() {
        record_coverage(trees, side, start);
    }
    let expand_tree = |((tree, outline), start): ((&mut NodeTree, _), usize)| {
        let nodes = tree.nodes.par_iter_mut().enumerate().skip(start);
        nodes.flat_map_iter(|(index, node)| discover_children(node, index, outline)).collect()
    };
    trees.iter_mut().zip(outlines).zip(starts).map(expand_tree).collect()
}

/// Adds the files of the nodes from index `start` on to the covered files of `trees[side]`.
fn record_coverage(trees: &mut [NodeTree], side: usize, start: usize) {
    let (mut deployed_files, mut hidden_files) = (Vec::new(), Vec::new());
    let mut visited_targets = HashSet::default();
    for node in &trees[side].nodes[start..] {
        let own_files = || node.iter_input_files();
        if node.kind == NodeKind::Deployment && node.state == NodeState::Rendered {
            deployed_files.extend(own_files().map(PathBuf::from));
        }
        // If a node fails in both revisions, what it deploys is still validated, as roots.
        let fails_in_all_revisions =
            || node.counterpart.is_none_or(|index| trees[1 - side].nodes[index].has_failed());
        let is_hidden = match node.state {
            NodeState::Irrelevant => false,
            NodeState::Unchecked | NodeState::Unchanged => !node.is_inactive(),
            NodeState::Rendered => node.has_failed() && !fails_in_all_revisions(),
        };
        let groups =
            node.reach.groups.iter().filter(|(target, _)| is_hidden && visited_targets.insert(target));
        let groups = groups.filter(|(target, _)| {
            node.kind == NodeKind::Deployment || target.path != node.root || target.is_prefix
        });
        hidden_files.extend(groups.flat_map(|(_, group)| group.files.iter().cloned()));
    }
    trees[side].deployed_files.extend(deployed_files);
    trees[side].hidden_files.extend(hidden_files);
}

fn discover_children(node: &mut Node, index: usize, outline: &Outline) -> Vec<Node> {
    let Some(output) =
        node.output.as_ref().filter(|_| node.state == NodeState::Rendered && !node.is_inactive())
    else {
        return Vec::new();
    };
    if !outline.context.kind_filter.prescan_text(&output.text).has_deployment {
        return Vec::new();
    }
    let outputs: Arc<[_]> = [output].into_iter().chain(&*node.ancestor_outputs).cloned().collect();
    let manifests = output
        .iter_objects()
        .filter(|object| is_deployment_kind(object.get_group(), object.get_kind()))
        .collect_vec();
    let create_child =
        |manifest| Node { parent: Some(index), ..Node::from_manifest(manifest, node, &outputs, outline) };
    let mut children: Vec<_> = manifests.into_par_iter().map(create_child).collect();
    // A root that deploys itself counts only as that deployment renders it.
    let root_file = node.get_root_file(outline);
    let deploys_root = |child: &Node| child.iter_input_files().contains(&root_file);
    if let Some(position) =
        children.iter().position(|child| node.kind != NodeKind::Deployment && deploys_root(child))
    {
        node.usage = Usage::Superseded;
        children = vec![children.swap_remove(position)];
    }
    children
}
