//! Cluster, apart from the content of its topology.

use std::net::IpAddr;

use super::compare::is_defined;
use super::context::Context;
use super::examples::{CLUSTER, GIVEN_CLASS};
use super::metadata::validate_name;
use super::topology::validate_topology;
use crate::engine::{FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    CIDR = Rule::deny("capi/cidr", "spec.clusterNetwork.pods.cidrBlocks[] or .services.cidrBlocks[]", "A block is not an address with a prefix length.")
        .with_example(
            CLUSTER,
            "  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerCluster, name: edge}
  clusterNetwork: {pods: {cidrBlocks: [192.168.0.0]}}",
            "  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerCluster, name: edge}
  clusterNetwork: {pods: {cidrBlocks: [192.168.0.0/16]}}",
        );
    CLUSTER_REFERENCES = Rule::deny("capi/cluster-references", "spec, spec.infrastructureRef or spec.controlPlaneRef", "A Cluster has no reference and no topology, or an update removes a reference.")
        .with_details(
            "The first gets a warning for v1beta1, since Cluster API 1.10 accepts it. The references of a Cluster with a \
             topology belong to its controller, so a manifest may omit them.",
        )
        .with_example(CLUSTER, "  paused: true", "  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerCluster, name: edge}");
    TOPOLOGY_TRANSITION = Rule::deny("capi/topology-transition", "spec.topology", "An update adds or removes the topology of a Cluster.")
        .with_details("The annotation `unsafe.topology.cluster.x-k8s.io/disable-update-class-name-check` allows adding one.")
        .with_example(
            CLUSTER,
            "  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerCluster, name: edge}",
            "  topology: {classRef: {name: small}, version: v1.34.2}",
        )
        .with_old_example("  topology: {classRef: {name: small}, version: v1.34.1}")
        .with_example_dependencies(GIVEN_CLASS);
}

const ADOPTION_ANNOTATION: &str = "unsafe.topology.cluster.x-k8s.io/disable-update-class-name-check";
const REFERENCE_KEYS: [&str; 2] = ["infrastructureRef", "controlPlaneRef"];

pub fn validate_cluster(context: &Context, collector: &mut FindingCollector) {
    collector.with_subject(&context.object).run_check(validate_name);
    collector.with_subject(&context.spec).run_check(validate_cidr_blocks);
    collector.with_subject(context).run_check(validate_references).run_check(validate_topology_transition);
    if has_topology(&context.spec) {
        collector.with_subject(context).run_check(validate_topology);
    }
}

fn has_topology(spec: &ObjectView) -> bool {
    is_defined(spec.get("topology").as_json())
}

fn validate_cidr_blocks(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    for keys in ["clusterNetwork.pods.cidrBlocks", "clusterNetwork.services.cidrBlocks"] {
        for block in spec.get_path(keys)?.iter_items()? {
            if collector.ok_or_report(block.as_str_or_empty()).is_some_and(|text| !is_cidr(text)) {
                collector.report_field(CIDR, &block).emit_invalid(format_args!(
                    "{} is not a CIDR block; write an address and a prefix length, such as 192.168.0.0/16",
                    block.to_quoted()
                ));
            }
        }
    }
    Ok(())
}

/// Follows Go's `net.ParseCIDR`, which accepts leading zeros in the prefix length but not in an octet.
fn is_cidr(text: &str) -> bool {
    let Some((address, prefix_length)) = text.split_once('/') else { return false };
    let Ok(address) = address.parse::<IpAddr>() else { return false };
    prefix_length.bytes().all(|byte| byte.is_ascii_digit())
        && prefix_length.parse::<u8>().is_ok_and(|length| length <= if address.is_ipv4() { 32 } else { 128 })
}

fn validate_references(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (spec, mut is_removed) = (&context.spec, false);
    if let Some(old_spec) = context.old_spec.filter(|old_spec| !has_topology(old_spec)) {
        for (old, new) in REFERENCE_KEYS.map(|key| (old_spec.get(key), spec.get(key))) {
            if is_defined(old.as_json()) && !is_defined(new.as_json()) {
                is_removed = true;
                collector.report_field(CLUSTER_REFERENCES, &new).skip_ratcheting().emit_forbidden(
                    format_args!(
                        "the reference to {} cannot be removed from an existing Cluster; restore it",
                        old.as_object()?.get("name").to_quoted()
                    ),
                );
            }
        }
    }
    if !is_removed
        && !has_topology(spec)
        && !REFERENCE_KEYS.iter().any(|key| is_defined(spec.get(key).as_json()))
    {
        collector
            .report_path(CLUSTER_REFERENCES, spec.path)
            .warn_if(context.may_be_release_1_10)
            .emit_required(
                "the Cluster has no infrastructureRef, controlPlaneRef or topology; set at least one",
            );
    }
    Ok(())
}

fn validate_topology_transition(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let Some(old_spec) = &context.old_spec else { return Ok(()) };
    let field = context.spec.get("topology");
    match (has_topology(old_spec), has_topology(&context.spec)) {
        (true, false) => collector
            .report_field(TOPOLOGY_TRANSITION, &field)
            .skip_ratcheting()
            .emit_forbidden("cannot be removed from an existing Cluster; restore it"),
        (false, true) if !context.object.get_annotation(ADOPTION_ANNOTATION)?.is_present() => {
            collector.report_field(TOPOLOGY_TRANSITION, &field).skip_ratcheting().emit_forbidden(
                format_args!(
                    "cannot be added to an existing Cluster; create a new Cluster, or set the annotation \
                 {ADOPTION_ANNOTATION} to let the ClusterClass adopt this one"
                ),
            );
        }
        _ => {}
    }
    Ok(())
}
