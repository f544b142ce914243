"""Asks `callseal bench compare` whether the new deployment is worse than the baseline."""

import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loadtest.errors import BenchError, CheckFailed, Status

_CALLSEAL = Path(sysconfig.get_path("scripts"), "callseal")


@dataclass(frozen=True)
class Gate:
    baseline: Path
    url: str
    flags: Sequence[str] = ()

    def __call__(self) -> None:
        """Returns only on a verdict of `pass`. A status of 0 is not enough: `--help` gives one."""
        with tempfile.TemporaryDirectory() as folder:
            verdict = Path(folder, "canary.json")
            ours = [f"--url={self.url}", f"--json={verdict}", "--", str(self.baseline)]
            status = subprocess.call([_CALLSEAL, "bench", "compare", *self.flags, *ours])
            if status == Status.FAILED:
                raise CheckFailed("the new deployment is worse than the baseline")
            if status or not verdict.exists():
                raise BenchError("`callseal bench compare` gave no verdict")
