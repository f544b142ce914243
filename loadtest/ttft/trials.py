"""Writes the requests of each mix, so that they differ in nothing but the grammar work."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass

from loadtest.client.endpoint import STREAMED
from loadtest.client.reply import Json
from loadtest.grading.validity import name_of, parameters_of
from loadtest.ttft.cache_busting import CacheBuster, familiar
from loadtest.ttft.generated import generate_tools
from loadtest.ttft.plan import Mix, Mode, Plan, Scenario

TIGHT_BUDGETS = (1, 2, 3, 5, 8, 16)

PRIMER_TOOL: Json = {
    "type": "function",
    "function": {
        # Few tokens begin this name, so even a random model seldom picks it.
        "name": "0_ping",
        "description": "Never call this.",
        # Without a choice in it, Callseal would write the call itself, and prefill nothing.
        "parameters": {
            "type": "object",
            "properties": {"on": {"type": "boolean"}},
            "required": ["on"],
            "additionalProperties": False,
        },
    },
}
"""A request that names this tool prefills a prompt of other tools, and compiles none of them."""

_SUBSET_POOL = 2  # Times the subset's size, so that two subsets share about half of their tools.
_WARM_UP_TOKENS = 3  # Enough to reach a value, where a server first uses the grammar.
_SAME_SESSION = 100_000_000


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    mix: Mix
    primer: Json | None
    """An untimed request with the same prompt."""
    body: Json
    comparable_tools: frozenset[str]
    """Those that are new in a cold request. A call to another says nothing of a new schema."""


class TrialWriter:
    def __init__(self, plan: Plan, shared: Json) -> None:
        """`shared` goes into every request, unless the plan's own fields say otherwise."""
        self._shared = shared
        self._workload = plan.workload
        self._buster = CacheBuster(plan.workload.keep_bounds)
        self._catalogue = plan.own_tools or generate_tools(_SUBSET_POOL * max(plan.tool_counts))
        self._familiar = {name_of(t): familiar(t, at) for at, t in enumerate(self._catalogue)}
        self._uses_subsets = Mix.SUBSETS in plan.mixes
        self._subsets = random.Random(0)  # Each server gets the same ones.
        self._budgets = itertools.cycle(TIGHT_BUDGETS)

    def trial(self, scenario: Scenario, mix: Mix) -> Trial:
        size = max(1, scenario.tools)
        if mix is Mix.SUBSETS:
            originals = self._subsets.sample(self._catalogue[: _SUBSET_POOL * size], size)
        else:
            originals = self._catalogue[:size]
        originals = _with_task_last(originals)
        changing = originals[-(self._workload.new_tools or size) :]
        tools = [self._familiar[name_of(tool)] for tool in originals]
        if mix is Mix.COLD:
            tools[-len(changing) :] = map(self._buster.renew, changing)

        prompt = self._prompt(scenario.mode, tools, scenario.prefix_cached)
        budget = next(self._budgets) if mix is Mix.TIGHT else self._workload.max_tokens
        primer = prompt | {"max_tokens": 1} | (_naming(PRIMER_TOOL) if "tools" in prompt else {})
        return Trial(
            scenario,
            mix,
            primer if scenario.prefix_cached else None,
            prompt | {"max_tokens": budget} | _demand(scenario.mode, tools[-1]),
            frozenset(map(name_of, changing)),
        )

    def introductions(self, scenario: Scenario) -> dict[str, Json]:
        """A request for each tool that may be called, for servers that compile only on demand."""
        if scenario.mode is not Mode.REQUIRED and not self._uses_subsets:
            return {}
        count = scenario.tools * (_SUBSET_POOL if self._uses_subsets else 1)
        return {
            name: self._prompt(Mode.NAMED, [tool], cached=True)
            | _naming(tool)
            | {"max_tokens": _WARM_UP_TOKENS}
            for name, tool in itertools.islice(self._familiar.items(), count)
        }

    def _prompt(self, mode: Mode, tools: Sequence[Json], cached: bool) -> Json:
        # A new session number, at the very start, keeps a prompt out of the prefix cache. A new
        # request number, at the very end, keeps a warm request from finding its own reply there.
        session = _SAME_SESSION if cached else random.randrange(_SAME_SESSION + 1, 10**9)
        task = "Answer in JSON" if mode is Mode.FORMAT else f"Call {name_of(tools[-1])}"
        request = random.randrange(10**5, 10**6)
        messages = [
            {"role": "system", "content": f"Session {session}."},
            {"role": "user", "content": f"{task}, with one-word example values. Request {request}"},
        ]
        body: Json = {"messages": messages, "temperature": 0}
        if mode is not Mode.FORMAT:
            body |= {"tools": [PRIMER_TOOL, *tools], "parallel_tool_calls": False}
        return body | self._shared | self._workload.extra_body | STREAMED


def _with_task_last(tools: Sequence[Json]) -> list[Json]:
    """The model is asked for the last tool: if possible, one whose call will have a TTFT."""
    task = max(tools, key=_requires_free_value)
    return [*(tool for tool in tools if tool is not task), task]


def _requires_free_value(tool: Json) -> bool:
    parameters = parameters_of(tool)
    values = (parameters.get("properties", {}).get(key) for key in parameters.get("required", ()))
    return any(
        isinstance(value, dict)
        and value.get("type") in ("string", "integer", "number")
        and not value.keys() & {"enum", "const"}
        for value in values
    )


def _demand(mode: Mode, task: Json) -> Json:
    match mode:
        case Mode.REQUIRED:
            return {"tool_choice": "required"}
        case Mode.NAMED:
            return _naming(task)
        case Mode.FORMAT:
            schema = {"name": "answer", "schema": parameters_of(task)}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}


def _naming(tool: Json) -> Json:
    return {"tool_choice": {"type": "function", "function": {"name": name_of(tool)}}}
