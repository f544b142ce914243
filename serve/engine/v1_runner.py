"""What vLLM's V1 model runner needs, which CPUs use until later versions remove it.

It takes drafts from the scheduler as it is. Its sampler has gaps that the V2 runner's lacks.
"""

from itertools import accumulate, islice
from typing import Any

import torch
from vllm.platforms import current_platform
from vllm.v1.sample import rejection_sampler, sampler
from vllm.v1.sample.logits_processor import BUILTIN_LOGITS_PROCESSORS, LogitsProcessors

from serve.engine.lora_head import HeadAdapters


class IdleProposer:
    def __init__(self, vllm_config: Any) -> None:
        pass

    def load_model(self, *_: Any, **__: Any) -> None:
        pass

    def propose(self, sampled: list[list[int]], *_: Any, **__: Any) -> list[list[int]]:
        return [[] for _ in sampled]


def sample_as_v2_does(runner: Any, idle: bool, adapters: HeadAdapters | None) -> None:
    """`idle` says that the only drafts are Callseal's."""
    config, sample = runner.vllm_config, runner._sample
    if config.speculative_config:  # It would ignore `logit_bias` and `min_p` at every position.
        processors = (make(config, runner.device, False) for make in BUILTIN_LOGITS_PROCESSORS)
        runner.input_batch.logitsprocs = LogitsProcessors(processors)

    def sample_step(logits: torch.Tensor, drafts: Any) -> Any:
        if idle:
            _seed_by_position(runner, drafts)
        # Even with no drafts it would use the rejection sampler, which scores no named tokens.
        return sample(logits, drafts if drafts and drafts.max_spec_len else None)

    runner._sample = sample_step
    _keep_top_logprobs(runner)
    if current_platform.is_cpu():
        rejection_sampler.expand_batch_to_tokens = _expand_to_drafts
        _leave_generators_alone(runner)
        if idle:
            _skip_pinned_logits(runner, adapters)
        # Compiling this one line would take 20 s.
        sampler.batched_count_greater_than = lambda values, least: (values >= least).sum(-1)


def _expand_to_drafts(
    settings: torch.Tensor, ends: torch.Tensor, _: int, replace_from: int = 0, replace_to: int = 0
) -> torch.Tensor:
    """Repeats each request's setting for its draft tokens. vLLM's CPU kernel writes its result to
    a copy, which leaves their temperature, `top_k` and `top_p` as uninitialised memory."""
    counts = ends.diff(prepend=ends.new_zeros(1))
    return settings.masked_fill(settings == replace_from, replace_to).repeat_interleave(counts)


def _seed_by_position(runner: Any, drafts: Any) -> None:
    """Or what a seed draws would depend on how many steps the forced text before it took."""
    batch = runner.input_batch
    for row, generator in batch.generators.items():
        seed = runner.requests[batch.req_ids[row]].sampling_params.seed
        drafted = drafts.num_draft_tokens[row] if drafts else 0
        generator.manual_seed(hash((seed, int(batch.num_tokens_no_spec[row]) + drafted)))


def _leave_generators_alone(runner: Any) -> None:
    """After part of a prompt it rewinds a seed's generator, and a CPU's would end the engine."""
    keep_books = runner._bookkeeping_sync

    def without_generators(*arguments: Any, **options: Any) -> Any:
        batch = runner.input_batch
        generators, batch.generators = batch.generators, {}
        try:
            return keep_books(*arguments, **options)
        finally:
            batch.generators = generators

    runner._bookkeeping_sync = without_generators


def _skip_pinned_logits(runner: Any, adapters: HeadAdapters | None) -> None:
    """On a CPU, a row of logits can cost a third of a token. One that is masked to a single token
    needs no values, so in a step with drafts the rows are computed once the masks are known."""
    execute_model, sample_tokens = runner.execute_model, runner.sample_tokens

    def execute(step: Any, *arguments: Any, **options: Any) -> Any:
        if not step.scheduled_spec_decode_tokens:
            return execute_model(step, *arguments, **options)
        runner.model.compute_logits = lambda _: None
        try:
            return execute_model(step, *arguments, **options)
        finally:
            del runner.model.compute_logits

    def sample(grammar: Any) -> Any:
        state = runner.execute_model_state
        if state is not None and state.logits is None:
            drafts, hidden = (
                state.scheduler_output.scheduled_spec_decode_tokens,
                state.sample_hidden_states,
            )
            rows = _unpinned_rows(runner.input_batch.req_ids, drafts, grammar)
            if adapters:
                adapters.select(rows)
            computed = runner.model.compute_logits(hidden[rows])
            logits = computed.new_zeros(len(hidden), computed.shape[1])
            logits[rows] = computed
            runner.execute_model_state = state._replace(logits=logits)
        return sample_tokens(grammar)

    runner.execute_model, runner.sample_tokens = execute, sample


def _unpinned_rows(batch: list[str], drafts: dict[str, list[int]], grammar: Any) -> list[int]:
    """Each request's last row is among them."""
    sizes = {request: 1 + len(drafts.get(request, ())) for request in batch}
    starts = dict(zip(batch, accumulate(sizes.values(), initial=0), strict=False))
    rows = set(range(sum(sizes.values())))
    masks = iter(grammar.grammar_bitmask if grammar else ())
    for request in grammar.structured_output_request_ids if grammar else ():
        for offset, mask in enumerate(islice(masks, sizes[request])):
            words = mask[mask != 0].view("uint32")
            if len(words) == 1 and int(words[0]).bit_count() == 1 and offset + 1 < sizes[request]:
                rows.remove(starts[request] + offset)
    return sorted(rows)


def _keep_top_logprobs(runner: Any) -> None:
    """When one request names the tokens to score, the others would get no top logprobs."""
    gather = runner.sampler.gather_specific_token_logprobs

    def gather_for_all(logprobs: torch.Tensor, named: dict[int, list[int]], sampled: Any) -> Any:
        batch = runner.input_batch
        rows = {batch.req_id_to_index[name]: count for name, count in batch.num_logprobs.items()}
        top = {row: logprobs[row].topk(count).indices.tolist() for row, count in rows.items()}
        return gather(logprobs, top | named, sampled)

    runner.sampler.gather_specific_token_logprobs = gather_for_all
