"""The ingress and two replicas on real Ray, with the engine double."""

import asyncio
import json
import random
import subprocess
import time
from functools import partial

import pytest

from serve.model.hub import find_model
from tests.support.chat import calls_of, tool, user
from tests.support.double_stack import serving_double
from tests.support.engine_double import ITS_ADAPTER, KILLS_ENGINE
from tests.support.listening import half_sent
from tests.support.lost_ingress import assert_no_reply_looks_whole_and_the_engine_is_freed
from tests.support.models import GRANITE
from tests.support.streams import Stream, ended, has_two_replicas, until
from tests.support.streams import model_metric as any_models_metric

pytestmark = pytest.mark.stack

RUNNING, QUEUED = 12, 8
NOTE = tool("note", {"text": {"type": "string"}}, ["text"])
REPLICA = "ServeReplica:callseal:Replica"

model_metric = partial(any_models_metric, model="double")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {
        "served_names": ["double", "alias"],
        "adapters": {"tuned": "unread"},
        "replicas": [2, 2],
        "max_running": RUNNING,
        "max_queued": QUEUED,
        "engine_flags": ["--step=0.05"],
        "health": {"period_seconds": 1},
        "limits": {"body_seconds": 5},
    }
    folder = tmp_path_factory.mktemp("double")
    settings["warm_file"] = str(folder / "warm")
    with serving_double(find_model(GRANITE), folder, **settings) as stack:
        yield stack


@pytest.fixture
async def fleet(server):
    yield server
    for gauge in "running_requests", "queued_requests", "engine_slots":
        await until(lambda gauge=gauge: model_metric(server, gauge) == 0)


def vllm_metric(stack, name):
    return stack.metric(f'vllm:{name}{{model_name="double"}}')


def words(count, first="a"):
    return first + " word" * count


def note(text, preface=""):
    call = json.dumps({"name": "note", "arguments": {"text": text}})
    messages = user(f"{preface}⟦<tool_call>\n{call}\n</tool_call>⟧")
    return {"messages": messages, "tools": [NOTE], "tool_choice": "required"}


async def fill(fleet):
    """Takes every place on the replicas, with replies that would go on for a quarter of an hour."""
    streams = []
    for number in range(2 * RUNNING):
        streams.append(Stream(fleet.url, **note(words(20_000, str(number)))))
        await until(lambda: streams[-1].status)
    return streams


async def test_a_reply_is_counted_and_logged_without_its_text(fleet):
    outcomes = ("whole", "closed", "finished")
    before = {name: model_metric(fleet, "requests_total", outcome=name) for name in outcomes}
    waits = model_metric(fleet, "ttft_seconds_count"), model_metric(fleet, "queue_seconds_count")
    whole = fleet.post(**note("confidential"), model="alias")
    fleet.post(**note(words(9, "confidential")), max_tokens=4)
    fleet.post(**note(words(9, "confidential")), max_tokens=4, on_truncation="close")
    refused = fleet.post(**note("confidential"), model="confidential")
    assert calls_of(whole.json()["choices"][0]) == [("note", {"text": "confidential"})]
    for name, count in before.items():
        assert model_metric(fleet, "requests_total", outcome=name) == count + 1
    assert model_metric(fleet, "ttft_seconds_count") == waits[0] + 3
    assert model_metric(fleet, "queue_seconds_count") == waits[1] + 3
    assert model_metric(fleet, "tokens_total", kind="forced") > 0
    assert fleet.metric('callseal_http_responses_total{status="404"}') == 1
    ids = [response.headers["x-request-id"] for response in (whole, refused)]
    await until(lambda: f"request={ids[1]} outcome=refused status=404" in fleet.logs())
    assert f"request={ids[0]} model=double outcome=whole" in fleet.logs()
    assert "confidential" not in fleet.logs()


async def test_an_adapter_is_counted_apart_and_its_load_is_the_base_models(fleet):
    whole = model_metric(fleet, "requests_total", outcome="whole")
    assert model_metric(fleet, "requests_total", outcome="whole", model="tuned") == 0
    reply = fleet.post(**note(ITS_ADAPTER), model="tuned").json()
    assert calls_of(reply["choices"][0]) == [("note", {"text": "tuned"})]
    assert model_metric(fleet, "requests_total", outcome="whole", model="tuned") == 1
    assert model_metric(fleet, "requests_total", outcome="whole") == whole
    stream = Stream(fleet.url, **note(words(20_000)), model="tuned")
    await until(lambda: model_metric(fleet, "running_requests") == 1)
    stream.task.cancel()


def test_warm_replicas_hold_the_lock_that_the_readiness_probe_tries(fleet):
    probe = ["flock", "--nonblock", fleet.log.with_name("warm"), "true"]
    assert subprocess.run(probe).returncode == 1


async def test_bad_bodies_get_a_4xx_while_others_go_on(fleet):
    path = "/v1/chat/completions"
    async with half_sent(fleet.url, path, "Content-Length: 100", b"{") as slow:
        async with half_sent(fleet.url, path, f"Content-Length: {2**30}", b"{") as oversized:
            assert (await oversized.answer())[0] == 413
        for body in (b"[" * 100_000, b'{"a": "\xff"}'):
            assert fleet.http.post(path, content=body).status_code == 400
        assert fleet.post(**note("meanwhile")).status_code == 200
        assert (await slow.answer())[0] == 408


