"""Compiling once, with real workers, a real Redis and the real embedded store."""

import asyncio
import os
import signal
import sqlite3
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
import xgrammar

from grammar_service import entry as entry_module
from grammar_service import flights, metrics, shared
from grammar_service.automata import Automata
from grammar_service.client import GrammarClient
from grammar_service.entry import Entry, automaton_key
from grammar_service.store import EmbeddedStore, RedisStore
from grammar_service.workers import CompileError
from tests.support.processes import is_alive

YES_OR_NO = 'root ::= "yes" | "no"'
# XGrammar works through these rules one by one, for far longer than any cap below.
SLOW = 'root ::= r0\nr60000 ::= "."\n' + "".join(
    f'r{n} ::= [a-m] r{n + 1} "{n}" | [n-z]+ r{n + 1}\n' for n in range(60000)
)


def word(text):
    return f'root ::= "{text}"'


@pytest.fixture
def replica(small_vocabulary, counts):
    """Each call is a new model replica, with an empty cache."""
    return lambda service: GrammarClient(service.automaton, small_vocabulary, counts)


def workers():
    """The fork server's children."""
    children = psutil.Process().children()
    return [w for c in children if "forkserver" in " ".join(c.cmdline()) for w in c.children()]


async def test_an_entry_loads_to_a_working_automaton(
    make_service, open_store, replica, small_vocabulary
):
    await replica(make_service(open_store())).fetch(YES_OR_NO)
    stored = await replica(make_service(open_store())).fetch(YES_OR_NO)
    matcher = xgrammar.GrammarMatcher(Automata(small_vocabulary).load(stored))
    assert not matcher.accept_string("maybe")
    assert matcher.accept_token(small_vocabulary.tokens.index(b"yes"))


async def test_a_crowd_across_service_replicas_causes_one_compile(
    make_service, open_store, replica, counts
):
    services = [make_service(open_store()) for _ in range(2)]
    crowd = (replica(services[n % 2]).fetch(YES_OR_NO) for n in range(300))
    assert len(set(await asyncio.gather(*crowd))) == 1
    await replica(make_service(open_store())).fetch(YES_OR_NO)
    assert counts[metrics.COMPILES] == 1
    assert counts[metrics.STORE_HITS] + counts[metrics.IN_FLIGHT_HITS] == 300


def test_the_key_follows_the_vocabulary_and_the_versions(small_vocabulary, monkeypatch):
    def key(vocabulary=small_vocabulary):
        return automaton_key(YES_OR_NO, vocabulary.fingerprint)

    same_size = replace(small_vocabulary, tokens=(*small_vocabulary.tokens[:-2], b"ye", b"sno"))
    keys = [key(), key(same_size), key(replace(small_vocabulary, stop_ids=(1,)))]
    assert key(replace(small_vocabulary)) == keys[0]
    for name in ("_XGRAMMAR_VERSION", "FORMAT_VERSION"):
        monkeypatch.setattr(entry_module, name, "next")
        keys.append(key())
    assert len(set(keys)) == 5


@pytest.mark.parametrize(
    "damage", ["truncated", "flipped", "empty", "newer", "another's", "pickle"]
)
async def test_a_corrupt_or_foreign_entry_is_a_miss(
    make_service, open_store, replica, counts, damage
):
    service = make_service(open_store())
    good = await replica(service).fetch(YES_OR_NO)
    packed = good.pack()
    bad = {
        "truncated": packed[:-1],
        "flipped": packed[:-5] + bytes([packed[-5] ^ 1]) + packed[-4:],
        "empty": b"",
        "newer": packed.replace(b"/1\n", b"/2\n", 1),
        "another's": Entry("another key", good.payload).pack(),
        "pickle": b"\x80\x04K\x01.",
    }[damage]
    await open_store().put(f"entry:{good.key}", bad, 60)
    for _ in range(2):
        assert (await replica(service).fetch(YES_OR_NO)).key == good.key
    assert counts[metrics.COMPILES] == 2


async def test_everything_stored_expires(make_service, redis, replica):
    await replica(make_service(RedisStore(redis.url))).fetch(YES_OR_NO)
    (key,) = redis.client.keys()
    assert 0 < redis.client.ttl(key) <= shared.ENTRY_TTL_S


async def test_the_lease_of_a_dead_holder_runs_out(
    make_service, open_store, replica, counts, small_vocabulary
):
    key = automaton_key(YES_OR_NO, small_vocabulary.fingerprint)
    store = open_store()
    assert await store.put_new(f"lease:{key}", b"dead", 1.0)
    fetching = asyncio.create_task(replica(make_service(open_store())).fetch(YES_OR_NO))
    compiles = 0
    while await store.get(f"lease:{key}") == b"dead":
        assert compiles == 0
        compiles = counts[metrics.COMPILES]
    assert (await fetching).key == key


