"""Custom tools take text, not JSON. To the model, each is a function with one string argument."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import model_validator

from serve.events import Arguments, CallOpened, Event
from serve.request import CUSTOM_INPUT, Request, TextGrammar, Tool
from serve.wire.parsing.fields import Exact, by_type
from serve.wire.parsing.tools import ToolOptions

_BEFORE_TEXT = re.compile(r'[^:]*:\s*"')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\[^u]|\\u[dD][89abAB]..\\u....|\\u(?![dD][89abAB])....)*+'
)


class FreeText(Exact):
    type: Literal["text"] = "text"

    def to_grammar(self) -> None:
        return None


class Grammar(Exact):
    type: Literal["grammar"] = "grammar"
    syntax: Literal["lark", "regex"]
    definition: str

    @model_validator(mode="before")
    @classmethod
    def _flat(cls, fields: Any) -> Any:
        """Chat completions nest what Responses puts beside the type."""
        nested = fields.get("grammar")
        beside = {name: value for name, value in fields.items() if name != "grammar"}
        return beside | nested if isinstance(nested, dict) else fields

    def to_grammar(self) -> TextGrammar:
        return TextGrammar(self.syntax, self.definition)


class Custom(ToolOptions):
    format: Annotated[FreeText | Grammar, by_type({"text": FreeText, "grammar": Grammar})] = (
        FreeText()
    )

    guarded = (*ToolOptions.guarded, "format", "grammar", "parameters")

    def to_tool(self) -> Tool:
        grammar, about = self.format.to_grammar(), "The tool's whole input, as plain text."
        if grammar:
            about += f" It must follow this {grammar.syntax} grammar:\n{grammar.definition}"
        parameters = {
            "type": "object",
            "properties": {CUSTOM_INPUT: {"type": "string", "description": about}},
            "required": [CUSTOM_INPUT],
        }
        return replace(self._tool(parameters), custom=True, grammar=grammar)


def as_arguments(text: str) -> str:
    return json.dumps({CUSTOM_INPUT: text}, ensure_ascii=False)


class CustomCalls:
    """Turns the arguments of each call to a custom tool into its text, as they stream."""

    def __init__(self, request: Request) -> None:
        self._names = {tool.name for tool in request.tools if tool.custom}
        self._texts: dict[tuple[int, int], _Unquoter] = {}

    def includes(self, choice: int, call: int) -> bool:
        return (choice, call) in self._texts

    def unwrap(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            match event:
                case CallOpened() if event.name in self._names:
                    self._texts[event.choice, event.call] = _Unquoter()
                case Arguments() if text := self._texts.get((event.choice, event.call)):
                    event = replace(event, text=text.feed(event.text))
            yield event


class _Unquoter:
    def __init__(self) -> None:
        self._held = ""
        self._in_text = False

    def feed(self, arguments: str) -> str:
        self._held += arguments
        if not self._in_text and (before := _BEFORE_TEXT.match(self._held)):
            self._in_text, self._held = True, self._held[before.end() :]
        if not self._in_text or not (whole := _WHOLE_CHARACTERS.match(self._held)):
            return ""
        self._held = self._held[whole.end() :]
        text: str = json.loads(f'"{whole[0]}"')
        return text
