"""The command lines of Callseal and of stock vLLM, with the same engine settings."""

import argparse
import os
import sys
from collections.abc import Sequence

from loadtest.errors import BenchError
from loadtest.speed.servers import Server
from loadtest.speed.settings import Peer
from serve.engine.flags import read_flags
from serve.engine.platform import default_flags, prepare_process
from serve.model.hub import find_model

# Not the scripts: they may not be on PATH, and the `vllm` one fails in the CPU build.
_CALLSEAL = (sys.executable, "-P", "-c", "from serve.cli.main import main; main()", "serve")
_VLLM = (sys.executable, "-P", "-m", "vllm.entrypoints.openai.api_server")

_KEYS = ("CALLSEAL_API_KEY", "VLLM_API_KEY")
_LOOPBACK = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
# llguidance cannot read the structural tags that vLLM's tool parsers write. Without those, vLLM
# turns the tools of a `required` request into one JSON Schema, which llguidance does enforce.
_WITHOUT_STRUCTURAL_TAGS = {"VLLM_ENFORCE_STRICT_TOOL_CALLING": "0"}
_PARALLEL = ("--tensor-parallel-size", "-tp")
_BACKEND = "--structured-outputs-config.backend"


def callseal_server(
    label: str, model: str, own_flags: Sequence[str], engine_flags: Sequence[str]
) -> Server:
    # Callseal reserves the GPUs by this flag of its own, and hands it on to vLLM.
    parallel, rest = take_count(engine_flags, *_PARALLEL)
    sizing = [_PARALLEL[0], str(parallel)] if parallel else []
    return Server(label, [*_CALLSEAL, model, *sizing, *own_flags, "--", *rest], _environment())


def stock_servers(
    peers: Sequence[Peer],
    model: str,
    tool_parser: str,
    speculation: str,
    engine_flags: Sequence[str],
) -> list[Server]:
    """Changes this process's environment as a Callseal replica changes its own."""
    if not peers:
        return []
    flags = read_flags(engine_flags)
    prepare_process(flags.workers(1))
    folder = find_model(model, flags.revision)
    strictest = [
        *_VLLM,
        *("--model", str(folder), "--served-model-name", model, "--host", "127.0.0.1"),
        *("--enable-auto-tool-choice", "--tool-call-parser", tool_parser),
        *("--tool-strict-level", "parameter"),
        *("--enable-prompt-tokens-details", "--disable-log-stats"),
        "--disable-uvicorn-access-log",
        *default_flags(),
        *engine_flags,
    ]
    compact = ["--structured-outputs-config.disable_any_whitespace", "true"]
    particular: dict[Peer, tuple[list[str], dict[str, str]]] = {
        Peer.XGRAMMAR: ([_BACKEND, "xgrammar"], {}),
        Peer.LLGUIDANCE: ([_BACKEND, "guidance"], _WITHOUT_STRUCTURAL_TAGS),
        Peer.LLGUIDANCE_COMPACT: ([_BACKEND, "guidance", *compact], _WITHOUT_STRUCTURAL_TAGS),
        Peer.NGRAM: ([_BACKEND, "xgrammar", "--speculative-config", speculation], {}),
    }
    environment = _environment() | _LOOPBACK
    return [
        Server(peer.value, [*strictest, *particular[peer][0]], environment | particular[peer][1])
        for peer in peers
    ]


def take_count(flags: Sequence[str], *names: str) -> tuple[int | None, list[str]]:
    value, rest = _take(flags, *names)
    if value is not None and not (value.isdecimal() and int(value)):
        raise BenchError(f"the engine flag {names[0]} takes a count, not {value!r}")
    return int(value) if value else None, rest


def _take(flags: Sequence[str], name: str, *aliases: str) -> tuple[str | None, list[str]]:
    """One flag's value, and the other flags."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    underscored = "--" + name[2:].replace("-", "_")  # vLLM takes both spellings.
    parser.add_argument(*{name, underscored, *aliases}, dest="value", nargs="?", const="")
    found, rest = parser.parse_known_args(flags)
    return found.value, rest


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _KEYS}
