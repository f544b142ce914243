"""What a client gets when replicas are lost, full or silent."""

import asyncio
import logging
import time
from dataclasses import replace

import pytest

from serve import deadlines
from serve.deploy.failover import ATTEMPTS, QueueFullError, ReplicaLostError, ask, with_failover
from serve.deploy.metrics.request_stats import ModelStats, RequestStats
from serve.errors import ApiError, server_error
from serve.events import (
    Arguments,
    CallOpened,
    Closure,
    Failed,
    Finished,
    Reasoning,
    Repair,
    Started,
    Text,
    Usage,
    Withheld,
)
from serve.request import Message, Records, Request, Sampling, Sent
from serve.stream_state import StreamState
from tests.support.counts import Counts

REQUEST = Request((Message("user", "a secret"),), id="req-1")
START, OPEN = Started(7), CallOpened(0, 0, "note")
END = Finished(0, "tool_calls", None, Usage(chosen_tokens=2, forced_tokens=5, rejected_tokens=1))
LOST, SILENCE = ReplicaLostError(), object()


class Replicas:
    """Each attempt plays the next script."""

    def __init__(self, *scripts):
        self.scripts = iter(scripts)
        self.requests = []
        self.open = 0
        self.model_stats = ModelStats("m", Counts())

    async def stream(self, request, buffered):
        self.requests.append(request)
        self.open += 1
        try:
            for step in next(self.scripts):
                if isinstance(step, Exception):
                    raise step
                if step is SILENCE:
                    await asyncio.Event().wait()
                yield [step]
        finally:
            self.open -= 1

    async def call(self, method, request):
        return [batch async for batch in self.stream(request, True)]

    async def reply(self, request=REQUEST, buffered=False):
        stream = StreamState(request)
        stats = RequestStats(self.model_stats, stream)
        try:
            batches = with_failover(self, stream, stats, buffered)
            return [event async for batch in batches for event in batch]
        finally:
            stats.close()
            assert not (self.open or self.model_stats.queued or self.model_stats.running)

    def counted(self, group):
        metrics = getattr(self.model_stats.metrics, group).items()
        return {
            label: count for label, metric in metrics if (count := self.model_stats.meter[metric])
        }


def error_of(events):
    assert not any(isinstance(event, Finished) for event in events)
    return events[-1].error.status, events[-1].error.code


@pytest.mark.parametrize("sent", [[], [START]])
async def test_a_request_with_no_output_is_retried_as_it_was(sent):
    replicas = Replicas([*sent, LOST], [START, OPEN, END])
    assert await replicas.reply() == [START, OPEN, END]
    assert replicas.requests == [REQUEST, REQUEST]
    assert (replicas.counted("retries"), replicas.counted("outcomes")) == (
        {"retry": 1},
        {"whole": 1},
    )
    assert replicas.counted("tokens") == {"prompt": 7, "chosen": 2, "forced": 5}
    assert replicas.model_stats.meter[replicas.model_stats.metrics.rejections] == 1


async def test_a_stream_resumes_from_all_that_was_sent_of_each_choice():
    first = [
        *(START, Reasoning(0, "Hm"), Reasoning(0, "m."), Text(0, "Sure"), Text(1, "No")),
        *(OPEN, Arguments(0, 0, "{}"), CallOpened(0, 1, "other"), Arguments(0, 1, '{"a')),
        replace(END, choice=1),
    ]
    second, third = Arguments(0, 1, '": 1'), Arguments(0, 1, "}")
    replicas = Replicas([*first, LOST], [START, second, LOST], [START, third, END])
    assert await replicas.reply(replace(REQUEST, choices=2)) == [*first, second, third, END]
    assert [request.sent for request in replicas.requests[1:]] == [
        (Sent("Hmm.", "Sure", (("note", "{}"), ("other", so_far))), Sent(text="No", finished=True))
        for so_far in ('{"a', '{"a": 1')
    ]
    assert replicas.counted("retries") == {"resume": 2}


async def test_a_buffered_reply_starts_again():
    replicas = Replicas([START, Text(0, "lost"), LOST], [START, OPEN, END])
    request = replace(REQUEST, records=Records())
    assert await replicas.reply(request, buffered=True) == [START, OPEN, END]
    assert replicas.requests == [request, request]


async def test_a_loss_after_the_last_event_goes_unnoticed():
    assert await Replicas([START, OPEN, END, LOST]).reply() == [START, OPEN, END]


