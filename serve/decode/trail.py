"""Follows a reply byte by byte, and writes whatever is forced along the way."""

import asyncio

from serve.decode.positions import END, InFraming, Position

_FORCED_AT_ONCE = 512
"""More than any token's bytes, and few enough to leave the event loop free."""


class Trail:
    def __init__(self, position: Position) -> None:
        self.position = position
        self.unread = bytearray()
        """What has been written and is not yet among the reply's tokens."""
        self.more_is_forced = False
        """Until `write_all_forced` has cleared this, nothing may be matched."""

    @property
    def ended(self) -> bool:
        return self.position is END

    def fork(self) -> "Trail":
        """For looking ahead: it delivers nothing, and changes nothing here."""
        fork = Trail(self.position)
        fork.unread += self.unread
        return fork

    def admits(self, data: bytes) -> bool:
        """Whether `match` would take all of it. Changes nothing."""
        if not data or not self.unread.startswith(data[: len(self.unread)]):
            return False
        position: Position | None = self.position
        for byte in data[len(self.unread) :]:
            position = position and position.step(byte)
        return position is not None

    def match(self, data: bytes) -> tuple[int, bool]:
        """Follows a token through the unread text and beyond, for as long as it is legal.

        Returns how many of its bytes that was, and whether any of them was a choice."""
        chosen = False
        for offset, byte in enumerate(data):
            if offset < len(self.unread):
                if byte != self.unread[offset]:
                    return offset, chosen
            elif self._choose(byte):
                chosen = True
            else:
                return offset, chosen
        return len(data), chosen

    def mark_read(self, length: int) -> None:
        del self.unread[:length]

    def write_forced(self) -> None:
        self.more_is_forced = False
        for _ in range(_FORCED_AT_ONCE):
            if isinstance(self.position, InFraming):
                text, self.position = self.position.skip()
                self.unread += text
            if self.position.can_end or len(legal := self.position.legal()) != 1:
                return
            self._write(legal[0], chosen=False)
        self.more_is_forced = True

    async def write_all_forced(self) -> None:
        while self.more_is_forced:
            await asyncio.sleep(0)
            self.write_forced()

    def _choose(self, byte: int) -> bool:
        if not self._write(byte, chosen=True):
            return False
        self.write_forced()
        return True

    def _write(self, byte: int, chosen: bool) -> bool:
        after = self.position.step(byte)
        if after is None:
            return False
        self.unread.append(byte)
        self.position = after
        return True
