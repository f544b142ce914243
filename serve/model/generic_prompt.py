"""Writes tools, past calls and formats as plain messages, for templates that lack them."""

import json
from typing import Any

from serve.model.dialect import Dialect

ChatMessage = dict[str, Any]

INSTRUCTIONS = """\
You can call these tools:
{tools}

To call one, write its name and its arguments exactly like this:
{example}
If no tool is needed, answer in plain text."""

TRANSCRIPT_TEMPLATE = (
    "{{ bos_token or '' }}"
    "{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content }}\n\n"
    "{% endfor %}"
    "Assistant:"
)
"""Stands in when the model has no chat template at all."""


def describe_tools(tools: list[dict[str, Any]], dialect: Dialect) -> str:
    return INSTRUCTIONS.format(
        tools="\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools),
        example=dialect.write_call("tool_name", '{"argument": "value"}'),
    )


def describe_format(schema: Any) -> str:
    return f"Answer with JSON that fits this schema:\n{json.dumps(schema, ensure_ascii=False)}"


def as_tool_response(result: str) -> str:
    return f"<tool_response>\n{result}\n</tool_response>"
