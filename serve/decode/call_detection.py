"""Sees in unmasked text whether the model opens a call."""

from contextlib import suppress
from dataclasses import replace

import closer
from serve.decode.engine import Sampled
from serve.decode.plan import Plan
from serve.decode.prose import BareOpenings, Prose
from serve.decode.states import Start, after_name, after_opener, framing_of
from serve.decode.text import TextSampler
from serve.matching.jump import JumpForward
from serve.matching.outline_states import feed
from serve.matching.states import END, State

_MOST_BLANK = 4  # Tokens of white space, after which the model is taken to be answering.
_RECALLED = 128  # Bytes: more than the end of any call.


def watch_for_calls(plan: Plan) -> Prose:
    dialect = plan.dialect
    if not plan.tools or dialect.before_answer:
        return Prose(None, closer=plan.after_answer)
    tools = {
        f"{opening}{target.tool}{dialect.after_name(plan.first_index)}": f"{target.tool}"
        for opening in dialect.bare_openings
        for target in plan.tools
    }
    bare = BareOpenings(tools, dialect.before_name.startswith("\n")) if tools else None
    return Prose(dialect.opener, bare, plan.after_answer)


def start_after(plan: Plan, prose: Prose) -> Start:
    """Where the call stands that ended this prose."""
    return after_opener(plan) if prose.tool is None else after_name(plan, prose.tool)


async def rest_of_opener(
    prose: Prose, jump: JumpForward, sampler: TextSampler, most: int
) -> tuple[Prose, str, list[Sampled]] | None:
    """Sees whether the model goes on to complete the opener in which `prose` was cut.

    If so, returns the prose after that, the text that it released, and the tokens that it took."""
    onward, text = prose.fork(), ""
    tokens: list[Sampled] = []

    def take(sampled: Sampled) -> bool:
        nonlocal text
        tokens.append(sampled)
        text = onward.feed(jump.spell(sampled.token))
        return bool(text) or not onward.in_opener or sampler.ends_reply(sampled)

    if prose.in_opener:
        await sampler.prose(take, most)
    return None if onward.after_opener is None else (onward, text, tokens)


class CallsInThought:
    """Holds back the end of a thought for as long as it may be nothing but valid calls.

    Some models end their turn on a call without closing the thought. A call that more thinking
    follows is only a draft."""

    held: list[Sampled]
    opener_tokens: int
    """How many of them it took to write the opener."""
    prose: Prose
    _state: State | None

    def __init__(self, plan: Plan, jump: JumpForward) -> None:
        self._jump = jump
        self._dialect = plan.dialect
        self._framing = replace(framing_of(plan), many_calls=plan.dialect.parallel)
        self._before = b""
        """The end of the thought ahead of what is held."""
        self._begin()

    @property
    def are_whole(self) -> bool:
        # Of calls that stand together, none is delivered without the others.
        ending = self._dialect.ending.strip().encode()
        follows_one = bool(ending) and (self._before + self.ahead).rstrip().endswith(ending)
        return self._state is not None and self._state.can_end and not follows_one

    @property
    def ahead(self) -> bytes:
        """The part of the thought that shares a token with the opener."""
        return self._spell(self.held).partition(self._dialect.opener.encode())[0]

    def feed(self, sampled: Sampled) -> list[Sampled]:
        """Returns the tokens that have turned out to be thinking."""
        if self._state is not None:
            data = self._jump.codec.spell(sampled.token)
            onward = _after(self._state, data)
            if onward is None and data[-1:].isspace():  # Some put a line break behind the last.
                last = _after(self._state, data.rstrip()) if data.strip() else self._state
                onward = END if last and last.can_end else None
            if onward is None:  # The token may yet open another.
                return [*self.release(), *self.feed(sampled)]
            self._state = onward
            self.held.append(sampled)
            return []
        self.held.append(sampled)
        self.prose.feed(self._jump.spell(sampled.token))
        if (rest := self.prose.after_opener) is None:
            return [] if self.prose.in_opener else self.release()
        start = self._framing.start("")
        self._state, self.opener_tokens = _after(start, rest) if rest else start, len(self.held)
        return [] if self._state else self.release()

    def release(self) -> list[Sampled]:
        held = self.held
        self._before = (self._before + self._spell(held))[-_RECALLED:]
        self._begin()
        return held

    def _begin(self) -> None:
        self.held, self.opener_tokens = [], 0
        self.prose, self._state = Prose(self._dialect.opener), None

    def _spell(self, tokens: list[Sampled]) -> bytes:
        return b"".join(self._jump.spell(sampled.token) for sampled in tokens)


def _after(state: State, data: bytes) -> State | None:
    with suppress(closer.WorkLimitError):
        return feed(state, data)[0] if data else None
    return None


class Intent:
    """Lets the model write as it would with tools alone, until it calls or is plainly answering.

    Neither the format's mask nor the format itself is there to tilt it. The client sees none of
    this text."""

    def __init__(self, plan: Plan, jump: JumpForward, sampler: TextSampler) -> None:
        self._preamble = plan.preamble
        self._answer = plan.answer.cursor() if plan.answer else None
        self._jump = jump
        self._sampler = sampler
        self.prose = watch_for_calls(plan)
        self.tokens: list[Sampled] = []
        self._in_prose = False

    async def find(self, most: int) -> None:
        await self._sampler.prose(self._take, most)

    def _take(self, sampled: Sampled) -> bool:
        self.tokens.append(sampled)
        text = self.prose.feed(self._jump.spell(sampled.token)).lstrip()
        answers = False
        if text and not self._in_prose:
            self._in_prose, answers = True, bool(self._answer and self._answer.feed(text.encode()))
        waited = len(self.tokens) >= max(self._preamble, 0 if self._in_prose else _MOST_BLANK)
        return (
            bool(self.prose.ending)
            or self._sampler.ends_reply(sampled)
            or answers
            or (waited and not self.prose.undecided)
        )
