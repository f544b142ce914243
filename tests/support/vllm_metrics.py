"""vLLM's real Prometheus logger, fed by hand and with no engine."""

from types import SimpleNamespace

from vllm.config import CacheConfig, ObservabilityConfig
from vllm.v1.metrics.stats import IterationStats, SchedulerStats
from vllm.v1.spec_decode.metrics import SpecDecodingStats

from serve.engine.metrics import StatLogger

DRAFTS = 4


def stat_logger():
    """It takes over Prometheus's one registry from the logger before it."""
    model = SimpleNamespace(served_model_name="/a/folder", max_model_len=2048, is_diffusion=False)
    config = SimpleNamespace(
        model_config=model,
        cache_config=CacheConfig(),
        observability_config=ObservabilityConfig(),
        speculative_config=SimpleNamespace(num_speculative_tokens=DRAFTS),
        **dict.fromkeys(
            ["kv_transfer_config", "ec_transfer_config", "watermark_config", "lora_config"]
        ),
    )
    logger = StatLogger(config)
    logger.log_engine_initialized()
    return logger


def step(logger, running=1, cache=0.0, accepted=0, latency=0.02):
    drafts = SpecDecodingStats.new(DRAFTS)
    drafts.observe_draft(DRAFTS, accepted)
    iteration = IterationStats()
    iteration.inter_token_latencies_iter.append(latency)
    scheduler = SchedulerStats(
        num_running_reqs=running, kv_cache_usage=cache, spec_decoding_stats=drafts
    )
    logger.record(scheduler, iteration)
