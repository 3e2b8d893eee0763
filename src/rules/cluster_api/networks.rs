//! The pod and service networks of a Cluster, and the managed subnets of its OpenStackCluster.

use std::fmt::{self, Display};

use ipnet::IpNet;
use itertools::Itertools;

use super::context::Context;
use super::conventions::{CLUSTERS, RULE_SET_NAME};
use super::dependencies::{CONTROL_PLANE_TEMPLATES, CONTROL_PLANES, OPENSTACK_CLUSTERS};
use super::related_objects::{RelatedObjects, get_name, get_target_name, is_topology_owned};
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Rule, rules};
use crate::rules::{Origin, RuleContext, Workload};

const EXAMPLE_CLUSTER: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: edge}
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: edge}
  clusterNetwork:";

rules! {
    CIDR_OVERLAP = Rule::warn("capi/cidr-overlap", "the block that changed", "Two of a cluster's pod blocks, service blocks and managed OpenStack subnets overlap.")
        .with_details("With a KubeadmControlPlane, a Cluster without service blocks has kubeadm's default, 10.96.0.0/12.")
        .with_example(EXAMPLE_CLUSTER, "    pods: {cidrBlocks: [10.100.0.0/16]}", "    pods: {cidrBlocks: [10.244.0.0/16]}");
    NETWORK_CHANGE = Rule::warn("capi/network-change", "spec.clusterNetwork.pods.cidrBlocks or .services.cidrBlocks", "An update changes or removes a pod or service block.")
        .with_details("Running nodes keep the old block. Adding a block is not reported.")
        .with_example(EXAMPLE_CLUSTER, "    pods: {cidrBlocks: [172.20.0.0/16]}", "    pods: {cidrBlocks: [10.244.0.0/16, \"fd00:10::/56\"]}")
        .with_old_example("    pods: {cidrBlocks: [10.244.0.0/16]}");
}

const PODS_PATH: &str = "spec.clusterNetwork.pods.cidrBlocks";
const SERVICES_PATH: &str = "spec.clusterNetwork.services.cidrBlocks";
const SUBNETS_PATH: &str = "spec.managedSubnets";
const DEFAULT_SERVICE_CIDR: &str = "10.96.0.0/12";
/// The length that Cluster API's schema allows for a list of blocks. It bounds the pairwise comparison.
const MAX_BLOCKS: usize = 100;
/// The workload limits for the number of blocks in one object. Each pair of blocks can produce a finding.
const BLOCK_COUNT_LIMITS: [usize; 2] = [8, 32];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Pods,
    Services,
    DefaultServices,
    Subnet,
}

#[derive(Clone, Copy)]
struct Block {
    role: Role,
    network: IpNet,
    /// The index in the list of the block.
    index: usize,
}

impl Block {
    /// Ignores the index, and whether a service block is the default.
    fn get_key(self) -> (Role, IpNet) {
        (if self.role == Role::DefaultServices { Role::Services } else { self.role }, self.network)
    }

    fn is_in(self, blocks: &[Self]) -> bool {
        blocks.iter().any(|block| block.get_key() == self.get_key())
    }

    fn overlaps(self, other: Self) -> bool {
        self.network.contains(&other.network) || other.network.contains(&self.network)
    }

    /// Returns the field of the block in `object`. For the default service block, that is the absent list.
    fn get_field<'a>(self, object: &ObjectView<'a>) -> FieldResult<Field<'a>> {
        let list = object.get_path(match self.role {
            Role::Pods => PODS_PATH,
            Role::Services | Role::DefaultServices => SERVICES_PATH,
            Role::Subnet => SUBNETS_PATH,
        })?;
        match list.iter_items()?.nth(self.index) {
            Some(subnet) if self.role == Role::Subnet => Ok(subnet.as_object()?.get("cidr")),
            item => Ok(item.unwrap_or(list)),
        }
    }
}

impl Display for Block {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let description = match self.role {
            Role::Pods => "the pod block",
            Role::Services => "the service block",
            Role::DefaultServices => "kubeadm's default service block",
            Role::Subnet => "the managed OpenStack subnet",
        };
        write!(formatter, "{description} {}", self.network)
    }
}

/// Returns the valid blocks in `list`.
fn parse_blocks(role: Role, list: Json) -> Vec<Block> {
    let parse_block = |(index, item): (usize, &Json)| {
        let cidr = if role == Role::Subnet { item.get("cidr") } else { *item };
        Some(Block { role, network: cidr.as_str()?.parse::<IpNet>().ok()?.trunc(), index })
    };
    list.as_items().iter().take(MAX_BLOCKS).enumerate().filter_map(parse_block).collect()
}

