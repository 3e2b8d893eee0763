#!/usr/bin/env python3
"""Measures the CPU time of `check --old-rev` for one changed overlay or release, and fails if it exceeds a limit.

Requires git, helm, and kustomize or kubectl.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import samples
from build import release_binary
from check import commit, yaml_text
from cluster_api import build_cluster_objects
from scaling import measure_cpu_ms, write_files

OVERLAY_COUNT = 300
# The limit relative to one kustomize build of the changed overlay.
MAX_OVERLAY_RATIO = 10
RELEASE_COUNT = 100
# The limit relative to one `helm template` of the changed release.
MAX_RELEASE_RATIO = 5

OLD_CIDR, NEW_CIDR = "10.6.0.0/24", "10.7.0.0/24"
EXPECTED_RULE = "openstack/immutable"
CHART_NAME = "openstack-cluster"
CHART_REPOSITORY_URL = "https://charts.example.invalid"
KUSTOMIZE_COMMAND = ["kustomize", "build"] if shutil.which("kustomize") else ["kubectl", "kustomize"]
GIT_URL = "https://git.example.invalid/fleet.git"
# The values that Azimuth's chart requires. The built-in chart reads only `nodeCidr`.
COMMON_VALUES: samples.Json = {
    "kubernetesVersion": "1.34.1", "machineImage": "ubuntu-24.04", "cloudCredentialsSecretName": "credentials",
    "controlPlane": {"machineFlavor": "m1.medium"},
    "nodeGroups": [{"name": "workers", "machineFlavor": "m1.medium", "machineCount": 3}]}

Files = dict[str, str]


@dataclass
class Scenario:
    description: str
    files: Files
    # The file in which `OLD_CIDR` is replaced with `NEW_CIDR`.
    changed_path: str
    # The commands that render the changed cluster once.
    baseline_commands: list[list[str]]
    max_ratio: int


def format_documents(manifests: list[samples.Json]) -> str:
    return "".join(f"---\n{yaml_text(manifest)}" for manifest in manifests)


def build_cidr_values(cidr: str) -> samples.Json:
    return {"clusterNetworking": {"internalNetwork": {"nodeCidr": cidr}}}


def build_overlays(count: int, base: list[samples.Json], patch_spec: samples.Json, rename_field: str) -> Files:
    """Returns `count` overlays of `base`. Each sets `rename_field` and patches the first object with `patch_spec`."""
    files = {"base/kustomization.yaml": "resources: [objects.yaml]\n", "base/objects.yaml": format_documents(base)}
    for index in range(count):
        files[f"clusters/c{index}/patch.yaml"] = yaml_text({**base[0], "spec": patch_spec})
        files[f"clusters/c{index}/kustomization.yaml"] = (
            f"{rename_field}: c{index}\nresources: [../../base]\npatches: [{{path: patch.yaml}}]\n")
    return files


def build_overlay_scenarios() -> list[Scenario]:
    objects, patch_spec = build_cluster_objects(), {"managedSubnets": [{"cidr": OLD_CIDR}]}
    return [Scenario(f"{OVERLAY_COUNT} overlays of {description}",
                     build_overlays(OVERLAY_COUNT, base, patch_spec, rename_field), "clusters/c0/patch.yaml",
                     [[*KUSTOMIZE_COMMAND, "clusters/c0"]], MAX_OVERLAY_RATIO)
            for description, base, rename_field in [("an OpenStackCluster", objects[:1], "namePrefix"),
                                                    ("six objects", objects, "namespace")]]


def build_flux_objects(chart_version: str, values: samples.Json) -> list[samples.Json]:
    source_reference = {"kind": "HelmRepository", "name": "edge"}
    chart = {"spec": {"chart": CHART_NAME, "version": chart_version, "sourceRef": source_reference}}
    return [
        samples.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", {
            "interval": "10m", "chart": chart, "values": values}),
        samples.manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", {
            "interval": "1h", "url": CHART_REPOSITORY_URL})]


def build_plain_releases(chart_version: str) -> Files:
    """HelmReleases in plain files"""
    text = format_documents(build_flux_objects(chart_version, COMMON_VALUES | build_cidr_values(OLD_CIDR)))
    return {f"clusters/c{index}/release.yaml": text.replace("namespace: default", f"namespace: c{index}")
            for index in range(RELEASE_COUNT)}


def build_release_overlays(chart_version: str) -> Files:
    """HelmReleases, one overlay each"""
    base = build_flux_objects(chart_version, COMMON_VALUES)
    return build_overlays(RELEASE_COUNT, base, {"values": build_cidr_values(OLD_CIDR)}, "namespace")


def build_application_set(chart_version: str) -> Files:
    """Applications of one ApplicationSet"""
    name = "{{ .path.basename }}"
    application_set = samples.manifest("argoproj.io/v1alpha1", "ApplicationSet", {
        "goTemplate": True,
        "generators": [{"git": {"repoURL": GIT_URL, "revision": "HEAD", "directories": [{"path": "clusters/*"}]}}],
        "template": {"metadata": {"name": name}, "spec": {
            "project": "default", "destination": {"name": "in-cluster", "namespace": name},
            "sources": [
                {"repoURL": CHART_REPOSITORY_URL, "chart": CHART_NAME, "targetRevision": chart_version,
                 "helm": {"valueFiles": ["$fleet/values.yaml", "$fleet/{{ .path.path }}/values.yaml"]}},
                {"repoURL": GIT_URL, "targetRevision": "HEAD", "ref": "fleet"}]}}})
    files = {f"clusters/c{index}/values.yaml": yaml_text(build_cidr_values(OLD_CIDR)) for index in range(RELEASE_COUNT)}
    return {**files, "values.yaml": yaml_text(COMMON_VALUES), "applications.json": json.dumps(application_set)}


RELEASE_BUILDERS: list[Callable[[str], Files]] = [build_plain_releases, build_release_overlays, build_application_set]


def package_builtin_chart(directory: str) -> Path:
    """Returns the path of an archive in `directory` whose chart renders a cluster of six objects."""
    template = format_documents(build_cluster_objects())
    for old_text, new_text in [(": edge\n", ": {{ .Release.Name }}\n"), (": default\n", ": {{ .Release.Namespace }}\n"),
                               (OLD_CIDR, "{{ .Values.clusterNetworking.internalNetwork.nodeCidr }}")]:
        template = template.replace(old_text, new_text)
    with tempfile.TemporaryDirectory() as chart_directory:
        write_files(chart_directory, {"Chart.yaml": f"apiVersion: v2\nname: {CHART_NAME}\nversion: 1.0.0\n",
                                      "templates/cluster.yaml": template})
        subprocess.check_output(["helm", "package", chart_directory, "--destination", directory])
    return Path(directory, f"{CHART_NAME}-1.0.0.tgz")


def build_release_scenarios(archive: Path) -> list[Scenario]:
    chart_version = archive.stem.removeprefix(f"{CHART_NAME}-")
    values = json.dumps(COMMON_VALUES | build_cidr_values(NEW_CIDR))
    command = ["helm", "template", "edge", str(archive), "--set-json", values]
    scenarios = []
    for build_files in RELEASE_BUILDERS:
        files = build_files(chart_version)
        changed_path = next(path for path, text in files.items() if OLD_CIDR in text)
        scenarios.append(Scenario(f"{RELEASE_COUNT} {build_files.__doc__}", files, changed_path, [command],
                                  MAX_RELEASE_RATIO))
    return scenarios


def verify_finding(check_command: list[str], directory: str, expected_path: str) -> None:
    """Exits unless the only denial is `EXPECTED_RULE` in `expected_path`."""
    result = subprocess.run([*check_command, "--format=json"], cwd=directory, capture_output=True, text=True, check=False)
    findings = json.loads(result.stdout)["findings"] if result.returncode == 1 else []
    denials = [(finding["rule"], finding["file"]) for finding in findings if finding["severity"] == "deny"]
    if denials != [(EXPECTED_RULE, expected_path)]:
        sys.exit(f"expected one {EXPECTED_RULE} denial in {expected_path}, got:\n{result.stdout}{result.stderr}")


def measure_change(check_command: list[str], scenario: Scenario, run_count: int) -> list[float]:
    """Returns the minimum CPU times of `check_command` and of each baseline command in milliseconds."""
    with tempfile.TemporaryDirectory() as directory:
        write_files(directory, scenario.files)
        commit(Path(directory), ".")
        subprocess.run(["git", "remote", "add", "origin", GIT_URL], cwd=directory, check=True)
        changed_text = scenario.files[scenario.changed_path].replace(OLD_CIDR, NEW_CIDR)
        write_files(directory, {scenario.changed_path: changed_text})
        verify_finding(check_command, directory, scenario.changed_path)
        # `measure_cpu_ms` accepts exit status 1, which is a failure for a baseline command.
        for command in scenario.baseline_commands:
            subprocess.check_output(command, cwd=directory)
        runs = [[measure_cpu_ms(command, directory) for command in [check_command, *scenario.baseline_commands]]
                for _ in range(run_count)]
        return [min(times_ms) for times_ms in zip(*runs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="path of the binary to measure, instead of a new release build")
    parser.add_argument("--chart", type=Path, metavar=f"{CHART_NAME}-VERSION.tgz",
                        help="archive of Azimuth's chart, instead of the built-in chart of six objects")
    parser.add_argument("--runs", type=int, default=5, help="runs per input; the minimum time is reported")
    options = parser.parse_args()
    binary = str(options.binary.resolve()) if options.binary else release_binary()

    print("| input | `check`, ms | baseline, ms | ratio | limit |\n|---|---|---|---|---|")
    is_over_limit = False
    with tempfile.TemporaryDirectory() as charts_directory:
        archive = (Path(shutil.copy(options.chart, charts_directory)) if options.chart
                   else package_builtin_chart(charts_directory))
        check_command = [binary, "check", "--old-rev=HEAD", f"--charts={charts_directory}", "."]
        for scenario in build_overlay_scenarios() + build_release_scenarios(archive):
            check_ms, *baseline_times_ms = measure_change(check_command, scenario, options.runs)
            ratio = check_ms / sum(baseline_times_ms)
            is_over_limit |= ratio > scenario.max_ratio
            baseline = " + ".join(f"{command[0]} {time_ms:.0f}"
                                  for command, time_ms in zip(scenario.baseline_commands, baseline_times_ms, strict=True))
            print(f"| {scenario.description} | {check_ms:.0f} | {baseline} | {ratio:.1f} | {scenario.max_ratio} |",
                  flush=True)
    if is_over_limit:
        sys.exit("a ratio exceeds its limit")


if __name__ == "__main__":
    main()
