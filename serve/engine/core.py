"""Spares vLLM's engine loop two costs that it would pay at every step for Callseal's drafts."""

from typing import Any

from vllm.v1.engine.core import EngineCore


def skip_fetching_drafts() -> None:
    """For an idle speculator, that is a round trip to the workers for nothing."""
    EngineCore.check_for_draft_tokens = property(lambda _: False, lambda *_: None)


def skip_resting_after_output() -> None:
    """The loop sleeps for a millisecond after a turn that scheduled nothing, even if that turn
    brought the tokens for which its requests were held."""
    step = EngineCore.step_with_batch_queue

    def step_on(core: Any) -> tuple[Any, bool]:
        outputs, executed = step(core)
        return outputs, executed or any(batch.outputs for batch in (outputs or {}).values())

    EngineCore.step_with_batch_queue = step_on
