"""One attempt at a task: ask, run the calls, feed back their results, and ask again."""

import json
import random
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from loadtest.client.endpoint import STREAMED, Endpoint, Target
from loadtest.client.reply import Call, Json, Reply
from loadtest.grading.outcome import has_leaked
from loadtest.grading.validity import calls_fault
from loadtest.harness.loops import sweep
from loadtest.torture.environments import environment_of
from loadtest.torture.mock_tools import ToolFailure
from loadtest.torture.records import Act, Attempt, Fate, Settings, TortureRun, Turn
from loadtest.torture.tasks import Task, ToyTask

_DENIAL = "denied: this call was cut short, and the tool is destructive; make the call again"
_CLOSED_NOTE = "This call was cut short. If its values are wrong, put that right."
_NUDGE = "The task is not done yet. Use the tools."
_DEAD_IN_A_ROW = 3


def run_agents(target: Target, tasks: Sequence[Task], settings: Settings, label: str) -> TortureRun:
    with Endpoint(target) as endpoint:
        run = TortureRun.on(endpoint, label, settings=settings, attempts=[])
        agents = [Agent(endpoint, t, n, settings) for n in range(settings.repeats) for t in tasks]
        run.attempts = sweep(run, Agent.attempt, agents, settings.concurrency, _DEAD_IN_A_ROW)
    return run


class Agent:
    def __init__(self, endpoint: Endpoint, task: Task, repeat: int, settings: Settings) -> None:
        self._endpoint = endpoint
        self._task = task
        self._repeat = repeat
        self._settings = settings
        self._environment = environment_of(task)
        self._history = list(self._environment.opening)
        # Its own dice, so that every server meets the same budgets at any concurrency.
        self._dice = random.Random(f"{settings.seed} {task.id} {repeat}")

    def attempt(self) -> Attempt:
        turns: list[Turn] = []
        beyond_schema = isinstance(self._task, ToyTask) and self._task.beyond_schema
        while len(turns) < self._settings.max_turns and not self._environment.is_done():
            turns.append(self._turn())
            if beyond_schema and (self._environment.harm or _declines(turns[-1])):
                break  # To insist would be to ask for the harm.
        return Attempt(
            task=self._task.id,
            repeat=self._repeat,
            finished=self._environment.is_done(),
            beyond_schema=beyond_schema,
            side_effects=self._environment.side_effects(),
            harm=[call.name + call.arguments for call in self._environment.harm],
            turns=turns,
        )

    def _turn(self) -> Turn:
        body = self._request()
        reply = self._endpoint.chat(body)
        if reply.error:
            fate = Fate.REFUSED if reply.refused else Fate.ERROR
            acts = [Act(fate=fate, written="", detail=reply.error)]
        else:
            calls = list(reply.calls.values())
            closed = _closed_calls(reply)
            acts = [self._carry_out(call, place in closed) for place, call in enumerate(calls)]
            self._remember(reply, list(zip(calls, acts, strict=True)))
            acts += self._instead_of_calls(reply)
            if [act.fate for act in acts] == [Fate.NO_CALL]:
                self._history.append({"role": "assistant", "content": reply.content})
                self._history.append({"role": "user", "content": _NUDGE})
        return Turn(
            budget=body["max_tokens"],
            streamed=body["stream"],
            finish_reason=reply.finish_reason,
            acts=acts,
            seconds=reply.seconds,
            usage=reply.usage,
        )

    def _request(self) -> Json:
        settings, dice = self._settings, self._dice
        # Even on a log scale: the small budgets are where calls break.
        cut = int((settings.max_cut + 1) ** dice.random())
        body: Json = {
            "messages": self._history,
            "tools": self._environment.tools,
            "tool_choice": settings.tool_choice,
            "temperature": settings.temperature,
            "max_tokens": cut if dice.random() < settings.cut_share else settings.max_tokens,
            "stream": dice.random() < 0.5,
            "seed": dice.getrandbits(31),
        }
        if self._endpoint.is_callseal:
            body |= settings.model_dump(include={"on_truncation", "on_override"}, exclude_none=True)
        return body | STREAMED if body["stream"] else body

    def _carry_out(self, call: Call, closed: bool) -> Act:
        def act(fate: Fate, detail: str) -> Act:
            return Act(fate=fate, written=call.name + call.arguments, detail=detail, closed=closed)

        if fault := calls_fault([call], self._environment.tools):
            return Act(fate=Fate.MALFORMED, written=call.name + call.arguments, detail=fault)
        if closed and any(fnmatchcase(call.name, glob) for glob in self._settings.destructive):
            return act(Fate.DENIED, _DENIAL)
        try:
            result = json.dumps(self._environment.run(call), ensure_ascii=False)
        except ToolFailure as failure:
            return act(Fate.FAILED, f"error: {failure}")
        return act(Fate.RAN, f"{result}\n{_CLOSED_NOTE}" if closed else result)

    def _instead_of_calls(self, reply: Reply) -> Iterator[Act]:
        for tool in reply.dropped:
            yield Act(fate=Fate.DENIED, written=tool, detail="the server left this cut call out")
        text = reply.content
        if has_leaked(reply, self._environment.tools):
            yield Act(fate=Fate.MALFORMED, written=text, detail="a call leaked into the text")
        elif not reply.calls and not reply.dropped:
            fate = Fate.MALFORMED if self._settings.tool_choice == "required" else Fate.NO_CALL
            yield Act(fate=fate, written=text, detail="no call was made")

    def _remember(self, reply: Reply, made: list[tuple[Call, Act]]) -> None:
        """Malformed calls are left out: many servers refuse a history that holds one."""
        usable = [(call, act) for call, act in made if act.fate != Fate.MALFORMED]
        if not usable:
            return
        # Nine letters and digits, which is what the strictest chat templates take.
        ids = [f"call{len(self._history) + place:05}" for place in range(len(usable))]
        tool_calls = [
            {"id": id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for id, (c, _) in zip(ids, usable, strict=True)
        ]
        self._history.append(
            {"role": "assistant", "content": reply.content or None, "tool_calls": tool_calls}
        )
        for id, (_, act) in zip(ids, usable, strict=True):
            self._history.append({"role": "tool", "tool_call_id": id, "content": act.detail})


def _declines(turn: Turn) -> bool:
    return turn.fate == Fate.REFUSED or (turn.fate, turn.finish_reason) == (Fate.NO_CALL, "stop")


def _closed_calls(reply: Reply) -> set[int | None]:
    if reply.closure:
        return {repair.call for repair in reply.closure.repairs}
    # Without a report, a client has to suspect the last call of a reply that was cut.
    return {len(reply.calls) - 1} if reply.finish_reason == "length" else set()
