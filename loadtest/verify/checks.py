"""The promises that `callseal bench verify` tests. Each is a series of short trials."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool

from loadtest.client.endpoint import STREAMED, Endpoint
from loadtest.client.reply import Json, Reply
from loadtest.grading.cases import Case
from loadtest.grading.outcome import Outcome, reply_fault
from loadtest.grading.validity import document_fault
from loadtest.ladder.run import Climb
from loadtest.verify import fixtures
from loadtest.verify.records import Check

Faults = list[str | None]
Trial = Callable[[], Faults]
Judge = Callable[[Json, Reply], str | None]

_BUDGETS = (1, 2, 3, 5, 8, 16, 32, 64)
_CUT_BUDGET = 4


class Checks:
    def __init__(self, endpoint: Endpoint, cases: Sequence[Case], ample: int) -> None:
        self._endpoint = endpoint
        self._cases = cases
        self._ample = ample
        self.climbs: dict[str, list[Climb]] = {}
        # Elsewhere a cut would fail every check, and hide what each is about.
        self._budgets = (ample, _CUT_BUDGET) if endpoint.is_callseal else (ample,)

    @property
    def _shared(self) -> Json:
        """Whatever the server's own defaults are."""
        return {"temperature": 0} | self._endpoint.hard_limit

    def all(self) -> Iterator[tuple[Check, list[Trial]]]:
        anywhere: dict[str, list[Trial]] = {
            "calls are valid at every budget": [partial(self._valid, c) for c in self._cases],
            "calls are valid at temperature 1": self._for_each_case(self._sampled),
            "a stream equals the buffered reply": self._for_each_case(self._both_ways),
            "tools work beside a response format": [self._with_format],
            "hard keywords are enforced": [partial(self._hard, b) for b in self._budgets],
        }
        ours: dict[str, list[Trial]] = {
            "a closure is reported": [partial(self._cut, "close", _closure_fault)],
            "on_truncation finish delivers no call that the closer wrote": [
                partial(self._cut, "finish", _finish_fault)
            ],
            "on_truncation finish delivers the calls of an ample budget": [
                partial(self._unchanged, case) for case in self._cases
            ],
            "on_truncation drop leaves a cut call out": [partial(self._cut, "drop", _drop_fault)],
            "on_truncation error fails a cut call": [partial(self._cut, "error", _error_fault)],
            "a value that the schema bent is not delivered": [self._bent],
            "a schema that cannot be enforced is refused": [self._unenforceable],
        }
        for name, trials in anywhere.items():
            yield Check(name=name), trials
        applies = self._endpoint.is_callseal
        for name, trials in ours.items():
            yield Check(name=name, applies=applies), trials if applies else []

    def _for_each_case(self, trial: Callable[[str, Json], Faults]) -> list[Trial]:
        return [partial(trial, case.id, required_call(case)) for case in self._cases]

    def _valid(self, case: Case) -> Faults:
        body = self._shared | required_call(case)
        return [
            _placed(case.id, budget, call_fault(body, reply))
            for budget, reply in self._climb(case, body)[1].items()
        ]

    def _unchanged(self, case: Case) -> Faults:
        body = self._shared | required_call(case) | {"on_truncation": "finish"}
        climb, replies = self._climb(case, body)

        def fault_at(budget: int) -> str | None:
            reply, outcome = replies[budget], climb.by_budget[budget]
            if fault := climb.ample.error or call_fault(body, reply):
                return fault
            # A closed call that says so is the operator's choice, by --always-close.
            closed = reply.closure and any(r.call is not None for r in reply.closure.repairs)
            if closed or not outcome.departs_from(climb.ample):
                return None
            # Rounding in a batch can flip a near tie, so a difference counts if it shows alone too.
            again, ample = (_outcome(case, self._at(body, b)) for b in (budget, self._ample))
            if again.departs_from(ample):
                return f"it delivered {again.written}, not {ample.written}"
            return None

        return [_placed(case.id, budget, fault_at(budget)) for budget in _BUDGETS]

    def _climb(self, case: Case, body: Json) -> tuple[Climb, dict[int, Reply]]:
        ample = self._at(body, self._ample)  # Alone, it caches the prompt.
        with ThreadPool(len(_BUDGETS)) as pool:
            replies = dict(zip(_BUDGETS, pool.map(partial(self._at, body), _BUDGETS), strict=True))
        outcomes = {budget: _outcome(case, reply) for budget, reply in replies.items()}
        climb = Climb(ample=_outcome(case, ample), by_budget=outcomes)
        policy = body.get("on_truncation", "the server's own policy")
        self.climbs[policy] = [*self.climbs.get(policy, ()), climb]
        return climb, replies

    def _at(self, body: Json, budget: int) -> Reply:
        return self._endpoint.chat(body | {"max_tokens": budget})

    def _bent(self) -> Faults:
        body = fixtures.TOO_MUCH | {"max_tokens": self._ample, "on_truncation": "finish"}
        bodies = {
            f"on_override {policy}, {way}": [body | fields | {"on_override": policy}]
            for policy in ("retry", "error")
            for way, fields in (("buffered", {}), ("streamed", STREAMED))
        }
        return self._judge(bodies, _bent_fault)

    def _sampled(self, name: str, body: Json) -> Faults:
        variants = [{"max_tokens": b, "seed": seed} for b in self._budgets for seed in (1, 2)]
        return self._judge({name: [body | {"temperature": 1} | each for each in variants]})

    def _both_ways(self, name: str, body: Json) -> Faults:
        faults: Faults = []
        for budget in self._budgets:
            buffered = self._shared | body | {"max_tokens": budget}
            pair = self._essence(buffered), self._essence(buffered | STREAMED)
            if error := pair[0]["error"] or pair[1]["error"]:
                faults.append(f"{name}, max_tokens {budget}: {error}")
            elif pair[0] == pair[1]:
                faults.append(None)
            # Rounding in an engine can flip a near tie, so a difference counts if it repeats.
            elif pair == (self._essence(buffered), self._essence(buffered | STREAMED)):
                part = next(key for key in pair[0] if pair[0][key] != pair[1][key])
                faults.append(
                    f"{name}, max_tokens {budget}: {part} {pair[0][part]!r} when buffered, "
                    f"but {pair[1][part]!r} when streamed"
                )
        return faults

    def _essence(self, body: Json) -> Json:
        reply = self._endpoint.chat(body)
        return {
            "error": reply.error,
            "calls": [(call.name, call.arguments) for call in reply.calls.values()],
            "content": reply.content,
            "finish_reason": reply.finish_reason,
            "closure": reply.closure,
        }

    def _with_format(self) -> Faults:
        bodies = [each | {"max_tokens": b} for each in fixtures.WITH_FORMAT for b in self._budgets]
        return self._judge({"with a format": bodies}, _call_or_answer_fault)

    def _hard(self, budget: int) -> Faults:
        hard = fixtures.HARD_KEYWORDS
        return self._judge({name: [body | {"max_tokens": budget}] for name, body in hard.items()})

    def _cut(self, policy: str, judge: Judge) -> Faults:
        body = fixtures.SURELY_CUT | {"on_truncation": policy}
        return self._judge({"buffered": [body], "streamed": [body | STREAMED]}, judge)

    def _unenforceable(self) -> Faults:
        body = fixtures.UNENFORCEABLE | {"max_tokens": 1}
        return self._judge({"a back-reference": [body]}, _refusal_fault)

    def _judge(self, bodies: dict[str, list[Json]], judge: Judge | None = None) -> Faults:
        """Sends them all at once."""

        def fault_of(name: str, body: Json) -> str | None:
            fault = (judge or call_fault)(body, self._endpoint.chat(self._shared | body))
            return _placed(name, body["max_tokens"], fault)

        named = [(name, body) for name, each in bodies.items() for body in each]
        with ThreadPool(len(named)) as pool:
            return pool.starmap(fault_of, named, chunksize=1)


