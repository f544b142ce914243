"""How JSON spells one character inside a string: raw UTF-8, an escape or a surrogate pair.

`pending` is the start of such a spelling. Where `escapes` is false a character has only its usual
spelling, the one that `json.dumps` gives it with `ensure_ascii=False`.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from closer import work
from closer.strings import charset
from closer.strings.charset import CharSet

QUOTE, BACKSLASH = b'"\\'

_SHORT_ESCAPES = {
    ord(c): b"\\" + e.encode() for c, e in zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True)
}
_SHORT = charset.of('"\\\b\f\n\r\t')
MUST_ESCAPE = charset.union([*_SHORT, (0, 0x1F)])
_RAW = charset.invert(MUST_ESCAPE)

# Cheapest first and, among equals, the ones that look least odd in a filled value.
_PLEASANT: list[CharSet] = [((97, 97),), ((48, 57),), ((65, 90),), ((98, 122),)]
_OTHER_ASCII = charset.subtract(
    ((0x20, 0x7F),), charset.union([*MUST_ESCAPE, (48, 57), (65, 90), (97, 122)])
)
_BY_COST: list[CharSet] = [
    *_PLEASANT,
    _OTHER_ASCII,
    _SHORT,
    ((0x80, 0x10FFFF),),
    charset.subtract(MUST_ESCAPE, _SHORT),
]
_BY_ESCAPED_COST: list[CharSet] = [
    _SHORT,
    charset.of("/"),
    *_PLEASANT,
    charset.subtract(_OTHER_ASCII, charset.of("/")),
    charset.subtract(MUST_ESCAPE, _SHORT),
    ((0x80, 0x10FFFF),),
]

_HEX_ESCAPE = re.compile(rb"\\u([0-9a-fA-F]{0,4})")
_PAIR_ESCAPE = re.compile(rb"\\u([dD][89abAB][0-9a-fA-F]{2})(?:\\(?:u([0-9a-fA-F]{0,4}))?)?")
_FOLLOWERS = b'"\\/nrtu0123456789abcdefABCDEF' + bytes(range(0x80, 0xC0))


def spell(text: str) -> bytes:
    """A string's usual spelling, with its quotes."""
    return json.encoder.encode_basestring(text).encode()


def unspell(spelled: bytes) -> str:
    return str(json.loads(spelled.decode())) if BACKSLASH in spelled else spelled[1:-1].decode()


@lru_cache(maxsize=8192)
def candidates(pending: bytes, escapes: bool) -> CharSet:
    """The characters with a spelling that starts with `pending`."""
    if pending[0] != BACKSLASH:
        return charset.intersect(_utf8_span(pending), _RAW)
    if not escapes:
        escaped = (char for low, high in MUST_ESCAPE for char in range(low, high + 1))
        return charset.union((c, c) for c in escaped if usual(c).startswith(pending))
    if len(pending) == 1:
        return charset.ANY
    if pair := _PAIR_ESCAPE.fullmatch(pending):
        first = 0x10000 + ((int(pair[1], 16) - 0xD800) << 10) - 0xDC00
        lows = charset.intersect(_hex_span(pair[2] or b""), ((0xDC00, 0xDFFF),))
        return tuple((first + low, first + high) for low, high in lows)
    if single := _HEX_ESCAPE.fullmatch(pending):
        units = _hex_span(single[1])
        astral = tuple(
            (0x10000 + ((low - 0xD800) << 10), 0x103FF + ((high - 0xD800) << 10))
            for low, high in charset.intersect(units, ((0xD800, 0xDBFF),))
        )
        return charset.intersect(units, charset.ANY) + astral
    return tuple((char, char) for char, escape in _SHORT_ESCAPES.items() if escape == pending)


@lru_cache(maxsize=8192)
def decoded(pending: bytes, escapes: bool) -> int | None:
    """The character that `pending` spells in full, if it does."""
    chars = candidates(pending, escapes)
    return chars[0][0] if chars and not remainder(pending, chars[0][0], escapes) else None


def usual(char: int) -> bytes:
    return spell(chr(char))[1:-1]


def remainder(pending: bytes, char: int, escapes: bool) -> bytes:
    """The fewest bytes that finish `pending` as `char`, one of its candidates."""
    if not escapes or not pending.startswith(b"\\"):
        return usual(char)[len(pending) :]
    if char in _SHORT_ESCAPES and not pending.startswith(b"\\u"):
        return _SHORT_ESCAPES[char][len(pending) :]
    units = chr(char).encode("utf-16-be").hex(" ", 2).split()
    return "".join(rf"\u{unit}" for unit in units).encode()[len(pending) :]


def cheapest_first(chars: CharSet, pending: bytes = b"") -> Iterator[int]:
    for tier in _BY_ESCAPED_COST if pending.startswith(b"\\") else _BY_COST:
        for low, high in charset.intersect(chars, tier):
            yield from range(low, high + 1)


def oddness(char: int) -> tuple[int, int]:
    """Sorts characters as `cheapest_first` does."""
    tier = next(n for n, tier in enumerate(_BY_COST) if any(a <= char <= b for a, b in tier))
    return tier, char


def next_bytes(chars: CharSet, pending: bytes, escapes: bool) -> int:
    """The bytes that take `pending` towards one of `chars`, as a bit mask."""
    return (_narrow_next_bytes if len(chars) <= 8 else _wide_next_bytes)(chars, pending, escapes)


def _next_bytes(chars: CharSet, pending: bytes, escapes: bool) -> int:
    work.spend(300)
    return sum(
        1 << byte
        for byte in (_FOLLOWERS if pending else range(0x20, 0xF5))
        if charset.intersect(chars, candidates(pending + bytes([byte]), escapes))
    )


# A cache holds its keys, and a Unicode property has hundreds of ranges.
_narrow_next_bytes = lru_cache(maxsize=8192)(_next_bytes)
_wide_next_bytes = lru_cache(maxsize=256)(_next_bytes)


def _hex_span(digits: bytes) -> CharSet:
    return ((int(digits.ljust(4, b"0"), 16), int(digits.ljust(4, b"f"), 16)),)


def _utf8_span(pending: bytes) -> CharSet:
    lead = pending[0]
    if lead < 0x80:
        return ((lead, lead),) if len(pending) == 1 else ()
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if not 0xC2 <= lead <= 0xF4 or len(pending) > size or any(b >> 6 != 2 for b in pending[1:]):
        return ()
    bits = lead & (0x7F >> size)
    for byte in pending[1:]:
        bits = bits << 6 | byte & 0x3F
    missing = 6 * (size - len(pending))
    low = max(bits << missing, {2: 0x80, 3: 0x800, 4: 0x10000}[size])  # No overlong forms.
    high = ((bits + 1) << missing) - 1
    return ((low, high),) if low <= high else ()
