"""Sends awkward requests while a stream, plain requests and health checks go on beside them."""

import asyncio
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from random import Random
from typing import Literal, NamedTuple

import aiohttp
from pydantic import BaseModel, Field

from loadtest.awkward.kinds import Awkward, make
from loadtest.client.endpoint import HELLO, Endpoint
from loadtest.client.lean import lean_session
from loadtest.client.reply import Json
from loadtest.grading.validity import document_fault
from loadtest.harness.results import Run

_CHAT = "/v1/chat/completions"
_PROBE = HELLO | {"max_tokens": 1000, "ignore_eos": True, "stream": True}
_REST_S = 0.2
_CALM_S = 2.0
_PATIENCE_S = (2.0, 12.0, 12.0, 12.0)


class Volley(NamedTuple):
    """Requests that are sent at once."""

    requests: Sequence[Awkward]
    policy: str = "default"
    patience: float | None = None
    """The seconds after which their clients leave."""


class Trial(BaseModel):
    name: str
    policy: str
    answers: list[str] = []
    """For each request, its status and the code of any error."""
    faults: list[str] = []
    slowest_seconds: float = 0.0
    pause_seconds: float = 0.0
    """The longest wait for a chunk of the stream beside them."""
    plain_seconds: float = 0.0
    failed_health_checks: int = 0


class AwkwardRun(Run):
    benchmark: Literal["awkward"] = "awkward"
    seed: int
    trials: list[Trial] = Field(default_factory=list)
    """The first has no awkward request, and shows what is usual."""


def each_once(
    kinds: Iterable[str], given: Iterable[Awkward], at_once: int, seed: int
) -> Iterator[Volley]:
    chance, ways = Random(seed), list(product(("default", "close"), sorted({1, at_once})))
    for request, (policy, size) in product(given, ways):
        yield Volley([request] * size, policy)
    for kind, (policy, size) in product(kinds, ways):
        yield Volley([make(kind, chance) for _ in range(size)], policy)


def at_random(kinds: Sequence[str], seconds: float, at_once: int, seed: int) -> Iterator[Volley]:
    chance, over = Random(seed), time.monotonic() + seconds
    while time.monotonic() < over:
        kind, size = chance.choice(kinds), chance.random() ** 0.5
        requests = [make(kind, chance, size) for _ in range(chance.randint(1, at_once))]
        yield Volley(requests, chance.choice(("default", "close")), chance.choice(_PATIENCE_S))


class Bystanders:
    """Notes what ordinary clients see in the trial that is under way."""

    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession) -> None:
        self._endpoint = endpoint
        self._session = session
        self._root = endpoint.url.removesuffix("/v1")
        self._waiting: dict[str, float] = {}
        self.trial = Trial(name="(none)", policy="")

    async def watch(self) -> None:
        await asyncio.gather(self._stream(), self._ask())

    async def measure(self, volley: Volley) -> Trial:
        policy = {"on_truncation": "close"} if volley.policy == "close" else {}
        name = volley.requests[0].name if volley.requests else "(none)"
        encoded = [self._encode(each.body | policy) for each in volley.requests]
        trial = self.trial = Trial(name=name, policy=volley.policy)
        began = time.monotonic()
        self._waiting = dict.fromkeys(self._waiting, began)
        paths = (each.path for each in volley.requests)
        asking = (asyncio.wait_for(a, volley.patience) for a in map(self._post, paths, encoded))
        answers = await asyncio.gather(*asking, return_exceptions=True)
        trial.slowest_seconds = time.monotonic() - began
        await asyncio.sleep(_REST_S if answers else _CALM_S)
        for figure in self._waiting:
            self._note(figure)
        self.trial = Trial(name="", policy="")  # Reading the answers holds up this process.
        for request, answer in zip(volley.requests, answers, strict=True):
            if isinstance(answer, TimeoutError):
                trial.answers.append("left")
            elif isinstance(answer, BaseException):
                raise answer
            else:
                _judge(trial, request, *answer)
        return trial

    async def _stream(self) -> None:
        while True:
            self._waiting["pause_seconds"] = time.monotonic()
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self._session.post(self._root + _CHAT, data=self._encode(_PROBE)) as got:
                    async for _ in got.content.iter_any():
                        self._note("pause_seconds")
                        self._waiting["pause_seconds"] = time.monotonic()
                    if got.ok:
                        continue
            self.trial.faults.append("the stream beside them failed")
            await asyncio.sleep(_REST_S)

    async def _ask(self) -> None:
        while True:
            self._waiting["plain_seconds"] = time.monotonic()
            status, _answer = await self._post(_CHAT, self._encode(HELLO))
            self._note("plain_seconds")
            del self._waiting["plain_seconds"]
            if status != 200:
                self.trial.faults.append(f"a plain request got {status or 'no answer'}")
            health, _answer = await self._post("/health", None)
            self.trial.failed_health_checks += health != 200
            await asyncio.sleep(_REST_S)

    def _note(self, figure: str) -> None:
        waited = time.monotonic() - self._waiting[figure]
        setattr(self.trial, figure, max(getattr(self.trial, figure), waited))

    def _encode(self, body: Json) -> bytes:
        return json.dumps({"model": self._endpoint.model} | body).encode()

    async def _post(self, path: str, data: bytes | None) -> tuple[int, bytes]:
        """The status is 0 if there was no answer."""
        try:
            method = "POST" if data else "GET"
            async with self._session.request(method, self._root + path, data=data) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError):
            return 0, b""


async def measure(endpoint: Endpoint, volleys: Iterable[Volley], run: AwkwardRun) -> None:
    async with lean_session(endpoint, aiohttp.ClientTimeout(sock_read=endpoint.timeout)) as session:
        bystanders = Bystanders(endpoint, session)
        watching = asyncio.create_task(bystanders.watch())
        try:
            run.trials.append(await bystanders.measure(Volley([], "")))
            for volley in volleys:
                run.trials.append(await bystanders.measure(volley))
        finally:
            watching.cancel()


def _judge(trial: Trial, request: Awkward, status: int, answer: bytes) -> None:
    reply: Json = {}
    with suppress(ValueError):
        reply = dict(json.loads(answer))
    code = isinstance(error := reply.get("error"), dict) and error.get("code")
    trial.answers.append(f"{status or 'none'} {code or ''}".strip())
    if not 200 <= status < 500:
        trial.faults.append(f"answered {trial.answers[-1]}")
    functions = (tool.get("function") for tool in request.body.get("tools", ()))
    schemas = {each["name"]: each.get("parameters", {}) for each in filter(None, functions)}
    for choice in reply.get("choices", ()):
        for call in choice.get("message", {}).get("tool_calls") or ():
            if (made := call.get("function")) and _is_judged(schemas[made["name"]]):
                fault = document_fault(made["arguments"], schemas[made["name"]], "a call")
                trial.faults += [fault] if fault else []


def _is_judged(schema: Json) -> bool:
    """The judge gives up on a lookahead, and takes exponential time over nested `unevaluated`."""
    text = json.dumps(schema)
    return "(?!" not in text and text.count("unevaluated") < 8
