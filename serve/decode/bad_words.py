"""Keeps the model from completing a word that the client has banned."""

from collections import defaultdict
from collections.abc import Iterable, Sequence


class BadWords:
    """Checked in the replica: vLLM would miss a word that spans two requests of a reply, and could
    leave a forced position with no token at all."""

    def __init__(self, words: Iterable[list[int]] = ()) -> None:
        self._beginnings: dict[int, list[list[int]]] = defaultdict(list)
        for *beginning, last in filter(None, words):
            self._beginnings[last].append(beginning)

    def forbid(self, reply: Sequence[int], token: int) -> bool:
        return any(
            not beginning or reply[-len(beginning) :] == beginning
            for beginning in self._beginnings.get(token, ())
        )

    def after(self, reply: Sequence[int]) -> set[int]:
        """The tokens that may not come next."""
        return {token for token in self._beginnings if self.forbid(reply, token)}
