#!/usr/bin/env python3
"""Measures the CPU time of `migrate` beside `check --old-rev`, and fails if it exceeds a limit. Requires git."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from build import release_binary
from check import commit
from scaling import measure_cpu_ms

SIZE_FACTOR = 10
# The limit for `SIZE_FACTOR` times as many objects.
MAX_GROWTH_RATIO = 13
# The limit for `migrate`, relative to `check --old-rev` on the same input.
MAX_CHECK_RATIO = 2

OBJECTS_PER_POOL = 2
POOL_YAML = """\
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: POOL_NAME
spec:
  clusterName: edge
  replicas: 4 # two in each zone
  strategy:
    rollingUpdate:
      maxSurge: 1
  template:
    spec:
      clusterName: edge
      version: v1.34.1
      nodeDrainTimeout: 10m
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: POOL_NAME
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: OpenStackMachineTemplate
        name: POOL_NAME
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: POOL_NAME
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            max-pods: "200"
            cloud-provider: external
"""


def format_pools(object_count: int) -> list[str]:
    return [POOL_YAML.replace("POOL_NAME", f"pool-{index}") for index in range(object_count // OBJECTS_PER_POOL)]


def build_many_files(object_count: int) -> dict[str, str]:
    """a file for each two objects"""
    return {f"{index}.yaml": text for index, text in enumerate(format_pools(object_count))}


def build_one_file(object_count: int) -> dict[str, str]:
    """one file"""
    return {"pools.yaml": "---\n".join(format_pools(object_count))}


def build_one_list(object_count: int) -> dict[str, str]:
    """one `List`"""
    documents = (document for text in format_pools(object_count) for document in text.split("---\n"))
    items = "".join("- " + document.rstrip().replace("\n", "\n  ") + "\n" for document in documents)
    return {"pools.yaml": f"apiVersion: v1\nkind: List\nitems:\n{items}"}


def measure_commands(binary: str, files: dict[str, str], run_count: int) -> tuple[float, float]:
    """Returns the minimum CPU times of `migrate` and of `check --old-rev` in milliseconds."""
    with tempfile.TemporaryDirectory() as directory:
        for name, text in files.items():
            Path(directory, name).write_text(text)
        commit(Path(directory), ".")
        migrate_ms, check_ms = (min(measure_cpu_ms([binary, *arguments, "."], directory) for _ in range(run_count))
                                for arguments in (["migrate"], ["check", "--old-rev", "HEAD"]))
        return migrate_ms, check_ms


INPUT_BUILDERS: list[Callable[[int], dict[str, str]]] = [build_many_files, build_one_file, build_one_list]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="path of the binary to measure, instead of a new release build")
    parser.add_argument("--count", type=int, default=1000, help="object count of the smaller input")
    parser.add_argument("--runs", type=int, default=3, help="runs per input; the minimum time is reported")
    options = parser.parse_args()
    binary = str(options.binary.resolve()) if options.binary else release_binary()
    counts = (options.count, options.count * SIZE_FACTOR)

    print(f"| input | {counts[0]:,} objects, ms | {counts[1]:,} objects, ms | ratio | `check --old-rev`, ms | ratio |")
    print("|---|---|---|---|---|---|")
    is_within_limits = True
    for build_input in INPUT_BUILDERS:
        (small_ms, _), (large_ms, check_ms) = (measure_commands(binary, build_input(count), options.runs)
                                               for count in counts)
        print(f"| {build_input.__doc__} | {small_ms:.0f} | {large_ms:.0f} | {large_ms / small_ms:.1f} "
              f"| {check_ms:.0f} | {large_ms / check_ms:.1f} |", flush=True)
        is_within_limits &= large_ms <= min(small_ms * MAX_GROWTH_RATIO, check_ms * MAX_CHECK_RATIO)
    if not is_within_limits:
        sys.exit(f"migrate took more than {MAX_GROWTH_RATIO} times the CPU time for {SIZE_FACTOR} times the input, "
                 f"or more than {MAX_CHECK_RATIO} times that of check --old-rev")


if __name__ == "__main__":
    main()
