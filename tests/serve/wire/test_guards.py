"""Keys, limits and disconnects, over real sockets where those make a difference."""

import asyncio
import json
import logging
import time

import httpx
import pytest

from serve.events import Started, Text
from serve.wire.parsing.body import MAX_VALUES
from tests.support.apis import CHAT, MESSAGES, RESPONSES, every_api
from tests.support.chat import tool, user
from tests.support.listening import half_sent, listening
from tests.support.replay import HANG, Replay

HI = {"messages": user("Hi")}
POSTS = [CHAT.path, RESPONSES.path, MESSAGES.path, "/v1/messages/count_tokens", "/v1/warm"]


@every_api
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"authorization": "Bearer "}, 401),
        ({"authorization": "Bearer first-ke"}, 401),
        ({"authorization": "Basic first-key"}, 401),
        ({"x-api-key": b"wr\xf6ng-key"}, 401),
        ({"authorization": "bearer first-key"}, 200),
        ({"x-api-key": "next-key"}, 200),
        ({"x-api-key": "other-key", "authorization": "Bearer next-key"}, 200),
    ],
)
async def test_any_of_the_keys_in_either_header(api, headers, status, caplog):
    caplog.set_level(logging.DEBUG)
    replay = Replay(api_key="first-key", more_api_keys=("next-key",))
    response = await replay.http.post(api.path, json=api.body(**HI), headers=headers)
    assert response.status_code == status
    assert len(replay.requests) == (status == 200)
    assert status == 200 or "API key" in api.error(response.json())
    told = caplog.text + response.text + repr(replay.requests)
    assert not any(key in told for key in ("first-ke", "next-key", "other-key"))


@pytest.mark.parametrize("path", POSTS)
async def test_the_key_and_the_size_are_checked_before_the_body_is_read(path):
    async with listening(Replay(api_key="key").app) as url:
        for key, status in (("wrong", 401), ("key", 413)):
            async with half_sent(url, path, f"x-api-key: {key}\r\nContent-Length: {2**30}") as post:
                assert (await post.answer())[0] == status


@every_api
async def test_a_chunked_body_is_refused_as_it_passes_the_limit(api):
    chunks = (b"200\r\n" + b" " * 0x200 + b"\r\n") * 2
    async with (
        listening(Replay(limits={"body_bytes": 1000}).app) as url,
        half_sent(url, api.path, "Transfer-Encoding: chunked", chunks) as post,
    ):
        status, body = await post.answer()
    assert status == 413
    assert "1000 bytes" in api.error(body)


@every_api
async def test_a_body_that_drips_is_cut_off(api):
    async def drip(writer):
        while not writer.is_closing():
            writer.write(b" ")
            await asyncio.sleep(0.02)

    async with (
        listening(Replay(limits={"body_seconds": 0.2}).app) as url,
        half_sent(url, api.path, "Content-Length: 100000") as post,
    ):
        dripping = asyncio.create_task(drip(post.writer))
        status, body = await post.answer()
        dripping.cancel()
    assert status == 408
    assert "0.2 seconds" in api.error(body)


async def test_others_go_on_while_bodies_stall():
    replay = Replay(limits={"body_seconds": 600})
    async with listening(replay.app) as url, httpx.AsyncClient(base_url=url) as http:
        async with half_sent(url, CHAT.path, "Content-Length: 100", b"{"):
            assert (await http.post(CHAT.path, json=HI)).status_code == 200
            assert not replay.refusals
        async with asyncio.timeout(30):
            while not replay.refusals:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
    assert [error.code for _, error in replay.refusals] == ["client_left"]


BAD_BODIES = {
    "not UTF-8": (b'{"a": "\xff"}', 400, "must be UTF-8, and byte 7"),
    "UTF-16": ("{}".encode("utf-16"), 400, "must be UTF-8"),
    "lone surrogate": (b'{"\\udc00": 1}', 400, "not valid JSON"),
    "NaN": (b'{"a": NaN}', 400, "not valid JSON"),
    "overflow": (b'{"a": 1e999}', 400, "not valid JSON"),
    "huge integer": (b'{"a": %s}' % (b"9" * 100_000), 400, "not valid JSON"),
    "deep": (b'{"a": ' * 1_000_000, 400, "nested deeper than the limit of 200"),
    "wide": (b'{"a": [%s0]}' % (b"0," * MAX_VALUES), 413, "500,000"),
    "many keys": (json.dumps(dict.fromkeys(range(1000), 1)).encode(), 400, "has 1000 keys"),
    "long": (b'{"%s": 1}' % (b"a" * 100_000), 400, ""),
}


