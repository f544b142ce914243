"""One choice's streaming-input session with vLLM."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any

from vllm.engine.protocol import StreamingInput
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind, SamplingParams

from serve.decode.engine import MOST_SCORED, Automaton, Sampled, Stretch
from serve.decode.sampling import reseed, tolerates_late_masks
from serve.engine.steering import GUESS, STEERING, Steering
from serve.errors import server_error
from serve.request import Sampling

_MODEL_DEFAULTS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


class VllmSession:
    def __init__(
        self,
        llm: Any,
        defaults: dict[str, Any],
        jumps: bool,
        prompt: list[int],
        cache_salt: str | None,
        guesses: bool = False,
    ) -> None:
        self._llm = llm
        self._defaults = defaults
        self._jumps = jumps
        self._guesses = guesses and jumps
        self.gives_logprobs = "logprobs" in llm.model_config.logprobs_mode
        self._scoring = False
        """vLLM fixes how many logprobs a session returns when it starts."""
        self._prompt = prompt
        self._cache_salt = cache_salt
        self.cached_tokens: int | None = None
        self._updates: asyncio.Queue[Any] = asyncio.Queue()
        self._requests: list[Any] = []
        """Output queues of the requests to abort. The last is the live one."""
        self._restarts = 0
        self._kept: list[int] | None = None
        """While paused, the reply as the engine keeps it: without the last sampled token."""
        self._automaton: Automaton | None = None

    def checks_guesses(self, sampling: Sampling) -> bool:
        """Guessed positions are sampled by temperature, top-k and top-p, and nothing else."""
        settings = self._sampling_settings(sampling)
        plain = settings.get("repetition_penalty", 1) == 1 and not any(
            settings.get(name)
            for name in ("min_p", "presence_penalty", "frequency_penalty", "logit_bias")
        )
        return self._guesses and plain and tolerates_late_masks(sampling)

    async def sample(
        self, reply: Sequence[int], forced: int, stretch: Stretch
    ) -> AsyncGenerator[Sampled, None]:
        pinned = [] if self._jumps else list(reply[len(reply) - forced :])
        tokens = list(reply[: len(reply) - len(pinned)])
        kept, self._kept = self._kept, None
        if self._scoring != bool(stretch.scored):
            kept, self._scoring = None, bool(stretch.scored)
        if kept is not None and len(tokens) > len(kept) and tokens[: len(kept)] == kept:
            params = self._params(stretch, pinned, {})
            self._updates.put_nowait(StreamingInput(tokens_input(tokens[len(kept) :]), params))
        else:
            await self._submit(tokens, stretch, pinned)

        first_free = len(tokens) + len(pinned)
        while self._kept is None:
            output = await self._requests[-1].get()
            completion = output.outputs[0]
            if completion.finish_reason in ("error", "abort"):
                raise server_error("the engine dropped the request")
            if self.cached_tokens is None:
                self.cached_tokens = min(output.num_cached_tokens, len(self._prompt))
            start = len(tokens)
            tokens += completion.token_ids
            if completion.finish_reason:
                self._kept = tokens[:-1]
            for offset in range(max(0, first_free - start), len(completion.token_ids)):
                yield _sampled(completion, offset)

    async def prefill(self, reply: Sequence[int]) -> None:
        if self.cached_tokens is None and self._llm.vllm_config.cache_config.enable_prefix_caching:
            params = SamplingParams(max_tokens=1, temperature=0.0, detokenize=False)
            async for output in self._llm.generate(self._input(reply), params, uuid.uuid4().hex):
                self.cached_tokens = min(output.num_cached_tokens, len(self._prompt))

    async def close(self) -> None:
        self._kept = None
        await self._abort(len(self._requests))

    async def _submit(self, tokens: list[int], stretch: Stretch, pinned: list[int]) -> None:
        """Starts the session; or, since a session cannot take tokens back, replaces it."""
        replaced = len(self._requests)
        self._restarts += bool(replaced)
        self._automaton = None
        continues = self.cached_tokens is not None or self._scoring
        params = self._params(stretch, pinned, {"continues": continues})
        first = StreamingInput(self._input(tokens), params)
        updates = self._updates = asyncio.Queue()

        async def inputs() -> AsyncIterator[Any]:
            yield first
            # Only now that the new request heads the queue, so that it inherits the slot.
            await self._abort(replaced)
            while True:
                yield await updates.get()

        self._requests.append(await self._llm.add_request(uuid.uuid4().hex, inputs(), params))

    async def _abort(self, count: int) -> None:
        ended, self._requests = self._requests[:count], self._requests[count:]
        for outputs in ended:
            outputs.close()
        if ended:
            ids = [outputs.request_id for outputs in ended]
            await asyncio.shield(self._llm.abort(ids, internal=True))

    def _input(self, reply: Sequence[int]) -> Any:
        return tokens_input([*self._prompt, *reply], cache_salt=self._cache_salt)

    def _params(self, stretch: Stretch, pinned: list[int], steering: Steering) -> Any:
        if stretch.first_mask is not None:
            steering["pinned"] = pinned
            steering["first_mask"] = stretch.first_mask
            steering["pause_bytes"] = stretch.pause_bytes
            steering["held_back"] = stretch.held_back
        if automaton := stretch.automaton:
            passed = 0
            if self._automaton and self._automaton.document == automaton.document:
                passed = len(self._automaton.written)
            else:
                steering["automaton_key"] = automaton.entry.key
                steering["automaton_payload"] = automaton.entry.payload
            steering["advance"] = automaton.written[passed:]
            self._automaton = automaton
        extra_args: dict[str, Any] = {STEERING: steering}
        if stretch.guess:
            extra_args[GUESS] = [tuple(token) for token in stretch.guess]
        scored = stretch.scored and (stretch.scored * MOST_SCORED)[:MOST_SCORED]
        return SamplingParams(
            **self._sampling_settings(stretch.sampling),
            max_tokens=len(pinned) + len(stretch.guess) + stretch.max_tokens,
            logprob_token_ids=list(scored) or None,
            stop_token_ids=list(stretch.pause_tokens),
            extra_args=extra_args,
            output_kind=RequestOutputKind.DELTA,
            detokenize=False,
            skip_clone=True,
        )

    def _sampling_settings(self, sampling: Sampling) -> dict[str, Any]:
        if self._restarts:  # The same seed would repeat the noise from the start.
            sampling = reseed(sampling, f"restart {self._restarts}")
        settings = {name: self._defaults.get(name) for name in _MODEL_DEFAULTS}
        settings |= {n: v for n in _MODEL_DEFAULTS if (v := getattr(sampling, n)) is not None}
        return {name: value for name, value in settings.items() if value is not None} | {
            "presence_penalty": sampling.presence_penalty,
            "frequency_penalty": sampling.frequency_penalty,
            "logit_bias": dict(sampling.logit_bias) or None,
            "seed": sampling.seed,
            "logprobs": sampling.top_logprobs,
        }


def _sampled(completion: Any, offset: int) -> Sampled:
    token = completion.token_ids[offset]
    if not completion.logprobs:
        return Sampled(token)
    logprobs = {id_: entry.logprob for id_, entry in completion.logprobs[offset].items()}
    top = sorted(logprobs.items(), key=lambda pair: -pair[1])
    return Sampled(token, logprobs[token], tuple(top))
