"""Writes tools, past calls and formats as plain messages, for templates that lack them."""

import json
from typing import Any

from serve.model.dialects import Dialect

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


def fold_tools(
    messages: list[ChatMessage], tools: list[dict[str, Any]], dialect: Dialect, system_role: bool
) -> list[ChatMessage]:
    """For callers that hold chat messages, and know whether their template has a system role."""
    turns = [_as_turn(message, dialect) for message in messages]
    if tools:
        instructions = describe_tools(tools, dialect)
        turns.insert(1 if turns[0][0] == "system" else 0, ("system", instructions))

    # Some templates insist that roles alternate, so neighbours of one role are joined.
    joined: list[tuple[str, list[str]]] = []
    for role, text in turns:
        role = "user" if role == "system" and not system_role else role
        if not joined or joined[-1][0] != role:
            joined.append((role, []))
        joined[-1][1].append(text)
    return [{"role": role, "content": "\n\n".join(texts)} for role, texts in joined]


def _as_turn(message: ChatMessage, dialect: Dialect) -> tuple[str, str]:
    if message["role"] == "tool":
        return "user", as_tool_response(message["content"])
    parts = [message["content"]] if message["content"] else []
    for call in message.get("tool_calls", ()):
        arguments = call["function"]["arguments"]
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False, separators=dialect.separators)
        parts.append(dialect.write_call(call["function"]["name"], arguments))
    return message["role"], dialect.between_calls.join(parts)
