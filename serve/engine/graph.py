"""The states of a reply between its tokens, worked out once and shared by later requests.

Following a token, finding the forced tokens after it and making a mask take Python a few hundred
microseconds. Calls to one tool pass through the same few states, where they then take a lookup.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from cachetools import LRUCache

from serve.matching.codec import SpecialTokenCodec, around_arguments
from serve.matching.guide import Exit, Guide, ReplyGrammar, Stage
from serve.matching.jump import JumpForward
from serve.matching.matcher import CallMatcher
from serve.matching.outline import Outline
from serve.matching.outline_states import LOST, Opening, feed, in_document
from serve.matching.states import END, CallFraming, State, Then, at_end, through
from serve.matching.syntaxes import builder_of
from serve.matching.trie import TokenTrie
from serve.model.dialect import Dialect, Thinking
from serve.model.tokenizer import Tokenizer

_MOST_KEPT = 2**15
"""Nodes and edges in all graphs. Some 5% are nodes with a mask, of one bit for each token."""
_MASK_WEIGHT = 8
_LONGEST_PINNED = 64  # A longer run is quicker to read in one step, in a request of its own.
_LONGEST_KEPT_START = 256
_CHECKPOINT_BYTES, _MOST_CHECKPOINTS = 64, 2048

_Opened = tuple[str | None, int] | None
_Fed = tuple[State | None, _Opened]


class Document(NamedTuple):
    tool: str | None
    read: bytes | None
    """What its automaton must pass to reach the node. None if a token spans its start."""


@dataclass(eq=False, slots=True)
class Node:
    state: State | None = None
    """None in free text."""
    unread: bytes = b""
    """Forced bytes that are left for the model to tokenise. `state` stands after them."""
    pinned: int | None = None
    """The only token that may come next."""
    opens: Document | None = None
    """Set at the first choice in a document."""
    nears_document: bool = False
    """Whether the next choice is a document's first."""
    stops: bool = False
    edges: dict[int, "Node"] = field(default_factory=dict)
    mask: Any = None


STOP = Node(stops=True)
"""Only the replica can tell how the reply goes on."""
DONE = Node(stops=True)
"""The rest of the reply is forced."""


def pin(tokens: list[int] | tuple[int, ...], onward: Node) -> Node:
    for token in reversed(tokens):
        onward = Node(pinned=token, nears_document=onward.nears_document, edges={token: onward})
    return onward


