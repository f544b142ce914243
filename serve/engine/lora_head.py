"""Runs inside vLLM's workers. It gives each row of logits its own request's adapter.

vLLM maps the rows once a step. Where other rows are computed, one request's `lm_head` adapter
would land on another's logits."""

from collections.abc import Callable, Iterable
from typing import Any
from unittest.mock import patch

_Logits = Callable[[Any], Any]


class HeadAdapters:
    def __init__(self, runner: Any, on_v2: bool) -> None:
        self._runner = runner
        self._activate = runner._set_active_loras
        runner._set_active_loras = self._begin_step
        if on_v2:
            self._map_drafts_on_v2()
            self._map_prompts_on_v2()
        else:
            self._map_prompts_on_v1()

    def select(self, rows: Iterable[int]) -> None:
        """Ahead of computing only these of the step's logits."""
        self._activate(tuple(self._of_logits[row] for row in rows), self._of_tokens, *self._rest)

    def _begin_step(self, of_logits: Any, of_tokens: Any, *rest: Any) -> None:
        self._of_logits, self._of_tokens, self._rest = of_logits, of_tokens, rest
        self._activate(of_logits, of_tokens, *rest)

    def _for_slices(self, compute: _Logits, hidden: Any) -> _Logits:
        """A prompt's logprobs come from slices of `hidden`, which has a row for each token."""

        def compute_slice(part: Any) -> Any:
            start = (part.storage_offset() - hidden.storage_offset()) // hidden.stride(0)
            self._activate(self._of_tokens[start : start + len(part)], self._of_tokens, *self._rest)
            return compute(part)

        return compute_slice

    def _map_drafts_on_v2(self) -> None:
        """It maps one row to each request, though each draft token has one too."""
        runner = self._runner
        prepare_inputs, make_inputs = runner.prepare_inputs, runner.lora_state.make_lora_inputs

        def prepare(*arguments: Any, **options: Any) -> Any:
            batch = prepare_inputs(*arguments, **options)
            self._rows = batch.cu_num_logits_np[1:] - batch.cu_num_logits_np[:-1]
            return batch

        def for_each_row(*arguments: Any) -> Any:
            of_requests, *rest = make_inputs(*arguments)
            pairs = zip(of_requests, self._rows, strict=False)
            return tuple(adapter for adapter, rows in pairs for _ in range(rows)), *rest

        runner.prepare_inputs, runner.lora_state.make_lora_inputs = prepare, for_each_row

    def _map_prompts_on_v2(self) -> None:
        from vllm.v1.worker.gpu.sample.prompt_logprob import PromptLogprobsWorker

        score = PromptLogprobsWorker.compute_prompt_logprobs

        def score_prompts(worker: Any, compute: _Logits, hidden: Any, *rest: Any) -> Any:
            return score(worker, self._for_slices(compute, hidden), hidden, *rest)

        PromptLogprobsWorker.compute_prompt_logprobs = score_prompts

    def _map_prompts_on_v1(self) -> None:
        runner = self._runner
        score = runner._get_prompt_logprobs_dict

        def score_prompts(hidden: Any, scheduled: Any) -> Any:
            if not runner.num_prompt_logprobs:
                return {}
            compute = self._for_slices(runner.model.compute_logits, hidden)
            with patch.object(runner.model, "compute_logits", compute):
                return score(hidden, scheduled)

        runner._get_prompt_logprobs_dict = score_prompts
