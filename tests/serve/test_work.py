"""How requests share a replica's CPU, judged by counted steps."""

import asyncio
import threading
from functools import partial
from itertools import groupby

import pytest

import closer
from serve import work as counted
from serve.errors import ApiError
from serve.fibers import in_fiber
from serve.work import TOKEN_STEPS, TURN_STEPS, SlowError, Turns, Work

LONG = closer.compile({"type": "array", "items": {"enum": [0, 1]}, "minItems": 3000})


def start(work, call):
    async def run():
        work.count_from_here()
        work.begin_reply()
        return await in_fiber(call)

    return asyncio.create_task(run())


async def list_repairs():
    cursor = LONG.cursor(separators=(",", ":"))
    assert cursor.feed(b"[")
    return cursor.close().repairs


async def test_long_calls_leave_the_event_loop_after_a_bounded_number_of_steps():
    turns = Turns()
    works = [Work(turns, 10**7) for _ in range(8)]
    tasks = [start(work, list_repairs) for work in works]
    await asyncio.sleep(0)
    totals = []
    while not all(task.done() for task in tasks):
        totals.append(sum(work.spent for work in works))
        await asyncio.sleep(0)
    assert max(map(int.__sub__, totals[1:], totals)) <= 2 * TURN_STEPS
    assert totals[-1] > 100 * TURN_STEPS
    expected = await list_repairs()
    assert all(task.result() == expected for task in tasks)


async def test_a_request_gets_no_more_turns_for_having_many_choices():
    turns, order = Turns(), []

    async def busy(name):
        for _ in range(10):
            counted.charge(TURN_STEPS + 1)
            order.append(name)

    many, one = Work(turns, 10**7), Work(turns, 10**7)
    tasks = [start(many, partial(busy, "many")) for _ in range(16)]
    await asyncio.gather(*tasks, start(one, partial(busy, "one")))
    *shared, _rest = (len(list(run)) for _, run in groupby(order))
    assert max(shared) == 1


@pytest.mark.parametrize(("tokens", "refused"), [(0, True), (1, False)])
async def test_only_a_dear_reply_is_refused_for_waiting(monkeypatch, tokens, refused):
    monkeypatch.setattr(counted, "PATIENCE_S", 0)

    async def reply():
        for _ in range(100):
            counted.earn(tokens)
            counted.charge(2 * TURN_STEPS)

    turns = Turns()
    tasks = [start(Work(turns, 10**6), reply) for _ in range(3)]
    errors = filter(None, await asyncio.gather(*tasks, return_exceptions=True))
    assert {error.status for error in errors} == ({429} if refused else set())
    await start(Work(turns, 10**6), reply)  # Alone, it waits for nobody.


async def test_a_timeout_does_not_strike_amid_plain_code():
    done = []

    async def reply():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                done.append(await list_repairs())
                await asyncio.Event().wait()
        async with asyncio.timeout(0):  # This one ends before its cancellation can be delivered.
            done.append(await list_repairs())
        await asyncio.sleep(0.001)

    await start(Work(Turns(), 10**7), reply)
    assert [len(repairs) for repairs in done] == [3001, 3001]


async def test_work_stops_within_a_turn_of_its_client_leaving():
    work = Work(Turns(), 10**7)
    task = start(work, list_repairs)
    await asyncio.sleep(0)
    work.stop()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert 0 < work.spent <= 2 * TURN_STEPS


async def test_a_reply_may_spend_its_limit_and_what_its_tokens_earn():
    async def reply():
        counted.earn(3)
        counted.charge(1000 + 3 * TOKEN_STEPS)
        with pytest.raises(ApiError, match="limit of 1,000 steps") as refusal:
            counted.charge(1)
        assert (refusal.value.status, refusal.value.code) == (400, "too_much_work")

    await start(Work(Turns(), 1000), reply)


async def test_an_endless_compile_delays_no_quick_one_and_ends_with_its_client(monkeypatch):
    turns, attempts, in_last_lane = Turns(), [], threading.Event()

    def endless():
        attempts.append(threading.get_ident())
        while True:
            if len(attempts) == len(turns.lanes):
                in_last_lane.set()
            counted.charge(0)

    hog = Work(turns, 10**7)
    compiling = asyncio.create_task(hog.compile(endless))
    assert await asyncio.to_thread(in_last_lane.wait, 120)
    assert await Work(turns, 10**7).compile(lambda: "done") == "done"
    assert len(set(attempts)) == len(turns.lanes)
    monkeypatch.setattr(counted, "PATIENCE_S", 0)
    with pytest.raises(ApiError, match="busy with others") as refusal:
        await Work(turns, 10**7).compile(endless)
    assert refusal.value.status == 429
    hog.stop()
    with pytest.raises(asyncio.CancelledError):
        await compiling


async def test_a_compile_is_found_out_at_its_first_step():
    async def prepare():
        with pytest.raises(SlowError):
            work.without_compiling(partial(closer.compile, {"type": "string"}))

    work = Work(Turns(), 10**7)
    await start(work, prepare)
