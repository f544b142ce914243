"""Starts vLLM, and presents it to the decoder as an `Engine`."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import msgspec
from cachetools import LRUCache
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind, SamplingParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError

from serve.config import ModelConfig, SharedConfig
from serve.decode.engine import LIKELIEST, MOST_SCORED, Prompt, Ranked, Sampled, SampleRequest
from serve.engine.automaton_grammar import MOST_MASK_SECONDS, TOO_SLOW
from serve.engine.config import engine_config
from serve.engine.lora import Adapters
from serve.engine.metrics import StatLogger, engine_metrics
from serve.engine.scheduler import CONTINUES, GUIDE
from serve.engine.spans import current_headers, trace_unfinished
from serve.engine.speculation import Drafting
from serve.engine.vision import vision_of
from serve.engine.vocabulary import engine_vocabulary
from serve.errors import ApiError, DroppedError
from serve.matching.guide import Guide
from serve.request import Sampling

_MODEL_DEFAULTS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")
_SENT_AUTOMATA = 1024  # Fewer than an engine holds of the usual size.
_WARM_UPS = (
    SampleRequest(Sampling(temperature=0.0), 1, scored=(0,)),
    SampleRequest(Sampling(temperature=0.0, top_logprobs=LIKELIEST), 1),
)


class VllmEngine:
    def __init__(self, model: ModelConfig, config: SharedConfig) -> None:
        flags = [f"--tensor-parallel-size={model.tensor_parallel_size}", *model.engine_flags]
        if config.otlp_traces_endpoint:
            flags.append(f"--otlp-traces-endpoint={config.otlp_traces_endpoint}")
        vllm_config = engine_config(model.model, flags, model.adapters)
        self._adapters = Adapters(model.adapters)
        self._llm = AsyncLLM.from_vllm_config(
            vllm_config, disable_log_stats=True, stat_loggers=[StatLogger]
        )
        # All that this does there is refuse `logit_bias` and `min_p`, which work here.
        self._llm.input_processor.speculative_config = None
        model_config, drafting = self._llm.model_config, Drafting.apply(vllm_config)
        self._defaults = model_config.get_diff_sampling_param()
        if model_config.max_logprobs >= 0:  # The operator's limit is not meant for our own use.
            model_config.max_logprobs = max(model_config.max_logprobs, LIKELIEST)
        self._requests_by_rank = Counter(dict.fromkeys(range(self._ranks), 0))
        self._sent: LRUCache[tuple[int, str], bool] = LRUCache(_SENT_AUTOMATA * self._ranks)
        self.jumps = model.jump != "off"
        self.guesses = model.guess != "off" and drafting.guesses and drafting.most > 0
        self.gives_logprobs = "logprobs" in model_config.logprobs_mode
        self.hf_tokenizer = self._llm.get_tokenizer()
        self.vocabulary = engine_vocabulary(model_config, self.hf_tokenizer)
        self.vision = vision_of(self._llm, config.limits)
        self.context: int = model_config.max_model_len
        dtype = str(model_config.dtype).removeprefix("torch.")
        device = vllm_config.device_config.device_type
        self.summary = (
            f"{dtype} on {device}, context of {self.context:,} tokens, {drafting.summary}"
        )

    async def start(self) -> None:
        """Runs the kernels for logprobs on each rank, or they would compile amid a batch."""
        await self._adapters.load(self._llm)
        for rank, request in product(range(self._ranks), _WARM_UPS):
            await (await self.submit(Prompt([0, 0], None, rank), [], request)).step()

    async def submit(
        self, prompt: Prompt, reply: list[int], request: SampleRequest
    ) -> "VllmGeneration":
        """As `AsyncLLM.add_request` does, whose queue would merge the outputs of several steps."""
        llm, loads = self._llm, self._requests_by_rank
        if llm.errored:
            raise EngineDeadError
        rank = prompt.rank = (
            min(loads, key=loads.__getitem__) if prompt.rank is None else prompt.rank
        )
        tokens = prompt.tokens + reply
        processed = llm.input_processor.process_inputs(
            uuid.uuid4().hex,
            tokens_input(tokens, cache_salt=prompt.cache_salt) | _images_of(prompt),
            self._params(request, rank, self.context - len(tokens)),
            ("generate",),
            lora_request=self._adapters.find(prompt.adapter),
            trace_headers=current_headers(llm),
            priority=prompt.priority,
            data_parallel_rank=rank if len(loads) > 1 else None,
        )
        llm.input_processor.assign_request_id(processed)
        loads[rank] += 1
        generation = VllmGeneration(llm, processed, lambda: loads.subtract((rank,)))
        llm._run_output_handler()
        try:
            await llm._add_request(processed, None, None, 0, generation)
        except BaseException:
            await generation.abort()
            raise
        return generation

    @property
    def held(self) -> int:
        """Sequences that are decoding or waiting."""
        return int(self._llm.get_num_unfinished_requests())

    def metrics(self) -> list[Any]:
        return engine_metrics(self._llm)

    async def check_health(self) -> None:
        await self._llm.check_health()

    def shutdown(self) -> None:
        self._llm.shutdown()

    @property
    def _ranks(self) -> int:
        return len(self._llm.engine_core.core_engines)

    def _params(self, request: SampleRequest, rank: int, room: int) -> Any:
        sampling, text, most = request.sampling, request.text_options, min(request.max_tokens, room)
        settings = {name: self._defaults.get(name) for name in _MODEL_DEFAULTS}
        settings |= {n: v for n in _MODEL_DEFAULTS if (v := getattr(sampling, n)) is not None}
        extra_args: dict[str, Any] = {CONTINUES: request.continues}
        if request.guide:
            extra_args[GUIDE] = msgspec.msgpack.encode(self._with_automata(request, rank))
        # Always as many, or a kernel would be compiled for each number.
        scored = (request.scored * MOST_SCORED)[:MOST_SCORED]
        return SamplingParams(
            **{name: value for name, value in settings.items() if value is not None},
            presence_penalty=sampling.presence_penalty,
            frequency_penalty=sampling.frequency_penalty,
            logit_bias=dict(sampling.logit_bias) or None,
            seed=sampling.seed,
            logprobs=sampling.top_logprobs,
            logprob_token_ids=list(scored) or None,
            prompt_logprobs=request.prompt_logprobs,
            max_tokens=most,
            min_tokens=min(text.min_tokens, most),
            ignore_eos=text.ignore_eos,
            stop_token_ids=list(text.stop_tokens),
            allowed_token_ids=list(text.allowed_tokens) or None,
            extra_args=extra_args,
            output_kind=RequestOutputKind.DELTA,
            detokenize=False,
            skip_clone=True,
        )

    def _with_automata(self, request: SampleRequest, rank: int) -> Guide:
        """Each is sent once, and again to a request that cannot do without it."""
        assert request.guide
        payloads = {}
        for entry in request.automata.values():
            if request.guide.waits_for_automata or not self._sent.get((rank, entry.key)):
                payloads[entry.key], self._sent[rank, entry.key] = entry.payload, True
        keys = tuple((tool, entry.key) for tool, entry in request.automata.items())
        return replace(request.guide, automata=keys, payloads=payloads)


class VllmGeneration:
    def __init__(self, llm: Any, request: Any, on_end: Callable[[], None]) -> None:
        self.cached_tokens: int | None = None
        self.prompt_logprobs: list[Ranked] = []
        self._llm = llm
        self._request = request
        self._on_end = on_end
        self._outputs: asyncio.Queue[Any] = asyncio.Queue()
        self._ended = False

    def put(self, output: Any) -> None:
        """Called by vLLM with each step's output, or with the error that ended the engine."""
        self._outputs.put_nowait(output)
        if isinstance(output, Exception) or output.finished:
            self._end()

    async def step(self) -> list[Sampled]:
        if self._ended and self._outputs.empty():
            return []
        output = await self._outputs.get()
        if isinstance(output, Exception):
            raise output
        completion = output.outputs[0]
        if completion.finish_reason in ("error", "abort"):
            raise DroppedError
        if completion.stop_reason == TOO_SLOW:
            message = f"the grammar took over {MOST_MASK_SECONDS} s for a token"
            raise ApiError(
                f"structured_outputs: {message}; make it unambiguous",
                "structured_outputs",
                "too_much_work",
            )
        self.cached_tokens = output.num_cached_tokens
        for entries in filter(None, output.prompt_logprobs or ()):
            self.prompt_logprobs.append({id_: (e.logprob, e.rank) for id_, e in entries.items()})
        if not completion.logprobs:
            return [Sampled(token) for token in completion.token_ids]
        return list(map(_with_logprobs, completion.token_ids, completion.logprobs))

    async def abort(self) -> None:
        if not self._ended:
            self._end()
            trace_unfinished(self._llm, self._request)
            await asyncio.shield(self._llm.abort(self._request.request_id, internal=True))

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self._on_end()


def _images_of(prompt: Prompt) -> dict[str, Any]:
    prepared = prompt.images or {}
    return {name: value for name, value in prepared.items() if name != "prompt_token_ids"}


def _with_logprobs(token: int, entries: dict[int, Any]) -> Sampled:
    top = sorted(((id_, entry.logprob) for id_, entry in entries.items()), key=lambda e: -e[1])
    return Sampled(token, entries[token].logprob, tuple(top))
