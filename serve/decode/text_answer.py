"""An answer in text, free or under a client's grammar: what is said of it, and how it ends."""

from collections.abc import Callable
from typing import NamedTuple

from serve.decode.budget import TokenBudget
from serve.decode.context import DecodeContext
from serve.decode.engine import Sampled
from serve.decode.plan import Plan
from serve.decode.prose import Prose
from serve.decode.streamer import cut_off
from serve.decode.text import TextSampler
from serve.events import Closure, FinishReason, Repair
from serve.request import TextGrammar


class TextEnding(NamedTuple):
    reason: FinishReason
    closure: Closure | None = None
    stop_string: str | None = None
    stop_token: int | None = None


class TextAnswer:
    def __init__(
        self,
        context: DecodeContext,
        plan: Plan,
        sampler: TextSampler,
        budget: TokenBudget,
        prose: Prose,
        say: Callable[[str], None],
    ) -> None:
        """`prose` is told of the stop strings here, once `min_tokens` lets them count."""
        self._context = context
        self._plan = plan
        self._sampler = sampler
        self._budget = budget
        self._prose = prose
        self._say = say
        self._options = plan.request.text_options
        self._stops_count = False
        sees_markers = plan.tools or plan.after_answer
        self._spell = context.jump.spell if sees_markers else context.tokenizer.spell
        if self._options.shows_special_tokens:
            self._spell = context.tokenizer.spell_any
        self.last: Sampled | None = None

    @property
    def has_ended(self) -> bool:
        return self._prose.stopped or bool(self.last and self._sampler.ends_reply(self.last))

    async def write_freely(self) -> None:
        """Until the text ends or the model opens a call, whose last token is left uncounted."""
        await self._sampler.prose(self._take, self._budget.tokens_left)

    async def write_under(self, grammar: TextGrammar, start: int) -> TextEnding:
        """The text begins at token `start` of the reply. No closer can complete it."""
        budget, automata, policy = self._budget, self._context.automata, self._plan.answer_policy
        automaton, say, held = await automata.fetch_grammar(grammar), self._say, list[str]()
        if policy in ("drop", "error"):
            self._say = held.append

        async def is_cut() -> bool:
            text = b"".join(map(self._context.tokenizer.spell, budget.tokens[start:]))
            return not (self.has_ended or await automata.accepts(automaton, text))

        await self._sampler.under_grammar(self._take, budget.tokens_left, automaton, start)
        if policy == "finish" and await is_cut():
            with budget.allowing(self._plan.allowance):
                await self._sampler.under_grammar(self._take, budget.tokens_left, automaton, start)
                return self.end()
        ending = self.end()
        if policy in ("drop", "error") and ending.closure and await is_cut():
            reason = ending.closure.reason
            if policy == "error":
                raise cut_off(None, reason, 'on_truncation is "error"', "on_truncation")
            return TextEnding("length", Closure(reason, (Repair(None, None, "dropped"),)))
        say("".join(held))
        return ending

    def end(self) -> TextEnding:
        prose, overrun = self._prose, self._budget.overrun
        stop = prose.stop_string
        self._say(prose.flush(cut=not self.has_ended) + (stop or "") * self._options.keeps_stop)
        if not self.has_ended:
            reason = self._budget.limit_reached or "context"
            return TextEnding("length", Closure(reason, overrun_tokens=overrun))
        token = self.last.token if self.last and not stop else None
        closure = Closure("max_tokens", overrun_tokens=overrun) if overrun else None
        return TextEnding(
            "stop", closure, stop, token if token in self._options.stop_tokens else None
        )

    def _take(self, sampled: Sampled) -> bool:
        prose, ends = self._prose, self._sampler.ends_reply(sampled)
        self.last = sampled
        if not self._stops_count and len(self._budget.tokens) >= self._options.min_tokens:
            self._stops_count = True
            prose.stop_at(self._plan.request.stop)
        is_tag = sampled.token == self._plan.answer_tags[0]
        if (self._options.keeps_stop or not ends) and not is_tag:
            self._say(prose.feed(self._spell(sampled.token)))
        if prose.after_opener is None:
            self._budget.add(sampled, chosen=True)
        return ends or bool(prose.ending)
