"""Compile a JSON Schema, follow a document byte by byte, and finish it from wherever it stops."""

from closer.compiler import compile
from closer.cursor.closing import Closed, Repair
from closer.cursor.cursor import Cursor
from closer.cursor.decisions import Decision, Option
from closer.cursor.frames import Path
from closer.errors import SchemaError, Unenforced, WorkLimitError
from closer.shape import Shape

__all__ = [
    "Closed",
    "Cursor",
    "Decision",
    "Option",
    "Path",
    "Repair",
    "SchemaError",
    "Shape",
    "Unenforced",
    "WorkLimitError",
    "compile",
]