fn parse_subnets(infrastructure: Option<Json>) -> Vec<Block> {
    parse_blocks(Role::Subnet, infrastructure.unwrap_or_default().get_path(SUBNETS_PATH))
}

/// Returns the pod and service blocks of `cluster`. The default service block requires lookups, so it is included only
/// if it overlaps a pod block or one of `subnets`.
fn collect_cluster_blocks<'a>(
    cluster: Option<Json<'a>>,
    subnets: &[Block],
    objects: RelatedObjects<'a>,
) -> Vec<Block> {
    let Some(cluster) = cluster else { return Vec::new() };
    let (mut blocks, services) =
        (parse_blocks(Role::Pods, cluster.get_path(PODS_PATH)), cluster.get_path(SERVICES_PATH));
    if matches!(services, Json::Null | Json::List([]))
        && !cluster.get_path("spec.clusterNetwork.services").is_placeholder()
    {
        let mut defaults =
            parse_blocks(Role::DefaultServices, Json::List(&[Json::Str(DEFAULT_SERVICE_CIDR)]));
        defaults.retain(|default| {
            blocks.iter().chain(subnets).any(|block| block.overlaps(*default))
                && uses_kubeadm_default(cluster, objects)
        });
        blocks.extend(defaults);
    }
    blocks.extend(parse_blocks(Role::Services, services));
    blocks
}

fn uses_kubeadm_default<'a>(cluster: Json<'a>, objects: RelatedObjects<'a>) -> bool {
    if let Some(name) = get_target_name(&CONTROL_PLANES, cluster.get_path("spec.controlPlaneRef")) {
        // Only v1beta1 has this field.
        let control_plane = objects.get_unconverted(&CONTROL_PLANES, name).unwrap_or_default();
        return control_plane
            .get_path("spec.kubeadmConfigSpec.clusterConfiguration.networking.serviceSubnet")
            .is_zero();
    }
    objects.get_class(cluster).is_some_and(|(class, _)| {
        get_target_name(&CONTROL_PLANE_TEMPLATES, class.get_path("spec.controlPlane.templateRef")).is_some()
    })
}

pub fn classify_cluster_blocks(cluster: Json, _has_fetched_objects: bool) -> Workload {
    let count =
        cluster.get_path(PODS_PATH).as_items().len() + cluster.get_path(SERVICES_PATH).as_items().len();
    Workload::from_limits(count, BLOCK_COUNT_LIMITS)
}

/// The subnets are compared with the blocks of the Cluster only once that has been fetched.
pub fn classify_subnets(infrastructure: Json, has_fetched_objects: bool) -> Workload {
    if has_fetched_objects {
        Workload::from_limits(infrastructure.get_path(SUBNETS_PATH).as_items().len(), BLOCK_COUNT_LIMITS)
    } else {
        Workload::Inline
    }
}

/// Reports the new overlaps on the Cluster, except those in which only the subnet changed.
pub fn validate_cluster_overlap<'a>(context: &Context<'a>, collector: &mut FindingCollector) -> FieldResult {
    let (cluster, old_cluster) = (context.get_json(), context.get_old_json());
    let paths = ["spec.clusterNetwork", "spec.controlPlaneRef", "spec.infrastructureRef"];
    let is_unchanged = |old: Json| paths.iter().all(|path| old.get_path(path) == cluster.get_path(path));
    if context.is_admission() && old_cluster.is_some_and(is_unchanged) {
        return Ok(());
    }
    // The subnets of a topology are reported on its rendered OpenStackCluster.
    let find_subnets = |cluster: Json<'a>, objects: RelatedObjects<'a>| {
        let reference = cluster.get_path("spec.infrastructureRef");
        let has_topology = !cluster.get_path("spec.topology").is_null();
        if has_topology {
            Vec::new()
        } else {
            parse_subnets(objects.get_target(&OPENSTACK_CLUSTERS, reference))
        }
    };
    let (objects, old_objects) = context.get_related_objects();
    let subnets = find_subnets(cluster, objects);
    let blocks = collect_cluster_blocks(Some(cluster), &subnets, objects);
    let pairs = blocks
        .iter()
        .array_combinations()
        .map(|[first, second]| (first, second))
        .chain(blocks.iter().cartesian_product(&subnets));
    let overlaps = pairs.filter(|(first, second)| first.overlaps(**second)).collect_vec();
    if overlaps.is_empty() {
        return Ok(());
    }
    let old_blocks = collect_cluster_blocks(old_cluster, &subnets, old_objects);
    let old_subnets = old_cluster.map_or_default(|old| find_subnets(old, old_objects));
    // These differ from `old_subnets` if `infrastructureRef` changed.
    let unchanged_subnets = find_subnets(cluster, old_objects);
    for (&first, &second) in overlaps {
        let (changed, other) = match second.role {
            _ if !first.is_in(&old_blocks) => (first, second),
            Role::Subnet if second.is_in(&unchanged_subnets) && !second.is_in(&old_subnets) => {
                (first, second)
            }
            Role::Pods | Role::Services | Role::DefaultServices if !second.is_in(&old_blocks) => {
                (second, first)
            }
            _ => continue,
        };
        report_overlap(&context.object, changed, other, false, collector)?;
    }
    Ok(())
}

