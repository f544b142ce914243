"""`callseal serve`."""

import argparse
import os
import re
from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import SecretStr
from typer import Option

from serve.calibration import Calibration
from serve.config import Scale, ServerConfig, TruncationPolicy
from serve.engine.platform import uses_gpu
from serve.errors import StartupError
from serve.model.dialects import DIALECTS
from serve.model.hub import find_model
from serve.request import OnTruncation

_SCALE = "N|MIN:MAX"


def serve(
    model: Annotated[str, typer.Argument(help="A Hugging Face name, or a folder.")],
    engine_flags: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- VLLM_FLAGS]", help="Passed to vLLM's engine."),
    ] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    replicas: Annotated[str, Option(metavar=_SCALE, help="How many engines to run.")] = "1",
    grammar_replicas: Annotated[
        str, Option(metavar=_SCALE, help="How many grammar service replicas to run.")
    ] = f"1:{max(1, (os.cpu_count() or 1) // 8)}",
    tensor_parallel_size: Annotated[int, Option(min=1, help="GPUs for each engine.")] = 1,
    redis: Annotated[
        str | None,
        Option(metavar="URL", envvar="CALLSEAL_REDIS", help="Keep automata in Redis, not on disk."),
    ] = None,
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", envvar="CALLSEAL_API_KEY", help="Require this bearer token."),
    ] = None,
    dialect: Annotated[
        str | None,
        Option(
            metavar="|".join(DIALECTS), help="How calls are written. Read from the chat template."
        ),
    ] = None,
    on_truncation: Annotated[
        OnTruncation, Option(help="What becomes of a cut call, unless the request says.")
    ] = "close",
    never_close: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Never deliver a cut call to these tools. Repeatable."),
    ] = None,
    jump: Annotated[
        Literal["auto", "off"],
        Option(help="off decodes forced text one token at a time, for comparison."),
    ] = "auto",
    verbose: Annotated[bool, Option("--verbose", help="Show Ray's and vLLM's logs.")] = False,
    guess: Annotated[
        Literal["auto", "off"],
        Option(help="auto checks guessed keys and values in one step, where the engine can."),
    ] = "auto",
    calibration: Annotated[
        Path | None,
        Option(metavar="FILE", help="Temperatures for choice logprobs, from `bench calibrate`."),
    ] = None,
) -> None:
    """Serve a model behind an OpenAI-compatible API."""
    uses_gpu()  # Says what to install, before an import of it fails.
    from serve.cli.launch import check_port, launch

    flags = engine_flags or []
    naming = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    naming.add_argument("--revision")
    naming.add_argument("--served-model-name", nargs="+", default=[model])
    names, _ = naming.parse_known_args(flags)
    if dialect and dialect not in DIALECTS:
        raise StartupError(f"--dialect is one of {', '.join(DIALECTS)}, not {dialect!r}")
    if redis and not redis.startswith(("redis://", "rediss://", "unix://")):
        raise StartupError("--redis takes a URL that begins redis://, rediss:// or unix://")
    engines, compilers = (
        _scale("--replicas", replicas),
        _scale("--grammar-replicas", grammar_replicas),
    )
    temperatures = Calibration.read(calibration) if calibration else Calibration()
    if temperatures.model not in (None, *names.served_model_name):
        raise StartupError(
            f"{calibration} was fitted on {temperatures.model!r}, which is not served here; "
            'fit it again, or take "model" out of the file'
        )
    check_port(host, port)
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    config = ServerConfig(
        model=str(find_model(model, names.revision)),
        served_names=tuple(names.served_model_name),
        store_directory=Path(cache, "callseal"),
        redis_url=SecretStr(redis) if redis else None,
        api_key=SecretStr(api_key) if api_key else None,
        replicas=engines,
        grammar_replicas=compilers,
        tensor_parallel_size=tensor_parallel_size,
        dialect=dialect,
        truncation=TruncationPolicy(default=on_truncation, never_close=tuple(never_close or ())),
        jump=jump,
        guess=guess,
        calibration=temperatures,
        engine_flags=tuple(flags),
    )
    launch(config, host, port, verbose)


def _scale(flag: str, text: str) -> Scale:
    bounds = re.fullmatch(r"([1-9][0-9]*)(?::([1-9][0-9]*))?", text)
    if not bounds or int(bounds[2] or bounds[1]) < int(bounds[1]):
        raise StartupError(f"{flag} takes a count such as 2, or a range such as 1:4, not {text!r}")
    return Scale(int(bounds[1]), int(bounds[2] or bounds[1]))
