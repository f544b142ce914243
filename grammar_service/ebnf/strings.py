"""Grammar rules for strings. Lengths are left to the cursor: each count would cost a token mask."""

from closer.errors import InexactError
from closer.strings import charset, spelling
from closer.strings.dfa import EVERYTHING, Dfa, product
from closer.strings.language import Language, graph_of
from closer.strings.pattern import automaton
from grammar_service.ebnf.grammar import Grammar, char_class, either, literal, reference

# A state that admits whole words has a mask of thousands of tokens, and costs several others.
_STATE_BUDGET = 400
_WORDY_STATE = 16
_LETTERS = charset.of("ghijklmnopqrstuvwxyz")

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
    lookahead = f" (={followers})"
    free = reference("free string")
    escape = grammar.rule(_ESCAPE)
    grammar.define(free, rf'{_QUOTE} | [^\0-\x1f"\\] {free} | "\\" {escape} {free}{lookahead}')
    if language.free:
        return f"{_QUOTE} {free}"
    return f"{_QUOTE} {_states(grammar, _outline(language), free, lookahead)}"


def _outline(language: Language) -> Dfa:
    """The language's automaton or, if that is too costly, one that does not count long repeats."""
    if _affordable_states(language.dfa) == len(language.dfa.table) or not language.patterns:
        return language.dfa
    outline = EVERYTHING
    try:
        for pattern in language.patterns:
            outline = product(outline, automaton(pattern, loose=True), matching=True)
    except InexactError:
        return language.dfa
    return outline


def _affordable_states(dfa: Dfa) -> int:
    """How many states get a rule. They are numbered breadth first, so these are the nearest."""
    graph, spent = graph_of(dfa), 0
    for state in range(len(dfa.table)):
        chars = charset.union(span for edge in graph.edges(state) for span in edge.chars)
        spent += _WORDY_STATE if charset.intersect(chars, _LETTERS) == _LETTERS else 1
        if spent > _STATE_BUDGET:
            return state
    return len(dfa.table)


def _states(grammar: Grammar, dfa: Dfa, free: str, lookahead: str) -> str:
    """A rule for each affordable state. Past them the string is free."""
    identity = reference(repr((dfa.alphabet, dfa.table, dfa.accepting)))
    if grammar.defines(first := reference(f"{identity}0")):
        return first
    names = {state: reference(f"{identity}{state}") for state in range(_affordable_states(dfa))}
    for state, name in names.items():
        alternatives = [_QUOTE] if dfa.accepting[state] else []
        for _, chars, target in graph_of(dfa).edges(state):
            onward = names.get(target, free)
            if raw := charset.subtract(chars, spelling.MUST_ESCAPE):
                alternatives.append(f"{char_class(raw)} {onward}")
            # A string with a pattern has only its usual spelling.
            if escaped := charset.intersect(chars, spelling.MUST_ESCAPE):
                codes = (code for low, high in escaped for code in range(low, high + 1))
                escapes = grammar.choice(literal(spelling.usual(code).decode()) for code in codes)
                alternatives.append(f"{escapes} {onward}")
        grammar.define(name, (either(alternatives) or _QUOTE) + lookahead)
    return first
