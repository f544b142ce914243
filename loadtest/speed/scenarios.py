"""The loads that a speed run puts on one server."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool

from loadtest.client.endpoint import STREAMED
from loadtest.client.reply import Json, Reply
from loadtest.errors import BenchError
from loadtest.grading.cases import Case
from loadtest.harness.loops import stop_if_failing
from loadtest.speed.driver import Driver
from loadtest.speed.probes import CPU_COUNTER, cpu_rise, cpu_seconds, settled_cpu_seconds
from loadtest.speed.prompts import CHAT_PROMPTS, padding, with_padding
from loadtest.speed.recital import Recital
from loadtest.speed.records import Measurement, Sample
from loadtest.speed.settings import Scenario, Settings

Trial = Callable[[], list[Sample]]
Step = tuple[Measurement, Callable[[Measurement], None]]

OVERLOAD_FACTOR = 4
LONGER_PROMPT_FACTOR = 10

_OVERHEAD_CASES = 3
_CALLS_IN_A_BURST = 10


class Scenarios:
    def __init__(self, driver: Driver, cases: Sequence[Case], settings: Settings) -> None:
        self._driver = driver
        self._cases = cases
        self._settings = settings
        self._lone_call: Reply | None = None

    def steps(self) -> Iterator[Step]:
        """Each empty measurement, and what fills it in. One with rounds comes once for each."""
        settings = self._settings
        for scenario in sorted(settings.scenarios, key=list(Scenario).index):
            new = partial(Measurement, scenario=scenario)
            match scenario:
                case Scenario.CALLS:
                    for clients in settings.concurrency:
                        name = f"calls, {clients} at once"
                        yield new(name=name, concurrency=clients), self._calls
                case Scenario.CHAT:
                    yield new(name="plain chat"), self._chat
                case Scenario.OVERLOAD:
                    clients = OVERLOAD_FACTOR * (settings.max_num_seqs or 0)
                    yield new(name="overload", concurrency=clients), self._overload
                case Scenario.OVERHEAD:
                    yield new(name="own CPU, usual prompt"), partial(self._overhead, factor=1)
                    name = f"own CPU, {LONGER_PROMPT_FACTOR} times the prompt"
                    yield new(name=name), partial(self._overhead, factor=LONGER_PROMPT_FACTOR)
                case Scenario.RECITAL:
                    recital = Recital(self._driver)
                    steps = [
                        (new(name=load.name, concurrency=load.clients), partial(recital.play, load))
                        for load in settings.loads
                    ]
                    # Taking turns, so that a slow spell of the machine spoils one round of a load.
                    yield from steps * settings.rounds
                case Scenario.LONG:
                    yield new(name="calls beside long prompts"), self._beside_long_prompts

    def _calls(self, into: Measurement, stream: bool = False) -> None:
        count = self._settings.requests_at(into.concurrency)
        self._prepare(self._cases[:count])
        self._collect(into, self._call_trials(self._cases, count, stream or self._settings.stream))

    def _overload(self, into: Measurement) -> None:
        if into.concurrency:
            self._calls(into, stream=True)
        else:
            into.skipped = "give the server's limit with --max-num-seqs"

    def _chat(self, into: Measurement) -> None:
        def trial(position: int, body: Json) -> list[Sample]:
            return [Sample.of_text(str(position), self._driver.endpoint.chat(body))]

        settings = self._settings
        limits = STREAMED | {"max_tokens": settings.chat_tokens}
        bodies = [
            limits | {"messages": [{"role": "user", "content": prompt}]}
            for prompt in itertools.islice(itertools.cycle(CHAT_PROMPTS), settings.chat_requests)
        ]
        self._driver.prime(bodies)
        self._driver.warm_up([bodies[0] | {"max_tokens": 4}])
        fresh = map(self._driver.fresh, bodies)
        self._collect(into, [partial(trial, *numbered) for numbered in enumerate(fresh)])

    def _overhead(self, into: Measurement, factor: int) -> None:
        if not cpu_seconds(self._driver.endpoint):
            into.skipped = f"its /metrics has no {CPU_COUNTER}"
            return
        cases = self._cases[:_OVERHEAD_CASES]
        lone_call = self._prepare(cases)
        if factor > 1:
            if not lone_call.usage.prompt_tokens:
                raise BenchError("the server reports no prompt_tokens to size a longer prompt by")
            extra = (factor - 1) * lone_call.usage.prompt_tokens
            cases = [
                case.model_copy(update={"messages": with_padding(case.messages, extra)})
                for case in cases
            ]
            self._prepare(cases[:1])  # Alone, so that the shared padding is prefilled once.
            self._prepare(cases)
        count = self._settings.overhead_requests
        trials = self._call_trials(cases, count, self._settings.stream)
        # The counter moves only when a reply ends. This one takes in all that came before.
        self._driver.warm_up([self._body(case) for case in cases])
        readings = [settled_cpu_seconds(self._driver.endpoint)]
        bursts = max(1, count // _CALLS_IN_A_BURST)
        self._collect(
            into, [partial(self._burst, trials[n::bursts], readings) for n in range(bursts)]
        )

    def _burst(self, trials: Sequence[Trial], readings: list[dict[str, float]]) -> list[Sample]:
        """Back to back, since a pause or a scrape between two calls would count as their CPU."""
        samples = [sample for trial in trials for sample in trial()]
        readings.append(settled_cpu_seconds(self._driver.endpoint))
        if not (calls := sum(sample.calls for sample in samples if not sample.error)):
            return samples
        rise = cpu_rise(*readings[-2:])
        for sample in samples:
            sample.cpu_seconds = {role: used * sample.calls / calls for role, used in rise.items()}
        return samples

    def _beside_long_prompts(self, into: Measurement) -> None:
        count = self._settings.long_prompts
        self._prepare(self._cases[: 2 * count])
        # In the server's own time, so that the three overlap on fast and slow machines alike.
        stagger = self._driver.warm_up([self._body(case) for case in self._cases]).seconds / 4

        def trial(under_way: Trial, long_prompt: Json, latecomer: Trial) -> list[Sample]:
            with ThreadPool(2) as pool:
                first = pool.apply_async(under_way)
                time.sleep(stagger)
                long = pool.apply_async(self._driver.endpoint.chat, [long_prompt])
                time.sleep(stagger)
                samples = [*latecomer(), *first.get()]
                reply = long.get()
            if reply.error:
                raise BenchError(f"a long prompt failed: {reply.error}; lower --long-tokens")
            for sample in samples:
                sample.long_prompt_seconds = reply.seconds
            return samples

        calls = self._call_trials(self._cases, 2 * count, stream=True)
        trials: list[Trial] = []
        for number in range(count):
            text = padding(self._settings.long_tokens, seed=1 + number)
            body = {"messages": [{"role": "user", "content": text}], "max_tokens": 1}
            under_way, latecomer = calls[2 * number : 2 * number + 2]
            trials.append(partial(trial, under_way, self._driver.fresh(body), latecomer))
        self._collect(into, trials)

    def _prepare(self, cases: Sequence[Case]) -> Reply:
        """Caches the cases' prompts. Returns an untimed call that had the server to itself."""
        bodies = [self._body(case) for case in cases]
        self._driver.prime(bodies)
        self._lone_call = self._lone_call or self._driver.warm_up(bodies)
        return self._lone_call

    def _body(self, case: Case) -> Json:
        return {
            "messages": case.messages,
            "tools": case.tools,
            "tool_choice": self._settings.tool_choice,
            "max_tokens": self._settings.max_tokens,
        } | self._driver.endpoint.as_masked

    def _call_trials(self, cases: Sequence[Case], count: int, stream: bool) -> list[Trial]:
        def trial(position: int, case: Case, body: Json) -> list[Sample]:
            endpoint = self._driver.endpoint
            # A call that is held back until it is whole would hide the pauses in it.
            reply = endpoint.chat((body | STREAMED | endpoint.hard_limit) if stream else body)
            return [Sample.of_call(f"{position} {case.id}", reply, case)]

        return [
            partial(trial, position, case, self._driver.fresh(self._body(case)))
            for position, case in zip(range(count), itertools.cycle(cases))
        ]

    def _collect(self, into: Measurement, trials: Sequence[Trial]) -> None:
        began = time.perf_counter()
        loop = self._driver.closed_loop(into.name, lambda t: t(), trials, into.concurrency)
        for samples in loop:
            into.samples += samples
            stop_if_failing([sample.error for sample in into.samples])
        if not into.answered:
            raise BenchError(f"every request failed: {into.samples[-1].error}")
        into.seconds = time.perf_counter() - began
