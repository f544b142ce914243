"""Ray Serve and vLLM with a model that knows nothing: what holds here is the server's doing."""

import gc
import json
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import httpx
import jsonschema_rs
import openai
import pytest
from typer.testing import CliRunner

from loadtest.client.endpoint import Target
from loadtest.torture.agent import run_agents
from loadtest.torture.records import Settings
from loadtest.torture.tasks import read_tasks
from serve.cli.main import app
from tests.support import adapters
from tests.support.chat import (
    DELETE,
    WEATHER,
    answer_format,
    assert_executable,
    calls_of,
    essence,
    named,
    repairs_of,
    tool,
    user,
)
from tests.support.collector import attributes, traceparent
from tests.support.distributions import assert_drafts_keep_the_distribution
from tests.support.ladder import check_rung, every_budget, required_and_named
from tests.support.stack import CONTEXT

pytestmark = pytest.mark.stack

COMPILES = "callseal_grammar_compiles_total"
OPENER = "100270"
HELLO = user("Hello.")
RICH = tool(
    "book",
    {
        "code": {"type": "string", "pattern": "^[A-Z]{2}[0-9]{2,4}$"},
        "name": {"type": "string", "minLength": 2, "maxLength": 12},
        "seats": {"type": "array", "items": {"type": "integer", "minimum": 7, "maximum": 240}},
        "price": {"type": "number", "minimum": -1.5, "maximum": 99.25},
        "meal": {"anyOf": [{"enum": ["fish", "végé"]}, {"type": ["null", "boolean"]}]},
    },
    ["code", "name", "seats", "price", "meal"],
)


@every_budget
@required_and_named
def test_every_budget_gives_an_executable_call(random_stack, budget, tool_choice):
    check_rung(random_stack, budget, tool_choice)


def test_finish_delivers_the_call_of_an_ample_budget_or_withholds_it(random_stack):
    def ask(offered, budget):
        body = {"tools": [offered], "tool_choice": named(offered), "max_tokens": budget}
        body |= {"messages": HELLO, "temperature": 0, "extra_body": {"on_truncation": "finish"}}
        return random_stack.streamed(**body)["choices"][0]

    flags = tool("flags", {key: {"type": "boolean"} for key in "abc"}, "abc")
    finished = ask(flags, 1)
    assert_executable(finished, [flags])
    assert calls_of(finished) == calls_of(ask(flags, 64))
    assert (finished["finish_reason"], finished["closure"]["repairs"]) == ("tool_calls", [])

    many = {"type": "array", "items": {"type": "boolean"}, "minItems": 300}
    cut = ask(tool("many", {"all": many}, ["all"]), 1)
    assert (calls_of(cut), cut["finish_reason"]) == ([], "length")
    assert cut["closure"]["overrun_tokens"] == 256
    jsonschema_rs.validate(many, json.loads(cut["closure"]["withheld"][0]["arguments"])["all"])


def test_sampling_at_temperature_one_stays_valid_under_load(random_stack):
    def one(seed):
        body = {"tools": [RICH, WEATHER], "tool_choice": named(RICH), "max_tokens": 5 + 3 * seed}
        return random_stack.streamed(messages=HELLO, temperature=1, seed=seed, **body)

    with ThreadPoolExecutor(8) as pool:
        choices = [reply["choices"][0] for reply in pool.map(one, range(16))]
    for choice in choices:
        assert_executable(choice, [RICH])
    assert {choice["finish_reason"] for choice in choices} == {"length", "tool_calls"}


def test_auto_closes_the_call_that_the_model_opened_and_invents_none(random_stack):
    body = {"messages": HELLO, "tools": [WEATHER], "temperature": 0}
    for budget in (1, 4):
        opened = random_stack.buffered(**body, max_tokens=budget, logit_bias={OPENER: 100})
        assert_executable(opened["choices"][0], [WEATHER])
        assert not calls_of(random_stack.buffered(**body, max_tokens=budget)["choices"][0])


def test_never_close_drops_a_call_cut_between_whole_arguments(random_stack):
    def cut_after_path(name):
        path = {"enum": ["a", "b"]}
        offered = tool(name, {"path": path, "dry_run": {"type": "boolean"}}, ["path"])
        body = {"tools": [offered], "tool_choice": named(offered), "logit_bias": {"2398": 100}}
        return random_stack.streamed(messages=HELLO, max_tokens=2, temperature=0, **body)

    (unguarded,) = cut_after_path("list_files")["choices"]
    assert (list(calls_of(unguarded)[0][1]), repairs_of(unguarded)) == (["path"], [("", "cut")])
    (guarded,) = cut_after_path(DELETE["function"]["name"])["choices"]
    assert (calls_of(guarded), repairs_of(guarded)) == ([], [(None, "dropped")])


