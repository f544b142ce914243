"""`callseal check`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, echo, style

import closer
from loadtest.errors import printable
from serve.schemas import shape_of
from serve.tool_files import NamedSchema, ToolFileError, read_tools

_LONGEST_SHOWN = 400


def check(
    file: Annotated[
        Path,
        Argument(
            help="A schema, an OpenAI or Anthropic tools list, or an MCP tools/list reply. "
            "With -, JSON is read from standard input."
        ),
    ],
    on_unsupported: Annotated[
        Literal["error", "report"],
        Option(help="Refuse what cannot be enforced, or list it and go on."),
    ] = "error",
) -> None:
    """Say whether each tool in a JSON or YAML file compiles, and show its smallest call."""
    try:
        tools = read_tools(file)
    except ToolFileError as error:
        echo(f"callseal: {printable(str(error))}", err=True)
        raise Exit(2) from None
    compiled = sum(_check_one(tool, on_unsupported) for tool in tools)
    echo(f"{compiled} compiled, {len(tools) - compiled} refused")
    raise Exit(0 if compiled == len(tools) else 1)


def _check_one(tool: NamedSchema, on_unsupported: Literal["error", "report"]) -> bool:
    try:
        shape = shape_of(tool.schema, tool.is_tool, on_unsupported)
    except closer.SchemaError as error:
        _line("refused", "red", tool.name, str(error))
        return False
    smallest = shape.cursor(separators=(", ", ": ")).close().text
    if len(smallest) > _LONGEST_SHOWN:
        smallest = f"{smallest[:_LONGEST_SHOWN]}... ({len(smallest):,} characters)"
    _line("ok", "green", tool.name, smallest)
    for skipped in shape.unenforced:
        _line("skipped", "yellow", tool.name, f"{skipped.pointer or '(root)'}: {skipped.keyword}")
    return True


def _line(verdict: str, colour: str, name: str, detail: str) -> None:
    echo(f"{style(verdict.ljust(7), colour)}  {printable(name)}  {printable(detail)}")
