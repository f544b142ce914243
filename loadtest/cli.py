"""`callseal bench`. Each benchmark's `cli` declares its options, and loads without the extra."""

import typer

from loadtest.accuracy.cli import accuracy, compare
from loadtest.awkward.cli import awkward
from loadtest.calibrate.cli import calibrate
from loadtest.calls.cli import calls
from loadtest.joint.cli import joint
from loadtest.ladder.cli import ladder
from loadtest.overrides.cli import overrides
from loadtest.quant.cli import quant
from loadtest.reciter.cli import reciter
from loadtest.schemas.cli import schemas
from loadtest.speed.cli import speed
from loadtest.torture.cli import torture
from loadtest.ttft.cli import ttft
from loadtest.verify.cli import verify

bench = typer.Typer(no_args_is_help=True, help="Measure any OpenAI-compatible server.")
_BENCHMARKS = verify, ladder, accuracy, compare, torture, quant, speed, calls, ttft, calibrate
for command in (*_BENCHMARKS, overrides, joint, awkward, schemas, reciter):
    bench.command()(command)
