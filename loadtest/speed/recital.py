"""The `recital` scenario: loads on the reciting model, whose replies are known beforehand."""

import itertools
import math
from collections.abc import Sequence

from loadtest.client.endpoint import STREAMED
from loadtest.client.lean import lean_loop
from loadtest.client.reply import Json, Reply
from loadtest.errors import BenchError
from loadtest.reciter.cases import Recitation, recitations
from loadtest.speed.driver import Driver
from loadtest.speed.probes import cpu_rise, cpu_seconds, settled_cpu_seconds
from loadtest.speed.records import Measurement, Round, Sample
from loadtest.speed.settings import Kind, Load

_MAX_TOKENS = 400
# Enough short calls that filling and draining the batch are a small part of a round.
_SHORT_CALLS_FOR_A_CLIENT = 6
_LONG_REPLIES_FOR_A_CLIENT = 2


class Recital:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._cases = recitations()
        self._counts_cpu = bool(cpu_seconds(driver.endpoint))

    def play(self, load: Load, into: Measurement) -> None:
        """Adds one round."""
        endpoint, number = self._driver.endpoint, len(into.rounds) + 1
        self._driver.announce(f"{load.name}, round {number}")
        cases = [case for case in self._cases if case.kind == load.kind]
        if number == 1:
            self.warm_up(cases, load.clients)
        each = _SHORT_CALLS_FOR_A_CLIENT if load.kind == Kind.SHORT else _LONG_REPLIES_FOR_A_CLIENT
        asked = cases * math.ceil(each * load.clients / len(cases))

        before = settled_cpu_seconds(endpoint) if self._counts_cpu else {}
        replies, seconds = self.ask(asked, load.clients)
        into.samples += [
            Sample(
                id=f"{case.id} (round {number}, request {position})",
                seconds=reply.seconds,
                error=reply.error,
                usage=reply.usage,
                correct=case.is_recited(reply),
            )
            for position, (case, reply) in enumerate(zip(asked, replies, strict=True), 1)
        ]
        check_answered(replies)
        used = cpu_rise(before, settled_cpu_seconds(endpoint)) if before else {}
        for_each = {role: total / len(replies) for role, total in used.items()}
        into.rounds.append(Round(rate=len(replies) / seconds, cpu_seconds=for_each))

    def warm_up(self, cases: Sequence[Recitation], clients: int) -> None:
        """Whole replies at this load, which cache every prompt and grammar."""
        asked = list(itertools.islice(itertools.cycle(cases), max(len(cases), clients)))
        replies, _ = self.ask(asked, clients)
        check_answered(replies)
        if not any(map(Recitation.is_recited, asked, replies)):
            raise BenchError(
                "no reply is a learnt one; serve the model that `callseal bench reciter` builds"
            )

    def ask(self, cases: Sequence[Recitation], clients: int) -> tuple[list[Reply], float]:
        bodies = [self._driver.fresh(_request_for(case)) for case in cases]
        return lean_loop(self._driver.endpoint, bodies, clients)


def _request_for(case: Recitation) -> Json:
    choice = {"tool_choice": "auto"} if case.call else {}
    return case.request | choice | STREAMED | {"max_tokens": _MAX_TOKENS}


def check_answered(replies: Sequence[Reply]) -> None:
    """A round with a failed request has no rate to compare."""
    if errors := [reply.error for reply in replies if reply.error]:
        raise BenchError(f"{len(errors)} of {len(replies)} requests failed; the first: {errors[0]}")