def test_a_seed_repeats_a_reply_and_its_choices_differ(random_stack):
    body = {"messages": HELLO, "tools": [RICH], "tool_choice": "required", "max_tokens": 24, "n": 2}
    first = essence(random_stack.buffered(**body, seed=1))
    assert essence(random_stack.streamed(**body, seed=1)) == first
    assert essence(random_stack.buffered(**body, seed=2)) != first
    assert first[0][0] != first[0][1]


def test_a_seed_repeats_a_reply_to_a_prompt_that_takes_several_steps(random_stack):
    body = {"messages": user("word " * 1500), "max_tokens": 8, "seed": 1, "temperature": 1}
    in_chunks = random_stack.buffered(**body)
    assert essence(random_stack.buffered(**body)) == essence(in_chunks)


def test_a_seed_does_not_repeat_its_noise_after_each_jump(random_stack):
    schema = {"type": "array", "items": {"enum": list("abcdefgh")}, "minItems": 16, "maxItems": 16}
    reply = random_stack.buffered(
        messages=HELLO, response_format=answer_format(schema), seed=3, temperature=2
    )
    assert len(set(json.loads(reply["choices"][0]["message"]["content"]))) > 3


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
def test_penalties_last_across_jumps(random_stack, penalty):
    def letters(amount):
        schema = {"type": "array", "items": {"enum": list("abcdef")}, "minItems": 6, "maxItems": 6}
        body = {"response_format": answer_format(schema), "temperature": 0, penalty: amount}
        reply = random_stack.buffered(messages=HELLO, **body)
        return set(json.loads(reply["choices"][0]["message"]["content"]))

    assert len(letters(2)) > len(letters(-2))


def test_drafts_keep_the_distribution(random_stack):
    assert_drafts_keep_the_distribution(random_stack, replies=25)


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}])
def test_sampling_settings_apply_at_drafted_positions(random_stack, narrow):
    flags = tool("flags", {key: {"type": "boolean"} for key in "abcdef"}, "abcdef")
    body = {"messages": HELLO, "tools": [flags], "tool_choice": named(flags)}
    (greedy,) = random_stack.post(**body, temperature=0).json()["choices"]
    sampled = random_stack.post(**body, n=8, **{"temperature": 2} | narrow).json()["choices"]
    assert [calls_of(choice) for choice in sampled] == [calls_of(greedy)] * 8


def test_logprobs_cover_every_token_of_the_reply(random_stack):
    body = {"response_format": answer_format(WEATHER["function"]["parameters"]), "temperature": 0}
    body |= {"messages": HELLO, "max_tokens": 4, "logprobs": True, "top_logprobs": 3}
    for reply in (random_stack.buffered(**body), random_stack.streamed(**body)):
        (choice,) = reply["choices"]
        entries = choice["logprobs"]["content"]
        assert len(entries) == reply["usage"]["completion_tokens"]
        assert b"".join(bytes(e["bytes"]) for e in entries).decode() == choice["message"]["content"]
        assert entries[0]["logprob"] == 0
        assert any(e["logprob"] < 0 and len(e["top_logprobs"]) == 3 for e in entries)


def test_scoring_does_not_disturb_the_top_logprobs_of_its_batch(random_stack):
    def tops():
        body = {"temperature": 0, "max_tokens": 60, "logprobs": True, "top_logprobs": 3}
        return random_stack.buffered(messages=HELLO, **body)["choices"][0]["logprobs"]["content"]

    body = {"messages": HELLO, "tools": [WEATHER, DELETE], "max_tokens": 1, "choice_logprobs": True}
    with ThreadPoolExecutor(1) as pool:
        beside = pool.submit(tops)
        while not beside.done():
            assert random_stack.post(**body).json()["choices"][0]["choice_logprobs"]
    assert [len(entry["top_logprobs"]) for entry in beside.result()] == [3] * 60
    assert all(entry["top_logprobs"][0]["logprob"] == entry["logprob"] for entry in beside.result())


def test_an_agent_loop_under_cut_budgets_meets_no_malformed_call(random_stack):
    settings = Settings(max_turns=3, max_tokens=32, cut_share=0.75, concurrency=2)
    run = run_agents(Target(url=random_stack.url), read_tasks(limit=4), settings, "torture")
    assert not run.stopped_early
    assert not run.server_faults
    assert run.summary.closed_calls