async def test_attempts_are_bounded_and_the_end_is_an_error():
    replicas = Replicas([START, OPEN, LOST], *[[START, LOST]] * 9)
    assert error_of(await replicas.reply()) == (503, "replica_lost")
    assert len(replicas.requests) == ATTEMPTS
    assert replicas.counted("outcomes") == {"failed": 1}


async def test_a_reply_that_stops_short_is_an_error():
    replicas = Replicas([START, OPEN])
    assert error_of(await replicas.reply()) == (500, "server_error")
    assert replicas.counted("outcomes") == {"failed": 1}


@pytest.mark.parametrize("scored", [{"records": Records()}, {"sampling": Sampling(top_logprobs=0)}])
async def test_a_stream_with_scores_is_retried_but_not_resumed(scored):
    replicas = Replicas([START, LOST], [START, OPEN, LOST], [START, END])
    assert error_of(await replicas.reply(replace(REQUEST, **scored))) == (503, "replica_lost")
    assert len(replicas.requests) == 2


async def test_a_full_queue_refuses_a_new_request_and_not_one_under_way():
    replicas = Replicas([QueueFullError()])
    assert error_of(await replicas.reply()) == (429, "overloaded")
    assert replicas.counted("outcomes") == {"refused": 1}
    replicas = Replicas([START, OPEN, LOST], *[[QueueFullError()]] * ATTEMPTS, [START, END])
    assert await replicas.reply() == [START, OPEN, END]


@pytest.mark.parametrize(
    "scripts",
    [[[SILENCE]], [[START, OPEN, SILENCE]], [[START, LOST], *[[QueueFullError()]] * 99]],
    ids=["queued", "stalled", "queued again"],
)
async def test_nothing_waits_long_past_its_deadline(scripts, monkeypatch):
    monkeypatch.setattr(deadlines, "REPLY_S", 0.2)
    events = await Replicas(*scripts).reply(replace(REQUEST, deadline=time.time()))
    assert error_of(events) == (504, "deadline_exceeded")


async def test_a_client_that_leaves_ends_the_call_to_the_replica():
    replicas = Replicas([START, SILENCE])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(replicas.reply(), 0.05)
    assert replicas.counted("outcomes") == {"cancelled": 1}


async def test_a_question_is_asked_again_a_bounded_number_of_times():
    assert await ask(Replicas([LOST], [START]), "warm", REQUEST) == [[START]]
    for scripts, status in ([[LOST]] * 9, 503), ([[QueueFullError()]], 429):
        with pytest.raises(ApiError) as raised:
            await ask(Replicas(*scripts), "warm", REQUEST)
        assert raised.value.status == status


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (replace(END, closure=Closure("max_tokens", (Repair(0, "", "cut"),))), "closed"),
        (replace(END, closure=Closure("deadline", (Repair(None, None, "dropped"),))), "dropped"),
        (replace(END, closure=Closure("max_tokens")), "closed"),
        (replace(END, closure=Closure("max_tokens", (), 7)), "finished"),
        (replace(END, closure=Closure("max_tokens", (Repair(0, "", "cut"),), 256)), "closed"),
        (replace(END, closure=Closure("context", (), 0, (Withheld("f", '"secret"'),))), "withheld"),
        (Failed(ApiError("a secret is not allowed", code="truncated", status=422)), "refused"),
        (Failed(ApiError("a secret broke it", status=500)), "failed"),
    ],
)
async def test_each_outcome_is_counted_and_logged_without_the_clients_text(last, outcome, caplog):
    logger = logging.getLogger("ray.serve")
    logger.addHandler(caplog.handler)
    replicas = Replicas([START, Text(0, "a secret"), last])
    with caplog.at_level(logging.INFO, logger.name):
        await replicas.reply()
    logger.removeHandler(caplog.handler)
    assert replicas.counted("outcomes") == {outcome: 1}
    assert f"request=req-1 model=m outcome={outcome} " in caplog.text
    assert "secret" not in caplog.text


async def test_a_failure_of_the_servers_own_is_logged_with_its_cause(caplog):
    logger = logging.getLogger("ray.serve")
    logger.addHandler(caplog.handler)
    await Replicas([START, Failed(server_error("the engine dropped the request"))]).reply()
    logger.removeHandler(caplog.handler)
    assert 'error="the engine dropped the request"' in caplog.text
