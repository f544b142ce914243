"""Errors that whoever runs a benchmark is meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from pydantic import ValidationError
from typer import Exit, echo


class Status(IntEnum):
    """How a benchmark exits, if not with 0. A mistyped option gives 2."""

    UNMEASURED = 1
    FAILED = 3


class BenchError(Exception):
    """The benchmark cannot run as asked. The message is one line."""

    status = Status.UNMEASURED


class CheckFailed(BenchError):
    """The benchmark ran, and the server failed one of its checks."""

    status = Status.FAILED


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def printable(text: str) -> str:
    """Text from a file or a server must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns a `BenchError` into one line and a failing exit status."""
    try:
        yield
    except BenchError as error:
        echo(f"callseal: {printable(str(error))}", err=True)
        raise Exit(error.status) from None
