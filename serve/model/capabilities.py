"""Finds what a chat template refuses or silently drops, by trying it on small conversations."""

import json
from dataclasses import dataclass
from itertools import product
from typing import Any

from serve.model.generic_prompt import ChatMessage
from serve.model.template import ChatTool, Template, chat_call, chat_tool
from serve.request import Tool

PROBE_NAME = "probe"
PROBE_ID = "probe0001"
PROBE_ARGUMENTS = {"first": "Argument.", "second": [1, 2]}
NO_PARAMETERS = {"type": "object", "properties": {}}
PROBE_TOOL = chat_tool(Tool(PROBE_NAME, "Described for the probe.", NO_PARAMETERS))

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


def _say(role: str, text: str) -> ChatMessage:
    return {"role": role, "content": text}


ASK, _AGAIN = _say("user", "Question."), _say("user", "Sequel.")
_RULE, _LATE_RULE = _say("system", "Rule."), _say("system", "Afterthought.")
ANSWER, _MORE = _say("assistant", "Reply."), _say("assistant", "Addition.")


@dataclass(frozen=True)
class CallForm:
    """How a template wants to be given a past call."""

    text_arguments: bool
    no_content: str | None

    def exchange(self, *arguments: Any, call_id: str = PROBE_ID, **more: Any) -> list[ChatMessage]:
        """An assistant's turn with a call for each of `arguments`, and the results."""
        calls = [
            chat_call(call_id, PROBE_NAME, json.dumps(each) if self.text_arguments else each)
            for each in arguments or (PROBE_ARGUMENTS,)
        ]
        result = _say("tool", "Outcome.") | {"name": PROBE_NAME, "tool_call_id": call_id}
        turn = {"role": "assistant", "content": self.no_content, "tool_calls": calls} | more
        return [turn, *(result for _ in calls)]


@dataclass(frozen=True)
class TemplateCapabilities:
    """Each flag says that the template takes the thing, and writes it into the prompt."""

    tools: bool
    bare_tools: bool
    system: bool
    system_alone: bool
    late_system: bool
    assistant_first: bool
    without_user: bool
    repeated_roles: bool
    empty_answers: bool
    calls: CallForm | None
    """None if the template drops past calls or their results, however they are given."""
    results: bool
    """A message with the role `tool`, after one whose calls are written in its text."""
    parallel_calls: bool
    broken_arguments: bool
    text_beside_calls: bool
    text_before_calls: bool
    """In a message of its own."""
    system_before_results: bool
    user_after_results: bool
    reasoning_key: str
    reasoning_beside_text: bool


def probe_capabilities(template: Template, tools: list[ChatTool]) -> TemplateCapabilities:
    """With and without `tools` a model may have different templates."""

    def shows(messages: list[ChatMessage], *texts: str) -> bool:
        markup = template.probe(messages, tools)
        contents = (message["content"] or "" for message in messages)
        return bool(markup) and all(text in markup for text in (*contents, *texts))

    def is_misprinted(form: CallForm) -> bool:
        """As Python's `str` of the arguments, or as JSON inside a JSON string."""
        markup = template.probe([ASK, *form.exchange()], tools)
        return str(PROBE_ARGUMENTS) in markup or '\\"first\\"' in markup

    forms = (CallForm(*form) for form in product((False, True), ("", None)))
    shown = [form for form in forms if shows([ASK, *form.exchange()], "Argument.")]
    calls = min(shown, key=is_misprinted, default=None)
    exchange = (calls or CallForm(False, "")).exchange

    def shows_reasoning(key: str, **more: str) -> bool:
        return shows([ASK, *exchange(**{key: "Thought."}, **more)], "Thought.")

    reasoning_key = next(filter(shows_reasoning, REASONING_KEYS), REASONING_KEYS[0])
    bare_tools = [chat_tool(Tool("bare")), chat_tool(Tool("open", parameters=True))]
    return TemplateCapabilities(
        tools=shows([ASK], "Described for"),
        bare_tools=bool(template.probe([ASK], bare_tools)),
        system=shows([_RULE, ASK]),
        system_alone=shows([_RULE]),
        late_system=shows([_RULE, ASK, ANSWER, _LATE_RULE, _AGAIN])
        and shows([_RULE, ASK, _LATE_RULE, _AGAIN]),
        assistant_first=shows([ANSWER, ASK])
        and (calls is None or shows([*exchange(), ANSWER, ASK], "Argument.")),
        without_user=shows([ANSWER]) and (calls is None or shows(exchange(), "Argument.")),
        repeated_roles=shows([ASK, _AGAIN]) and shows([ASK, ANSWER, _MORE, _AGAIN]),
        empty_answers=shows([ASK, _say("assistant", ""), _AGAIN]),
        calls=calls,
        results=shows([ASK, ANSWER, exchange()[1]]),
        parallel_calls=shows([ASK, *exchange(PROBE_ARGUMENTS, {"first": "Other."})], "Other."),
        broken_arguments=shows([ASK, *exchange("{Broken.")], "{Broken."),
        text_beside_calls=shows([ASK, *exchange(content="Preamble.")], "Argument."),
        text_before_calls=shows([ASK, ANSWER, *exchange(), _MORE, _AGAIN]),
        system_before_results=shows([_RULE, ASK, *exchange()]),
        user_after_results=shows([ASK, *exchange(), _AGAIN]),
        reasoning_key=reasoning_key,
        reasoning_beside_text=not shows_reasoning(reasoning_key)
        or shows_reasoning(reasoning_key, content="Preamble."),
    )