def test_cached_tokens_follow_the_salt(random_stack):
    def cached(salt):
        body = {"tools": [WEATHER], "tool_choice": "required", "extra_body": {"cache_salt": salt}}
        usage = random_stack.buffered(messages=HELLO, max_tokens=3, **body)["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] <= usage["prompt_tokens"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert [cached(salt) > 0 for salt in ("one", "one", "two")] == [False, True, False]


def test_adapters_and_the_base_model_make_their_own_calls_in_one_batch(random_stack):
    adapters.assert_each_model_makes_its_own_call(random_stack, rounds=6)


def test_an_adapters_choice_logprobs_are_its_own(random_stack):
    adapters.assert_scores_are_those_of_the_merged_models(random_stack)


def test_an_adapters_prompt_logprobs_are_its_own(random_stack):
    adapters.assert_prompts_score_as_in_the_merged_models(random_stack)


def test_adapters_make_calls_in_the_steps_of_a_reply_that_they_leave_unchanged(random_stack):
    prose = {"messages": HELLO, "temperature": 0, "max_tokens": 300}
    call = {"messages": HELLO, "tools": [RICH], "tool_choice": "required", "max_tokens": 8}
    (alone,) = random_stack.post(**prose).json()["choices"]
    beside = set()
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(random_stack.post, **prose)
        for name in cycle(adapters.NAMES):
            assert_executable(random_stack.post(**call, model=name).json()["choices"][0], [RICH])
            if reply.done():
                break
            beside.add(name)
    assert beside == set(adapters.NAMES)
    assert reply.result().json()["choices"] == [alone]


def test_an_adapter_has_a_prefix_cache_of_its_own(random_stack):
    def cached(model):
        reply = random_stack.post(model=model, messages=user("again " * 80), max_tokens=1).json()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"] > 0

    models = [random_stack.model, *adapters.NAMES]
    assert list(map(cached, models * 2)) == [False] * 3 + [True] * 3


@pytest.mark.parametrize("tools", [None, [WEATHER]], ids=["text", "call"])
def test_a_trace_goes_from_the_client_to_the_engine_without_its_text(
    random_stack, collector, tools
):
    trace_id, route = uuid.uuid4().hex, "/v1/chat/completions"
    body = {"messages": user("confidential"), "max_tokens": 3, "stream": True, "model": "legal"}
    body |= {"tools": tools, "tool_choice": "required"} if tools else {}
    random_stack.http.post(route, json=body, headers=traceparent(trace_id))
    names = (f"POST {route}", "replica stream", "llm_request")
    ingress, replica, engine = map(collector.trace(trace_id, *names).get, names)
    assert (replica.parent_span_id, engine.parent_span_id) == (ingress.span_id, replica.span_id)
    assert attributes(ingress)["callseal.model"] == "legal"
    assert (
        attributes(engine)["gen_ai.usage.prompt_tokens"] >= attributes(ingress)["callseal.prompt"]
    )
    assert not collector.has_seen("confidential") and not collector.has_seen("get_weather")


def test_the_context_window_closes_an_answer(random_stack):
    schema = {"type": "string", "minLength": 5000}
    reply = random_stack.buffered(
        messages=user(" a" * (CONTEXT - 60)), response_format=answer_format(schema), temperature=0
    )
    assert reply["choices"][0]["closure"]["reason"] == "context"
    jsonschema_rs.validate(schema, json.loads(reply["choices"][0]["message"]["content"]))


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_request_names_its_cause_and_the_next_is_served(random_stack, stream):
    bad_json = random_stack.http.post("/v1/chat/completions", content=b'{"stream": true, ')
    assert (bad_json.status_code, bad_json.json()["error"]["code"]) == (400, "invalid_json")
    bad_schema = {"messages": HELLO, "tools": [tool("brew", {"cups": "two"})]}
    too_long = {"messages": user("word " * CONTEXT)}
    for body, cause in ((bad_schema, "brew.*cups"), (too_long, f"context length is {CONTEXT}")):
        with pytest.raises(openai.BadRequestError, match=cause):
            random_stack.client.chat.completions.create(
                model=random_stack.model, stream=stream, **body
            )
    assert random_stack.buffered(messages=HELLO, max_tokens=2)["usage"]["completion_tokens"] == 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_disconnects_frees_its_slot(random_stack, stream):
    """Sixteen long choices queue for two slots. Had they stayed, the engine would be busy."""
    endless = {"messages": HELLO, "n": 16, "stream": stream, "logit_bias": {"264": 100}}
    path = "/v1/chat/completions"
    if stream:
        with random_stack.http.stream("POST", path, json=endless) as response:
            next(line for line in response.iter_lines() if '" a' in line)
    else:
        with pytest.raises(httpx.ReadTimeout):
            random_stack.http.post(path, json=endless, timeout=2)
    response = random_stack.http.post(path, json={"messages": HELLO, "max_tokens": 1}, timeout=30)
    assert response.status_code == 200


def test_warm_compiles_what_it_can_and_names_the_rest(random_stack, tmp_path):
    tools = [tool("fresh", {"never_seen": {"type": "string"}}), tool("brew", {"cups": "two"})]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    before = random_stack.metric(COMPILES)
    arguments = ["warm", str(tmp_path / "tools.json"), "--url", random_stack.url]
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, result.output.splitlines()[-1]) == (1, "1 warm, 1 refused")
    assert "/properties/cups" in result.output
    random_stack.wait_until(lambda: random_stack.metric(COMPILES) > before)


