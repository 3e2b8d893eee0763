#!/usr/bin/env python3
"""Measures the CPU time of `check` on clusters of six objects, and fails if it exceeds a limit. Requires git."""

import argparse
import sys
from pathlib import Path

import samples
from build import release_binary
from check import yaml_text
from scaling import measure_scenario

SIZE_FACTOR = 10
# The limit for `SIZE_FACTOR` times as many clusters.
MAX_GROWTH_RATIO = 12
# The limit for a cluster of six objects, relative to its OpenStackCluster alone.
MAX_CLUSTER_RATIO = 10

CORE_GROUP = "cluster.x-k8s.io"
CONTROL_PLANE_GROUP = f"controlplane.{CORE_GROUP}"
BOOTSTRAP_GROUP = f"bootstrap.{CORE_GROUP}"
INFRASTRUCTURE_GROUP = f"infrastructure.{CORE_GROUP}"
KUBERNETES_VERSION = "v1.34.1"


def build_reference(group: str, kind: str) -> samples.Json:
    return {"apiGroup": group, "kind": kind, "name": "edge"}


def build_cluster_objects() -> list[samples.Json]:
    """Returns the six objects of a valid cluster. All have the name `edge`."""
    machine_reference = build_reference(INFRASTRUCTURE_GROUP, "OpenStackMachineTemplate")
    registration = {"nodeRegistration": {"kubeletExtraArgs": [{"name": "cloud-provider", "value": "external"}]}}
    return [
        samples.openstack(),
        samples.manifest(f"{CORE_GROUP}/v1beta2", "Cluster", {
            "clusterNetwork": {"pods": {"cidrBlocks": ["192.168.0.0/16"]}},
            "controlPlaneRef": build_reference(CONTROL_PLANE_GROUP, "KubeadmControlPlane"),
            "infrastructureRef": build_reference(INFRASTRUCTURE_GROUP, "OpenStackCluster")}),
        samples.manifest(f"{CONTROL_PLANE_GROUP}/v1beta2", "KubeadmControlPlane", {
            "version": KUBERNETES_VERSION, "replicas": 3,
            "machineTemplate": {"spec": {"infrastructureRef": machine_reference}},
            "kubeadmConfigSpec": {"initConfiguration": registration, "joinConfiguration": registration}}),
        samples.manifest(f"{CORE_GROUP}/v1beta2", "MachineDeployment", {
            "clusterName": "edge", "replicas": 4,
            "template": {"spec": {
                "clusterName": "edge", "version": KUBERNETES_VERSION, "infrastructureRef": machine_reference,
                "bootstrap": {"configRef": build_reference(BOOTSTRAP_GROUP, "KubeadmConfigTemplate")}}}}),
        samples.manifest(f"{BOOTSTRAP_GROUP}/v1beta2", "KubeadmConfigTemplate", {
            "template": {"spec": {"joinConfiguration": registration}}}),
        samples.manifest(f"{INFRASTRUCTURE_GROUP}/v1beta1", "OpenStackMachineTemplate", {
            "template": {"spec": samples.machine_spec()}}),
    ]


def build_files(objects: list[samples.Json], count: int, unique_value: str) -> dict[str, str]:
    """Returns `count` files with `objects`. Each file has a different suffix on the scalar `unique_value`."""
    text = "".join(f"---\n{yaml_text(manifest)}" for manifest in objects)
    return {f"{index}.yaml": text.replace(f": {unique_value}\n", f": {unique_value}-{index}\n")
            for index in range(count)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="path of the binary to measure, instead of a new release build")
    parser.add_argument("--count", type=int, default=1000, help="cluster count of the smaller input")
    parser.add_argument("--runs", type=int, default=3, help="runs per input; the minimum time is reported")
    options = parser.parse_args()
    binary = str(options.binary.resolve()) if options.binary else release_binary()
    small_count, large_count = options.count, options.count * SIZE_FACTOR
    objects = build_cluster_objects()

    print(f"| input | {small_count:,} clusters, ms | {large_count:,} clusters, ms | growth ratio"
          f" | {large_count:,} OpenStackClusters, ms | cluster ratio |\n|---|---|---|---|---|---|")
    is_over_limit = False
    for description, unique_value, arguments in [
            ("one namespace", "edge", ["."]),
            ("one namespace each, with the same names", "default", ["."]),
            ("one namespace, with `--old-rev`", "edge", [".", "--old-rev=HEAD"])]:
        small_ms, large_ms, lone_ms = (
            measure_scenario(binary, (build_files(manifests, count, unique_value), arguments), options.runs)
            for manifests, count in [(objects, small_count), (objects, large_count), (objects[:1], large_count)])
        growth_ratio, cluster_ratio = large_ms / small_ms, large_ms / lone_ms
        is_over_limit |= growth_ratio > MAX_GROWTH_RATIO or cluster_ratio > MAX_CLUSTER_RATIO
        print(f"| {description} | {small_ms:.0f} | {large_ms:.0f} | {growth_ratio:.1f} | {lone_ms:.0f}"
              f" | {cluster_ratio:.1f} |", flush=True)
    if is_over_limit:
        sys.exit(f"a growth ratio exceeds {MAX_GROWTH_RATIO}, or a cluster ratio exceeds {MAX_CLUSTER_RATIO}")


if __name__ == "__main__":
    main()
