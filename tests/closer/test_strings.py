from random import Random

import pytest

import closer
from closer.strings.formats import FORMATS
from loadtest.schemas.promises import SEPARATORS, accepts, check_closed, judge, spelled, walk

ZOD_EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"  # noqa: E501
ZOD_HOSTNAME = r"^(?=.{1,253}\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?(?:\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\.?$"  # noqa: E501
LONGEST_HOST = "a." * 126 + "a"


@pytest.mark.parametrize(
    ("pattern", "matches", "misses"),
    [
        ("b+", ["abc", "b"], ["ac", ""]),
        ("^a$", ["a"], ["a\n", "\na"]),
        ("^.$", ["😀", "\t"], ["\n", "\r", "\u2028"]),
        (r"^\d\w$", ["1_"], ["٣a", "1é"]),
        (r"^\s$", ["\ufeff", "\xa0"], ["\x85", "\x1c"]),
        (r"^\p{Lu}\P{L}\p{Script=Greek}$", ["É1β"], ["é1β", "Éaβ", "É1b"]),
        (r"^[\w-.]+$", ["a-b.c"], ["a,b"]),
        (r"^[^]{2}$", ["\na"], ["a"]),
        (r"^{a}x{,2}]$", ["{a}x{,2}]"], ["{a}x]"]),
        (r"^\u{1F600}\ud83d\ude00\cJ\/\_$", ["😀😀\n/_"], ["😀"]),
        (r"^[[a&&]+$", ["[&a"], ["b"]),
        (r"^(?<year>\d{4})$", ["2024"], ["24"]),
        (r"\bcat\b", ["a cat", "écat"], ["cats"]),
        (r"^[a.]+(?<!\.)$", ["a.a"], ["a."]),
        (r"^((?!ab).)*$", ["ba", "aa"], ["bab"]),
        (r"^(?=.*\d)(?=.*[a-z]).{4,}$", ["a1__"], ["abcd", "a1"]),
        (r"^[a-z]{2,40000}$", ["ab"], ["a", "a" * 40001]),
        (ZOD_EMAIL, ["a.b@c.de"], [".a@c.de", "a..b@c.de"]),
        (ZOD_HOSTNAME, ["a-b.c", "a.", LONGEST_HOST], ["", "a..b", "a" * 64, LONGEST_HOST + "a"]),
        (r"^(?=.{2,5000}$)a[\s\S]*(b|c)", ["ab", "a" * 4999 + "c"], ["a\nb", "a" * 5000 + "b"]),
        (r"^(?=.{1,64}$)a|b", ["a", "b" * 65], ["a" * 65]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_patterns_mean_what_ecma_262_says(pattern, matches, misses):
    shape = closer.compile({"pattern": pattern})
    validator = judge(shape.enforced)
    for text in matches + misses:
        assert accepts(shape, spelled(text)) == validator.is_valid(text) == (text in matches), text


@pytest.mark.parametrize(
    "beside", [{}, {"format": "hostname"}, {"pattern": "^a", "not": {"pattern": ZOD_HOSTNAME}}]
)
def test_a_host_name_pattern_admits_only_what_the_validator_does(beside):
    schema = {"type": "string", "pattern": ZOD_HOSTNAME} | beside
    shape, validator = closer.compile(schema), judge(schema)
    for text in (LONGEST_HOST + end for end in ("", ".", "a", "a.")):
        assert validator.is_valid(text) or not accepts(shape, spelled(text))
    cursor = shape.cursor(separators=SEPARATORS)
    for fed in walk(cursor, Random(0), 300):
        check_closed(cursor.close(), fed, validator)


def test_a_pattern_that_makes_backtrackers_explode_is_matched():
    shape = closer.compile({"pattern": "^(a+)+$"})
    assert not accepts(shape, spelled("a" * 10_000 + "b"))


@pytest.mark.parametrize("name", FORMATS)
def test_random_walks_in_a_format_close_to_what_the_validator_takes(name):
    schema = {"type": "string", "format": name}
    shape, validator, rng = closer.compile(schema), judge(schema), Random(name)
    for separators in (None, SEPARATORS) * 6:
        cursor = shape.cursor(separators=separators)
        for fed in walk(cursor, rng, 60):
            check_closed(cursor.close(), fed, validator)


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("date", ["2000-02-29", "2024-12-31"], ["1900-02-29", "2024-04-31"]),
        ("time", ["23:59:60Z", "01:02:03.5+05:30"], ["12:00:00", "12:00:60Z"]),
        ("duration", ["P1Y2M3DT4H", "P2W"], ["PT1D", "P"]),
        ("email", ["a.b+c@d.ef", '"a b"@[1.2.3.4]'], ["a..b@c", "a" * 65 + "@b"]),
        ("hostname", ["a-b.c", "a" * 63], ["-a", "a" * 64, "a." * 127 + "a"]),
        ("ipv6", ["::", "1::1.2.3.4", "1:2:3:4:5:6:7::"], ["1::2::3", "1:2:3:4:5:6:7"]),
        ("uri", ["https://u@[::1]:80/a?b#c", "urn:a:b"], ["/a", "a:%zz", "a:é"]),
        ("iri-reference", ["é/b", ""], ["a b", ":a"]),
        ("regex", [r"^(a|[0-9_]{2,10})+\.$"], ["(", "a**"]),
    ],
)
def test_formats(name, valid, invalid):
    shape = closer.compile({"format": name})
    assert [text for text in valid + invalid if accepts(shape, spelled(text))] == valid


def test_a_cut_date_is_a_real_day():
    cursor = closer.compile({"type": "string", "format": "date"}).cursor()
    assert cursor.close().text == '"0001-01-01"'
    assert not cursor.feed(b'"2026-02-3')
    assert cursor.feed(b'"2026-02-2')
    assert cursor.close().text == '"2026-02-20"'


@pytest.mark.parametrize(
    "text",
    [rb'"\ud83d"', rb'"\udc00', rb'"\ud83d\u0041', b'"\xed\xa0', b'"\xc0', b'"\xf4\x90', b'"\n'],
)
def test_only_valid_unicode_is_legal(text):
    assert not closer.compile({}).cursor().feed(text)


@pytest.mark.parametrize("schema", [{"const": "😀"}, {"pattern": "^😀$"}])
@pytest.mark.parametrize("document", ['"😀"'.encode(), rb'"\ud83d\ude00"'])
def test_closes_inside_a_character(schema, document):
    for stop in range(2, len(document)):
        cursor = closer.compile(schema).cursor()
        assert cursor.feed(document[:stop])
        assert cursor.close().suffix == document[stop:]


@pytest.mark.parametrize("pattern", [r"^\p{L}$", r"^[^\p{Ll}]$", r"^\P{Script=Han}$"])
def test_unicode_properties_follow_the_validator(pattern):
    schema = {"type": "string", "pattern": pattern}
    shape, validator = closer.compile(schema), judge(schema)
    # Unicode 17 added U+0CDC and U+323B0, and gave U+0295 another category.
    for char in ("a", "漢", "\u0295", "\u0cdc", "\U000323b0", "\U0003f000"):
        assert accepts(shape, spelled(char)) == validator.is_valid(char), ascii(char)


def test_unicode_properties_that_ecma_lacks_are_understood():
    shape = closer.compile({"pattern": r"^\p{Alnum}$"})
    assert [accepts(shape, spelled(char)) for char in "é1-"] == [True, True, False]
