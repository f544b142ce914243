"""The few vLLM flags that Callseal must know before vLLM is there to parse them.

Each is read in every spelling that vLLM takes. Flags that hide the number of workers are refused.
"""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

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


def _count(text: str) -> int:
    try:
        if (count := int(text)) > 0:
            return count
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a count of 1 or more, not {text!r}")


_OPTIONS: dict[tuple[str, ...], dict[str, Any]] = {
    ("--revision",): {},
    ("--served-model-name",): {"nargs": "+"},
    ("--tensor-parallel-size", "-tp"): {"type": _count},
    ("--pipeline-parallel-size", "-pp"): {"type": _count, "default": 1},
    ("--data-parallel-size", "-dp"): {"type": _count, "default": 1},
    ("--prefill-context-parallel-size", "-pcp"): {"type": _count, "default": 1},
    ("--distributed-executor-backend",): {},
    # The rest are read only by `_refuse_outside_workers`.
    ("--nnodes", "-n"): {"type": _count, "default": 1},
    ("--data-parallel-size-local", "-dpl"): {"type": int},
    ("--data-parallel-rank", "-dpn"): {},
    ("--data-parallel-backend", "-dpb"): {},
    ("--data-parallel-external-lb", "-dpe"): {"action": "store_true"},
    ("--data-parallel-hybrid-lb", "-dph"): {"action": "store_true"},
    ("--data-parallel-multi-port-external-lb", "-dpm"): {"action": "store_true"},
}
_NAMES = [name for names in _OPTIONS for name in names]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StartupError(f"vLLM engine flags: {message}")


def read_flags(flags: Sequence[str]) -> EngineFlags:
    parser = _Parser(add_help=False, allow_abbrev=False)
    if any(flag.partition("=")[0] == "--config" for flag in flags):
        parser.error(
            "--config cannot be used, since Callseal must see the flags to reserve the GPUs; "
            "put what the file holds in `engine_flags`"
        )
    for names, settings in _OPTIONS.items():
        parser.add_argument(*names, **settings)
    known, _ = parser.parse_known_args([_spelt_out(flag) for flag in flags])
    _refuse_outside_workers(known, parser)
    return EngineFlags(*(getattr(known, field) for field in EngineFlags._fields))


def _spelt_out(word: str) -> str:
    """vLLM takes underscores in a flag's name, and any beginning that only one flag has."""
    name, equals, value = word.partition("=")
    if not name.startswith("-") or " " in name:
        return word
    name = name.replace("_", "-") if name.startswith("--") else name
    meant = [name] if name in _NAMES else [each for each in _NAMES if each.startswith(name)]
    # argparse would take an unknown flag with a space in its value for one more served name.
    return meant[0] + equals + value if len(meant) == 1 else name


def _refuse_outside_workers(known: argparse.Namespace, parser: _Parser) -> None:
    local = known.data_parallel_size_local
    outside = {
        "--nnodes above 1": known.nnodes > 1,
        "--data-parallel-size-local that differs from --data-parallel-size": (
            local not in (None, known.data_parallel_size)
        ),
        "--data-parallel-rank": known.data_parallel_rank is not None,
        "--data-parallel-backend ray": known.data_parallel_backend == "ray",
        "--data-parallel-external-lb": known.data_parallel_external_lb,
        "--data-parallel-hybrid-lb": known.data_parallel_hybrid_lb,
        "--data-parallel-multi-port-external-lb": known.data_parallel_multi_port_external_lb,
        "--distributed-executor-backend external_launcher": (
            known.distributed_executor_backend == "external_launcher"
        ),
    }
    for flag, is_given in outside.items():
        if is_given:
            parser.error(
                f"{flag} cannot be used: it needs workers outside the GPUs that Callseal reserves. "
                "Raise `replicas`, or span nodes with --distributed-executor-backend ray"
            )
