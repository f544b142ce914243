"""Sees in unmasked text whether the model opens a call."""

from serve.decode.engine import Sampled
from serve.decode.plan import Plan
from serve.decode.prose import BareOpenings, Prose
from serve.decode.states import Start, after_name, after_opener
from serve.decode.text import TextSampler
from serve.matching.jump import JumpForward

_MOST_BLANK = 4  # Tokens of white space, after which the model is taken to be answering.


def watch_for_calls(plan: Plan) -> Prose:
    dialect = plan.dialect
    if not plan.tools or dialect.before_answer:
        return Prose(None)
    tools = {
        f"{opening}{target.tool}{dialect.after_name(plan.past_calls)}": f"{target.tool}"
        for opening in dialect.bare_openings
        for target in plan.tools
    }
    bare = BareOpenings(tools, dialect.before_name.startswith("\n")) if tools else None
    return Prose(dialect.opener, bare)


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
            self.prose.after_opener is not None
            or self._sampler.ends_reply(sampled)
            or answers
            or (waited and not self.prose.undecided)
        )
