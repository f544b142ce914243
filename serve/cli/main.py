"""The `callseal` command."""

import sys
from typing import Annotated

import typer

from loadtest.cli import bench
from serve.cli.check import check
from serve.cli.inspect import inspect, inspect_templates
from serve.cli.serve import serve
from serve.cli.vllm_command import ServeCommand
from serve.cli.warm import warm
from serve.errors import StartupError
from serve.version import callseal_version, vllm_version

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(cls=ServeCommand)(serve)
app.command()(warm)
app.command()(check)
app.command()(inspect)
app.command()(inspect_templates)
app.add_typer(bench, name="bench")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"Callseal {callseal_version()}, vLLM {vllm_version() or 'not installed'}")
        raise typer.Exit


@app.callback()
def callseal(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, help="Show ours and vLLM's, and exit."),
    ] = False,
) -> None:
    """An OpenAI-compatible server whose tool calls fit their schema at any token budget."""


def main() -> None:
    try:
        app()
    except StartupError as error:
        sys.exit(f"callseal: {error}")
