import itertools
import json
import random

import jsonschema_rs
import lark
import pytest

import closer
from serve.schemas import shape_of
from serve.text_grammar import as_pattern
from serve.text_grammar.compiler import MAX_GRAMMAR_CHARS, MAX_NESTING

EDITS = r"""
start: "== begin" LF edit+ "== end" LF?
edit: "== new " LINE LF ("+" /.*/ LF)+ -> new
    // Either kind may come first.
    | "== change " LINE LF (("@" | "@ " LINE) LF | ("+" | "-" | " ") /.*/ LF)*
LINE: /.+/
%import common.LF
"""
SUMS = """
?start: sum
?sum: product | sum "+" product
?product: atom | product "*" atom
?atom: INT | "-" atom | "(" sum ")"
%import common.INT
%ignore " "
"""


def judge(syntax, definition):
    """Whether a text fits, on which the cursor and the validator must agree."""
    shape = shape_of({"type": "string", "pattern": as_pattern(syntax, definition)}, False, "error")
    validator = jsonschema_rs.validator_for(shape.enforced)

    def fits(text):
        cursor = shape.cursor()
        taken = cursor.feed(json.dumps(text, ensure_ascii=False).encode())
        assert bool(taken) == validator.is_valid(text), text
        return bool(taken)

    return fits


def parses(parser, text):
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    return True


def earley(grammar):
    return lark.Lark(grammar, lexer="dynamic_complete", ambiguity="forest")


def texts_over(alphabet, longest):
    for size in range(longest + 1):
        yield from map("".join, itertools.product(alphabet, repeat=size))


@pytest.mark.parametrize(
    ("grammar", "alphabet"),
    [
        ('start: "a"? "b"* "c"+', "abc"),
        ('start: "a"~2 ["b"] ("c" | "b")~1..2', "abc"),
        ('!start: _x | "B"i -> b\n_x.2: "a".."b" /a/i  # Done.', "abAB"),
        ('start: start "a" | "b" start | "c"', "abc"),
        ('start: start "+" start | "-" start | start "!" | "1"', "+-!1"),
        ('start: "a" ("," start)?', "a,"),
        ('start: "a" other |\nother: "b" start | "c"', "abc"),
        ('start: other "a" | "c"\nother: start? "b"', "abc"),
        ('start: ("(" start ")")*', "()"),
        ('start: A+\nA: "a" B\nB: "b" | "\\x61"\n%ignore " "', "ab "),
        ('start: "a" "a"\n%import common (WS, SH_COMMENT)\n%ignore WS\n%ignore /#a*\\n/', "a#\n"),
        ("start: N\n%import common.SIGNED_NUMBER -> N", "1.e-"),
        ("start: FLOAT\n%import common.FLOAT", "1.e-"),
        ("start: ESCAPED_STRING\n%import common.ESCAPED_STRING", '"\\a\n'),
        ("start: C_COMMENT\n%import common.C_COMMENT", "/*\n"),
        ("start: /a./ | /b./s | /\\//", "ab/\n\r"),
    ],
)
def test_short_texts_fit_exactly_when_lark_parses_them(grammar, alphabet):
    fits, parser = judge("lark", grammar), earley(grammar)
    verdicts = {text: fits(text) for text in texts_over(alphabet, 5 if len(alphabet) < 5 else 3)}
    assert any(verdicts.values())
    assert [text for text, verdict in verdicts.items() if verdict != parses(parser, text)] == []


def random_grammar(rng):
    def item(depth):
        if depth and rng.random() < 0.25:
            return f"({alternatives(depth - 1)}){rng.choice(['', '?', '*', '+', '~2'])}"
        return rng.choice(['"a"', '"b"', '"c"', '"a"', '"b"', "start", "x", "y"])

    def alternatives(depth):
        branches = (range(rng.randint(1, 3)) for _ in range(rng.randint(1, 2)))
        return " | ".join(" ".join(item(depth) for _ in branch) for branch in branches)

    ends = {"start": '"a"', "x": '"b"', "y": '"c"?'}
    return "\n".join(f"{name}: {alternatives(1)} | {end}" for name, end in ends.items())


def test_random_grammars_take_no_text_that_lark_refuses_and_all_shallow_ones():
    rng, compiled = random.Random(1), 0
    for _ in range(25):
        grammar = random_grammar(rng)
        try:
            fits, parser = judge("lark", grammar), earley(grammar)
        except closer.SchemaError as error:
            assert "too large" in str(error)
            continue
        compiled += 1
        for text in texts_over("abc", 2):
            assert fits(text) == parses(parser, text), (grammar, text)
        for text in ("".join(rng.choices("abc", k=rng.randint(3, 7))) for _ in range(30)):
            assert not fits(text) or parses(parser, text), (grammar, text)
    assert compiled >= 15


def test_nesting_is_followed_to_a_depth():
    fits = judge("lark", 'start: "(" start ")" | "x"')
    assert fits("(" * MAX_NESTING + "x" + ")" * MAX_NESTING)
    assert not fits("(" * (MAX_NESTING + 1) + "x" + ")" * (MAX_NESTING + 1))
    fits = judge("lark", SUMS)
    assert fits(" 1 + -(2 * (3 + (4*5)))" + " + 6" * 100)
    assert not fits("(1 + 2))")


