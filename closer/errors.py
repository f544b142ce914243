"""How a schema is refused."""

from dataclasses import dataclass


class SchemaError(ValueError):
    """A schema that is malformed, cannot be enforced exactly, or fits no document."""

    def __init__(self, pointer: str, keyword: str, reason: str) -> None:
        super().__init__(pointer, keyword, reason)
        self.pointer = pointer
        self.keyword = keyword
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.pointer or '(root)'}: {self.reason}"


class UnsupportedError(SchemaError):
    """A refusal that `on_unsupported="report"` answers by leaving the keyword out."""


class WorkLimitError(SchemaError):
    """One call on a cursor would take more steps than the limit. The cursor has not moved."""

    def at(self, pointer: str) -> "WorkLimitError":
        return WorkLimitError(pointer, self.keyword, self.reason)


class InexactError(Exception):
    """Raised by code that cannot enforce something and does not know where the schema says it.

    `steps` is the work that was spent on finding out.
    """

    def __init__(self, reason: str, steps: int = 0) -> None:
        super().__init__(reason)
        self.steps = steps


@dataclass(frozen=True, order=True)
class Unenforced:
    """A keyword that was left out, and the subschema that holds it."""

    pointer: str
    keyword: str


def pointer_to(*path: str | int) -> str:
    """The JSON Pointer for a path of keys and indexes."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
