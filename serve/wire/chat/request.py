"""The body of POST /v1/chat/completions."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainValidator

from serve.errors import ApiError
from serve.request import (
    Extras,
    Message,
    PastCall,
    PromptEnding,
    ReasoningEffort,
    Request,
    Sampling,
    Tool,
)
from serve.wire.parsing.choices import ChoicesRequest, Likeliest
from serve.wire.parsing.content import Content, Parts
from serve.wire.parsing.custom_tools import Custom, as_arguments
from serve.wire.parsing.fields import Items, Lenient, Options, Refused, by_type
from serve.wire.parsing.parameters import TEXT_ONLY, Budget, PastArguments, ThinkingBudget
from serve.wire.parsing.tools import HOSTED, OR_ITS_TYPE, WITHIN_TOOL_LIMIT, Function


class PastFunction(Lenient):
    name: str
    arguments: PastArguments = ""


class PastFunctionCall(Lenient):
    id: str = ""
    function: PastFunction

    def to_call(self) -> PastCall:
        return PastCall(self.id, self.function.name, self.function.arguments)


class PastCustom(Lenient):
    name: str
    input: str = ""


class PastCustomCall(Lenient):
    id: str = ""
    custom: PastCustom

    def to_call(self) -> PastCall:
        return PastCall(self.id, self.custom.name, as_arguments(self.custom.input))


def _past_call(fields: Any) -> PastFunctionCall | PastCustomCall:
    """Not by its type, which clients garble when they join the chunks of a stream."""
    is_custom = isinstance(fields, dict) and fields.get("custom")
    return (PastCustomCall if is_custom else PastFunctionCall).model_validate(fields)


PastToolCall = Annotated[PastFunctionCall | PastCustomCall, PlainValidator(_past_call)]


class ChatMessage(Lenient):
    """Lenient, because clients send back whatever an earlier reply held."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content = Parts()
    refusal: Any = None
    name: str | None = None
    tool_calls: Items[PastToolCall] = Field(default_factory=list)
    tool_call_id: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None

    def to_message(self) -> Message:
        calls = tuple(call.to_call() for call in self.tool_calls)
        role = "system" if self.role == "developer" else self.role
        # Some servers put an object there, which only they can read.
        thoughts = (t for t in (self.reasoning, self.reasoning_content) if t and isinstance(t, str))
        text = self.content.text or (self.refusal if isinstance(self.refusal, str) else "")
        thought, images = next(thoughts, None), self.content.images
        return Message(role, text, self.name, calls, self.tool_call_id, thought, images)


class FunctionTool(Options):
    type: Literal["function"] = "function"
    function: Function

    inert = frozenset({"cache_control", "strict", "defer_loading"})
    guarded = (*Options.guarded, "parameters")

    def to_tool(self) -> Tool:
        return self.function.to_tool()


class CustomTool(Options):
    type: Literal["custom"]
    custom: Custom

    inert = FunctionTool.inert
    guarded = (*Options.guarded, "format")

    def to_tool(self) -> Tool:
        return self.custom.to_tool()


ChatTool = Annotated[
    FunctionTool | CustomTool,
    by_type({"function": FunctionTool, "custom": CustomTool}, "function", HOSTED),
]


class Name(Lenient):
    name: str


class NamedTool(Lenient):
    function: Name | None = None
    custom: Name | None = None

    def tool_name(self) -> str:
        if (named := self.function or self.custom) is None:
            raise ApiError("tool_choice needs function.name or custom.name", "tool_choice")
        return named.name


class AllowedTools(Options):
    mode: Literal["auto", "required"] = "auto"
    tools: Items[NamedTool]


class ToolChoice(Options, NamedTool):
    type: Literal["auto", "none", "required", "function", "custom", "allowed_tools"]
    allowed_tools: AllowedTools | None = None

    guarded = (*Options.guarded, "allowed_tools")

    def apply(self, request: Request) -> Request:
        if self.type == "function" or self.type == "custom":
            return replace(request, tool_choice="required", named_tool=self.tool_name())
        if self.type == "allowed_tools":
            if self.allowed_tools is None:
                message = 'tool_choice of type "allowed_tools" needs allowed_tools.tools'
                raise ApiError(message, "tool_choice")
            names = frozenset(tool.tool_name() for tool in self.allowed_tools.tools)
            return replace(request, tool_choice=self.allowed_tools.mode, allowed_tools=names)
        if self.allowed_tools:
            message = 'tool_choice.allowed_tools needs the type "allowed_tools"'
            raise ApiError(message, "tool_choice")
        return replace(request, tool_choice=self.type)


class ChatRequest(ChoicesRequest):
    messages: Items[ChatMessage] = Field(min_length=1)
    tools: Annotated[Items[ChatTool], WITHIN_TOOL_LIMIT] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoice, OR_ITS_TYPE] = ToolChoice(type="auto")
    parallel_tool_calls: bool = True
    max_tokens: Budget | None = None
    max_completion_tokens: Budget | None = None
    reasoning_effort: ReasoningEffort | None = None
    thinking_token_budget: ThinkingBudget = None
    logprobs: bool = False
    top_logprobs: Likeliest = 0
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False
    return_prompt_text: bool = False

    inert = ChoicesRequest.inert | {"verbosity", "prediction"}  # Hints that change no reply.
    refused: ClassVar = {
        **ChoicesRequest.refused,
        "audio": TEXT_ONLY,
        "modalities": Refused(TEXT_ONLY.reason, unless=([], ["text"])),
        "functions": Refused("send tools"),
        "function_call": Refused("send tool_choice", unless=("none", "auto")),
        "web_search_options": Refused("this server runs no tool itself", unless=()),
    }
    guarded = (*ChoicesRequest.guarded, "parallel_tool_calls")

    @property
    def echoed(self) -> str:
        """The text that each choice's content begins with."""
        last = self.messages[-1]
        return last.content.text if self.echo and last.role == "assistant" else ""

    def _particulars(self) -> Request:
        request = Request(
            messages=tuple(message.to_message() for message in self.messages),
            tools=tuple(tool.to_tool() for tool in self.tools),
            parallel_calls=self.parallel_tool_calls,
            answer_schema=self.response_format.to_schema(),
            max_tokens=self.max_completion_tokens or self.max_tokens,
            choices=self.n,
            reasoning_effort=self.reasoning_effort,
            reasoning_budget=self.thinking_token_budget,
            prompt_options=self._prompt_options(self._ending()),
        )
        return self.tool_choice.apply(request)

    def _ending(self) -> PromptEnding:
        if not self.continue_final_message:
            return "as_given" if self.add_generation_prompt is False else "new_turn"
        if self.add_generation_prompt:
            message = "continue_final_message and add_generation_prompt cannot both be true"
            raise ApiError(message, "continue_final_message")
        return "open_turn"

    def _sampling(self) -> Sampling:
        if self.top_logprobs and not self.logprobs:
            raise ApiError("top_logprobs needs logprobs to be true", "top_logprobs")
        likeliest = self.top_logprobs if self.logprobs else None
        return replace(super()._sampling(), top_logprobs=likeliest)

    def _extras(self) -> Extras:
        extras = super()._extras()
        return replace(extras, prompt=extras.prompt or self.return_prompt_text)


class WarmRequest(ChatRequest):
    """The body of POST /v1/warm: a chat request that needs no messages, and gets no reply."""

    messages: Items[ChatMessage] = Field(default_factory=list)
