"""The command-line options that benchmarks share. This module loads without the bench extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from loadtest.errors import BenchError, printable

API_KEY_VARIABLE = "CALLSEAL_API_KEY"

_BENCH_EXTRA = ("httpx", "jinja2", "locust", "matplotlib")
_SERVER = "The server"
_RESULTS = "Results"

Url = Annotated[
    str,
    Option(
        "--url",
        metavar="URL",
        help="Any OpenAI-compatible server, such as http://127.0.0.1:8000.",
        rich_help_panel=_SERVER,
    ),
]
Model = Annotated[
    str | None, Option(help="Default: the first that the server lists.", rich_help_panel=_SERVER)
]
ApiKey = Annotated[
    str | None,
    Option(metavar="KEY", envvar=API_KEY_VARIABLE, help="A bearer token.", rich_help_panel=_SERVER),
]
Timeout = Annotated[
    float, Option(min=0.1, help="Seconds that one request may take.", rich_help_panel=_SERVER)
]
Label = Annotated[
    str | None,
    Option(help="This run's name. Default: the JSON file's.", rich_help_panel=_RESULTS),
]
Against = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="An earlier run's JSON. Repeatable.", rich_help_panel=_RESULTS),
]
JsonFile = Annotated[
    Path | None, Option(metavar="FILE", help="Write every figure.", rich_help_panel=_RESULTS)
]
HtmlFile = Annotated[
    Path | None, Option(metavar="FILE", help="Write a page with plots.", rich_help_panel=_RESULTS)
]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns a missing extra or a `BenchError` into one line and a failing exit status."""
    try:
        if missing := [name for name in _BENCH_EXTRA if find_spec(name) is None]:
            raise BenchError(
                f"benchmarks need {', '.join(missing)}; install the bench extra, "
                "from a checkout with pip install '.[bench]'"
            )
        yield
    except BenchError as error:
        echo(f"callseal: {printable(str(error))}", err=True)
        raise Exit(1) from None