def test_the_rarer_keywords_hold_at_temperature_one(random_stack):
    properties = {
        "day": {"type": "string", "format": "date"},
        "id": {"type": "string", "format": "uuid"},
        "tags": {"type": "array", "items": {"enum": list("abc")}, "uniqueItems": True},
        "step": {"type": "number", "multipleOf": 0.25, "exclusiveMinimum": 0, "maximum": 9},
        "slug": {"type": "string", "pattern": "^(?!-)(?!.*--)[a-z-]{3,12}$"},
        "pair": {"type": "array", "prefixItems": [{"type": "boolean"}], "items": False},
        "odd": {"type": "integer", "minimum": 0, "maximum": 9, "not": {"multipleOf": 2}},
        "one": {"oneOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]},
    }
    rare = tool("rare", properties, properties)
    body = {"tools": [rare], "tool_choice": named(rare), "temperature": 1, "n": 2}
    for budget in (3, 15, 40, 120):
        reply = random_stack.buffered(messages=HELLO, max_tokens=budget, seed=budget, **body)
        for choice in reply["choices"]:
            assert_executable(choice, [rare])


@pytest.mark.parametrize(
    ("backend", "path"), [("openai-chat", "/v1/chat/completions"), ("openai", "/v1/completions")]
)
def test_vllms_own_benchmark_completes(random_stack, backend, path):
    from vllm.benchmarks import serve
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = FlexibleArgumentParser()
    serve.add_cli_args(parser)
    flags = [f"--backend={backend}", f"--endpoint={path}", f"--base-url={random_stack.url}"]
    flags += [f"--model={random_stack.model}", "--dataset-name=random", "--num-prompts=4"]
    flags += ["--random-input-len=32", "--random-output-len=8", "--disable-tqdm"]
    with ThreadPoolExecutor(1) as pool:  # It runs an event loop of its own.
        result = pool.submit(serve.main, parser.parse_args(flags)).result()
    gc.unfreeze()  # It froze this process's heap.
    assert (result["completed"], result["failed"], result["total_output_tokens"]) == (4, 0, 32)


def test_the_context_length_reaches_the_ingress(random_stack):
    model = random_stack.http.get("/v1/models").json()["data"][0]
    counted = random_stack.http.post("/tokenize", json={"prompt": "One two"}).json()
    assert (model["max_model_len"], counted["max_model_len"], counted["count"]) == (
        CONTEXT,
        CONTEXT,
        2,
    )
    refused = random_stack.http.post(
        "/v1/messages", json={"messages": user("a " * CONTEXT), "max_tokens": 1}
    )
    assert refused.json()["error"]["message"].endswith(f"tokens > {CONTEXT - 1} maximum")


def test_models_health_and_the_printed_example(random_stack):
    base, listed = random_stack.model, random_stack.client.models.list()
    expected = [(base, None, CONTEXT), *((name, base, CONTEXT) for name in adapters.NAMES)]
    assert [(model.id, model.parent, model.max_model_len) for model in listed] == expected
    assert random_stack.http.get("/health").status_code == 200
    (line,) = [line for line in random_stack.log.read_text().splitlines() if line[:5] == "curl "]
    example = json.loads(line.partition(" -d ")[2].strip("'"))
    assert_executable(random_stack.post(**example).json()["choices"][0], example["tools"])
    assert list(random_stack.cache.glob("callseal/*.sqlite"))


def test_ctrl_c_leaves_no_process(random_stack):
    """Last, since it ends the module's server."""
    assert len(random_stack.processes()) > 5
    assert random_stack.stop(signal.SIGINT) == 0
    assert random_stack.processes() == []
    assert "Traceback" not in random_stack.log.read_text()
