"""Reads a model's dialect, and whether it reasons, from what its chat template writes."""

import json
import re
from collections.abc import Container

from serve.errors import StartupError
from serve.model.dialects import DIALECTS, GENERIC, Dialect, Thinking
from serve.model.habits import ASK, PROBE_ARGUMENTS, PROBE_ID, PROBE_NAME, PROBE_TOOL, Habits
from serve.model.template import Template

_THINKING_TAGS = (("<think>", "</think>"), ("[THINK]", "[/THINK]"))


def choose_dialect(
    template: Template, habits: Habits, wanted: str | None, own: tuple[Dialect, ...]
) -> Dialect:
    known = {dialect.name: dialect for dialect in own}
    known |= {name: dialect for name, dialect in DIALECTS.items() if name not in known}
    fitting = [d for d in known.values() if d.in_template and _fits(d, template, habits)]
    detected = fitting[0] if fitting else GENERIC
    if wanted is None:
        return detected
    if wanted not in known:
        raise StartupError(
            f"--dialect {wanted} is unknown; choose one of {', '.join(known)}, "
            f"or leave the flag out to use {detected.name}"
        )
    if known[wanted].in_template and known[wanted] not in fitting:
        raise StartupError(
            f"--dialect {wanted} is not how this model's chat template writes calls; "
            f"leave the flag out to use {detected.name}"
        )
    return known[wanted]


def _fits(dialect: Dialect, template: Template, habits: Habits) -> bool:
    if habits.calls is None:
        # Some templates drop past calls, but tell the model how to write one.
        lesson = template.probe([ASK], [PROBE_TOOL]) if habits.tools else ""
        marks = [dialect.opener, dialect.before_name, dialect.closer]
        marks += [dialect.tags.before_key] if dialect.tags else []
        # They describe a call loosely, so only the first word of each part is looked for.
        return all(word in lesson for mark in marks for word in mark.split()[:1])
    exchange = habits.calls.exchange(call_id=dialect.id_of(PROBE_NAME, 0) or PROBE_ID)
    markup = template.probe([ASK, *exchange], [PROBE_TOOL])
    if dialect.signature:
        return all(text.replace("{name}", PROBE_NAME) in markup for text in dialect.signature)
    # A template that takes arguments as text writes them with the spacing that it is given.
    separators = None if habits.calls.text_arguments else dialect.separators
    arguments = json.dumps(PROBE_ARGUMENTS, separators=separators)
    return dialect.write_call(PROBE_NAME, arguments) in markup


def find_thinking(template: Template, habits: Habits, control: Container[str]) -> Thinking | None:
    """The vocabulary alone does not tell: some models have the tags and never use them."""
    for opener, closer in _THINKING_TAGS:
        mentioned = opener in template.source or closer in template.source
        if mentioned and opener in control and closer in control:
            return Thinking(opener, closer, _space_after(closer, template, habits))
    return None


def _space_after(closer: str, template: Template, habits: Habits) -> str:
    answer = {"role": "assistant", "content": "Reply.", habits.reasoning_key: "Thought."}
    markup = template.probe([ASK, answer], [], enable_thinking=False)
    found = re.search(rf"{re.escape(closer)}(\s*)", markup)
    return found[1] if found else ""