async def test_tokens_are_counted_on_a_replica(fleet):
    body = {"model": "double", "messages": user("⟦Hi⟧")}
    counted = fleet.http.post("/v1/messages/count_tokens", json=body).json()
    assert counted == {"input_tokens": fleet.post(**body).json()["usage"]["prompt_tokens"]}


async def test_later_turns_find_their_prefix_cached(fleet):
    for number in range(12):
        messages = user(f"Conversation {number} ⟦Hi⟧")
        fleet.post(messages=messages)
        messages += [{"role": "assistant", "content": "Hi"}, *user("⟦Bye⟧")]
        assert fleet.post(messages=messages).json()["usage"]["prompt_tokens_details"][
            "cached_tokens"
        ]


async def test_past_the_queue_is_a_429_while_health_answers_and_leaving_frees_every_slot(fleet):
    cancelled = model_metric(fleet, "requests_total", outcome="cancelled")
    running = await fill(fleet)
    await until(lambda: model_metric(fleet, "engine_slots") == 2 * RUNNING)
    await until(lambda: vllm_metric(fleet, "num_requests_running") == 2 * RUNNING)
    waiting = [Stream(fleet.url, **note("queued")) for _ in range(QUEUED)]
    await until(lambda: model_metric(fleet, "queued_requests") == QUEUED)

    (refused,) = await ended([Stream(fleet.url, **note("one too many"))])
    assert (refused.status, refused.error["code"]) == (429, "overloaded")
    assert refused.headers["retry-after"]
    assert fleet.http.get("/health").status_code == 200

    for stream in (waiting.pop(), *running):
        stream.task.cancel()
    for stream in await ended(waiting):
        assert calls_of(stream.reply["choices"][0]) == [("note", {"text": "queued"})]
    await until(lambda: model_metric(fleet, "running_requests") == 0)
    assert model_metric(fleet, "requests_total", outcome="cancelled") >= cancelled + 2 * RUNNING


@pytest.mark.parametrize("clients", [150, pytest.param(5000, marks=pytest.mark.soak)])
async def test_clients_that_leave_at_any_moment_hold_no_slot(fleet, clients):
    """Each is a bare socket, so that leaving does not rest on an HTTP client's cancellation."""
    chance = random.Random(0)
    bodies = [json.dumps(note(words(20_000)) | {"stream": each}).encode() for each in (True, False)]

    async def leave(times):
        for _ in range(times):
            body = chance.choice(bodies)
            length = f"Content-Length: {len(body)}"
            async with half_sent(fleet.url, "/v1/chat/completions", length, body):
                await asyncio.sleep(chance.random() ** 2 / 3)

    await asyncio.gather(*(leave(clients // 10) for _ in range(10)))
    left = time.monotonic()
    async with asyncio.timeout(60):
        for gauge in "running_requests", "queued_requests", "engine_slots":
            await until(lambda gauge=gauge: model_metric(fleet, gauge) == 0)
    print(f"no slot was held {time.monotonic() - left:.1f} s after the last client left")
    (last,) = await ended([Stream(fleet.url, **note("still here"))])
    assert last.status in (200, 429)


@pytest.mark.parametrize("held", [False, True], ids=["streamed calls", "held calls"])
async def test_streams_go_on_when_their_replica_is_killed(fleet, held):
    await until(lambda: has_two_replicas(fleet))
    kind, policy = ("retry", "finish") if held else ("resume", "close")
    models = ("double", "tuned")
    before = [model_metric(fleet, "retries_total", kind=kind, model=model) for model in models]
    texts, streams = [], []
    for number, model in enumerate(models * RUNNING):
        text = words(150, str(number)) + ITS_ADAPTER
        texts.append(text.replace(ITS_ADAPTER, "tuned" if model == "tuned" else ""))
        streams.append(Stream(fleet.url, **note(text), on_truncation=policy, model=model))
        await until(lambda: streams[-1].status)
    await until(lambda: held or streams[-1].in_arguments)
    fleet.named(REPLICA)[0].kill()
    for text, stream in zip(texts, await ended(streams), strict=True):
        (choice,) = stream.reply["choices"]
        assert calls_of(choice) == [("note", {"text": text})]
        assert choice["finish_reason"] == "tool_calls"
    for model, count in zip(models, before, strict=True):
        assert model_metric(fleet, "retries_total", kind=kind, model=model) > count


async def test_health_fails_while_every_engine_is_dead_and_they_are_replaced(fleet):
    await until(lambda: has_two_replicas(fleet))
    old = set(fleet.named(REPLICA))
    # A replica is in the metrics a moment before the ingress sends it anything.
    for stream in await fill(fleet):
        stream.task.cancel()
    await until(lambda: model_metric(fleet, "running_requests") == 0)
    prompts = vllm_metric(fleet, "prompt_tokens_total")
    poison = Stream(fleet.url, **note("a", KILLS_ENGINE))
    await until(lambda: fleet.http.get("/health").status_code == 503)
    poison.task.cancel()
    (waiting,) = await ended([Stream(fleet.url, **note("patient"))])
    assert calls_of(waiting.reply["choices"][0]) == [("note", {"text": "patient"})]
    assert fleet.http.get("/health").status_code == 200
    assert vllm_metric(fleet, "prompt_tokens_total") >= prompts > 0
    assert not old & set(fleet.named(REPLICA))


async def test_the_ingress_dies(fleet):
    await assert_no_reply_looks_whole_and_the_engine_is_freed(fleet, proxy=None)
