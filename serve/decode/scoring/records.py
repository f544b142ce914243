"""Adds a record of each decision to a choice's events.

It only reads the reply, and scores on sessions of its own. So asking for records cannot change
the reply. There is none for a call that was dropped.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

import closer
from serve import deadlines, work
from serve.calibration import Calibration
from serve.decode.budget import Deadline
from serve.decode.engine import Prompt
from serve.decode.prepare import Prepared
from serve.decode.scoring.branches import Node, document_tree, grow_tree, opening_tree
from serve.decode.scoring.ending import MAX_OPTIONS, tool_options
from serve.decode.scoring.prefix import ScoringPrefix
from serve.decode.scoring.reader import DecisionReader, Taken
from serve.decode.scoring.scorer import Scores, score
from serve.decode.session import Session
from serve.errors import ApiError
from serve.events import Arguments, CallOpened, Decided, Event, Finished, ScoredOption, Text
from serve.matching.trie import TokenTrie
from serve.request import Records

MAX_PASSES_A_DECISION = 32
MAX_PASSES_A_CHOICE = 128
MAX_LISTED = 2**20
"""Options in all the records of a request, of which each choice has an equal share."""

_CALL, _ANSWER = closer.Option("call", ()), closer.Option("answer", ())
_ANY_STRING = closer.Option("string", (b'"',))
"""Between tags, no token of its own begins it."""


class Recorder:
    def __init__(
        self,
        prepared: Prepared,
        trie: TokenTrie,
        open_session: Callable[[Prompt], Session],
        calibration: Calibration,
        emit: Callable[[Event], None],
    ) -> None:
        plan = self._plan = prepared.plan
        self._prepared = prepared
        self._records = plan.request.records or Records(kinds=frozenset())
        self._trie = trie
        self._open_session = open_session
        self._calibration = calibration
        self._emit = emit
        self._events: asyncio.Queue[tuple[Event, ScoringPrefix | None, bool]] = asyncio.Queue()
        self._reader: DecisionReader | None = None
        self._may_call = bool(plan.tools) and not plan.must_call
        self._options_left = MAX_LISTED // plan.request.choices
        self.passes = 0

    def take(self, event: Event, prefix: ScoringPrefix) -> None:
        """`prefix` is the reply up to the call or the answer that the event belongs to."""
        self._events.put_nowait((event, prefix, True))

    def preview(self, event: Event, prefix: ScoringPrefix) -> None:
        """Records an event that is held back from the client."""
        self._events.put_nowait((event, prefix, False))

    def forward(self, event: Event) -> None:
        """Passes on what was previewed."""
        self._events.put_nowait((event, None, True))

    async def run(self) -> None:
        """Passes the events on in order, each after the records of what it decides."""
        while True:
            event, prefix, passes_on = await self._events.get()
            if prefix is not None:
                await self._record(event, prefix)
            if isinstance(event, Finished):
                passes = event.usage.scoring_passes + self.passes
                event = replace(event, usage=replace(event.usage, scoring_passes=passes))
            if passes_on:
                self._emit(event)
            self._events.task_done()
            if isinstance(event, Finished):
                return

    async def drain(self) -> None:
        """Waits until every event so far has been passed on."""
        await self._events.join()

    async def _record(self, event: Event, prefix: ScoringPrefix) -> None:
        plan = self._plan
        if self._may_call and isinstance(event, Text | CallOpened | Finished):
            self._may_call = False
            await self._call_or_answer(event, prefix)
        match event:
            case CallOpened():
                self._reader = DecisionReader(plan.tool_named(event.name))
                if len(plan.tools) > 1 and self._records.includes("tool", None):
                    record = Decided(event.choice, event.call, None, "tool", event.name)
                    tree = partial(grow_tree, self._trie, prefix.before_name(), None)
                    await self._weigh(record, tree, tool_options(plan, event.call))
            case Arguments():
                await self._read(event.choice, event.call, event.text, prefix)
            case Text() if plan.answer:
                self._reader = self._reader or DecisionReader(plan.answer)
                await self._read(event.choice, None, event.text, prefix)
            case Finished() if self._reader and not (event.closure and event.closure.withheld):
                for taken in self._reader.settle():
                    await self._weigh_taken(taken, event.choice, None, prefix)

    async def _call_or_answer(
        self, event: Text | CallOpened | Finished, prefix: ScoringPrefix
    ) -> None:
        """An answer is any reply that does not begin with the opener."""
        if not self._records.includes("call", None):
            return
        dropped = isinstance(event, Finished) and event.closure and event.closure.repairs
        if (
            isinstance(event, Finished)
            and event.closure
            and event.usage.reasoning_tokens
            and not dropped
        ):
            return  # It was cut before it had decided.
        calls = isinstance(event, CallOpened) or bool(dropped and dropped[0].tool)
        logprobs = _with_the_rest((await self._score(opening_tree(prefix))).logprobs, 1, 2)
        record = Decided(event.choice, None, None, "call", "call" if calls else "answer")
        self._send(record, (_CALL, _ANSWER), logprobs)

    async def _read(self, choice: int, call: int | None, text: str, prefix: ScoringPrefix) -> None:
        if self._reader and self._records.in_documents:
            for taken in self._reader.read(text.encode()):
                await self._weigh_taken(taken, choice, call, prefix)

    async def _weigh_taken(
        self, taken: Taken, choice: int, call: int | None, prefix: ScoringPrefix
    ) -> None:
        assert self._reader is not None
        decision, target = taken.decision, self._reader.target
        if self._records.includes(decision.kind, decision.pointer):
            place = (prefix, target, bytes(self._reader.text[: taken.offset]), taken.cursor)
            await self._weigh(
                Decided(choice, call, decision.pointer, decision.kind, taken.chosen.value),
                partial(document_tree, self._trie, self._plan, *place),
                decision.options,
            )

    async def _weigh(
        self,
        record: Decided,
        tree: Callable[[Sequence[closer.Option]], Node],
        options: Sequence[closer.Option],
    ) -> None:
        logprobs = {}
        if self.passes < MAX_PASSES_A_CHOICE and len(options) <= MAX_OPTIONS:
            root = tree(options)
            logprobs = (await self._score(root)).logprobs
            if _ANY_STRING in options and not root.leads_to(at := options.index(_ANY_STRING)):
                logprobs = _with_the_rest(logprobs, at, len(options))
        self._send(record, options, logprobs)

    async def _score(self, root: Node) -> Scores:
        in_answer = self._reader and self._reader.target.tool is None
        prompt = self._prepared.answer_prompt if in_answer else self._prepared.prompt
        session, scores = self._open_session(prompt), Scores({}, 0, None)
        passes = min(MAX_PASSES_A_DECISION, MAX_PASSES_A_CHOICE - self.passes)
        try:
            async with Deadline(self._plan.request.deadline, deadlines.CLOSING_S).bounding():
                scores = await score(session, root, passes, self._prepared.room)
        finally:
            await session.close()
        self.passes += scores.passes
        return scores

    def _send(
        self, record: Decided, options: Sequence[closer.Option], logprobs: dict[int, float]
    ) -> None:
        self._options_left -= len(options)
        if self._options_left < 0:
            message = f"the records would list more than the limit of {MAX_LISTED:,} options"
            raise ApiError(f"{message}; name fewer pointers", "choice_logprobs", "too_much_work")
        work.charge(20 + len(options) // 4)
        temperature = self._calibration.temperature(record.kind)
        total = np.logaddexp.reduce([logprob / temperature for logprob in logprobs.values()])
        scored = tuple(
            ScoredOption(options[n].value, logprob, math.exp(logprob / temperature - total))
            for n, logprob in sorted(logprobs.items())
        )
        unscored = tuple(option.value for n, option in enumerate(options) if n not in logprobs)
        self._emit(replace(record, options=scored, unscored=unscored, temperature=temperature))


def _with_the_rest(logprobs: dict[int, float], option: int, options: int) -> dict[int, float]:
    """Gives an option that has no text all that the others leave, if they were all scored."""
    if len(logprobs) < options - 1:
        return logprobs
    rest = -math.expm1(np.logaddexp.reduce(list(logprobs.values())))
    return {**logprobs, option: math.log(max(rest, math.ulp(0.0)))}
