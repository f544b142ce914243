"""The body of POST /v1/responses."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from serve.errors import ApiError
from serve.request import Message, ReasoningEffort, Request, Schema, Tool
from serve.wire.parsing.choices import NamedSchema
from serve.wire.parsing.custom_tools import Custom
from serve.wire.parsing.fields import Items, Options, Refused, by_type
from serve.wire.parsing.parameters import TEXT_ONLY, Budget, OpenAiParameters, ThinkingBudget
from serve.wire.parsing.tools import HOSTED, OR_ITS_TYPE, WITHIN_TOOL_LIMIT, Function, ToolName
from serve.wire.parsing.turns import gather
from serve.wire.responses.input import STATELESS, Input, Named, full_name

_NO_LOGPROBS = "token logprobs are served by /v1/chat/completions only"
_STORED = Refused(STATELESS)


def _declared(options: Options) -> dict[str, Any]:
    return {
        name: _declared(value) if isinstance(value, Options) else value
        for name, value in vars(options).items()
        if value is not None
    }


class FunctionTool(Function):
    type: Literal["function"] = "function"

    def to_tools(self) -> list[Tool]:
        return [self.to_tool()]

    def echo(self) -> dict[str, Any]:
        return _declared(self) | {"strict": True}


class CustomTool(Custom):
    type: Literal["custom"]

    def to_tools(self) -> list[Tool]:
        return [self.to_tool()]

    def echo(self) -> dict[str, Any]:
        return _declared(self)


_TOOLS: dict[str, type[Options]] = {"function": FunctionTool, "custom": CustomTool}


class Namespace(Options):
    """How some agents offer the tools of an MCP server."""

    type: Literal["namespace"]
    name: ToolName
    description: str = ""
    tools: Items[Annotated[FunctionTool | CustomTool, by_type(_TOOLS, "function")]]

    def to_tools(self) -> list[Tool]:
        tools = [replace(t.to_tool(), name=full_name(self.name, t.name)) for t in self.tools]
        if tools and self.description:  # A template has no place for it, and once is enough.
            description = "\n".join(filter(None, (self.description, tools[0].description)))
            tools[0] = replace(tools[0], description=description)
        return tools

    def echo(self) -> dict[str, Any]:
        return vars(self) | {"tools": [tool.echo() for tool in self.tools]}


class AllowedTool(Named):
    type: Literal["function", "custom"] = "function"


class ToolChoice(Options):
    type: Literal["auto", "none", "required", "function", "custom", "allowed_tools"]
    name: str | None = None
    namespace: str | None = None
    mode: Literal["auto", "required"] = "auto"
    tools: Items[AllowedTool] | None = None

    def apply(self, request: Request) -> Request:
        if (self.type == "allowed_tools") != (self.tools is not None):
            message = 'tool_choice.tools and the type "allowed_tools" go together'
            raise ApiError(message, "tool_choice")
        if self.type == "function" or self.type == "custom":
            if self.name is None:
                raise ApiError(f'tool_choice of type "{self.type}" needs a name', "tool_choice")
            name = full_name(self.namespace, self.name)
            return replace(request, tool_choice="required", named_tool=name)
        if self.type == "allowed_tools":
            names = frozenset(tool.full_name for tool in self.tools or ())
            return replace(request, tool_choice=self.mode, allowed_tools=names)
        return replace(request, tool_choice=self.type)

    def echo(self) -> Any:
        if self.type not in ("function", "custom", "allowed_tools"):
            return self.type
        declared = vars(self).keys() - ({"mode"} if self.name else set())
        return self.model_dump(exclude_none=True, include=declared)


class PlainFormat(Options):
    type: Literal["text", "json_object"] = "text"

    guarded = (*Options.guarded, "schema", "json_schema")

    def to_schema(self) -> Schema | None:
        return {"type": "object"} if self.type == "json_object" else None

    def echo(self) -> dict[str, Any]:
        return {"type": self.type}


class SchemaFormat(NamedSchema):
    type: Literal["json_schema"]

    def echo(self) -> dict[str, Any]:
        return {"type": self.type, "name": self.name or "", "schema": self.schema_, "strict": True}


class TextConfig(Options):
    format: Annotated[
        PlainFormat | SchemaFormat,
        by_type({"text": PlainFormat, "json_object": PlainFormat, "json_schema": SchemaFormat}),
    ] = PlainFormat()

    inert = frozenset({"verbosity"})
    guarded = (*Options.guarded, "format")


class ReasoningOptions(Options):
    effort: ReasoningEffort | None = None

    # The thinking comes whole, and the chat template decides how much of it the model sees again.
    inert = frozenset({"summary", "generate_summary", "context"})


def _includable(extra: str) -> str:
    """The others concern hosted tools, images or encryption, of which a reply here has none."""
    if extra == "message.output_text.logprobs":
        raise ValueError(_NO_LOGPROBS)
    return extra


OfferedTool = Annotated[
    FunctionTool | CustomTool | Namespace,
    by_type(_TOOLS | {"namespace": Namespace}, "function", HOSTED),
]


class ResponsesRequest(OpenAiParameters):
    input: Input
    instructions: str | None = None
    tools: Annotated[Items[OfferedTool], WITHIN_TOOL_LIMIT] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoice, OR_ITS_TYPE] = ToolChoice(type="auto")
    parallel_tool_calls: bool = True
    text: TextConfig = TextConfig()
    reasoning: ReasoningOptions = ReasoningOptions()
    thinking_token_budget: ThinkingBudget = None
    max_output_tokens: Budget | None = None
    include: Items[Annotated[str, AfterValidator(_includable)]] = Field(default_factory=list)
    metadata: dict[str, Any] | None = None

    # Labels, and settings for hosted tools and storage.
    inert = OpenAiParameters.inert | {
        *("client_metadata", "access_programs"),
        *("max_tool_calls", "background_options", "storage_routing"),
    }
    refused: ClassVar = {
        **OpenAiParameters.refused,
        "previous_response_id": _STORED,
        "previous_input_messages": _STORED,
        "conversation": _STORED,
        "background": _STORED,
        "prompt": Refused("this server stores no prompts; send instructions"),
        "context_management": Refused("this server does not compact; shorten input"),
        "enable_response_messages": Refused("the model's own messages are not shown"),
        "top_logprobs": Refused(_NO_LOGPROBS),
        "image": TEXT_ONLY,
    }
    guarded = (*OpenAiParameters.guarded, "parallel_tool_calls")

    def _particulars(self) -> Request:
        system = Message("system", self.instructions) if self.instructions else None
        messages = gather(filter(None, (system, *(item.to_message() for item in self.input))))
        if not messages:
            raise ApiError("input holds no message", "input")
        request = Request(
            messages=messages,
            tools=tuple(tool for offered in self.tools for tool in offered.to_tools()),
            parallel_calls=self.parallel_tool_calls,
            answer_schema=self.text.format.to_schema(),
            max_tokens=self.max_output_tokens,
            reasoning_effort=self.reasoning.effort,
            reasoning_budget=self.thinking_token_budget,
        )
        return self.tool_choice.apply(request)

    def namespaced(self) -> dict[str, dict[str, str]]:
        """How a call is to name each tool that is in a namespace."""
        return {
            full_name(group.name, tool.name): {"namespace": group.name, "name": tool.name}
            for group in self.tools
            if isinstance(group, Namespace)
            for tool in group.tools
        }

    def echo(self) -> dict[str, Any]:
        """The settings that a response repeats."""
        return {
            "instructions": self.instructions,
            "tools": [tool.echo() for tool in self.tools],
            "tool_choice": self.tool_choice.echo(),
            "parallel_tool_calls": self.parallel_tool_calls,
            "text": {"format": self.text.format.echo()},
            "reasoning": {"effort": self.reasoning.effort, "summary": None},
            "max_output_tokens": self.max_output_tokens,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "metadata": self.metadata or {},
            "previous_response_id": None,
            "store": False,
            "truncation": "disabled",
        }
