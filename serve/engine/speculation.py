"""Sets vLLM's speculative decoding up to verify Callseal's drafts, beside the operator's own."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

MOST_DRAFTED = 24
MOST_DRAFTED_A_STEP = 1024  # Each takes a row of logits and a mask.
WORKER = "serve.engine.worker.Worker"

_KEY = "callseal_drafting"
_ANY_BATCH = 2**20
_IDLE_ON_V1 = {"method": "custom_class", "model": "serve.engine.v1_runner.IdleProposer"}
_IDLE_ON_V2 = {"method": "ngram_gpu", "prompt_lookup_max": 1}

Schedule = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Drafting:
    """How an engine drafts. It travels to the engine's processes in vLLM's config."""

    most: int = 0
    """Callseal's draft tokens for one request in one step."""
    guesses: bool = True
    """False if only forced tokens may be drafted."""
    limit: str = ""
    """What is off, and why."""
    schedule: Schedule | None = None
    """How many tokens vLLM's own speculator drafts at each batch size. With the workers' buffers
    sized for `most`, this is what keeps its work and its CUDA graphs as they would be alone."""
    idle: bool = False
    """Whether that speculator is there only because vLLM verifies no draft without one."""
    biases_drafts: bool = True
    """Whether `logit_bias` and `min_p` apply at draft positions."""

    @classmethod
    def apply(cls, config: Any) -> "Drafting":
        """Reads it back, and restores the schedule, which vLLM drops under data parallelism for
        fear that ranks would differ. With one width for every batch size, they cannot."""
        drafting = cls(**config.additional_config.get(_KEY, {}))
        if drafting.schedule and len(drafting.schedule) == 1:
            config.speculative_config.num_speculative_tokens_per_batch_size = drafting.schedule
        return drafting

    def store(self, config: Any) -> None:
        config.additional_config = {**config.additional_config, _KEY: asdict(self)}

    def honours(self, params: Any) -> bool:
        """Whether a draft that is not forced would be verified under these sampling parameters."""
        return self.biases_drafts or not (params.logit_bias or params.min_p)

    @property
    def summary(self) -> str:
        drafts = f"drafts of up to {self.most} tokens" if self.most else "no drafts"
        return f"{drafts} ({self.limit})" if self.limit else drafts


def plan_drafting(config: Any, given: dict[str, Any] | None) -> tuple[Drafting, Any]:
    """For an engine whose config has only the operator's flags, `given` among them.

    Returns the speculative config to use in its place."""
    theirs, on_v2 = config.speculative_config, bool(config.use_v2_model_runner)
    if obstacle := _obstacle(config):
        return Drafting(limit=obstacle, biases_drafts=on_v2), given
    if theirs is None:
        schedule: Schedule = [(1, _ANY_BATCH, 0)]
        idle = _widened(_IDLE_ON_V2 if on_v2 else _IDLE_ON_V1, schedule)
        return Drafting(MOST_DRAFTED, schedule=schedule, idle=True, biases_drafts=on_v2), idle

    width, limits = theirs.num_speculative_tokens, []
    guesses = theirs.draft_sample_method != "probabilistic"
    if not guesses:
        limits.append("only forced text, as the draft model's probabilities would judge guesses")
    if width < MOST_DRAFTED and (fixed := _fixes_width(config)):
        limits.append(f"{fixed} fixes their number")
    elif width < MOST_DRAFTED:
        schedule = theirs.num_speculative_tokens_per_batch_size or [(1, _ANY_BATCH, width)]
        schedule = [(least, most, min(count, width)) for least, most, count in schedule]
        drafting = Drafting(MOST_DRAFTED, guesses, "; ".join(limits), schedule, False, on_v2)
        return drafting, _widened(given or {}, schedule)
    return Drafting(width, guesses, "; ".join(limits), biases_drafts=on_v2), given


def is_placeholder(draft: list[int] | None) -> bool:
    """Whether it stands for tokens that the workers' own speculator has proposed."""
    return not draft or draft[0] < 0


def _widened(settings: dict[str, Any], schedule: Schedule) -> dict[str, Any]:
    widths = {"num_speculative_tokens_per_batch_size": schedule}
    return {**settings, "num_speculative_tokens": MOST_DRAFTED, **widths}


def _is_recurrent(config: Any) -> bool:
    return bool(config.model_config.is_hybrid or config.model_config.is_attention_free)


def _obstacle(config: Any) -> str:
    theirs, parallel = config.speculative_config, config.parallel_config
    obstacles = {
        "a recurrent state cannot be rewound unless --speculative-config keeps copies of it": (
            _is_recurrent(config) and not theirs
        ),
        "latent attention is set up for them only by --speculative-config": (
            config.model_config.use_mla and not theirs
        ),
        "the V1 model runner takes none from an asynchronous scheduler": (
            config.scheduler_config.async_scheduling and not config.use_v2_model_runner
        ),
        "pipeline parallelism passes on only the workers' own": parallel.pipeline_parallel_size > 1,
        "a --worker-cls of your own cannot take them": parallel.worker_cls != WORKER,
        "dual batch overlap rules them out": parallel.use_ubatching,
        "--kv-sharing-fast-prefill rules them out": config.cache_config.kv_sharing_fast_prefill,
        "--logits-processors rules them out": config.model_config.logits_processors,
        "watermarking rules them out": config.watermark_config,
        "the speculative config verifies drafts in a way of its own": theirs
        and (theirs.rejection_sample_method != "standard" or theirs.enable_adaptive_verification),
    }
    return next((reason for reason, holds in obstacles.items() if holds), "")


def _fixes_width(config: Any) -> str:
    """What, if anything, keeps vLLM's buffers from being wider than its speculator's drafts."""
    theirs = config.speculative_config
    if _is_recurrent(config):
        return "the memory for copies of the recurrent state"
    if config.model_config.use_mla:
        return "the memory of latent attention's kernels"
    if theirs.draft_sample_method == "probabilistic":
        return "the memory for the draft model's probabilities"
    if config.model_config.is_moe and config.parallel_config.data_parallel_size > 1:
        return "keeping idle data-parallel ranks in step"
    modules = getattr(theirs.draft_model_config.hf_config, "num_nextn_predict_layers", 1) or 1
    one_head = theirs.method in ("eagle", "eagle3", "mtp") and modules == 1
    narrows = theirs.method == "ngram" or (
        config.use_v2_model_runner and (theirs.use_ngram() or one_head)
    )
    return "" if narrows else f"the {theirs.method} speculator"
