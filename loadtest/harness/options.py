"""The command-line options that benchmarks share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Json, PositiveInt, TypeAdapter, ValidationError
from typer import Option

from loadtest.client.reply import check_sendable
from loadtest.errors import BenchError, first_fault

API_KEY_VARIABLE = "CALLSEAL_API_KEY"

_SERVER = "The server"
_REQUESTS = "Requests"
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
OptionalUrl = Annotated[
    str | None,
    Option("--url", metavar="URL", help="Any OpenAI-compatible server.", rich_help_panel=_SERVER),
]
Models = Annotated[
    list[str] | None,
    Option(help="Repeatable. Default: the first that the server lists.", rich_help_panel=_SERVER),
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
Cases = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Cases as .jsonl or .jsonl.gz. Repeatable. Default: a built-in set.",
        rich_help_panel=_REQUESTS,
    ),
]
Limit = Annotated[
    int | None, Option(min=1, help="Only each file's first N cases.", rich_help_panel=_REQUESTS)
]
Concurrency = Annotated[
    int, Option(min=1, max=1000, help="Cases in flight at once.", rich_help_panel=_REQUESTS)
]
ToolChoice = Annotated[
    Literal["auto", "required"],
    Option(help="Required skips cases where no call is right.", rich_help_panel=_REQUESTS),
]
MaxTokens = Annotated[int, Option(min=1, help="Each reply's budget.", rich_help_panel=_REQUESTS)]
Temperature = Annotated[float, Option(min=0, help="For sampling.", rich_help_panel=_REQUESTS)]
Seed = Annotated[
    int | None, Option(min=0, help="Each case's seed derives from it.", rich_help_panel=_REQUESTS)
]
Strict = Annotated[
    bool, Option("--strict", help='Set "strict": true on each tool.', rich_help_panel=_REQUESTS)
]
ExtraBody = Annotated[
    str, Option(metavar="JSON", help="More fields for each request.", rich_help_panel=_REQUESTS)
]
Saved = Annotated[
    Path | None,
    Option(
        "--from",
        metavar="FILE",
        help="Report this JSON, without a server.",
        rich_help_panel=_RESULTS,
    ),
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


def parse(flag: str, text: str, kind: Any) -> Any:
    try:
        return TypeAdapter(kind).validate_python(text)
    except ValidationError as error:
        raise BenchError(f"{flag} {text!r}: {first_fault(error)}") from None


def parse_list(flag: str, text: str, kind: Any) -> list[Any]:
    """The distinct items of a list with commas."""
    return list(dict.fromkeys(parse(flag, word.strip(), kind) for word in text.split(",")))


def parse_extra_body(text: str) -> dict[str, Any]:
    fields = Annotated[dict[str, Any], AfterValidator(check_sendable)]
    return dict(parse("--extra-body", text, Json[fields]))


def parse_budgets(text: str) -> list[int]:
    return sorted(parse_list("--budgets", text, PositiveInt))
