"""Lets a reasoning model think, and ends its thinking in time for a required call or format."""

from collections.abc import Callable, Sequence

from serve.decode.alphabet import Alphabet
from serve.decode.engine import Sampled
from serve.decode.free import FreeSampler
from serve.decode.ledger import Ledger
from serve.decode.plan import Plan, Stage
from serve.decode.prose import Prose
from serve.decode.toolkit import Toolkit
from serve.model.dialects import Thinking

_TAIL_TOKENS = 8
_MOST_PEEKED = 8  # Some models write a line break first.


def stage_of(prompt: Sequence[int], thinking: Thinking | None, alphabet: Alphabet) -> Stage:
    """A template may end the prompt with the opener, or with a closer to turn thinking off."""
    if thinking is None:
        return "after"
    tail = b"".join(alphabet.spell(token) or b"\0" for token in prompt[-_TAIL_TOKENS:]).rstrip()
    if tail.endswith(alphabet.pack(thinking.opener).rstrip()):
        return "inside"
    return "after" if tail.endswith(alphabet.pack(thinking.closer).rstrip()) else "before"


class Thinker:
    def __init__(
        self,
        kit: Toolkit,
        plan: Plan,
        thinking: Thinking,
        free: FreeSampler,
        ledger: Ledger,
        say: Callable[[str], None],
    ) -> None:
        self._kit = kit
        self._plan = plan
        self._thinking = thinking
        self._free = free
        self._ledger = ledger
        self._say = say
        self.stage = plan.stage
        self._begin_thought()
        self._gap = ""

    @property
    def overrun(self) -> bytes:
        """What followed the closer in the same token."""
        return self._thought.after_opener or b""

    @property
    def tokens_left(self) -> int:
        request, ledger = self._plan.request, self._ledger
        left = ledger.tokens_left - (self._plan.reserve if self._plan.needs_document else 0)
        budget = 0 if request.reasoning_effort == "none" else request.reasoning_budget
        return left if budget is None else min(left, budget - ledger.usage.reasoning_tokens)

    def recall(self, reasoning: str) -> None:
        """Takes up thinking that another replica began."""
        if not reasoning:
            return
        if self.stage != "inside":
            self._force(self._thinking.opener)
        self.stage, self._thought.skips_space = "inside", False
        for token in self._kit.tokenizer.encode_text(reasoning):
            self._count(Sampled(token))

    async def see_if_it_opens(self) -> None:
        peeked: list[Sampled] = []
        text, opener = b"", self._thinking.opener.strip().encode()

        def peek(sampled: Sampled) -> bool:
            peeked.append(sampled)
            return False

        most = min(_MOST_PEEKED, self._ledger.tokens_left)
        while opener.startswith(text) and text != opener and len(peeked) < most:
            before = len(peeked)
            await self._free.prose(peek, 1, peeked, self._thinking.opener)
            if len(peeked) == before or self._free.ends_reply(peeked[-1]):
                break
            text = (text + self._kit.forced.spell(peeked[-1].token)).lstrip()
        if not text.startswith(opener):
            self._free.put_back += peeked
            return
        self.stage = "inside"
        for sampled in peeked:  # With no room to think, the empty thought is ours.
            self._ledger.add(sampled, chosen=self.tokens_left > 0)
        self._say(self._thought.feed(text[len(opener) :]))

    def reopen(self) -> None:
        """The model has written the header of another thought."""
        self.stage = "inside"
        self._gap = "\n\n" if self._ledger.usage.reasoning_tokens else ""
        self._begin_thought()

    async def think(self) -> None:
        await self._free.until(self._thinking.closer, self._take, self.tokens_left)
        self._say(self._thought.flush(cut=True).rstrip())
        if self._plan.needs_document or not self._ledger.limit_reached:
            self.end()

    def end(self) -> None:
        closed = self._thought.after_opener is not None
        self._force(
            ("" if closed else self._thinking.closer)
            + ("" if self.overrun else self._thinking.after)
        )
        self.stage = "after"

    def _take(self, sampled: Sampled) -> bool:
        if self._free.ends_reply(sampled):  # It has yet to answer.
            return True
        self._count(sampled)
        if text := self._thought.feed(self._kit.forced.spell(sampled.token)):
            self._say(self._gap + text)
            self._gap = ""
        return self._thought.after_opener is not None

    def _begin_thought(self) -> None:
        self._thought = Prose((), self._thinking.closer)
        self._thought.skips_space = True

    def _count(self, sampled: Sampled) -> None:
        self._ledger.add(sampled, chosen=True)
        self._ledger.usage.reasoning_tokens += 1

    def _force(self, framing: str) -> None:
        self._ledger.add_forced(self._kit.forced.alphabet.encode(self._plan.pack(framing)))
