"""Runs inside vLLM's workers, as their class. It lets the scheduler's drafts reach the model."""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from vllm.platforms import current_platform
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.worker import gpu_worker

from serve.engine.lora_cpu import replace_cpu_kernels
from serve.engine.lora_head import HeadAdapters
from serve.engine.speculation import MOST_DRAFTED_A_STEP, Drafting, is_placeholder
from serve.engine.v1_runner import sample_as_v2_does

if current_platform.is_cpu():
    from vllm.v1.worker.cpu_worker import CPUWorker as PlatformWorker
else:
    from vllm.v1.worker.gpu_worker import Worker as PlatformWorker


class Worker(PlatformWorker):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, **arguments: Any) -> None:
        self._drafting = Drafting.apply(vllm_config)
        super().__init__(vllm_config=vllm_config, **arguments)

    def init_device(self) -> None:
        super().init_device()
        runner = self.model_runner
        if self.lora_config and current_platform.is_cpu():
            replace_cpu_kernels()
        adapters = HeadAdapters(runner, self.use_v2_model_runner) if self.lora_config else None
        if not self.use_v2_model_runner:
            sample_as_v2_does(runner, self._drafting.idle, adapters)
        elif self._drafting.most:
            runner.prepare_inputs = _with_scheduled_drafts(runner, runner.prepare_inputs)
            if self._drafting.idle:
                speculator = runner.speculator
                speculator.propose = lambda batch, *_, **__: speculator.drafts[: batch.num_reqs]

    def initialize_from_config(self, kv_cache_config: Any) -> None:
        Drafting.apply(self.vllm_config)  # Loading a model may have dropped the schedule again.
        if not (self._drafting.idle and self.use_v2_model_runner):
            super().initialize_from_config(kv_cache_config)
            return
        # Only plain decodes get full CUDA graphs, so a backend need support no other.
        compiling = self.vllm_config.compilation_config
        resolve = compiling.resolve_cudagraph_mode_and_sizes

        def for_one_token(support: Any, backend: Any, _: int, *rest: Any, **options: Any) -> Any:
            return resolve(support, backend, 1, *rest, **options)

        with patch.object(compiling, "resolve_cudagraph_mode_and_sizes", for_one_token):
            super().initialize_from_config(kv_cache_config)

    def execute_dummy_batch(self) -> None:
        """An idle data-parallel rank would take the others off their full CUDA graphs."""
        if self._drafting.idle and self.use_v2_model_runner:
            with patch.object(self.model_runner, "decode_query_len", 1):
                super().execute_dummy_batch()
        else:
            super().execute_dummy_batch()

    def compile_or_warm_up_model(self) -> Any:
        """vLLM would verify a full batch of the longest drafts, for which it has set no memory
        aside. No step has more than `MOST_DRAFTED_A_STEP` of ours."""
        warm_up, scheduling = gpu_worker.warmup_kernels, self.scheduler_config
        tokens = scheduling.max_num_batched_tokens
        if self._drafting.schedule:
            theirs = max(count for *_, count in self._drafting.schedule)
            tokens = min(tokens, MOST_DRAFTED_A_STEP + scheduling.max_num_seqs * (1 + theirs))

        def narrowly(*arguments: Any) -> None:
            with patch.object(scheduling, "max_num_batched_tokens", tokens):
                warm_up(*arguments)

        with patch.object(gpu_worker, "warmup_kernels", narrowly):
            return super().compile_or_warm_up_model()


def _with_scheduled_drafts(runner: Any, prepare_inputs: Callable[..., Any]) -> Callable[..., Any]:
    """The V2 runner takes only their number from the scheduler, and the tokens from a buffer."""
    states = runner.req_states
    width = states.draft_tokens.shape[1]

    def prepare(step: Any, *arguments: Any, **options: Any) -> Any:
        rows = [
            [states.req_id_to_index[request_id], *draft, *[0] * (width - len(draft))]
            for request_id, draft in step.scheduled_spec_decode_tokens.items()
            if not is_placeholder(draft)
        ]
        if rows:
            table = async_tensor_h2d(rows, dtype=torch.int64, device=runner.device)
            states.draft_tokens[table[:, 0]] = table[:, 1:]
        return prepare_inputs(step, *arguments, **options)

    return prepare
