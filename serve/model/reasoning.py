"""Finds how a model sets its thinking apart, from what its chat template writes."""

import re
from collections.abc import Iterator
from typing import Any

from serve.model.capabilities import ANSWER, ASK, REASONING_KEYS
from serve.model.dialect import Thinking
from serve.model.marks import leading_space
from serve.model.replies import CALLS, THINKING_OFF, THINKING_ON, Replies

_THOUGHT, _REPLY = "Thought.", ANSWER["content"]
_KEYS = dict.fromkeys(REASONING_KEYS, _THOUGHT)
_TEXT_PART = {"type": "text", "text": _REPLY}
_BLOCKS = [{"type": "thoughts", "text": _THOUGHT}, {"type": "response", "text": _REPLY}]
_WAYS_TO_GIVE_A_THOUGHT: tuple[dict[str, Any], ...] = (
    _KEYS,
    {"content": [{"type": "thinking", "thinking": _THOUGHT}, _TEXT_PART]},
    {"content": {"blocks": _BLOCKS}},
)
_OF_THINKING = re.compile("think|thought|reason", re.IGNORECASE)


def find_thinking(replies: Replies) -> Thinking | None:
    """Its `after` runs up to the answer's text, through any header."""
    turns = (replies.turn(ANSWER | way, **THINKING_ON) for way in _WAYS_TO_GIVE_A_THOUGHT)
    # A template that does not know a form of content may print it whole, with its quotes.
    answer = next((turn for turn in turns if re.search(rf"(?<!['\"]){_THOUGHT}", turn)), "")
    call = replies.turn(replies.calling(CALLS[:1]) | _KEYS, **THINKING_ON)
    tags = _around_thought(answer, replies) or _around_thought(call, replies)
    if not (tags := tags or next(_named_pairs(replies), None)):
        return None
    opener, closer = tags

    def behind_closer(text: str) -> str | None:
        return text.partition(closer)[2] if closer in text else None

    if _REPLY in (rest := behind_closer(answer.partition(_THOUGHT)[2]) or ""):
        after = rest.partition(_REPLY)[0]
    else:
        after = leading_space(behind_closer(replies.prompt(**THINKING_OFF)) or "")
    ahead_of_call = behind_closer(call.partition(_THOUGHT)[2])
    before_call = after if ahead_of_call is None else leading_space(ahead_of_call)
    return Thinking(opener, closer, after, None if before_call == after else before_call)


def _around_thought(turn: str, replies: Replies) -> tuple[str, str] | None:
    ahead, found, behind = turn.partition(_THOUGHT)
    words = behind.partition(_REPLY)[0].strip() if _REPLY in behind else ""
    if not (closer := found and (replies.marks.leading(behind) or words)):
        return None
    # The opener is as much of the text ahead as does not also stand ahead of an answer.
    plain = replies.answer()[0].rstrip()
    for mark in reversed(list(replies.marks.pattern.finditer(ahead))):
        opener = ahead[mark.start() :]
        if not plain.endswith(opener.rstrip()):
            return mark[0] if opener.rstrip() == mark[0] else opener, closer
    prompt = replies.prompt(**THINKING_ON)
    opener = prompt.removeprefix(ahead).strip() if prompt.startswith(ahead) else ""
    return (opener, closer) if opener else None


def _named_pairs(replies: Replies) -> Iterator[tuple[str, str]]:
    """For templates that drop past thinking. The vocabulary alone does not tell, since some models
    have such tags and never use them."""
    template, marks = replies.template, replies.marks
    prompts = "".join(template.probe([ASK], [], **way) for way in (THINKING_ON, THINKING_OFF))
    for mark in marks.pattern.findall(prompts + template.source):
        opener = mark[0] + mark[1:].removeprefix("/")
        closer = f"{opener[0]}/{opener[1:]}"
        in_prompt = opener in prompts and (closer in prompts or opener in replies.prompt())
        if _OF_THINKING.search(mark) and (in_prompt or {opener, closer} <= marks.control):
            yield opener, closer
