"""The characters that have a Unicode property.

Libraries follow different versions of Unicode. The validator's tables decide, so that no document
holds a letter that it does not know as one.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

from closer.errors import InexactError
from closer.strings import charset
from closer.strings.charset import CharSet

_Test = Callable[[str], bool]


@lru_cache(maxsize=64)
def characters_with(name: str) -> CharSet:
    import jsonschema_rs  # Few patterns name a Unicode property.

    try:
        some_have, some_lack = (
            jsonschema_rs.validator_for({"pattern": rf"\{sign}{{{name}}}"}).is_valid
            for sign in "pP"
        )
    except ValueError:
        return _by_other_name(name)
    spans = (span for low, high in charset.ANY for span in _spans(low, high, some_have, some_lack))
    return charset.union(spans)


def _spans(low: int, high: int, some_have: _Test, some_lack: _Test) -> Iterator[tuple[int, int]]:
    """A validator only says yes or no, so halve the span until all its characters are alike."""
    text = _all_characters()[low : high + 1]
    if not some_lack(text):
        yield low, high
    elif some_have(text):
        middle = (low + high) // 2
        yield from _spans(low, middle, some_have, some_lack)
        yield from _spans(middle + 1, high, some_have, some_lack)


def _by_other_name(name: str) -> CharSet:
    """Schemas written for Java or Perl name properties that ECMA-262 lacks, such as Alnum."""
    import regex  # Slow to import.

    try:
        runs = regex.finditer(rf"\p{{{name}}}+", _all_characters())
    except regex.error:
        raise InexactError(f"names the unknown Unicode property {name!r}; correct it") from None
    return tuple((run.start(), run.end() - 1) for run in runs)


@lru_cache(maxsize=1)
def _all_characters() -> str:
    return "".join(map(chr, range(0x110000)))
