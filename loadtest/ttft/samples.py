"""Sends one trial, and records its timings and validity."""

import time

from pydantic import BaseModel, Field

from loadtest.client.endpoint import Endpoint
from loadtest.client.reply import Reply, Usage
from loadtest.grading.outcome import reply_fault
from loadtest.grading.validity import document_fault, schema_of
from loadtest.ttft.milestones import first_argument, first_free_byte
from loadtest.ttft.plan import Mix, Mode, Scenario
from loadtest.ttft.trials import Trial


class Sample(BaseModel):
    """Times are seconds since the request began. Each is None if its moment never came."""

    scenario: Scenario
    mix: Mix
    first_output: float | None = None
    ttft: float | None = None
    first_argument: float | None = None
    total: float | None = None
    tool: str | None = None
    text: str = ""
    fault: str | None = None
    """Why the reply is not valid."""
    why_no_ttft: str | None = None
    usage: Usage = Field(default_factory=Usage)

    @property
    def failed(self) -> bool:
        return self.total is None


def measure(endpoint: Endpoint, trial: Trial, pause: float) -> Sample:
    if trial.primer and (error := endpoint.chat(trial.primer).error):
        return failure(trial, f"while priming: {error}")
    time.sleep(pause)
    return judge(trial, endpoint.chat(trial.body))


def failure(trial: Trial, error: str) -> Sample:
    return Sample(scenario=trial.scenario, mix=trial.mix, fault=error)


def judge(trial: Trial, reply: Reply) -> Sample:
    if reply.error:
        return failure(trial, reply.error)
    tool, pieces, schema = None, [], None
    if trial.scenario.mode is Mode.FORMAT:
        pieces, schema = reply.pieces, trial.body["response_format"]["json_schema"]["schema"]
        fault = document_fault(reply.content, schema, "the answer")
    else:
        fault = reply_fault(reply, tools := trial.body["tools"], needs_call=True)
        if call := next(iter(reply.calls.values()), None):
            tool, pieces = call.name, call.pieces
            schema = schema_of(tool, tools) if tool in trial.comparable_tools else None
            fault = fault or _naming_fault(trial, tool)

    ttft = None if schema is None else first_free_byte(pieces, schema, reply.filled)
    if ttft is not None:
        why_no_ttft = None
    elif schema is None and tool:
        why_no_ttft = "the model called a tool that is never new"
    else:
        why_no_ttft = "the model reached no free string or number"
    return Sample(
        scenario=trial.scenario,
        mix=trial.mix,
        first_output=reply.first_output,
        ttft=ttft,
        first_argument=first_argument(pieces),
        total=reply.seconds,
        tool=tool,
        text="".join(piece.text for piece in pieces) or reply.content,
        fault=fault,
        why_no_ttft=why_no_ttft,
        usage=reply.usage,
    )


def _naming_fault(trial: Trial, tool: str) -> str | None:
    if trial.scenario.mode is Mode.NAMED and tool != trial.body["tool_choice"]["function"]["name"]:
        return "the call is not to the named tool"
    return None
