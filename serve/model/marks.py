"""Compares a template's texts without cutting a tag or a word in two."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

TAG = r"<[^<>\s]+>|\[/?[A-Z][A-Z_ ]*\]"


class Marks:
    """A mark is a control token, or text that looks like one."""

    def __init__(self, control: Iterable[str]) -> None:
        self.control = frozenset(control)
        longest_first = sorted(self.control, key=len, reverse=True)
        self.pattern = re.compile("|".join((TAG, *map(re.escape, longest_first))))
        self._unit = re.compile(rf"<[^<>\n]+>|{self.pattern.pattern}|\w+|.", re.DOTALL)

    def leading(self, text: str) -> str:
        """The mark with which the text begins, after any white space."""
        found = self.pattern.match(text.lstrip())
        return found[0] if found else ""

    def common_start(self, *texts: str) -> str:
        return "".join(_shared([self._unit.findall(text) for text in texts]))

    def common_end(self, *texts: str) -> str:
        return "".join(_shared([self._unit.findall(text)[::-1] for text in texts])[::-1])


def _shared(rows: Sequence[Sequence[str]]) -> list[str]:
    columns = zip(*rows, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def leading_space(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def trailing_space(text: str) -> str:
    return text[len(text.rstrip()) :]
