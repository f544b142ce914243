"""The request fields that mean the same in every API: OpenAI's, vLLM's and our own."""

import json
import re
from collections.abc import Container
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from serve.decode.sampling import MAX_LOGIT_BIAS
from serve.errors import ApiError
from serve.request import (
    DecisionKind,
    Extras,
    OnOverride,
    OnTruncation,
    OnUnsupported,
    Records,
    Request,
    Sampling,
    TextOptions,
)
from serve.wire.parsing.content import check_images
from serve.wire.parsing.fields import Exact, Items, Options, Refused, at_most
from serve.wire.parsing.structured_outputs import FIXED_LAYOUT, NO_TAGS, Constraint
from serve.wire.parsing.tools import check_tools
from serve.wire.parsing.turns import check_open_turn


def _as_json_text(arguments: Any) -> Any:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _as_selection(wanted: Any) -> Any:
    if isinstance(wanted, bool):
        return {} if wanted else None
    if not isinstance(wanted, dict):
        raise ValueError('must be true, false, or an object with "kinds" or "pointers"')
    return wanted


def _json_pointer(pointer: str) -> str:
    if pointer and not pointer.startswith("/"):
        raise ValueError('a JSON Pointer begins with a slash, as in "/unit"')
    return pointer


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _a_switch(value: Any) -> Any:
    """A template may print the value, so it must not be able to spell a control token."""
    if not isinstance(value, bool | int | float | str) or (
        isinstance(value, str) and not re.fullmatch(r"[\w .,:-]{0,256}", value)
    ):
        raise ValueError("must be a boolean, a number or a few plain words")
    return value


PastArguments = Annotated[str, BeforeValidator(_as_json_text)]
"""Another server may have written them, so they need not be JSON."""
Budget = Annotated[int, Field(ge=1, lt=2**63)]
_NONE_IF_MINUS_ONE = BeforeValidator(lambda value: None if value == -1 else value)  # As in vLLM.
ThinkingBudget = Annotated[Annotated[int, Field(ge=0, lt=2**63)] | None, _NONE_IF_MINUS_ONE]
Seed = Annotated[Annotated[int, Field(ge=-(2**63), lt=2**63)] | None, _NONE_IF_MINUS_ONE]
StopString = Annotated[str, Field(max_length=1024)]
StopStrings = Annotated[Items[StopString], Field(max_length=16)]
Switch = Annotated[Any, AfterValidator(_a_switch)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Bias = Annotated[float, Field(ge=-100, le=100)]
TokenId = Annotated[int, Field(ge=0, lt=2**31)]
TokenKey = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]
Priority = Annotated[int, Field(gt=-(2**63), lt=2**63)]

TEXT_ONLY = Refused("this server gives text only", unless=())
_GUIDED = {f"guided_{kind}": kind for kind in ("json", "choice", "regex", "grammar")}
_NO_ENGINE_ACCESS = Refused("a request does not reach the engine's settings")
_NO_TRANSFER = Refused("prefill and decode run on the same replica")


class ChoiceLogprobs(Exact):
    kinds: Items[DecisionKind] | None = None
    pointers: list[Annotated[str, AfterValidator(_json_pointer)]] | None = Field(
        None, max_length=256
    )

    def to_records(self) -> Records:
        if self.kinds is None and self.pointers is None:
            return Records()
        return Records(frozenset(self.kinds or ()), frozenset(self.pointers or ()))


