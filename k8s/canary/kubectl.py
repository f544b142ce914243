"""Reads and patches a cluster's objects with the operator's own kubectl and credentials."""

import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from loadtest.errors import BenchError

Object = dict[str, Any]

_POLL_S = 1


@dataclass(frozen=True)
class Kubectl:
    namespace: str
    context: str | None
    patience_s: float
    """How long a controller may take to act on a change."""

    def get(self, kind: str, name: str) -> Object:
        return self._run("get", "--", kind, name)

    def patch(self, kind: str, name: str, operations: list[Object]) -> None:
        self._run("patch", "--type=json", f"--patch={json.dumps(operations)}", "--", kind, name)

    def wait(self, kind: str, name: str, obstacle: Callable[[Object], str | None]) -> None:
        """Until `obstacle` finds none in the object."""
        deadline = time.monotonic() + self.patience_s
        while found := obstacle(self.get(kind, name)):
            if time.monotonic() > deadline:
                raise BenchError(f"after {self.patience_s:g} s, {name} {found}")
            time.sleep(_POLL_S)

    def _run(self, *arguments: str) -> Object:
        command = ["kubectl", f"--namespace={self.namespace}", "--request-timeout=20s"]
        if self.context:
            command.append(f"--context={self.context}")
        try:
            done = subprocess.run(
                [*command, "--output=json", *arguments],
                capture_output=True,
                text=True,
                process_group=0,  # A second Ctrl-C must not reach the kubectl that rolls back.
            )
        except OSError as error:
            raise BenchError(f"cannot run kubectl: {error.strerror}; put it on PATH") from None
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise BenchError(f"kubectl {arguments[0]}: {last_line}")
        found: Object = json.loads(done.stdout)
        return found
