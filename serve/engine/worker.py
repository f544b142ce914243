"""Runs inside vLLM's workers, where it adds to the V1 model runner. The V2 runner is left alone.

vLLM's own speculative decoding would switch off `logit_bias` and `min_p` for every request, and
cannot check a guess in the step that reads forced text. So guesses are checked here instead.
"""

from dataclasses import replace
from typing import Any

import torch

from serve.engine.steering import GUESS


class Extension:
    """vLLM mixes this into its worker class."""

    model_runner: Any
    vllm_config: Any

    def extend_for_callseal(self) -> None:
        _keep_top_logprobs(self.model_runner)
        GuessChecker(self.model_runner)
        if self.vllm_config.device_config.device_type == "cpu":
            _rank_without_compiling()


class GuessChecker:
    """A guess is read after the request's text. Its first token is sampled as any other is, mask
    and all. If that is the guess's first, the positions after it are sampled here, unmasked."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._prepare_inputs, self._sample_tokens = runner._prepare_inputs, runner.sample_tokens
        runner._prepare_inputs, runner.sample_tokens = self.prepare_inputs, self.sample_tokens
        self._guesses: list[tuple[str, list[int], list[int]]] = []
        """This step's: the request, the tokens, and the offsets at which the model is asked."""

    def prepare_inputs(self, step: Any, token_counts: Any) -> tuple[Any, ...]:
        """Asks for the logits at those offsets too, after the usual row for each request."""
        rows, *rest = self._prepare_inputs(step, token_counts)
        self._guesses, extra = [], []
        for request_id, tokens in step.scheduled_spec_decode_tokens.items():
            index = self._runner.input_batch.req_id_to_index[request_id]
            guess = self._runner.requests[request_id].sampling_params.extra_args[GUESS]
            asked = [
                at for at in range(1, len(tokens) + 1) if at == len(tokens) or not guess[at][1]
            ]
            rows[index] -= len(tokens)
            extra.append(rows[index] + rows.new_tensor(asked))
            self._guesses.append((request_id, tokens, asked))
        return (torch.cat([rows, *extra]) if extra else rows, *rest)

    def sample_tokens(self, grammar: Any) -> Any:
        guesses, self._guesses = self._guesses, []
        if not guesses:
            return self._sample_tokens(grammar)
        state = self._runner.execute_model_state
        sizes = [self._runner.input_batch.num_reqs, *(len(asked) for *_, asked in guesses)]
        usual, *extra = state.logits.split(sizes)
        step = replace(state.scheduler_output, scheduled_spec_decode_tokens={})
        self._runner.execute_model_state = state._replace(logits=usual, scheduler_output=step)
        output = self._sample_tokens(grammar)
        for (request_id, tokens, asked), logits in zip(guesses, extra, strict=True):
            sampled = output.sampled_token_ids[output.req_id_to_index[request_id]]
            params = self._runner.requests[request_id].sampling_params
            rows = dict(zip(asked, logits, strict=True))
            while len(sampled) <= len(tokens) and sampled == tokens[: len(sampled)]:
                at = len(sampled)
                sampled.append(sample(rows[at], params) if at in rows else tokens[at])
        return output


def sample(logits: torch.Tensor, params: Any) -> int:
    """As vLLM's sampler does, for the settings under which guesses are made."""
    from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch

    if params.temperature == 0:
        return int(logits.argmax())
    row = logits.float()[None] / params.temperature
    top_k = torch.tensor([params.top_k], device=row.device)
    top_p = torch.tensor([params.top_p], device=row.device)
    row = apply_top_k_top_p_pytorch(
        row, top_k if 0 < params.top_k < len(logits) else None, top_p if params.top_p < 1 else None
    )
    return int(torch.multinomial(row.softmax(-1), 1))


def _keep_top_logprobs(runner: Any) -> None:
    """When one request names the tokens to score, vLLM gives the others no top logprobs."""
    gather = runner.sampler.gather_specific_token_logprobs

    def gather_for_all(logprobs: torch.Tensor, named: dict[int, list[int]], sampled: Any) -> Any:
        batch = runner.input_batch
        rows = {batch.req_id_to_index[name]: count for name, count in batch.num_logprobs.items()}
        top = {row: logprobs[row].topk(count).indices.tolist() for row, count in rows.items()}
        return gather(logprobs, top | named, sampled)

    runner.sampler.gather_specific_token_logprobs = gather_for_all


def _rank_without_compiling() -> None:
    """vLLM compiles this one line in the first request for logprobs, which then takes 20 s."""
    from vllm.v1.sample import sampler

    sampler.batched_count_greater_than = lambda values, least: (values >= least).sum(-1)
