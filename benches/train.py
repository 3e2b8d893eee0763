#!/usr/bin/env python3
"""Gives a binary the work that a profile-guided build optimises for. What never runs here is compiled for size."""

import argparse
import http.client
import json
import ssl
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import samples
from check import yaml_text
from cluster_api import build_cluster_objects, build_files
from migrate import build_many_files
from plan import upgrade_files
from scaling import write_files
from topology import EXAMPLES, copies
from webhook import serving

GADGET_CRD = Path(__file__).resolve().parent.parent / "tests" / "it" / "schema" / "gadget.yaml"
GADGET_SPEC = {"owner": "ops", "port": 443, "mode": "Fast", "code": "12ab", "range": {"min": 1, "max": 3},
               "formats": {"cidr": "10.0.0.0/8"}, "ports": [{"port": 80}, {"port": 443}]}
BYTES_PER_SAMPLE = 15_000_000


def serve(binary: Path, folder: Path) -> None:
    with serving(str(binary), folder) as (server, _):
        address, trust = server.url.removeprefix("https://"), ssl.create_default_context(cafile=folder / "certs" / "ca.crt")
        for name, body in samples.reviews().items():
            with closing(http.client.HTTPSConnection(address, context=trust, timeout=60)) as connection:
                for _ in range(BYTES_PER_SAMPLE // len(body)):
                    connection.request("POST", samples.path(name), body, {"Content-Type": "application/json"})
                    if "response" not in json.load(connection.getresponse()):
                        sys.exit(f"{name} was not reviewed")


def check(binary: Path, folder: Path) -> None:
    clusters = [samples.openstack(), samples.openstack(cidr="lan"), samples.powervs(), samples.machine_template()]
    gadget = samples.manifest("example.com/v1", "Gadget", GADGET_SPEC)
    for name, manifest in [*enumerate(clusters), ("gadgets", gadget)]:
        text = yaml_text(manifest).replace("namespace: default", f"namespace: n{name}")
        (folder / f"{name}.yaml").write_text(copies(text, 2000))
    (folder / "topology.yaml").write_text((EXAMPLES / "class.yaml").read_text() + copies((EXAMPLES / "edge.yaml").read_text(), 500))
    # Only the gadgets have a schema, so that run is repeated to give it weight.
    for arguments in [[], ["--old=.", "--format=json"], ["--format=sarif"], *[[f"--crds={GADGET_CRD}"]] * 3]:
        ran = subprocess.run([binary, "check", ".", *arguments], cwd=folder, stdout=subprocess.DEVNULL)
        if ran.returncode not in (0, 1):
            sys.exit(f"check {' '.join(arguments)} came to no verdict")


def run_cluster_api_commands(binary: Path, directory: Path) -> None:
    """Runs `check` and `plan` on an upgrade of whole clusters, and `migrate` on v1beta1 objects."""
    files = build_files(build_cluster_objects(), 300, "edge")
    write_files(str(directory / "old"), files)
    write_files(str(directory / "new"), upgrade_files(files))
    write_files(str(directory / "v1beta1"), build_many_files(1000))
    for arguments in [["check", "new"], ["plan", "new", "--old=old"], ["migrate", "v1beta1"]]:
        result = subprocess.run([binary, *arguments], cwd=directory, capture_output=True, text=True)
        if result.returncode not in (0, 1):
            sys.exit(f"{' '.join(arguments)} failed with exit status {result.returncode}:\n{result.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    for work in (serve, check, run_cluster_api_commands):
        with tempfile.TemporaryDirectory() as folder:
            work(binary, Path(folder))


if __name__ == "__main__":
    main()
