"""The engine's config: what is refused, and how drafts fit in with the operator's flags."""

import json
from types import SimpleNamespace

import pytest

from serve.engine.config import engine_config
from serve.engine.speculation import MOST_DRAFTED, WORKER, Drafting, plan_drafting
from serve.errors import StartupError


@pytest.mark.parametrize(
    "flag",
    [
        "--no-such-flag",
        "--scheduler-cls=x.Y",
        "--reasoning-parser=qwen3",
    ],
)
def test_engine_flags_that_cannot_work_are_refused(random_model, flag):
    with pytest.raises(StartupError, match=flag.partition("=")[0]):
        engine_config(str(random_model), [flag])


def widths(config):
    """Of vLLM's buffers, and of its own speculator's drafts at each batch size."""
    speculation = config.speculative_config
    schedule = speculation.num_speculative_tokens_per_batch_size
    return speculation.num_speculative_tokens, [count for *_, count in schedule]


def test_by_default_only_callseal_drafts(random_model):
    config = engine_config(str(random_model), [])
    assert widths(config) == (MOST_DRAFTED, [0])
    assert Drafting.apply(config).summary == "drafts of up to 24 tokens"
    assert config.cache_config.prefix_cache_retention_interval is None


def test_the_operators_speculator_keeps_its_own_width(random_model):
    given = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 4}
    config = engine_config(str(random_model), [f"--speculative-config={json.dumps(given)}"])
    assert widths(config) == (MOST_DRAFTED, [3])
    assert config.speculative_config.prompt_lookup_max == 4


def test_a_speculator_may_be_given_by_its_short_flags(random_model):
    config = engine_config(str(random_model), ["--spec-method=ngram", "--spec-tokens=2"])
    assert widths(config) == (MOST_DRAFTED, [2])


def test_data_parallel_ranks_get_the_schedule_that_vllm_drops(random_model):
    config = engine_config(str(random_model), ["--data-parallel-size=2"])
    assert config.speculative_config.num_speculative_tokens_per_batch_size is None
    Drafting.apply(config)
    assert widths(config) == (MOST_DRAFTED, [0])


def on_a_gpu(hybrid=False, mla=False, ranks=1, stages=1, modules=1, **speculation):
    """As much of vLLM's config as the plan reads."""
    theirs = SimpleNamespace(
        **{"draft_sample_method": "greedy", "rejection_sample_method": "standard"} | speculation,
        num_speculative_tokens=2,
        num_speculative_tokens_per_batch_size=None,
        enable_adaptive_verification=False,
        draft_model_config=SimpleNamespace(
            hf_config=SimpleNamespace(num_nextn_predict_layers=modules)
        ),
        use_ngram=lambda: False,
    )
    return SimpleNamespace(
        use_v2_model_runner=True,
        speculative_config=theirs if speculation else None,
        model_config=SimpleNamespace(
            is_hybrid=hybrid,
            use_mla=mla,
            is_moe=True,
            is_attention_free=False,
            logits_processors=None,
        ),
        scheduler_config=SimpleNamespace(async_scheduling=True),
        parallel_config=SimpleNamespace(
            pipeline_parallel_size=stages,
            data_parallel_size=ranks,
            use_ubatching=False,
            worker_cls=WORKER,
        ),
        cache_config=SimpleNamespace(kv_sharing_fast_prefill=False),
        watermark_config=None,
        lora_config=None,
    )


@pytest.mark.parametrize(
    ("settings", "most", "guesses", "says"),
    [
        ({"method": "mtp"}, MOST_DRAFTED, True, "drafts of up to 24 tokens"),
        ({"method": "mtp", "modules": 3}, 2, True, "the mtp speculator fixes their number"),
        ({"method": "draft_model"}, 2, True, "the draft_model speculator fixes their number"),
        ({"method": "mtp", "hybrid": True}, 2, True, "copies of the recurrent state"),
        (
            {"method": "eagle", "draft_sample_method": "probabilistic"},
            2,
            False,
            "only forced text",
        ),
        ({"hybrid": True}, 0, True, "no drafts (a recurrent state cannot be rewound"),
        ({"method": "mtp", "ranks": 2}, 2, True, "idle data-parallel ranks"),
        ({"method": "mtp", "mla": True}, 2, True, "latent attention"),
        ({"mla": True}, 0, True, "no drafts (latent attention"),
        ({"stages": 2}, 0, True, "no drafts (pipeline parallelism"),
    ],
)
def test_the_start_up_message_says_what_is_off_and_why(settings, most, guesses, says):
    drafting, _ = plan_drafting(on_a_gpu(**settings), {})
    assert (drafting.most, drafting.guesses) == (most, guesses)
    assert says in drafting.summary
