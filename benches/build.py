"""Builds the binary that the benchmarks measure."""

import json
import subprocess
from pathlib import Path


def release_binary() -> str:
    build = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    output = subprocess.run(build, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True).stdout
    return str(next(filter(None, (json.loads(line).get("executable") for line in output.splitlines()))))