async def test_a_slow_compile_fails_alone_once_and_is_remembered(
    make_service, open_store, replica, counts, monkeypatch
):
    monkeypatch.setattr(shared, "LEASE_TTL_S", 0.6)  # So that the lease must be renewed.
    first, second = (make_service(open_store(), seconds=1.5) for _ in range(2))
    await replica(first).fetch(YES_OR_NO)
    slow = [asyncio.create_task(replica(service).fetch(SLOW)) for service in (first, second)]
    while counts[metrics.COMPILES] < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await replica(first).fetch(YES_OR_NO)
    assert not any(task.done() for task in slow)
    for attempt in (*slow, replica(make_service(open_store())).fetch(SLOW)):
        with pytest.raises(CompileError, match=r"cap of 1\.5 s"):
            await attempt
    assert (counts[metrics.COMPILES], counts[metrics.FAILURES]) == (2, 1)
    assert await replica(first).fetch(word("after"))


async def test_a_compile_past_the_memory_cap_fails_alone(make_service, tmp_path, replica):
    client = replica(make_service(EmbeddedStore(tmp_path), workers=1, memory_bytes=100 * 2**20))
    assert await client.fetch(word("before"))
    with pytest.raises(CompileError, match=r"memory|alloc"):
        await client.fetch(SLOW)
    assert await client.fetch(word("after"))


async def test_killed_workers_fail_no_request(make_service, tmp_path, replica):
    others = set(workers())
    service = make_service(EmbeddedStore(tmp_path))
    await service.start()
    client = replica(service)
    load = [asyncio.create_task(client.fetch(word(n))) for n in range(60)]
    await asyncio.wait(load, return_when=asyncio.FIRST_COMPLETED)
    victims = set(workers()) - others
    assert len(victims) == 2
    for victim in victims:
        victim.kill()
    assert len(set(await asyncio.gather(*load))) == 60


@pytest.mark.parametrize("fault", ["killed", "frozen", "flushed", "wrong type"])
async def test_requests_outlive_redis_and_sharing_resumes(
    make_service, redis, replica, counts, fault, monkeypatch
):
    monkeypatch.setattr(shared, "REST_S", 0.2)
    first, second = (make_service(RedisStore(redis.url)) for _ in range(2))
    await replica(first).fetch(YES_OR_NO)
    (key,) = redis.client.keys()
    start, end = {
        "killed": (redis.kill, redis.start),
        "frozen": tuple(
            lambda s=s: os.kill(redis.process.pid, s) for s in (signal.SIGSTOP, signal.SIGCONT)
        ),
        "flushed": (redis.client.flushall, list),
        "wrong type": (lambda: (redis.client.delete(key), redis.client.lpush(key, "x")), list),
    }[fault]
    start()
    assert await replica(second).fetch(YES_OR_NO)
    end()
    await asyncio.sleep(shared.REST_S + 0.1)  # For so long, a store that failed is left alone.
    before = counts[metrics.COMPILES]
    for service in (first, second):
        await replica(service).fetch(word("new"))
    assert counts[metrics.COMPILES] == before + 1


async def test_an_unusable_embedded_store_fails_no_request(make_service, tmp_path, replica, counts):
    (tmp_path / "grammars-v1.sqlite").mkdir()
    assert await replica(make_service(EmbeddedStore(tmp_path))).fetch(YES_OR_NO)
    assert counts[metrics.STORE_ERRORS] == 1


async def test_a_client_asks_again_when_a_service_replica_dies(
    make_service, tmp_path, small_vocabulary, counts
):
    service = make_service(EmbeddedStore(tmp_path))
    deaths = [ConnectionError()]

    async def ask(*arguments):
        if deaths:
            raise deaths.pop()
        return await service.automaton(*arguments)

    assert await GrammarClient(ask, small_vocabulary, counts).fetch(YES_OR_NO)


async def test_a_compile_that_nobody_waits_for_is_ended(
    make_service, open_store, replica, counts, monkeypatch
):
    monkeypatch.setattr(flights, "GRACE_S", 0.05)
    service = make_service(open_store(), workers=1, seconds=3600)
    await replica(service).fetch(word("first"))
    abandoned = asyncio.create_task(replica(service).fetch(SLOW))
    while counts[metrics.COMPILES] < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    busy = workers()
    abandoned.cancel()
    async with asyncio.timeout(120):
        await replica(service).fetch(word("next"))
        while all(is_alive(worker.pid) for worker in busy):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    assert counts[metrics.FAILURES] == 0


@pytest.mark.parametrize("damage", ["overwritten", "truncated", "another table"])
async def test_a_damaged_embedded_store_is_replaced(tmp_path, damage):
    store = EmbeddedStore(tmp_path)
    await store.put("old", bytes(100_000), 60)
    (file,) = tmp_path.iterdir()
    if damage == "another table":
        with closing(sqlite3.connect(file)) as database:
            database.executescript("DROP TABLE entries; CREATE TABLE entries (x)")
    else:
        file.write_bytes(b"?" * 5000 if damage == "overwritten" else file.read_bytes()[:20_000])
    assert await store.get("old") is None
    await store.put("new", b"value", 60)
    assert await store.get("new") == b"value"
