"""Everything that an operator chooses about a deployment."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
)

from serve import deadlines
from serve.calibration import Calibration
from serve.model.dialect import Dialect
from serve.request import WORK_LIMIT, OnOverride, OnTruncation, OnUnsupported, Request, Tool

_JSON_LITERAL = r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?"


class _Section(BaseModel):
    # An error must not quote its input, which may hold a secret.
    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False
    )


class TruncationPolicy(_Section):
    default: OnTruncation = "finish"
    allowance: NonNegativeInt = 256
    """Tokens that the model may choose beyond the budget, to finish a call or an answer."""
    never_close: tuple[str, ...] = ()
    always_close: tuple[str, ...] = ()

    def resolve(self, tool: str | None, wanted: OnTruncation | None) -> OnTruncation:
        policy = wanted or self.default
        return "drop" if policy == "close" and _matches(tool, self.never_close) else policy

    def always_closes(self, tool: str) -> bool:
        return _matches(tool, self.always_close) and not _matches(tool, self.never_close)

    def holds_calls(self, request: Request) -> bool:
        """Whether a call of this request may be kept from its stream while it is written."""

        def is_held(tool: Tool) -> bool:
            finishes = self.resolve(tool.name, tool.on_truncation or request.on_truncation)
            withholds = finishes == "finish" and not self.always_closes(tool.name)
            return withholds or (tool.on_override or request.on_override) != "force"

        return any(is_held(tool) and not tool.eager for tool in request.callable_tools)


def _matches(tool: str | None, globs: tuple[str, ...]) -> bool:
    return tool is not None and any(fnmatchcase(tool, glob) for glob in globs)


class ReasoningPolicy(_Section):
    reserve: NonNegativeInt = 128
    """Tokens of the budget that thinking must leave for a required call or format."""
    template_options: tuple[str, ...] = (
        "enable_thinking",
        "thinking",
        "clear_thinking",
        "preserve_thinking",
        "reasoning_effort",
    )
    """The `chat_template_kwargs` that clients may send."""
    preamble: NonNegativeInt | None = None
    """Tokens of prose that may lead up to a call when answers have a format."""


class Limits(_Section):
    body_bytes: PositiveInt = 16 * 2**20
    body_seconds: PositiveFloat = 10.0
    nesting: Annotated[int, Field(gt=0, le=200)] = 200
    """The JSON parser goes no deeper."""
    messages: PositiveInt = 20_000
    tools: PositiveInt = 1024
    choices: PositiveInt = 16
    prompts: PositiveInt = 256
    images: PositiveInt = 64
    image_bytes: PositiveInt = 8 * 2**20
    image_pixels: PositiveInt = 2**24
    """Of one image. All of a request's together may have eight times as many."""
    steps: PositiveInt = WORK_LIMIT
    request_seconds: PositiveFloat = 600.0


class Scale(NamedTuple):
    """How many replicas a deployment has. Between unequal bounds, it follows the load."""

    least: PositiveInt = 1
    most: PositiveInt = 1


def _read_scale(given: Any) -> Any:
    if isinstance(given, dict):
        return given
    text = ":".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    bounds = re.fullmatch(r"([1-9][0-9]{0,5})(?::([1-9][0-9]{0,5}))?", text)
    if not bounds:
        raise ValueError("give a count such as 2, or a range such as 1:4")
    return Scale(int(bounds[1]), int(bounds[2] or bounds[1]))


def _check_scale(scale: Scale) -> Scale:
    if scale.least > scale.most:
        raise ValueError("give the lower bound first, as in 1:4")
    return scale


def _read_switch(given: Any) -> Any:
    """The YAML parsers of Ray and KubeRay make a boolean of a bare `off`."""
    return "off" if given == "false" else given


_Replicas = Annotated[Scale, BeforeValidator(_read_scale), AfterValidator(_check_scale)]
_Switch = Annotated[Literal["auto", "off"], BeforeValidator(_read_switch)]


class Autoscaling(_Section):
    target: PositiveFloat = 32
    """Requests under way for each replica, past which a deployment grows."""
    up_seconds: NonNegativeFloat = 10
    down_seconds: NonNegativeFloat = 600
    """Long, because an engine takes minutes to bring back, and its prefix cache is lost."""
    window_seconds: Annotated[float, Field(gt=10)] = 30
    """The load is averaged over this. Ray reports it every 10 seconds."""


class IngressAutoscaling(Autoscaling):
    target: PositiveFloat = 64


class GrammarAutoscaling(Autoscaling):
    target: PositiveFloat = 4


class Placement(_Section):
    """What each replica asks of Ray's scheduler, besides its GPUs."""

    cpus: NonNegativeFloat = 0
    resources: dict[str, PositiveFloat] = {}
    labels: dict[str, str] = {}


class Health(_Section):
    period_seconds: PositiveFloat = 5
    timeout_seconds: PositiveFloat = 30


def _check_origin(origin: str) -> str:
    """A browser sends it in lower case and with no path, and any other would never match."""
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\sA-Z*?#]+", origin):
        raise ValueError("give * or an origin, such as https://app.example.com, with no path")
    return origin


