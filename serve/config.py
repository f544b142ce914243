"""Everything that an operator chooses about a deployment."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr

from serve.calibration import Calibration
from serve.model.dialects import Dialect
from serve.request import OnTruncation


class TruncationPolicy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    default: OnTruncation = "close"
    never_close: tuple[str, ...] = ()

    def resolve(self, tool: str | None, wanted: OnTruncation | None) -> OnTruncation:
        policy = wanted or self.default
        guarded = tool is not None and any(fnmatchcase(tool, glob) for glob in self.never_close)
        return "drop" if guarded and policy == "close" else policy


class ReasoningPolicy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    reserve: NonNegativeInt = 128
    """Tokens of the budget that thinking must leave for a required call or format."""
    template_options: tuple[str, ...] = ("enable_thinking", "thinking", "clear_thinking")
    """The `chat_template_kwargs` that clients may send."""


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    body_bytes: PositiveInt = 16 * 2**20
    body_seconds: PositiveFloat = 10.0
    nesting: PositiveInt = 200
    tools: PositiveInt = 1024
    choices: PositiveInt = 16
    request_seconds: PositiveFloat = 600.0


class Scale(NamedTuple):
    """How many replicas a deployment has. Between unequal bounds, it follows the load."""

    least: PositiveInt = 1
    most: PositiveInt = 1


class ServerConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    """What vLLM loads: a folder, or a name on the Hugging Face hub."""
    served_names: tuple[str, ...]
    """What clients may call it. Replies carry the first."""
    store_directory: Path
    redis_url: SecretStr | None = None
    api_key: SecretStr | None = None
    replicas: Scale = Scale()
    grammar_replicas: Scale = Scale()
    tensor_parallel_size: PositiveInt = 1
    dialect: str | None = None
    truncation: TruncationPolicy = TruncationPolicy()
    jump: Literal["auto", "off"] = "auto"
    guess: Literal["auto", "off"] = "auto"
    calibration: Calibration = Calibration()
    engine_flags: tuple[str, ...] = ()
    more_api_keys: tuple[SecretStr, ...] = ()
    """Accepted beside `api_key`, so that one can be replaced with no refused request."""
    limits: Limits = Limits()
    reasoning: ReasoningPolicy = ReasoningPolicy()
    dialects: tuple[Dialect, ...] = ()
    """The operator's own, which are tried ahead of the built-in ones."""
