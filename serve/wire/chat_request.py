"""The body of POST /v1/chat/completions."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from serve.config import Limits
from serve.decode.sampling import MAX_LOGIT_BIAS
from serve.errors import ApiError
from serve.request import Message, PastCall, ReasoningEffort, Request, Sampling, Schema
from serve.wire.fields import Exact, Items, Lenient, at_most, limits_of
from serve.wire.parameters import (
    Budget,
    ChoiceLogprobs,
    Content,
    OpenAiParameters,
    PastArguments,
    Penalty,
    StopString,
    StopStrings,
)
from serve.wire.tools import OR_ITS_TYPE, WITHIN_TOOL_LIMIT, Function, SchemaField

__all__ = [
    "ChatRequest",
    "ChoiceLogprobs",
    "Function",
    "Penalty",
    "SchemaField",
    "StopString",
    "WarmRequest",
]

MAX_TOOLS = Limits().tools
MAX_CHOICES = Limits().choices


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _few_enough(choices: int, info: ValidationInfo) -> int:
    if choices > (most := limits_of(info).choices):
        raise ValueError(f"the limit is {most}")
    return choices


TokenId = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]
Bias = Annotated[float, Field(ge=-100, le=100)]


class PastFunction(Lenient):
    name: str
    arguments: PastArguments = ""


class PastToolCall(Lenient):
    id: str = ""
    function: PastFunction


class ChatMessage(Lenient):
    """Lenient, because clients send back whatever an earlier reply held."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content = ""
    refusal: Any = None
    name: str | None = None
    tool_calls: Items[PastToolCall] = Field(default_factory=list)
    tool_call_id: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None

    def to_message(self) -> Message:
        calls = (PastCall(c.id, c.function.name, c.function.arguments) for c in self.tool_calls)
        role = "system" if self.role == "developer" else self.role
        # Some servers put an object there, which only they can read.
        thoughts = (t for t in (self.reasoning, self.reasoning_content) if t and isinstance(t, str))
        text = self.content or (self.refusal if isinstance(self.refusal, str) else "")
        return Message(role, text, self.name, tuple(calls), self.tool_call_id, next(thoughts, None))


class ChatTool(Exact):
    type: Literal["function"] = "function"
    function: Function
    cache_control: Any = None


class NamedFunction(Lenient):
    name: str


class AllowedTool(Lenient):
    type: Literal["function"] = "function"
    function: NamedFunction


class AllowedTools(Exact):
    mode: Literal["auto", "required"] = "auto"
    tools: Items[AllowedTool]


class ToolChoice(Exact):
    type: Literal["auto", "none", "required", "function", "allowed_tools"]
    function: NamedFunction | None = None
    allowed_tools: AllowedTools | None = None

    def apply(self, request: Request) -> Request:
        if self.type == "function":
            if self.function is None:
                raise ApiError('tool_choice of type "function" needs function.name', "tool_choice")
            return replace(request, tool_choice="required", named_tool=self.function.name)
        if self.type == "allowed_tools":
            if self.allowed_tools is None:
                message = 'tool_choice of type "allowed_tools" needs allowed_tools.tools'
                raise ApiError(message, "tool_choice")
            names = frozenset(tool.function.name for tool in self.allowed_tools.tools)
            return replace(request, tool_choice=self.allowed_tools.mode, allowed_tools=names)
        if self.allowed_tools:
            message = 'tool_choice.allowed_tools needs the type "allowed_tools"'
            raise ApiError(message, "tool_choice")
        return replace(request, tool_choice=self.type)


class NamedSchema(Exact):
    name: str | None = None
    description: str | None = None
    schema_: SchemaField = Field(alias="schema")
    strict: bool = True

    def to_schema(self) -> Schema:
        """With the format's description, unless it has its own, since the model is shown it."""
        if self.description and isinstance(self.schema_, dict):
            return {"description": self.description} | self.schema_
        return self.schema_


class ResponseFormat(Exact):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    def to_schema(self) -> Schema | None:
        if self.type != "json_schema":
            return {"type": "object"} if self.type == "json_object" else None
        if self.json_schema is None:
            param = "response_format.json_schema"
            raise ApiError(f'{param} is required when the type is "json_schema"', param)
        return self.json_schema.to_schema()


class StreamOptions(Exact):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class ChatRequest(OpenAiParameters):
    messages: Items[ChatMessage] = Field(min_length=1)
    tools: Annotated[Items[ChatTool], WITHIN_TOOL_LIMIT] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoice, OR_ITS_TYPE] = ToolChoice(type="auto")
    response_format: ResponseFormat = ResponseFormat(type="text")
    max_tokens: Budget | None = None
    max_completion_tokens: Budget | None = None
    reasoning_effort: ReasoningEffort | None = None
    stop: Annotated[StopStrings, BeforeValidator(_as_list)] = Field(default_factory=list)
    n: Annotated[int, Field(ge=1), AfterValidator(_few_enough)] = 1
    stream_options: StreamOptions = StreamOptions()
    logit_bias: Annotated[dict[TokenId, Bias], at_most(MAX_LOGIT_BIAS)] = Field(
        default_factory=dict
    )
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)

    # A hint that open models have no setting for, and settings that ask for what we do anyway.
    verbosity: str | None = None
    store: Literal[False] = False
    modalities: Items[Literal["text"]] | None = None

    def _particulars(self) -> Request:
        request = Request(
            messages=tuple(message.to_message() for message in self.messages),
            tools=tuple(tool.function.to_tool() for tool in self.tools),
            parallel_calls=self.parallel_tool_calls,
            answer_schema=self.response_format.to_schema(),
            max_tokens=self.max_completion_tokens or self.max_tokens,
            stop=tuple(filter(None, self.stop)),
            choices=self.n,
            reasoning_effort=self.reasoning_effort,
            reasoning_budget=self.thinking_token_budget,
        )
        return self.tool_choice.apply(request)

    def _sampling(self) -> Sampling:
        if self.top_logprobs and not self.logprobs:
            raise ApiError("top_logprobs needs logprobs to be true", "top_logprobs")
        return replace(
            super()._sampling(),
            logit_bias={int(token): bias for token, bias in self.logit_bias.items()},
            top_logprobs=self.top_logprobs if self.logprobs else None,
        )


class WarmRequest(ChatRequest):
    """The body of POST /v1/warm: a chat request that needs no messages, and gets no reply."""

    messages: Items[ChatMessage] = Field(default_factory=list)