class Graphs:
    """A graph for each grammar, within a bound on their memory."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.trie = TokenTrie(tokenizer.vocabulary)
        self.checkpoints: LRUCache[tuple[Graph, Stage, int, bytes], _Fed]
        self.checkpoints = LRUCache(_MOST_CHECKPOINTS)
        self._tokenizer = tokenizer
        self._graphs: dict[bytes, Graph] = {}
        self._size = 0
        self._jump = cache(self._make_jump)

    def of(self, encoded: bytes) -> "Graph":
        if self._size > _MOST_KEPT:  # Requests under way keep their own.
            self._graphs, self._size = {}, 0
            self.checkpoints.clear()
        if encoded not in self._graphs:
            grammar = msgspec.msgpack.decode(encoded, type=ReplyGrammar)
            jump = self._jump(grammar.dialect, grammar.thinking)
            self._graphs[encoded] = Graph(grammar, jump, self)
            self.grow(1 + len(encoded) // 256)
        return self._graphs[encoded]

    def grow(self, size: int) -> None:
        self._size += size

    def _make_jump(self, dialect: Dialect, thinking: Thinking | None) -> JumpForward:
        return JumpForward(self._tokenizer, self.trie, dialect, thinking)


class Graph:
    def __init__(self, grammar: ReplyGrammar, jump: JumpForward, graphs: Graphs) -> None:
        self.grammar = grammar
        self.codec: SpecialTokenCodec = jump.codec
        self._jump = jump
        self._graphs = graphs
        self._settled: dict[tuple[State, bytes], Node] = {}
        self._starts: dict[tuple[Stage, int, bytes, bytes], Node] = {}

    def start(self, guide: Guide) -> Node:
        """Where the replica has appended all that is forced, so the node is never pinned."""
        if guide.written is None:
            return Node(LOST, guide.unread)
        key = (guide.stage, guide.calls, guide.written, guide.unread)
        if (node := self._starts.get(key)) is None:
            node = self._find_start(*key)
            if len(guide.written) <= _LONGEST_KEPT_START:
                self._starts[key] = node
                self._graphs.grow(1)
        return node

    def after(self, node: Node, token: int) -> Node:
        if (known := node.edges.get(token)) is not None:
            return known
        if node.state is None:
            return node if node.pinned is None else STOP
        data, unread = self.codec.spell(token), node.unread
        if not data or not data.startswith(unread[: len(data)]):
            return STOP
        state, _ = feed(node.state, data[len(unread) :])
        if state is None:
            return STOP
        if state == node.state and not (unread or node.opens):
            return node  # Free text would leave an edge for every token.
        before = node.state.first if isinstance(node.state, Opening) else node.state
        onward = self._settle(before, data[len(unread) :], state, unread[len(data) :])
        node.edges[token] = onward
        self._graphs.grow(1)
        return onward

    def mask(self, node: Node) -> Any:
        if node.mask is None and node.state is not None:
            matcher = CallMatcher(node.state)
            matcher.unread += node.unread
            node.mask = np.frombuffer(self._jump.mask(matcher), dtype=np.int32)
            self._graphs.grow(_MASK_WEIGHT)
        return node.mask

    def _find_start(self, stage: Stage, calls: int, written: bytes, unread: bytes) -> Node:
        if stage not in (Stage.CALLS, Stage.ANSWER):
            return self._free_text[stage]
        state, opened = self._replay(stage, calls, written)
        if state is None or state is END:
            return Node(LOST, unread)
        return Node(state, unread, opens=self._opened(opened, written, state, unread))

    def _replay(self, stage: Stage, calls: int, written: bytes) -> _Fed:
        """From the last checkpoint, so that a reply that often starts again is read only once."""
        checkpoints, at = self._graphs.checkpoints, len(written) - len(written) % _CHECKPOINT_BYTES
        while at and (self, stage, calls, written[:at]) not in checkpoints:
            at -= _CHECKPOINT_BYTES
        if at:
            state, opened = checkpoints[self, stage, calls, written[:at]]
        elif calls:
            state, opened = self._framing.after_arguments(calls - 1), None
        else:
            opener = self.grammar.dialect.forced_opener * (stage == Stage.CALLS)
            state, opened = self._start_state(stage, opener), None
        while state is not None:
            piece = written[at : at + _CHECKPOINT_BYTES]
            state, newly = feed(state, piece)
            opened = (newly[0], at + newly[1]) if newly else opened
            if len(piece) < _CHECKPOINT_BYTES:
                break
            at += _CHECKPOINT_BYTES
            checkpoints[self, stage, calls, written[:at]] = state, opened
        return state, opened

    def _settle(self, before: State, text: bytes, state: State, unread: bytes) -> Node:
        """The node at `state`, which `text` led to from `before`, with its forced tokens."""
        matcher = CallMatcher(state)
        matcher.unread += unread
        matcher.write_forced()
        if matcher.ended or matcher.more_is_forced:
            return DONE if matcher.ended else STOP
        text += matcher.written
        tokens = self._jump.take(matcher)
        if len(tokens) > _LONGEST_PINNED:
            return STOP
        self._graphs.grow(len(tokens))
        state, unread = matcher.state, bytes(matcher.unread)
        if opens := self._opened(feed(before, text)[1], text, state, unread):
            return pin(tokens, Node(state, unread, opens=opens, nears_document=True))
        return pin(tokens, self._settled.setdefault((state, unread), Node(state, unread)))

    def _opened(self, opened: _Opened, text: bytes, state: State, unread: bytes) -> Document | None:
        if opened is None or not in_document(state):
            return None
        tool, offset = opened
        lead = around_arguments(self.grammar.dialect, self.codec.pack)[0] if tool else b""
        written = lead + text[offset:]
        return Document(tool, written.removesuffix(unread) if written.endswith(unread) else None)

    @cached_property
    def _free_text(self) -> dict[Stage, Node]:
        nodes = {stage: Node() for stage in (Stage.TEXT, Stage.THINKING)}
        for exit_ in self.grammar.exits:
            nodes[exit_.stage].edges[exit_.token] = nodes.get(exit_.onward) or self._enter(exit_)
        return nodes

    def _enter(self, exit_: Exit) -> Node:
        state = self._start_state(exit_.onward, exit_.lead)
        return self._settle(state, b"", state, b"")

    def _start_state(self, stage: Stage, lead: str) -> State:
        if stage == Stage.CALLS:
            return self._framing.start(lead)
        assert self.grammar.answer is not None
        answer = partial(self._document, None, self.grammar.answer, at_end)
        return through(self.codec.pack(lead), answer)

    @cached_property
    def _framing(self) -> CallFraming:
        grammar = self.grammar
        arguments = {tool: partial(self._document, tool, each) for tool, each in grammar.tools}
        return CallFraming(
            grammar.dialect, self.codec.pack, arguments, grammar.many_calls, grammar.first_index
        )

    def _document(self, tool: str | None, encoded: bytes, then: Then) -> State:
        dialect = self.grammar.dialect
        outline = msgspec.msgpack.decode(encoded, type=Outline)
        syntax = None if tool is None else dialect.argument_syntax(self.codec.pack)
        return builder_of(outline, dialect.separators, syntax).document(tool, then)
