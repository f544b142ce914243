"""The bodies of POST /v1/messages and /v1/messages/count_tokens, Anthropic's API."""

import json
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from serve.errors import ApiError
from serve.request import PromptOptions, ReasoningEffort, Request, Tool
from serve.wire.messages.input import System, Turn
from serve.wire.parsing.fields import Items, Lenient, Options, Refused, by_type
from serve.wire.parsing.parameters import Parameters, StopStrings, ThinkingBudget
from serve.wire.parsing.tools import (
    HOSTED,
    OR_ITS_TYPE,
    WITHIN_TOOL_LIMIT,
    SchemaField,
    ToolOptions,
)
from serve.wire.parsing.turns import gather


class CustomTool(ToolOptions):
    type: Literal["custom"] = "custom"
    input_schema: SchemaField | None = None
    input_examples: Items[dict[str, Any]] = Field(default_factory=list)

    def to_tool(self) -> Tool:
        examples = (f"Example: {json.dumps(e, ensure_ascii=False)}" for e in self.input_examples)
        description = "\n".join(filter(None, (self.description, *examples)))
        return replace(self._tool(self.input_schema), description=description or None)


class ToolChoice(Options):
    type: Literal["auto", "none", "any", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool = False

    guarded = (*Options.guarded, "disable_parallel_tool_use")

    def apply(self, request: Request) -> Request:
        if (self.type == "tool") != (self.name is not None):
            raise ApiError('tool_choice.name and the type "tool" go together', "tool_choice")
        return replace(
            request,
            tool_choice="required" if self.type == "any" or self.type == "tool" else self.type,
            named_tool=self.name,
            parallel_calls=not self.disable_parallel_tool_use,
        )


class Format(Options):
    type: Literal["json_schema"]
    schema_: SchemaField = Field(alias="schema")


class OutputConfig(Options):
    effort: ReasoningEffort | None = None
    format: Format | None = None

    guarded = (*Options.guarded, "format")


class Thinking(Options):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: ThinkingBudget = None
    display: Literal["summarized", "updates", "titles", "omitted"] = "summarized"


class ClearThinking(Lenient):
    """Asks for what chat templates do of themselves: they leave out earlier turns' thinking."""


class ContextManagement(Options):
    edits: Items[Annotated[ClearThinking, by_type({"clear_thinking_20251015": ClearThinking})]] = (
        Field(default_factory=list)
    )


OfferedTool = Annotated[CustomTool, by_type({"custom": CustomTool}, "custom", HOSTED)]


class CountRequest(Parameters):
    messages: Items[Turn] = Field(min_length=1)
    system: System = Field(default_factory=list)
    tools: Annotated[Items[OfferedTool], WITHIN_TOOL_LIMIT] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoice, OR_ITS_TYPE] = ToolChoice(type="auto")
    output_config: OutputConfig = OutputConfig()
    output_format: Format | None = None  # The earlier name of output_config.format.
    thinking: Thinking | None = None
    max_tokens: int | None = Field(None, ge=0)
    stop_sequences: StopStrings = Field(default_factory=list)
    context_management: ContextManagement | None = None
    thread: Any = None

    # Labels, and hints about billing, caching and Anthropic's own models.
    inert = Parameters.inert | {
        *("cache_control", "speed", "inference_geo", "diagnostics", "betas"),
        *("user_profile_id", "workspace_id", "billing_policy", "server_timeout_minutes"),
        *("fallbacks", "fallback_credit_token"),
    }
    refused: ClassVar = {
        **Parameters.refused,
        "mcp_servers": Refused("this server connects to nothing; list the MCP tools in tools"),
        "parallel_tool_calls": Refused("send tool_choice.disable_parallel_tool_use", (True,)),
        "container": Refused("this server runs no code"),
        "compaction": Refused("this server does not compact; ask for a summary", unless=()),
        "resumption": Refused("send the text so far as the last turn", ({"type": "disabled"},)),
    }
    guarded = (*Parameters.guarded, "output_config", "output_format")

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
        prefilled = turns[-1].role == "assistant"
        request = Request(
            messages=gather((*system, *turns)),
            prompt_options=PromptOptions("open_turn" if prefilled else "new_turn"),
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
    max_tokens: int = Field(ge=0, lt=2**63)
    """With 0, the prompt is only read into the cache."""
