"""Masks one request's tokens inside the engine, and says when the request should pause."""

import re
from collections import deque
from typing import Any

import numpy as np
import xgrammar
from vllm.logger import init_logger
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

from grammar_service.vocabulary import Vocabulary
from serve.engine.steering import Steering

logger = init_logger("vllm.callseal")

_ESCAPE = re.compile(rb"\\.")


class Guide(StructuredOutputGrammar):  # type: ignore[misc]
    """An exception here would kill the engine, and the cursor checks every token anyway.
    So a guide refuses nothing: when its automaton cannot follow, it pauses the request."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._matcher: Any = None
        self._tokens_matched = 0
        self.steer({})

    def begin_document(self, automaton: xgrammar.CompiledGrammar | None) -> None:
        self._matcher = automaton and xgrammar.GrammarMatcher(automaton)
        self._tokens_matched = 0

    def steer(self, steering: Steering) -> None:
        self._pinned = deque(steering.get("pinned", ()))
        self._first_mask = steering.get("first_mask")
        self._pause_bytes = steering.get("pause_bytes", b"")
        self._held_back = steering.get("held_back", 0)
        self._matching = "advance" in steering and self._matcher is not None
        self.wants_pause = False
        if self._matching:
            # The decode loop may have replaced the last tokens, so its text is what counts.
            self._matcher.rollback(self._tokens_matched)
            self._tokens_matched = 0
            if not self._matcher.accept_string(steering["advance"]):
                logger.error("An automaton is narrower than its cursor; decoding on without it.")
                self._matcher, self._matching = None, False

    def observe(self, token: int) -> None:
        if self._pinned:
            self._pinned.popleft()
            return
        self._first_mask = None
        data = self._vocabulary.tokens[token]
        chosen = _ESCAPE.sub(b"", data[self._held_back :])
        self._held_back = max(0, self._held_back - len(data))
        self.wants_pause = any(byte in chosen for byte in self._pause_bytes)
        if self._matching:
            self._matching = self._matcher.accept_token(token)
            self._tokens_matched += self._matching
            self.wants_pause |= not self._matching

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        row = bitmask.numpy()[batch_index]
        if self._pinned:
            row[:] = 0
            row.view(np.uint32)[self._pinned[0] // 32] = 1 << self._pinned[0] % 32
            return
        if self._matching and not self._matcher.is_terminated():
            self._matcher.fill_next_token_bitmask(bitmask, batch_index)
        else:
            row[:] = -1
        if self._first_mask is not None:
            first = np.frombuffer(self._first_mask, dtype=np.int32)
            row &= first
            if not row.any():
                row[:] = first

    # vLLM calls this after it has decided whether the request stops: too late to pause it.
    # The hook calls `observe` in time.
    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return True

    def is_terminated(self) -> bool:
        return False

    # The rest of the interface serves speculative decoding, which the adapter refuses.
    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return []

    def rollback(self, num_tokens: int) -> None:
        pass

    def reset(self) -> None:
        pass
