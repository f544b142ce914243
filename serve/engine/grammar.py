"""One request's masks, in the form of a vLLM grammar."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xgrammar
from vllm.logger import init_logger
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

from serve.engine.graph import DONE, Document, Graph, Node, pin
from serve.matching.guide import Guide
from serve.matching.outline_states import LOST, in_document

logger = init_logger("vllm.callseal")


class Stop(NamedTuple):
    kept: int
    """How many of the tokens belong to the reply."""
    goes_on: bool
    """Whether another request may take the reply up."""


class GuidedGrammar(StructuredOutputGrammar):  # type: ignore[misc]
    """Its masks admit all that the cursor does, and more. The cursor checks every token anyway,
    and vLLM fails a request whose grammar refuses one. So where this cannot follow, it stops."""

    def __init__(self, guide: Guide, graph: Graph, automaton: Callable[[str], Any]) -> None:
        """`automaton` gives the one with that key, if it has been loaded."""
        self.graph = graph
        self.tokens: list[int] = []
        self._guide = guide
        self._automaton = automaton
        self._choices_left = guide.choices
        self._nodes = [pin(guide.pinned, graph.start(guide))]
        self._documents: list[_DocumentMasks] = []
        self._open_document()

    @property
    def node(self) -> Node:
        return self._nodes[-1]

    def count_until_stop(self, tokens: list[int]) -> Stop | None:
        """Counts sampled tokens, and says whether the request ends among them."""
        node, spell = self.node, self.graph.codec.spell
        for count, token in enumerate(tokens, 1):
            if node.pinned is None and not 0 < len(spell(token)) <= len(node.unread):
                self._choices_left -= 1
            node = self.graph.after(node, token)
            opens_another = self._guide.one_document and node.nears_document
            if node.stops or opens_another or self._choices_left <= 0:
                return Stop(count, goes_on=node is not DONE)
        return None

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        for token in tokens:
            self._nodes.append(self.graph.after(self._nodes[-1], token))
            self.tokens.append(token)
            self._open_document()
        return True

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        node = self.node
        for count, token in enumerate(tokens):
            if (node := self.graph.after(node, token)).stops:
                return tokens[:count]
        return tokens

    def rollback(self, num_tokens: int) -> None:
        kept = len(self.tokens) - num_tokens
        del self.tokens[kept:], self._nodes[kept + 1 :]
        while self._documents and self._documents[-1].start > kept:
            self._documents.pop()
        if self._documents:
            self._documents[-1].rollback_to(kept)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        node, row = self.node, bitmask.numpy()[batch_index]
        if node.pinned is not None:
            row[:] = 0
            row.view(np.uint32)[node.pinned // 32] = 1 << node.pinned % 32
            return
        if node.state is None or node.state is LOST:
            row[:] = -1
        elif self._fill_from_automaton(node, bitmask, batch_index):
            _narrow(row, self.graph.mask(node))
        else:
            row[:] = self.graph.mask(node)
        if self._guide.first_mask and self._at_first_choice:
            _narrow(row, np.frombuffer(self._guide.first_mask, dtype=np.int32))

    def is_terminated(self) -> bool:
        return False

    def reset(self) -> None:
        self.rollback(len(self.tokens))

    @property
    def _at_first_choice(self) -> bool:
        return len(self.tokens) == len(self._guide.pinned)

    def _uses_automaton(self, tool: str | None) -> bool:
        resamples = self._guide.first_mask is not None and self._at_first_choice
        return resamples or tool not in self.graph.grammar.lenient

    def _fill_from_automaton(self, node: Node, bitmask: Any, batch_index: int) -> bool:
        if not (self._documents and node.state and in_document(node.state)):
            return False
        masks = self._documents[-1]
        return self._uses_automaton(masks.tool) and masks.fill(self.tokens, bitmask, batch_index)

    def _open_document(self) -> None:
        if document := self.node.opens:
            key = next((key for tool, key in self._guide.automata if tool == document.tool), None)
            usable = document.read is not None and self._uses_automaton(document.tool)
            automaton = self._automaton(key) if key and usable else None
            self._documents.append(_DocumentMasks(automaton, document, len(self.tokens)))


class _DocumentMasks:
    """An XGrammar matcher that catches up with the reply only when a mask is wanted."""

    def __init__(self, automaton: Any, document: Document, start: int) -> None:
        self.tool = document.tool
        self.start = self._matched = start
        """The number of tokens ahead of the first mask."""
        self._matcher = automaton and xgrammar.GrammarMatcher(automaton)
        if self._matcher and not self._matcher.accept_string(document.read):
            logger.error("An automaton is narrower than its cursor; decoding on without it.")
            self._matcher = None

    def rollback_to(self, tokens: int) -> None:
        if tokens < self._matched:
            self._matcher.rollback(self._matched - tokens)
            self._matched = tokens

    def fill(self, tokens: list[int], bitmask: Any, batch_index: int) -> bool:
        matcher = self._matcher
        while matcher and self._matched < len(tokens):
            if matcher.is_terminated() or not matcher.accept_token(tokens[self._matched]):
                return False
            self._matched += 1
        if not matcher or matcher.is_terminated():
            return False
        matcher.fill_next_token_bitmask(bitmask, batch_index)
        return True


def _narrow(row: Any, mask: Any) -> None:
    """An empty mask would make the sampler's probabilities undefined."""
    row &= mask
    if not row.any():
        row[:] = mask
