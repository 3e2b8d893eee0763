//! Renders the kustomizations and deployments of both revisions, as far as the change requires.
//!
//! Each revision is a tree of nodes. A root is a kustomization that nothing uses, or a plain file with deployments, and
//! a node's children are the deployments in its output.

mod demand;
mod execution;
mod findings;
mod lost_objects;
mod node;
mod pairing;
mod roots;
mod selection;
mod snapshot_update;
mod traversal;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashSet;
use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::changes::Changes;
use super::kustomize::unused::Orphans;
use super::outline::{Likelihood, Outline, Repositories, RepositoryScan, Target};
use super::recipe::{Runner, Tree};
use super::renderer::{FieldTracer, RenderContext, Renderer};
use super::trace::DeploymentTracer;
use crate::check::input::selection::PathSelection;
use crate::check::input::source::{Source, SourceKey, SourceRole};
use crate::check::snapshot::Snapshot;
use crate::redaction::Secrets;
use crate::report::RenderedOutput;
use demand::{Demand, Progress};
use findings::collect_problems;
use lost_objects::fail_nodes_with_lost_objects;
use node::{Node, NodeKind, NodeState};
use pairing::{derive_removal_policies, pair_moved_nodes};
use selection::Selector;
use snapshot_update::{add_node_outputs, add_unknown_old_nodes, mark_orphaned_files};
use traversal::{NodeTree, traverse_revisions};

pub struct DeploymentRenderer;

impl Renderer for DeploymentRenderer {
    fn render_snapshots(&self, head: &mut Snapshot, base: Option<&mut Snapshot>, context: &RenderContext) {
        let snapshots = [&*head].into_iter().chain(base.as_deref()).collect_vec();
        let has_deployments = snapshots.iter().any(|snapshot| {
            snapshot.par_iter_sources().any(|(_, source)| {
                source.role != SourceRole::Excluded && source.get_prescan(context.kind_filter).has_deployment
            })
        });
        if !has_deployments
            && snapshots.iter().all(|snapshot| snapshot.kustomizations.iter_kustomizations().next().is_none())
        {
            return;
        }
        let changes = &Changes::from_snapshots(head, base.as_deref());
        let orphans = base.as_deref().map_or_default(|base| Orphans::from_snapshots(head, base));
        let trees = create_trees(&snapshots, context);
        let scan_snapshot = |snapshot: &&Snapshot| {
            if has_deployments {
                RepositoryScan::from_snapshot(snapshot, context)
            } else {
                RepositoryScan::default()
            }
        };
        let scans = snapshots.iter().map(scan_snapshot).collect_vec();
        let (repositories, runner) = (
            Repositories::new(trees.clone(), &scans),
            Runner::new(context.remote, context.kind_filter, changes),
        );
        let outlines = izip!(&snapshots, &trees, &scans)
            .map(|(snapshot, tree, scan)| Outline::new(snapshot, tree, scan, &repositories, &runner, context))
            .collect_vec();

        let mut node_trees = render_needed_nodes(&outlines, &orphans);
        if let [head_tree, base_tree] = &mut node_trees[..] {
            pair_moved_nodes(&mut head_tree.nodes, &mut base_tree.nodes);
            fail_nodes_with_lost_objects(&mut head_tree.nodes, &base_tree.nodes, &outlines);
        }
        let (head_nodes, base_nodes) =
            (&node_trees[0].nodes[..], node_trees.get(1).map_or(&[][..], |tree| &tree.nodes));
        let policies = derive_removal_policies(head_nodes, base_nodes);
        let problems = collect_problems(head_nodes, base_nodes, &policies, &outlines);
        let skip_reasons =
            context.options.is_verbose.then(|| list_skipped_deployments(&node_trees[0], &outlines[0]));
        drop(outlines);

        head.render_findings.extend(problems.findings);
        head.failures.extend(problems.failures);
        head.skip_reasons.extend(skip_reasons.into_iter().flatten());
        head.unchanged_count = head_nodes.iter().filter(|node| node.state == NodeState::Unchanged).count();
        add_node_outputs(head, &node_trees[0], base_nodes, &[], context);
        if let Some(base) = base {
            add_node_outputs(base, &node_trees[1], head_nodes, &policies, context);
            add_unknown_old_nodes(base, head_nodes, base_nodes, context);
            mark_orphaned_files(head, base, &node_trees, &orphans, changes);
        }
    }

    fn describe_output(&self, source: &Source, _: &Secrets) -> Option<RenderedOutput> {
        match source.key {
            SourceKey::Build(_) => Some(RenderedOutput::Built(source.name.clone())),
            SourceKey::Deployment(_) => Some(RenderedOutput::Rendered(source.name.clone())),
            _ => None,
        }
    }

    fn create_tracer<'a>(
        &self,
        source: &Source,
        snapshot: &'a Snapshot,
        _: Option<&Snapshot>,
        _: &PathSelection,
        arena: &'a Bump,
    ) -> Option<Box<dyn FieldTracer + 'a>> {
        Some(Box::new(DeploymentTracer::new(source.deployed.clone()?, snapshot, arena)))
    }
}

