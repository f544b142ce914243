"""The real programs that these tests run. `make tools` fetches them."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.machine import lacks

ROOT = Path(__file__).parents[2]
K8S = ROOT / "k8s"
_FETCHED = ROOT / ".tools/kubernetes/bin", ROOT / ".tools/prometheus/usr/bin"
PATH = os.pathsep.join([*map(str, _FETCHED), os.environ["PATH"]])


def find(program):
    return shutil.which(program, path=PATH) or lacks(f"{program}; see `make tools`")


def run(program, *arguments, **options):
    command = [find(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
