"""On a cluster, requests come through one of Ray's two proxies. With the engine double."""

import asyncio
import uuid

import pytest

from serve.model.hub import find_model
from tests.support.chat import user
from tests.support.collector import attributes, collecting_http, traceparent
from tests.support.double_stack import PROXIES, serving_double
from tests.support.listening import half_sent
from tests.support.lost_ingress import assert_no_reply_looks_whole_and_the_engine_is_freed
from tests.support.models import GRANITE
from tests.support.streams import Stream, ended, model_metric, until

pytestmark = pytest.mark.stack

PATH = "/v1/chat/completions"
PAGE = "https://app.example.com"


@pytest.fixture(scope="module")
def collector():
    with collecting_http() as collector:
        yield collector


@pytest.fixture(scope="module", params=PROXIES)
def proxy(request):
    return request.param


@pytest.fixture(scope="module")
def server(proxy, collector, tmp_path_factory):
    settings = {"engine_flags": ["--step=0.05"], "limits": {"body_seconds": 2}}
    settings |= {"cors": {"origins": [PAGE]}, "otlp_traces_endpoint": collector.endpoint}
    folder = tmp_path_factory.mktemp("proxied")
    with serving_double(find_model(GRANITE), folder, proxy, **settings) as stack:
        yield stack


async def test_a_stream_arrives_whole_and_has_one_id(server):
    (stream,) = await ended([Stream(server.url, messages=user("⟦Hello there⟧"))])
    assert stream.reply["choices"][0]["message"]["content"] == "Hello there"
    assert stream.headers.getall("x-request-id") == stream.headers.getall("request-id")


def test_a_listed_page_may_read_a_reply(server):
    response = server.http.post(PATH, json={"messages": user("⟦Hi⟧")}, headers={"origin": PAGE})
    assert response.headers["access-control-allow-origin"] == PAGE


def test_a_trace_has_what_the_log_has_and_nothing_that_a_client_wrote(server, collector):
    served, refused, lost = (uuid.uuid4().hex for _ in range(3))
    body = {"messages": user("⟦confidential⟧")}
    server.http.post(PATH, json=body | {"model": "confidential"}, headers=traceparent(refused))
    server.http.post("/v1/confidential?confidential", headers=traceparent(lost))
    response = server.http.post(PATH, json=body, headers=traceparent(served, "cd" * 8))

    ingress = collector.trace(served, f"POST {PATH}", "replica complete")[f"POST {PATH}"]
    assert ingress.parent_span_id.hex() == "cd" * 8
    assert attributes(ingress)["callseal.request"] == response.headers["request-id"]
    assert attributes(ingress)["callseal.outcome"] == "whole"
    for trace_id, name in (refused, f"POST {PATH}"), (lost, "POST"):
        assert attributes(collector.trace(trace_id, name)[name])["http.response.status_code"] == 404
    assert not collector.has_seen("confidential")


async def test_bad_bodies_get_a_4xx_while_others_go_on(server):
    async with half_sent(server.url, PATH, "Content-Length: 100", b"{") as slow:
        async with half_sent(server.url, PATH, f"Content-Length: {2**30}", b"{") as oversized:
            assert (await oversized.answer())[0] == 413
        for body in (b"[" * 100_000, b'{"a": "\xff"}'):
            assert server.http.post(PATH, content=body).status_code == 400
        assert server.post(messages=user("⟦Hi⟧")).status_code == 200
        assert (await slow.answer())[0] == 408


@pytest.mark.parametrize("streamed", [True, False])
async def test_a_client_that_leaves_frees_its_slot(server, streamed):
    stream = Stream(server.url, messages=user(f"⟦{'word ' * 20_000}⟧"), stream=streamed)
    await until(lambda: model_metric(server, "engine_slots") == 1)
    stream.task.cancel()
    async with asyncio.timeout(60):
        await until(lambda: model_metric(server, "engine_slots") == 0)


async def test_the_ingress_dies(server, proxy):
    await assert_no_reply_looks_whole_and_the_engine_is_freed(server, proxy)
