"""Errors that whoever runs a benchmark is meant to read."""

from pydantic import ValidationError


class BenchError(Exception):
    """The benchmark cannot run as asked. The message is one line."""


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def printable(text: str) -> str:
    """Text from a file or a server must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
