"""What the replica tells the engine about one request. It is all that the engine goes by."""

from dataclasses import dataclass, field
from enum import StrEnum

from serve.model.dialect import Dialect, Thinking


class Stage(StrEnum):
    TEXT = "text"
    THINKING = "thinking"
    """With the headers between parts, in a dialect that has them."""
    CALLS = "calls"
    ANSWER = "answer"
    GRAMMAR = "grammar"
    """An answer under a client's own grammar, which its automaton alone enforces."""


@dataclass(frozen=True)
class Exit:
    """A control token that ends a stage of free text."""

    stage: Stage
    token: int
    onward: Stage
    lead: str = ""
    """The fixed text between the token and the dialect's text before a name, or the answer."""


@dataclass(frozen=True)
class ReplyGrammar:
    """The replies that a request allows. Outlines are encoded, since few tools are ever called."""

    dialect: Dialect
    thinking: Thinking | None
    exits: tuple[Exit, ...]
    tools: tuple[tuple[str, bytes], ...]
    answer: bytes | None
    many_calls: bool
    first_index: int
    lenient: tuple[str | None, ...] = ()
    """The tools, with None for the answer, whose automata would hide what the model wants. They
    mask only a token that is sampled again."""


@dataclass(frozen=True)
class DraftSources:
    """What the values of a call may be copied from."""

    text: bytes
    """The end of the conversation, escaped as the model would write it in a string."""
    numbers: tuple[bytes, ...]
    """Those in the last message."""
    earlier: dict[bytes, bytes]
    """By key, the string or number that it had in the latest call."""


@dataclass(frozen=True)
class Guide:
    grammar: bytes
    """An encoded `ReplyGrammar`. The engine keeps what it has worked out for each."""
    stage: Stage
    choices: int
    """The request ends when the model has chosen this many tokens."""
    calls: int = 0
    """Those whose arguments are whole."""
    written: bytes | None = b""
    """What follows them, or else the text from the opener on, or the answer so far. With None,
    the engine does not know where the reply stands, and only the cursor constrains it."""
    unread: bytes = b""
    """The end of that text which is in no token yet."""
    first_mask: bytes | None = None
    """The tokens that may come first, one bit each."""
    pinned: tuple[int, ...] = ()
    """Forced tokens to decode ahead of all that."""
    jumps: bool = True
    """Whether to draft forced tokens."""
    sources: DraftSources | None = None
    """If set, tokens that are not forced are drafted too."""
    automata: tuple[tuple[str | None, str], ...] = ()
    """Tools, with None for the answer, and the keys of their automata."""
    payloads: dict[str, bytes] = field(default_factory=dict)
    """Automata for the engine to load, by key."""
    waits_for_automata: bool = False
    one_document: bool = False
    """The request ends where another document opens, so that no mask depends on a cache."""
