//! Decides whether a node and its counterpart are rendered, and renders them.

use rayon::prelude::*;

use super::demand::Demand;
use super::execution::{check_node_availability, render_node};
use super::node::{Node, NodeKind, NodeState};
use crate::check::input::prescan::{CLUSTER_KIND, is_cluster_api_kind};
use crate::check::renderers::outline::{Likelihood, Outline};

/// A node in the head, in the base, or in both, with the outline of its revision.
pub type Versions<'n> = Vec<(&'n mut Node, &'n Outline<'n>)>;

pub struct Selector<'a> {
    pub demand: &'a Demand,
    pub has_base: bool,
    /// Whether the base may have a cluster, which a change to any Namespace or referenced object can break.
    pub has_old_cluster: bool,
}

impl Selector<'_> {
    pub fn process_versions(&self, mut versions: Versions) {
        let mut state = self.select_state(&versions);
        if state == NodeState::Unchanged {
            versions.iter_mut().for_each(|(node, outline)| check_node_availability(node, outline.runner));
            let (node, outline) = &versions[0];
            if node.error.is_some() {
                state = NodeState::Rendered;
            } else if node.prescan.has_deployment
                && (node.reach.summary.has_unavailable_input || outline.runner.ensure_kustomize().is_err())
            {
                // Only its output shows whether a descendant really has an unavailable input.
                state = NodeState::Rendered;
                versions.iter_mut().for_each(|(node, _)| node.omissions.clear());
            }
        }
        if state == NodeState::Rendered && versions[0].0.error.is_none() {
            versions.par_iter_mut().for_each(|(node, outline)| render_node(node, outline));
            let is_idle = |(node, outline): &(&mut Node, &Outline)| {
                node.kind == NodeKind::Deployment
                    && node.output.is_none()
                    && (node.error.is_none() || !is_reportable(node, outline))
            };
            if versions.iter().all(is_idle) {
                state = NodeState::Irrelevant;
            }
        }
        versions.iter_mut().for_each(|(node, _)| node.state = state);
    }

    fn select_state(&self, versions: &Versions) -> NodeState {
        let nodes = || versions.iter().map(|(node, outline)| (&**node, *outline));
        let (first_node, outline) = (&*versions[0].0, versions[0].1);
        // A kustomization that has become a root applies objects that another build applied before.
        let is_changed = nodes().nth(1).is_none_or(|(old_node, _)| {
            first_node.reaches_change(old_node) || old_node.is_inactive() && !first_node.is_inactive()
        });
        let is_checked = nodes().any(|(node, _)| node.is_checked || node.reach.summary.is_checked);
        // An object may have moved to or from any node that has changed, even if that is not checked.
        let is_selected = if outline.changes.is_complete() {
            is_changed
        } else {
            is_checked || self.has_base && versions.len() == 1
        };
        let is_relevant = nodes().any(|(node, outline)| match node.get_likelihood() {
            Likelihood::Likely => true,
            Likelihood::Possible if is_selected || node.is_ready() => true,
            // The deployment of a Namespace decides whether it is deleted, with the clusters in it.
            _ if self.has_old_cluster && is_selected && node.reaches_namespace() => true,
            _ if self.demand.matches_possible_node(node, outline) => true,
            _ => node.kind == NodeKind::RootBuild && self.is_build_relevant(node, is_selected, outline),
        });
        let is_excepted =
            outline.context.options.rendered_elsewhere.iter().any(|name| first_node.key.has_name(name));
        match () {
            _ if !is_relevant || is_excepted => NodeState::Irrelevant,
            _ if is_selected
                || first_node.is_ready()
                || nodes().any(|(node, _)| node.has_unpaired_ancestor) =>
            {
                NodeState::Rendered
            }
            _ if self.demand.matches_node(first_node, outline) => NodeState::Rendered,
            _ if is_checked => NodeState::Unchanged,
            _ => NodeState::Unchecked,
        }
    }

    /// Returns true if a root build that holds no cluster is relevant for another reason.
    fn is_build_relevant(&self, node: &Node, is_selected: bool, outline: &Outline) -> bool {
        let (prescan, kind_filter) = (&node.prescan, outline.context.kind_filter);
        kind_filter.can_have_findings(prescan)
            || prescan.contains_any_kind(|kind| {
                kind_filter.is_dependency(kind) || self.has_base && kind == CLUSTER_KIND
            })
            || self.has_old_cluster
                && is_selected
                && (prescan.contains_any_kind(is_cluster_api_kind)
                    || node.reach.groups[0].1.summary.has_unavailable_input)
    }
}

/// Returns true if an object in `node` could have a finding, so that a failure to render it is reported.
pub fn is_reportable(node: &Node, outline: &Outline) -> bool {
    node.get_likelihood() == Likelihood::Likely
        || outline.context.kind_filter.can_have_findings(&node.prescan)
}