def test_a_long_text_is_followed_and_can_be_closed():
    body = "".join(f'+    print("línea {number}\\t")\r\n' for number in range(800))
    text = f"== begin\n== new a.py\n{body}== change b.py\n@ def f():\n-a\n+\n== end\n"
    fits = judge("lark", EDITS)
    assert len(text) > 20_000
    assert fits(text)
    assert not fits(text + "\n")
    cursor = closer.compile({"type": "string", "pattern": as_pattern("lark", EDITS)}).cursor()
    cut = json.dumps(text).encode()[:1000]
    assert cursor.feed(cut)
    assert fits(json.loads(cut + cursor.close().suffix))


def test_the_dialect_has_counts_in_braces_and_dashes_in_names():
    fits = judge("lark", 'start: a-b{2} "b"{,1} "c"{1,}\na-b: "a"->x')
    assert [fits(text) for text in ("aac", "aabcc", "ac", "aabbc")] == [True, True, False, False]


@pytest.mark.parametrize(
    ("regex", "fitting", "others"),
    [
        ("a|bc", ["a", "bc"], ["ac", "a\n", "xa", ""]),
        (r"^(?P<n>a|b$)|\Ac\z", ["a", "b", "c"], ["b\n"]),
        ("", [""], ["\n"]),
        (".", ["\r", "\u2028", "😀"], ["\n"]),
        ("(?s).(?-s).", ["\na"], ["\n\n"]),
        (r"\d\w\s", ["1a ", "٣é\x85"], ["1a\ufeff", "²a ", "1- "]),
        (r"[\w.-]{1,20} \D\W\S", ["é.- a-b"], ["a 1-b", "a aéb", "a a- "]),
        (r"(?i)k[^b](?-i:c)", ["KAc", "\u212aac"], ["kBc", "kaC"]),
        (r"(a(?i)b|c)d", ["aBd", "Cd"], ["Abd", "cD"]),
        ("(?x) a \\  [b c] # d\n +", ["a bc"], ["a  "]),
        (r"[a-z&&[^aeiou]][0-9--4][a-c~~b-d]", ["b1a", "b1d"], ["a1a", "b4a", "b1b"]),
        (r"[]a-][^]][[:upper:][:digit:]][&~]", ["]aA&", "-[1~"], ["a]A&", "aaa&"]),
        (r"\x41\u{1F600}\pL\p{Greek}\PN\/", ["A😀éλ-/"], ["A😀éa-/", "A😀éλ1/"]),
        (r"a+?b{2}{2}(c+)?", ["aabbbb", "abbbbcc"], ["abb"]),
        (r"[^\n]{1,3000}", ["a" * 3000], ["a" * 3001]),
    ],
)
def test_a_regex_has_rusts_meaning(regex, fitting, others):
    fits = judge("regex", regex)
    assert [text for text in fitting + others if fits(text)] == fitting


@pytest.mark.parametrize(
    ("syntax", "definition", "message"),
    [
        ("regex", "a(?=b)", "lookarounds"),
        ("regex", r"(a)\1", "back-references"),
        ("regex", r"\ba", "word boundaries"),
        ("regex", "(a", "never closed"),
        ("regex", "[a", "never closed"),
        ("regex", "a)", "closes nothing"),
        ("regex", "*a", "not a quantifier"),
        ("regex", "a{3,2}", "backward"),
        ("regex", "[b-a]", "not a range"),
        ("regex", "a(^b)", "comes before"),
        ("regex", "(a$|b)c", "follows"),
        ("regex", "(^a)+", "anchor is repeated"),
        ("regex", r"\p{Nonesuch}", "unknown Unicode property"),
        ("regex", r"\ud800", "not a Unicode character"),
        ("regex", "(?-u)a", "flag"),
        ("regex", "a(?i)*", "flag is repeated"),
        ("regex", "[ab]*a[ab]{30}", "too large"),
        ("regex", "(a{9999}){999999999}", "too large"),
        ("regex", "(" * 5000 + ")" * 5000, "too large"),
        ("regex", "a" * (MAX_GRAMMAR_CHARS + 1), "characters long"),
        ("lark", 'a: "a"', "no rule named start"),
        ("lark", "\nstart: b", "line 2: b is not defined"),
        ("lark", 'start: "a"\nstart: "b"', "defined twice"),
        ("lark", 'start: "a', "never closed"),
        ("lark", 'start: ("a"', r"expected \)"),
        ("lark", r'start: "\d"', "unknown escape"),
        ("lark", 'start: "a"~3..2', "not a count"),
        ("lark", 'start: "b".."a"', "a range"),
        ("lark", 'start: "a" start', "no text fits"),
        ("lark", 'start: A\nA: "a" A?', "refers to itself"),
        ("lark", "start: A\nA: start", "uses the rule"),
        ("lark", "start: /a.*?b/", "lazy"),
        ("lark", 'start: A\nA.2: "a"', "priorities"),
        ("lark", "start[lazy]: /a+/", "options"),
        ("lark", "start: %json {}", "%json is not supported"),
        ("lark", "start: A\n%declare A", "%declare is not supported"),
        ("lark", "start: NAME\n%import python.NAME", "only common"),
        ("lark", "start: INT\n%import .common.INT", "only common"),
        ("lark", "start: A\n%import common.A", "common has no A"),
        (
            "lark",
            'start: r0\nr60: "ab"\n' + "".join(f"r{n}: r{n + 1} r{n + 1}\n" for n in range(60)),
            "too large",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_says_why(syntax, definition, message):
    with pytest.raises(closer.SchemaError, match=message):
        as_pattern(syntax, definition)
