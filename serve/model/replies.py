"""What a chat template writes for the model's own turns, which is what the model has learnt."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from serve.model.capabilities import ANSWER, ASK, CallForm, TemplateCapabilities
from serve.model.dialect import Dialect, Thinking
from serve.model.generic_prompt import ChatMessage
from serve.model.marks import Marks
from serve.model.template import SWITCHES, Template, chat_call, chat_tool
from serve.request import Tool

Call = tuple[str, dict[str, Any]]

CALLS: tuple[Call, Call] = (
    ("early_probe", {"first": "Argument.", "second": [1, 2]}),
    ("later_probe", {"first": "Other."}),
)
THINKING_ON, THINKING_OFF = dict.fromkeys(SWITCHES, True), dict.fromkeys(SWITCHES, False)

_PROPERTIES = {
    "first": {"type": "string", "description": "Text."},
    "second": {"type": "array", "items": {"type": "integer"}, "description": "Numbers."},
}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": ["first"]}
TOOLS = tuple(Tool(name, "A probe.", _PARAMETERS) for name, _ in CALLS)

# The server gives a call its id, so a model need not write the one that its history shows.
_ID = re.compile(r', ?"\w+": ?"sample\d{3}"(?=\})|(?:<[^<>\s]+>|\[[A-Z_]+\])sample\d{3}')


class Replies:
    """Each text begins where the user's last message ends. It is empty if the template refuses."""

    def __init__(
        self,
        template: Template,
        capabilities: TemplateCapabilities,
        marks: Marks,
        stops: Iterable[str],
    ) -> None:
        self.template = template
        self.capabilities = capabilities
        self.marks = marks
        self.stops = frozenset(stops)
        self._form = capabilities.calls or CallForm(False, "")
        self._tools = [chat_tool(tool) for tool in TOOLS] if capabilities.tools else []

    def prompt(self, **options: Any) -> str:
        return _after_question(self.template.probe([ASK], self._tools, **options))

    def answer(self) -> tuple[str, str]:
        """What stands ahead of an answer, and behind it."""
        ahead, found, behind = self.turn(ANSWER).partition(ANSWER["content"])
        return ahead if found else "", behind

    def turn(
        self, message: ChatMessage, past: Sequence[ChatMessage] = (), /, **options: Any
    ) -> str:
        messages = [*past, ASK, message]
        markup = self.template.probe(messages, self._tools, "as_given", **options)
        if not markup and "tool_calls" in message:  # Some insist on a result for each call.
            messages += _results(message)
            markup = self.template.probe(messages, self._tools, "as_given", **options)
        return _after_question(markup).partition("Outcome.")[0]

    def calling(
        self, calls: Sequence[Call], dialect: Dialect | None = None, first_index: int = 0
    ) -> ChatMessage:
        """The `dialect` gives the ids, and the spacing of arguments that are passed as text."""
        separators = dialect.separators if dialect else None
        written = [
            chat_call(
                (dialect and dialect.id_of(name, index)) or f"sample{index:03}",
                name,
                json.dumps(arguments, ensure_ascii=False, separators=separators)
                if self._form.text_arguments
                else arguments,
            )
            for index, (name, arguments) in enumerate(calls, first_index)
        ]
        return {"role": "assistant", "content": self._form.no_content, "tool_calls": written}

    def calls(
        self,
        calls: Sequence[Call],
        thinking: Thinking | None,
        dialect: Dialect | None = None,
        after_a_call: bool = False,
    ) -> str:
        """From where a reply of these calls begins. The end of the turn may follow them."""
        past = []
        if after_a_call:
            earlier = self.calling(CALLS[1:], dialect)
            past = [ASK, earlier, *_results(earlier), ANSWER]
        turn = self.turn(self.calling(calls, dialect, int(after_a_call)), past)
        return _ID.sub("", self._reply_in(turn, self.answer()[0], calls[0][0], thinking))

    def before_answer(self, thinking: Thinking | None) -> str:
        """What the model writes ahead of an answer, and not ahead of a call."""
        ahead, prompt = self.answer()[0], self.prompt().rstrip()
        if self.capabilities.calls:
            return self._reply_in(ahead, self.turn(self.calling(CALLS[:1])), "", thinking)
        return self._reply_in(ahead, prompt, "", thinking) if ahead.startswith(prompt) else ""

    def without_ending(self, text: str) -> str:
        """Up to what ends the turn, or begins the next."""
        behind = self.answer()[1]
        markup = self.template.probe([ASK, ANSWER, ASK], self._tools)
        between = markup.rpartition(ANSWER["content"])[2].partition(ASK["content"])[0]
        endings = {*self.stops, *behind.split()[:1], *self.marks.pattern.findall(behind + between)}
        return text[
            : min((text.find(end) for end in endings if end in text), default=None)
        ].rstrip()

    def _reply_in(self, turn: str, rival: str, name: str, thinking: Thinking | None) -> str:
        """Without the header that it shares with a `rival` turn, and without an empty thought."""
        header, prompt = self.marks.common_start(turn, rival), self.prompt()
        reply = turn.removeprefix(prompt if header.startswith(prompt) else header)
        if thinking and thinking.closer in (reply.partition(name)[0] if name else reply):
            reply = reply.partition(thinking.closer)[2]
            reply = reply.removeprefix(thinking.after) if name else reply
        return reply.lstrip()


def _after_question(markup: str) -> str:
    return markup.rpartition(ASK["content"])[2]


def _results(turn: ChatMessage) -> list[ChatMessage]:
    result = {"role": "tool", "content": "Outcome."}
    return [
        result | {"name": call["function"]["name"], "tool_call_id": call["id"]}
        for call in turn["tool_calls"]
    ]


def write(dialect: Dialect, calls: Sequence[Call], past_calls: int = 0) -> str:
    """The calls as we would force them."""
    separators = dialect.separators
    texts = [(name, json.dumps(a, ensure_ascii=False, separators=separators)) for name, a in calls]
    return dialect.write_calls(texts, past_calls)
