"""Two engines and two grammar service replicas, sharing one Redis."""

import itertools
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chat import assert_executable, named, tool, user
from tests.support.redis_server import redis_server
from tests.support.stack import serving
from tests.support.streams import Stream, ended, has_two_replicas, model_metric, until

pytestmark = pytest.mark.stack

COMPILES = "callseal_grammar_compiles_total"
STORE_HITS = 'callseal_grammar_hits_total{tier="store"}'
REPLICA = "ServeReplica:callseal:Replica"
ESSAY = tool("essay", {"text": {"type": "string", "minLength": 150}}, ["text"])


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def fleet(random_model, redis, tmp_path_factory):
    flags = ["--replicas", "2", "--grammar-replicas", "2", "--redis", redis.url]
    # This model seldom finishes a call, and only one that is streamed as it comes is resumed.
    flags += ["--on-truncation=close", "--on-override=force"]
    with serving(random_model, tmp_path_factory.mktemp("fleet"), *flags) as stack:
        yield stack


def call_with_key(fleet, key):
    """The seed makes the reply wait for its automaton."""
    offered = tool("note", {key: {"type": "string"}}, [key])
    body = {"tools": [offered], "tool_choice": named(offered), "max_tokens": 2, "seed": 1}
    assert_executable(fleet.buffered(messages=user("Hi"), **body)["choices"][0], [offered])


def crowd(fleet, key, size):
    with ThreadPoolExecutor(size) as pool:
        list(pool.map(lambda _: call_with_key(fleet, key), range(size)))


def assert_compiles(fleet, count):
    """Counts travel in batches, so one more compile is ordered, and its count is waited for."""
    call_with_key(fleet, f"key_{uuid.uuid4().hex}")
    fleet.wait_until(lambda: fleet.metric(COMPILES) > count)
    assert fleet.metric(COMPILES) == count + 1


def test_a_hundred_requests_for_a_new_schema_cause_one_compile(fleet):
    assert (len(fleet.named(REPLICA)), len(fleet.named("callseal:Grammars"))) == (2, 2)
    before = fleet.metric(COMPILES)
    crowd(fleet, "first", 100)
    assert_compiles(fleet, before + 1)


def test_a_restarted_replica_causes_no_compile(fleet):
    before = fleet.metric(COMPILES)
    crowd(fleet, "second", 20)
    assert_compiles(fleet, before + 1)
    compiles, store_hits = fleet.metric(COMPILES), fleet.metric(STORE_HITS)
    fleet.named(REPLICA)[0].kill()
    # The new replica first looks up the automaton of its warm-up request, and then this one.
    fleet.wait_until(lambda: fleet.metric(STORE_HITS) > store_hits)
    fleet.wait_until(lambda: crowd(fleet, "second", 8) or fleet.metric(STORE_HITS) > store_hits + 1)
    assert_compiles(fleet, compiles)


def test_no_request_fails_when_redis_and_the_compile_workers_are_killed(fleet, redis):
    served, over = [], threading.Event()
    numbers = itertools.count()

    def load():
        while not over.is_set() and (number := next(numbers)) < 2000:
            served.append(call_with_key(fleet, f"key_{number}"))

    def after_more_requests():
        target = len(served) + 12
        fleet.wait_until(lambda: len(served) > target or any(each.done() for each in users))

    with ThreadPoolExecutor(4) as pool:
        users = [pool.submit(load) for _ in range(4)]
        try:
            after_more_requests()
            redis.kill()
            after_more_requests()
            workers = [p for p in fleet.named("forkserver") if not p.children()]
            assert len(workers) == 4
            for worker in workers:
                worker.kill()
            after_more_requests()
            redis.start()
            fleet.wait_until(lambda: redis.client.keys("callseal:entry:*"))
        finally:
            over.set()
    for each in users:
        each.result()
    assert fleet.metric("callseal_grammar_store_errors_total") > 0
    assert fleet.metric("callseal_grammar_compile_failures_total") == 0


def engines(fleet):
    return [each for each in fleet.named("VLLM::EngineCore") if each.status() != "zombie"]


@pytest.mark.parametrize(("victim", "count"), [("replica", 200), ("engine", 20)])
async def test_streams_survive_a_kill_and_the_replica_is_replaced(fleet, victim, count):
    await until(lambda: has_two_replicas(fleet))
    resumes = model_metric(fleet, "retries_total", kind="resume")
    body = {"tools": [ESSAY], "tool_choice": named(ESSAY), "max_tokens": 24}
    streams = [Stream(fleet.url, messages=user(f"Essay {n}"), **body) for n in range(count)]
    await until(lambda: sum(stream.in_arguments for stream in streams) > 0.75 * count)
    replica = fleet.named(REPLICA)[0]
    doomed = [replica, *replica.children(recursive=True)]
    (engine,) = set(doomed) & set(engines(fleet))
    (replica if victim == "replica" else engine).kill()

    valid = [stream for stream in await ended(streams) if not stream.error]
    for stream in valid:
        assert stream.reply["choices"][0]["finish_reason"]
        assert_executable(stream.reply["choices"][0], [ESSAY])
    resumed = model_metric(fleet, "retries_total", kind="resume") - resumes
    print(f"{victim} killed: {len(valid)} of {count} valid, {resumed:.0f} resumed")
    assert len(valid) >= 0.99 * count
    assert resumed > 0

    await until(lambda: not set(doomed) & set(fleet.processes()))
    await until(lambda: len(engines(fleet)) == 2 and has_two_replicas(fleet))
    await until(lambda: model_metric(fleet, "engine_slots") == 0)