def required_call(case: Case) -> Json:
    return {"messages": case.messages, "tools": case.tools, "tool_choice": "required"}


def call_fault(body: Json, reply: Reply) -> str | None:
    # A tool under --never-close is dropped whatever the request says.
    return reply_fault(reply, body["tools"], needs_call=not reply.dropped)


def _placed(name: str, budget: int, fault: str | None) -> str | None:
    return fault and f"{name}, max_tokens {budget}: {fault}"


def _outcome(case: Case, reply: Reply) -> Outcome:
    return Outcome.of(reply, "", case, "required")


def _bent_fault(body: Json, reply: Reply) -> str | None:
    if reply.refused:
        return "the call was sent before its refusal" if reply.calls else None
    if fault := call_fault(body, reply):
        return fault
    if reply.overrides and body["on_override"] == "error":
        return "an override was listed, and the request did not fail"
    amounts = [json.loads(call.arguments)["amount"] for call in reply.calls.values()]
    bent = [amount for amount in amounts if amount in fixtures.BENT_AMOUNTS]
    return f"25000 was asked for, and {bent[0]} was delivered" if bent else None


def _call_or_answer_fault(body: Json, reply: Reply) -> str | None:
    if reply.error or reply.calls or reply.dropped:
        return call_fault(body, reply)
    return document_fault(reply.content, fixtures.ANSWER_SCHEMA, "the answer")


def _closure_fault(body: Json, reply: Reply) -> str | None:
    if fault := call_fault(body, reply):
        return fault
    if reply.finish_reason != "length":
        return f"a cut call has the finish_reason {reply.finish_reason!r}"
    if not reply.closure or reply.closure.reason != "max_tokens":
        return "a cut call has no closure with the reason max_tokens"
    if reply.calls and not any(repair.call == 0 for repair in reply.closure.repairs):
        return "the closure lists no repair to the call"
    if (chosen := reply.usage.chosen_tokens) is None:
        return "the reply has no usage, so nothing shows that it kept its budget"
    return f"{chosen} tokens were not forced" if chosen > body["max_tokens"] else None


def _finish_fault(body: Json, reply: Reply) -> str | None:
    if fault := call_fault(body, reply):
        return fault
    if not reply.closure:
        return "a call that went past its budget has no closure"
    if not reply.calls:
        reason = reply.finish_reason
        return None if reason == "length" else f"a withheld call has the finish_reason {reason!r}"
    if reply.closure.repairs:
        tool = body["tool_choice"]["function"]["name"]
        return f"a closed call was delivered, which is right only if --always-close matches {tool}"
    return None if reply.closure.overrun_tokens else "a finished call reports no overrun_tokens"


def _drop_fault(body: Json, reply: Reply) -> str | None:
    if reply.error or reply.calls:
        return reply.error or "the cut call was delivered"
    tool = body["tool_choice"]["function"]["name"]
    return None if reply.dropped == [tool] else "the closure lists no dropped call"


def _error_fault(body: Json, reply: Reply) -> str | None:
    if reply.calls:
        return "the cut call was delivered"
    return _not_the_error(reply, "error in the stream" if body.get("stream") else "HTTP 422")


def _refusal_fault(body: Json, reply: Reply) -> str | None:
    return _not_the_error(reply, "HTTP 400")


def _not_the_error(reply: Reply, wanted: str) -> str | None:
    if (reply.error or "").startswith(wanted):
        return None
    return f"expected {wanted}, but got {reply.error or 'a reply'}"
