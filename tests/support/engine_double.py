"""A replica with everything but vLLM, for quick tests on real Ray.

Its "model" writes what the prompt's last ⟦…⟧ holds, which must be legal: masks are ignored.
`--step=SECONDS` among the engine flags is the time that a token takes.
"""

import asyncio
import json
from collections import deque
from functools import lru_cache
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from serve.decode.engine import Sampled
from serve.deploy.replica import Replica

CONTEXT = 32768
KILLS_ENGINE = "☠"
"""A prompt with this in it kills the engine that reads it."""
ITS_ADAPTER = "<adapter>"
"""For this, the model writes the name of the request's adapter, if it has one."""


class DoubleEngine:
    context = CONTEXT
    summary = "no model"
    vision = None
    jumps = guesses = gives_logprobs = True

    def __init__(self, config):
        from transformers import AutoTokenizer

        from serve.model.tokenizer import Tokenizer, read_vocabulary

        hf = self.hf_tokenizer = AutoTokenizer.from_pretrained(config.model)
        size = json.loads(Path(config.model, "config.json").read_bytes())["vocab_size"]
        self.vocabulary = read_vocabulary(hf, size, [hf.eos_token_id])
        self.tokenizer = Tokenizer(hf, self.vocabulary)
        self.spelling = [self.tokenizer.spell(token) for token in range(size)]
        for text, token in self.tokenizer.control_ids.items():
            self.spelling[token] = text.encode()
        flags = dict(flag.split("=") for flag in config.engine_flags)
        self.step_s = float(flags.get("--step", 0))
        self.continuation = lru_cache(32)(self._continuation)
        self.generations = set()
        self.seen = set()
        self.dead = False
        self.prompt_tokens = 0

    @property
    def held(self):
        return len(self.generations)

    async def start(self):
        pass

    async def submit(self, prompt, reply, request):
        self.prompt_tokens += len(prompt.tokens)
        return DoubleGeneration(self, prompt, reply, request)

    def metrics(self):
        return [
            GaugeMetricFamily("vllm:num_requests_running", "", self.held),
            CounterMetricFamily("vllm:prompt_tokens", "", self.prompt_tokens),
        ]

    async def check_health(self):
        if self.dead:
            raise RuntimeError("the engine is dead")

    def shutdown(self):
        pass

    def spell(self, tokens):
        return b"".join(map(self.spelling.__getitem__, tokens))

    def _continuation(self, rest):
        return [*self.tokenizer.encode_markup(rest.decode()), self.hf_tokenizer.eos_token_id]


class DoubleGeneration:
    def __init__(self, engine, prompt, reply, request):
        self._engine = engine
        text = engine.spell(prompt.tokens).decode(errors="ignore")
        text = text.replace(ITS_ADAPTER, prompt.adapter or "")
        engine.dead |= KILLS_ENGINE in text
        self._script = b'["a string of twenty letters", true]'  # For the replica's warm-up.
        if "⟦" in text:
            self._script = text.rpartition("⟦")[2].partition("⟧")[0].encode()
        # It has cached the prompt if it has seen the same first script before.
        opening = hash(text.partition("⟧")[0])
        self.cached_tokens = len(prompt.tokens) if opening in engine.seen else 0
        if len(engine.seen) < 1000:
            engine.seen.add(opening)
        self._request = request
        self._written = engine.spell(reply)
        self._left = None
        engine.generations.add(self)

    async def step(self):
        engine, scored = self._engine, self._request.scored
        await asyncio.sleep(engine.step_s)
        await engine.check_health()
        if scored:
            return [Sampled(scored[0], 0.0, tuple((token, -1.0) for token in scored))]
        if self._left is None:
            assert self._script.startswith(self._written), self._written
            rest = engine.continuation(self._script[len(self._written) :])
            self._left = deque(rest[: self._request.max_tokens])
        return [Sampled(self._left.popleft())] if self._left else []

    async def abort(self):
        self._engine.generations.discard(self)


class DoubleReplica(Replica):
    def create_engine(self, model, config):
        return DoubleEngine(model)
