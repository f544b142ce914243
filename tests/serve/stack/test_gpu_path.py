"""`callseal serve` on vLLM's real V2 model runner, under asynchronous scheduling, as on GPUs."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import adapters
from tests.support.chat import assert_executable, calls_of, essence, named, tool, user
from tests.support.distributions import ACCEPTED, assert_drafts_keep_the_distribution
from tests.support.models import build_small_model
from tests.support.stack import serving

pytestmark = pytest.mark.stack

ENGINE = ("--max-model-len=512", "--max-num-seqs=16", "--max-num-batched-tokens=512")
NGRAM = {"method": "ngram_gpu", "num_speculative_tokens": 3, "prompt_lookup_max": 1}
HELLO = user("Paint it red.")
PAINT = tool(
    "paint",
    {"colour": {"enum": ["red", "blue"]}, "glossy": {"type": "boolean"}},
    ["colour", "glossy"],
)
CODE = tool("code", {"text": {"type": "string", "minLength": 5, "maxLength": 5}}, ["text"])
ONE_CALL = {"messages": HELLO, "temperature": 0, "parallel_tool_calls": False}


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    return build_small_model(tmp_path_factory.mktemp("small"))


def on_the_gpu_path(model, folder, pytestconfig, *flags):
    variables = {"PYTHONPATH": str(pytestconfig.rootpath / "tests/support/gpu_path")}
    flags = ("--verbose", "--", "--dtype=float32", *ENGINE, *flags)
    with serving(model, folder, *flags, variables=variables) as stack:
        assert "Using V2 Model Runner" in stack.log.read_text()
        yield stack


def favouring(stack, token):
    vocabulary = json.loads(Path(stack.model, "tokenizer.json").read_bytes())["model"]["vocab"]
    return {vocabulary[token]: 100}


def details(reply):
    return reply["usage"]["completion_tokens_details"]


class Calls:
    """What must hold whether or not vLLM speculates too."""

    @pytest.mark.parametrize(("budget", "policy"), [(1, "close"), (1, "finish"), (64, "close")])
    def test_calls_are_valid_at_cut_and_ample_budgets(self, stack, budget, policy):
        body = ONE_CALL | {"tools": [PAINT], "tool_choice": "required", "max_tokens": budget}
        buffered = stack.buffered(**body, extra_body={"on_truncation": policy})
        assert_executable(buffered["choices"][0], [PAINT])
        streamed = stack.streamed(**body, extra_body={"on_truncation": policy})
        assert essence(streamed) == essence(buffered)

    def test_drafts_save_steps_and_change_nothing(self, stack):
        # A random model would break an enum, and be asked what it wanted instead.
        finish = tool(
            "finish", {key: {"type": "boolean"} for key in ("matt", "dry")}, ["matt", "dry"]
        )
        body = ONE_CALL | {"tools": [finish], "tool_choice": "required"}
        before = stack.total(ACCEPTED)
        drafted, plain = stack.post(**body).json(), stack.post(**body, jump=False).json()
        assert essence(drafted) == essence(plain)
        assert details(drafted)["sampled_tokens"] <= 4 < details(drafted)["forced_tokens"]
        assert stack.has_grown(ACCEPTED, before)

    def test_a_token_that_the_cursor_rejects_is_replaced(self, stack):
        body = ONE_CALL | {"tools": [CODE], "tool_choice": named(CODE)}
        reply = stack.post(**body, logit_bias=favouring(stack, "ame")).json()
        assert calls_of(reply["choices"][0]) == [("code", {"text": "ameam"})]
        assert details(reply)["rejected_tokens"] > 0

    def test_choice_logprobs_are_the_same_beside_requests_that_draft(self, stack):
        body = ONE_CALL | {"tools": [PAINT], "tool_choice": "required"}
        kinds = {"choice_logprobs": {"kinds": ["enum", "boolean"]}}

        def scores():
            records = stack.post(**body, **kinds).json()["choices"][0]["choice_logprobs"]
            return [option["logprob"] for record in records for option in record["options"]]

        alone = scores()
        with ThreadPoolExecutor(1) as pool:
            others = pool.submit(lambda: [stack.post(**body, n=2).status_code for _ in range(3)])
            assert scores() == pytest.approx(alone, abs=1e-3)
        assert others.result() == [200] * 3
        assert len(set(alone)) == 4 and max(alone) < 0

    def test_an_answer_follows_its_regex(self, stack):
        body = {"messages": HELLO, "n": 2, "seed": 1, "guided_regex": "[a-c]{2}-[0-9]{3}"}
        for choice in stack.post(**body).json()["choices"]:
            assert re.fullmatch(body["guided_regex"], choice["message"]["content"])

    def test_vllms_sampler_gets_the_options_for_text(self, stack):
        (liked,) = favouring(stack, "ame")
        body = {"prompt": "Paint it", "temperature": 0, "max_tokens": 5, "return_token_ids": True}

        def written(**options):
            return stack.http.post("/v1/completions", json=body | options).json()["choices"][0]

        assert written(allowed_token_ids=[liked])["text"] == "ame" * 5
        stopped = written(logit_bias={liked: 100}, stop_token_ids=[liked], min_tokens=2)
        assert (stopped["token_ids"].index(liked), stopped["stop_reason"]) == (2, liked)
        scored = written(echo=True, logprobs=1, max_tokens=0)
        first, *rest = scored["logprobs"]["token_logprobs"]
        assert first is None and len(rest) == len(scored["prompt_token_ids"]) - 1 and max(rest) < 0


class TestOnItsOwn(Calls):
    @pytest.fixture(scope="class")
    @classmethod
    def stack(cls, small_model, tmp_path_factory, pytestconfig):
        folder = tmp_path_factory.mktemp("stack")
        flags = ("--num-gpu-blocks-override=20", *adapters.lora_modules(small_model, folder))
        yield from on_the_gpu_path(small_model, folder, pytestconfig, *flags)

    def test_adapters_and_the_base_model_make_their_own_calls_in_one_batch(self, stack):
        adapters.assert_each_model_makes_its_own_call(stack, rounds=1)

    def test_an_adapters_prompt_logprobs_are_its_own(self, stack):
        adapters.assert_prompts_score_as_in_the_merged_models(stack)

    def test_a_preempted_request_gives_the_same_call(self, stack):
        words = {f"key_{n}": {"const": "a few forced words"} for n in range(5)}
        wide = tool("wide", words, words)
        body = ONE_CALL | {"tools": [wide], "tool_choice": "required"}
        (alone,), together = (stack.post(**body, n=n).json()["choices"] for n in (1, 6))
        assert [calls_of(choice) for choice in together] == [calls_of(alone)] * 6
        assert stack.has_grown("vllm:num_preemptions_total")

    def test_min_p_applies_at_drafted_positions(self, stack):
        body = ONE_CALL | {"tools": [PAINT], "tool_choice": "required"}
        sampled = stack.post(**body | {"temperature": 2, "min_p": 1, "n": 4}).json()["choices"]
        greedy = stack.post(**body).json()["choices"][0]
        assert [calls_of(choice) for choice in sampled] == [calls_of(greedy)] * 4

    def test_drafts_keep_the_distribution(self, stack):
        assert_drafts_keep_the_distribution(stack, replies=5)


class TestWithVllmsOwnSpeculation(Calls):
    @pytest.fixture(scope="class")
    @classmethod
    def stack(cls, small_model, tmp_path_factory, pytestconfig):
        speculation = f"--speculative-config={json.dumps(NGRAM)}"
        folder = tmp_path_factory.mktemp("stack")
        yield from on_the_gpu_path(small_model, folder, pytestconfig, speculation)

    @pytest.mark.parametrize("tools", [None, [PAINT]])
    def test_it_drafts_prose(self, stack, tools):
        body = {"messages": HELLO, "tools": tools, "temperature": 0, "max_tokens": 16}
        reply = stack.post(**body, logit_bias=favouring(stack, "ame")).json()
        assert reply["choices"][0]["message"]["content"] == "ame" * 16
        assert details(reply)["sampled_tokens"] < 12
