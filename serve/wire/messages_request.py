"""The bodies of POST /v1/messages and /v1/messages/count_tokens, Anthropic's API."""

import json
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from serve.errors import ApiError
from serve.request import OnOverride, OnTruncation, ReasoningEffort, Request, Tool
from serve.wire.fields import Exact, Items, Lenient, by_type, refused
from serve.wire.messages_input import System, Turn
from serve.wire.parameters import Budget, Parameters, StopStrings, ThinkingBudget
from serve.wire.tools import HOSTED, OR_ITS_TYPE, WITHIN_TOOL_LIMIT, SchemaField, ToolName
from serve.wire.turns import gather


class CustomTool(Exact):
    type: Literal["custom"] = "custom"
    name: ToolName
    description: str | None = None
    input_schema: SchemaField | None = None
    input_examples: Items[dict[str, Any]] = Field(default_factory=list)
    on_truncation: OnTruncation | None = None
    on_override: OnOverride | None = None
    eager_input_streaming: bool = False

    # Every tool is enforced, shown to the model and cached, whatever these say.
    strict: bool = True
    defer_loading: bool = False
    cache_control: Any = None
    allowed_callers: Items[Literal["direct"]] | None = None

    def to_tool(self) -> Tool:
        examples = (f"Example: {json.dumps(e, ensure_ascii=False)}" for e in self.input_examples)
        description = "\n".join(filter(None, (self.description, *examples)))
        eager = self.eager_input_streaming
        return Tool(
            self.name,
            description or None,
            self.input_schema,
            self.on_truncation,
            eager,
            self.on_override,
        )


class ToolChoice(Exact):
    type: Literal["auto", "none", "any", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool = False

    def apply(self, request: Request) -> Request:
        if (self.type == "tool") != (self.name is not None):
            raise ApiError('tool_choice.name and the type "tool" go together', "tool_choice")
        return replace(
            request,
            tool_choice="required" if self.type == "any" or self.type == "tool" else self.type,
            named_tool=self.name,
            parallel_calls=not self.disable_parallel_tool_use,
        )


class Format(Exact):
    type: Literal["json_schema"]
    schema_: SchemaField = Field(alias="schema")


class OutputConfig(Exact):
    effort: ReasoningEffort | None = None
    format: Format | None = None


class Thinking(Exact):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: ThinkingBudget | None = None
    display: Literal["summarized", "updates", "titles", "omitted"] = "summarized"


class ClearThinking(Lenient):
    """Asks for what chat templates do of themselves: they leave out earlier turns' thinking."""


class ContextManagement(Exact):
    edits: Items[Annotated[ClearThinking, by_type({"clear_thinking_20251015": ClearThinking})]] = (
        Field(default_factory=list)
    )


OfferedTool = Annotated[CustomTool, by_type({"custom": CustomTool}, "custom", HOSTED)]
_NO_CONNECTIONS = "this server connects to nothing; list the MCP server's tools in tools"


class CountRequest(Parameters):
    messages: Items[Turn] = Field(min_length=1)
    system: System = Field(default_factory=list)
    tools: Annotated[Items[OfferedTool], WITHIN_TOOL_LIMIT] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoice, OR_ITS_TYPE] = ToolChoice(type="auto")
    output_config: OutputConfig = OutputConfig()
    output_format: Format | None = None  # The earlier name of output_config.format.
    thinking: Thinking | None = None
    max_tokens: Budget | None = None
    stop_sequences: StopStrings = Field(default_factory=list)
    context_management: ContextManagement | None = None
    thread: Any = None
    mcp_servers: Annotated[None, refused(_NO_CONNECTIONS)] = None

    # Hints about billing and caching. They change nothing in a reply.
    cache_control: Any = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

    @property
    def shows_thinking(self) -> bool:
        return self.thinking is None or self.thinking.display != "omitted"

    def _particulars(self) -> Request:
        if self.thread:  # On this code, the official tool runner carries on without one.
            message = "this server stores no threads; send the whole conversation in messages"
            raise ApiError(message, "thread", "thread_unsupported_request")
        system = filter(None, (block.to_message("system") for block in self.system))
        turns = [piece for turn in self.messages for piece in turn.to_messages()]
        if not turns:
            raise ApiError("messages holds no content", "messages")
        answer = self.output_config.format or self.output_format
        request = Request(
            messages=gather((*system, *turns)),
            tools=tuple(tool.to_tool() for tool in self.tools),
            answer_schema=answer.schema_ if answer else None,
            max_tokens=self.max_tokens,
            stop=tuple(filter(None, self.stop_sequences)),
            reasoning_effort=self._effort(),
            reasoning_budget=self.thinking.budget_tokens if self.thinking else None,
        )
        return self.tool_choice.apply(request)

    def _effort(self) -> ReasoningEffort | None:
        if self.thinking is None:
            return self.output_config.effort
        return "none" if self.thinking.type == "disabled" else self.output_config.effort or "medium"


class MessagesRequest(CountRequest):
    max_tokens: Budget

    def _particulars(self) -> Request:
        request = super()._particulars()
        if request.messages[-1].role == "assistant":
            raise ApiError(
                "messages ends with an assistant turn, and this server cannot continue one; "
                "to get JSON, use output_config.format",
                "messages",
            )
        return request
