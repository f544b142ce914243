"""What one request's reply may contain, and how each of its documents is enforced."""

from dataclasses import dataclass

import closer
from grammar_service.ebnf import to_ebnf
from serve.config import TruncationPolicy
from serve.model.dialects import Dialect
from serve.request import OnTruncation, Request
from serve.schemas import CheckedSchema, check_schemas


@dataclass(frozen=True)
class Target:
    """A document that the model may write: a tool's arguments, or a formatted answer."""

    tool: str | None
    schema: CheckedSchema
    on_truncation: OnTruncation
    separators: tuple[str, str]
    lead: str = ""
    tail: str = ""
    """The automaton includes the framing on both sides, since tokens span those edges."""

    def cursor(self) -> closer.Cursor:
        return self.schema.shape.cursor(separators=self.separators)

    @property
    def known_ebnf(self) -> str | None:
        return self.schema.ebnf.get((self.separators, self.lead, self.tail))

    def write_ebnf(self) -> str:
        """Too slow for the event loop, if the schema is large."""
        ebnf = to_ebnf(
            self.schema.shape, separators=self.separators, lead=self.lead, tail=self.tail
        )
        self.schema.ebnf[self.separators, self.lead, self.tail] = ebnf
        return ebnf


@dataclass(frozen=True)
class Plan:
    request: Request
    dialect: Dialect
    tools: tuple[Target, ...]
    answer: Target | None

    @property
    def must_call(self) -> bool:
        return self.request.tool_choice == "required"

    @property
    def many_calls(self) -> bool:
        return self.request.parallel_calls and self.request.named_tool is None

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.tools if self.answer is None or self.must_call else (*self.tools, self.answer)


def plan_reply(request: Request, dialect: Dialect, policy: TruncationPolicy) -> Plan:
    schemas = check_schemas(request)
    tools = tuple(
        Target(
            tool.name,
            schemas[tool.name],
            policy.resolve(tool.name, tool.on_truncation or request.on_truncation),
            dialect.separators,
            dialect.before_arguments,
            dialect.after_arguments,
        )
        for tool in request.callable_tools
    )
    answer = None
    if None in schemas:
        on_truncation = policy.resolve(None, request.on_truncation)
        answer = Target(None, schemas[None], on_truncation, dialect.separators)
    for target in filter(None, (*tools, answer)):
        if target.schema.is_large:
            target.cursor()  # The first one works out each smallest value. We are off the loop.
    return Plan(request, dialect, tools, answer)
