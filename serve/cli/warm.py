"""`callseal warm`."""

from pathlib import Path
from typing import Annotated, Any

import httpx
import typer
from typer import Option

from serve.errors import StartupError
from serve.tool_files import NamedSchema, read_tools

_TIMEOUT_S = 120


def warm(
    file: Annotated[Path, typer.Argument(help="Tools or a schema, as `callseal check` takes.")],
    url: Annotated[str, Option(help="A running Callseal.")] = "http://127.0.0.1:8000",
    api_key: Annotated[str | None, Option(metavar="KEY", envvar="CALLSEAL_API_KEY")] = None,
) -> None:
    """Compile a file's tools into a running fleet's cache."""
    route = url.rstrip("/").removesuffix("/v1") + "/v1/warm"
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    schemas = read_tools(file)
    refused = 0
    for schema in schemas:
        try:
            response = httpx.post(route, json=_body(schema), headers=headers, timeout=_TIMEOUT_S)
            if response.status_code == httpx.codes.BAD_REQUEST:
                refused += 1
                outcome = f"refused: {response.json()['error']['message']}"
            else:
                size = response.raise_for_status().json()["warmed"][0]["bytes"]
                outcome = f"{size / 1000:.0f} kB"
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise StartupError(f"cannot warm through {route}: {reason}") from None
        typer.echo(repr(f"{schema.name}: {outcome}")[1:-1])  # No escape codes reach the terminal.
    typer.echo(f"{len(schemas) - refused} warm, {refused} refused")
    raise typer.Exit(1 if refused else 0)


def _body(schema: NamedSchema) -> dict[str, Any]:
    if schema.is_tool:
        return {"tools": [schema.as_openai_tool()]}
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema.schema}}}
