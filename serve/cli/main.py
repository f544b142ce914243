"""The `callseal` command."""

import sys
from typing import Annotated

import typer

from serve.cli.bench_accuracy import accuracy, compare
from serve.cli.bench_awkward import awkward
from serve.cli.bench_calibrate import calibrate
from serve.cli.bench_calls import calls
from serve.cli.bench_joint import joint
from serve.cli.bench_ladder import ladder
from serve.cli.bench_overrides import overrides
from serve.cli.bench_quant import quant
from serve.cli.bench_reciter import reciter
from serve.cli.bench_schemas import schemas
from serve.cli.bench_speed import speed
from serve.cli.bench_torture import torture
from serve.cli.bench_ttft import ttft
from serve.cli.bench_verify import verify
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

bench = typer.Typer(no_args_is_help=True, help="Measure any OpenAI-compatible server.")
_BENCHMARKS = verify, ladder, accuracy, compare, torture, quant, speed, calls, ttft, calibrate
for benchmark in (*_BENCHMARKS, overrides, joint, awkward, schemas, reciter):
    bench.command()(benchmark)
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
