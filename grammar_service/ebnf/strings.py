"""Grammar rules for strings. Lengths are left to the cursor: each count would cost a token mask."""

from closer.errors import InexactError
from closer.strings import charset, spelling
from closer.strings.dfa import EVERYTHING, Dfa, product
from closer.strings.language import Language, graph_of
from closer.strings.pattern import automaton
from grammar_service.ebnf.grammar import Grammar, char_class, either, literal, reference

_MAX_STATES = 160

_HEX = "[0-9a-fA-F]"
_ESCAPE = (
    rf'["\\/bfnrt] | "u" [0-9a-cA-CefEF] {_HEX} {_HEX} {_HEX} | "u" [dD] [0-7] {_HEX} {_HEX}'
    rf' | "u" [dD] [89abAB] {_HEX} {_HEX} "\\u" [dD] [c-fC-F] {_HEX} {_HEX}'
)
_QUOTE = literal('"')


def string(grammar: Grammar, language: Language, followers: str) -> str:
    """A string, quotes included.

    `followers` matches the start of whatever may come next. As a lookahead assertion it lets
    XGrammar decide most tokens that span the closing quote when it compiles, not at each step.
    """
    lookahead = f" (={followers})" if followers else ""
    dfa = _outline(language)
    if dfa is not EVERYTHING:
        return f"{_QUOTE} {_states(grammar, dfa, lookahead)}"
    rest = reference("free string" + lookahead)
    escape = grammar.rule(_ESCAPE)
    grammar.define(rest, rf'{_QUOTE} | [^\0-\x1f"\\] {rest} | "\\" {escape} {rest}{lookahead}')
    return f"{_QUOTE} {rest}"


def _outline(language: Language) -> Dfa:
    """An automaton of modest size that accepts at least the language."""
    if len(language.dfa.table) <= _MAX_STATES:
        return language.dfa
    outline = EVERYTHING
    for pattern in language.patterns:
        try:
            tighter = product(outline, automaton(pattern, loose=True), matching=True)
        except InexactError:
            continue
        outline = tighter if len(tighter.table) <= _MAX_STATES else outline
    return outline


def _states(grammar: Grammar, dfa: Dfa, lookahead: str) -> str:
    """A rule for each state. A string with a pattern has only its usual spelling."""
    identity = reference(repr((dfa.alphabet, dfa.table, dfa.accepting, lookahead)))
    names = [reference(f"{identity}{state}") for state in range(len(dfa.table))]
    if grammar.defines(names[0]):
        return names[0]
    graph = graph_of(dfa)
    for state, name in enumerate(names):
        alternatives = [_QUOTE] if dfa.accepting[state] else []
        for _, chars, target in graph.edges(state):
            if raw := charset.subtract(chars, spelling.MUST_ESCAPE):
                alternatives.append(f"{char_class(raw)} {names[target]}")
            if escaped := charset.intersect(chars, spelling.MUST_ESCAPE):
                codes = (code for low, high in escaped for code in range(low, high + 1))
                escapes = grammar.choice(literal(spelling.usual(code).decode()) for code in codes)
                alternatives.append(f"{escapes} {names[target]}")
        grammar.define(name, either(alternatives) + lookahead)
    return names[0]
