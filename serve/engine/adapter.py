"""Starts vLLM with the hook, and presents it to the decode loop as an `Engine`."""

from collections.abc import Sequence
from typing import Any, NoReturn

from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.async_llm import AsyncLLM

from serve.config import ServerConfig
from serve.engine.platform import default_flags
from serve.engine.session import VllmSession
from serve.engine.vocabulary import engine_vocabulary
from serve.errors import StartupError

# Flags that would take the place of the hook, or that it cannot work with.
_REFUSED = {
    "scheduler_cls": "Callseal's hook is the scheduler class",
    "reasoning_parser": "it would switch the masks off while the model reasons",
    "skip_tokenizer_init": "the masks need the tokenizer",
}


class _FlagParser(FlexibleArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise StartupError(f"vLLM engine flags: {message}")


def engine_config(model: str, flags: Sequence[str]) -> Any:
    parsed = AsyncEngineArgs.add_cli_args(_FlagParser()).parse_args(
        [f"--model={model}", *default_flags(), *flags]
    )
    for name, reason in _REFUSED.items():
        if getattr(parsed, name):
            raise StartupError(f"--{name.replace('_', '-')} cannot be used: {reason}")
    parsed.scheduler_cls = "serve.engine.hook.make_scheduler"
    arguments = AsyncEngineArgs.from_cli_args(parsed)
    # For this context vLLM picks the batch sizes that suit a server.
    config = arguments.create_engine_config(UsageContext.OPENAI_API_SERVER)
    if config.speculative_config:
        raise StartupError("speculative decoding cannot be used: it decodes past a pause")
    recurrent = config.model_config.is_hybrid or config.model_config.is_attention_free
    if recurrent and config.scheduler_config.async_scheduling:
        # A step that ran ahead of a pause cannot be taken out of a recurrent state.
        return engine_config(model, [*flags, "--no-async-scheduling"])
    return config


class VllmEngine:
    def __init__(self, config: ServerConfig) -> None:
        flags = [f"--tensor-parallel-size={config.tensor_parallel_size}", *config.engine_flags]
        vllm_config = engine_config(config.model, flags)
        self._llm = AsyncLLM.from_vllm_config(vllm_config, disable_log_stats=True)
        model_config = self._llm.model_config
        self._defaults = model_config.get_diff_sampling_param()
        self._jumps = config.jump != "off"
        self.hf_tokenizer = self._llm.get_tokenizer()
        self.vocabulary = engine_vocabulary(model_config, self.hf_tokenizer)
        self.context: int = model_config.max_model_len
        dtype = str(model_config.dtype).removeprefix("torch.")
        device = vllm_config.device_config.device_type
        self.summary = f"{dtype} on {device}, context of {self.context:,} tokens"

    def open(self, prompt: list[int], cache_salt: str | None) -> VllmSession:
        return VllmSession(self._llm, self._defaults, self._jumps, prompt, cache_salt)

    async def check_health(self) -> None:
        await self._llm.check_health()

    def shutdown(self) -> None:
        self._llm.shutdown()
