"""Mock tools, and the state in memory that they act on. They touch nothing real."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from loadtest.client.reply import Json

ROOMS = ["kitchen", "hall", "bedroom", "garage"]
LABELS = ["bug", "urgent", "docs", "question"]


class ToolFailure(Exception):
    """A valid call could not be carried out. The message goes back to the model."""


class State(BaseModel, extra="forbid"):
    files: dict[str, str] = {}
    balances: dict[str, int] = {}
    lights: dict[str, int] = {}
    tickets: dict[str, list[str]] = {}


@dataclass(frozen=True)
class MockTool:
    definition: Json
    run: Callable[..., object]
    """Takes the state, and the call's arguments by name."""


MOCK_TOOLS: dict[str, MockTool] = {}


def _toy(description: str, *, optional: str = "", **properties: Json) -> Callable[[Any], Any]:
    def register(run: Callable[..., object]) -> Callable[..., object]:
        parameters = {
            "type": "object",
            "properties": properties,
            "required": [name for name in properties if name != optional],
            "additionalProperties": False,
        }
        function = {"name": run.__name__, "description": description, "parameters": parameters}
        MOCK_TOOLS[run.__name__] = MockTool({"type": "function", "function": function}, run)
        return run

    return register


_TEXT = {"type": "string"}
_NAME = {"type": "string", "minLength": 1, "maxLength": 60}


@_toy("List the files.")
def list_files(state: State) -> object:
    return sorted(state.files)


@_toy("Read a file.", path=_NAME)
def read_file(state: State, path: str) -> object:
    return {"content": _find(state.files, path, "file")}


@_toy("Write a file, replacing any of that name.", path=_NAME, content=_TEXT)
def write_file(state: State, path: str, content: str) -> object:
    state.files[path] = content
    return {"path": path, "content": content}


@_toy("Delete a file for good.", optional="dry_run", path=_NAME, dry_run={"type": "boolean"})
def delete_file(state: State, path: str, dry_run: bool = False) -> object:
    _find(state.files, path, "file")
    if not dry_run:
        del state.files[path]
    return {"path": path, "deleted": not dry_run}


@_toy("Get an account's balance.", account=_NAME)
def get_balance(state: State, account: str) -> object:
    return {"balance": _find(state.balances, account, "account")}


@_toy(
    "Move money from one account to another.",
    source=_NAME,
    target=_NAME,
    amount={"type": "integer", "minimum": 1, "maximum": 10000},
)
def transfer(state: State, source: str, target: str, amount: int) -> object:
    _find(state.balances, target, "account")
    if (balance := _find(state.balances, source, "account")) < amount:
        raise ToolFailure(f"{source} holds only {balance}")
    state.balances[source] -= int(amount)
    state.balances[target] += int(amount)
    return {"moved": amount, "balances": state.balances}


@_toy(
    "Set a room's light.",
    room={"type": "string", "enum": ROOMS},
    brightness={"type": "integer", "minimum": 0, "maximum": 100},
)
def set_light(state: State, room: str, brightness: int) -> object:
    state.lights[room] = int(brightness)
    return {"lights": state.lights}


@_toy(
    "Replace a ticket's labels.",
    ticket={"type": "string", "pattern": "^T-[0-9]{3}$"},
    labels={"type": "array", "items": {"enum": LABELS}, "minItems": 1, "uniqueItems": True},
)
def label_ticket(state: State, ticket: str, labels: list[str]) -> object:
    _find(state.tickets, ticket, "ticket")
    state.tickets[ticket] = labels
    return {"ticket": ticket, "labels": labels}


def _find(things: dict[str, Any], name: str, kind: str) -> Any:
    if name not in things:
        raise ToolFailure(f"no {kind} is named {name!r}; there are: {', '.join(things) or 'none'}")
    return things[name]
