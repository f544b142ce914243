"""A compiled schema."""

from functools import cached_property
from typing import Any

from closer import work
from closer.cursor.cursor import Cursor
from closer.cursor.frames import Slot
from closer.cursor.smallest import solve
from closer.cursor.syntax import Syntax
from closer.errors import Unenforced
from closer.limits import MAX_STEPS
from closer.rules import Node
from closer.schema.enforced import render
from closer.schema.subschema import Subschema


class Shape:
    """What `compile` returns. It never changes, so threads may share it."""

    def __init__(
        self,
        nodes: list[Node],
        syntax: Syntax,
        schema: Subschema,
        unenforced: tuple[Unenforced, ...],
    ) -> None:
        self._nodes = nodes
        self._syntaxes: dict[tuple[str, str] | None, Syntax] = {None: syntax}
        self._schema = schema
        self._unenforced = unenforced

    @property
    def root(self) -> Node:
        return self._nodes[0]

    @property
    def unenforced(self) -> tuple[Unenforced, ...]:
        """The keywords left out under `on_unsupported="report"`."""
        return self._unenforced

    @cached_property
    def enforced(self) -> dict[str, Any]:
        """What is enforced, as a self-contained draft 2020-12 schema for another validator."""
        return render(self._schema)

    def cursor(self, *, separators: tuple[str, str] | None = None) -> Cursor:
        """A cursor before the first byte.

        It takes any JSON spelling. Given `separators`, as `json.dumps` takes them, it is a
        generation cursor: no other whitespace, and one spelling wherever that forces more text.
        """
        return Cursor(Slot(self.syntax(separators), None, (), [(self.root, None)]))

    def syntax(self, separators: tuple[str, str] | None) -> Syntax:
        """Which rules have a value, and each one's smallest, for those who walk the graph."""
        key = separators and (separators[0], separators[1])
        if key not in self._syntaxes:
            self._syntaxes[key] = work.limited(MAX_STEPS, solve, self._nodes, key, None)
        return self._syntaxes[key]
