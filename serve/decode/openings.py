"""Sees in unmasked text whether the model opens a call."""

from collections.abc import Sequence

from serve.decode.bare import BareOpenings
from serve.decode.engine import Sampled
from serve.decode.forced import ForcedTokens
from serve.decode.free import FreeSampler
from serve.decode.plan import Plan
from serve.decode.positions import Position, call_start, tool_name
from serve.decode.prose import Prose

_MOST_BLANK = 4  # Tokens of white space, after which the model is taken to be answering.


def watch_for_calls(plan: Plan, stops: Sequence[str]) -> Prose:
    dialect = plan.dialect
    if not plan.tools or dialect.before_answer:
        return Prose(stops, None)
    tools = {
        f"{opening}{target.tool}{dialect.after_name(plan.past_calls)}": f"{target.tool}"
        for opening in dialect.bare_openings
        for target in plan.tools
    }
    bare = BareOpenings(tools, dialect.before_name.startswith("\n")) if tools else None
    return Prose(stops, dialect.opener, bare)


def position_after(plan: Plan, prose: Prose) -> Position:
    """Where the call stands that ended this prose."""
    if prose.tool is None:
        return call_start(plan, "")
    position: Position | None = tool_name(plan, 0)
    for byte in prose.tool.encode() + plan.after_name(0).rstrip():
        position = position and position.step(byte)
    assert position is not None
    return position


async def rest_of_opener(
    prose: Prose, forced: ForcedTokens, free: FreeSampler, most: int
) -> tuple[Prose, str, list[Sampled]] | None:
    """Sees whether the model goes on to complete the opener in which `prose` was cut.

    If so, returns the prose after that, the text that it released, and the tokens that it took."""
    onward, text = prose.fork(), ""
    tokens: list[Sampled] = []

    def take(sampled: Sampled) -> bool:
        nonlocal text
        tokens.append(sampled)
        text = onward.feed(forced.spell(sampled.token))
        return bool(text) or not onward.in_opener or free.ends_reply(sampled)

    if prose.in_opener:
        await free.prose(take, most)
    return None if onward.after_opener is None else (onward, text, tokens)


class Intent:
    """Lets the model write as it would with tools alone, until it calls or is plainly answering.

    Neither the format's mask nor the format itself is there to tilt it. The client sees none of
    this text."""

    def __init__(self, plan: Plan, forced: ForcedTokens, free: FreeSampler) -> None:
        assert plan.answer is not None
        self._preamble = plan.preamble
        self._answer = plan.answer.cursor()
        self._forced = forced
        self._free = free
        self.prose = watch_for_calls(plan, ())
        self.tokens: list[Sampled] = []
        self._in_prose = False
        self._known = False

    async def find(self, most: int) -> None:
        while not self._known and (count := len(self.tokens)) < most:
            # Step by step at first, since most replies show their intent at once.
            stride = max(1, self._preamble - count) if self._in_prose else 1
            await self._free.prose(self._take, min(stride, most - count), self.tokens)
            if len(self.tokens) == count:
                return

    def _take(self, sampled: Sampled) -> bool:
        self.tokens.append(sampled)
        text = self.prose.feed(self._forced.spell(sampled.token)).lstrip()
        answers = False
        if text and not self._in_prose:
            self._in_prose, answers = True, self._answer.feed(text.encode())
        waited = len(self.tokens) >= max(self._preamble, 0 if self._in_prose else _MOST_BLANK)
        self._known = (
            self.prose.after_opener is not None
            or self._free.ends_reply(sampled)
            or answers
            or (waited and not self.prose.undecided)
        )
        return self._known