class Cors(_Section):
    origins: tuple[Annotated[str, AfterValidator(_check_origin)], ...] = ()
    methods: tuple[str, ...] = ("*",)
    headers: tuple[str, ...] = ("*",)
    credentials: bool = False


def _check_endpoint(endpoint: str) -> str:
    if not re.fullmatch(r"(?:(?:https?|grpc)://[^/\s]+(?:/\S*)?|[^/\s]+:[0-9]+)", endpoint):
        raise ValueError(
            "give one such as http://collector:4317 or http://collector:4318/v1/traces"
        )
    return endpoint


def _with_types(value: Any) -> Any:
    """Settings arrive as text, and to a template "false" is true."""
    if isinstance(value, dict):
        return {key: _with_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_types, value))
    is_literal = isinstance(value, str) and re.fullmatch(_JSON_LITERAL, value)
    return json.loads(value) if is_literal else value


_Text = Annotated[str, Field(min_length=1)]


class ModelConfig(_Section):
    """What each model has to itself."""

    model: str
    """What vLLM loads: a folder, or a name on the Hugging Face hub."""
    served_names: tuple[str, ...]
    """What clients may call it."""
    adapters: dict[_Text, _Text] = {}
    """LoRA adapters, each a model to clients: its name, and its folder or its name on the hub."""
    chat_template: str | None = None
    """The text of one, in place of the model's."""
    template_defaults: Annotated[dict[str, Any], AfterValidator(_with_types)] = {}
    """For the template's variables, where a request does not set them."""
    replicas: _Replicas = Scale()
    tensor_parallel_size: PositiveInt = 1
    dialect: str | None = None
    jump: _Switch = "auto"
    guess: _Switch = "auto"
    calibration: Calibration = Calibration()
    engine_flags: tuple[str, ...] = ()
    device: Literal["auto", "gpu", "cpu"] = "auto"
    max_running: PositiveInt = 256
    """Requests that one replica takes at once."""
    max_queued: PositiveInt = 256
    """Requests that may wait for a replica in one ingress."""
    surge_percent: Annotated[int, Field(ge=0, le=100)] = 25
    autoscaling: Autoscaling = Autoscaling()
    placement: Placement = Placement()
    deployment: str | None = None
    """Its name in Ray Serve."""

    @property
    def names(self) -> tuple[str, ...]:
        """All that its replicas answer to."""
        return (*self.served_names, *self.adapters)


class SharedConfig(_Section):
    """What all the models have in common. It holds no secret."""

    truncation: TruncationPolicy = TruncationPolicy()
    on_override: OnOverride = "retry"
    on_unsupported: OnUnsupported = "error"
    """Both are for a request that does not say."""
    limits: Limits = Limits()
    reasoning: ReasoningPolicy = ReasoningPolicy()
    dialects: tuple[Dialect, ...] = ()
    """The operator's own, which are tried ahead of the built-in ones."""
    ingress_replicas: _Replicas = Scale()
    ingress_autoscaling: IngressAutoscaling = IngressAutoscaling()
    ingress_placement: Placement = Placement()
    grammar_replicas: _Replicas = Scale()
    grammar_autoscaling: GrammarAutoscaling = GrammarAutoscaling()
    grammar_placement: Placement = Placement()
    drain_seconds: PositiveFloat | None = None
    health: Health = Health()
    warm_file: Path | None = None
    """Each replica holds a lock on it from its warm-up to its end, for a readiness probe."""
    allow_unauthenticated: bool = False
    cors: Cors = Cors()
    otlp_traces_endpoint: Annotated[str, AfterValidator(_check_endpoint)] | None = None
    on_cluster: bool = False
    """Whether each deployment finds the model, and any secret not given to it, on its own node."""

    @property
    def longest_drain(self) -> float:
        return self.drain_seconds or self.limits.request_seconds + deadlines.DELIVERY_S


class ServerConfig(SharedConfig):
    models: tuple[ModelConfig, ...]
    store_directory: Path | None = None
    """For automata, when there is no Redis. By default, the node's cache folder."""
    redis_url: SecretStr | None = None
    api_key: SecretStr | None = None
    more_api_keys: tuple[SecretStr, ...] = ()
    """Accepted beside `api_key`, so that one can be replaced with no refused request."""

    @property
    def shared(self) -> SharedConfig:
        return SharedConfig(**{name: getattr(self, name) for name in SharedConfig.model_fields})

    @property
    def model_names(self) -> tuple[str, ...]:
        """A request that names no model gets the first."""
        return tuple(name for each in self.models for name in each.names)

    @property
    def api_keys(self) -> tuple[SecretStr, ...]:
        return self.more_api_keys if self.api_key is None else (self.api_key, *self.more_api_keys)


class Launch(_Section):
    """What only `callseal serve` needs. Under `serve deploy`, these are Ray's to choose."""

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8000
    ray_address: str | None = None
    verbose: bool = False
