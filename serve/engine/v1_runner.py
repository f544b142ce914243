"""What vLLM's V1 model runner needs, which CPUs use until later versions remove it.

It takes drafts from the scheduler as it is. Its sampler has gaps that the V2 runner's lacks.
"""

from typing import Any

import torch
from vllm.platforms import current_platform
from vllm.v1.sample import sampler
from vllm.v1.sample.logits_processor import BUILTIN_LOGITS_PROCESSORS, LogitsProcessors


class IdleProposer:
    def __init__(self, vllm_config: Any) -> None:
        pass

    def load_model(self, *_: Any, **__: Any) -> None:
        pass

    def propose(self, sampled: list[list[int]], *_: Any, **__: Any) -> list[list[int]]:
        return [[] for _ in sampled]


def sample_as_v2_does(runner: Any, idle: bool) -> None:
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
        _leave_generators_alone(runner)
        # Compiling this one line would take 20 s.
        sampler.batched_count_greater_than = lambda values, least: (values >= least).sum(-1)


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


def _keep_top_logprobs(runner: Any) -> None:
    """When one request names the tokens to score, the others would get no top logprobs."""
    gather = runner.sampler.gather_specific_token_logprobs

    def gather_for_all(logprobs: torch.Tensor, named: dict[int, list[int]], sampled: Any) -> Any:
        batch = runner.input_batch
        rows = {batch.req_id_to_index[name]: count for name, count in batch.num_logprobs.items()}
        top = {row: logprobs[row].topk(count).indices.tolist() for row, count in rows.items()}
        return gather(logprobs, top | named, sampled)

    runner.sampler.gather_specific_token_logprobs = gather_for_all
