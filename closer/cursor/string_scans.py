"""Scans of strings that are not listed."""

from collections.abc import Container, Iterator, Sequence

from closer.cursor.scans import BYTE, Choice, Rope, Scan, bytes_in, unroll
from closer.strings import spelling
from closer.strings.language import NEVER, PLENTY, Language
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
        mask = 0
        for edge in self.language.edges(self.state, self.length):
            mask |= spelling.next_bytes(edge.chars, self.pending, self.escapes)
        closes = not self.pending and self.language.accepts(self.state, self.length)
        return mask | closes << QUOTE

    def open_ended(self) -> bool:
        return bool(self.pending) or super().open_ended()

    def ending(self) -> bytes:
        if self.pending:
            return next(self.endings())
        return self.language.ending(self.state, self.length) + b'"'

    def endings(self) -> Iterator[bytes]:
        for ending in self.language.endings(self.state, self.length, self.pending, self.escapes):
            yield ending + b'"'

    def variety(self) -> int:
        if self.pending and not self.language.free:
            return 1
        return self.language.variety(self.state, self.length + bool(self.pending))

    def roomy(self) -> int:
        mask = 0
        for edge in self.language.edges(self.state, self.length):
            if self.language.variety(edge.target, self.length + 1) >= PLENTY:
                mask |= spelling.next_bytes(edge.chars, self.pending, self.escapes)
        return mask


class Avoiding(Scan):
    """Inside a string that must end as none of `named` or `taken`."""

    __slots__ = ("inner", "named", "taken", "text")

    def __init__(
        self,
        inner: Scan,
        named: Container[str],
        taken: Container[str] = (),
        text: Rope = (None, b'"'),
    ) -> None:
        self.inner = inner
        self.named = named
        self.taken = taken
        self.text = text

    def viable(self) -> bool:
        return self.inner.variety() >= PLENTY or any(True for _ in self.endings())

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
        text = spelling.unspell(spelled)
        return text not in self.named and text not in self.taken

    def mask(self) -> int:
        sure = self.inner.roomy()
        return sure | sum(1 << b for b in bytes_in(self.inner.mask() & ~sure) if self.step(b))

    def endings(self) -> Iterator[bytes]:
        text = unroll(self.text)
        return (ending for ending in self.inner.endings() if self._allows(text + ending))

    def open_ended(self) -> bool:
        return self.inner.open_ended()

    def variety(self) -> int:
        return PLENTY if self.inner.variety() >= PLENTY else 1

    def roomy(self) -> int:
        return self.inner.roomy()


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
    language: Language, generated: bool, named: Container[str], taken: Container[str] = ()
) -> Scan | None:
    """The scan before a string that is none of `named` or `taken`, unless there is none."""
    if language.cost(0, 0) >= NEVER:
        return None
    text = Text(language, escapes=language.free or not generated)
    if not named and not taken:
        return Quoted(text)
    avoiding = Avoiding(text, named, taken)
    return Quoted(avoiding) if avoiding.viable() else None
