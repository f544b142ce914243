"""Scans of strings that are not listed."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from closer import work
from closer.caches import weak_cache
from closer.cursor.scans import BYTE, Choice, Rope, Scan, bytes_in, unroll
from closer.strings import charset, spelling
from closer.strings.language import NEVER, PLENTY, Edge, Language, spellings
from closer.strings.spelling import BACKSLASH, QUOTE

_CLOSED = Choice((b"",), False)


class Text(Scan):
    """Inside a string of some language, with `pending` the start of its next character."""

    __slots__ = ("escapes", "language", "length", "pending", "state")

    def __init__(
        self,
        language: Language,
        escapes: bool,
        state: int = 0,
        length: int = 0,
        pending: bytes = b"",
    ) -> None:
        self.language = language
        self.escapes = escapes
        self.state = state
        self.length = length
        self.pending = pending

    def step(self, byte: int) -> Scan | None:
        language, char = self.language, byte
        if self.pending or byte > 0x7F or byte == BACKSLASH:
            if not self.mask() >> byte & 1:
                return None
            pending = self.pending + BYTE[byte]
            decoded = spelling.decoded(pending, self.escapes)
            if decoded is None:
                return Text(language, self.escapes, self.state, self.length, pending)
            char = decoded
        elif byte == QUOTE:
            return _CLOSED if language.accepts(self.state, self.length) else None
        elif byte < 0x20:
            return None
        return self._after((char,))

    def run(self, plain: bytes) -> Scan | None:
        return super().run(plain) if self.pending else self._after(plain)

    def _after(self, chars: Sequence[int]) -> Scan | None:
        language, state, length = self.language, self.state, self.length + len(chars)
        if not language.bounded and length > language.least:
            length = language.least  # Further counting would tell nothing.
        if language.free:
            if length == self.length and not self.pending:
                return self
            return Text(language, self.escapes, 0, length) if length <= language.most else None
        for char in chars:
            state = language.dfa.step(state, char)
        viable = language.cost(state, length) < NEVER
        return Text(language, self.escapes, state, length) if viable else None

    def mask(self) -> int:
        mask = _onward(self.language, self.state, self.length, self.pending, self.escapes)
        closes = not self.pending and self.language.accepts(self.state, self.length)
        return mask | closes << QUOTE

    def open_ended(self) -> bool:
        return bool(self.pending) or super().open_ended()

    def ending(self) -> bytes:
        language, state, length = self.language, self.state, self.length
        if not self.pending:
            return language.ending(state, length) + b'"'
        rest, state = _begun_char(language, state, length, self.pending, self.escapes)
        return rest + language.ending(state, length + 1) + b'"'

    def endings(self) -> Iterator[bytes]:
        for ending in self.language.endings(self.state, self.length, self.pending, self.escapes):
            yield ending + b'"'

    def variety(self) -> int:
        if not self.pending:
            return self.language.variety(self.state, self.length)
        return _begun_variety(self.language, self.state, self.length, self.pending, self.escapes)

    def roomy(self, taken: int) -> int:
        mask = 0
        for edge in self.language.edges(self.state, self.length):
            if self.language.variety(edge.target, self.length + 1) > min(taken, PLENTY - 1):
                mask |= _bytes_of(edge, self.pending, self.escapes)
        return mask


@weak_cache(8192)
def _onward(language: Language, state: int, length: int, pending: bytes, escapes: bool) -> int:
    """A bit for each byte that begins or continues a character."""
    mask = 0
    for edge in language.edges(state, length):
        mask |= _bytes_of(edge, pending, escapes)
    return mask


def _bytes_of(edge: Edge, pending: bytes, escapes: bool) -> int:
    work.spend(1 + len(edge.chars) // 32)
    return spelling.next_bytes(edge.chars, pending, escapes)


@weak_cache(8192)
def _begun_char(
    language: Language, state: int, length: int, begun: bytes, escapes: bool
) -> tuple[bytes, int]:
    """The rest of the character that leaves least to write, and the state after it."""
    ways = [
        (rest, edge.target)
        for edge in language.edges(state, length)
        for rest in islice(spellings(edge, begun, escapes), 1)
    ]
    return min(ways, key=lambda way: len(way[0]) + language.cost(way[1], length + 1))


@weak_cache(8192)
def _begun_variety(language: Language, state: int, length: int, begun: bytes, escapes: bool) -> int:
    reachable, ways = spelling.candidates(begun, escapes), 0
    for edge in language.edges(state, length):
        chars = charset.intersect(edge.chars, reachable)
        work.spend(3 + len(chars) // 2)
        if chars:
            ways += charset.size(chars) * language.variety(edge.target, length + 1)
    return min(ways, PLENTY)


class Avoiding(Scan):
    """Inside a string that must end as none of `named` or `taken`."""

    __slots__ = ("inner", "named", "taken", "text")

    def __init__(
        self,
        inner: Scan,
        named: Collection[str],
        taken: Collection[str] = (),
        text: Rope = (None, b'"'),
    ) -> None:
        self.inner = inner
        self.named = named
        self.taken = taken
        self.text = text

    def viable(self) -> bool:
        if self.inner.variety() > self._avoided():
            return True
        return self._allows(unroll(self.text) + self.inner.ending()) or any(self.endings())

    def _avoided(self) -> int:
        return len(self.named) + len(self.taken)

    def step(self, byte: int) -> Scan | None:
        return self._after(self.inner.step(byte), BYTE[byte])

    def run(self, plain: bytes) -> Scan | None:
        return self._after(self.inner.run(plain), plain)

    def _after(self, inner: Scan | None, text: bytes) -> Scan | None:
        if inner is None:
            return None
        if inner is _CLOSED:
            return inner if self._allows(unroll(self.text) + text) else None
        scan = Avoiding(inner, self.named, self.taken, (self.text, text))
        return scan if inner is self.inner or scan.viable() else None

    def _allows(self, spelled: bytes) -> bool:
        work.spend(1 + len(spelled) // 256)
        text = spelling.unspell(spelled)
        return text not in self.named and text not in self.taken

    def mask(self) -> int:
        sure = self.roomy(0)
        doubtful = self.inner.mask() & ~sure
        work.spend(4 * doubtful.bit_count())
        return sure | sum(1 << byte for byte in bytes_in(doubtful) if self.step(byte))

    def ending(self) -> bytes:
        ending = self.inner.ending()
        return ending if self._allows(unroll(self.text) + ending) else super().ending()

    def endings(self) -> Iterator[bytes]:
        text = unroll(self.text)
        return (ending for ending in self.inner.endings() if self._allows(text + ending))

    def open_ended(self) -> bool:
        return self.inner.open_ended()

    def variety(self) -> int:
        ways = self.inner.variety()
        return PLENTY if ways >= PLENTY else max(ways - self._avoided(), 1)

    def roomy(self, taken: int) -> int:
        return self.inner.roomy(taken + self._avoided())


class Quoted(Scan):
    """Before a string's opening quote."""

    __slots__ = ("inner",)

    def __init__(self, inner: Scan) -> None:
        self.inner = inner

    def step(self, byte: int) -> Scan | None:
        return self.inner if byte == QUOTE else None

    def mask(self) -> int:
        return 1 << QUOTE

    def open_ended(self) -> bool:
        return True

    def ending(self) -> bytes:
        return b'"' + self.inner.ending()

    def endings(self) -> Iterator[bytes]:
        return (b'"' + ending for ending in self.inner.endings())

    def variety(self) -> int:
        return self.inner.variety()


def start_string(
    language: Language, generated: bool, named: Collection[str], taken: Collection[str] = ()
) -> Scan | None:
    """The scan before a string that is none of `named` or `taken`, unless there is none."""
    if language.cost(0, 0) >= NEVER:
        return None
    text = Text(language, escapes=language.free or not generated)
    if not named and not taken:
        return Quoted(text)
    avoiding = Avoiding(text, named, taken)
    return Quoted(avoiding) if avoiding.viable() else None
