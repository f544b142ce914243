"""The body of POST /v1/chat/completions."""

import json
import re
from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from serve.decode.sampling import MAX_LOGIT_BIAS
from serve.errors import ApiError
from serve.request import (
    DecisionKind,
    Message,
    OnTruncation,
    OnUnsupported,
    PastCall,
    Records,
    Request,
    Sampling,
    Schema,
    Tool,
)
from serve.wire.fields import Exact, Lenient

MAX_TOOLS = 1024
MAX_CHOICES = 16


def _text_of(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    texts = []
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind not in ("text", "refusal"):
            raise ValueError(f"this server takes text only, not a part of type {json.dumps(kind)}")
        if not isinstance(part.get(kind), str):
            raise ValueError(f'a part of type "{kind}" needs a string "{kind}"')
        texts.append(part[kind])
    return "\n".join(texts)


def _usable_name(name: str) -> str:
    if not re.fullmatch(r'[^"\\<>\x00-\x1f]{1,256}', name):
        raise ValueError(
            "a name has 1 to 256 characters, and no quote, backslash, angle bracket or line break"
        )
    return name


def _a_schema(schema: Any) -> Any:
    if not isinstance(schema, dict | bool):
        raise ValueError("a JSON Schema must be an object")
    return schema


def _as_json_text(arguments: Any) -> Any:
    return json.dumps(arguments) if isinstance(arguments, dict) else arguments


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


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_typed(choice: Any) -> Any:
    return {"type": choice} if isinstance(choice, str) else choice


SchemaField = Annotated[Schema, BeforeValidator(_a_schema)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
TokenId = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]
StopString = Annotated[str, Field(max_length=1024)]


class PastFunction(Lenient):
    name: str
    arguments: Annotated[str, BeforeValidator(_as_json_text)] = ""


class PastToolCall(Lenient):
    id: str = ""
    function: PastFunction


class ChatMessage(Lenient):
    """Lenient, because clients send back whatever an earlier reply held."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[str, BeforeValidator(_text_of)] = ""
    name: str | None = None
    tool_calls: list[PastToolCall] = Field(default_factory=list)
    tool_call_id: str | None = None

    def to_message(self) -> Message:
        calls = (PastCall(c.id, c.function.name, c.function.arguments) for c in self.tool_calls)
        role = "system" if self.role == "developer" else self.role
        return Message(role, self.content, self.name, tuple(calls), self.tool_call_id)


class Function(Exact):
    name: Annotated[str, AfterValidator(_usable_name)]
    description: str | None = None
    parameters: SchemaField | None = None
    strict: bool = True  # Every tool is enforced, whatever this says.
    on_truncation: OnTruncation | None = None


class ChatTool(Exact):
    type: Literal["function"] = "function"
    function: Function


class NamedFunction(Lenient):
    name: str


class ToolChoice(Exact):
    type: Literal["auto", "none", "required", "function"]
    function: NamedFunction | None = None


class NamedSchema(Exact):
    name: str | None = None
    description: str | None = None
    schema_: SchemaField = Field(alias="schema")
    strict: bool = True


class ResponseFormat(Exact):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    def to_schema(self) -> Schema | None:
        if self.type != "json_schema":
            return {"type": "object"} if self.type == "json_object" else None
        if self.json_schema is None:
            param = "response_format.json_schema"
            raise ApiError(f'{param} is required when the type is "json_schema"', param)
        return self.json_schema.schema_


class StreamOptions(Exact):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class ChoiceLogprobs(Exact):
    kinds: list[DecisionKind] | None = None
    pointers: list[Annotated[str, AfterValidator(_json_pointer)]] | None = Field(
        None, max_length=256
    )

    def to_records(self) -> Records:
        if self.kinds is None and self.pointers is None:
            return Records()
        return Records(frozenset(self.kinds or ()), frozenset(self.pointers or ()))


class ChatRequest(Exact):
    messages: list[ChatMessage] = Field(min_length=1)
    model: str | None = None
    tools: list[ChatTool] = Field(default_factory=list, max_length=MAX_TOOLS)
    tool_choice: Annotated[ToolChoice, BeforeValidator(_as_typed)] = ToolChoice(type="auto")
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat(type="text")
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: Annotated[list[StopString], BeforeValidator(_as_list)] = Field([], max_length=16)
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    cache_salt: str | None = Field(None, min_length=1, max_length=128)
    on_truncation: OnTruncation | None = None
    on_unsupported: OnUnsupported = "error"
    choice_logprobs: Annotated[ChoiceLogprobs | None, BeforeValidator(_as_selection)] = None
    jump: bool = True
    guess: bool = True

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, ge=0.1, le=10)
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    logit_bias: dict[TokenId, Annotated[float, Field(ge=-100, le=100)]] = Field(
        default_factory=dict, max_length=MAX_LOGIT_BIAS
    )
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)

    # Labels that change nothing in a reply, and settings that ask for what we do anyway.
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    metadata: dict[str, Any] | None = None
    store: Literal[False] = False
    service_tier: Literal["auto", "default"] = "auto"
    modalities: list[Literal["text"]] | None = None
    reasoning_effort: Literal["none"] = "none"

    def to_request(self) -> Request:
        functions = [tool.function for tool in self.tools]
        tools = tuple(Tool(f.name, f.description, f.parameters, f.on_truncation) for f in functions)
        choice = self.tool_choice.type
        return Request(
            messages=tuple(message.to_message() for message in self.messages),
            tools=tools,
            tool_choice="required" if choice == "function" else choice,
            named_tool=self._named_tool([tool.name for tool in tools]),
            parallel_calls=self.parallel_tool_calls,
            answer_schema=self.response_format.to_schema(),
            max_tokens=self.max_completion_tokens or self.max_tokens,
            stop=tuple(filter(None, self.stop)),
            choices=self.n,
            sampling=self._sampling(),
            cache_salt=self.cache_salt,
            on_truncation=self.on_truncation,
            on_unsupported=self.on_unsupported,
            records=self.choice_logprobs.to_records() if self.choice_logprobs else None,
            jumps=self.jump,
            guesses=self.guess,
        )

    def _named_tool(self, names: list[str]) -> str | None:
        for name, count in Counter(names).items():
            if count > 1:
                raise ApiError(f'{count} tools are named "{name}"; names must differ', "tools")
        choice = self.tool_choice
        if choice.type == "required" and not names:
            raise ApiError('tool_choice is "required", but there are no tools', "tool_choice")
        if choice.type != "function":
            return None
        if choice.function is None:
            raise ApiError('tool_choice of type "function" needs function.name', "tool_choice")
        if choice.function.name not in names:
            message = f'tool_choice names "{choice.function.name}", which is not among the tools'
            raise ApiError(message, "tool_choice")
        return choice.function.name

    def _sampling(self) -> Sampling:
        if self.top_logprobs and not self.logprobs:
            raise ApiError("top_logprobs needs logprobs to be true", "top_logprobs")
        return Sampling(
            temperature=self.temperature,
            top_p=1e-9 if self.top_p == 0 else self.top_p,  # vLLM refuses 0; this means the same.
            top_k=self.top_k,
            min_p=self.min_p,
            repetition_penalty=self.repetition_penalty,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            logit_bias={int(token): bias for token, bias in self.logit_bias.items()},
            seed=self.seed,
            top_logprobs=self.top_logprobs if self.logprobs else None,
        )


class WarmRequest(ChatRequest):
    """The body of POST /v1/warm: a chat request that needs no messages, and gets no reply."""

    messages: list[ChatMessage] = Field(default_factory=list)
