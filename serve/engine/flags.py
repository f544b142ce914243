"""The few vLLM flags that Callseal must know before vLLM is there to parse them."""

import argparse
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from serve.errors import StartupError


class EngineFlags(NamedTuple):
    revision: str | None
    served_model_name: list[str] | None
    tensor_parallel_size: int | None
    pipeline_parallel_size: int
    data_parallel_size: int
    prefill_context_parallel_size: int
    distributed_executor_backend: str | None

    def workers(self, tensor_parallel_size: int) -> int:
        """How many one engine starts. Each takes a GPU."""
        width = self.tensor_parallel_size or tensor_parallel_size
        depth = self.pipeline_parallel_size * self.prefill_context_parallel_size
        return width * depth * self.data_parallel_size


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StartupError(f"vLLM engine flags: {message}")


def read_flags(flags: Sequence[str]) -> EngineFlags:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--revision")
    parser.add_argument("--served-model-name", nargs="+")
    parser.add_argument("--tensor-parallel-size", "-tp", type=int)
    parser.add_argument("--pipeline-parallel-size", "-pp", type=int, default=1)
    parser.add_argument("--data-parallel-size", "-dp", type=int, default=1)
    parser.add_argument("--prefill-context-parallel-size", "-pcp", type=int, default=1)
    parser.add_argument("--distributed-executor-backend")
    known, _ = parser.parse_known_args([_with_dashes(flag) for flag in flags])
    return EngineFlags(**vars(known))


def _with_dashes(flag: str) -> str:
    """vLLM takes underscores in a flag's name too."""
    name, equals, value = flag.partition("=")
    return name.replace("_", "-") + equals + value if flag.startswith("--") else flag
