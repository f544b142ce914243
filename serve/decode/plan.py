"""What one request's reply may contain, and how each of its documents is enforced."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import closer
from grammar_service.ebnf import to_ebnf
from serve import work
from serve.config import TruncationPolicy
from serve.decode.bad_words import BadWords
from serve.matching.codec import around_arguments
from serve.model.arguments import ArgumentSyntax
from serve.model.dialect import Dialect, Thinking
from serve.request import OnOverride, OnTruncation, Request
from serve.schemas import CheckedSchema, check_schemas

ThinkingStage = Literal["before", "inside", "after"]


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
    syntax: ArgumentSyntax | None = None
    """If set, the model writes the document in this and not in JSON, and it has no automaton."""
    runs_on: bool = False
    """Whether a token may span the tail and the start of another call."""
    always_close: bool = False
    eager: bool = False
    on_override: OnOverride = "force"
    verbatim: bool = False
    """Whether any difference in spelling is one of meaning, as in a custom tool's text."""

    @cached_property
    def restricted(self) -> bool:
        """Whether it has a value that the mask could bend."""
        return bool(self.schema.shape.syntax(self.separators).restricted)

    @property
    def may_be_rejected(self) -> bool:
        return self.on_override != "force" and self.restricted

    @property
    def finishes(self) -> bool:
        """Whether the model may go past the budget to finish it."""
        return self.on_truncation == "finish"

    @property
    def withheld_if_cut(self) -> bool:
        return self.finishes and not self.always_close

    def as_written(self, document: bytes) -> bytes:
        """How the model writes this much of the document."""
        return self.syntax.write(document) if self.syntax else document

    def cursor(self) -> closer.Cursor:
        work.note_use(self.schema)
        return self.schema.shape.cursor(separators=self.separators)

    @property
    def known_ebnf(self) -> str | None:
        return self.schema.ebnf.get((self.separators, self.lead, self.tail, self.runs_on))

    def write_ebnf(self) -> str:
        """Too slow for the event loop, if the schema is large."""
        ebnf = to_ebnf(
            self.schema.shape,
            separators=self.separators,
            lead=self.lead,
            tail=self.tail,
            runs_on=self.runs_on,
        )
        self.schema.ebnf[self.separators, self.lead, self.tail, self.runs_on] = ebnf
        self.schema.grow(sys.getsizeof(ebnf))
        return ebnf


@dataclass(frozen=True)
class Plan:
    request: Request
    dialect: Dialect
    tools: tuple[Target, ...]
    answer: Target | None
    pack: Callable[[str], bytes] = str.encode
    """Spells the dialect's own text in the reply's codec."""
    thinking: Thinking | None = None
    stage: ThinkingStage = "after"
    """Where the prompt leaves the model's thinking."""
    space_before_call: str = ""
    """What the template writes between the prompt and a call with no thought ahead of it."""
    answer_tags: tuple[int | None, int | None] = (None, None)
    """What the template puts around an answer. Neither is text, and the second ends it."""
    reserve: int = 0
    """The tokens that thinking must leave for a document."""
    preamble: int = 0
    allowance: int = 0
    """The tokens beyond the budget in which the model may finish a document."""
    answer_policy: OnTruncation = "finish"
    """For an answer under a grammar, which has no target."""
    bad_words: BadWords = field(default_factory=BadWords)

    @property
    def finishes(self) -> bool:
        """Whether the allowance applies, whichever document the model goes on to write."""
        return all(self._finishing)

    @property
    def may_finish(self) -> bool:
        return any(self._finishing)

    @property
    def _finishing(self) -> list[bool]:
        targets = [target.finishes for target in (*self.tools, self.answer) if target]
        return targets + [self.answer_policy == "finish"] * bool(self.request.answer_grammar)

    @property
    def may_reject(self) -> bool:
        return any(target.may_be_rejected for target in (*self.tools, self.answer) if target)

    @property
    def has_format(self) -> bool:
        return bool(self.answer or self.request.answer_grammar)

    @property
    def needs_document(self) -> bool:
        return self.must_call or self.has_format

    @property
    def must_call(self) -> bool:
        return self.request.tool_choice == "required"

    @property
    def after_answer(self) -> str:
        """A raw prompt's completion has no framing."""
        return "" if self.request.prompts else self.dialect.after_answer

    @property
    def many_calls(self) -> bool:
        request = self.request
        return self.dialect.parallel and request.parallel_calls and request.named_tool is None

    @property
    def documents(self) -> tuple[Target, ...]:
        """Those that the reply may write."""
        return self.tools if self.answer is None or self.must_call else (*self.tools, self.answer)

    @property
    def targets(self) -> tuple[Target, ...]:
        """Those that may need an automaton."""
        return tuple(target for target in self.documents if target.syntax is None)

    @cached_property
    def first_index(self) -> int:
        return self.dialect.first_index(sum(len(each.calls) for each in self.request.messages))

    def after_name(self, call: int) -> bytes:
        return self.pack(self.dialect.after_name(self.first_index + call))

    def call_id(self, tool: str, call: int) -> str | None:
        return self.dialect.id_of(tool, self.first_index + call)

    def tool_named(self, name: str) -> Target:
        return next(target for target in self.tools if target.tool == name)


def plan_reply(
    request: Request,
    dialect: Dialect,
    policy: TruncationPolicy,
    pack: Callable[[str], bytes],
) -> Plan:
    schemas = check_schemas(request, dialect.separators)
    lead, tail = (text.decode() for text in around_arguments(dialect, pack))
    syntax = dialect.argument_syntax(pack)
    tools = tuple(
        Target(
            tool.name,
            schemas[tool.name],
            policy.resolve(tool.name, tool.on_truncation or request.on_truncation),
            dialect.separators,
            lead,
            tail,
            syntax,
            runs_on=not dialect.closer and bool(dialect.between_calls),
            always_close=policy.always_closes(tool.name),
            eager=tool.eager,
            on_override=tool.on_override or request.on_override,
            verbatim=tool.custom,
        )
        for tool in request.callable_tools
    )
    answer, on_truncation = None, policy.resolve(None, request.on_truncation)
    if None in schemas:
        answer = Target(
            None, schemas[None], on_truncation, dialect.separators, on_override=request.on_override
        )
    return Plan(
        request,
        dialect,
        tools,
        answer,
        pack,
        allowance=policy.allowance,
        answer_policy=on_truncation,
    )
