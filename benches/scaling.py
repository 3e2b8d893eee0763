#!/usr/bin/env python3
"""Measures the CPU time of `check` at two input sizes, and fails if it grows superlinearly. Requires git."""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import samples
from build import release_binary
from check import commit, yaml_text

SIZE_FACTOR = 4
MAX_TIME_RATIO = 6
# Both manifests are minimal, so that the ClusterClass lookup dominates the CPU time.
CLASS_YAML = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: ClusterClass, metadata: {name: basic}}\n"
CLUSTER_YAML = ("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: edge},"
                " spec: {topology: {classRef: {name: basic}}}}\n")

# The file contents by path, and the command-line arguments of `check`.
Scenario = tuple[dict[str, str], list[str]]


def format_openstack_cluster(name: str, cidr: str = "10.6.0.0/24") -> str:
    return yaml_text(samples.openstack(rules=0, cidr=cidr)).replace("name: edge\n", f"name: {name}\n", 1)


def build_helm_findings(count: int) -> Scenario:
    """findings in a Helm render"""
    documents = (format_openstack_cluster(f"c{index}", f"lan-{index}") for index in range(count))
    return {"chart/Chart.yaml": "name: edge\n",
            "chart/templates/c.yaml": format_openstack_cluster("edge").replace("10.6.0.0/24", "{{ .cidr }}"),
            "chart/values.yaml": "clusters:\n" + "".join(f"- cidr: lan-{index}\n" for index in range(count)),
            "output.txt": "".join(f"---\n# Source: edge/templates/c.yaml\n{text}" for text in documents),
            }, ["--render=cat output.*"]


def build_unrendered_charts(count: int) -> Scenario:
    """charts that nothing renders"""
    files = {"Chart.yaml": "name: edge\n", "templates/c.yaml": format_openstack_cluster("edge")}
    return {f"{index}/{name}": text for index in range(count) for name, text in files.items()}, ["."]


def build_ignored_files(count: int) -> Scenario:
    """ignored files, with `--verbose`"""
    files = {f"{index}.{extension}": "" for index in range(count) for extension in ("json", "yaml")}
    return {**files, ".gitignore": "*.json\n"}, [".", "--verbose"]


def build_named_directories(count: int) -> Scenario:
    """directories on the command line"""
    files = {f"{index}/c.yaml": format_openstack_cluster(f"c{index}") for index in range(count)}
    return files, ["--old-rev=HEAD", *map(str, range(count))]


def build_classes_in_directories(count: int) -> Scenario:
    """classes of one name, each in a file"""
    files = {"class.yaml": CLASS_YAML, "cluster.yaml": CLUSTER_YAML}
    return {f"{index}/{name}": text for index in range(count) for name, text in files.items()}, ["."]


def build_classes_in_one_file(count: int) -> Scenario:
    """classes of one name, all in one file"""
    clusters = (CLUSTER_YAML.replace("name: edge", f"name: c{index}") for index in range(count))
    return {"all.yaml": "".join(f"---\n{CLASS_YAML}---\n{text}" for text in clusters)}, ["."]


def build_copied_objects(count: int) -> Scenario:
    """new copies of objects of one name"""
    text = format_openstack_cluster("edge")
    paths = (f"{directory}/{index}.yaml" for directory in ("old/a", "new/a", "new/b") for index in range(count))
    return dict.fromkeys(paths, text), ["new", "--old=old"]


def measure_cpu_ms(command: list[str], directory: str) -> float:
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
                            check=False)
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode not in (0, 1):
        sys.exit(result.stderr)
    return (end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime) * 1000


def write_files(directory: str, files: dict[str, str]) -> None:
    for name, text in files.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_text(text)


def measure_scenario(binary: str, scenario: Scenario, run_count: int) -> float:
    """Returns the minimum CPU time in milliseconds."""
    files, arguments = scenario
    with tempfile.TemporaryDirectory() as directory:
        write_files(directory, files)
        commit(Path(directory), ".")
        return min(measure_cpu_ms([binary, "check", *arguments], directory) for _ in range(run_count))


SCENARIO_BUILDERS: list[Callable[[int], Scenario]] = [
    build_helm_findings, build_unrendered_charts, build_ignored_files, build_named_directories,
    build_classes_in_directories, build_classes_in_one_file, build_copied_objects]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="path of the binary to measure, instead of a new release build")
    parser.add_argument("--count", type=int, default=1000, help="item count of the smaller input")
    parser.add_argument("--runs", type=int, default=3, help="runs per input; the minimum time is reported")
    options = parser.parse_args()
    binary = str(options.binary.resolve()) if options.binary else release_binary()
    counts = (options.count, options.count * SIZE_FACTOR)

    print(f"| input | {counts[0]:,}, ms | {counts[1]:,}, ms | ratio |\n|---|---|---|---|")
    ratios = []
    for build_scenario in SCENARIO_BUILDERS:
        small_ms, large_ms = (measure_scenario(binary, build_scenario(count), options.runs) for count in counts)
        ratios.append(large_ms / small_ms)
        print(f"| {build_scenario.__doc__} | {small_ms:.0f} | {large_ms:.0f} | {ratios[-1]:.1f} |", flush=True)
    if max(ratios) > MAX_TIME_RATIO:
        sys.exit(f"{SIZE_FACTOR} times the input took more than {MAX_TIME_RATIO} times the CPU time")


if __name__ == "__main__":
    main()
