#!/usr/bin/env python3
"""Measures the CPU time of `plan`, and fails if it exceeds twice that of `check` or grows superlinearly. Requires git."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from build import release_binary
from check import commit
from cluster_api import KUBERNETES_VERSION, build_cluster_objects, build_files
from scaling import MAX_TIME_RATIO, SIZE_FACTOR, measure_cpu_ms, write_files

MAX_CHECK_RATIO = 2
EXAMPLE_DIRECTORY = Path(__file__).resolve().parent.parent / "examples/topology"

Files = dict[str, str]
# The old files, the new files, and the number of clusters in the plan.
Change = tuple[Files, Files, int]


def build_clusters(object_count: int) -> Files:
    objects = build_cluster_objects()
    return build_files(objects, object_count // len(objects), "edge")


def upgrade_files(files: Files) -> Files:
    return {name: text.replace(KUBERNETES_VERSION, "v1.34.2") for name, text in files.items()}


def upgrade_one_cluster(object_count: int) -> Change:
    files = build_clusters(object_count)
    return files, upgrade_files({"0.yaml": files["0.yaml"]}), 1


def upgrade_all_clusters(object_count: int) -> Change:
    files = build_clusters(object_count)
    return files, upgrade_files(files), len(files)


def upgrade_all_clusters_in_one_file(object_count: int) -> Change:
    files = build_clusters(object_count)
    merged_files = {"clusters.yaml": "".join(files.values())}
    return merged_files, upgrade_files(merged_files), len(files)


def delete_all_clusters(object_count: int) -> Change:
    files = build_clusters(object_count)
    return files, dict.fromkeys(files, "# Deleted.\n"), len(files)


def change_class_of_all_clusters(object_count: int) -> Change:
    class_text, cluster_text = ((EXAMPLE_DIRECTORY / name).read_text() for name in ["class.yaml", "edge.yaml"])
    files = {f"{index}.yaml": cluster_text.replace("name: edge", f"name: edge-{index}") for index in range(object_count)}
    return {**files, "class.yaml": class_text}, {"class.yaml": class_text.replace("ubuntu-", "debian-")}, object_count


def measure_change(binary: str, change: Change, run_count: int) -> tuple[float, float]:
    """Returns the minimum CPU times of `plan` and `check` in milliseconds."""
    old_files, new_files, expected_count = change
    with tempfile.TemporaryDirectory() as directory:
        write_files(directory, old_files)
        commit(Path(directory), ".")
        write_files(directory, new_files)
        arguments = ["--old-rev=HEAD", "."]
        output = subprocess.check_output([binary, "plan", "--format=json", *arguments], cwd=directory)
        if (cluster_count := len(json.loads(output)["clusters"])) != expected_count:
            sys.exit(f"the plan has {cluster_count} clusters, expected {expected_count}")
        plan_ms, check_ms = (min(measure_cpu_ms([binary, command, *arguments], directory) for _ in range(run_count))
                             for command in ["plan", "check"])
        return plan_ms, check_ms


CHANGE_BUILDERS: list[Callable[[int], Change]] = [
    upgrade_one_cluster, upgrade_all_clusters, upgrade_all_clusters_in_one_file, delete_all_clusters,
    change_class_of_all_clusters]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="path of the binary to measure, instead of a new release build")
    parser.add_argument("--count", type=int, default=2500, help="object count of the smaller input")
    parser.add_argument("--runs", type=int, default=3, help="runs per input; the minimum time is reported")
    options = parser.parse_args()
    binary = str(options.binary.resolve()) if options.binary else release_binary()
    counts = (options.count, options.count * SIZE_FACTOR)

    print(f"| change | {counts[0]:,} objects, ms | {counts[1]:,} objects, ms | growth ratio | `check`, ms"
          " | ratio to `check` |\n|---|---|---|---|---|---|")
    is_over_limit = False
    for build_change in CHANGE_BUILDERS:
        (small_ms, _), (large_ms, check_ms) = (measure_change(binary, build_change(count), options.runs)
                                               for count in counts)
        growth_ratio, check_ratio = large_ms / small_ms, large_ms / check_ms
        is_over_limit |= growth_ratio > MAX_TIME_RATIO or check_ratio > MAX_CHECK_RATIO
        print(f"| {build_change.__name__.replace('_', ' ')} | {small_ms:.0f} | {large_ms:.0f} | {growth_ratio:.1f}"
              f" | {check_ms:.0f} | {check_ratio:.2f} |", flush=True)
    if is_over_limit:
        sys.exit(f"a growth ratio exceeds {MAX_TIME_RATIO}, or a ratio to check exceeds {MAX_CHECK_RATIO}")


if __name__ == "__main__":
    main()
