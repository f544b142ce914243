"""The masks of an answer under a client's own grammar."""

import time
from typing import Any

import numpy as np
import xgrammar
from vllm.v1.structured_output.backend_xgrammar import XgrammarGrammar

from serve.matching.guide import Guide

TOO_SLOW = "grammar_too_slow"
MOST_MASK_SECONDS = 0.1
"""Of CPU time. The whole batch waits for a mask, and XGrammar does not count its work."""


class AutomatonGrammar(XgrammarGrammar):  # type: ignore[misc]
    """vLLM's own, on an automaton from the shared cache. No cursor checks its tokens."""

    def __init__(self, automaton: Any, guide: Guide) -> None:
        if automaton is None:
            raise LookupError("the automaton could not be loaded")
        matcher = xgrammar.GrammarMatcher(automaton)
        if not matcher.accept_string(guide.written or b""):
            raise LookupError("the automaton does not take the text that is to be continued")
        super().__init__(automaton.tokenizer_info.vocab_size, matcher, automaton)
        self._first_mask = guide.first_mask
        self.is_too_slow = False

    def count_until_stop(self, tokens: list[int]) -> None:
        """It ends as any vLLM request does."""

    def fill_bitmask(self, bitmask: Any, idx: int) -> None:
        began = time.thread_time()
        super().fill_bitmask(bitmask, idx)
        self.is_too_slow |= time.thread_time() - began > MOST_MASK_SECONDS
        if self._first_mask and not self.num_processed_tokens:
            row = bitmask.numpy()[idx]
            if (narrowed := row & np.frombuffer(self._first_mask, dtype=np.int32)).any():
                row[:] = narrowed
