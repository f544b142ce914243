"""Follows a reply byte by byte, and writes whatever is forced along the way."""

import asyncio

from serve.matching.states import END, InFraming, State

_FORCED_AT_ONCE = 512
"""More than any token's bytes, and few enough to leave the event loop free."""
_MOST_AWAITED = 64  # Forced bytes in a row. A model that has copied so many means the rest too.


class CallMatcher:
    def __init__(self, state: State, written: bytes = b"") -> None:
        self.state = state
        self.written = bytearray(written)
        self.unread = bytearray()
        """The end of what has been written, which is not yet among the reply's tokens."""
        self.more_is_forced = False
        """Until `write_all_forced` has cleared this, nothing may be matched."""
        self._awaits_forced = False
        """The next byte is forced, and yet left for the model to write."""
        self._awaited = 0

    @property
    def ended(self) -> bool:
        return self.state is END

    @property
    def leaves_to_model(self) -> bool:
        """Whether the model is to show what it wants here, even if only one byte is legal."""
        return False

    def admits(self, data: bytes) -> bool:
        """Whether `match` would take all of it. Changes nothing."""
        if not data or not self.unread.startswith(data[: len(self.unread)]):
            return False
        state: State | None = self.state
        for byte in data[len(self.unread) :]:
            state = state and state.step(byte)
        return state is not None

    def match(self, data: bytes) -> tuple[int, bool]:
        """Follows a token through the unread text and beyond, for as long as it is legal.

        Returns how many of its bytes that was, and whether any of them was a choice."""
        chosen = False
        for offset, byte in enumerate(data):
            if offset < len(self.unread):
                if byte != self.unread[offset]:
                    return offset, chosen
                continue
            is_choice = not self._awaits_forced
            if not self._choose(byte):
                return offset, chosen
            chosen |= is_choice
        return len(data), chosen

    def mark_read(self, length: int) -> None:
        del self.unread[:length]

    def write_forced(self) -> None:
        self.more_is_forced = self._awaits_forced = False
        enough = len(self.unread) + _FORCED_AT_ONCE
        while len(self.unread) < enough:
            if self.state.can_end or len(legal := self.state.legal()) != 1:
                return
            if self._awaited < _MOST_AWAITED and self.leaves_to_model:
                self._awaits_forced = True
                return
            if not self._skip_forced(enough - len(self.unread)):
                self._write(legal[0], chosen=False)
        self.more_is_forced = True

    async def write_all_forced(self) -> None:
        while self.more_is_forced:
            await asyncio.sleep(0)
            self.write_forced()

    def _skip_forced(self, most: int) -> bool:
        """Over forced bytes that need no attention one by one. True if there were any."""
        if not isinstance(self.state, InFraming):
            return False
        text, state = self.state.skip()
        self._advance(text, state)
        return bool(text)

    def _advance(self, text: bytes, state: State) -> None:
        self.written += text
        self.unread += text
        self.state = state

    def _choose(self, byte: int) -> bool:
        if not self._write(byte, chosen=not self._awaits_forced):
            return False
        self._awaited = self._awaited + 1 if self._awaits_forced else 0
        self.write_forced()
        return True

    def _write(self, byte: int, chosen: bool) -> bool:
        after = self.state.step(byte)
        if after is None:
            return False
        self.written.append(byte)
        self.unread.append(byte)
        self.state = after
        return True
