"""Tools and the choice among them, as far as the three APIs agree."""

import re
from collections import Counter
from collections.abc import Container
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from serve.errors import ApiError
from serve.request import OnOverride, OnTruncation, Request, Schema, Tool
from serve.wire.parsing.fields import Options, Refused, limits_of, near_miss, quoted

HOSTED = "; this server runs no tool itself, so turn that one off in the client"
_SCHEMA_FIELDS = ("parameters", "input_schema")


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


def _few_enough(tools: Any, info: ValidationInfo) -> Any:
    if isinstance(tools, list):
        groups = (tool.get("tools") if isinstance(tool, dict) else None for tool in tools)
        count = sum(len(group) if isinstance(group, list) else 1 for group in groups)
        if count > (most := limits_of(info).tools):
            raise ValueError(f"there are {count}, and the limit is {most}")
    return tools


def _as_typed(choice: Any) -> Any:
    return {"type": choice} if isinstance(choice, str) else choice


ToolName = Annotated[str, AfterValidator(_usable_name)]
SchemaField = Annotated[Schema, BeforeValidator(_a_schema)]
WITHIN_TOOL_LIMIT = BeforeValidator(_few_enough)
OR_ITS_TYPE = BeforeValidator(_as_typed)


class ToolOptions(Options):
    """What may stand beside a tool's name."""

    name: ToolName
    description: str | None = None
    on_truncation: OnTruncation | None = None
    on_override: OnOverride | None = None
    eager_input_streaming: bool | None = None

    # Every tool is enforced, shown to the model and cached, whatever these say.
    inert = frozenset({"strict", "defer_loading", "cache_control", "output_schema", "async"})
    refused: ClassVar = {
        "allowed_callers": Refused("only the model calls tools", unless=([], ["direct"]))
    }

    @classmethod
    def objection(cls, name: str, value: Any, given: Container[str]) -> str | None:
        """A tool whose schema went unread would be called with no arguments."""
        own = [field for field in _SCHEMA_FIELDS if field in cls.model_fields]
        unread = own and own[0] not in given and name not in cls.inert
        if unread and near_miss(name, (*_SCHEMA_FIELDS, "schema")):
            return f"a tool's schema goes in {own[0]}"
        return super().objection(name, value, given)

    def _tool(self, schema: Schema | None) -> Tool:
        eager = bool(self.eager_input_streaming)
        return Tool(
            self.name, self.description, schema, self.on_truncation, eager, self.on_override
        )


class Function(ToolOptions):
    parameters: SchemaField | None = None

    def to_tool(self) -> Tool:
        return self._tool(self.parameters)


def check_tools(request: Request) -> Request:
    names = Counter(tool.name for tool in request.tools)
    for name, count in names.items():
        if count > 1:
            raise ApiError(f'{count} tools are named "{name}"; names must differ', "tools")
    for wanted in (request.named_tool, *sorted(request.allowed_tools or ())):
        if wanted is not None and wanted not in names:
            message = f"tool_choice names {quoted(wanted)}, which is not among the tools"
            raise ApiError(message, "tool_choice")
    if request.tool_choice == "required" and not request.callable_tools:
        raise ApiError("tool_choice requires a call, but there are no tools", "tool_choice")
    return request
