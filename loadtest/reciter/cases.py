"""The requests that the reciting model knows, and its reply to each."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from loadtest.client.reply import Json, Reply
from loadtest.speed.settings import Kind

_SOURCE = Path(__file__).with_name("cases.yaml")


class Recitation(BaseModel, frozen=True):
    id: str
    kind: Kind
    request: Json
    """Its `messages`, and its `tools` if it has any."""
    content: str = ""
    call: Json | None = None
    """A `name` and its `arguments`."""

    def is_recited(self, reply: Reply) -> bool:
        try:
            calls = [
                {"name": call.name, "arguments": json.loads(call.arguments)}
                for call in reply.calls.values()
            ]
        except ValueError:
            return False
        return reply.content.strip() == self.content and calls == ([self.call] if self.call else [])


def recitations() -> list[Recitation]:
    source = yaml.safe_load(_SOURCE.read_text(encoding="utf-8"))
    readers: dict[Kind, Callable[..., Json]]
    readers = {Kind.SHORT: _short, Kind.CODE: _code, Kind.EDIT: _edit, Kind.CHAT: _chat}
    return [
        Recitation(id=f"{kind}-{number}", kind=kind, **read(**entry))
        for kind, read in readers.items()
        for number, entry in enumerate(source[kind], 1)
    ]


def _short(
    ask: str, tool: list[str], arguments: dict[str, list[Any]], optional: list[str] | None = None
) -> Json:
    values = {key: entry[0] for key, entry in arguments.items() if len(entry) == 3}
    properties = {
        key: ({"type": schema} if isinstance(schema, str) else schema) | {"description": text}
        for key, (*_, schema, text) in arguments.items()
    }
    required = [key for key in values if key not in (optional or ())]
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": tool[0], "description": tool[1], "parameters": parameters}
    return {
        "request": _asking(ask) | {"tools": [{"type": "function", "function": function}]},
        "call": {"name": tool[0], "arguments": values},
    }


def _code(ask: str, path: str, content: str) -> Json:
    arguments = {
        "path": [path, "string", "Where to write the file."],
        "content": [content, "string", "The whole text of the file."],
    }
    return _short(ask, ["write_file", "Create a file, or replace all that it holds."], arguments)


def _edit(ask: str, path: str, before: str, old: str, after: str, change: list[str]) -> Json:
    arguments = {
        "path": [path, "string", "The file to change."],
        "old_text": [old, "string", "The passage to replace, exactly as the file has it."],
        "new_text": [old.replace(change[0], change[1]), "string", "What takes its place."],
    }
    shown = f"This is {path}:\n\n```\n{before}{old}{after}```\n\n{ask}"
    return _short(shown, ["edit_file", "Replace one passage of a file."], arguments)


def _chat(ask: str, reply: str) -> Json:
    return {"request": _asking(ask), "content": reply}


def _asking(text: str) -> Json:
    return {"messages": [{"role": "user", "content": text}]}