/// Reports the new subnets of an OpenStackCluster that overlap an unchanged block of its Cluster. A rendered
/// OpenStackCluster reports every new overlap, so that the finding is traced to the subnet.
pub fn validate_subnet_overlap(context: &RuleContext, collector: &mut FindingCollector) -> FieldResult {
    let infrastructure = context.object.as_field().as_json();
    let old_infrastructure = context.old.map_or_default(|old| old.as_field().as_json());
    let is_rendered = is_topology_owned(infrastructure);
    if !is_rendered && infrastructure.get_path(SUBNETS_PATH) == old_infrastructure.get_path(SUBNETS_PATH) {
        return Ok(());
    }
    let [subnets, old_subnets] =
        [infrastructure, old_infrastructure].map(|object| parse_subnets(Some(object)));
    let may_have_finding = subnets.iter().any(|subnet| is_rendered || !subnet.is_in(&old_subnets));
    if !may_have_finding || context.config.disabled_rule_sets.contains(RULE_SET_NAME) {
        return Ok(());
    }
    let (objects, old_objects) =
        (RelatedObjects::after_change(context), RelatedObjects::before_change(context));
    for cluster in objects.list_clusters_of_infrastructure(&OPENSTACK_CLUSTERS, get_name(infrastructure)) {
        let blocks = collect_cluster_blocks(Some(cluster), &subnets, objects);
        let old_blocks = std::cell::LazyCell::new(|| {
            collect_cluster_blocks(
                old_objects.get_object(&CLUSTERS, get_name(cluster)),
                &subnets,
                old_objects,
            )
        });
        let has_topology = !cluster.get_path("spec.topology").is_null();
        for (&subnet, &block) in
            subnets.iter().cartesian_product(&blocks).filter(|(subnet, block)| subnet.overlaps(**block))
        {
            let (is_subnet_new, is_block_new) = (!subnet.is_in(&old_subnets), !block.is_in(&old_blocks));
            let is_reported =
                if has_topology { is_subnet_new || is_block_new } else { is_subnet_new && !is_block_new };
            if is_reported {
                // A configured denial would block the topology controller.
                let is_warning = is_rendered && context.origin == Origin::Admission;
                report_overlap(&context.object, subnet, block, is_warning, collector)?;
            }
        }
    }
    Ok(())
}

fn report_overlap(
    object: &ObjectView,
    changed: Block,
    other: Block,
    is_warning: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    let networks = [changed, other].map(|block| block.network.to_string());
    collector
        .report_field(CIDR_OVERLAP, &changed.get_field(object)?)
        .with_bad_values(&networks.each_ref().map(|network| Json::Str(network)))
        .skip_ratcheting()
        .warn_if(is_warning)
        .emit_invalid(format_args!(
            "{changed} overlaps {other}, so traffic to the shared addresses can be misrouted; use disjoint ranges"
        ));
    Ok(())
}

pub fn validate_network_change(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let Some(old_cluster) = context.get_old_json() else { return Ok(()) };
    for (role, path) in [(Role::Pods, PODS_PATH), (Role::Services, SERVICES_PATH)] {
        let list = context.object.get_path(path)?;
        let (blocks, old_blocks) =
            (parse_blocks(role, list.as_json()), parse_blocks(role, old_cluster.get_path(path)));
        // A placeholder or an invalid block may stand for the old block.
        if blocks.len() < list.iter_items()?.len() {
            continue;
        }
        let mut added_blocks = blocks.iter().filter(|block| !block.is_in(&old_blocks));
        for removed in old_blocks.iter().filter(|block| !block.is_in(&blocks)) {
            let (field, change) = match added_blocks.next() {
                Some(added) => (added.get_field(&context.object)?, format!("changes to {}", added.network)),
                None => (list, "is removed".into()),
            };
            collector.report_field(NETWORK_CHANGE, &field).skip_ratcheting().emit_invalid(format_args!(
                "{removed} {change}, but running nodes keep using it; restore it, or create a new cluster"
            ));
        }
    }
    Ok(())
}
