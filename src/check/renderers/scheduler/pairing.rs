//! Pairs the deployments that have moved between the revisions, and derives what a removal deletes.

use std::hash::Hash;

use itertools::Itertools;

use super::node::{Node, NodeKind};
use crate::check::input::source::DeploymentKey;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::output::ValueOrigin;
use crate::rules::pruning::{Pruning, RemovalPolicy};

/// Pairs the nodes that were discovered at different levels or under different roots.
pub fn pair_moved_nodes(head: &mut [Node], base: &mut [Node]) {
    pair_by_key(head, base, |node| Some(node.key.clone()));
    pair_by_key(head, base, |node| {
        let is_applied =
            node.kind == NodeKind::Deployment || node.kind == NodeKind::RootBuild && !node.is_inactive();
        is_applied.then(|| DeploymentKey {
            scope: node.key.scope.file_name().unwrap_or_default().into(),
            ..node.key.clone()
        })
    });
    pair_by_key(head, base, |node| Some((get_name(node)?, node.fingerprint)));
    pair_by_key(head, base, |node| Some((get_name(node)?, node.deployment.lifecycle.installation.clone())));
    pair_by_key(head, base, get_name);
}

fn get_name(node: &Node) -> Option<[String; 3]> {
    (node.kind == NodeKind::Deployment)
        .then(|| [&node.key.kind, &node.key.namespace, &node.key.name].map(Clone::clone))
}

/// Pairs the unpaired nodes whose key is unique among those of each revision.
fn pair_by_key<K: Eq + Hash>(head: &mut [Node], base: &mut [Node], get_key: impl Fn(&Node) -> Option<K>) {
    let index_nodes = |nodes: &[Node]| {
        let unpaired = nodes.iter().enumerate().filter(|(_, node)| node.counterpart.is_none());
        unpaired.filter_map(|(index, node)| Some((get_key(node)?, index))).into_group_map()
    };
    let base_indexes = index_nodes(base);
    for (key, head_indexes) in index_nodes(head) {
        if let (&[head_index], Some(&[base_index])) =
            (&head_indexes[..], base_indexes.get(&key).map(Vec::as_slice))
        {
            (head[head_index].counterpart, base[base_index].counterpart) =
                (Some(base_index), Some(head_index));
            base[base_index].key = head[head_index].key.clone();
        }
    }
}

/// Returns the policy for the objects of each node of `base`.
pub fn derive_removal_policies(head: &[Node], base: &[Node]) -> Vec<RemovalPolicy> {
    let new_names = head
        .iter()
        .filter(|node| node.counterpart.is_none())
        .filter_map(get_name)
        .collect::<foldhash::HashSet<_>>();
    let mut policies: Vec<RemovalPolicy> = Vec::new();
    for node in base {
        let Some((parent_index, manifest)) = node.parent.zip(node.manifest.as_ref()) else {
            policies.push(RemovalPolicy::default());
            continue;
        };
        let (parent_policy, lifecycle) = (policies[parent_index], &node.deployment.lifecycle);
        // A failure has its own finding, and leaves open what the head deploys.
        let has_parent_failed = base[parent_index].counterpart.is_some_and(|index| head[index].has_failed());
        let is_prunable = !has_parent_failed
            && manifest
                .with_manifest(|_, manifest| Some(parent_policy.pruning.deletes_object(manifest.node.value)))
                == Some(true);
        let new_node = node
            .counterpart
            .map(|index| &head[index])
            .filter(|_| !(parent_policy.is_uninstalled && is_prunable));
        policies.push(match new_node.map(|new_node| (new_node, &new_node.deployment.lifecycle)) {
            Some((new_node, lifecycle)) if is_reinstalled(node, new_node) => RemovalPolicy {
                pruning: lifecycle.on_delete,
                is_manual: false,
                is_suspended: lifecycle.is_suspended
                    || new_node.parent.is_some_and(|index| head[index].deployment.lifecycle.is_suspended),
                is_uninstalled: true,
            },
            Some((new_node, lifecycle)) if !new_node.has_failed() => RemovalPolicy {
                pruning: lifecycle.on_update,
                is_manual: lifecycle.is_manual,
                is_suspended: lifecycle.is_suspended,
                is_uninstalled: false,
            },
            None if is_prunable && !lifecycle.is_suspended => RemovalPolicy {
                pruning: lifecycle.on_delete,
                // One of several new deployments with its name may be this one.
                is_uninstalled: get_name(node).is_none_or(|name| !new_names.contains(&name)),
                ..parent_policy
            },
            _ => RemovalPolicy { pruning: Pruning::Never, ..RemovalPolicy::default() },
        });
    }
    policies
}

/// Returns the field of `old_node` whose change uninstalls it.
pub fn find_reinstallation_cause(old_node: &Node, new_node: &Node) -> Option<ValueOrigin> {
    let (old_manifest, new_manifest) = old_node.manifest.as_ref().zip(new_node.manifest.as_ref())?;
    let [old_spec, new_spec] =
        [old_manifest, new_manifest].map(|manifest| Cursor::from_object(manifest).get("spec"));
    let mut paths =
        ["releaseName", "targetNamespace", "storageNamespace", "chart.spec.chart", "chart.spec.url"]
            .into_iter();
    let path = paths
        .find(|path| old_spec.has_field(path) && old_spec.get_value(path) != new_spec.get_value(path))?;
    is_reinstalled(old_node, new_node).then(|| old_spec.get(path).origin)
}

fn is_reinstalled(old_node: &Node, new_node: &Node) -> bool {
    let lifecycle = &new_node.deployment.lifecycle;
    let chart_names = old_node.chart_name.as_ref().zip(new_node.chart_name.as_ref());
    old_node.deployment.lifecycle.installation != lifecycle.installation
        || lifecycle.is_bound_to_chart_name
            && chart_names.is_some_and(|(old_name, new_name)| old_name != new_name)
}
