"""Lets a reasoning model think, and ends its thinking in time for a required call or format."""

from collections.abc import Callable, Sequence

from serve.decode.budget import TokenBudget
from serve.decode.call_detection import CallsInThought
from serve.decode.context import DecodeContext
from serve.decode.engine import Sampled
from serve.decode.plan import Plan, ThinkingStage
from serve.decode.prose import Prose
from serve.decode.text import TextSampler
from serve.matching.codec import SpecialTokenCodec
from serve.model.dialect import Thinking

_TAIL_TOKENS = 16
_MOST_PEEKED = 12  # Some models write a line break first.


def stage_of(
    prompt: Sequence[int], thinking: Thinking | None, codec: SpecialTokenCodec
) -> ThinkingStage:
    """A template may end the prompt with the opener, or with a closer to turn thinking off."""
    if thinking is None:
        return "after"
    tail = b"".join(codec.spell(token) or b"\0" for token in prompt[-_TAIL_TOKENS:]).rstrip()
    if tail.endswith(codec.pack(thinking.opener).rstrip()):
        return "inside"
    endings = filter(None, (codec.pack(end).rstrip() for end in (thinking.closer, thinking.after)))
    return "after" if tail.endswith(tuple(endings)) else "before"


class Thinker:
    def __init__(
        self,
        context: DecodeContext,
        plan: Plan,
        thinking: Thinking,
        sampler: TextSampler,
        budget: TokenBudget,
        say: Callable[[str], None],
    ) -> None:
        self._context = context
        self._plan = plan
        self._thinking = thinking
        self._sampler = sampler
        self._budget = budget
        self._say = say
        self.stage = plan.stage
        self._begin_thought()
        self._thought.skips_space = not plan.request.continues_turn
        self._gap = ""
        may_call = plan.tools and plan.dialect.opener and not plan.dialect.before_answer
        self._calls = CallsInThought(plan, context.jump) if may_call else None
        self.last_calls: CallsInThought | None = None
        """Set if the turn ended inside the thought, on whole calls. Their tokens are uncounted."""

    @property
    def overrun(self) -> bytes:
        """What followed the closer in the same token."""
        return self._thought.after_opener or b""

    @property
    def tokens_left(self) -> int:
        request, budget = self._plan.request, self._budget
        left = budget.tokens_left - (self._plan.reserve if self._plan.needs_document else 0)
        most = 0 if request.reasoning_effort == "none" else request.reasoning_budget
        return left if most is None else min(left, most - budget.usage.reasoning_tokens)

    def recall(self, reasoning: str) -> None:
        """Takes up thinking that another replica began."""
        if not reasoning:
            return
        if self.stage != "inside":
            self._force(self._thinking.opener)
        self.stage, self._thought.skips_space = "inside", False
        for token in self._context.tokenizer.encode_text(reasoning):
            self._count(Sampled(token))

    def follow(self, reasoning: str) -> None:
        """Sets this attempt's thinking apart from that of an earlier one."""
        self._gap = "\n\n" if reasoning else ""

    async def see_if_it_opens(self) -> None:
        peeked: list[Sampled] = []
        thinking = self._thinking
        # A control token that begins only a thought settles it, and the opener's rest is forced.
        markers = (m for m in self._context.jump.codec.markers if m not in thinking.after)
        first = next(filter(thinking.opener.startswith, markers), thinking.opener)
        text, opener, closer = b"", first.strip().encode(), thinking.closer.encode()

        def peek(sampled: Sampled) -> bool:
            nonlocal text
            peeked.append(sampled)
            if self._sampler.ends_reply(sampled):
                return True
            text = (text + self._context.jump.spell(sampled.token)).lstrip()
            return not any(tag != text and tag.startswith(text) for tag in (opener, closer))

        most = min(_MOST_PEEKED, self._budget.tokens_left)
        await self._sampler.prose(peek, most, thinking.opener + thinking.closer)
        call = self._plan.dialect.opener.encode() if self._plan.tools else b""
        is_begun = opener.startswith(text) and not call.startswith(text)
        is_cut = is_begun and len(peeked) == self._budget.tokens_left
        # Some models skip a thought by closing it.
        if not (is_cut or text.startswith((opener, closer))):
            self._sampler.put_back += peeked
            return
        self.stage = "inside"
        for sampled in peeked:  # With no room to think, the empty thought is ours.
            self._budget.add(sampled, chosen=self.tokens_left > 0)
        if not opener.startswith(text):
            self._say(self._thought.feed(text.removeprefix(opener)))
        elif (rest := thinking.opener.lstrip().encode()[len(text) :]).strip():
            self._force(rest.decode(errors="ignore"))

    def reopen(self) -> None:
        """The model has written the header of another thought."""
        self.stage = "inside"
        self._gap = "\n\n" if self._budget.usage.reasoning_tokens else ""
        self._begin_thought()

    async def think(self) -> None:
        if self._thought.after_opener is None:
            await self._sampler.thinking(self._take, self.tokens_left)
        if self.last_calls:
            self._hear(self.last_calls.ahead)
        elif self._calls:
            self._keep(self._calls.release())
        self._say(self._thought.flush(cut=True).rstrip())
        if self.last_calls:
            self.stage = "after"
        elif self._plan.needs_document or not self._budget.limit_reached:
            self.end()

    def end(self) -> None:
        closed = self._thought.after_opener is not None
        self._force(
            ("" if closed else self._thinking.closer)
            + ("" if self.overrun else self._thinking.after)
        )
        self.stage = "after"

    def _take(self, sampled: Sampled) -> bool:
        calls = self._calls
        if not self._sampler.ends_reply(sampled):
            return self._keep(calls.feed(sampled) if calls else [sampled])
        if calls and sampled.token in self._context.jump.codec.markers.values():  # It ends a call.
            self._keep(calls.feed(sampled)[:-1])
        self.last_calls = calls if calls and calls.are_whole else None
        # The model's own ending leaves it an answer to write. The client's ends that too.
        goes_on = self.last_calls or self._plan.needs_document
        if self._sampler.is_clients_stop(sampled) and not goes_on:
            self._sampler.put_back.appendleft(sampled)
        return True

    def _keep(self, tokens: list[Sampled]) -> bool:
        """True if they close the thought."""
        for sampled in tokens:
            if self._thought.after_opener is None:
                self._count(sampled)
                self._hear(self._context.jump.spell(sampled.token))
        return self._thought.after_opener is not None

    def _hear(self, data: bytes) -> None:
        if text := self._thought.feed(data):
            self._say(self._gap + text)
            self._gap = ""

    def _begin_thought(self) -> None:
        self._thought = Prose(self._thinking.closer)
        self._thought.skips_space = True

    def _count(self, sampled: Sampled) -> None:
        self._budget.add(sampled, chosen=True)
        self._budget.usage.reasoning_tokens += 1

    def _force(self, framing: str) -> None:
        self._budget.add_forced(self._context.jump.codec.encode(self._plan.pack(framing)))