class Parameters(Options):
    model: str | None = None
    stream: bool = False
    request_id: str | None = Field(None, min_length=1, max_length=256)
    priority: Priority = 0
    cache_salt: str | None = Field(None, min_length=1, max_length=128)
    on_truncation: OnTruncation | None = None
    on_override: OnOverride = "retry"
    on_unsupported: OnUnsupported = "error"
    choice_logprobs: Annotated[ChoiceLogprobs | None, BeforeValidator(_as_selection)] = None
    structured_outputs: Constraint = Constraint()
    jump: bool = True
    guess: bool = True

    chat_template_kwargs: Annotated[dict[str, Switch | None], at_most(32)] = Field(
        default_factory=dict
    )
    enable_thinking: bool | None = None
    preserve_thinking: bool | None = None
    include_reasoning: bool = True

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, ge=0.1, le=10)
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    seed: Seed = None
    bad_words: Items[Annotated[str, Field(pattern=r"\S", max_length=128)]] = Field(
        [], max_length=512
    )

    # Past these lengths, vLLM's sampler would fail the whole batch.
    stop_token_ids: Items[TokenId] = Field([], max_length=100)
    allowed_token_ids: Items[TokenId] = Field([], max_length=1024)
    ignore_eos: bool = False
    min_tokens: int = Field(0, ge=0, lt=2**31)
    skip_special_tokens: bool = True
    include_stop_str_in_output: bool = False

    inert = frozenset(
        {
            *("metadata", "service_tier", "session_id"),  # Labels.
            # They tune what is refused here, or what leaves the reply as it is.
            *("length_penalty", "spaces_between_special_tokens", "guided_decoding_backend"),
            *("stream_interval", "routed_experts_prompt_start", "return_token_offsets"),
            *("mm_payload", "return_mm_kwargs"),
        }
    )
    refused: ClassVar = {
        "use_beam_search": Refused("there is no beam search; send n for several replies"),
        "watermarking": Refused("replies are not watermarked"),
        "repetition_detection": Refused("repetition is not detected; send max_tokens"),
        "logprob_token_ids": Refused("send choice_logprobs, or ask for the likeliest tokens"),
        "chat_template": Refused("only the operator sets the chat template"),
        "documents": Refused("put the documents in a message"),
        "vllm_xargs": _NO_ENGINE_ACCESS,
        "logits_processors": _NO_ENGINE_ACCESS,
        "kv_transfer_params": _NO_TRANSFER,
        "ec_transfer_params": _NO_TRANSFER,
        "media_io_kwargs": _NO_ENGINE_ACCESS,
        "mm_processor_kwargs": _NO_ENGINE_ACCESS,
        "guided_whitespace_pattern": FIXED_LAYOUT,
        "structural_tag": NO_TAGS,
    }
    guarded = (
        *Options.guarded,
        *("cache_salt", "tools", "tool_choice", "response_format", "structured_outputs", *_GUIDED),
    )

    @model_validator(mode="before")
    @classmethod
    def _respelt(cls, fields: Any) -> Any:
        """Takes vLLM's older names, and 100.0 for 100, as some languages write every number."""
        if not isinstance(fields, dict):
            return fields
        guided = {_GUIDED[k]: v for k, v in fields.items() if k in _GUIDED and v is not None}
        if guided and fields.get("structured_outputs"):
            raise ValueError("send structured_outputs or a guided_ field, not both")
        return {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in fields.items()
            if name not in _GUIDED
        } | ({"structured_outputs": guided} if guided else {})

    @classmethod
    def objection(cls, name: str, value: Any, given: Container[str]) -> str | None:
        if name == "extra_body" and isinstance(value, dict) and value.keys() & cls.guarded:
            return "this is an argument of the SDKs; in JSON, its fields go at the top level"
        return None if name in _GUIDED else super().objection(name, value, given)

    def to_request(self) -> Request:
        switches = {name: getattr(self, name) for name in ("enable_thinking", "preserve_thinking")}
        given = (*switches.items(), *self.chat_template_kwargs.items())
        request = replace(
            check_open_turn(self._constrained(self._particulars())),
            model=self.model,
            priority=self.priority,
            sampling=self._sampling(),
            extras=self._extras(),
            cache_salt=self.cache_salt,
            on_truncation=self.on_truncation,
            on_override=self.on_override,
            on_unsupported=self.on_unsupported,
            records=self.choice_logprobs.to_records() if self.choice_logprobs else None,
            jumps=self.jump,
            guesses=self.guess,
            template_options={name: value for name, value in given if value is not None},
        )
        if not self.stream:  # Nothing is sent early, so any call can still be withheld.
            tools = tuple(replace(t, eager=False) if t.eager else t for t in request.tools)
            request = replace(request, tools=tools)
        request = replace(request, text_options=self._text_options(request))
        return check_images(check_tools(request))

    def _particulars(self) -> Request:
        """The part of the request that each API words in its own way."""
        raise NotImplementedError

    def _constrained(self, request: Request) -> Request:
        schema, grammar = self.structured_outputs.to_schema(), self.structured_outputs.to_grammar()
        if schema is None and grammar is None:
            return request
        # Clients that also serve other backends ask for any object beside the schema.
        if request.answer_schema is not None and (
            grammar or request.answer_schema not in (schema, {"type": "object"})
        ):
            message = "structured_outputs and the response format differ; send only one of them"
            raise ApiError(message, "structured_outputs")
        return replace(request, answer_schema=schema, answer_grammar=grammar)

    def _sampling(self) -> Sampling:
        return Sampling(
            temperature=self.temperature,
            top_p=1e-9 if self.top_p == 0 else self.top_p,  # vLLM refuses 0; this means the same.
            top_k=self.top_k,
            min_p=self.min_p,
            repetition_penalty=self.repetition_penalty,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            seed=self.seed,
            bad_words=tuple(self.bad_words),
        )

    def _extras(self) -> Extras:
        return Extras(reasoning=self.include_reasoning)

    def _text_options(self, request: Request) -> TextOptions:
        if request.max_tokens is not None and self.min_tokens > request.max_tokens:
            raise ApiError("min_tokens is more than the budget", "min_tokens")
        formatted = request.answer_schema is not None or request.answer_grammar
        if self.allowed_token_ids and (formatted or request.callable_tools):
            message = "allowed_token_ids cannot go with tools or a format, which need other tokens"
            raise ApiError(message, "allowed_token_ids")
        return TextOptions(
            stop_tokens=tuple(self.stop_token_ids),
            ignore_eos=self.ignore_eos and not request.answer_grammar,  # Nothing could follow.
            min_tokens=self.min_tokens,
            allowed_tokens=tuple(self.allowed_token_ids),
            keeps_stop=self.include_stop_str_in_output,
            shows_special_tokens=not self.skip_special_tokens,
        )


class StreamOptions(Options):
    include_usage: bool = False
    continuous_usage_stats: bool = False

    inert = frozenset({"include_obfuscation"})


class OpenAiParameters(Parameters):
    stream_options: StreamOptions = StreamOptions()
    stop: Annotated[StopStrings, BeforeValidator(as_list)] = Field(default_factory=list)
    logit_bias: Annotated[dict[TokenKey, Bias], at_most(MAX_LOGIT_BIAS)] = Field({})
    # Not to be taken for on_truncation. A prompt that is too long is refused, whatever it says.
    truncation: Literal["auto", "disabled"] = "disabled"

    # Labels, and hints about billing, storage and caching.
    inert = Parameters.inert | {
        *("user", "safety_identifier", "store"),
        *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    }
    refused: ClassVar = {
        **Parameters.refused,
        "moderation": Refused("this server does not moderate"),
    }

    def to_request(self) -> Request:
        return replace(super().to_request(), stop=tuple(filter(None, self.stop)))

    def _sampling(self) -> Sampling:
        biases = {int(token): bias for token, bias in self.logit_bias.items()}
        return replace(super()._sampling(), logit_bias=biases)