/// Renders the nodes that are selected, and then those that their objects depend on.
fn render_needed_nodes(outlines: &[Outline], orphans: &Orphans) -> Vec<NodeTree> {
    let (head, mut demand) = (&outlines[0], Demand::default());
    let has_old_cluster = outlines.get(1).is_some_and(|base| {
        let mut charts = base.scan.files.values().flat_map(|scan| &scan.charts);
        base.snapshot.prescan_sources(base.context.kind_filter, |_| true).may_hold_cluster()
            || charts.any(|(chart, _)| Likelihood::from_chart(chart, base.context) == Likelihood::Likely)
    });
    loop {
        let trees = traverse_revisions(
            outlines,
            &Selector { demand: &demand, has_base: outlines.len() > 1, has_old_cluster },
            orphans,
        );
        let skipped_nodes = trees[0].nodes.iter().filter(|node| match node.state {
            NodeState::Unchanged | NodeState::Unchecked => true,
            NodeState::Irrelevant => node.get_likelihood() == Likelihood::Possible,
            NodeState::Rendered => false,
        });
        if skipped_nodes.clone().next().is_none() {
            return trees;
        }
        let progress =
            trees.iter().zip(outlines).map(|(tree, outline)| get_progress(tree, outline)).collect_vec();
        let is_extended = demand.extend_from_progress(
            &progress[0],
            progress.get(1).filter(|_| head.changes.is_complete()),
            head,
        );
        let is_needed = |node: &Node| match node.state {
            NodeState::Irrelevant => demand.matches_possible_node(node, head),
            _ => demand.matches_node(node, head),
        };
        if !is_extended || !skipped_nodes.clone().any(is_needed) {
            return trees;
        }
    }
}

fn get_progress<'a>(tree: &'a NodeTree, outline: &Outline<'a>) -> Progress<'a> {
    let builds = tree.nodes.iter().filter(|node| node.state != NodeState::Irrelevant && !node.has_failed());
    let built_files: HashSet<_> = builds.flat_map(|node| node.iter_input_files()).collect();
    let sources = outline.snapshot.iter_sources().map(|(_, source)| source).filter(|source| {
        source.role == SourceRole::Manifests
            && !built_files.contains(&*source.path)
            && !tree.covers_file(&source.path)
    });
    Progress { nodes: &tree.nodes, plain_sources: sources.collect() }
}

/// Returns the tree of each snapshot. Outside a Git repository, the first checked directory is the root.
fn create_trees(snapshots: &[&Snapshot], context: &RenderContext) -> Vec<Arc<Tree>> {
    let (working_directory, first_directory) =
        (&context.selection.working_directory, context.selection.directories.first());
    let outside_directory =
        first_directory.map(|directory| &directory.path).filter(|path| !path.starts_with(working_directory));
    let root = context
        .repository
        .map(|repository| &repository.root)
        .or(outside_directory)
        .unwrap_or(working_directory);
    let create_tree = |snapshot: &&Snapshot| {
        let own_root = snapshot
            .iter_sources()
            .find_map(|(_, source)| find_copy_root(source, root))
            .unwrap_or_else(|| root.into());
        let repository = context.repository.filter(|_| own_root == *root).cloned();
        Arc::new(Tree::new(
            own_root,
            snapshot.file_system.clone(),
            snapshot.kustomizations.clone(),
            repository,
        ))
    };
    snapshots.iter().map(create_tree).collect()
}

/// Returns the directory that corresponds to `root` for `source`, which differs if it is in a copy that `--old` names.
fn find_copy_root(source: &Source, root: &Path) -> Option<PathBuf> {
    let SourceKey::File(head_path) = &source.key else { return None };
    let relative_path =
        head_path.strip_prefix(root).ok().filter(|relative_path| source.path.ends_with(relative_path))?;
    source.path.ancestors().nth(relative_path.components().count()).map(PathBuf::from)
}

/// Returns the `--verbose` lines for the deployments that were not rendered.
fn list_skipped_deployments(tree: &NodeTree, outline: &Outline) -> Vec<String> {
    let display_path = |path: &Path| outline.context.selection.get_display_path(path).display().to_string();
    let mut lines = Vec::new();
    for node in &tree.nodes {
        let name = if node.kind == NodeKind::Deployment { format!(" {}:", node.key) } else { String::new() };
        match node.state {
            NodeState::Unchanged => {
                lines.push(format!("{}:{name} it is unchanged", display_path(&node.root)))
            }
            NodeState::Irrelevant if !name.is_empty() => {
                lines.push(format!("{}:{name} it holds no cluster", display_path(&node.root)))
            }
            _ => {}
        }
    }
    let discovered_names: HashSet<_> =
        tree.nodes.iter().map(|node| (&node.key.kind, &node.key.name)).collect();
    for (file, scan) in outline
        .scan
        .files
        .iter()
        .sorted_by_key(|(file, _)| *file)
        .filter(|(file, _)| outline.summarize_file(file).is_checked)
    {
        let deployments =
            scan.deployments.iter().filter(|(kind, name)| !discovered_names.contains(&(kind, name)));
        let is_irrelevant = || {
            outline.find_reach(vec![Target::from_path(file)], |_| true).summary.likelihood
                < Likelihood::Likely
        };
        let to_line =
            |(kind, name): &_| format!("{}: {kind} {name}: it holds no cluster", display_path(file));
        lines.extend(deployments.filter(|_| is_irrelevant()).map(to_line));
    }
    lines
}
