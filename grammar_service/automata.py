"""The only module here that calls XGrammar: compiles an entry, and loads one."""

import xgrammar

from grammar_service.entry import Entry, automaton_key
from grammar_service.vocabulary import Vocabulary

_RULE_CACHE_BYTES = 64 * 2**20


class Automata:
    """Compiles and loads automata for one vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._fingerprint = vocabulary.fingerprint
        self._tokenizer_info = xgrammar.TokenizerInfo(
            list(vocabulary.tokens), stop_token_ids=list(vocabulary.stop_ids)
        )
        # A long-lived compiler reuses rules, such as the one for strings, across schemas.
        self._compiler = xgrammar.GrammarCompiler(
            self._tokenizer_info, max_threads=1, cache_limit_bytes=_RULE_CACHE_BYTES
        )

    def compile(self, ebnf: str) -> Entry:
        match ebnf.partition("\n"):
            case ("#regex", _, regex):
                compiled = self._compiler.compile_regex(regex)
            case ("#lark", _, lark):
                compiled = self._compiler.compile_lark(lark)
            case ("#ebnf", _, own):  # So that an error counts the client's lines.
                compiled = self._compiler.compile_grammar(own)
            case _:
                compiled = self._compiler.compile_grammar(ebnf)
        return Entry.compress(automaton_key(ebnf, self._fingerprint), compiled.serialize_json())

    def load(self, entry: Entry) -> xgrammar.CompiledGrammar:
        return xgrammar.CompiledGrammar.deserialize_json(entry.decompress(), self._tokenizer_info)

    def accepts(self, entry: Entry, text: bytes) -> bool:
        matcher = xgrammar.GrammarMatcher(self.load(entry))
        return bool(matcher.accept_string(text) and matcher.is_completed())
