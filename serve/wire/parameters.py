"""The request fields that mean the same in all three APIs, our own among them."""

import json
import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from serve.request import (
    DecisionKind,
    OnOverride,
    OnTruncation,
    OnUnsupported,
    Records,
    Request,
    Sampling,
)
from serve.wire.fields import Exact, Items, at_most, quoted
from serve.wire.tools import check_tools

_TEXT_FIELDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}


def _text_of(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    texts = []
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if not isinstance(kind, str) or kind not in _TEXT_FIELDS:
            raise ValueError(f"this server takes text only, not a part of type {quoted(kind)}")
        if not isinstance(text := part.get(_TEXT_FIELDS[kind]), str):
            raise ValueError(f'a part of type "{kind}" needs a string "{_TEXT_FIELDS[kind]}"')
        texts.append(text)
    return "\n".join(texts)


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


def _a_switch(value: Any) -> Any:
    """A template may print the value, so it must not be able to spell a control token."""
    if not isinstance(value, bool | int | float | str) or (
        isinstance(value, str) and not re.fullmatch(r"[\w .,:-]{0,256}", value)
    ):
        raise ValueError("must be a boolean, a number or a few plain words")
    return value


Content = Annotated[str, BeforeValidator(_text_of)]
PastArguments = Annotated[str, BeforeValidator(_as_json_text)]
"""Another server may have written them, so they need not be JSON."""
Budget = Annotated[int, Field(ge=1, lt=2**63)]
ThinkingBudget = Annotated[int, Field(ge=0, lt=2**63)]
StopString = Annotated[str, Field(max_length=1024)]
StopStrings = Annotated[Items[StopString], Field(max_length=16)]
Switch = Annotated[Any, AfterValidator(_a_switch)]
Penalty = Annotated[float, Field(ge=-2, le=2)]


class ChoiceLogprobs(Exact):
    kinds: Items[DecisionKind] | None = None
    pointers: list[Annotated[str, AfterValidator(_json_pointer)]] | None = Field(
        None, max_length=256
    )

    def to_records(self) -> Records:
        if self.kinds is None and self.pointers is None:
            return Records()
        return Records(frozenset(self.kinds or ()), frozenset(self.pointers or ()))


class Parameters(Exact):
    model: str | None = None
    stream: bool = False
    cache_salt: str | None = Field(None, min_length=1, max_length=128)
    on_truncation: OnTruncation | None = None
    on_override: OnOverride = "retry"
    on_unsupported: OnUnsupported = "error"
    choice_logprobs: Annotated[ChoiceLogprobs | None, BeforeValidator(_as_selection)] = None
    jump: bool = True
    guess: bool = True
    chat_template_kwargs: Annotated[dict[str, Switch], at_most(32)] = Field(default_factory=dict)
    metadata: dict[str, Any] | None = None

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, ge=0.1, le=10)
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)

    def to_request(self) -> Request:
        request = replace(
            self._particulars(),
            model=self.model,
            sampling=self._sampling(),
            cache_salt=self.cache_salt,
            on_truncation=self.on_truncation,
            on_override=self.on_override,
            on_unsupported=self.on_unsupported,
            records=self.choice_logprobs.to_records() if self.choice_logprobs else None,
            jumps=self.jump,
            guesses=self.guess,
            template_options=self.chat_template_kwargs,
        )
        if not self.stream:  # Nothing is sent early, so any call can still be withheld.
            tools = tuple(replace(t, eager=False) if t.eager else t for t in request.tools)
            request = replace(request, tools=tools)
        return check_tools(request)

    def _particulars(self) -> Request:
        """The part of the request that each API words in its own way."""
        raise NotImplementedError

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
        )


class OpenAiParameters(Parameters):
    parallel_tool_calls: bool = True
    thinking_token_budget: ThinkingBudget | None = None

    # Labels, and hints about billing and caching. They change nothing in a reply.
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: dict[str, Any] | None = None
    service_tier: str | None = None
