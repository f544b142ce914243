"""`callseal serve`. A flag that is not given is None, and leaves its setting to the others."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from serve.config import Launch, ModelConfig, Placement, ServerConfig
from serve.engine.flags import read_flags
from serve.engine.lora_files import find_adapters
from serve.engine.platform import uses_gpu
from serve.model.families import DIALECTS
from serve.model.hub import find_model
from serve.request import OnOverride, OnTruncation
from serve.settings.command_line import read_command_line
from serve.settings.environment import read_environment, unread_variables
from serve.settings.file import read_file
from serve.settings.layers import Layer, dotted
from serve.settings.load import load
from serve.settings.secrets import require_key, with_vllms_key
from serve.settings.vllm_values import read_json, read_lora_modules

_SCALE = "N|MIN:MAX"
_Switch = Literal["auto", "off"] | None


def _option(text: str, default: str | bool = False, metavar: str | None = None) -> Any:
    return Option(help=text, show_default=default, metavar=metavar)


def _json_list(flag: str, text: str | None) -> tuple[str, Any]:
    return flag, read_json(flag, text, list)


def serve(
    model: Annotated[
        str | None, typer.Argument(help="A Hugging Face name, or a folder. Or name it in --config.")
    ] = None,
    engine_flags: Annotated[
        list[str] | None,
        typer.Argument(metavar="[VLLM_FLAGS]", help="Any others that `vllm serve` takes."),
    ] = None,
    host: Annotated[str | None, _option("The address to listen on.", "127.0.0.1")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, show_default="8000")] = None,
    replicas: Annotated[str | None, _option("How many engines to run.", "1", _SCALE)] = None,
    grammar_replicas: Annotated[
        str | None,
        _option("How many grammar service replicas to run.", "up to one for 8 cores", _SCALE),
    ] = None,
    tensor_parallel_size: Annotated[
        int | None, Option(min=1, help="GPUs for each engine.", show_default="1")
    ] = None,
    redis: Annotated[
        str | None, _option("Keep automata in Redis, not on disk.", "$CALLSEAL_REDIS", "URL")
    ] = None,
    api_key: Annotated[
        str | None, _option("Require this bearer token.", "$CALLSEAL_API_KEY", "KEY")
    ] = None,
    more_api_keys: Annotated[list[str] | None, Option(hidden=True)] = None,
    lora_modules: Annotated[
        list[str] | None,
        Option(metavar="NAME=PATH...", help="LoRA adapters, each served as a model."),
    ] = None,
    chat_template: Annotated[
        str | None, _option("In place of the model's.", metavar="FILE")
    ] = None,
    default_chat_template_kwargs: Annotated[
        str | None, _option("Template variables, unless the request says.", metavar="JSON")
    ] = None,
    allowed_origins: Annotated[
        str | None, _option("The origins whose pages may call, as a list.", "none", "JSON")
    ] = None,
    allowed_methods: Annotated[str | None, Option(hidden=True)] = None,
    allowed_headers: Annotated[str | None, Option(hidden=True)] = None,
    allow_credentials: Annotated[bool, Option("--allow-credentials", hidden=True)] = False,
    otlp_traces_endpoint: Annotated[
        str | None, _option("Send OpenTelemetry traces there.", metavar="URL")
    ] = None,
    dialect: Annotated[
        str | None,
        _option(f"How calls are written: {', '.join(DIALECTS)}.", "detected", "NAME"),
    ] = None,
    on_truncation: Annotated[
        OnTruncation | None,
        _option("What becomes of a cut call, unless the request says.", "finish"),
    ] = None,
    on_override: Annotated[
        OnOverride | None,
        _option("What becomes of a call with a bent value, unless the request says.", "retry"),
    ] = None,
    never_close: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Never deliver a cut call to these tools. Repeatable."),
    ] = None,
    always_close: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Close and deliver these tools' unfinished calls. Repeatable."),
    ] = None,
    jump: Annotated[
        _Switch, _option("off decodes forced text one token at a time, for comparison.", "auto")
    ] = None,
    verbose: Annotated[bool, Option("--verbose", help="Show Ray's and vLLM's logs.")] = False,
    guess: Annotated[
        _Switch,
        _option("auto checks guessed keys and values in one step, where the engine can.", "auto"),
    ] = None,
    calibration: Annotated[
        Path | None,
        Option(metavar="FILE", help="Temperatures for choice logprobs, from `bench calibrate`."),
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", envvar="CALLSEAL_CONFIG", help="Settings in YAML. Flags win."),
    ] = None,
    allow_unauthenticated: Annotated[
        bool, Option("--allow-unauthenticated", help="Listen beyond loopback without a key.")
    ] = False,
    ray_address: Annotated[
        str | None, Option(metavar="HOST:PORT|auto", help="Join this Ray cluster.")
    ] = None,
    ingress_replicas: Annotated[
        str | None, _option("How many processes serve HTTP.", "1", _SCALE)
    ] = None,
    max_running: Annotated[
        int | None, _option("Requests that one engine takes at once.", "256", "N")
    ] = None,
    max_queued: Annotated[
        int | None, _option("Requests that may wait; the next gets HTTP 429.", "256", "N")
    ] = None,
    request_seconds: Annotated[
        float | None, _option("After this, a reply is closed as by its budget.", "600", "S")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any setting, as limits.tools=64. Repeatable."),
    ] = None,
) -> None:
    """Serve models behind an OpenAI-compatible API."""
    if model and model.startswith("-"):  # The model is in the file, and this is vLLM's first flag.
        engine_flags = [model, *(engine_flags or ())]
        model = None
    template_defaults = read_json(
        "--default-chat-template-kwargs", default_chat_template_kwargs, dict
    )
    flags = {
        "model": ("MODEL", model),
        "engine_flags": ("vLLM's flags", engine_flags),
        "host": ("--host", host),
        "port": ("--port", port),
        "replicas": ("--replicas", replicas),
        "grammar_replicas": ("--grammar-replicas", grammar_replicas),
        "ingress_replicas": ("--ingress-replicas", ingress_replicas),
        "tensor_parallel_size": ("--tensor-parallel-size", tensor_parallel_size),
        "redis_url": ("--redis", redis or None),
        "api_key": ("--api-key", api_key or None),
        "more_api_keys": ("--api-key", more_api_keys),
        "adapters": ("--lora-modules", read_lora_modules(lora_modules)),
        "chat_template": ("--chat-template", chat_template),
        "template_defaults": ("--default-chat-template-kwargs", template_defaults),
        "cors.origins": _json_list("--allowed-origins", allowed_origins),
        "cors.methods": _json_list("--allowed-methods", allowed_methods),
        "cors.headers": _json_list("--allowed-headers", allowed_headers),
        "cors.credentials": ("--allow-credentials", allow_credentials or None),
        "otlp_traces_endpoint": ("--otlp-traces-endpoint", otlp_traces_endpoint),
        "dialect": ("--dialect", dialect),
        "truncation.default": ("--on-truncation", on_truncation),
        "on_override": ("--on-override", on_override),
        "truncation.never_close": ("--never-close", never_close),
        "truncation.always_close": ("--always-close", always_close),
        "jump": ("--jump", jump),
        "guess": ("--guess", guess),
        "verbose": ("--verbose", verbose or None),
        "calibration": ("--calibration", calibration),
        "allow_unauthenticated": ("--allow-unauthenticated", allow_unauthenticated or None),
        "ray_address": ("--ray-address", ray_address),
        "max_running": ("--max-running", max_running),
        "max_queued": ("--max-queued", max_queued),
        "limits.request_seconds": ("--request-seconds", request_seconds),
    }
    compilers = f"1:{max(1, (os.cpu_count() or 1) // 8)}"
    layers = [
        Layer({"grammar_replicas": compilers}, dotted),
        *([read_file(config)] if config else []),
        read_environment(os.environ),
        *read_command_line(flags, settings or ()),
    ]
    for name in unread_variables(os.environ):
        typer.echo(f"Warning: {name} is no setting, and has no effect.", err=True)
    loaded, where = load(layers)
    _run(with_vllms_key(os.environ, loaded), where)


def _run(config: ServerConfig, where: Launch) -> None:
    if not where.ray_address:
        uses_gpu()  # Says what to install, before an import of it fails.
    from serve.cli.launch import check_port, is_loopback, launch

    if where.ray_address:
        config = config.model_copy(update={"on_cluster": True})
    else:
        check_port(where.host, where.port)
        if not is_loopback(where.host):
            require_key(config, f"other machines can reach {where.host}, and there is no API key")
        config = _on_this_machine(config)
    launch(config, where)


def _on_this_machine(config: ServerConfig) -> ServerConfig:
    """Models are downloaded here, where errors can be seen. A placement would never be met."""

    def located(model: ModelConfig) -> ModelConfig:
        folder = find_model(model.model, read_flags(model.engine_flags).revision)
        found = {"model": str(folder), "adapters": find_adapters(model.adapters, folder)}
        return model.model_copy(update=found | {"placement": Placement()})

    anywhere = dict.fromkeys(("ingress_placement", "grammar_placement"), Placement())
    return config.model_copy(update={"models": tuple(map(located, config.models)), **anywhere})
