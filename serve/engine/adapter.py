"""Starts vLLM with the hook, and presents it to the decode loop as an `Engine`."""

from collections.abc import Sequence
from typing import Any, NoReturn

from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.async_llm import AsyncLLM

from serve.config import ServerConfig
from serve.engine.metrics import StatLogger, engine_metrics
from serve.engine.platform import default_flags
from serve.engine.session import VllmSession
from serve.engine.vocabulary import engine_vocabulary
from serve.errors import StartupError
from serve.model.hub import tokenizer_flags

# Flags that would take the place of the hook, or that it cannot work with.
_REFUSED = {
    "scheduler_cls": "Callseal's hook is the scheduler class",
    "reasoning_parser": "it would switch the masks off while the model reasons",
    "skip_tokenizer_init": "the masks need the tokenizer",
}
_EXTENSION = "serve.engine.worker.Extension"


class _FlagParser(FlexibleArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise StartupError(f"vLLM engine flags: {message}")


def engine_config(model: str, flags: Sequence[str]) -> Any:
    parsed = AsyncEngineArgs.add_cli_args(_FlagParser()).parse_args(
        [f"--model={model}", *default_flags(), *tokenizer_flags(model), *flags]
    )
    for name, reason in _REFUSED.items():
        if getattr(parsed, name):
            raise StartupError(f"--{name.replace('_', '-')} cannot be used: {reason}")
    parsed.scheduler_cls = "serve.engine.hook.make_scheduler"
    parsed.worker_extension_cls = parsed.worker_extension_cls or _EXTENSION
    arguments = AsyncEngineArgs.from_cli_args(parsed)
    # For this context vLLM picks the batch sizes that suit a server.
    config = arguments.create_engine_config(UsageContext.OPENAI_API_SERVER)
    if config.speculative_config:
        raise StartupError("speculative decoding cannot be used: it decodes past a pause")
    if _is_recurrent(config) and config.scheduler_config.async_scheduling:
        # A step that ran ahead of a pause cannot be taken out of a recurrent state.
        return engine_config(model, [*flags, "--no-async-scheduling"])
    return config


def _is_recurrent(config: Any) -> bool:
    return bool(config.model_config.is_hybrid or config.model_config.is_attention_free)


def _is_extended(config: Any) -> bool:
    ours = config.parallel_config.worker_extension_cls == _EXTENSION
    return ours and not config.use_v2_model_runner


def _checks_guesses(config: Any) -> bool:
    """A wrong guess must be taken back before the next step, and from an attention cache."""
    return not (
        config.scheduler_config.async_scheduling
        or _is_recurrent(config)
        or config.parallel_config.pipeline_parallel_size > 1
        or config.cache_config.kv_sharing_fast_prefill
        or config.lora_config
    )


class VllmEngine:
    def __init__(self, config: ServerConfig) -> None:
        flags = [f"--tensor-parallel-size={config.tensor_parallel_size}", *config.engine_flags]
        vllm_config = engine_config(config.model, flags)
        # vLLM's statistics fail on more drafts than its speculative config allows.
        counted = vllm_config.speculative_config or config.guess == "off"
        self._llm = AsyncLLM.from_vllm_config(
            vllm_config, disable_log_stats=True, stat_loggers=[StatLogger] if counted else None
        )
        model_config = self._llm.model_config
        self._defaults = model_config.get_diff_sampling_param()
        self._jumps = config.jump != "off"
        self._wants_guesses, self._guesses = config.guess != "off", False
        self.hf_tokenizer = self._llm.get_tokenizer()
        self.vocabulary = engine_vocabulary(model_config, self.hf_tokenizer)
        self.context: int = model_config.max_model_len
        dtype = str(model_config.dtype).removeprefix("torch.")
        device = vllm_config.device_config.device_type
        self.summary = f"{dtype} on {device}, context of {self.context:,} tokens"

    async def start(self) -> None:
        """Guesses are checked only from here on."""
        config = self._llm.vllm_config
        if _is_extended(config):
            await self._llm.collective_rpc("extend_for_callseal")
            self._guesses = self._wants_guesses and _checks_guesses(config)

    def open(self, prompt: list[int], cache_salt: str | None, jumps: bool = True) -> VllmSession:
        jumps = jumps and self._jumps
        return VllmSession(self._llm, self._defaults, jumps, prompt, cache_salt, self._guesses)

    @property
    def held(self) -> int:
        """Sequences that are decoding, paused or waiting."""
        return int(self._llm.get_num_unfinished_requests())

    def metrics(self) -> list[Any]:
        return engine_metrics(self._llm)

    async def check_health(self) -> None:
        await self._llm.check_health()

    def shutdown(self) -> None:
        self._llm.shutdown()
