"""Routers and replicas over real connections, with no Ray."""

import asyncio
import pickle
import struct
import subprocess
from collections import defaultdict
from contextlib import aclosing, suppress

import pytest

from serve.deploy.failover import QueueFullError, ReplicaLostError
from serve.deploy.router import Router
from serve.deploy.rpc.channel import connect
from serve.deploy.rpc.messages import Call
from serve.deploy.rpc.server import RpcServer
from serve.errors import ApiError
from serve.events import Text
from serve.request import Message, Request


def request(text):
    return Request((Message("user", text),))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


class Fleet:
    """A reply is its replica's name, and then "end" once the test has let it finish."""

    has_failed = False

    def __init__(self):
        self.servers, self.addresses, self.routers, self.tasks = {}, {}, [], []
        self.answering = {}
        self.finish = defaultdict(asyncio.Event)
        self.load = None

    async def add(self, name):
        async def answer(method, request, emit):
            text = request.messages[0].text
            if text == "broken":
                raise RuntimeError(text)
            self.answering[text] = name
            try:
                emit(Text(0, name))
                await self.finish[text].wait()
                emit(Text(0, "end"))
            finally:
                self.answering.pop(text, None)

        self.servers[name] = RpcServer(answer, 1024)
        self.addresses[name] = await self.servers[name].start("127.0.0.1")

    async def router(self, max_running=2, max_queued=2):
        self.routers.append(router := Router(self, max_running, max_queued))
        await until(lambda: len(router._accepting()) == len(self.addresses))
        return router

    def ask(self, router, text):
        async def read():
            async with aclosing(router.stream(request(text), buffered=False)) as batches:
                return [event.text async for batch in batches for event in batch]

        self.tasks.append(asyncio.create_task(read()))
        return self.tasks[-1]

    async def start(self, router, text):
        reply = self.ask(router, text)
        await until(lambda: text in self.answering)
        return reply

    def running(self):
        return set(self.addresses)

    async def address(self, replica):
        return self.addresses[replica]

    def report_load(self, queued, running):
        self.load = queued, running


@pytest.fixture
async def fleet():
    fleet = Fleet()
    yield fleet
    for task in fleet.tasks:
        task.cancel()
    for each in (*fleet.routers, *fleet.servers.values()):
        each.close()
    await until(lambda: not fleet.answering)


async def test_requests_queue_in_order_and_past_the_queue_are_refused(fleet):
    await fleet.add("r")
    router = await fleet.router()
    first, *_ = [fleet.ask(router, text) for text in "abcd"]
    with pytest.raises(QueueFullError):
        await fleet.ask(router, "e")
    await until(lambda: fleet.load == (2, {"r": 2}))
    fleet.finish["a"].set()
    assert await first == ["r", "end"]
    await until(lambda: fleet.answering.keys() == {"b", "c"})


async def test_leaving_frees_a_place_on_the_replica_or_in_the_queue(fleet):
    await fleet.add("r")
    router = await fleet.router(max_running=1)
    running, queued, _ = [fleet.ask(router, text) for text in "abc"]
    await until(lambda: fleet.load == (2, {"r": 1}))
    queued.cancel()
    running.cancel()
    await until(lambda: fleet.answering.keys() == {"c"} and fleet.load == (0, {"r": 1}))


async def test_a_conversation_keeps_to_its_replica_whichever_ingress_it_reaches(fleet):
    for name in "rst":
        await fleet.add(name)
    routers, homes = [await fleet.router(), await fleet.router()], set()
    for text in map(str, range(30)):
        fleet.finish[text].set()
        (home,) = {(await fleet.ask(router, text))[0] for router in routers}
        homes.add(home)
    assert homes == set("rst")


async def test_ingresses_share_a_replicas_bound_and_none_starves(fleet):
    await fleet.add("r")
    busy, other = await fleet.router(max_queued=9), await fleet.router()
    for text in "abcdef":
        fleet.ask(busy, text)
    await until(lambda: len(fleet.answering) == 2)
    fleet.ask(other, "z")
    await until(lambda: all(peer.waiting for peer in fleet.servers["r"].peers))
    assert fleet.answering.keys() == {"a", "b"}
    fleet.finish["a"].set()
    await until(lambda: fleet.answering.keys() == {"b", "z"})
    fleet.finish["z"].set()
    await until(lambda: fleet.answering.keys() == {"b", "c"})


async def test_a_draining_replica_ends_its_replies_and_takes_no_more(fleet):
    await fleet.add("old")
    router = await fleet.router()
    under_way = await fleet.start(router, "a")
    draining = asyncio.create_task(fleet.servers["old"].drain())
    later = fleet.ask(router, "b")
    await until(lambda: not router.has_replica)
    await fleet.add("new")
    fleet.finish["b"].set()
    assert await later == ["new", "end"]
    assert not draining.done()
    fleet.finish["a"].set()
    await draining
    assert await under_way == ["old", "end"]
    assert not fleet.servers["old"].peers


async def test_a_broken_connection_loses_its_calls_on_both_sides_and_is_made_again(fleet):
    await fleet.add("r")
    router = await fleet.router()
    reply = await fleet.start(router, "a")
    next(iter(fleet.servers["r"].peers)).channel.close()
    with pytest.raises(ReplicaLostError):
        await reply
    await fleet.start(router, "b")
    assert fleet.answering.keys() == {"b"}


async def test_a_fault_in_one_call_is_a_server_error_of_that_call_alone(fleet):
    await fleet.add("r")
    router = await fleet.router()
    bystander = await fleet.start(router, "a")
    with pytest.raises(ApiError) as raised:
        await router.call("count_tokens", request("broken"))
    assert raised.value.status == 500
    fleet.finish["a"].set()
    assert await bystander == ["r", "end"]


async def test_replicas_that_cannot_start_are_a_503(fleet):
    router = await fleet.router()
    fleet.has_failed = True
    with pytest.raises(ApiError) as raised:
        await fleet.ask(router, "a")
    assert (raised.value.status, router.has_replica) == (503, False)


async def test_neither_side_reads_a_message_without_the_others_token(fleet):
    await fleet.add("r")
    address = fleet.addresses["r"]
    call = pickle.dumps(Call(0, "stream", request("a"), 9))
    reader, writer = await asyncio.open_connection(address.host, address.port)
    writer.write(bytes(32) + struct.pack("!Q", len(call)) + call)
    with suppress(ConnectionError):
        assert await reader.read() == b""
    writer.close()
    assert not (fleet.answering or fleet.servers["r"].peers)
    with pytest.raises(ConnectionError, match="handshake"):
        await connect(address._replace(server_token=bytes(32)))


async def test_calls_are_encrypted_where_rays_are(fleet, tmp_path, monkeypatch):
    key, certificate = str(tmp_path / "key"), str(tmp_path / "certificate")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=ray"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    files = {"SERVER_KEY": key, "SERVER_CERT": certificate, "CA_CERT": certificate}
    for name, file in files.items():
        monkeypatch.setenv(f"RAY_TLS_{name}", file)
    monkeypatch.setenv("RAY_USE_TLS", "1")
    await fleet.add("r")
    fleet.finish["a"].set()
    assert await fleet.ask(await fleet.router(), "a") == ["r", "end"]
    monkeypatch.delenv("RAY_USE_TLS")
    with pytest.raises(ConnectionError):
        await connect(fleet.addresses["r"])
