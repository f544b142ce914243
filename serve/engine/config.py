"""Builds vLLM's config from the operator's flags, with Callseal's scheduler and worker in it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn
from unittest.mock import patch

from vllm.config import VllmConfig
from vllm.engine import arg_utils
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser

from serve.engine.lora import keep_in_memory, lora_flags
from serve.engine.platform import default_flags
from serve.engine.speculation import WORKER, plan_drafting
from serve.engine.vision import lacks_processor
from serve.errors import StartupError
from serve.model.hub import tokenizer_flags

_REFUSED = {
    "scheduler_cls": "Callseal's scheduler makes the masks and the drafts",
    "reasoning_parser": "Callseal tells thinking from the answer by itself",
    "skip_tokenizer_init": "the masks need the tokenizer",
}
_DEFAULTS = (
    '--limit-mm-per-prompt={"video": 0, "audio": 0}',  # Their encoders would only take memory.
    # Or a sliding window or a recurrent state is cached only at the prompt's end, and a request
    # that replaces another would read the whole reply again.
    "--prefix-cache-retention-interval=None",
)


class _FlagParser(FlexibleArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise StartupError(f"vLLM engine flags: {message}")


def engine_config(model: str, flags: Sequence[str], adapters: Mapping[str, str] = {}) -> Any:
    defaults = [*_DEFAULTS, *default_flags(), *tokenizer_flags(model), *lora_flags(adapters)]
    parser = AsyncEngineArgs.add_cli_args(_FlagParser())
    parsed = parser.parse_args([f"--model={model}", *defaults, *flags])
    keep_in_memory(parsed, adapters)
    for name, reason in _REFUSED.items():
        if getattr(parsed, name):
            raise StartupError(f"--{name.replace('_', '-')} cannot be used: {reason}")
    parsed.scheduler_cls = "serve.engine.scheduler.make_scheduler"
    parsed.worker_cls = WORKER if parsed.worker_cls == "auto" else parsed.worker_cls
    parsed.stream_interval = 1  # The replica checks each step, and paces streams by itself.
    config = _create(parsed)
    if lacks_processor(config.model_config):
        parsed.language_model_only = True
        config = _create(parsed)
    drafting, speculation = plan_drafting(config, parsed.speculative_config)
    if drafting.schedule:
        parsed.speculative_config, parsed.spec_tokens = speculation, None
        lora = config.lora_config
        config = _create_with_lora(parsed, lora) if lora else _create(parsed)
    drafting.store(config)
    return config


def _create_with_lora(parsed: Any, lora: Any) -> Any:
    """With LoRA, vLLM demands room in one step for every request's longest draft. Its buffers need
    only a row for each token that is scheduled, so the LoRA config goes in past that check."""
    parsed.enable_lora = False

    def with_lora(**parts: Any) -> Any:
        return VllmConfig(**parts | {"lora_config": lora})

    with patch.object(arg_utils, "VllmConfig", with_lora):
        return _create(parsed)


def _create(parsed: Any) -> Any:
    # For this context vLLM picks the batch sizes that suit a server.
    arguments = AsyncEngineArgs.from_cli_args(copy.deepcopy(parsed))
    return arguments.create_engine_config(UsageContext.OPENAI_API_SERVER)
