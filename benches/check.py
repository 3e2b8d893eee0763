#!/usr/bin/env python3
"""Measures the CPU time of `clustergate check` on one manifest, on 10,000 and on 100,000. Needs Linux, git and GNU time.

With --kubeconform it compares `check --crds` with `kubeconform -strict` instead, on OpenStackClusters of v1beta1. Make
the --schema from the provider's CRD with kubeconform's scripts/openapi2jsonschema.py.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import samples
from build import release_binary

COUNTS = (1, 10_000, 100_000)
BUILT = 300


def yaml_lines(value: Any) -> Iterator[str]:
    """Block style, as people write it."""
    pairs = value.items() if isinstance(value, dict) else ((None, item) for item in value)
    for key, item in pairs:
        lead = f"{key}:" if key else "-"
        if not item or not isinstance(item, dict | list):
            yield f"{lead} {item if isinstance(item, str) and item not in ('', 'true') else json.dumps(item)}"
            continue
        lines = yaml_lines(item)
        yield lead if key else f"- {next(lines)}"
        yield from (f"  {line}" for line in lines)


def yaml_text(manifest: samples.Json) -> str:
    return "".join(f"{line}\n" for line in yaml_lines(manifest))


def write_manifests(folder: Path, count: int) -> None:
    """Clusters of both kinds, a tenth of them faulty: all in one file, and ten to a file in a Git repository."""
    clusters = [samples.openstack(cidr="lan"), *[samples.openstack()] * 4, *[samples.powervs()] * 5]
    texts = ["---\n" + yaml_text(cluster) for cluster in clusters]
    documents = [texts[number % 10].replace("name: edge\n", f"name: edge-{number}\n", 1) for number in range(count)]
    for first in range(0, count, 10):
        file = folder / "tree" / str(first // 1000) / f"{first}.yaml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(documents[first:first + 10]))
    (folder / "all.yaml").write_text("".join(documents))
    commit(folder, "tree")


def commit(folder: Path, path: str) -> None:
    options = ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0", "commit", "--no-gpg-sign", "-m", "all"]
    for arguments in (["init"], ["add", path], options, ["repack", "-d"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """Returns the CPU time in milliseconds and the peak memory in MiB."""
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    ran = subprocess.run(["time", "--quiet", "--format=%M", *command], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if ran.returncode > 1:
        sys.exit(ran.stderr.decode())
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime) * 1000, int(ran.stderr) / 1024


def cpu_time(command: list[str], folder: Path | None = None) -> float:
    """Milliseconds, of a command that must succeed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000


def compare(ours: list[str], theirs: list[str], runs: int) -> None:
    cluster = samples.openstack()
    # kubeconform knows no defaults, and would refuse the cluster without these.
    cluster["spec"]["identityRef"]["type"] = "Secret"
    cluster["spec"]["managedSecurityGroups"]["allowAllInClusterTraffic"] = False
    text = "---\n" + yaml_text(cluster)
    print("| OpenStackClusters | `check --crds`, ms of CPU | `kubeconform -strict` | ratio |\n|---|---|---|---|")
    for count in COUNTS[:2]:
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            file.writelines(text.replace("name: edge\n", f"name: edge-{number}\n", 1) for number in range(count))
            file.flush()
            rounds = [[cpu_time([*command, file.name]) for command in (ours, theirs)] for _ in range(runs)]
        own, other = map(statistics.median, zip(*rounds))
        print(f"| {count:,} | {own:.1f} | {other:.1f} | {other / own:.1f} |", flush=True)


def chart(binary: str, runs: int) -> None:
    """A chart that makes a cluster for each of its values. It needs helm on the PATH."""
    text = yaml_text(samples.openstack()).replace("name: edge\n", "name: {{ . }}\n", 1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "templates").mkdir()
        (folder / "templates" / "clusters.yaml").write_text("{{- range .Values.names }}\n---\n" + text + "{{- end }}\n")
        (folder / "Chart.yaml").write_text("{apiVersion: v2, name: clusters, version: 1.0.0}\n")
        (folder / "values.yaml").write_text(json.dumps({"names": [f"edge-{number}" for number in range(BUILT)]}))
        commit(folder, ".")
        print(f"| a chart of {BUILT} clusters | ms of CPU |\n|---|---|")
        for use, command in [
            ("`helm template`", ["helm", "template", "."]),
            ("`check --render`", [binary, "check", "--render=helm template ."]),
            ("`check --render --old-rev`", [binary, "check", "--render=helm template .", "--old-rev=HEAD"]),
        ]:
            print(f"| {use} | {statistics.median(cpu_time(command, folder) for _ in range(runs)):.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="measure this binary, and build nothing")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--chart", action="store_true", help="time a Helm chart instead")
    parser.add_argument("--kubeconform", help="its binary")
    parser.add_argument("--schema", help="the JSON schema for kubeconform")
    parser.add_argument("--crds", nargs="+", help="all CRDs of the provider and of Cluster API")
    options = parser.parse_args()
    if options.kubeconform and not (options.schema and options.crds):
        parser.error("--kubeconform needs --schema and --crds")
    binary = str(options.binary.resolve()) if options.binary else release_binary()
    if options.chart:
        chart(binary, options.runs)
        return
    if options.kubeconform:
        ours = [binary, "check", *(f"--crds={path}" for path in options.crds)]
        compare(ours, [options.kubeconform, "-strict", "-schema-location", options.schema], options.runs)
        return

    uses = ["all.yaml", "tree", *(f"tree --format {name}" for name in ("json", "sarif", "junit", "github"))]
    uses += ["all.yaml --old all.yaml", "tree --old-rev HEAD"]
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, str(count)) for count in COUNTS]
        for folder, count in zip(folders, COUNTS):
            write_manifests(folder, count)
        print("| `clustergate check` | 1 manifest, ms of CPU | 10,000 | 100,000 | ratio | MiB for 100,000 |\n|---|---|---|---|---|---|")
        for use in uses:
            rounds = [[measure([binary, "check", *use.split()], folder) for folder in folders] for _ in range(options.runs)]
            one, some, many = (statistics.median(took for took, _ in runs) for runs in zip(*rounds))
            print(f"| `{use}` | {one:.1f} | {some:.0f} | {many:.0f} | {many / some:.1f} | {rounds[0][-1][1]:.0f} |", flush=True)


if __name__ == "__main__":
    main()