@every_api
async def test_bad_bodies_are_refused_among_good_ones(api):
    replay = Replay()
    async with listening(replay.app) as url, httpx.AsyncClient(base_url=url, timeout=60) as http:
        good = [http.post(api.path, json=api.body(**HI)) for _ in BAD_BODIES]
        bad = [http.post(api.path, content=body) for body, _, _ in BAD_BODIES.values()]
        responses = await asyncio.gather(*bad, *good)
    assert {response.status_code for response in responses[len(bad) :]} == {200}
    for response, (name, (_, status, mentions)) in zip(responses, BAD_BODIES.items(), strict=False):
        assert response.status_code == status, name
        assert mentions in api.error(response.json()), name
        assert len(response.text) < 1000, name
    refused = {response.headers["x-request-id"] for response in responses[: len(bad)]}
    assert sorted(name for name, _ in replay.refusals) == sorted(refused)


async def test_nesting_counts_brackets_outside_strings_only():
    http = Replay(limits={"nesting": 4}).http
    tricky = {"messages": user('\\" [[[[[ \\'), "user": "{{{{{"}
    for metadata, status in (({"a": [[]]}, 200), ({"a": [[[]]]}, 400)):
        response = await http.post(CHAT.path, json=tricky | {"metadata": metadata})
        assert response.status_code == status


@every_api
async def test_the_limit_on_tools(api):
    http = Replay(limits={"tools": 2}).http
    tools = [tool(name, {}) for name in "abc"]
    assert (await http.post(api.path, json=api.body(**HI, tools=tools[:2]))).status_code == 200
    response = await http.post(api.path, json=api.body(**HI, tools=tools))
    assert api.error(response.json()) == "tools: there are 3, and the limit is 2"


async def test_a_namespace_does_not_hide_tools_from_the_limit():
    group = {"type": "namespace", "name": "n", "tools": [{"name": name} for name in "abc"]}
    http = Replay(limits={"tools": 2}).http
    response = await http.post(RESPONSES.path, json={"input": "Hi", "tools": [group]})
    assert "the limit is 2" in RESPONSES.error(response.json())


@pytest.mark.parametrize(("n", "admitted"), [(20, True), (21, False)])
async def test_the_limit_on_choices(n, admitted):
    replay = Replay(limits={"choices": 20})
    await replay.http.post(CHAT.path, json=HI | {"n": n})
    assert bool(replay.requests) == admitted


async def test_a_compressed_body_is_told_so():
    response = await Replay().http.post(CHAT.path, headers={"content-encoding": "zstd"})
    assert response.status_code == 415
    assert "uncompressed" in CHAT.error(response.json())


@pytest.mark.parametrize("label", ["", "Identity", "UTF-8"])
async def test_an_encoding_that_is_no_compression_is_read(label):
    response = await Replay().http.post(CHAT.path, json=HI, headers={"content-encoding": label})
    assert response.status_code == 200


async def test_an_empty_key_lets_nobody_in():
    assert (await Replay(api_key="").http.post(CHAT.path, json=HI)).status_code == 401


@every_api
@pytest.mark.parametrize(("asked", "used"), [(None, "report"), ("error", "error")])
async def test_the_server_says_what_unsupported_keywords_do_unless_the_request_does(
    api, asked, used
):
    replay = Replay(on_unsupported="report")
    await replay.http.post(api.path, json=api.body(**HI) | {"on_unsupported": asked})
    assert replay.requests[0].on_unsupported == used


@pytest.mark.parametrize(
    ("given", "kept"), [("trace-1.a_B", True), ("", False), ("a b", False), ("a" * 65, False)]
)
@pytest.mark.parametrize("stream", [False, True])
async def test_a_request_has_an_id_and_a_deadline(given, kept, stream):
    replay = Replay(limits={"request_seconds": 100})
    before = time.time()
    headers = {"x-request-id": given}
    response = await replay.http.post(CHAT.path, json=HI | {"stream": stream}, headers=headers)
    (request,) = replay.requests
    assert response.headers["x-request-id"] == request.id
    assert (request.id == given) == kept
    assert before <= request.deadline - 100 <= time.time()


@every_api
@pytest.mark.parametrize(
    ("stream", "sent"),
    [(False, ()), (True, ()), (True, (Started(7), Text(0, "Hi")))],
    ids=["buffered", "queued", "streaming"],
)
async def test_a_client_that_leaves_frees_the_backend(api, stream, sent, caplog):
    replay = Replay(*sent, HANG)
    body = json.dumps(api.body(**HI, stream=stream)).encode()
    async with listening(replay.app) as url, asyncio.timeout(20):
        async with half_sent(url, api.path, f"Content-Length: {len(body)}", body):
            await replay.hanging.wait()
            assert not replay.closed.is_set()
        await replay.closed.wait()
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
