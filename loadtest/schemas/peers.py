"""XGrammar and llguidance as recognisers of whole documents. Neither fetches a reference.

Both get a vocabulary of single bytes, and their settings closest to plain JSON Schema.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

Recogniser = Callable[[bytes], bool]


def xgrammar(schema: Any) -> Recogniser:
    import xgrammar

    grammar = _xgrammar_compiler().compile_json_schema(json.dumps(schema), strict_mode=False)

    def accepts(document: bytes) -> bool:
        matcher = xgrammar.GrammarMatcher(grammar, terminate_without_stop_token=True)
        return bool(matcher.accept_string(document) and matcher.is_terminated())

    return accepts


def llguidance(schema: Any) -> Recogniser:
    from llguidance import LLMatcher

    grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema))
    start = LLMatcher(_llguidance_tokenizer(), grammar, log_level=0)
    if start.is_error():
        raise ValueError(start.get_error())

    def accepts(document: bytes) -> bool:
        matcher = start.deep_copy()
        return matcher.consume_tokens(list(document)) and matcher.is_accepting()

    return accepts


PEERS: dict[str, Callable[[Any], Recogniser]] = {"xgrammar": xgrammar, "llguidance": llguidance}


@cache
def _xgrammar_compiler() -> Any:
    import xgrammar

    vocabulary = xgrammar.TokenizerInfo([bytes([byte]) for byte in range(256)])
    return xgrammar.GrammarCompiler(vocabulary, max_threads=1, cache_enabled=False)


@cache
def _llguidance_tokenizer() -> Any:
    from llguidance import LLTokenizer

    return LLTokenizer("byte")
