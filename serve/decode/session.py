"""One choice's request in the engine, which runs ahead of the cursor and is replaced if it strays.

The engine decodes a whole reply by itself. A token of its request is offered to the decoder only
if every token before it is the reply's, forced ones included.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from serve import work
from serve.decode.engine import Engine, Generation, Prompt, Ranked, Sampled, SampleRequest
from serve.decode.sampling import reseed
from serve.errors import server_error
from serve.matching.guide import Exit, Stage
from serve.request import Sampling

_GREEDY = Sampling(temperature=0.0)
_LONGEST_WAIT = 48  # Forced tokens. More are quicker to read in one step of a new request.


@dataclass
class _Live:
    generation: Generation
    stage: Stage
    """At its start."""
    start: int
    tokens: list[int]
    """The reply as it has it."""
    taken: int
    """No token before this index is offered again."""
    step: list[Sampled] = field(default_factory=list)
    """Its latest step, which ends `tokens`."""
    step_was_taken: bool = False


class Session:
    def __init__(
        self, engine: Engine, prompt: Prompt, exits: Sequence[Exit] = (), jumps: bool = True
    ) -> None:
        self.jumps = jumps
        self.gives_logprobs = engine.gives_logprobs
        self.cached_tokens: int | None = None
        """How much of the prompt was in the prefix cache, once the engine has seen it."""
        self.steps = 0
        """Those that gave the reply a token, less any that only `jumps` would have saved."""
        self._engine = engine
        self._prompt = prompt
        self._exits = {(exit_.stage, exit_.token): exit_.onward for exit_ in exits}
        self._generation: Generation | None = None
        self._live: _Live | None = None
        self._starts = 0
        self._beside: Session | None = None
        self._agreed: tuple[Sequence[int], int, Stage] = ((), 0, Stage.TEXT)
        """A reply, how much of it the live request is known to have, and its stage there."""

    @property
    def all_steps(self) -> int:
        return self.steps + (self._beside.steps if self._beside else 0)

    def beside(self) -> "Session":
        """A second session on the same prompt, which is closed with this one."""
        self._beside = Session(self._engine, self._prompt)
        self._beside.cached_tokens = 0  # So that its requests do not queue behind new replies.
        return self._beside

    def use(self, prompt: Prompt) -> None:
        """From here on, the reply follows that prompt."""
        if prompt is not self._prompt:
            prompt.rank, self._prompt, self._live = self._prompt.rank, prompt, None
            if self._beside:
                self._beside.use(prompt)

    async def next(self, reply: list[int], stage: Stage) -> Sampled | None:
        """The live request's token after `reply`, if it has one from that stage.

        A list that is passed again may only have grown."""
        live, length = self._live, len(reply)
        if live is None or length < live.taken:
            return None
        if self.jumps and length - live.taken > _LONGEST_WAIT:
            return None
        known, agreed, reached = self._agreed
        if known is not reply:
            agreed, reached = 0, live.stage
        for token in reply[max(agreed, live.start) :] if self._exits else ():
            reached = self._exits.get((reached, token), reached)
        if reached != stage:
            return None
        while True:
            upto = min(length, len(live.tokens))
            if reply[agreed:upto] != live.tokens[agreed:upto]:
                return None
            agreed = upto
            if len(live.tokens) > length:
                self._agreed = (reply, agreed, reached)
                return self._take(live, length)
            if not await self._read(live):
                return None

    async def start(
        self, reply: list[int], stage: Stage, request: SampleRequest, pinned: int = 0
    ) -> Sampled:
        """Replaces the live request, and returns the new one's token after `reply`.

        The last `pinned` tokens are left for the request to decode."""
        if self._starts:  # The same seed would repeat the noise from the start.
            request = replace(request, sampling=reseed(request.sampling, f"restart {self._starts}"))
        self._starts += 1
        tokens = reply[: len(reply) - pinned]
        generation = await self._replace(tokens, request)
        self._live = _Live(generation, stage, len(reply), tokens, len(reply))
        self._agreed = (reply, len(tokens), stage)
        if (sampled := await self.next(reply, stage)) is None:
            raise server_error("the engine dropped the request")
        return sampled

    async def score(self, reply: Sequence[int], tokens: tuple[int, ...]) -> dict[int, float]:
        """The unconstrained model's logprobs for these tokens after `reply`."""
        request = SampleRequest(_GREEDY, 1, scored=tokens, continues=True)
        (sampled,) = await self._step(await self._replace(list(reply), request))
        return dict(sampled.top)

    async def score_prompt(self, top: int) -> list[Ranked]:
        generation = await self._replace([], SampleRequest(_GREEDY, 1, prompt_logprobs=top))
        await self._step(generation)
        return generation.prompt_logprobs

    async def prefill(self, reply: list[int]) -> None:
        """Reads the prompt into the prefix cache, unless the engine has seen it already."""
        if self.cached_tokens is None:
            await self._step(await self._replace(reply, SampleRequest(_GREEDY, 1)))

    async def close(self) -> None:
        """Frees the slot. Sampling again takes another, and finds the prefix in the cache."""
        generation, self._generation, self._live = self._generation, None, None
        try:
            if generation:
                await generation.abort()
        finally:  # A second cancellation may come meanwhile.
            if self._beside:
                await self._beside.close()

    async def _replace(self, reply: list[int], request: SampleRequest) -> Generation:
        if self.cached_tokens is not None:
            request = replace(request, continues=True)
        generation = await self._engine.submit(self._prompt, reply, request)
        replaced, self._generation, self._live = self._generation, generation, None
        if replaced:  # Only now that the new request heads the queue, so that it gets the slot.
            await replaced.abort()
        return generation

    async def _step(self, generation: Generation) -> list[Sampled]:
        step = await generation.step()
        if self.cached_tokens is None and generation.cached_tokens is not None:
            self.cached_tokens = min(generation.cached_tokens, len(self._prompt.tokens))
        return step

    async def _read(self, live: _Live) -> bool:
        if step := await self._step(live.generation):
            live.step, live.step_was_taken = step, False
            live.tokens += [sampled.token for sampled in step]
            self.steps += self.jumps
        return bool(step)

    def _take(self, live: _Live, index: int) -> Sampled:
        work.earn()
        sampled, live.taken = live.step[index - len(live.tokens)], index + 1
        if live.step_was_taken:
            return sampled._replace(guessed=True)
        live.step_was_taken = True
        self.steps += not self.jumps
        return sampled
